//! Trajectories in the Agent Trajectory Interchange Format, with their continuations and subagents.

use std::collections::HashSet;

use serde_json::Value;

use super::Harbor;
use crate::log::{
    Harness, Originals,
    python::{self, items, word},
    sample::{self, Sample},
    split,
};
use sealrun_core::{
    Result,
    event::{GenerationLogged, MessageLogged, Role, ToolLogged},
    imported::AuditCode,
    plan::ToolCall,
};

/// Subagents of subagents.
const MAX_DEPTH: usize = 32;

pub struct About {
    pub agent: String,
    pub version: String,
    pub model: String,
}

fn parse(originals: &Originals, file: usize) -> Result<Value> {
    let trajectory: Value = originals.json(&originals.whole(file))?;
    let version = word(&trajectory["schema_version"]);
    let why = match version.strip_prefix("ATIF-v") {
        _ if !trajectory["steps"].is_array() || !trajectory["agent"].is_object() => {
            "it has no `steps` and `agent`".into()
        }
        Some(number) if number.starts_with("1.") => return Ok(trajectory),
        _ => format!("its `schema_version` is `{version:.40}`, and not ATIF-v1"),
    };
    Err(originals.wrong(file, format!("this is no trajectory of a known layout: {why}")).hint(Harbor.layout()))
}

fn subagents(step: &Value) -> impl Iterator<Item = &Value> {
    items(&step["observation"]["results"]).iter().flat_map(|result| items(&result["subagent_trajectory_ref"]))
}

/// The files that a trajectory names.
fn references(trajectory: &Value) -> impl Iterator<Item = &str> {
    let named = items(&trajectory["steps"]).iter().flat_map(subagents).map(|it| &it["trajectory_path"]);
    named.chain([&trajectory["continued_trajectory_ref"]]).filter_map(Value::as_str)
}

/// The names that a file beside `own` may have. Copies often get a prefix, which their references lack.
fn spellings(own: &str, reference: &str) -> [String; 2] {
    let reference = reference.trim_start_matches("./");
    [format!("{}{reference}", own.rfind("trajectory").map_or("", |end| &own[..end])), reference.to_owned()]
}

pub fn companions(name: &str, bytes: &[u8], siblings: &[String]) -> Vec<String> {
    let trajectory: Value =
        python::parse(bytes, python::Infinities::Null, |bytes| serde_json::from_slice(bytes)).unwrap_or_default();
    references(&trajectory)
        .filter_map(|it| spellings(name, it).into_iter().find(|name| siblings.contains(name)))
        .collect()
}

fn find(originals: &Originals, file: usize, reference: &str) -> Option<usize> {
    let (folder, own) = split(originals.path(file));
    spellings(own, reference).iter().find_map(|name| originals.find(folder, name))
}

/// Those of `files` that are no part of another.
pub fn roots(originals: &Originals, files: &[usize]) -> Result<Vec<(usize, About)>> {
    let mut roots = Vec::new();
    let mut parts = HashSet::new();
    for &file in files {
        let trajectory = parse(originals, file)?;
        parts.extend(references(&trajectory).filter_map(|it| find(originals, file, it)).filter(|&part| part != file));
        let agent = &trajectory["agent"];
        let steps = items(&trajectory["steps"]);
        let model = [agent].into_iter().chain(steps).find_map(|it| it["model_name"].as_str()).unwrap_or("unknown");
        roots
            .push((file, About { agent: word(&agent["name"]), version: word(&agent["version"]), model: model.into() }));
    }
    roots.retain(|(file, _)| !parts.contains(file));
    match files.first().filter(|_| roots.is_empty()) {
        Some(&file) => Err(originals
            .wrong(file, "it is its own continuation, through other trajectories")
            .hint("fix `continued_trajectory_ref`")),
        None => Ok(roots),
    }
}

struct Reader<'a> {
    originals: &'a Originals<'a>,
    sample: &'a mut Sample,
    /// Each file is read once.
    seen: HashSet<usize>,
    depth: usize,
}

/// Adds a trajectory's steps to a sample.
pub fn read(originals: &Originals, file: usize, sample: &mut Sample) -> Result<()> {
    let before = sample.end.usage;
    let totals = Reader { originals, sample, seen: HashSet::from([file]), depth: 0 }.chain(file)?;
    let stated = sample::usage(&totals, ["total_prompt_tokens", "total_completion_tokens", "total_cached_tokens"]);
    sample
        .state_usage(stated.and_then(|stated| sample::sum(before.into_iter().chain([stated]))), "its `final_metrics`");
    let costs = sample.end.cost_nanos.into_iter().chain(sample::nanos(&totals["total_cost_usd"]));
    sample.end.cost_nanos = costs.reduce(u64::saturating_add);
    Ok(())
}

