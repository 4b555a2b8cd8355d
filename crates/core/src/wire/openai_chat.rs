//! OpenAI's Chat Completions, which nearly every provider speaks.

use serde::Deserialize;
use serde_json::Value;

use super::{
    Failure, Receipt, Reply, Stop, blame,
    body::{List, put, put_field},
    parsed::{Parsed, counts, lacks_counts, new_reply, tool_call},
    pictures,
};
use crate::{
    event::Usage,
    json::{self, RawJson},
    plan::{Api, Carried, Message, Model, ToolCall},
};

/// The tag of content in parts, which goes back in the place of its text.
const CONTENT: &str = "content";
/// The tag of an object with the next call's further fields. Any other tag is the name of a field of the message.
const CALL: &str = "call";

pub fn open_messages(out: &mut Vec<u8>, model: &Model, system: &str) {
    if model.receipts.is_some() {
        put_field(out, "return_token_ids", "true");
    }
    out.extend(br#","messages":["#);
    if !system.is_empty() {
        put(out, r#"{"role":"system","content":"#, system);
        out.extend(b"},");
    }
}

pub fn write_messages(list: &mut List, messages: &[Message]) {
    for turn in pictures::turns(messages) {
        turn.iter().for_each(|message| write_message(list, message));
        if let Some((text, pictures)) = pictures::after_results(turn) {
            pictures::write_user(list, Api::OpenaiChat, &text, &pictures);
        }
    }
}

fn write_message(list: &mut List, message: &Message) {
    match message {
        Message::User { content, pictures } => return pictures::write_user(list, Api::OpenaiChat, content, pictures),
        Message::Tool { id, content, .. } => {
            put(list.item(), r#"{"role":"tool","tool_call_id":"#, id);
            put(list.out, r#","content":"#, content);
        }
        Message::Assistant { content, calls, carried } => write_reply(list.item(), content, calls, carried),
    }
    list.out.push(b'}');
}

fn write_reply(out: &mut Vec<u8>, content: &str, calls: &[ToolCall], carried: &Carried) {
    out.extend(br#"{"role":"assistant""#);
    if carried.0.iter().all(|(tag, _)| *tag != CONTENT) {
        put(out, r#","content":"#, content);
    }
    for (name, value) in carried.0.iter().filter(|(tag, _)| *tag != CALL) {
        put_field(out, name, value.get());
    }
    let mut extras = carried.0.iter().filter(|(tag, _)| *tag == CALL).map(|(_, fields)| fields.value());
    for (n, call) in calls.iter().enumerate() {
        put(out, if n == 0 { r#","tool_calls":[{"id":"# } else { r#",{"id":"# }, &call.id);
        put(out, r#","type":"function","function":{"name":"#, &call.name);
        put(out, r#","arguments":"#, &call.arguments);
        out.push(b'}');
        for (name, value) in extras.next().iter().filter_map(Value::as_object).flatten() {
            put_field(out, name, &value.to_string());
        }
        out.push(b'}');
    }
    out.extend((!calls.is_empty()).then_some(b']'));
}

#[derive(Deserialize)]
struct Completion {
    model: Option<String>,
    /// The host, if OpenRouter answers.
    provider: Option<RawJson>,
    choices: [Choice; 1],
    usage: Option<RawJson>,
    error: Option<RawJson>,
    prompt_token_ids: Option<Vec<u32>>,
}

#[derive(Deserialize)]
struct Choice {
    message: Option<Said>,
    finish_reason: Option<String>,
    /// What OpenRouter's host said.
    native_finish_reason: Option<String>,
    /// Where LiteLLM has what its upstream said.
    provider_specific_fields: Option<RawJson>,
    error: Option<RawJson>,
    token_ids: Option<Vec<u32>>,
}

#[derive(Default, Deserialize)]
struct Said {
    content: Option<RawJson>,
    refusal: Option<String>,
    reasoning: Option<String>,
    reasoning_content: Option<String>,
    reasoning_details: Option<RawJson>,
    thinking_blocks: Option<RawJson>,
    extra_content: Option<RawJson>,
    tool_calls: Option<Vec<Call>>,
}

#[derive(Deserialize)]
struct Call {
    id: Option<String>,
    function: Function,
    /// Gemini's thought signature, which must go back with the call.
    extra_content: Option<RawJson>,
    /// The same, through LiteLLM.
    provider_specific_fields: Option<RawJson>,
}

#[derive(Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<RawJson>,
}

/// The usage of a chat completion, or of a response, whose fields have other names.
#[derive(Deserialize)]
pub struct Counts {
    pub prompt_tokens: u64,
    pub completion_tokens: Option<u64>,
    pub total_tokens: Option<u64>,
    pub prompt_tokens_details: Option<Details>,
    pub completion_tokens_details: Option<Details>,
    /// DeepSeek's name for the cached tokens.
    pub prompt_cache_hit_tokens: Option<u64>,
    /// OpenRouter's charge, in dollars.
    pub cost: Option<RawJson>,
    /// The user has given OpenRouter a key of their own, so the upstream bills them too.
    pub is_byok: Option<RawJson>,
    /// It has the `upstream_inference_cost`.
    pub cost_details: Option<RawJson>,
    /// xAI's charge. A dollar has 10^10 ticks.
    pub cost_in_usd_ticks: Option<u64>,
}

#[derive(Default, Deserialize)]
pub struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    /// LiteLLM's name for that.
    cache_creation_tokens: Option<u64>,
    /// How long LiteLLM says that those are kept.
    cache_creation_token_details: Option<RawJson>,
    reasoning_tokens: Option<u64>,
}

/// `None` if the body is an error, or no completion with one choice.
pub fn read(body: &[u8]) -> Option<Parsed> {
    let completion: Completion = serde_json::from_slice(body).ok()?;
    let [choice] = completion.choices;
    if completion.error.is_some() || choice.error.is_some() {
        return None;
    }
    let (stop, stop_reason) = stop_of(&choice);
    // Gemini leaves the message out when a filter or the cap came before any text.
    let said = choice.message.or_else(|| (stop != Stop::End && !stop_reason.is_empty()).then(Said::default))?;
    let mut reply = reply_of(said, stop, stop_reason)?;
    reply.model = completion.model;
    reply.host = completion.provider.and_then(|host| serde_json::from_str(host.get()).ok());
    reply.receipt = completion
        .prompt_token_ids
        .zip(choice.token_ids)
        .map(|(a, b)| Receipt { input: a.len() as u64, output: b.len() as u64 });
    let usage = counts(completion.usage).and_then(|counts| usage(counts, &mut reply));
    Some(Parsed { reply, usage })
}

/// A gateway maps its upstream's stop reasons to a few of its own, and keeps the true one beside that.
fn stop_of(choice: &Choice) -> (Stop, String) {
    let own = choice.finish_reason.clone().unwrap_or_default();
    let has_calls = choice.message.iter().flat_map(|said| &said.tool_calls).any(|calls| !calls.is_empty());
    let stop = if own.is_empty() && has_calls { Stop::End } else { blame::stop(&own) };
    let fields = choice.provider_specific_fields.as_ref().map(RawJson::value).unwrap_or_default();
    // LiteLLM calls any reason that it doesn't know `stop`.
    let (native, trusts_gateway) = match (fields["native_finish_reason"].as_str(), &choice.native_finish_reason) {
        (Some(native), _) => (native, stop != Stop::End),
        (None, Some(native)) => (native.as_str(), true),
        (None, None) => return (stop, own),
    };
    match blame::stop(native) {
        Stop::End => (stop, own),
        Stop::Unknown if trusts_gateway || native.is_empty() => (stop, own),
        other => (other, native.to_owned()),
    }
}

fn reply_of(said: Said, stop: Stop, stop_reason: String) -> Option<Reply> {
    let mut carried = Vec::new();
    let (content, mut reasoning) = match said.content {
        None => Default::default(),
        Some(raw) if raw.get().starts_with('"') => (serde_json::from_str(raw.get()).ok()?, String::new()),
        Some(raw) => {
            let (text, thinking) = split_parts(raw.value().as_array()?);
            carried.extend((!thinking.is_empty()).then_some((CONTENT, raw)));
            (text, thinking)
        }
    };
    for (name, shown) in [("reasoning_content", said.reasoning_content), ("reasoning", said.reasoning)] {
        // DeepSeek wants its field back even if that is empty.
        let Some(shown) = shown.filter(|text| !text.is_empty() || name == "reasoning_content") else { continue };
        if reasoning.is_empty() {
            reasoning.clone_from(&shown);
        }
        carried.push((name, RawJson::new(&shown.into())));
    }
    let signed = [
        ("reasoning_details", said.reasoning_details),
        ("thinking_blocks", said.thinking_blocks),
        ("extra_content", said.extra_content),
    ];
    carried.extend(signed.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let mut calls = Vec::new();
    for call in said.tool_calls.into_iter().flatten() {
        let extras =
            [("extra_content", call.extra_content), ("provider_specific_fields", call.provider_specific_fields)];
        let extras: json::Object =
            extras.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.value()))).collect();
        carried.push((CALL, RawJson::new(&extras.into())));
        calls.push(tool_call(call.id, call.function.name, call.function.arguments));
    }
    let reply = Reply { calls, carried: Carried(carried), ..new_reply(content, reasoning, stop, stop_reason) };
    Some(match said.refusal.filter(|refusal| !refusal.is_empty()) {
        Some(text) => Reply { text, stop: Stop::Refused, ..reply },
        None => reply,
    })
}

/// The text and the thinking of content in parts, as Mistral gives it.
fn split_parts(parts: &[Value]) -> (String, String) {
    let mut text = String::new();
    let mut thinking = String::new();
    for part in parts {
        match (part["type"].as_str(), &part["thinking"]) {
            (Some("text"), _) => text.extend(part["text"].as_str()),
            (Some("thinking"), Value::Array(inner)) => {
                thinking.extend(inner.iter().filter_map(|it| it["text"].as_str()))
            }
            (Some("thinking"), inner) => thinking.extend(inner.as_str()),
            _ => {}
        }
    }
    (text, thinking)
}

/// The usage that `counts` report. It also tells `reply` how much of its output was counted apart.
pub fn usage(counts: Counts, reply: &mut Reply) -> Result<Usage, Failure> {
    let input = counts.prompt_tokens_details.unwrap_or_default();
    let reasoning = counts.completion_tokens_details.and_then(|details| details.reasoning_tokens);
    // Gemini leaves out a count of 0.
    let is_empty = reply.content.is_empty() && reply.calls.is_empty() && counts.total_tokens.is_some();
    let completion = counts.completion_tokens.or(is_empty.then_some(0)).ok_or_else(lacks_counts)?;
    let sum = counts.prompt_tokens.saturating_add(completion);
    // xAI and Gemini count reasoning in the total alone.
    let Some(apart) = counts.total_tokens.unwrap_or(sum).checked_sub(sum) else {
        return Err(Failure::unreadable("the reply's usage is impossible: the total is less than its parts"));
    };
    reply.uncapped_tokens = apart;
    let value = |raw: Option<RawJson>| raw.map(|raw| raw.value()).unwrap_or_default();
    let upstream = value(counts.cost_details)["upstream_inference_cost"].as_f64();
    // With the user's own key, `cost` is only the router's fee, and says nothing of the bill without the host's part.
    let upstream = if value(counts.is_byok) == true { upstream } else { Some(0.0) };
    let dollars = value(counts.cost).as_f64().zip(upstream).map(|(own, upstream)| own + upstream);
    let written = input.cache_write_tokens.or(input.cache_creation_tokens).unwrap_or(0);
    let for_an_hour = value(input.cache_creation_token_details)["ephemeral_1h_input_tokens"].as_u64();
    let reported_cost = dollars.map(|dollars| (dollars * 1e9).round() as u64);
    Ok(Usage {
        input_tokens: counts.prompt_tokens,
        output_tokens: completion.saturating_add(apart),
        cached_tokens: input.cached_tokens.or(counts.prompt_cache_hit_tokens).unwrap_or(0),
        cache_write_tokens: written,
        hour_cache_write_tokens: for_an_hour.unwrap_or(0).min(written),
        reasoning_tokens: reasoning.unwrap_or(0).max(apart),
        reported_cost_nanos: reported_cost.or(counts.cost_in_usd_ticks.map(|ticks| ticks.div_ceil(10))).unwrap_or(0),
    })
}
