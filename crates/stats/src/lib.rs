//! Intervals, tests, adjustments, mixed models and power.
//!
//! Every function is deterministic, and one that resamples takes its seed. `tests/it/reference.rs`
//! compares each with SciPy, statsmodels or R, and `benches/coverage` measures its error rates.

mod adjust;
mod agreement;
mod bounded;
mod corrected;
mod distributions;
mod logged;
pub mod mixed;
pub mod power;
mod ranks;
mod rates;
mod sample;
mod standings;
mod stream;

pub use adjust::{benjamini_hochberg, bonferroni, holm};
pub use agreement::{Coefficient, kappa, krippendorff_alpha};
pub use corrected::{Corrected, Judged, LabelDesign};
pub use logged::logged;
pub use ranks::{EXACT_RANKS, pseudomedian, wilcoxon};
pub use rates::{Pairs, pass_all, pass_at, wilson};
pub use sample::{Sample, Student};
pub use standings::rank_ranges;
pub use stream::Stream;

pub use distributions::{normal_quantile, t_quantile};

/// The ends of an interval.
pub type Ends = (f64, f64);

/// The p-values of a test against each of its two one-sided alternatives.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Tails {
    /// Against a true value below the hypothesis.
    pub below: f64,
    /// Against a true value above it.
    pub above: f64,
}

impl Tails {
    /// The two-sided p-value.
    pub fn both(self) -> f64 {
        (2.0 * self.below.min(self.above)).min(1.0)
    }
}

/// The arithmetic mean; NaN for no values.
pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// `to` minus `from`. What is only the rounding of two equal means is no difference.
pub fn difference(from: f64, to: f64) -> f64 {
    if (to - from).abs() <= 1e-14 * from.abs() { 0.0 } else { to - from }
}

/// Whether `alpha` can be the level of a test.
pub fn is_level(alpha: f64) -> bool {
    (1e-12..1.0).contains(&alpha)
}

/// `value` to this many significant digits. Platforms differ in the last bits of a logarithm, and
/// results must not.
pub fn significant(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// The least point between `low` and `high` from which `holds` is true, by bisection.
fn threshold(mut low: f64, mut high: f64, holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..200 {
        let middle = low / 2.0 + high / 2.0;
        if middle <= low || middle >= high {
            break;
        }
        *(if holds(middle) { &mut high } else { &mut low }) = middle;
    }
    high
}

/// A hash of this crate's source.
pub const SOURCE_HASH: &str = env!("SOURCE_HASH");
#[cfg(test)]
mod pinned;
#[cfg(test)]
mod tests;
