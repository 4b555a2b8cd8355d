//! What an analysis gives: `analysis.json`, or refusals.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{
    event::words,
    journal::{Digest, RunId},
    plan::{Interval, Test},
    verify::{Stamp, StampCode},
};

/// The contents of `analysis.json`. The same evidence always gives the same results.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Analysis {
    /// The study's name.
    pub study: String,
    /// The run's id.
    pub run: RunId,
    /// The Merkle root that pins the evidence.
    pub root: Digest,
    /// The plan's hash.
    pub plan: Digest,
    /// What a reader of these numbers must know.
    pub stamps: Vec<Stamp>,
    /// The level of the tests; intervals cover 1 - alpha.
    pub alpha: f64,
    /// What the author set out to show.
    pub claims: Option<String>,
    /// The run's cells.
    pub cells: u64,
    /// Attempts that failed before their cell was scored.
    pub failed_attempts: u64,
    /// How many cells had each outcome.
    pub statuses: IndexMap<String, u64>,
    /// Rates and means, one for each group.
    pub summaries: Vec<Summary>,
    /// Paired comparisons.
    pub contrasts: Vec<Contrast>,
    /// Results that say less than they seem to.
    pub warnings: Vec<String>,
}

/// What `audit analyze --json` prints: the results, or the refusals.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Decision {
    /// There are results, and the reader trusts the signer.
    pub ok: bool,
    /// Every reason why there are no results.
    pub refusals: Vec<Refusal>,
    /// The fields of `analysis.json`, unless it was refused.
    #[serde(flatten)]
    pub analysis: Option<Analysis>,
}

impl From<Result<Analysis, Vec<Refusal>>> for Decision {
    fn from(result: Result<Analysis, Vec<Refusal>>) -> Self {
        match result {
            Ok(analysis) => {
                let ok = analysis.stamps.iter().all(|stamp| stamp.code != StampCode::UnknownSigner);
                Self { ok, refusals: Vec::new(), analysis: Some(analysis) }
            }
            Err(refusals) => Self { ok: false, refusals, analysis: None },
        }
    }
}

/// The mean of an endpoint in one group.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Summary {
    /// The column.
    pub endpoint: String,
    /// The expression that picked the cells.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// The group's value in each `by` column.
    pub group: IndexMap<String, Value>,
    /// The mean over tasks.
    pub estimate: f64,
    /// The interval's lower end; null if one task can't give one.
    pub ci_low: Option<f64>,
    /// The interval's upper end.
    pub ci_high: Option<f64>,
    /// The interval's method.
    pub interval: Interval,
    /// Tasks.
    pub n: u64,
    /// Cells.
    pub cells: u64,
}

/// The difference between two levels, paired by task.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Contrast {
    /// Its name in the plan.
    pub name: String,
    /// The family that it is adjusted in.
    pub family: String,
    /// Whether that family is confirmatory.
    pub confirmatory: bool,
    /// The column.
    pub endpoint: String,
    /// The expression that picked the cells.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// The column whose levels are compared.
    pub factor: String,
    /// The first level.
    pub left: String,
    /// The second level.
    pub right: String,
    /// The mean over tasks of `left` minus `right`.
    pub estimate: f64,
    /// The interval's lower end; null if one task can't give one.
    pub ci_low: Option<f64>,
    /// The interval's upper end.
    pub ci_high: Option<f64>,
    /// The interval's method.
    pub interval: Interval,
    /// Tasks.
    pub n: u64,
    /// Tasks where `left` is higher.
    pub left_only: u64,
    /// Tasks where `right` is higher.
    pub right_only: u64,
    /// The test.
    pub test: Test,
    /// The two-sided p-value; null where the test is undefined.
    pub p: Option<f64>,
    /// The same, adjusted within the family.
    pub p_adjusted: Option<f64>,
    /// Whether the adjusted p-value is at most alpha.
    pub significant: bool,
}

words! {
    /// The stable name of a reason to give no results.
    RefusalCode {
        /// The evidence is wrong, or can't be checked.
        UnverifiedEvidence = "unverified_evidence",
        /// The run is not closed.
        OpenRun = "open_run",
        /// Cells were not run to the end.
        MissingCells = "missing_cells",
        /// Cells failed.
        FailedCells = "failed_cells",
        /// The plan names something that isn't there, or has SQL that can't run.
        InvalidPlan = "invalid_plan",
        /// A filter, a group or an endpoint is null, or an endpoint is not a number.
        MissingValue = "missing_value",
        /// A filter leaves no cell.
        EmptySelection = "empty_selection",
        /// A method for binary values met another value.
        NotBinary = "not_binary",
        /// A method would count several cells of one task as several tasks.
        RepeatedTasks = "repeated_tasks",
        /// A task has one level of a contrast and not the other.
        UnpairedTasks = "unpaired_tasks",
    }
}

/// A reason why an analysis gives no results.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Refusal {
    /// What kind of reason.
    pub code: RefusalCode,
    /// The cause.
    pub message: String,
    /// The way out.
    pub hint: String,
}

impl Refusal {
    pub(super) fn new(code: RefusalCode, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }

    /// Says which part of the plan it is about.
    pub(super) fn within(self, part: &str) -> Self {
        Self { message: format!("{part}: {}", self.message), ..self }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}\n  hint: {}", self.code, self.message.replace('\n', "\\n"), self.hint.replace('\n', "\\n"))
    }
}
