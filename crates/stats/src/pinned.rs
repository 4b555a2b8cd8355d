//! Every method on seeded samples, from empty and constant ones to large ones, held to the hash of what it gave in release 0.2.
//!
//! A stored run must analyze to the same numbers for ever. These hashes show that nothing has changed, and not that the numbers
//! are right: `tests/it/reference.rs` shows that, against other programs.

use std::fmt::{Debug, Write};

use sealrun_core::{imported::Statistic, journal::Digest};

use super::{
    mixed::{Model, Trial},
    power::Design,
    *,
};

const ALPHAS: [f64; 2] = [0.05, 0.3];

/// Results, to nine decimals.
#[derive(Default)]
struct Seen(String);

impl Seen {
    fn add(&mut self, result: impl Debug) {
        writeln!(self.0, "{result:.9?}").unwrap();
    }

    #[track_caller]
    fn is(self, hash: &str) {
        assert_eq!(format!("{:.12}", Digest::of(self.0.as_bytes())), hash);
    }
}

/// Values from 0 to 1: all alike, of two kinds, tied, spread and skewed.
fn shares() -> Vec<Vec<f64>> {
    let mut stream = Stream::new(7);
    let shapes: [fn(f64) -> f64; 8] = [
        |_| 0.0,
        |_| 1.0,
        |_| 0.25,
        |x| f64::from(x < 0.3),
        |x| (x * 5.0).floor() / 4.0,
        |x| x,
        |x| x * x * x * x * x * x,
        |x| 1.0 - x * x * x * x,
    ];
    let kinds = [0, 1, 2, 3, 5, 8, 13, 14, 31, 60].into_iter().flat_map(|size| shapes.map(|shape| (size, shape)));
    kinds.map(|(size, shape)| (0..size).map(|_| shape(stream.fraction())).collect()).collect()
}

/// Each of those, less another of its size.
fn differences() -> Vec<Vec<f64>> {
    let all = shares();
    let less = |a: &Vec<f64>, b: &Vec<f64>| a.iter().zip(b).map(|(a, b)| a - b).collect();
    all.chunks(8).flat_map(|same| (0..8).map(move |n| less(&same[n], &same[(n * 3 + 3) % 8]))).collect()
}

/// The values as units of their own, and in clusters of unequal sizes.
fn samples(values: &[f64]) -> [Sample; 2] {
    let clusters: Vec<_> = (0..values.len()).map(|n| (3 * n).isqrt().min(n)).collect();
    [Sample::of(values), Sample::in_clusters(values, Some(&clusters))]
}

#[test]
fn means_and_their_intervals() {
    let mut seen = Seen::default();
    for values in shares().into_iter().chain(differences()).filter(|values| !values.is_empty()) {
        for sample in samples(&values) {
            seen.add((sample.units(), sample.means(), sample.estimate(), sample.skewness()));
            for student in [sample.student(), sample.cluster_robust(), Student::jackknife(0.4, &values)] {
                seen.add(
                    student.map(|it| (it, it.interval(0.05), it.test(0.1), it.test(it.estimate).map(Tails::both))),
                );
            }
            seen.add(ALPHAS.map(|alpha| (sample.skewed_interval(alpha), sample.bootstrap(alpha, 41, 3))));
            seen.add([sample.sign_flip(32, 3), sample.sign_flip(50, 4)]);
        }
    }
    seen.is("9ad4686834d5");
}

#[test]
fn bounded_intervals() {
    let mut seen = Seen::default();
    let stretched = |values: &[f64], from: f64| Vec::from_iter(values.iter().map(|value| from + 3.0 * value));
    for (values, differences) in shares().into_iter().zip(differences()) {
        seen.add(samples(&stretched(&values, 2.0)).map(|it| it.bounded_interval([2.0, 5.0], 0.05)));
        seen.add(samples(&stretched(&differences, 0.0)).map(|it| it.bounded_difference_interval([2.0, 5.0], 0.1)));
        seen.add(Sample::of(&values).bounded_interval([0.0, 1.0], 0.3));
    }
    seen.is("5632524e7f09");
}

