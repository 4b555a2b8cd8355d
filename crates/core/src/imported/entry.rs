//! One sample of a log, on its way to a journal.

use indexmap::IndexMap;

use crate::{
    event::{Origin, RunCreated, SampleEnded, SampleEvent, SampleStarted},
    plan::CellId,
};

/// A sample that has been given its cell.
#[derive(Debug)]
pub struct Entry {
    pub cell: CellId,
    pub attempt: u32,
    pub task: String,
    pub model: String,
    pub arm: String,
    pub seed: u64,
    /// The original file that has the sample.
    pub file: String,
    /// The sample's id in that file.
    pub id: String,
    pub input: String,
    pub target: String,
    pub limits: IndexMap<String, f64>,
    pub events: Vec<SampleEvent>,
    pub end: SampleEnded,
}

impl Entry {
    /// The events of the sample's journal in the run that begins with `created`.
    pub fn into_events(self, created: &RunCreated) -> impl Iterator<Item = SampleEvent> + use<> {
        let started = SampleStarted {
            format: created.format,
            key: created.key,
            run: created.run,
            plan: created.plan,
            attempt: self.attempt,
            origin: Origin::Imported,
            rules: created.rules.into(),
            cell: self.cell,
            task: self.task,
            model: self.model,
            arm: self.arm,
            seed: self.seed,
            file: self.file,
            input: self.input,
            target: self.target,
            limits: self.limits,
        };
        [started.into()].into_iter().chain(self.events).chain([self.end.into()])
    }
}
