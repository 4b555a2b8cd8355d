//! What authors and readers do with a notary.

use std::fs;

use serde_json::json;

use super::{PROVIDERS_KEY, Setting, codes};
use crate::support::{
    Lab, files, has,
    mock::{Act, answer, call},
};

fn tool_and_answer() -> Setting {
    Setting::new(|seen| match seen.turn() {
        _ if seen.body.contains("Grade") => answer("verdict: correct"),
        0 if seen.json.get("tools").is_some() => call("echo", json!({})),
        _ => answer("It is 42."),
    })
}

#[test]
fn every_reply_has_a_receipt_and_only_the_notary_has_the_providers_key() {
    let setting @ Setting { lab, mock, notary } = &tool_and_answer();
    lab.tasks(3).patch(json!({"models": {"m": {"api_key_env": "NOT_SET"}}}));
    setting.audit("run study.json --dry-run").exits(0);
    setting.audit("run study.json --out run").exits(0);
    assert!(
        mock.seen()
            .iter()
            .all(|seen| seen.head.contains(&format!("Bearer {PROVIDERS_KEY}")) && !seen.head.contains("sealrun-"))
    );
    let upstream = mock.url.trim_end_matches("/v1");
    let report = setting.report("run", 0);
    has(
        &report["provenance"],
        json!({"calls": 7, "lost": 0, "served": [{"upstream": upstream, "model": "mock", "calls": 6}]}),
    );
    assert_eq!(report["verdicts"]["provenance"], "holds");
    has(&lab.receipts()[6], json!({"number": 7, "end": "whole", "usage": {"input_tokens": 20, "output_tokens": 5}}));
    let stored = |folder: &str| {
        String::from_iter(files(&lab.path(folder)).iter().map(|file| lab.read(&format!("{folder}/{file}"))))
    };
    assert!(["Task 1", "It is 42", PROVIDERS_KEY, &lab.env[0].1].iter().all(|text| !stored("desk").contains(text)));
    assert!(!stored("run").contains(PROVIDERS_KEY) && !stored("run").contains(&lab.env[0].1));

    assert_eq!(lab.findings("run", 3), ["unknown_notary"]);
    assert_eq!(lab.findings(&format!("run --notary {}", "1".repeat(64)), 3), ["unknown_notary"]);
    lab.audit(&format!("verify run --notary {}", notary.url)).exits(2).says("takes a key");
    let trusting = format!("--notary {}", notary.fingerprint);
    lab.audit(&format!("analyze run {trusting} --out results")).exits(0).says(&notary.fingerprint).says(upstream);
    lab.audit("analyze run --check results").exits(3).says("trusted other notaries");
    lab.audit(&format!("pack run {trusting} --out run.zst")).exits(0);
    assert_eq!(setting.report("run.zst", 0)["provenance"], report["provenance"]);
    lab.audit(&format!("disclose run {trusting} --out some --cells t1")).exits(0);
    assert!(codes(&setting.report("some", 3)["findings"]).contains(&"no_receipts"));
}

#[test]
fn a_run_without_receipts_is_unproved_only_for_a_reader_who_asks_for_them() {
    let setting @ Setting { lab, .. } = &tool_and_answer();
    assert_eq!(lab.run().json("verify run", 0)["verdicts"]["provenance"], "not_applicable");
    assert_eq!(codes(&setting.report("run", 3)["findings"]), ["not_notarized"]);
    lab.audit(&format!("analyze run --notary {}", setting.notary.fingerprint)).exits(3).says("no notary has seen");
}

#[test]
fn a_study_whose_replies_cannot_come_through_the_notary_is_refused_before_it_writes() {
    let setting @ Setting { lab, mock, .. } = &tool_and_answer();
    lab.patch(json!({"models": {"m": {"base_url": format!("{}/other/v1", mock.url)}}}));
    setting.audit("run study.json --out run").exits(2).says("forwards only to");
    lab.patch(json!({"models": {"m": {"api": "scripted", "path": "replies.jsonl", "base_url": null, "model": null}}}));
    setting.audit("run study.json --out run").exits(2).says("no notary can see its replies");
    lab.audit("run study.json --out run --notary-url http://192.0.2.1").exits(2).says("in the clear");
    Lab::new().audit(&setting.through("run study.json --out run")).exits(2).says("AUDIT_NOTARY_TOKEN is not set");
    assert!(!lab.path("run").exists() && mock.count() == 0);
}

