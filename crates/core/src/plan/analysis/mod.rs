//! The analysis that a study fixes before it runs. The study file has this same shape.

mod flags;
mod labels;
mod methods;
mod statistics;

pub use flags::{FlagPattern, TranscriptPart};
pub use labels::LabelPlan;
pub use methods::{Adjust, Compare, Hypothesis, Interval, Method, Test};
pub use statistics::{ContrastPlan, CountPlan, CurvePlan, GatePlan, RankingPlan, RegressionPlan, SummaryPlan};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::{self, is_default};

/// Which numbers will be reported.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AnalysisPlan {
    /// The level of tests; intervals cover 1 - alpha.
    pub alpha: f64,
    /// What the author sets out to show, printed beside the results.
    #[serde(skip_serializing_if = "is_default")]
    pub claims: Option<String>,
    /// The draws of the bootstrap and of the permutation test.
    #[serde(skip_serializing_if = "is_default")]
    pub bootstrap: Resampling,
    /// A column whose tasks are not independent. Its values become the unit, in the place of tasks.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<String>,
    /// What a missing or failed cell leads to.
    #[serde(skip_serializing_if = "is_default")]
    pub missing: Missing,
    /// The kinds of drift that are accepted, each with its reason.
    #[serde(skip_serializing_if = "is_default")]
    pub waive: Waivers,
    /// Further checks of the transcripts. Each gives a column `flag_<name>`.
    #[serde(skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub flags: IndexMap<String, FlagPattern>,
    /// Samples of cells that raters label. Each gives the columns `<name>` and `<name>_by_model`.
    #[serde(skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub labels: IndexMap<String, LabelPlan>,
    /// Derived columns, and what is known of any column's scale.
    #[serde(skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub endpoints: IndexMap<String, EndpointPlan>,
    /// What must be true of the cells for there to be any result.
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Vec<CheckPlan>,
    /// Groups of contrasts whose p-values are adjusted together.
    #[serde(deserialize_with = "json::map")]
    pub families: IndexMap<String, Family>,
    /// Rates, means and ratios.
    pub summaries: Vec<SummaryPlan>,
    /// Paired comparisons.
    pub contrasts: Vec<ContrastPlan>,
    /// Leaderboards.
    #[serde(skip_serializing_if = "is_default")]
    pub rankings: Vec<RankingPlan>,
    /// How often each value of a column occurs.
    #[serde(skip_serializing_if = "is_default")]
    pub counts: Vec<CountPlan>,
    /// Rules that qualify, rank and select.
    #[serde(skip_serializing_if = "is_default")]
    pub gates: Vec<GatePlan>,
    /// Binomial mixed models.
    #[serde(skip_serializing_if = "is_default")]
    pub regressions: Vec<RegressionPlan>,
    /// The mean histories of program cells.
    #[serde(skip_serializing_if = "is_default")]
    pub curves: Vec<CurvePlan>,
}

impl Default for AnalysisPlan {
    fn default() -> Self {
        Self {
            alpha: 0.05,
            claims: None,
            bootstrap: Resampling::default(),
            cluster: None,
            missing: Missing::Refuse,
            waive: Waivers::default(),
            flags: IndexMap::new(),
            labels: IndexMap::new(),
            endpoints: IndexMap::new(),
            checks: Vec::new(),
            families: IndexMap::new(),
            summaries: Vec::new(),
            contrasts: Vec::new(),
            rankings: Vec::new(),
            counts: Vec::new(),
            gates: Vec::new(),
            regressions: Vec::new(),
            curves: Vec::new(),
        }
    }
}

impl AnalysisPlan {
    /// How many results it asks for.
    pub fn statistics(&self) -> usize {
        let Self { summaries, contrasts, rankings, counts, gates, regressions, curves, .. } = self;
        summaries.len()
            + contrasts.len()
            + rankings.len()
            + counts.len()
            + gates.len()
            + regressions.len()
            + curves.len()
    }

    /// Each corrected result's endpoint, with the column that corrects it.
    pub fn corrections(&self) -> impl Iterator<Item = (&String, &String)> {
        let summaries = self.summaries.iter().filter_map(|it| Some((&it.endpoint, it.corrected_by.as_ref()?)));
        summaries.chain(self.contrasts.iter().filter_map(|it| Some((&it.endpoint, it.corrected_by.as_ref()?))))
    }
}

/// The draws of the bootstrap and of the permutation test.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Resampling {
    /// How many, from 100 to 1,000,000.
    pub samples: u32,
    /// Their seed.
    pub seed: u64,
}

impl Default for Resampling {
    fn default() -> Self {
        Self { samples: 10_000, seed: 0 }
    }
}

/// What a missing or failed cell leads to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Missing {
    /// There are no results.
    #[default]
    Refuse,
    /// Its task leaves every level of the compared factors.
    DropTask,
    /// It gets the worst value of each endpoint's `range`.
    AsWorst,
}

/// The kinds of drift that are accepted, each with its reason.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Waivers {
    /// The run may go on with another code revision.
    #[serde(alias = "mixed_revisions", skip_serializing_if = "is_default")]
    pub code: Option<String>,
    /// A model's id, revision or context length may change.
    #[serde(alias = "model_drift", skip_serializing_if = "is_default")]
    pub model: Option<String>,
}

/// A derived column, or what is known of a column's scale.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EndpointPlan {
    /// A SQL expression over one cell, which makes this a new column.
    #[serde(skip_serializing_if = "is_default")]
    pub sql: Option<String>,
    /// Which way is good.
    #[serde(skip_serializing_if = "is_default")]
    pub better: Option<Better>,
    /// Its least and its greatest possible value.
    #[serde(skip_serializing_if = "is_default")]
    pub range: Option<[f64; 2]>,
    /// What figures call it.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
}

/// Which way is good.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Better {
    /// As for a rate of success.
    Higher,
    /// As for a cost.
    Lower,
}

/// What must be true of the cells.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CheckPlan {
    /// The columns that make the groups.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Vec<String>,
    /// A SQL expression that picks the cells.
    #[serde(default, rename = "where", skip_serializing_if = "is_default")]
    pub filter: Option<String>,
    /// A SQL condition. With an aggregate such as `count`, it must hold for each group, and otherwise for each cell.
    pub require: String,
}

/// Contrasts whose p-values are adjusted together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Family {
    /// Whether the study's claims rest on it.
    pub confirmatory: bool,
    /// The adjustment for its number of tests.
    pub adjust: Adjust,
}
