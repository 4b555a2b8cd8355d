//! The order of the events in `run.jsonl`.

use super::{
    Finding, FindingCode, Tally,
    claim::Claim,
    journals,
    run_log::{LoggedPreflight, Probe, RunLog},
};
use crate::{
    Result,
    event::{Amended, Amount, Origin, Preflight, Revision, RunEvent},
    journal::{
        checkpoint::{self, Note},
        evidence::Evidence,
        layout::{CHECKPOINT, RUN_JOURNAL},
        merkle::Tree,
    },
    plan::{CellId, Rules},
};

/// Takes the next event. An error ends the fold; what goes to `findings` doesn't.
pub fn fold(log: &mut Option<RunLog>, seq: u64, event: RunEvent, findings: &mut Vec<Finding>) -> Result<(), Finding> {
    let kind = event.kind();
    let out_of_order = |expected: &str| {
        Finding::new(FindingCode::RunOutOfOrder, RUN_JOURNAL, Some(seq), "this event can't come here")
            .comparing(expected, format!("`{kind}`"))
    };
    let not_open = || out_of_order("an event about an attempt that is open");
    let Some(log) = log else {
        let RunEvent::RunCreated(created) = event else { return Err(out_of_order("`run_created`")) };
        *log = Some(RunLog::new(created));
        return Ok(());
    };
    let running = !log.starts.is_empty() && log.paused.is_none();
    let is_import = log.created.origin == Origin::Imported;
    let awaits_import = is_import && log.imported.is_none() && log.logs.is_none() && log.labelled.is_none();
    match event {
        _ if log.closed.is_some() => return Err(out_of_order("nothing after `run_closed`")),
        RunEvent::RunCreated(_) => return Err(out_of_order("`run_created` in the first line only")),
        RunEvent::Imported(imported) if awaits_import => log.imported = Some((seq, imported)),
        RunEvent::LogsImported(logs) if awaits_import => log.logs = Some((seq, logs)),
        RunEvent::Labelled(labelled) if awaits_import => log.labelled = Some((seq, labelled)),
        RunEvent::Imported(_) | RunEvent::LogsImported(_) | RunEvent::Labelled(_) => {
            return Err(out_of_order("one such event, and in an import only"));
        }
        RunEvent::SampleSealed(it) => {
            if log.logs.is_none() || log.samples.insert((it.cell, it.attempt), (seq, (it.lines, it.head))).is_some() {
                return Err(out_of_order("each sample once, after `logs_imported`"));
            }
        }
        RunEvent::RunClosed(closed) => log.closed = Some((seq, closed)),
        _ if is_import => return Err(out_of_order("an event of an import")),
        _ if log.merged.is_some() => return Err(out_of_order("`run_closed` after `merged`")),
        _ if log.notarized.is_some() => return Err(out_of_order("`run_closed` after `notarized`")),
        RunEvent::Notarized(notarized) if log.created.notary.is_some() => log.notarized = Some((seq, notarized)),
        RunEvent::Notarized(_) => return Err(out_of_order("this event only in a run that names its notary")),
        RunEvent::Merged(merged)
            if log.starts.is_empty() && log.amendments.is_empty() && log.created.shard.is_none() =>
        {
            log.merged = Some((seq, merged));
        }
        RunEvent::Merged(_) => return Err(out_of_order("`merged` right after the `run_created` of a whole run")),
        RunEvent::RunStarted(started) => {
            if started.waiver.is_none() && log.revision.as_ref().is_some_and(|before| *before != started.revision) {
                findings.push(Finding::new(
                    FindingCode::ChangedCode,
                    RUN_JOURNAL,
                    Some(seq),
                    "the code has changed, and there is no waiver",
                ));
            }
            log.waivers.extend(started.waiver.clone().map(|reason| (started.revision.clone(), reason)));
            log.paused = None;
            log.cleared = false;
            log.revision = Some(started.revision.clone());
            log.books.budget = started.budget;
            log.starts.push(started);
            log.earlier_probes = log.probes.len();
        }
        RunEvent::Amended(amended) => findings.extend(log.amend(seq, amended)),
        RunEvent::AttemptPaused(event) => {
            log.open_claim(event.cell, event.attempt, seq)
                .ok_or_else(not_open)?
                .heads
                .push((seq, (event.lines, event.head)));
        }
        _ if !running => return Err(out_of_order("`run_started`")),
        RunEvent::RunPaused(paused) => log.paused = Some(paused.reason),
        RunEvent::ProbeStarted(started) => {
            findings.extend(log.books.hold(Amount::default(), started.reserved.into(), true, seq));
            log.probes.push(Probe { seq, started, finished: None });
        }
        RunEvent::ProbeFinished(finished) => {
            let Some(Probe { started, finished: end @ None, .. }) = log.probes[log.earlier_probes..].last_mut() else {
                return Err(out_of_order("`probe_started`"));
            };
            log.books.hold(started.reserved.into(), finished.usage.into(), false, seq);
            *end = Some(finished);
        }
        RunEvent::Preflight(found) => findings.extend(log.pass(seq, found)),
        RunEvent::Grant(grant) => {
            let held = log.open_claim(grant.cell, grant.attempt, seq).ok_or_else(not_open)?.held();
            findings.extend(log.books.grant(held, &grant, seq));
            log.open_claim(grant.cell, grant.attempt, seq).ok_or_else(not_open)?.grants.push((seq, grant));
        }
        _ if !log.cleared => {
            let message = "no preflight has passed under this start's code and plan";
            return Err(Finding::new(FindingCode::NoPreflight, RUN_JOURNAL, Some(seq), message));
        }
        RunEvent::AttemptEnded(event) => {
            let claim = log.open_claim(event.cell, event.attempt, seq).ok_or_else(not_open)?;
            claim.heads.reserve_exact(1);
            claim.heads.push((seq, (event.lines, event.head)));
            claim.end = Some((event.status, event.usage));
            claim.no_answer = event.no_answer;
            let held = claim.held();
            log.books.hold(held, event.usage.into(), false, seq);
        }
        RunEvent::AttemptStarted(event) => {
            let claims = log.claims.entry(event.cell).or_insert_with(|| Vec::with_capacity(1));
            if event.attempt as usize != claims.len() + 1 {
                return Err(out_of_order(&format!("attempt {} at cell {}", claims.len() + 1, event.cell)));
            }
            let version = log.amendments.len();
            let allowance = log.books.budget.like(Amount::default());
            claims.push(Claim {
                attempt: event.attempt,
                version,
                found: log.held.clone(),
                seq,
                heads: Vec::new(),
                end: None,
                no_answer: false,
                superseded: false,
                allowance,
                grants: Vec::new(),
            });
        }
    }
    Ok(())
}

