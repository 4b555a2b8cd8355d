//! Driving one attempt: make the machine's events durable, carry out its effect, feed it the result.

use std::{
    sync::PoisonError,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    bank::{Account, Claimant},
    episode_journal::EpisodeJournal,
    paid::{PaidReplies, PaidResponse},
    session::Session,
    tries::{Envelope, Tries, Turn},
};
use crate::{
    awake::Stopwatch,
    process,
    tools::{Environment, tells_of_full_disk},
};
use sealrun_core::{
    Result,
    episode::{Effect, Input, Machine, Request, ScorerRun, Work, all_tools},
    event::{Event, Pause, Response, Spend, Status, ToolEnd, ToolResult},
    notary::Place,
    plan::{Cell, ScorerKind, ScorerSpec, ToolSpec},
};

/// A scheduler that kills a job's processes one by one has reached them all within this time.
const KILL_SPREAD: Duration = Duration::from_millis(250);
/// A larger body with the status 200 is no gateway's page of errors, and so is not read twice.
const ERROR_BYTES: usize = 64 << 10;

pub struct Attempt<'a> {
    pub session: &'a Session,
    pub cell: &'a Cell,
    number: u32,
    pub account: Account,
    pub machine: Machine,
    pub journal: EpisodeJournal,
    /// The episode's clock, finer than the machine's.
    pub clock: Duration,
    pub tries: Tries,
    /// Which try the latest generation is.
    current_try: u64,
    pub paid: PaidReplies,
    /// The backend's leave to send the next request.
    pub turn: Option<Turn<'a>>,
    /// The cause of a failure.
    pub failure: Option<String>,
}

impl<'a> Attempt<'a> {
    pub fn new(
        session: &'a Session,
        cell: &'a Cell,
        number: u32,
        mut machine: Machine,
        journal: EpisodeJournal,
    ) -> Self {
        // What an earlier start met must not pause this one.
        machine.origins_mut().forget_unexpected_ids();
        let clock = Duration::from_millis(machine.totals().elapsed_ms);
        let account = Account::new(machine.totals().billed().into());
        Self {
            session,
            cell,
            number,
            account,
            machine,
            journal,
            clock,
            tries: Tries::default(),
            current_try: 0,
            paid: PaidReplies::default(),
            turn: None,
            failure: None,
        }
    }

    /// Runs until the episode ends, or returns `None` when the run pauses. Either way, every
    /// event is durable.
    pub async fn drive(&mut self) -> Result<Option<Status>> {
        let mut environment = Environment::new(&self.session.world.toolbox, self.cell, self.number);
        let ended = self.follow(&mut environment).await;
        // A further attempt may score its workspace, and the evidence doesn't have all of that.
        let saved = self.machine.unscored().and_then(|left| left.work.workspace.clone());
        let is_needed = saved.is_some_and(|saved| saved.omitted + saved.ignored > 0 || saved.masked);
        if matches!(ended, Ok(Some(_))) && !is_needed {
            environment.close().await
        } else {
            environment.pause().await
        }
        ended
    }

    async fn follow(&mut self, environment: &mut Environment<'_>) -> Result<Option<Status>> {
        let session = self.session;
        let cell = self.cell;
        match session.world.toolbox.mind_host(cell, Box::pin(environment.take_up(&self.machine)), |_| false).await {
            Ok(true) => {}
            Ok(false) if self.machine.can_be_interrupted() => self.feed(Input::Interrupt)?,
            Ok(false) => self.feed(self.broken("the run stopped before the program's work was saved".into()))?,
            Err(cause) => {
                session.pauser.pause_for(Pause::Host, Some(cause));
                return self.stop().await;
            }
        }
        loop {
            self.journal_events();
            match self.machine.effect() {
                Effect::Ready { .. } => match self.news() {
                    Some(news) => self.feed(news)?,
                    None if self.may_proceed().await? => self.feed(Input::Proceed)?,
                    None => return self.stop().await,
                },
                Effect::Ended(status) => return self.journal.commit().await.map(|()| Some(status)),
                _ => {
                    self.journal.commit().await?;
                    if let Err(cause) = self.step(environment).await? {
                        // The journal ends as a crash would have left it, and the resume does the step again.
                        session.pauser.pause_for(Pause::Host, Some(cause));
                        return self.stop().await;
                    }
                }
            }
        }
    }

