//! Holding a closed run's journals to its notary's receipts.
//!
//! | The journals have | The notary has | Then |
//! |---|---|---|
//! | A reply | That reply, at that call | All is well |
//! | A reply | That reply, at a call of the same cell and request that got none | It was fetched again, which each can be once |
//! | A reply | Neither | `unreceipted_reply` |
//! | A call without a reply | A reply | It is counted as lost; `second_draw` if it could be fetched, and a new one was drawn |
//! | No such call | A receipt | `unjournaled_call` |

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::{
    Attempt, Contents, Finding, FindingCode, Tally,
    calls::{Call, Got},
    contents::Receipted,
    journals,
};
use crate::{
    Result,
    event::ProbeStarted,
    journal::{Digest, MASK, Payload, PublicKey, layout},
    json,
    notary::{self, CallEnd, Closing, Opening, Place, Receipt, Replied, Statement},
    plan::CellId,
    wire::outside::conversation,
};

/// There is nothing to give if the run has no receipts, or if they can't be held to its journals.
pub fn check(contents: &Contents, tally: &mut Tally) -> Result<Option<Receipted>> {
    let log = &contents.log;
    let Some((key, (_, event))) = log.created.notary.zip(log.notarized.as_ref()) else { return Ok(None) };
    tally.blobs.insert(event.receipts);
    let bytes = contents.evidence.blob(event.receipts, notary::MAX_RECEIPTS_BYTES)?;
    let bytes = match bytes {
        Ok(bytes) => bytes,
        Err(flaw) => {
            tally.findings.push(journals::blob_finding(event.receipts, &flaw));
            return Ok(Some(unmatched(None, "the receipts are missing or changed")));
        }
    };
    let closing = contents.evidence.read(layout::NOTARY, notary::MAX_CLOSING_BYTES)?;
    let read = read_receipts(contents, &bytes, (event.receipts, key)).and_then(|receipts| {
        let closing = closing.map(|line| read_closing(contents, &line, (event.receipts, receipts.len()), key));
        Ok((receipts, closing.transpose()?))
    });
    let Ok((receipts, closing)) = read.map_err(|finding| tally.findings.push(finding)) else { return Ok(None) };
    if tally.unchecked || tally.deferred.is_some() {
        return Ok(None);
    }
    let Some(probes) = contents.probe_calls()? else {
        return Ok(Some(unmatched(closing, "the reply to a probe is missing or changed")));
    };
    let calls: Vec<_> = probes.iter().chain(contents.episode_calls()).collect();
    let mut matching = Matching::new(&receipts, layout::blob(event.receipts));
    matching.place_receipts(&calls);
    matching.match_replies(&calls);
    matching.find_second_draws(&calls);
    matching.follow_repeats(&calls);
    let (findings, found) = matching.finish(&contents.false_probes()?);
    tally.findings.extend(findings);
    Ok(Some(Receipted { closing, discarded: contents.discarded_replies(), ..found }))
}

/// What is known of a run whose calls can't be held to its receipts, for this cause.
fn unmatched(closing: Option<Closing>, cause: &str) -> Receipted {
    let finding =
        Finding::new(FindingCode::NoReceipts, layout::RUN_JOURNAL, None, format!("{cause}, so no call is proved"));
    Receipted { closing, unproved: vec![finding], ..Receipted::default() }
}

impl Contents {
    /// The calls of the probes, if all their replies can be read.
    fn probe_calls(&self) -> Result<Option<Vec<Call>>> {
        let mut calls = Vec::new();
        for probe in &self.log.probes {
            let got = match probe.finished.as_ref().and_then(|finished| finished.response) {
                Some((status, sha256)) => {
                    // A probe's event doesn't say whether a secret was masked.
                    let Ok(body) = self.evidence.blob(sha256, Payload::MAX_BYTES as u64)? else { return Ok(None) };
                    let is_masked = memchr::memmem::find(&body, MASK.as_bytes()).is_some();
                    (if is_masked { Got::Enough } else { Got::Whole })(Replied { status, sha256 })
                }
                None => Got::Nothing,
            };
            let place = Place::Probe(probe.started.salt);
            let request = probe.started.request;
            calls.push(Call { place, seq: probe.seq, request, api: None, is_outside: false, got, is_settled: false });
        }
        Ok(Some(calls))
    }

