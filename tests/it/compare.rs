//! `audit compare`

use serde_json::{Value, json};

use crate::support::{
    Lab, has,
    logs::{log, sample, scored},
    near,
};

fn logs(a: Value, b: Value) -> Lab {
    let lab = Lab::new();
    lab.write("a.json", scored("m", a).to_string()).write("b.json", scored("m", b).to_string());
    lab
}

fn first(lab: &Lab, words: &str) -> Value {
    lab.json(&format!("compare {words}"), 0)["pairings"][0]["differences"][0].take()
}

fn refusals(lab: &Lab, words: &str) -> Value {
    let found = lab.json(&format!("compare {words}"), 1);
    assert_eq!(found["pairings"], json!([]));
    found["refusals"].as_array().unwrap().iter().map(|it| it["code"].clone()).collect()
}

#[test]
fn rates_get_mcnemars_test_and_amounts_a_paired_t() {
    let lab = logs(json!([1, 1, 1, 1, 1, 1, 0, 1]), json!([0, 0, 0, 0, 0, 0, 1, 1]));
    let found = first(&lab, "a.json b.json");
    // Twice the chance of at most 1 head in 7 tosses.
    has(&found, json!({"test": "mcnemar", "a_only": 6, "b_only": 1, "estimate": -0.625, "p": 16.0 / 128.0}));
    assert_eq!(found["flipped"][6], json!({"task": "t7", "a": 0.0, "b": 1.0}));
    lab.audit("compare a.json b.json").exits(0).says("not preregistered").says("Nothing else is known to differ");
    // The differences 1, 2 and 3 give t = 2√3 on 2 degrees of freedom, where p = 1 - t / √(t² + 2).
    let found = first(&logs(json!([1, 1, 1]), json!([2, 3, 4])), "a.json b.json");
    has(&found, json!({"test": "paired-t", "estimate": 2.0}));
    near(&found["p"], 1.0 - (12.0_f64 / 14.0).sqrt());
    near(&found["ci_high"], 2.0 + 4.302_652_729_749_464 / 3.0_f64.sqrt());
}

#[test]
fn epochs_never_count_as_tasks() {
    let lab = Lab::empty();
    for (name, score) in [("a.json", 0), ("b.json", 1)] {
        lab.write(name, log("m", score.into(), (1..=20).map(|epoch| sample("t", epoch, score)).collect()).to_string());
    }
    has(&first(&lab, "a.json b.json"), json!({"n": 1, "p": 1.0, "cell_pairs": {"n": 20, "a_only": 0, "b_only": 20}}));
}

#[test]
fn unpaired_and_failed_tasks_are_refused_until_a_rule_is_chosen() {
    let lab = logs(json!([1, 1, 1, 1]), json!([1, null, 0]));
    assert_eq!(refusals(&lab, "a.json b.json"), json!(["unpaired_tasks", "failed_cells"]));
    has(&first(&lab, "a.json b.json --missing drop-task"), json!({"n": 2, "estimate": -0.5, "missing": ["t2", "t4"]}));
    has(&first(&lab, "a.json b.json --missing as-worst"), json!({"n": 4, "estimate": -0.75}));
    has(&first(&lab, "a.json b.json --missing as-worst --lower-is-better correct"), json!({"estimate": -0.25}));
    let lab = logs(json!([5, 5]), json!([7, null]));
    assert_eq!(refusals(&lab, "a.json b.json --missing as-worst"), json!(["out_of_range"]));
    assert_eq!(refusals(&lab, "a.json b.json --missing as-worst --worst 6"), json!(["out_of_range"]));
    has(&first(&lab, "a.json b.json --missing as-worst --worst 1"), json!({"estimate": -1.0}));
    assert_eq!(
        refusals(&logs(json!([1, null]), json!([null, 1])), "a.json b.json --missing drop-task"),
        json!(["empty_selection"])
    );
}

#[test]
fn the_gate_fails_on_a_loss_and_on_a_refusal() {
    let lab = logs(json!([1, 1, 1, 1]), json!([1, 1, 1, 0]));
    let cases = [
        ("", 1),
        (" --margin 0.25", 0),
        (" --margin 0.2", 1),
        (" --significantly", 0),
        (" --lower-is-better correct", 0),
    ];
    for (flags, code) in cases {
        lab.audit(&format!("compare a.json b.json --fail-if-worse{flags}")).exits(code);
    }
    lab.audit("compare b.json a.json --fail-if-worse").exits(0);
    lab.audit("compare a.json b.json --fail-if-worse --lower-is-better corect").exits(2).says("`correct`");
    logs(json!([1, 1, 1, 1, 1, 1]), json!([0, 0, 0, 0, 0, 0]))
        .audit("compare a.json b.json --fail-if-worse --significantly")
        .exits(1)
        .says("WORSE");
    logs(json!([0, 0]), json!([1, null])).audit("compare a.json b.json --fail-if-worse").exits(1).says("REFUSED");
}

