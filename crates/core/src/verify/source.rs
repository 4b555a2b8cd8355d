//! The run that a fork or a rescore builds on, and what each of its cells takes from it.

use std::{collections::HashSet, ops::ControlFlow, sync::Arc};

use super::{
    Attempt, CellResult, Contents, Episode, Expected, Finding, FindingCode, Source, Tally, VerifiedRun, Within,
    check_run,
};
use crate::{
    Result,
    episode::{Known, Retrace, Rival, Unscored},
    event::Totals,
    journal::{
        Digest, RunId,
        evidence::{self, Evidence},
        layout,
    },
    plan::{Against, Cell, CellId, Plan, Rules},
};

/// How many runs may lie within each other.
pub const MAX_DEPTH: usize = 8;

/// Verifies the source that `plan` names, against its own signer.
pub(super) fn check(evidence: &Evidence, plan: &Plan, within: Within, tally: &mut Tally) -> Result<Option<Source>> {
    let derived = plan.study.derived.as_ref();
    let named = derived.map(|derived| derived.run).into_iter().chain(plan.study.reuse.runs.iter().map(|it| it.run));
    let named = named.chain(plan.study.scan.as_ref().map(|scan| scan.run));
    refuse_others(evidence, &named.map(layout::source).collect(), tally);
    let Some(derived) = derived else { return Ok(None) };
    let wrong = |message: String| Finding::new(FindingCode::BadSource, layout::source(derived.run), None, message);
    let Some((run, _)) = embedded(evidence, (derived.run, derived.root), Within { known: None, ..within }, tally)?
    else {
        return Ok(None);
    };
    if run.contents.open_files()? != derived.files || !run.contents.leftovers.is_empty() {
        tally.stop(wrong("this run is open, and its files are not those that the plan builds on".into()));
        return Ok(None);
    }
    Ok(Source::new(run, plan)?.map_err(|cause| tally.stop(wrong(cause))).ok())
}

/// Verifies the run that a model scan reads. The outer `None` stands for a finding.
pub(super) fn check_scanned(
    evidence: &Evidence,
    plans: &[&Plan],
    within: Within,
    tally: &mut Tally,
) -> Result<Option<Option<VerifiedRun>>> {
    let study = &plans[0].study;
    let builds_on_more = study.derived.is_some() || !study.reuse.runs.is_empty() || study.rules == Rules::V1;
    if plans.iter().any(|plan| plan.study.scan != study.scan) || (study.scan.is_some() && builds_on_more) {
        let message = "a model scan is amended, builds on a further run, or is under rules version 1";
        tally.stop(Finding::new(FindingCode::BadSource, layout::RUN_JOURNAL, None, message));
        return Ok(None);
    }
    let Some(scan) = &study.scan else { return Ok(Some(None)) };
    let Some((run, _)) = embedded(evidence, (scan.run, scan.root), Within { known: None, ..within }, tally)? else {
        return Ok(None);
    };
    if !run.is_closed() {
        tally.stop(Finding::new(
            FindingCode::BadSource,
            layout::source(scan.run),
            None,
            "the scanned run is not closed",
        ));
        return Ok(None);
    }
    Ok(Some(Some(run)))
}

pub(super) fn refuse_others(evidence: &Evidence, named: &HashSet<String>, tally: &mut Tally) {
    for folder in evidence.sources().iter().filter(|folder| !named.contains(*folder)) {
        tally.findings.push(Finding::new(
            FindingCode::UnexpectedFile,
            folder,
            None,
            "the plan doesn't name this source",
        ));
    }
}

