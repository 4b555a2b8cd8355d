//! What the answer to an outside program's request means, for the books and for the episode.

use bytes::Bytes;

use crate::{
    episode::{
        Machine, Unexpected,
        parts::{Limited, Open, Replied},
        work::{CameWith, Unknown},
    },
    event::{Answer, AnswerEnd, RequestFinished, Reservation, Settlement, Spend, Status, Usage},
    ledger::Overrun,
    plan::Api,
    wire::{
        self, Failure, Reader, Reading, Reply, Stop, Trouble,
        caps::{InputTokens, Refit},
        dropped::Overflow,
        outside::Route,
    },
};

/// What an answer means for the books.
pub(super) enum Booked {
    Used(Usage, Option<Box<Reply>>),
    Nothing,
    Trouble(Failure),
}

impl Machine {
    /// An answer that has its usage is settled, even if the program left before its last byte.
    pub(super) fn read_answer(&self, route: Route, role: Option<&str>, answer: &Answer) -> Booked {
        let failed = |trouble| Booked::Trouble(Failure::new(trouble, &answer.error));
        let status = match (route, answer.status, answer.end) {
            (Route::Free, ..) => return Booked::Nothing,
            (_, Some(status), _) => status,
            (_, None, AnswerEnd::NotSent) => return failed(Trouble::Busy),
            (_, None, _) => return failed(Trouble::Lost),
        };
        let body = answer.body.bytes();
        let mut reader = self.known.reader(self.model_of(role));
        reader = Reader { api: route.api().unwrap_or(Api::OpenaiChat), ..reader };
        let failure = match route.api() {
            None if (200..300).contains(&status) => Failure::new(Trouble::Unreadable, "the reply reports no usage"),
            _ => match self.book().read(reader, status, body) {
                Reading::Reply(reply) => return Booked::Used(reply.usage, Some(reply)),
                Reading::Trouble(failure) => failure,
            },
        };
        match failure.trouble {
            Trouble::Unreadable | Trouble::Lost | Trouble::Unknown if answer.end != AnswerEnd::Whole => {
                failed(Trouble::Lost)
            }
            Trouble::Unknown if answer.outage && self.waits_out_outages() => {
                Booked::Trouble(Failure { trouble: Trouble::Lost, ..failure })
            }
            Trouble::Unreadable => {
                self.book().usage_of(route, body).map_or(Booked::Trouble(failure), |usage| Booked::Used(usage, None))
            }
            _ => Booked::Trouble(failure),
        }
    }

    /// Whether this answer of an earlier attempt can stand for that of the open request `call`.
    pub fn can_reuse_answer(&self, call: u64, answer: &Answer) -> bool {
        let Some(open) = self.host.as_ref().and_then(|host| host.open.get(&call)) else { return false };
        let role = open.role.as_deref();
        match self.read_answer(open.route, role, answer) {
            Booked::Used(_, Some(reply)) => {
                self.is_sound(self.model_of(role), self.ledger_of(role).clone(), open.reserved, &reply)
            }
            Booked::Used(_, None) => self.may_reuse_replies(),
            Booked::Nothing | Booked::Trouble(_) => false,
        }
    }

    pub(super) fn take_answer(&mut self, call: u64, answer: Answer, elapsed_ms: u64) -> Result<(), Unexpected> {
        if answer.reused && !self.can_reuse_answer(call, &answer) {
            return Err(Unexpected { expected: "no reused answer but a reply that the episode can go on from" });
        }
        let open =
            self.host().open.remove(&call).ok_or(Unexpected { expected: "the end of a request that is open" })?;
        let role = open.role.as_deref();
        let mut booked = self.read_answer(open.route, role, &answer);
        let (settlement, usage) = match &booked {
            Booked::Used(usage, _) => (Settlement::Settled, Some(*usage)),
            Booked::Trouble(failure) if failure.may_be_billed => (Settlement::Unsettled, None),
            _ => (Settlement::Released, None),
        };
        let worst = if open.route == Route::Free { Spend::default() } else { open.reserved.unsettled() };
        // In a study, only what the program did itself is held against it. A recording's limits are its user's budget.
        let is_held_against_it = self.is_recording()
            || answer.end == AnswerEnd::HungUp
            || matches!(&booked, Booked::Trouble(it) if matches!(it.trouble, Trouble::Malformed | Trouble::CapEnded));
        let line = self.host().line_mut(role);
        line.reserved = Spend::between(worst, line.reserved);
        if settlement == Settlement::Unsettled {
            line.lost += if is_held_against_it { worst } else { Spend::default() };
            self.with_ledger(role, |ledger| ledger.leave_unsettled(open.reserved));
        }
        if let Some(usage) = usage.filter(|_| answer.reused) {
            self.ledger.note_reused(open.price, usage);
        }
        self.ledger.advance_clock(elapsed_ms);
        // The program has been given nothing of such an answer.
        let is_held = match answer.status {
            Some(status) => status != 200 && answer.end == AnswerEnd::Whole,
            None => matches!(answer.end, AnswerEnd::NotSent | AnswerEnd::Lost),
        };
        let resent = match &mut booked {
            Booked::Trouble(Failure { trouble: Trouble::Busy | Trouble::Lost, .. }) => {
                is_held && self.waits_out_outages()
            }
            Booked::Trouble(failure) if open.is_ours && answer.status != Some(200) => self.fix_request(&open, failure),
            _ => false,
        };
        let elapsed_ms = self.ledger.totals().elapsed_ms;
        let end = answer.end;
        self.emit(RequestFinished { call, elapsed_ms, answer, settlement, usage, resent });
        match booked {
            Booked::Used(usage, reply) => self.take_usage(call, open, usage, reply),
            Booked::Trouble(failure) => {
                self.host().draws.give_back(open.hash, open.draw);
                self.take_failure(call, &open, failure, end);
            }
            Booked::Nothing => {}
        }
        Ok(())
    }