#[test]
fn rates() {
    let mut seen = Seen::default();
    let counts = [0, 1, 2, 7, 30];
    for (a, b, c) in counts.into_iter().flat_map(|a| counts.into_iter().flat_map(move |b| counts.map(|c| (a, b, c)))) {
        let pairs = Pairs { left_only: a, right_only: b, tied: c };
        seen.add((pairs.mcnemar(), pairs.tango_interval(0.05), [-0.2, 0.0, 0.1].map(|null| pairs.tango(null))));
        seen.add((ALPHAS.map(|alpha| wilson(a, a + b, alpha)), pass_at(a, a + b, c), pass_all(a, a + b, c)));
    }
    differences().iter().for_each(|values| seen.add(Pairs::of_differences(values)));
    seen.is("beab5db35403");
}

#[test]
fn ranks_and_adjustments() {
    let mut seen = Seen::default();
    for values in differences() {
        seen.add((wilcoxon(&values), ALPHAS.map(|alpha| pseudomedian(&values, alpha))));
    }
    for values in shares() {
        let p_values: Vec<_> = values.iter().map(|value| value / 7.0).collect();
        seen.add([holm(&p_values), bonferroni(&p_values), benjamini_hochberg(&p_values)]);
    }
    for sides in shares().chunks(8).skip(2) {
        let clusters: Vec<_> = (0..sides[0].len()).map(|n| n / 2).collect();
        seen.add(ALPHAS.map(|alpha| [None, Some(&clusters[..])].map(|clusters| rank_ranges(sides, clusters, alpha))));
    }
    seen.is("03d37c88bc4a");
}

#[test]
fn figures_of_logs() {
    use Statistic::*;
    let of_spread = [Mean, StandardError, Deviation, Variance, PopulationVariance, IntervalLow, IntervalHigh];
    let others = [Sum, Min, Max, Median, UpperMedian, Middle, AtLeast(2), PassAt(2), PassAll(2)];
    let mut seen = Seen::default();
    for values in shares() {
        seen.add(of_spread.map(|statistic| logged(statistic, &values)));
        seen.add(others.map(|statistic| logged(statistic, &values)));
    }
    seen.add(
        [(0.1 + 0.2, 0.3), (0.3, 0.1), (1e9, 1e9 + 1e-3), (0.0, 0.0)].map(|(from, to)| difference(from, to).to_bits()),
    );
    seen.add([0.0, 1e-300, 1e-9, 0.05, 0.5, 0.999, 1.0, -0.1, f64::NAN].map(is_level));
    seen.add([0.0, 1234.5678, -0.00012345, f64::INFINITY].map(|value| significant(value, 3)));
    seen.is("089854b2c65f");
}

#[test]
fn agreement() {
    let mut seen = Seen::default();
    let all = shares();
    for same in all.chunks(8) {
        for (a, b) in [(0, 0), (0, 1), (3, 3), (3, 0), (3, 4), (4, 4), (4, 5)] {
            let both = || same[a].iter().zip(&same[b]).zip(0..).map(|((&a, &b), n)| (n * 2 / 3, [a, b]));
            let items: Vec<_> =
                both().map(|(unit, [a, b])| (unit, [a, b, a][..1 + (unit as usize + 1) % 3].to_vec())).collect();
            seen.add(kappa(&Vec::from_iter(both()), 0.05));
            seen.add([None, Some(2.0)].map(|width| krippendorff_alpha(&items, width, 0.1)));
        }
    }
    seen.is("b5821df0005d");
}

