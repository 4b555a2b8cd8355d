//! The events of `run.jsonl`. None holds task content, and each is salted, so that a proof of one
//! line tells nothing of the others.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Spend, Status};
use crate::{
    journal::{Digest, PublicKey, RunId, Salt},
    json::{self, is_default},
    plan::CellId,
};

vocabulary! {
    /// An event in `run.jsonl`.
    RunEvent {
        "run_created" => RunCreated,
        "run_started" => RunStarted,
        "attempt_started" => AttemptStarted,
        "attempt_paused" => AttemptPaused,
        "attempt_ended" => AttemptEnded,
        "run_paused" => RunPaused,
        "run_closed" => RunClosed,
    }
}

words! {
    /// Who made the decisions that a journal records.
    Origin {
        /// This program's episode machine.
        Executed = "executed",
    }
}

/// The first line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RunCreated {
    /// The version of the evidence format.
    pub format: u32,
    /// The key that seals every journal of the run.
    pub key: PublicKey,
    /// The run.
    pub run: RunId,
    /// The plan's hash, and the name of its blob.
    pub plan: Digest,
    /// Who makes the run's decisions.
    pub origin: Origin,
    /// Random bytes.
    pub salt: Salt,
}

/// Work begins or resumes, under conditions that are outside the plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RunStarted {
    /// The code that runs.
    pub revision: Revision,
    /// How many episodes run at once.
    pub jobs: u32,
    /// Each live model's address.
    #[serde(deserialize_with = "json::map")]
    pub endpoints: IndexMap<String, Endpoint>,
    /// Random bytes.
    pub salt: Salt,
}

/// The code behind a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Revision {
    /// This library's version.
    pub version: String,
    /// A hash of this library's source.
    pub build: String,
    /// The Git commit of the study's folder, if it has one.
    pub commit: Option<String>,
    /// Whether tracked files in that folder differ from the commit.
    pub dirty: Option<bool>,
}

/// Where a live model is reached.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Endpoint {
    /// The address.
    pub base_url: String,
    /// The name of the variable that holds the key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_key_env: Option<String>,
    /// How long a request may take.
    pub timeout_ms: u64,
    /// How long refused requests are tried again before the run pauses.
    pub patience_ms: u64,
}

/// An attempt is about to have its first effect.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AttemptStarted {
    /// The cell.
    pub cell: CellId,
    /// Which attempt, from 1.
    pub attempt: u32,
    /// Random bytes.
    pub salt: Salt,
}

/// An attempt stops between two effects, and can go on later.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AttemptPaused {
    /// The cell.
    pub cell: CellId,
    /// Which attempt.
    pub attempt: u32,
    /// How many lines its journal has so far.
    pub lines: u64,
    /// The hash of the last of them.
    pub head: Digest,
    /// Random bytes.
    pub salt: Salt,
}

/// An attempt's journal is final.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AttemptEnded {
    /// The cell.
    pub cell: CellId,
    /// Which attempt.
    pub attempt: u32,
    /// How many lines its journal has.
    pub lines: u64,
    /// The hash of the last of them.
    pub head: Digest,
    /// How it ended.
    pub status: Status,
    /// What it spent.
    pub usage: Spend,
    /// Random bytes.
    pub salt: Salt,
}

words! {
    /// Why a run stopped before every cell was scored.
    Pause {
        /// The user asked.
        Signal = "signal",
        /// A server stayed unreachable or busy.
        Unavailable = "unavailable",
        /// A server refused the key, the credit or the address.
        Blocked = "blocked",
        /// Cells failed, and have no attempt left.
        Failures = "failures",
    }
}

/// Work stops, and the run stays open.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RunPaused {
    /// Why.
    pub reason: Pause,
    /// Random bytes.
    pub salt: Salt,
}

/// The last event. The run never changes again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RunClosed {
    /// How many cells are scored.
    pub scored: u64,
    /// Random bytes.
    pub salt: Salt,
}