    /// The probes that don't ask the fixed question. Their replies could be an author's rehearsals.
    fn false_probes(&self) -> Result<HashSet<Place>> {
        let mut places = HashSet::new();
        for probe in &self.log.probes {
            let body = self.evidence.blob(probe.started.request, Payload::MAX_BYTES as u64)?.unwrap_or_default();
            let said = conversation(&json::parse(&body).unwrap_or_default());
            let is_true = matches!(&said[..], [only] if only.message.content().contains(ProbeStarted::QUESTION));
            places.extend((!is_true).then_some(Place::Probe(probe.started.salt)));
        }
        Ok(places)
    }

    /// How many replies were paid for by an attempt that was begun anew, and not reused by the cell's last attempt at
    /// the work. An author who stops a run after a bad reply leaves such a one.
    fn discarded_replies(&self) -> u64 {
        let of_cell = |attempts: &Vec<Attempt>| {
            let last = attempts.iter().rposition(|attempt| !attempt.rescores).unwrap_or(0);
            let settled = |attempts: &[Attempt], is_reused: bool| {
                let calls = attempts.iter().flat_map(|attempt| &attempt.calls).filter(|call| call.is_settled);
                calls.filter(|call| matches!(call.got, Got::Reused(_)) == is_reused).count() as u64
            };
            let (earlier, later) = attempts.split_at(last);
            settled(earlier, false).saturating_sub(settled(later, true))
        };
        self.attempts.iter().map(of_cell).sum()
    }

    /// The calls of its own episodes. Those of one cell are in order.
    fn episode_calls(&self) -> impl Iterator<Item = &Call> {
        self.attempts.iter().flatten().flat_map(|attempt| &attempt.calls)
    }
}

/// The receipts in the order of their numbers.
fn read_receipts(contents: &Contents, bytes: &[u8], (blob, key): (Digest, PublicKey)) -> Result<Vec<Receipt>, Finding> {
    let wrong = |message: String| Finding::new(FindingCode::BadReceipt, layout::blob(blob), None, message);
    let lines: Vec<_> = bytes.split_inclusive(|&byte| byte == b'\n').take(notary::MAX_CALLS as usize + 1).collect();
    let read: Vec<_> = lines.par_iter().map(|line| Receipt::signed_by(line, &key)).collect();
    let own = |(receipt, line): (Option<Receipt>, u64)| match receipt {
        Some(receipt) if receipt.run == contents.log.created.run => Ok(receipt),
        Some(receipt) => Err(wrong(format!("line {line} is a receipt of another run, {}", receipt.run))),
        None => Err(wrong(format!("line {line} is no receipt that the notary has signed"))),
    };
    let mut receipts = read.into_iter().zip(1..).map(own).collect::<Result<Vec<_>, _>>()?;
    receipts.sort_by_key(|receipt| receipt.number);
    match receipts.iter().zip(1..).find(|(receipt, number)| receipt.number != *number) {
        Some((receipt, number)) => {
            Err(wrong("the calls' numbers have a gap or a repeat".into()).comparing(number, receipt.number))
        }
        None if receipts.len() as u64 > notary::MAX_CALLS => {
            Err(wrong("there are more than a million receipts".into()))
        }
        None => Ok(receipts),
    }
}

fn read_closing(
    contents: &Contents,
    line: &[u8],
    (blob, count): (Digest, usize),
    key: PublicKey,
) -> Result<Closing, Finding> {
    let wrong = |message| Finding::new(FindingCode::BadReceipt, layout::NOTARY, None, message);
    let closing =
        Closing::signed_by(line, &key).ok_or_else(|| wrong("this is no closing that the notary has signed"))?;
    let closed = &closing.closed;
    if closing.opened.opening != Opening::of(&contents.log.created, &contents.first_name) {
        return Err(wrong("the run opened at the notary with another id, key, study, plan, registration or shard"));
    }
    if closed.calls != count as u64 {
        return Err(wrong("the notary has counted other calls than there are receipts").comparing(closed.calls, count));
    }
    if closed.receipts != blob {
        return Err(wrong("the notary gave other receipts").comparing(closed.receipts, blob));
    }
    if closed.root != contents.log.root {
        return Err(wrong("the notary has closed another copy of this run").comparing(closed.root, contents.log.root));
    }
    Ok(closing)
}

