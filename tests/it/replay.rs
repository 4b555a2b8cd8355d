//! Replays under a changed study, and the `recorded` backend.

use serde_json::json;

use crate::support::{
    Lab, has,
    mock::{Mock, answer, call},
};

#[test]
fn an_unchanged_study_replays_without_its_tools() {
    let lab = Lab::with(json!({"tools": {"echo": {"command": ["sh", "-c", "echo x >> calls"]}}}));
    lab.tasks(2).run();
    has(&lab.json("replay run --study study.json", 0), json!({"ok": true, "episodes": 2, "divergences": []}));
    assert_eq!(lab.read("calls"), "x\nx\n");
}

#[test]
fn a_changed_prompt_diverges_in_its_own_arm_only() {
    let lab = Lab::with(json!({"arms": {"a": {"baseline": true}, "b": {"append_input": " Hurry."}}}));
    lab.run().patch(json!({"arms": {"b": {"append_input": " Relax."}}}));
    let replay = lab.json("replay run --study study.json", 1);
    assert_eq!(replay["divergences"].as_array().unwrap().len(), 1);
    has(&replay["divergences"][0], json!({"label": "t1/m/b/0", "seq": 1}));
    lab.audit("replay run --study study.json").exits(1).says("-      Task 1? Hurry.\n+      Task 1? Relax.");
}

#[test]
fn a_changed_scorer_tool_file_or_task_list_diverges_where_it_matters() {
    type Change = fn(&Lab) -> &Lab;
    let changes: [(Change, &str); 3] = [
        (|lab| lab.patch(json!({"scorers": {"correct": {"type": "match"}}})), "`scored` differs"),
        (|lab| lab.write("tool.sh", "echo other"), "the tool `echo` has changed"),
        (|lab| lab.tasks(2), "the run has no such cell"),
    ];
    for (change, message) in changes {
        let lab = Lab::with(json!({"tools": {"echo": {"command": ["sh", "tool.sh"]}}}));
        change(lab.write("tool.sh", "cat").run()).audit("replay run --study study.json").exits(1).says(message);
    }
}

#[test]
fn recorded_replies_run_a_study_again_and_never_go_live() {
    let mock = Mock::start(|seen| if seen.turn() == 0 { call("echo", json!({})) } else { answer("It is 42.") });
    let lab = Lab::served(&mock.url);
    lab.run().patch(json!({
        "models": {"m": {"api": "recorded", "path": "run", "base_url": null, "model": null}},
        "scorers": {"exact": {"type": "match"}},
    }));
    lab.audit("run study.json --out again").exits(0).says("recorded in an earlier run");
    has(&lab.audit("cells again --format jsonl").exits(0).out.parse().unwrap(), json!({"correct": 1, "exact": 0}));
    lab.patch(json!({"tools": {"echo": {"command": ["echo", "other"]}}}));
    lab.audit("run study.json --out changed").exits(3).says("request 2 is not the recorded one");
    assert_eq!(mock.seen().len(), 2);
}
