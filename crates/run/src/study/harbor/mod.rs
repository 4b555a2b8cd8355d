//! Tasks in Harbor's format, and the defaults of a study that has them.
//!
//! | File | Job |
//! |---|---|
//! | `config` | The keys of `task.toml` |
//! | `task` | From those and the task's folders to the plan's [`HarborTask`](sealrun_core::plan::HarborTask) |
//! | `folder` | Finding tasks, and hashing their folders |
//! | `checkout` | Fetching tasks from Git |
//! | `known` | What a scan of logs is told of their tasks |

pub mod checkout;
mod config;
pub mod folder;
pub mod known;
pub mod task;

use serde_json::{Value, json};

use super::{
    StudyFile,
    document::Key,
    file::{GivenLimits, TasksFile},
};
use sealrun_core::{
    Result,
    plan::{Limits, Plan, REWARD, ScorerKind, ScorerSpec},
};

/// The default timeout of a tool's call. The task's own time is nearly always less.
pub const CALL_SECONDS: f64 = 3600.0;
/// A request must have some cap, and few models take a larger one.
const PER_CALL_TOKENS: u64 = 32_768;
const PROCESSES: u64 = 4096;
const SYSTEM: &str = "You are working in a Linux container. Carry out the user's task there, with your tools. \
                      Nobody will answer a question. When the task is done, reply without calling a tool.";

/// The study's `[tasks]`, if they are Harbor's.
pub fn tasks_of(file: &StudyFile) -> Option<&TasksFile> {
    file.tasks.as_ref().filter(|tasks| tasks.harbor.is_some())
}

/// Writes what a study of Harbor tasks leaves out into its tree, and refuses what each task settles itself.
pub fn add_defaults(root: &Key, tree: &mut Value) -> Result<()> {
    if tree["tasks"].get("harbor").is_none() {
        let has_build = tree["sandbox"].get("build_args").is_some();
        return root.at("sandbox").forbid(&[("build_args", has_build)], "without Harbor tasks");
    }
    let here = "for Harbor tasks, which bring their own container";
    root.forbid(&["workspace", "program"].map(|name| (name, tree.get(name).is_some())), here)?;
    let own = ["image", "network", "setup_network", "lasting", "memory_mib", "disk_mib"];
    root.at("sandbox").forbid(&own.map(|name| (name, tree["sandbox"].get(name).is_some())), here)?;
    let is_container = tree["sandbox"].get("type").is_none_or(|kind| kind == "container");
    root.at("sandbox").at("type").require(is_container, "must be \"container\" for Harbor tasks", "leave it out")?;
    fill(tree, "sandbox", json!({"type": "container", "lasting": true, "processes": PROCESSES}));
    if tree["agent"].get("command").is_none() {
        let is_offered = |(name, tool): &(&String, &Value)| *name != "bash" && tool["state"] != true;
        let declared =
            tree["tools"].as_object().into_iter().flatten().filter(is_offered).map(|(name, _)| name.as_str());
        let tools: Vec<_> = ["bash"].into_iter().chain(declared).collect();
        let defaults = json!({"system": SYSTEM, "tools": tools, "on_invalid": "tell", "tell_budget": false});
        fill(tree, "agent", defaults);
    }
    Ok(())
}

/// A table of the wrong type is left for the reader of the study to refuse.
fn fill(tree: &mut Value, table: &str, defaults: Value) {
    let given = tree.as_object_mut().and_then(|study| study.entry(table).or_insert(json!({})).as_object_mut());
    let (Some(given), Value::Object(defaults)) = (given, defaults) else { return };
    for (name, value) in defaults {
        given.entry(name).or_insert(value);
    }
}

/// The defaults of the limits: none but each task's time.
pub fn limits(given: &GivenLimits) -> Limits {
    let base = given.tokens.map_or_else(Limits::none, Limits::with_tokens);
    Limits { per_call_tokens: PER_CALL_TOKENS.min(base.tokens), tool_calls: Limits::UNLIMITED, ..base }
}

pub fn scorer(tasks: &TasksFile) -> ScorerSpec {
    ScorerSpec { name: REWARD.into(), metrics: tasks.rewards.clone(), kind: ScorerKind::Reward }
}

/// Only the shell and an outside agent run in a task's container, and nothing may run on the host unasked.
pub fn check_programs(root: &Key, plan: &Plan) -> Result<()> {
    let cells = plan.blocks().next().into_iter().flatten().filter(|cell| cell.task.harbor.is_some());
    match cells.flat_map(|cell| cell.programs()).find(|(key, program)| !program.on_host && key[0] != "agent") {
        Some((key, _)) => Err(root.below(key).error(
            "can't run in a Harbor task's container",
            "give it `sandbox = false` to run it on the host, with your rights",
        )),
        None => Ok(()),
    }
}
