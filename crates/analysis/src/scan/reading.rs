//! Getting a cell's [`Episode`] from a run, or from a sample of a log.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    episode::Episode,
    task::{TaskFacts, answers},
};
use crate::transcript::{Attempt, Transcript};
use sealrun_core::{
    Result,
    event::{LogFormat, SampleEvent},
    imported::Entry,
    plan::{Cell, Plan, REWARD, Targets, TranscriptPart as Part},
    verify::{CellResult, VerifiedRun},
};

/// Harbor's name for a time that replaces the task's own. A run's own limit goes by it too.
pub const AGENT_TIMEOUT: &str = "agent.override_timeout_sec";

/// The tasks that logs were made on, by their ids. A log itself holds no hidden file.
pub type KnownTasks = HashMap<String, TaskFacts>;

/// What a log says of a sample besides its events.
struct SampleHead<'a> {
    format: LogFormat,
    task: &'a str,
    input: &'a str,
    target: &'a str,
}

impl Episode {
    /// That of the cell at this index.
    pub fn of(run: &VerifiedRun, n: usize, known: &KnownTasks) -> Result<Self> {
        let Some(samples) = run.samples() else { return Self::of_cell(run, run.cell(n)) };
        let row = &samples.rows[n];
        let log = &samples.logs[row.log];
        let label = format!("{}/{}/{}/{}", row.task, log.model, log.arm, row.seed);
        let Some(journal) = run.journals_at(n).pop() else {
            return Ok(Self::new(row.cell, label, TaskFacts::default()));
        };
        let events = run.sample_events(&journal)?;
        let mut episode = Self::new(row.cell, label, TaskFacts::default());
        if let Some((_, SampleEvent::SampleStarted(start))) = events.first() {
            let head =
                SampleHead { format: samples.format, task: &start.task, input: &start.input, target: &start.target };
            episode.task = head.facts(known);
            episode.limits = start.limits.clone();
        }
        episode.add_sample(journal.attempt, events);
        Ok(episode)
    }

    /// That of a sample which is read where it is. Its events have the numbers that an import would give them.
    pub fn of_entry(format: LogFormat, entry: Entry, known: &KnownTasks) -> Self {
        let label = format!("{}/{}/{}/{}", entry.task, entry.model, entry.arm, entry.seed);
        let task = SampleHead { format, task: &entry.task, input: &entry.input, target: &entry.target }.facts(known);
        let mut episode = Self::new(entry.cell, label, task);
        episode.limits = entry.limits;
        episode.add_sample(entry.attempt, (1..).zip(entry.events.into_iter().chain([entry.end.into()])).collect());
        episode
    }

    fn add_sample(&mut self, attempt: u32, events: Vec<(u64, SampleEvent)>) {
        let is_scored = matches!(events.last(), Some((_, SampleEvent::SampleEnded(end))) if end.status.is_scored());
        let scores = events.iter().filter_map(|(_, event)| match event {
            SampleEvent::ScoreLogged(score) => Some((&score.name, score.value?)),
            _ => None,
        });
        let first = scores.min_by_key(|(name, _)| *name != REWARD);
        self.passed = if is_scored {
            first.map(|(name, value)| crate::direction::is_pass(None, name, value))
        } else {
            Some(false)
        };
        self.add_attempt(Attempt::of_sample(attempt, events.into_iter()));
    }

    pub(super) fn of_cell(run: &VerifiedRun, result: CellResult) -> Result<Self> {
        let mut episode = Self::planned(run.plan(), run.targets(), result.cell);
        let is_pass =
            |name: &str| Some(crate::direction::is_pass(Some(&run.plan().study.analysis), name, result.score(name)?));
        let is_recording = result.cell.setup.agent.as_ref().is_some_and(|agent| agent.recording);
        episode.passed = match result.status() {
            Some(status) if !status.is_scored() => Some(false),
            _ => run.plan().score_names().first().filter(|_| !is_recording).and_then(|name| is_pass(name)),
        };
        let mut work = (run, result);
        while let Some(earlier) = work.0.work_of(work.1.cell) {
            work = earlier;
            episode.source = Some(work.0.id());
        }
        let mut transcript = Transcript::of_own_attempts(work.0, work.1)?;
        episode.add_opening(transcript.opening);
        if let Some(last) = transcript.attempts.iter().rposition(|attempt| !attempt.rescores) {
            episode.add_attempt(transcript.attempts.swap_remove(last));
        }
        Ok(episode)
    }

    fn planned(plan: &Plan, targets: &Targets, cell: &Cell) -> Self {
        let mut episode = Self::new(cell.id, cell.label(), TaskFacts::of_cell(plan, targets, cell));
        episode.is_observed = cell.setup.agent.is_some();
        let own_ms = cell.task.harbor.as_ref().and_then(|task| task.time_ms);
        if let Some((own_ms, given_ms)) = own_ms.zip(cell.setup.limits.time_ms) {
            episode.task.limits.insert(AGENT_TIMEOUT.into(), own_ms as f64 / 1e3);
            episode.limits.insert(AGENT_TIMEOUT.into(), given_ms as f64 / 1e3);
        }
        episode
    }

    /// A cell before it has run, with only the prompts that its plan gives it.
    pub(super) fn of_prompts(plan: &Plan, targets: &Targets, cell: &Cell) -> Self {
        let mut episode = Self::planned(plan, targets, cell);
        episode.push(0, Part::System, cell.system());
        for message in cell.setup.messages.iter().chain(&cell.task.messages) {
            episode.push(0, Part::Example, message.content().to_owned());
        }
        episode.push(0, Part::User, cell.input());
        episode
    }
}

impl SampleHead<'_> {
    fn facts(&self, known: &KnownTasks) -> TaskFacts {
        // Harbor puts an organization before a task's name, and an import of several benchmarks puts the benchmark.
        let short = self.task.rsplit('/').next().unwrap_or(self.task);
        let mut facts = known.get(self.task).or_else(|| known.get(short)).cloned().unwrap_or_default();
        if facts.text.is_empty() {
            facts.text = self.input.to_owned();
        }
        // A Harbor trial has its task's checksum there.
        if self.format != LogFormat::Harbor {
            let list = serde_json::from_str(self.target).ok().filter(Value::is_array);
            facts.targets.extend(answers(&list.unwrap_or_else(|| self.target.into())));
        }
        facts
    }
}
