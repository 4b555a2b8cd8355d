//! Messages, in no provider's shape.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::{RawJson, is_default};

/// One message of a conversation, in no provider's shape.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Message {
    /// The task, or an example of one.
    User {
        /// The text.
        content: String,
    },
    /// A reply.
    Assistant {
        /// The text.
        content: String,
        /// The tools that it calls.
        #[serde(default, skip_serializing_if = "is_default")]
        calls: Vec<ToolCall>,
        /// What the provider wants back untouched, such as its reasoning.
        #[serde(skip)]
        carried: Carried,
    },
    /// The result of a call.
    Tool {
        /// The call's id.
        id: String,
        /// The text.
        content: String,
    },
}

/// A call as the model wrote it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolCall {
    /// Ties the result to the call.
    pub id: String,
    /// The tool.
    pub name: String,
    /// JSON text, which may be broken.
    pub arguments: String,
}

/// The parts of a reply that go back to its provider as they came, in their order. Each has a tag
/// that only that provider's API reads.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Carried(pub(crate) Vec<(&'static str, RawJson)>);
