//! The statistics that other harnesses report.

/// How a log's figure joins values. `sealrun-stats` computes it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Statistic {
    Mean,
    StandardError,
    Deviation,
    Variance,
    PopulationVariance,
    /// The lower end of Student's 95% interval for the mean.
    IntervalLow,
    /// The upper end of that interval.
    IntervalHigh,
    Sum,
    Min,
    Max,
    Median,
    /// The greater of the two middle values.
    UpperMedian,
    /// The middle value, without sorting.
    Middle,
    AtLeast(u64),
    PassAt(u64),
    PassAll(u64),
}

impl Statistic {
    /// Whether it only asks which values are successes.
    pub fn counts_successes(self) -> bool {
        matches!(self, Self::AtLeast(_) | Self::PassAt(_) | Self::PassAll(_))
    }
}
