//! Wilcoxon's signed-rank test, and the effect that goes with it.

use super::{
    Ends,
    distributions::{normal_cdf, normal_quantile},
    is_level, threshold,
};

/// Up to this many differences the test is exact, ties or not.
pub const EXACT_RANKS: usize = 13;
/// Up to this many it is exact if none is zero or tied.
const EXACT_UNTIED: usize = 50;

/// The two-sided p-value that `differences` are symmetric about zero. Zeros are left out, and ties share a rank.
///
/// As in SciPy, it is exact for up to 13 differences, and for up to 50 without zeros and ties.
/// Otherwise it is the normal approximation, with no continuity correction.
pub fn wilcoxon(differences: &[f64]) -> f64 {
    let mut sorted: Vec<_> = differences.iter().copied().filter(|&difference| difference != 0.0).collect();
    sorted.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    // Doubled, a shared rank is whole. 2/3 - 1/3 and 1/3 are tied, whatever their last bits.
    let mut doubled = Vec::with_capacity(sorted.len());
    let mut plain = sorted.len() == differences.len();
    for tie in sorted.chunk_by(|a, b| b.abs() - a.abs() <= 1e-12 * b.abs()) {
        plain &= tie.len() == 1;
        doubled.extend(std::iter::repeat_n(2 * doubled.len() + tie.len() + 1, tie.len()));
    }
    let sum = |sign: f64| sorted.iter().zip(&doubled).filter(|(d, _)| **d * sign > 0.0).map(|(_, rank)| rank).sum();
    let positive: usize = sum(1.0);
    let negative: usize = sum(-1.0);
    let tail = if positive == negative {
        0.5
    } else if differences.len() <= if plain { EXACT_UNTIED } else { EXACT_RANKS } {
        rank_sums(&doubled)[..=positive.min(negative)].iter().sum()
    } else {
        let variance: f64 = doubled.iter().map(|&rank| (rank as f64).powi(2)).sum();
        normal_cdf(-(positive.abs_diff(negative) as f64) / variance.sqrt())
    };
    (2.0 * tail).min(1.0)
}

/// The chance of each sum, if every rank counts on the toss of a coin.
fn rank_sums(ranks: &[usize]) -> Vec<f64> {
    let mut chances = vec![0.0; ranks.iter().sum::<usize>() + 1];
    chances[0] = 1.0;
    for &rank in ranks {
        for sum in (0..chances.len()).rev() {
            chances[sum] = (chances[sum] + sum.checked_sub(rank).map_or(0.0, |less| chances[less])) / 2.0;
        }
    }
    chances
}

/// Hodges and Lehmann's estimate, which is the median of the means of all pairs of `values`, with its interval.
/// There is no interval if the values are too few for `alpha`.
pub fn pseudomedian(values: &[f64], alpha: f64) -> Option<(f64, Option<Ends>)> {
    let mut halves: Vec<_> = values.iter().map(|value| value / 2.0).collect();
    halves.sort_by(f64::total_cmp);
    let least = 2.0 * halves.first()?;
    let greatest = 2.0 * halves.last()?;
    let n = halves.len();
    // The pairs are never listed: how many means are at most `bound`, and the greatest of those.
    let up_to = |bound: f64| {
        let mut end = n;
        let mut count = 0;
        let mut top = least;
        for (start, first) in halves.iter().enumerate() {
            while end > start && first + halves[end - 1] > bound {
                end -= 1;
            }
            if end > start {
                count = count + end - start;
                top = top.max(first + halves[end - 1]);
            }
        }
        (count, top)
    };
    let nth = |rank: usize| match up_to(least).0 >= rank {
        true => least,
        false => up_to(threshold(least, greatest, |bound| up_to(bound).0 >= rank)).1,
    };
    let pairs = n * (n + 1) / 2;
    let outside = match n {
        _ if !is_level(alpha) => 0,
        ..=EXACT_UNTIED => {
            let chances = rank_sums(&(1..=n).collect::<Vec<_>>());
            let tails = chances.iter().scan(0.0, |tail, chance| Some(*tail + chance).inspect(|sum| *tail = *sum));
            tails.take_while(|&tail| tail < alpha / 2.0).count()
        }
        _ => {
            let spread = (pairs as f64 * (2 * n + 1) as f64 / 12.0).sqrt();
            (pairs as f64 / 2.0 - normal_quantile(alpha / 2.0) * spread + 0.5) as usize
        }
    };
    let estimate = nth(pairs.div_ceil(2)) / 2.0 + nth(pairs / 2 + 1) / 2.0;
    Some((estimate, (outside > 0).then(|| (nth(outside), nth(pairs + 1 - outside)))))
}
