//! The machine's states, its inputs and effects, and how an episode ends.

use std::collections::VecDeque;

use indexmap::IndexMap;

use super::{
    calls::Queued,
    conversation::{Conversation, Request},
};
use crate::{
    event::{EpisodeEnded, Event, Outcome, Reservation, Response, Scored, ScoringFailed, Spend, Status, ToolResult},
    journal::Payload,
    ledger::Ledger,
    plan::{Cell, Message, ScorerSpec, ToolSpec},
    wire::Trouble,
};

/// How often a scorer is tried on one outcome.
const SCORING_TRIES: u64 = 3;

/// One attempt at a cell.
pub struct Machine {
    pub(super) cell: Cell,
    pub(super) ledger: Ledger,
    pub(super) conversation: Conversation,
    pub(super) state: State,
    pub(super) events: VecDeque<Event>,
    /// The number of the latest generation or tool call.
    pub(super) call: u64,
    /// The latest reply's calls whose turn has not come.
    pub(super) queue: VecDeque<Queued>,
    /// See [`Request::answered`].
    pub(super) answered: u64,
    /// The model that the first reply named.
    pub(super) served_by: Option<String>,
    /// A tool that isn't stateless was admitted in this session.
    pub(super) touched: bool,
}

pub(super) enum State {
    Ready { generation: Generation, refusal: Option<(Trouble, String)> },
    Generating(Generation),
    Calling { call: Queued, r#try: u64 },
    Scoring { status: Status, answer: Payload, scorer: usize, r#try: u64 },
    Ended(Status),
}

#[derive(Clone, Copy)]
pub(super) struct Generation {
    pub reserved: Reservation,
    /// Tries so far.
    pub r#try: u64,
    /// Those of them whose fate is unknown.
    pub lost: u32,
}

/// What the machine waits for. Its events must be durable before the effect starts.
#[non_exhaustive]
pub enum Effect<'a> {
    /// A generation is due. The driver may wait or pause here; [`Input::Proceed`] starts it.
    Ready {
        /// Its worst case.
        reserved: Reservation,
        /// Why the try before it came to nothing, if there was one.
        after: Option<&'a (Trouble, String)>,
    },
    /// Send this request, and feed [`Input::Response`].
    Generate(Request<'a>),
    /// Run this tool, and feed [`Input::Tool`].
    Tool {
        /// The tool.
        tool: &'a ToolSpec,
        /// A JSON object.
        arguments: &'a str,
    },
    /// Restore the environment, and feed [`Input::Reset`], or [`Input::Tool`] if that fails.
    Reset,
    /// Score the answer, and feed [`Input::Score`].
    Score {
        /// The scorer.
        scorer: &'a ScorerSpec,
        /// The outcome's text.
        answer: &'a Payload,
    },
    /// Nothing is left to do.
    Ended(Status),
}

/// What the world tells the machine.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Input {
    /// The generation that is due may start.
    Proceed,
    /// What became of the request.
    Response {
        /// The response, with secrets masked.
        response: Response,
        /// Whether it held any.
        masked: bool,
        /// The episode's clock.
        elapsed_ms: u64,
    },
    /// What the tool gave.
    Tool {
        /// The result, with secrets masked.
        result: ToolResult,
        /// The episode's clock.
        elapsed_ms: u64,
    },
    /// The environment is restored.
    Reset {
        /// The episode's clock.
        elapsed_ms: u64,
    },
    /// The scorer's values.
    Score(IndexMap<String, f64>),
    /// The scorer gave none.
    ScoringFailed {
        /// Why, with secrets masked.
        error: String,
        /// Whether it held any.
        masked: bool,
    },
    /// The run stopped, and what the tools had done is gone.
    Interrupt,
}

/// An input that the machine can't take now. The machine is unchanged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected}")]
pub struct Unexpected {
    /// What it would take.
    pub expected: &'static str,
}

impl From<Unexpected> for crate::Error {
    fn from(error: Unexpected) -> Self {
        Self::new(format!("the episode machine refused an input: {error}"))
    }
}

impl Machine {
    /// The machine at the start of an attempt.
    pub fn new(cell: Cell) -> Self {
        let model = &cell.setup.model;
        let mut machine = Self {
            ledger: Ledger::new(cell.setup.limits, model.price, model.min_cap),
            conversation: Conversation::new(&cell),
            cell,
            state: State::Ended(Status::Interrupted),
            events: VecDeque::new(),
            call: 0,
            queue: VecDeque::new(),
            answered: 0,
            served_by: None,
            touched: false,
        };
        machine.prepare_generation();
        machine
    }

    /// The cell.
    pub fn cell(&self) -> &Cell {
        &self.cell
    }

    /// The books.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// What the attempt has spent, with a generation in flight counted as unsettled.
    pub fn spend(&self) -> Spend {
        let mut spend = self.ledger.totals().usage;
        if let State::Generating(generation) = &self.state {
            spend += generation.reserved.unsettled();
        }
        spend
    }

    /// The messages that were new in the latest request.
    pub fn told(&self) -> &[Message] {
        self.conversation.told()
    }

    /// Whether the episode depends on something that a tool left behind.
    pub fn has_tool_state(&self) -> bool {
        self.touched
    }