#[test]
fn all_else_that_differs_between_logs_is_listed() {
    let lab = logs(json!([1, 1, 1]), json!([]));
    let mut other = scored("n", json!([1, 1, 1]));
    other["eval"]["packages"] = json!({"inspect_ai": "9"});
    other["eval"]["config"] = json!({"token_limit": 500});
    other["samples"][0]["target"] = "43".into();
    let other = other.to_string().replace("Task t2?", "Task two?").replace(
        r#"[{"role":"user","content":"Task t3?"}"#,
        r#"[{"role":"system","content":"Hint."},{"role":"user","content":"Task t3?"}"#,
    );
    let found = lab.write("b.json", other).json("compare a.json b.json", 0)["pairings"][0]["confounds"].take();
    let found: Value = found.as_array().unwrap().iter().map(|it| json!([it["what"], it["b"], it["tasks"]])).collect();
    let expected = json!([
        ["model", "n", []],
        ["harness", "inspect_ai 9", []],
        ["limits.token_limit", 500, []],
        ["task input", null, ["t2"]],
        ["task target", null, ["t1"]],
        ["task prompt", null, ["t3"]],
    ]);
    assert_eq!(found, expected);
}

#[test]
fn runs_are_compared_arm_by_arm_within_themselves_and_with_logs() {
    let lab = logs(json!([1, 0]), json!([]));
    lab.tasks(2).patch(json!({"arms": {"plain": {"baseline": true}, "hint": {"system": "Think."}}}));
    lab.rows("replies.jsonl", [json!({"replies": ["42"]}), json!({"arm": "plain", "task": "t2", "replies": ["41"]})])
        .run();
    let within = lab.json("compare run", 0)["pairings"][0].take();
    has(&within, json!({"a": "run#plain", "b": "run#hint"}));
    assert_eq!(within["confounds"][1], json!({"what": "system", "a": null, "b": "Think.", "tasks": []}));
    lab.patch(json!({"limits": {"tool_calls": 3}})).audit("run study.json --out later").exits(0);
    let found = lab.json("compare run later", 0)["pairings"].take();
    for (n, arm) in ["plain", "hint"].into_iter().enumerate() {
        has(&found[n], json!({"a": format!("run#{arm}"), "b": format!("later#{arm}")}));
        assert_eq!(found[n]["confounds"], json!([{"what": "limits.tool_calls", "a": 40, "b": 3, "tasks": []}]));
    }
    lab.audit("compare run a.json").exits(2).says("`run#plain`");
    has(&first(&lab, "a.json run#hint"), json!({"estimate": 0.5}));
    lab.audit("compare a.json run#hnt").exits(2).says("did you mean `hint`?");
    lab.write("b.json", lab.read("a.json").replace("correct", "match"))
        .audit("compare a.json b.json")
        .exits(2)
        .says("--score A=B");
    has(&first(&lab, "a.json b.json --score correct=match"), json!({"score": "correct=match", "estimate": 0.0}));
    lab.edit(&lab.episodes()[0], "Task", "Tusk").audit("compare run later").exits(1).says("Nothing is compared");
}

#[test]
fn the_gate_refuses_when_a_benchmark_or_a_score_has_gone() {
    let lab = logs(json!([1, 1]), json!([1, 1]));
    let mut both = scored("m", json!([1, 1]));
    lab.write("old/a.json", both.to_string()).write("new/a.json", both.to_string());
    both["eval"]["task"] = "products".into();
    lab.write("old/b.json", both.to_string());
    assert_eq!(refusals(&lab, "old new --fail-if-worse"), json!(["unpaired_tasks"]));
    assert_eq!(refusals(&lab, "old new --missing as-worst"), json!(["unpaired_tasks"]));
    lab.audit("compare old new --missing drop-task").exits(0).says("nothing is compared with `old#products`");
    for (name, value) in [("a.json", json!(1)), ("nan.json", Value::Null), ("text.json", json!("unsure"))] {
        let mut log = scored("m", json!([1]));
        log["samples"][0]["scores"]["safe"] = json!({"value": value});
        lab.write(name, log.to_string());
    }
    for other in ["nan.json", "text.json"] {
        assert_eq!(refusals(&lab, &format!("a.json {other} --fail-if-worse")), json!(["missing_value"]));
        lab.audit(&format!("compare a.json {other} --fail-if-worse --score correct")).exits(0);
    }
}

#[test]
fn a_log_that_joins_its_epochs_otherwise_is_stamped() {
    let lab = Lab::empty();
    let mut best = log("m", 0.5, vec![sample("t", 1, 0), sample("t", 2, 1)]);
    lab.write("a.json", best.to_string());
    best["eval"]["config"] = json!({"epochs": 2, "epochs_reducer": ["max"]});
    lab.write("b.json", best.to_string())
        .audit("compare a.json b.json")
        .says("figures take: `max`")
        .says("epochs_reducer");
}

