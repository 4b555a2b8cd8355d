//! Each method, in the worlds that it is meant for. No interval is a miss, and no p-value is no finding.

use sealrun::internals::stats::{self, Ends, Sample, Stream, Student, Tails, mixed::Fit};

use crate::{Case, worlds::*};

const ALPHA: f64 = 0.05;
const DRAWS: usize = 1000;
const EFFECT: f64 = 0.1;

type Trial = fn(&mut Stream, usize, f64) -> bool;

fn default(name: &'static str, trial: Trial) -> Case {
    Case { name, is_default: true, rounds: 4000, trial }
}

fn other(name: &'static str, trial: Trial) -> Case {
    Case { is_default: false, ..default(name, trial) }
}

fn slow(name: &'static str, trial: Trial) -> Case {
    Case { rounds: 500, ..other(name, trial) }
}

fn covers(ends: Option<Ends>, truth: f64) -> bool {
    ends.is_some_and(|(low, high)| low - 1e-12 <= truth && truth <= high + 1e-12)
}

fn t(student: Option<Student>, truth: f64) -> bool {
    covers(student.and_then(|student| student.interval(ALPHA)), truth)
}

fn bootstrap(sample: Sample, stream: &mut Stream, truth: f64) -> bool {
    covers(sample.bootstrap(ALPHA, DRAWS, stream.bits()), truth)
}

fn wald(fit: Result<Fit, &str>, truth: f64) -> bool {
    fit.is_ok_and(|fit| (fit.estimates[1] - truth).abs() <= 1.96 * fit.errors[1])
}

fn wilson(sample: &Sample, n: usize, truth: f64) -> bool {
    covers(stats::wilson((sample.estimate() * n as f64).round() as u64, n as u64, ALPHA), truth)
}

pub fn intervals() -> Vec<Case> {
    vec![
        default("A rate: Wilson", |s, n, p| wilson(&trials(s, n, p), n, p)),
        other("A rate: t", |s, n, p| t(trials(s, n, p).student(), p)),
        slow("A rate: bootstrap", |s, n, p| bootstrap(trials(s, n, p), s, p)),
        default("A mean over 4 seeds: t", |s, n, p| t(clusters(s, &[SEEDS], n, p).student(), p)),
        slow("A mean over 4 seeds: bootstrap", |s, n, p| bootstrap(clusters(s, &[SEEDS], n, p), s, p)),
        other("A skewed mean (log-normal): t", |s, n, _| {
            t((0..n).map(|_| (normal(s).exp(), 1.0)).collect::<Sample>().student(), 0.5f64.exp())
        }),
        default("A difference of rates: t", |s, n, p| t(Sample::of(&differences(s, n, p, EFFECT)).student(), EFFECT)),
        other("A difference of rates: Tango", |s, n, p| {
            covers(pairs(&differences(s, n, p, EFFECT)).tango_interval(ALPHA), EFFECT)
        }),
        slow("A difference of rates: bootstrap", |s, n, p| {
            bootstrap(Sample::of(&differences(s, n, p, EFFECT)), s, EFFECT)
        }),
        default("A difference over 4 seeds: t", |s, n, p| t(clustered_differences(s, &[SEEDS], n, p).student(), 0.0)),
        slow("A normal shift: Hodges-Lehmann", |s, n, p| {
            covers(
                stats::pseudomedian(&(0..n).map(|_| p + normal(s)).collect::<Vec<_>>(), ALPHA)
                    .and_then(|found| found.1),
                p,
            )
        }),
        other("Clusters of 4 tasks, not declared: Wilson", |s, n, p| wilson(&clusters(s, &EVEN, n, p), 4 * n, p)),
        default("Clusters of 1 to 12 tasks, or a ratio: t", |s, n, p| t(clusters(s, &UNEVEN, n, p).student(), p)),
        other("The same: cluster-robust", |s, n, p| t(clusters(s, &UNEVEN, n, p).cluster_robust(), p)),
        slow("The same: bootstrap", |s, n, p| bootstrap(clusters(s, &UNEVEN, n, p), s, p)),
        default("A difference in such clusters: t", |s, n, p| {
            t(clustered_differences(s, &UNEVEN, n, p).student(), 0.0)
        }),
        Case { rounds: 100, ..other("An odds ratio: Laplace", |s, n, p| wald(mixed(s, n, p, 0.5).laplace(), 0.5)) },
        Case {
            rounds: 100,
            ..other("An odds ratio: variational", |s, n, p| wald(mixed(s, n, p, 0.5).variational(), 0.5))
        },
    ]
}

