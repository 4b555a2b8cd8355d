//! A run whose evidence holds.

use std::{ops::ControlFlow, path::Path, sync::Arc};

use indexmap::IndexMap;
use serde_json::Value;

use super::{Audit, Requests, Source, Stamp, logs::Logs, run_log::RunLog};
use crate::{
    Result,
    episode::{Known, Unscored},
    event::{
        Amended, Event, Identities, Imported, Pause, Preflight, Revision, RunStarted, Spend, Status, ToolEnd, Totals,
    },
    foreign::{log::Samples, table::Table},
    journal::{Digest, PublicKey, RunId, evidence::Evidence, line::Position},
    plan::{Cell, Plan, Targets},
    registration::Registration,
    score::{reports::Reports, verdict},
};

/// A run of which every journal was checked and nothing is wrong. Only
/// [`verify`](super::verify) can make one.
#[derive(Debug, Clone)]
pub struct VerifiedRun {
    pub(crate) contents: Arc<Contents>,
    stamps: Vec<Stamp>,
}

/// All that was read from a run's folder.
#[derive(Debug)]
pub(crate) struct Contents {
    pub evidence: Evidence,
    pub log: RunLog,
    pub plan: Plan,
    pub targets: Targets,
    /// The study's name before any amendment.
    pub first_name: String,
    /// The blob with the targets of each version of the plan.
    pub answer_keys: Vec<Digest>,
    /// Under some version, the journals quote those.
    pub quotes_targets: bool,
    pub registration: Option<Registration>,
    /// An amendment changed the analysis that was registered, or did so once there were outcomes.
    pub analysis_changed: bool,
    /// The rows of an import.
    pub table: Option<Table>,
    /// The samples of an import.
    pub logs: Option<Logs>,
    /// The run that it builds on.
    pub source: Option<Source>,
    /// The attempts at each of the plan's cells.
    pub attempts: Vec<Vec<Attempt>>,
    /// What the probes spent.
    pub preflight_usage: Spend,
    /// Files that a crash left, and that nothing names.
    pub leftovers: Vec<String>,
}

/// A cell and every attempt at it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct CellResult<'a> {
    /// The cell.
    pub cell: &'a Cell,
    /// In order. After one with an outcome, any further ones only score it.
    pub attempts: &'a [Attempt],
    /// In a rescore, the attempts at the cell whose work it has.
    pub(super) worked: &'a [Attempt],
}

/// One attempt at a cell.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attempt {
    /// From 1.
    pub number: u32,
    /// How it ended, if `run.jsonl` records that it did.
    pub status: Option<Status>,
    /// No agent ran: it only scored the outcome that the attempt before could not, or that of the run's source.
    pub rescores: bool,
    /// What its journal adds up to, together with that of the attempt which it scores again.
    pub episode: Episode,
    /// What a provider may bill for this attempt alone.
    pub spend: Spend,
    pub(crate) sealed: Position,
    /// It has been under a budget.
    pub(crate) granted: bool,
    /// The plan's hash, the cell and what was known, unless the plan in force tells all that.
    pub(crate) began: Option<Arc<(Digest, Cell, Known)>>,
    /// The outcome that it could not score.
    pub(crate) unscored: Option<Arc<Unscored>>,
}

/// What an episode's journal adds up to.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Episode {
    /// The books.
    pub totals: Totals,
    /// Each tool that was admitted.
    pub tools: Vec<ToolUse>,
    /// Each score by its name.
    pub scores: Vec<(String, f64)>,
    /// Whether it has reached an outcome.
    pub has_outcome: bool,
    /// The tree hash of the workspace that it started with.
    pub workspace: Option<Digest>,
    /// The values of its block's observer, in the plan's order.
    pub observed: Vec<Value>,
    /// What an outside program sent.
    pub requests: Requests,
    /// The cause of a failure.
    pub failure: Option<String>,
    /// The task's teardown ended in an error.
    pub teardown_failed: bool,
    /// Each model of which the preflight learned no id, with what its replies call it.
    pub(crate) served: Vec<(String, String)>,
    /// Which of `tools` was admitted last.
    pub(super) running: usize,
}

