//! The episode machine at the edges of its rules. `fixtures/rules.json` has each episode's moves, and how it must end.
//!
//! A snapshot also has the hash of all that each episode emits under today's rules, so that no change goes unseen.

use std::fmt::Write;

use sealrun::{
    event::Event,
    internals::episode::{Effect, Known, Machine},
    internals::ledger::Ledger,
    journal::Digest,
    plan::Limits,
};
use serde_json::{Value, json};

use crate::support::{merge, moves::Game};

const EPISODES: &str = include_str!("fixtures/rules.json");

/// `with` has patches to the file's cell, and names of the file's own. With `known`, the model's context is 100 tokens.
pub fn game(file: &Value, with: &[Value], mut known: Known) -> Game {
    let mut cell = file["cell"].clone();
    with.iter().for_each(|it| merge(&mut cell, it.as_str().map_or(it, |name| &file["parts"][name]).clone()));
    if with.contains(&"known".into()) {
        known.models = serde_json::from_value(json!({"m": {"context_tokens": 100}})).unwrap();
    }
    Game::new(serde_json::from_str(&cell.to_string()).unwrap(), known)
}

fn ending(game: &Game) -> String {
    let reason = game.events.iter().rev().find_map(|event| match event {
        Event::EpisodeEnded(it) if !it.reason.is_empty() => Some(&*it.reason),
        Event::Outcome(it) => Some(&*it.reason),
        _ => None,
    });
    match game.machine.effect() {
        Effect::Ended(status) => format!("{status}: {}", reason.unwrap_or_default()),
        _ => "no end".into(),
    }
}

/// Plays each episode of a file, checks how it ends, and gives a line for each with the hash of what it emitted.
pub fn played(episodes: &str, known: fn() -> Known) -> String {
    let file = episodes.parse::<Value>().unwrap();
    let mut pinned = String::new();
    let mut wrong = String::new();
    for episode in file["episodes"].as_array().unwrap() {
        let mut game = game(&file, episode["with"].as_array().unwrap(), known());
        let mut seen = String::new();
        let played = episode["moves"].as_array().unwrap().iter().try_for_each(|next| {
            if next["interrupt"] != true {
                game.proceed();
            }
            if let Effect::Generate(request) = game.machine.effect() {
                assert_eq!(request.body_len(), request.body().len());
                seen += &format!("{} {}", request.turn, request.answered);
            }
            seen += &json!([game.machine.requests(), game.machine.totals()]).to_string();
            game.play(next)
        });
        let name = &episode["name"];
        let found = played.map_or_else(|it| format!("expected {it}"), |()| ending(&game));
        if !found.starts_with(episode["ends"].as_str().unwrap()) {
            writeln!(wrong, "{name}: {found}").unwrap();
        }
        seen += &serde_json::to_string(&game.events).unwrap();
        writeln!(pinned, "{:.12} {name}", Digest::of(seen.as_bytes())).unwrap();
    }
    assert!(wrong.is_empty(), "{wrong}");
    pinned
}

#[test]
fn each_episode_ends_as_the_rules_say() {
    let pinned = played(EPISODES, Known::default);
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("rules", pinned);
    });
}

#[test]
fn a_reply_may_have_1024_calls() {
    for (calls, is_taken) in [(1024, true), (1025, false)] {
        let mut game = game(&EPISODES.parse().unwrap(), &[], Known::default());
        let message = json!({"tool_calls": vec![json!({"function": {"name": "look"}}); calls]});
        let usage = json!({"prompt_tokens": 1, "completion_tokens": 1});
        game.play(&json!({"reply": {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}}))
            .unwrap();
        assert_eq!(matches!(game.machine.effect(), Effect::Tool { .. }), is_taken);
    }
}

#[test]
fn a_request_may_have_32_mebibytes() {
    let cell = game(&EPISODES.parse().unwrap(), &[], Known::default()).machine.cell().clone();
    let reserved = |input_bytes: u64| {
        let mut cell = cell.clone();
        std::sync::Arc::make_mut(&mut cell.task).input = "x".repeat(input_bytes as usize);
        match Machine::new(cell, Known::default()).effect() {
            Effect::Ready { reserved, .. } => Some(reserved.input_tokens),
            _ => None,
        }
    };
    // A first request reserves its largest size, and 512.
    let most = (32 << 20) - (reserved(0).unwrap() - 512);
    assert_eq!([most, most + 1].map(reserved), [Some((32 << 20) + 512), None]);
}

#[test]
fn there_is_one_report_phase_if_it_has_tokens() {
    let mut limits = Limits::default();
    assert!(Ledger::new(limits, None, 1).reporting().unwrap().reporting().is_none());
    limits.report_tokens = 0;
    assert!(Ledger::new(limits, None, 1).reporting().is_none());
}
