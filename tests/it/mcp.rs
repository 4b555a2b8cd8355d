//! MCP, against a server on the official Python SDK. `MCP_PYTHON` names an interpreter that has it.

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::{Lab, eventually, forge, has, holds, is_running};

const SERVER: &str = include_str!("fixtures/mcp_server.py");

fn python() -> String {
    std::env::var("MCP_PYTHON").expect("MCP_PYTHON names a Python with the `mcp` package")
}

fn lab(mut server: Value) -> Lab {
    if server.get("url").is_none() {
        server["command"] = json!([python(), "server.py"]);
    }
    let lab = Lab::with(json!({"tools": null, "mcp": {"s": server}}));
    lab.write("server.py", SERVER);
    lab
}

fn outputs(results: &[Value]) -> Vec<&str> {
    results.iter().map(|result| result["output"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs the MCP SDK"]
fn a_server_with_state_is_one_episodes_and_restarts_with_its_session() {
    let lab = lab(json!({}));
    let add = |n: i32| ("add", json!({"n": n}));
    let marker = format!("{}", lab.path("server.py").display());
    lab.patch(json!({"seeds": [1, 2], "limits": {"sessions": 2}, "mcp": {"s": {"command": [python(), marker]}}}));
    let results = lab.calls(&[add(2), add(3), ("restart_session", json!({})), add(1), add(-1)]);
    assert_eq!(outputs(&results)[..3], ["2", "5", "1"]);
    assert_eq!(outputs(&results)[..4], outputs(&results)[4..]);
    holds(&results[3]["output"], "n is negative");
    has(&lab.cells()[0], json!({"calls_add": 4, "errors_add": 1}));
    holds(&lab.each("generation_started", "/request/append")[0], "Add to the running total.");
    assert!(!is_running(&marker));
}

#[test]
#[ignore = "needs the MCP SDK"]
fn a_stateless_server_serves_all_episodes_and_its_list_is_evidence() {
    let lab = lab(json!({"stateless": true, "tools": ["where", "add"], "finish": ["add"], "verification": ["where"]}));
    lab.tasks(3).script(json!([{"tool": "where"}, {"tool": "add", "arguments": {"n": 42}}])).run();
    let places = lab.each("tool_finished", "/result/output");
    assert!(places[0] == places[2] && places[0] == places[4]);
    has(&lab.cells()[0], json!({"correct": 1, "verification_runs": 1}));
    assert!(!lab.each("generation_started", "/request/append")[0].to_string().contains("hang"));
    std::fs::remove_file(lab.path("server.py")).unwrap();
    lab.audit("replay run").exits(0);
    lab.edit(&lab.episodes()[0], r#"\"name\":\"hang\""#, r#"\"name\":\"hung\""#);
    forge::reseal(&lab);
    assert_eq!(lab.findings("run", 1), ["drift"]);
}

#[test]
#[ignore = "needs the MCP SDK"]
fn a_list_that_changes_is_drift_whether_it_is_announced_or_not() {
    for (announce, scored) in [(true, 0), (false, 1)] {
        let lab = lab(json!({"stateless": true}));
        lab.tasks(2).script(json!([{"tool": "grow", "arguments": {"announce": announce}}, "42"]));
        let summary = lab.json("run study.json --out run -j1", 3);
        holds(&summary["cause"], "drift: the tools of the MCP server `s` have changed");
        assert_eq!(summary["scored"], scored);
        lab.audit("verify run").exits(3);
    }
}

#[test]
#[ignore = "needs the MCP SDK"]
fn a_servers_request_for_a_generation_is_refused_and_a_hang_is_a_result() {
    let lab = lab(json!({"timeout": 3}));
    let results = lab.calls(&[("ask", json!({})), ("hang", json!({}))]);
    holds(&results[0]["output"], "makes no generations for servers");
    assert_eq!([&results[0]["refused_generations"], &results[1]["end"]], [&json!(1), &json!("timeout")]);
    has(&lab.cell(), json!({"model_calls": 3}));
}

#[test]
#[ignore = "needs the MCP SDK"]
fn a_server_that_dies_fails_its_episode_and_is_started_again() {
    let lab = lab(json!({"stateless": true}));
    let scripts = [json!({"task": "t1", "replies": [{"tool": "die"}]}), json!({"replies": [{"tool": "where"}, "42"]})];
    lab.tasks(2).rows("replies.jsonl", scripts).patch(json!({"max_attempts": 1}));
    lab.audit("run study.json --out run -j1").exits(3).says("dying");
    assert_eq!(lab.each("attempt_ended", "/status"), json!(["infrastructure_failure", "completed"]));
}

#[test]
#[ignore = "needs the MCP SDK"]
fn a_server_that_does_not_fit_is_refused_before_the_run_is_made() {
    for (patch, says) in [
        (json!({"mcp": {"s": {"finish": ["sum"]}}}), "has no tool `sum`"),
        (json!({"tools": {"add": {"command": ["cat"]}}}), "that name is taken"),
        (json!({"mcp": {"s": {"command": [python(), "-c", "import nothing"]}}}), "No module named 'nothing'"),
        (json!({"mcp": {"s": {"command": null, "url": "http://127.0.0.1:1/mcp"}}}), "that nothing resets"),
    ] {
        let lab = lab(json!({}));
        lab.patch(patch).try_run().exits(2).says(says);
        assert!(!lab.path("run").exists());
    }
}

struct Stopped(Child);

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
#[ignore = "needs the MCP SDK"]
fn a_server_is_reached_over_streamable_http() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let lab = lab(json!({"url": format!("http://{address}/mcp"), "stateless": true}));
    let mut command = Command::new(python());
    let server = Stopped(
        command.arg(lab.path("server.py")).arg(address.port().to_string()).stdout(Stdio::null()).spawn().unwrap(),
    );
    eventually(|| TcpStream::connect(address).is_ok());
    let results = lab.calls(&[("add", json!({"n": 4})), ("ask", json!({}))]);
    assert_eq!([&results[0]["output"], &results[1]["refused_generations"]], [&json!("4"), &json!(1)]);
    drop(server);
    lab.audit("run study.json --out other").exits(2).says("doesn't work");
}

#[test]
#[ignore = "needs the MCP SDK and bubblewrap"]
fn a_server_can_run_in_the_episodes_sandbox() {
    // The sandbox's user may not be able to reach the interpreter, so the system's gets a copy of its packages.
    let lab = lab(json!({"sandbox": true}));
    let packages = std::env::var("MCP_PACKAGES").expect("MCP_PACKAGES names the SDK's folder");
    let sandbox = json!({"type": "bubblewrap", "mounts": [packages], "env": {"PYTHONPATH": packages}});
    lab.patch(json!({"sandbox": sandbox, "mcp": {"s": {"command": ["python3", "server.py"]}}}));
    holds(&lab.calls(&[("where", json!({}))])[0]["output"], " /workspace");
    assert!(lab.litter().is_empty());
}

#[test]
#[ignore = "needs the MCP SDK"]
fn a_tool_whose_name_providers_refuse_is_offered_under_another() {
    let lab = lab(json!({}));
    lab.edit("server.py", "@server.tool()\ndef add", "@server.tool(name=\"notes.add\")\ndef add");
    assert_eq!(outputs(&lab.calls(&[("notes_add", json!({"n": 3}))])), ["3"]);
    holds(&lab.each("generation_started", "/request/append")[0], r#""name":"notes_add""#);
    assert_eq!(lab.query("select name, outcome from tool_calls"), json!([["notes_add", "ok"]]));
    lab.audit("replay run --rerun-tools --study study.json").exits(0);
}

#[test]
#[ignore = "needs the MCP SDK"]
fn a_server_returns_pictures_and_gives_scorers_its_final_state() {
    let lab = lab(json!({"state": ["dump"]}));
    let scorer = json!({"type": "command", "command": ["grep", "-q", r#""dump":{"total":5}"#], "fail_codes": [1], "give": ["state"]});
    lab.write("red.png", crate::pictures::png([255, 0, 0], 8)).patch(json!({"scorers": {"stored": scorer}}));
    let results = lab.calls(&[("add", json!({"n": 5})), ("look", json!({"path": "red.png"}))]);
    has(&results[1]["pictures"][0], json!({"media_type": "image/png"}));
    has(&lab.cell(), json!({"stored": 1}));
    let requests = lab.each("generation_started", "/request/append");
    assert!(!requests[0].to_string().contains("dump"));
    holds(&requests[2], "address_of_blob");
}
