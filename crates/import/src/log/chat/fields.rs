//! Which fields of a chat log hold what. The choice is made once, at the import, and is stored with it.

use indexmap::IndexSet;

use super::{file::ChatFile, record::Record};
use crate::log::Originals;
use sealrun_core::{Result, event::ChatFields, text};

/// The usual names of each field, from the likeliest.
pub const MESSAGES: [&str; 7] = ["messages", "traj", "trajectory", "conversation", "history", "transcript", "chat"];
const TASK: [&str; 7] = ["task_id", "instance_id", "problem_id", "question_id", "task", "sample_id", "id"];
const MODEL: [&str; 4] = ["model", "model_name", "model_name_or_path", "info.config.model.model_name"];
const ARM: [&str; 2] = ["arm", "condition"];
const SEED: [&str; 3] = ["trial", "epoch", "seed"];
const TARGET: [&str; 4] = ["target", "expected_answer", "ground_truth", "gold_answer"];
const SCORES: [&str; 9] =
    ["reward", "reward_info.reward", "score", "resolved", "is_resolved", "correct", "is_correct", "success", "passed"];

/// The fields are looked for in so many files, and in so many records of each.
const FILES: usize = 20;
const RECORDS: usize = 50;

/// Checks the fields that the user has named, and chooses the others by their usual names.
pub fn settle(originals: &Originals, given: &ChatFields) -> Result<ChatFields> {
    let mut names = IndexSet::new();
    let mut first: Option<Record> = None;
    let mut first_error = None;
    for (file, _) in originals.paths().take(FILES) {
        // A file that can't be read is reported when all are read, where it can be skipped.
        let Ok(file) =
            ChatFile::open(originals, file).map_err(|error| first_error = first_error.take().or(Some(error)))
        else {
            continue;
        };
        for record in (0..file.len().min(RECORDS)).filter_map(|n| file.read(originals, n).ok()) {
            names.extend(record.field_names());
            first.get_or_insert(record);
        }
    }
    let Some(first) = first else { return first_error.map_or(Ok(given.clone()), Err) };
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
    Ok(ChatFields {
        messages,
        task: choose(&given.task, &TASK)?,
        model: choose(&given.model, &MODEL)?,
        arm: choose(&given.arm, &ARM)?,
        seed: choose(&given.seed, &SEED)?.filter(is_number),
        target: choose(&given.target, &TARGET)?,
        scores,
    })
}
