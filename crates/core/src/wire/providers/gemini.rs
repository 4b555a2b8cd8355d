//! Google's Gemini, through its OpenAI-compatible API.
//!
//! It counts reasoning only in `total_tokens`, and wants each call's thought signature back. `openai_chat` does both.

use super::{Dialect, Sign, Stop};

pub struct Gemini;

impl Dialect for Gemini {
    fn address(&self) -> Option<&'static str> {
        Some("https://generativelanguage.googleapis.com/v1beta/openai")
    }

    fn domains(&self) -> &'static [&'static str] {
        &["generativelanguage.googleapis.com"]
    }

    fn key_variable(&self) -> Option<&'static str> {
        Some("GEMINI_API_KEY")
    }

    fn seed_field(&self) -> Option<&'static str> {
        None
    }

    fn refuses_fields_with(&self) -> Option<&'static str> {
        Some("Cannot find field")
    }

    fn stops(&self) -> &'static [(&'static str, Stop)] {
        &[
            ("safety", Stop::Refused),
            ("recitation", Stop::Refused),
            ("blocklist", Stop::Refused),
            ("prohibited_content", Stop::Refused),
            ("spii", Stop::Refused),
            ("function_call_filter", Stop::Malformed),
            ("malformed_function_call", Stop::Malformed),
            ("malformed_response", Stop::Malformed),
            ("unexpected_tool_call", Stop::Malformed),
            ("too_many_tool_calls", Stop::Malformed),
        ]
    }

    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[
            (Sign::Blocked, "api key not valid|api key expired|prepayment credits are depleted"),
            (Sign::CapTooLarge, "maxoutputtokens value of .* supported range"),
            (Sign::ContextFull, "input token count.* exceeds the maximum"),
            (Sign::Unsupported, "unknown name .* cannot find field"),
            (Sign::Busy, r"resource_exhausted|\bunavailable\b"),
            (Sign::Failed, r"\b(internal|deadline_exceeded)\b"),
        ]
    }
}
