//! Which fields of a chat log hold what. The choice is made once, at the import, and is stored with it.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use super::{file::ChatFile, messages::Opening, record::Record};
use crate::log::Originals;
use sealrun_core::{Result, event::ChatFields, journal::Digest, text};

/// The usual names of each field, from the likeliest.
pub const MESSAGES: [&str; 7] = ["messages", "traj", "trajectory", "conversation", "history", "transcript", "chat"];
const TASK: [&str; 7] = ["task_id", "instance_id", "problem_id", "question_id", BENCHMARK_OR_TASK, "sample_id", "id"];
/// Some logs have their benchmark's name here, and others each task's.
const BENCHMARK_OR_TASK: &str = "task";
const MODEL: [&str; 4] = ["model", "model_name", "model_name_or_path", "info.config.model.model_name"];
const ARM: [&str; 2] = ["arm", "condition"];
const SEED: [&str; 3] = ["trial", "epoch", "seed"];
const TARGET: [&str; 4] = ["target", "expected_answer", "ground_truth", "gold_answer"];
const SCORES: [&str; 9] =
    ["reward", "reward_info.reward", "score", "resolved", "is_resolved", "correct", "is_correct", "success", "passed"];

/// Fields within fields are looked for in so many files, and in so many records of each. The others are in all.
const FILES: usize = 20;
const RECORDS: usize = 50;

/// Checks the fields that the user has named, and chooses the others by their usual names.
pub fn settle(originals: &Originals, given: &ChatFields) -> Result<ChatFields> {
    let mut names = IndexSet::new();
    let mut sampled = Vec::new();
    let mut first_error = None;
    for (count, (file, _)) in originals.paths().enumerate() {
        // A file that can't be read is reported when all are read, where it can be skipped.
        let Ok(file) =
            ChatFile::open(originals, file).map_err(|error| first_error = first_error.take().or(Some(error)))
        else {
            continue;
        };
        let read = |n| file.read(originals, n).ok();
        let looked_into = if count < FILES { file.len().min(RECORDS) } else { 0 };
        for record in (0..looked_into).filter_map(read) {
            names.extend(record.field_names());
            sampled.extend((sampled.len() < RECORDS).then_some(record));
        }
        let outer_names = |n| read(n).map(|record| record.plain_members().map(|(name, _)| name.clone()).collect());
        let join = |mut names: IndexSet<String>, more: IndexSet<String>| {
            names.extend(more);
            names
        };
        names.extend((looked_into..file.len()).into_par_iter().filter_map(outer_names).reduce(IndexSet::new, join));
    }
    let Some(first) = sampled.first() else { return first_error.map_or(Ok(given.clone()), Err) };
    let find = |wanted: &str| names.get(wanted).or_else(|| names.iter().find(|it| it.eq_ignore_ascii_case(wanted)));
    let named = |field: &String| {
        let unknown = || first.wrong(&format!("has no field `{field}`")).hint(text::suggest(field, &names));
        find(field).or_else(|| first.get(field).map(|_| field)).cloned().ok_or_else(unknown)
    };
    // An object, such as a task's whole definition, names nothing.
    let is_plain = |field: &&String| !names.iter().any(|name| name.starts_with(&format!("{field}.")));
    let choose = |field: &Option<String>, usual: &[&str]| match field {
        Some(field) => named(field).map(Some),
        None => Ok(usual.iter().filter_map(|name| find(name)).find(is_plain).cloned()),
    };
    let scores = match &given.scores[..] {
        [] => SCORES.iter().filter_map(|name| find(name)).filter(is_plain).cloned().collect(),
        scores => scores.iter().map(named).collect::<Result<_>>()?,
    };
    let messages = choose(&given.messages, &MESSAGES)?;
    if !first.is_list() {
        first.messages(messages.as_ref())?;
    }
    let is_number =
        |field: &String| given.seed.is_some() || first.word(field, "").is_ok_and(|it| it.parse::<u64>().is_ok());
    let mut fields = ChatFields {
        messages,
        task: choose(&given.task, &TASK)?,
        model: choose(&given.model, &MODEL)?,
        arm: choose(&given.arm, &ARM)?,
        seed: choose(&given.seed, &SEED)?.filter(is_number),
        target: choose(&given.target, &TARGET)?,
        scores,
    };
    let doubtful = fields.task.clone().filter(|it| given.task.is_none() && it.eq_ignore_ascii_case(BENCHMARK_OR_TASK));
    if let Some(field) = doubtful {
        let prompts = prompts_by_value(&sampled, &field, &fields);
        match prompts.iter().find(|(_, prompts)| prompts.len() > 1) {
            None => {}
            Some(_) if prompts.len() == 1 => {
                fields.task = choose(&None, &Vec::from_iter(TASK.into_iter().filter(|it| *it != BENCHMARK_OR_TASK)))?;
            }
            Some((value, _)) => {
                let cause =
                    format!("has a `{field}` that may name a benchmark, since `{value:.40}` has several prompts");
                return Err(first.wrong(&cause).hint("name the field that tells tasks apart with --task"));
            }
        }
    }
    Ok(fields)
}

/// For each value of this field, the prompts of the records that have it.
fn prompts_by_value(records: &[Record], field: &str, fields: &ChatFields) -> IndexMap<String, HashSet<Digest>> {
    let mut prompts = IndexMap::<_, HashSet<_>>::new();
    for record in records {
        let prompt = Opening::of(record, fields).ok().and_then(|opening| opening.prompt);
        record.word(field, "").into_iter().for_each(|value| prompts.entry(value).or_default().extend(prompt));
    }
    prompts
}
