//! Leaderboards, of an analysis or of a comparison.

use schemars::JsonSchema;
use serde::Serialize;

use super::Levels;
use sealrun_core::plan::{Better, Interval};

/// The sides on one benchmark, in the order of one score.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Ranking {
    /// Its name in the plan. In a comparison, it is the score's.
    pub name: String,
    /// The expression that picked the cells.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// The benchmark, if the logs name one.
    pub benchmark: Option<String>,
    /// The score.
    pub score: String,
    /// Which of its values is the better one.
    pub better: Better,
    /// The tasks, which are the same for every side.
    pub n: u64,
    /// The label whose values are the units, if a run's plan names one.
    pub cluster: Option<String>,
    /// The column with the cells' costs, if every side has those.
    pub cost_column: Option<String>,
    /// The method of the intervals.
    pub interval: Interval,
    /// From the best estimate to the worst.
    pub standings: Vec<Standing>,
    /// The tasks that some side lacks or failed, and that were dropped for all or given the worst value.
    pub missing: Vec<String>,
    /// The settings in which the sides are known to differ.
    pub confounds: Vec<String>,
    /// What weakens these numbers.
    pub warnings: Vec<String>,
}

/// One side in a ranking.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Standing {
    /// Its name.
    pub side: String,
    /// In an analysis, its value in each `by` column.
    pub group: Levels,
    /// The rank of its estimate, from 1. Equal estimates share one.
    pub rank: u64,
    /// The best rank that the data allows it. The ranges of all sides hold at once, with the chance 1 - alpha.
    pub best_rank: u64,
    /// The worst.
    pub worst_rank: u64,
    /// The mean over the tasks.
    pub estimate: f64,
    /// The lower end of its own interval.
    pub ci_low: Option<f64>,
    /// The upper end.
    pub ci_high: Option<f64>,
    /// The mean cost of a cell in dollars; null unless every cell's is known.
    pub cost: Option<f64>,
    /// The same for its input and output tokens together.
    pub tokens: Option<f64>,
    /// Its cells that passed and that a scan flags; null if it has none, and not every pass could be checked.
    pub flagged_passes: Option<u64>,
    /// Its score at growing budgets; empty unless every episode's output tokens and the score's worst value are known.
    pub by_budget: Vec<AtBudget>,
}

/// A side's score if no episode could have spent more than a budget.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct AtBudget {
    /// The output tokens that one episode may spend.
    pub tokens: u64,
    /// The mean over the tasks, with the worst value for each episode that spent more.
    pub estimate: f64,
}
