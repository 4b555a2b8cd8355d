//! OpenAI's Chat Completions, as OpenAI, llama.cpp, vLLM, Ollama and OpenRouter speak it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Failed, Offer, Reply, Stop, Tail, error, unreadable};
use crate::{
    event::{Phase, Response, Usage},
    journal::Payload,
    json::{self, RawJson},
    plan::{CapField, Message, Model, ToolCall},
};

/// Goes in the tail, since the report phase overrides it.
const TOOL_CHOICE: &str = "tool_choice";

/// Appends `prefix` as it is, and `value` as a JSON string.
fn put(out: &mut Vec<u8>, prefix: &str, value: &str) {
    out.extend(prefix.bytes());
    json::write(out, value);
}

fn put_raw_field(out: &mut Vec<u8>, name: &str, value: &RawJson) {
    put(out, ",", name);
    out.push(b':');
    out.extend(value.get().bytes());
}

pub fn write_head(out: &mut Vec<u8>, model: &Model, system: &str, tools: &[Offer]) {
    put(out, r#"{"model":"#, &model.model);
    for (name, value) in model.params.iter().filter(|(name, _)| *name != TOOL_CHOICE) {
        put_raw_field(out, name, value);
    }
    for (n, tool) in tools.iter().enumerate() {
        out.extend(if n == 0 { r#","tools":["# } else { "," }.bytes());
        put(out, r#"{"type":"function","function":{"name":"#, tool.name);
        put(out, r#","description":"#, tool.description);
        out.extend([r#","parameters":"#, tool.parameters, "}}"].concat().bytes());
    }
    out.extend((!tools.is_empty()).then_some(b']'));
    out.extend(br#","messages":["#);
    if !system.is_empty() {
        put(out, r#"{"role":"system","content":"#, system);
        out.extend(b"},");
    }
}

pub fn write_messages(out: &mut Vec<u8>, first: bool, messages: &[Message]) {
    for (n, message) in messages.iter().enumerate() {
        out.extend((n > 0 || !first).then_some(b','));
        match message {
            Message::User { content } => put(out, r#"{"role":"user","content":"#, content),
            Message::Tool { id, content } => {
                put(out, r#"{"role":"tool","tool_call_id":"#, id);
                put(out, r#","content":"#, content);
            }
            Message::Assistant { content, calls, carried } => {
                put(out, r#"{"role":"assistant","content":"#, content);
                for (name, value) in carried {
                    put_raw_field(out, name, value);
                }
                for (n, call) in calls.iter().enumerate() {
                    put(out, if n == 0 { r#","tool_calls":[{"id":"# } else { r#",{"id":"# }, &call.id);
                    put(out, r#","type":"function","function":{"name":"#, &call.name);
                    put(out, r#","arguments":"#, &call.arguments);
                    out.extend(b"}}");
                }
                out.extend((!calls.is_empty()).then_some(b']'));
            }
        }
        out.push(b'}');
    }
}

pub fn write_tail(out: &mut Vec<u8>, model: &Model, tail: &Tail) {
    out.push(b']');
    // The tools stay in a report's request, since removing them would void the prompt cache.
    if tail.phase == Phase::Report && tail.has_tools {
        out.extend(br#","tool_choice":"none""#);
    } else if let Some(choice) = model.params.get(TOOL_CHOICE) {
        put_raw_field(out, TOOL_CHOICE, choice);
    }
    if model.send_seed {
        out.extend(format!(r#","seed":{}"#, tail.seed).bytes());
    }
    let field = match model.cap_field {
        CapField::MaxTokens => "max_tokens",
        CapField::MaxCompletionTokens => "max_completion_tokens",
    };
    out.extend(format!(r#","{field}":{}}}"#, tail.cap).bytes());
}

#[derive(Deserialize)]
struct Completion {
    model: Option<String>,
    choices: Option<Vec<Choice>>,
    usage: Option<RawJson>,
    error: Option<RawJson>,
}

#[derive(Deserialize)]
struct Choice {
    message: Option<Said>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Said {
    content: Option<Content>,
    refusal: Option<String>,
    reasoning: Option<String>,
    reasoning_content: Option<String>,
    reasoning_details: Option<RawJson>,
    tool_calls: Option<Vec<Call>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    r#type: String,
    text: Option<String>,
}

#[derive(Deserialize)]
struct Call {
    id: Option<String>,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<RawJson>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

pub fn read(body: &[u8]) -> Result<Reply, Failed> {
    let not_a_completion = || unreadable("the reply is not a chat completion with one choice");
    let completion: Completion = serde_json::from_slice(body).map_err(|_| not_a_completion())?;
    if completion.error.is_some() {
        return Err(error::inside_success(body));
    }
    let [choice] = <[Choice; 1]>::try_from(completion.choices.unwrap_or_default()).map_err(|_| not_a_completion())?;
    let stop = match choice.finish_reason.as_deref() {
        Some("length" | "max_tokens" | "model_length") => Stop::Cut,
        Some("content_filter") => Stop::Refused,
        Some("error" | "abort") => return Err(error::inside_success(b"the generation was aborted")),
        _ => Stop::End,
    };
    let said = choice.message.ok_or_else(not_a_completion)?;
    let content = match said.content {
        None => String::new(),
        Some(Content::Text(text)) => text,
        Some(Content::Parts(parts)) => {
            parts.into_iter().filter(|p| p.r#type == "text").filter_map(|p| p.text).collect()
        }
    };
    let refusal = said.refusal.filter(|refusal| !refusal.is_empty());
    let stop = if refusal.is_some() { Stop::Refused } else { stop };
    let (thought, text) = split_thought(&content);
    let fields = [("reasoning_content", said.reasoning_content), ("reasoning", said.reasoning)];
    let shown: Vec<_> =
        fields.into_iter().filter_map(|(name, text)| Some((name, text.filter(|t| !t.is_empty())?))).collect();
    let carried = shown.iter().map(|(name, text)| (*name, RawJson::new(&text.as_str().into())));
    Ok(Reply {
        model: completion.model,
        text: refusal.unwrap_or_else(|| text.to_owned()),
        reasoning: shown.first().map_or(thought, |(_, text)| text).to_owned(),
        calls: said.tool_calls.into_iter().flatten().map(tool_call).collect(),
        stop,
        usage: usage(completion.usage)?,
        carried: carried.chain(said.reasoning_details.map(|details| ("reasoning_details", details))).collect(),
        content,
    })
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

fn tool_call(call: Call) -> ToolCall {
    // Arguments should be JSON inside a string, but some servers send the object itself.
    let arguments =
        call.function.arguments.map(|raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned()));
    ToolCall {
        id: call.id.unwrap_or_default(),
        name: call.function.name.unwrap_or_default(),
        arguments: arguments.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| "{}".into()),
    }
}

fn usage(raw: Option<RawJson>) -> Result<Usage, Failed> {
    let raw = raw.ok_or_else(|| unreadable("the reply reports no usage"))?;
    let counts: Counts = serde_json::from_str(raw.get())
        .map_err(|_| unreadable("the reply's usage lacks whole numbers of prompt and completion tokens"))?;
    // A larger total means tokens that were billed and that no limit would see.
    if counts.total_tokens.is_some_and(|total| total != counts.prompt_tokens.saturating_add(counts.completion_tokens)) {
        return Err(unreadable("the reply's usage is impossible: the total is not the sum of its parts"));
    }
    let (input, output) =
        (counts.prompt_tokens_details.unwrap_or_default(), counts.completion_tokens_details.unwrap_or_default());
    Ok(Usage {
        input_tokens: counts.prompt_tokens,
        output_tokens: counts.completion_tokens,
        cached_tokens: input.cached_tokens.unwrap_or(0),
        cache_write_tokens: input.cache_write_tokens.unwrap_or(0),
        reasoning_tokens: output.reasoning_tokens.unwrap_or(0),
    })
}

/// Builds a chat completion, for a [`Backend`](crate::backend::Backend) that has no server behind it.
///
/// ```
/// use sealrun::wire::ChatReply;
///
/// let response = ChatReply::text("Let me look.").call("lookup", r#"{"key":"a"}"#).finish(120, 9);
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ChatReply {
    text: String,
    reasoning: Option<String>,
    calls: Vec<Value>,
    stop: Option<Stop>,
}

impl ChatReply {
    /// A reply with this visible text, which may be empty.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds reasoning, which scorers don't see.
    pub fn reasoning(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: Some(reasoning.into()), ..self }
    }

    /// Adds a call. `arguments` is JSON text.
    pub fn call(mut self, name: &str, arguments: &str) -> Self {
        self.calls.push(json!({"type": "function", "function": {"name": name, "arguments": arguments}}));
        self
    }

    /// Says why the generation stopped, if the model was not simply done.
    pub fn stop(self, stop: Stop) -> Self {
        Self { stop: Some(stop), ..self }
    }

    /// The response, with the tokens that it used.
    pub fn finish(self, input_tokens: u64, output_tokens: u64) -> Response {
        let finish_reason = match self.stop {
            Some(Stop::Cut) => "length",
            Some(Stop::Refused) => "content_filter",
            _ if self.calls.is_empty() => "stop",
            _ => "tool_calls",
        };
        let mut message = json!({"role": "assistant", "content": self.text});
        if let Some(reasoning) = self.reasoning {
            message["reasoning"] = reasoning.into();
        }
        if !self.calls.is_empty() {
            message["tool_calls"] = self.calls.into();
        }
        let body = json!({
            "choices": [{"message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": input_tokens, "completion_tokens": output_tokens},
        });
        Response::Http { status: 200, body: Payload::new(json::to_vec(&body)), retry_after_ms: None }
    }
}
