//! Writing a request.
//!
//! A request has three parts: a *head* that never changes, the messages, which only grow, and a short *tail* with
//! the cap and whatever else may have to be fitted to the server. Each request thus begins with the one before it,
//! which keeps providers' prompt caches warm, and lets us hash and store only what is new.

use std::collections::HashSet;

use super::{
    anthropic,
    body::{List, put, put_field},
    openai_chat, openai_responses, providers,
};
use crate::{
    event::Phase,
    plan::{Api, CapField, Learned, Message, Model},
};

/// Goes in the tail, since the report phase overrides it.
const TOOL_CHOICE: &str = "tool_choice";
/// The longest name of a tool that every provider takes.
const MAX_NAME_CHARS: usize = 64;

/// A tool as the model is told of it.
pub struct Offer<'a> {
    pub name: &'a str,
    pub description: &'a str,
    /// A JSON Schema.
    pub parameters: &'a str,
}

/// What differs between two requests with the same messages.
pub struct Tail<'a> {
    pub cap: u64,
    pub seed: u64,
    pub phase: Phase,
    pub has_tools: bool,
    pub learned: &'a Learned,
}

/// Appends the start of every request, up to where the messages begin.
pub fn write_head(out: &mut Vec<u8>, model: &Model, system: &str, tools: &[Offer]) {
    put(out, r#"{"model":"#, &model.model);
    for (name, value) in model.params.iter().filter(|(name, _)| *name != TOOL_CHOICE) {
        put_field(out, name, value.get());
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
    for field in adjustable_fields(model, tail.learned) {
        match field {
            "stream" => put_field(out, field, "true"),
            "stream_options" => put_field(out, field, r#"{"include_usage":true}"#),
            "transforms" => put_field(out, field, "[]"),
            "seed" | "random_seed" => put_field(out, field, &tail.seed.to_string()),
            _ => put_field(out, field, &tail.cap.to_string()),
        }
    }
    out.push(b'}');
}

/// The fields that we add to a request, and can drop or rename if the server refuses them. The cap is the last.
pub fn adjustable_fields(model: &Model, learned: &Learned) -> impl Iterator<Item = &'static str> + use<> {
    let dialect = providers::of(model, learned);
    let is_chat = model.api == Api::OpenaiChat;
    let streams = model.stream && learned.takes("stream");
    let asks_for_usage = streams && is_chat && dialect.must_ask_for_stream_usage() && learned.takes("stream_options");
    let keeps_whole = is_chat
        && dialect.shortens_by_default()
        && learned.takes("transforms")
        && !model.params.contains_key("transforms");
    let fields = [
        streams.then_some("stream"),
        asks_for_usage.then_some("stream_options"),
        keeps_whole.then_some("transforms"),
        seed_field(model, learned),
        Some(cap_field(model.api, model, learned)),
    ];
    fields.into_iter().flatten()
}

impl Learned {
    /// Learns that the server doesn't take a field of ours, and tells whether a request can do without it.
    pub fn refuse_field(&mut self, field: &str, cause: &str) -> bool {
        let is_cap = |name: &str| name.starts_with("max_");
        if !self.takes(field) || is_cap(field) && self.refused_fields.iter().any(|refused| is_cap(refused)) {
            return false;
        }
        self.refused_fields.push(field.to_owned());
        if field == "seed" {
            self.provider = self.provider.or_else(|| providers::refusing_with(cause));
        }
        true
    }
}

/// The field that carries the cell's seed, if any does.
pub fn seed_field(model: &Model, learned: &Learned) -> Option<&'static str> {
    let field = providers::of(model, learned).seed_field()?;
    (model.send_seed && learned.takes(field)).then_some(field)
}

/// The field that carries the cap of a request in this API.
pub fn cap_field(api: Api, model: &Model, learned: &Learned) -> &'static str {
    let (preferred, other) = match (api, model.cap_field) {
        (Api::OpenaiResponses, _) => return "max_output_tokens",
        (Api::Anthropic, _) => return "max_tokens",
        (Api::OpenaiChat, CapField::MaxTokens) => ("max_tokens", "max_completion_tokens"),
        (Api::OpenaiChat, CapField::MaxCompletionTokens) => ("max_completion_tokens", "max_tokens"),
    };
    if learned.takes(preferred) { preferred } else { other }
}

/// For each tool's name, one that every provider takes. MCP allows more, such as `notes.read`.
pub fn offered_names(names: &[&str]) -> Vec<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let is_plain = |name: &str| name.len() <= MAX_NAME_CHARS && name.chars().all(is_allowed);
    let mut taken: HashSet<String> = names.iter().filter(|name| is_plain(name)).map(|&name| name.into()).collect();
    let mut rename = |name: &str| {
        // Room is left for a number that tells two alike names apart.
        let stem: String = name.chars().take(MAX_NAME_CHARS - 6).map(|c| if is_allowed(c) { c } else { '_' }).collect();
        let numbered = (2..).map(|n| format!("{stem}_{n}"));
        let free = std::iter::once(stem.clone()).chain(numbered).find(|name| taken.insert(name.clone()));
        free.expect("there are more numbers than names")
    };
    names.iter().map(|&name| if is_plain(name) { name.to_owned() } else { rename(name) }).collect()
}
