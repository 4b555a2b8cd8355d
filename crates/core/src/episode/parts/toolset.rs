//! The tools that are offered, the calls that wait for them, and the state that calls have left.

use std::{collections::VecDeque, sync::Arc};

use indexmap::IndexMap;

use crate::{
    episode::trail::{PastCall, Trail},
    event::Denial,
    journal::Digest,
    ledger::CallKind,
    plan::{RESTART_TOOL, ToolSpec},
    rules::Rulebook,
};

#[derive(Default)]
pub struct Toolset {
    /// Without the restart, which is no tool of the study's.
    specs: Vec<Arc<ToolSpec>>,
    /// The name by which the model knows each of `specs`.
    offered_names: Vec<String>,
    /// The latest reply's calls whose turn has not come.
    queue: VecDeque<Queued>,
    /// The tools that were admitted in this session and aren't stateless, each with the number of its latest call.
    touched: IndexMap<String, u64>,
    trail: Trail,
}

/// A call whose turn has not come, or that is running.
#[derive(Clone)]
pub struct Queued {
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Why the call can never run.
    pub flaw: Option<Denial>,
}

impl Toolset {
    pub fn new(specs: Vec<Arc<ToolSpec>>) -> Self {
        Self { specs, ..Self::default() }
    }

    pub fn specs(&self) -> &[Arc<ToolSpec>] {
        &self.specs
    }

    pub fn get(&self, name: &str) -> Option<&ToolSpec> {
        self.specs.iter().map(|tool| &**tool).find(|tool| tool.name == name)
    }

    /// What the ledger charges for a call of this tool, be it our agent's or an outside one's. None if there is no such tool.
    pub fn kind_of(&self, name: &str) -> Option<CallKind> {
        self.get(name).map(|tool| if tool.verification { CallKind::Verification } else { CallKind::Plain })
    }

    /// Gives each tool a name that the model's API takes, and that differs from the restart's.
    pub fn offer(&mut self, book: &dyn Rulebook) {
        let names: Vec<_> = self.specs.iter().map(|tool| &*tool.name).chain([RESTART_TOOL]).collect();
        self.offered_names = book.offered_names(&names);
        self.offered_names.pop();
    }

    pub fn offered_names(&self) -> &[String] {
        &self.offered_names
    }

    /// Queues a call, which names its tool as the model knows it.
    pub fn enqueue(&mut self, mut call: Queued) {
        if let Some(n) = self.offered_names.iter().position(|offered| *offered == call.name) {
            call.name.clone_from(&self.specs[n].name);
        }
        self.queue.push_back(call);
    }

    pub fn dequeue(&mut self) -> Option<Queued> {
        self.queue.pop_front()
    }

    /// Notes that the call of this number is about to run.
    pub fn note_admitted(&mut self, name: &str, call: u64) {
        if self.get(name).is_some_and(|tool| !tool.stateless) {
            self.touched.insert(name.to_owned(), call);
        }
    }

    /// Adds a call to the trail. `state` is the workspace's hash after the call.
    pub fn note_finished(&mut self, call: PastCall, state: Option<Digest>) {
        self.trail.calls.push(call);
        self.trail.state = state;
    }

    /// Whether the episode depends on this tool's state.
    pub fn has_state(&self, name: &str) -> bool {
        self.touched.contains_key(name)
    }

    /// The tools whose state the episode depends on, each with the number of its latest call.
    pub fn with_state(&self) -> impl Iterator<Item = (&ToolSpec, u64)> {
        self.touched.iter().filter_map(|(name, &call)| Some((self.get(name)?, call)))
    }

    pub fn trail(&self) -> &Trail {
        &self.trail
    }

    /// Ends the episode's dependence on the tools' state, and gives the calls that made that state.
    pub fn release_state(&mut self) -> Trail {
        self.touched.clear();
        std::mem::take(&mut self.trail)
    }

    /// Takes over the state that the tools of a fork's source have left.
    pub fn take_over(&mut self, source: Self) {
        self.touched = source.touched;
        self.trail = source.trail;
    }
}
