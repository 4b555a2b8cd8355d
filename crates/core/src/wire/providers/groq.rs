//! Groq.
//!
//! It checks the model's tool calls itself, and answers a malformed one with an error.

use super::{Description, Dialect, Sign, tokens};
use crate::plan::Identity;

pub struct Groq;

impl Dialect for Groq {
    fn address(&self) -> Option<&'static str> {
        Some("https://api.groq.com/openai/v1")
    }

    fn domains(&self) -> &'static [&'static str] {
        &["api.groq.com"]
    }

    fn key_variable(&self) -> Option<&'static str> {
        Some("GROQ_API_KEY")
    }

    fn describe(&self, said: &Description, found: &mut Identity) {
        found.learned.window = tokens(&said.entry["context_window"]);
        found.learned.max_cap = tokens(&said.entry["max_completion_tokens"]);
    }

    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[
            (Sign::Malformed, "tool_use_failed|output_parse_failed|json_validate_failed"),
            (Sign::Blocked, "blocked_api_access"),
            (Sign::CapTooLarge, r"max_\w*tokens`? must be less than or equal to `?(?<most>\d+)"),
            (Sign::MaybeOverflow, "reduce the length of the messages or completion"),
            (Sign::Unsupported, r"property '\w+' is unsupported"),
        ]
    }
}
