//! Stopping a run, and going on with it.

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{
    Lab, Said, eventually, has,
    mock::{Act, Mock, answer, call},
};

fn start(lab: &Lab) -> Child {
    lab.command("run study.json --out run -j1").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// A run that was killed while it waited for its second reply.
fn killed(stateless: bool) -> (Lab, Mock) {
    let mock = Mock::start(|seen| match (seen.n, seen.turn()) {
        (1, _) => Act::Hang,
        (_, 0) => call("echo", json!({})),
        _ => answer("42"),
    });
    let lab = Lab::served(&mock.url);
    let mut child = start(lab.patch(json!({"tools": {"echo": {"stateless": stateless}}})));
    eventually(|| mock.seen().len() == 2);
    lab.resume().exits(2).says("another program is writing");
    child.kill().unwrap();
    child.wait().unwrap();
    (lab, mock)
}

#[test]
fn after_a_kill_only_the_call_in_flight_is_repeated() {
    let (lab, mock) = killed(true);
    has(&lab.json("verify run", 3)["usage"], json!({"output_tokens": 7, "unsettled_tokens": 15353}));
    let episode = lab.episodes().remove(0);
    lab.write(&episode, lab.read(&episode) + r#"{"seq":9,"prev":"#);
    assert_eq!(lab.findings("run", 3), ["torn_tail", "incomplete_run"]);
    lab.resume().exits(0);
    assert_eq!(mock.seen().len(), 3);
    has(&lab.cell(), json!({"correct": 1, "attempts": 1, "calls_echo": 1, "unsettled_tokens": 15353}));
    lab.audit("verify run").exits(0);
}

#[test]
fn an_episode_whose_tools_had_state_is_interrupted_and_tried_again() {
    let (lab, _mock) = killed(false);
    lab.resume().exits(0);
    assert_eq!(lab.each("attempt_ended", "/status"), json!(["interrupted", "completed"]));
    has(&lab.json("verify run", 0)["usage"], json!({"output_tokens": 7 + 5, "unsettled_calls": 1}));
}

#[test]
fn a_signal_pauses_once_the_call_in_flight_is_journaled() {
    [Signal::INT, Signal::TERM, Signal::HUP].into_iter().for_each(pause_by);
}

fn pause_by(signal: Signal) {
    crate::support::stop_ignoring_hangups();
    let script = "touch called; while [ ! -e go ]; do sleep 0.05; done";
    let lab = Lab::with(json!({"tools": {"echo": {"command": ["sh", "-c", script]}}}));
    let mut child = start(lab.tasks(3));
    eventually(|| lab.path("called").exists());
    kill_process(Pid::from_child(&child), signal).unwrap();
    std::io::Read::read_exact(child.stderr.as_mut().unwrap(), &mut [0; "Pausing".len()]).unwrap();
    lab.write("go", "");
    Said::from(child.wait_with_output().unwrap()).exits(3).says("PAUSED (signal)");
    assert_eq!(lab.events("tool_finished").len(), 1);
    lab.resume().exits(0);
    assert_eq!(lab.events("tool_finished").len(), 3);
}

#[test]
fn under_nohup_a_closed_terminal_stops_nothing() {
    let script = "touch called; while [ ! -e go ]; do sleep 0.05; done";
    let lab = Lab::with(json!({"tools": {"echo": {"command": ["sh", "-c", script]}}}));
    let audit = lab.tasks(3).command("run study.json --out run -j1");
    let mut nohup = std::process::Command::new("nohup");
    nohup.arg(audit.get_program()).args(audit.get_args()).current_dir(lab.path(""));
    nohup.envs(audit.get_envs().map(|(name, value)| (name, value.unwrap())));
    let child = nohup.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| lab.path("called").exists());
    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    lab.write("go", "");
    Said::from(child.wait_with_output().unwrap()).exits(0);
    assert_eq!(lab.events("tool_finished").len(), 3);
}

#[test]
fn a_changed_study_or_another_key_cannot_resume() {
    let (mut lab, _mock) = killed(true);
    let before = lab.evidence();
    lab.patch(json!({"agent": {"system": "New."}})).resume().exits(2).says("changed");
    lab.env.push(("AUDIT_HOME".into(), "other".into()));
    lab.patch(json!({"agent": null})).resume().exits(2).says("not your key");
    assert_eq!(lab.evidence(), before);
}

#[test]
fn a_closed_run_never_changes() {
    let lab = Lab::new();
    let before = lab.run().evidence();
    lab.resume().exits(0);
    lab.try_run().exits(2).says("never overwritten");
    lab.audit("analyze run --out run/results").exits(2).says("inside the run");
    assert_eq!(lab.evidence(), before);
}

#[test]
fn an_episode_goes_on_in_a_workspace_that_outlasted_the_kill_or_that_is_rebuilt() {
    for loses in ["nothing", "a file", "everything"] {
        let mock = Mock::start(|seen| match (seen.n, seen.turn()) {
            (1, _) => Act::Hang,
            (_, 0) => call("write", json!({"path": "a", "content": "work"})),
            _ => answer("42"),
        });
        let lab = Lab::served(&mock.url);
        let mut child = start(lab.patch(json!({"agent": {"tools": ["write"]}, "max_attempts": 1})));
        eventually(|| mock.count() == 2);
        child.kill().and_then(|()| child.wait()).unwrap();
        let dir = lab.litter().remove(0);
        match loses {
            "a file" => {
                let file = crate::support::files(&dir).into_iter().find(|file| file.ends_with("/a")).unwrap();
                std::fs::remove_file(dir.join(file)).unwrap();
            }
            "everything" => std::fs::remove_dir_all(dir).unwrap(),
            _ => {}
        }
        lab.resume().exits(0);
        assert_eq!(lab.each("attempt_ended", "/status"), json!(["completed"]));
        assert_eq!(mock.count(), 3, "{loses}");
        assert!(lab.each("workspace_saved", "/diff")[0].as_str().unwrap().contains("+work") && lab.litter().is_empty());
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_full_disk_loses_nothing_that_was_sealed() {
    let lab = Lab::new();
    lab.tasks(40).audit("key").exits(0);
    // The disk is a small tmpfs, which is gone with its namespace, so the run is copied out of it.
    let script =
        format!("{} run study.json --out small/run; echo exit $?; cp -r small/run run", env!("CARGO_BIN_EXE_audit"));
    let mut full = std::process::Command::new("bwrap");
    full.args(["--dev-bind", "/", "/", "--size", "131072", "--tmpfs"])
        .arg(lab.path("small"))
        .args(["sh", "-c", &script]);
    Said::from(full.current_dir(lab.path("")).env("AUDIT_HOME", "home").output().unwrap())
        .says("No space left")
        .says("exit 2");
    let scored = lab.json("verify run", 3)["scored"].as_u64().unwrap();
    lab.resume().exits(0);
    assert!(scored > 0 && lab.json("verify run", 0)["episodes"] == 40);
}

#[test]
fn a_large_run_goes_on_at_once_and_still_never_closes_over_wrong_evidence() {
    let lab = Lab::new();
    lab.rows("replies.jsonl", [json!({"task": "t3", "replies": [{"error": "boom"}]}), json!({"replies": ["42"]})]);
    lab.tasks(1024).patch(json!({"seeds": [0, 1], "max_attempts": 1, "models": {"m": {"retries": 0}}}));
    lab.audit("run study.json --out run --stop-after 2").exits(3);
    let episode = lab.episodes().remove(0);
    let orphan = format!("run/blobs/{}", crate::support::forge::sha256("x"));
    let whole = lab.read(&episode);
    lab.edit(&episode, "Task", "Test").audit("verify run").exits(1);
    lab.audit("run study.json --out run --resume --stop-after 1").exits(1).says("doesn't verify").says("broken_chain");
    assert_eq!(lab.each("run_paused", "/reason").as_array().unwrap().len(), 1);
    lab.write(&episode, whole).write(&orphan, "y");
    lab.audit("run study.json --out run --resume --stop-after 1").exits(1).says("changed_blob");
    lab.write(&orphan, "x").audit("run study.json --out run --resume --stop-after 1").exits(3);
    let said = lab.json("run study.json --out run --resume --stop-after 1", 3);
    has(&said, json!({"failed": 2, "failed_attempts": 2}));
    let report = lab.json("verify run", 3);
    assert_eq!((&said["scored"], &said["usage"]), (&report["scored"], &report["usage"]));
    assert!(!lab.path(&orphan).exists() && report["findings"].as_array().unwrap().len() == 1);
}

#[test]
fn the_limit_on_open_files_is_raised_or_else_named() {
    let lab = Lab::new();
    let with = |limit: &str| {
        let own = lab.tasks(40).command("run study.json --out run --jobs 40");
        let mut limited = std::process::Command::new("sh");
        limited
            .args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)])
            .arg(own.get_program())
            .args(own.get_args());
        crate::support::Said::from(limited.env("AUDIT_HOME", "home").current_dir(lab.path("")).output().unwrap())
    };
    with("-n 99").exits(2).says("344 open files").says("use --jobs 5");
    with("-Sn 30").exits(0);
    assert!(lab.cells().iter().all(|cell| cell["attempts"] == 1));
}

#[test]
fn a_small_run_that_is_wrong_is_left_untouched() {
    let lab = Lab::new();
    lab.tasks(2).audit("run study.json --out run --stop-after 1").exits(3);
    let before = lab.edit(&lab.episodes()[0], "Task", "Test").evidence();
    lab.resume().exits(1).says("doesn't verify");
    lab.audit("close run --reason early").exits(1).says("doesn't verify");
    assert!(lab.evidence() == before);
}

#[test]
fn an_open_attempt_gets_a_new_grant_only_if_it_was_or_is_under_a_budget() {
    let mock = Mock::start(|seen| if seen.n < 2 { Act::error(401, "no") } else { answer("42") });
    let lab = Lab::served(&mock.url);
    lab.try_run().exits(3);
    lab.resume().exits(3);
    assert!(lab.events("grant").is_empty());
    let lab = Lab::with(json!({"budget": {"tokens": 1}}));
    lab.try_run().exits(3).says("budget");
    lab.patch(json!({"budget": null})).resume().exits(0);
    lab.audit("verify run").exits(0);
}
