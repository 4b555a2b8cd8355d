//! lm-evaluation-harness: a file of results, and for each task a file with a row for each document and filter.

mod document;
mod metrics;
mod results;

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Harness, Opened, Originals, Unit, first_rules,
    python::{fields, items, word},
    split,
};
use document::Task;
use results::{claim_group, describe};
use sealrun_core::{Result, imported::AuditCode, plan::Rules};

/// The task, if it is a file of samples, and the time that pairs it with others.
fn parts(name: &str, rules: Rules) -> Option<(Option<&str>, &str)> {
    let samples = name.strip_prefix("samples_").and_then(|rest| rest.strip_suffix(".jsonl")?.rsplit_once('_'));
    let results = if rules == Rules::V1 { first_rules::lm_eval_results_time(name) } else { results_time(name) };
    samples.map(|(task, time)| (Some(task), time)).or(results.map(|time| (None, time)))
}

/// `--output_path NAME.json` gives `NAME_<time>.json`, and a folder gives `results_<time>.json`.
fn results_time(name: &str) -> Option<&str> {
    let (stem, time) = name.strip_suffix(".json")?.rsplit_once('_')?;
    let is_time = jiff::civil::DateTime::strptime("%Y-%m-%dT%H-%M-%S%.f", time).is_ok();
    (is_time || stem.starts_with("results")).then_some(time)
}

#[derive(Deserialize)]
struct Key {
    doc_id: Value,
    filter: Option<String>,
}

pub struct LmEval;

impl Harness for LmEval {
    fn layout(&self) -> &'static str {
        "lm-eval writes `results_<time>.json`, and with --log_samples `samples_<task>_<time>.jsonl`"
    }

    fn reads(&self, path: &str, _head: &dyn Fn() -> Vec<u8>) -> bool {
        parts(split(path).1, Rules::CURRENT).is_some()
    }

    fn run_of(&self, path: &str) -> String {
        let (folder, name) = split(path);
        format!("{folder}/{}", parts(name, Rules::CURRENT).map_or(name, |(_, time)| time))
    }

    /// Results take all their samples, and samples take their results.
    fn companions(&self, name: &str, _head: &dyn Fn() -> Vec<u8>, siblings: &[String]) -> Vec<String> {
        let Some((task, time)) = parts(name, Rules::CURRENT) else { return Vec::new() };
        let pairs = |other: &&String| {
            parts(other, Rules::CURRENT).is_some_and(|other| other.1 == time && other.0.is_some() != task.is_some())
        };
        siblings.iter().filter(pairs).cloned().collect()
    }

    fn open<'a>(&self, originals: &'a Originals) -> Result<Opened<'a>> {
        open(originals)
    }
}

pub fn open<'a>(originals: &'a Originals) -> Result<Opened<'a>> {
    let mut runs = IndexMap::<_, (Option<usize>, IndexMap<String, Option<usize>>)>::new();
    for (file, path) in originals.paths() {
        let (folder, name) = split(path);
        let unknown = || originals.wrong(file, "its name is not one that lm-eval gives").hint(LmEval.layout());
        let (task, time) = parts(name, originals.rules).ok_or_else(unknown)?;
        let run = runs.entry((folder, time)).or_default();
        match task {
            Some(task) => drop(run.1.insert(task.to_owned(), Some(file))),
            None => run.0 = Some(file),
        }
    }
    let mut logs = Vec::new();
    let mut units = Vec::new();
    for (header, mut tasks) in runs.into_values() {
        let results: Value = header.map(|file| originals.json(&originals.whole(file))).transpose()?.unwrap_or_default();
        if let Some(file) = header.filter(|_| !results["results"].is_object()) {
            return Err(originals
                .wrong(file, "it has an unknown layout: there are no `results`")
                .hint(LmEval.layout()));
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
            let config = results["configs"][&task].clone();
            let figures = results["results"][&task].clone();
            let about = Arc::new(Task { config, figures, model: log.model.clone() });
            let mut docs = IndexMap::<_, Vec<_>>::new();
            let lines = file.map(|file| originals.lines(file)).transpose()?.unwrap_or_default();
            let keys: Vec<_> = lines.par_iter().map(|(line, _)| originals.json::<Key>(line)).collect();
            let mut times = HashMap::new();
            let filters = items(&about.config["filter_list"]);
            for ((line, _), key) in lines.into_iter().zip(keys) {
                let Key { doc_id, filter } = key?;
                let lengths = filters.len().max(1);
                let before = *times.entry((word(&doc_id), filter.clone())).and_modify(|n| *n += 1).or_insert(0);
                // Older rows don't name their filter, and come in the order of the filters.
                let unnamed =
                    || (filters.get(before % lengths).map_or("none".into(), |it| word(&it["name"])), before / lengths);
                let (filter, repeat) = filter.map_or_else(unnamed, |filter| (filter, before));
                docs.entry((word(&doc_id), repeat)).or_default().push((filter, line));
            }
            for ((id, _), rows) in docs {
                let about = about.clone();
                let bytes = rows.iter().map(|(_, line)| line.bytes()).sum();
                units.push(Unit::new(logs.len(), bytes, move || document::read(originals, &id, &rows, &about)));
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
