//! The numbers that an episode gives to its calls and requests.

use indexmap::IndexMap;

#[derive(Default)]
pub struct Counts {
    /// Generations and tool calls share one series of numbers.
    call: u64,
    requests: u64,
    /// By the model's name.
    answered: IndexMap<String, u64>,
}

impl Counts {
    /// The number of the latest generation or tool call.
    pub fn call(&self) -> u64 {
        self.call
    }

    /// Gives a new generation or tool call its number.
    pub fn next_call(&mut self) -> u64 {
        self.call += 1;
        self.call
    }

    /// How many requests have been started, retries included.
    pub fn requests(&self) -> u64 {
        self.requests
    }

    pub fn count_request(&mut self) {
        self.requests += 1;
    }

    /// How many requests this model has answered.
    pub fn answered(&self, model: &str) -> u64 {
        self.answered.get(model).copied().unwrap_or(0)
    }

    pub fn count_answer(&mut self, model: &str) {
        *self.answered.entry(model.to_owned()).or_default() += 1;
    }

    /// Goes on from the counts of a fork's source, where `new_model` takes the place of `old_model`.
    pub fn take_over(&mut self, source: &Self, old_model: &str, new_model: &str) {
        self.call = source.call;
        self.answered.insert(new_model.to_owned(), source.answered(old_model));
    }
}
