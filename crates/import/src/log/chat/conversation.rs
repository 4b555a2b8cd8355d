//! From a chat log's record to a sample.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{messages, record::Record};
use crate::log::{
    python::{items, word},
    sample::{self, Sample},
};
use sealrun_core::{
    Result,
    event::{ChatFields, GenerationLogged, MessageLogged, Role, Status, ToolLogged},
    plan::{Message, ToolCall},
    wire::outside::{Said, conversation},
};

/// Where a record may say that its episode crashed. tau-bench then gives it a reward of 0.
const ERRORS: [&str; 3] = ["error", "exception", "info.error"];
/// Where it may say how its episode ended: mini-swe-agent's field, and tau2-bench's.
const ENDINGS: [&str; 2] = ["info.exit_status", "termination_reason"];
/// Where it may say what its episode has cost, in dollars.
const COSTS: [&str; 2] = ["info.model_stats.instance_cost", "cost_usd"];
/// A longer text is no label.
const MAX_LABEL_BYTES: usize = 200;

pub fn sample(record: &Record, fields: &ChatFields, task: String, seed: u64) -> Result<Sample> {
    let mut sample = Sample::new(task, seed, record.path());
    // Anthropic's system prompt is beside the messages.
    for said in conversation(&json!({"system": record.get("system").filter(|it| it.is_string() || it.is_array())})) {
        add(&mut sample, said, &Value::Null, &mut HashMap::new());
    }
    let messages = record.messages(fields.messages.as_ref())?;
    let is_empty = messages.is_empty();
    let mut open_calls = HashMap::new();
    for (n, message) in (1..).zip(messages) {
        if let Some(cause) = messages::fault(&message) {
            let hint = "each message needs a `role` and a `content`, as OpenAI's and Anthropic's have";
            return Err(record.wrong(&format!("has {cause} in its message {n}")).hint(hint));
        }
        let about = about(&message);
        messages::read(message).into_iter().for_each(|said| add(&mut sample, said, &about, &mut open_calls));
    }
    sample.target = fields.target.as_ref().and_then(|field| record.get(field)).as_ref().map(word).unwrap_or_default();
    for field in &fields.scores {
        let is_given = |value: &Value| !["n/a", "na", "none", "null"].contains(&&*word(value).trim().to_lowercase());
        let logged = record.get(field).filter(is_given).unwrap_or_default();
        let short = field.rsplit('.').next().unwrap_or(field);
        let is_unique = fields.scores.iter().filter(|other| other.rsplit('.').next() == Some(short)).count() == 1;
        let name = if is_unique { short.to_owned() } else { field.replace('.', "_") };
        sample.score(name, score(&logged), &logged, String::new());
    }
    let named = [&fields.task, &fields.model, &fields.arm, &fields.seed, &fields.target, &fields.messages];
    let is_taken = |name: &String| named.iter().flat_map(|it| it.iter()).chain(&fields.scores).any(|it| it == name);
    let labels = record.plain_members().filter(|(name, value)| !is_taken(name) && word(value).len() <= MAX_LABEL_BYTES);
    sample.labels = labels.map(|(name, value)| (name.clone(), value)).collect();
    let beside = Value::Object(record.plain_members().map(|(name, value)| (name.clone(), value)).collect());
    sample.end.usage = record.get("usage").as_ref().and_then(usage).or_else(|| usage(&beside));
    sample.end.cost_nanos = COSTS.iter().find_map(|field| sample::nanos(&record.get(field)?));
    if let Some((status, reason)) = ending(record, is_empty) {
        sample.end_with(status, reason);
    }
    Ok(sample)
}

/// A number, a truth value, or a text that spells either.
fn score(logged: &Value) -> Option<f64> {
    match logged.as_str().map(|text| text.trim().to_lowercase()).as_deref() {
        Some("true" | "yes" | "pass" | "passed" | "correct") => Some(1.0),
        Some("false" | "no" | "fail" | "failed" | "incorrect") => Some(0.0),
        _ => sample::stated(logged),
    }
}

