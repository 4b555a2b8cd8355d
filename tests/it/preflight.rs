//! What is checked before the first cell, and what episodes are held to afterwards.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{
    Lab, forge, has,
    mock::{Act, Mock, answer, completion},
};

/// A server that describes itself as vLLM does, with a list of models that a test can change.
pub fn vllm(handler: impl Fn(&Mutex<Value>) -> Act + Send + Sync + 'static) -> (Lab, Mock, Arc<Mutex<Value>>) {
    let models = Arc::new(Mutex::new(json!([{"id": "mock", "owned_by": "vllm", "max_model_len": 100}])));
    let listed = models.clone();
    let changed = models.clone();
    let preflight = move |seen: &crate::support::mock::Seen| match seen.path() {
        "/v1/models" => Act::ok(json!({"data": *listed.lock().unwrap()})),
        "/version" => Act::ok(json!({"version": "0.9"})),
        _ => answer("OK"),
    };
    let mock = Mock::with_preflight(preflight, move |_| handler(&changed));
    (Lab::served(&mock.url), mock, models)
}

#[test]
fn the_probe_has_the_tools_and_no_task_and_its_usage_is_kept_apart() {
    let (lab, _mock, _) = vllm(|_| answer("42"));
    let found = json!({"version": "0.9", "model": "mock", "revision": null, "context_tokens": 100, "loaded": ["mock"],
        "learned": {"provider": "vllm", "window": 100}});
    assert_eq!(lab.run().each("preflight", "/models/m"), json!([found]));
    let probe = lab.read(&format!("run/blobs/{}", lab.each("probe_started", "/request")[0].as_str().unwrap()));
    assert!(probe.contains(r#""name":"echo""#) && !probe.contains("Task 1"));
    let report = lab.json("verify run", 0);
    assert_eq!([&report["usage"]["model_calls"], &report["preflight_usage"]["output_tokens"]], [1, 5]);
    lab.edit("run/run.jsonl", r#""output_tokens":5"#, r#""output_tokens":1"#);
    forge::reseal(&lab);
    assert_eq!(lab.findings("run", 1), ["ledger_mismatch"]);
}

#[test]
fn a_model_that_fails_its_probe_gets_no_task() {
    type Reply = fn() -> Act;
    let replies: [(Reply, &str); 3] = [
        (|| Act::ok(json!({"choices": [{"message": {"content": "OK"}}]})), "reports no usage"),
        (|| Act::ok(completion(json!({"content": "OK"}), 999)), "above its cap"),
        (|| Act::error(400, "tools are not supported"), "tools are not supported"),
    ];
    for (reply, says) in replies {
        let mock = Mock::with_preflight(move |_| reply(), |_| answer("42"));
        let lab = Lab::served(&mock.url);
        lab.try_run().exits(3).says("PAUSED (preflight)").says(says);
        assert_eq!((mock.seen().len(), lab.findings("run", 3)), (0, vec!["incomplete_run".to_owned()]));
    }
}

#[test]
fn a_requirement_that_is_unmet_or_unknown_stops_the_run() {
    for (require, says) in
        [(json!({"context_tokens": 8}), "must be `8`, and is `100`"), (json!({"revision": "abc"}), "is unknown")]
    {
        let (lab, _mock, _) = vllm(|_| answer("42"));
        lab.patch(json!({"models": {"m": {"require": require}}})).try_run().exits(3).says(says);
    }
}

#[test]
fn requirements_are_checked_at_each_episode() {
    let (lab, _mock, _) = vllm(|models| {
        models.lock().unwrap().as_array_mut().unwrap().push(json!({"id": "intruder"}));
        answer("42")
    });
    lab.tasks(2).patch(json!({"max_attempts": 1, "models": {"m": {"require": {"only_loaded": true}}}}));
    lab.audit("run study.json --out run -j1").exits(3).says("must be the only model loaded");
    assert_eq!(lab.each("attempt_ended", "/status"), json!(["completed", "infrastructure_failure"]));
}

#[test]
fn usage_beyond_the_context_is_a_failure() {
    let (lab, _mock, _) = vllm(|_| Act::ok(completion(json!({"content": "42"}), 5).to_string().replace("20", "2000")));
    lab.try_run().exits(3).says("above the model's context of 100");
    has(&lab.cell(), json!({"status": "infrastructure_failure", "correct": null}));
}

#[test]
fn a_resume_refuses_a_model_that_has_changed() {
    let (lab, mock, models) = vllm(|_| Act::error(401, "later"));
    lab.try_run().exits(3);
    models.lock().unwrap()[0]["max_model_len"] = 50.into();
    lab.resume().exits(3).says("its `context_tokens` was `100`, and is now `50`");
    assert_eq!((mock.seen().len(), lab.events("preflight").len()), (1, 2));
}

#[test]
fn the_tools_that_tasks_bring_are_probed_once_for_each_shape() {
    let tool = |name: &str, kind: &str| {
        let parameters = json!({"type": "object", "properties": {name: {"type": kind}}});
        json!([{"name": name, "command": ["cat"], "parameters": parameters}])
    };
    let tasks = [tool("first", "string"), tool("second", "string"), tool("third", "array")];
    let tasks = tasks.map(|tools| json!({"input": "Task?", "target": "42", "tools": tools}));
    let picky = |seen: &crate::support::mock::Seen| match seen.body.contains("array") {
        true => Act::error(400, "an array needs `items`"),
        false => answer("OK"),
    };
    let mock = Mock::with_preflight(picky, |_| answer("42"));
    let lab = Lab::served(&mock.url);
    lab.rows("tasks.jsonl", tasks).patch(json!({"sandbox": {"type": "none"}}));
    lab.try_run().exits(3).says("PAUSED (preflight)").says("an array needs `items`");
    assert_eq!((mock.seen().len(), lab.events("probe_started").len()), (0, 3));
}

#[test]
fn a_scorer_that_lacks_its_code_stops_the_run_unless_a_task_brings_it() {
    let imports = "test -e checks.py || echo 'python3: No module named checks' >&2; exit 1";
    for script in [imports, "checks || exit 1"] {
        let scorer = json!({"type": "command", "command": ["sh", "-c", script], "fail_codes": [1]});
        let lab = || Lab::with(json!({"scorers": {"s": scorer}}));
        lab().try_run().exits(2).says("`scorers.s.command` doesn't start").says("checks");
        lab().patch(json!({"workspace": {"files": {"checks.ini": ""}}})).try_run().exits(2);
        lab().patch(json!({"workspace": {"files": {"checks.py": ""}}})).run();
        lab().patch(json!({"scorers": {"s": {"probe": false}}})).run();
    }
}

#[test]
fn a_scorer_that_never_looks_in_the_workspace_for_its_module_stops_the_run() {
    let command = json!(["sh", "-c", "echo \"No module named 'solution'\" >&2; exit 1"]);
    let scorers = json!({"s": {"type": "command", "command": command, "fail_codes": [1]}});
    let lab = Lab::with(json!({"scorers": scorers, "workspace": {"files": {"solution.py": ""}}}));
    lab.try_run().exits(2).says("even with solution.py in the workspace");
}

#[test]
fn a_hidden_script_runs_without_a_sandbox() {
    let scorers = json!({"s": {"type": "command", "command": ["./run.sh"], "fail_codes": [1]}});
    let workspace = json!({"hidden_files": {"run.sh": "#!/bin/sh\nexit 0\n"}});
    let lab = Lab::with(json!({"scorers": scorers, "workspace": workspace, "sandbox": {"type": "none"}}));
    assert_eq!(lab.run().cells()[0]["s"], 1);
}

#[test]
fn a_probe_that_is_lost_stays_on_the_books() {
    let first = std::sync::atomic::AtomicBool::new(true);
    let probe = move |seen: &crate::support::mock::Seen| match !seen.body.is_empty()
        && first.swap(false, std::sync::atomic::Ordering::Relaxed)
    {
        true => Act::Drop,
        false => answer("OK"),
    };
    let mock = Mock::with_preflight(probe, |_| answer("42"));
    has(&Lab::served(&mock.url).run().json("verify run", 0)["preflight_usage"], json!({"unsettled_calls": 1}));
}
