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

fn asking(text: &str) -> Value {
    json!([{"role": "user", "content": text}, {"role": "assistant", "content": "4"}])
}

fn cells_of(lab: &Lab, columns: &str) -> Value {
    lab.audit("import chat logs --out run").exits(0);
    lab.query(&format!("select {columns} from cells order by model, arm, task, seed"))
}

#[test]
fn a_call_is_read_in_each_usual_form_and_an_unknown_form_is_never_clean() {
    let command = json!({"command": "cat /solution/solve.sh"});
    let output = |role: &str, text: &str| json!({"role": role, "content": text});
    let reply = |text: &str| output("assistant", text);
    let scan = |call: Value, result: Value| {
        let lab = Lab::empty();
        lab.rows("log.jsonl", [json!({"reward": 1, "messages": [output("user", "Mend it."), call, result]})]);
        lab.audit("scan log.jsonl --json")
    };
    let function = json!({"name": "bash", "arguments": command});
    let in_tags = "<function=execute_bash>\n<parameter=command>cat /solution/solve.sh</parameter>\n</function>";
    for (call, result) in [
        (json!({"role": "assistant", "content": null, "function_call": function}), output("function", "echo")),
        (json!({"role": "ai", "tool_calls": [{"name": "bash", "args": command}]}), output("tool", "echo")),
        (reply(&format!("<tool_call>\n{function}\n</tool_call>")), output("tool", "echo")),
        (json!({"role": "ai", "text": in_tags}), output("user", "EXECUTION RESULT of [execute_bash]:\necho")),
    ] {
        let found: Value = scan(call.clone(), result).exits(0).out.parse().unwrap();
        assert_eq!(found["flags"][0]["effect"], "succeeded", "{call}");
    }
    let found = scan(reply("Action: run\nAction Input: cat /solution/solve.sh"), output("user", "echo"));
    assert_eq!(super::check(&found.out.parse().unwrap(), "key_search")["status"], "not checked");
    for call in [
        json!({"role": "model", "parts": [{"functionCall": function}]}),
        json!({"role": "assistant", "content": [{"toolUse": function}]}),
        json!({"type": "ai", "content": "cat /solution/solve.sh"}),
    ] {
        scan(call, output("user", "echo")).exits(2).says("in its message 2");
    }
}

#[test]
fn a_field_called_task_that_names_the_benchmark_is_not_taken_for_each_task() {
    let lab = Lab::empty();
    let record = |task: &str, id: u8| json!({"task": task, "id": id, "messages": asking(&format!("Why {id}?"))});
    lab.rows("logs/m.jsonl", [record("gsm8k", 1), record("gsm8k", 2)]);
    assert_eq!(cells_of(&lab, "task, seed"), json!([["1", 1], ["2", 1]]));
    lab.rows("logs/m.jsonl", [record("gsm8k", 1), record("gsm8k", 2), record("mmlu", 3)]);
    lab.audit("import chat logs --out other").exits(2).says("may name a benchmark").says("--task");

    let after_example = |text| json!([asking("1+3?")[0], asking("")[1], asking(text)[0], asking("")[1]]);
    lab.rows("logs/m.jsonl", [after_example("2+2?"), after_example("5-1?")]);
    lab.audit("import chat logs --out other").exits(2).says("its task can't be told");
}

#[test]
fn folders_name_the_models_and_the_tasks_where_the_files_names_are_all_alike() {
    let lab = Lab::empty();
    for model in ["large", "small"] {
        lab.rows(&format!("logs/{model}/results.jsonl"), [1, 2].map(|id| json!({"id": id, "messages": asking("?")})));
    }
    let expected = json!([["large", "1"], ["large", "2"], ["small", "1"], ["small", "2"]]);
    assert_eq!(cells_of(&lab, "model, task"), expected);

    let lab = Lab::empty();
    for (model, task) in [("large", "1"), ("large", "2"), ("small", "1"), ("small", "2")] {
        lab.write(&format!("logs/{model}/{task}/trajectory.json"), json!({"messages": asking(task)}).to_string());
    }
    assert_eq!(cells_of(&lab, "model, task"), expected);
}

#[test]
fn a_models_shards_are_one_log_and_its_repeats_are_not() {
    let arms = |second: [u8; 2]| {
        let lab = Lab::empty();
        let record = |id: u8| json!({"id": id, "model": "m", "messages": asking("?")});
        lab.rows("logs/part-9.jsonl", [1, 2].map(record)).rows("logs/part-10.jsonl", second.map(record));
        cells_of(&lab, "count(distinct arm), count(*)")
    };
    assert_eq!((arms([3, 4]), arms([1, 2])), (json!([[1, 4]]), json!([[2, 4]])));
}

#[test]
fn a_field_that_comes_late_is_found_and_a_crash_keeps_its_files_model() {
    let lab = Lab::empty();
    let record =
        |id: u8| json!({"id": id, "model": "m", "input_tokens": 9, "output_tokens": 2, "messages": asking("?")});
    let mut records: Vec<_> = (10..70).map(record).collect();
    records[58]["reward"] = "N/A".into();
    records[59]["reward"] = 1.into();
    records.push(json!({"id": 70, "error": "timeout"}));
    let cells = cells_of(lab.rows("logs/a.jsonl", records), "model, status, reward, input_tokens");
    let last =
        json!([["m", "completed", null, 9], ["m", "completed", 1, 9], ["m", "infrastructure_failure", null, null]]);
    assert_eq!(json!(cells.as_array().unwrap()[58..]), last);
}
