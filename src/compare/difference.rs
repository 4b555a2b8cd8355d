//! Two sides in one score.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::{CellPairs, Flip, Options, Placed, ScoreDifference};
use crate::{
    analysis::{
        Refusal, RefusalCode,
        frame::{Column, as_number},
    },
    plan::{Interval, Missing, Test},
    stats::{self, Pairs, Sample, Tails},
    text::{self, count},
};

const CHOOSE: &str = "choose how to treat them: --missing drop-task, or --missing as-worst";
const DRAWS: usize = 10_000;

/// A side's cells in a task: each one's seed, and its value if it has one.
type Cells = Vec<(String, Option<f64>)>;

pub fn of(pair: [Placed; 2], columns: [&Column; 2], options: &Options) -> Result<ScoreDifference, Vec<Refusal>> {
    let [a, b] = columns.map(|column| &column.name);
    let score = if a == b { a.clone() } else { format!("{a}={b}") };
    let is_lower = |n: usize| {
        pair[n].0.lower_is_better.contains(&columns[n].name) || options.lower_is_better.contains(&columns[n].name)
    };
    let lower_is_better = is_lower(0) || is_lower(1);
    let cells = |n: usize, task: &String| -> Cells {
        let (source, side) = pair[n];
        let cell = |&row: &usize| (source.seed(row), as_number(columns[n].get(row)));
        side.tasks.get(task).into_iter().flatten().map(cell).collect()
    };
    let names: IndexSet<_> = pair.iter().flat_map(|(_, side)| side.tasks.keys()).collect();
    let mut tasks: Vec<_> = names.into_iter().map(|task| (task, [cells(0, task), cells(1, task)])).collect();
    let is_whole =
        |both: &[Cells; 2]| both.iter().all(|it| !it.is_empty() && it.iter().all(|(_, value)| value.is_some()));
    let missing: Vec<_> = tasks.iter().filter(|(_, both)| !is_whole(both)).map(|(task, _)| (*task).clone()).collect();
    let refusals = refusals(pair, columns, &tasks, options.missing);
    if !refusals.is_empty() {
        return Err(refusals);
    }
    if options.missing == Missing::AsWorst && !missing.is_empty() {
        let known = tasks.iter().flat_map(|(_, both)| both).flatten().filter_map(|(_, value)| *value);
        let worst = worst(&score, known, lower_is_better, options).map_err(|refusal| vec![refusal])?;
        for cells in tasks.iter_mut().flat_map(|(_, both)| both) {
            cells.extend(cells.is_empty().then(|| ("none".into(), None)));
            cells.iter_mut().for_each(|(_, value)| *value = value.or(Some(worst)));
        }
    }
    tasks.retain(|(_, both)| is_whole(both));
    let mean = |cells: &Cells| stats::mean(&Vec::from_iter(cells.iter().filter_map(|(_, value)| *value)));
    let means: Vec<_> =
        tasks.iter().map(|(task, [a, b])| Flip { task: (*task).clone(), a: mean(a), b: mean(b) }).collect();
    // What is only the rounding of two equal means is no difference.
    let difference = |it: &Flip| if (it.b - it.a).abs() <= 1e-14 * it.a.abs() { 0.0 } else { it.b - it.a };
    let differences: Vec<_> = means.iter().map(difference).collect();
    let (sample, n) = (Sample::of(&differences), means.len() as u64);
    let Some(estimate) = Some(stats::mean(&differences)).filter(|estimate| estimate.is_finite()) else {
        let [a, b] = pair.map(|(source, side)| source.name_of(side));
        let message = format!("no task has a finite `{score}` in both {a} and {b}");
        return Err(vec![Refusal::new(
            RefusalCode::EmptySelection,
            message,
            "tasks are paired by their ids, which must be alike",
        )]);
    };
    let [a_only, b_only] = [-1.0, 1.0].map(|sign| differences.iter().filter(|&&it| it * sign > 0.0).count() as u64);
    let (test, interval, p, ends) = if means.iter().all(|it| [it.a, it.b].iter().all(|mean| [0.0, 1.0].contains(mean)))
    {
        let pairs = Pairs { left_only: b_only, right_only: a_only, tied: n - a_only - b_only };
        (Test::Mcnemar, Interval::Tango, pairs.mcnemar(), pairs.tango_interval(options.alpha))
    } else {
        let ends = sample.student().and_then(|student| student.interval(options.alpha));
        match sample.student().and_then(|student| student.test(0.0)).map(Tails::both) {
            Some(p) => (Test::PairedT, Interval::T, p, ends),
            // One task, or one and the same difference on all, has no spread to test with.
            None => (Test::Permutation, Interval::T, sample.sign_flip(DRAWS, 0), None),
        }
    };
    let round = |value: f64| stats::significant(value, 12);
    let (ci_low, ci_high) = ends.map(|(low, high)| (round(low), round(high))).unzip();
    let largest = differences.iter().fold(0.0, |most, it| it.abs().max(most));
    Ok(ScoreDifference {
        score,
        lower_is_better,
        n,
        a_mean: stats::mean(&Vec::from_iter(means.iter().map(|it| it.a))),
        b_mean: stats::mean(&Vec::from_iter(means.iter().map(|it| it.b))),
        estimate: if estimate.abs() < 1e-14 * largest { 0.0 } else { estimate },
        ci_low,
        ci_high,
        interval,
        test,
        p: round(p),
        p_adjusted: 1.0,
        a_only,
        b_only,
        cell_pairs: cell_pairs(tasks.iter().map(|(_, both)| both)),
        flipped: means.into_iter().filter(|it| difference(it) != 0.0).collect(),
        missing,
    })
}