fn t_test(student: Option<Student>) -> f64 {
    student.and_then(|student| student.test(0.0)).map_or(1.0, Tails::both)
}

/// Whether any of the six pairs of four equal arms is found to differ.
fn family(
    stream: &mut Stream,
    tasks: usize,
    rate: f64,
    test: fn(&[f64]) -> f64,
    adjust: fn(&[f64]) -> Vec<f64>,
) -> bool {
    let outcomes = arms(stream, tasks, [rate; 4]);
    let p = |(a, b): (usize, usize)| test(&outcomes.iter().map(|task| task[a] - task[b]).collect::<Vec<_>>());
    adjust(&[(1, 0), (2, 0), (2, 1), (3, 0), (3, 1), (3, 2)].map(p)).iter().any(|&p| p <= ALPHA)
}

fn mcnemar(differences: &[f64]) -> f64 {
    pairs(differences).mcnemar()
}

fn paired_t(differences: &[f64]) -> f64 {
    t_test(Sample::of(differences).student())
}

pub fn tests() -> Vec<Case> {
    vec![
        default("Rates: McNemar", |s, n, p| mcnemar(&differences(s, n, p, 0.0)) <= ALPHA),
        other("Rates: paired t", |s, n, p| paired_t(&differences(s, n, p, 0.0)) <= ALPHA),
        other("Rates: Wilcoxon", |s, n, p| stats::wilcoxon(&differences(s, n, p, 0.0)) <= ALPHA),
        default("Means over 4 seeds: paired t", |s, n, p| {
            t_test(clustered_differences(s, &[SEEDS], n, p).student()) <= ALPHA
        }),
        other("Means over 4 seeds: Wilcoxon", |s, n, p| {
            stats::wilcoxon(&clustered_differences(s, &[SEEDS], n, p).means()) <= ALPHA
        }),
        slow("Means over 4 seeds: permutation", |s, n, p| {
            clustered_differences(s, &[SEEDS], n, p).sign_flip(DRAWS, s.bits()) <= ALPHA
        }),
        default("Clusters of 1 to 12 tasks: paired t", |s, n, p| {
            t_test(clustered_differences(s, &UNEVEN, n, p).student()) <= ALPHA
        }),
        other("The same: cluster-robust", |s, n, p| {
            t_test(clustered_differences(s, &UNEVEN, n, p).cluster_robust()) <= ALPHA
        }),
        slow("The same: permutation", |s, n, p| {
            clustered_differences(s, &UNEVEN, n, p).sign_flip(DRAWS, s.bits()) <= ALPHA
        }),
        default("Rates at a margin of 0.1: Tango", |s, n, p| {
            pairs(&differences(s, n, p, -EFFECT)).tango(-EFFECT).above <= ALPHA
        }),
        other("Rates at a margin of 0.1: paired t", |s, n, p| {
            let tails = Sample::of(&differences(s, n, p, -EFFECT)).student().and_then(|student| student.test(-EFFECT));
            tails.is_some_and(|tails| tails.above <= ALPHA)
        }),
        default("6 McNemar tests: Holm", |s, n, p| family(s, n, p, mcnemar, stats::holm)),
        default("6 paired t tests: Holm", |s, n, p| family(s, n, p, paired_t, stats::holm)),
        other("The same: Bonferroni", |s, n, p| family(s, n, p, paired_t, stats::bonferroni)),
        other("The same: Benjamini-Hochberg", |s, n, p| family(s, n, p, paired_t, stats::benjamini_hochberg)),
        other("The same: no adjustment", |s, n, p| family(s, n, p, paired_t, <[f64]>::to_vec)),
        default("6 paired t tests in such clusters: Holm", |s, n, p| {
            let cluster =
                |&size: &usize| (size as f64, [(); 4].map(|()| clusters(s, &[size], 1, p).estimate() * size as f64));
            let units: Vec<_> = UNEVEN.iter().cycle().take(n).map(cluster).collect();
            let p = |(a, b): (usize, usize)| {
                t_test(units.iter().map(|(size, arm)| (arm[a] - arm[b], *size)).collect::<Sample>().student())
            };
            stats::holm(&[(1, 0), (2, 0), (2, 1), (3, 0), (3, 1), (3, 2)].map(p)).iter().any(|&p| p <= ALPHA)
        }),
    ]
}
