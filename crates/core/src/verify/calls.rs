//! A run's requests and replies by their hashes, as a notary has seen them.

use serde::{Deserialize, Serialize};

use crate::{
    episode::{Effect, Machine},
    event::{Answer, AnswerEnd, Event, GenerationFinished, Response},
    journal::{Digest, layout},
    notary::{Place, Replied},
    plan::{Api, CellId},
    wire::{dropped::FORESEEN, outside::Route},
};

/// One request that the journals have.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    pub place: Place,
    /// The event that started it.
    pub seq: u64,
    /// The hash of the body that went out.
    pub request: Digest,
    pub api: Option<Api>,
    /// An outside program made it, and such a program may mean to repeat a request.
    pub is_outside: bool,
    pub got: Got,
    /// The reply has its usage, so the episode went on from it.
    pub is_settled: bool,
}

/// What the journals say came back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Got {
    /// Nothing that counts.
    Nothing,
    Whole(Replied),
    /// It may lack a part, as when the connection ended early, and counts all the same.
    Enough(Replied),
    /// A whole reply, in which a secret was masked.
    Masked,
    /// It was not sent, and has the reply of an earlier attempt.
    Reused(Replied),
    /// It was not sent, since the server would have dropped some of it. That is an outcome.
    HeldBack,
}

impl Call {
    /// The journal that has it.
    pub fn file(&self) -> String {
        match self.place {
            Place::Episode { cell, attempt, .. } => layout::episode(cell, attempt),
            Place::Probe(_) | Place::Check => layout::RUN_JOURNAL.into(),
        }
    }

    /// What two calls share if one may get the other's reply.
    pub fn question(&self) -> (Option<CellId>, Digest) {
        (self.place.cell(), self.request)
    }
}

/// The calls of one attempt, in the order of their places.
pub struct Calls {
    attempt: u32,
    pub all: Vec<Call>,
}

impl Calls {
    pub fn of_attempt(attempt: u32) -> Self {
        Self { attempt, all: Vec::new() }
    }

    /// Takes in the event that `machine` has just made.
    pub fn note(&mut self, seq: u64, event: &Event, machine: &Machine) {
        let place = |call, r#try| Place::Episode { cell: machine.cell().id, attempt: self.attempt, call, r#try };
        let open = |place, request, api, is_outside| Call {
            place,
            seq,
            request,
            api,
            is_outside,
            got: Got::Nothing,
            is_settled: false,
        };
        match (event, machine.effect()) {
            (Event::GenerationStarted(started), Effect::Generate(request)) => {
                // The journal has a stand-in for each picture.
                let has_pictures = machine.gallery().files().next().is_some();
                let hash = if has_pictures { Digest::of(&request.body()) } else { started.request.sha256 };
                self.all.push(open(place(started.call, started.r#try), hash, Some(request.model.api), false));
            }
            (Event::RequestStarted(started), _) => {
                let asked = &started.request;
                let api = Route::of(&asked.method, &asked.path).api();
                self.all.push(open(place(started.call, 1), started.sent.unwrap_or(asked.body.sha256), api, true));
            }
            (Event::GenerationFinished(finished), _) => {
                self.finish(place(finished.call, finished.r#try), of_generation(finished), finished.usage.is_some());
            }
            (Event::RequestFinished(finished), _) => {
                let is_settled = finished.usage.is_some();
                self.finish(place(finished.call, 1), of_answer(&finished.answer, is_settled), is_settled);
            }
            _ => {}
        }
    }

    fn finish(&mut self, place: Place, got: Got, is_settled: bool) {
        if let Some(call) = self.all.iter_mut().rfind(|call| call.place == place) {
            call.got = got;
            call.is_settled = is_settled;
        }
    }
}

fn of_generation(finished: &GenerationFinished) -> Got {
    match &finished.response {
        Response::Http { status, body, .. } if finished.reused => Got::Reused(Replied::of(*status, body.bytes())),
        Response::Http { .. } if finished.masked => Got::Masked,
        Response::Http { status, body, .. } => Got::Whole(Replied::of(*status, body.bytes())),
        Response::WouldDropInput => Got::HeldBack,
        _ => Got::Nothing,
    }
}

fn of_answer(answer: &Answer, is_settled: bool) -> Got {
    let Some(status) = answer.status else { return Got::Nothing };
    let replied = Replied::of(status, answer.body.bytes());
    match answer.end {
        _ if answer.reused => Got::Reused(replied),
        AnswerEnd::Whole if status == 400 && answer.body.text().contains(FORESEEN) => Got::HeldBack,
        AnswerEnd::Whole if answer.masked => Got::Masked,
        AnswerEnd::Whole => Got::Whole(replied),
        // An error can be read as an outcome, whether or not it is whole.
        _ if is_settled || status != 200 => Got::Enough(replied),
        _ => Got::Nothing,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_answer_counts_as_far_as_a_receipt_could_prove_it() {
        let got = |more: Value, is_settled| {
            let mut answer = json!({"end": "whole", "status": 200, "body": FORESEEN});
            more.as_object().unwrap().iter().for_each(|(name, value)| answer[name] = value.clone());
            of_answer(&serde_json::from_str(&answer.to_string()).unwrap(), is_settled)
        };
        let replied = |status| Replied::of(status, FORESEEN.as_bytes());
        for (more, is_settled, expected) in [
            (json!({}), true, Got::Whole(replied(200))),
            (json!({"reused": true}), true, Got::Reused(replied(200))),
            (json!({"masked": true}), true, Got::Masked),
            (json!({"status": 400}), false, Got::HeldBack),
            (json!({"end": "lost"}), false, Got::Nothing),
            (json!({"end": "lost"}), true, Got::Enough(replied(200))),
            (json!({"end": "lost", "status": 500}), false, Got::Enough(replied(500))),
        ] {
            assert_eq!(got(more.clone(), is_settled), expected, "{more}");
        }
    }
}
