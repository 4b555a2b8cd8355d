//! How well raters agree, beyond what chance would give.
//!
//! Both measures are 1 minus the observed disagreement over the expected one. The jackknife gives their interval, but that
//! has no width where all agree. So it is widened to what the bounded interval of the observed disagreement allows.

use std::collections::BTreeMap;

use super::{Ends, Sample, Student};

/// A measure of agreement.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Coefficient {
    /// It is 1 for full agreement, and 0 for that of chance.
    pub estimate: f64,
    /// Its interval, which needs two units.
    pub ends: Option<Ends>,
}

/// Cohen's kappa of pairs of categories, each after its unit. It is undefined if only one category occurs.
pub fn kappa(pairs: &[(u32, [f64; 2])], alpha: f64) -> Option<Coefficient> {
    let mut categories: Vec<_> = pairs.iter().flat_map(|(_, pair)| *pair).collect();
    categories.sort_by(f64::total_cmp);
    categories.dedup();
    let kinds = categories.len();
    // After the disagreements and the pairs come the first rater's counts of each category, and then the second's.
    let sums = pairs.iter().map(|&(unit, pair)| {
        let mut sums = vec![0.0; 2 + 2 * kinds];
        sums[..2].copy_from_slice(&[f64::from(pair[0] != pair[1]), 1.0]);
        for (rater, value) in pair.into_iter().enumerate() {
            sums[2 + rater * kinds + categories.partition_point(|&known| known < value)] = 1.0;
        }
        (unit, sums)
    });
    let expected = |sums: &[f64]| {
        let (first, second) = sums[2..].split_at(kinds);
        1.0 - first.iter().zip(second).map(|(a, b)| a * b).sum::<f64>() / (sums[1] * sums[1])
    };
    coefficient(sums, expected, alpha)
}

/// Krippendorff's alpha with the interval metric, which for two categories is the nominal one.
///
/// Each item has its unit and its ratings, and counts if it has two or more. `width` is that of a rating's range, if that is known.
pub fn krippendorff_alpha(items: &[(u32, Vec<f64>)], width: Option<f64>, alpha: f64) -> Option<Coefficient> {
    let items = || items.iter().filter(|(_, ratings)| ratings.len() > 1);
    let all = || items().flat_map(|(_, ratings)| ratings).copied();
    let least = all().reduce(f64::min)?;
    let width = (all().fold(least, f64::max) - least).max(width.unwrap_or(0.0));
    // The squared differences of all ordered pairs of so many values, from their sum and the sum of their squares.
    let differences = |count: f64, sum: f64, squares: f64| 2.0 * (count * squares - sum * sum).max(0.0);
    // After the disagreements and the ratings come those two sums.
    let sums = items().map(|(unit, ratings)| {
        let count = ratings.len() as f64;
        let shares = || ratings.iter().map(|rating| (rating - least) / width);
        let sum = shares().sum();
        let squares = shares().map(|share| share * share).sum();
        (*unit, vec![differences(count, sum, squares) / (count - 1.0), count, sum, squares])
    });
    coefficient(sums, |sums| differences(sums[1], sums[2], sums[3]) / (sums[1] * (sums[1] - 1.0)), alpha)
}

/// The sums of each item begin with its disagreement and its weight, whose ratio is between 0 and 1.
fn coefficient(
    items: impl Iterator<Item = (u32, Vec<f64>)>,
    expected: impl Fn(&[f64]) -> f64,
    alpha: f64,
) -> Option<Coefficient> {
    let add = |total: &mut Vec<f64>, sums: &[f64]| {
        total.resize(sums.len(), 0.0);
        total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
    };
    let mut units = BTreeMap::<u32, Vec<f64>>::new();
    let mut total = Vec::new();
    for (unit, sums) in items {
        add(units.entry(unit).or_default(), &sums);
        add(&mut total, &sums);
    }
    let value = |sums: &[f64]| {
        let expected = (!sums.is_empty()).then(|| expected(sums)).filter(|&expected| expected > 1e-14)?;
        Some(1.0 - sums[0] / sums[1] / expected)
    };
    let estimate = value(&total)?;
    let without = |own: &Vec<f64>| value(&Vec::from_iter(total.iter().zip(own).map(|(total, own)| total - own)));
    let without_each: Option<Vec<_>> = units.values().map(without).collect();
    let jackknifed = without_each.and_then(|values| Student::jackknife(estimate, &values)?.interval(alpha));
    let observed: Sample = units.values().map(|sums| (sums[0], sums[1])).collect();
    let ends = observed.bounded_interval([0.0, 1.0], alpha).map(|(least, most)| {
        // If all hangs on one unit, nothing is known.
        let (low, high) = jackknifed.unwrap_or((-1.0, 1.0));
        (low.min(1.0 - most / expected(&total)).max(-1.0), high.max(1.0 - least / expected(&total)).min(1.0))
    });
    Some(Coefficient { estimate, ends })
}
