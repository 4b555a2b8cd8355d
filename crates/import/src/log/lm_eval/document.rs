//! One document of an lm-eval task: its requests, its replies and its scores.

use indexmap::IndexSet;
use serde_json::Value;

use super::{
    LmEval,
    metrics::{Metric, name_of},
};
use crate::log::{
    Harness, Originals, first_rules,
    python::{fields, items, word},
    sample::{self, Sample},
};
use sealrun_core::{
    Result,
    event::{GenerationLogged, Role},
    imported::Piece,
    plan::Rules,
};

/// What the results say of the document's task.
pub struct Task {
    pub config: Value,
    pub figures: Value,
    pub model: String,
}

/// One document, from its row under each filter.
pub fn read(originals: &Originals, id: &str, rows: &[(String, Piece)], task: &Task) -> Result<Sample> {
    let mut sample = Sample::new(id.to_owned(), 1, originals.path(rows[0].1.file));
    for (n, (filter, line)) in rows.iter().enumerate() {
        let row: Value = originals.parse_scores(line, |bytes| serde_json::from_slice(bytes))?;
        if !row["resps"].is_array() {
            return Err(originals.about(line, "has an unknown layout: there are no `resps`").hint(LmEval.layout()));
        }
        if n == 0 {
            sample.input = word(&row["doc"]);
            sample.target = word(&row["target"]);
            requests(&row, &task.model, &mut sample);
        }
        match originals.rules {
            Rules::V1 => first_rules::lm_eval_scores(&row, &task.config, filter, &mut sample),
            _ => add_scores(&row, task, filter, &mut sample),
        }
    }
    Ok(sample)
}

fn add_scores(row: &Value, task: &Task, filter: &str, sample: &mut Sample) {
    let listed = items(&row["metrics"]).iter().filter_map(Value::as_str);
    // Older rows don't list their metrics.
    let configured = items(&task.config["metric_list"]).iter().filter_map(|entry| name_of(&entry["metric"]));
    let stated = fields(&task.figures).filter_map(|(key, _)| Some(key.split_once(',')?.0));
    let unlisted = configured.chain(stated).filter(|name| row.get("metrics").is_none() && row.get(name).is_some());
    for name in listed.chain(unlisted).collect::<IndexSet<_>>() {
        for (score, number) in Metric::of(name, &task.config).scores(filter, &row[name]) {
            sample.score(score, number, &row[name], format!("filtered: {}", word(&row["filtered_resps"])));
        }
    }
}

/// A request is a prompt with either the settings of a generation, or a continuation whose likelihood is asked.
fn requests(row: &Value, model: &str, sample: &mut Sample) {
    let arguments = fields(&row["arguments"]).map(|(_, it)| (&it["arg_0"], &it["arg_1"]));
    let arguments = arguments.chain(items(&row["arguments"]).iter().map(|it| (&it[0], &it[1])));
    let mut told = None;
    for (n, (prompt, second)) in arguments.enumerate() {
        if told.replace(prompt) != Some(prompt) {
            let chat: Value = prompt[0].as_str().and_then(|chat| serde_json::from_str(chat).ok()).unwrap_or_default();
            items(&chat).iter().for_each(|it| sample.say(sample::role(&word(&it["role"])), word(&it["content"])));
            if items(&chat).is_empty() {
                sample.say(Role::User, word(prompt));
            }
        }
        for response in items(&row["resps"][n]) {
            let text = match second.as_str() {
                Some(continuation) => {
                    format!("{continuation}\n[log-likelihood {}]", word(response.get(0).unwrap_or(response)))
                }
                None => word(response),
            };
            sample.end.answer = response.as_str().unwrap_or_default().to_owned();
            sample.push(GenerationLogged { model: model.to_owned(), text, ..GenerationLogged::default() });
        }
    }
}
