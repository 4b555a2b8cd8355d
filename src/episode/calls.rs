//! A reply's tool calls, taken one by one and in order.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{Machine, Trail, Unexpected, machine::State, texts, trail::PastCall};
use crate::{
    event::{Denial, Phase, SessionReset, Status, ToolAdmitted, ToolDenied, ToolEnd, ToolFinished, ToolResult, Totals},
    journal::{Digest, Payload},
    json::{self, RawJson},
    ledger::CallKind,
    plan::{Builtin, Carried, Message, OnInvalid, RESTART_TOOL, ToolCall, ToolKind},
    text,
    wire::{Reply, Stop},
};

/// A call whose turn has not come, or that is running.
#[derive(Clone)]
pub(super) struct Queued {
    id: String,
    pub name: String,
    pub arguments: String,
    /// Why it can never run.
    flaw: Option<Denial>,
}

impl Machine {
    /// Adds a reply to the conversation, and its calls to the queue.
    pub(super) fn queue_calls(&mut self, reply: Reply) {
        let mut calls = Vec::new();
        let mut ids = HashSet::new();
        for (n, ToolCall { id, name, arguments }) in (self.call + 1..).zip(reply.calls) {
            let id = if id.is_empty() || !ids.insert(id.clone()) { format!("call_{n}") } else { id };
            let sound = json::parse(arguments.as_bytes()).is_ok_and(|value| value.is_object());
            let flaw = [
                (reply.stop == Stop::Cut, Denial::Cut),
                (self.ledger.phase() == Phase::Report, Denial::ReportPhase),
                (!self.offered().any(|offered| offered == name), Denial::UnknownTool),
                (!sound, Denial::BrokenArguments),
            ];
            // Servers refuse a conversation that holds broken arguments.
            let echoed = if sound { arguments.clone() } else { "{}".into() };
            calls.push(ToolCall { id: id.clone(), name: name.clone(), arguments: echoed });
            let flaw = flaw.iter().find(|flaw| flaw.0).map(|flaw| flaw.1);
            let known_as = self.offered_names.iter().position(|offered| *offered == name);
            let name = known_as.map_or(name, |n| self.tools[n].name.clone());
            self.queue.push_back(Queued { id, name, arguments, flaw });
        }
        if let Some(trajectory) = &mut self.trajectory {
            trajectory.push(Message::Assistant {
                content: reply.text,
                calls: calls.clone(),
                carried: Carried::default(),
            });
        }
        self.conversation.push(Message::Assistant { content: reply.content, calls, carried: reply.carried });
    }

    /// Goes through the queue until a call is admitted, the episode ends, or a generation is due.
    pub(super) fn next_call(&mut self) {
        while let Some(call) = self.queue.pop_front() {
            self.call += 1;
            let (reason, charged) = if let Some(flaw) = call.flaw {
                self.ledger.count_violation();
                if self.cell.setup.on_invalid == OnInvalid::End || self.ledger.phase() == Phase::Report {
                    return self.end_on_flaw(&call, flaw);
                }
                (flaw, self.ledger.admit(CallKind::Plain).is_ok())
            } else {
                match self.ledger.admit(self.kind_of(&call)) {
                    Ok(()) => return self.start_call(call, 1),
                    Err(reason) => (reason, reason == Denial::Sessions),
                }
            };
            self.deny(&call, reason, charged);
            self.say(Message::Tool { id: call.id, content: texts::denial(reason, self.offered()) });
        }
        self.prepare_generation();
    }

    /// Goes on after a reply that the server could not parse, as after any broken call.
    pub(super) fn take_malformed(&mut self, cause: String) {
        self.ledger.count_violation();
        let is_told = self.cell.setup.on_invalid == OnInvalid::Tell && self.ledger.phase() == Phase::Work;
        if !is_told || self.ledger.admit(CallKind::Plain).is_err() {
            return self.conclude(Status::InvalidOutput, &cause, String::new());
        }
        self.call += 1;
        self.emit(ToolDenied { call: self.call, name: String::new(), reason: Denial::BrokenArguments, charged: true });
        let content = texts::UNREADABLE_CALL.into();
        self.say(Message::Assistant { content, calls: Vec::new(), carried: Carried::default() });
        self.say(Message::User { content: texts::MALFORMED.into() });
        self.prepare_generation();
    }

    fn kind_of(&self, call: &Queued) -> CallKind {
        match self.tool(&call.name) {
            Some(tool) if tool.verification => CallKind::Verification,
            Some(_) => CallKind::Plain,
            None => CallKind::Restart,
        }
    }

    fn end_on_flaw(&mut self, call: &Queued, flaw: Denial) {
        self.deny(call, flaw, false);
        let (status, reason) = match flaw {
            Denial::Cut => (Status::Truncated, "the reply was cut off in a tool call"),
            Denial::ReportPhase => (Status::InvalidOutput, "the report calls a tool"),
            Denial::UnknownTool => (Status::InvalidOutput, "the reply calls a tool that was not offered"),
            _ => (Status::InvalidOutput, "a call's arguments are not one JSON object with distinct keys"),
        };
        self.conclude(status, reason, String::new());
    }

