//! Each side's value on each task. A gap in one side's task is dealt with for all, so that all are ranked on the same tasks.

use indexmap::IndexSet;

use crate::{
    analysis::{Refusal, RefusalCode, frame::as_number},
    compare::{
        Options, Placed,
        confounds::is_other_task,
        scores::Score,
        tasks::{self, CHOOSE},
    },
};
use sealrun_core::{
    plan::{Better, Missing},
    text::{self, count},
};

pub struct Grid<'a> {
    pub sides: &'a [Placed<'a>],
    /// The score, as each side has it.
    pub scores: &'a [Score<'a>],
    pub tasks: Vec<&'a String>,
    /// For each side, its value on each of the tasks.
    pub values: Vec<Vec<f64>>,
    /// The tasks that were dropped, or given the worst value.
    pub missing: Vec<String>,
}

impl<'a> Grid<'a> {
    pub fn of(
        sides: &'a [Placed<'a>],
        scores: &'a [Score<'a>],
        better: Better,
        options: &Options,
    ) -> Result<Self, Vec<Refusal>> {
        let all: IndexSet<_> = sides.iter().flat_map(|(_, side)| side.tasks.keys()).collect();
        let mut grid =
            Self { sides, scores, tasks: all.into_iter().collect(), values: Vec::new(), missing: Vec::new() };
        let refusals: Vec<_> = (0..sides.len()).flat_map(|side| grid.refusals(side, options.missing)).collect();
        if !refusals.is_empty() {
            return Err(refusals);
        }
        let is_whole =
            |task: &&String| (0..sides.len()).all(|side| grid.is_whole(side, task) && !grid.is_other(side, task));
        let (whole, missing): (Vec<_>, Vec<_>) = grid.tasks.iter().copied().partition(is_whole);
        // With no whole task, the sides may have nothing in common, and the worst value would make up all of the ranking.
        if whole.is_empty() {
            let message = format!("no task has a number for `{}` on every side", scores[0].name);
            return Err(vec![Refusal::new(RefusalCode::UnpairedTasks, message, "tasks are paired by their ids")]);
        }
        let mut worst = f64::NAN;
        if options.missing == Missing::AsWorst && !missing.is_empty() {
            let of_side = |side: usize| grid.tasks.iter().map(move |task| (side, task));
            let known = (0..sides.len()).flat_map(of_side).flat_map(|(side, task)| grid.cells(side, task)).flatten();
            worst = tasks::worst(&scores[0], known, Some(better), options).map_err(|refusal| vec![refusal])?;
        } else {
            grid.tasks = whole;
        }
        grid.missing = missing.into_iter().cloned().collect();
        let of_side = |side| grid.tasks.iter().map(|task| grid.value(side, task, worst)).collect();
        grid.values = (0..sides.len()).map(of_side).collect();
        if !grid.values.iter().all(|values| values.iter().sum::<f64>().is_finite()) {
            let message = format!("`{}` has no finite value in some task", scores[0].name);
            return Err(vec![Refusal::new(RefusalCode::MissingValue, message, "pick other scores with --score")]);
        }
        Ok(grid)
    }

    /// A side's cells in the tasks that are ranked.
    pub fn rows(&self, side: usize) -> impl Iterator<Item = usize> {
        self.tasks.iter().filter_map(move |task| self.sides[side].1.tasks.get(*task)).flatten().copied()
    }

    /// The values of a side's cells in a task.
    fn cells(&self, side: usize, task: &String) -> impl Iterator<Item = Option<f64>> {
        let rows = self.sides[side].1.tasks.get(task).into_iter().flatten();
        rows.map(move |&row| as_number(self.scores[side].columns[0].get(row)))
    }

    fn is_whole(&self, side: usize, task: &String) -> bool {
        self.sides[side].1.tasks.contains_key(task) && self.cells(side, task).all(|value| value.is_some())
    }

    /// Whether a side has another task under this id than the first that has it.
    fn is_other(&self, side: usize, task: &String) -> bool {
        let first = self.sides.iter().find(|(_, first)| first.tasks.contains_key(task));
        first.is_some_and(|&first| is_other_task([first, self.sides[side]], task))
    }

    fn value(&self, side: usize, task: &String, worst: f64) -> f64 {
        let values: Vec<_> = self.cells(side, task).map(|value| value.unwrap_or(worst)).collect();
        if values.is_empty() {
            worst
        } else {
            sealrun_stats::logged(self.scores[side].reducer, &values).unwrap_or(f64::NAN)
        }
    }

    fn refusals(&self, n: usize, rule: Missing) -> Vec<Refusal> {
        let (source, side) = self.sides[n];
        let name = source.name_of(side);
        let gaps = self.tasks.iter().filter(|task| rule == Missing::Refuse && !self.is_whole(n, task));
        let (unscored, absent): (Vec<&&String>, Vec<_>) = gaps.partition(|task| side.tasks.contains_key(**task));
        let kinds = [
            (RefusalCode::UnpairedTasks, "lacks, of those that others have,".to_owned(), absent),
            (
                RefusalCode::MissingValue,
                format!("has a cell without a number for `{}` in", self.scores[n].name),
                unscored,
            ),
        ];
        let of_tasks = kinds.into_iter().filter(|(.., tasks)| !tasks.is_empty()).map(|(code, what, tasks)| {
            Refusal::new(code, format!("{name} {what} {}: {}", count(tasks.len(), "task"), text::list(tasks)), CHOOSE)
        });
        let others: Vec<_> =
            self.tasks.iter().filter(|task| rule != Missing::DropTask && self.is_other(n, task)).collect();
        let of_others = (!others.is_empty()).then(|| {
            let message = format!(
                "{name} has another input and another target under {}: {}",
                count(others.len(), "id"),
                text::list(others)
            );
            Refusal::new(
                RefusalCode::UnpairedTasks,
                message,
                "leave that side out, or those tasks with --missing drop-task",
            )
        });
        of_tasks.chain(of_others).chain(tasks::unlisted(self.sides[n], rule)).collect()
    }
}
