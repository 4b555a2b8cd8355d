//! Intervals for a mean whose values have a known range.
//!
//! Wilson's and Tango's intervals are for values that are only ever at the ends of the range. They stay inside it, and
//! have a width even if all values are equal. Values between the ends vary less. So the intervals here are those two,
//! with their critical value scaled by how much of the largest possible spread the sample has. For a sample of zeros
//! that is all of it, since the next task might be a 1.

use std::collections::HashMap;

use super::{
    Ends, Sample,
    distributions::{normal_quantile, t_quantile},
    is_level,
    rates::{Discordance, score_interval},
};

/// The least weight that the largest possible spread keeps. `benches/coverage` chose it.
const LEAST_PRIOR: f64 = 0.05;
/// The weight that it keeps for a mean near an end of the range, where a few large values make most of the mean.
const PRIOR_NEAR_AN_END: f64 = 0.1;

impl Sample {
    /// The interval of the mean of values from `low` to `high`. It needs two units.
    pub fn bounded_interval(&self, [low, high]: [f64; 2], alpha: f64) -> Option<Ends> {
        let shares: Self = self.iter().map(|(total, weight)| ((total - low * weight) / (high - low), weight)).collect();
        let share = shares.estimate().clamp(0.0, 1.0);
        let units = shares.effective_units();
        let least_prior = (1.0 / (1.0 + units * share.min(1.0 - share))).clamp(LEAST_PRIOR, PRIOR_NEAR_AN_END);
        let critical = shares.scaled_critical_value(share * (1.0 - share), least_prior, alpha)?;
        let (lower, upper) = score_interval(share * units, units, critical);
        Some((low + lower * (high - low), low + upper * (high - low)))
    }

    /// The interval of the mean of paired differences, of values from `low` to `high`. It needs two units.
    pub fn bounded_difference_interval(&self, [low, high]: [f64; 2], alpha: f64) -> Option<Ends> {
        let shares: Self = self.iter().map(|(total, weight)| (total / (high - low), weight)).collect();
        let sizes: Self = shares.iter().map(|(total, weight)| (total.abs(), weight)).collect();
        let difference = shares.estimate();
        let size = sizes.estimate().min(1.0);
        let units = shares.effective_units();
        let critical = shares.scaled_critical_value((size - difference * difference).max(0.0), LEAST_PRIOR, alpha)?;
        let [left, right] = [size + difference, size - difference].map(|twice| units * twice.max(0.0) / 2.0);
        let (lower, upper) = Discordance { left, right, pairs: units }.interval(critical);
        Some((lower * (high - low), upper * (high - low)))
    }

    /// How many units of equal weight these are worth.
    fn effective_units(&self) -> f64 {
        let weights = || self.iter().map(|(_, weight)| weight);
        weights().sum::<f64>().powi(2) / weights().map(|weight| weight * weight).sum::<f64>()
    }

    /// `largest` is the variance that the values would have if each were at an end of its range, or were a tie.
    fn scaled_critical_value(&self, largest: f64, least_prior: f64, alpha: f64) -> Option<f64> {
        let student = self.student().filter(|_| is_level(alpha))?;
        let t = t_quantile(alpha / 2.0, student.freedom);
        let z = normal_quantile(alpha / 2.0);
        let units = self.effective_units();
        let squares = units * (units - 1.0) * student.error * student.error;
        // The fewer units differ from the commonest value, the less their spread can be trusted.
        let prior = (1.0 / (1.0 + self.uncommon_units() as f64)).max(least_prior);
        Some(((t * t * squares + z * z * prior) / (units * largest + prior)).sqrt())
    }

    fn uncommon_units(&self) -> usize {
        let mut counts = HashMap::<i64, usize>::new();
        self.means().iter().for_each(|mean| *counts.entry((mean * 1e9).round() as i64).or_default() += 1);
        self.units() - counts.into_values().max().unwrap_or(0)
    }
}
