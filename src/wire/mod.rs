//! Each provider's request and reply shapes.
//!
//! A request is written in three parts: a *head* that never changes, the messages, which only
//! grow, and a short *tail* with the cap. Each request thus begins with the one before it, which
//! keeps providers' prompt caches warm, and lets us hash and store only what is new.
//!
//! How a reply is read is part of the rules version. Texts that end up in events are therefore our
//! own or the provider's, and never a library's error message.

mod error;
mod openai_chat;

pub use openai_chat::ChatReply;

use crate::{
    event::{Phase, Usage},
    json::RawJson,
    plan::{Api, Message, Model, ToolCall},
};

/// A tool as the model is told of it.
pub(crate) struct Offer<'a> {
    pub name: &'a str,
    pub description: &'a str,
    /// A JSON Schema.
    pub parameters: &'a str,
}

/// What differs between two requests with the same messages.
pub(crate) struct Tail {
    pub cap: u64,
    pub seed: u64,
    pub phase: Phase,
    pub has_tools: bool,
}

/// What a response means.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Reading {
    /// A generation.
    Reply(Box<Reply>),
    /// Anything else, with its cause.
    Trouble(Trouble, String),
}

/// A response that is not a generation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trouble {
    /// Refused before generation, for now.
    Busy,
    /// Refused before generation until someone mends the key, the credit or the address.
    Blocked,
    /// The request doesn't fit the model's context.
    ContextFull,
    /// The provider's filter declined the request.
    Filtered,
    /// The server will never take this request.
    Rejected,
    /// The server failed, perhaps after generating.
    Lost,
    /// The server claims success, but this is no reply with possible usage.
    Unreadable,
}

/// A generation.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// The model that the provider says answered.
    pub model: Option<String>,
    /// The visible text, without reasoning.
    pub text: String,
    /// The reasoning, where the provider shows it.
    pub reasoning: String,
    /// The calls, in order. An id is empty where the provider gave none.
    pub calls: Vec<ToolCall>,
    /// Why the generation stopped.
    pub stop: Stop,
    /// The reported tokens.
    pub usage: Usage,
    /// The text as it goes back into the conversation.
    pub(crate) content: String,
    /// See [`Message::Assistant`].
    pub(crate) carried: Vec<(&'static str, RawJson)>,
}

/// Why a generation stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The model was done.
    End,
    /// It reached its cap or the end of the context.
    Cut,
    /// The model or a filter declined.
    Refused,
}

/// No real count comes near this, and sums of counts below it can't overflow.
const MAX_TOKENS: u64 = 1 << 32;

/// Appends the start of every request, up to where the messages begin.
pub(crate) fn write_head(out: &mut Vec<u8>, model: &Model, system: &str, tools: &[Offer]) {
    match model.api {
        Api::OpenaiChat => openai_chat::write_head(out, model, system, tools),
    }
}

/// Appends messages. `first` says that `out` doesn't go on from an earlier message.
pub(crate) fn write_messages(out: &mut Vec<u8>, api: Api, first: bool, messages: &[Message]) {
    match api {
        Api::OpenaiChat => openai_chat::write_messages(out, first, messages),
    }
}

/// Appends the end of a request.
pub(crate) fn write_tail(out: &mut Vec<u8>, model: &Model, tail: &Tail) {
    match model.api {
        Api::OpenaiChat => openai_chat::write_tail(out, model, tail),
    }
}

/// Reads a response.
pub fn read(api: Api, status: u16, body: &[u8]) -> Reading {
    let reply = match api {
        _ if status != 200 => Err(error::read(status, body)),
        Api::OpenaiChat => openai_chat::read(body),
    };
    match reply.and_then(|reply| possible(&reply).map(|()| reply)) {
        Ok(reply) => Reading::Reply(Box::new(reply)),
        Err((trouble, cause)) => Reading::Trouble(trouble, cause),
    }
}

/// A [`Trouble`] and its cause.
type Failed = (Trouble, String);

fn unreadable(cause: &str) -> Failed {
    (Trouble::Unreadable, cause.to_owned())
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

#[cfg(test)]
mod tests;
