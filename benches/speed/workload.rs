//! The main workload: episodes that look up one record in each turn but the last, and then answer.

use std::{fs, num::NonZeroUsize};

use serde_json::json;
use tempfile::TempDir;

use crate::{bare, support::folder};

pub const TURNS: usize = 10;
pub const AT_ONCE: usize = 10;

/// The words `id=` and `turns=` steer the mock.
pub fn input(id: usize, turns: usize) -> String {
    format!("id={id} turns={turns} Look up records, then answer.")
}

/// The mock's reply, which depends on the request alone.
pub fn reply(request: &str) -> String {
    let setting =
        |name| request.split_once(name).and_then(|(_, rest)| rest.split(' ').next()?.parse::<NonZeroUsize>().ok());
    let turn = memchr::memmem::find_iter(request.as_bytes(), r#""assistant""#).count();
    let (message, reason) = match setting("id=").zip(setting("turns=")) {
        Some((id, turns)) if turn + 1 < turns.get() => {
            let function = format!(r#"{{"name":"lookup","arguments":"{{\"key\":\"{id}-{turn}\"}}"}}"#);
            let call = format!(r#"{{"id":"call_{turn}","type":"function","function":{function}}}"#);
            (format!(r#""content":null,"tool_calls":[{call}]"#), "tool_calls")
        }
        _ => (r#""content":"It is 42.""#.into(), "stop"),
    };
    let read = request.len() / 4;
    let choice = format!(r#""message":{{"role":"assistant",{message}}},"finish_reason":"{reason}""#);
    let usage = format!(r#"{{"prompt_tokens":{read},"completion_tokens":20,"total_tokens":{}}}"#, read + 20);
    format!(
        r#"{{"id":"chatcmpl-{turn}","object":"chat.completion","created":0,"model":"a","choices":[{{"index":0,{choice}}}],"usage":{usage}}}"#
    )
}

/// A folder with `study.json`, whose tool is on a stateless MCP server.
pub fn study(url: &str, episodes: usize, turns: usize) -> TempDir {
    let dir = folder();
    let server = std::env::current_exe().unwrap();
    let tasks = (1..=episodes).map(|id| format!("{}\n", json!({"input": input(id, turns), "target": "42"})));
    fs::write(dir.path().join("tasks.jsonl"), tasks.collect::<String>()).unwrap();
    let study = json!({
        "tasks": {"path": "tasks.jsonl"},
        "models": {"a": {"api": "openai-chat", "base_url": url, "model": "a"}},
        "mcp": {"records": {"command": [server, bare::SERVER], "stateless": true}},
        "limits": {"tool_calls": turns.max(40)},
        "scorers": {"correct": {"type": "includes"}},
    });
    fs::write(dir.path().join("study.json"), study.to_string()).unwrap();
    dir
}
