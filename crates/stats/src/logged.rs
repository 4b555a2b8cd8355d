//! The statistics that other harnesses report, computed as those harnesses compute them.

use sealrun_core::imported::Statistic;

use crate::{mean, pass_all, pass_at, t_quantile};

/// None if there are no values, or too few for this statistic.
pub fn logged(statistic: Statistic, values: &[f64]) -> Option<f64> {
    let n = Some(values.len()).filter(|&n| n > 0)?;
    let mean = mean(values);
    let squares = || values.iter().map(|value| (value - mean).powi(2)).sum::<f64>();
    let variance = || squares() / (n - 1).max(1) as f64;
    let margin = || t_quantile(0.025, (n - 1).max(1) as f64) * (variance() / n as f64).sqrt();
    let passed = values.iter().filter(|&&value| value >= 1.0).count() as u64;
    let sorted = || {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        sorted
    };
    match statistic {
        Statistic::Mean => Some(mean),
        Statistic::StandardError => Some((variance() / n as f64).sqrt()),
        Statistic::Deviation => Some(variance().sqrt()),
        Statistic::Variance => Some(variance()),
        Statistic::PopulationVariance => Some(squares() / n as f64),
        Statistic::IntervalLow => Some(mean - margin()),
        Statistic::IntervalHigh => Some(mean + margin()),
        Statistic::Sum => Some(values.iter().sum()),
        Statistic::Min => values.iter().copied().reduce(f64::min),
        Statistic::Max => values.iter().copied().reduce(f64::max),
        Statistic::Median => Some(sorted()).map(|sorted| f64::midpoint(sorted[(n - 1) / 2], sorted[n / 2])),
        Statistic::UpperMedian => Some(sorted()[n / 2]),
        Statistic::Middle => Some(values[n / 2]),
        Statistic::AtLeast(k) => Some(u8::from(passed >= k).into()),
        Statistic::PassAt(k) => pass_at(passed, n as u64, k),
        Statistic::PassAll(k) => pass_all(passed, n as u64, k),
    }
}
