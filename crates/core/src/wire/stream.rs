//! Server-sent events, put together into the body that a request without streaming would have had.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::{Value, json};

use super::{Failure, Reader, Trouble, blame, complaint::Complaint, providers};
use crate::{
    json::{self, Object},
    plan::Api,
};

/// Whether a body is a stream of events.
pub fn is_stream(body: &[u8]) -> bool {
    let fields: [&[u8]; 5] = [b"data:", b"event:", b"id:", b"retry:", b":"];
    fields.iter().any(|field| body.trim_ascii_start().starts_with(field))
}

/// The body as it is, unless it is a stream.
pub fn assemble<'a>(reader: Reader, body: &'a [u8]) -> Result<Cow<'a, [u8]>, Failure> {
    if json::is_too_wide(body) {
        return Err(Failure::unreadable("the reply has too many values"));
    }
    if !is_stream(body) {
        return Ok(body.into());
    }
    let mut assembly = Assembly::default();
    let mut data = String::new();
    // Gemini and llama.cpp may end a stream with an error that is no event.
    let mut stray = String::new();
    for line in String::from_utf8_lossy(body).lines() {
        if let Some(more) = line.strip_prefix("data:") {
            data.extend([more, "\n"]);
        } else if line.is_empty() {
            // An event counts once its blank line has come, so a stream that is cut loses its last part.
            if !["", "[DONE]"].contains(&data.trim()) {
                assembly.take(reader.api, &data)?;
            }
            data.clear();
        } else if !is_stream(line.as_bytes()) {
            stray += &line.strip_prefix("error:").map_or(line.into(), |error| format!(r#"{{"error":{error}}}"#));
        }
    }
    if let Some(complaint) = Complaint::inside_success(stray.as_bytes()) {
        return Err(assembly.failed(&complaint));
    }
    if !assembly.ended {
        let hides_errors = providers::dialect(reader.provider).ends_streams_silently();
        let trouble = if hides_errors { Trouble::Unknown } else { Trouble::Lost };
        return Err(Failure { trouble, cause: "the stream stopped before its end".into(), may_be_billed: true });
    }
    Ok(json::to_vec(&assembly.finish(reader.api)).into())
}

#[derive(Default)]
struct Assembly {
    /// The reply, without its parts.
    body: Object,
    /// A chat reply's choice and message.
    choice: Object,
    message: Object,
    /// Calls, blocks or items, by their place.
    parts: BTreeMap<u64, Object>,
    /// The place of the call that each `index` of a chat stream stands for now.
    places: BTreeMap<u64, u64>,
    /// The model has begun to write.
    has_output: bool,
    ended: bool,
}

impl Assembly {
    fn take(&mut self, api: Api, data: &str) -> Result<(), Failure> {
        let event = json::parse(data.as_bytes()).unwrap_or_default();
        if let Some(complaint) = Complaint::in_tree(&event).or_else(|| Complaint::in_tree(&event["response"])) {
            return Err(self.failed(&complaint));
        }
        if !event.is_object() {
            return Err(Failure::unreadable("an event of the stream is not a JSON object"));
        }
        match api {
            Api::OpenaiChat => self.take_chunk(&event)?,
            Api::OpenaiResponses => self.take_response_event(&event),
            Api::Anthropic => self.take_message_event(&event),
        }
        Ok(())
    }

    /// An error means what it would have meant as a status code, but what came before it may be billed.
    fn failed(&self, complaint: &Complaint) -> Failure {
        let failure = blame::error(complaint);
        Failure { may_be_billed: failure.may_be_billed || self.has_output, ..failure }
    }

    fn take_chunk(&mut self, chunk: &Value) -> Result<(), Failure> {
        replace(&mut self.body, &chunk["x_groq"], &["usage"]);
        replace(&mut self.body, chunk, &["model", "provider", "usage", "prompt_token_ids"]);
        for choice in items(&chunk["choices"]) {
            if choice["index"].as_u64().is_some_and(|index| index > 0) {
                return Err(Failure::unreadable("the reply is not a chat completion with one choice"));
            }
            self.has_output = true;
            replace(&mut self.choice, choice, &["finish_reason", "native_finish_reason", "provider_specific_fields"]);
            append(&mut self.choice, "token_ids", &choice["token_ids"]);
            let delta = &choice["delta"];
            self.take_content(&delta["content"]);
            for name in ["refusal", "reasoning", "reasoning_content", "extra_content"] {
                append(&mut self.message, name, &delta[name]);
            }
            for name in ["reasoning_details", "thinking_blocks"] {
                items(&delta[name]).iter().for_each(|piece| add_part(list(&mut self.message, name), piece));
            }
            items(&delta["tool_calls"]).iter().for_each(|piece| self.take_call(piece));
        }
        self.ended = self.choice.contains_key("finish_reason");
        Ok(())
    }

    /// Mistral sends lists of parts while the model thinks, and strings after that.
    fn take_content(&mut self, more: &Value) {
        let as_part = |text: &Value| (text != "").then(|| json!({"type": "text", "text": text}));
        match (self.message.get_mut("content"), more) {
            (Some(Value::Array(parts)), Value::String(_)) => as_part(more).iter().for_each(|it| add_part(parts, it)),
            (Some(earlier @ Value::String(_)), Value::Array(_)) => {
                *earlier = as_part(earlier).into_iter().collect();
                self.take_content(more);
            }
            (_, Value::Array(more)) => more.iter().for_each(|part| add_part(list(&mut self.message, "content"), part)),
            _ => append(&mut self.message, "content", more),
        }
    }

    /// A piece goes on with the latest call of its `index`, unless it has another id. Gemini gives every call index 0.
    fn take_call(&mut self, piece: &Value) {
        let index = piece["index"].as_u64().unwrap_or(0);
        let id = piece["id"].as_str().filter(|id| !id.is_empty());
        let is_named = piece["function"]["name"].as_str().is_some_and(|name| !name.is_empty());
        let goes_on = |place: &u64| {
            let call = &self.parts[place];
            let has_other_id = id.is_some_and(|id| call.get("id").is_some_and(|known| known != id));
            !(has_other_id && is_named)
        };
        let place = self.places.get(&index).copied().filter(goes_on).unwrap_or(self.parts.len() as u64);
        self.places.insert(index, place);
        let call = self.parts.entry(place).or_default();
        replace(call, piece, &["id", "extra_content", "provider_specific_fields"]);
        replace(call, &piece["function"], &["name"]);
        append(call, "arguments", &piece["function"]["arguments"]);
    }

    fn take_response_event(&mut self, event: &Value) {
        let kind = event["type"].as_str().unwrap_or_default();
        self.has_output |= kind.starts_with("response.output");
        match kind {
            "response.output_item.done" => drop(self.parts.insert(self.parts.len() as u64, object(&event["item"]))),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.body = object(&event["response"]);
                self.body.entry("status").or_insert(kind.trim_start_matches("response.").into());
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
            "content_block_start" => {
                self.has_output = true;
                self.parts.insert(index, object(&event["content_block"]));
            }
            "content_block_delta" => {
                let block = self.parts.entry(index).or_default();
                for name in ["text", "thinking", "signature", "content"] {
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

    fn finish(mut self, api: Api) -> Object {
        let parts = self.parts.into_values();
        let (name, value) = match api {
            Api::OpenaiChat => {
                let nest = |mut call: Object| {
                    let function =
                        json!({"name": call.shift_remove("name"), "arguments": call.shift_remove("arguments")});
                    call.insert("function".into(), function);
                    call
                };
                self.message.insert("tool_calls".into(), parts.map(nest).collect());
                self.choice.insert("message".into(), self.message.into());
                ("choices", json!([self.choice]))
            }
            Api::OpenaiResponses if parts.len() == 0 => return self.body,
            Api::OpenaiResponses => ("output", parts.collect()),
            Api::Anthropic => ("content", parts.collect()),
        };
        self.body.insert(name.into(), value);
        self.body
    }
}

fn object(value: &Value) -> Object {
    value.as_object().cloned().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The list under this name, which takes the place of anything else.
fn list<'a>(into: &'a mut Object, name: &str) -> &'a mut Vec<Value> {
    let value = into.entry(name).or_insert(Value::Null);
    if !value.is_array() {
        *value = json!([]);
    }
    value.as_array_mut().expect("it is a list now")
}

/// Adds a piece to a list of parts. Text and thinking come in many pieces, and a signature holds only for the whole.
fn add_part(parts: &mut Vec<Value>, piece: &Value) {
    const TEXTS: [&str; 3] = ["text", "thinking", "summary"];
    let is_text = |part: &Value| TEXTS.iter().any(|name| !part[name].is_null());
    let is_signed = |part: &Value| part["signature"].as_str().is_some_and(|signature| !signature.is_empty());
    let goes_on = |last: &&mut Value| {
        last["type"] == piece["type"] && last["index"] == piece["index"] && is_text(last) && !is_signed(last)
    };
    let Some(last) = parts.last_mut().filter(goes_on).and_then(Value::as_object_mut) else {
        return parts.push(piece.clone());
    };
    for (name, more) in piece.as_object().into_iter().flatten() {
        match more {
            Value::Array(inner) if name == "thinking" => inner.iter().for_each(|it| add_part(list(last, name), it)),
            _ if TEXTS.contains(&name.as_str()) => append(last, name, more),
            _ => replace(last, piece, &[name]),
        }
    }
}

/// Takes each of these fields that `from` gives a value.
fn replace(into: &mut Object, from: &Value, names: &[&str]) {
    for &name in names.iter().filter(|&&name| !from[name].is_null() && from[name] != "") {
        into.insert(name.into(), from[name].clone());
    }
}

/// Adds to a string or an array, and replaces anything else.
fn append(into: &mut Object, name: &str, more: &Value) {
    match (into.get_mut(name), more) {
        (_, Value::Null) => {}
        (Some(Value::String(text)), Value::String(more)) => text.push_str(more),
        (Some(Value::Array(items)), Value::Array(more)) => items.extend_from_slice(more),
        _ => drop(into.insert(name.into(), more.clone())),
    }
}