/// The run of this id and root in `sources`, if it verifies, with its counts of events and episodes.
pub(super) fn embedded(
    evidence: &Evidence,
    (id, root): (RunId, Digest),
    within: Within,
    tally: &mut Tally,
) -> Result<Option<(VerifiedRun, [u64; 2])>> {
    let folder = layout::source(id);
    let wrong = |message: &str| Finding::new(FindingCode::BadSource, &folder, None, message);
    let Some(embedded) = evidence.source(&folder)?.filter(|_| within.depth < MAX_DEPTH) else {
        tally.stop(wrong("the plan builds on this run, and it is not there or lies too deep"));
        return Ok(None);
    };
    let within = Within { depth: within.depth + 1, defers: false, ..within };
    let verification = check_run(embedded, Expected::of_keys(&Vec::new()), within)?;
    let Some(run) = verification.run() else {
        let own = verification
            .report
            .findings
            .into_iter()
            .filter(|it| !it.code.is_distrust() && it.code != FindingCode::Shard);
        own.for_each(|found| tally.stop(Finding { file: format!("{folder}/{}", found.file), ..found }));
        return Ok(None);
    };
    if (run.id(), run.root()) != (id, root) {
        tally.stop(wrong("this is not the evidence that the plan builds on").comparing(root, run.root()));
        return Ok(None);
    }
    Ok(Some((run, [verification.report.events, verification.report.episodes])))
}

impl Contents {
    /// For a run that is open, the hash of a line for each file but the blobs, which its journals name.
    pub fn open_files(&self) -> Result<Option<Digest>> {
        if self.log.is_final() {
            return Ok(None);
        }
        let mut lines = String::new();
        for file in self.kept_files().filter(|file| layout::blob_digest(file).is_none()) {
            lines +=
                &format!("{} {file}\n", self.evidence.reading(file, evidence::hash(self.evidence.present(file)?))?);
        }
        Ok(Some(Digest::of(lines.as_bytes())))
    }

    /// Each run within it, at any depth, after its folder with a final slash.
    pub fn within(&self) -> Vec<(String, &VerifiedRun)> {
        let mut all = Vec::new();
        let sources = self.source.iter().chain(&self.reused).map(|source| &source.run);
        for run in sources.chain(&self.scanned).chain(&self.shards) {
            let folder = layout::source(run.id()) + "/";
            all.push((folder.clone(), run));
            all.extend(run.contents.within().into_iter().map(|(inner, run)| (folder.clone() + &inner, run)));
        }
        all
    }

    /// Its files in order, without what a crash has left.
    pub fn kept_files(&self) -> impl Iterator<Item = &str> {
        self.evidence.files().filter(|&file| self.leftovers.binary_search_by(|it| it.as_str().cmp(file)).is_err())
    }
}

/// The attempt that reached a cell's outcome, and the work that it left.
struct Outcome<'a> {
    attempt: &'a Attempt,
    unscored: Option<Arc<Unscored>>,
}

impl Source {
    /// The inner error says why `plan` can't build on `run`.
    pub fn new(run: VerifiedRun, plan: &Plan) -> Result<Result<Self, String>> {
        let index = run.cells().enumerate().map(|(n, result)| (result.cell.id, n)).collect();
        let mut source = Self { run, index, fork: None };
        let Some(fork) = plan.fork() else { return Ok(source.why_not_a_rescore(plan).map_or(Ok(source), Err)) };
        let Some(prefix) = source.run.prefix(fork)? else { return Ok(Err("the source has no such attempt".into())) };
        if let Some(cause) = prefix.why_not_for(plan) {
            return Ok(Err(cause));
        }
        // An outside program's tools run again, and are counted then.
        let mut episode = Episode::default();
        if prefix.cell.setup.agent.is_none() {
            episode = source.run.contents.source.as_ref().map(Self::inherited).unwrap_or_default();
            prefix.earlier_events().for_each(|event| episode.count(event, &prefix.cell, prefix.known.rules));
        }
        source.fork = Some((Arc::new(prefix), episode));
        Ok(Ok(source))
    }

    /// Why `plan` is not a rescore of this source, if it isn't. A rescore has the same cells, with nothing changed
    /// that their work depends on.
    fn why_not_a_rescore(&self, plan: &Plan) -> Option<String> {
        let of_cell = |cell: &Cell| match self.result(cell.id) {
            None => Some(format!("the run has no cell {}", cell.label())),
            Some(_) if cell.setup.program.is_some() => Some("its cells are programs, which score themselves".into()),
            Some(theirs) => theirs.cell.work_changed_in(cell).map(|what| format!("{} differs in {what}", cell.label())),
        };
        let ours = plan.cells.len();
        let theirs = self.index.len();
        let fewer = || (ours != theirs).then(|| format!("the study has {ours} of the run's {theirs} cells"));
        plan.cells.iter().find_map(of_cell).or_else(fewer)
    }

