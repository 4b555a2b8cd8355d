//! Each provider's request and reply shapes.
//!
//! A request is written in three parts: a *head* that never changes, the messages, which only
//! grow, and a short *tail* with the cap. Each request thus begins with the one before it, which
//! keeps providers' prompt caches warm, and lets us hash and store only what is new.
//!
//! How a reply is read is part of the rules version. Texts that end up in events are therefore our
//! own or the provider's, and never a library's error message.

mod anthropic;
mod builder;
mod error;
pub(crate) mod foreign;
mod openai_chat;
mod openai_responses;
mod stream;

pub use builder::ChatReply;
pub(crate) use stream::assemble;

use crate::{
    event::{Phase, Usage},
    json::{self, RawJson},
    plan::{Api, CapField, Carried, Message, Model, ToolCall},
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
    pub(crate) carried: Carried,
    /// How many token ids it has for the input and for the output, if it has both.
    pub(crate) receipt: Option<(u64, u64)>,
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

/// Goes in the tail, since the report phase overrides it.
const TOOL_CHOICE: &str = "tool_choice";

/// Appends the start of every request, up to where the messages begin.
pub(crate) fn write_head(out: &mut Vec<u8>, model: &Model, system: &str, tools: &[Offer]) {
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
pub(crate) fn write_messages(out: &mut Vec<u8>, api: Api, first: bool, messages: &[Message]) {
    let mut list = List { out, first };
    match api {
        Api::OpenaiChat => openai_chat::write_messages(&mut list, messages),
        Api::OpenaiResponses => openai_responses::write_messages(&mut list, messages),
        Api::Anthropic => anthropic::write_messages(&mut list, messages),
    }
}

/// Appends the end of a request.
pub(crate) fn write_tail(out: &mut Vec<u8>, model: &Model, tail: &Tail) {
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

/// Appends `prefix` as it is, and `value` as a JSON string.
fn put(out: &mut Vec<u8>, prefix: &str, value: &str) {
    out.extend(prefix.bytes());
    json::write(out, value);
}

/// Appends a further field to an object. `value` is JSON text.
fn put_field(out: &mut Vec<u8>, name: &str, value: &str) {
    put(out, ",", name);
    out.push(b':');
    out.extend(value.bytes());
}

/// A JSON array that is being written.
struct List<'a> {
    out: &'a mut Vec<u8>,
    first: bool,
}

impl List<'_> {
    /// Where to write the next item.
    fn item(&mut self) -> &mut Vec<u8> {
        self.out.extend((!std::mem::take(&mut self.first)).then_some(b','));
        self.out
    }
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
        Err((trouble, cause)) => Reading::Trouble(trouble, cause),
    }
}

/// Splits off the reasoning that a server without a reasoning parser leaves in the text. The
/// opening tag is missing where the chat template writes it.
fn split_thought(content: &str) -> (&str, &str) {
    let opened = content.trim_start().strip_prefix("<think>");
    match opened.unwrap_or(content).split_once("</think>") {
        Some((thought, text)) if opened.is_some() || !thought.contains("<think>") => {
            (thought.trim(), text.trim_start())
        }
        _ => opened.map_or(("", content), |thought| (thought.trim(), "")),
    }
}

impl Reply {
    /// A reply with this content, whose reasoning may be given apart or be inside it.
    fn new(model: Option<String>, content: String, reasoning: String, stop: Stop, usage: Usage) -> Self {
        let (thought, text) = split_thought(&content);
        let (text, reasoning) = (text.to_owned(), if reasoning.is_empty() { thought.to_owned() } else { reasoning });
        Self {
            model,
            text,
            reasoning,
            calls: Vec::new(),
            stop,
            usage,
            content,
            carried: Carried::default(),
            receipt: None,
        }
    }
}

/// Arguments come as JSON inside a string, or as the object itself.
fn tool_call(id: Option<String>, name: Option<String>, arguments: Option<RawJson>) -> ToolCall {
    let arguments = arguments.map(|raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned()));
    ToolCall {
        id: id.unwrap_or_default(),
        name: name.unwrap_or_default(),
        arguments: arguments.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| "{}".into()),
    }
}

/// Reads the `usage` of a reply.
fn counts<T: serde::de::DeserializeOwned>(raw: Option<RawJson>) -> Result<T, Failed> {
    let raw = raw.ok_or_else(|| unreadable("the reply reports no usage"))?;
    serde_json::from_str(raw.get())
        .map_err(|_| unreadable("the reply's usage lacks whole numbers of input and output tokens"))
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