    fn journal_events(&mut self) {
        while let Some(event) = self.machine.next_event() {
            self.observe(&event);
            self.journal.push(event);
        }
    }

    /// Leaves the attempt open.
    async fn stop(&mut self) -> Result<Option<Status>> {
        self.journal_events();
        self.journal.commit().await?;
        let claimant = self.claimant();
        self.session.bank.give_back(&mut self.account, &claimant, &self.session.journal).await.map(|()| None)
    }

    /// Carries out the machine's effect, and feeds it the result. The inner error is trouble of the host's, which has
    /// spoiled that result.
    async fn step(&mut self, environment: &mut Environment<'_>) -> Result<Result<(), String>> {
        let session = self.session;
        let cell = self.cell;
        let began = Stopwatch::start();
        let before = self.clock;
        let stopped_children = process::stopped_children();
        let mut now = before;
        let elapsed_ms = || {
            now = before + began.elapsed();
            now.as_millis() as u64
        };
        let (input, sent_to) = match self.machine.effect() {
            Effect::Generate(request) => {
                let served = &session.world.models[&request.model.name];
                match self.paid.take_response(|| request.journaled_body(), |response| self.machine.can_reuse(response))
                {
                    // The reply takes the time that it took then, so that `seconds` allows no more than before.
                    Some(PaidResponse { response, masked, took }) => (
                        Input::Reused { response, masked, elapsed_ms: (before + took).as_millis() as u64 },
                        Some(served),
                    ),
                    None => (self.generate(request, elapsed_ms).await?, Some(served)),
                }
            }
            // No score depends on the teardown.
            Effect::Teardown => (Input::TornDown(environment.tear_down().await), None),
            Effect::Score { scorer, work } if !matches!(scorer.kind, ScorerKind::Command(_)) => {
                (self.score(environment, scorer, work).await, None)
            }
            _ => {
                let work = Box::pin(self.work(environment, elapsed_ms));
                match session.world.toolbox.mind_host(cell, work, |done| done.as_ref().is_ok_and(lacks_space)).await {
                    Ok(input) => (input?, None),
                    Err(cause) => return Ok(Err(cause)),
                }
            }
        };
        if sent_to.is_none() && self.was_stopped_with_run(&input, stopped_children).await {
            return Ok(Err("a program was stopped along with the run".into()));
        }
        if session.preemptible && (may_be_a_kill(&input) || may_hide_a_kill(&input)) {
            tokio::time::sleep(KILL_SPREAD).await;
        }
        let envelope = match &input {
            Input::Response { response, .. } | Input::Outage { response, .. } => Some(Envelope::of(response)),
            _ => None,
        };
        self.feed(input)?;
        if let Some((served, envelope)) = sent_to.zip(envelope) {
            let after = if let Effect::Ready { after, .. } = self.machine.effect() { after } else { None };
            self.tries.note(served, envelope, after);
        }
        // The machine doesn't count a try that was refused or lost.
        if self.machine.totals().elapsed_ms == now.as_millis() as u64 {
            self.clock = now;
        }
        // A fork goes on with its source's clock.
        self.clock = self.clock.max(Duration::from_millis(self.machine.totals().elapsed_ms));
        Ok(Ok(()))
    }

    /// Whether the signal that pauses the run may have reached this step's program too, as one from systemd or Slurm does.
    /// `stopped_children` is their count when the step began.
    async fn was_stopped_with_run(&self, input: &Input, stopped_children: u64) -> bool {
        let pauser = &self.session.pauser;
        // A scorer can always be run again, so one that handles the signal and exits with an error counts too.
        let is_scoring = matches!(input, Input::Ran(_));
        if process::stopped_children() > stopped_children && (is_scoring || may_be_a_kill(input)) {
            return tokio::time::timeout(KILL_SPREAD, pauser.asked()).await.is_ok();
        }
        is_scoring && may_be_a_kill(input) && matches!(pauser.reason(), Some((Pause::Signal, _)))
    }

