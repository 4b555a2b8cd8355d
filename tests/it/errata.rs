//! Runs under rules version 1 keep their numbers, and say which cells a corrected fault touches.

use std::num::NonZeroU32;

use sealrun::{journal::Home, plan::Rules, run::Runner, study::Study};
use serde_json::{Value, json};

use crate::{
    bad_day::{bash, sandboxed},
    providers::{answer_with, caps::vllm, claude, error, lab, right_answer, server, stamps, stopped},
    support::{
        Lab, has,
        mock::{Act, Mock, answer, completion},
    },
};

/// Begins `run` as the first release would have.
fn run_under_version_1(lab: &Lab) {
    let study = Study::load_under(lab.path("study.json"), Rules::V1).unwrap();
    let signer = Home::at(lab.path("home")).signer().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(Runner::new(&study, signer).jobs(NonZeroU32::MIN).run(lab.path("run"))).unwrap();
}

/// Each erratum's code, with the number of its cells.
fn errata(lab: &Lab, run: &str) -> Value {
    let report = lab.json(&format!("verify {run}"), 0);
    let each = report["errata"].as_array().unwrap().iter();
    each.map(|it| (it["code"].as_str().unwrap().to_owned(), it["cells"].as_array().unwrap().len())).collect()
}

fn scores(lab: &Lab, run: &str) -> Vec<Value> {
    let rows = lab.audit(&format!("cells {run} --format jsonl")).exits(0).out;
    rows.lines().map(|row| row.parse::<Value>().unwrap()["correct"].take()).collect()
}

#[test]
fn a_rescore_corrects_a_misread_answer_and_the_old_run_keeps_its_numbers() {
    for (scorer, target, plain, misread, then, code) in [
        ("choice", "B", "B", "The answer is B because it floats.", 0, "misread_choice"),
        ("numeric", "18", "18", r"She earns \boxed{18} dollars in 7 days.", 0, "misread_number"),
        ("includes", "4", "4", "It is 42", 1, "misread_text"),
    ] {
        let mock = Mock::start(move |seen| answer(if seen.body.contains("second") { misread } else { plain }));
        let lab = Lab::served(&mock.url);
        lab.rows("tasks.jsonl", ["first", "second"].map(|id| json!({"id": id, "input": id, "target": target})));
        run_under_version_1(lab.patch(json!({"tools": null, "scorers": {"correct": {"type": scorer}}})));
        assert_eq!(scores(&lab, "run"), [1, then]);
        let report = lab.json("verify run", 0);
        has(&report, json!({"rules": 1, "errata": [{"code": code, "cells": [lab.cells()[1]["cell"]]}]}));
        for command in ["verify run", "replay run", "analyze run"] {
            assert!(stamps(&lab.json(command, 0)).contains(&"errata"), "{command}");
        }

        lab.audit("rescore run --study study.json --out corrected").exits(0);
        assert_eq!(scores(&lab, "corrected"), [1, 1 - then]);
        let report = lab.json("verify corrected", 0);
        has(&report, json!({"rules": 2, "errata": []}));
        assert!(!stamps(&report).contains(&"errata"));
        assert_eq!(mock.count(), 2);
    }
}

#[test]
fn a_fault_in_the_episode_is_named_and_outlives_a_rescore() {
    let once = |first: fn() -> Act| server(move |seen| if seen.n == 0 { first() } else { right_answer(seen) });
    let filtered = || error(400, json!({"error": {"code": "invalid_prompt", "message": "Your prompt was flagged."}}));
    let written = json!({"input_tokens": 10, "cache_creation_input_tokens": 100, "output_tokens": 5});
    let priced = json!({"api": "anthropic", "price": {"input": 3, "output": 15}});
    for (mock, model, expected) in [
        (once(|| stopped("First take 6, and", "aborted")), json!({}), json!({"unfinished_reply": 1})),
        (once(filtered), json!({}), json!({"redrawn": 1})),
        (vllm(8192, true), json!({}), json!({"cap_as_context": 2})),
        (server(|seen| answer_with(json!({"provider": seen.n.to_string()}))), json!({}), json!({"host_changed": 2})),
        (server(move |_| claude("42", "end_turn", written.clone())), priced, json!({"understated_cost": 2})),
        (server(right_answer), json!({}), json!({})),
    ] {
        let lab = lab(&mock, model);
        run_under_version_1(lab.tasks(2));
        assert_eq!(errata(&lab, "run"), expected);
        let summary = lab.audit("rescore run --study study.json --out again --json").exits(0).out.parse().unwrap();
        assert_eq!(stamps(&summary).contains(&"errata"), expected != json!({}));
        assert_eq!(errata(&lab, "again"), expected);
    }
}

