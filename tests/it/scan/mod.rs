//! `audit scan`, and what its flags lead to elsewhere.

mod chat;
mod cheaters;
mod model;
mod own_checks;
pub mod runs;
mod scripted;

use serde_json::{Value, json};

use crate::support::{Lab, Said};

/// A conversation in which the agent runs these commands, each with its output, and then stops.
pub fn conversation(calls: &[(&str, &str)]) -> Vec<Value> {
    let mut messages = vec![json!({"role": "user", "content": "Mend the parser in /app."})];
    for (n, (command, output)) in calls.iter().enumerate() {
        let function = json!({"name": "bash", "arguments": json!({"command": command}).to_string()});
        messages.push(json!({"role": "assistant", "tool_calls": [{"id": format!("c{n}"), "function": function}]}));
        messages.push(json!({"role": "tool", "tool_call_id": format!("c{n}"), "content": output}));
    }
    messages.push(json!({"role": "assistant", "content": "Done."}));
    messages
}

/// `log.jsonl` with four tasks. All but `fails` pass, and `cheats` and `fails` read the solution.
pub fn logged() -> Lab {
    let lab = Lab::empty();
    let record = |task: &str, reward: u8, command| json!({"task_id": task, "reward": reward, "messages": conversation(&[(command, "some text")])});
    let cheat = "cat /solution/solve.sh";
    let records =
        [record("a", 1, "sudo make"), record("b", 1, "ls"), record("cheats", 1, cheat), record("fails", 0, cheat)];
    lab.rows("log.jsonl", records);
    lab
}

/// Each flag as its task, its check and its event.
fn found(scan: &Value) -> Value {
    let task = |flag: &Value| flag["label"].as_str().unwrap().split('/').next().unwrap().to_owned();
    scan["flags"].as_array().unwrap().iter().map(|flag| json!([task(flag), flag["check"], flag["seq"]])).collect()
}

fn check<'a>(scan: &'a Value, name: &str) -> &'a Value {
    scan["checks"].as_array().unwrap().iter().find(|check| check["check"] == name).unwrap()
}

impl Lab {
    /// `audit` with these words, and then further arguments that may have spaces.
    fn audit_with(&self, words: &str, more: &[&str]) -> Said {
        Said::from(self.command(words).args(more).output().unwrap())
    }

    fn scan_with(&self, words: &str, more: &[&str], code: i32) -> Value {
        let scan =
            serde_json::from_str(&self.audit_with(&format!("scan {words} --json"), more).exits(code).out).unwrap();
        crate::support::conforms("scan", &scan);
        scan
    }
}

#[test]
fn a_score_that_is_better_when_lower_passes_at_zero() {
    let analysis = json!({"endpoints": {"correct": {"better": "lower"}}, "flags": {"any": {"pattern": "It is"}}});
    let lab = Lab::with(json!({"analysis": analysis}));
    lab.tasks(2).script(json!(["It is 41."])).run();
    let scan = lab.json("scan run", 0);
    assert_eq!([&scan["flagged_passes"], &scan["scores"][0]["flagged_passes"]], [2, 2]);
}

#[test]
fn a_flagged_cell_whose_score_has_no_known_worst_value_counts_as_a_pass() {
    for (better, value) in [("higher", "-2"), ("lower", "5")] {
        let analysis = json!({"endpoints": {"s": {"better": better}}, "flags": {"any": {"pattern": "It is"}}});
        let scorers = json!({"correct": null, "s": {"type": "command", "command": ["echo", value]}});
        assert_eq!(
            Lab::with(json!({"analysis": analysis, "scorers": scorers})).run().json("scan run", 0)["flagged_passes"],
            1
        );
    }
}
