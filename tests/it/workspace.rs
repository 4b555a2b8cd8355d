//! Workspaces and the built-in tools, on the host. `sandboxed.rs` has the sandboxes.

use serde_json::{Value, json};

use crate::support::{Lab, forge, has, holds, parse_lines};

pub fn lab(task: Value) -> Lab {
    let tools = ["bash", "read", "write", "replace", "patch", "submit"];
    let lab = Lab::with(json!({"tools": null, "agent": {"tools": tools}, "sandbox": {"type": "none"}}));
    lab.task(task);
    lab
}

pub fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({"command": command}))
}

#[test]
fn the_file_tools_do_what_they_say_or_tell_the_model_why_not() {
    let patch = |text: &str| ("patch", json!({"patch": text}));
    let replace = |old: &str| ("replace", json!({"path": "a.txt", "old": old, "new": "2"}));
    let both =
        "--- a/a.txt\n+++ b/a.txt\n@@ -7,2 +7,2 @@\n 2\n-three\n+3\n--- /dev/null\n+++ b/new.txt\n@@ -0,0 +1 @@\n+new";
    let steps = [
        (("read", json!({"path": "/workspace/a.txt", "start_line": 2, "end_line": 2})), "ok", "two\n"),
        (("read", json!({"path": "gone"})), "error", "can't read gone"),
        (("read", json!({})), "error", "`path` must be given"),
        (("write", json!({"path": "d/e/f", "content": "é"})), "ok", "2 bytes"),
        (("write", json!({"path": "../out", "content": ""})), "error", "not a file in the workspace"),
        (replace("e"), "error", "more than once"),
        (replace("four"), "error", "doesn't hold"),
        (replace("two"), "ok", "Changed a.txt"),
        (patch(&format!("{both}\n--- d/e/f\n+++ d/e/f\n@@ -1 +1 @@\n-no\n+x\n")), "error", "nothing was changed"),
        (
            patch("--- a.txt\n+++ a.txt\n@@ -1,2 +1,2 @@\n-one\n+1\n 2\n-three\n+3\n"),
            "error",
            "more lines than its `@@`",
        ),
        (("read", json!({"path": "a.txt", "start_line": 2, "end_line": 1})), "error", "is before"),
        (patch("please fix it"), "error", "not a unified diff"),
        (patch(both), "ok", "Changed a.txt, new.txt"),
        (bash("cat a.txt new.txt d/e/f"), "ok", "one\n2\n3\nnew\né"),
    ];
    let results = lab(json!({"files": {"a.txt": "one\ntwo\nthree\n"}})).calls(&steps.clone().map(|step| step.0));
    assert_eq!(results.len(), steps.len());
    for (result, (_, end, text)) in results.iter().zip(steps) {
        holds(&result["output"], text);
        assert_eq!(result["end"], end, "{text}");
    }
}

#[test]
fn files_that_the_prompt_quotes_are_in_the_workspace_too() {
    let lab = lab(json!({"files": {"a": "quoted"}}));
    lab.patch(json!({"tasks": {"template": "Read {{ files.a }}"}}));
    assert_eq!(lab.calls(&[bash("cat a")])[0]["output"], "quoted");
}

#[test]
fn code_from_a_task_or_a_model_never_runs_on_the_host_by_default() {
    let lab = lab(json!({"setup": "true"}));
    lab.patch(json!({"sandbox": null, "agent": {"tools": ["write"]}}));
    lab.try_run().exits(2).says("has a `setup` script, and the study has no sandbox");
    lab.tasks(1).patch(json!({"scorers": {"own": {"type": "command", "command": ["sh", "-c", "echo 1"]}}}));
    lab.try_run().exits(2).says("runs on files that the model writes");
}

#[test]
fn no_link_or_pipe_leads_a_file_tool_astray() {
    let lab = lab(json!({}));
    let made = bash(&format!("ln -s {} link; ln -s .. up; mkfifo pipe", lab.path("tasks.jsonl").display()));
    let write = |path| ("write", json!({"path": path, "content": "x"}));
    let results = lab.calls(&[
        made,
        ("read", json!({"path": "link"})),
        write("link"),
        write("up/x"),
        ("read", json!({"path": "pipe"})),
        write("pipe"),
    ]);
    assert!(results[1..].iter().all(|result| result["end"] == "error"), "{results:?}");
    assert!(lab.read("tasks.jsonl").contains("Task 1"));
    assert_eq!(lab.each("workspace_saved", "/omitted"), json!([1]));
}

