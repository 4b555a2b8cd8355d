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

#[test]
fn rates_are_ranked_by_mcnemars_test_and_other_scores_by_t() {
    // Nine tasks against two, of 30: McNemar's p is 0.065, and that of t is 0.032.
    let sides = |top: f64| [0..9, 9..11].map(|won| Vec::from_iter((0..30).map(|n| top * f64::from(won.contains(&n)))));
    assert_eq!(rank_ranges(&sides(1.0), None, 0.05), [[1, 2], [1, 2]]);
    assert_eq!(rank_ranges(&sides(0.5), None, 0.05), [[1, 1], [2, 2]]);
}

#[test]
fn the_binomial_distribution_holds_in_its_far_tails() {
    let cases = [(5, 5, 0.3), (0, 5, 0.0), (9000, 10_000, 0.5), (5050, 10_000, 0.5)];
    near(&cases.map(|(k, n, p)| distributions::binomial_cdf(k, n, p)), &[1.0, 1.0, 1.0, 0.8437523952446597]);
}

#[test]
fn what_has_no_meaning_gets_no_number() {
    let five = [1.0, 2.0, 3.0, 4.0, 5.0];
    assert_eq!([wilson(4, 3, 0.05), wilson(1, 2, 1.5)], [None, None]);
    assert_eq!([Sample::of(&five).bootstrap(0.05, 0, 1), Sample::of(&five).bootstrap(1.5, 10, 1)], [None, None]);
    assert_eq!(Design::Discordance(0.0).power(10, 0.0, 0.05), None);
    // Five values that agree have a two-sided chance of 1/16.
    let intervals = [1.5, 0.0625, 0.07].map(|alpha| pseudomedian(&five, alpha).unwrap().1);
    assert_eq!(intervals, [None, None, Some((1.0, 5.0))]);
    let huge = [0.0, 0.0, 1e150].map(|label| Judged {
        task: label as u32,
        unit: label as u32,
        score: 0.0,
        label: Some(label),
    });
    assert_eq!(Corrected::of(&[huge.to_vec()]), None);
}

#[test]
fn the_bootstrap_interpolates_between_its_resamples() {
    let sample = Sample::of(&[0.5, -1.0, 2.25, 1.0, 0.0, 3.5]);
    let (least, most) = sample.bootstrap(1e-12, 2, 1).unwrap();
    assert!(least < most);
    let quartiles = [0.25, 0.75].map(|share| least + share * (most - least));
    near(&<[f64; 2]>::from(sample.bootstrap(0.5, 2, 1).unwrap()), &quartiles);
}

#[test]
fn flipping_signs_of_one_size_is_the_sign_test() {
    near(&[Sample::of(&[&[0.5; 9][..], &[-0.5, 0.0]].concat()).sign_flip(10, 1)], &[0.021484375]);
}

/// Twelve tasks, of which the first seven are labelled. `cells` gives the values that stand for a task's mean.
fn judged(scale: f64, cells: impl Fn(u32, f64) -> Vec<f64>) -> Corrected {
    let mut stream = Stream::new(3);
    let task = |task: u32| {
        let label = stream.fraction();
        let score = label + stream.fraction() / 2.0;
        let both = cells(task, scale * score).into_iter().zip(cells(task, scale * label));
        both.map(move |(score, label)| Judged { task, unit: task, score, label: (task < 7).then_some(label) })
    };
    Corrected::of(&[(0..12).flat_map(task).collect()]).unwrap()
}

#[test]
fn a_judges_weight_is_fitted_to_the_means_of_tasks_that_are_labelled_whole() {
    let single = judged(1.0, |_, mean| vec![mean]);
    let repeated = judged(1.0, |task, mean| vec![mean; 1 + task as usize % 3]);
    assert!(single.weight > 0.1 && single.weight < 1.0);
    near(&[repeated.weight, repeated.estimate], &[single.weight, single.estimate]);
}

#[test]
fn a_judge_that_always_says_the_same_has_no_weight() {
    // The mean of three times 0.1 is not exactly 0.1.
    let cell = |task: u32| Judged { task, unit: task, score: 0.1, label: [0.1, 0.1, 0.1].get(task as usize).copied() };
    let found = Corrected::of(&[(0..6).map(cell).collect()]).unwrap();
    assert_eq!([found.weight, found.explained], [0.0, 0.0]);
}

#[test]
fn the_unit_of_measure_changes_no_result() {
    let results = |scale: f64| {
        let values = [0.5, -1.0, 2.25, 1.25, 0.75, 3.5, 4.0].map(|value| value * scale);
        let (estimate, ends) = pseudomedian(&values, 0.05).unwrap();
        let weighted: Sample = values.iter().zip(3..).map(|(&total, n)| (total, f64::from(n) * scale)).collect();
        [
            wilcoxon(&values),
            Sample::of(&values).sign_flip(10, 1),
            estimate / scale,
            ends.unwrap().1 / scale,
            weighted.student().unwrap().freedom,
            Design::Spread(scale).effect(3, 0.05, 0.8).unwrap() / scale,
            judged(scale, |_, mean| vec![mean]).weight,
        ]
    };
    near(&results(1e-90), &results(1.0));
    near(&results(1e70), &results(1.0));
}

#[test]
fn krippendorffs_alpha_is_the_same_for_ratings_far_from_zero() {
    let alpha = |least: f64| {
        let ratings = [[0.0, 1.0], [2.0, 2.0], [3.0, 4.0], [1.0, 1.0]].map(|pair| pair.map(|it| least + it).to_vec());
        krippendorff_alpha(&Vec::from_iter((0..).zip(ratings)), None, 0.05).unwrap().estimate
    };
    near(&[alpha(1e9)], &[alpha(0.0)]);
}
