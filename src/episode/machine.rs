//! The machine's states, and how an episode ends.
//!
//! ```text
//! [prepare] → generate ⇄ call tools → [save the workspace] → outcome → score → [teardown] → end
//! ```

use std::{collections::VecDeque, sync::Arc};

use indexmap::IndexMap;

use super::{
    Effect, Input, Known, Unexpected, Work,
    calls::Queued,
    conversation::{Conversation, Request},
    scoring::Judging,
};
use crate::{
    event::{
        EnvironmentFailed, EnvironmentReady, EpisodeEnded, Event, Interrupted, Outcome, Reservation, Spend, Status,
        TornDown, Totals, WorkspaceSaved,
    },
    journal::Payload,
    ledger::Ledger,
    plan::{Cell, Material, Message, RESTART_TOOL, ScorerKind, ToolSpec},
    wire::Trouble,
};

/// One attempt at a cell.
pub struct Machine {
    pub(super) cell: Cell,
    pub(super) known: Known,
    pub(super) ledger: Ledger,
    /// The tools that are offered, apart from the restart.
    pub(super) tools: Vec<Arc<ToolSpec>>,
    pub(super) environment: Option<Box<EnvironmentReady>>,
    pub(super) conversation: Conversation,
    /// The judge that is being asked. Generations are then its own, and not the agent's.
    pub(super) judging: Option<Box<Judging>>,
    pub(super) state: State,
    pub(super) events: VecDeque<Event>,
    /// The number of the latest generation or tool call.
    pub(super) call: u64,
    /// The latest reply's calls whose turn has not come.
    pub(super) queue: VecDeque<Queued>,
    /// By model: see [`Request::answered`].
    pub(super) answered: IndexMap<String, u64>,
    /// The tools that were admitted in this session and aren't stateless, each with its latest call.
    pub(super) touched: IndexMap<String, u64>,
    /// What was said, if a scorer will want it.
    pub(super) trajectory: Option<Vec<Message>>,
}

