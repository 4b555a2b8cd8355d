//! Rules version 1, as it was released. Stored runs are checked with this code, so what it does must never change, not
//! even where it is wrong. `tests/it/frozen.rs` pins it, and `verify::errata` names the cells that its faults touch.

mod anthropic;
mod choice;
mod error;
mod messages;
mod number;
mod openai_chat;
mod openai_responses;
mod outside;
mod parts;
mod score;
mod stream;
mod wire;

use serde_json::Value;

use super::{Conduct, Rulebook};
use crate::{
    event::{Extracted, Usage},
    json::{self, RawJson},
    plan::{Api, Judge, Message, Model, ScorerKind, ScorerSpec},
    score::{Submission, verdict::Scores},
    wire::{
        Offer, Reader, Reading, Tail,
        outside::{Demand, Route, Said},
    },
};

pub struct Version1;

impl Rulebook for Version1 {
    fn conduct(&self) -> Conduct {
        Conduct {
            learns_from_servers: false,
            tells_models_apart: false,
            lets_programs_recover: false,
            heeds_programs_stop_reasons: false,
            outlasts_trouble: false,
            takes_pictures: false,
            varies_seeds: false,
        }
    }

    fn write_head(&self, out: &mut Vec<u8>, model: &Model, system: &str, tools: &[Offer]) {
        wire::write_head(out, model, system, tools);
    }

    fn write_messages(&self, out: &mut Vec<u8>, api: Api, first: bool, messages: &[Message]) {
        wire::write_messages(out, api, first, messages);
    }

    fn write_tail(&self, out: &mut Vec<u8>, model: &Model, tail: &Tail) {
        wire::write_tail(out, model, tail);
    }

    fn offered_names(&self, names: &[&str]) -> Vec<String> {
        names.iter().map(|&name| name.to_owned()).collect()
    }

    fn read(&self, reader: Reader, status: u16, body: &[u8]) -> Reading {
        wire::read(reader.api, status, body)
    }

    fn answer_text(&self, answer: &RawJson) -> String {
        json::plain(&answer.value())
    }

    fn score(&self, kind: &ScorerKind, submission: Submission, target: &Value) -> Option<Result<f64, &'static str>> {
        score::score(kind, submission.text, target)
    }

    fn extract(&self, _: &ScorerKind, _: Submission) -> Option<Extracted> {
        None
    }

    fn verdict(&self, spec: &ScorerSpec, judge: &Judge, reply: &str) -> Result<Scores, String> {
        score::of_judge(spec, judge, reply)
    }

    fn route(&self, method: &str, path: &str) -> Route {
        outside::route(method, path)
    }

    fn open_ended(&self, demand: &Demand) -> Option<&'static str> {
        outside::open_ended(demand)
    }

    fn conversation(&self, body: Value) -> Vec<Said> {
        messages::conversation(&body)
    }

    fn usage_of(&self, route: Route, body: &[u8]) -> Option<Usage> {
        outside::usage_of(route, body)
    }
}
