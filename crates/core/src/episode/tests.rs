//! Seeded property tests: whatever the world answers, the limits hold and the journal retraces.

use std::{collections::BTreeSet, sync::Arc};

use proptest::{
    collection::vec,
    option,
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};

use super::*;
use crate::{
    event::{Event, Phase, Response, Status, ToolEnd, ToolResult},
    journal::Digest,
    plan::{Cell, Limits, RESTART_TOOL},
    wire::{ChatReply, Stop},
};

/// What the world does when it is next asked for something.
#[derive(Debug, Clone)]
struct Move {
    kind: u8,
    calls: Vec<&'static str>,
    /// The share, in hundredths, of each reservation that is used.
    used: u64,
    takes_ms: u64,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let names = prop::sample::select(vec!["plain", "plain", "check", "check", RESTART_TOOL, RESTART_TOOL, "unknown"]);
    let used = prop_oneof![1..=100u64, Just(100)];
    let one = (0..60u8, vec(names, 1..4), used, 0..40u64);
    vec(one.prop_map(|(kind, calls, used, takes_ms)| Move { kind, calls, used, takes_ms }), 200)
}

fn cells() -> impl Strategy<Value = Cell> {
    let tokens = (1..400u64, 0..100u64, 1..=100u64);
    let counts = (1..12u64, option::of(0..3u64), 1..4u64, option::of(1..400u64), option::of(1..9u64));
    let rest = (option::of(0..9000u64), option::of(0..9000u64), any::<bool>());
    (tokens, counts, rest).prop_map(|((tokens, report, per_call), counts, (input_tokens, cost_nanos, tell))| {
        let (tool_calls, verification_runs, sessions, time_ms, model_calls) = counts;
        let report_tokens = tokens * report / 100;
        let per_call_tokens = (tokens * per_call).div_ceil(100);
        let limits = Limits {
            tokens,
            report_tokens,
            per_call_tokens,
            tool_calls,
            verification_runs,
            sessions,
            time_ms,
            model_calls,
            input_tokens,
            cost_nanos,
        };
        cell(limits, if tell { "tell" } else { "end" })
    })
}

/// Input costs 1 nano-dollar a token, and output 3.
fn cell(limits: Limits, on_invalid: &str) -> Cell {
    let tool = |name, verification: bool| {
        json!({"name": name, "description": "", "parameters": {}, "kind": "custom", "stateless": !verification,
               "verification": verification, "timeout_ms": 1, "max_output_bytes": 1})
    };
    let price = json!({"input": 1_000_000, "cached_input": 0, "cache_write": 0, "output": 3_000_000});
    let setup = json!({
        "model": {"name": "m", "source": "custom", "api": "openai-chat", "model": "m", "cap_field": "max_tokens",
                  "min_cap": 1, "send_seed": true, "retries": 1, "price": price},
        "arm": "a", "tools": [tool("plain", false), tool("check", true)], "limits": limits,
        "on_invalid": on_invalid, "tell_budget": true,
        "scorers": [{"name": "s", "kind": {"includes": {"ignore_case": true}}}],
    });
    let task = json!({"id": "t", "input": "?", "target": Digest::ZERO});
    let parse = |value: Value| value.to_string();
    Cell::new(
        Arc::new(serde_json::from_str(&parse(task)).unwrap()),
        Arc::new(serde_json::from_str(&parse(setup)).unwrap()),
        0,
    )
}

/// What the world saw, counted without the ledger.
#[derive(Debug, Default)]
struct Seen {
    output: u64,
    input: u64,
    replies: u64,
    tool_calls: u64,
    checks: u64,
    restarts: u64,
    bodies: Vec<Vec<u8>>,
    events: Vec<Event>,
}

fn response(next: &Move, cap: u64, bound: u64, seen: &mut Seen) -> Response {
    let error = |status, text: &'static str| Response::http(status, text);
    let calls = |reply| next.calls.iter().fold(reply, |reply: ChatReply, name| reply.call(name, "{}"));
    let reply = match next.kind {
        0 | 1 => return Response::Lost { error: "lost".into() },
        2 => return Response::Crashed,
        3 => return error(429, ""),
        4 => return error(400, "prompt is too long"),
        5 => ChatReply::text("no").stop(Stop::Refused),
        6 => ChatReply::text(""),
        7 => ChatReply::text("").call("plain", "{"),
        8 => calls(ChatReply::text("").stop(Stop::Cut)),
        9..=12 => ChatReply::text("42"),
        _ => calls(ChatReply::text("")),
    };
    let input = bound * next.used / 100;
    let output = (cap * next.used).div_ceil(100);
    seen.input += input;
    seen.output += output;
    seen.replies += 1;
    reply.finish(input, output)
}