struct Matching<'a> {
    /// By their numbers, less one.
    receipts: &'a [Receipt],
    /// The blob that has them.
    file: String,
    /// The receipt of each call that has one.
    own: HashMap<Place, &'a Receipt>,
    /// By its number, the call that has each receipt's reply.
    used_by: HashMap<u64, Place>,
    /// The receipts whose replies a call has had enough of. Each can still be fetched again.
    seen: HashSet<u64>,
    findings: Vec<Finding>,
    found: Receipted,
}

impl<'a> Matching<'a> {
    fn new(receipts: &'a [Receipt], file: String) -> Self {
        Self {
            receipts,
            file,
            own: HashMap::new(),
            used_by: HashMap::new(),
            seen: HashSet::new(),
            findings: Vec::new(),
            found: Receipted::default(),
        }
    }

    /// Gives each receipt to the call at its place.
    fn place_receipts(&mut self, calls: &[&Call]) {
        let mut free = HashMap::new();
        for &call in calls.iter().filter(|call| !matches!(call.got, Got::Reused(_) | Got::HeldBack)) {
            free.entry(call.place).or_insert(call);
        }
        for receipt in self.receipts.iter().filter(|receipt| receipt.place != Place::Check) {
            let fits =
                |call: &&Call| call.request == receipt.request && call.api.is_none_or(|api| Some(api) == receipt.api);
            if free.get(&receipt.place).is_some_and(fits) {
                free.remove(&receipt.place);
                self.own.insert(receipt.place, receipt);
            } else {
                let message = format!(
                    "the notary saw call {}, for {}, and no journal has that request there",
                    receipt.number, receipt.place
                );
                self.findings.push(Finding::new(FindingCode::UnjournaledCall, &self.file, None, message));
            }
        }
    }

    /// Finds the receipt of each reply. A cell's calls come in order, so a reply can only be fetched after it was lost.
    fn match_replies(&mut self, calls: &[&Call]) {
        let mut unclaimed = HashMap::<(Option<CellId>, Digest), Vec<&Receipt>>::new();
        // A program's calls are open side by side, so all of its lost ones count from the start.
        for call in calls.iter().filter(|call| call.is_outside && matches!(call.got, Got::Nothing | Got::Enough(_))) {
            unclaimed.entry(call.question()).or_default().extend(self.own.get(&call.place));
        }
        for call in calls {
            let own = self.own.get(&call.place).copied();
            let replied = match call.got {
                Got::Nothing if !call.is_outside => {
                    unclaimed.entry(call.question()).or_default().extend(own);
                    continue;
                }
                Got::Nothing | Got::Reused(_) => continue,
                Got::HeldBack => {
                    self.leave_unproved(call, "the request was held back as too long, which only the author says");
                    continue;
                }
                Got::Whole(replied) | Got::Enough(replied) => Some(replied),
                Got::Masked => None,
            };
            let is_its = |receipt: &&Receipt| replied.is_none() || receipt.reply == replied;
            let lost = unclaimed.get_mut(&call.question()).filter(|_| own.is_none() && call.place.cell().is_some());
            let is_cut = own.iter().chain(lost.iter().flat_map(|lost| lost.iter())).any(|it| it.end == CallEnd::Cut);
            let is_partial = matches!(call.got, Got::Enough(_));
            let fetched = lost.and_then(|lost| {
                let at = lost.iter().position(|receipt| receipt.end == CallEnd::Whole && is_its(receipt))?;
                Some(if is_partial { lost[at] } else { lost.remove(at) })
            });
            match own.filter(is_its).or(fetched) {
                Some(receipt) if is_partial => drop(self.seen.insert(receipt.number)),
                Some(receipt) => drop(self.used_by.insert(receipt.number, call.place)),
                None if is_partial => {
                    self.leave_unproved(call, "the journal has only a part of the reply, and a receipt is of the whole")
                }
                None if is_cut => {
                    self.leave_unproved(call, "the notary was stopped before it had signed for this reply")
                }
                None if call.got == Got::Masked => {}
                None => {
                    self.fail(FindingCode::UnreceiptedReply, call, "the notary never gave this reply to this request")
                }
            }
            if call.got == Got::Masked {
                self.leave_unproved(call, "a secret was masked in the reply, so it has another hash than its receipt");
            }
        }
    }

