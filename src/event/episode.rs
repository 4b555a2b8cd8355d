//! The events of an episode's journal.
//!
//! Generations and tool calls are numbered together by `call`, from 1. A call that is repeated
//! keeps its number and counts its tries from 1.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Limit, Origin, Phase, Reservation, Status, Totals, Usage};
use crate::{
    journal::{Digest, Payload, PublicKey, RunId},
    json::{self, is_default},
    plan::Cell,
};

vocabulary! {
    /// An event in an episode's journal.
    Event {
        "episode_started" => EpisodeStarted,
        "generation_started" => GenerationStarted,
        "generation_finished" => GenerationFinished,
        "tool_admitted" => ToolAdmitted,
        "tool_denied" => ToolDenied,
        "tool_finished" => ToolFinished,
        "session_reset" => SessionReset,
        "report_started" => ReportStarted,
        "outcome" => Outcome,
        "scored" => Scored,
        "scoring_failed" => ScoringFailed,
        "episode_ended" => EpisodeEnded,
    }
}

impl Event {
    /// The part of the event that may be stored as a blob.
    pub(crate) fn payload_mut(&mut self) -> Option<&mut Payload> {
        match self {
            Self::GenerationStarted(event) => Some(&mut event.request.append),
            Self::GenerationFinished(GenerationFinished { response: Response::Http { body, .. }, .. }) => Some(body),
            Self::ToolAdmitted(event) => Some(&mut event.arguments),
            Self::ToolFinished(event) => Some(&mut event.result.output),
            Self::Outcome(event) => Some(&mut event.answer),
            _ => None,
        }
    }
}

/// The first line: all that is needed to replay the episode alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct EpisodeStarted {
    /// The version of the evidence format.
    pub format: u32,
    /// The key that seals this journal.
    pub key: PublicKey,
    /// The run.
    pub run: RunId,
    /// The plan's hash.
    pub plan: Digest,
    /// Which attempt at the cell, from 1.
    pub attempt: u32,
    /// Who made the episode's decisions.
    pub origin: Origin,
    /// The version of the machine's texts, the ledger, the reply parsers and the built-in scorers.
    pub rules: u32,
    /// The cell, in full.
    pub cell: Cell,
}

/// A request is about to be sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GenerationStarted {
    /// The call's number.
    pub call: u64,
    /// Which try.
    pub r#try: u64,
    /// The phase whose tokens it spends.
    pub phase: Phase,
    /// Its worst case.
    pub reserved: Reservation,
    /// Its body.
    pub request: RequestDelta,
}

/// A request's body: the first `keep` bytes of the one before it, and then `append`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RequestDelta {
    /// How many bytes of the previous request it begins with.
    pub keep: u64,
    /// What is new.
    pub append: Payload,
    /// The hash of the whole body.
    pub sha256: Digest,
}

impl RequestDelta {
    /// Turns the previous request's body into this one's.
    pub fn apply(&self, body: &mut Vec<u8>) {
        body.truncate(usize::try_from(self.keep).unwrap_or(usize::MAX));
        body.extend_from_slice(self.append.bytes());
    }
}

/// What became of a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Response {
    /// An answer, as it was received.
    Http {
        /// Its status code.
        status: u16,
        /// Its body.
        body: Payload,
        /// How long the server asked to be left alone.
        #[serde(default, skip_serializing_if = "is_default")]
        retry_after_ms: Option<u64>,
    },
    /// There was no connection, so nothing was generated.
    NotSent {
        /// Why.
        error: String,
    },
    /// A backend without a server has no reply for this request, and never will.
    Rejected {
        /// Why.
        error: String,
    },
    /// The request went out, and no whole answer came back.
    Lost {
        /// Why.
        error: String,
    },
    /// The episode's time ran out first.
    Cancelled {
        /// Whether the generation is known to have stopped.
        confirmed: bool,
    },
    /// The run itself died while it waited.
    Crashed,
}

words! {
    /// What became of a reservation.
    Settlement {
        /// The reported usage took its place.
        Settled = "settled",
        /// Nothing was generated.
        Released = "released",
        /// The usage is unknown, so the whole reservation stays on the books.
        Unsettled = "unsettled",
    }
}

/// A try at a generation is over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GenerationFinished {
    /// The call's number.
    pub call: u64,
    /// Which try.
    pub r#try: u64,
    /// The episode's clock.
    pub elapsed_ms: u64,
    /// What came back.
    pub response: Response,
    /// A secret in the response was masked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
    /// What became of the reservation.
    pub settlement: Settlement,
    /// The usage in the response, if it settled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
}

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

/// What a tool gave.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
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
}

impl ToolResult {
    /// A whole output without secrets.
    pub(crate) fn new(end: ToolEnd, output: impl Into<Vec<u8>>) -> Self {
        Self { end, output: Payload::new(output.into()), cut_bytes: 0, masked: false }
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
}

/// The messages and the environment are back at their start. No counter is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SessionReset {
    /// The number of the `restart_session` call.
    pub call: u64,
    /// Which try.
    pub r#try: u64,
    /// The episode's clock.
    pub elapsed_ms: u64,
    /// The session that begins, from 2.
    pub session: u64,
}

/// The work is over, and the model is asked for its final reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ReportStarted {
    /// The limit that ended the work.
    pub limit: Limit,
}

/// What the agent achieved. It is sealed before scoring, and final for its cell.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Outcome {
    /// Which outcome.
    pub status: Status,
    /// Why, unless it is `completed`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// The text that scorers see.
    pub answer: Payload,
}

/// A scorer's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Scored {
    /// The scorer.
    pub scorer: String,
    /// Which try.
    pub r#try: u64,
    /// Each value by its column in the cell table.
    #[serde(deserialize_with = "json::map")]
    pub scores: IndexMap<String, f64>,
}

/// A scorer gave no result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ScoringFailed {
    /// The scorer.
    pub scorer: String,
    /// Which try.
    pub r#try: u64,
    /// Why.
    pub error: String,
    /// A secret in the error was masked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
}

/// The last event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct EpisodeEnded {
    /// The outcome, or the failure.
    pub status: Status,
    /// The cause of a failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// The final books.
    pub totals: Totals,
}
