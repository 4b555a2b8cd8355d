//! Values from SciPy and statsmodels at the edges. `tests/it/reference.rs` runs those programs themselves.

use super::{power::Design, *};

#[track_caller]
fn near(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-10), "{found:?} is not {expected:?}");
}

fn pairs(left_only: u64, right_only: u64, tied: u64) -> Pairs {
    Pairs { left_only, right_only, tied }
}

#[test]
fn wilson_holds_at_the_edges() {
    near(&<[f64; 2]>::from(wilson(0, 40, 0.05).unwrap()), &[0.0, 0.08762160119728668]);
    near(&<[f64; 2]>::from(wilson(399, 400, 0.01).unwrap()), &[0.9790585704960127, 0.9997064182612275]);
    assert_eq!(wilson(0, 0, 0.05), None);
}

#[test]
fn mcnemar_is_exact_for_small_and_large_counts() {
    let found = [(9, 1), (0, 6), (480, 560), (0, 0)].map(|(left, right)| pairs(left, right, 0).mcnemar());
    near(&found, &[0.021484375, 0.03125, 0.014259079095385853, 1.0]);
}

#[test]
fn without_discordant_pairs_tangos_interval_is_wilsons_on_each_side() {
    near(
        &<[f64; 2]>::from(pairs(0, 0, 40).tango_interval(0.05).unwrap()),
        &[-0.08762160119728668, 0.08762160119728668],
    );
    assert_eq!(pairs(7, 0, 0).tango_interval(0.05).unwrap().1, 1.0);
}

#[test]
fn the_t_test_is_undefined_without_spread() {
    let sample = Sample::of(&[0.5, -1.0, 2.25, 1.0, 0.0, 3.5]).student().unwrap();
    let (low, high) = sample.interval(0.05).unwrap();
    near(&[sample.test(0.0).unwrap().both(), low, high], &[0.1751143748325766, -0.6538838206024624, 2.737217153935796]);
    let p = |values: &[f64]| Sample::of(values).student()?.test(0.0).map(Tails::both);
    assert_eq!([p(&[1.0]), p(&[0.1, 0.1, 0.1]), p(&[0.0, 0.0])], [None, None, Some(1.0)]);
}

#[test]
fn the_stream_is_splitmix64() {
    let mut stream = Stream::new(0);
    assert_eq!([stream.bits(), stream.bits()], [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
}

#[test]
fn the_pseudomedian_is_the_median_of_all_pairs_means() {
    let mut stream = Stream::new(1);
    for n in 1..40 {
        let values: Vec<_> = (0..n).map(|_| stream.below(9) as f64 / 3.0 - 1.0).collect();
        let mut means: Vec<_> =
            (0..n).flat_map(|i| (i..n).map(move |j| (i, j))).map(|(i, j)| (values[i] + values[j]) / 2.0).collect();
        means.sort_by(f64::total_cmp);
        let median = (means[(means.len() - 1) / 2] + means[means.len() / 2]) / 2.0;
        near(&[pseudomedian(&values, 0.05).unwrap().0], &[median]);
    }
}

#[test]
fn adjustments_keep_the_order_of_the_p_values() {
    let raw = [0.01, 0.04, 0.03, 0.005, 0.5];
    near(&holm(&raw), &[0.04, 0.09, 0.09, 0.025, 0.5]);
    near(&benjamini_hochberg(&raw), &[0.025, 0.05, 0.05, 0.025, 0.5]);
    near(&bonferroni(&raw), &[0.05, 0.2, 0.15, 0.025, 1.0]);
}

#[test]
fn the_tasks_needed_and_the_smallest_effect_agree() {
    assert_eq!(Design::Spread(1.0).tasks(0.5, 0.05, 0.8), Some(34));
    for design in [Design::Spread(0.4), Design::Discordance(0.3), Design::Rate { rate: 0.4, correlation: 0.3 }] {
        let tasks = design.tasks(0.1, 0.05, 0.8).unwrap();
        let [enough, short] = [tasks, tasks - 1].map(|tasks| design.effect(tasks, 0.05, 0.8).unwrap());
        assert!(enough <= 0.1 && short > 0.1, "{design:?}: {enough} and {short}");
    }
    assert_eq!(Design::Discordance(0.05).tasks(0.1, 0.05, 0.8), None);
}

#[test]
fn a_rank_range_narrows_only_past_holms_bound_over_both_directions() {
    let passing = |tasks: usize| Vec::from_iter((0..30).map(|task| f64::from(u8::from(task < tasks))));
    // Of six hypotheses, those of 2^-30 and 2^-23 fall first. The third needs 0.05 / 4, which 2^-7 is below and 2^-6 is not.
    assert_eq!(rank_ranges(&[30, 23, 0].map(passing), None, 0.05), [[1, 1], [2, 2], [3, 3]]);
    assert_eq!(rank_ranges(&[0, 24, 30].map(passing), None, 0.05), [[3, 3], [1, 2], [1, 2]]);
    // Three clusters that agree are three tosses of a coin, however many tasks they have.
    let clusters = Vec::from_iter((0..30).map(|task| task / 10));
    assert_eq!(rank_ranges(&[30, 0].map(passing), Some(&clusters), 0.05), [[1, 2], [1, 2]]);
}
