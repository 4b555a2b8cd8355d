//! An outside program as the agent. It decides for itself, so this part of the machine only keeps its books.
//!
//! Each request is an input, which is forwarded, refused or, in a fork, answered from the source. Any number may be open
//! at once. Tool calls are admitted one at a time.

mod admission;
mod ending;
mod recording;

pub use admission::{Admission, Outgoing};
pub use ending::REPORT;
pub use recording::{Recorded, Recording};

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use indexmap::IndexMap;

use super::{Input, Machine, Unexpected, machine::State};
use crate::{
    event::{
        Answer, AnswerEnd, Denial, ProgramStarted, RequestFinished, Reservation, Settlement, Spend, Status,
        ToolAdmitted, ToolDenied, ToolEnd, ToolFinished, ToolResult, Usage,
    },
    journal::{Digest, Payload},
    json,
    ledger::CallKind,
    plan::Price,
    text,
    wire::{
        self, Reading, Reply, Trouble,
        foreign::{Bodies, Route, usage_of},
    },
};

#[derive(Default)]
pub(super) struct Host {
    bodies: Bodies,
    open: BTreeMap<u64, Open>,
    /// The sum of their reservations.
    pub reserved: Spend,
    /// What is unsettled, and counts against the limits.
    lost: Spend,
    /// The tool call that is running.
    tool: Option<u64>,
    /// How many requests have come.
    asked: u64,
    /// The requests that the upstream failed and has not answered since, by their hashes.
    troubled: IndexMap<Digest, String>,
    /// The same for those that the program gave up while they waited for room in the limits.
    given_up: HashSet<Digest>,
    /// Why the episode can't be believed.
    fault: Option<String>,
    /// What the outcome is, now that the program has met a limit.
    limited: Option<(Status, String)>,
    /// The latest request that got a reply, and that reply.
    last: Option<(u64, Bytes, Box<Reply>)>,
    /// In a fork, the source's exchanges.
    inheritance: Option<Recording>,
    outgoing: Option<Outgoing>,
}

struct Open {
    route: Route,
    reserved: Reservation,
    price: Option<Price>,
    body: Bytes,
    hash: Digest,
}

/// What an answer means for the books.
enum Booked {
    Used(Usage, Option<Box<Reply>>),
    Nothing,
    Trouble(Trouble, String),
}

impl Machine {
    pub(super) fn begin_hosting(&mut self) {
        let inheritance = self.known.prefix.as_ref().map(|prefix| prefix.recording());
        self.host = Some(Box::new(Host { inheritance, ..Host::default() }));
        self.emit(ProgramStarted {});
        self.state = State::Hosting;
    }

    fn host(&mut self) -> &mut Host {
        self.host.get_or_insert_default()
    }

    fn is_recording(&self) -> bool {
        self.cell.setup.agent.as_ref().is_some_and(|agent| agent.recording)
    }

    /// How many of the program's requests are open, and whether a tool call is.
    pub(crate) fn in_flight(&self) -> (usize, bool) {
        self.host.as_ref().map_or((0, false), |host| (host.open.len(), host.tool.is_some()))
    }

    pub(super) fn feed_host(&mut self, input: Input) -> Result<(), Unexpected> {
        match (input, self.host().tool) {
            (Input::Asked(request), _) => self.take_request(*request),
            (Input::Answered { call, answer, elapsed_ms }, _) => self.take_answer(call, answer, elapsed_ms),
            (Input::ToolAsked { name, arguments }, None) => {
                self.take_call(name, arguments);
                Ok(())
            }
            (Input::Tool { result, elapsed_ms }, Some(call)) => {
                self.take_result(call, result, elapsed_ms);
                Ok(())
            }
            (Input::Finished { result, artifacts, elapsed_ms }, _) => {
                self.finish_hosting(result, artifacts, elapsed_ms)
            }
            _ => Err(self.unexpected()),
        }
    }

    fn take_answer(&mut self, call: u64, answer: Answer, elapsed_ms: u64) -> Result<(), Unexpected> {
        let open =
            self.host().open.remove(&call).ok_or(Unexpected { expected: "the end of a request that is open" })?;
        let (booked, recording, worst) = (book(open.route, &answer), self.is_recording(), open.reserved.unsettled());
        let host = self.host();
        host.reserved = Spend::between(if open.route == Route::Free { Spend::default() } else { worst }, host.reserved);
        let (settlement, usage) = match &booked {
            Booked::Used(usage, _) => (Settlement::Settled, Some(*usage)),
            Booked::Trouble(Trouble::Lost | Trouble::Unreadable, _) => (Settlement::Unsettled, None),
            _ => (Settlement::Released, None),
        };
        if settlement == Settlement::Unsettled {
            // In a study, only what the program did itself is held against it. A recording's limits are its user's budget.
            host.lost += if recording || answer.end == AnswerEnd::HungUp { worst } else { Spend::default() };
            self.ledger.leave_unsettled(open.reserved);
        }
        self.ledger.advance_clock(elapsed_ms);
        let (elapsed_ms, end) = (self.ledger.totals().elapsed_ms, answer.end);
        // A limit ends a program with whatever it has open.
        let is_over = self.host().limited.is_some() || self.ledger.time_left_ms() == Some(0);
        self.emit(RequestFinished { call, elapsed_ms, answer, settlement, usage });
        match booked {
            Booked::Used(usage, reply) => self.take_usage(call, open, usage, reply),
            Booked::Trouble(Trouble::ContextFull, cause) => {
                self.host().limited = Some((Status::ContextExhausted, cause))
            }
            Booked::Trouble(Trouble::Filtered, cause) => self.host().limited = Some((Status::Refused, cause)),
            _ if recording || end == AnswerEnd::HungUp && is_over => {}
            Booked::Trouble(..) if end == AnswerEnd::HungUp => {
                self.host().troubled.insert(open.hash, "the program stopped waiting for its end".into());
            }
            Booked::Trouble(Trouble::Unreadable, cause) => self.find_fault(cause),
            Booked::Trouble(_, cause) => drop(self.host().troubled.insert(open.hash, cause)),
            Booked::Nothing => {}
        }
        Ok(())
    }

