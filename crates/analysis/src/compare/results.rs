//! What a comparison gives.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::analysis::{Ranking, Refusal};
use sealrun_core::{
    plan::{Better, Interval, Test},
    verify::Stamp,
};

/// What `audit compare --json` prints.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Comparison {
    /// Every reason why there are no results.
    pub refusals: Vec<Refusal>,
    /// The level of the tests; intervals cover 1 - alpha.
    pub alpha: f64,
    /// Each side against its baseline; empty after a refusal.
    pub pairings: Vec<Pairing>,
    /// The sides in their order, for each benchmark and score. It is empty unless they were ranked.
    pub rankings: Vec<Ranking>,
    /// What was not compared, and why.
    pub notes: Vec<String>,
    /// What was not ranked, and why.
    pub unranked: Vec<String>,
    /// What a reader of these numbers must know.
    pub stamps: Vec<Stamp>,
}

/// Two sides.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Pairing {
    /// The baseline.
    pub a: String,
    /// What is held against it.
    pub b: String,
    /// One for each score.
    pub differences: Vec<ScoreDifference>,
    /// All else in which they are known to differ.
    pub confounds: Vec<Confound>,
    /// What casts doubt on all of its numbers.
    pub warnings: Vec<String>,
}

/// B minus A in one score, over the means of their tasks.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ScoreDifference {
    /// The score; `A=B` if the sides call it otherwise.
    pub score: String,
    /// Which value is the better one; null if nothing says.
    pub better: Option<Better>,
    /// Whether that is known to be the lower one.
    pub lower_is_better: bool,
    /// The figures are no means but a formula over all tasks, such as perplexity. The error is then the jackknife's.
    pub pooled: bool,
    /// The tasks that are compared.
    pub n: u64,
    /// The label whose values are the units of the interval and the test, if a run's plan names one.
    pub cluster: Option<String>,
    /// A's mean.
    pub a_mean: f64,
    /// B's mean.
    pub b_mean: f64,
    /// The mean difference.
    pub estimate: f64,
    /// The interval's lower end.
    pub ci_low: Option<f64>,
    /// Its upper end.
    pub ci_high: Option<f64>,
    /// Its method.
    pub interval: Interval,
    /// The test.
    pub test: Test,
    /// Its two-sided p-value.
    pub p: f64,
    /// After Holm's adjustment over all differences of the comparison.
    pub p_adjusted: f64,
    /// The tasks on which A is higher.
    pub a_only: u64,
    /// Those on which B is.
    pub b_only: u64,
    /// The same among cells that share a task and a seed. No test counts these.
    pub cell_pairs: CellPairs,
    /// Each task on which they differ.
    pub flipped: Vec<Flip>,
    /// The tasks that were unpaired or failed, and so were dropped or given the worst value.
    pub missing: Vec<String>,
    /// What weakens these numbers.
    pub warnings: Vec<String>,
}

/// Cells that share a task and a seed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CellPairs {
    /// How many pairs there are.
    pub n: u64,
    /// Those in which A is higher.
    pub a_only: u64,
    /// Those in which B is.
    pub b_only: u64,
}

/// A task on which two sides differ.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Flip {
    /// The task.
    pub task: String,
    /// A's mean on it.
    pub a: f64,
    /// B's.
    pub b: f64,
}

/// Something other than the scores in which two sides differ.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Confound {
    /// A setting's dotted path, or a part of the tasks.
    pub what: String,
    /// A's setting; null if it has none.
    pub a: Value,
    /// B's.
    pub b: Value,
    /// For a part of the tasks, those in which it differs.
    pub tasks: Vec<String>,
}

impl ScoreDifference {
    /// How much worse B is than A; negative if it is better. It means something only if `better` is known.
    pub fn loss(&self) -> f64 {
        if self.lower_is_better { self.estimate } else { -self.estimate }
    }
}
