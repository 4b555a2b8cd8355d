//! xAI.
//!
//! It counts reasoning only in `total_tokens`, and its cap may not bind that. It reports what a call costs.

use super::{Dialect, Sign};

pub struct Xai;

impl Dialect for Xai {
    fn address(&self) -> Option<&'static str> {
        Some("https://api.x.ai/v1")
    }

    fn domains(&self) -> &'static [&'static str] {
        &["api.x.ai"]
    }

    fn key_variable(&self) -> Option<&'static str> {
        Some("XAI_API_KEY")
    }

    fn reports_cost(&self) -> bool {
        true
    }

    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[
            (Sign::Blocked, "used all available credits"),
            (Sign::ContextFull, "input_too_large|maximum prompt length is"),
            (Sign::Filtered, "safety_check|can't help with that request"),
            (Sign::Unsupported, "argument not supported|does not support parameter"),
        ]
    }
}