#[test]
fn input_that_ollama_dropped_and_thinking_that_was_not_sent_back_are_named() {
    let thinking = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "so"}]}]);
    for (fingerprint, second_input, content, expected) in [
        ("fp_ollama", 100, json!(""), json!({"dropped_input": 1})),
        ("fp_ollama", 101, json!(""), json!({})),
        ("fp_other", 100, json!(""), json!({})),
        ("fp_other", 101, thinking, json!({"dropped_thinking": 1})),
    ] {
        let mock = Mock::start(move |seen| {
            let call = json!({"id": "c", "function": {"name": "echo", "arguments": "{}"}});
            let (message, input) = match seen.turn() {
                0 => (json!({"content": content, "tool_calls": [call]}), 100),
                _ => (json!({"content": "42"}), second_input),
            };
            let mut reply = completion(message, 5);
            reply["system_fingerprint"] = fingerprint.into();
            reply["usage"]["prompt_tokens"] = input.into();
            Act::ok(reply)
        });
        let lab = Lab::served(&mock.url);
        run_under_version_1(&lab);
        assert_eq!(errata(&lab, "run"), expected);
    }
}

#[test]
fn a_misread_verdict_is_named() {
    for (verdict, expected) in [
        ("verdict: correct", json!({})),
        (
            "verdict: incorrect\nIt ends with this:\n```\nverdict: correct\n```\nThat is no proof.",
            json!({"misread_verdict": 1}),
        ),
    ] {
        let judge = Mock::start(move |_| answer(verdict));
        let model = json!({"api": "openai-chat", "base_url": judge.url, "model": "mock", "agent": false});
        let lab = Lab::with(
            json!({"tools": null, "models": {"j": model}, "scorers": {"correct": {"type": "judge", "model": "j"}}}),
        );
        run_under_version_1(lab.script(json!(["42"])));
        assert_eq!(errata(&lab, "run"), expected);
    }
}

#[test]
fn digits_that_a_target_or_a_submitted_number_lost_are_named() {
    for (scorer, target, submitted, expected) in [
        ("match", "2.50", r#""2.50""#, json!({"rounded_target": 1})),
        ("match", "2.5", r#""2.5""#, json!({})),
        ("match", "2.5", r#""3""#, json!({})),
        ("numeric", "15511210043330985984000000", r#""1""#, json!({"rounded_target": 1})),
        ("match", r#""2.50""#, "2.50", json!({"misread_reply": 1})),
        ("numeric", r#""2.50""#, "2.50", json!({})),
    ] {
        let mock = Mock::start(move |_| {
            let call = json!({"id": "c", "function": {"name": "echo", "arguments": format!("{{\"n\": {submitted}}}")}});
            Act::ok(completion(json!({"tool_calls": [call]}), 9))
        });
        let lab = Lab::served(&mock.url);
        lab.write("tasks.jsonl", format!(r#"{{"input": "?", "target": {target}}}"#));
        run_under_version_1(
            lab.patch(json!({"tools": {"echo": {"finish": true}}, "scorers": {"correct": {"type": scorer}}})),
        );
        assert_eq!(errata(&lab, "run"), expected, "{target} and {submitted}");
    }
}

#[test]
fn an_open_run_resumes_under_version_1_with_its_defaults() {
    let mock = Mock::start(|seen| match seen.n {
        1 => Act::error(401, "not now"),
        _ => answer(r"She earns \boxed{42} dollars in 7 days."),
    });
    let lab = Lab::served(&mock.url);
    run_under_version_1(lab.tasks(3).patch(json!({"tools": null, "scorers": {"correct": {"type": "numeric"}}})));
    assert!(stamps(&lab.json("run study.json --out run --resume", 0)).contains(&"errata"));
    assert_eq!(scores(&lab, "run"), [0, 0, 0]);
    assert_eq!(errata(&lab, "run"), json!({"misread_number": 3}));
    for seen in mock.seen() {
        assert!(seen.body.contains("tokens: ") && seen.json.get("stream").is_none(), "{}", seen.body);
    }
    lab.audit("replay run --study study.json").exits(0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_scorer_that_saw_only_the_stored_part_of_a_workspace_is_named() {
    for (bytes, expected) in [(40_000_000, json!({"partial_workspace": 1})), (40, json!({}))] {
        let work = format!("head -c {bytes} /dev/zero > big");
        let mock = Mock::start(move |seen| if seen.turn() == 0 { bash(&work) } else { answer("Done.") });
        let lab = sandboxed(&mock, "[ -s big ]");
        run_under_version_1(&lab);
        assert_eq!(errata(&lab, "run"), expected);
    }
}