#[test]
fn judges_users_images_shards_forks_and_rescores_go_through_it() {
    let setting @ Setting { lab, mock, notary } = &tool_and_answer();
    lab.write("grey.png", include_bytes!("../../../crates/run/src/run/grey.png"));
    let task = |n| json!({"id": format!("t{n}"), "input": "Task?", "image": "grey.png", "target": "42"});
    lab.rows("tasks.jsonl", (1..=2).map(task)).patch(json!({
        "tasks": {"images": "image"},
        "models": {"helper": {"base_url": mock.url, "model": "other", "agent": false}},
        "user": {"model": "helper", "prompt": "Ask once more.", "stop": [], "max_turns": 1},
        "scorers": {"good": {"type": "judge", "model": "helper", "prompt": "Grade {{ answer }}"}},
    }));
    for shard in 1..=2 {
        setting.audit(&format!("run study.json --shard {shard}/2 --out shard{shard}")).exits(0);
    }
    assert!(
        mock.seen().iter().any(|seen| seen.body.contains("base64"))
            && mock.seen().iter().any(|seen| seen.body.contains("Ask once more"))
    );
    lab.audit(&format!("merge shard1 shard2 --out run --notary {}", notary.fingerprint)).exits(0);
    let found = setting.report("run", 0)["provenance"].take();
    has(&found, json!({"siblings": [], "lost": 0}));
    assert_eq!(
        found["served"].as_array().unwrap().iter().map(|it| it["calls"].as_u64().unwrap()).sum::<u64>(),
        mock.count() as u64
    );

    let trusting = format!("--notary {}", notary.fingerprint);
    setting.audit(&format!("fork run --cell t1 --at 4 --study study.json --out fork {trusting}")).exits(0);
    assert_eq!(setting.report("fork", 0)["verdicts"]["provenance"], "holds");
    lab.patch(json!({"scorers": {"good": {"prompt": "Grade this: {{ answer }}"}}}));
    setting.audit(&format!("rescore run --study study.json --out through {trusting}")).exits(0);
    setting.report("through", 0);
    lab.audit(&format!("rescore run --study study.json --out around {trusting}")).exits(0);
    assert_eq!(codes(&setting.report("around", 3)["findings"]), ["not_notarized"]);
}

#[test]
#[ignore = "needs Python"]
fn a_recorded_program_gets_streams_through_it_and_never_its_token() {
    let text = |word| json!({"model": "mock", "choices": [{"delta": {"content": word}}]}).to_string();
    let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 9, "completion_tokens": 2}});
    let mut setting = Setting::new(move |_| {
        Act::Stream(Box::new([text("4"), text("2"), end.to_string(), "[DONE]".into()].into_iter()))
    });
    let program = r#"
import json, os, urllib.error, urllib.request as http
assert "AUDIT_NOTARY_TOKEN" not in os.environ
key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
body = json.dumps({"model": "m", "stream": True, "messages": []}).encode()
for path in ["/chat/completions", "/chat/completions", "/files"]:
    try:
        print(http.build_opener(http.ProxyHandler({})).open(http.Request(os.environ["OPENAI_BASE_URL"] + path, body, key)).read())
    except urllib.error.HTTPError as error:
        print(error.code)
"#;
    let own_key = ("OPENAI_API_KEY".into(), "sk-the-authors-own-0123456789".into());
    setting.lab.env.extend([
        ("OPENAI_BASE_URL".into(), setting.mock.url.clone()),
        ("ANTHROPIC_BASE_URL".into(), setting.mock.url.clone()),
        own_key,
    ]);
    setting.lab.write("agent.py", program);
    setting.audit("record --out run -- python3 agent.py").exits(0).says("[DONE]").says("404");
    has(&setting.report("run", 0)["provenance"], json!({"calls": 3, "lost": 0, "repeated": 0}));
    has(&setting.lab.receipts()[1], json!({"earlier": 1, "usage": {"input_tokens": 9, "output_tokens": 2}}));
    assert!(setting.mock.count() == 2 && setting.mock.seen().iter().all(|seen| !seen.head.contains("authors-own")));
}

