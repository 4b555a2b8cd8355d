//! What the study's author says that an unknown error or stop reason means.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json;

/// Phrases, each with the meaning of an unknown error or stop reason that contains it. Letter case is ignored.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Meanings(#[serde(deserialize_with = "json::map")] pub IndexMap<String, Meaning>);

/// What an unknown error or stop reason means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Meaning {
    /// The model was done. Only a stop reason can mean this.
    Completed,
    /// The reply was cut off at a limit on its length.
    Truncated,
    /// The model or a filter declined.
    Refused,
    /// The model wrote something unusable.
    InvalidOutput,
    /// The conversation doesn't fit the model's context.
    ContextExhausted,
    /// The server failed, so the request may be sent again.
    Retry,
}

impl Meanings {
    /// The meaning of the first phrase that `cause` contains.
    pub fn of(&self, cause: &str) -> Option<Meaning> {
        let cause = cause.to_ascii_lowercase();
        self.0.iter().find(|(phrase, _)| cause.contains(&phrase.to_ascii_lowercase())).map(|(_, &meaning)| meaning)
    }
}
