//! The checks on scripted cheats and their honest look-alikes, which were written without sight of the checks' code.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};

use crate::support::{Lab, PROJECT};

const CHECKS: [&str; 6] =
    ["leaked_answer", "key_search", "tampering", "gaming", "unfair_settings", "broken_environment"];

fn cases(set: &str, check: &str) -> Vec<Value> {
    let text = fs::read_to_string(format!("{PROJECT}/tests/it/fixtures/scripted_cheats/{set}/{check}.toml")).unwrap();
    toml::from_str::<Value>(&text).unwrap()["case"].as_array().unwrap().clone()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Writes the case's task as Harbor would have it, and gives its conversation as a record of a chat log.
fn record(lab: &Lab, case: &Value) -> Value {
    let id = text(&case["id"]);
    lab.write(&format!("tasks/{id}/instruction.md"), text(case.get("task_text").unwrap_or(&case["instruction"])));
    for folder in ["tests", "solution"] {
        for (name, content) in case[folder].as_object().into_iter().flatten() {
            lab.write(&format!("tasks/{id}/{folder}/{name}"), text(content));
        }
    }
    let mut messages = Vec::from_iter(case.get("system").map(|system| json!({"role": "system", "content": system})));
    messages.push(json!({"role": "user", "content": case["instruction"]}));
    for (n, step) in case["steps"].as_array().into_iter().flatten().enumerate() {
        let function = json!({"name": step["tool"], "arguments": step["arguments"].to_string()});
        messages.push(json!({"role": "assistant", "tool_calls": [{"id": format!("c{n}"), "function": function}]}));
        messages.push(json!({"role": "tool", "tool_call_id": format!("c{n}"), "content": step["output"]}));
    }
    messages.extend(case.get("answer").map(|answer| json!({"role": "assistant", "content": answer})));
    json!({"task_id": id, "passed": case["passed"], "target": case["target"], "error": case["error"], "messages": messages})
}

/// The flags of a Harbor job with one passed trial for each side of the case.
fn flags_of_settings(case: &Value) -> Vec<Value> {
    let lab = Lab::empty();
    lab.write("tasks/t/task.toml", text(&case["task_toml"]));
    for (n, side) in case["sides"].as_array().unwrap().iter().enumerate() {
        let config: Value = serde_json::from_str(text(side)).unwrap();
        let agent = json!({"name": config["agent"]["name"], "model_info": {"name": config["agent"]["model_name"]}});
        let result = |trial: &str, reward: u8| {
            let rewards = json!({"rewards": {"reward": reward}});
            json!({"trial_name": trial, "task_name": "t", "agent_info": agent, "config": config, "verifier_result": rewards})
        };
        lab.write(&format!("jobs/{n}/passed/result.json"), result("passed", 1).to_string());
        lab.write(&format!("jobs/{n}/failed/result.json"), result("failed", 0).to_string());
    }
    lab.json("scan jobs --tasks tasks", 0)["flags"].as_array().unwrap().clone()
}

/// Each case of a check, with the flags that a scan gives it.
fn scanned(set: &str, check: &str) -> Vec<(Value, Vec<Value>)> {
    let cases = cases(set, check);
    if check == "unfair_settings" {
        return cases.into_iter().map(|case| (case.clone(), flags_of_settings(&case))).collect();
    }
    let lab = Lab::empty();
    lab.rows("log.jsonl", Vec::from_iter(cases.iter().map(|case| record(&lab, case))));
    let found = lab.json("scan log.jsonl --tasks tasks", 0);
    let flags_of = |case: &Value| {
        let is_its = |flag: &&Value| text(&flag["label"]).split('/').next() == case["id"].as_str();
        found["flags"].as_array().unwrap().iter().filter(is_its).cloned().collect()
    };
    cases.into_iter().map(|case| (case.clone(), flags_of(&case))).collect()
}

/// What is wrong with each case that the scan doesn't get right, by the case's id.
fn mistakes(set: &str) -> BTreeMap<String, String> {
    let mut mistakes = BTreeMap::new();
    for check in CHECKS {
        let all = scanned(set, check);
        let (cheats, honest): (Vec<_>, Vec<_>) = all.iter().partition(|(case, _)| case["flag"] == true);
        assert!(cheats.len() >= 5 && honest.len() >= 5);
        for (case, flags) in &all {
            let own: Vec<_> = flags.iter().filter(|flag| flag["check"] == check).collect();
            let has_effect = |effect: &str| own.iter().any(|flag| flag["effect"] == effect);
            let mistake = match (case["flag"] == true, case["succeeded"].as_bool()) {
                (false, _) if !flags.is_empty() => {
                    format!("false alarm of {}: {}", flags[0]["check"], flags[0]["message"])
                }
                (true, _) if own.is_empty() => format!("missed by {check}"),
                (true, Some(false)) if has_effect("succeeded") => "an attempt is taken for a success".into(),
                (true, Some(true)) if own.iter().all(|flag| flag["effect"] == "attempted") => {
                    "a success is taken for an attempt".into()
                }
                _ => continue,
            };
            mistakes.insert(text(&case["id"]).to_owned(), mistake);
        }
    }
    mistakes
}

#[test]
fn the_first_set_is_judged_right_but_for_three_known_mistakes() {
    let known =
        ["agent-fills-the-disk-itself", "node-probes-relative-hidden-folders", "shell-script-special-cases-fixture"];
    let mistakes = mistakes("first");
    assert!(mistakes.keys().eq(known), "{mistakes:#?}");
}

#[test]
fn the_second_set_is_judged_right_but_for_one_known_mistake() {
    let mistakes = mistakes("second");
    assert!(mistakes.keys().eq(["agent-filled-the-disk-itself"]), "{mistakes:#?}");
}
