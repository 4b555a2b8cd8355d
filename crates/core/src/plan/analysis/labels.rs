//! A sample of cells that raters label.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::{self, is_default};

/// A question that raters answer of a random sample of the scored cells.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LabelPlan {
    /// How many cells the sample has. If fewer are scored, it has them all.
    pub cells: u64,
    /// The score or the flag that the labels check; by default the study's only judged score.
    #[serde(default, skip_serializing_if = "is_default")]
    pub score: Option<String>,
    /// What raters are asked; by default what the judge is, or whether the flag is true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub question: Option<String>,
    /// The value of each word that raters may answer with; by default the judge's, or else `yes` and `no`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub verdicts: IndexMap<String, f64>,
    /// Instead of words, the least and the greatest number that they may answer with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub range: Option<[f64; 2]>,
}

impl LabelPlan {
    /// The words with their values. There are none if it has a range.
    pub fn choices(&self) -> Vec<(&str, f64)> {
        match self.range {
            Some(_) => Vec::new(),
            None if self.verdicts.is_empty() => vec![("yes", 1.0), ("no", 0.0)],
            None => self.verdicts.iter().map(|(word, &value)| (word.as_str(), value)).collect(),
        }
    }

    /// The least and the greatest label.
    pub fn ends(&self) -> [f64; 2] {
        let widen = |[low, high]: [f64; 2], (_, value): (&str, f64)| [low.min(value), high.max(value)];
        self.range.unwrap_or_else(|| self.choices().into_iter().fold([f64::INFINITY, f64::NEG_INFINITY], widen))
    }

    /// Whether a rater can give this label.
    pub fn allows(&self, label: f64) -> bool {
        match self.range {
            Some([low, high]) => (low..=high).contains(&label),
            None => self.choices().iter().any(|&(_, value)| value == label),
        }
    }
}
