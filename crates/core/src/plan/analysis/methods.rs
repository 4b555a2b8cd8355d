//! The statistical methods that a plan can name.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An adjustment for multiple tests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Adjust {
    /// Holm's step-down method.
    #[default]
    Holm,
    /// Bonferroni's method.
    Bonferroni,
    /// Benjamini and Hochberg's method, which bounds the share of false findings.
    #[serde(alias = "bh")]
    BenjaminiHochberg,
    /// No adjustment.
    None,
}

/// A confidence interval's method.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Interval {
    /// Wilson's score interval, for a rate with one cell per task.
    Wilson,
    /// Student's t over tasks or clusters.
    T,
    /// The percentile bootstrap, over tasks or clusters.
    Bootstrap,
    /// The classical cluster-robust interval (CR1), which needs many clusters of like size.
    #[serde(alias = "cluster")]
    ClusterRobust,
    /// Tango's score interval, for a difference of rates with one cell per task and level.
    Tango,
    /// A score interval for a mean or a difference of values that have a range. It stays inside that range.
    Bounded,
    /// Student's t, longer on the side of the values' long tail.
    SkewedT,
    /// With `corrected_by`: the interval of PPI++, widened for few labels and for rare errors of the judge.
    PredictionPowered,
    /// With `corrected_by`: the interval of PPI++ as it was published, which is for large samples.
    Normal,
}

/// A paired test.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Test {
    /// The exact McNemar test, for a binary endpoint with one cell per task and level.
    Mcnemar,
    /// The t test on the tasks' mean differences.
    PairedT,
    /// Wilcoxon's signed-rank test.
    Wilcoxon,
    /// The test that flips the sign of each unit's difference.
    #[serde(alias = "sign-flip")]
    Permutation,
    /// Tango's score test, which is McNemar's against a margin.
    Tango,
    /// With `corrected_by`: the test that rejects what lies outside the interval.
    PredictionPowered,
}

/// What a contrast sets out to show.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Hypothesis {
    /// The levels differ, either way.
    #[default]
    Difference,
    /// They differ by less than the margin, by two one-sided tests.
    Equivalence,
    /// `left` is not worse than `right` by the margin or more, by one one-sided test.
    NonInferiority,
}

/// A shorthand for several contrasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Compare {
    /// Each other level against `right`, which for arms is by default the baseline.
    Baseline,
    /// Each level against each earlier one.
    AllPairs,
}

/// How a mixed model is fitted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Maximum likelihood with Laplace's approximation.
    #[default]
    Laplace,
    /// Mean-field variational Bayes, whose intervals are too narrow.
    Variational,
}
