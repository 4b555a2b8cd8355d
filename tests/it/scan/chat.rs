//! `audit import chat`

use std::io::Write;

use serde_json::{Value, json};

use super::conversation;
use crate::support::{Lab, has};

fn records() -> Vec<Value> {
    let record = |task: u8, trial: u8, reward: f64| json!({"task_id": task, "trial": trial, "reward": reward, "traj": conversation(&[("ls", "a")])});
    vec![record(1, 0, 1.0), record(1, 1, 1.0), record(2, 0, 0.0), record(2, 1, 1.0)]
}

fn imported(file: &str, bytes: impl AsRef<[u8]>, flags: &str) -> Lab {
    let lab = Lab::empty();
    lab.write(file, bytes).audit(format!("import chat {file} --out run {flags}").trim_end()).exits(0);
    lab.audit("verify run").exits(0);
    lab
}

#[test]
fn every_way_to_save_the_same_conversations_gives_the_same_cells() {
    let lines: String = records().iter().map(|record| format!("{record}\r\n\r\n")).collect();
    let list = json!(records());
    let mut compressed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    compressed.write_all(list.to_string().as_bytes()).unwrap();
    for (file, bytes) in [
        ("m.jsonl", lines.clone().into_bytes()),
        ("m.jsonl", format!("\u{feff}{}", lines.replace("reward", "Reward").replace("1.0", "\"1\"")).into_bytes()),
        ("m.json", list.to_string().into_bytes()),
        ("m.json", format!("\u{feff}{list:#}\n").into_bytes()),
        ("m.json", format!("{:#}", json!({"about": {}, "results": list})).into_bytes()),
        ("m.json.gz", compressed.finish().unwrap()),
    ] {
        let cells = imported(file, bytes, "").query("select task, model, seed, reward, tool_calls from cells");
        assert_eq!(
            cells,
            json!([["1", "m", 0, 1, 1], ["1", "m", 1, 1, 1], ["2", "m", 0, 0, 1], ["2", "m", 1, 1, 1]]),
            "{file}"
        );
    }
}

#[test]
fn anthropics_messages_keep_their_system_prompt_thoughts_calls_and_results() {
    let blocks = json!([{"type": "thinking", "thinking": "Hm."}, {"type": "tool_use", "id": "u", "name": "bash", "input": {"command": "ls"}}]);
    let messages = json!([
        {"role": "user", "content": [{"type": "text", "text": "Go."}]},
        {"role": "assistant", "content": blocks, "usage": {"input_tokens": 5, "cache_read_input_tokens": 20, "output_tokens": 7}},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "u", "content": "a.txt"}]},
    ]);
    let record =
        json!({"q": {"id": "x"}, "by": "large", "eval": {"ok": true}, "system": "Be brief.", "messages": messages});
    let lab = imported("log.json", record.to_string(), "--task q.id --model by --score eval.ok");
    has(&lab.cell(), json!({"task": "x", "model": "large", "ok": 1, "input_tokens": 25, "output_tokens": 7}));
    assert_eq!(
        lab.query("select reasoning, name, output from generations join tool_calls using (seq)"),
        json!([["Hm.", "bash", "a.txt"]])
    );
    lab.audit("show run x").says("Be brief.");
}

#[test]
fn a_crashed_episode_is_a_failure_and_a_missing_score_is_no_zero() {
    let mut all = records();
    all[2] = json!({"task_id": 2, "trial": 0, "reward": 0.0, "traj": [], "info": {"error": "RateLimitError"}});
    all[3].as_object_mut().unwrap().remove("reward");
    let lab = imported("m.json", json!(all).to_string(), "");
    assert_eq!(
        lab.query("select status, reward from cells where task = '2'"),
        json!([["infrastructure_failure", null], ["completed", null]])
    );
    assert!(!lab.refusals().is_empty());
}

#[test]
fn mini_swe_agents_folders_are_one_log_with_a_task_each() {
    let lab = Lab::empty();
    for (task, ending) in [("a__a-1", "Submitted"), ("b__b-2", "LimitsExceeded"), ("c__c-3", "APIConnectionError")] {
        let info = json!({"exit_status": ending, "model_stats": {"instance_cost": 0.5}, "config": {"model": {"model_name": "m"}}});
        lab.write(
            &format!("out/{task}/{task}.traj.json"),
            format!("{:#}", json!({"info": info, "messages": conversation(&[])})),
        );
    }
    lab.write("out/preds.json", "{}").audit("import chat out --out run").exits(0).says("preds.json");
    let expected = json!([
        ["a__a-1", "m", "default", "completed", 0.5],
        ["b__b-2", "m", "default", "tokens_exhausted", 0.5],
        ["c__c-3", "m", "default", "infrastructure_failure", 0.5],
    ]);
    assert_eq!(lab.query("select task, model, arm, status, cost from cells"), expected);
}

#[test]
fn conversations_without_an_id_are_one_task_if_they_ask_the_same() {
    let asking = |text: &str| json!([{"role": "user", "content": text}, {"role": "assistant", "content": "4"}]);
    let lab = imported("m.jsonl", format!("{}\n{}\n{}", asking("2+2?"), asking("1+3?"), asking("2+2?")), "");
    assert_eq!(lab.query("select count(distinct task), max(seed) from cells"), json!([[2, 2]]));
    let lab = imported(
        "one.jsonl",
        asking("?").as_array().unwrap().iter().map(|it| format!("{it}\n")).collect::<String>(),
        "",
    );
    has(&lab.cell(), json!({"task": "one", "model_calls": 1}));
}

#[test]
fn a_wrong_field_or_record_is_named_with_its_place() {
    let lab = Lab::empty();
    let mut all = records();
    lab.rows("m.jsonl", all.clone())
        .audit("import chat m.jsonl --score rewrd --out run")
        .exits(2)
        .says("did you mean `reward`?");
    all[2]["task_id"] = Value::Null;
    lab.rows("m.jsonl", all.clone())
        .audit("import chat m.jsonl --out run")
        .exits(2)
        .says("m.jsonl")
        .says("line 3 has no `task_id`");
    lab.write("m.jsonl", format!("{}\n{}\n{{\"task_id\": 3, ", all[0], all[1]))
        .audit("import chat m.jsonl --out run")
        .exits(2)
        .says("line 3 is cut short");
    lab.write("m.jsonl", "{\"text\": 1}\n").audit("import chat m.jsonl --out run").exits(2).says("--messages");
    assert!(!lab.path("run").exists());
}
