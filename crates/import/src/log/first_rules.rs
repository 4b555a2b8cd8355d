//! What rules version 1 read otherwise in logs, as it was released. Stored imports are checked with this code, so what
//! it does must never change, not even where it is wrong.
//!
//! That version also read an infinity as null, kept a log that a retry had replaced, joined Harbor's agents as its results
//! do, and took Inspect's `sample_ids`
//! for ids even where they are positions.

use serde_json::{Value, json};

use super::{
    python::{items, word},
    sample::{self, Sample},
    split,
};

/// The time that pairs a file of lm-eval's results with its samples.
pub fn lm_eval_results_time(name: &str) -> Option<&str> {
    name.strip_prefix("results_")?.strip_suffix(".json")
}

/// Adds the scores of one row of lm-eval's samples.
pub fn lm_eval_scores(row: &Value, config: &Value, filter: &str, sample: &mut Sample) {
    let planned =
        items(&config["metric_list"]).iter().map(|entry| &entry["metric"]).filter(|_| row.get("metrics").is_none());
    for metric in items(&row["metrics"]).iter().chain(planned).filter_map(Value::as_str) {
        let name = if filter == "none" { metric.to_owned() } else { format!("{metric}_{}", filter.replace('-', "_")) };
        let number = match row[metric].as_str() {
            Some("True") => Some(1.0),
            Some("False") => Some(0.0),
            Some(text) => text.parse().ok(),
            None => sample::number(&row[metric]),
        };
        sample.score(name, number, &row[metric], format!("filtered: {}", word(&row["filtered_resps"])));
    }
}

/// What stands for the result of a Harbor trial that has only its configuration.
pub fn harbor_unfinished_result(config: &Value) -> Value {
    let task = &config["task"];
    let model = word(&config["agent"]["model_name"]);
    let (provider, name) = model.split_once('/').unwrap_or(("", &model));
    json!({
        "task_name": task["name"].as_str().unwrap_or(split(word(&task["path"]).trim_end_matches('/')).1),
        "source": task["source"],
        "agent_info": {"name": config["agent"]["name"].as_str().unwrap_or("oracle"), "model_info": {"name": name, "provider": provider}},
        "config": config,
    })
}
