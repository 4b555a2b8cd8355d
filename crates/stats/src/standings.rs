//! The ranks that several sides may truly have, from their values on the same tasks.
//!
//! Each side is tested against each other one in both directions, and Holm's method bounds the chance that any of these
//! findings is false. A side's best rank counts those that are found to be ahead of it, and its worst those behind.
//! So all the ranges hold at once.

use super::{Pairs, Sample, difference, holm};

/// For each side its best and its worst rank, from 1. Higher values are better.
///
/// `values` has each side's value on each task. `clusters` has each task's cluster, counted from 0, if the tasks are not the units.
pub fn rank_ranges(values: &[Vec<f64>], clusters: Option<&[usize]>, alpha: f64) -> Vec<[usize; 2]> {
    let sides = values.len();
    let are_trials = clusters.is_none() && values.iter().flatten().all(|&value| value == 0.0 || value == 1.0);
    let mut claims = Vec::new();
    let mut p_values = Vec::new();
    for (a, b) in (0..sides).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let differences: Vec<_> = values[a].iter().zip(&values[b]).map(|(&a, &b)| -difference(a, b)).collect();
        let p =
            if are_trials { Pairs::of_differences(&differences).mcnemar() } else { paired_t(&differences, clusters) };
        claims.push(if differences.iter().sum::<f64>() > 0.0 { (a, b) } else { (b, a) });
        p_values.push(p / 2.0);
    }
    // The opposite of each claim is a hypothesis too, for which there is no evidence.
    p_values.resize(2 * claims.len(), 1.0);
    let mut ranges = vec![[1, sides]; sides];
    for ((ahead, behind), _) in claims.into_iter().zip(holm(&p_values)).filter(|(_, p)| *p <= alpha) {
        ranges[ahead][1] -= 1;
        ranges[behind][0] += 1;
    }
    ranges
}

/// The two-sided p-value. It is never below that of a sign test in which all units that differ agree, since a few equal
/// differences have no spread, and t would take them for certain.
fn paired_t(differences: &[f64], clusters: Option<&[usize]>) -> f64 {
    let sample = Sample::in_clusters(differences, clusters);
    let differing = sample.iter().filter(|(total, _)| *total != 0.0).count() as u64;
    let least = Pairs { left_only: differing, right_only: 0, tied: 0 }.mcnemar();
    sample.student().and_then(|student| student.test(0.0)).map_or(least, |tails| tails.both().max(least))
}

impl Sample {
    /// One unit for each cluster, counted from 0. Without clusters, it is one for each value.
    pub fn in_clusters(values: &[f64], clusters: Option<&[usize]>) -> Self {
        let Some(clusters) = clusters else { return Self::of(values) };
        let mut units = vec![(0.0, 0.0); clusters.iter().max().map_or(0, |last| last + 1)];
        for (value, &cluster) in values.iter().zip(clusters) {
            units[cluster] = (units[cluster].0 + value, units[cluster].1 + 1.0);
        }
        units.into_iter().collect()
    }
}