    fn take_usage(&mut self, call: u64, open: Open, usage: Usage, reply: Option<Box<Reply>>) {
        let limits = *self.ledger.limits();
        // Without a limit on it, the output has no bound to keep to.
        let reserved =
            if limits.need_cap() { open.reserved } else { Reservation { output_tokens: u64::MAX, ..open.reserved } };
        let overrun =
            self.ledger.settle_at(open.price, reserved, usage).err().map(|found| found.explain(reserved, usage));
        let changed = reply.as_ref().filter(|_| !self.is_recording()).and_then(|reply| self.check_origin(reply).err());
        overrun.or(changed).into_iter().for_each(|cause| self.find_fault(cause));
        self.host().troubled.swap_remove(&open.hash);
        self.host().given_up.remove(&open.hash);
        self.note_reply(call, open.body, reply);
    }

    fn note_reply(&mut self, call: u64, body: Bytes, reply: Option<Box<Reply>>) {
        let host = self.host();
        if let Some(reply) = reply.filter(|_| host.last.as_ref().is_none_or(|last| last.0 < call)) {
            host.last = Some((call, body, reply));
        }
    }

    fn find_fault(&mut self, cause: String) {
        self.host().fault.get_or_insert(cause);
    }

    fn take_call(&mut self, name: String, arguments: Option<Payload>) {
        self.call += 1;
        let is_object = |arguments: &Payload| json::parse(arguments.bytes()).is_ok_and(|value| value.is_object());
        let admitted = match self.tool(&name).map(|tool| tool.verification) {
            None => Err(Denial::UnknownTool),
            Some(_) if !arguments.as_ref().is_none_or(is_object) => Err(Denial::BrokenArguments),
            Some(verifies) => self.ledger.admit(if verifies { CallKind::Verification } else { CallKind::Plain }),
        };
        let call = self.call;
        match admitted {
            Ok(()) => {
                self.host().tool = Some(call);
                self.emit(ToolAdmitted { call, r#try: 1, name, arguments: arguments.unwrap_or_default() });
            }
            Err(reason) => {
                if matches!(reason, Denial::UnknownTool | Denial::BrokenArguments) {
                    self.ledger.count_violation();
                }
                self.emit(ToolDenied { call, name, reason, charged: false });
            }
        }
    }

    fn take_result(&mut self, call: u64, result: ToolResult, elapsed_ms: u64) {
        self.host().tool = None;
        self.ledger.advance_clock(elapsed_ms);
        if result.end == ToolEnd::Broken && !self.is_recording() {
            self.find_fault(format!("a tool is broken: {}", text::shorten(&result.output.text(), 300)));
        }
        self.emit(ToolFinished { call, r#try: 1, elapsed_ms: self.ledger.totals().elapsed_ms, result });
    }
}

/// An answer that has its usage is settled, even if the program left before its last byte.
fn book(route: Route, answer: &Answer) -> Booked {
    let (body, broke) = (answer.body.bytes(), || Booked::Trouble(Trouble::Lost, answer.error.clone()));
    let Some(status) = answer.status.filter(|_| route != Route::Free) else {
        return match answer.end {
            _ if route == Route::Free => Booked::Nothing,
            AnswerEnd::NotSent => Booked::Trouble(Trouble::Busy, answer.error.clone()),
            _ => broke(),
        };
    };
    let reading = match route.api() {
        None if (200..300).contains(&status) => {
            Reading::Trouble(Trouble::Unreadable, "the reply reports no usage".into())
        }
        api => wire::read(api.unwrap_or(crate::plan::Api::OpenaiChat), status, body),
    };
    match reading {
        Reading::Reply(reply) => Booked::Used(reply.usage, Some(reply)),
        Reading::Trouble(Trouble::Unreadable | Trouble::Lost, _) if answer.end != AnswerEnd::Whole => broke(),
        Reading::Trouble(Trouble::Unreadable, cause) => match usage_of(route, body) {
            Some(usage) => Booked::Used(usage, None),
            None => Booked::Trouble(Trouble::Unreadable, cause),
        },
        Reading::Trouble(trouble, cause) => Booked::Trouble(trouble, cause),
    }
}
