//! Anthropic.

use super::{Description, Dialect, Sign, Stop, tokens};
use crate::plan::{Api, Identity};

pub struct Anthropic;

impl Dialect for Anthropic {
    fn address(&self) -> Option<&'static str> {
        Some("https://api.anthropic.com")
    }

    fn domains(&self) -> &'static [&'static str] {
        &["api.anthropic.com"]
    }

    fn key_variable(&self) -> Option<&'static str> {
        Some("ANTHROPIC_API_KEY")
    }

    fn api(&self) -> Api {
        Api::Anthropic
    }

    fn describe(&self, said: &Description, found: &mut Identity) {
        found.learned.max_cap = tokens(&said.entry["max_tokens"]);
    }

    fn stops(&self) -> &'static [(&'static str, Stop)] {
        &[
            ("end_turn", Stop::End),
            ("stop_sequence", Stop::End),
            ("tool_use", Stop::End),
            ("max_tokens", Stop::Cut),
            ("model_context_window_exceeded", Stop::Cut),
            ("refusal", Stop::Refused),
            ("schema_enforcement_failed", Stop::Malformed),
            ("server_timeout", Stop::Interrupted),
            ("pause_turn", Stop::Paused),
            ("compaction", Stop::Paused),
        ]
    }

    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[
            (Sign::Blocked, "credit balance is too low|reached your specified .*usage limits|billing_error"),
            (Sign::Overflow, r"exceed context limit: (?<input>\d+) \+ \d+ > (?<window>\d+)"),
            (Sign::CapTooLarge, r"max_tokens: \d+ > (?<most>\d+)"),
            (Sign::MaybeOverflow, "exceed context limit"),
            (Sign::ContextFull, "prompt is too long"),
            (Sign::Filtered, "blocked by content filtering"),
            (Sign::Busy, "overloaded"),
            (Sign::Unauthorized, "authentication_error|permission_error|not_found_error"),
            (Sign::Failed, r"\b(api_error|timeout_error)\b"),
        ]
    }
}
