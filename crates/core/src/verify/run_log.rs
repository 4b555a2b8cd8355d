//! `run.jsonl` and its checkpoint: what the run says that it did.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;

use super::{
    Finding, FindingCode,
    claim::{Claim, is_scored},
    grants::Books,
    journals,
};
use crate::{
    Result,
    event::{
        Amended, Imported, Labelled, LogsImported, Merged, Notarized, Pause, Preflight, ProbeFinished, ProbeStarted,
        Revision, RunClosed, RunCreated, RunStarted,
    },
    journal::{
        Digest,
        checkpoint::{Checkpoint, Note},
        layout::{CHECKPOINT, RUN_JOURNAL},
        line::Position,
        merkle::Tree,
    },
    plan::CellId,
};

/// The fold over `run.jsonl`. What has a number before it has its event's `seq`.
#[derive(Debug)]
pub struct RunLog {
    /// The first event.
    pub created: RunCreated,
    /// Each start and resume.
    pub starts: Vec<RunStarted>,
    /// The code that the user last stood behind.
    pub revision: Option<Revision>,
    /// Each change of code that a resume or an amendment accepted, and why.
    pub waivers: Vec<(Revision, String)>,
    /// Each change to the plan, after its `seq`.
    pub amendments: Vec<(u64, Amended)>,
    /// Each probe and, unless the run died first, its end.
    pub probes: Vec<Probe>,
    /// How many of those came before the latest `run_started`, and so can't end any more.
    pub earlier_probes: usize,
    /// Each preflight, and how it differs from what episodes were held to until then.
    pub preflights: Vec<LoggedPreflight>,
    /// What a preflight that passed first found of each model and server; under a waiver, what the latest found of each model.
    pub(super) held: Option<Arc<Preflight>>,
    /// The import of a table, after its `seq`.
    pub imported: Option<(u64, Imported)>,
    /// The import of logs, after its `seq`.
    pub logs: Option<(u64, LogsImported)>,
    /// The labels of another run, after their `seq`.
    pub labelled: Option<(u64, Labelled)>,
    /// The merge of shards, after its `seq`.
    pub merged: Option<(u64, Merged)>,
    /// The notary's receipts, after their `seq`.
    pub notarized: Option<(u64, Notarized)>,
    /// Each imported sample's `seq`, and its journal's length and last hash.
    pub(super) samples: HashMap<(CellId, u32), (u64, (u64, Digest))>,
    /// The latest start has passed its preflight, and is still going.
    pub(super) cleared: bool,
    /// Why it last stopped, unless it was started again.
    pub paused: Option<Pause>,
    /// The close, after its `seq`.
    pub closed: Option<(u64, RunClosed)>,
    pub(super) books: Books,
    /// The position after the last seal, and the tree of the lines up to it.
    pub sealed: Position,
    /// The Merkle tree of the sealed lines.
    pub tree: Tree,
    /// That tree's root; in a disclosure, the checkpoint's.
    pub root: Digest,
    /// In a disclosure, how many cells are left out. It knows only the lines that are proven.
    pub undisclosed: Option<u64>,
    /// The journal could not be read to its true end.
    pub damaged: bool,
    /// The checkpoint covers every line.
    pub checkpointed: bool,
    pub(super) claims: IndexMap<CellId, Vec<Claim>>,
}

/// One of a preflight's requests.
#[derive(Debug)]
pub struct Probe {
    /// The event that started it.
    pub seq: u64,
    /// The request.
    pub started: ProbeStarted,
    /// The response, if the journal has one.
    pub finished: Option<ProbeFinished>,
}

/// One preflight.
#[derive(Debug)]
pub struct LoggedPreflight {
    /// Its event.
    pub seq: u64,
    /// What it found.
    pub found: Preflight,
    /// How that differs from what earlier preflights found, if it does.
    pub drift: Option<String>,
}