pub(super) enum State {
    Preparing,
    Ready { generation: Generation, refusal: Option<(Trouble, String)> },
    Generating(Generation),
    Calling { call: Queued, r#try: u64 },
    Saving(Outcome),
    Scoring(Scoring),
    TearingDown { status: Status, reason: String },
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

#[derive(Clone)]
pub(super) struct Scoring {
    pub work: Arc<Work>,
    /// Which of the set-up's scorers.
    pub scorer: usize,
    pub r#try: u64,
}

impl Machine {
    /// The machine at the start of an attempt.
    pub fn new(cell: Cell, known: Known) -> Self {
        let (setup, tools) = (&cell.setup, cell.tools().cloned().collect::<Vec<_>>());
        let wants_trajectory = setup.scorers.iter().any(|scorer| scorer.kind.sees(Material::Trajectory));
        let prepares = cell.task.workspace.is_some()
            || !setup.servers.is_empty()
            || setup.models().any(|model| model.require.any());
        let mut machine = Self {
            ledger: Ledger::new(setup.limits, setup.model.price, setup.model.min_cap),
            conversation: Conversation::of_agent(&cell, &tools),
            cell,
            known,
            tools,
            environment: None,
            judging: None,
            state: State::Preparing,
            events: VecDeque::new(),
            call: 0,
            queue: VecDeque::new(),
            answered: IndexMap::new(),
            touched: IndexMap::new(),
            trajectory: wants_trajectory.then(Vec::new),
        };
        if !prepares {
            machine.begin_session();
        }
        machine
    }

    /// The machine at the agent's first generation, without the tools of its servers. It only tells
    /// whether that generation fits the limits.
    pub(crate) fn unprepared(cell: Cell) -> Self {
        let mut machine = Self::new(cell, Known::default());
        if matches!(machine.state, State::Preparing) {
            machine.begin_session();
        }
        machine
    }

    /// The cell.
    pub fn cell(&self) -> &Cell {
        &self.cell
    }

    /// The books that the next generation is on: the episode's, or those of a judge that is being asked.
    pub fn ledger(&self) -> &Ledger {
        self.judging.as_ref().map_or(&self.ledger, |judging| &judging.ledger)
    }

    /// The episode's books, with a generation in flight counted as unsettled.
    pub fn totals(&self) -> Totals {
        let mut totals = self.settled_totals();
        if let State::Generating(generation) = &self.state {
            let usage = if self.judging.is_some() { &mut totals.judge_usage } else { &mut totals.usage };
            *usage += generation.reserved.unsettled();
        }
        totals
    }

    /// The same, without a generation in flight.
    pub fn settled_totals(&self) -> Totals {
        let mut totals = *self.ledger.totals();
        totals.judge_usage +=
            self.judging.as_ref().map_or_else(Spend::default, |judging| judging.ledger.totals().usage);
        totals
    }

    /// The messages that were new in the latest request.
    pub fn told(&self) -> &[Message] {
        self.speaking().told()
    }

    /// What the episode started with, once it is prepared.
    pub fn environment(&self) -> Option<&EnvironmentReady> {
        self.environment.as_deref()
    }

    /// The tools whose state the episode depends on, each with the number of its latest call.
    pub fn tool_state(&self) -> impl Iterator<Item = (&ToolSpec, u64)> {
        self.touched.iter().filter_map(|(name, &call)| Some((self.tool(name)?, call)))
    }

    /// The next event to journal.
    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// What the machine waits for.
    pub fn effect(&self) -> Effect<'_> {
        let conversation = self.speaking();
        match &self.state {
            State::Preparing => Effect::Prepare,
            State::Ready { generation, refusal } => {
                Effect::Ready { model: &conversation.model, reserved: generation.reserved, after: refusal.as_ref() }
            }
            State::Generating(generation) => Effect::Generate(Request {
                cell: &self.cell,
                model: &conversation.model,
                call: self.call,
                cap: generation.reserved.output_tokens,
                turn: self.ledger().totals().usage.model_calls,
                answered: self.answered.get(&conversation.model.name).copied().unwrap_or(0),
                conversation,
            }),
            State::Calling { call, .. } => match self.tool(&call.name) {
                Some(tool) => Effect::Tool { call: self.call, tool, arguments: &call.arguments },
                None => Effect::Reset,
            },
            State::Saving(_) => Effect::Save,
            State::Scoring(Scoring { work, scorer, .. }) => {
                Effect::Score { scorer: &self.cell.setup.scorers[*scorer], work }
            }
            State::TearingDown { .. } => Effect::Teardown,
            State::Ended(status) => Effect::Ended(*status),
        }
    }

    /// Takes an input. The first new event records it.
    pub fn feed(&mut self, input: Input) -> Result<(), Unexpected> {
        match (&self.state, input) {
            (State::Preparing, Input::Prepared(environment)) => self.finish_preparing(environment)?,
            (State::Preparing | State::Saving(_), Input::Broken { error, masked }) => {
                self.emit(EnvironmentFailed { error: error.clone(), masked });
                self.fail(error);
            }
            (&State::Ready { generation, .. }, Input::Proceed) => self.start_generation(generation),
            (&State::Generating(generation), Input::Response { response, masked, elapsed_ms }) => {
                self.finish_generation(generation, response, masked, elapsed_ms)?;
            }
            (State::Calling { call, r#try }, Input::Tool { result, elapsed_ms }) => {
                self.finish_call(call.clone(), *r#try, result, elapsed_ms)?;
            }
            (&State::Calling { r#try, ref call }, Input::Reset { before, after, elapsed_ms })
                if call.name == RESTART_TOOL =>
            {
                self.finish_reset(r#try, before, after, elapsed_ms);
            }
            (State::Saving(outcome), Input::Saved(workspace)) => self.reach(outcome.clone(), Some(workspace)),
            (State::Scoring(scoring), input) => self.take_score(scoring.clone(), input)?,
            (State::TearingDown { status, reason }, Input::TornDown(result)) => {
                let (status, reason) = (*status, reason.clone());
                self.emit(TornDown { result });
                self.close(status, reason);
            }
            (State::Ready { .. } | State::Calling { .. } | State::Saving(_), Input::Interrupt)
                if !self.touched.is_empty() =>
            {
                self.interrupt();
            }
            _ => return Err(self.unexpected()),
        }
        Ok(())
    }

    pub(super) fn unexpected(&self) -> Unexpected {
        let expected = match self.effect() {
            Effect::Prepare => "`environment_ready`, with the cell's workspace, servers and required models",
            Effect::Ready { .. } => "`generation_started`",
            Effect::Generate(_) => "`generation_finished`",
            Effect::Tool { .. } => "`tool_finished`",
            Effect::Reset => "`session_reset`",
            Effect::Save => "`workspace_saved`",
            Effect::Score { scorer, .. } if matches!(scorer.kind, ScorerKind::Command(_)) => "`scorer_finished`",
            Effect::Score { .. } => "`scored`, with one finite value under the scorer's name",
            Effect::Teardown => "`torn_down`",
            Effect::Ended(_) => "no event after `episode_ended`",
        };
        Unexpected { expected }
    }

    pub(super) fn emit(&mut self, event: impl Into<Event>) {
        self.events.push_back(event.into());
    }

    pub(super) fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().map(|tool| &**tool).find(|tool| tool.name == name)
    }

    /// The name of every tool that the model may call.
    pub(super) fn offered(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|tool| &*tool.name).chain(self.cell.setup.can_restart().then_some(RESTART_TOOL))
    }

    /// The conversation that generations belong to now.
    pub(super) fn speaking(&self) -> &Conversation {
        self.judging.as_ref().map_or(&self.conversation, |judging| &judging.conversation)
    }

    /// Adds a message to the agent's conversation.
    pub(super) fn say(&mut self, message: Message) {
        self.trajectory.iter_mut().for_each(|trajectory| trajectory.push(message.clone()));
        self.conversation.push(message);
    }

    /// Puts the task to the agent.
    pub(super) fn begin_session(&mut self) {
        self.say(Message::User { content: self.cell.input() });
        self.prepare_generation();
    }

    /// Refuses a cancellation that claims a deadline which has not come.
    pub(super) fn require_deadline(&self, elapsed_ms: u64) -> Result<(), Unexpected> {
        let due = self.ledger().limits().time_ms.is_some_and(|limit| elapsed_ms >= limit);
        if due { Ok(()) } else { Err(Unexpected { expected: "no cancellation before the episode's deadline" }) }
    }

    /// Ends the episode if its time is up, and tells whether it did.
    pub(super) fn ends_on_time(&mut self) -> bool {
        let up = self.ledger().time_left_ms() == Some(0);
        if up {
            self.conclude(Status::TimeExhausted, "the `seconds` limit ran out", String::new());
        }
        up
    }

    /// Ends the agent's work. The workspace is saved first, so that an outcome can always be scored.
    pub(super) fn conclude(&mut self, status: Status, reason: &str, answer: String) {
        self.abandon_calls();
        let outcome = Outcome { status, reason: reason.to_owned(), answer: Payload::new(answer) };
        if self.cell.task.workspace.is_some() { self.state = State::Saving(outcome) } else { self.reach(outcome, None) }
    }

    fn reach(&mut self, outcome: Outcome, workspace: Option<WorkspaceSaved>) {
        self.events.extend(workspace.clone().map(Event::from));
        let (status, answer, trajectory) = (outcome.status, outcome.answer.clone(), self.trajectory.take());
        self.emit(outcome);
        self.touched.clear();
        let work = Arc::new(Work { status, answer, trajectory: trajectory.unwrap_or_default(), workspace });
        self.begin_scoring(Scoring { work, scorer: 0, r#try: 1 });
    }

    pub(super) fn interrupt(&mut self) {
        self.emit(Interrupted {});
        self.end(Status::Interrupted, "the run stopped, and what the tools had done can't be restored".into());
    }

    pub(super) fn fail(&mut self, reason: String) {
        self.end(Status::InfrastructureFailure, reason);
    }

    pub(super) fn end(&mut self, status: Status, reason: String) {
        self.abandon_calls();
        self.touched.clear();
        match &self.cell.task.workspace {
            Some(workspace) if !workspace.teardown.is_empty() => self.state = State::TearingDown { status, reason },
            _ => self.close(status, reason),
        }
    }

    fn close(&mut self, status: Status, reason: String) {
        self.emit(EpisodeEnded { status, reason, totals: *self.ledger.totals() });
        self.state = State::Ended(status);
    }
}
