//! Two sides in one score.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{
    CellPairs, Flip, Options, Placed, ScoreDifference, direction,
    estimate::Estimate,
    pooled,
    scores::Score,
    tasks::{self, Paired, Task},
};
use crate::analysis::{self, Refusal, RefusalCode, ranges};
use sealrun_core::{
    imported::Statistic,
    json,
    plan::{Better, Interval, Test},
};
use sealrun_stats as stats;
use sealrun_stats::{Pairs, Sample, Tails};

const DRAWS: usize = 10_000;
pub const NO_MEAN: &str = "the log's own figure is not known to be the mean of these values";

pub fn of(pair: [Placed; 2], scores: &[Score; 2], options: &Options) -> Result<ScoreDifference, Vec<Refusal>> {
    let names = [scores[0].name, scores[1].name];
    let score = if names[0] == names[1] { names[0].to_owned() } else { names.join("=") };
    let is_reduced = scores.iter().any(|score| score.reducer != Statistic::Mean);
    let of_values = if is_reduced { [0, 1].map(|n| scores[n].columns[0].name.as_str()) } else { names };
    let better = direction::of(pair, of_values, options);
    if better.is_none() && options.is_gate {
        return Err(vec![tasks::unknown_direction(of_values[0])]);
    }
    let Paired { tasks, missing } = tasks::pair(pair, scores, better, options)?;
    let is_pooled = scores.iter().any(|score| score.formula.is_some());
    let found = match is_pooled {
        true => pooled::estimate(pair, scores, &tasks, options.alpha),
        false => of_means(pair, scores, &tasks, options.alpha),
    };
    let Some(found) = found else {
        let [a, b] = pair.map(|(source, side)| source.name_of(side));
        let message = format!("no task has a finite `{score}` in both {a} and {b}");
        return Err(vec![Refusal::new(RefusalCode::EmptySelection, message, "pick other scores with --score")]);
    };
    let round = |value: f64| stats::significant(value, 12);
    let (ci_low, ci_high) = found.ends.map(|(low, high)| (round(low), round(high))).unzip();
    let weakness = match found.ends {
        None if found.units > 1 => Some("every task has the same difference, so there is no interval"),
        _ => analysis::interval_warning(found.interval, (ci_low, ci_high), found.units, found.cluster.is_some()),
    };
    let is_no_mean = (0..2).any(|n| pair[n].1.better.get(names[n]) == Some(&None));
    let a_only = found.flipped.iter().filter(|flip| flip.a > flip.b).count() as u64;
    Ok(ScoreDifference {
        score,
        better,
        lower_is_better: better == Some(Better::Lower),
        pooled: is_pooled,
        n: tasks.len() as u64,
        cluster: found.cluster,
        a_mean: found.sides[0],
        b_mean: found.sides[1],
        estimate: found.difference,
        ci_low,
        ci_high,
        interval: found.interval,
        test: found.test,
        p: round(found.p),
        p_adjusted: 1.0,
        a_only,
        b_only: found.flipped.len() as u64 - a_only,
        cell_pairs: if is_pooled || is_reduced { CellPairs::default() } else { cell_pairs(&tasks) },
        flipped: found.flipped,
        missing,
        warnings: weakness.into_iter().chain(is_no_mean.then_some(NO_MEAN)).map(str::to_owned).collect(),
    })
}