impl RunLog {
    pub(super) fn new(created: RunCreated) -> Self {
        Self {
            created,
            starts: Vec::new(),
            revision: None,
            waivers: Vec::new(),
            amendments: Vec::new(),
            probes: Vec::new(),
            earlier_probes: 0,
            preflights: Vec::new(),
            held: None,
            imported: None,
            logs: None,
            labelled: None,
            merged: None,
            notarized: None,
            samples: HashMap::new(),
            cleared: false,
            paused: None,
            closed: None,
            books: Books::default(),
            sealed: Position::START,
            tree: Tree::default(),
            root: Digest::ZERO,
            undisclosed: None,
            damaged: false,
            checkpointed: false,
            claims: IndexMap::new(),
        }
    }

    /// The hash of the first plan, and of each amended one.
    pub fn plans(&self) -> impl Iterator<Item = Digest> {
        std::iter::once(self.created.plan).chain(self.amendments.iter().map(|(_, amended)| amended.plan))
    }

    /// The hash of the plan that is in force.
    pub fn plan(&self) -> Digest {
        self.amendments.last().map_or(self.created.plan, |(_, amended)| amended.plan)
    }

    /// How many amendments came before this event.
    pub fn version_at(&self, seq: u64) -> usize {
        self.amendments.partition_point(|(at, _)| *at < seq)
    }

    /// Whether an amendment after so many has had all cells scored again.
    pub fn rescores_after(&self, version: usize) -> bool {
        self.amendments.iter().skip(version).any(|(_, amended)| amended.rescores)
    }

    /// Closed, with the last checkpoint in place: nothing will be written again.
    pub fn is_final(&self) -> bool {
        self.closed.is_some() && self.checkpointed
    }

    /// How many cells were last tried with a score as the result.
    pub fn scored(&self) -> usize {
        self.claims.values().filter(|claims| is_scored(claims)).count()
    }

    /// What the next episode would be held to.
    pub fn held(&self) -> Option<&Preflight> {
        self.held.as_deref()
    }

    /// Tells whether the checkpoint covers every line. `root` is that of the lines it claims.
    pub fn check_checkpoint(&self, note: Option<Option<Note>>, root: Option<Digest>) -> Result<bool, Finding> {
        // The first checkpoint comes before the first attempt.
        if note.is_none() && self.claims.is_empty() && self.closed.is_none() {
            return Ok(false);
        }
        let claim = signed_checkpoint(note, &self.created)?;
        let lines = self.tree.size();
        let finding = |code, message| Finding::new(code, CHECKPOINT, None, message);
        match root {
            None => Err(Finding::new(
                FindingCode::ChangedJournal,
                RUN_JOURNAL,
                Some(lines),
                "the journal was cut: the checkpoint knows more lines",
            )
            .comparing(format!("{} lines", claim.size), lines)),
            Some(root) if root != claim.root => {
                Err(finding(FindingCode::BadCheckpoint, "the Merkle root is not that of run.jsonl")
                    .comparing(root, claim.root))
            }
            Some(_) if claim.size < lines && self.closed.is_some() => {
                Err(finding(FindingCode::StaleCheckpoint, "the checkpoint is older than the close")
                    .comparing(format!("{lines} lines"), claim.size)
                    .hint("if the run crashed as it closed, `audit run --resume` writes the last checkpoint"))
            }
            Some(_) => Ok(claim.size == lines),
        }
    }
}

/// What the checkpoint claims, if it is there, is this run's and is signed by its key.
pub fn signed_checkpoint(note: Option<Option<Note>>, created: &RunCreated) -> Result<Checkpoint, Finding> {
    let finding = |code, message| Finding::new(code, CHECKPOINT, None, message);
    let note =
        note.ok_or_else(|| journals::missing(FindingCode::MissingFile, CHECKPOINT, "every run has a checkpoint"))?;
    let note = note.ok_or_else(|| {
        finding(FindingCode::BadCheckpoint, "this is not a checkpoint").comparing("a signed note", "other bytes")
    })?;
    if note.claim.run != created.run {
        return Err(finding(FindingCode::BadCheckpoint, "the checkpoint is another run's")
            .comparing(created.run, note.claim.run));
    }
    if !note.is_signed_by(&created.key) {
        let expected = format!("a signature by {}", created.key.fingerprint());
        return Err(finding(FindingCode::BadSignature, "the checkpoint was changed")
            .comparing(expected, "a signature that doesn't verify"));
    }
    Ok(note.claim)
}
