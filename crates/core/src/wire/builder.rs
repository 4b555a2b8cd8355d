//! Replies that no server sent.

use serde_json::{Value, json};

use super::Stop;
use crate::{event::Response, json};

/// Builds a chat completion, for a `Backend` that has no server behind it.
///
/// ```
/// # use sealrun_core::wire::ChatReply;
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
            Some(Stop::Malformed) => "malformed_function_call",
            Some(Stop::ContextFull) => "context_length_exceeded",
            Some(Stop::Interrupted) => "abort",
            Some(Stop::Paused) => "pause_turn",
            Some(Stop::Unknown) => "unknown",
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
        Response::http(200, json::to_vec(&body))
    }
}
