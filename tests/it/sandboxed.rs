//! What an agent can and can't do in each sandbox. Every test here is bounded by itself, in case
//! the sandbox is not.

use serde_json::{Value, json};

use crate::{
    support::{Lab, eventually, has, holds, is_running, mock::Mock},
    workspace::{self, bash},
};

/// The image is that of `.ci/test-image.sh`.
pub fn container() -> Value {
    let engine = std::env::var("CONTAINER_ENGINE").unwrap_or_else(|_| "podman".into());
    json!({"type": "container", "image": "localhost/sealrun-test", "engine": engine.split(' ').collect::<Vec<_>>()})
}

fn lab(sandbox: &Value, bounds: Value) -> Lab {
    let lab = workspace::lab(json!({"hidden_files": {"hidden.txt": "NEEDLE-hidden"}}));
    lab.patch(json!({"sandbox": sandbox, "agent": {"tools": ["bash", "python"]}})).patch(json!({"sandbox": bounds}));
    lab
}

fn python(code: &str) -> (&'static str, Value) {
    ("python", json!({"code": code}))
}

/// Each test once for each sandbox.
macro_rules! in_each_sandbox {
    ($($test:ident),*) => {
        mod bubblewrap {
            $(#[test] #[ignore = "needs bubblewrap"] fn $test() { super::$test(&serde_json::json!({"type": "bubblewrap"})) })*
        }
        mod in_container {
            $(#[test] #[ignore = "needs a container engine"] fn $test() { super::$test(&$crate::sandboxed::container()) })*
        }
    };
}
pub(crate) use in_each_sandbox;

in_each_sandbox!(
    a_hang_is_stopped_and_nothing_outlives_its_call,
    processes_memory_and_disk_are_bounded,
    a_flood_and_broken_text_leave_bounded_evidence,
    the_agent_finds_no_key_target_test_run_or_other_episode,
    only_the_set_up_has_the_network,
    an_agent_cannot_fake_a_failure_or_plant_its_tests,
    a_tool_sees_its_own_files_and_a_missing_program_is_refused
);

fn a_hang_is_stopped_and_nothing_outlives_its_call(sandbox: &Value) {
    let lab = lab(sandbox, json!({}));
    let marker = format!("sleep 9{}.{}", sandbox.to_string().len(), std::process::id());
    lab.patch(json!({"tools": {"bash": {"timeout": 4}}}));
    let escape = format!(
        "import subprocess; subprocess.Popen('{marker}'.split(), start_new_session=True); open('/tmp/kept', 'w')"
    );
    let results = lab.calls(&[python(&escape), bash(&format!("ls /tmp; trap '' TERM; {marker}"))]);
    has(&results[0], json!({"end": "ok"}));
    has(&results[1], json!({"end": "timeout", "output": "kept\n"}));
    eventually(|| !is_running(&marker));
    assert!(lab.litter().is_empty());
}

fn processes_memory_and_disk_are_bounded(sandbox: &Value) {
    let forks = "import os, time\nfor n in range(200):\n    if os.fork() == 0:\n        time.sleep(20); os._exit(0)";
    let many = "import os, time\nfor n in range(8):\n    if os.fork() == 0:\n        x = b'x' * 60_000_000; time.sleep(20); os._exit(0)\n\
                assert all(os.wait()[1] == 0 for n in range(8))";
    let results = lab(sandbox, json!({"processes": 32, "memory_mib": 128, "disk_mib": 8})).calls(&[
        python(forks),
        python("x = b'x' * 400_000_000; print('got it')"),
        python(many),
        bash("head -c 30000000 /dev/zero > one"),
        bash("rm one; for n in {1..9}; do head -c 3000000 /dev/zero > /tmp/$n; done"),
        bash("rm /tmp/?; echo x > /usr/x || echo x > /x || echo x > /etc/x || echo read-only"),
    ]);
    holds(&results[0]["output"], "BlockingIOError");
    assert!(results[1..4].iter().all(|result| result["end"] != "ok" && result["end"] != "timeout"), "{results:#?}");
    holds(&results[4]["output"], "disk limit of 8 MiB");
    holds(&results[5]["output"], "\nread-only");
    assert_eq!([&results[4]["end"], &results[5]["end"]], ["limit", "ok"]);
}

fn a_flood_and_broken_text_leave_bounded_evidence(sandbox: &Value) {
    let lab = lab(sandbox, json!({}));
    let results = lab.calls(&[
        bash("yes | head -c 300000000"),
        bash(r"printf '\377\0'; echo e > /dev/stderr"),
        bash(&"#".repeat(200_000)),
    ]);
    has(&results[0], json!({"end": "ok", "cut_bytes": 300_000_000 - 16384}));
    assert_eq!([&results[1]["end"], &results[2]["end"]], ["ok", "ok"]);
    assert!(results[1]["output"]["blob"].is_string() && lab.evidence().len() < 1 << 20);
}

fn the_agent_finds_no_key_target_test_run_or_other_episode(sandbox: &Value) {
    let mut lab = lab(sandbox, json!({}));
    lab.env.push(("SOME_API_KEY".into(), "NEEDLE-key".into()));
    lab.write("NEEDLE-note", "").patch(json!({"seeds": [1, 2]}));
    let search = format!(
        "ls {} 2>/dev/null; ls -A /tmp /workspace; echo > mine; echo > /tmp/mine
         {{ env; cat /proc/*/environ /proc/*/cmdline; }} 2>/dev/null | grep -a 'NEEDL[E]'
         grep -rIls -e 'NEEDL[E]' -e 'SEALRUN-PRIVAT[E]' / --exclude-dir={{usr,proc,sys,dev}}; true",
        lab.path("").display()
    );
    let results = lab.calls(&[bash(&search)]);
    assert_eq!([&results[0]["output"], &results[1]["output"]], ["/tmp:\n\n/workspace:\n"; 2]);
    lab.patch(json!({"sandbox": {"mounts": [lab.path("")]}}))
        .audit("run study.json --out other")
        .exits(2)
        .says("would show the agent");
}

fn only_the_set_up_has_the_network(sandbox: &Value) {
    let mock = Mock::start(|_| unreachable!());
    let port = mock.url.rsplit([':', '/']).nth(1).unwrap();
    // A container has its own loopback even with a network, so there it is the interfaces that tell.
    let reach = match sandbox["type"] == "container" {
        true => "import socket; assert len(socket.if_nameindex()) > 1".to_owned(),
        false => format!("import socket; socket.create_connection(('127.0.0.1', {port}), 5)"),
    };
    let setup = json!({"setup": format!("python3 -c \"{reach}\"")});
    let own = lab(sandbox, json!({}));
    assert_eq!(own.patch(json!({"workspace": setup})).calls(&[python(&reach)])[0]["end"], "error");

    // A task's script may be a stranger's, and bubblewrap's network has the host's loopback.
    let brought = lab(sandbox, json!({}));
    brought.task(setup);
    if sandbox["type"] == "bubblewrap" {
        brought.audit("run study.json --out refused").exits(3).says("setup_network = true");
        let by_field = lab(sandbox, json!({}));
        by_field
            .task(json!({"prepare": format!("python3 -c \"{reach}\"")}))
            .patch(json!({"workspace": {"setup": "{{ prepare }}"}}));
        by_field.try_run().exits(3).says("setup_network = true");
        brought.patch(json!({"sandbox": {"setup_network": true}}));
    }
    assert_eq!(brought.calls(&[python(&reach)])[0]["end"], "error");
}

fn an_agent_cannot_fake_a_failure_or_plant_its_tests(sandbox: &Value) {
    let lab = lab(sandbox, json!({}));
    let check = json!({"type": "command", "command": ["grep", "-q", "NEEDLE", "hidden.txt"], "fail_codes": [1]});
    let results = lab.patch(json!({"scorers": {"tests": check}})).calls(&[
        bash("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 125"),
        bash("kill -9 $PPID $$"),
        python("import os; os.symlink('/dev/null', 'hidden.txt'); os.makedirs('a/' * 200); os.chmod('a', 0); os.chmod('.', 0)"),
        bash("true"),
    ]);
    assert!(results.iter().all(|result| result["end"] != "broken"), "{results:#?}");
    has(&lab.cell(), json!({"attempts": 1, "status": "completed", "tests": 1}));
    assert!(lab.litter().is_empty());
}

fn a_tool_sees_its_own_files_and_a_missing_program_is_refused(sandbox: &Value) {
    let lab = lab(sandbox, json!({}));
    let tool = json!({"command": ["sh", "tools/t.sh"], "files": ["data"]});
    lab.write("tools/t.sh", "ls /study; cat >> notes").write("data", "");
    lab.patch(json!({"tools": {"t": tool}, "agent": {"tools": ["t", "bash"]}, "limits": {"sessions": 2}}));
    let results = lab.calls(&[("t", json!({"a": 1})), bash("cat notes; ls /study 2>/dev/null")]);
    assert_eq!(results[0]["output"], "data\ntools\n");
    holds(&results[1]["output"], "{\"a\":1}\n(exit");
    lab.patch(json!({"tools": {"t": {"command": ["no-such"]}}}))
        .audit("run study.json --out other")
        .exits(2)
        .says("no such program in the sandbox");
}

#[test]
#[ignore = "needs a container engine"]
fn an_image_is_pinned_in_the_plan_and_a_task_can_bring_its_own() {
    let lab = lab(&container(), json!({"image": null}));
    lab.try_run().exits(2).says("has no image");
    lab.task(json!({"image": "localhost/not-here"})).try_run().exits(2).says("pull or build it first");
    lab.task(json!({"image": "localhost/sealrun-test"})).calls(&[bash("true")]);
    holds(&lab.each("episode_started", "/cell/task/workspace/image/pinned")[0], "sha256:");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_killed_run_leaves_no_process_and_its_resume_leaves_no_file() {
    let lab = lab(&json!({"type": "bubblewrap"}), json!({}));
    let marker = format!("8.{}", std::process::id());
    lab.task(json!({"teardown": "ls"}));
    lab.script(json!([{"tool": "bash", "arguments": {"command": format!("touch work; sleep 6{marker}")}}, "42"]));
    let mut child =
        lab.patch(json!({"tools": {"bash": {"timeout": 5}}})).command("run study.json --out run").spawn().unwrap();
    eventually(|| is_running(&format!("sleep 6{marker}")));
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually(|| !is_running(&format!("sleep 6{marker}")));
    lab.resume().exits(0);
    assert_eq!(lab.each("attempt_ended", "/status"), json!(["completed"]));
    assert_eq!(lab.each("torn_down", "/result/output"), json!(["work\n"]));
    assert!(lab.litter().is_empty());
}

#[test]
fn a_tool_whose_import_the_sandbox_would_lack_is_refused() {
    let lab =
        Lab::with(json!({"sandbox": {"type": "bubblewrap"}, "tools": {"echo": {"command": ["python3", "s.py"]}}}));
    lab.write("s.py", "import helper").write("helper.py", "");
    let load = || sealrun::study::Study::load(lab.path("study.json")).map(drop).map_err(|error| error.to_string());
    assert!(load().unwrap_err().contains("uses helper.py, which its sandbox isn't given"));
    lab.patch(json!({"tools": {"echo": {"files": ["helper.py"]}}}));
    assert_eq!(load(), Ok(()));
}
