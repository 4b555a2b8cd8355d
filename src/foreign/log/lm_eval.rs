//! lm-evaluation-harness: a file of results, and for each task a file with a row for each document and filter.

use std::{collections::HashMap, sync::Arc};

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::{
    AuditCode, Log, Opened, Originals, Unit,
    audit::{Claim, Statistic, Units},
    originals::Piece,
    python::{fields, items, word},
    sample::{self, Sample},
    split,
};
use crate::{
    Result,
    event::{GenerationLogged, LogFormat, Role},
};

/// The task, if it is a file of samples, and the time that pairs it with others.
fn parts(name: &str) -> Option<(Option<&str>, &str)> {
    let results = || Some((None, name.strip_prefix("results_")?.strip_suffix(".json")?));
    let samples = name.strip_prefix("samples_").and_then(|rest| rest.strip_suffix(".jsonl")?.rsplit_once('_'));
    samples.map(|(task, time)| (Some(task), time)).or_else(results)
}

pub fn reads(path: &str) -> bool {
    parts(split(path).1).is_some()
}

/// Results take all their samples, and samples take their results.
pub fn companions(name: &str, siblings: &[String]) -> Vec<String> {
    let Some((task, time)) = parts(name) else { return Vec::new() };
    let pairs =
        |other: &&String| parts(other).is_some_and(|other| other.1 == time && other.0.is_some() != task.is_some());
    siblings.iter().filter(pairs).cloned().collect()
}

#[derive(Deserialize)]
struct Key {
    doc_id: Value,
    filter: Option<String>,
}

pub fn open<'a>(originals: &'a Originals) -> Result<Opened<'a>> {
    let mut runs = IndexMap::<_, (Option<usize>, IndexMap<String, Option<usize>>)>::new();
    for (file, path) in originals.paths() {
        let (folder, name) = split(path);
        let unknown =
            || originals.wrong(file, "its name is not one that lm-eval gives").hint(LogFormat::LmEval.layout());
        let (task, time) = parts(name).ok_or_else(unknown)?;
        let run = runs.entry((folder, time)).or_default();
        match task {
            Some(task) => drop(run.1.insert(task.to_owned(), Some(file))),
            None => run.0 = Some(file),
        }
    }
    let (mut logs, mut units) = (Vec::new(), Vec::new());
    for (header, mut tasks) in runs.into_values() {
        let results: Value = header.map(|file| originals.json(&originals.whole(file))).transpose()?.unwrap_or_default();
        if let Some(file) = header.filter(|_| !results["results"].is_object()) {
            return Err(originals
                .wrong(file, "it has an unknown layout: there are no `results`")
                .hint(LogFormat::LmEval.layout()));
        }
        // A group has results too, and no configuration.
        fields(&results["configs"]).for_each(|(task, _)| _ = tasks.entry(task.clone()).or_default());
        let places: HashMap<_, _> = tasks.keys().cloned().zip(logs.len()..).collect();
        for (task, file) in tasks {
            let name = file.map_or_else(
                || format!("{} ({task})", header.map_or("", |it| originals.path(it))),
                |it| originals.path(it).into(),
            );
            let mut log = describe(name, &task, &results);
            let config = Arc::new((results["configs"][&task].clone(), log.model.clone()));
            let mut docs = IndexMap::<_, Vec<_>>::new();
            let lines = file.map(|file| originals.lines(file)).transpose()?.unwrap_or_default();
            let keys: Vec<_> = lines.par_iter().map(|(line, _)| originals.json::<Key>(line)).collect();
            let (mut times, filters) = (HashMap::new(), items(&config.0["filter_list"]));
            for ((line, _), key) in lines.into_iter().zip(keys) {
                let (Key { doc_id, filter }, lengths) = (key?, filters.len().max(1));
                let before = *times.entry((word(&doc_id), filter.clone())).and_modify(|n| *n += 1).or_insert(0);
                // Older rows don't name their filter, and come in the order of the filters.
                let unnamed =
                    || (filters.get(before % lengths).map_or("none".into(), |it| word(&it["name"])), before / lengths);
                let (filter, repeat) = filter.map_or_else(unnamed, |filter| (filter, before));
                docs.entry((word(&doc_id), repeat)).or_default().push((filter, line));
            }
            for ((id, _), rows) in docs {
                let (config, bytes) = (config.clone(), rows.iter().map(|(_, line)| line.bytes()).sum());
                units.push(Unit::new(logs.len(), bytes, move || read(originals, &id, &rows, &config)));
            }
            let lacking =
                [(header, "its results"), (file, "its samples")].into_iter().filter(|(file, _)| file.is_none());
            log.remarks.extend(
                lacking.map(|(_, what)| (AuditCode::MissingFile, format!("the file with {what} is not there"))),
            );
            logs.push(log);
        }
        for (group, _) in fields(&results["results"]).filter(|(name, _)| !places.contains_key(*name)) {
            claim_group(group, &results, &places, &mut logs);
        }
    }
    Ok((logs, units))
}