/// How the episode ended, unless it simply completed.
fn ending(record: &Record, has_no_messages: bool) -> Option<(Status, String)> {
    let says_something =
        |text: &String| !["", "false", "0", "none", "null", "[]", "{}"].contains(&&*text.to_lowercase());
    let text_of = |field: &&str| record.get(field).as_ref().map(word).filter(says_something);
    if let Some(error) = ERRORS.iter().find_map(text_of) {
        return Some((Status::InfrastructureFailure, error));
    }
    let ending = ENDINGS.iter().find_map(text_of).unwrap_or_default();
    let status = match ending.as_str() {
        "LimitsExceeded" | "max_steps" => Status::TokensExhausted,
        "TimeExceeded" | "timeout" => Status::TimeExhausted,
        "ContextWindowExceededError" | "context_window_exceeded" => Status::ContextExhausted,
        "too_many_errors" | "agent_error" | "FormatError" | "RepeatedFormatError" => Status::InvalidOutput,
        _ if ["Error", "Exception", "Interrupt", "Timeout", "_error"].iter().any(|it| ending.ends_with(it)) => {
            Status::InfrastructureFailure
        }
        _ if has_no_messages => return Some((Status::InfrastructureFailure, "it has no messages".into())),
        _ => return None,
    };
    Some((status, ending))
}

/// What a reply has besides its text and its calls: its `reasoning`, its `usage` and its `model`.
fn about(message: &Value) -> Value {
    let thoughts = items(&message["content"]).iter().filter_map(|block| block["thinking"].as_str());
    let beside = ["reasoning_content", "reasoning"].into_iter().find_map(|key| message[key].as_str());
    let reasoning = Vec::from_iter(beside.into_iter().chain(thoughts)).join("\n");
    let response = Some(&message["extra"]["response"]).filter(|it| it.is_object()).unwrap_or(message);
    json!({"reasoning": reasoning, "usage": response["usage"], "model": response["model"]})
}

fn usage(of: &Value) -> Option<sealrun_core::event::Usage> {
    let mut usage = sample::usage(of, ["prompt_tokens", "completion_tokens", "cached_tokens"]);
    if usage.is_none() {
        usage = sample::usage(of, ["input_tokens", "output_tokens", "cache_read_input_tokens"]);
        // Anthropic's `input_tokens` leaves out those of the cache.
        if let Some(usage) = &mut usage {
            usage.cache_write_tokens = of["cache_creation_input_tokens"].as_u64().unwrap_or(0);
            usage.input_tokens =
                usage.input_tokens.saturating_add(usage.cached_tokens).saturating_add(usage.cache_write_tokens);
        }
    }
    usage
}

fn add(sample: &mut Sample, said: Said, about: &Value, open_calls: &mut HashMap<String, ToolCall>) {
    match said.message {
        Message::User { content, .. } if said.is_system => sample.say(Role::System, content),
        Message::User { content, .. } => {
            if sample.input.is_empty() {
                sample.input.clone_from(&content);
            }
            sample.say(Role::User, content);
        }
        Message::Assistant { content, calls, .. } => {
            open_calls.extend(calls.iter().map(|call| (call.id.clone(), call.clone())));
            sample.end.answer.clone_from(&content);
            sample.push(GenerationLogged {
                model: word(&about["model"]),
                text: content,
                reasoning: word(&about["reasoning"]),
                calls,
                usage: usage(&about["usage"]),
                ..GenerationLogged::default()
            });
        }
        Message::Tool { id, content, .. } => match open_calls.remove(&id) {
            Some(ToolCall { id, name, arguments }) => {
                sample.push(ToolLogged { id, name, arguments, output: content, error: None, denial: None });
            }
            None => sample.push(MessageLogged { role: Role::Tool, text: content, calls: Vec::new(), answers: id }),
        },
    }
}