    /// The built-in agent sends a request again only if it has the earlier reply, or if that can't be had.
    fn find_second_draws(&mut self, calls: &[&Call]) {
        for call in calls.iter().filter(|call| !call.is_outside) {
            let earlier = self.own.get(&call.place).and_then(|receipt| receipt.earlier);
            let earlier = earlier.and_then(|number| self.receipts.get(number.checked_sub(1)? as usize));
            let Some(earlier) = earlier.filter(|receipt| receipt.end == CallEnd::Whole) else { continue };
            if self.used_by.get(&earlier.number).is_none_or(|&place| place >= call.place) {
                let message = format!(
                    "this request was drawn anew, while the notary still held the reply to call {}",
                    earlier.number
                );
                self.fail(FindingCode::SecondDraw, call, &message);
            }
        }
    }

    /// Holds each reused reply to the request that it was paid for, and counts the requests that were answered again.
    fn follow_repeats(&mut self, calls: &[&Call]) {
        let mut answered = HashMap::<_, Vec<Option<Replied>>>::new();
        for call in calls.iter().filter(|call| !call.is_outside && call.is_settled) {
            let earlier = answered.entry(call.question()).or_default();
            match call.got {
                Got::Reused(replied) if earlier.iter().all(|it| it.is_some_and(|it| it != replied)) => {
                    self.fail(FindingCode::UnreceiptedReply, call, "the reused reply was given to another request");
                }
                Got::Reused(_) => {}
                got => {
                    self.found.repeated += u64::from(!earlier.is_empty());
                    earlier.push(if let Got::Whole(replied) = got { Some(replied) } else { None });
                }
            }
        }
    }

    fn fail(&mut self, code: FindingCode, call: &Call, message: &str) {
        self.findings.push(Finding::new(code, call.file(), Some(call.seq), message));
    }

    fn leave_unproved(&mut self, call: &Call, message: &str) {
        self.found.unproved.push(Finding::new(FindingCode::NoReceipts, call.file(), Some(call.seq), message));
    }

