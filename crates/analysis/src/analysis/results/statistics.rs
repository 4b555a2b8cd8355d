//! Each kind of result.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Levels;
use sealrun_core::plan::{Adjust, Hypothesis, Interval, Method, Test};
use sealrun_stats::LabelDesign;

/// The mean of an endpoint in one group.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Summary {
    /// Shared by the groups of one entry of the plan.
    pub name: String,
    /// The column.
    pub endpoint: String,
    /// The denominator, if it is a ratio.
    pub per: Option<String>,
    /// The k, if it is pass@k.
    pub pass_at: Option<u32>,
    /// The k, if it is pass^k.
    pub pass_all: Option<u32>,
    /// The expression that picked the cells.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// The group's value in each `by` column.
    pub group: Levels,
    /// The mean over tasks.
    pub estimate: f64,
    /// The interval's lower end; null if one unit can't give one.
    pub ci_low: Option<f64>,
    /// The interval's upper end.
    pub ci_high: Option<f64>,
    /// The interval's method.
    pub interval: Interval,
    /// Tasks.
    pub n: u64,
    /// Cells.
    pub cells: u64,
    /// The column whose values are the units, if tasks are not.
    pub cluster: Option<String>,
    /// Independent units: clusters, or else tasks.
    pub units: u64,
    /// What the labels have done to it, if it is corrected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<Correction>,
    /// What the estimate could be over all planned cells, if some are missing.
    pub bounds: Option<Bounds>,
    /// The same with flagged passes counted as failures, if the run has any that this endpoint rests on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strict: Option<Strict>,
    /// What weakens this result. Under rules version 1, only the analysis as a whole has warnings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub(in crate::analysis) skewness: f64,
}

/// How labels of a sample have corrected a result.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Correction {
    /// The column with the labels.
    pub by: String,
    /// How many of the result's cells have one.
    pub labelled: u64,
    /// The estimate from the endpoint alone, with no correction.
    pub uncorrected: f64,
    /// How much the endpoint counts, from 0 to 1. PPI++ calls it lambda. At 0 the labels stand alone.
    pub weight: f64,
    /// What a sample of another size would give.
    #[serde(skip)]
    pub(in crate::analysis) design: LabelDesign,
    /// How many independent units the labels are worth, on the side that has fewer.
    #[serde(skip)]
    pub(in crate::analysis) units: f64,
    /// The endpoint differs between the labelled cells and the others by more than chance would give.
    #[serde(skip)]
    pub(in crate::analysis) looks_chosen: bool,
}

/// A result with each flagged pass counted as a failure. No sealed score is changed for it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Strict {
    /// The result's cells whose value that changes.
    pub flagged_passes: u64,
    /// The estimate.
    pub estimate: f64,
    /// The lower end of its interval.
    pub ci_low: Option<f64>,
    /// The upper end.
    pub ci_high: Option<f64>,
    /// For a contrast, the adjusted p-value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p_adjusted: Option<f64>,
}

/// The extremes of an estimate over all planned cells, as the missing ones take any value in the endpoint's range.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Bounds {
    /// The least.
    pub low: f64,
    /// The greatest.
    pub high: f64,
}

impl Bounds {
    pub(in crate::analysis) fn new([low, high]: [f64; 2]) -> Option<Self> {
        (low.is_finite() && high.is_finite()).then_some(Self { low, high })
    }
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
    pub left: Value,
    /// The second level.
    pub right: Value,
    /// The mean over tasks at `left`.
    pub left_mean: f64,
    /// The mean over tasks at `right`.
    pub right_mean: f64,
    /// The mean over tasks of `left` minus `right`.
    pub estimate: f64,
    /// The interval's lower end; null if one unit can't give one.
    pub ci_low: Option<f64>,
    /// The interval's upper end.
    pub ci_high: Option<f64>,
    /// The interval's method.
    pub interval: Interval,
    /// The estimate's standard error, over the units.
    pub standard_error: Option<f64>,
    /// With Wilcoxon's test, the Hodges-Lehmann effect that it is about.
    pub pseudomedian: Option<Shift>,
    /// Tasks.
    pub n: u64,
    /// The column whose values are the units, if tasks are not.
    pub cluster: Option<String>,
    /// Independent units: clusters, or else tasks.
    pub units: u64,
    /// Tasks where `left` is higher.
    pub left_only: u64,
    /// Tasks where `right` is higher.
    pub right_only: u64,
    /// What a small p-value shows.
    pub hypothesis: Hypothesis,
    /// The margin of equivalence or non-inferiority.
    pub margin: Option<f64>,
    /// The test.
    pub test: Test,
    /// The p-value; null where the test is undefined.
    pub p: Option<f64>,
    /// The family's adjustment.
    pub adjust: Adjust,
    /// The p-value, adjusted within the family.
    pub p_adjusted: Option<f64>,
    /// Whether the adjusted p-value is at most alpha.
    pub significant: bool,
    /// What the labels have done to it, if it is corrected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<Correction>,
    /// What the estimate could be over all planned cells, if some are missing.
    pub bounds: Option<Bounds>,
    /// The same with flagged passes counted as failures, if the run has any that this endpoint rests on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strict: Option<Strict>,
    /// What weakens this result. Under rules version 1, only the analysis as a whole has warnings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub warnings: Vec<String>,
}

