//! Server-sent events, put together into the body that a request without streaming would have had.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::{Value, json};

use super::{
    error,
    parts::{Failed, unreadable},
};
use crate::{json, plan::Api};

/// The body as it is, unless it is a stream.
pub fn assemble(api: Api, body: &[u8]) -> Result<Cow<'_, [u8]>, Failed> {
    if json::is_too_wide(body) {
        return Err(unreadable("the reply has too many values"));
    }
    let fields: [&[u8]; 5] = [b"data:", b"event:", b"id:", b"retry:", b":"];
    if !fields.iter().any(|field| body.trim_ascii_start().starts_with(field)) {
        return Ok(body.into());
    }
    let text = String::from_utf8_lossy(body);
    let mut assembly = Assembly::default();
    // An event counts once its blank line has come, so a stream that is cut loses its last part.
    let mut data = String::new();
    for line in text.split_inclusive('\n').map(|line| line.trim_end_matches(['\r', '\n'])) {
        if let Some(more) = line.strip_prefix("data:") {
            data.extend([more, "\n"]);
        } else if line.is_empty() && !["", "[DONE]"].contains(&data.trim()) {
            assembly.take(api, &std::mem::take(&mut data))?;
        }
    }
    assembly.finish(api).map(|body| json::to_vec(&body).into())
}

#[derive(Default)]
struct Assembly {
    /// The reply, without its parts.
    body: json::Object,
    /// A chat reply's choice and message.
    choice: json::Object,
    message: json::Object,
    /// Calls, blocks or items, by their index.
    parts: BTreeMap<u64, json::Object>,
    ended: bool,
}

impl Assembly {
    fn take(&mut self, api: Api, data: &str) -> Result<(), Failed> {
        let Ok(event @ Value::Object(_)) = json::parse(data.as_bytes()) else {
            return Err(unreadable("an event of the stream is not a JSON object"));
        };
        if !event["error"].is_null() || event["type"] == "error" {
            return Err(error::inside_success(data.as_bytes()));
        }
        match api {
            Api::OpenaiChat => self.take_chunk(&event)?,
            Api::OpenaiResponses => self.take_response_event(&event),
            Api::Anthropic => self.take_message_event(&event),
        }
        Ok(())
    }

    fn take_chunk(&mut self, chunk: &Value) -> Result<(), Failed> {
        replace(&mut self.body, chunk, &["model", "usage", "prompt_token_ids"]);
        for choice in items(&chunk["choices"]) {
            if choice["index"].as_u64().is_some_and(|index| index > 0) {
                return Err(unreadable("the reply is not a chat completion with one choice"));
            }
            replace(&mut self.choice, choice, &["finish_reason"]);
            append(&mut self.choice, "token_ids", &choice["token_ids"]);
            let delta = &choice["delta"];
            for name in ["content", "refusal", "reasoning", "reasoning_content", "reasoning_details"] {
                append(&mut self.message, name, &delta[name]);
            }
            for piece in items(&delta["tool_calls"]) {
                // Without an index, an id begins a call and anything else goes on with the last.
                let last = (self.parts.len() as u64).saturating_sub(u64::from(piece["id"].is_null()));
                let call = self.parts.entry(piece["index"].as_u64().unwrap_or(last)).or_default();
                replace(call, piece, &["id"]);
                replace(call, &piece["function"], &["name"]);
                append(call, "arguments", &piece["function"]["arguments"]);
            }
        }
        self.ended = self.choice.contains_key("finish_reason");
        Ok(())
    }

    fn take_response_event(&mut self, event: &Value) {
        match event["type"].as_str().unwrap_or_default() {
            "response.output_item.done" => drop(self.parts.insert(self.parts.len() as u64, object(&event["item"]))),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.body = object(&event["response"]);
                self.ended = true;
            }
            _ => {}
        }
    }

    fn take_message_event(&mut self, event: &Value) {
        let index = event["index"].as_u64().unwrap_or(0);
        let delta = &event["delta"];
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.body = object(&event["message"]),
            "content_block_start" => drop(self.parts.insert(index, object(&event["content_block"]))),
            "content_block_delta" => {
                let block = self.parts.entry(index).or_default();
                for name in ["text", "thinking", "signature"] {
                    append(block, name, &delta[name]);
                }
                // The arguments stay text, since they may be broken.
                append(block, "input", &delta["partial_json"]);
            }
            "message_delta" => {
                replace(&mut self.body, delta, &["stop_reason"]);
                // These are running totals. Without them, the start's count of the output is no count.
                let mut usage = self.body.get("usage").map(object).unwrap_or_default();
                usage.shift_remove("output_tokens");
                usage.extend(object(&event["usage"]).into_iter().filter(|(_, count)| !count.is_null()));
                self.body.insert("usage".into(), usage.into());
            }
            "message_stop" => self.ended = self.body.get("stop_reason").is_some_and(Value::is_string),
            _ => {}
        }
    }

    fn finish(mut self, api: Api) -> Result<json::Object, Failed> {
        if !self.ended {
            return Err(error::inside_success(b"the stream stopped before its end"));
        }
        let parts = self.parts.into_values();
        let (name, value) = match api {
            Api::OpenaiChat => {
                let calls = parts.map(|mut call| json!({"id": call.shift_remove("id"), "function": call}));
                self.message.insert("tool_calls".into(), calls.collect());
                self.choice.insert("message".into(), self.message.into());
                ("choices", json!([self.choice]))
            }
            Api::OpenaiResponses if parts.len() == 0 => return Ok(self.body),
            Api::OpenaiResponses => ("output", parts.collect()),
            Api::Anthropic => ("content", parts.collect()),
        };
        self.body.insert(name.into(), value);
        Ok(self.body)
    }
}

fn object(value: &Value) -> json::Object {
    value.as_object().cloned().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Takes each of these fields that `from` gives a value.
fn replace(into: &mut json::Object, from: &Value, names: &[&str]) {
    for &name in names.iter().filter(|&&name| !from[name].is_null() && from[name] != "") {
        into.insert(name.into(), from[name].clone());
    }
}

/// Adds to a string or an array, and replaces anything else.
fn append(into: &mut json::Object, name: &str, more: &Value) {
    match (into.get_mut(name), more) {
        (_, Value::Null) => {}
        (Some(Value::String(text)), Value::String(more)) => text.push_str(more),
        (Some(Value::Array(items)), Value::Array(more)) => items.extend_from_slice(more),
        _ => drop(into.insert(name.into(), more.clone())),
    }
}
