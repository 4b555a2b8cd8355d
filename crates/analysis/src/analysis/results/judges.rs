//! How well a judge agrees with raters.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Levels, statistics::Shift};

/// A score against the labels of one group's sampled cells.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Agreement {
    /// The judge's score, or the flag.
    pub score: String,
    /// The column with the labels.
    pub labels: String,
    /// The group's model and arm, or its levels of a table's factors. It is empty for all cells together.
    pub group: Levels,
    /// The labelled cells.
    pub cells: u64,
    /// Their labels. Each rater's counts by itself.
    pub ratings: u64,
    /// The mean of the score minus the label. Above 0, the judge gives more than the raters.
    pub bias: Shift,
    /// Cohen's kappa; null if the values are no categories, or only one occurs.
    pub kappa: Option<Shift>,
    /// Krippendorff's alpha with the interval metric; null if only one value occurs.
    pub alpha: Option<Shift>,
    /// The same among the raters, in the cells that several have labelled.
    pub among_raters: Option<Shift>,
    /// How often each score meets each label; empty if the values are no categories.
    pub confusion: Vec<Confusion>,
}

/// One entry of a confusion matrix.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Confusion {
    /// The score.
    pub judged: f64,
    /// The label.
    pub label: f64,
    /// How many labels have that value, of cells with that score.
    pub count: u64,
}
