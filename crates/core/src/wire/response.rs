//! Reading a response: the steps that are the same in every API.

use super::{
    Failure, Reader, Reading, Reply, Stop, Trouble, anthropic, blame, complaint::Complaint, openai_chat,
    openai_responses, parsed::Parsed, stream,
};
use crate::{event::Usage, plan::Api};

/// No real count comes near this, and sums of counts below it can't overflow.
pub(super) const MAX_TOKENS: u64 = 1 << 32;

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
