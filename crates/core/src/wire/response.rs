//! Reading a response: the steps that are the same in every API.

use super::{
    Failure, Reader, Reading, Reply, Stop, Trouble, anthropic, blame, complaint::Complaint, openai_chat,
    openai_responses, stream,
};
use crate::{
    event::Usage,
    json::RawJson,
    plan::{Api, ToolCall},
};

/// No real count comes near this, and sums of counts below it can't overflow.
pub(super) const MAX_TOKENS: u64 = 1 << 32;

/// A reply as its API's parser leaves it.
pub(super) struct Parsed {
    /// Without its usage.
    pub reply: Reply,
    pub usage: Result<Usage, Failure>,
}

/// Reads a response, streamed or not.
pub fn read(reader: Reader, status: u16, body: &[u8]) -> Reading {
    let parsed =
        if status == 200 { parse(reader, body) } else { Err(blame::error(&Complaint::of_status(status, body))) };
    let reading = match parsed.and_then(with_usage) {
        Ok(reply) => Reading::Reply(Box::new(reply)),
        Err(failure) => Reading::Trouble(failure),
    };
    match reader.meanings {
        Some(meanings) => blame::declared(reading, meanings),
        None => reading,
    }
}

fn parse(reader: Reader, body: &[u8]) -> Result<Parsed, Failure> {
    let body = stream::assemble(reader, body)?;
    let parsed = match reader.api {
        Api::OpenaiChat => openai_chat::read(&body),
        Api::OpenaiResponses => openai_responses::read(&body),
        Api::Anthropic => anthropic::read(&body),
    };
    parsed.ok_or_else(|| match Complaint::inside_success(&body) {
        Some(complaint) => blame::error(&complaint),
        None => Failure::unreadable(match reader.api {
            Api::OpenaiChat => "the reply is not a chat completion with one choice",
            Api::OpenaiResponses => "the reply is not a response with output",
            Api::Anthropic => "the reply is not a message with content",
        }),
    })
}

/// A reply counts only with usage that can be true. Its stop reason stands even without that.
fn with_usage(Parsed { reply, usage }: Parsed) -> Result<Reply, Failure> {
    match usage.and_then(|usage| possible(&reply, usage)) {
        Ok(usage) => Ok(Reply { usage, ..reply }),
        Err(failure) => Err(blame::stop_without_usage(&reply).unwrap_or(failure)),
    }
}

fn possible(reply: &Reply, usage: Usage) -> Result<Usage, Failure> {
    let has_output = !(reply.content.is_empty() && reply.reasoning.is_empty() && reply.calls.is_empty());
    if usage.input_tokens == 0 && usage.output_tokens == 0 && !has_output && reply.stop == Stop::End {
        // Gateways answer so when their upstream has failed.
        return Err(Failure::new(Trouble::Lost, "the reply is empty, and no model has read the request"));
    }
    let cause = if usage.input_tokens.max(usage.output_tokens) > MAX_TOKENS {
        "a count above 2^32"
    } else if usage.cached_tokens.saturating_add(usage.cache_write_tokens) > usage.input_tokens {
        "more cached tokens than input tokens"
    } else if usage.reasoning_tokens > usage.output_tokens {
        "more reasoning tokens than output tokens"
    } else if has_output && usage.output_tokens == 0 {
        "no output tokens for a reply that isn't empty"
    } else {
        return Ok(usage);
    };
    Err(Failure::unreadable(&format!("the reply's usage is impossible: {cause}")))
}

/// A reply with this content and this stop reason. Its reasoning may be given apart, or be inside the content.
pub(super) fn new_reply(content: String, reasoning: String, stop: Stop, stop_reason: String) -> Reply {
    let (thought, text) = split_thought(&content);
    let text = text.to_owned();
    let reasoning = if reasoning.is_empty() { thought.to_owned() } else { reasoning };
    Reply { text, reasoning, content, stop_reason, ..Reply::empty(stop, Usage::default()) }
}

/// Splits off the reasoning that a server without a reasoning parser leaves in the text.
fn split_thought(content: &str) -> (&str, &str) {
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
