//! What each version of the [`Rules`] does, behind one trait.
//!
//! Evidence says which version made it, and is always read by that one. Today's rules are the modules `wire` and
//! `score`. Each released version has a frozen copy of whatever has changed since, in a folder of its own here.

mod current;
mod v1;

use serde_json::Value;

use crate::{
    event::{Extracted, Usage},
    json::RawJson,
    plan::{Api, Judge, Message, Model, Rules, ScorerKind, ScorerSpec},
    score::{Submission, verdict::Scores},
    wire::{
        Offer, Reader, Reading, Tail,
        outside::{Demand, Route, Said},
    },
};

impl Rules {
    /// What this version does.
    pub fn book(self) -> &'static dyn Rulebook {
        match self {
            Self::V1 => &v1::Version1,
            Self::V2 => &current::Current,
        }
    }
}

/// Everything in which two versions of the rules differ.
pub trait Rulebook: Sync {
    /// The choices that the episode machine makes differently.
    fn conduct(&self) -> Conduct;

    /// Appends the start of every request, up to where the messages begin.
    fn write_head(&self, out: &mut Vec<u8>, model: &Model, system: &str, tools: &[Offer]);

    /// Appends messages. `first` says that `out` doesn't go on from an earlier message.
    fn write_messages(&self, out: &mut Vec<u8>, api: Api, first: bool, messages: &[Message]);

    /// Appends the end of a request.
    fn write_tail(&self, out: &mut Vec<u8>, model: &Model, tail: &Tail);

    /// The name by which the model knows each of these tools.
    fn offered_names(&self, names: &[&str]) -> Vec<String>;

    /// What a response means.
    fn read(&self, reader: Reader, status: u16, body: &[u8]) -> Reading;

    /// The text of an answer that was given as a JSON value.
    fn answer_text(&self, answer: &RawJson) -> String;

    /// A built-in scorer's score, or why the target is unusable. `None` for any other scorer.
    fn score(&self, kind: &ScorerKind, submission: Submission, target: &Value) -> Option<Result<f64, &'static str>>;

    /// What a built-in scorer takes for the answer, if that is recorded.
    fn extract(&self, kind: &ScorerKind, submission: Submission) -> Option<Extracted>;

    /// The scores in a judge's reply.
    fn verdict(&self, spec: &ScorerSpec, judge: &Judge, reply: &str) -> Result<Scores, String>;

    /// What an outside program's request is for.
    fn route(&self, method: &str, path: &str) -> Route;

    /// Why no cap would bound what such a request spends.
    fn open_ended(&self, demand: &Demand) -> Option<&'static str>;

    /// The messages of such a request, as scorers are shown them.
    fn conversation(&self, body: Value) -> Vec<Said>;

    /// The usage in an answer that is not one generation, such as embeddings.
    fn usage_of(&self, route: Route, body: &[u8]) -> Option<Usage>;
}

/// See [`Rulebook::conduct`].
#[derive(Debug, Clone, Copy)]
pub struct Conduct {
    /// Requests are fitted to what a server says of itself, and input that it drops is noticed.
    pub learns_from_servers: bool,
    /// The models that an outside program asks for are not all taken for the one under test.
    pub tells_models_apart: bool,
    /// An outside program that gets a reply after a full context has not run out of context.
    pub lets_programs_recover: bool,
    /// A filter or a limit that ends a reply to an outside program is that episode's outcome.
    pub heeds_programs_stop_reasons: bool,
    /// Trouble that is not the agent's never ends an attempt that can go on: a lost request is repeated for as long as
    /// it takes, a reply of another model is set aside, and a workspace is rebuilt.
    pub outlasts_trouble: bool,
    /// Messages can hold pictures.
    pub takes_pictures: bool,
    /// An outside program that repeats a request, or gives several seeds, gets another seed for each.
    pub varies_seeds: bool,
}