    fn finish(mut self, false_probes: &HashSet<Place>) -> (Vec<Finding>, Receipted) {
        for receipt in self.receipts {
            let is_used = self.used_by.contains_key(&receipt.number) || self.seen.contains(&receipt.number);
            let is_lost = match receipt.place {
                Place::Check => receipt.usage.is_some_and(|usage| usage.output_tokens > 1),
                place => !is_used || false_probes.contains(&place),
            };
            // A connection may break after all of its reply.
            let had_reply = matches!(receipt.end, CallEnd::Whole | CallEnd::Cut) || receipt.usage.is_some();
            self.found.lost += u64::from(is_lost && had_reply);
            if receipt.place.cell().is_none() {
                self.found.tests += 1;
                continue;
            }
            let model = receipt.model.clone().unwrap_or_default();
            *self.found.served.entry((receipt.upstream.clone(), model)).or_default() += 1;
        }
        (self.findings, self.found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::RunId;

    const REPLY: Replied = Replied { status: 200, sha256: Digest::ZERO };
    const OTHER: Replied = Replied { status: 500, ..REPLY };

    /// Tries at one request, each with what the journal says of it and how its receipt ends, if it has one. Every receipt
    /// is of `REPLY`. Gives the counts of findings, of unproved calls, of lost replies and of repeats.
    fn matched(is_outside: bool, tries: &[(Got, Option<CallEnd>)]) -> [u64; 4] {
        let cell = CellId::parse("0000000000000000").unwrap();
        let request = Digest::ZERO;
        let mut calls = Vec::new();
        let mut receipts = Vec::new();
        for (r#try, &(got, end)) in (1..).zip(tries) {
            let place = Place::Episode { cell, attempt: 1, call: 1, r#try };
            calls.push(Call {
                place,
                seq: r#try,
                request,
                api: None,
                is_outside,
                got,
                is_settled: got != Got::Nothing,
            });
            let number = receipts.len() as u64 + 1;
            receipts.extend(end.map(|end| Receipt {
                run: RunId::parse("0".repeat(32)).unwrap(),
                number,
                place,
                upstream: String::new(),
                api: None,
                model: None,
                request,
                earlier: None,
                time: String::new(),
                end,
                reply: (end == CallEnd::Whole).then_some(REPLY),
                usage: None,
            }));
        }
        let calls = Vec::from_iter(&calls);
        let mut matching = Matching::new(&receipts, String::new());
        matching.place_receipts(&calls);
        matching.match_replies(&calls);
        matching.follow_repeats(&calls);
        let (findings, found) = matching.finish(&HashSet::new());
        assert!(findings.iter().chain(&found.unproved).all(|it| it.file == layout::episode(cell, 1)));
        [findings.len() as u64, found.unproved.len() as u64, found.lost, found.repeated]
    }

    const WHOLE: Option<CallEnd> = Some(CallEnd::Whole);

    #[test]
    fn a_reply_that_no_receipt_can_prove_is_unproved_and_a_false_one_fails() {
        assert_eq!(matched(false, &[(Got::Whole(REPLY), WHOLE)]), [0, 0, 0, 0]);
        assert_eq!(matched(false, &[(Got::Whole(OTHER), WHOLE)]), [1, 0, 1, 0]);
        assert_eq!(matched(false, &[(Got::Whole(REPLY), Some(CallEnd::Cut))]), [0, 1, 1, 0]);
        assert_eq!(matched(false, &[(Got::Masked, WHOLE)]), [0, 1, 0, 0]);
        assert_eq!(matched(false, &[(Got::Masked, None)]), [0, 1, 0, 0]);
        assert_eq!(matched(false, &[(Got::HeldBack, None)]), [0, 1, 0, 0]);
        assert_eq!(matched(true, &[(Got::Enough(OTHER), WHOLE)]), [0, 1, 1, 0]);
        assert_eq!(matched(true, &[(Got::Enough(REPLY), WHOLE)]), [0, 0, 0, 0]);
    }

    #[test]
    fn a_lost_reply_is_fetched_once_and_only_as_it_was() {
        let lost = (Got::Nothing, WHOLE);
        let fetched = (Got::Whole(REPLY), None);
        for is_outside in [false, true] {
            assert_eq!(matched(is_outside, &[lost, fetched]), [0, 0, 0, 0]);
            assert_eq!(matched(is_outside, &[lost, fetched, fetched])[0], 1);
            assert_eq!(matched(is_outside, &[lost, (Got::Whole(OTHER), None)]), [1, 0, 1, 0]);
            assert_eq!(matched(is_outside, &[lost, (Got::Whole(REPLY), Some(CallEnd::Cut))]), [0, 1, 2, 0]);
            assert_eq!(matched(is_outside, &[(Got::Whole(REPLY), WHOLE), fetched])[0], 1);
            // A program's calls are open side by side. The built-in agent's are in order.
            assert_eq!(matched(is_outside, &[fetched, lost])[0], u64::from(!is_outside));
        }
    }

    #[test]
    fn a_reused_reply_is_one_to_the_same_request_and_another_draw_is_counted() {
        let drawn = (Got::Whole(REPLY), WHOLE);
        assert_eq!(matched(false, &[drawn, (Got::Reused(REPLY), None)]), [0, 0, 0, 0]);
        assert_eq!(matched(false, &[drawn, (Got::Reused(OTHER), None)]), [1, 0, 0, 0]);
        assert_eq!(matched(false, &[drawn, drawn, drawn]), [0, 0, 0, 2]);
    }
}
