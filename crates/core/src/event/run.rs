//! The events of `run.jsonl`. None holds task content, and each is salted, so that a proof of one
//! line tells nothing of the others.

use std::num::{NonZeroU32, NonZeroU64};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Budget, Grant, Identities, LogsImported, Reservation, SampleSealed, Spend, Status, TableDialect, revision::Revision,
};
use crate::{
    journal::{Digest, PublicKey, RunId, Salt},
    json::{self, is_default},
    plan::{CellId, Rules, Shard},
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
        "grant" => Grant,
        "attempt_paused" => AttemptPaused,
        "attempt_ended" => AttemptEnded,
        "run_paused" => RunPaused,
        "amended" => Amended,
        "imported" => Imported,
        "logs_imported" => LogsImported,
        "sample_sealed" => SampleSealed,
        "labelled" => Labelled,
        "merged" => Merged,
        "notarized" => Notarized,
        "run_closed" => RunClosed,
    }
}

words! {
    /// Who made the decisions that a journal records.
    Origin {
        /// This program's episode machine.
        Executed = "executed",
        /// An outside program, whose calls went through the proxy.
        Observed = "observed",
        /// Another program, whose results were sealed afterwards.
        Imported = "imported",
    }
}

/// The first line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunCreated {
    /// The version of the evidence format.
    pub format: u32,
    /// The version of the rules, which is its plan's.
    #[serde(default = "Rules::unnamed", skip_serializing_if = "Rules::is_unnamed")]
    pub rules: Rules,
    /// The key that seals every journal of the run.
    pub key: PublicKey,
    /// The run.
    pub run: RunId,
    /// The plan's hash, and the name of its blob.
    pub plan: Digest,
    /// The blob with the registration of that plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub registration: Option<Digest>,
    /// Who makes the run's decisions.
    pub origin: Origin,
    /// The part of the plan that it runs, unless that is the whole.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shard: Option<Shard>,
    /// The key of the notary that all its calls go through.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notary: Option<PublicKey>,
    /// Random bytes.
    pub salt: Salt,
}

/// Work begins or resumes, under conditions that are outside the plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunStarted {
    /// The code that runs.
    pub revision: Revision,
    /// The user's reason for going on although that is not the code of the start before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiver: Option<String>,
    /// What the whole run may spend, over all its starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub budget: Budget,
    /// How fast each model may be asked.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub rates: IndexMap<String, Rate>,
    /// How many episodes run at once.
    pub jobs: u32,
    /// Each live model's address.
    #[serde(deserialize_with = "json::map")]
    pub endpoints: IndexMap<String, Endpoint>,
    /// Random bytes.
    pub salt: Salt,
}

/// How fast a model may be asked. Waiting for that is on no episode's clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rate {
    /// Requests in a minute, evenly spaced.
    pub requests_per_minute: Option<NonZeroU64>,
    /// Input and output tokens in a minute.
    pub tokens_per_minute: Option<NonZeroU64>,
    /// Requests at once.
    pub concurrency: Option<NonZeroU32>,
}

/// Where a live model is reached.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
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

impl ProbeStarted {
    /// What each probe's one message asks. A picture may come before it, and padding after it.
    pub const QUESTION: &str = "This is a test of the connection. Reply with the word OK.";
}

/// The probe before this is over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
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
    /// The plan waives drift in models, so episodes are held to these and no longer to the earlier ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waived: bool,
    /// Why the run can't go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problem: Option<String>,
    /// Random bytes.
    pub salt: Salt,
}

impl Preflight {
    /// What an earlier preflight found, and of the models and servers that are new since, what this one did.
    pub fn after(&self, first: Option<&Self>) -> Self {
        let mut merged = first.unwrap_or(self).clone();
        for (name, found) in &self.models {
            if self.waived || !merged.models.contains_key(name) {
                merged.models.insert(name.clone(), found.clone());
            }
            // The same model may be at another address now, whose server wants other requests.
            merged.models[name].learned.clone_from(&found.learned);
        }
        for (name, found) in &self.servers {
            merged.servers.entry(name.clone()).or_insert(*found);
        }
        merged
    }