    /// The source's result for this cell.
    pub fn result(&self, cell: CellId) -> Option<CellResult<'_>> {
        Some(self.run.contents.result(*self.index.get(&cell)?))
    }

    fn inherited(&self) -> Episode {
        self.fork.as_ref().map(|(_, episode)| episode.clone()).unwrap_or_default()
    }

    /// Whether the source leaves this cell something to go on from.
    pub fn has(&self, cell: &Cell) -> bool {
        self.fork.is_some()
            || self.result(cell.id).is_some_and(|result| result.episode().is_some_and(|it| it.has_outcome))
    }

    /// Adds to `known` what an attempt at `cell` takes over, and gives what its episode begins with.
    pub fn pass_on_to(&self, cell: &Cell, known: &mut Known) -> Result<Option<Episode>> {
        if let Some((prefix, episode)) = &self.fork {
            known.prefix = Some(prefix.clone());
            return Ok(Some(episode.clone()));
        }
        let rivals = self.rivals_of(cell)?;
        self.pass_on_outcome(cell, rivals, known)
    }

    /// What each of a cell's pairwise judges holds it against.
    fn rivals_of(&self, cell: &Cell) -> Result<Vec<(Against, Rival)>> {
        let mut rivals = Vec::<(Against, Rival)>::new();
        for against in cell.setup.scorers.iter().filter_map(|scorer| scorer.kind.against()) {
            let is_new = rivals.iter().all(|(known, _)| known != against);
            let Some(setup) = self.run.plan().reference_for(against, &cell.setup).filter(|_| is_new) else { continue };
            let rival = match CellId::of(&cell.task.id, setup, cell.seed) {
                id if id == cell.id => Rival::Itself,
                id => match self.outcome(id)? {
                    Some(Outcome { unscored: Some(left), .. }) => Rival::Work(left.work.clone()),
                    _ => Rival::Missing,
                },
            };
            rivals.push((against.clone(), rival));
        }
        Ok(rivals)
    }

    fn outcome(&self, cell: CellId) -> Result<Option<Outcome<'_>>> {
        let Some(result) = self.result(cell) else { return Ok(None) };
        let Some(attempt) = result.attempts.iter().find(|attempt| attempt.episode.has_outcome) else { return Ok(None) };
        let (_, began, theirs) = self.run.began(result.cell, attempt);
        let mut unscored = theirs.unscored.clone();
        // An attempt that gives an unexplained ending its outcome must be followed too.
        if unscored.as_ref().is_none_or(|left| !left.work.status.has_outcome()) {
            let mut retrace = Retrace::new(began, Known { halt: Some(u64::MAX), ..theirs });
            self.run.visit_events(result.cell, attempt, |_, event| {
                retrace.step(&event).map_or(ControlFlow::Break(()), ControlFlow::Continue)
            })?;
            unscored = retrace.machine().unscored().map(Arc::new);
        }
        Ok(Some(Outcome { attempt, unscored }))
    }

    /// Adds the source's outcome of `cell` to `known`, with none of its scores.
    pub(super) fn pass_on_outcome(
        &self,
        cell: &Cell,
        rivals: Vec<(Against, Rival)>,
        known: &mut Known,
    ) -> Result<Option<Episode>> {
        let Some(Outcome { attempt, unscored }) = self.outcome(cell.id)? else { return Ok(None) };
        known.unscored = unscored.map(|left| Arc::new(left.anew(rivals)));
        let books = Totals { judge_usage: Default::default(), ..attempt.episode.totals() }.into();
        Ok(Some(Episode {
            books,
            scores: Vec::new(),
            first_scores: Default::default(),
            changes_undone: false,
            extracted: Vec::new(),
            errata: Default::default(),
            failure: None,
            ..attempt.episode.clone()
        }))
    }
}
