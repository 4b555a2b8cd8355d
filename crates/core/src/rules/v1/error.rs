//! Error responses, whose shapes differ little between providers.

use serde_json::Value;

use super::parts::Failed;
use crate::{json, text, wire::Trouble};

/// Lowercase phrases of a request that is too long, from llama.cpp, OpenAI, vLLM and Anthropic.
const CONTEXT_FULL: [&str; 7] = [
    "exceed_context_size_error",
    "context_length_exceeded",
    "maximum context length",
    "maximum model length",
    "exceeds the context window",
    "exceed context limit",
    "prompt is too long",
];
const NO_CREDIT: [&str; 2] = ["insufficient_quota", "credit balance is too low"];
const FILTERED: [&str; 2] = ["content_filter", "content_policy_violation"];

pub fn read(status: u16, body: &[u8]) -> Failed {
    let said = Said::of(body);
    let trouble = match status {
        400..=499 if said.any(&NO_CREDIT) => Trouble::Blocked,
        429 | 503 | 529 => Trouble::Busy,
        300..=399 | 401..=405 | 407 => Trouble::Blocked,
        400 | 413 | 422 if said.any(&CONTEXT_FULL) => Trouble::ContextFull,
        400 if said.any(&FILTERED) => Trouble::Filtered,
        408 | 409 => Trouble::Lost,
        400..=499 => Trouble::Rejected,
        _ => Trouble::Lost,
    };
    (trouble, format!("HTTP {status}{}", said.quote()))
}

/// An error inside a 200 body. Generation may have begun, so its fate is unknown.
pub fn inside_success(body: &[u8]) -> Failed {
    (Trouble::Lost, format!("the reply is an error{}", Said::of(body).quote()))
}

/// What an error body says.
struct Said {
    message: String,
    /// The message, the type and the code, in lowercase.
    words: String,
}

impl Said {
    fn of(body: &[u8]) -> Self {
        let tree = json::parse(body).unwrap_or_default();
        let error = tree.get("error").unwrap_or(&tree);
        let field = |name| error.get(name).and_then(Value::as_str);
        let raw = String::from_utf8_lossy(&body[..body.len().min(4096)]);
        let message = field("message").or(error.as_str()).unwrap_or(&raw).trim().to_owned();
        let words = [&message, field("type").unwrap_or(""), field("code").unwrap_or("")].join(" ");
        Self { words: words.to_ascii_lowercase(), message }
    }

    fn any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }

    fn quote(&self) -> String {
        if self.message.is_empty() { String::new() } else { format!(": {}", text::shorten(&self.message, 300)) }
    }
}
