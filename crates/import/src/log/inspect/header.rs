//! What an Inspect log's header plans, and the settings that it records.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{claims, reductions::Reductions, transcript::usage};
use crate::log::{
    LogHeader,
    python::{fields, items, word},
    sample::sum,
};
use sealrun_core::{imported::AuditCode, plan::MAX_CELLS, text};

/// The settings of a run that can change its results.
const LIMITS: [&str; 6] = ["token_limit", "message_limit", "turn_limit", "time_limit", "working_limit", "cost_limit"];
/// Those of a generation that can't.
const PLUMBING: [&str; 5] = ["max_connections", "max_retries", "timeout", "attempt_timeout", "batch"];

pub fn log(name: &str, header: &Value, reductions: &Reductions) -> Result<LogHeader, &'static str> {
    let eval = &header["eval"];
    let results = &header["results"];
    let ids = items(&eval["dataset"]["sample_ids"]);
    let epochs = eval["config"]["epochs"].as_u64().unwrap_or(1);
    if epochs.saturating_mul(ids.len().max(1) as u64) > MAX_CELLS as u64 {
        return Err("it plans more than 5,000,000 samples");
    }
    let mut log = LogHeader {
        name: name.to_owned(),
        eval: word(&eval["task"]),
        model: word(&eval["model"]),
        scripted: word(&eval["model"]).starts_with("mockllm/"),
        planned: ids.iter().flat_map(|id| (1..=epochs).map(|epoch| (word(id), epoch))).collect(),
        planned_count: results["total_samples"].as_u64(),
        counted: results["completed_samples"].as_u64(),
        usage: sum(fields(&header["stats"]["model_usage"]).filter_map(|(_, of_model)| usage(of_model))),
        ..LogHeader::default()
    };
    let state = match header["status"].as_str() {
        _ if header["invalidated"] == true => Some("it is marked as invalidated".into()),
        Some("success") => None,
        None | Some("started") => Some("it has no end: its run crashed, or is still going".into()),
        Some(status) => {
            let error = word(&header["error"]["message"]);
            Some(format!(
                "its status is `{status:.40}`{}{}",
                if error.is_empty() { "" } else { ": " },
                text::shorten(&error, 160)
            ))
        }
    };
    log.remarks.extend(state.map(|words| (AuditCode::UnfinishedLog, words)));
    claims::add(&mut log, header, reductions);
    let reducers = Value::from_iter(BTreeSet::from_iter(log.reducers.iter().map(|it| it.reducer.clone())));
    let mut set = |name: &str, value: &Value| drop(log.settings.insert(name.to_owned(), value.clone()));
    set("harness", &format!("inspect_ai {}", word(&eval["packages"]["inspect_ai"])).trim().into());
    for key in ["task", "task_version", "task_args", "model_args", "model_base_url", "model_roles", "sandbox"] {
        set(key, &eval[key]);
    }
    ["name", "location"].into_iter().for_each(|key| set(&format!("dataset.{key}"), &eval["dataset"][key]));
    set("epochs_reducer", &reducers);
    set("revision", &eval["revision"]["commit"]);
    LIMITS.into_iter().for_each(|key| set(&format!("limits.{key}"), &eval["config"][key]));
    let config = fields(&eval["model_generate_config"]).chain(fields(&header["plan"]["config"]));
    config
        .filter(|(key, _)| !PLUMBING.contains(&key.as_str()))
        .for_each(|(key, value)| set(&format!("params.{key}"), value));
    for (n, step) in items(&header["plan"]["steps"]).iter().enumerate() {
        set(&format!("solver.{n}"), &step["solver"]);
        set(&format!("solver.{n}.params"), &step["params"]);
    }
    for scorer in items(&eval["scorers"]) {
        set(&format!("scorers.{}", word(&scorer["name"])), &scorer["options"]);
    }
    Ok(log)
}