/// An effect with its interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Shift {
    /// The effect.
    pub estimate: f64,
    /// The interval's lower end; null if there are too few units.
    pub ci_low: Option<f64>,
    /// The interval's upper end.
    pub ci_high: Option<f64>,
}

/// How many cells of a group have one value.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Count {
    /// Which of the plan's counts, from 0.
    pub entry: usize,
    /// The column.
    pub of: String,
    /// The expression that picked the cells.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// The group's value in each `by` column.
    pub group: Levels,
    /// The value.
    pub value: Value,
    /// Cells.
    pub count: u64,
    /// Their share of the group.
    pub share: f64,
}

/// What a gate selects in one group.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Gate {
    /// Its name in the plan.
    pub name: String,
    /// The expression that picked the cells.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// The group's value in each `by` column.
    pub group: Levels,
    /// The columns that it chooses among. With several, a level is an object of them.
    pub choose: Vec<String>,
    /// The condition to qualify.
    pub require: Option<String>,
    /// The ranking.
    pub order: String,
    /// The terms of the ranking.
    pub terms: Vec<String>,
    /// The columns that the condition and the ranking read.
    pub columns: Vec<String>,
    /// All candidates: those that qualify, and then the rest, each in their rank.
    pub candidates: Vec<Candidate>,
    /// The levels that qualify, the best first.
    pub qualifying: Vec<Value>,
    /// The best of those; null if none qualifies.
    pub selected: Value,
    /// The first two are equal in every term.
    pub tied: bool,
    /// What weakens this result. Under rules version 1, only the analysis as a whole has warnings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub warnings: Vec<String>,
}

/// One level at a gate.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Candidate {
    /// The level.
    pub level: Value,
    /// Whether it meets the condition.
    pub qualifies: bool,
    /// Its cells.
    pub cells: u64,
    /// Its value in each term of the ranking.
    pub values: Vec<Value>,
}

/// A binomial mixed model.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Regression {
    /// Its name in the plan.
    pub name: String,
    /// The column.
    pub endpoint: String,
    /// The expression that picked the cells.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// How it was fitted.
    pub method: Method,
    /// The level of each column that its others are compared with.
    pub reference: Levels,
    /// The column whose values each have an intercept.
    pub random_intercept: String,
    /// Cells.
    pub cells: u64,
    /// Intercepts.
    pub groups: u64,
    /// Some task has several cells with the same terms.
    pub repeats: bool,
    /// Whether there is a fit. Without one there are no terms.
    pub converged: bool,
    /// Why there is none.
    pub problem: Option<String>,
    /// The standard deviation of the intercepts, in log odds.
    pub group_sd: Option<f64>,
    /// The fixed effects.
    pub terms: Vec<Term>,
    /// What weakens this result. Under rules version 1, only the analysis as a whole has warnings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub warnings: Vec<String>,
}

/// One fixed effect.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Term {
    /// Such as `intercept`, `arm=hint` or `arm=hint:model=large`.
    pub term: String,
    /// The log odds ratio.
    pub estimate: f64,
    /// Its standard error, or its posterior standard deviation.
    pub sd: f64,
    /// The odds ratio; for the intercept, the odds.
    pub odds_ratio: f64,
    /// The lower end of the odds ratio's normal interval.
    pub ci_low: f64,
    /// Its upper end.
    pub ci_high: f64,
}

/// The mean history of one series in one group.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Curve {
    /// Which of the plan's curves, from 0.
    pub entry: usize,
    /// The series.
    pub series: String,
    /// The expression that picked the cells.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// The group's value in each `by` column.
    pub group: Levels,
    /// The range of the series, if it has one. Its intervals are then bounded score intervals, and otherwise t.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default)]
    pub range: Option<[f64; 2]>,
    /// Each step that some cell reports.
    pub points: Vec<Point>,
}

/// The mean at one step, over the tasks that report it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Point {
    /// The step.
    pub step: u64,
    /// The mean.
    pub estimate: f64,
    /// The interval's lower end; null if one unit can't give one.
    pub ci_low: Option<f64>,
    /// Its upper end.
    pub ci_high: Option<f64>,
    /// Tasks.
    pub n: u64,
}