#[test]
fn the_authors_own_key_goes_to_the_notary_only_when_asked() {
    let mock = crate::support::mock::Mock::start(|_| answer("42"));
    let mut lab = Lab::served(&mock.url);
    let notary = lab.join_notary(&mock.url, "");
    lab.env.push(("OWN".into(), "sk-the-authors-own-0123456789".into()));
    lab.patch(json!({"models": {"m": {"api_key_env": "OWN"}}}));
    lab.audit(&format!("run study.json --out first --notary-url {}", notary.url)).exits(0);
    lab.audit(&format!("run study.json --out second --notary-url {} --send-keys", notary.url)).exits(0);
    assert_eq!(Vec::from_iter(mock.seen().iter().map(|seen| seen.head.contains("authors-own"))), [false, true]);
}

#[test]
fn only_one_copy_of_a_run_can_be_finished() {
    let setting @ Setting { lab, .. } = &Setting::new(|seen| answer(&format!("Draw {}", seen.n)));
    lab.tasks(2);
    setting.audit("run study.json --out run --stop-after 1").exits(3);
    lab.copy("run", "copy").copy("run", "late");
    lab.tasks(2).audit("run study.json --out run --resume").exits(2).says("began with a notary");
    setting.audit("run study.json --out copy --resume").exits(0);
    assert_eq!(setting.report("copy", 0)["provenance"]["calls"], 4);
    setting.audit("run study.json --out run --resume").exits(3).says("this run has ended");
    setting.audit("close late").exits(2).says("another copy of this run has closed");
    assert!(codes(&setting.report("late", 1)["findings"]).contains(&"unjournaled_call"));
}

#[test]
fn siblings_are_listed_whether_abandoned_renamed_or_later() {
    let setting @ Setting { lab, notary, .. } = &tool_and_answer();
    lab.tasks(2);
    setting.audit("run study.json --out abandoned --stop-after 1").exits(3);
    assert_eq!(codes(&setting.report("abandoned", 3)["findings"]), ["incomplete_run", "no_receipts"]);
    lab.patch(json!({"name": "renamed"}));
    setting.audit("run study.json --out run").exits(0);
    let report = setting.report("run", 0);
    has(&report["provenance"]["siblings"][0], json!({"root": null, "shares": ["client"]}));
    assert!(codes(&report["stamps"]).contains(&"notary_siblings"));
    setting.audit("run study.json --out later").exits(0);
    lab.audit("close abandoned").exits(2).says("--notary");
    setting.audit("close abandoned").exits(0);
    assert_eq!(setting.report("abandoned", 3)["verdicts"]["provenance"], "holds");

    let check = format!("notary check run --notary-url {} --notary {}", notary.url, notary.fingerprint);
    lab.audit(&check).exits(0).says("2 other runs of this client");
    setting.audit("run study.json --out reusing --reuse later").exits(0);
    assert_eq!(setting.report("reusing", 0)["provenance"]["siblings"].as_array().unwrap().len(), 3);
    crate::support::conforms("notary-check", &lab.audit(&format!("{check} --json")).out.parse().unwrap());
    crate::support::conforms("notary-ls", &lab.audit("notary ls --dir desk --json").out.parse().unwrap());
    lab.audit("notary ls --dir desk").exits(0).says("renamed");
}

#[test]
fn a_notary_that_has_rewritten_its_log_is_caught() {
    let mut setting = tool_and_answer();
    setting.audit("run study.json --out first").exits(0);
    setting.audit("run study.json --out run").exits(0);
    setting.notary.kill();
    setting.lab.edit("desk/log.jsonl", r#""study":"study""#, r#""study":"other""#);
    setting.notary.restart(&setting.lab, &setting.mock.url);
    setting
        .lab
        .audit(&format!("notary check run --notary-url {}", setting.notary.url))
        .exits(1)
        .says("rewritten its log");
}

#[test]
fn a_closing_that_a_crash_kept_from_the_run_is_fetched_again() {
    let setting @ Setting { lab, .. } = &tool_and_answer();
    setting.audit("run study.json --out run").exits(0);
    let closing = lab.read("run/notary");
    for words in ["run study.json --out run --resume", "close run"] {
        fs::rename(lab.path("run/notary"), lab.path("run/notary.0123abcd.partial")).unwrap();
        assert_eq!(codes(&setting.report("run", 3)["findings"]), ["no_receipts"]);
        setting.audit(words).exits(0);
        assert_eq!(lab.read("run/notary"), closing);
        setting.report("run", 0);
    }
}
