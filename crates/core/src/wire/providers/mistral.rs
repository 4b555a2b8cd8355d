//! Mistral.
//!
//! Its content is a list of parts while the model thinks, and the thinking goes back in that shape.

use super::{Description, Dialect, Sign, Stop, tokens};
use crate::plan::Identity;

pub struct Mistral;

impl Dialect for Mistral {
    fn address(&self) -> Option<&'static str> {
        Some("https://api.mistral.ai/v1")
    }

    fn domains(&self) -> &'static [&'static str] {
        &["api.mistral.ai", "codestral.mistral.ai"]
    }

    fn key_variable(&self) -> Option<&'static str> {
        Some("MISTRAL_API_KEY")
    }

    fn seed_field(&self) -> Option<&'static str> {
        Some("random_seed")
    }

    fn must_ask_for_stream_usage(&self) -> bool {
        false
    }

    fn refuses_fields_with(&self) -> Option<&'static str> {
        Some("extra_forbidden")
    }

    fn owner(&self) -> Option<&'static str> {
        Some("mistralai")
    }

    fn describe(&self, said: &Description, found: &mut Identity) {
        found.learned.window = tokens(&said.entry["max_context_length"]);
    }

    fn stops(&self) -> &'static [(&'static str, Stop)] {
        &[("model_length", Stop::Cut), ("error", Stop::Interrupted)]
    }

    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[
            (Sign::ContextFull, "too large for model with|input too large"),
            (Sign::Unsupported, "extra_forbidden|extra inputs are not permitted"),
            (Sign::Busy, "capacity_exceeded"),
        ]
    }
}