fn play(cell: &Cell, moves: &[Move]) -> (Status, Seen) {
    let mut machine = Machine::new(cell.clone(), Known::default());
    let mut seen = Seen::default();
    let mut bound = 0;
    for next in moves {
        seen.events.extend(std::iter::from_fn(|| machine.next_event()));
        let elapsed_ms = machine.ledger().totals().elapsed_ms + next.takes_ms;
        let late = cell.setup.limits.time_ms.is_some_and(|limit| elapsed_ms >= limit);
        let input = match machine.effect() {
            Effect::Ready { reserved, .. } => {
                assert_ne!(machine.ledger().time_left_ms(), Some(0), "nothing starts after the deadline");
                bound = reserved.input_tokens;
                Input::Proceed
            }
            Effect::Generate(request) => {
                assert_eq!(request.json()["max_tokens"], request.cap);
                assert!((1..=cell.setup.limits.per_call_tokens).contains(&request.cap));
                seen.bodies.push(request.body());
                let cancelled = late.then_some(Response::Cancelled { confirmed: false });
                let response = cancelled.unwrap_or_else(|| response(next, request.cap, bound, &mut seen));
                Input::Response { response, masked: false, elapsed_ms }
            }
            Effect::Tool { tool, .. } => {
                assert_eq!(machine.ledger().phase(), Phase::Work);
                let end = [ToolEnd::Crashed, ToolEnd::Broken, ToolEnd::Error].get(usize::from(next.kind));
                // A call that crashed is either repeated or the episode's last.
                seen.tool_calls += u64::from(next.kind != 0);
                seen.checks += u64::from(tool.verification);
                Input::Tool { result: ToolResult::new(*end.unwrap_or(&ToolEnd::Ok), "result"), state: None, elapsed_ms }
            }
            Effect::Reset => {
                seen.tool_calls += 1;
                seen.restarts += 1;
                Input::Reset { before: None, after: None, elapsed_ms }
            }
            Effect::Score { work, .. } => Input::score("s", Ok(f64::from(u8::from(work.answer.text() == "42")))),
            Effect::Ended(status) => return (status, seen),
            _ => panic!("there is no workspace and no program"),
        };
        machine.feed(input).unwrap();
    }
    panic!("the episode never ended");
}

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })
}

#[test]
fn no_sequence_of_replies_overspends_a_limit() {
    let property = |(cell, moves): (Cell, Vec<Move>)| {
        let limits = cell.setup.limits;
        let (_, seen) = play(&cell, &moves);
        let within = |used: u64, limit: Option<u64>| limit.is_none_or(|limit| used <= limit);
        prop_assert!(seen.output <= limits.tokens && seen.tool_calls <= limits.tool_calls);
        prop_assert!(seen.restarts < limits.sessions && within(seen.checks, limits.verification_runs));
        prop_assert!(within(seen.replies, limits.model_calls) && within(seen.input, limits.input_tokens));
        prop_assert!(within(seen.input + 3 * seen.output, limits.cost_nanos));
        let Some(Event::EpisodeEnded(ended)) = seen.events.last() else { panic!("no end") };
        let usage = ended.totals.usage;
        prop_assert_eq!(
            (usage.input_tokens, usage.output_tokens, usage.model_calls),
            (seen.input, seen.output, seen.replies)
        );
        Ok(())
    };
    runner(1500).run(&(cells(), moves()), property).unwrap();
}

#[test]
fn every_journal_retraces_and_rebuilds_its_requests() {
    let property = |(cell, moves): (Cell, Vec<Move>)| {
        let (_, seen) = play(&cell, &moves);
        let target = json!("42");
        let mut retrace = Retrace::new(cell, Known { target, ..Known::default() });
        let mut body = Vec::new();
        let mut bodies = Vec::new();
        for event in &seen.events {
            prop_assert_eq!(retrace.step(event), Ok(()));
            if let Event::GenerationStarted(started) = event {
                started.request.apply(&mut body);
                prop_assert_eq!(Digest::of(&body), started.request.sha256);
                bodies.push(body.clone());
            }
        }
        prop_assert!(retrace.overdue().is_none() && bodies == seen.bodies);
        Ok(())
    };
    runner(300).run(&(cells(), moves()), property).unwrap();
}

#[test]
fn the_generated_episodes_reach_every_status_that_the_world_can_cause() {
    let mut runner = runner(0);
    let mut status = || {
        let (cell, moves) = (cells(), moves()).new_tree(&mut runner).unwrap().current();
        play(&cell, &moves).0
    };
    let reached: BTreeSet<_> = (0..600).map(|_| status()).collect();
    assert_eq!(reached.len(), 9, "{reached:?}");
}

#[test]
fn a_cancellation_before_the_deadline_is_refused() {
    let mut machine = Machine::new(cell(Limits { time_ms: Some(100), ..Limits::default() }, "end"), Known::default());
    let cancel =
        |elapsed_ms| Input::Response { response: Response::Cancelled { confirmed: true }, masked: false, elapsed_ms };
    machine.feed(Input::Proceed).unwrap();
    assert!(machine.feed(cancel(99)).is_err());
    assert!(machine.feed(cancel(100)).is_ok());
}