impl RunLog {
    fn open_claim(&mut self, cell: CellId, attempt: u32, seq: u64) -> Option<&mut Claim> {
        let claim =
            self.claims.get_mut(&cell)?.last_mut().filter(|claim| claim.attempt == attempt && claim.end.is_none())?;
        claim.seq = seq;
        Some(claim)
    }

    fn pass(&mut self, seq: u64, found: Preflight) -> Option<Finding> {
        self.cleared = found.problem.is_none();
        let drift = self.held.as_ref().and_then(|held| found.drift_from(held));
        if self.cleared {
            self.held = Some(found.after(self.held.as_deref()).into());
        }
        self.preflights.push(LoggedPreflight { seq, found, drift });
        // An attempt from an earlier start must be under this start's budget before it goes on.
        let bounded = self.books.budget.like(Amount::default());
        let mut open = self.claims.values().filter_map(|claims| claims.last()).filter(|claim| claim.end.is_none());
        let loose = open.find(|claim| {
            claim.grants.last().map_or(claim.allowance, |(_, grant)| grant.total).like(Amount::default()) != bounded
        })?;
        let message = format!("the attempt of event {} goes on without a grant from this budget", loose.seq);
        Some(Finding::new(FindingCode::BudgetExceeded, RUN_JOURNAL, Some(seq), message))
    }

    fn amend(&mut self, seq: u64, amended: Amended) -> Option<Finding> {
        let has_outcome = |claim: &Claim| claim.end.is_some_and(|(status, _)| status.has_outcome());
        let known = self.claims.values().filter(|claims| claims.iter().any(has_outcome)).count() as u64;
        let claimed = amended.outcomes;
        // The amendment answers for the study's folder, but not for this program.
        let Revision { commit, dirty, changes, .. } = amended.revision.clone();
        let now = self.revision.clone().map(|revision| Revision { commit, dirty, changes, ..revision });
        if now != self.revision {
            self.waivers.extend(now.clone().map(|revision| (revision, amended.reason.clone())));
        }
        self.revision = now;
        self.cleared = false;
        if amended.rescores && self.created.rules != Rules::V1 {
            self.claims.values_mut().filter_map(|claims| claims.last_mut()).for_each(|last| last.superseded = true);
        }
        self.amendments.push((seq, amended));
        let finding = Finding::new(
            FindingCode::ForbiddenAmendment,
            RUN_JOURNAL,
            Some(seq),
            "more outcomes existed than the amendment says",
        );
        (claimed < known).then(|| finding.comparing(known, claimed))
    }
}

pub fn read(evidence: &Evidence, tally: &mut Tally) -> Result<Option<RunLog>> {
    // The checkpoint is read first: in a run that is in progress, the journal is never behind it.
    let note = evidence.read(CHECKPOINT, checkpoint::MAX_BYTES)?.map(|bytes| Note::parse(&bytes));
    let size = note.iter().flatten().map(|note| note.claim.size).next();
    let Some(mut reader) = evidence.journal(RUN_JOURNAL)? else {
        tally.stop(journals::missing(FindingCode::MissingFile, RUN_JOURNAL, "every run has this journal"));
        return Ok(None);
    };
    let mut log = None;
    let mut tree = Tree::default();
    let mut root = None;
    let mut stopped = None;
    while let Some((line, _)) = evidence.reading(RUN_JOURNAL, reader.next_line())? {
        tree.push(line.bytes);
        root = root.or_else(|| (Some(tree.size()) == size).then(|| tree.root()));
        if !line.is_seal() && stopped.is_none() {
            tally.events += 1;
            let event = journals::decode(RUN_JOURNAL, &line, RunEvent::decode);
            stopped = event.and_then(|event| fold(&mut log, line.seq, event, &mut tally.findings)).err();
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
                Finding::new(FindingCode::ChangedJournal, RUN_JOURNAL, Some(0), "the journal is empty")
                    .comparing("`run_created`", "nothing"),
            );
        }
        None => {}
    }
    if let Some(finding) = stopped {
        tally.stop(finding);
    }
    let Some(mut log) = log else { return Ok(None) };
    log.sealed = end.sealed;
    log.root = tree.root();
    log.tree = tree;
    match log.check_checkpoint(note, root) {
        Ok(covers_all) => log.checkpointed = covers_all,
        Err(finding) => {
            damaged |= finding.code == FindingCode::ChangedJournal;
            tally.findings.push(finding);
        }
    }
    log.damaged = damaged;
    tally.unchecked |= damaged;
    Ok(Some(log))
}
