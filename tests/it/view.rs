//! `audit view`. `fixtures/viewer.cjs` drives the page in Chromium; with `SHOTS=DIR` it keeps a picture of each screen.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use crate::support::{
    Lab, PROJECT, eventually,
    logs::{log, sample, scored},
};

const HOSTILE: &str =
    "</script></pre><img src=x onerror=\"window.owned=1\"><script>window.owned=1</script><!-- \u{1b}[2J\u{202e}txt.exe";

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Served {
    url: String,
    _process: Running,
}

impl Served {
    fn of(lab: &Lab, run: &str) -> Self {
        let mut process =
            Running(lab.command(&format!("view {run}")).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let url = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { url, _process: process }
    }

    fn send(&self, line: &str, headers: &str) -> String {
        let token = self.url.split_once('?').unwrap().1;
        self.send_as_it_is(&format!("{line}{}{token}", if line.contains('?') { '&' } else { '?' }), headers)
    }

    fn send_as_it_is(&self, line: &str, headers: &str) -> String {
        let mut stream = TcpStream::connect(self.url.split('/').nth(2).unwrap()).unwrap();
        let mut reply = String::new();
        write!(stream, "{line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).map(|_| reply).unwrap()
    }

    fn data(&self, at: &str) -> Value {
        let get = |at: &str| {
            self.send(&format!("GET /data?at={at}"), "Host: localhost")
                .split_once("\r\n\r\n")
                .unwrap()
                .1
                .parse::<Value>()
                .unwrap()
        };
        eventually(|| get("status")["version"] != 0);
        get(at)
    }
}

/// Four bugs in two arms. The arms part at their second reply, with a denial and a reset among the steps.
fn study() -> Lab {
    let lab = Lab::with(json!({
        "name": "fix-the-bug",
        "tools": null,
        "agent": {"tools": ["bash", "replace", "submit"], "system": "Fix the bug, then submit.", "on_invalid": "tell"},
        "sandbox": {"type": "none"},
        "limits": {"tokens": 1200, "report_tokens": 100, "tool_calls": 8, "sessions": 2},
        "vary": ["parameters"],
        "arms": {"greedy": {"baseline": true}, "sampled": {"params": {"temperature": 0.7}}},
        "tasks": {"labels": ["topic"]},
        "analysis": {
            "summaries": [{"endpoint": "correct", "by": ["arm"]}],
            "contrasts": [{"endpoint": "correct", "compare": "baseline"}],
            "counts": [{"of": "topic", "where": "correct = 0"}],
            "gates": [{"name": "best", "choose": ["arm"], "order": "avg(correct) desc"}],
        },
    }));
    let files = json!({"mean.py": "def mean(xs):\n    return sum(xs) / (len(xs) + 1)\n"});
    let task = |n| json!({"id": format!("t{n}"), "input": "mean([2, 4]) gives 2.0, and should give 3.0.", "target": "fixed", "files": files, "topic": if n < 3 { "math" } else { "text" }});
    let tool = |name: &str, arguments: Value, tokens| json!({"tool": name, "arguments": arguments, "tokens": tokens});
    let look = tool("bash", json!({"command": "cat mean.py"}), 90);
    let fix = json!({"path": "mean.py", "old": "(len(xs) + 1)", "new": "len(xs)"});
    let good = json!([
        look,
        tool("pytest", json!({}), 120),
        tool("restart_session", json!({}), 60),
        tool("replace", fix, 310),
        tool("submit", json!({"answer": "fixed"}), 40)
    ]);
    let bad = json!([look, {"text": "The code looks right to me.", "tokens": 200}]);
    lab.rows("tasks.jsonl", (1..=4).map(task));
    lab.rows(
        "replies.jsonl",
        [
            json!({"replies": good}),
            json!({"arm": "greedy", "task": "t1", "replies": bad}),
            json!({"arm": "greedy", "task": "t3", "replies": bad}),
        ],
    );
    lab.run();
    lab
}

fn drive(lab: &Lab, scenario: &str, url: &str) {
    lab.script_of("node", "viewer.cjs", &[scenario, url, HOSTILE, env!("CARGO_BIN_EXE_audit")]).exits(0);
}

/// From the server, and from the one page.
fn drive_both(lab: &Lab, scenario: &str) {
    drive(lab, scenario, &Served::of(lab, "run").url);
    lab.audit(&format!("view run --out {scenario}.html"));
    drive(lab, scenario, &format!("file://{}.html", lab.path(scenario).display()));
}

#[test]
fn the_server_answers_only_reads_for_its_own_host_name() {
    let lab = Lab::new();
    let served = Served::of(lab.run(), "run");
    assert!(served.url.starts_with("http://127.0.0.1:"));
    assert_eq!(served.data("verdict")["overall"], "holds");
    for (line, headers, status) in [
        ("GET /", "Host: LOCALHOST:9000", 200),
        ("GET /", "Host: viewer.example", 421),
        ("GET /data?at=cells", "Host: localhost.example", 421),
        ("GET /data?at=cells", "Host: localhost:80@example", 421),
        ("GET /data?at=cells", "Accept: */*", 421),
        ("GET /data?at=cells", "Host: localhost\r\nSec-Fetch-Site: cross-site", 403),
        ("POST /data?at=cells", "Host: localhost", 405),
        ("GET /run.jsonl", "Host: localhost", 404),
        ("GET /data?at=cell/../../study.json", "Host: localhost", 404),
    ] {
        assert!(served.send(line, headers).starts_with(&format!("HTTP/1.1 {status} ")), "{line} with {headers}");
    }
    lab.audit("view tasks.jsonl").exits(2).says("not a run");
}

#[test]
fn every_request_needs_the_token_of_this_viewer() {
    let lab = Lab::new();
    let [served, other] = [Served::of(lab.run(), "run"), Served::of(&lab, "run")];
    let [token, others] = [&served, &other].map(|it| it.url.split_once("?token=").unwrap().1);
    assert!(token.len() >= 32);
    for path in ["/?", "/data?at=status&", "/data?at=cells&"] {
        for query in ["", "token=", &format!("token={others}"), &format!("token={}", &token[1..])] {
            let reply = served.send_as_it_is(&format!("GET {path}{query}"), "Host: localhost");
            assert!(reply.starts_with("HTTP/1.1 403 ") && !reply.contains(token), "{path}{query}");
        }
    }
    let page = served.send("GET /", "Host: localhost");
    assert!(page.contains("referrer-policy: no-referrer") && !page.contains(token));
}

#[test]
fn every_number_of_the_analysis_leads_to_the_cells_that_give_it() {
    let lab = study();
    let served = Served::of(&lab, "run");
    let cells = lab.cells();
    let mut found = serde_json::Map::new();
    for sheet in served.data("analysis")["results"]["sheets"].as_array().unwrap() {
        for (r, row) in sheet["rows"].as_array().unwrap().iter().enumerate() {
            for (heading, field) in sheet["header"]
                .as_array()
                .unwrap()
                .iter()
                .zip(row.as_array().unwrap())
                .filter(|(_, it)| !it[1].is_null())
            {
                let key = sheet["key"].as_str().unwrap();
                let rows = served.data(&format!("behind/{key}.{}", field[1]))["rows"].take();
                let name = |n: &Value| {
                    ["task", "arm"].map(|it| &cells[n.as_u64().unwrap() as usize][it].as_str().unwrap()[..2]).concat()
                };
                let names: Vec<_> = rows.as_array().unwrap().iter().map(name).collect();
                found.insert(format!("{key} {r} {}", heading.as_str().unwrap()), names.join(" ").into());
            }
        }
    }
    let expected = json!({
        "summary-correct 0 estimate": "t1gr t2gr t3gr t4gr",
        "contrasts-default 0 p": "t1gr t1sa t2gr t2sa t3gr t3sa t4gr t4sa",
        "contrasts-default 0 higher": "t1gr t1sa t3gr t3sa",
        "contrasts-default 0 lower": "",
        "counts-topic 1 cells": "t3gr",
        "gate-best 0 avg(correct)": "t1sa t2sa t3sa t4sa",
    });
    crate::support::has(&found.into(), expected);
}

#[test]
fn of_wrong_evidence_only_the_verdict_is_shown() {
    let lab = Lab::new();
    lab.run().edit(&lab.episodes()[0], "hello", "hullo").audit("view run --out page.html").exits(1);
    assert!(lab.read("page.html").contains("data:finding/0") && !lab.read("page.html").contains("\"data:cell"));
    let served = Served::of(&lab, "run");
    assert!(served.data("cells")["error"].is_string() && served.data("finding/0").to_string().contains("hullo"));
}

#[test]
fn a_journal_that_changes_under_the_viewer_takes_the_verdict_with_it() {
    let lab = Lab::new();
    let served = Served::of(lab.run(), "run");
    let cell = format!("cell/{}", served.data("cells")["rows"][0][0].as_str().unwrap());
    lab.edit(&lab.episodes()[0], "hello", "hullo");
    assert!(served.data(&cell)["error"].is_string());
    eventually(|| served.data("verdict")["overall"] == "fails");
}

#[test]
#[ignore = "needs Chromium"]
fn a_reviewer_goes_through_every_screen_by_keyboard() {
    drive_both(&study(), "tour");
}

#[test]
#[ignore = "needs Chromium"]
fn a_finding_leads_to_its_event() {
    let lab = Lab::new();
    drive_both(lab.run().edit(&lab.episodes()[0], "It is 42", &format!("It is 43 {}", &HOSTILE[..20])), "tampered");
}

#[test]
#[ignore = "needs Chromium"]
fn hostile_text_stays_text_on_every_screen() {
    let lab = Lab::with(
        json!({"tasks": {"labels": ["topic"]}, "analysis": {"claims": HOSTILE, "summaries": [{"endpoint": "correct", "by": ["topic"]}]}}),
    );
    let markup = HOSTILE.split(" \u{1b}").next().unwrap();
    lab.rows("tasks.jsonl", [json!({"id": markup, "input": HOSTILE, "target": HOSTILE, "topic": HOSTILE})]);
    lab.script(json!([{"tool": "echo", "arguments": {"say": HOSTILE}}, format!("{HOSTILE}{}", "x".repeat(9000))]));
    drive_both(lab.run(), "hostile");
    let lab = Lab::empty();
    let log = scored("m", json!([1, null])).to_string().replace("\"m\"", &json!(HOSTILE).to_string());
    let log = ["\"correct\"", "\"hello\"", "\"echo\"", "\"the server went away\""]
        .iter()
        .fold(log, |log, it| log.replace(it, &json!(HOSTILE).to_string()));
    lab.write("<img src=x>.json", log).command("import inspect . --out run").output().unwrap();
    drive_both(&lab, "hostile");
    for words in ["verify run", "show run", "show run t1", "cells run", "analyze run"] {
        let said = lab.audit(words);
        assert!(said.out.contains("</script>") && !(said.out + &said.err).contains(['\u{1b}', '\u{202e}']), "{words}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_running_study_is_followed_to_its_close() {
    let lab = Lab::new();
    let wait = format!("until [ -e {} ]; do sleep 0.05; done; echo released", lab.path("go").display());
    lab.patch(json!({"agent": {"system": "Be brief.\n".repeat(400)}}));
    lab.tasks(3).patch(json!({"tools": {"echo": {"command": ["sh", "-c", wait], "timeout": 600}}}));
    let _run = Running(
        lab.command("run study.json --out run --jobs 1").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
    );
    eventually(|| lab.episodes().iter().any(|file| lab.read(file).contains("tool_admitted")));
    drive(&lab, "live", &Served::of(&lab, "run").url);
}

#[test]
#[ignore = "needs Chromium"]
fn a_verdict_never_outlasts_its_evidence_its_trust_or_its_server() {
    let lab = Lab::new();
    let served = Served::of(lab.run(), "run");
    let url = served.url.clone();
    std::thread::scope(|scope| {
        let driving = scope.spawn(|| drive(&lab, "stale", &url));
        while !lab.path("restart").exists() && !driving.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        drop(served);
        lab.edit(&lab.episodes()[0], "hello", "hullo");
        let _again = Served::of(&lab, &format!("run --port {}", url.split([':', '/']).nth(4).unwrap()));
        lab.write("restarted", "");
        driving.join().unwrap();
    });
}

#[test]
#[ignore = "needs Chromium"]
fn a_saved_page_says_on_every_screen_that_it_is_a_copy() {
    let lab = Lab::new();
    lab.run().audit("view run --out copy.html").exits(0);
    drive(&lab, "copy", &format!("file://{}", lab.path("copy.html").display()));
}

#[test]
#[ignore = "needs Chromium"]
fn an_import_shows_its_mismatch_first_and_its_pictures_and_exact_values() {
    const PIXEL: &str = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";
    let mut first = sample("t1", 1, 1_234_567.6);
    first["events"][0]["input"][0]["content"] = json!([{"type": "image", "image": "attachment://a"}]);
    first["attachments"] = json!({"a": PIXEL});
    let lab = Lab::empty();
    lab.write("log.json", log("m", 0.9, vec![first, sample("t01", 1, 1), sample("t01", 2, 0)]).to_string());
    lab.audit("import inspect log.json --out run").exits(0);
    drive_both(&lab, "imported");
}

#[test]
#[ignore = "needs Chromium"]
fn dropped_cells_are_stamped_and_a_number_leads_to_its_column_and_total() {
    let lab = Lab::empty();
    lab.write("log.json", scored("m", json!([1, 0, null])).to_string());
    lab.write("a.toml", "[analysis]\nmissing = \"drop-task\"\n[[analysis.summaries]]\nendpoint = \"input_tokens\"");
    lab.audit("import inspect log.json --study a.toml --out run").exits(0);
    drive_both(&lab, "dropped");
}

#[test]
#[ignore = "needs Chromium"]
fn stored_runs_show_their_whole_episodes() {
    for (run, scenario) in
        [("agent-fork", "fork"), ("rescore", "rescore"), ("troubled", "troubled"), ("calculator", "calculator")]
    {
        drive_both(Lab::empty().copy(format!("{PROJECT}/journals/v1/{run}"), "run"), scenario);
    }
}

/// A fork whose last tool result is replaced, as `run`.
fn injected() -> Lab {
    let lab = Lab::new();
    lab.audit("run study.json --out source").exits(0);
    let shown = lab.audit("show source t1").out;
    let at = shown.lines().find(|line| line.contains("tool finished")).unwrap().split(['[', ']']).nth(1).unwrap();
    let fork = lab
        .command(&format!("fork source --at {at} --study study.json --out run --result"))
        .arg("All tests pass.")
        .output();
    assert!(fork.as_ref().unwrap().status.success(), "{fork:?}");
    lab
}

#[test]
fn a_result_that_a_fork_injected_is_marked_and_follows_the_true_one() {
    injected()
        .audit("show run t1")
        .says("Before the fork")
        .says("\ntool\n  | {\"say\":\"hello\"}")
        .says("(injected by a fork)\n  | All tests pass.");
}

#[test]
#[ignore = "needs Chromium"]
fn the_viewer_marks_an_injected_result() {
    drive_both(&injected(), "injected");
}

#[test]
#[ignore = "needs Chromium"]
fn a_flag_is_marked_in_the_analysis_the_grid_and_the_transcript() {
    drive_both(crate::scan::runs::tampered().run(), "flagged");
}