    /// Whether a request that the server fails is sent again, and the program is left waiting. A recording shows what
    /// its program does about that itself.
    pub fn waits_out_outages(&self) -> bool {
        self.book().conduct().outlasts_trouble && !self.is_recording()
    }

    /// Learns from the refusal of a cap or a field of ours, and tells whether the request is worth sending again. If no
    /// cap would fit, `failure` becomes a full context.
    fn fix_request(&mut self, open: &Open, failure: &mut Failure) -> bool {
        let model = self.model_of(open.role.as_deref()).clone();
        let host = self.host();
        let learned = &mut host.line_mut(open.role.as_deref()).learned;
        match failure.trouble {
            Trouble::CapRefused(problem) => {
                let input = InputTokens { at_least: 0, at_most: open.reserved.input_tokens };
                match learned.refit(problem, open.reserved.output_tokens, open.least_cap, input) {
                    Refit::AtMost(most) => {
                        let ceiling = host.ceilings.entry(open.hash).or_insert(most);
                        *ceiling = most.min(*ceiling);
                        return true;
                    }
                    Refit::ContextFull => failure.trouble = Trouble::ContextFull,
                    Refit::Senseless => {}
                }
                false
            }
            Trouble::Unsupported(field) => {
                let is_added =
                    [wire::seed_field(&model, learned), Some(wire::cap_field(Api::OpenaiChat, &model, learned))];
                is_added.contains(&Some(field))
                    && open.added.iter().any(|added| added == field)
                    && learned.refuse_field(field, &failure.cause)
            }
            _ => false,
        }
    }

    fn take_failure(&mut self, call: u64, open: &Open, Failure { trouble, cause, .. }: Failure, end: AnswerEnd) {
        // A limit ends a program with whatever it has open.
        let is_over = self.host().limited.is_some() || self.ledger.time_left_ms() == Some(0);
        let role = open.role.as_deref();
        match trouble {
            Trouble::ContextFull => self.meet_trouble(role, call, Status::ContextExhausted, cause),
            Trouble::Malformed => self.meet_trouble(role, call, Status::InvalidOutput, cause),
            Trouble::CapEnded => self.meet_trouble(role, call, Status::Truncated, cause),
            Trouble::Filtered => self.meet_limit(role, Status::Refused, cause),
            _ if self.is_recording() || end == AnswerEnd::HungUp && is_over => {}
            _ if end == AnswerEnd::HungUp => {
                self.host().troubled.insert(open.hash, "the program stopped waiting for its end".into());
            }
            Trouble::Unreadable => self.find_fault(cause),
            Trouble::Unknown => self.meet_unknown(role, cause, CameWith::Nothing),
            _ => drop(self.host().troubled.insert(open.hash, cause)),
        }
    }

