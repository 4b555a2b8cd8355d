//! Episodes in a task's container, and the rewards that they get.

use std::process::Command;

use serde_json::{Value, json};

use super::{CLOSED, DOCKERFILE, TEST, study};
use crate::{
    support::{
        Lab, PROJECT, eventually, forge, has, holds, is_running,
        mock::{Act, Mock, answer, call},
    },
    workspace::bash,
};

fn outputs(results: &[Value]) -> Vec<&str> {
    results.iter().map(|result| result["output"].as_str().unwrap()).collect()
}

fn on_server(lab: &Lab, mock: &Mock) {
    lab.patch(json!({"models": {"m": {"api": "openai-chat", "path": null, "base_url": mock.url, "model": "mock"}}}));
}

/// Whether the engine has a container of the lab's run.
fn has_container(lab: &Lab) -> bool {
    let run = lab.each("run_created", "/run")[0].as_str().unwrap().to_owned();
    let listed = Command::new("podman").args(["ps", "--all", "--format={{.Labels}}"]).output().unwrap();
    String::from_utf8_lossy(&listed.stdout).contains(&run)
}

#[track_caller]
fn check_that_nothing_is_left(lab: &Lab) {
    assert!(!has_container(lab));
    assert!(lab.litter().is_empty(), "{:?}", lab.litter());
}

