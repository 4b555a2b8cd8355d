//! Driving one attempt: make the machine's events durable, carry out its effect, feed it the result.

use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::SemaphorePermit;

use super::{backoff::Backoff, episode_journal::EpisodeJournal, schedule::Session};
use crate::{
    Result,
    episode::{Effect, Input, Machine, Work},
    event::{Event, Spend, Status},
    plan::{Cell, ScorerKind, ScorerSpec},
    score,
    tools::Environment,
};

pub struct Attempt<'a> {
    session: &'a Session,
    cell: &'a Cell,
    pub machine: Machine,
    pub journal: EpisodeJournal,
    /// The episode's clock, finer than the machine's.
    clock: Duration,
    /// The waits for the current generation. `None` until this program has tried it.
    backoff: Option<Backoff>,
    /// The backend's leave to send the next request.
    turn: Option<SemaphorePermit<'a>>,
    /// The cause of a failure.
    pub failure: Option<String>,
}

impl<'a> Attempt<'a> {
    pub fn new(session: &'a Session, cell: &'a Cell, machine: Machine, journal: EpisodeJournal) -> Self {
        let clock = Duration::from_millis(machine.totals().elapsed_ms);
        Self { session, cell, machine, journal, clock, backoff: None, turn: None, failure: None }
    }

    /// Runs attempt `number` until it ends, or returns `None` when the run pauses. Either way, every
    /// event is durable.
    pub async fn drive(&mut self, number: u32) -> Result<Option<Status>> {
        let mut environment = Environment::new(&self.session.world.toolbox, self.cell, number);
        if !environment.take_up(self.machine.environment(), self.machine.tool_state()) {
            self.feed(Input::Interrupt)?;
        }
        let ended = self.follow(&mut environment).await;
        if matches!(ended, Ok(Some(_))) {
            environment.close().await
        } else {
            environment.pause().await
        }
        ended
    }

    async fn follow(&mut self, environment: &mut Environment<'_>) -> Result<Option<Status>> {
        loop {
            while let Some(event) = self.machine.next_event() {
                self.observe(&event);
                self.journal.push(event);
            }
            if matches!(self.machine.effect(), Effect::Ready { .. }) {
                if !self.may_proceed().await? {
                    return self.journal.commit().await.map(|()| None);
                }
                self.feed(Input::Proceed)?;
                continue;
            }
            self.journal.commit().await?;
            let (session, began, before) = (self.session, Instant::now(), self.clock);
            let time_left = self.machine.ledger().time_left_ms().map(Duration::from_millis);
            let mut now = before;
            let mut elapsed_ms = || {
                now = before + began.elapsed();
                now.as_millis() as u64
            };
            let input = match self.machine.effect() {
                Effect::Prepare => self.prepare(environment).await,
                Effect::Generate(request) => {
                    let (response, masked) = session.generate(request, time_left).await;
                    self.turn = None;
                    self.backoff.get_or_insert_default().heed(&response);
                    Input::Response { response, masked, elapsed_ms: elapsed_ms() }
                }
                Effect::Tool { call, tool, arguments } => Input::Tool {
                    result: environment.call(call, tool, arguments, time_left).await,
                    elapsed_ms: elapsed_ms(),
                },
                Effect::Reset => match environment.reset().await {
                    Ok([before, after]) => Input::Reset { before, after, elapsed_ms: elapsed_ms() },
                    Err(result) => Input::Tool { result, elapsed_ms: elapsed_ms() },
                },
                Effect::Save => environment.save().await.map_or_else(|cause| self.broken(cause), Input::Saved),
                Effect::Score { scorer, work } => self.score(environment, scorer, work).await,
                Effect::Teardown => Input::TornDown(environment.tear_down().await),
                Effect::Ended(status) => return Ok(Some(status)),
                Effect::Ready { .. } => continue,
            };
            self.feed(input)?;
            // The machine doesn't count a try that was refused or lost.
            if self.machine.totals().elapsed_ms == now.as_millis() as u64 {
                self.clock = now;
            }
        }
    }

    fn feed(&mut self, input: Input) -> Result<()> {
        let before = self.machine.settled_totals().billed();
        self.machine.feed(input)?;
        let after = self.machine.settled_totals().billed();
        if after != before {
            self.session.meter.update(|progress| progress.usage += Spend::between(before, after));
        }
        Ok(())
    }

    /// Waits out the trouble of the try before, if any, and tells whether the generation may start.
    async fn may_proceed(&mut self) -> Result<bool> {
        let Effect::Ready { model, after, .. } = self.machine.effect() else { return Ok(true) };
        // Stopping could lose what the tools have done, so such an episode runs to its end.
        let stops = || self.session.pauser.reason().is_some() && self.machine.tool_state().next().is_none();
        match (after, &mut self.backoff) {
            (Some(after), Some(backoff)) => {
                self.journal.commit().await?;
                if !self.session.wait_out(&model.name, after, backoff).await {
                    return Ok(false);
                }
            }
            _ => self.backoff = None,
        }
        let served = &self.session.world.models[&model.name];
        if served.gate.is_some() && !stops() {
            // The wait may be long, and what has been paid for must not wait with it.
            self.journal.commit().await?;
        }
        if !stops() {
            self.turn = served.turn().await;
        }
        Ok(!stops())
    }

    async fn prepare(&self, environment: &mut Environment<'_>) -> Input {
        let mut ready = match environment.prepare().await {
            Ok(ready) => ready,
            Err(cause) => return self.broken(cause),
        };
        for model in self.cell.setup.models().filter(|model| model.require.any()) {
            let id = self.session.identities.get(&model.name).and_then(|first| first.model.clone());
            ready.models.insert(model.name.clone(), self.session.describe(model, id).await);
        }
        Input::Prepared(Box::new(ready))
    }

    fn broken(&self, cause: String) -> Input {
        let (error, masked) = self.session.world.toolbox.tidy(cause);
        Input::Broken { error, masked }
    }

    async fn score(&self, environment: &Environment<'_>, scorer: &ScorerSpec, work: &Work) -> Input {
        if let ScorerKind::Command(command) = &scorer.kind {
            return Input::Ran(environment.score(command, work).await);
        }
        let (answer, target) =
            (work.answer.text(), self.session.targets.get(self.cell.task.target).unwrap_or(&Value::Null));
        let value = match score::score(&scorer.kind, &answer, target) {
            Some(value) => value.map_err(str::to_owned),
            None => self.session.world.scorers[&scorer.name].score(self.cell, &answer, target).await,
        };
        match Input::score(&scorer.name, value) {
            Input::ScoringFailed { error, .. } => {
                let (error, masked) = self.session.world.toolbox.tidy(error);
                Input::ScoringFailed { error, masked }
            }
            scored => scored,
        }
    }

    fn observe(&mut self, event: &Event) {
        match event {
            Event::GenerationStarted(event) => {
                tracing::debug!(call = event.call, cap = event.reserved.output_tokens, "generating");
            }
            Event::GenerationFinished(event) => {
                let output_tokens = event.usage.map(|usage| usage.output_tokens);
                tracing::debug!(call = event.call, output_tokens, "{}", event.settlement);
            }
            Event::ToolAdmitted(event) => tracing::debug!(call = event.call, tool = event.name, "calling"),
            Event::ToolDenied(event) => {
                tracing::debug!(call = event.call, tool = event.name, reason = %event.reason, "denied");
            }
            Event::EpisodeEnded(event) if !event.status.is_scored() => self.failure = Some(event.reason.clone()),
            other => tracing::trace!("{}", other.kind()),
        }
    }
}
