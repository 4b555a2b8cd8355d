//! An outside program as the agent.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Model, Price, Program};
use crate::json::{self, is_default};

/// The only score of a recording.
pub const EXIT_STATUS: &str = "exit_status";

/// A program that makes its own decisions, and reaches models and tools through the proxy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// The program.
    pub program: Program,
    /// After this long it has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    /// The scores that it reports itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metrics: Vec<String>,
    /// The value of each of those, if a limit stopped it before it reported them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_limit: Option<f64>,
    /// It is a recording: the program runs as its user started it, and may ask for any model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recording: bool,
    /// Prices by the providers' names for their models. A study has only embedding models here.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub prices: IndexMap<String, Price>,
    /// The same for requests in Anthropic's API, whose cache has other rates. The key `*` stands for any model.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub anthropic_prices: IndexMap<String, Price>,
    /// The models that play other parts than the agent's, such as a customer's, by the names of those parts.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub roles: IndexMap<String, Model>,
}
