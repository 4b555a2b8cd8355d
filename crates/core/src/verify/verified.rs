//! A run whose evidence holds.

use std::{
    ops::{ControlFlow, Range},
    path::Path,
};

use indexmap::IndexMap;

use super::{
    Attempt, Audit, CellResult, Erratum, Journal, Labelling, Reused, Stamp, VerifiedRun, contents::Kind,
    run_log::RunLog,
};
use crate::{
    Result,
    episode::{Known, Prefix},
    event::{Amended, Event, Imported, Pause, Preflight, Revision, RunCreated, RunStarted, SampleEvent, Spend},
    imported::{Samples, Table},
    journal::{Digest, PublicKey, RunId, evidence::Evidence, layout, line::Line},
    plan::{Cell, CellId, Fork, Identity, Plan, Rules, Shard, Targets},
    registration::Registered,
    score::reports::Reports,
};

/// What a run's cells are.
#[derive(Debug, Clone, Copy)]
pub enum RunKind<'a> {
    /// Episodes that this program ran or watched. [`VerifiedRun::cells`] gives them.
    Episodes,
    /// The rows of an imported table.
    Table(&'a Table),
    /// The samples of another harness's logs.
    Logs(&'a Samples),
}

impl VerifiedRun {
    /// The `run.jsonl` that names and pins it. A labelled run has one of its own, around that of its cells.
    fn outer_log(&self) -> &RunLog {
        self.labelling.as_ref().map_or(&self.contents.log, |labelling| &labelling.log)
    }

    /// The run's folder or pack.
    pub fn path(&self) -> &Path {
        self.evidence().root()
    }

    /// The run's id.
    pub fn id(&self) -> RunId {
        self.outer_log().created.run
    }

    /// The key that sealed it.
    pub fn key(&self) -> PublicKey {
        self.outer_log().created.key
    }

    /// The Merkle root of `run.jsonl`, which pins all the evidence.
    pub fn root(&self) -> Digest {
        self.outer_log().root
    }

    /// The version of the rules that it is read by.
    pub fn rules(&self) -> Rules {
        self.contents.log.created.rules
    }

    /// The version under which its agents' work began. In a fork or a rescore, that is the first source's.
    pub fn first_rules(&self) -> Rules {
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
        all.map(|logged| &logged.found).filter(|found| found.problem.is_none())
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
    pub fn registration(&self) -> Option<&Registered> {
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
    pub fn require_whole(&self, done: &str) -> Result<()> {
        let (what, hint) = match (self.undisclosed(), self.shard()) {
            (Some(_), _) => ("a disclosure of chosen episodes", "ask its author for the whole run"),
            (_, Some(_)) => ("one shard of a study", "`audit merge` joins the shards"),
            _ => return Ok(()),
        };
        Err(crate::Error::new(format!("{} is {what}, which can't be {done}", self.path().display())).hint(hint))
    }

    /// Refuses a labelled run, which no other run may embed. `done` says what can't be done with one.
    pub fn require_unlabelled(&self, done: &str) -> Result<()> {
        let Some(labelling) = self.labelling() else { return Ok(()) };
        let cause = format!("{} seals labels, and can't be {done}", self.path().display());
        Err(crate::Error::new(cause).hint(format!("give the run that was labelled, {}", labelling.source.id())))
    }

    /// The code that imported it.
    pub fn importer(&self) -> Option<&Revision> {
        self.imported().map(|it| &it.revision).or(self.contents.log.logs.as_ref().map(|(_, it)| &it.revision))
    }

    /// The run that it builds on, if it is a fork or a rescore.
    pub fn source(&self) -> Option<&Self> {
        self.contents.source.as_ref().map(|source| &source.run)
    }

    /// The run whose transcripts its model has read, if it is a model scan.
    pub fn scanned(&self) -> Option<&Self> {
        self.contents.scanned.as_ref()
    }

    /// The labels that it seals, if it does. Its cells, plan and journals are then those of the run that was labelled.
    pub fn labelling(&self) -> Option<&Labelling> {
        self.labelling.as_deref()
    }

    /// The run that was labelled, or else this one.
    pub fn without_labels(&self) -> &Self {
        self.labelling().map_or(self, |labelling| &labelling.source)
    }

    /// What it takes from the runs whose cells it reuses, if there are any.
    pub fn reused(&self) -> Option<Reused> {
        Reused::of(self.plan(), &self.contents.reused)
    }

    /// The run and the cell that have this cell's work, if this run is a rescore or reuses the cell.
    pub fn work_of(&self, cell: &Cell) -> Option<(&Self, CellResult<'_>)> {
        let source = self.contents.work_source(cell)?;
        Some((&source.run, source.result(cell.id)?))
    }

    /// What its preflights found of those models that `plan` has unchanged.
    pub fn served_models(&self, plan: &Plan) -> Vec<(&String, &Identity)> {
        let mut all = self.contents.served_models();
        all.retain(|(name, _)| plan.model(name).is_some_and(|model| self.plan().model(name) == Some(model)));
        all
    }

    /// Itself and then each run within it, after the start of the paths of its files.
    pub fn with_sources(&self) -> Vec<(String, &Self)> {
        let Some(labelling) = &self.labelling else {
            return [(String::new(), self)].into_iter().chain(self.contents.within()).collect();
        };
        let folder = layout::source(labelling.source.id()) + "/";
        let within = labelling.source.with_sources().into_iter().map(|(inner, run)| (folder.clone() + &inner, run));
        [(String::new(), self)].into_iter().chain(within).collect()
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

    /// The episode that `fork` names, if it has it.
    pub fn prefix(&self, fork: &Fork) -> Result<Option<Prefix>> {
        let result = self.cells().find(|result| result.cell.id == fork.cell);
        let attempt = result.and_then(|result| result.attempts.iter().find(|attempt| attempt.number == fork.attempt));
        let Some((result, attempt)) = result.zip(attempt) else { return Ok(None) };
        let (_, cell, known) = self.began(result.cell, attempt);
        let events = self.events(result.cell, attempt)?;
        Ok(Some(Prefix { fork: fork.clone(), cell, known, events }))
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
        if let Some((run, theirs)) = self.work_of(result.cell) {
            return run.series(theirs);
        }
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

/// The cells by their index, whatever the kind of run.
impl VerifiedRun {
    /// What its cells are.
    pub fn kind(&self) -> RunKind<'_> {
        match &self.contents.kind {
            Kind::Episodes => RunKind::Episodes,
            Kind::Table(read) => RunKind::Table(&read.table),
            Kind::Logs(logs) => RunKind::Logs(&logs.samples),
        }
    }

    /// The samples, if this is an import of logs.
    pub fn samples(&self) -> Option<&Samples> {
        self.contents.samples()
    }

    /// The rows, if this is an import of a table.
    pub fn table(&self) -> Option<&Table> {
        match self.kind() {
            RunKind::Table(table) => Some(table),
            RunKind::Episodes | RunKind::Logs(_) => None,
        }
    }

    /// How many cells have an id. The rows of a table have none.
    pub fn cell_count(&self) -> usize {
        self.contents.cell_count()
    }

    /// How many of those cells are scored.
    pub fn scored(&self) -> usize {
        self.contents.scored()
    }

    /// The ids of those.
    pub fn scored_cells(&self) -> Vec<CellId> {
        let logged = self.samples().into_iter().flat_map(|samples| &samples.rows).filter(|row| row.is_scored());
        self.cells().filter(CellResult::is_scored).map(|it| it.cell.id).chain(logged.map(|row| row.cell)).collect()
    }

    /// The scores that are known to be a model's opinion.
    pub fn judged_scores(&self) -> Vec<&str> {
        self.samples().map_or_else(|| self.plan().judged_scores(), Samples::judged_scores)
    }

    /// The `n`th of [`VerifiedRun::cells`].
    pub fn cell(&self, n: usize) -> CellResult<'_> {
        self.contents.result(n)
    }

    /// Each attempt at each of [`VerifiedRun::cells`].
    pub fn attempts(&self) -> impl Iterator<Item = (&Cell, &Attempt)> {
        self.contents.each_attempt()
    }

    /// The corrected faults that touch some of its cells.
    pub fn errata(&self) -> Vec<Erratum> {
        self.contents.errata()
    }

    /// Each model that answered under several ids, with the change in words.
    pub fn model_changes(&self) -> IndexMap<&String, String> {
        self.contents.model_changes()
    }
}

/// The journals and the files, for what copies, continues or shows a run.
impl VerifiedRun {
    /// The run's files.
    pub fn evidence(&self) -> &Evidence {
        self.labelling.as_ref().map_or(&self.contents.evidence, |labelling| &labelling.evidence)
    }

    /// The run's files in order, without [`VerifiedRun::leftovers`].
    pub fn kept_files(&self) -> impl Iterator<Item = &str> {
        self.evidence().files().filter(|&file| self.leftovers().binary_search_by(|it| it.as_str().cmp(file)).is_err())
    }

    /// The files that a crash left, and that nothing names.
    pub fn leftovers(&self) -> &[String] {
        &self.contents.leftovers
    }

    /// If the run is still open, a hash that pins its files as they are now.
    pub fn open_files(&self) -> Result<Option<Digest>> {
        self.contents.open_files()
    }

    /// Writes what was found in the episodes' journals, for a later `check_with_notes`.
    #[doc(hidden)]
    pub fn write_notes(&self, out: &mut dyn std::io::Write) -> std::io::Result<()> {
        for (_, run) in self.without_labels().with_sources() {
            if let Some(counts) = &run.contents.counts {
                super::notes::write(run.contents.log.root, counts, &run.contents.attempts, out)?;
            }
        }
        Ok(())
    }

    /// Where its scan is kept between commands, if it is.
    #[doc(hidden)]
    pub fn shelf(&self) -> Option<&dyn super::Shelf> {
        self.shelf.as_deref()
    }

    /// The same run, whose scan is kept there.
    #[doc(hidden)]
    pub fn with_shelf(self, shelf: std::sync::Arc<dyn super::Shelf>) -> Self {
        Self { shelf: Some(shelf), ..self }
    }

    /// The first event of `run.jsonl`.
    pub fn created(&self) -> &RunCreated {
        &self.contents.log.created
    }

    /// What `run.jsonl` says.
    pub fn run_log(&self) -> &RunLog {
        &self.contents.log
    }

    /// Its own `run.jsonl`, and then that of each shard.
    pub fn run_logs(&self) -> impl Iterator<Item = &RunLog> + Clone {
        self.contents.logs()
    }

    /// The study's name before any amendment.
    pub fn first_name(&self) -> &str {
        &self.contents.first_name
    }

    /// The blob with the targets of each version of the plan.
    pub fn answer_keys(&self) -> &[Digest] {
        &self.contents.answer_keys
    }

    /// Whether the journals quote the targets, under some version of the plan.
    pub fn quotes_targets(&self) -> bool {
        self.contents.quotes_targets
    }

    /// How many original files an import of logs has.
    pub fn original_count(&self) -> usize {
        self.contents.imported_logs().map_or(0, |logs| logs.originals.len())
    }

    /// The journal of each attempt or sample.
    pub fn journals(&self) -> impl Iterator<Item = Journal> {
        self.contents.journals()
    }

    /// The journals of the `n`th cell, in order.
    pub fn journals_at(&self, n: usize) -> Vec<Journal> {
        self.contents.journals_at(n)
    }

    /// Asks the disk for the journals of the cells at these indices.
    /// Those of a large run have often left the system's memory since they were verified.
    #[doc(hidden)]
    pub fn read_ahead(&self, cells: Range<usize>) {
        self.contents.read_ahead(cells);
    }

    /// Visits each line but the seals: of a journal, or with `None` of `run.jsonl`.
    pub fn visit_lines(&self, journal: Option<&Journal>, visit: impl FnMut(Line) -> Result<()>) -> Result<()> {
        self.contents.visit_lines(journal, visit)
    }

    /// The events of an imported sample, each with its `seq`.
    pub fn sample_events(&self, journal: &Journal) -> Result<Vec<(u64, SampleEvent)>> {
        self.contents.sample_events(journal)
    }

    /// The pictures of the `n`th imported cell, each after the index of its event.
    pub fn sample_images(&self, n: usize) -> Result<Vec<(usize, String)>> {
        self.contents.sample_images(n)
    }
}