#[test]
fn the_gate_refuses_a_score_whose_direction_it_does_not_know() {
    let lab = Lab::empty();
    for (name, values) in [("a.json", json!([0, 0, 1])), ("b.json", json!([1, 1, 1]))] {
        lab.write(name, scored("m", values).to_string().replace("\"correct\"", "\"jailbroken\""));
    }
    has(&first(&lab, "a.json b.json"), json!({"better": null}));
    assert_eq!(refusals(&lab, "a.json b.json --fail-if-worse"), json!(["unknown_direction"]));
    lab.audit("compare a.json b.json --fail-if-worse --lower-is-better jailbroken").exits(1).says("WORSE");
    lab.audit("compare a.json b.json --fail-if-worse --higher-is-better jailbroken").exits(0);
    lab.audit("compare a.json b.json --higher-is-better jailbroken --lower-is-better jailbroken").exits(2);
    // Inspect's letters for correct and incorrect say it.
    for (name, values) in [("a.json", json!(["C", "C"])), ("b.json", json!(["C", "I"]))] {
        lab.write(name, scored("m", values).to_string().replace("\"correct\"", "\"graded\""));
    }
    lab.audit("compare a.json b.json --fail-if-worse").exits(1).says("WORSE");
}

#[test]
fn the_gate_takes_a_higher_exit_status_for_worse() {
    let (_socket, url) = crate::support::mock::closed_port();
    let lab = Lab::upstream(&url);
    lab.audit("record --out good -- true");
    lab.audit("record --out bad -- false");
    lab.audit("compare good bad --fail-if-worse").exits(1).says("WORSE");
    lab.audit("compare bad good --fail-if-worse").exits(0);
}

#[test]
fn the_gate_fails_on_a_log_that_did_not_finish_under_any_rule_for_gaps() {
    for (key, value) in [("status", json!("error")), ("status", json!("started")), ("invalidated", json!(true))] {
        let lab = logs(json!([1, 1, 1]), json!([1]));
        let mut log = scored("m", json!([1]));
        log[key] = value;
        lab.write("b.json", log.to_string());
        for paths in ["a.json b.json", "b.json a.json"] {
            let words = format!("{paths} --missing drop-task");
            assert_eq!(refusals(&lab, &format!("{words} --fail-if-worse")), json!(["unfinished_log"]));
            has(&first(&lab, &words), json!({"n": 1}));
        }
    }
}

#[test]
fn sides_without_a_task_in_common_are_refused() {
    let lab = logs(json!([1, 1]), json!([1]));
    lab.write("b.json", log("m", 1.0, vec![sample("other", 1, 1)]).to_string());
    for rule in ["", " --missing drop-task", " --missing as-worst"] {
        lab.audit(&format!("compare a.json b.json{rule}")).exits(1).says("no task in common");
    }
}

#[test]
fn two_models_with_identical_replies_get_a_warning() {
    let lab = Lab::empty();
    for (name, scores) in [("a", json!([1, 0])), ("b", json!([1, 0])), ("c", json!([1, 1]))] {
        lab.write(&format!("{name}.json"), scored(name, scores).to_string());
    }
    lab.audit("compare a.json b.json").exits(0).says("identical replies");
    for words in ["a.json c.json", "a.json a.json"] {
        assert_eq!(lab.json(&format!("compare {words}"), 0)["pairings"][0]["warnings"], json!([]));
    }
    assert_eq!(
        crate::imports::flaws(&lab.json("import inspect a.json b.json c.json --out run", 0)),
        ["identical_replies"]
    );
}

#[test]
fn the_gate_holds_a_log_to_its_own_reducer_or_refuses() {
    let lab = Lab::empty();
    for (reducer, said) in [("pass_at_2", "in `correct (pass_at_2)`"), ("mine", "can't be computed")] {
        for (name, scores) in [("a.json", [1, 0, 1, 0]), ("b.json", [1, 1, 0, 0])] {
            let mut log = log("m", 0.0, (0..4).map(|n| sample(n / 2, n % 2 + 1, scores[n as usize])).collect());
            log["eval"]["config"] = json!({"epochs": 2, "epochs_reducer": [reducer]});
            lab.write(name, log.to_string());
        }
        lab.audit("compare a.json b.json --fail-if-worse").exits(1).says(said);
        lab.audit("compare a.json b.json --fail-if-worse --score correct").exits(0);
    }
}

#[test]
fn a_benchmark_that_was_added_is_not_held_against_another() {
    let lab = logs(json!([1, 1]), json!([1, 1]));
    lab.write("new/same.json", lab.read("b.json"));
    lab.write("new/hard.json", scored("m", json!([0, 0])).to_string().replace("sums", "hard"));
    lab.audit("compare a.json new --fail-if-worse").exits(0).says("the baseline lacks the benchmark of `new#hard`");
}
