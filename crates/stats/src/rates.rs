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
    Some(score_interval(successes as f64, n as f64, normal_quantile(alpha / 2.0)))
}

/// The same for counts that need not be whole, at the critical value `z`.
pub(super) fn score_interval(k: f64, total: f64, z: f64) -> Ends {
    let centre = (k + z * z / 2.0) / (total + z * z);
    let half = z * (k * (total - k) / total + z * z / 4.0).sqrt() / (total + z * z);
    (if k == 0.0 { 0.0 } else { centre - half }, if k == total { 1.0 } else { centre + half })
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
    /// From each pair's left value minus its right one.
    pub fn of_differences(differences: &[f64]) -> Self {
        let left_only = differences.iter().filter(|&&it| it > 0.0).count() as u64;
        let right_only = differences.iter().filter(|&&it| it < 0.0).count() as u64;
        Self { left_only, right_only, tied: differences.len() as u64 - left_only - right_only }
    }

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
        let z = self.discordance().score(difference);
        Tails { below: normal_cdf(z), above: normal_cdf(-z) }
    }

    /// The differences that Tango's test accepts. The interval has a width even if no pair is discordant.
    pub fn tango_interval(self, alpha: f64) -> Option<Ends> {
        let z = normal_quantile(Some(alpha).filter(|&alpha| is_level(alpha))? / 2.0);
        let counts = self.discordance();
        (counts.pairs > 0.0).then(|| counts.interval(z))
    }

    fn discordance(self) -> Discordance {
        let pairs = (self.left_only + self.right_only + self.tied) as f64;
        Discordance { left: self.left_only as f64, right: self.right_only as f64, pairs }
    }
}

/// How many of so many pairs each side wins. The counts need not be whole.
pub(super) struct Discordance {
    pub left: f64,
    pub right: f64,
    pub pairs: f64,
}

impl Discordance {
    /// The differences whose score is within the critical value `z`.
    pub fn interval(&self, z: f64) -> Ends {
        let estimate = (self.left - self.right) / self.pairs;
        (threshold(-1.0, estimate, |d| self.score(d) <= z), threshold(estimate, 1.0, |d| self.score(d) < -z))
    }

    fn score(&self, difference: f64) -> f64 {
        let left = self.left;
        let right = self.right;
        let n = self.pairs;
        let d = difference;
        // The likeliest chance of a pair that only the right one wins, given the difference, solves a quadratic.
        let a = 2.0 * n;
        let b = (2.0 * n - left + right) * d - left - right;
        let c = -right * d * (1.0 - d);
        let chance = ((b * b - 4.0 * a * c).max(0.0).sqrt() - b) / (2.0 * a);
        let excess = left - right - n * d;
        if excess == 0.0 { 0.0 } else { excess / (n * (2.0 * chance + d * (1.0 - d))).max(0.0).sqrt() }
    }
}
