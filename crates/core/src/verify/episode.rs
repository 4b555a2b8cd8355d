//! One attempt's journal: its bytes, its place in the run, and every event in it.

use std::{collections::HashMap, sync::Arc};

use super::{
    Attempt, Episode, Finding, FindingCode, Source, Tally,
    calls::Calls,
    claim::Claim,
    earlier_runs::reused_from,
    errata::Examiner,
    explain::{difference, explain, first_difference},
    grants::Allowance,
    journals,
    notes::{Followed, RunNotes},
    reuse::Reusable,
    run_log::RunLog,
};
use crate::{
    Result,
    episode::{Effect, Known, Machine, Retrace, Sequel},
    event::{Event, GenerationStarted, Identities, RequestStarted, Spend, Status},
    journal::{
        Digest,
        evidence::Evidence,
        layout,
        line::{Line, Position},
    },
    json,
    plan::{Cell, Meanings, Rules, Targets},
};

/// What every episode of a run is checked against.
pub struct Context<'a> {
    pub evidence: &'a Evidence,
    pub log: &'a RunLog,
    pub source: Option<&'a Source>,
    pub reused: &'a [Source],
    /// What an earlier verification found in its journals.
    pub notes: Option<&'a RunNotes<'a>>,
}

/// An attempt as the plan that was then in force has it.
pub struct Planned<'a> {
    pub plan: Digest,
    pub cell: &'a Cell,
    pub targets: &'a Targets,
    pub meanings: &'a Meanings,
    /// That plan has since been amended.
    pub outdated: bool,
}

/// One journal, as far as it has been followed.
struct Following<'a> {
    file: &'a str,
    /// Its first event, as it must be.
    start: Event,
    retrace: Retrace,
    grants: Allowance<'a>,
    episode: Episode,
    /// In a run under rules version 1.
    examiner: Option<Examiner>,
    attempt: u32,
    /// In a run with a notary.
    calls: Option<Calls>,
    /// Read when the journal first reuses a reply.
    reusable: Option<Reusable>,
}

