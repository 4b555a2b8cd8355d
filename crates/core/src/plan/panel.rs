//! Scores that rest on several verdicts: a panel of judges, and a pairwise judge in its two orders.
//!
//! Each verdict comes from an ordinary judge among the set-up's scorers. A [`Panel`] follows those, and joins their scores.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{json::is_default, words};

/// A score that follows from those of some judges.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Panel {
    /// The judges, by their names as scorers. Each has one column for each of the panel's.
    pub judges: Vec<String>,
    /// How their scores become one.
    pub join: Join,
    /// The least and the greatest score that it can give.
    pub range: [f64; 2],
    /// It can give only 0 and 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub binary: bool,
    /// Whom its judges hold a cell against, if they are pairwise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub against: Option<Against>,
}

words! {
    /// How several judges' scores become one.
    Join {
        /// The verdict of more than half of them. It takes an odd number of judges, and two verdicts.
        Majority = "majority",
        /// Their mean.
        Mean = "mean",
        /// The middle one, or the mean of the two middle ones.
        Median = "median",
        /// The lowest, so that a pass needs every judge.
        Min = "min",
        /// The highest, so that a pass needs only one.
        Max = "max",
        /// The mean of the first, third and so on, minus that of the others. It is a pairwise judge's bias for position.
        PositionBias = "position-bias",
    }
}

impl Join {
    /// The joined score, or `None` without any score to join.
    pub fn of(self, mut scores: Vec<f64>) -> Option<f64> {
        let mean = |scores: Vec<f64>| scores.iter().sum::<f64>() / scores.len() as f64;
        let joined = match self {
            Self::Mean => mean(scores),
            Self::Majority | Self::Median => {
                scores.sort_by(f64::total_cmp);
                scores.get(scores.len() / 2)?.midpoint(scores[(scores.len() - 1) / 2])
            }
            Self::Min => scores.into_iter().reduce(f64::min)?,
            Self::Max => scores.into_iter().reduce(f64::max)?,
            Self::PositionBias => {
                let of_order = |skipped| mean(scores.iter().copied().skip(skipped).step_by(2).collect());
                of_order(0) - of_order(1)
            }
        };
        joined.is_finite().then_some(joined)
    }
}

/// The reference that a pairwise judge holds every cell against.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Against {
    /// The same task, model, grid point and seed in this arm.
    Arm(String),
    /// The same task, arm, grid point and seed with this model.
    Model(String),
}

impl Against {
    /// The column of the cell table, and the reference's value in it.
    pub fn level(&self) -> (&'static str, &str) {
        match self {
            Self::Arm(name) => ("arm", name),
            Self::Model(name) => ("model", name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Join;

    #[test]
    fn each_rule_joins_as_it_says() {
        let join = |rule: Join, scores: &[f64]| rule.of(scores.to_vec());
        assert_eq!(join(Join::Majority, &[1.0, 0.0, 1.0]), Some(1.0));
        assert_eq!(join(Join::Median, &[5.0, 1.0, 2.0, 4.0]), Some(3.0));
        assert_eq!(join(Join::Mean, &[5.0, 1.0, 3.0, 4.0]), Some(3.25));
        assert_eq!([Join::Min, Join::Max].map(|rule| join(rule, &[2.0, 1.0, 3.0])), [Some(1.0), Some(3.0)]);
        assert_eq!(join(Join::PositionBias, &[1.0, 0.0, 0.5, 0.5]), Some(0.5));
        assert_eq!([Join::Mean, Join::Median, Join::Min].map(|rule| join(rule, &[])), [None; 3]);
    }
}