#[test]
fn a_finishing_call_ends_the_episode_unless_it_fails() {
    let lab = lab(json!({}));
    let calls =
        json!([{"name": "submit", "arguments": {"answer": 42}}, {"name": "bash", "arguments": {"command": "true"}}]);
    has(&lab.script(json!([{"text": "41", "calls": calls}])).run().cell(), json!({"correct": 1, "tool_calls": 1}));
    assert_eq!(lab.each("tool_denied", "/reason"), json!(["abandoned"]));

    let lab = Lab::with(json!({"tools": {"echo": {"command": ["grep", "42"], "finish": true}}}));
    lab.script(json!([{"tool": "echo", "arguments": {"n": 1}}, {"tool": "echo", "arguments": {"n": 42}}])).run();
    assert_eq!(lab.each("outcome", "/answer"), json!(["42"]));
}

#[test]
fn the_set_up_runs_once_for_a_task_and_the_teardown_after_every_episode() {
    let lab = lab(json!({}));
    let log = |word| format!("echo {word} $(cat n) >> {}", lab.path("log").display());
    let workspace = json!({"files": {"n": "{{ id }}"}, "setup": log("up"), "teardown": log("down") + "; false"});
    lab.patch(json!({"workspace": workspace, "seeds": [1, 2], "max_attempts": 2}));
    lab.script(json!([{"tool": "bash", "arguments": {"command": "printf + >> n"}}])).try_run().exits(3);
    assert_eq!(lab.read("log"), "up t1\n".to_owned() + &"down t1+\n".repeat(4));
    lab.audit("show run").says("failed in 4 episodes");
    assert_eq!(lab.litter(), [""; 0].map(std::path::PathBuf::from));
}

#[test]
fn a_set_up_that_fails_is_a_failure_and_is_still_torn_down() {
    let lab = lab(json!({"setup": "echo no disk >&2; false; true", "teardown": "echo bye"}));
    lab.try_run().exits(3).says("no disk");
    has(&lab.cell(), json!({"status": "infrastructure_failure", "model_calls": 0}));
    assert_eq!(lab.each("torn_down", "/result/output"), json!(["bye\n", "bye\n", "bye\n"]));
}

