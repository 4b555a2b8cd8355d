//! A figure that a log states, and the rules by which its harness may have computed it.

use std::sync::Arc;

use sealrun_core::imported::{Pooled, Statistic};

/// A figure in a log's results.
#[derive(Debug, Clone)]
pub struct Claim {
    pub score: String,
    pub metric: String,
    /// None for NaN and the infinities.
    pub value: Option<f64>,
    /// The usual rule comes first. There are others where the harness's versions or options differ.
    pub rules: Vec<Rule>,
    pub proof: Proof,
}

/// How sure it is that the harness used one of a claim's rules.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Proof {
    /// The log shows it. Only then does a figure that differs prove anything.
    Shown,
    /// The figure's name suggests it.
    Usual,
    /// Nothing does, and the rule is only tried.
    None,
}

impl Proof {
    pub fn shown_if(is_shown: bool) -> Self {
        if is_shown { Self::Shown } else { Self::Usual }
    }
}

/// One way from the rows to a figure.
#[derive(Debug, Clone)]
pub enum Rule {
    /// A statistic of some units' values.
    Of(Statistic, Units),
    /// A formula over sums of the rows' parts.
    Pooled(Pooled),
    /// The mean of the like figure of these logs, in which a sample or else a log weighs 1.
    Group { logs: Vec<usize>, weighs_samples: bool },
}

#[derive(Debug, Clone)]
pub enum Units {
    /// Each task that has a score, by this statistic of its samples.
    Tasks(Statistic),
    /// The same, with 0 for a score that is null.
    TasksWithZeros(Statistic),
    /// The same, with 0 also for a sample that has no score.
    TasksWithGaps(Statistic),
    /// Each sample that has a score.
    Samples,
    /// Each sample that has any score, with 0 for one that lacks this one.
    ScoredSamples,
    /// Each sample that ended, with 0 for one that has no score.
    SamplesWithZeros,
    /// The value that the log itself gives for each task, after the task's id.
    Reduced(Arc<[(String, f64)]>, Reducer),
}

/// What is known of a reducer whose options the log doesn't have.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reducer {
    /// It counts the samples that reach some threshold.
    Counting(Statistic),
    /// It takes a commonest value.
    Mode,
    Other,
}

impl Claim {
    /// Whether it is a measure of spread, and not the score's own figure.
    pub fn is_spread(&self) -> bool {
        use Statistic::{Deviation, IntervalHigh, IntervalLow, StandardError, Variance};
        self.metric.starts_with("stderr")
            || matches!(
                self.rules.first(),
                Some(Rule::Of(StandardError | Deviation | Variance | IntervalLow | IntervalHigh, _))
            )
    }

    pub fn is_of_group(&self) -> bool {
        matches!(self.rules.first(), Some(Rule::Group { .. }))
    }
}
