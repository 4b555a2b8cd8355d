//! Driving an outside program's episode: its requests come at any time, and many are open at once.
//!
//! One loop keeps the books. It admits all that has come, makes that durable with one sync, and hands it to the loops
//! that forward requests and run tools, which a sync doesn't hold up.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use indexmap::IndexMap;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{
    attempt::Attempt,
    bank::Cover,
    forwarding::{Answered, Forward, forward_all},
    tries::{Envelope, Tries},
};
use crate::{
    awake::Stopwatch,
    process::Finished,
    proxy::{Arrival, Exchange, Foreground, Proxy, ToolRequest},
    tools::Environment,
};
use sealrun_core::{
    Result,
    episode::{Admission, Effect, Input},
    event::{AnswerEnd, Asked, Event, Pause, ProgramResult, Rejection, Reservation, Spend, ToolResult},
    journal::Payload,
    plan::{Api, ToolSpec},
    wire::{Reading, Trouble, outside::Route},
};

/// An answer admits no effect, so it can wait this long for the next request's sync.
const LINGER: Duration = Duration::from_millis(200);
/// How often a request that waits for other episodes' grants looks again.
const GLANCE: Duration = Duration::from_millis(20);
/// Keeps a batch small, since its writer and each reader hold all of it.
const BATCH_BYTES: u64 = 1 << 20;

/// An error inside a 200 body or a stream is no larger than this.
const SMALL_BODY_BYTES: usize = 4 << 10;

type Ran = (ProgramResult, IndexMap<String, Payload>);

/// What has been admitted.
enum Work {
    Forward(Box<Forward>),
    Call(Call),
    /// An answer that needs nothing but its event to be durable.
    Tell(Box<dyn FnOnce() + Send + Sync>),
}

struct Call {
    tool: Arc<ToolSpec>,
    request: ToolRequest,
    time_left: Option<Duration>,
}

enum Done {
    /// An error is a probe that could not be journaled.
    Answer(Result<Box<Answered>>),
    Tool(ToolResult),
}

/// The book-keeping loop's own state.
struct Desk {
    proxy: Proxy,
    /// Each with its earlier tries, if it is sent again.
    requests: VecDeque<(Box<Exchange>, Tries)>,
    calls: VecDeque<ToolRequest>,
    admitted: Vec<Work>,
    forwards: UnboundedSender<Forward>,
    tools: UnboundedSender<Call>,
    /// By model.
    generations: HashMap<String, u64>,
    /// The run has stopped waiting for a server, so the program must end.
    gave_up: bool,
    /// The episode's clock at an instant.
    began: (Stopwatch, Duration),
}

impl Desk {
    fn elapsed_ms(&self) -> u64 {
        (self.began.1 + self.began.0.elapsed()).as_millis() as u64
    }

    fn take(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Request(exchange) => self.requests.push_back((exchange, Tries::default())),
            Arrival::Tool(call) => self.calls.push_back(call),
        }
    }
}