/// How one tool was used in an episode.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolUse {
    /// The tool.
    pub name: String,
    /// Admitted calls.
    pub calls: u64,
    /// Those that ended in an error or a timeout.
    pub errors: u64,
}

impl Episode {
    /// Takes in an event that the machine agrees with.
    pub(super) fn count(&mut self, event: &Event, cell: &Cell) {
        self.requests.count(event);
        match event {
            Event::ToolAdmitted(admitted) => {
                self.running = self.tools.iter().position(|tool| tool.name == admitted.name).unwrap_or_else(|| {
                    self.tools.reserve_exact(1);
                    self.tools.push(ToolUse { name: admitted.name.clone(), calls: 0, errors: 0 });
                    self.tools.len() - 1
                });
                self.tools[self.running].calls += u64::from(admitted.r#try == 1);
            }
            Event::ToolFinished(finished) => {
                self.tools[self.running].errors += u64::from(finished.result.end.is_error());
            }
            Event::EnvironmentReady(ready) => {
                let observed = cell.setup.observer.as_ref().zip(ready.observed.as_ref());
                self.observed = observed
                    .and_then(|(observer, result)| verdict::of_observer(observer, result).ok())
                    .unwrap_or_default();
                self.workspace = ready.workspace;
            }
            Event::Outcome(_) => self.has_outcome = true,
            Event::TornDown(done) => self.teardown_failed = done.result.end != ToolEnd::Ok,
            Event::Scored(scored) => self.scores.extend(scored.scores.clone()),
            Event::EpisodeEnded(ended) if !ended.status.is_scored() => self.failure = Some(ended.reason.clone()),
            _ => {}
        }
    }
}

impl<'a> CellResult<'a> {
    /// How the last attempt ended, if it did.
    pub fn status(&self) -> Option<Status> {
        self.attempts.last()?.status
    }

    /// The status as a word; `pending` before the first attempt and `unfinished` during one.
    pub fn status_word(&self) -> &'static str {
        self.ending().map_or(if self.attempts.is_empty() { "pending" } else { "unfinished" }, Status::as_str)
    }

    /// The status, or the failure in a rescore's source that left it nothing to score.
    pub(crate) fn ending(&self) -> Option<Status> {
        self.status().or(self.worked.last().and_then(|attempt| attempt.status).filter(|status| !status.has_outcome()))
    }

    /// Whether the cell has an outcome and all its scores.
    pub fn is_scored(&self) -> bool {
        self.status().is_some_and(Status::is_scored)
    }

    /// How often an agent or a program was run.
    pub fn runs(&self) -> usize {
        self.attempts.iter().chain(self.worked).filter(|attempt| !attempt.rescores).count()
    }

    /// The last attempt's episode.
    pub fn episode(&self) -> Option<&'a Episode> {
        self.attempts.last().map(|attempt| &attempt.episode)
    }

    /// A score, only if the cell is scored.
    pub fn score(&self, name: &str) -> Option<f64> {
        let scores = &self.episode().filter(|_| self.is_scored())?.scores;
        scores.iter().rfind(|(known, _)| known == name).map(|&(_, value)| value)
    }
}

