//! margin-arena's folders: a chained journal for each trial, and an Inspect log with the scores.

mod ledger;
mod trial;

use std::collections::HashMap;

use indexmap::IndexMap;
use rayon::prelude::*;
use serde_json::Value;

use super::{
    Harness, LogHeader, Opened, Originals, Unit,
    inspect::{self, Defaults},
    python::{fields, word},
    sample::Sample,
    split,
};
use sealrun_core::{
    Result,
    event::{SampleEvent, Status},
    imported::AuditCode,
};

const JOURNAL: &str = "events.jsonl";

pub fn is_journal(path: &str) -> bool {
    split(path).1 == JOURNAL && split(split(path).0).1.starts_with("sample_")
}

pub struct Margin;

impl Harness for Margin {
    fn layout(&self) -> &'static str {
        "a margin-arena folder has `configuration.json`, `inspect/` and a `sample_*/` for each trial"
    }

    fn reads(&self, path: &str, _head: &dyn Fn() -> Vec<u8>) -> bool {
        let (folder, name) = split(path);
        ["configuration.json", "dataset_snapshot.json", JOURNAL].contains(&name)
            || (name == "result.json" && split(folder).1.starts_with("sample_"))
            || (name.ends_with(".eval") && split(folder).1 == "inspect")
    }

    fn shows_in(&self, path: &str, _head: &dyn Fn() -> Vec<u8>) -> bool {
        is_journal(path)
    }

    fn open<'a>(&self, originals: &'a Originals) -> Result<Opened<'a>> {
        open(originals)
    }
}

pub fn open<'a>(originals: &'a Originals) -> Result<Opened<'a>> {
    // Each run's journals and its Inspect logs.
    let mut runs = IndexMap::<_, (Vec<_>, Vec<_>)>::new();
    for (file, path) in originals.paths() {
        let run = runs.entry(split(split(path).0).0).or_default();
        match split(path).1 {
            JOURNAL => run.0.push(file),
            name if name.ends_with(".eval") => run.1.push(file),
            _ if Margin.reads(path, &Vec::new) => {}
            _ => {
                return Err(originals.wrong(file, "this is no file of margin-arena's").hint(Margin.layout()));
            }
        }
    }
    let mut logs = Vec::new();
    let mut units = Vec::new();
    for (folder, (journals, scores)) in runs {
        if journals.is_empty() {
            let alone = |&file| originals.wrong(file, "the journals of its trials are not there");
            scores.first().map_or(Ok(()), |file| Err(alone(file).hint(Margin.layout())))?;
            continue;
        }
        let (log, scored) = describe(originals, folder, journals[0], &scores)?;
        let n = logs.len();
        let first_seed = log.settings.get("seed").and_then(Value::as_u64).unwrap_or(0);
        let reseed = move |epoch: u64| first_seed.saturating_add(epoch.saturating_sub(1));
        let mut by_folder: HashMap<_, _> =
            journals.iter().map(|&it| (split(split(originals.path(it)).0).1, it)).collect();
        for mut scored in scored {
            let record = scored.labels.iter().find(|(name, _)| name == "margin_record").map(|(_, path)| word(path));
            let journal = record.and_then(|path| by_folder.remove(path.rsplit(['/', '\\']).next()?));
            scored.events.retain(|event| matches!(event, SampleEvent::ScoreLogged(_)));
            let bytes = journal.map_or(0, |file| originals.whole(file).bytes());
            units.push(Unit::new(n, bytes, move || joined(originals, journal, &scored, reseed(scored.seed))));
        }
        for file in journals.into_iter().filter(|&it| by_folder.contains_key(split(split(originals.path(it)).0).1)) {
            units.push(Unit::new(n, originals.whole(file).bytes(), move || trial::read(originals, file, first_seed)));
        }
        let planned = log.planned.iter().map(|(id, epoch)| (id.clone(), reseed(*epoch))).collect();
        logs.push(LogHeader { planned, ..log });
    }
    Ok((logs, units))
}

/// A run's description, and its samples as Inspect scored them.
fn describe(originals: &Originals, folder: &str, journal: usize, scores: &[usize]) -> Result<(LogHeader, Vec<Sample>)> {
    let (mut log, scored) = match *scores {
        [] => {
            let remark = (AuditCode::MissingFile, "it has no `inspect/*.eval`, where its scores would be".into());
            (LogHeader { eval: "external".into(), remarks: vec![remark], ..LogHeader::default() }, Vec::new())
        }
        [file] => {
            let contents = inspect::contents(originals, file)?;
            let defaults = Defaults::of(&contents.header);
            let read: Vec<_> =
                contents.samples.par_iter().map(|piece| inspect::read(originals, piece, &defaults)).collect();
            (contents.log, read.into_iter().collect::<Result<_>>()?)
        }
        [_, second, ..] => {
            return Err(originals
                .wrong(second, "its run has another Inspect log too")
                .hint("keep the one with the run's scores"));
        }
    };
    let config: Value = match originals.find(folder, "configuration.json") {
        Some(file) => originals.json(&originals.whole(file))?,
        None => trial::start(originals, journal)?,
    };
    let model = &config["model"];
    log.name = if folder.is_empty() { split(originals.path(journal)).0 } else { folder }.to_owned();
    log.model = word(
        [&model["config"]["name"], &model["model"], &model["kind"]]
            .into_iter()
            .find(|it| it.is_string())
            .unwrap_or(model),
    );
    // Inspect's own model is never called.
    log.scripted = word(&model["kind"]).starts_with("scripted");
    log.usage = None;
    log.settings.retain(|name, _| name.starts_with("scorers.") || name == "task");
    log.settings
        .insert("harness".into(), format!("margin-arena {}", word(&config["versions"]["margin-arena"])).trim().into());
    log.settings.extend([("backend".into(), model.clone()), ("seed".into(), config["seed"].clone())]);
    log.settings.extend(fields(&config["limits"]).map(|(name, limit)| (format!("limits.{name}"), limit.clone())));
    Ok((log, scored))
}

/// A trial with its scores. Without its journal, a score has nothing to stand on.
fn joined(originals: &Originals, journal: Option<usize>, scored: &Sample, seed: u64) -> Result<Sample> {
    let mut sample = match journal {
        Some(file) => trial::read(originals, file, seed)?,
        None => {
            let mut sample = Sample::new(scored.id.clone(), seed, &scored.file);
            sample.end_with(Status::InfrastructureFailure, "its trial's journal is not there".into());
            sample
        }
    };
    if let Some(file) = journal.filter(|_| sample.id != scored.id) {
        return Err(trial::refusal(
            originals,
            file,
            None,
            &format!("the Inspect log has it as the trial of `{:.60}`", scored.id),
        ));
    }
    sample.input = scored.input.clone();
    sample.target = scored.target.clone();
    sample.labels.extend(scored.labels.iter().filter(|(name, _)| !name.starts_with("margin_")).cloned());
    sample.events.extend_from_slice(&scored.events);
    if sample.end.status.is_scored() && !scored.end.status.is_scored() {
        sample.end_with(Status::ScoringFailure, scored.end.reason.clone());
    }
    Ok(sample)
}
