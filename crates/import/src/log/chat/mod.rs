//! Conversations as OpenAI's or Anthropic's messages, in JSON or JSONL, with their task, model and scores beside them.
//!
//! | File | Job |
//! |---|---|
//! | `file` | Where a file's records are |
//! | `record` | The fields of one record |
//! | `messages` | The ways in which people write a message |
//! | `fields` | Which fields hold what, where the user hasn't said |
//! | `names` | Each record's log, task and seed |
//! | `conversation` | From a record to a sample |

mod conversation;
mod fields;
mod file;
mod messages;
mod names;
mod record;

pub use fields::settle as settle_fields;

use std::{collections::HashMap, sync::Arc};

use memchr::memmem;

use super::{Harness, LogHeader, Opened, Originals, Unit};
use file::ChatFile;
use names::Name;
use sealrun_core::{Error, Result};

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
        let open = |(n, path)| ChatFile::open(originals, n).map(|file| (path, Arc::new(file)));
        let files: Vec<_> = originals.paths().map(open).collect::<Result<_>>()?;
        let names = names::of_all(originals, fields, &files)?;
        let mut logs = Vec::new();
        let mut units = Vec::new();
        let mut log_by_name = HashMap::new();
        let mut repeats = HashMap::new();
        for ((_, file), names) in files.into_iter().zip(names) {
            for (record, Name { source, model, arm, task, seed }) in names.into_iter().enumerate() {
                let log = *log_by_name.entry((source.clone(), model.clone(), arm.clone())).or_insert_with(|| {
                    logs.push(header(&source, model, arm));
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
