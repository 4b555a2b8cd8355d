//! OpenRouter.
//!
//! It passes each request to one of several hosts, and names that in the reply. It reports what a call costs.

use super::{Description, Dialect, Sign, tokens};
use crate::plan::Identity;

pub struct OpenRouter;

impl Dialect for OpenRouter {
    fn address(&self) -> Option<&'static str> {
        Some("https://openrouter.ai/api/v1")
    }

    fn domains(&self) -> &'static [&'static str] {
        &["openrouter.ai"]
    }

    fn key_variable(&self) -> Option<&'static str> {
        Some("OPENROUTER_API_KEY")
    }

    fn shortens_by_default(&self) -> bool {
        true
    }

    fn describe(&self, said: &Description, found: &mut Identity) {
        found.learned.max_cap = tokens(&said.entry["top_provider"]["max_completion_tokens"]);
    }

    fn reports_cost(&self) -> bool {
        true
    }

    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[
            (
                Sign::Overflow,
                r"context length is (?<window>\d+) .*about (?<total>\d+) tokens \(.*\D(?<cap>\d+) in the output",
            ),
            (Sign::Filtered, "requires moderation|input was flagged"),
        ]
    }
}
