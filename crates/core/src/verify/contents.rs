//! All that was read from a run's folder.
//!
//! A run may hold other runs, so these types hold each other. `verified` has the interface of [`VerifiedRun`].

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    Attempt, CellResult, Episode, Finding, Journal, Stamp,
    notes::{Counts, Shelf},
    run_log::RunLog,
};
use crate::{
    episode::{Known, Prefix},
    event::{Identities, Original, Spend},
    imported::{Importer, ReadTable, Samples},
    journal::{Digest, evidence::Evidence},
    labels::LabelFile,
    notary::Closing,
    plan::{AnalysisPlan, Cell, CellId, Plan, Targets},
    registration::Registered,
};

/// What was read, be it right or wrong.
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
    /// True if the journals quote the targets, under some version of the plan.
    pub quotes_targets: bool,
    pub registration: Option<Registered>,
    /// An amendment changed the analysis that was registered, or did so once there were outcomes.
    pub analysis_changed: bool,
    pub kind: Kind,
    /// The run that it builds on.
    pub source: Option<Source>,
    /// The runs whose cells it reuses.
    pub reused: Vec<Source>,
    /// The run whose transcripts its model reads.
    pub scanned: Option<VerifiedRun>,
    /// The runs that it was merged from. The attempts are then theirs.
    pub shards: Vec<VerifiedRun>,
    /// The attempts at each of the plan's cells.
    pub attempts: Vec<Vec<Attempt>>,
    /// What the reading of their journals has counted, if it found nothing.
    pub counts: Option<Counts>,
    /// What the probes spent.
    pub preflight_usage: Spend,
    /// What its notary's receipts show, if they could be checked.
    pub receipted: Option<Receipted>,
    /// Files that a crash left, and that nothing names.
    pub leftovers: Vec<String>,
}

/// A run of which every journal was checked and nothing is wrong. Only
/// the verifier can make one.
#[derive(Debug, Clone)]
pub struct VerifiedRun {
    pub(super) contents: Arc<Contents>,
    pub(super) stamps: Vec<Stamp>,
    /// If it is there, `contents` are those of the run within it.
    pub(super) labelling: Option<Arc<Labelling>>,
    pub(super) shelf: Option<Arc<dyn Shelf>>,
}

/// Raters' labels, as a run around the labelled one seals them.
#[derive(Debug)]
pub struct Labelling {
    /// The outer run's own files and journal.
    pub(super) evidence: Evidence,
    pub(super) log: RunLog,
    pub(super) source: VerifiedRun,
    pub(super) analysis: AnalysisPlan,
    pub(super) is_planned: bool,
    pub(super) file: LabelFile,
}

/// A source that verifies, and that fits the plan which names it.
#[derive(Debug)]
pub struct Source {
    /// The run that is built on.
    pub run: VerifiedRun,
    pub(super) index: HashMap<CellId, usize>,
    /// Where a fork's cells go on from, and what the episode had come to by then.
    pub(super) fork: Option<(Arc<Prefix>, Episode)>,
}

/// What an import of logs holds.
#[derive(Debug)]
pub struct Logs {
    pub samples: Samples,
    pub originals: Vec<Original>,
    /// The cells that rules version 1 misread.
    pub(super) misread: Vec<CellId>,
    pub(super) importer: &'static dyn Importer,
    /// For each row.
    pub(super) journals: Vec<Vec<Journal>>,
}

/// What the receipts of one run show.
#[derive(Debug, Default)]
pub struct Receipted {
    pub closing: Option<Closing>,
    /// How many calls have named each model, by upstream and model.
    pub served: BTreeMap<(String, String), u64>,
    /// Replies that the journals don't have, or have as those of probes and checks that are none.
    pub lost: u64,
    /// Replies to attempts that were begun anew, which the attempt that counts has not reused.
    pub discarded: u64,
    /// Replies to a request of the built-in agent that had a reply in that cell already.
    pub repeated: u64,
    /// Calls that are no episode's: probes, and checks for one token.
    pub tests: u64,
    /// Replies that no receipt can prove or disprove.
    pub unproved: Vec<Finding>,
}

/// What a run's cells are.
#[derive(Debug)]
pub(crate) enum Kind {
    Episodes,
    Table(ReadTable),
    Logs(Box<Logs>),
}

impl Contents {
    pub fn cells(&self) -> impl ExactSizeIterator<Item = CellResult<'_>> {
        (0..self.plan.cells.len()).map(|n| self.result(n))
    }

    pub fn result(&self, n: usize) -> CellResult<'_> {
        let cell = &self.plan.cells[n];
        let theirs = self.work_source(cell).and_then(|source| source.result(cell.id));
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
        self.imported_logs().map(|logs| &logs.samples)
    }

    pub fn imported_logs(&self) -> Option<&Logs> {
        match &self.kind {
            Kind::Logs(logs) => Some(logs),
            Kind::Episodes | Kind::Table(_) => None,
        }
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