impl Context<'_> {
    /// `before` is the cell's attempt before this one. With `followed`, the journal is not read.
    pub(super) fn check(
        &self,
        planned: &Planned,
        claim: &Claim,
        before: Option<&Attempt>,
        followed: Option<Followed>,
        tally: &mut Tally,
    ) -> Result<Attempt> {
        let cell = planned.cell;
        let file = &layout::episode(cell.id, claim.attempt);
        let mut unscored = before.and_then(|before| before.unscored.clone());
        let superseded_cell =
            before.filter(|before| before.superseded).and_then(|before| Some(&before.began.as_ref()?.1));
        if let Some(scored) = superseded_cell {
            unscored = unscored.map(|left| Arc::new(left.renewed(scored, cell)));
        }
        match unscored.as_ref().map(|left| left.sequel(planned.meanings)) {
            Some(Sequel::Wait) => {
                let message = format!("cell {} was tried again, though the plan doesn't explain its ending", cell.id);
                tally.stop(Finding::new(FindingCode::ForbiddenAttempt, layout::RUN_JOURNAL, Some(claim.seq), message));
                unscored = None;
            }
            Some(Sequel::Redo) => unscored = None,
            _ => {}
        }
        let found = claim.found.as_ref().map(|found| &found.models);
        let superseded = found != self.log.held().map(|held| &held.models);
        let keeps_work = claim.superseded || self.log.rescores_after(claim.version);
        let mut known = Known { unscored, keeps_work, ..Known::under(self.log.created.rules, planned.meanings) };
        // An ordinary attempt that was followed before needs no machine, and so nothing that only a machine reads.
        let is_ordinary =
            !planned.outdated && !superseded && before.is_none() && self.source.is_none() && self.reused.is_empty();
        if followed.is_none() || !is_ordinary {
            known = known.of(cell, planned.targets, found.unwrap_or(&Identities::new()));
        }
        let mut episode = before
            .filter(|_| known.unscored.is_some())
            .map(|before| Episode { failure: None, ..before.episode.clone() });
        if let (Some(episode), Some(left), Some(_)) = (&mut episode, &known.unscored, superseded_cell) {
            episode.supersede_scores(&left.scores);
        }
        if let Some(source) = self.source.filter(|_| episode.is_none()) {
            episode = source.pass_on_to(cell, &mut known)?;
            let no_outcome =
                || Finding::new(FindingCode::BadSource, file, None, "the source has no outcome for this cell");
            tally.findings.extend(episode.is_none().then(no_outcome));
        }
        if let Some(source) = reused_from(self.reused, cell).filter(|_| episode.is_none()) {
            episode = source.lend_to(cell, &mut known)?;
        }
        let rescores = known.unscored.is_some();
        let mut attempt = Attempt {
            number: claim.attempt,
            status: claim.end.map(|(status, _)| status),
            rescores,
            superseded: claim.superseded,
            episode: episode.unwrap_or_default(),
            spend: Spend::default(),
            shard: self.log.created.shard.map_or(0, |shard| shard.index.saturating_sub(1)),
            calls: Default::default(),
            sealed: Position::START,
            granted: claim.allowance.is_set() || !claim.grants.is_empty(),
            began: (planned.outdated || rescores || superseded || self.source.is_some())
                .then(|| Arc::new((planned.plan, cell.clone(), known.clone()))),
            unscored: None,
        };
        if let Some(followed) = followed {
            return Ok(followed.put_into(attempt));
        }
        let Some(mut reader) = self.evidence.journal(file)? else {
            if !claim.heads.is_empty() {
                let why = format!("event {} of run.jsonl records this attempt at {}", claim.seq, cell.label());
                tally.stop(journals::missing(FindingCode::MissingEpisode, file, &why));
            }
            return Ok(attempt);
        };
        tally.episodes += 1;
        let start = Machine::start_event(&self.log.created, planned.plan, claim.attempt, cell, &known).into();
        let retrace = Retrace::new(cell.clone(), known);
        let episode = attempt.episode.clone();
        let examiner = (self.log.created.rules == Rules::V1).then(Examiner::default);
        let mut following = Following {
            file,
            start,
            retrace,
            grants: Allowance::new(claim),
            episode,
            examiner,
            attempt: claim.attempt,
            calls: self.log.created.notary.map(|_| Calls::of_attempt(claim.attempt)),
            reusable: None,
        };
        let is_final = claim.end.is_some() || self.log.closed.is_some();
        // Without the outcome that it scores again, nothing says what this journal should hold.
        let is_lost = tally.unchecked
            && before.and_then(|before| before.status).is_some_and(|it| it.has_outcome() || it == Status::Unexplained);
        let mut claimed: HashMap<_, _> = claim.heads.iter().map(|(_, (lines, _))| (*lines, None)).collect();
        let mut stopped = None;
        while let Some((line, hash)) = self.evidence.reading(file, reader.next_line())? {
            claimed.entry(line.seq + 1).and_modify(|found| *found = Some(hash));
            tally.events += u64::from(!line.is_seal());
            if !line.is_seal() && stopped.is_none() && !is_lost {
                stopped = self.follow(&mut following, &line, tally)?.err();
            }
        }
        let end = self.evidence.reading(file, reader.finish())?;
        attempt.sealed = end.sealed;
        match end.damage {
            Some(damage) if damage.torn && !is_final => {
                tally.findings.push(journals::torn_finding(file, end.sealed.lines))
            }
            Some(damage) => {
                // Whatever the machine made of changed bytes would only mislead.
                tally.stop(journals::damage_finding(self.evidence, file, damage)?);
                return Ok(attempt);
            }
            None => {}
        }
        let mut findings: Vec<_> =
            stopped.into_iter().chain(check_heads(file, claim, is_final, &claimed, end.sealed)).collect();
        if findings.is_empty() && !is_lost {
            findings.extend(following.check_end(claim, end.sealed.lines));
            findings.extend(following.grants.finish(following.retrace.machine()).err());
        }
        findings.into_iter().for_each(|finding| tally.stop(finding));
        let machine = following.retrace.machine();
        attempt.episode = following.episode;
        attempt.calls = following.calls.map(|calls| calls.all.into()).unwrap_or_default();
        attempt.spend = machine.totals().billed();
        let mut with_judges = attempt.episode.totals();
        with_judges.judge_usage += attempt.spend;
        attempt.episode.books = if rescores { with_judges } else { machine.totals() }.into();
        attempt.episode.served.extend_from_slice(machine.origins().ids());
        attempt.episode.other_models.extend_from_slice(machine.origins().unexpected_ids());
        attempt.episode.hosts.extend_from_slice(machine.origins().hosts());
        following.examiner.into_iter().for_each(|examiner| examiner.finish(&mut attempt.episode));
        attempt.unscored = machine.unscored().map(Arc::new);
        Ok(attempt)
    }

    fn follow(&self, following: &mut Following, line: &Line, tally: &mut Tally) -> Result<Result<(), Finding>> {
        let mut event = match journals::decode(following.file, line, Event::decode) {
            Ok(event) => event,
            Err(finding) => return Ok(Err(finding)),
        };
        if line.seq == 0 {
            return Ok(following.check_start(&event));
        }
        for payload in event.payloads_mut() {
            tally.blobs.extend(payload.blob().map(|named| named.blob));
            if let Err((digest, flaw)) = self.evidence.fill(payload)? {
                return Ok(Err(journals::blob_finding(digest, &flaw)));
            }
        }
        if let (Event::EnvironmentReady(ready), None) = (&event, self.log.undisclosed) {
            let first = |name| self.log.held().and_then(|found| found.servers.get(name).copied());
            if let Some((name, list)) =
                ready.servers.iter().find(|(name, list)| first(*name) != Some(Digest::of(list.bytes())))
            {
                let message = format!("the tools of the MCP server `{name}` are not those that the preflight found");
                let finding = Finding::new(FindingCode::Drift, following.file, Some(line.seq), message);
                let expected = first(name).map_or("none".into(), |hash| hash.to_string());
                return Ok(Err(finding.comparing(expected, Digest::of(list.bytes()))));
            }
        }
        if let (Event::ModelChanged(change), None) = (&event, self.log.undisclosed) {
            let waived =
                self.log.preflights.iter().filter(|logged| logged.found.waived && logged.found.problem.is_none());
            let mut ids = waived.filter_map(|logged| logged.found.models.get(&change.model)?.model.as_ref());
            if !ids.any(|id| *id == change.id) {
                let message = "the episode goes on with a model that no preflight found under a waiver";
                return Ok(Err(Finding::new(FindingCode::Drift, following.file, Some(line.seq), message)));
            }
        }
        if let Event::GenerationStarted(GenerationStarted { reserved, .. })
        | Event::RequestStarted(RequestStarted { reserved, .. }) = event
            // Grants may be missing from a `run.jsonl` that was not followed to its end.
            && !self.log.damaged
            && let Err(finding) =
                following.grants.admit(following.retrace.machine(), reserved, following.file, line.seq)
        {
            return Ok(Err(finding));
        }
        if event.is_reused() {
            let reusable = match &mut following.reusable {
                Some(reusable) => reusable,
                unread => {
                    let cell = following.retrace.machine().cell().id;
                    unread.insert(Reusable::before(self.evidence, cell, following.attempt)?)
                }
            };
            if !reusable.take(&event) {
                let message = "the reply is booked as reused, but no earlier attempt has paid for it";
                return Ok(Err(Finding::new(FindingCode::LedgerMismatch, following.file, Some(line.seq), message)));
            }
        }
        if let Some(examiner) = &mut following.examiner {
            examiner.examine(&event, following.retrace.machine());
        }
        let stepped =
            following.retrace.step(&event).map_err(|mismatch| explain(following.file, line.seq, &mismatch, &event));
        if let Some(calls) = following.calls.as_mut().filter(|_| stepped.is_ok()) {
            calls.note(line.seq, &event, following.retrace.machine());
        }
        Ok(stepped
            .map(|()| following.episode.count(&event, following.retrace.machine().cell(), self.log.created.rules)))
    }
}

