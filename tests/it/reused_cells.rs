//! `audit run --reuse`: a grown study pays only for its new cells, and nobody chooses the old ones.

use serde_json::{Value, json};

use crate::support::{
    Lab, PROJECT, files, forge, has,
    mock::{Act, Mock, answer, call, completion},
};

/// Three tasks of two calls each, run into `first`. Only `t2` is answered wrongly.
fn finished() -> (Lab, Mock) {
    let mock = Mock::start(|seen| match seen.turn() {
        _ if seen.json["model"] == "judge" => answer("verdict: correct"),
        0 => call("echo", json!({"say": "hello"})),
        _ => answer(if seen.json.to_string().contains("Question 2") { "No." } else { "42" }),
    });
    let lab = Lab::served(&mock.url);
    questions(&lab, 3).audit("run study.json --out first").exits(0);
    (lab, mock)
}

fn questions(lab: &Lab, count: usize) -> &Lab {
    lab.rows(
        "tasks.jsonl",
        (1..=count).map(|n| json!({"id": format!("t{n}"), "input": format!("Question {n}"), "target": 42})),
    )
}

fn column(lab: &Lab, name: &str) -> Value {
    lab.cells().iter().map(|cell| cell[name].as_f64()).collect()
}

#[test]
fn further_tasks_and_seeds_cost_only_their_own_cells() {
    let (lab, mock) = finished();
    questions(&lab, 4).patch(json!({"seeds": [0, 1]}));
    let worst = |flags| {
        let said = lab.audit(&format!("run study.json --dry-run --json{flags}")).exits(0);
        said.out.parse::<Value>().unwrap()["worst"]["tokens"].as_u64().unwrap()
    };
    assert_eq!(worst(" --reuse first"), worst("") / 8 * 5);

    let summary = lab.json("run study.json --out run --reuse first", 0);
    assert_eq!(mock.count(), 6 + 5 * 2);
    has(&summary["usage"], json!({"model_calls": 10}));
    has(&summary["reused"], json!({"cells": 3}));
    assert_eq!(summary["reused"]["usage"], lab.json("verify first", 0)["usage"]);
    std::fs::remove_dir_all(lab.path("first")).unwrap();
    assert_eq!(column(&lab, "correct"), json!([1.0, 1.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0]));
    assert_eq!(column(&lab, "model_calls"), json!(vec![2.0; 8]));
    assert_eq!(lab.query("select count(*) n from tool_calls"), json!([[8]]));
    lab.audit("analyze run").exits(0).says("3 cells reused from run").says("not preregistered");
    lab.audit("show run").exits(0).says("3 cells, for which earlier runs spent");
    lab.audit("show run t2/m/default/0").exits(0).says("No.");
    lab.audit("replay run --study study.json").exits(0);
    lab.audit("pack run --out run.zst --public --withhold-targets --accept").exits(0);
    lab.audit("verify run.zst").says("3 cells reused");
    lab.audit("export atif run --out atif").exits(0);
    assert_eq!(files(&lab.path("atif")).len(), 8);

    questions(&lab, 5).audit("run study.json --out third --reuse run").exits(0).says("8 cells reused");
    assert_eq!(mock.count(), 16 + 2 * 2);
    lab.audit("verify third").exits(0).says("in run");
    lab.audit("rescore third --study study.json --out fourth").exits(0);
}

#[test]
fn a_further_model_needs_no_server_for_the_old_one_and_resumes_without_the_flag() {
    let (lab, mock) = finished();
    let (_socket, closed) = crate::support::mock::closed_port();
    let new = json!({"base_url": mock.url, "model": "new", "stream": false});
    lab.patch(json!({"models": {"m": {"base_url": closed}, "new": new}}));
    lab.audit("run study.json --out run --reuse first --stop-after 1 -j1").exits(3);
    lab.patch(json!({"max_attempts": 5})).audit("amend run --study study.json --reason more").exits(0);
    lab.resume().exits(0);
    lab.audit("verify run").exits(0);
    assert_eq!(mock.count(), 12);
}

