//! The rules of new runs.

use serde_json::Value;

use super::{Conduct, Rulebook};
use crate::{
    event::{Extracted, Usage},
    json::RawJson,
    plan::{Api, Judge, Message, Model, ScorerKind, ScorerSpec},
    score::{self, Submission, verdict::Scores},
    wire::{
        self, Offer, Reader, Reading, Tail,
        outside::{self, Demand, Route, Said},
    },
};

pub struct Current;

impl Rulebook for Current {
    fn conduct(&self) -> Conduct {
        Conduct {
            learns_from_servers: true,
            tells_models_apart: true,
            lets_programs_recover: true,
            heeds_programs_stop_reasons: true,
            outlasts_trouble: true,
            takes_pictures: true,
            varies_seeds: true,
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
        wire::offered_names(names)
    }

    fn read(&self, reader: Reader, status: u16, body: &[u8]) -> Reading {
        wire::read(reader, status, body)
    }

    fn answer_text(&self, answer: &RawJson) -> String {
        answer.exact_text()
    }

    fn score(&self, kind: &ScorerKind, submission: Submission, target: &Value) -> Option<Result<f64, &'static str>> {
        score::score(kind, submission, target)
    }

    fn extract(&self, kind: &ScorerKind, submission: Submission) -> Option<Extracted> {
        score::extracted(kind, submission)
    }

    fn verdict(&self, spec: &ScorerSpec, judge: &Judge, reply: &str) -> Result<Scores, String> {
        score::verdict::of_judge(spec, judge, reply)
    }

    fn route(&self, method: &str, path: &str) -> Route {
        Route::of(method, path)
    }

    fn open_ended(&self, demand: &Demand) -> Option<&'static str> {
        demand.open_ended()
    }

    fn conversation(&self, body: Value) -> Vec<Said> {
        outside::conversation(&body)
    }

    fn usage_of(&self, route: Route, body: &[u8]) -> Option<Usage> {
        outside::usage_of(route, body)
    }
}