    fn deny(&mut self, call: &Queued, reason: Denial, charged: bool) {
        self.emit(ToolDenied { call: self.call, name: text::shorten(&call.name, 200).into_owned(), reason, charged });
    }

    /// Records each call that will now never get its turn.
    pub(super) fn abandon_calls(&mut self) {
        while let Some(call) = self.queue.pop_front() {
            self.call += 1;
            self.deny(&call, Denial::Abandoned, false);
        }
    }

    fn start_call(&mut self, call: Queued, r#try: u64) {
        let tool = self.tool(&call.name);
        let submits = tool.is_some_and(|tool| tool.kind == ToolKind::Builtin(Builtin::Submit));
        if tool.is_some_and(|tool| !tool.stateless) {
            self.touched.insert(call.name.clone(), self.call);
        }
        let arguments = Payload::new(call.arguments.clone());
        self.emit(ToolAdmitted { call: self.call, r#try, name: call.name.clone(), arguments });
        if submits {
            return self.conclude(Status::Completed, "", self.submission(&call.arguments));
        }
        self.state = State::Calling { call, r#try };
    }

    pub(super) fn finish_call(
        &mut self,
        call: Queued,
        r#try: u64,
        (result, state): (ToolResult, Option<Digest>),
        elapsed_ms: u64,
    ) -> Result<(), Unexpected> {
        let restarting = call.name == RESTART_TOOL;
        match result.end {
            ToolEnd::Cancelled | ToolEnd::CancelledUnconfirmed => self.require_deadline(elapsed_ms)?,
            end if restarting && (end == ToolEnd::Ok || end.is_error()) => return Err(self.unexpected()),
            _ => {}
        }
        if result.end != ToolEnd::Crashed {
            self.ledger.advance_clock(elapsed_ms);
        }
        let elapsed_ms = self.ledger.totals().elapsed_ms;
        let outlasts_trouble = self.book().conduct().outlasts_trouble;
        let state = state.filter(|_| outlasts_trouble);
        self.emit(ToolFinished { call: self.call, r#try, elapsed_ms, result: result.clone(), state });
        let has_state = self.touched.contains_key(&call.name);
        if has_state && result.end != ToolEnd::Crashed && self.cell.task.workspace.is_some() {
            let arguments = Payload::new(call.arguments.clone());
            self.trail.calls.push(PastCall { call: self.call, tool: call.name.clone(), arguments, end: result.end });
            self.trail.state = state;
        }
        match result.end {
            ToolEnd::Broken => {
                self.fail(format!("the tool `{}` is broken: {}", call.name, text::shorten(&result.output.text(), 300)))
            }
            ToolEnd::Crashed if has_state && !(outlasts_trouble && self.can_rebuild()) => self.interrupt(),
            ToolEnd::Crashed => {
                // A restart discards all state, so it is as safe to repeat as a stateless call.
                if restarting {
                    self.forget_tool_state();
                }
                self.start_call(call, r#try + 1);
            }
            _ if self.ends_on_time() => {}
            ToolEnd::Ok if self.tool(&call.name).is_some_and(|tool| tool.finish) => {
                self.conclude(Status::Completed, "", self.submission(&call.arguments));
            }
            _ => {
                self.say(Message::Tool { id: call.id, content: texts::result(&result) });
                self.next_call();
            }
        }
        Ok(())
    }

    pub(super) fn finish_reset(&mut self, r#try: u64, before: Option<Digest>, after: Option<Digest>, elapsed_ms: u64) {
        self.ledger.advance_clock(elapsed_ms);
        self.ledger.begin_session();
        let Totals { elapsed_ms, sessions: session, .. } = *self.ledger.totals();
        self.emit(SessionReset { call: self.call, r#try, elapsed_ms, session, before, after });
        if after != self.environment().and_then(|environment| environment.workspace) {
            return self.fail("the restart left a workspace that is not the first one".into());
        }
        self.abandon_calls();
        self.forget_tool_state();
        self.conversation.restart();
        self.begin_session();
    }

    fn forget_tool_state(&mut self) {
        self.touched.clear();
        self.trail = Trail::default();
    }

    /// What a finishing call submits: its `answer`, or else its only argument, or else all of them.
    fn submission(&self, arguments: &str) -> String {
        let fields: IndexMap<String, RawJson> = serde_json::from_str(arguments).unwrap_or_default();
        match fields.get("answer").or(fields.values().next().filter(|_| fields.len() == 1)) {
            Some(answer) => self.book().answer_text(answer),
            None if fields.is_empty() => String::new(),
            None => arguments.to_owned(),
        }
    }
}
