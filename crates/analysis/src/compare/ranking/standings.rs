//! From a grid to its table.

use indexmap::{IndexMap, IndexSet};

use super::grid::Grid;
use crate::{
    analysis::{
        Ranking,
        frame::{Role, as_number},
        ranges,
        standings::{Board, Side, Spent, flagged_passes},
    },
    compare::{Confound, Placed, confounds, difference::NO_MEAN},
};
use sealrun_core::{
    imported::{IDENTICAL_REPLIES, Statistic},
    json,
    plan::Better,
    text::{self, count},
};
use sealrun_stats as stats;

pub fn of(grid: &Grid, better: Better, alpha: f64) -> Ranking {
    let (cluster, clusters) = clusters(grid).unzip();
    let has_single_cells = grid.sides.iter().flat_map(|(_, side)| side.tasks.values()).all(|cells| cells.len() == 1);
    let side = |(n, &(source, side)): (usize, &Placed)| Side {
        name: source.name_of(side),
        group: Default::default(),
        values: grid.values[n].clone(),
        cost: mean_of_cells(grid, n, &["cost"]),
        tokens: mean_of_cells(grid, n, &["input_tokens", "output_tokens"]),
        flagged_passes: flagged_passes(
            Vec::from_iter(grid.rows(n)).into_iter().map(|row| source.flagged_passes.get(row).copied().flatten()),
        ),
        episodes: episodes(grid, n),
    };
    let sides: Vec<_> = grid.sides.iter().enumerate().map(side).collect();
    let cost = sides.iter().all(|side| side.cost.is_some()).then(|| "cost".into());
    let table = Board { clusters, range: range(grid), has_single_cells, better, alpha }.rank(sides);
    let confounds: Vec<_> = grid.sides.iter().map(|&side| confounds::of([grid.sides[0], side])).collect();
    let mut warnings = of_task_contents(grid, &confounds);
    warnings.extend(of_sides(grid).into_iter().chain(table.warnings));
    Ranking {
        name: grid.scores[0].name.to_owned(),
        filter: None,
        benchmark: None,
        score: grid.scores[0].name.to_owned(),
        better,
        n: grid.tasks.len() as u64,
        cluster,
        cost_column: cost,
        interval: table.interval,
        standings: table.standings,
        missing: grid.missing.clone(),
        confounds: what_differs(grid, &confounds),
        warnings: warnings.into_iter().collect(),
    }
}

/// The label that some side's plan takes as the unit, and the number of each task's cluster.
fn clusters(grid: &Grid) -> Option<(String, Vec<usize>)> {
    let labelled = grid.sides.iter().filter_map(|(source, side)| Some((source.cluster(grid.scores[0].name)?, side)));
    let labelled: Vec<_> = labelled.collect();
    let name = labelled.first()?.0.name.clone();
    let mut known = IndexSet::new();
    let number = |task: &&String| {
        let label = labelled.iter().find_map(|(column, side)| Some(json::plain(column.get(side.tasks.get(*task)?[0]))));
        known.insert_full(label.ok_or((*task).clone())).0
    };
    Some((name, grid.tasks.iter().map(number).collect()))
}

fn range(grid: &Grid) -> Option<[f64; 2]> {
    let columns: Vec<_> = grid.scores.iter().map(|score| score.columns[0]).collect();
    let mut of_sides = grid.sides.iter().zip(&columns);
    let stated = of_sides.find_map(|((source, _), column)| ranges::stated(&source.frame, &source.plan, &column.name));
    let range = stated.or_else(|| ranges::suggested(&columns));
    range.filter(|[low, high]| grid.values.iter().flatten().all(|value| (*low..=*high).contains(value)))
}

/// The mean of the sum of these columns over a side's cells, if each has them all. A table's own have no known unit.
fn mean_of_cells(grid: &Grid, side: usize, names: &[&str]) -> Option<f64> {
    let frame = &grid.sides[side].0.frame;
    let columns: Vec<_> = names
        .iter()
        .map(|name| frame.column(name).ok().filter(|it| it.role == Role::Measure))
        .collect::<Option<_>>()?;
    let of_cell = |row| columns.iter().map(|column| as_number(column.get(row))).sum::<Option<f64>>();
    grid.rows(side).map(of_cell).collect::<Option<Vec<_>>>().map(|values| stats::mean(&values))
}

/// What each episode spent and scored, if a task's value is the mean of its episodes and all of them are there.
fn episodes(grid: &Grid, n: usize) -> Option<Vec<Vec<Spent>>> {
    let (source, side) = grid.sides[n];
    let score = Some(&grid.scores[n]).filter(|score| score.reducer == Statistic::Mean)?;
    let tokens = source.frame.column("output_tokens").ok().filter(|it| it.role == Role::Measure)?;
    let spent = |&row: &usize| {
        Some(Spent { tokens: as_number(tokens.get(row))?, value: as_number(score.columns[0].get(row))? })
    };
    grid.tasks.iter().map(|task| side.tasks.get(*task)?.iter().map(spent).collect()).collect()
}

/// Each setting in which some side differs from the first, but for what names the sides.
fn what_differs(grid: &Grid, confounds: &[Vec<Confound>]) -> Vec<String> {
    let is_in_names = |level: &str| {
        let has = |&(source, side): &Placed| {
            side.levels.get(level).is_some_and(|it| source.name_of(side).contains(&json::plain(it)))
        };
        grid.sides.iter().all(has)
    };
    let found = confounds.iter().flatten();
    let found: IndexSet<_> =
        found.filter(|it| it.tasks.is_empty() && !is_in_names(&it.what)).map(|it| it.what.clone()).collect();
    found.into_iter().collect()
}

/// For each part of the tasks, the sides that differ in it from the first.
fn of_task_contents(grid: &Grid, confounds: &[Vec<Confound>]) -> IndexSet<String> {
    let first = grid.sides[0];
    let mut by_part = IndexMap::<_, Vec<_>>::new();
    for (&(source, side), own) in grid.sides.iter().zip(confounds) {
        for Confound { what, tasks, .. } in own.iter().filter(|it| !it.tasks.is_empty()) {
            by_part.entry(what).or_default().push(format!(
                "{} in {}",
                source.name_of(side),
                count(tasks.len(), "task")
            ));
        }
    }
    let first = first.0.name_of(first.1);
    by_part
        .into_iter()
        .map(|(what, sides)| format!("the {what} is not that of {first} for {}", text::list(sides)))
        .collect()
}

/// What casts doubt on a side's own numbers.
fn of_sides(grid: &Grid) -> Vec<String> {
    let mut warnings = Vec::new();
    for (n, &(source, side)) in grid.sides.iter().enumerate() {
        let twin = grid.sides[..n].iter().find(|&&earlier| confounds::have_same_replies([earlier, (source, side)]));
        warnings.extend(
            twin.map(|twin| {
                format!("{} and {} have {IDENTICAL_REPLIES}", twin.0.name_of(twin.1), source.name_of(side))
            }),
        );
        warnings.extend((side.better.get(grid.scores[n].name) == Some(&None)).then(|| NO_MEAN.to_owned()));
    }
    warnings
}
