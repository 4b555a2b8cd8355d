//! SGLang.

use super::{Dialect, Sign, Stop};

pub struct Sglang;

impl Dialect for Sglang {
    fn address(&self) -> Option<&'static str> {
        Some("http://127.0.0.1:30000/v1")
    }

    fn owner(&self) -> Option<&'static str> {
        Some("sglang")
    }

    fn stops(&self) -> &'static [(&'static str, Stop)] {
        &[("server_interrupted", Stop::Interrupted)]
    }

    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[
            (Sign::Overflow, r"context length (is|of) (?<window>\d+) .*\D(?<input>\d+) tokens from the input messages"),
            (Sign::ContextFull, "longer than the model's context length|exceeds the maximum allowed length"),
            (Sign::Busy, "request queue is full"),
        ]
    }
}