#[test]
fn a_restart_restores_the_workspace_and_says_so_by_its_hashes() {
    let lab = lab(json!({"files": {"a": "1"}}));
    lab.patch(json!({"limits": {"sessions": 2}}));
    let results = lab.calls(&[bash("echo 2 > a; touch b"), ("restart_session", json!({})), bash("cat a; ls")]);
    assert_eq!(results[1]["output"], "1a\n");
    let first = lab.each("environment_ready", "/workspace")[0].clone();
    let reset = lab.events("session_reset").remove(0);
    assert!(reset["after"] == first && reset["before"] != first && reset["before"].is_string());
    lab.edit(&lab.episodes()[0], &format!(r#""after":{first}"#), &format!(r#""after":{}"#, reset["before"]));
    forge::reseal(&lab);
    assert_eq!(lab.findings("run", 1), ["replay_mismatch"]);
}

#[test]
#[ignore = "needs Git"]
fn a_repository_comes_without_its_later_history_and_the_diff_applies_to_it() {
    let lab = lab(json!({}));
    let commit = |text: &str| {
        lab.write("project/a b.txt", text).write("project/old", "x\n");
        ["init -q", "add .", "commit -qm change", "rev-parse HEAD"].map(|words| lab.git("project", words))[3]
            .trim()
            .to_owned()
    };
    let [_, base, fix] = ["first\n", "bug\n", "fix\n"].map(commit);
    lab.git("project", "tag v2");
    lab.task(json!({"repo": "project", "commit": base}));
    let look = format!(
        "git log --all --oneline | wc -l; git cat-file -e {fix} 2>/dev/null || echo gone; git remote; git tag; git status --short"
    );
    let results =
        lab.calls(&[bash(&look), bash("printf mine > 'a b.txt'; rm old; echo : > run; chmod +x run; ln -s run link")]);
    assert_eq!(results[0]["output"].as_str().unwrap().trim_start(), "2\ngone\n");
    let saved = lab.events("workspace_saved").remove(0);
    assert_eq!(parse_lines(saved["changes"].as_str().unwrap(), "change-line").len(), 4);
    lab.write("diff", saved["diff"].as_str().unwrap());
    [format!("checkout -q {base}"), "apply ../diff".into()].iter().for_each(|words| drop(lab.git("project", words)));
    assert_eq!((lab.read("project/a b.txt"), lab.read("project/link")), ("mine".into(), ":\n".into()));
    assert!(!lab.path("project/old").exists());
}

#[test]
fn a_huge_file_is_named_and_does_not_crowd_out_the_work() {
    let lab = lab(json!({}));
    lab.calls(&[bash(r"head -c 40000000 /dev/zero > huge; printf '\377' > binary; echo work > z")]);
    let saved = lab.events("workspace_saved").remove(0);
    let kinds: Vec<_> = parse_lines(saved["changes"].as_str().unwrap(), "change-line")
        .iter()
        .map(|change| change["now"].clone())
        .collect();
    assert_eq!(
        kinds,
        [json!({"file": {"data": "/w==", "base64": true}}), json!("omitted"), json!({"file": {"data": "work\n"}})]
    );
    assert_eq!(saved["omitted"], 1);
}

#[test]
fn a_task_brings_its_own_messages_and_tools() {
    let lab = lab(json!({}));
    let messages = json!([{"role": "system", "content": "Be terse."}, {"role": "user", "content": "Hi"},
                          {"role": "assistant", "content": "Hello"}, {"role": "user", "content": "Well?"}]);
    let tools = json!(["read", {"name": "own", "command": ["echo", "mine"], "stateless": true}]);
    lab.rows("tasks.jsonl", [json!({"messages": messages, "tools": tools, "target": 42})]);
    assert_eq!(lab.calls(&[("own", json!({}))])[0]["output"], "mine\n");
    let request: Value = lab.each("generation_started", "/request/append")[0].as_str().unwrap().parse().unwrap();
    let names: Vec<_> = request["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]["name"]).collect();
    assert_eq!(names, ["read", "own"]);
    assert_eq!(request["messages"].as_array().unwrap()[..3], messages.as_array().unwrap()[..3]);
    has(&lab.cell(), json!({"calls_own": 1}));
}

#[test]
fn mistakes_in_an_environment_are_refused_at_load() {
    for (patch, task, says) in [
        (json!({"sandbox": null}), json!({}), "runs the model's code, and the study has no sandbox"),
        (json!({"agent": {"tools": ["bsh"]}}), json!({}), "did you mean `bash`?"),
        (json!({}), json!({"files": {"../x": ""}}), "not inside the workspace"),
        (json!({}), json!({"files": {"a": "", "a/b": ""}}), "inside another file"),
        (json!({}), json!({"repo": ".", "commit": "main"}), "no whole `commit`"),
        (json!({}), json!({"image": "x"}), "the sandbox is no container"),
        (json!({"workspace": {"files": {"x": "{{ target }}"}}}), json!({}), "would show the agent the target"),
        (json!({"workspace": {"copy": "."}}), json!({}), "would show the agent"),
        (
            json!({"agent": {"tools": null}, "tools": {"t": {"command": ["cat"]}}}),
            json!({"files": {"a.txt": ""}}),
            "episodes have no workspace",
        ),
        (
            json!({"scorers": {"s": {"type": "command", "command": ["sh", "tset.sh"]}}}),
            json!({}),
            "neither beside the study nor a file of task",
        ),
        (json!({"sandbox": {"type": "none", "network": false}}), json!({}), "nothing is bounded"),
    ] {
        lab(task).patch(patch).try_run().exits(2).says(says);
    }
}

#[test]
fn a_missing_sandbox_says_how_to_install_it() {
    let image = format!("x@sha256:{}", "0".repeat(64));
    for (sandbox, says) in [
        (json!({"type": "bubblewrap"}), "apt install bubblewrap"),
        (json!({"type": "container", "image": image}), "apt install podman"),
    ] {
        let mut lab = lab(json!({}));
        lab.env.push(("PATH".into(), "/nonexistent".into()));
        lab.patch(json!({"sandbox": sandbox})).try_run().exits(2).says(says);
        assert!(!lab.path("run").exists());
    }
}