fn refusals(pair: [Placed; 2], columns: [&Column; 2], tasks: &[(&String, [Cells; 2])], rule: Missing) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for (n, (source, side)) in pair.into_iter().enumerate() {
        let (name, other, score) = (source.name_of(side), pair[1 - n].0.name_of(pair[1 - n].1), &columns[n].name);
        let rows = |task: &String| side.tasks.get(task).into_iter().flatten().copied();
        let failed = |task: &String| rows(task).any(|row| source.frame.gaps[row].is_some());
        let mut refuse = |code, what: String, picks: &dyn Fn(&String, &Cells) -> bool| {
            let picked: Vec<_> =
                tasks.iter().filter(|(task, both)| picks(task, &both[n])).map(|(task, _)| task).collect();
            let message = format!("{name} {what} {}: {}", count(picked.len(), "task"), text::list(&picked));
            refusals
                .extend((!picked.is_empty() && rule == Missing::Refuse).then(|| Refusal::new(code, message, CHOOSE)));
        };
        refuse(RefusalCode::UnpairedTasks, format!("lacks, of those in {other},"), &|_, cells| cells.is_empty());
        refuse(RefusalCode::FailedCells, "has a failed or missing cell in".into(), &|task, _| failed(task));
        refuse(RefusalCode::MissingValue, format!("has no number for `{score}` in"), &|task, cells| {
            !failed(task) && cells.iter().any(|(_, value)| value.is_none())
        });
        refusals.extend((side.unlisted > 0 && rule != Missing::DropTask).then(|| {
            let message = format!("{name} lacks {} that it counts and doesn't name", count(side.unlisted, "sample"));
            Refusal::new(
                RefusalCode::MissingCells,
                message,
                "compare only those that are there with --missing drop-task",
            )
        }));
    }
    refusals
}

fn worst(
    score: &str,
    mut known: impl Iterator<Item = f64>,
    lower_is_better: bool,
    options: &Options,
) -> Result<f64, Refusal> {
    let worst = options.worst.unwrap_or(f64::from(u8::from(lower_is_better)));
    let is_beyond = |value: &f64| match options.worst {
        Some(_) => (if lower_is_better { value - worst } else { worst - value }) > 0.0,
        None => !(0.0..=1.0).contains(value),
    };
    known.find(is_beyond).map_or(Ok(worst), |value| {
        let message = format!("`{score}` is {value} in a cell, so {worst} is not known to be its worst value");
        Err(Refusal::new(RefusalCode::OutOfRange, message, "give that value with --worst, for one --score at a time"))
    })
}

fn cell_pairs<'a>(tasks: impl Iterator<Item = &'a [Cells; 2]>) -> CellPairs {
    let mut pairs = CellPairs::default();
    for [a, b] in tasks {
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
