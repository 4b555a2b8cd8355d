//! The events of a tool call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    journal::{Digest, Payload},
    json::is_default,
};

/// A tool is about to run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolAdmitted {
    /// The call's number.
    pub call: u64,
    /// Which try.
    pub r#try: u64,
    /// The tool.
    pub name: String,
    /// A JSON object, as the model wrote it.
    pub arguments: Payload,
}

words! {
    /// Why a call did not run.
    Denial {
        /// No tool call was left.
        ToolCalls = "tool_calls",
        /// No verification run was left.
        VerificationRuns = "verification_runs",
        /// No session was left.
        Sessions = "sessions",
        /// No such tool was offered.
        UnknownTool = "unknown_tool",
        /// The arguments are not one JSON object with distinct keys.
        BrokenArguments = "broken_arguments",
        /// The reply was cut at its cap.
        Cut = "cut",
        /// No tool may be called in the report phase.
        ReportPhase = "report_phase",
        /// The session or the episode ended before the call's turn came.
        Abandoned = "abandoned",
    }
}

/// A call that the model wrote will not run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolDenied {
    /// The call's number.
    pub call: u64,
    /// The tool, shortened if need be.
    pub name: String,
    /// Why.
    pub reason: Denial,
    /// It costs a tool call all the same.
    pub charged: bool,
}

words! {
    /// How a tool's call ended.
    ToolEnd {
        /// With a result.
        Ok = "ok",
        /// With the tool's own error, which the model sees.
        Error = "error",
        /// At the tool's timeout, which the model sees.
        Timeout = "timeout",
        /// At a bound of the sandbox, which the model sees.
        Limit = "limit",
        /// At the episode's deadline; the tool is known to have stopped.
        Cancelled = "cancelled",
        /// At the episode's deadline; the tool may still be running.
        CancelledUnconfirmed = "cancelled_unconfirmed",
        /// The tool could not be run. This fails the episode.
        Broken = "broken",
        /// The run itself died while it waited.
        Crashed = "crashed",
    }
}

impl ToolEnd {
    /// Whether the tool ran and gave the model an error.
    pub fn is_error(self) -> bool {
        matches!(self, Self::Error | Self::Timeout | Self::Limit)
    }
}

/// What a tool gave.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolResult {
    /// How the call ended.
    pub end: ToolEnd,
    /// The output, up to the tool's limit.
    pub output: Payload,
    /// How many further bytes there were.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cut_bytes: u64,
    /// A secret in the output was masked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
    /// How often an MCP server asked for a generation meanwhile, and was refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refused_generations: u64,
}

impl ToolResult {
    /// A whole output without secrets.
    pub fn new(end: ToolEnd, output: impl Into<Vec<u8>>) -> Self {
        Self { end, output: Payload::new(output.into()), cut_bytes: 0, masked: false, refused_generations: 0 }
    }
}

/// A try at a tool call is over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolFinished {
    /// The call's number.
    pub call: u64,
    /// Which try.
    pub r#try: u64,
    /// The episode's clock.
    pub elapsed_ms: u64,
    /// What the tool gave.
    pub result: ToolResult,
    /// The hash of the workspace and its `/tmp` after it, if they could be rebuilt by running the calls again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Option<Digest>,
}