    fn take_usage(&mut self, call: u64, open: Open, usage: Usage, reply: Option<Box<Reply>>) {
        let role = open.role.as_deref();
        let uncapped = if open.route == Route::Compaction {
            usage.output_tokens
        } else {
            reply.as_ref().map_or(0, |it| it.uncapped_tokens)
        };
        // Without a limit on it, the output has no bound to keep to.
        let cap = if self.ledger_of(role).limits().need_cap() { open.reserved.output_tokens } else { u64::MAX };
        let reserved = Reservation { output_tokens: cap.saturating_add(uncapped), ..open.reserved };
        match self.with_ledger(role, |ledger| ledger.settle_at(open.price, reserved, usage)) {
            Ok(()) => {}
            // The server did more than a cap can bound. That was paid for, and the limit ends the program.
            Err(Overrun::Limit(limit)) if uncapped > 0 => {
                self.meet_limit(role, Status::TokensExhausted, format!("the `{limit}` limit ran out"));
            }
            Err(overrun) => self.find_fault(overrun.explain(reserved, usage)),
        }
        self.host().troubled.swap_remove(&open.hash);
        self.host().given_up.remove(&open.hash);
        let Some(reply) = reply else { return };
        if role.is_none() {
            self.host().limited.take_if(|limited| limited.passes_after.is_some_and(|earlier| earlier < call));
        }
        if self.is_recording() {
            self.origins.note_host(&self.cell.setup.model.name.clone(), &reply);
        } else {
            self.check_reply(call, &open, &reply);
        }
        self.note_reply(call, role, open.body, reply);
    }

    /// Holds a reply in a study to what one of our own agent's is held to.
    fn check_reply(&mut self, call: u64, open: &Open, reply: &Reply) {
        let role = open.role.as_deref();
        let model = self.model_of(role).clone();
        let line = self.host().line(role);
        if let Some(cause) = Overflow::of(&model, &line.learned).shown_by(reply, || open.body.to_vec()) {
            return self.meet_limit(role, Status::ContextExhausted, cause);
        }
        let first = line.served_by.clone();
        match self.check_origin(&model, first, reply) {
            Ok(served_by) => self.host().line_mut(role).served_by = served_by,
            Err(cause) => self.find_fault(cause),
        }
        match reply.stop {
            Stop::Malformed => self.meet_trouble(role, call, Status::InvalidOutput, reply.cause()),
            Stop::ContextFull => self.meet_trouble(role, call, Status::ContextExhausted, reply.cause()),
            Stop::Refused | Stop::Cut if !self.book().conduct().heeds_programs_stop_reasons => {}
            Stop::Refused => self.meet_limit(role, Status::Refused, "the model or its provider declined".into()),
            // A program's own cap is its own business.
            Stop::Cut if open.is_limited => {
                self.meet_trouble(role, call, Status::Truncated, "the reply was cut off".into());
                let met_now = self.host().limited.as_mut().filter(|limited| limited.passes_after == Some(call));
                met_now.into_iter().for_each(|limited| limited.keeps_reply = true);
            }
            Stop::Interrupted => drop(self.host().troubled.insert(open.hash, reply.cause())),
            Stop::Unknown => self.meet_unknown(role, reply.cause(), CameWith::Answer),
            _ => {}
        }
    }

    /// Keeps the agent's latest reply, which is its answer unless it reports another.
    pub(super) fn note_reply(&mut self, call: u64, role: Option<&str>, body: Bytes, reply: Box<Reply>) {
        let host = self.host();
        if role.is_none() && host.last.as_ref().is_none_or(|last| last.call < call) {
            host.last = Some(Replied { call, body, reply });
        }
    }

    /// The episode's outcome will be `status`. What ends a role says nothing of the agent, and so is no outcome.
    pub(super) fn meet_limit(&mut self, role: Option<&str>, status: Status, reason: String) {
        match role {
            Some(role) => {
                self.host().role_failure.get_or_insert(format!("the role `{role}` can't go on: {reason}"));
            }
            None => self.host().limited = Some(Limited { status, reason, passes_after: None, keeps_reply: false }),
        }
    }

    /// The same, unless the program recovers, as by shortening its conversation, and gets a reply after this call.
    fn meet_trouble(&mut self, role: Option<&str>, call: u64, status: Status, reason: String) {
        if role.is_some() || !self.book().conduct().lets_programs_recover {
            return self.meet_limit(role, status, reason);
        }
        let limited = &mut self.host().limited;
        if limited.as_ref().is_none_or(|limited| limited.passes_after.is_some()) {
            *limited = Some(Limited { status, reason, passes_after: Some(call), keeps_reply: false });
        }
    }

    fn meet_unknown(&mut self, role: Option<&str>, cause: String, came_with: CameWith) {
        match role {
            Some(_) => self.meet_limit(role, Status::Unexplained, cause),
            None => _ = self.host().unknown.get_or_insert(Unknown { cause, came_with }),
        }
    }

    pub(super) fn find_fault(&mut self, cause: String) {
        self.host().fault.get_or_insert(cause);
    }
}