    /// The next event to journal.
    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// What the machine waits for.
    pub fn effect(&self) -> Effect<'_> {
        let setup = &self.cell.setup;
        match &self.state {
            State::Ready { generation, refusal } => {
                Effect::Ready { reserved: generation.reserved, after: refusal.as_ref() }
            }
            State::Generating(generation) => Effect::Generate(Request {
                cell: &self.cell,
                cap: generation.reserved.output_tokens,
                turn: self.ledger.totals().usage.model_calls,
                answered: self.answered,
                conversation: &self.conversation,
            }),
            State::Calling { call, .. } => match setup.tool(&call.name) {
                Some(tool) => Effect::Tool { tool, arguments: &call.arguments },
                None => Effect::Reset,
            },
            State::Scoring { answer, scorer, .. } => Effect::Score { scorer: &setup.scorers[*scorer], answer },
            State::Ended(status) => Effect::Ended(*status),
        }
    }

    /// Takes an input. The first new event records it.
    pub fn feed(&mut self, input: Input) -> Result<(), Unexpected> {
        match (&self.state, input) {
            (&State::Ready { generation, .. }, Input::Proceed) => self.start_generation(generation),
            (&State::Generating(generation), Input::Response { response, masked, elapsed_ms }) => {
                self.finish_generation(generation, response, masked, elapsed_ms)?;
            }
            (State::Calling { call, r#try }, Input::Tool { result, elapsed_ms }) => {
                self.finish_call(call.clone(), *r#try, result, elapsed_ms)?;
            }
            (&State::Calling { r#try, .. }, Input::Reset { elapsed_ms }) if matches!(self.effect(), Effect::Reset) => {
                self.finish_reset(r#try, elapsed_ms);
            }
            (State::Scoring { .. }, Input::Score(scores)) => self.finish_scoring(Ok(scores))?,
            (State::Scoring { .. }, Input::ScoringFailed { error, masked }) => {
                self.finish_scoring(Err((error, masked)))?
            }
            (State::Ready { .. }, Input::Interrupt) if self.touched => self.interrupt(),
            _ => return Err(self.unexpected()),
        }
        Ok(())
    }

    pub(super) fn unexpected(&self) -> Unexpected {
        let expected = match self.effect() {
            Effect::Ready { .. } => "`generation_started`",
            Effect::Generate(_) => "`generation_finished`",
            Effect::Tool { .. } => "`tool_finished`",
            Effect::Reset => "`session_reset`",
            Effect::Score { .. } => "`scored`, with one finite value under the scorer's name",
            Effect::Ended(_) => "no event after `episode_ended`",
        };
        Unexpected { expected }
    }

    pub(super) fn emit(&mut self, event: impl Into<Event>) {
        self.events.push_back(event.into());
    }

    /// Refuses a cancellation that claims a deadline which has not come.
    pub(super) fn require_deadline(&self, elapsed_ms: u64) -> Result<(), Unexpected> {
        let due = self.ledger.limits().time_ms.is_some_and(|limit| elapsed_ms >= limit);
        if due { Ok(()) } else { Err(Unexpected { expected: "no cancellation before the episode's deadline" }) }
    }

    /// Ends the episode if its time is up, and tells whether it did.
    pub(super) fn ends_on_time(&mut self) -> bool {
        let up = self.ledger.time_left_ms() == Some(0);
        if up {
            self.conclude(Status::TimeExhausted, "the `seconds` limit ran out", String::new());
        }
        up
    }

    /// Reaches an outcome.
    pub(super) fn conclude(&mut self, status: Status, reason: &str, answer: String) {
        self.abandon_calls();
        let answer = Payload::new(answer);
        self.emit(Outcome { status, reason: reason.to_owned(), answer: answer.clone() });
        self.score_from(0, status, answer);
    }

    fn score_from(&mut self, scorer: usize, status: Status, answer: Payload) {
        if scorer < self.cell.setup.scorers.len() {
            self.state = State::Scoring { status, answer, scorer, r#try: 1 };
        } else {
            self.end(status, String::new());
        }
    }

    fn finish_scoring(&mut self, result: Result<IndexMap<String, f64>, (String, bool)>) -> Result<(), Unexpected> {
        let State::Scoring { status, ref answer, scorer: index, r#try } = self.state else {
            return Err(self.unexpected());
        };
        let (scorer, answer) = (self.cell.setup.scorers[index].name.clone(), answer.clone());
        match result {
            Ok(scores) if scores.keys().eq([&scorer]) && scores.values().all(|value| value.is_finite()) => {
                self.emit(Scored { scorer, r#try, scores });
                self.score_from(index + 1, status, answer);
            }
            Ok(_) => return Err(self.unexpected()),
            Err((error, masked)) => {
                let reason = format!("the scorer `{scorer}` failed: {error}");
                self.emit(ScoringFailed { scorer, r#try, error, masked });
                self.state = State::Scoring { status, answer, scorer: index, r#try: r#try + 1 };
                if r#try >= SCORING_TRIES {
                    self.end(Status::ScoringFailure, reason);
                }
            }
        }
        Ok(())
    }

    pub(super) fn interrupt(&mut self) {
        self.end(Status::Interrupted, "the run stopped, and what the tools had done can't be restored".into());
    }

    pub(super) fn fail(&mut self, reason: String) {
        self.end(Status::InfrastructureFailure, reason);
    }

    fn end(&mut self, status: Status, reason: String) {
        self.abandon_calls();
        self.emit(EpisodeEnded { status, reason, totals: *self.ledger.totals() });
        self.state = State::Ended(status);
    }
}
