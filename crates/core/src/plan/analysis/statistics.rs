//! Each kind of result that a plan can ask for.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Better, Compare, Hypothesis, Interval, Method, Test};
use crate::json::{self, is_default};

/// The mean of one column in each group of cells.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SummaryPlan {
    /// Names its table, figure and macros; by default after the endpoint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// A numeric column of the cell table.
    pub endpoint: String,
    /// A column with labels of a random sample of the cells. The estimate is then of what they would be for all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub corrected_by: Option<String>,
    /// Makes it the ratio of the endpoint's sum to this column's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub per: Option<String>,
    /// Makes it pass@k: the chance that any of this many of a task's cells succeeds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pass_at: Option<u32>,
    /// Makes it pass^k: the chance that all of this many succeed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pass_all: Option<u32>,
    /// The columns that make the groups.
    #[serde(default)]
    pub by: Vec<String>,
    /// A SQL expression that picks the cells.
    #[serde(default, rename = "where", skip_serializing_if = "is_default")]
    pub filter: Option<String>,
    /// The unit, in the place of the analysis's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Option<String>,
    /// By default `wilson` for a rate with one cell per task, `bounded` for another endpoint with a range, and
    /// otherwise `skewed-t`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interval: Option<Interval>,
}

/// The difference between two levels of a factor, paired by task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ContrastPlan {
    /// Unique in the analysis; by default `endpoint/left-right`. With `compare` or `by`, it replaces `endpoint` there.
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
    /// A column with labels of a random sample of the cells. The estimate is then of what they would be for all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub corrected_by: Option<String>,
    /// Makes one contrast for each group of these factors.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Vec<String>,
    /// The column whose levels are compared; by default `arm`, or a table's only factor.
    #[serde(default)]
    pub factor: String,
    /// Makes several contrasts, in the place of `left`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compare: Option<Compare>,
    /// The estimate is `left` minus `right`.
    #[serde(default, deserialize_with = "json::value")]
    pub left: Value,
    /// The level that `left` is compared with.
    #[serde(default, deserialize_with = "json::value")]
    pub right: Value,
    /// The unit, in the place of the analysis's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Option<String>,
    /// What it sets out to show.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hypothesis: Hypothesis,
    /// For equivalence and non-inferiority, the least difference that matters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub margin: Option<f64>,
    /// By default `mcnemar` (with a margin, `tango`) for a rate with one cell per task and level, and otherwise `paired-t`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub test: Option<Test>,
    /// The interval of the difference; by default `tango` for a rate with one cell per task and level, `bounded` for
    /// another endpoint with a range, and otherwise `t`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interval: Option<Interval>,
}

/// Groups of cells in the order of their means, each with the ranks that the data allows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RankingPlan {
    /// Names its table, figures and macros; by default after the endpoint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// A numeric column of the cell table.
    pub endpoint: String,
    /// The factors whose combinations are ranked; by default all that vary, but for `seed`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Vec<String>,
    /// A SQL expression that picks the cells.
    #[serde(default, rename = "where", skip_serializing_if = "is_default")]
    pub filter: Option<String>,
    /// The unit, in the place of the analysis's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Option<String>,
    /// Which way is good; by default what the endpoint, its scorer or its name says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub better: Option<Better>,
    /// The column with each cell's cost in dollars; by default `cost`, if the run has measured it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Option<String>,
}

/// How many cells have each value of a column.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CountPlan {
    /// The column, such as `status` or a label.
    pub of: String,
    /// The columns that make the groups.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Vec<String>,
    /// A SQL expression that picks the cells.
    #[serde(default, rename = "where", skip_serializing_if = "is_default")]
    pub filter: Option<String>,
}

/// A rule that, in each group, qualifies candidates, ranks them, and selects the first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GatePlan {
    /// Unique among the gates.
    pub name: String,
    /// The columns that make the groups.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Vec<String>,
    /// A SQL expression that picks the cells.
    #[serde(default, rename = "where", skip_serializing_if = "is_default")]
    pub filter: Option<String>,
    /// The column whose levels are the candidates, or several whose combinations are.
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Names")]
    pub choose: Vec<String>,
    /// A SQL condition on a candidate's cells, such as `avg(correct) >= 0.5`. By default all qualify.
    #[serde(default, skip_serializing_if = "is_default")]
    pub require: Option<String>,
    /// SQL terms as in ORDER BY, such as `avg(correct) desc, avg(cost)`.
    pub order: String,
}

/// One name, or a list of names.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name or a list of names")]
enum Names {
    One(String),
    More(Vec<String>),
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::More(names) => names,
    })
}

/// A binomial mixed model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RegressionPlan {
    /// Unique among the regressions.
    pub name: String,
    /// A column of zeros and ones.
    pub endpoint: String,
    /// A SQL expression that picks the cells.
    #[serde(default, rename = "where", skip_serializing_if = "is_default")]
    pub filter: Option<String>,
    /// The fixed effects: `a`, the interaction `a:b`, or `a * b` for both columns and their interaction.
    pub fixed: Vec<String>,
    /// The level that a column's others are compared with; by default its first. A numeric column without one is a slope.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub reference: IndexMap<String, Value>,
    /// The column whose values each get an intercept; by default the analysis's `cluster`, or else `task`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub random_intercept: Option<String>,
    /// How it is fitted.
    #[serde(default)]
    pub method: Method,
}

/// The mean of program cells' series at each step.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CurvePlan {
    /// The series; by default each one that is reported.
    #[serde(skip_serializing_if = "is_default")]
    pub series: Option<String>,
    /// The least and the greatest value that the series can have.
    #[serde(skip_serializing_if = "is_default")]
    pub range: Option<[f64; 2]>,
    /// The columns that make the groups.
    pub by: Vec<String>,
    /// A SQL expression that picks the cells.
    #[serde(rename = "where", skip_serializing_if = "is_default")]
    pub filter: Option<String>,
}
