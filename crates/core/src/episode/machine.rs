//! The machine: what it is made of, and what it waits for. `transitions` has how an input leads from one state to the next.
//!
//! ```text
//! [prepare] → [intervene] → generate ⇄ call tools → [read] → [save] → outcome → score → [teardown] → end
//!           |             ↘ host an outside agent ↗                    ↑
//!           ↘ run a program ──────────────────────────────────────────↗
//! ```

use std::sync::Arc;

use super::{
    Effect, Known, Unexpected, Unscored,
    conversation::{Conversation, Request},
    parts::{Agent, Counts, Dialogue, Host, Origins, Outbox, Scorecard, Toolset},
    state::{Aside, Scoring, State},
    work::Unknown,
};
use crate::{
    event::{EnvironmentReady, EpisodeStarted, Event, Phase, RunCreated, Totals},
    journal::{Digest, FORMAT},
    ledger::Ledger,
    plan::{Cell, Intervener, Learned, Message, RESTART_TOOL, Rules, ScorerKind, ToolSpec},
    rules::Rulebook,
    wire::Gallery,
};

/// One attempt at a cell.
pub struct Machine {
    pub(super) cell: Cell,
    pub(super) known: Known,
    pub(super) state: State,
    pub(super) ledger: Ledger,
    /// What the episode started with, once it is prepared.
    pub(super) environment: Option<Box<EnvironmentReady>>,
    pub(super) agent: Agent,
    pub(super) dialogue: Dialogue,
    pub(super) tools: Toolset,
    pub(super) gallery: Gallery,
    /// A question to another model than the agent's, or for a summary, while it is open.
    pub(super) aside: Option<Box<Aside>>,
    /// The books of an outside program, if such a program is the agent.
    pub(super) host: Option<Box<Host>>,
    pub(super) counts: Counts,
    pub(super) origins: Origins,
    pub(super) scorecard: Scorecard,
    pub(super) outbox: Outbox,
    /// What has ended the work, if that is unexplained.
    pub(super) unknown: Option<Unknown>,
}

