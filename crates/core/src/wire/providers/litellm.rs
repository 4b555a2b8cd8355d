//! A LiteLLM proxy.
//!
//! It passes on its upstream's errors after the name of a class of its own, and maps stop reasons to OpenAI's.

use super::{Dialect, Sign};

pub struct LiteLlm;

impl Dialect for LiteLlm {
    fn address(&self) -> Option<&'static str> {
        Some("http://127.0.0.1:4000/v1")
    }

    fn key_variable(&self) -> Option<&'static str> {
        Some("LITELLM_PROXY_API_KEY")
    }

    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[
            (Sign::Blocked, "budget has been exceeded|invalid proxy server token|invalid model name passed"),
            (Sign::ContextFull, "contextwindowexceedederror"),
            (Sign::Filtered, "contentpolicyviolationerror"),
            (Sign::Unsupported, "unsupportedparamserror"),
        ]
    }
}
