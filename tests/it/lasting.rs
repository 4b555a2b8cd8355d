//! A shell that lasts from one call to the next, in each sandbox.

use serde_json::{Value, json};

use crate::{
    derived,
    sandboxed::in_each_sandbox,
    support::{Lab, eventually, has, holds, is_running},
    workspace::{self, bash},
};

fn lab(sandbox: &Value) -> Lab {
    let lab = workspace::lab(json!({}));
    lab.patch(json!({"sandbox": sandbox, "agent": {"tools": ["bash", "python", "read"]}}));
    lab.patch(json!({"sandbox": {"lasting": true}, "limits": {"tool_calls": 40}}));
    lab
}

/// A command that no other test runs.
fn marker(sandbox: &Value, n: u32) -> String {
    format!("sleep 5{n}{}.{}", sandbox.to_string().len(), std::process::id())
}

in_each_sandbox!(
    the_folder_variables_functions_and_servers_last,
    jobs_aliases_and_traps_are_as_in_a_terminal,
    no_script_can_break_the_shell,
    a_timeout_stops_only_its_own_call_and_nothing_outlives_the_episode,
    the_bounds_hold_between_calls_too,
    a_killed_run_leaves_no_process,
    a_fork_runs_the_calls_again_and_refuses_another_result
);

fn the_folder_variables_functions_and_servers_last(sandbox: &Value) {
    let results = lab(sandbox).patch(json!({"limits": {"sessions": 2}})).calls(&[
        bash("mkdir d; cd d; plain='a b'; export SHARED=é; list=(1 2); greet() { echo hi $1; }; unset LANG"),
        bash("until [ -e go ]; do sleep 0.05; done && echo served >out &"),
        bash("echo $PWD $plain ${list[1]} ${LANG-unset}; greet you; echo >go; until [ -s out ]; do sleep 0.05; done"),
        ("python", json!({"code": "import os; print(os.getcwd(), os.environ['SHARED'], 'plain' in os.environ)"})),
        ("read", json!({"path": "d/out"})),
        ("restart_session", json!({})),
        bash("echo $PWD ${plain-gone}; ls"),
    ]);
    let expected =
        ["", "", "/workspace/d a b 2 unset\nhi you\n", "/workspace/d é False\n", "served\n", "/workspace gone\n"];
    assert_eq!(results.iter().map(|result| result["output"].as_str().unwrap()).collect::<Vec<_>>(), expected);
}

fn jobs_aliases_and_traps_are_as_in_a_terminal(sandbox: &Value) {
    let results = lab(sandbox).calls(&[
        bash("echo ${!-none}; alias hi='echo hello'; set -o pipefail; (sleep 0.3; echo late >file) & job=$!"),
        bash("[ $! = $job ] && wait && cat file; hi; false | true; echo $?"),
        bash("trap 'echo bye' EXIT; echo first"),
        bash("break 2>/dev/null"),
        bash("declare -A table=([a]=b); exit"),
        bash("hi ${table[a]}"),
    ]);
    let outputs: Vec<_> = results.iter().map(|result| result["output"].as_str().unwrap()).collect();
    assert_eq!(outputs, ["none\n", "late\nhello\n1\n", "first\nbye\n", "", "", "hello b\n"]);
}

