//! One generation: reserving it, trying it, and what its reply leads to.

use super::{
    Machine, Unexpected,
    conversation::{Conversation, Draft},
    machine::{Generation, State},
    texts,
};
use crate::{
    event::{GenerationFinished, GenerationStarted, Limit, ReportStarted, Response, Settlement, Status},
    ledger::Ledger,
    plan::Api,
    text,
    wire::{self, Reading, Reply, Stop, Trouble},
};

/// A reply with more calls than this is invalid output.
const MAX_CALLS_PER_REPLY: usize = 1024;
/// Far past any model's context. It keeps a request within the size of a payload.
const MAX_REQUEST_BYTES: u64 = 32 << 20;

impl Machine {
    /// Makes the next generation due: as work if that fits, or else as the report.
    pub(super) fn prepare_generation(&mut self) {
        if self.aside.is_none() && self.known.halt == Some(self.call + 1) {
            self.state = State::Halted;
            return;
        }
        if self.ends_on_time() {
            return;
        }
        let draft = self.draft(self.ledger());
        if draft.size.bytes > MAX_REQUEST_BYTES {
            return self.give_up(Status::ContextExhausted, "the request is larger than 32 MiB".into());
        }
        let Err(limit) = self.prepare_on(draft, self.ledger().clone()) else { return };
        match self.ledger().reporting().map(|ledger| self.prepare_on(self.draft(&ledger), ledger)) {
            Some(Ok(())) => self.emit(ReportStarted { limit }),
            _ => self.give_up(Status::TokensExhausted, format!("the `{limit}` limit ran out")),
        }
    }

    /// The conversation and the books that generations belong to now.
    fn speaker(&mut self) -> (&mut Conversation, &mut Ledger) {
        match &mut self.aside {
            Some(aside) => (&mut aside.conversation, &mut aside.ledger),
            None => (&mut self.conversation, &mut self.ledger),
        }
    }

    /// Goes on without a reply. `status` is what that means if it was the agent's.
    fn give_up(&mut self, status: Status, cause: String) {
        match status {
            _ if self.aside.is_some() => self.finish_aside(Err((status, cause))),
            Status::InfrastructureFailure => self.fail(cause),
            _ => self.conclude(status, &cause, String::new()),
        }
    }

    fn draft(&self, ledger: &Ledger) -> Draft {
        self.speaking().draft(&texts::note(&self.cell.setup, self.offered().next().is_some(), ledger))
    }