    /// The first model or server that is no longer what an earlier preflight found.
    pub fn drift_from(&self, first: &Self) -> Option<String> {
        let model = self.models.iter().find_map(|(name, now)| {
            Some(format!("the model `{name}` has changed: {}", now.change_from(first.models.get(name)?)?))
        });
        let server = self.servers.iter().find(|(name, now)| first.servers.get(*name).is_some_and(|was| was != *now));
        model
            .filter(|_| !self.waived)
            .or_else(|| server.map(|(name, _)| format!("the tools of the MCP server `{name}` have changed")))
    }
}

/// An attempt is about to have its first effect.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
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
    /// A built-in scorer found no answer in its reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_answer: bool,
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
        /// The next request doesn't fit the budget.
        Budget = "budget",
        /// As many blocks as the user asked for are done.
        StopAfter = "stop_after",
        /// A file behind a tool or a scorer is no longer the plan's.
        ChangedFile = "changed_file",
        /// The host's folder for temporary files is full, or has been wiped.
        Host = "host",
        /// Another model has begun to answer to a model's name.
        ModelChanged = "model_changed",
        /// Too many attempts failed in a row.
        FailureStreak = "failure_streak",
        /// Cells failed, and have no attempt left.
        Failures = "failures",
    }
}

/// Work stops, and the run stays open.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunPaused {
    /// Why.
    pub reason: Pause,
    /// Random bytes.
    pub salt: Salt,
}

/// From here on, another plan is in force. Every cell that has an attempt is in it too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Amended {
    /// The new plan's hash, and the name of its blob.
    pub plan: Digest,
    /// The user's reason.
    pub reason: String,
    /// How many cells had an outcome, which the user could have seen.
    pub outcomes: u64,
    /// Every cell that has been scored is to be scored again. A scorer that is unchanged keeps its scores.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rescores: bool,
    /// The code at that time.
    pub revision: Revision,
    /// Random bytes.
    pub salt: Salt,
}

/// A table from elsewhere. It is all that its run holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Imported {
    /// The file's name, without its folder.
    pub name: String,
    /// The blob with its original bytes.
    pub source: Digest,
    /// The version of the rules by which those are read.
    pub rules: u32,
    /// How they are written. Rules version 1 records none, and works it out again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dialect: Option<TableDialect>,
    /// How many rows they give.
    pub rows: u64,
    /// The hash of those rows, as they were read.
    pub table: Digest,
    /// The code that read them.
    pub revision: Revision,
    /// Random bytes.
    pub salt: Salt,
}

/// Raters' labels of a sample of another run's cells. That run and the labels are all that this one holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Labelled {
    /// That run's id, and the name of its folder in `sources`.
    pub run: RunId,
    /// Its evidence root, from which the sample is drawn.
    pub root: Digest,
    /// The blob with the raters and their labels.
    pub labels: Digest,
    /// The code that sealed them.
    pub revision: Revision,
    /// Random bytes.
    pub salt: Salt,
}

/// The shards whose cells are this run's. They are all that it holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Merged {
    /// In their order, each with its evidence root.
    pub shards: Vec<MergedShard>,
    /// The user's reason for joining shards that began with different code.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiver: Option<String>,
    /// Random bytes.
    pub salt: Salt,
}

/// One shard of a merged run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MergedShard {
    /// Its id, and the name of its folder in `sources`.
    pub run: RunId,
    /// Its evidence root.
    pub root: Digest,
}

/// The notary has given its receipts, and takes no further call. Only the close follows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Notarized {
    /// The blob with the receipts.
    pub receipts: Digest,
    /// Random bytes.
    pub salt: Salt,
}

/// The last event. The run never changes again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunClosed {
    /// How many cells are scored.
    pub scored: u64,
    /// How many are not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unscored: u64,
    /// The user's reason for closing a run that is incomplete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    /// Random bytes.
    pub salt: Salt,
}
