//! Together.

use super::{Dialect, Sign, Stop};

pub struct Together;

impl Dialect for Together {
    fn address(&self) -> Option<&'static str> {
        Some("https://api.together.ai/v1")
    }

    fn domains(&self) -> &'static [&'static str] {
        &["api.together.ai", "api.together.xyz"]
    }

    fn key_variable(&self) -> Option<&'static str> {
        Some("TOGETHER_API_KEY")
    }

    fn stops(&self) -> &'static [(&'static str, Stop)] {
        &[("eos", Stop::End)]
    }

    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[
            (Sign::Overflow, r"`max_new_tokens` must be <= (?<window>\d+)(\. given: (?<input>\d+))?"),
            (Sign::Overflow, r"count \((?<input>\d+)\) plus the requested output.*length \((?<window>\d+)"),
            (Sign::ContextFull, r"`inputs` must have less than \d+ tokens"),
        ]
    }
}
