//! The analysis that a study fixes before it runs. The study file has this same shape.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::{self, is_default};

/// Which numbers will be reported.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AnalysisPlan {
    /// The level of tests; intervals cover 1 - alpha.
    pub alpha: f64,
    /// What the author sets out to show, printed beside the results.
    #[serde(skip_serializing_if = "is_default")]
    pub claims: Option<String>,
    /// Groups of contrasts whose p-values are adjusted together.
    #[serde(deserialize_with = "json::map")]
    pub families: IndexMap<String, Family>,
    /// Rates and means.
    pub summaries: Vec<SummaryPlan>,
    /// Paired comparisons.
    pub contrasts: Vec<ContrastPlan>,
}

impl Default for AnalysisPlan {
    fn default() -> Self {
        Self { alpha: 0.05, claims: None, families: IndexMap::new(), summaries: Vec::new(), contrasts: Vec::new() }
    }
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

/// An adjustment for multiple tests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Adjust {
    /// Holm's step-down method.
    #[default]
    Holm,
    /// No adjustment.
    None,
}

/// The mean of one column in each group of cells.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SummaryPlan {
    /// A numeric column of the cell table.
    pub endpoint: String,
    /// The columns that make the groups.
    #[serde(default)]
    pub by: Vec<String>,
    /// A SQL expression that picks the cells.
    #[serde(default, rename = "where", skip_serializing_if = "is_default")]
    pub filter: Option<String>,
    /// By default `wilson` for a built-in score with one cell per task, and otherwise `t`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interval: Option<Interval>,
}

/// The difference between two levels of a factor, paired by task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ContrastPlan {
    /// Unique in the analysis; by default `endpoint/left-right`.
    #[serde(default)]
    pub name: String,
    /// One of the `families`; by default `default`, which Holm's method adjusts.
    #[serde(default)]
    pub family: String,
    /// A numeric column of the cell table.
    pub endpoint: String,
    /// A SQL expression that picks the cells.
    #[serde(default, rename = "where", skip_serializing_if = "is_default")]
    pub filter: Option<String>,
    /// The column whose levels are compared.
    #[serde(default = "arm")]
    pub factor: String,
    /// The estimate is `left` minus `right`.
    pub left: String,
    /// The level that `left` is compared with.
    pub right: String,
    /// By default `mcnemar` for a built-in score with one cell per task and level, and otherwise `paired-t`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub test: Option<Test>,
    /// The interval of the difference: `t`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interval: Option<Interval>,
}

fn arm() -> String {
    "arm".into()
}

/// A confidence interval's method.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Interval {
    /// Wilson's score interval, for a rate with one cell per task.
    Wilson,
    /// Student's t over the tasks' means.
    T,
}

/// A paired test.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Test {
    /// The exact two-sided McNemar test, for a binary endpoint with one cell per task and level.
    Mcnemar,
    /// The two-sided t test on the tasks' mean differences.
    PairedT,
}
