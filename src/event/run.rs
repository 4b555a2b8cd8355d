//! The events of `run.jsonl`. None holds task content, and each is salted, so that a proof of one
//! line tells nothing of the others.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Identities, Reservation, Spend, Status};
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
        "probe_started" => ProbeStarted,
        "probe_finished" => ProbeFinished,
        "preflight" => Preflight,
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

/// A request with fixed text is about to be sent to a model. Probes are made one at a time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ProbeStarted {
    /// The study's name for the model.
    pub model: String,
    /// Its worst case, which stays unsettled unless `probe_finished` follows.
    pub reserved: Reservation,
    /// The blob with the request's body.
    pub request: Digest,
    /// Random bytes.
    pub salt: Salt,
}

/// The probe before this is over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ProbeFinished {
    /// The answer's status code and the blob with its body, if there was an answer.
    pub response: Option<(u16, Digest)>,
    /// What it spent.
    pub usage: Spend,
    /// Random bytes.
    pub salt: Salt,
}

/// What was found before the first cell of a start. No attempt follows one that has a problem.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Preflight {
    /// What each live model's server says.
    #[serde(deserialize_with = "json::map")]
    pub models: Identities,
    /// The hash of each MCP server's list of tools.
    #[serde(deserialize_with = "json::map")]
    pub servers: IndexMap<String, Digest>,
    /// The version of the program behind the sandbox.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sandbox: Option<String>,
    /// Why the run can't go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problem: Option<String>,
    /// Random bytes.
    pub salt: Salt,
}

impl Preflight {
    /// The first model or server that is no longer what an earlier preflight found.
    pub fn drift_from(&self, first: &Self) -> Option<String> {
        let model = self.models.iter().find_map(|(name, now)| {
            Some(format!("the model `{name}` has changed: {}", now.change_from(first.models.get(name)?)?))
        });
        let server = self.servers.iter().find(|(name, now)| first.servers.get(*name).is_some_and(|was| was != *now));
        model.or_else(|| server.map(|(name, _)| format!("the tools of the MCP server `{name}` have changed")))
    }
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
        /// A model or a server is not what the study needs, or what it was.
        Preflight = "preflight",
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
