//! What an analysis gives: `analysis.json`, or refusals.

mod judges;
mod rankings;
mod statistics;

pub use judges::*;
pub use rankings::*;
pub use statistics::*;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Endings, Refusal, Row, frame::Frame};
use sealrun_core::{
    journal::{Digest, RunId},
    plan::{AnalysisPlan, Missing},
    verify::Stamp,
};

/// A group's value in each column that makes it.
pub type Levels = IndexMap<String, Value>;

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
    /// The hash of the run's plan.
    pub plan: Digest,
    /// The hash of the analysis that was carried out.
    pub analysis: Digest,
    /// What a reader of these numbers must know.
    pub stamps: Vec<Stamp>,
    /// The level of the tests; intervals cover 1 - alpha.
    pub alpha: f64,
    /// What the author set out to show.
    pub claims: Option<String>,
    /// The planned cells.
    pub cells: u64,
    /// Attempts that ended in a failure.
    pub failed_attempts: u64,
    /// How many cells had each status; empty for a table.
    pub statuses: IndexMap<String, u64>,
    /// The plan's rule for missing cells.
    pub missing: Missing,
    /// The cells of each model and arm, or of each combination of a table's factors.
    pub groups: Vec<GroupSize>,
    /// For each model and arm, the cells that gave no answer or that a limit ended. Imports and runs under rules version 1
    /// have none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub endings: Vec<Endings>,
    /// The plan's checks, which all hold.
    pub checks: Vec<Check>,
    /// Rates, means and ratios, one for each group.
    pub summaries: Vec<Summary>,
    /// Paired comparisons.
    pub contrasts: Vec<Contrast>,
    /// Leaderboards.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub rankings: Vec<Ranking>,
    /// For each score with labels, how well the two agree: over all cells, and in each model and arm.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub agreements: Vec<Agreement>,
    /// Counts, one for each group and value.
    pub counts: Vec<Count>,
    /// Selections, one for each group.
    pub gates: Vec<Gate>,
    /// Mixed models.
    pub regressions: Vec<Regression>,
    /// Mean histories, one for each group and series.
    pub curves: Vec<Curve>,
    /// Results that say less than they seem to.
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub(super) source: Source,
}

/// What the results were computed from.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Source {
    pub frame: Frame,
    pub plan: AnalysisPlan,
    pub is_bounded: bool,
    /// The column that is 1 for a flagged cell, if there is one.
    pub flagged_column: Option<String>,
}

impl Analysis {
    /// Whether it is of a run under rules version 1, whose outputs stay as the first release wrote them, so that those can
    /// still be checked.
    pub fn has_first_layout(&self) -> bool {
        self.source.frame.rules == sealrun_core::plan::Rules::V1
    }

    /// The analysis that was carried out, with its shorthands written out.
    pub fn carried_out(&self) -> &AnalysisPlan {
        &self.source.plan
    }

    /// Whether each result is given at its lowest and at its highest, by [`analyze_bounds`](super::analyze_bounds).
    pub fn is_bounded(&self) -> bool {
        self.source.is_bounded
    }

    /// The column that is 1 for each cell with a flag. It is there if any cell has one, or the plan reads a flag.
    pub fn flagged_column(&self) -> Option<&str> {
        self.source.flagged_column.as_deref()
    }

    /// The columns of [`Analysis::rows`]: the cell table's, the derived ones, and `_use`.
    pub fn columns(&self) -> Vec<String> {
        [self.source.frame.names(), vec!["_use".into()]].concat()
    }

    /// Each planned cell as the statistics saw it. Its `_use` is `analyzed`, `missing`, `dropped` with
    /// a missing one, or `as-worst`.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        let frame = &self.source.frame;
        let columns: std::sync::Arc<[String]> = self.columns().into();
        (0..frame.len()).map(move |row| {
            let used = match (frame.gaps[row].is_some(), frame.dropped[row]) {
                (false, false) => "analyzed",
                (false, true) => "dropped",
                (true, true) => "missing",
                (true, false) if self.is_bounded() => "missing",
                (true, false) => "as-worst",
            };
            let values = frame.columns.iter().map(|column| column.get(row).clone()).chain([used.into()]);
            Row::new(columns.clone(), values.collect())
        })
    }
}

/// How many cells one model and arm has.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct GroupSize {
    /// Its levels.
    pub group: Levels,
    /// Those that were planned.
    pub cells: u64,
    /// Those that failed, are absent, or lack a value.
    pub missing: u64,
    /// Those that the statistics saw.
    pub analyzed: u64,
}

/// A condition that holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Check {
    /// The condition.
    pub require: String,
    /// The columns that make its groups.
    pub by: Vec<String>,
    /// The expression that picked the cells.
    #[serde(rename = "where")]
    pub filter: Option<String>,
}

/// What `audit analyze --json` prints: the results, or the refusals.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Decision {
    /// There are results, the reader trusts the signer and any timestamp, and any outputs that were checked are the true ones.
    pub ok: bool,
    /// Every reason why there are no results.
    pub refusals: Vec<Refusal>,
    /// If cells are missing, the command that gives the bounds of the planned analysis.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// With `--check`, how someone's outputs compare with the true ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<OutputCheck>,
    /// The fields of `analysis.json`, unless it was refused.
    #[serde(flatten)]
    pub analysis: Option<Analysis>,
}

impl From<Result<Analysis, Vec<Refusal>>> for Decision {
    fn from(result: Result<Analysis, Vec<Refusal>>) -> Self {
        match result {
            Ok(analysis) => {
                let ok = !analysis.stamps.iter().any(|stamp| stamp.code.is_distrust());
                Self { ok, refusals: Vec::new(), next: None, check: None, analysis: Some(analysis) }
            }
            Err(refusals) => Self { ok: false, refusals, next: None, check: None, analysis: None },
        }
    }
}

/// How a folder of outputs compares with the true ones.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct OutputCheck {
    /// How many files there should be.
    pub files: u64,
    /// Each file that is changed, missing or extra.
    pub mismatches: Vec<Mismatch>,
    /// Differences that are no mismatch: the program's version, and whom the folder's maker trusted.
    pub notes: Vec<String>,
}

/// A file that is not the true one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Mismatch {
    /// Its path in the folder.
    pub file: String,
    /// How it differs.
    pub problem: String,
}
