//! Conversations as OpenAI's or Anthropic's messages, in JSON or JSONL, with their task, model and scores beside them.
//!
//! | File | Job |
//! |---|---|
//! | `file` | Where a file's records are |
//! | `record` | The fields of one record |
//! | `fields` | Which fields hold what, where the user hasn't said |
//! | `conversation` | From a record to a sample |

mod conversation;
mod fields;
mod file;
mod record;

pub use fields::settle as settle_fields;

use std::{collections::HashMap, sync::Arc};

use memchr::memmem;
use rayon::prelude::*;

use super::{Harness, LogHeader, Opened, Originals, Unit, split};
use file::ChatFile;
use record::Record;
use sealrun_core::{Error, Result, event::ChatFields, journal::Digest};

const ENDINGS: [&str; 4] = [".json", ".jsonl", ".ndjson", ".traj"];
/// The name of every chat log's benchmark, which the files don't state.
const EVAL: &str = "chat";

pub struct Chat;

impl Harness for Chat {
    fn layout(&self) -> &'static str {
        "a chat log is JSON or JSONL, with a list of messages for each conversation, and a `role` in each message"
    }

    fn reads(&self, path: &str, head: &dyn Fn() -> Vec<u8>) -> bool {
        let name = path.to_lowercase();
        let has_ending = ENDINGS.iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending));
        let has = |head: &[u8], key: &str| memmem::find(head, key.as_bytes()).is_some();
        // A crashed run may have left no message at all, and must not be passed over.
        let has_messages =
            |head: &[u8]| ["\"role\"", "\"messages\"", "\"traj\"", "\"exit_status\""].iter().any(|key| has(head, key));
        has_ending && (name.ends_with(".gz") || name.ends_with(".traj.json") || has_messages(&head()))
    }

    fn open<'a>(&self, originals: &'a Originals) -> Result<Opened<'a>> {
        let fields = originals.fields.ok_or_else(|| Error::new("the import doesn't say which fields it has read"))?;
        let mut logs = Vec::new();
        let mut units = Vec::new();
        let mut log_by_name = HashMap::new();
        let mut repeats = HashMap::new();
        for (n, path) in originals.paths() {
            let file = Arc::new(ChatFile::open(originals, n)?);
            // A log is a file of several conversations, or a folder of files with one each.
            let source = if file.len() > 1 { path } else { split(path).0.split('/').next().unwrap_or_default() };
            let name_of = |record| file.read(originals, record).and_then(|record| Name::of(&record, fields, &file));
            let names: Vec<_> = (0..file.len()).into_par_iter().map(name_of).collect();
            for (record, name) in names.into_iter().enumerate() {
                let Name { task, model, arm, seed } = name?;
                // mini-swe-agent has a folder for each task.
                let source = if stem(source) == task { "" } else { source };
                let unnamed = || Some(stem(source)).filter(|it| !it.is_empty()).unwrap_or("unknown").to_owned();
                let model = model.unwrap_or_else(unnamed);
                let log = *log_by_name.entry((source, model.clone(), arm.clone())).or_insert_with(|| {
                    logs.push(header(source, model, arm));
                    logs.len() - 1
                });
                let seed = seed.unwrap_or_else(|| {
                    *repeats.entry((log, task.clone())).and_modify(|count| *count += 1).or_insert(1)
                });
                let file = file.clone();
                units.push(Unit::new(log, file.bytes_of(record), move || {
                    conversation::sample(&file.read(originals, record)?, fields, task.clone(), seed)
                }));
            }
        }
        Ok((logs, units))
    }
}

fn header(source: &str, model: String, arm: String) -> LogHeader {
    let name = if source.is_empty() { "conversations" } else { source };
    let name = if arm.is_empty() { name.to_owned() } else { format!("{name} ({arm})") };
    LogHeader { name, eval: EVAL.into(), model, arm, ..LogHeader::default() }
}

/// The name of a file without its endings.
fn stem(path: &str) -> &str {
    let name = split(path).1.trim_end_matches(".gz");
    ENDINGS.iter().fold(name, |name, ending| name.strip_suffix(ending).unwrap_or(name))
}

/// What a record says of its cell.
struct Name {
    task: String,
    model: Option<String>,
    arm: String,
    seed: Option<u64>,
}

impl Name {
    fn of(record: &Record, fields: &ChatFields, file: &ChatFile) -> Result<Self> {
        let word = |field: &Option<String>, flag| field.as_ref().map(|field| record.word(field, flag)).transpose();
        let task = match word(&fields.task, "--task")? {
            Some(task) => task,
            None if file.len() == 1 => stem(record.path()).to_owned(),
            None => format!("{:.12}", Digest::of(conversation::input(record, fields)?.as_bytes())),
        };
        let number = |seed: String| {
            let cause = || record.wrong(&format!("has the trial `{seed:.40}`, which is no whole number"));
            seed.trim_end_matches(".0").parse().map_err(|_| cause().hint("name another field with --seed"))
        };
        Ok(Self {
            task,
            model: word(&fields.model, "--model")?,
            arm: word(&fields.arm, "--arm")?.unwrap_or_default(),
            seed: word(&fields.seed, "--seed")?.map(number).transpose()?,
        })
    }
}
