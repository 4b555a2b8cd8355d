//! What lm-eval's file of results says of each task and group.

use std::collections::HashMap;

use indexmap::IndexSet;
use serde_json::Value;

use super::metrics::{Aggregation, Metric, column, meaning};
use crate::log::{
    LogHeader,
    audit::{Claim, Proof, Rule, Units},
    python::{fields, items, word},
};
use sealrun_core::{imported::Statistic, plan::Better};

/// The log of one task.
pub fn describe(name: String, task: &str, results: &Value) -> LogHeader {
    let config = &results["configs"][task];
    let run = &results["config"];
    let model =
        [&results["model_name"], &run["model_args"], &run["model"]].into_iter().map(word).find(|it| !it.is_empty());
    let mut log =
        LogHeader { name, eval: task.to_owned(), model: model.unwrap_or("unknown".into()), ..LogHeader::default() };
    log.scripted = run["model"] == "dummy";
    log.planned_count = results["n-samples"][task]["effective"].as_u64();
    log.counted = log.planned_count;
    for (key, value) in fields(&results["results"][task]) {
        // A figure that was not computed is "N/A".
        let Some((name, filter)) = key.split_once(',').filter(|_| !value.is_string() || meaning(value).is_some())
        else {
            continue;
        };
        let base = name.strip_suffix("_stderr");
        let metric = Metric::of(base.unwrap_or(name), config);
        let score = column(metric.name, filter);
        let is_mean = [Aggregation::Mean, Aggregation::Brier].contains(&metric.aggregation);
        let (title, rules) = match base {
            // Any other standard error is a bootstrap's.
            Some(_) if metric.aggregation != Aggregation::Mean => ("stderr", Vec::new()),
            Some(_) => ("stderr", vec![Rule::Of(Statistic::StandardError, Units::Samples)]),
            None => (if is_mean { "mean" } else { name }, metric.rules(filter)),
        };
        if base.is_none() {
            log.pooled.extend(metric.pooled(filter));
            let stated =
                results["higher_is_better"][task][name].as_bool().or(metric.entry["higher_is_better"].as_bool());
            let better = stated.map(|higher| if higher { Better::Higher } else { Better::Lower });
            let better = if metric.aggregation == Aggregation::Unknown { Some(None) } else { better.map(Some) };
            log.better.extend(better.map(|better| (score.clone(), better)));
        }
        let value = meaning(value).filter(|value| value.is_finite());
        let proof = match metric.aggregation {
            Aggregation::Unknown => Proof::None,
            // Its error is a bootstrap's too.
            Aggregation::Mean if base.is_some() && metric.entry["aggregation"] == "nanmean" => Proof::None,
            _ => Proof::shown_if(metric.is_proven),
        };
        log.claims.push(Claim { score, metric: title.into(), value, rules, proof });
    }
    let mut set = |name: &str, value: &Value| drop(log.settings.insert(name.to_owned(), value.clone()));
    set(
        "harness",
        &format!("lm_eval {}", word(results.get("lm_eval_version").unwrap_or(&results["git_hash"]))).trim().into(),
    );
    set("params", &config["generation_kwargs"]);
    fields(config)
        .filter(|(key, _)| !["generation_kwargs", "metadata"].contains(&key.as_str()))
        .for_each(|(key, it)| set(key, it));
    fields(run)
        .filter(|(key, _)| key.starts_with("model_") || key.ends_with("seed"))
        .for_each(|(key, it)| set(key, it));
    set("task_version", &results["versions"][task]);
    set("backend", &run["model"]);
    ["system_instruction", "chat_template", "fewshot_as_multiturn", "max_length"]
        .into_iter()
        .for_each(|key| set(key, &results[key]));
    log
}

/// Gives a group's figures to the log of its first task. `places` has each task's log.
pub fn claim_group(group: &str, results: &Value, places: &HashMap<String, usize>, logs: &mut [LogHeader]) {
    let mut names = IndexSet::from([group]);
    let mut n = 0;
    while let Some(&name) = names.get_index(n) {
        names.extend(items(&results["group_subtasks"][name]).iter().filter_map(Value::as_str));
        n += 1;
    }
    let members: Vec<_> = names.iter().filter_map(|name| places.get(*name).copied()).collect();
    let Some(&first) = members.first().or(places.values().min()) else { return };
    let is_task = |name: &&str| items(&results["group_subtasks"][name]).is_empty();
    let proof = Proof::shown_if(names.iter().copied().filter(is_task).all(|name| places.contains_key(name)));
    for claim in describe(String::new(), group, results).claims {
        // The results don't say whether the group weighs its tasks by their size.
        let rules = [true, false].map(|weighs_samples| Rule::Group { logs: members.clone(), weighs_samples });
        let (title, rules) = if claim.is_spread() { ("stderr", Vec::new()) } else { ("mean", rules.into()) };
        logs[first].claims.push(Claim { metric: format!("{title} over {group}"), rules, proof, ..claim });
    }
}