    pub fn place_of(&self, call: u64, r#try: u64) -> Place {
        Place::Episode { cell: self.cell.id, attempt: self.number, call, r#try }
    }

    fn time_left(&self) -> Option<Duration> {
        self.machine.ledger().time_left_ms().map(Duration::from_millis)
    }

    async fn generate(&self, request: Request<'_>, mut elapsed_ms: impl FnMut() -> u64) -> Result<Input> {
        let session = self.session;
        let model = request.model;
        let sent = Instant::now();
        let (response, masked) =
            session.generate(request, self.place_of(request.call, self.current_try), self.time_left()).await;
        let elapsed_ms = elapsed_ms();
        let is_large =
            matches!(&response, Response::Http { status: 200, body, .. } if body.bytes().len() > ERROR_BYTES);
        if !is_large && self.machine.may_be_outage(&response) && session.is_outage(model, sent).await? {
            return Ok(Input::Outage { response, masked });
        }
        Ok(Input::Response { response, masked, elapsed_ms })
    }

    /// Carries out an effect that uses the host's programs or its disk.
    async fn work(&mut self, environment: &mut Environment<'_>, mut elapsed_ms: impl FnMut() -> u64) -> Result<Input> {
        let time_left = self.time_left();
        Ok(match self.machine.effect() {
            Effect::Prepare => Box::pin(self.prepare(environment)).await,
            Effect::Intervene { program, timeout_ms } => {
                let result = environment.intervene(program, Duration::from_millis(timeout_ms), time_left).await;
                Input::Finished { result, artifacts: Default::default(), elapsed_ms: elapsed_ms() }
            }
            Effect::Program(program) => {
                let (result, artifacts) = environment.run_program(program).await;
                Input::Finished { result, artifacts, elapsed_ms: elapsed_ms() }
            }
            Effect::Agent { .. } => Box::pin(self.host(environment, time_left)).await?,
            Effect::Tool { call, tool, arguments } => {
                let began = Stopwatch::start();
                let result = environment.call(tool, arguments, time_left).await;
                let elapsed_ms = elapsed_ms();
                let limit = Duration::from_millis(tool.timeout_ms).min(time_left.unwrap_or(Duration::MAX));
                if began.slept_past(limit) && self.undo_call(environment, tool).await {
                    return Ok(Input::Tool { result: ToolResult::new(ToolEnd::Crashed, ""), state: None, elapsed_ms });
                }
                let state = if tool.stateless { None } else { environment.note_state(call, &self.machine).await };
                Input::Tool { result, state, elapsed_ms }
            }
            Effect::Reset => match environment.reset().await {
                Ok([before, after]) => Input::Reset { before, after, elapsed_ms: elapsed_ms() },
                Err(result) => Input::Tool { result, state: None, elapsed_ms: elapsed_ms() },
            },
            Effect::ReadState => match Box::pin(environment.read_state()).await {
                Ok(read) => Input::StateRead(Box::new(read)),
                Err(cause) => self.broken(cause),
            },
            Effect::Save => environment.save().await.map_or_else(|cause| self.broken(cause), Input::Saved),
            Effect::Score { scorer, work } => self.score(environment, scorer, work).await,
            Effect::Ready { .. } | Effect::Generate(_) | Effect::Teardown | Effect::Ended(_) => {
                unreachable!("these don't depend on the host")
            }
        })
    }

    /// Takes back what the current call did, and tells whether it could.
    async fn undo_call(&self, environment: &mut Environment<'_>, tool: &ToolSpec) -> bool {
        let can_repeat = self.machine.book().conduct().outlasts_trouble && self.machine.can_rebuild();
        tool.stateless || (can_repeat && Box::pin(environment.rebuild_or_keep(self.machine.trail())).await)
    }

    pub fn feed(&mut self, input: Input) -> Result<()> {
        let before = self.machine.settled_totals().billed();
        let answers = matches!(input, Input::Response { .. } | Input::Outage { .. } | Input::Reused { .. });
        self.machine.feed(input)?;
        let after = self.machine.settled_totals().billed();
        if let Some(turn) = self.turn.take_if(|_| answers) {
            turn.served.pace.settle(turn.reserved, Spend::between(before, after));
        }
        if let Some((model, id)) = self.machine.origins_mut().take_unexpected_id() {
            let cause = format!("the model `{model}` now answers as `{id}`");
            self.session.pauser.pause_for(Pause::ModelChanged, Some(cause));
            self.session.tally.lock().unwrap_or_else(PoisonError::into_inner).other_models.insert((model, id));
        }
        if after != before {
            self.session.meter.update(|progress| progress.usage += Spend::between(before, after));
        }
        Ok(())
    }

    pub fn claimant(&self) -> Claimant {
        Claimant {
            cell: self.cell.id,
            attempt: self.number,
            requests: self.machine.requests(),
            spent: self.machine.totals().billed().into(),
        }
    }

    async fn prepare(&self, environment: &mut Environment<'_>) -> Input {
        let mut ready = match environment.prepare().await {
            Ok(ready) => ready,
            Err(cause) => return self.broken(cause),
        };
        if let Some(prefix) = self.machine.known().prefix.as_ref().filter(|_| self.cell.setup.agent.is_none()) {
            match environment
                .redo(&all_tools(self.cell, &ready).unwrap_or_default(), prefix, prefix.earlier_calls())
                .await
            {
                Ok(tree) => ready.rebuilt = tree,
                Err(cause) => return self.broken(cause),
            }
        }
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

    async fn score(&self, environment: &mut Environment<'_>, scorer: &ScorerSpec, work: &Work) -> Input {
        while let ScorerKind::Command(command) = &scorer.kind {
            let began = Stopwatch::start();
            let run = Box::pin(environment.score(&scorer.name, command, work)).await;
            if !began.slept_past(Duration::from_millis(command.timeout_ms)) {
                return Input::Ran(run);
            }
        }
        let target = self.session.targets.get(self.cell.task.target).unwrap_or(&Value::Null);
        let input = match self.machine.built_in_score(scorer, work) {
            Some(value) => Input::score(&scorer.name, value.map_err(str::to_owned)),
            None => {
                let supplied = &*self.session.world.scorers[&scorer.name];
                let scores = super::scorer::score(supplied, scorer, self.cell, work, target).await;
                scores.map_or_else(|error| Input::ScoringFailed { error, masked: false }, Input::Score)
            }
        };
        match input {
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
                self.current_try = event.r#try;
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

fn may_be_a_kill(input: &Input) -> bool {
    match input {
        Input::Tool { result, .. } | Input::TornDown(result) => result.end != ToolEnd::Ok,
        Input::Finished { result, .. } => result.end != ToolEnd::Ok,
        Input::Ran(run) => run.result.end != ToolEnd::Ok,
        Input::StateRead(read) => {
            let ends =
                read.tools.values().map(|result| result.end).chain(read.tests.iter().map(|tests| tests.result.end));
            { ends }.any(|end| end != ToolEnd::Ok)
        }
        Input::Broken { .. } | Input::Response { response: Response::Lost { .. }, .. } => true,
        _ => false,
    }
}

/// A program that succeeds may still have lost a child to the scheduler, as `make | tail` does.
fn may_hide_a_kill(input: &Input) -> bool {
    match input {
        Input::Tool { .. } | Input::Finished { .. } | Input::Ran(_) | Input::StateRead(_) => true,
        Input::Prepared(ready) => ready.setup.is_some() || ready.observed.is_some(),
        _ => false,
    }
}

/// Whether a program or a file operation says that the disk is full.
fn lacks_space(input: &Input) -> bool {
    match input {
        Input::Tool { result, .. } => tells_of_full_disk(result.output.bytes()),
        Input::Finished { result, .. } | Input::Ran(ScorerRun { result, .. }) => {
            tells_of_full_disk(result.stdout.bytes()) || tells_of_full_disk(result.stderr.bytes())
        }
        Input::Broken { error, .. } => tells_of_full_disk(error.as_bytes()),
        _ => false,
    }
}
