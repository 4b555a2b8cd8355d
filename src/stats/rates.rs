//! Methods for outcomes that are 0 or 1.

use super::{
    Ends, Tails,
    distributions::{binomial_cdf, normal_cdf, normal_quantile},
    is_level, threshold,
};

/// Wilson's score interval for `successes` out of `n`, with coverage `1 - alpha`.
pub fn wilson(successes: u64, n: u64, alpha: f64) -> Option<Ends> {
    if n == 0 || successes > n || !is_level(alpha) {
        return None;
    }
    let (z, k, total) = (normal_quantile(alpha / 2.0), successes as f64, n as f64);
    let centre = (k + z * z / 2.0) / (total + z * z);
    let half = z * (k * (total - k) / total + z * z / 4.0).sqrt() / (total + z * z);
    Some((if successes == 0 { 0.0 } else { centre - half }, if successes == n { 1.0 } else { centre + half }))
}

/// pass^k: the chance that `k` tries, drawn without replacement, all succeed. It needs `k` tries.
pub fn pass_all(successes: u64, tries: u64, k: u64) -> Option<f64> {
    (successes.max(k) <= tries)
        .then(|| (0..k).map(|i| successes.saturating_sub(i) as f64 / (tries - i) as f64).product())
}

/// pass@k: the chance that any of `k` tries, drawn without replacement, succeeds.
pub fn pass_at(successes: u64, tries: u64, k: u64) -> Option<f64> {
    pass_all(tries.checked_sub(successes)?, tries, k).map(|none| 1.0 - none)
}

/// Paired trials.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pairs {
    /// Pairs in which only the left one succeeded.
    pub left_only: u64,
    /// Pairs in which only the right one did.
    pub right_only: u64,
    /// Pairs in which both did, or neither.
    pub tied: u64,
}

impl Pairs {
    /// The exact two-sided McNemar test's p-value.
    pub fn mcnemar(self) -> f64 {
        let Self { left_only, right_only, .. } = self;
        if left_only.abs_diff(right_only) <= 1 {
            return 1.0;
        }
        (2.0 * binomial_cdf(left_only.min(right_only), left_only + right_only, 0.5)).min(1.0)
    }

    /// Tango's score test that the left rate minus the right is `difference`, which is between -1 and 1.
    /// It extends McNemar's test to a margin.
    pub fn tango(self, difference: f64) -> Tails {
        let z = self.score(difference);
        Tails { below: normal_cdf(z), above: normal_cdf(-z) }
    }

    /// The differences that Tango's test accepts. The interval has a width even if no pair is discordant.
    pub fn tango_interval(self, alpha: f64) -> Option<Ends> {
        let (n, z) = (self.n(), normal_quantile(Some(alpha).filter(|&alpha| is_level(alpha))? / 2.0));
        let estimate = (self.left_only as f64 - self.right_only as f64) / n;
        let ends =
            || (threshold(-1.0, estimate, |d| self.score(d) <= z), threshold(estimate, 1.0, |d| self.score(d) < -z));
        (n > 0.0).then(ends)
    }

    fn n(self) -> f64 {
        (self.left_only + self.right_only + self.tied) as f64
    }

    fn score(self, difference: f64) -> f64 {
        let (left, right, n, d) = (self.left_only as f64, self.right_only as f64, self.n(), difference);
        // The likeliest chance of a pair that only the right one wins, given the difference, solves a quadratic.
        let (a, b, c) = (2.0 * n, (2.0 * n - left + right) * d - left - right, -right * d * (1.0 - d));
        let chance = ((b * b - 4.0 * a * c).max(0.0).sqrt() - b) / (2.0 * a);
        let excess = left - right - n * d;
        if excess == 0.0 { 0.0 } else { excess / (n * (2.0 * chance + d * (1.0 - d))).max(0.0).sqrt() }
    }
}
