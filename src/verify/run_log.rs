//! `run.jsonl` and its checkpoint: what the run says that it did.

use indexmap::IndexMap;

use super::{Code, Finding, Tally, journals};
use crate::{
    Result,
    event::{Pause, Preflight, ProbeFinished, ProbeStarted, RunCreated, RunEvent, RunStarted, Spend, Status},
    journal::{
        Digest,
        checkpoint::{self, Note},
        evidence::Evidence,
        layout::{CHECKPOINT, RUN_JOURNAL},
        line::Position,
        merkle::Tree,
    },
    plan::{CellId, Plan},
};

/// The fold over `run.jsonl`.
#[derive(Debug)]
pub struct RunLog {
    pub created: RunCreated,
    pub starts: Vec<RunStarted>,
    /// Each probe with its `seq` and, unless the run died first, its end.
    pub probes: Vec<(u64, ProbeStarted, Option<ProbeFinished>)>,
    /// Each preflight with its `seq`.
    pub preflights: Vec<(u64, Preflight)>,
    /// The latest start has passed its preflight.
    cleared: bool,
    /// Why it last stopped, unless it was started again.
    pub paused: Option<Pause>,
    /// The close's `seq`, and its count of scored cells.
    pub closed: Option<(u64, u64)>,
    /// The position after the last seal, and the tree of the lines up to it.
    pub sealed: Position,
    pub tree: Tree,
    /// The journal could not be read to its true end.
    pub damaged: bool,
    /// The checkpoint covers every line.
    pub checkpointed: bool,
    claims: IndexMap<CellId, Vec<Claim>>,
}

/// What `run.jsonl` says of one attempt.
#[derive(Debug)]
pub struct Claim {
    pub attempt: u32,
    /// The `seq` of the latest event about it.
    pub seq: u64,
    /// Its journal's length and last hash, when it paused or ended.
    pub head: Option<(u64, Digest)>,
    pub end: Option<(Status, Spend)>,
}

pub fn read(evidence: &Evidence, tally: &mut Tally) -> Result<Option<RunLog>> {
    // The checkpoint is read first: in a run that is in progress, the journal is never behind it.
    let note = evidence.read(CHECKPOINT, checkpoint::MAX_BYTES)?.map(|bytes| Note::parse(&bytes));
    let size = note.iter().flatten().map(|note| note.claim.size).next();
    let Some(mut reader) = evidence.journal(RUN_JOURNAL)? else {
        tally.stop(journals::missing(Code::MissingFile, RUN_JOURNAL, "every run has this journal"));
        return Ok(None);
    };
    let (mut log, mut tree, mut root, mut stopped) = (None, Tree::default(), None, None);
    while let Some((line, _)) = evidence.reading(RUN_JOURNAL, reader.next())? {
        tree.push(line.bytes);
        root = root.or_else(|| (Some(tree.size()) == size).then(|| tree.root()));
        if !line.is_seal() && stopped.is_none() {
            tally.events += 1;
            let event = journals::decode(RUN_JOURNAL, &line, RunEvent::decode);
            stopped = event.and_then(|event| fold(&mut log, line.seq, event)).err();
        }
    }
    let end = evidence.reading(RUN_JOURNAL, reader.finish())?;
    let open = log.as_ref().is_some_and(|log: &RunLog| log.closed.is_none());
    let mut damaged = stopped.is_some();
    match end.damage {
        Some(damage) if damage.torn && open && size.is_none_or(|size| size <= tree.size()) => {
            tally.findings.push(journals::torn_finding(RUN_JOURNAL, end.sealed.lines));
        }
        Some(damage) => {
            // What was read before the damage may be forged too, so none of it is used.
            tally.stop(journals::damage_finding(evidence, RUN_JOURNAL, damage)?);
            return Ok(None);
        }
        None if tree.size() == 0 => {
            tally.stop(
                Finding::new(Code::ChangedJournal, RUN_JOURNAL, Some(0), "the journal is empty")
                    .comparing("`run_created`", "nothing"),
            );
        }
        None => {}
    }
    if let Some(finding) = stopped {
        tally.stop(finding);
    }
    let Some(mut log) = log else { return Ok(None) };
    (log.sealed, log.tree) = (end.sealed, tree);
    match log.check_checkpoint(note, root) {
        Ok(covers_all) => log.checkpointed = covers_all,
        Err(finding) => {
            damaged |= finding.code == Code::ChangedJournal;
            tally.findings.push(finding);
        }
    }
    log.damaged = damaged;
    tally.unchecked |= damaged;
    Ok(Some(log))
}

