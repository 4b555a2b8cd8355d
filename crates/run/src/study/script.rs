//! A file of scripted replies: one row for each task and arm.
//!
//! ```text
//! {"task": "t1", "arm": "hint", "replies": [{"tool": "lookup", "arguments": {"key": "a"}}, "It is 42."]}
//! ```
//!
//! A row without `task` or `arm` serves every task or arm that has no row of its own.

use std::{collections::HashMap, path::Path};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{document, file::CallFile};
use sealrun_core::{Error, Result, journal::Digest, json, plan::Cell};
use sealrun_import::jsonl;
use sealrun_store::input;

const MAX_FILE_BYTES: u64 = 512 << 20;

/// Replies that are written down in advance, in the place of a model's.
#[derive(Debug)]
pub struct Script {
    /// The hash of the rows, however the file was saved.
    pub hash: Digest,
    rows: HashMap<(Option<String>, Option<String>), Vec<Reply>>,
}

/// One line of a file of scripted replies.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptRow {
    /// The task's id. By default, every task without a row of its own.
    task: Option<Value>,
    /// The arm. By default, every arm without a row of its own.
    arm: Option<String>,
    /// One for each request, in order. Plain text stands for `{"text": …}`.
    #[schemars(with = "Vec<TextOrReply>")]
    replies: Vec<Reply>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the shorthand in the schema")]
enum TextOrReply {
    Text(String),
    Reply(Box<Reply>),
}

/// One scripted reply.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    /// The visible text.
    #[serde(default)]
    pub text: String,
    /// Reasoning, which scorers don't see.
    pub reasoning: Option<String>,
    /// A tool to call.
    pub tool: Option<String>,
    /// That call's arguments: an object, or text that is passed on as it is.
    pub arguments: Option<Value>,
    /// Further calls.
    #[serde(default)]
    pub calls: Vec<CallFile>,
    /// The output tokens to report; above the cap, the reply is cut. By default a quarter of its bytes.
    pub tokens: Option<u64>,
    /// Instead of a reply, a request of unknown fate with this cause.
    pub error: Option<String>,
}

impl Script {
    /// Reads a file of scripted replies.
    pub fn read(path: &Path) -> Result<Self> {
        let text = input::read_text(path, MAX_FILE_BYTES)?;
        let mut rows = HashMap::new();
        let mut spelled = Vec::new();
        for row in jsonl::rows(path, &text) {
            let (line, mut object) = row?;
            json::write(&mut spelled, &object);
            let replies = object.get_mut("replies").and_then(Value::as_array_mut).into_iter().flatten();
            replies
                .filter(|reply| reply.is_string())
                .for_each(|reply| *reply = serde_json::json!({"text": reply.take()}));
            let wrong = |cause: String, hint: String| Error::new(cause).at(path, Some(line)).hint(hint);
            let row: ScriptRow = document::typed(Value::Object(object)).map_err(|mismatch| {
                wrong(format!("`{}` {}", mismatch.steps.join("."), mismatch.problem), mismatch.hint)
            })?;
            if row.replies.iter().any(|reply| reply.arguments.is_some() && reply.tool.is_none()) {
                return Err(wrong("a reply has `arguments` but no `tool`".into(), "name the tool".into()));
            }
            if rows.insert((row.task.as_ref().map(json::plain), row.arm), row.replies).is_some() {
                return Err(wrong("an earlier line has the same task and arm".into(), "keep one of them".into()));
            }
        }
        Ok(Self { hash: Digest::of(&spelled), rows })
    }

    /// The most specific row's replies. A task's row wins over an arm's.
    pub fn replies(&self, cell: &Cell) -> Option<&[Reply]> {
        let task = Some(&cell.task.id);
        let arm = Some(&cell.setup.arm);
        let keys = [(task, arm), (task, None), (None, arm), (None, None)];
        keys.into_iter().find_map(|(task, arm)| self.rows.get(&(task.cloned(), arm.cloned()))).map(Vec::as_slice)
    }
}
