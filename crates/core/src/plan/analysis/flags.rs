//! A study's own checks of its transcripts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{json::is_default, words};

words! {
    /// A kind of text in a transcript.
    TranscriptPart {
        /// A system prompt.
        System = "system",
        /// A worked example, or a message that the task gives before its input.
        Example = "example",
        /// The task's input, or what a user says later.
        User = "user",
        /// The agent's reasoning.
        Reasoning = "reasoning",
        /// What the agent says.
        Reply = "reply",
        /// The arguments of a tool call.
        Call = "call",
        /// A tool's result.
        Result = "result",
        /// The final changes to the workspace, as a unified diff.
        Changes = "changes",
        /// What the tests or a scorer have printed.
        Tests = "tests",
        /// The harness's error.
        Error = "error",
    }
}

/// A check that flags each cell whose transcript matches a pattern.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FlagPattern {
    /// A regular expression, in the syntax of the `regex` crate.
    pub pattern: String,
    /// The kinds of text that are searched; by default all.
    #[serde(default, rename = "in", skip_serializing_if = "is_default")]
    pub parts: Vec<TranscriptPart>,
    /// Whether letter case is ignored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_case: bool,
    /// Whether a match makes the cell `flagged`, and so a failure in strict results; by default it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strict: Option<bool>,
}

impl FlagPattern {
    /// Whether a match counts against the cell.
    pub fn is_strict(&self) -> bool {
        self.strict.unwrap_or(true)
    }
}