/// By the same defaults as a contrast in an analysis.
fn of_means(pair: [Placed; 2], scores: &[Score; 2], tasks: &[Task], alpha: f64) -> Option<Estimate> {
    let value = |task: &Task, n: usize| {
        let values = Vec::from_iter(task.cells[n].iter().filter_map(|(_, value)| *value));
        sealrun_stats::logged(scores[n].reducer, &values).unwrap_or(f64::NAN)
    };
    let of_task = |task: &Task| Flip { task: task.name.clone(), a: value(task, 0), b: value(task, 1) };
    let means: Vec<_> = tasks.iter().map(of_task).collect();
    let difference = |it: &Flip| stats::difference(it.a, it.b);
    let differences: Vec<_> = means.iter().map(difference).collect();
    let estimate = Some(stats::mean(&differences)).filter(|estimate| estimate.is_finite())?;
    let (cluster, sample) = units(pair, scores, tasks, &differences);
    let values = || tasks.iter().flat_map(|task| &task.cells).flatten().filter_map(|(_, value)| *value);
    let columns = [scores[0].columns[0], scores[1].columns[0]];
    let stated = (0..2).find_map(|n| ranges::stated(&pair[n].0.frame, &pair[n].0.plan, &columns[n].name));
    let range = stated.or_else(|| ranges::suggested(&columns));
    let range = range.filter(|[low, high]| values().all(|value| (*low..=*high).contains(&value)));
    let are_trials = cluster.is_none()
        && columns.into_iter().all(analysis::is_binary)
        && values().all(|value| value == 0.0 || value == 1.0)
        && tasks.iter().flat_map(|task| &task.cells).all(|cells| cells.len() == 1);
    let pairs = Pairs::of_differences(&differences);
    let interval = analysis::default_interval(range, are_trials);
    let ends = match (interval, range) {
        (Interval::Tango, _) => pairs.tango_interval(alpha),
        (Interval::Bounded, Some(range)) => sample.bounded_difference_interval(range, alpha),
        _ => sample.student().filter(|student| student.error > 0.0).and_then(|student| student.interval(alpha)),
    };
    let (test, p) = match sample.student().and_then(|student| student.test(0.0)).map(Tails::both) {
        _ if are_trials => (Test::Mcnemar, pairs.mcnemar()),
        Some(p) => (Test::PairedT, p),
        // One task, or one and the same difference on all, has no spread to test with.
        None => (Test::Permutation, sample.sign_flip(DRAWS, 0)),
    };
    let largest = differences.iter().fold(0.0, |most, it| it.abs().max(most));
    let side = |value: fn(&Flip) -> f64| stats::mean(&Vec::from_iter(means.iter().map(value)));
    Some(Estimate {
        sides: [side(|it| it.a), side(|it| it.b)],
        difference: if estimate.abs() < 1e-14 * largest { 0.0 } else { estimate },
        ends,
        interval,
        test,
        p,
        units: sample.units() as u64,
        cluster,
        flipped: means.into_iter().filter(|it| difference(it) != 0.0).collect(),
    })
}

/// The tasks' differences, joined into the clusters that either side's plan names for the score.
fn units(pair: [Placed; 2], scores: &[Score; 2], tasks: &[Task], differences: &[f64]) -> (Option<String>, Sample) {
    let labels = [0, 1].map(|n| pair[n].0.cluster(scores[n].name));
    let Some(name) = labels.iter().flatten().next().map(|column| column.name.clone()) else {
        return (None, Sample::of(differences));
    };
    let mut clusters = IndexMap::<_, (f64, f64)>::new();
    for (task, difference) in tasks.iter().zip(differences) {
        let label = |n: usize| Some(json::plain(labels[n]?.get(pair[n].1.tasks.get(task.name)?[0])));
        let (total, size) = clusters.entry(label(0).or_else(|| label(1)).ok_or(task.name)).or_default();
        *total += difference;
        *size += 1.0;
    }
    (Some(name), clusters.into_values().collect())
}

fn cell_pairs(tasks: &[Task]) -> CellPairs {
    let mut pairs = CellPairs::default();
    for Task { cells: [a, b], .. } in tasks {
        let b: HashMap<_, _> = b.iter().map(|(seed, value)| (seed, value)).collect();
        for (a, b) in a.iter().filter_map(|(seed, a)| Some((a, *b.get(seed)?))) {
            pairs = CellPairs {
                n: pairs.n + 1,
                a_only: pairs.a_only + u64::from(a > b),
                b_only: pairs.b_only + u64::from(b > a),
            };
        }
    }
    pairs
}
