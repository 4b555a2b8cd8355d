//! Seeded walks through the episode machine, held to the hash of what it emitted under rules version 2.
//!
//! `fixtures/rules-2/walks.json` has the parts of the cells and of the moves. The walks reach combinations that no written
//! episode has. None may panic, all that each emits must verify, and, as in `frozen.rs`, no hash may be changed.

use std::fmt::Write;

use sealrun::{
    event::Event,
    internals::episode::{Effect, Known},
    journal::Digest,
    plan::Rules,
};
use serde_json::{Value, json};

use crate::{rules::game, support::moves::Game};

const WALKS: usize = 500;
const MOST_MOVES: usize = 30;

struct Walker {
    file: Value,
    state: u64,
}

impl Walker {
    fn new(seed: u64) -> Self {
        let text = include_str!("fixtures/rules-2/walks.json");
        let mut user = text.parse::<Value>().unwrap()["model"].take();
        user["name"] = "u".into();
        Self { file: text.replace(r#""MODEL u""#, &user.to_string()).parse().unwrap(), state: seed }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.state >> 33) as usize % bound
    }

    fn pick(&mut self, list: &str) -> Value {
        let n = self.below(self.file[list].as_array().unwrap().len());
        self.file[list][n].clone()
    }

    /// A server's answer: an error, or a reply of any content, stop reason and usage.
    fn answer(&mut self) -> Value {
        let mut next = if self.below(5) == 0 {
            let error = self.pick("errors");
            json!({"status": error[0], "reply": {"error": {"message": error[1]}}})
        } else {
            let choice = json!({"message": self.pick("messages"), "finish_reason": self.pick("stops")});
            let tokens = self.pick("usages");
            let usage = json!({"prompt_tokens": tokens[0], "completion_tokens": tokens[1]});
            let model = ["m", "m", "m", "m", "m", "other"][self.below(6)];
            let host = ["one", "two"][self.below(2)];
            json!({"reply": {"model": model, "provider": host, "choices": [choice], "usage": usage}})
        };
        next["reused"] = (self.below(12) == 0).into();
        next["outage"] = (self.below(12) == 0).into();
        next
    }

    fn next_move(&mut self, game: &Game) -> Value {
        let is_finished =
            |call: &u64| game.events.iter().any(|it| matches!(it, Event::RequestFinished(it) if it.call == *call));
        let started =
            game.events.iter().filter_map(|it| if let Event::RequestStarted(it) = it { Some(it.call) } else { None });
        let open = Vec::from_iter(started.filter(|call| !is_finished(call)));
        match game.machine.effect() {
            Effect::Generate(_) if self.below(2) == 0 => self.pick("replies"),
            Effect::Generate(_) => self.answer(),
            Effect::Agent { .. } if !open.is_empty() && self.below(4) > 0 => {
                let mut next = self.answer();
                next["call"] = open[self.below(open.len())].into();
                next["end"] = if self.below(8) == 0 { "lost" } else { "whole" }.into();
                next
            }
            Effect::Agent { .. } if self.below(4) > 0 => self.pick("requests"),
            _ => match self.pick("others") {
                long if long["long"].is_u64() => {
                    json!({"text": "é ".repeat(long["long"].as_u64().unwrap() as usize / 3)})
                }
                other => other,
            },
        }
    }

    /// Plays one episode of the built-in agent or of an outside one, and tells what came of it.
    fn walk(&mut self, cells: &Value, is_outside: bool) -> String {
        let mut parts = Vec::from_iter((0..1 + self.below(4)).map(|_| self.pick("parts")));
        // A cell has at most one user.
        let mut users = 0..1;
        parts.retain(|part| part["setup"].get("user").is_none() || users.next().is_some());
        if is_outside {
            parts.retain(|part| part["setup"].get("user").is_none() && part["setup"].get("compaction").is_none());
            parts.push(self.pick("outside"));
        }
        let mut game = game(cells, &parts, Known::under(Rules::V2, &Default::default()));
        let mut seen = String::new();
        for _ in 0..MOST_MOVES {
            if self.below(40) == 0 {
                seen += if game.play(&json!({"give_up": true})).is_ok() { "+" } else { "-" };
            }
            game.proceed();
            if matches!(game.machine.effect(), Effect::Ended(_)) {
                break;
            }
            let next = self.next_move(&game);
            seen += if game.play(&next).is_ok() { "+" } else { "-" };
        }
        let origins = game.machine.origins();
        let named = [origins.ids(), origins.hosts(), origins.unexpected_ids()];
        write!(seen, "{}", json!([game.events, game.machine.totals(), named, game.machine.has_masked()])).unwrap();
        seen
    }
}

fn hash(seed: u64, is_outside: bool) -> String {
    let cells = include_str!("fixtures/rules-2/episodes.json").parse().unwrap();
    let mut walker = Walker::new(seed);
    let seen = String::from_iter((0..WALKS).map(|_| walker.walk(&cells, is_outside)));
    format!("{:.12}", Digest::of(seen.as_bytes()))
}

#[test]
fn the_built_in_agent_walks_as_it_did() {
    assert_eq!(hash(1, false), "3706665cc369");
}

#[test]
fn and_does_so_from_another_seed() {
    assert_eq!(hash(2, false), "23bce8e94b21");
}

#[test]
fn an_outside_agent_walks_as_it_did() {
    assert_eq!(hash(3, true), "421917dacc43");
}
