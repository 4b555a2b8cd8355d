//! Intervals, tests and adjustments. Every test and interval is two-sided.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal, StudentsT};

/// Wilson's score interval for `successes` out of `n`, with coverage `1 - alpha`.
pub fn wilson(successes: u64, n: u64, alpha: f64) -> Option<(f64, f64)> {
    if n == 0 || successes > n || !is_level(alpha) {
        return None;
    }
    let z = Normal::standard().inverse_cdf(1.0 - alpha / 2.0);
    let (k, total) = (successes as f64, n as f64);
    let centre = (k + z * z / 2.0) / (total + z * z);
    let half = z * (k * (total - k) / total + z * z / 4.0).sqrt() / (total + z * z);
    Some((if successes == 0 { 0.0 } else { centre - half }, if successes == n { 1.0 } else { centre + half }))
}

/// The exact McNemar test's p-value, from the two counts of discordant pairs.
pub fn mcnemar(left_only: u64, right_only: u64) -> f64 {
    if left_only.abs_diff(right_only) <= 1 {
        return 1.0;
    }
    let fair = Binomial::new(0.5, left_only + right_only).expect("one half is a probability");
    (2.0 * fair.cdf(left_only.min(right_only))).min(1.0)
}

/// The arithmetic mean; NaN for no values.
pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Student's interval for the mean, with coverage `1 - alpha`. It needs two values.
pub fn t_interval(values: &[f64], alpha: f64) -> Option<(f64, f64)> {
    let (distribution, error) = standard_error(values).filter(|_| is_level(alpha))?;
    let (mean, half) = (mean(values), error * distribution.inverse_cdf(1.0 - alpha / 2.0));
    Some((mean - half, mean + half))
}

/// The p-value of the t test that the mean is zero. It needs two values, and is undefined for
/// values that are all the same unless they are all zero.
pub fn t_test(values: &[f64]) -> Option<f64> {
    let (distribution, error) = standard_error(values)?;
    if values.iter().all(|&value| value == values[0]) {
        return (values[0] == 0.0).then_some(1.0);
    }
    let t = mean(values) / error;
    t.is_finite().then(|| 2.0 * distribution.cdf(-t.abs()))
}

fn standard_error(values: &[f64]) -> Option<(StudentsT, f64)> {
    let (n, mean) = (values.len() as f64, mean(values));
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (n - 1.0);
    Some((StudentsT::new(0.0, 1.0, n - 1.0).ok()?, (variance / n).sqrt())).filter(|(_, error)| error.is_finite())
}

/// Holm's adjusted p-values, in the order given.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let (mut adjusted, mut floor) = (vec![0.0; p_values.len()], 0.0_f64);
    for (rank, index) in order.into_iter().enumerate() {
        floor = floor.max((p_values.len() - rank) as f64 * p_values[index]).min(1.0);
        adjusted[index] = floor;
    }
    adjusted
}

/// Whether `alpha` can be the level of a test.
pub fn is_level(alpha: f64) -> bool {
    (1e-12..1.0).contains(&alpha)
}

/// The reference values are from SciPy and statsmodels.
#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn near(found: &[f64], expected: &[f64]) {
        assert_eq!(found.len(), expected.len());
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-10), "{found:?} is not {expected:?}");
    }

    #[test]
    fn wilson_holds_at_the_edges() {
        near(&<[f64; 2]>::from(wilson(0, 40, 0.05).unwrap()), &[0.0, 0.08762160119728668]);
        near(&<[f64; 2]>::from(wilson(399, 400, 0.01).unwrap()), &[0.9790585704960127, 0.9997064182612275]);
        assert_eq!(wilson(0, 0, 0.05), None);
    }

    #[test]
    fn mcnemar_is_exact_for_small_and_large_counts() {
        let found = [(9, 1), (0, 6), (480, 560), (0, 0)].map(|(left, right)| mcnemar(left, right));
        near(&found, &[0.021484375, 0.03125, 0.014259079095385853, 1.0]);
    }

    #[test]
    fn the_t_test_is_undefined_without_spread() {
        let values = [0.5, -1.0, 2.25, 1.0, 0.0, 3.5];
        let (low, high) = t_interval(&values, 0.05).unwrap();
        near(&[t_test(&values).unwrap(), low, high], &[0.1751143748325766, -0.6538838206024624, 2.737217153935796]);
        assert_eq!([t_test(&[1.0]), t_test(&[1.0, 1.0]), t_test(&[0.0, 0.0])], [None, None, Some(1.0)]);
    }

    #[test]
    fn holm_never_lets_a_larger_p_overtake_a_smaller() {
        near(&holm(&[0.01, 0.04, 0.03, 0.005, 0.5]), &[0.04, 0.09, 0.09, 0.025, 0.5]);
    }
}