impl Machine {
    /// The machine at the start of an attempt.
    pub fn new(cell: Cell, known: Known) -> Self {
        let setup = &cell.setup;
        let tools = Toolset::new(cell.tools().cloned().collect());
        // An amendment may give it to a scorer that has failed without it.
        let wants_trajectory = known.halt.is_some()
            || known.keeps_work
            || setup.scorers.iter().any(|scorer| {
                matches!(scorer.kind, ScorerKind::Command(_) | ScorerKind::Judge(_) | ScorerKind::Custom)
            });
        let prepares = cell.task.workspace.is_some()
            || !setup.servers.is_empty()
            || setup.observer.is_some()
            || cell.task.harbor.is_some()
            || !cell.pictures().is_empty()
            || known.prefix.is_some()
            || setup.models().any(|model| model.require.any());
        let agent = Agent {
            system: cell.system(),
            input: cell.input(),
            conversation: Conversation::new(&known, &setup.model, "", &[], &[], cell.seed),
            trajectory: wants_trajectory.then(Vec::new),
            opening_bytes: 0,
            context_tokens: 0,
        };
        let mut machine = Self {
            state: State::Preparing,
            ledger: Ledger::new(cell.limits(), setup.model.price, setup.model.min_cap),
            environment: None,
            agent,
            dialogue: Dialogue::default(),
            tools,
            gallery: Gallery::default(),
            aside: None,
            host: None,
            counts: Counts::default(),
            origins: Origins::default(),
            scorecard: Scorecard::default(),
            outbox: Outbox::default(),
            unknown: None,
            cell,
            known,
        };
        match machine.known.unscored.clone() {
            Some(unscored) => {
                machine.environment = unscored.environment.clone();
                machine.gallery = unscored.work.gallery.clone();
                machine.scorecard = Scorecard::with(unscored.scores.clone());
                let work = machine.explained(&unscored.work);
                machine.begin_scoring(Scoring { work, scorer: 0, r#try: 1 });
            }
            None if prepares => {}
            None => machine.begin(),
        }
        machine
    }

    /// The machine at the agent's first generation, without the tools of its servers. It only tells
    /// whether that generation fits the limits.
    pub fn unprepared(cell: Cell, rules: Rules) -> Self {
        let mut machine = Self::new(cell, Known { rules, ..Known::default() });
        if machine.cell.setup.program.is_some() || machine.cell.setup.agent.is_some() {
            return machine;
        }
        if machine.aside.take().is_some() || matches!(machine.state, State::Preparing | State::Intervening) {
            machine.begin_agent();
        }
        // A simulated user may speak first.
        if machine.aside.take().is_some() {
            machine.agent.open_with(machine.opening(String::new()));
            machine.prepare_generation();
        }
        machine
    }

    /// The first event of an attempt's journal, which binds it to its run.
    pub fn start_event(created: &RunCreated, plan: Digest, attempt: u32, cell: &Cell, known: &Known) -> EpisodeStarted {
        EpisodeStarted {
            format: FORMAT,
            key: created.key,
            run: created.run,
            plan,
            attempt,
            origin: created.origin,
            rules: known.rules.into(),
            rescores: known.unscored.is_some(),
            cell: cell.clone(),
            models: known.models.clone(),
            meanings: known.meanings.clone(),
        }
    }

    /// What its version of the rules does.
    pub fn book(&self) -> &'static dyn Rulebook {
        self.known.rules.book()
    }

    /// What is known by now of the server of the model that generations go to.
    pub fn learned(&self) -> &Learned {
        &self.speaking().learned
    }

    /// The cell.
    pub fn cell(&self) -> &Cell {
        &self.cell
    }

    /// What it knows from outside the cell.
    pub fn known(&self) -> &Known {
        &self.known
    }

    /// The books that the next generation is on: the episode's, or those of an aside.
    pub fn ledger(&self) -> &Ledger {
        self.aside.as_ref().map_or(&self.ledger, |aside| &aside.ledger)
    }

    /// The episode's books, with a generation in flight counted as unsettled.
    pub fn totals(&self) -> Totals {
        let mut totals = self.settled_totals();
        if let State::Generating(generation) = &self.state {
            let usage = match self.ledger().phase() {
                Phase::Judge => &mut totals.judge_usage,
                Phase::User => &mut totals.user_usage,
                _ => &mut totals.usage,
            };
            *usage += generation.reserved.unsettled();
        }
        self.host.iter().for_each(|host| host.add_reserved(&mut totals));
        totals
    }

    /// The same, without a generation in flight.
    pub fn settled_totals(&self) -> Totals {
        let mut ledger = self.ledger.clone();
        self.aside.iter().for_each(|aside| ledger.absorb(&aside.ledger));
        *ledger.totals()
    }

    /// How many requests have been started, further tries included.
    pub fn requests(&self) -> u64 {
        self.counts.requests()
    }

    /// What the replies have said about who wrote them.
    pub fn origins(&self) -> &Origins {
        &self.origins
    }

    /// The same, for the executor, which takes out what it has reacted to.
    pub fn origins_mut(&mut self) -> &mut Origins {
        &mut self.origins
    }

    /// Whether a secret was masked that a model wrote or would have read.
    pub fn has_masked(&self) -> bool {
        self.outbox.has_masked()
    }

    /// What a further attempt would need, if this one has ended as a `scoring_failure` or as `unexplained`.
    pub fn unscored(&self) -> Option<Unscored> {
        Some(Unscored {
            work: self.scorecard.kept_work()?,
            environment: self.environment.clone(),
            scores: self.scorecard.scores().clone(),
            lacks_answer: self.lacks_answer(),
        })
    }

    /// Whether a built-in scorer that has scored the outcome found no answer in it.
    pub fn lacks_answer(&self) -> bool {
        self.scorecard.lacks_answer() || self.known.unscored.as_ref().is_some_and(|earlier| earlier.lacks_answer)
    }

    /// The messages that were new in the latest request.
    pub fn told(&self) -> &[Message] {
        self.speaking().told()
    }

    /// What the episode started with, once it is prepared.
    pub fn environment(&self) -> Option<&EnvironmentReady> {
        self.environment.as_deref()
    }

    /// The agent's system prompt, after any intervention or fork.
    pub fn system(&self) -> &str {
        &self.agent.system
    }

    /// Whether the request that is due has a picture.
    pub fn sends_pictures(&self) -> bool {
        self.speaking().has_pictures()
    }

    /// The pictures that it has so far.
    pub fn gallery(&self) -> &Gallery {
        &self.gallery
    }

    /// The tools that are offered.
    pub fn tools(&self) -> &[Arc<ToolSpec>] {
        self.tools.specs()
    }

    /// The tools whose state the episode depends on, each with the number of its latest call.
    pub fn tool_state(&self) -> impl Iterator<Item = (&ToolSpec, u64)> {
        self.tools.with_state()
    }

    /// The next event to journal.
    pub fn next_event(&mut self) -> Option<Event> {
        self.outbox.pop()
    }

    /// What the machine waits for.
    pub fn effect(&self) -> Effect<'_> {
        let conversation = self.speaking();
        match &self.state {
            State::Preparing | State::Halted => Effect::Prepare,
            State::Hosting => match &self.cell.setup.agent {
                Some(agent) => Effect::Agent { agent, system: &self.agent.system, input: &self.agent.input },
                None => unreachable!("only a set-up with an agent gets here"),
            },
            State::Intervening | State::Running => {
                let setup = &self.cell.setup;
                match (&setup.program, setup.intervention.as_ref().map(|intervention| &intervention.by)) {
                    (Some(program), _) => Effect::Program(program),
                    (_, Some(&Intervener::Command { ref program, timeout_ms })) => {
                        Effect::Intervene { program, timeout_ms }
                    }
                    _ => unreachable!("only a set-up with a program gets here"),
                }
            }
            State::Ready { generation, refusal } => {
                Effect::Ready { model: &conversation.model, reserved: generation.reserved, after: refusal.as_ref() }
            }
            State::Generating(generation) => Effect::Generate(Request {
                cell: &self.cell,
                model: &conversation.model,
                call: self.counts.call(),
                cap: generation.reserved.output_tokens,
                turn: self.ledger().turns(),
                answered: self.counts.answered(&conversation.model.name),
                conversation,
                gallery: &self.gallery,
            }),
            State::Calling { call, .. } => match self.tools.get(&call.name) {
                Some(tool) => Effect::Tool { call: self.counts.call(), tool, arguments: &call.arguments },
                None => Effect::Reset,
            },
            State::Reading(_) => Effect::ReadState,
            State::Saving(_) => Effect::Save,
            State::Scoring(Scoring { work, scorer, .. }) => {
                Effect::Score { scorer: &self.cell.setup.scorers[*scorer], work }
            }
            State::TearingDown { .. } => Effect::Teardown,
            State::Ended(status) => Effect::Ended(*status),
        }
    }