#[test]
fn corrected_estimates() {
    let mut seen = Seen::default();
    let mut stream = Stream::new(11);
    for (cells, share_labelled) in [(2, 1.0), (6, 0.5), (20, 0.3), (20, 1.0), (70, 0.4), (70, 0.0)] {
        for (rate, errors) in [(0.0, 0.0), (1.0, 0.0), (0.5, 0.0), (0.3, 0.2), (0.9, 0.1), (0.5, 0.9)] {
            for (per_task, per_unit, top) in [(1, 1, 1.0), (2, 4, 2.0)] {
                let mut cell = |n: u32| {
                    let truth = stream.fraction() < rate;
                    let score = top * f64::from(truth != (stream.fraction() < errors));
                    let label = (stream.fraction() < share_labelled).then_some(top * f64::from(truth));
                    Judged { task: n / per_task, unit: n / per_unit, score, label }
                };
                let sides = [(); 2].map(|()| Vec::from_iter((0..cells).map(&mut cell)));
                for found in [Corrected::of(&sides[..1]), Corrected::of(&sides)].into_iter().flatten() {
                    seen.add((&found, found.normal_interval(0.1), found.normal_test(0.2)));
                    seen.add((found.interval(top, 0.05), found.test(0.1, top)));
                }
            }
        }
    }
    for (spread, explained, cells) in [(0.4, 0.6, 500), (0.5, 0.0, 40), (0.0, 0.0, 100), (2.0, 1.0, 20)] {
        let design = LabelDesign { spread, explained, cells };
        seen.add((design.half_width(17, 0.05), [0.01, 0.06, 0.12, 2.0].map(|width| design.labels(width, 0.05))));
    }
    seen.is("9f07a45a85cd");
}

#[test]
fn power() {
    let mut seen = Seen::default();
    let of_rate = |rate, correlation| Design::Rate { rate, correlation };
    let designs = [Design::Spread(0.3), Design::Spread(0.0), Design::Discordance(0.3), Design::Discordance(1.0)];
    for design in
        designs.into_iter().chain([of_rate(0.4, 0.3), of_rate(0.85, 0.0), of_rate(0.1, 0.9), of_rate(0.5, -0.5)])
    {
        for effect in [0.0, 0.12, -0.2, 0.3, 0.7] {
            seen.add([0, 1, 2, 9, 40].map(|tasks| design.power(tasks, effect, 0.05)));
        }
        seen.add((design.power(3000, 0.02, 0.05), design.tasks(0.25, 0.1, 0.7), design.effect(25, 0.1, 0.6)));
    }
    seen.add([1e-9, 0.9].map(|effect| Design::Spread(0.3).tasks(effect, 0.05, 0.8)));
    for tail in [1e-12, 0.025, 0.4, 0.5, 0.9] {
        seen.add((normal_quantile(tail), [1.0, 2.5, 30.0, 1e7].map(|freedom| t_quantile(tail, freedom))));
    }
    seen.is("898dd3c14212");
}

#[test]
fn mixed_models() {
    let mut seen = Seen::default();
    let mut stream = Stream::new(5);
    for (groups, spread, slope) in [(12, 0.7, 0.3), (8, 0.0, 0.2), (5, 0.2, 2.0), (3, 1.0, 0.0)] {
        let mut group = |_| {
            let rate = 0.35 + spread * (stream.fraction() - 0.5);
            let trial = |n: u32| {
                let terms = vec![1.0, f64::from(n % 2), f64::from(n % 3) - 0.5];
                Trial { success: stream.fraction() < rate + slope * terms[1], terms }
            };
            (0..6).map(trial).collect()
        };
        let model = Model::new((0..groups).map(&mut group).collect()).unwrap();
        // An iteration may stop a little earlier or later on another machine.
        writeln!(seen.0, "{:.5?}", (model.redundant_term(), model.laplace(), model.variational())).unwrap();
    }
    let twice = |success| Trial { terms: vec![1.0, 2.0], success };
    seen.add(Model::new(vec![vec![twice(true), twice(false)]; 3]).map(|model| model.redundant_term()));
    seen.add(Model::new(Vec::new()).is_none());
    seen.is("69edd6563d44");
}
