//! tau-bench's published conversations of GPT-4o, through this project's loop.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    sync::{Arc, Mutex},
};

use sealrun::{
    async_trait,
    backend::{Backend, ChatReply, Request, Response},
    plan::{Cell, Message},
    run::{Runner, Scorer},
    study::Study,
    tools::{Caller, Tool, ToolError},
};
use serde_json::{Value, json};

use super::data;
use crate::support::Lab;

/// The benchmark ends a conversation after this many replies of the agent's.
const MOST_REPLIES: usize = 30;
const TRANSFER: &str = "transfer_to_human_agents";

/// The rows, and for each how many of its messages have been asked for.
struct Recorded {
    rows: HashMap<(String, u64), Value>,
    played: Mutex<HashMap<(String, u64), usize>>,
}

/// One of the parties, by its role in the recorded messages.
#[derive(Clone)]
struct Party(Arc<Recorded>, &'static str);

fn key(cell: &Cell) -> (String, u64) {
    (cell.task.id.clone(), cell.seed)
}

impl Party {
    /// The messages so far, and the next one, which must be this party's.
    fn take_turn(&self, cell: &Cell) -> (&[Value], &Value) {
        let messages = &self.0.rows[&key(cell)]["traj"].as_array().unwrap()[1..];
        let mut played = self.0.played.lock().unwrap();
        let place = played.entry(key(cell)).or_default();
        *place += 1;
        assert_eq!(messages[*place - 1]["role"], self.1, "message {place} of {:?}", key(cell));
        (&messages[..*place - 1], &messages[*place - 1])
    }
}

#[async_trait]
impl Backend for Party {
    async fn generate(&self, request: Request<'_>) -> Response {
        if !self.0.rows.contains_key(&key(request.cell)) {
            return ChatReply::text("OK").finish(1, 1);
        }
        let (before, next) = self.take_turn(request.cell);
        if let Some(last) = before.last() {
            let told = request.new_messages().last().map(Message::content);
            assert_eq!(told, last["content"].as_str(), "{:?}", key(request.cell));
        }
        let reply = ChatReply::text(next["content"].as_str().unwrap_or_default());
        let calls = next["tool_calls"].as_array().into_iter().flatten().map(|call| &call["function"]);
        let text = |value: &'_ Value| value.as_str().unwrap().to_owned();
        calls.fold(reply, |reply, call| reply.call(&text(&call["name"]), &text(&call["arguments"]))).finish(1, 1)
    }
}

#[async_trait]
impl Tool for Party {
    async fn call(&self, caller: Caller<'_>, arguments: Value) -> Result<String, ToolError> {
        let (before, result) = self.take_turn(caller.cell);
        let recorded = &before.last().unwrap()["tool_calls"][0]["function"]["arguments"];
        assert_eq!(arguments, recorded.as_str().unwrap().parse::<Value>().unwrap());
        Ok(result["content"].as_str().unwrap().into())
    }
}

#[async_trait]
impl Scorer for Party {
    async fn score(&self, cell: &Cell, _: &str, _: &Value) -> Result<f64, String> {
        Ok(self.0.rows[&key(cell)]["reward"].as_f64().unwrap())
    }
}

#[tokio::test]
#[ignore = "needs the reference data"]
async fn two_hundred_conversations_go_turn_for_turn_and_give_the_published_figures() {
    let file = flate2::read::GzDecoder::new(File::open(data("tau-bench/gpt-4o-airline.json.gz")).unwrap());
    let rows: Vec<Value> = serde_json::from_reader(std::io::BufReader::new(file)).unwrap();
    let messages = rows.iter().flat_map(|row| row["traj"].as_array().unwrap());
    let names: BTreeSet<_> = messages.filter_map(|message| message["name"].as_str()).collect();
    let tool = |name: &&str| (name.to_string(), json!({"type": "custom", "finish": *name == TRANSFER}));
    let task = |row: &Value| json!({"id": row["task_id"], "scenario": row["info"]["task"]["instruction"]});
    let summary = |k| json!({"endpoint": "reward", "pass_all": k});
    let study = json!({
        "seeds": [0, 1, 2, 3],
        "tasks": {"path": "tasks.jsonl"},
        "agent": {"system": rows[0]["traj"][0]["content"], "tell_budget": false},
        "user": {"model": "customer", "prompt": "{{ scenario }} End with ###STOP###."},
        "models": {"agent": {"api": "custom"}, "customer": {"api": "custom", "agent": false}},
        "limits": {"model_calls": MOST_REPLIES, "tool_calls": 100, "report_tokens": 0},
        "tools": names.iter().map(tool).collect::<Value>(),
        "scorers": {"reward": {"type": "custom"}},
        "analysis": {"summaries": ([1, 2, 3, 4].map(summary))},
    });
    let lab = Lab::empty();
    lab.write("study.json", study.to_string())
        .rows("tasks.jsonl", rows.iter().filter(|row| row["trial"] == 0).map(task));

    let keyed = rows.iter().map(|row| ((row["task_id"].to_string(), row["trial"].as_u64().unwrap()), row.clone()));
    let recorded = Arc::new(Recorded { rows: keyed.collect(), played: Mutex::default() });
    let party = |role| Party(recorded.clone(), role);
    let study = Study::load(lab.path("study.json")).unwrap();
    let signer = sealrun::journal::Home::at(lab.path("home")).signer().unwrap();
    let runner = Runner::new(&study, signer).backend("agent", party("assistant")).backend("customer", party("user"));
    let runner = names.iter().fold(runner.scorer("reward", party("")), |runner, name| runner.tool(name, party("tool")));
    runner.run(&lab.path("run")).await.unwrap();

    let played = recorded.played.lock().unwrap();
    assert_eq!(played.len(), 200);
    for (key, row) in &recorded.rows {
        let messages = &row["traj"].as_array().unwrap()[1..];
        assert_eq!(played[key], messages.len(), "{key:?}");
    }
    let analysis = lab.json("analyze run", 0);
    let figures = analysis["summaries"].as_array().unwrap().iter();
    let figures: Vec<_> = figures.map(|summary| format!("{:.3}", summary["estimate"].as_f64().unwrap())).collect();
    assert_eq!(figures, ["0.420", "0.273", "0.220", "0.200"]);
    lab.audit("replay run").exits(0);
}

#[test]
#[ignore = "needs the reference data"]
fn the_published_conversations_import_with_their_published_pass_rates_and_no_flag() {
    let lab = Lab::empty();
    let summaries = [1, 2, 3, 4].map(|k| json!({"name": format!("pass{k}"), "endpoint": "reward", "pass_all": k}));
    lab.write("study.json", json!({"analysis": {"summaries": summaries}}).to_string());
    let file = super::data("tau-bench/gpt-4o-airline.json.gz");
    lab.audit(&format!("import chat {} --study study.json --out run", file.display())).exits(0);
    let analysis = lab.json("analyze run", 0);
    let rates =
        analysis["summaries"].as_array().unwrap().iter().map(|it| format!("{:.3}", it["estimate"].as_f64().unwrap()));
    assert_eq!(Vec::from_iter(rates), ["0.420", "0.273", "0.220", "0.200"]);
    lab.audit("scan run --fail-on-flags").exits(0).says("No flag in 200 cells");
}
