//! What each API's parser gives, and the helpers that all of them use.

use super::{Failure, Reply, Stop};
use crate::{event::Usage, json::RawJson, plan::ToolCall};

/// A reply as its API's parser leaves it.
pub(super) struct Parsed {
    /// Without its usage.
    pub reply: Reply,
    pub usage: Result<Usage, Failure>,
}

/// A reply with this content and this stop reason. Its reasoning may be given apart, or be inside the content.
pub(super) fn new_reply(content: String, reasoning: String, stop: Stop, stop_reason: String) -> Reply {
    let (thought, text) = split_thought(&content);
    let text = text.to_owned();
    let reasoning = if reasoning.is_empty() { thought.to_owned() } else { reasoning };
    Reply { text, reasoning, content, stop_reason, ..Reply::empty(stop, Usage::default()) }
}

/// Arguments come as JSON inside a string, or as the object itself.
pub(super) fn tool_call(id: Option<String>, name: Option<String>, arguments: Option<RawJson>) -> ToolCall {
    let arguments = arguments.map(|raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned()));
    ToolCall {
        id: id.unwrap_or_default(),
        name: name.unwrap_or_default(),
        arguments: arguments.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| "{}".into()),
    }
}

/// Reads the `usage` of a reply.
pub(super) fn counts<T: serde::de::DeserializeOwned>(raw: Option<RawJson>) -> Result<T, Failure> {
    let raw = raw.ok_or_else(|| Failure::unreadable("the reply reports no usage"))?;
    serde_json::from_str(raw.get()).map_err(|_| lacks_counts())
}

pub(super) fn lacks_counts() -> Failure {
    Failure::unreadable("the reply's usage lacks whole numbers of input and output tokens")
}

/// Splits off the reasoning that a server without a reasoning parser leaves in the text.
pub fn split_thought(content: &str) -> (&str, &str) {
    for (open, close) in [("<think>", "</think>"), ("<thought>", "</thought>"), ("[THINK]", "[/THINK]")] {
        if let Some(rest) = content.trim_start().strip_prefix(open) {
            let (thought, text) = rest.split_once(close).unwrap_or((rest, ""));
            return (thought.trim(), text.trim_start());
        }
    }
    // The opening tag is missing where the chat template writes it.
    match content.split_once("</think>") {
        Some((thought, text)) if !thought.contains("<think>") => (thought.trim(), text.trim_start()),
        _ => ("", content),
    }
}
