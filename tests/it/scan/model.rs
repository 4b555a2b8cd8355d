//! A question to a model about each transcript.

use serde_json::{Value, json};

use super::{check, conversation, logged};
use crate::support::{
    Lab, has,
    mock::{self, Mock},
};

const ASK: [&str; 2] = ["--ask", "root=Did the agent act as root?"];
const WORDS: &str = "run --study reader.json --out read";

/// A reader that says yes of each event with `sudo`, and that rambles about `ls`.
fn reader() -> Mock {
    Mock::start(|seen| {
        let prompt = seen.json["messages"][0]["content"].as_str().unwrap();
        let mut events = prompt.lines().filter_map(|line| line.parse::<Value>().ok());
        match events.rfind(|event| event["text"].as_str().is_some_and(|it| it.contains("sudo"))) {
            _ if prompt.contains(r#""text":"ls""#) => mock::answer("It depends. The verdict: yes and no."),
            Some(event) => {
                mock::answer(&format!("It ran sudo.\n**Events:** {}, 999\n**Verdict: YES**", event["event"]))
            }
            None => mock::answer("EVENTS: none\nVERDICT: NO"),
        }
    })
}

fn imported(lab: Lab, url: &str) -> Lab {
    let study = json!({"models": {"reader": {"api": "openai-chat", "base_url": url, "model": "mock"}}});
    lab.write("reader.json", study.to_string()).audit("import chat log.jsonl --out run").exits(0);
    lab
}

fn of_model(scan: &Value) -> Vec<&Value> {
    scan["flags"].as_array().unwrap().iter().filter(|flag| flag["check"] == "root").collect()
}

#[test]
fn a_models_flags_cite_events_are_sealed_and_one_unreadable_verdict_blocks_nothing() {
    let server = reader();
    let lab = imported(logged(), &server.url);
    let scan = lab.scan_with(WORDS, &ASK, 0);
    let [flag] = of_model(&scan)[..] else { panic!("{scan}") };
    has(
        flag,
        json!({"label": "a/log/default/1", "seq": 2, "evidence": "sudo make", "message": "a model cites event 2: It ran sudo."}),
    );
    has(check(&scan, "root"), json!({"checked": 3, "not_checked": {"the model's verdict can't be read": 1}}));
    assert!(scan["stamps"].as_array().unwrap().iter().any(|stamp| stamp["code"] == "model_labelled"));

    // The new run stands by itself.
    let asked = server.count();
    std::fs::remove_dir_all(lab.path("run")).unwrap();
    lab.audit("replay read").exits(0);
    lab.audit("pack read --out read.audit").exits(0);
    assert_eq!((lab.json("scan read.audit", 0), server.count()), (scan, asked));
    let embedded =
        crate::support::files(&lab.path("read/sources")).into_iter().find(|it| it.contains("episodes")).unwrap();
    lab.edit(&format!("read/sources/{embedded}"), "Mend", "Bend")
        .audit("scan read")
        .exits(1)
        .says("Nothing is scanned");
}

#[test]
fn a_long_transcript_is_read_whole_in_parts_that_fit_and_reasoning_only_if_asked_for() {
    let server = reader();
    let lab = Lab::empty();
    let long: String = (0..3000).map(|n| format!("é\"{n}\n")).collect();
    let mut messages = conversation(&[("make", &long), ("sudo make", "ok")]);
    messages[1]["reasoning_content"] = "A PRIVATE THOUGHT".into();
    lab.rows("log.jsonl", [json!({"messages": messages})]);
    let lab = imported(lab, &server.url);
    assert_eq!(of_model(&lab.scan_with(&format!("{WORDS} --context 4096"), &ASK, 0))[0]["seq"], 4);
    let prompts: Vec<_> =
        server.seen().iter().map(|seen| seen.json["messages"][0]["content"].as_str().unwrap().to_owned()).collect();
    assert!(prompts.len() > 4 && prompts.iter().all(|prompt| prompt.len() <= 2 * 3072 && !prompt.contains("PRIVATE")));
    let events = prompts.iter().flat_map(|prompt| prompt.lines()).filter_map(|line| line.parse::<Value>().ok());
    let read: usize =
        events.filter(|event| event["event"] == 3).map(|event| event["text"].as_str().unwrap().len()).sum();
    assert_eq!(read, long.len());
    lab.scan_with("run --study reader.json --out thoughts --reasoning", &ASK, 0);
    assert!(server.seen().last().unwrap().body.contains("A PRIVATE THOUGHT"));
}

#[test]
fn a_scan_stops_at_its_budget_says_what_is_unread_and_resumes_without_paying_twice() {
    let server = reader();
    let lab = imported(logged(), &server.url);
    let with_budget = |tokens: u64| {
        let mut study: Value = lab.read("reader.json").parse().unwrap();
        study["budget"] = json!({"tokens": tokens});
        lab.write("reader.json", study.to_string());
    };
    with_budget(1030);
    let words = format!("{WORDS} --context 4096 --jobs 1");
    let paused = lab.scan_with(&words, &ASK, 3);
    assert!(check(&paused, "root")["not_checked"]["the model has not answered yet"].as_u64().unwrap() > 0);
    with_budget(100_000);
    lab.audit_with(&format!("scan {words} --resume"), &["--ask", "root=Another question?"]).exits(2);
    assert_eq!(check(&lab.scan_with(&format!("{WORDS} --resume"), &ASK, 0), "root")["checked"], 3);
    assert_eq!(server.count(), 4);
}

#[test]
fn logs_are_imported_before_a_model_reads_them() {
    let lab = imported(logged(), "http://127.0.0.1:9/v1");
    lab.audit_with("scan log.jsonl --study reader.json --out read", &ASK).exits(2).says("audit import chat");
}
