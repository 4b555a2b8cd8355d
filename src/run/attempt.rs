//! Driving one attempt: make the machine's events durable, carry out its effect, feed it the result.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    backoff::{self, Backoff},
    episode_journal::EpisodeJournal,
    schedule::Session,
};
use crate::{
    Result,
    backend::MAX_REPLY_BYTES,
    episode::{Effect, Input, Machine, Request},
    event::{Event, Pause, Response, Spend, Status},
    journal::Payload,
    plan::{Cell, ScorerSpec},
    score, text,
    tools::Episode,
    wire::Trouble,
};

/// The longest error text from a backend or a scorer that is kept.
const MAX_ERROR_CHARS: usize = 2000;

pub struct Attempt<'a> {
    session: &'a Session,
    number: u32,
    pub machine: Machine,
    pub journal: EpisodeJournal,
    /// The episode's clock, finer than the machine's.
    clock: Duration,
    /// The waits for the current generation. `None` until this program has tried it.
    backoff: Option<Backoff>,
    /// The cause of a failure.
    pub failure: Option<String>,
}

impl<'a> Attempt<'a> {
    pub fn new(session: &'a Session, number: u32, machine: Machine, journal: EpisodeJournal) -> Self {
        let clock = Duration::from_millis(machine.ledger().totals().elapsed_ms);
        Self { session, number, machine, journal, clock, backoff: None, failure: None }
    }

    /// Runs until the episode ends, or returns `None` when the run pauses. Either way, every event
    /// is durable.
    pub async fn drive(&mut self) -> Result<Option<Status>> {
        loop {
            while let Some(event) = self.machine.next_event() {
                self.observe(&event);
                self.journal.push(event);
            }
            if let Effect::Ready { after, .. } = self.machine.effect() {
                if !self.may_proceed(after.cloned()).await? {
                    return self.journal.commit().await.map(|()| None);
                }
                self.feed(Input::Proceed)?;
                continue;
            }
            self.journal.commit().await?;
            let (session, cell, began) = (self.session, self.machine.cell(), Instant::now());
            let episode = Episode { cell, attempt: self.number };
            let time_left = self.machine.ledger().time_left_ms().map(Duration::from_millis);
            let clock = || self.clock + began.elapsed();
            let (input, now) = match self.machine.effect() {
                Effect::Generate(request) => {
                    let (response, masked) = session.generate(request, time_left).await;
                    let (now, backoff) = (clock(), self.backoff.get_or_insert_default());
                    if let Response::Http { retry_after_ms, .. } = response {
                        backoff.asked = retry_after_ms.map(Duration::from_millis);
                    }
                    (Input::Response { response, masked, elapsed_ms: now.as_millis() as u64 }, now)
                }
                Effect::Tool { tool, arguments } => {
                    let (result, now) =
                        (session.world.toolbox.call(episode, tool, arguments, time_left).await, clock());
                    (Input::Tool { result, elapsed_ms: now.as_millis() as u64 }, now)
                }
                Effect::Reset => {
                    let (result, now) = (session.world.toolbox.reset(episode).await, clock());
                    let elapsed_ms = now.as_millis() as u64;
                    (
                        result
                            .map_or_else(|result| Input::Tool { result, elapsed_ms }, |()| Input::Reset { elapsed_ms }),
                        now,
                    )
                }
                Effect::Score { scorer, answer } => (session.score(cell, scorer, &answer.text()).await, self.clock),
                Effect::Ended(status) => return Ok(Some(status)),
                Effect::Ready { .. } => continue,
            };
            self.feed(input)?;
            // The machine doesn't count a try that was refused or lost.
            if self.machine.ledger().totals().elapsed_ms == now.as_millis() as u64 {
                self.clock = now;
            }
        }
    }

    pub fn feed(&mut self, input: Input) -> Result<()> {
        let before = self.machine.ledger().totals().usage;
        self.machine.feed(input)?;
        let after = self.machine.ledger().totals().usage;
        if after != before {
            self.session.meter.update(|progress| progress.usage += Spend::between(before, after));
        }
        Ok(())
    }