impl Attempt<'_> {
    /// Runs the program to its end, and gives the input that says so.
    pub(super) async fn host(
        &mut self,
        environment: &mut Environment<'_>,
        time_left: Option<Duration>,
    ) -> Result<Input> {
        let session = self.session;
        let cell = self.cell;
        let began = (Stopwatch::start(), self.clock);
        let toolbox = &session.world.toolbox;
        let masker = &session.world.masker;
        let proxy = environment.proxy_socket().await.and_then(|socket| {
            Proxy::start(socket.as_deref(), self.machine.tools(), masker.clone())
                .map_err(|error| format!("the proxy can't listen: {error}"))
        });
        let (proxy, Effect::Agent { agent, system, input }) = (proxy, self.machine.effect()) else {
            unreachable!("it hosts an agent")
        };
        let proxy = match proxy {
            Ok(proxy) => proxy,
            Err(cause) => {
                let result = toolbox.agent_result(Finished::broken(cause), false);
                return Ok(Input::Finished { result, artifacts: IndexMap::new(), elapsed_ms: 0 });
            }
        };
        let program = if let Some(launch) = &session.world.launch {
            proxy.also_accept(&launch.own_keys());
            let command = launch.command.clone();
            let access = proxy.access.clone();
            let reaches = |name: &str| {
                let upstream = session.world.endpoints.get(name).and_then(|it| url::Url::parse(&it.base_url).ok());
                upstream.is_some_and(|url| url.host_str() == Some(&format!("api.{name}.com")))
            };
            let run = Foreground {
                command,
                access,
                limit: time_left,
                aside: session.aside,
                reaches_openai: reaches("openai"),
                reaches_anthropic: reaches("anthropic"),
            }
            .run(masker.clone());
            run.map(|finished| (toolbox.agent_result(finished, true), IndexMap::new())).boxed()
        } else {
            environment.run_agent(agent, [system, input], &proxy.access, time_left)
        };
        let (forwards, to_forward) = unbounded_channel();
        let (tools, to_call) = unbounded_channel();
        let (done, results) = unbounded_channel();
        let desk = Desk {
            proxy,
            requests: Default::default(),
            calls: Default::default(),
            admitted: Default::default(),
            forwards,
            tools,
            generations: HashMap::new(),
            gave_up: false,
            began,
        };
        let helpers = async {
            let hand_over = |answered: Result<Answered>| drop(done.send(Done::Answer(answered.map(Box::new))));
            tokio::join!(forward_all(session, cell, to_forward, hand_over), call_all(environment, to_call, &done));
            std::future::pending().await
        };
        tokio::select! {
            finished = self.keep_books(desk, program, results) => finished,
            never = helpers => never,
        }
    }

    async fn keep_books(
        &mut self,
        mut desk: Desk,
        program: impl Future<Output = Ran> + Unpin,
        mut results: UnboundedReceiver<Done>,
    ) -> Result<Input> {
        let mut program = Some(program);
        let mut ran = None;
        let mut due = None;
        loop {
            let waits = !desk.requests.is_empty() && self.session.bank.is_set();
            let wake = due.into_iter().chain(waits.then(|| Instant::now() + GLANCE)).min();
            tokio::select! {
                biased;
                Some(done) = results.recv() => self.take_done(&mut desk, done).await?,
                Some(arrival) = desk.proxy.arrivals.recv(), if ran.is_none() => desk.take(arrival),
                Some(ended) = async { Some(program.as_mut()?.await) } => ran = Some((ended, desk.elapsed_ms())),
                () = async { tokio::time::sleep_until(wake.unwrap_or_else(Instant::now).into()).await }, if wake.is_some() => {}
            }
            while let Ok(done) = results.try_recv() {
                self.take_done(&mut desk, done).await?;
            }
            while let Ok(arrival) = desk.proxy.arrivals.try_recv() {
                desk.take(arrival);
            }
            if ran.is_none() && (desk.gave_up || !self.admit_all(&mut desk).await?) {
                // A program can't be paused, so its attempt is given up, and the resume makes another.
                ran = Some(((ProgramResult::crashed(), IndexMap::new()), desk.elapsed_ms()));
            }
            if !desk.admitted.is_empty() || due.is_some_and(|due| due <= Instant::now()) {
                self.hand_out(&mut desk).await?;
            }
            due = (self.journal.unsealed_bytes() > 0).then(|| due.unwrap_or_else(|| Instant::now() + LINGER));
            if ran.is_some() {
                program = None;
                desk.proxy.close();
                while let Some((exchange, tries)) = desk.requests.pop_front() {
                    self.admit_request((*exchange, tries), true, &mut desk)?;
                }
            }
            if let Some(((result, artifacts), elapsed_ms)) = ran.take_if(|_| self.machine.in_flight() == (0, false)) {
                self.session.strangers.fetch_add(desk.proxy.strangers(), std::sync::atomic::Ordering::Relaxed);
                return Ok(Input::Finished { result, artifacts, elapsed_ms });
            }
        }
    }

    /// Feeds an input, journals its events, and gives the first of them.
    fn record(&mut self, input: Input) -> Result<Option<Event>> {
        self.feed(input)?;
        let events: Vec<_> = std::iter::from_fn(|| self.machine.next_event()).collect();
        events.iter().for_each(|event| self.journal.push(event.clone()));
        Ok(events.into_iter().next())
    }

    async fn take_done(&mut self, desk: &mut Desk, done: Done) -> Result<()> {
        match done {
            Done::Tool(result) => {
                drop(self.record(Input::Tool { result, state: None, elapsed_ms: desk.elapsed_ms() })?)
            }
            Done::Answer(answered) => self.take_answer(desk, *answered?)?,
        }
        if self.journal.unsealed_bytes() > BATCH_BYTES { self.journal.commit().await } else { Ok(()) }
    }

    fn take_answer(
        &mut self,
        desk: &mut Desk,
        Answered { call, answer, held, reserved, model, mut tries, gave_up }: Answered,
    ) -> Result<()> {
        desk.gave_up |= gave_up;
        let served = self.session.world.models.get(&model);
        let is_live = served.is_some_and(|served| served.endpoint.is_some());
        let status = answer.status.filter(|_| is_live && reserved.input_tokens > 0);
        let refusal = status.filter(|&status| status >= 400 || answer.body.bytes().len() <= SMALL_BODY_BYTES);
        let reading =
            refusal.map(|status| self.machine.book().read(Api::OpenaiChat.into(), status, answer.body.bytes()));
        // Every other episode would fail in the same way.
        if let Some(Reading::Trouble(failure)) = &reading
            && failure.trouble == Trouble::Blocked
        {
            self.session.pauser.pause_for(Pause::Blocked, Some(format!("the model `{model}`: {}", failure.cause)));
        }
        let trouble = match (reading, answer.end) {
            (Some(Reading::Trouble(failure)), _) if answer.outage => Some((Trouble::Lost, failure.cause)),
            (Some(Reading::Trouble(failure)), _) => Some((failure.trouble, failure.cause)),
            (_, AnswerEnd::NotSent) => Some((Trouble::Busy, answer.error.clone())),
            (_, AnswerEnd::Lost) => Some((Trouble::Lost, answer.error.clone())),
            _ => None,
        };
        let trouble = trouble.filter(|(trouble, _)| matches!(trouble, Trouble::Busy | Trouble::Lost));
        let is_told = !gave_up && !answer.reused && (answer.status.is_some() || trouble.is_some());
        if let Some(served) = served.filter(|_| is_told && self.machine.waits_out_outages()) {
            tries.note(served, Envelope::of_answer(&answer), trouble.as_ref());
        }
        let before = self.machine.settled_totals().billed();
        let event = self.record(Input::Answered { call, answer, elapsed_ms: desk.elapsed_ms() })?;
        let spent = Spend::between(before, self.machine.settled_totals().billed());
        served.inspect(|served| served.pace.settle(reserved, spent));
        match (held, event) {
            (Some(held), Some(Event::RequestFinished(finished))) if finished.resent => {
                desk.requests.push_front((held.exchange, tries));
            }
            (Some(held), _) => held.pass_on(),
            (None, _) => {}
        }
        Ok(())
    }

    /// Admits the requests in their order, as far as they fit, and the next tool call. Tells whether the budget allows going on.
    async fn admit_all(&mut self, desk: &mut Desk) -> Result<bool> {
        while let Some((exchange, _)) = desk.requests.front() {
            let abandoned = exchange.replier.has_left();
            let metered =
                self.session.bank.is_set() || self.machine.in_flight().0 > 0 && self.machine.ledger().limits().meter();
            match (metered && !abandoned)
                .then(|| self.machine.admission(&exchange.method, &exchange.path, exchange.body.as_deref()))
            {
                Some(Admission::Wait) => break,
                Some(Admission::Forward(reserved)) => match self.cover(reserved).await? {
                    Cover::Granted => {}
                    Cover::Wait => break,
                    Cover::Spent => return Ok(false),
                },
                _ => {}
            }
            let (exchange, tries) = desk.requests.pop_front().expect("it was just looked at");
            let work = self.admit_request((*exchange, tries), abandoned, desk)?;
            desk.admitted.push(work);
            if self.journal.unsealed_bytes() > BATCH_BYTES {
                self.hand_out(desk).await?;
            }
        }
        while !self.machine.in_flight().1
            && let Some(request) = desk.calls.pop_front()
        {
            let name = request.name.clone();
            let arguments = Some(Payload::new(request.arguments.clone()));
            let event = self.record(Input::ToolAsked { name, arguments })?;
            let tools = self.machine.tools().to_vec();
            let time_left = self
                .machine
                .ledger()
                .limits()
                .time_ms
                .map(|limit| Duration::from_millis(limit.saturating_sub(desk.elapsed_ms())));
            desk.admitted.push(match (event, tools.iter().find(|tool| tool.name == request.name).cloned()) {
                (Some(Event::ToolAdmitted(_)), Some(tool)) => Work::Call(Call { tool, request, time_left }),
                (Some(Event::ToolDenied(denied)), _) => {
                    Work::Tell(Box::new(move || request.deny(denied.reason, &tools)))
                }
                _ => unreachable!("a call is admitted or denied"),
            });
        }
        Ok(true)
    }

    async fn cover(&mut self, reserved: Reservation) -> Result<Cover> {
        let session = self.session;
        let claimant = self.claimant();
        if self.account.covers(&session.bank, claimant.spent + reserved.into()) {
            return Ok(Cover::Granted);
        }
        // A grant must not run ahead of what it says was spent.
        self.journal.commit().await?;
        let is_idle = self.machine.in_flight().0 == 0;
        session.bank.try_cover(&mut self.account, &claimant, reserved.into(), is_idle, &session.journal).await
    }

    fn admit_request(
        &mut self,
        (exchange, tries): (Exchange, Tries),
        abandoned: bool,
        desk: &mut Desk,
    ) -> Result<Work> {
        let elapsed = Duration::from_millis(desk.elapsed_ms());
        let method = exchange.method.clone();
        let path = exchange.path.clone();
        let masked = exchange.masked;
        let body = self.machine.delta(exchange.body.as_deref().unwrap_or_default());
        let oversized = exchange.body.is_none();
        let generates = u64::from(Route::of(&method, &path).api().is_some());
        let mut take_turn = |model: &str| {
            let turns = desk.generations.entry(model.to_owned()).or_default();
            std::mem::replace(turns, *turns + generates)
        };
        let event = self.record(Input::Asked(Box::new(Asked { method, path, body, oversized, abandoned, masked })))?;
        Ok(match (event, self.machine.take_outgoing()) {
            (Some(Event::RequestStarted(started)), Some(sent)) => {
                let turn = take_turn(&sent.model);
                let model = self.machine.model_of(started.role.as_deref());
                let patient_with = self.machine.waits_out_outages().then(|| model.clone());
                let request = (&*exchange.method, &*exchange.path, exchange.body.as_deref().unwrap_or_default());
                let paid = self.paid.take_answer(request, |answer| self.machine.can_reuse_answer(started.call, answer));
                let paid = paid.map(|paid| (paid.answer, paid.came_at.saturating_sub(elapsed)));
                Work::Forward(Box::new(Forward {
                    paid,
                    call: started.call,
                    place: self.place_of(started.call, 1),
                    exchange,
                    sent,
                    reserved: started.reserved,
                    turn,
                    tries,
                    patient_with,
                }))
            }
            (Some(Event::RequestInherited(inherited)), _) => {
                take_turn(&self.cell.setup.model.name);
                Work::Tell(Box::new(move || exchange.replier.repeat(&inherited.answer, 0)))
            }
            (Some(Event::RequestRefused(refused)), _) => {
                // Every other episode would ask for that model too.
                if refused.reason == Rejection::UndeclaredModel {
                    self.session.pauser.pause_for(Pause::Failures, Some(refused.message.clone()));
                }
                Work::Tell(Box::new(move || exchange.replier.refuse(refused.reason, &refused.message)))
            }
            _ => unreachable!("a request is started, inherited or refused"),
        })
    }

    async fn hand_out(&mut self, desk: &mut Desk) -> Result<()> {
        self.journal.commit().await?;
        // The other two loops last as long as this one.
        for work in desk.admitted.drain(..) {
            match work {
                Work::Forward(forward) => drop(desk.forwards.send(*forward)),
                Work::Call(call) => drop(desk.tools.send(call)),
                Work::Tell(tell) => tell(),
            }
        }
        Ok(())
    }
}

async fn call_all(
    environment: &mut Environment<'_>,
    mut admitted: UnboundedReceiver<Call>,
    done: &UnboundedSender<Done>,
) {
    while let Some(Call { tool, request, time_left }) = admitted.recv().await {
        let result = environment.call(&tool, &request.arguments, time_left).await;
        request.answer(&result);
        let _ = done.send(Done::Tool(result));
    }
}