impl Contents {
    pub fn cells(&self) -> impl ExactSizeIterator<Item = CellResult<'_>> {
        (0..self.plan.cells.len()).map(|n| self.result(n))
    }

    pub fn result(&self, n: usize) -> CellResult<'_> {
        let cell = &self.plan.cells[n];
        let theirs = self.source.as_ref().filter(|_| self.plan.rescores()).and_then(|source| source.result(cell.id));
        let worked = theirs.map_or(&[][..], |it| if it.worked.is_empty() { it.attempts } else { it.worked });
        CellResult { cell, attempts: &self.attempts[n], worked }
    }

    pub fn each_attempt(&self) -> impl Iterator<Item = (&Cell, &Attempt)> {
        self.cells().flat_map(|result| result.attempts.iter().map(move |attempt| (result.cell, attempt)))
    }

    pub fn scored(&self) -> usize {
        let samples = self.samples().into_iter().flat_map(|samples| &samples.rows);
        self.cells().filter(CellResult::is_scored).count() + samples.filter(|row| row.is_scored()).count()
    }

    pub fn samples(&self) -> Option<&Samples> {
        self.logs.as_ref().map(|logs| &logs.samples)
    }

    pub fn usage(&self) -> Spend {
        let mut sum = self.samples().map(|samples| samples.spend).unwrap_or_default();
        self.each_attempt().for_each(|(_, attempt)| sum += attempt.spend);
        sum
    }

    /// What the machine of `cell` knows in this attempt, with these targets.
    pub fn known(&self, cell: &Cell, attempt: &Attempt, targets: &Targets) -> Known {
        let (began, none) = (attempt.began.as_ref().map(|began| &began.2), Identities::new());
        let models = began.map(|known| &known.models).or(self.log.held().map(|held| &held.models)).unwrap_or(&none);
        let (unscored, prefix) = began.map(|known| (known.unscored.clone(), known.prefix.clone())).unwrap_or_default();
        Known { unscored, prefix, ..Known::of(cell, targets, models) }
    }

    /// See [`VerifiedRun::began`].
    pub fn began(&self, cell: &Cell, attempt: &Attempt) -> (Digest, Cell, Known) {
        let current = || (self.log.plan(), cell.clone(), self.known(cell, attempt, &self.targets));
        attempt.began.as_deref().cloned().unwrap_or_else(current)
    }
}

impl VerifiedRun {
    pub(super) fn new(contents: Arc<Contents>, stamps: Vec<Stamp>) -> Self {
        Self { contents, stamps }
    }

    /// The run's folder or pack.
    pub fn path(&self) -> &Path {
        self.contents.evidence.root()
    }

    /// The run's id.
    pub fn id(&self) -> RunId {
        self.contents.log.created.run
    }

    /// The key that sealed it.
    pub fn key(&self) -> PublicKey {
        self.contents.log.created.key
    }

    /// The Merkle root of `run.jsonl`, which pins all the evidence.
    pub fn root(&self) -> Digest {
        self.contents.log.root
    }

    /// The plan, as last amended.
    pub fn plan(&self) -> &Plan {
        &self.contents.plan
    }

    /// The plan's hash.
    pub fn plan_hash(&self) -> Digest {
        self.contents.log.plan()
    }

    /// The targets.
    pub fn targets(&self) -> &Targets {
        &self.contents.targets
    }

    /// What every output made from this run must say about it.
    pub fn stamps(&self) -> &[Stamp] {
        &self.stamps
    }

    /// Each start and resume.
    pub fn starts(&self) -> &[RunStarted] {
        &self.contents.log.starts
    }

    /// What preflights found, and episodes are held to.
    pub fn preflight(&self) -> Option<&Preflight> {
        self.contents.log.held()
    }

    /// Each preflight that passed.
    pub fn preflights(&self) -> impl Iterator<Item = &Preflight> {
        self.contents.log.preflights.iter().map(|(_, found, _)| found).filter(|found| found.problem.is_none())
    }

    /// The registration that its first line commits to.
    pub fn registration(&self) -> Option<&Registration> {
        self.contents.registration.as_ref()
    }

    /// The table that it seals, if it is an import. It then has no [`cells`](VerifiedRun::cells) of its own.
    pub fn imported(&self) -> Option<&Imported> {
        self.contents.log.imported.as_ref().map(|(_, imported)| imported)
    }