/// `claimed` has the hash of the last of so many lines, for each length that `run.jsonl` names.
fn check_heads(
    file: &str,
    claim: &Claim,
    is_final: bool,
    claimed: &HashMap<u64, Option<Digest>>,
    sealed: Position,
) -> Option<Finding> {
    let finding = |seq, what, event| {
        let message = format!("the journal {what} than event {event} of run.jsonl records");
        Finding::new(FindingCode::ChangedJournal, file, Some(seq), message)
    };
    let broken = |&(event, (lines, head)): &(u64, (u64, Digest))| match claimed[&lines]
        .or((lines == 0).then_some(Digest::ZERO))
    {
        None => Some(finding(sealed.lines, "is shorter", event).comparing(format!("{lines} lines"), sealed.lines)),
        Some(found) if found == head => None,
        Some(found) => Some(finding(lines.saturating_sub(1), "has other lines", event).comparing(head, found)),
    };
    let (event, lines) = claim.heads.last().map_or((claim.seq, 0), |&(event, (lines, _))| (event, lines));
    let longer = || finding(lines, "is longer", event).comparing(format!("{lines} lines"), sealed.lines);
    claim.heads.iter().find_map(broken).or_else(|| (is_final && sealed.lines > lines).then(longer))
}

impl Following<'_> {
    fn check_start(&self, event: &Event) -> Result<(), Finding> {
        let finding = |code, message: String| Finding::new(code, self.file, Some(0), message);
        if *event == self.start {
            return Ok(());
        }
        let (field, expected, found) = difference(&self.start, event);
        let message = format!("the journal doesn't belong here: its `{field}` differs");
        Err(finding(FindingCode::WrongEpisode, message).comparing(expected, found))
    }

    fn check_end(&self, claim: &Claim, lines: u64) -> Option<Finding> {
        let early = |expected: &str| {
            Finding::new(FindingCode::ReplayMismatch, self.file, Some(lines), "the journal ends too early")
                .comparing(format!("`{expected}`"), "the end")
        };
        if let Some(event) = self.retrace.overdue().filter(|_| lines > 0) {
            return Some(early(event.kind()));
        }
        let (status, usage) = claim.end?;
        let machine = self.retrace.machine();
        let misreported = |code, what| {
            Finding::new(code, layout::RUN_JOURNAL, Some(claim.seq), format!("the {what} is not that of {}", self.file))
        };
        match machine.effect() {
            Effect::Ended(found) if found != status => {
                Some(misreported(FindingCode::RunOutOfOrder, "status".into()).comparing(found, status))
            }
            Effect::Ended(_) if machine.totals().billed() != usage => {
                let (field, expected, found) =
                    first_difference(&json::to_value(&machine.totals().billed()), &json::to_value(&usage))?;
                Some(misreported(FindingCode::LedgerMismatch, format!("usage (`{field}`)")).comparing(expected, found))
            }
            Effect::Ended(_) if self.episode.lacks_answer() != claim.no_answer => {
                let finding = misreported(FindingCode::RunOutOfOrder, "`no_answer`".into());
                Some(finding.comparing(self.episode.lacks_answer(), claim.no_answer))
            }
            Effect::Ended(_) => None,
            _ => Some(early("episode_ended")),
        }
    }
}