    fn prepare_on(&mut self, draft: Draft, ledger: Ledger) -> Result<(), Limit> {
        let (reserved, (conversation, books)) = (ledger.reserve(draft.size)?, self.speaker());
        conversation.accept(draft, ledger.phase(), reserved.output_tokens);
        *books = ledger;
        self.call += 1;
        self.state = State::Ready { generation: Generation { reserved, r#try: 0, lost: 0 }, refusal: None };
        Ok(())
    }

    pub(super) fn start_generation(&mut self, generation: Generation) {
        let generation @ Generation { reserved, r#try, .. } = Generation { r#try: generation.r#try + 1, ..generation };
        let request = self.speaker().0.journal();
        self.requests += 1;
        self.emit(GenerationStarted { call: self.call, r#try, phase: self.ledger().phase(), reserved, request });
        self.state = State::Generating(generation);
    }

    pub(super) fn finish_generation(
        &mut self,
        generation: Generation,
        response: Response,
        masked: bool,
        elapsed_ms: u64,
    ) -> Result<(), Unexpected> {
        let reading = match &response {
            Response::Http { status, body, .. } => Some(wire::read(self.speaking().model.api, *status, body.bytes())),
            Response::NotSent { error } => Some(Reading::Trouble(Trouble::Busy, error.clone())),
            Response::Rejected { error } => Some(Reading::Trouble(Trouble::Rejected, error.clone())),
            Response::Lost { error } => Some(Reading::Trouble(Trouble::Lost, error.clone())),
            Response::Cancelled { .. } => self.require_deadline(elapsed_ms).map(|()| None)?,
            Response::Crashed => None,
        };
        let (settlement, usage) = match &reading {
            Some(Reading::Reply(reply)) => (Settlement::Settled, Some(reply.usage)),
            Some(Reading::Trouble(Trouble::Lost | Trouble::Unreadable, _)) | None => (Settlement::Unsettled, None),
            Some(Reading::Trouble(..)) => (Settlement::Released, None),
        };
        if settlement == Settlement::Unsettled {
            self.speaker().1.leave_unsettled(generation.reserved);
        }
        // A try that the server refused or lost is downtime, and not the agent's time.
        if usage.is_some() || matches!(response, Response::Cancelled { .. }) {
            self.speaker().1.advance_clock(elapsed_ms);
        }
        let model = self.speaking().model.name.clone();
        *self.answered.entry(model).or_default() += u64::from(reading.is_some());
        let (call, r#try, elapsed_ms) = (self.call, generation.r#try, self.settled_totals().elapsed_ms);
        self.emit(GenerationFinished { call, r#try, elapsed_ms, response, masked, settlement, usage });
        match reading {
            Some(Reading::Reply(reply)) => self.take_reply(generation, *reply),
            Some(Reading::Trouble(trouble, cause)) => self.take_trouble(generation, trouble, cause),
            None if self.ends_on_time() => {}
            None => self.state = State::Ready { generation, refusal: None },
        }
        Ok(())
    }

    fn take_trouble(&mut self, mut generation: Generation, trouble: Trouble, cause: String) {
        generation.lost += u32::from(trouble == Trouble::Lost);
        match trouble {
            Trouble::ContextFull => self.give_up(Status::ContextExhausted, cause),
            Trouble::Filtered => self.give_up(Status::Refused, cause),
            Trouble::Rejected | Trouble::Unreadable => self.give_up(Status::InfrastructureFailure, cause),
            Trouble::Lost if generation.lost > self.speaking().model.retries => {
                self.give_up(Status::InfrastructureFailure, cause);
            }
            Trouble::Lost | Trouble::Busy | Trouble::Blocked => {
                self.state = State::Ready { generation, refusal: Some((trouble, cause)) };
            }
        }
    }

    fn take_reply(&mut self, generation: Generation, mut reply: Reply) {
        if let Err(reason) = self.book(generation, &reply).and_then(|()| self.check_origin(&reply)) {
            return self.give_up(Status::InfrastructureFailure, reason);
        }
        // llama.cpp calls a response completed even if it stopped at the cap.
        let at_cap = reply.usage.output_tokens == generation.reserved.output_tokens;
        if self.speaking().model.api == Api::OpenaiResponses && at_cap && reply.stop == Stop::End {
            reply.stop = Stop::Cut;
        }
        if self.aside.is_some() {
            return self.finish_aside(Ok(reply));
        }
        if reply.calls.len() > MAX_CALLS_PER_REPLY {
            return self.conclude(Status::InvalidOutput, "the reply has more than 1024 calls", String::new());
        }
        let (stop, text, has_calls) = (reply.stop, reply.text.clone(), !reply.calls.is_empty());
        self.queue_calls(reply);
        if self.ends_on_time() {
            return;
        }
        match stop {
            Stop::Refused => self.conclude(Status::Refused, "the model or its provider declined", text),
            _ if has_calls => self.next_call(),
            Stop::Cut => self.conclude(Status::Truncated, "the reply was cut off", text),
            Stop::End if text.trim().is_empty() => {
                self.conclude(Status::InvalidOutput, "the reply is empty", String::new())
            }
            Stop::End => self.conclude(Status::Completed, "", text),
        }
    }

    /// Settles a reply, and tells why the server can't be believed, if it can't.
    fn book(&mut self, generation: Generation, reply: &Reply) -> Result<(), String> {
        let (reserved, usage) = (generation.reserved, reply.usage);
        self.speaker().1.settle(reserved, usage).map_err(|overrun| overrun.explain(reserved, usage))?;
        match reply.receipt {
            _ if self.speaking().model.receipts.is_none() => Ok(()),
            Some(ids) if ids == (usage.input_tokens, usage.output_tokens) => Ok(()),
            Some((input, output)) => Err(format!(
                "the reply has {input} input and {output} output token ids, but reports {} and {} tokens",
                usage.input_tokens, usage.output_tokens
            )),
            None => Err("the reply lacks the token ids that `receipts` asks for".into()),
        }
    }

    /// Holds a reply to what the preflight found, or else to the conversation's first reply.
    pub(super) fn check_origin(&mut self, reply: &Reply) -> Result<(), String> {
        let identity = self.known.models.get(&self.speaking().model.name);
        let (found, context) = identity.map_or((None, None), |found| (found.model.clone(), found.context_tokens));
        // The last token that is generated is never fed back, and so needs no room.
        let tokens = reply.usage.input_tokens + reply.usage.output_tokens;
        if let Some(context) = context.filter(|&context| tokens > context.saturating_add(1)) {
            return Err(format!("the reply reports {tokens} tokens, above the model's context of {context}"));
        }
        let Some(model) = &reply.model else { return Ok(()) };
        if found.is_none() && self.speaking().model.source.is_live() {
            let served = (self.speaking().model.name.clone(), model.clone());
            self.served.extend((!self.served.contains(&served)).then_some(served));
        }
        let first = self.speaker().0.served_by.get_or_insert_with(|| found.unwrap_or_else(|| model.clone()));
        if first == model {
            return Ok(());
        }
        Err(format!("the model changed from `{}` to `{}`", text::shorten(first, 200), text::shorten(model, 200)))
    }
}
