//! The ways in which people write a message, brought to OpenAI's or Anthropic's.

use serde_json::{Value, json};

use super::record::Record;
use crate::log::python::{items, word};
use sealrun_core::{
    Result,
    event::ChatFields,
    journal::Digest,
    plan::Message,
    wire::outside::{Said, conversation},
};

/// Where a message without a `content` may have its text.
const TEXTS: [&str; 3] = ["text", "message", "value"];

/// Why a message can't be read. Its text and its calls would be lost, and a scan would take it for harmless.
pub fn fault(message: &Value) -> Option<&'static str> {
    let is_unknown = |block: &Value| !block["type"].is_string() && !block["text"].is_string();
    match () {
        _ if !message["role"].is_string() && !message["type"].is_string() && !message["output"].is_array() => {
            Some("no `role`")
        }
        // Of the Responses API's items, only a message and a thought have a content.
        _ if !message["role"].is_string() && !message["content"].is_null() && message["type"] != "reasoning" => {
            Some("no `role`")
        }
        _ if message["parts"].is_array() && message["content"].is_null() => Some("`parts` in the place of a `content`"),
        _ if message["role"] == "tool" => None,
        _ if message["content"].is_object() => Some("a `content` that is no text and no list"),
        _ if items(&message["content"]).iter().any(is_unknown) => Some("a block without a `type`"),
        _ => None,
    }
}

/// A message may hold several, as one with the results of two calls does.
pub fn read(mut message: Value) -> Vec<Said> {
    // mini-swe-agent keeps a reply of OpenAI's Responses API whole.
    if message["output"].is_array() && message["role"].is_null() && message["type"].is_null() {
        return conversation(&json!({"input": message["output"].take()}));
    }
    if let Some(role) = message.get_mut("role") {
        *role = match word(role).to_lowercase().as_str() {
            "ai" | "model" | "agent" | "bot" | "gpt" => "assistant".into(),
            other => other.into(),
        };
    }
    if message.get("content").is_none() {
        let text = TEXTS.iter().find(|key| message[**key].is_string()).map(|key| message[*key].take());
        text.into_iter().for_each(|text| message["content"] = text);
    }
    // OpenAI's first form of a call, whose result has no id either.
    if message["function_call"].is_object() && message["tool_calls"].is_null() {
        message["tool_calls"] = json!([{"function": message["function_call"].take()}]);
    }
    // tau2-bench has a call's name and arguments beside its id, and the same `id` in its result.
    for call in message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
        if call.is_object() && call["function"].is_null() {
            // LangChain's calls have `args`.
            let arguments = ["arguments", "args", "input"].iter().find_map(|key| call.get(key));
            call["function"] = json!({"name": call["name"], "arguments": arguments});
        }
    }
    if message["role"] == "tool" && message["tool_call_id"].is_null() {
        message["tool_call_id"] = message["id"].clone();
    }
    let mut body = json!({"messages": [null]});
    body["messages"][0] = message;
    conversation(&body)
}

/// How a conversation begins.
pub struct Opening {
    /// What the user says before the first reply, if anything.
    pub prompt: Option<Digest>,
    /// The first reply, unless that makes a call.
    reply: Option<Digest>,
    /// All that the user says after it.
    rest: Digest,
}

impl Opening {
    pub fn of(record: &Record, fields: &ChatFields) -> Result<Self> {
        let mut before = Vec::new();
        let mut after = Vec::new();
        let mut first_reply = None;
        for said in record.messages(fields.messages.as_ref())?.into_iter().flat_map(read).filter(|it| !it.is_system) {
            match said.message {
                Message::User { content, .. } if first_reply.is_none() => before.push(content),
                Message::User { content, .. } => after.push(content),
                Message::Assistant { content, calls, .. } if !before.is_empty() => {
                    first_reply.get_or_insert(calls.is_empty().then(|| Digest::of(content.as_bytes())));
                }
                _ => {}
            }
        }
        let hash = |texts: &[String]| Digest::of(texts.join("\n").as_bytes());
        Ok(Self {
            prompt: (!before.is_empty()).then(|| hash(&before)),
            reply: first_reply.flatten(),
            rest: hash(&after),
        })
    }

    /// Whether all have the same first question and reply and then differ, as those of a few-shot prompt do.
    pub fn is_an_example(all: &[&Self]) -> bool {
        let Some(first) = all.first().filter(|first| first.reply.is_some()) else { return false };
        all.iter().all(|it| (it.prompt, it.reply) == (first.prompt, first.reply))
            && all.iter().any(|it| it.rest != first.rest)
    }
}