fn fold(log: &mut Option<RunLog>, seq: u64, event: RunEvent) -> Result<(), Finding> {
    let kind = event.kind();
    let out_of_order = |expected: &str| {
        Finding::new(Code::RunOutOfOrder, RUN_JOURNAL, Some(seq), "this event can't come here")
            .comparing(expected, format!("`{kind}`"))
    };
    let Some(log) = log else {
        let RunEvent::RunCreated(created) = event else { return Err(out_of_order("`run_created`")) };
        let (starts, sealed, tree, claims) = (Vec::new(), Position::START, Tree::default(), IndexMap::new());
        *log = Some(RunLog {
            created,
            starts,
            probes: Vec::new(),
            preflights: Vec::new(),
            cleared: false,
            paused: None,
            closed: None,
            sealed,
            tree,
            damaged: false,
            checkpointed: false,
            claims,
        });
        return Ok(());
    };
    let running = !log.starts.is_empty() && log.paused.is_none();
    let mut open_claim = |cell, attempt, head, end| {
        let claim = log.claims.get_mut(&cell).and_then(|claims: &mut Vec<Claim>| claims.last_mut());
        let claim = claim.filter(|claim| claim.attempt == attempt && claim.end.is_none());
        *claim.ok_or_else(|| out_of_order("an event about an attempt that is open"))? =
            Claim { attempt, seq, head: Some(head), end };
        Ok(())
    };
    match event {
        _ if log.closed.is_some() => return Err(out_of_order("nothing after `run_closed`")),
        RunEvent::RunCreated(_) => return Err(out_of_order("`run_created` in the first line only")),
        RunEvent::RunStarted(started) => {
            log.starts.push(started);
            (log.paused, log.cleared) = (None, false);
        }
        RunEvent::RunClosed(closed) => log.closed = Some((seq, closed.scored)),
        _ if !running => return Err(out_of_order("`run_started`")),
        RunEvent::RunPaused(paused) => log.paused = Some(paused.reason),
        RunEvent::ProbeStarted(started) => log.probes.push((seq, started, None)),
        RunEvent::ProbeFinished(finished) => match log.probes.last_mut() {
            Some((.., end @ None)) => *end = Some(finished),
            _ => return Err(out_of_order("`probe_started`")),
        },
        RunEvent::Preflight(found) => {
            log.cleared = found.problem.is_none();
            log.preflights.push((seq, found));
        }
        _ if !log.cleared => return Err(out_of_order("a `preflight` that found no problem")),
        RunEvent::AttemptPaused(event) => open_claim(event.cell, event.attempt, (event.lines, event.head), None)?,
        RunEvent::AttemptEnded(event) => {
            open_claim(event.cell, event.attempt, (event.lines, event.head), Some((event.status, event.usage)))?
        }
        RunEvent::AttemptStarted(event) => {
            let claims = log.claims.entry(event.cell).or_insert_with(|| Vec::with_capacity(1));
            if event.attempt as usize != claims.len() + 1 {
                return Err(out_of_order(&format!("attempt {} at cell {}", claims.len() + 1, event.cell)));
            }
            claims.push(Claim { attempt: event.attempt, seq, head: None, end: None });
        }
    }
    Ok(())
}