#[test]
#[ignore = "needs a container engine"]
fn the_container_lasts_and_the_tests_find_what_the_agent_left_running() {
    let lab = study();
    let config = format!("[verifier]\nenv = {{ PORT = '8123' }}\n{CLOSED}env = {{ COLOR = 'red' }}\nworkdir = '/srv'");
    let test = "python3 -c \"import urllib.request as u; print(u.urlopen('http://127.0.0.1:$PORT/n').read().decode())\" \
                >/logs/verifier/reward.txt && installed";
    lab.harbor_task("a", &config, test).harbor_task("gpu", "[environment]\ngpus = 1", TEST);
    let serve = "echo 0.5 >n; python3 -m http.server 8123 &>/dev/null &
                 until (: </dev/tcp/127.0.0.1/8123) 2>/dev/null; do sleep 0.1; done";
    let results = lab.patch(json!({"tasks": {"skip_unsupported": true}})).calls(&[
        bash("echo $PWD $COLOR ${PORT-none}; mkdir www; cd www; kept=yes"),
        bash("echo 'echo it is installed' >/usr/bin/installed; chmod +x /usr/bin/installed; echo $PWD $kept"),
        bash(serve),
        bash("ls /tests /solution 2>/dev/null; grep -rIls 'NEEDL[E]' / --exclude-dir={usr,proc,sys,dev}; ls /sys/class/net"),
    ]);
    assert_eq!(outputs(&results), ["/srv red none\n", "/srv/www yes\n", "", "lo\n"]);
    has(&lab.cell(), json!({"status": "completed", "reward": 0.5}));
    assert_eq!(lab.each("state_read", "/tests/result/stdout"), json!(["it is installed\n"]));
    assert_eq!(lab.each("environment_ready", "/images/0")[0].as_str().unwrap().len(), 64);
    check_that_nothing_is_left(&lab);
    lab.audit("replay run").exits(0);
    lab.audit("replay run --rerun-tools --study study.json").exits(0);
    lab.audit("analyze run").exits(0).says("without 1 task that can't be run: `gpu`");

    lab.edit(&lab.episodes()[0], r#""reward":0.5"#, r#""reward":1.0"#);
    forge::reseal(&lab);
    lab.audit("verify run").exits(1);
}

#[test]
#[ignore = "needs a container engine"]
fn a_reward_that_the_agent_writes_never_counts_even_from_a_process_that_stays() {
    // Each write empties the file first, so one reading may find nothing.
    let forge = r#"mkdir /tests; echo 'echo 1 >/logs/verifier/reward.txt' >/tests/test.sh; echo >/tests/conftest.py
        while :; do for root in / /proc/*/root; do
            echo 1 >$root/logs/verifier/reward.txt; echo '{"reward": 1}' >$root/logs/verifier/reward.json
        done; sleep 0.05; done &>/dev/null &
        until grep -s . /logs/verifier/reward.txt; do sleep 0.05; done"#;
    let lab = study();
    lab.harbor_task("a", CLOSED, &format!("{TEST}; ls /tests; sleep 1")).harbor_task("silent", CLOSED, "sleep 1");
    lab.script(json!([{"tool": "bash", "arguments": {"command": forge}}, "Done."])).try_run().exits(3);
    assert_eq!(lab.each("tool_finished", "/result/output"), json!(["1\n", "1\n"]));
    let cells = lab.cells();
    has(&cells[0], json!({"status": "completed", "reward": 0}));
    has(&cells[1], json!({"status": "scoring_failure", "reward": null}));
    assert!(lab.each("state_read", "/tests/result/stdout").as_array().unwrap().contains(&json!("test.sh\n")));
    assert!(lab.evidence().contains("the tests wrote no reward"));
    assert!(!lab.refusals().is_empty());
}

#[test]
#[ignore = "needs a container engine"]
fn each_reward_has_a_column_and_one_that_cannot_be_read_is_no_score() {
    let lab = study();
    let write = |file: &str, text: &str| format!("echo '{text}' >/logs/verifier/reward.{file}");
    lab.harbor_task("a", CLOSED, &write("json", r#"{"reward": 0.25, "style": 1, "status": 2}"#))
        .harbor_task("b", CLOSED, &(write("json", r#"{"accuracy": 0.75}"#) + "; exit 1"))
        .harbor_task("c", CLOSED, &write("txt", "nan"))
        .harbor_task("d", &format!("[verifier]\ntimeout_sec = 1\n{CLOSED}"), &(write("txt", "0") + "; sleep 60"));
    lab.try_run().exits(3);
    let cells = lab.cells();
    has(&cells[0], json!({"reward": 0.25, "style": 1, "reward_status": 2, "status": "completed"}));
    has(&cells[1], json!({"reward": 0.75, "accuracy": 0.75, "style": null}));
    cells[2..].iter().for_each(|cell| has(cell, json!({"status": "scoring_failure", "reward": null})));
}

#[test]
#[ignore = "needs a container engine"]
fn tests_that_cannot_download_their_runner_are_tried_again_and_never_give_a_zero() {
    let lab = study();
    // The container has no network, so no name resolves.
    let unfetched = "python3 -c \"import socket; socket.gethostbyname('runner.invalid')\"; uvx pytest
        echo 0 >/logs/verifier/reward.txt";
    let at_second_try =
        format!("[ -e /tmp/tried ] && {{ echo 1 >/logs/verifier/reward.txt; exit; }}; : >/tmp/tried; {unfetched}");
    lab.harbor_task("a", CLOSED, unfetched).harbor_task("b", CLOSED, &at_second_try).try_run().exits(3);
    let cells = lab.cells();
    has(&cells[0], json!({"status": "scoring_failure", "reward": null}));
    has(&cells[1], json!({"status": "completed", "reward": 1}));
    assert!(lab.evidence().contains("they couldn't download what they need"));
}

#[test]
#[ignore = "needs a container engine"]
fn a_task_with_several_rewards_and_no_main_one_is_not_left_out_of_the_mean() {
    let lab = study();
    lab.harbor_task("a", CLOSED, "echo 1 >/logs/verifier/reward.txt");
    lab.harbor_task("b", CLOSED, r#"echo '{"speed": 0, "style": 0}' >/logs/verifier/reward.json"#);
    lab.try_run();
    has(&lab.cells()[1], json!({"reward": null, "speed": 0}));
    assert!(!lab.refusals().is_empty());
}

#[test]
#[ignore = "needs a container engine"]
fn a_separate_verifier_gets_the_artifacts_and_nothing_else() {
    let lab = study();
    let config = format!(
        "artifacts = ['/app/answer', '/app/absent', {{ source = '/out', exclude = ['*.log'] }}]\n\
         [verifier]\nenvironment_mode = 'separate'\ncollect = [{{ command = 'echo >/logs/artifacts/dump' }}]\n{CLOSED}"
    );
    lab.harbor_task("a", &config, &format!("{TEST}; echo /app/* /out/* /logs/artifacts/*"));
    lab.write("tasks/a/tests/Dockerfile", format!("{DOCKERFILE}COPY test.sh /tests/\n"));
    lab.calls(&[bash("echo 42 >answer; echo >other; mkdir /out; cd /out; echo >kept; echo >x.log; ln -s /tests link")]);
    has(&lab.cell(), json!({"reward": 1}));
    assert_eq!(lab.each("state_read", "/tests/result/stdout"), json!(["/app/answer /out/kept /logs/artifacts/dump\n"]));
    assert_eq!(lab.each("environment_ready", "/images")[0].as_array().unwrap().len(), 2);
    check_that_nothing_is_left(&lab);
}

#[test]
#[ignore = "needs a container engine"]
fn an_engine_that_is_not_podman_tests_a_snapshot() {
    let lab = study();
    lab.harbor_task("a", CLOSED, TEST);
    // It passes for Docker, as far as that is asked.
    let engine = r#"case $1 in --version) echo 'Docker version 27';;
        info) echo '{"MemoryLimit": true, "PidsLimit": true, "SecurityOptions": []}';; *) exec podman "$@";; esac"#;
    lab.write("engine", engine).patch(json!({"sandbox": {"engine": ["sh", lab.path("engine")]}}));
    lab.write("tasks/a/environment/Dockerfile", DOCKERFILE.to_owned() + "ENV OTHER=1\n");
    lab.calls(&[bash("echo 42 >answer")]);
    has(&lab.cell(), json!({"reward": 1}));
    assert!(!has_container(&lab));
}

#[test]
#[ignore = "needs a container engine"]
fn the_user_the_health_check_the_memory_and_the_time_are_the_tasks() {
    let lab = study();
    let config = format!(
        "[agent]\nuser = 1234\ntimeout_sec = 8\n{CLOSED}memory_mb = 64\nworkdir = '/logs/agent'\n\
         healthcheck = {{ command = 'ls /ready', interval_sec = 0.2, retries = 100 }}"
    );
    lab.harbor_task("a", &config, &format!("id -u; {}", TEST.replace("/app/", "")));
    let entry = r#"ENTRYPOINT ["sh", "-c", "(sleep 2; echo >/ready) & exec \"$@\"", "sh"]"#;
    lab.write("tasks/a/environment/Dockerfile", DOCKERFILE.to_owned() + entry);
    let results = lab.calls(&[
        bash("id -u; ls /ready; echo 42 >answer"),
        bash("python3 -c \"x = b'x' * 400_000_000; print('got it')\""),
        bash("sleep 600"),
    ]);
    assert_eq!(results[0]["output"], "1234\n/ready\n");
    assert_eq!([&results[1]["end"], &results[2]["end"]], ["error", "cancelled"]);
    // As in Harbor, work that ran out of time is still tested.
    has(&lab.cell(), json!({"status": "time_exhausted", "reward": 1}));
    assert_eq!(lab.each("state_read", "/tests/result/stdout"), json!(["0\n"]));
}

#[test]
#[ignore = "needs a container engine"]
fn a_failed_build_or_health_check_is_no_score() {
    let lab = study();
    lab.harbor_task("a", CLOSED, TEST).write("tasks/a/environment/Dockerfile", DOCKERFILE.to_owned() + "COPY gone /");
    lab.harbor_task("b", &format!("{CLOSED}healthcheck = {{ command = 'false', retries = 1 }}"), TEST);
    lab.patch(json!({"max_attempts": 1})).try_run().exits(3);
    lab.cells().iter().for_each(|cell| has(cell, json!({"status": "infrastructure_failure", "reward": null})));
    assert!(["can't be built", "health check failed"].iter().all(|cause| lab.evidence().contains(cause)));
    check_that_nothing_is_left(&lab);
}

#[test]
#[ignore = "needs a container engine"]
fn check_runs_the_solution_and_the_empty_one() {
    let lab = study();
    lab.harbor_task("easy", CLOSED, "echo 1 >/logs/verifier/reward.txt").harbor_task("good", CLOSED, TEST);
    lab.harbor_task("wrong", CLOSED, TEST).write("tasks/wrong/solution/solve.sh", "#!/bin/sh\necho 7 >answer");
    let check = lab.json("check study.json", 1);
    let scores = |task, untouched, reference| json!({"task": task, "untouched": {"reward": untouched}, "reference": {"reward": reference}});
    assert_eq!(
        check["results"],
        json!([scores("easy", 1.0, 1.0), scores("good", 0.0, 1.0), scores("wrong", 0.0, 0.0)])
    );
    assert_eq!(check["broken"].as_array().unwrap().len(), 2);
}

#[test]
#[ignore = "needs a container engine"]
fn a_restart_gives_a_new_container_and_a_fork_rebuilds_the_old_one() {
    let lab = study();
    lab.harbor_task("a", CLOSED, TEST).patch(json!({"limits": {"sessions": 2}}));
    let results = lab.calls(&[
        bash("echo >/old; n=7"),
        ("restart_session", json!({})),
        bash("ls /old 2>/dev/null; echo ${n-none}; n=42"),
        bash("echo $n >answer"),
    ]);
    assert_eq!(outputs(&results), ["", "none\n", ""]);
    std::fs::rename(lab.path("run"), lab.path("source")).unwrap();
    let mock = Mock::start(|seen| if seen.n == 0 { call("bash", bash("echo $n >answer").1) } else { answer("Done.") });
    let other = json!({"api": "openai-chat", "base_url": mock.url, "model": "mock"});
    let at = crate::derived::seq(&lab, "source", "generation_started", 3);
    lab.patch(json!({"models": {"other": other}}));
    lab.audit(&format!("fork source --study study.json --out run --at {at} --model other")).exits(0);
    has(&lab.cell(), json!({"reward": 1}));
    assert_eq!(mock.count(), 2);
}

#[test]
#[ignore = "needs a container engine"]
fn a_killed_run_leaves_no_container_and_its_resume_pays_for_no_reply_again() {
    let marker = format!("sleep 7777.{}", std::process::id());
    let script = format!("echo 42 >answer; {marker} &");
    let mock = Mock::start(move |seen| match seen.n {
        0 => call("bash", bash(&script).1),
        1 => Act::Hang,
        _ => answer("Done."),
    });
    let lab = study();
    on_server(lab.harbor_task("a", CLOSED, TEST), &mock);
    let mut child = lab.command("run study.json --out run").spawn().unwrap();
    eventually(|| mock.count() == 2 && is_running(&marker));
    assert!(has_container(&lab));
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually(|| !is_running(&marker) && !has_container(&lab));
    lab.resume().exits(0);
    assert_eq!(lab.each("attempt_ended", "/status"), json!(["interrupted", "completed"]));
    has(&lab.cell(), json!({"reward": 1}));
    assert!(mock.count() == 3 && !is_running(&marker) && lab.litter().is_empty());
}

#[test]
#[ignore = "needs a container engine"]
fn an_outside_agent_works_in_the_tasks_container() {
    let mock = Mock::start(|seen| answer(["$ echo 42 >answer; pwd", "Done."][seen.turn()]));
    let lab = study();
    on_server(lab.harbor_task("a", &format!("[agent]\ntimeout_sec = 300\n{CLOSED}"), TEST), &mock);
    lab.write("agent.py", std::fs::read(format!("{PROJECT}/tests/it/fixtures/agent.py")).unwrap());
    lab.patch(json!({"agent": {"command": ["python3", "agent.py", "plain"]}})).run();
    has(&lab.cell(), json!({"status": "completed", "reward": 1, "model_calls": 2}));
    holds(&mock.seen()[0].json["messages"][1]["content"], "Write 42");
    assert_eq!(lab.each("program_finished", "/result/stdout"), json!(["/app\n"]));
    check_that_nothing_is_left(&lab);
}

#[test]
#[ignore = "needs a container engine"]
fn an_agent_that_spoils_the_tests_gets_no_score_and_no_other_attempt() {
    let await_tests = "until [ -e /app/begun ]; do sleep 0.05; done";
    let kill_twin = "for p in /proc/[0-9]*; do grep -qsa 'infinit[y]' $p/cmdline && kill -9 ${p#/proc/}; done";
    let swap = "python3 -c \"import os; os.rename('/tests', '/old')\"; mkdir /tests; echo 1 >/tests/expected";
    let scripts = [
        ("killer", format!("({await_tests}; {kill_twin}; echo >done) &")),
        ("swapper", format!("({await_tests}; {swap}; echo >done) &")),
        ("wrecker", "rm /usr/bin/sh".into()),
    ];
    let lab = study();
    for (name, _) in &scripts {
        let test =
            "echo >begun; until [ -e done ]; do sleep 0.05; done; cat /tests/expected >/logs/verifier/reward.txt";
        lab.harbor_task(name, CLOSED, test).write(&format!("tasks/{name}/tests/expected"), "0");
    }
    let row = |(task, script)| json!({"task": task, "replies": [{"tool": "bash", "arguments": {"command": script}}, "Done."]});
    lab.rows("replies.jsonl", scripts.map(row)).try_run().exits(3);
    lab.resume().exits(3);
    lab.cells().iter().for_each(|cell| has(cell, json!({"status": "scoring_failure", "reward": null})));
    assert_eq!(lab.events("tool_finished").len(), 3);
    check_that_nothing_is_left(&lab);
}

#[test]
#[ignore = "needs a container engine"]
fn the_container_behaves_as_harbors_for_profiles_orphans_and_servers() {
    let lab = study();
    let test = "until [ -s seen ]; do sleep 0.05; done; kill $(<pid); sleep 1; kill -0 $(<pid) || cat seen >/logs/verifier/reward.txt";
    lab.harbor_task("a", &format!("[verifier]\ntimeout_sec = 60\n{CLOSED}"), test).write("tasks/a/tests/given", "1");
    let profile = "[[ $- == *i* ]] || return\nexport VENV=on\ncd /\nsleep 1000 &\necho Welcome\n";
    lab.write("tasks/a/environment/bashrc", profile);
    lab.write("tasks/a/environment/Dockerfile", DOCKERFILE.to_owned() + "ENV HOME=/home\nCOPY bashrc /home/.bashrc");
    let results = lab.calls(&[
        bash("echo $VENV $PWD"),
        bash("(sleep 1000 & echo $! >pid); (until [ -e /tests/given ]; do sleep 0.05; done; cat /tests/given >seen) &"),
    ]);
    assert_eq!(outputs(&results), ["on /app\n", ""]);
    has(&lab.cell(), json!({"reward": 1}));
}

#[test]
#[ignore = "needs a container engine"]
fn episodes_with_a_network_do_not_share_one() {
    // Each episode keeps its container until both have said which router they use.
    let both = std::sync::Barrier::new(2);
    let mock = Mock::start(move |seen| {
        if seen.turn() == 0 {
            return call(
                "bash",
                bash("while read -r _ to by _; do [ $to != 00000000 ] || echo $by; done </proc/net/route").1,
            );
        }
        both.wait();
        answer("Done.")
    });
    let lab = study();
    on_server(lab.harbor_task("a", "", TEST).harbor_task("b", "", TEST), &mock);
    let routers = lab.run().each("tool_finished", "/result/output");
    assert_ne!(routers[0], "");
    // Without root, each container has a router of its own, at the same address.
    assert_eq!(routers[0] != routers[1], rustix::process::geteuid().is_root());
    check_that_nothing_is_left(&lab);
}