/// Gives a group's figures to the log of its first task. `places` has each task's log.
fn claim_group(group: &str, results: &Value, places: &HashMap<String, usize>, logs: &mut [Log]) {
    let (mut names, mut n) = (IndexSet::from([group]), 0);
    while let Some(&name) = names.get_index(n) {
        names.extend(items(&results["group_subtasks"][name]).iter().filter_map(Value::as_str));
        n += 1;
    }
    let members: Vec<_> = names.iter().filter_map(|name| places.get(*name).copied()).collect();
    let Some(&first) = members.first().or(places.values().min()) else { return };
    for claim in describe(String::new(), group, results).claims {
        let is_mean = |it: &Claim| it.score == claim.score && matches!(it.statistic, Some(Statistic::Mean));
        let is_known = claim.metric != "stderr" && !members.is_empty() && logs[first].claims.iter().any(is_mean);
        logs[first].claims.push(Claim {
            metric: format!("{} over {group}", if is_known { "mean" } else { &claim.metric }),
            statistic: is_known.then_some(Statistic::Mean),
            units: Units::Group { logs: members.clone(), nested: names.len() > members.len() + 1 },
            ..claim
        });
    }
}

/// lm-eval writes NumPy's numbers and truth values as text.
fn meaning(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some("True") => Some(1.0),
        Some("False") => Some(0.0),
        Some(text) => text.parse().ok(),
        None => sample::number(value),
    }
}

fn column(metric: &str, filter: &str) -> String {
    if filter == "none" { metric.to_owned() } else { format!("{metric}_{}", filter.replace('-', "_")) }
}

fn describe(name: String, task: &str, results: &Value) -> Log {
    let (config, run) = (&results["configs"][task], &results["config"]);
    let model =
        [&results["model_name"], &run["model_args"], &run["model"]].into_iter().map(word).find(|it| !it.is_empty());
    let mut log = Log { name, eval: task.to_owned(), model: model.unwrap_or("unknown".into()), ..Log::default() };
    (log.scripted, log.planned_count) = (run["model"] == "dummy", results["n-samples"][task]["effective"].as_u64());
    for (key, value) in fields(&results["results"][task]) {
        let Some((metric, filter)) = key.split_once(',') else { continue };
        let (base, statistic) =
            metric.strip_suffix("_stderr").map_or((metric, Statistic::Mean), |it| (it, Statistic::StandardError));
        let entry = items(&config["metric_list"]).iter().find(|entry| entry["metric"] == base);
        let is_mean = entry
            .and_then(|entry| entry["aggregation"].as_str())
            .map_or(["acc", "acc_norm", "exact_match"].contains(&base), |it| it == "mean");
        log.lower_is_better.extend((results["higher_is_better"][task][metric] == false).then(|| column(base, filter)));
        log.claims.extend((!value.is_string() || meaning(value).is_some()).then(|| {
            Claim {
                score: column(base, filter),
                metric: if base == metric { "estimate" } else { "stderr" }
                    .replace("estimate", if is_mean { "mean" } else { base }),
                value: meaning(value).filter(|value| value.is_finite()),
                statistic: Some(statistic).filter(|_| is_mean),
                units: Units::Tasks(Statistic::Mean),
            }
        }));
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

/// One document, from its row under each filter.
fn read(
    originals: &Originals,
    id: &str,
    rows: &[(String, Piece)],
    (config, model): &(Value, String),
) -> Result<Sample> {
    let mut sample = Sample::new(id.to_owned(), 1, originals.path(rows[0].1.file));
    for (n, (filter, line)) in rows.iter().enumerate() {
        let row: Value = originals.json(line)?;
        if !row["resps"].is_array() {
            return Err(originals
                .about(line, "has an unknown layout: there are no `resps`")
                .hint(LogFormat::LmEval.layout()));
        }
        if n == 0 {
            (sample.input, sample.target) = (word(&row["doc"]), word(&row["target"]));
            requests(&row, model, &mut sample);
        }
        let planned =
            items(&config["metric_list"]).iter().map(|entry| &entry["metric"]).filter(|_| row.get("metrics").is_none());
        for metric in items(&row["metrics"]).iter().chain(planned).filter_map(Value::as_str) {
            let (value, answer) = (&row[metric], format!("filtered: {}", word(&row["filtered_resps"])));
            sample.score(column(metric, filter), meaning(value), value, answer);
        }
    }
    Ok(sample)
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
