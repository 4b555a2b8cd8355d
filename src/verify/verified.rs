//! A run whose evidence holds.

use std::{ops::ControlFlow, path::Path, sync::Arc};

use indexmap::IndexMap;

use super::{Attempt, Audit, CellResult, Source, Stamp, logs::Logs, run_log::RunLog};
use crate::{
    Result,
    episode::Known,
    event::{Amended, Event, Identities, Imported, Pause, Preflight, Revision, RunStarted, Spend},
    foreign::{log::Samples, table::Table},
    journal::{Digest, PublicKey, RunId, evidence::Evidence},
    plan::{Cell, Plan, Rules, Shard, Targets},
    registration::Registration,
    score::reports::Reports,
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
    /// The lines or rows of that table's file that rules version 1 misread.
    pub misread_rows: Vec<u64>,
    /// The samples of an import.
    pub logs: Option<Logs>,
    /// The run that it builds on.
    pub source: Option<Source>,
    /// The runs that it was merged from. The attempts are then theirs.
    pub shards: Vec<VerifiedRun>,
    /// The attempts at each of the plan's cells.
    pub attempts: Vec<Vec<Attempt>>,
    /// What the probes spent.
    pub preflight_usage: Spend,
    /// Files that a crash left, and that nothing names.
    pub leftovers: Vec<String>,
}

impl Contents {
    pub fn cells(&self) -> impl ExactSizeIterator<Item = CellResult<'_>> {
        (0..self.plan.cells.len()).map(|n| self.result(n))
    }

    pub fn result(&self, n: usize) -> CellResult<'_> {
        let cell = &self.plan.cells[n];
        let theirs = self.source.as_ref().filter(|_| self.plan.rescores()).and_then(|source| source.result(cell.id));
        let worked = theirs.map_or(&[][..], |it| if it.worked.is_empty() { it.attempts } else { it.worked });
        let (shard, place) = self.plan.place_in_shards(n, self.shards.len().max(1));
        CellResult { cell, attempts: &self.holder(shard as u32).attempts[place], worked }
    }

    /// The run that has the journals of this shard: itself, unless it was merged.
    pub(super) fn holder(&self, shard: u32) -> &Self {
        self.shards.get(shard as usize).map_or(self, |run| &run.contents)
    }

    /// Its own `run.jsonl`, and then its shards'.
    pub fn logs(&self) -> impl Iterator<Item = &RunLog> + Clone {
        [&self.log].into_iter().chain(self.shards.iter().map(|shard| &shard.contents.log))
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
        let began = attempt.began.as_ref().map(|began| &began.2);
        let none = Identities::new();
        let held = self.holder(attempt.shard).log.held();
        let models = began.map(|known| &known.models).or(held.map(|held| &held.models)).unwrap_or(&none);
        let (unscored, prefix) = began.map(|known| (known.unscored.clone(), known.prefix.clone())).unwrap_or_default();
        let meanings = began.map_or(&self.plan.study.meanings, |known| &known.meanings);
        Known { unscored, prefix, ..Known::under(self.log.created.rules, meanings) }.of(cell, targets, models)
    }

    /// See [`VerifiedRun::began`].
    pub fn began(&self, cell: &Cell, attempt: &Attempt) -> (Digest, Cell, Known) {
        let current =
            || (self.holder(attempt.shard).log.plan(), cell.clone(), self.known(cell, attempt, &self.targets));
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

    /// The version of the rules that it is read by.
    pub fn rules(&self) -> Rules {
        self.contents.log.created.rules
    }

    /// The version under which its agents' work began. In a fork or a rescore, that is the first source's.
    pub(crate) fn first_rules(&self) -> Rules {
        self.source().map_or(self.rules(), Self::first_rules)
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

    /// Each start and resume; in a merged run, those of each shard in turn.
    pub fn starts(&self) -> impl Iterator<Item = &RunStarted> {
        self.contents.logs().flat_map(|log| &log.starts)
    }

    /// What preflights found, and episodes are held to.
    pub fn preflight(&self) -> Option<&Preflight> {
        self.contents.logs().find_map(RunLog::held)
    }

    /// Each preflight that passed.
    pub fn preflights(&self) -> impl Iterator<Item = &Preflight> {
        let all = self.contents.logs().flat_map(|log| &log.preflights);
        all.map(|(_, found, _)| found).filter(|found| found.problem.is_none())
    }

    /// Which part of its study it is, if it is a shard. Its [`plan`](VerifiedRun::plan) then has only those cells.
    pub fn shard(&self) -> Option<Shard> {
        self.contents.log.created.shard
    }

    /// The shards that it was merged from, if it was.
    pub fn shards(&self) -> &[Self] {
        &self.contents.shards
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

    /// Refuses a disclosure or a shard. `done` says what can't be done with one.
    pub(crate) fn require_whole(&self, done: &str) -> Result<()> {
        let (what, hint) = match (self.undisclosed(), self.shard()) {
            (Some(_), _) => ("a disclosure of chosen episodes", "ask its author for the whole run"),
            (_, Some(_)) => ("one shard of a study", "`audit merge` joins the shards"),
            _ => return Ok(()),
        };
        Err(crate::Error::new(format!("{} is {what}, which can't be {done}", self.path().display())).hint(hint))
    }

    /// The code that imported it.
    pub(crate) fn importer(&self) -> Option<&Revision> {
        self.imported().map(|it| &it.revision).or(self.contents.log.logs.as_ref().map(|(_, it)| &it.revision))
    }

    /// The run that it builds on, if it is a fork or a rescore.
    pub fn source(&self) -> Option<&Self> {
        self.contents.source.as_ref().map(|source| &source.run)
    }

    /// Itself and then each run within it, after the start of the paths of its files.
    pub(crate) fn with_sources(&self) -> Vec<(String, &Self)> {
        [(String::new(), self)].into_iter().chain(self.contents.within()).collect()
    }

    /// What the preflights' probes spent.
    pub fn preflight_usage(&self) -> Spend {
        self.contents.preflight_usage
    }

    /// What an attempt began with: the hash of the plan that was in force, the cell as that plan has
    /// it, and what else a [`Retrace`](crate::episode::Retrace) needs.
    pub(crate) fn began(&self, cell: &Cell, attempt: &Attempt) -> (Digest, Cell, Known) {
        self.contents.began(cell, attempt)
    }

    /// Each change to the plan.
    pub fn amendments(&self) -> impl Iterator<Item = &Amended> {
        self.contents.logs().flat_map(|log| &log.amendments).map(|(_, amended)| amended)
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
