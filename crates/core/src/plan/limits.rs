//! What one episode may spend, and what tokens cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::is_default;

/// The limits of one episode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// All generated tokens, reasoning included.
    pub tokens: u64,
    /// The part of `tokens` that is kept for a final report.
    pub report_tokens: u64,
    /// The largest cap of one generation.
    pub per_call_tokens: u64,
    /// Admitted tool calls.
    pub tool_calls: u64,
    /// Admitted calls to verification tools.
    pub verification_runs: Option<u64>,
    /// The first session and each restart.
    pub sessions: u64,
    /// Time spent waiting for replies and tools.
    pub time_ms: Option<u64>,
    /// Settled generations.
    pub model_calls: Option<u64>,
    /// Input tokens, summed over the generations.
    pub input_tokens: Option<u64>,
    /// Cost in nano-dollars.
    pub cost_nanos: Option<u64>,
}

impl Limits {
    /// Stands for no limit on tokens or tool calls.
    pub const UNLIMITED: u64 = (1 << 53) - 1;

    /// No limit at all.
    pub fn none() -> Self {
        Self { report_tokens: 0, tool_calls: Self::UNLIMITED, ..Self::with_tokens(Self::UNLIMITED) }
    }

    /// The defaults that go with this many tokens.
    pub fn with_tokens(tokens: u64) -> Self {
        Self {
            tokens,
            report_tokens: tokens / 16,
            per_call_tokens: tokens,
            tool_calls: 40,
            verification_runs: None,
            sessions: 1,
            time_ms: None,
            model_calls: None,
            input_tokens: None,
            cost_nanos: None,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::with_tokens(16_384)
    }
}

/// A model's prices, in nano-dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Input that the provider had not cached.
    pub input: u64,
    /// Input read from the provider's cache.
    pub cached_input: u64,
    /// Input written to the provider's cache.
    pub cache_write: u64,
    /// Output, reasoning included.
    pub output: u64,
    /// The higher prices of a long request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub long: Option<LongPrice>,
    /// The cost that a reply reports is the bill, even where it is less than these prices give.
    #[serde(default, skip_serializing_if = "is_default")]
    pub as_reported: bool,
}

/// The prices of all tokens of a request that has much input. Those of the cache rise as `input` does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LongPrice {
    /// The most input tokens that a request can have and not be long.
    pub above: u64,
    /// Input that the provider had not cached.
    pub input: u64,
    /// Output, reasoning included.
    pub output: u64,
}

impl Price {
    /// The prices for a request with this much input.
    pub(crate) fn for_input(self, tokens: u64) -> Self {
        let Some(long) = self.long.filter(|long| tokens > long.above) else { return self };
        let raised = |rate: u64| match u128::from(self.input) {
            0 => rate,
            usual => (u128::from(rate) * u128::from(long.input)).div_ceil(usual).try_into().unwrap_or(u64::MAX),
        };
        let cached_input = raised(self.cached_input);
        let cache_write = raised(self.cache_write);
        Self { input: long.input, cached_input, cache_write, output: long.output, long: None, ..self }
    }
}
