//! Requests and responses, in all three APIs.

use super::{
    anthropic, error, openai_chat, openai_responses,
    parts::{Failed, List, put, put_field, unreadable},
    stream::assemble,
};
use crate::{
    event::Phase,
    plan::{Api, CapField, Message, Model},
    wire::{Failure, Offer, Reading, Reply, Tail, Trouble},
};

/// No real count comes near this, and sums of counts below it can't overflow.
const MAX_TOKENS: u64 = 1 << 32;

/// Goes in the tail, since the report phase overrides it.
const TOOL_CHOICE: &str = "tool_choice";

/// Appends the start of every request, up to where the messages begin.
pub fn write_head(out: &mut Vec<u8>, model: &Model, system: &str, tools: &[Offer]) {
    put(out, r#"{"model":"#, &model.model);
    for (name, value) in model.params.iter().filter(|(name, _)| *name != TOOL_CHOICE) {
        put_field(out, name, value.get());
    }
    if model.stream {
        put_field(out, "stream", "true");
    }
    let (before_name, before_schema, end) = match model.api {
        Api::OpenaiChat => (r#"{"type":"function","function":{"name":"#, r#","parameters":"#, "}}"),
        // Strict is this API's default, and refuses most schemas.
        Api::OpenaiResponses => (r#"{"type":"function","strict":false,"name":"#, r#","parameters":"#, "}"),
        Api::Anthropic => (r#"{"name":"#, r#","input_schema":"#, "}"),
    };
    for (n, tool) in tools.iter().enumerate() {
        out.extend(if n == 0 { r#","tools":["# } else { "," }.bytes());
        put(out, before_name, tool.name);
        put(out, r#","description":"#, tool.description);
        out.extend([before_schema, tool.parameters, end].concat().bytes());
    }
    out.extend((!tools.is_empty()).then_some(b']'));
    match model.api {
        Api::OpenaiChat => openai_chat::open_messages(out, model, system),
        Api::OpenaiResponses => openai_responses::open_messages(out, model, system),
        Api::Anthropic => anthropic::open_messages(out, model, system),
    }
}

/// Appends messages. `first` says that `out` doesn't go on from an earlier message. The results of
/// one reply's calls must be given together.
pub fn write_messages(out: &mut Vec<u8>, api: Api, first: bool, messages: &[Message]) {
    let mut list = List { out, first };
    match api {
        Api::OpenaiChat => openai_chat::write_messages(&mut list, messages),
        Api::OpenaiResponses => openai_responses::write_messages(&mut list, messages),
        Api::Anthropic => anthropic::write_messages(&mut list, messages),
    }
}

/// Appends the end of a request.
pub fn write_tail(out: &mut Vec<u8>, model: &Model, tail: &Tail) {
    out.push(b']');
    // The tools stay in a report's request, since removing them would void the prompt cache.
    if tail.phase == Phase::Report && tail.has_tools {
        put_field(out, TOOL_CHOICE, if model.api == Api::Anthropic { r#"{"type":"none"}"# } else { r#""none""# });
    } else if let Some(choice) = model.params.get(TOOL_CHOICE).filter(|_| tail.has_tools) {
        put_field(out, TOOL_CHOICE, choice.get());
    }
    if model.send_seed {
        put_field(out, "seed", &tail.seed.to_string());
    }
    let cap = match (model.api, model.cap_field) {
        (Api::OpenaiResponses, _) => "max_output_tokens",
        (Api::OpenaiChat, CapField::MaxCompletionTokens) => "max_completion_tokens",
        _ => "max_tokens",
    };
    put_field(out, cap, &tail.cap.to_string());
    out.push(b'}');
}

/// Reads a response, streamed or not.
pub fn read(api: Api, status: u16, body: &[u8]) -> Reading {
    let reply = if status == 200 { assemble(api, body) } else { Err(error::read(status, body)) };
    let reply = reply.and_then(|body| match api {
        Api::OpenaiChat => openai_chat::read(&body),
        Api::OpenaiResponses => openai_responses::read(&body),
        Api::Anthropic => anthropic::read(&body),
    });
    match reply.and_then(|reply| possible(&reply).map(|()| reply)) {
        Ok(reply) => Reading::Reply(Box::new(reply)),
        Err((trouble, cause)) => {
            let may_be_billed = matches!(trouble, Trouble::Lost | Trouble::Unreadable);
            Reading::Trouble(Failure { trouble, cause, may_be_billed })
        }
    }
}

fn possible(reply: &Reply) -> Result<(), Failed> {
    let usage = &reply.usage;
    let said = !(reply.content.is_empty() && reply.reasoning.is_empty() && reply.calls.is_empty());
    let cause = if usage.input_tokens.max(usage.output_tokens) > MAX_TOKENS {
        "a count above 2^32"
    } else if usage.cached_tokens.saturating_add(usage.cache_write_tokens) > usage.input_tokens {
        "more cached tokens than input tokens"
    } else if usage.reasoning_tokens > usage.output_tokens {
        "more reasoning tokens than output tokens"
    } else if said && usage.output_tokens == 0 {
        "no output tokens for a reply that isn't empty"
    } else {
        return Ok(());
    };
    Err(unreadable(&format!("the reply's usage is impossible: {cause}")))
}