impl Reader<'_> {
    /// Reads a file and its continuations, and gives the last one's totals, which cover them all.
    fn chain(&mut self, mut file: usize) -> Result<Value> {
        let mut continues = false;
        loop {
            let trajectory = parse(self.originals, file)?;
            self.steps(&trajectory, file, continues || self.depth > 0)?;
            let Some(next) = trajectory["continued_trajectory_ref"].as_str().and_then(|name| self.follow(file, name))
            else {
                return Ok(trajectory["final_metrics"].clone());
            };
            self.sample.note("continuation", self.originals.path(next).into());
            file = next;
            continues = true;
        }
    }

    fn follow(&mut self, file: usize, reference: &str) -> Option<usize> {
        let found = find(self.originals, file, reference);
        let missing = || (AuditCode::MissingFile, format!("it names `{reference:.100}`"));
        self.sample.remarks.extend(found.is_none().then(missing));
        found.filter(|&found| self.seen.insert(found))
    }

    /// `has_context` says that what it copied from another trajectory has been told there.
    fn steps(&mut self, trajectory: &Value, file: usize, has_context: bool) -> Result<()> {
        let mut embedded: Vec<_> = items(&trajectory["subagent_trajectories"]).iter().collect();
        for (n, step) in (1..).zip(items(&trajectory["steps"])) {
            if !["system", "user", "agent"].iter().any(|source| step["source"] == *source) {
                let cause = format!("step {n} has an unknown layout: its `source` is not `system`, `user` or `agent`");
                return Err(self.originals.wrong(file, cause).hint("import the file as the agent wrote it"));
            }
            if !(has_context && step["is_copied_context"] == true) {
                self.step(step, &trajectory["agent"]);
            }
            for named in subagents(step).filter(|_| step["is_copied_context"] != true) {
                let within = embedded.iter().position(|it| it["trajectory_id"] == named["trajectory_id"]);
                match (within, named["trajectory_path"].as_str()) {
                    (Some(n), _) => self.subagent(file, Some(embedded.remove(n)))?,
                    (None, Some(name)) => {
                        self.follow(file, name).into_iter().try_for_each(|it| self.subagent(it, None))?
                    }
                    (None, None) => {}
                }
            }
        }
        embedded.into_iter().try_for_each(|it| self.subagent(file, Some(it)))
    }

    fn subagent(&mut self, file: usize, embedded: Option<&Value>) -> Result<()> {
        if self.depth == MAX_DEPTH {
            return Err(self
                .originals
                .wrong(file, "its subagents are nested more than 32 deep")
                .hint("import them apart"));
        }
        self.depth += 1;
        self.sample.note(
            "subagent begins",
            embedded.map_or(self.originals.path(file).into(), |it| word(&it["agent"]["name"])),
        );
        match embedded {
            Some(trajectory) => self.steps(trajectory, file, true)?,
            None => drop(self.chain(file)?),
        }
        self.sample.note("subagent ends", String::new());
        self.depth -= 1;
        Ok(())
    }

    fn step(&mut self, step: &Value, agent: &Value) {
        let call = |call: &Value| {
            let [id, name, arguments] = ["tool_call_id", "function_name", "arguments"].map(|key| word(&call[key]));
            ToolCall { id, name, arguments }
        };
        let role = sample::role(&word(&step["source"]));
        let text = content(&step["message"]);
        let calls: Vec<_> = items(&step["tool_calls"]).iter().map(call).collect();
        let sample = &mut *self.sample;
        match role {
            Role::User if sample.input.is_empty() => sample.input.clone_from(&text),
            Role::Assistant if self.depth == 0 => sample.end.answer.clone_from(&text),
            _ => {}
        }
        if role == Role::Assistant && step["is_copied_context"] != true && step["llm_call_count"] != 0 {
            let metrics = &step["metrics"];
            sample.push(GenerationLogged {
                model: step["model_name"].as_str().or(agent["model_name"].as_str()).unwrap_or_default().to_owned(),
                text,
                reasoning: word(&step["reasoning_content"]),
                calls: calls.clone(),
                usage: sample::usage(metrics, ["prompt_tokens", "completion_tokens", "cached_tokens"]),
                cost_nanos: sample::nanos(&metrics["cost_usd"]),
                ..GenerationLogged::default()
            });
        } else {
            sample.push(MessageLogged { role, text, calls: calls.clone(), answers: String::new() });
        }
        let results: Vec<_> =
            items(&step["observation"]["results"]).iter().filter(|it| !it["content"].is_null()).collect();
        for result in &results {
            // A result that names no call may cover several, and is then given to none.
            let only = calls.first().filter(|_| calls.len() == 1 && results.len() == 1);
            match calls.iter().find(|call| result["source_call_id"] == call.id).or(only).cloned() {
                Some(ToolCall { id, name, arguments }) => {
                    sample.push(ToolLogged {
                        id,
                        name,
                        arguments,
                        output: content(&result["content"]),
                        error: None,
                        denial: None,
                    });
                }
                None => sample.say(Role::Tool, content(&result["content"])),
            }
        }
    }
}

fn content(message: &Value) -> String {
    let part = |part: &Value| match part["text"].as_str() {
        Some(text) => text.to_owned(),
        None => format!("[{} {}]", word(&part["type"]), word(&part["source"]["path"])),
    };
    message.as_array().map_or_else(|| word(message), |parts| parts.iter().map(part).collect::<Vec<_>>().join("\n"))
}