impl RunLog {
    /// Closed, with the last checkpoint in place: nothing will be written again.
    pub fn is_final(&self) -> bool {
        self.closed.is_some() && self.checkpointed
    }

    /// The first preflight that passed. Every episode is held to it.
    pub fn first_preflight(&self) -> Option<&Preflight> {
        self.preflights.iter().map(|(_, found)| found).find(|found| found.problem.is_none())
    }

    /// Tells whether the checkpoint covers every line. `root` is that of the lines it claims.
    fn check_checkpoint(&self, note: Option<Option<Note>>, root: Option<Digest>) -> Result<bool, Finding> {
        let finding = |code, message| Finding::new(code, CHECKPOINT, None, message);
        let note = match note {
            Some(Some(note)) => note,
            Some(None) => {
                return Err(
                    finding(Code::BadCheckpoint, "this is not a checkpoint").comparing("a signed note", "other bytes")
                );
            }
            // The first checkpoint comes before the first attempt.
            None if self.claims.is_empty() && self.closed.is_none() => return Ok(false),
            None => return Err(journals::missing(Code::MissingFile, CHECKPOINT, "every run has a checkpoint")),
        };
        let (claim, lines) = (note.claim, self.tree.size());
        if claim.run != self.created.run {
            return Err(
                finding(Code::BadCheckpoint, "the checkpoint is another run's").comparing(self.created.run, claim.run)
            );
        }
        if !note.is_signed_by(&self.created.key) {
            let expected = format!("a signature by {}", self.created.key.fingerprint());
            return Err(finding(Code::BadSignature, "the checkpoint was changed")
                .comparing(expected, "a signature that doesn't verify"));
        }
        match root {
            None => Err(Finding::new(
                Code::ChangedJournal,
                RUN_JOURNAL,
                Some(lines),
                "the journal was cut: the checkpoint knows more lines",
            )
            .comparing(format!("{} lines", claim.size), lines)),
            Some(root) if root != claim.root => {
                Err(finding(Code::BadCheckpoint, "the Merkle root is not that of run.jsonl")
                    .comparing(root, claim.root))
            }
            Some(_) if claim.size < lines && self.closed.is_some() => {
                Err(finding(Code::StaleCheckpoint, "the checkpoint is older than the close")
                    .comparing(format!("{lines} lines"), claim.size)
                    .hint("if the run crashed as it closed, `audit run --resume` writes the last checkpoint"))
            }
            Some(_) => Ok(claim.size == lines),
        }
    }

    /// The claims about each of the plan's cells, in its order. Reports attempts that the plan forbids.
    pub(super) fn take_claims(&mut self, plan: &Plan, tally: &mut Tally) -> Vec<Vec<Claim>> {
        let planned: Vec<_> =
            plan.cells.iter().map(|cell| self.claims.swap_remove(&cell.id).unwrap_or_default()).collect();
        let finding = |code, claim: &Claim, message: String| Finding::new(code, RUN_JOURNAL, Some(claim.seq), message);
        for (cell, claims) in std::mem::take(&mut self.claims) {
            tally.findings.push(finding(Code::UnexpectedEpisode, &claims[0], format!("the plan has no cell {cell}")));
        }
        for (cell, claims) in plan.cells.iter().zip(&planned) {
            for (before, claim) in claims.iter().zip(claims.iter().skip(1)) {
                let again = || finding(Code::ForbiddenAttempt, claim, format!("cell {} was tried again", cell.id));
                let status = before.end.map(|(status, _)| status);
                if !status.is_some_and(Status::earns_attempt) {
                    tally.findings.push(
                        again().comparing("a failed attempt before it", status.map_or("an open one", Status::as_str)),
                    );
                } else if claim.attempt > plan.study.max_attempts {
                    tally.findings.push(
                        again().comparing(format!("at most {} attempts", plan.study.max_attempts), claim.attempt),
                    );
                }
            }
        }
        planned
    }
}