    pub(super) fn unexpected(&self) -> Unexpected {
        let expected = match self.effect() {
            Effect::Prepare => "`environment_ready`, with the cell's workspace, servers and required models",
            Effect::Intervene { .. } => "`intervention_finished`",
            Effect::Program(_) => "`program_finished`",
            Effect::Agent { .. } => "a request, a tool call, the end of one, or `program_finished`",
            Effect::Ready { .. } => "`generation_started`",
            Effect::Generate(_) => "`generation_finished`",
            Effect::Tool { .. } => "`tool_finished`",
            Effect::Reset => "`session_reset`",
            Effect::ReadState => "`state_read`, with each of the cell's state tools and its tests",
            Effect::Save => "`workspace_saved`",
            Effect::Score { scorer, .. } if matches!(scorer.kind, ScorerKind::Command(_)) => "`scorer_finished`",
            Effect::Score { .. } => "`scored`, with one finite value under the scorer's name",
            Effect::Teardown => "`torn_down`",
            Effect::Ended(_) => "no event after `episode_ended`",
        };
        Unexpected { expected }
    }

    pub(super) fn emit(&mut self, event: impl Into<Event>) {
        self.outbox.push(event.into());
    }

    /// The name by which the built-in agent's model knows the tool of this name.
    pub fn offered_name<'a>(&'a self, tool: &'a str) -> &'a str {
        let place =
            self.tools.specs().iter().position(|spec| spec.name == tool).filter(|_| self.cell.setup.agent.is_none());
        place.and_then(|n| self.tools.offered_names().get(n)).map_or(tool, String::as_str)
    }

    /// The name of every tool that the model may call.
    pub(super) fn offered(&self) -> impl Iterator<Item = &str> {
        let restart = self.cell.setup.can_restart().then_some(RESTART_TOOL);
        self.tools.offered_names().iter().map(String::as_str).chain(restart)
    }

    /// The conversation that generations belong to now.
    pub(super) fn speaking(&self) -> &Conversation {
        self.aside.as_ref().map_or(&self.agent.conversation, |aside| &aside.conversation)
    }
}
