//! Panels of judges, and pairwise judges.

use serde_json::{Value, json};

use crate::support::{
    Lab, forge, has, holds,
    mock::{Mock, Seen, answer},
    near,
};

fn grader(url: &str, id: &str) -> Value {
    json!({"api": "openai-chat", "base_url": url, "model": id, "agent": false})
}

fn asked(seen: &Seen) -> &str {
    seen.json["messages"][0]["content"].as_str().unwrap()
}

fn panel(url: &str, mut scorer: Value) -> Lab {
    scorer["type"] = "judge".into();
    scorer["models"] = json!(["a", "b", "c"]);
    let models = json!({"a": grader(url, "a"), "b": grader(url, "b"), "c": grader(url, "c")});
    Lab::with(json!({"models": models, "scorers": {"correct": null, "s": scorer}}))
}

#[test]
fn a_panel_joins_its_verdicts_by_the_stated_rule() {
    let mock =
        Mock::start(|seen| answer(if seen.json["model"] == "b" { "verdict: incorrect" } else { "verdict: correct" }));
    for (join, score) in [("min", 0.0), ("max", 1.0), ("mean", 2.0 / 3.0), ("majority", 1.0)] {
        let lab = panel(&mock.url, json!({"join": join}));
        has(&lab.run().cell(), json!({"s_a": 1, "s_b": 0, "s_c": 1}));
        near(&lab.cell()["s"], score);
        let found = lab.json("analyze run", 0);
        assert_eq!(found["summaries"].as_array().unwrap().len(), 1);
        lab.audit("analyze run").says("ignore the judge's own errors: `s`");
        lab.edit(&lab.episodes()[0], &format!(r#"{{"s":{score:?}}}"#), r#"{"s":0.25}"#);
        forge::reseal(&lab);
        assert_eq!(lab.findings("run", 1), ["score_mismatch"]);
    }
}

#[test]
fn a_panels_judges_get_one_prompt_and_one_that_fails_leaves_no_score() {
    let mock = Mock::start(|seen| answer(&format!("care: {}\nspeed: 5", 1 + seen.n % 3 * (seen.n % 3))));
    let lab = panel(&mock.url, json!({"join": "median", "metrics": ["care", "speed"], "range": [1, 5]}));
    has(&lab.run().cell(), json!({"care_a": 1, "care_b": 2, "care_c": 5, "care": 2, "speed": 5}));
    assert!(mock.seen().iter().all(|seen| asked(seen) == asked(&mock.seen()[0])));

    let mock = Mock::start(|seen| answer(if seen.json["model"] == "c" { "Hard to say." } else { "verdict: correct" }));
    let lab = panel(&mock.url, json!({"join": "majority"}));
    lab.try_run().exits(3);
    has(&lab.cell(), json!({"status": "scoring_failure", "s": null}));
}

#[test]
fn a_panel_needs_a_rule_that_always_decides() {
    let refused = |scorer, says| {
        let lab = panel("http://127.0.0.1:1/v1", json!({}));
        lab.patch(json!({"scorers": {"s": scorer}})).audit("run study.json --dry-run").exits(2).says(says);
    };
    refused(json!({}), "say how the verdicts become one");
    refused(json!({"join": "majority", "range": [1, 5]}), "may not reach");
    refused(json!({"join": "mean", "models": ["a", "b", "c", "c"]}), "each once");
    refused(json!({"join": "mean", "model": "a"}), "beside `models`");
}

/// Four tasks in two arms. The arm `hint` is better in the first two, worse in the third, and the same in the last.
fn pairwise(url: &str) -> Lab {
    let lab = Lab::with(json!({
        "tools": null,
        "models": {"grader": grader(url, "mock")},
        "arms": {"plain": {"baseline": true}, "hint": {"append_input": " A secret hint."}},
        "scorers": {"correct": null, "better": {"type": "pairwise", "model": "grader", "against": {"arm": "plain"}}},
    }));
    let replies = [["good", "bad"], ["good", "bad"], ["bad", "good"], ["fair", "fair"]];
    let row = |n: usize, arm, reply| json!({"task": format!("t{}", n + 1), "arm": arm, "replies": [reply]});
    let rows = replies.iter().enumerate().flat_map(|(n, [hint, plain])| [row(n, "hint", hint), row(n, "plain", plain)]);
    lab.tasks(4).rows("replies.jsonl", rows);
    lab
}

/// It prefers a good answer, and otherwise the first.
fn partial_judge() -> Mock {
    Mock::start(|seen| {
        answer(if asked(seen).contains("<second>\ngood") { "verdict: second" } else { "Verdict: First." })
    })
}

#[test]
fn a_pairwise_judge_is_blind_asks_in_both_orders_and_shows_its_bias() {
    let mock = partial_judge();
    let lab = pairwise(&mock.url);
    assert_eq!(lab.run().refusals(), ["awaits_rescore"]);
    assert_eq!(mock.count(), 0);
    lab.audit("rescore run --study study.json --out judged").exits(0);
    assert_eq!(mock.count(), 8);
    assert!(mock.seen().iter().all(|seen| ["hint", "plain"].iter().all(|arm| !asked(seen).contains(arm))));
    let of_first: Vec<_> =
        mock.seen().iter().map(|seen| asked(seen).to_owned()).filter(|it| it.contains("Task 1?")).collect();
    holds(&of_first[0].clone().into(), "<first>\ngood\n</first>\n\n<second>\nbad\n</second>");
    holds(&of_first[1].clone().into(), "<first>\nbad\n</first>\n\n<second>\ngood\n</second>");

    let found = lab.json("analyze judged", 0);
    has(&found["summaries"][0], json!({"endpoint": "better", "estimate": 0.625, "cells": 4}));
    has(&found["summaries"][1], json!({"endpoint": "better_position_bias", "estimate": 0.25, "cells": 4}));
    has(&found["contrasts"][0], json!({"estimate": 0.125, "left_only": 2, "right_only": 1}));
    lab.audit("replay judged").exits(0);

    lab.patch(json!({"analysis": {"summaries": [{"endpoint": "better", "by": ["arm"]}]}}));
    lab.audit("rescore judged --study study.json --out again").exits(0);
    lab.audit("analyze again").exits(0).says("better_position_bias");
}

#[test]
fn a_cell_whose_reference_failed_gets_no_pairwise_score() {
    let mock = partial_judge();
    let lab = pairwise(&mock.url);
    lab.patch(json!({"max_attempts": 1}));
    lab.edit(
        "replies.jsonl",
        r#""t3","arm":"plain","replies":["good"]"#,
        r#""t3","arm":"plain","replies":[{"error":"gone"},{"error":"gone"},{"error":"gone"},{"error":"gone"}]"#,
    );
    lab.try_run().exits(3);
    lab.audit("close run --reason lost");
    lab.audit("rescore run --study study.json --out judged").exits(3).says("held against has no outcome");
    assert_eq!(mock.count(), 6);
}

#[test]
fn a_pairwise_judge_must_have_a_reference_and_treat_both_places_alike() {
    let refused = |scorer, says| {
        let lab = pairwise("http://127.0.0.1:1/v1");
        lab.patch(json!({"scorers": {"better": scorer}})).audit("run study.json --dry-run").exits(2).says(says);
    };
    refused(json!({"against": null}), "name the reference");
    refused(json!({"against": {"arm": "plane"}}), "did you mean `plain`?");
    refused(json!({"against": {"arm": null, "model": "m"}}), "only model");
    refused(json!({"prompt": "{{ first_answer }} {{ second_trajectory }}"}), "the same of both cells");
    refused(json!({"prompt": "{{ answer }} {{ first_answer }} {{ second_answer }}"}), "the same of both cells");
}
