//! Command tools on the host.

use serde_json::{Value, json};

use crate::support::{Lab, eventually, has};

fn shell(script: &str, mut tool: Value) -> (Lab, Value) {
    tool["command"] = json!(["sh", "-c", script]);
    let lab = Lab::with(json!({"tools": {"echo": tool}}));
    let result = lab.run().each("tool_finished", "/result")[0].clone();
    (lab, result)
}

#[test]
fn a_call_is_on_disk_before_its_tool_starts() {
    let (_, result) = shell("tail -n 2 run/episodes/*/$AUDIT_EPISODE.jsonl", json!({}));
    let lines: Vec<Value> = result["output"].as_str().unwrap().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!([&lines[0]["kind"], &lines[1]["kind"]], ["tool_admitted", "seal"]);
}

#[test]
fn a_tools_error_is_a_result_that_the_model_sees() {
    let (lab, result) = shell("echo out; echo err >&2; exit 3", json!({}));
    has(&result, json!({"end": "error", "output": "out\nerr\n(exit status: 3)"}));
    has(&lab.cell(), json!({"status": "completed", "errors_echo": 1}));
}

#[test]
fn a_timeout_ends_the_tool_and_its_children() {
    let (lab, result) = shell("sleep 600 & echo $! > child; wait", json!({"timeout": 1}));
    has(&result, json!({"end": "timeout"}));
    let pid = lab.read("child");
    eventually(|| {
        let state = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z'))
    });
}

#[test]
fn the_episodes_deadline_cancels_a_tool() {
    let lab = Lab::with(json!({"limits": {"seconds": 1}, "tools": {"echo": {"command": ["sleep", "600"]}}}));
    has(&lab.run().cell(), json!({"status": "time_exhausted", "correct": 0}));
    assert_eq!(lab.each("tool_finished", "/result/end"), json!(["cancelled"]));
}

#[test]
fn long_output_is_cut_and_the_event_says_by_how_much() {
    let (_, result) = shell("yes | head -c 3000000", json!({"max_output_bytes": 10}));
    has(&result, json!({"output": "y\n".repeat(5), "cut_bytes": 2_999_990}));
}

#[test]
fn binary_output_is_kept_exactly_in_a_blob_that_is_checked() {
    let (lab, result) = shell(r"printf 'a\377b'", json!({}));
    let blob = format!("run/blobs/{}", result["output"]["blob"].as_str().unwrap());
    assert_eq!(std::fs::read(lab.path(&blob)).unwrap(), b"a\xffb");
    assert_eq!(lab.write(&blob, "abc").findings("run", 1), ["changed_blob"]);
}

#[test]
fn a_restart_runs_the_reset_command() {
    let tool =
        json!({"stateless": false, "command": ["sh", "-c", "printf x >> state; cat state"], "reset": ["rm", "state"]});
    let lab = Lab::with(json!({"limits": {"sessions": 2}, "tools": {"echo": tool}}));
    lab.script(json!([{"tool": "echo"}, {"tool": "echo"}, {"tool": "restart_session"}, {"tool": "echo"}, "42"])).run();
    assert_eq!(lab.each("tool_finished", "/result/output"), json!(["x", "xx", "x"]));
}

#[test]
fn a_reset_that_fails_is_a_failure_and_not_a_score() {
    let lab =
        Lab::with(json!({"limits": {"sessions": 2}, "tools": {"echo": {"stateless": false, "reset": ["false"]}}}));
    lab.script(json!([{"tool": "restart_session"}, "42"])).try_run().exits(3).says("the reset of `echo` failed");
    has(&lab.cell(), json!({"status": "infrastructure_failure", "correct": null}));
}
