//! No credential enters a journal, a log, an error or a tool's environment.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{
    Lab,
    mock::{Act, Mock, answer, call},
};

const KEY: &str = "sk-test-0123456789abcdef";

fn keyed(url: &str) -> Lab {
    let mut lab = Lab::served(url);
    lab.env.push(("CREDENTIAL".into(), KEY.into()));
    lab.patch(json!({"models": {"m": {"api_key_env": "CREDENTIAL"}}}));
    lab
}

#[test]
fn a_key_that_a_server_or_a_tool_repeats_is_masked() {
    let mock =
        Mock::start(|seen| if seen.turn() == 0 { call("echo", json!({})) } else { answer(&format!("42 {KEY}")) });
    let lab = keyed(&mock.url);
    lab.write("leak", KEY).patch(json!({"tools": {"echo": {"command": ["sh", "-c", "cat leak home/signing.key"]}}}));
    let said = lab.audit("-vvv run study.json --out run").exits(0);
    assert!(mock.seen()[0].head.contains(&format!("authorization: Bearer {KEY}")));
    let seed = lab.read("home/signing.key");
    for text in [said.out, said.err, lab.evidence(), mock.seen()[1].body.clone()] {
        assert!(!text.contains(KEY) && !text.contains(&seed[seed.len() - 40..]), "{text}");
    }
    assert_eq!(lab.each("generation_finished", "/masked"), json!([null, true]));
    assert_eq!(lab.each("tool_finished", "/result/masked"), json!([true]));
    lab.audit("verify run").exits(0);
}

#[test]
fn a_refusal_that_quotes_the_key_is_masked() {
    let mock = Mock::start(|_| Act::error(401, &format!("wrong key {KEY}")));
    let lab = keyed(&mock.url);
    lab.try_run().exits(3).says("wrong key [masked]");
    assert!(!lab.evidence().contains(KEY));
}

#[test]
fn a_tool_inherits_no_key() {
    let mock = Mock::start(|seen| if seen.turn() == 0 { call("echo", json!({})) } else { answer("42") });
    let lab = keyed(&mock.url);
    lab.patch(json!({"tools": {"echo": {"command": ["env"], "env": {"MODE": "fast"}}}})).run();
    let environment = lab.each("tool_finished", "/result/output").to_string();
    assert!(environment.contains("MODE=fast") && !environment.contains("CREDENTIAL"), "{environment}");
}

#[test]
fn a_key_in_the_study_is_refused_and_not_repeated() {
    for patch in [
        json!({"agent": {"system": format!("Use {KEY}")}}),
        json!({"models": {"m": {"base_url": format!("http://me:{KEY}@127.0.0.1:1/v1")}}}),
        json!({"models": {"m": {"base_url": format!("http://127.0.0.1:1/v1?key={KEY}")}}}),
        json!({"models": {"m": {"api_key_env": KEY}}}),
        json!({"models": {"m": {"api_key": KEY}}}),
    ] {
        let lab = keyed("http://127.0.0.1:1/v1");
        let said = lab.patch(patch).try_run().exits(2);
        assert!(!said.err.contains(KEY) && !lab.path("run").exists(), "{said:?}");
    }
}

#[test]
fn the_signing_key_is_for_its_owner_alone() {
    let lab = Lab::empty();
    assert_eq!(lab.audit("key").exits(0).out, lab.audit("key show").out);
    assert_eq!(lab.path("home/signing.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_run_journal_and_the_plan_give_away_no_answer() {
    let lab = Lab::new();
    lab.rows("tasks.jsonl", [json!({"id": "secret-id", "input": "secret question", "target": "secret answer"})]).run();
    assert!(!lab.read("run/run.jsonl").contains("secret"));
    let plan = lab.read(&format!("run/blobs/{}", lab.each("run_created", "/plan")[0].as_str().unwrap()));
    assert!(plan.contains("secret question") && !plan.contains("secret answer"));
}
