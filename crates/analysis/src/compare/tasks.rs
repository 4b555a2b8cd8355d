//! The tasks on which two sides are compared in one score, once those with a gap have been dealt with.

use indexmap::IndexSet;

use super::{Options, Placed, scores::Score};
use crate::analysis::{Refusal, RefusalCode, frame::as_number};
use sealrun_core::{
    plan::{Better, Missing},
    text::{self, count},
};

pub const CHOOSE: &str = "choose how to treat them: --missing drop-task, or --missing as-worst";

/// A side's cells in a task: each one's seed, and its value if it has one.
pub type Cells = Vec<(String, Option<f64>)>;

pub struct Task<'a> {
    pub name: &'a String,
    pub cells: [Cells; 2],
}

pub struct Paired<'a> {
    /// Each has a value in every cell.
    pub tasks: Vec<Task<'a>>,
    /// Those that were dropped, or given the worst value.
    pub missing: Vec<String>,
}

impl Task<'_> {
    fn is_whole(&self) -> bool {
        self.cells.iter().all(|cells| !cells.is_empty() && cells.iter().all(|(_, value)| value.is_some()))
    }
}

pub fn pair<'a>(
    sides: [Placed<'a>; 2],
    scores: &[Score; 2],
    better: Option<Better>,
    options: &Options,
) -> Result<Paired<'a>, Vec<Refusal>> {
    let cells = |n: usize, task: &String| -> Cells {
        let (source, side) = sides[n];
        let cell = |&row: &usize| (source.seed(row), as_number(scores[n].columns[0].get(row)));
        side.tasks.get(task).into_iter().flatten().map(cell).collect()
    };
    let names: IndexSet<_> = sides.iter().flat_map(|(_, side)| side.tasks.keys()).collect();
    let task = |name| Task { name, cells: [cells(0, name), cells(1, name)] };
    let mut tasks: Vec<_> = names.into_iter().map(task).collect();
    let missing: Vec<_> = tasks.iter().filter(|task| !task.is_whole()).map(|task| task.name.clone()).collect();
    let refusals = refusals(sides, scores, &tasks, options.missing);
    if !refusals.is_empty() {
        return Err(refusals);
    }
    if options.missing == Missing::AsWorst && !missing.is_empty() {
        let known = tasks.iter().flat_map(|task| &task.cells).flatten().filter_map(|(_, value)| *value);
        let worst = worst(&scores[0], known, better, options).map_err(|refusal| vec![refusal])?;
        for cells in tasks.iter_mut().flat_map(|task| &mut task.cells) {
            cells.extend(cells.is_empty().then(|| ("none".into(), None)));
            cells.iter_mut().for_each(|(_, value)| *value = value.or(Some(worst)));
        }
    }
    tasks.retain(Task::is_whole);
    Ok(Paired { tasks, missing })
}

fn refusals(sides: [Placed; 2], scores: &[Score; 2], tasks: &[Task], rule: Missing) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for (n, (source, side)) in sides.into_iter().enumerate() {
        let name = source.name_of(side);
        let other = sides[1 - n].0.name_of(sides[1 - n].1);
        let score = scores[n].name;
        let rows = |task: &String| side.tasks.get(task).into_iter().flatten().copied();
        let failed = |task: &String| rows(task).any(|row| source.frame.gaps[row].is_some());
        let mut refuse = |code, what: String, picks: &dyn Fn(&String, &Cells) -> bool| {
            let picked: Vec<_> =
                tasks.iter().filter(|task| picks(task.name, &task.cells[n])).map(|task| task.name).collect();
            let message = format!("{name} {what} {}: {}", count(picked.len(), "task"), text::list(&picked));
            refusals
                .extend((!picked.is_empty() && rule == Missing::Refuse).then(|| Refusal::new(code, message, CHOOSE)));
        };
        refuse(RefusalCode::UnpairedTasks, format!("lacks, of those in {other},"), &|_, cells| cells.is_empty());
        refuse(RefusalCode::FailedCells, "has a failed or missing cell in".into(), &|task, _| failed(task));
        refuse(RefusalCode::MissingValue, format!("has no number for `{score}` in"), &|task, cells| {
            !failed(task) && cells.iter().any(|(_, value)| value.is_none())
        });
        refusals.extend(unlisted((source, side), rule));
    }
    refusals
}

/// Samples without a name can only be left out.
pub fn unlisted((source, side): Placed, rule: Missing) -> Option<Refusal> {
    (side.unlisted > 0 && rule != Missing::DropTask).then(|| {
        let name = source.name_of(side);
        let message = format!("{name} lacks {} that it counts and doesn't name", count(side.unlisted, "sample"));
        Refusal::new(RefusalCode::MissingCells, message, "compare only those that are there with --missing drop-task")
    })
}

pub fn worst(
    score: &Score,
    mut known: impl Iterator<Item = f64>,
    better: Option<Better>,
    options: &Options,
) -> Result<f64, Refusal> {
    let name = score.name;
    if score.formula.is_some() {
        let message = format!("`{name}` is no mean of the tasks' values, so a task has no worst value in it");
        return Err(Refusal::new(RefusalCode::MissingValue, message, "use --missing drop-task"));
    }
    let lower_is_better = better.ok_or_else(|| unknown_direction(name))? == Better::Lower;
    let worst = options.worst.unwrap_or(f64::from(u8::from(lower_is_better)));
    // Only a rate's worst value is plain from its values. A loss of at most 1 may well have been greater.
    let is_beyond = |value: &f64| match options.worst {
        Some(_) => (if lower_is_better { value - worst } else { worst - value }) > 0.0,
        None if lower_is_better => ![0.0, 1.0].contains(value),
        None => !(0.0..=1.0).contains(value),
    };
    known.find(is_beyond).map_or(Ok(worst), |value| {
        let message = format!("`{name}` is {value} in a cell, so {worst} is not known to be its worst value");
        Err(Refusal::new(RefusalCode::OutOfRange, message, "give that value with --worst, for one --score at a time"))
    })
}

pub fn unknown_direction(name: &str) -> Refusal {
    Refusal::new(
        RefusalCode::UnknownDirection,
        format!("nothing says whether a higher or a lower `{name}` is better"),
        "name it with --higher-is-better or --lower-is-better, or pick other scores with --score",
    )
}