#[test]
fn a_judges_scores_stand_until_it_or_the_target_changes() {
    let (lab, mock) = finished();
    let judge = json!({"base_url": mock.url, "model": "judge", "agent": false});
    lab.patch(json!({"models": {"j": judge}, "scorers": {"judged": {"type": "judge", "model": "j"}}}));
    lab.audit("run study.json --out second --reuse first").exits(0).says("3 have another scorer");
    assert_eq!(mock.count(), 6 + 3);

    questions(&lab, 4).edit("tasks.jsonl", r#"Question 1","target":42"#, r#"Question 1","target":7"#);
    lab.audit("run study.json --out run --reuse second").exits(0).says("1 have another scorer or target");
    assert_eq!(mock.count(), 9 + 1 + 3);
    assert_eq!(column(&lab, "correct"), json!([0.0, 0.0, 1.0, 1.0]));
    assert_eq!(column(&lab, "judged"), json!(vec![1.0; 4]));
    lab.audit("rescore run --study study.json --out again").exits(0);
    assert_eq!(mock.count(), 13 + 4);
    lab.patch(json!({"scorers": {"judged": {"verdicts": {"correct": 5, "incorrect": 0}}}}));
    lab.audit("run study.json --out stricter --reuse run").exits(0).says("4 have another scorer");
    assert_eq!(mock.count(), 17 + 4);
}

#[test]
fn a_cell_that_is_changed_to_draw_it_again_shows_in_the_stamp() {
    let (lab, _mock) = finished();
    lab.edit("tasks.jsonl", "Question 2", "Question  2");
    lab.audit("run study.json --out run --reuse first").exits(0);
    lab.audit("analyze run").exits(0).says("2 cells reused").says("1 more that were changed or dropped");
}

#[test]
fn an_unchanged_cell_that_is_run_again_does_not_verify() {
    let (lab, _mock) = finished();
    lab.audit("run study.json --out honest --reuse first").exits(0);
    lab.run().copy(lab.path("honest/sources"), "run/sources");
    let report = lab.json("verify first", 0);
    let reuse = json!({"runs": [{"run": report["run"], "root": report["root"]}], "idle": ["m"]});
    forge::replan(&lab, r#""analysis":"#, &format!(r#""reuse":{reuse},"analysis":"#));
    assert!(lab.findings("run", 1).contains(&"wrong_episode".into()));
}

#[test]
fn a_run_that_is_unfinished_unrelated_overlapping_edited_or_a_strangers_is_refused() {
    let (lab, _mock) = finished();
    let refused = |flags: &str, code, words| {
        lab.audit(&format!("run study.json --out run {flags}")).exits(code).says(words);
        assert!(!lab.path("run").exists());
    };
    lab.audit("run study.json --out paused --stop-after 1 -j1").exits(3);
    refused("--reuse paused", 2, "not closed with every cell scored");
    lab.audit("run study.json --out trial --limit 1").exits(0);
    refused("--reuse first --reuse trial", 2, "both have t1");
    refused("--reuse first --shard 1/2", 2, "cannot be used with");
    lab.patch(json!({"agent": {"system": "Think."}}));
    refused("--reuse first", 2, "differs in its model, prompts");
    std::fs::remove_dir_all(lab.path("home")).unwrap();
    refused("--reuse first", 2, "don't trust its signer");
    lab.edit(&format!("first/episodes/{}", files(&lab.path("first/episodes"))[0]), "hello", "jello");
    refused("--reuse first", 1, "doesn't verify");
}

#[test]
fn a_model_that_has_changed_since_is_not_mixed_with_its_old_cells() {
    let (lab, _mock) = finished();
    let as_other = |_: &crate::support::mock::Seen| {
        let mut reply = completion(json!({"role": "assistant", "content": "42"}), 1);
        reply["model"] = "another".into();
        Act::ok(reply)
    };
    let other = Mock::with_preflight(as_other, as_other);
    questions(&lab, 4).patch(json!({"models": {"m": {"base_url": other.url}}}));
    lab.audit("run study.json --out run --reuse first").exits(3).says("is not what it was in run");
    assert_eq!(other.count(), 0);
}

#[test]
fn a_program_is_run_only_for_its_new_seeds() {
    let lab = Lab::empty();
    let script = format!(
        "echo >>{}; echo '{{\"step\": 1, \"series\": {{\"loss\": 3}}}}'; echo '{{\"metrics\": {{\"loss\": 2}}}}'",
        lab.path("starts").display()
    );
    let study = json!({"program": {"command": ["sh", "-c", script], "metrics": ["loss"]}, "sandbox": {"type": "none"}});
    lab.write("study.json", study.to_string()).audit("run study.json --out first").exits(0);
    lab.patch(json!({"seeds": [0, 1, 2]})).audit("run study.json --out run --reuse first").exits(0);
    assert_eq!(lab.read("starts").len(), 3);
    assert_eq!(column(&lab, "loss"), json!(vec![2.0; 3]));
    assert_eq!(lab.audit("cells run --series --format jsonl").exits(0).out.lines().count(), 3);
}

#[test]
fn new_cells_begin_with_what_the_reused_ones_observed() {
    let observe = json!({"command": ["sh", "-c", "echo \"{\\\"drawn\\\": $$}\""], "metrics": ["drawn"]});
    let lab = Lab::with(json!({"observe": observe, "arms": {"plain": {"baseline": true}}}));
    lab.audit("run study.json --out first").exits(0);
    lab.patch(json!({"arms": {"more": {"append_input": "!"}}}))
        .audit("run study.json --out run --reuse first")
        .exits(0);
    let drawn = column(&lab, "drawn");
    assert!(drawn[0].is_number() && drawn[0] == drawn[1]);
}

#[test]
fn a_replay_reaches_the_work_of_reused_and_of_rescored_cells() {
    let scorer = |script| json!({"scorers": {"own": {"type": "command", "command": ["sh", "-c", script]}}});
    let lab = Lab::with(json!({"tools": {"echo": {"command": ["sh", "-c", "cat said"]}}}));
    lab.patch(scorer("echo 1")).write("said", "this").audit("run study.json --out first").exits(0);
    lab.audit("run study.json --out run --reuse first").exits(0);
    lab.audit("rescore first --study study.json --out rescored").exits(0);
    lab.audit("replay run --study study.json --rerun-tools").exits(0);
    lab.write("said", "that").audit("replay run --study study.json --rerun-tools").exits(1).says("that");
    lab.patch(scorer("echo 0")).audit("replay run --study study.json").exits(1).says("the scorer `own`");
    lab.patch(scorer("echo 1")).patch(json!({"agent": {"system": "Think."}}));
    for run in ["run", "rescored"] {
        lab.audit(&format!("replay {run} --study study.json")).exits(1).says("Think.");
    }
}

#[test]
fn a_changed_helper_of_a_tools_script_is_a_changed_tool() {
    let (lab, _mock) = finished();
    lab.write("tool.sh", ". ./helper.sh\n").write("helper.sh", "echo one");
    lab.patch(json!({"tools": {"echo": {"command": ["sh", "tool.sh"]}}})).audit("run study.json --out second").exits(0);
    lab.audit("run study.json --out same --reuse second").exits(0);
    lab.write("helper.sh", "echo two").audit("run study.json --out run --reuse second").exits(2).says("helper.sh");
}

#[test]
fn only_a_whole_run_of_its_own_episodes_under_todays_rules_is_reused() {
    let lab = Lab::new();
    lab.write("home/trusted_keys", std::fs::read(format!("{PROJECT}/journals/signer.pub")).unwrap());
    for (run, cause) in [
        ("v2/table", "it is an import"),
        ("v2/shard-1", "only a part of a run"),
        ("v2/disclosure", "only a part of a run"),
        ("v2/labelled", "only seals the labels"),
        ("v2/fork", "its cells are forks"),
        ("v1/apis", "under rules version 1"),
        ("v2/overrun", "not closed with every cell scored"),
    ] {
        lab.audit(&format!("run study.json --out run --reuse {PROJECT}/journals/{run}")).exits(2).says(cause);
    }
}
