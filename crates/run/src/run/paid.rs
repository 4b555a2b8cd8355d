//! The replies that a cell's earlier attempts have paid for.
//!
//! An attempt that can't go on is followed by a new one, from the start. Each request that the new attempt repeats gets
//! the reply that it had, and goes to no server. So that reply is neither bought again nor drawn again.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use sealrun_core::{
    Result,
    episode::Machine,
    event::{Answer, AnswerEnd, Asked, Event, Response},
    journal::{Digest, evidence::Evidence},
    plan::Cell,
    verify::stored_events,
    wire::outside::{Bodies, Ignore},
};

/// A reply to the built-in agent, or to an intervention.
pub struct PaidResponse {
    pub response: Response,
    pub masked: bool,
    /// How much of the episode's time it took.
    pub took: Duration,
}

/// A reply to an outside program.
pub struct PaidAnswer {
    pub answer: Answer,
    /// The episode's clock when it came.
    pub came_at: Duration,
}

/// By request. Replies to the same request are in their order.
#[derive(Default)]
pub struct PaidReplies {
    responses: HashMap<Digest, VecDeque<PaidResponse>>,
    answers: HashMap<Digest, VecDeque<PaidAnswer>>,
    /// The parts of its requests that a known program makes anew each time, such as a session's id.
    ignore: Ignore,
}

impl PaidReplies {
    /// What is left for the attempt of this `number`, which `machine` runs. It may have begun in an earlier start.
    pub fn read(evidence: &Evidence, machine: &Machine, number: u32) -> Result<Self> {
        let mut paid = Self::default();
        if number == 1 || !machine.may_reuse_replies() {
            return Ok(paid);
        }
        let cell = machine.cell();
        for attempt in 1..=number {
            let events = stored_events(evidence, cell.id, attempt)?;
            if attempt == 1 {
                paid.ignore = Ignore::new(&Ignore::rules_for(&events, &[])).unwrap_or_default();
            }
            if matches!(events.first(), Some((_, Event::EpisodeStarted(began))) if asks_alike(&began.cell, cell)) {
                paid.follow(events, attempt == number);
            }
        }
        Ok(paid)
    }

    /// Adds the replies that an earlier attempt bought, or takes out those that the current one has reused.
    fn follow(&mut self, events: Vec<(u64, Event)>, is_current: bool) {
        let mut bodies = Bodies::default();
        let mut requests = HashMap::new();
        let mut clock_ms = 0;
        for (_, event) in events {
            if let Some((call, Asked { method, path, body, .. })) = event.asked() {
                requests.insert(call, self.ignore.key(method, path, &bodies.follow(call, body)));
            }
            let began_ms = clock_ms;
            clock_ms = event.elapsed_ms().unwrap_or(clock_ms);
            let is_new = !is_current && event.settled_body().is_some() && !event.is_reused();
            match event {
                Event::GenerationStarted(started) => drop(requests.insert(started.call, started.request.sha256)),
                Event::GenerationFinished(finished) => {
                    let Some(&request) = requests.get(&finished.call) else { continue };
                    let replies = self.responses.entry(request).or_default();
                    if is_new {
                        let took = Duration::from_millis(clock_ms.saturating_sub(began_ms));
                        replies.push_back(PaidResponse { response: finished.response, masked: finished.masked, took });
                    } else if is_current && finished.reused {
                        replies.pop_front();
                    }
                }
                // An outside program's attempt never goes on in a later start.
                Event::RequestFinished(finished) if is_new && finished.answer.end == AnswerEnd::Whole => {
                    let paid = PaidAnswer { answer: finished.answer, came_at: Duration::from_millis(clock_ms) };
                    let Some(&request) = requests.get(&finished.call) else { continue };
                    self.answers.entry(request).or_default().push_back(paid);
                }
                _ => {}
            }
        }
    }

    /// The next reply to the request with this body that `is_sound` accepts.
    pub fn take_response(
        &mut self,
        body: impl FnOnce() -> Vec<u8>,
        is_sound: impl Fn(&Response) -> bool,
    ) -> Option<PaidResponse> {
        if self.responses.is_empty() {
            return None;
        }
        let replies = self.responses.get_mut(&Digest::of(&body()))?;
        replies.retain(|paid| is_sound(&paid.response));
        replies.pop_front()
    }

    /// The same for an outside program's request.
    pub fn take_answer(
        &mut self,
        (method, path, body): (&str, &str, &[u8]),
        is_sound: impl Fn(&Answer) -> bool,
    ) -> Option<PaidAnswer> {
        if self.answers.is_empty() {
            return None;
        }
        let replies = self.answers.get_mut(&self.ignore.key(method, path, body))?;
        replies.retain(|paid| is_sound(&paid.answer));
        replies.pop_front()
    }
}

/// Whether the same request means the same in both cells, which an amendment may have changed.
fn asks_alike(then: &Cell, now: &Cell) -> bool {
    then.setup.limits == now.setup.limits && then.setup.models().eq(now.setup.models())
}