fn no_script_can_break_the_shell(sandbox: &Value) {
    let scripts = [
        ("kept=1; exit 3", "error", "exit status: 3"),
        ("set -e; false; echo on", "error", "exit status: 1"),
        ("echo 'unclosed", "error", "unexpected EOF"),
        ("cat; read -r line; echo went on", "ok", "went on"),
        ("exec >/dev/null 2>&1; echo hidden", "ok", ""),
        ("exec sh -c 'echo replaced'", "ok", "replaced"),
        ("printf 'no newline'; printf ' at all' >&2", "ok", "no newline at all"),
        ("set; declare -p; echo listed", "ok", "listed"),
        ("printf() { :; }; read() { :; }; PATH=/nowhere:$PATH; IFS=x; trap '' EXIT", "ok", ""),
        ("yes | head -c 30000000; echo last", "ok", "y\nlast\n"),
        ("own=$BASHPID; (until [ -e go ]; do sleep 0.05; done; kill -9 $own; echo >gone) &", "ok", ""),
        ("tool", "ok", "killed"),
        ("echo in step", "ok", "in step"),
        ("set -u; echo $unknown", "error", "unbound"),
        ("kill -9 $$; sleep 5", "limit", "the shell was killed"),
        ("echo $kept", "ok", "1\n"),
    ];
    let lab = lab(sandbox);
    // It lets the job before it kill the shell's worker between two scripts.
    let tool = json!({"command": ["sh", "-c", "echo >go; until [ -e gone ]; do sleep 0.05; done; echo killed"]});
    lab.patch(json!({"tools": {"tool": tool}, "agent": {"tools": ["bash", "tool"]}}));
    let results =
        lab.calls(&scripts.map(|(script, ..)| if script == "tool" { (script, json!({})) } else { bash(script) }));
    assert_eq!(results.len(), scripts.len());
    for (result, (script, end, text)) in results.iter().zip(scripts) {
        assert_eq!(result["end"], end, "{script}: {result}");
        let output = result["output"]["blob"].as_str().map(|blob| lab.read(&format!("run/blobs/{blob}")).into());
        holds(output.as_ref().unwrap_or(&result["output"]), text);
    }
    has(&lab.cell(), json!({"attempts": 1, "status": "completed"}));
}

fn a_timeout_stops_only_its_own_call_and_nothing_outlives_the_episode(sandbox: &Value) {
    let [stays, hangs] = [1, 2].map(|n| marker(sandbox, n));
    let lab = lab(sandbox);
    let results = lab.patch(json!({"tools": {"bash": {"timeout": 3}}})).calls(&[
        bash(&format!("{stays} & server=$!")),
        bash(&format!("echo begun; trap '' TERM; {hangs} & echo $! >pid; wait")),
        bash("kill -0 $server && echo alive; cat /proc/$(<pid)/cmdline 2>/dev/null; true"),
    ]);
    has(&results[1], json!({"end": "timeout", "output": "begun\n"}));
    has(&results[2], json!({"end": "ok", "output": "alive\n"}));
    assert!(!is_running(&stays) && lab.litter().is_empty());
}

fn the_bounds_hold_between_calls_too(sandbox: &Value) {
    let results = lab(sandbox).patch(json!({"sandbox": {"disk_mib": 8}})).calls(&[
        bash("(until [ -e go ]; do sleep 0.05; done; for n in {1..9}; do head -c 3000000 /dev/zero >$n; done) &"),
        bash("echo >go; sleep 30"),
        bash("rm ?; echo room"),
        bash("echo room"),
    ]);
    holds(&results[1]["output"], "disk limit of 8 MiB");
    has(&results[3], json!({"end": "ok"}));
}

fn a_killed_run_leaves_no_process(sandbox: &Value) {
    let [stays, hangs] = [3, 4].map(|n| marker(sandbox, n));
    let escape = format!("import subprocess; subprocess.Popen('{stays}'.split(), start_new_session=True)");
    let lab = lab(sandbox);
    lab.script(
        json!([{"tool": "python", "arguments": {"code": escape}}, {"tool": "bash", "arguments": {"command": hangs}}]),
    );
    let mut child = lab.command("run study.json --out run").spawn().unwrap();
    eventually(|| is_running(&stays) && is_running(&hangs));
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually(|| !is_running(&stays) && !is_running(&hangs));
}

fn a_fork_runs_the_calls_again_and_refuses_another_result(sandbox: &Value) {
    let lab = lab(sandbox);
    lab.calls(&[bash("n=42; echo at $RANDOM$RANDOM$RANDOM"), bash("echo $n")]);
    std::fs::rename(lab.path("run"), lab.path("source")).unwrap();
    derived::fork(&lab, "generation_started", 1, "").exits(2).says("and now gives");
    derived::fork(&lab, "generation_started", 1, r" --ignore \d{4,}").exits(0);
    assert_eq!(lab.each("tool_finished", "/result/output"), json!(["42\n"]));
}