    /// What is amiss in the logs that it was imported from, if it was. It then has no cells of its own either.
    pub fn audit(&self) -> Option<&Audit> {
        self.contents.samples().map(|samples| &samples.audit)
    }

    /// How many cells are left out, if this is a disclosure. Its [`plan`](VerifiedRun::plan) then has only the others.
    pub fn undisclosed(&self) -> Option<u64> {
        self.contents.log.undisclosed
    }

    /// Refuses a disclosure. `done` says what can't be done with one.
    pub(crate) fn require_whole(&self, done: &str) -> Result<()> {
        let cause = || format!("{} is a disclosure of chosen episodes, which can't be {done}", self.path().display());
        self.undisclosed().map_or(Ok(()), |_| Err(crate::Error::new(cause()).hint("ask its author for the whole run")))
    }

    /// The code that imported it.
    pub(crate) fn importer(&self) -> Option<&Revision> {
        self.imported().map(|it| &it.revision).or(self.contents.log.logs.as_ref().map(|(_, it)| &it.revision))
    }

    /// The run that it builds on, if it is a fork or a rescore.
    pub fn source(&self) -> Option<&Self> {
        self.contents.source.as_ref().map(|source| &source.run)
    }

    /// What the preflights' probes spent.
    pub fn preflight_usage(&self) -> Spend {
        self.contents.preflight_usage
    }

    /// What an attempt began with: the hash of the plan that was in force, the cell as that plan has
    /// it, and what else a [`Retrace`](crate::episode::Retrace) needs.
    pub fn began(&self, cell: &Cell, attempt: &Attempt) -> (Digest, Cell, Known) {
        self.contents.began(cell, attempt)
    }

    /// Each change to the plan.
    pub fn amendments(&self) -> impl Iterator<Item = &Amended> {
        self.contents.log.amendments.iter().map(|(_, amended)| amended)
    }

    /// Whether the run is closed, and its checkpoint covers the close.
    pub fn is_closed(&self) -> bool {
        self.contents.log.is_final()
    }

    /// Why the run is paused, if it is.
    pub fn pause(&self) -> Option<Pause> {
        self.contents.log.paused.filter(|_| self.contents.log.closed.is_none())
    }

    /// Every cell, in the plan's order.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = CellResult<'_>> {
        self.contents.cells()
    }

    /// What all attempts spent, failed ones included.
    pub fn usage(&self) -> Spend {
        self.contents.usage()
    }

    /// Reads an attempt's events after `episode_started` again, each with its `seq`. If the
    /// journal is no longer the one that was verified, the result is an error, and what `visit`
    /// saw must be thrown away.
    pub fn visit_events(
        &self,
        cell: &Cell,
        attempt: &Attempt,
        visit: impl FnMut(u64, Event) -> ControlFlow<()>,
    ) -> Result<()> {
        self.contents.visit_events(cell, attempt, visit)
    }

    /// The steps that a program cell reported, each with its values. Those of a failed cell end at its first wrong report.
    pub fn series(&self, result: CellResult) -> Result<Vec<(u64, IndexMap<String, f64>)>> {
        let mut series = Vec::new();
        if let Some(attempt) = result.attempts.last().filter(|_| result.cell.setup.program.is_some()) {
            self.visit_events(result.cell, attempt, |_, event| {
                if let Event::ProgramFinished(finished) = event {
                    series = Reports::read_start(&finished.result.stdout.text()).series;
                }
                ControlFlow::Continue(())
            })?;
        }
        Ok(series)
    }

    /// An attempt's events after `episode_started`, each with its `seq`.
    pub fn events(&self, cell: &Cell, attempt: &Attempt) -> Result<Vec<(u64, Event)>> {
        let mut events = Vec::new();
        self.visit_events(cell, attempt, |seq, event| {
            events.push((seq, event));
            ControlFlow::Continue(())
        })?;
        Ok(events)
    }
}
