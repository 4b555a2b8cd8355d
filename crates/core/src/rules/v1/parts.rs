//! What the three APIs share in writing a request and in reading a reply.

use crate::{
    event::Usage,
    json::{self, RawJson},
    plan::ToolCall,
    wire::{Reply, Stop, Trouble},
};

/// Appends `prefix` as it is, and `value` as a JSON string.
pub fn put(out: &mut Vec<u8>, prefix: &str, value: &str) {
    out.extend(prefix.bytes());
    json::write(out, value);
}

/// Appends a further field to an object. `value` is JSON text.
pub fn put_field(out: &mut Vec<u8>, name: &str, value: &str) {
    put(out, ",", name);
    out.push(b':');
    out.extend(value.bytes());
}

/// A JSON array that is being written.
pub struct List<'a> {
    pub out: &'a mut Vec<u8>,
    pub first: bool,
}

impl List<'_> {
    /// Where to write the next item.
    pub fn item(&mut self) -> &mut Vec<u8> {
        self.out.extend((!std::mem::take(&mut self.first)).then_some(b','));
        self.out
    }
}

/// A reply with this content, whose reasoning may be given apart or be inside it.
pub fn new_reply(model: Option<String>, content: String, reasoning: String, stop: Stop, usage: Usage) -> Reply {
    let (thought, text) = split_thought(&content);
    let text = text.to_owned();
    let reasoning = if reasoning.is_empty() { thought.to_owned() } else { reasoning };
    Reply { model, text, reasoning, content, ..Reply::empty(stop, usage) }
}

/// Arguments come as JSON inside a string, or as the object itself.
pub fn tool_call(id: Option<String>, name: Option<String>, arguments: Option<RawJson>) -> ToolCall {
    let arguments = arguments.map(|raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned()));
    ToolCall {
        id: id.unwrap_or_default(),
        name: name.unwrap_or_default(),
        arguments: arguments.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| "{}".into()),
    }
}

/// Reads the `usage` of a reply.
pub fn counts<T: serde::de::DeserializeOwned>(raw: Option<RawJson>) -> Result<T, Failed> {
    let raw = raw.ok_or_else(|| unreadable("the reply reports no usage"))?;
    serde_json::from_str(raw.get())
        .map_err(|_| unreadable("the reply's usage lacks whole numbers of input and output tokens"))
}

/// A [`Trouble`] and its cause.
pub type Failed = (Trouble, String);

pub fn unreadable(cause: &str) -> Failed {
    (Trouble::Unreadable, cause.to_owned())
}

/// Splits off the reasoning that a server without a reasoning parser leaves in the text. The
/// opening tag is missing where the chat template writes it.
pub(super) fn split_thought(content: &str) -> (&str, &str) {
    let opened = content.trim_start().strip_prefix("<think>");
    match opened.unwrap_or(content).split_once("</think>") {
        Some((thought, text)) if opened.is_some() || !thought.contains("<think>") => {
            (thought.trim(), text.trim_start())
        }
        _ => opened.map_or(("", content), |thought| (thought.trim(), "")),
    }
}