    /// Waits out the trouble of the try before, if any, and tells whether the generation may start.
    async fn may_proceed(&mut self, after: Option<(Trouble, String)>) -> Result<bool> {
        let pauser = &self.session.pauser;
        let (Some((trouble, cause)), Some(backoff)) = (after, &mut self.backoff) else {
            self.backoff = None;
            // Stopping would lose what the tools have done, so such an episode runs to its end.
            return Ok(pauser.reason().is_none() || self.machine.has_tool_state());
        };
        self.journal.commit().await?;
        let name = &self.machine.cell().setup.model.name;
        let served = &self.session.world.models[name];
        let mut patience =
            served.endpoint.as_ref().map_or(backoff::PATIENCE, |endpoint| Duration::from_millis(endpoint.patience_ms));
        if !served.reached.load(Ordering::Relaxed) {
            patience = patience.min(backoff::PATIENCE_UNREACHED);
        }
        let wait = backoff.next(trouble, patience).filter(|_| trouble != Trouble::Blocked);
        let Some(wait) = wait else {
            let address =
                served.endpoint.as_ref().map(|endpoint| format!(" at {}", endpoint.base_url)).unwrap_or_default();
            let reason = if trouble == Trouble::Blocked { Pause::Blocked } else { Pause::Unavailable };
            pauser.pause_for(reason, Some(format!("the model `{name}`{address}: {cause}")));
            return Ok(false);
        };
        tracing::info!(cause, wait_ms = wait.as_millis() as u64, "trying again");
        Ok(tokio::time::timeout(wait, pauser.asked()).await.is_err())
    }

    fn observe(&mut self, event: &Event) {
        match event {
            Event::GenerationStarted(event) => {
                tracing::debug!(call = event.call, cap = event.reserved.output_tokens, "generating")
            }
            Event::GenerationFinished(event) => {
                tracing::debug!(
                    call = event.call,
                    output_tokens = event.usage.map(|usage| usage.output_tokens),
                    "{}",
                    event.settlement
                );
            }
            Event::ToolAdmitted(event) => tracing::debug!(call = event.call, tool = event.name, "calling"),
            Event::ToolDenied(event) => {
                tracing::debug!(call = event.call, tool = event.name, reason = %event.reason, "denied")
            }
            Event::EpisodeEnded(event) if !event.status.is_scored() => self.failure = Some(event.reason.clone()),
            other => tracing::trace!("{}", other.kind()),
        }
    }
}

impl Session {
    /// One try, with its secrets masked, and whether it had any.
    async fn generate(&self, request: Request<'_>, time_left: Option<Duration>) -> (Response, bool) {
        let served = &self.world.models[&request.cell.setup.model.name];
        let Ok(mut response) =
            tokio::time::timeout(time_left.unwrap_or(Duration::MAX), served.backend.generate(request)).await
        else {
            // Closing a connection doesn't prove that the server stopped.
            return (Response::Cancelled { confirmed: false }, false);
        };
        served.reached.fetch_or(!matches!(response, Response::NotSent { .. }), Ordering::Relaxed);
        let masked = match &mut response {
            Response::Http { body, .. } if body.bytes().len() > MAX_REPLY_BYTES => {
                return (Response::Lost { error: "the reply is larger than 16 MiB".into() }, false);
            }
            Response::Http { body, .. } if self.world.masker.find(body.bytes()).is_none() => false,
            Response::Http { body, .. } => {
                let mut bytes = body.bytes().to_vec();
                self.world.masker.mask(&mut bytes);
                *body = Payload::new(bytes);
                true
            }
            Response::NotSent { error } | Response::Rejected { error } | Response::Lost { error } => self.tidy(error),
            Response::Cancelled { .. } | Response::Crashed => {
                return (Response::Lost { error: "the backend gave up".into() }, false);
            }
        };
        (response, masked)
    }

    async fn score(&self, cell: &Cell, scorer: &ScorerSpec, answer: &str) -> Input {
        let target = self.targets.get(cell.task.target).unwrap_or(&Value::Null);
        let value = match score::score(&scorer.kind, answer, target) {
            Some(value) => value.map_err(str::to_owned),
            None => self.world.scorers[&scorer.name].score(cell, answer, target).await,
        };
        match Input::score(&scorer.name, value) {
            Input::ScoringFailed { mut error, .. } => Input::ScoringFailed { masked: self.tidy(&mut error), error },
            scored => scored,
        }
    }

    /// Masks and shortens an error, and tells whether it held a secret.
    fn tidy(&self, error: &mut String) -> bool {
        let masked = self.world.masker.mask_text(error);
        *error = text::shorten(error, MAX_ERROR_CHARS).into_owned();
        masked
    }
}
