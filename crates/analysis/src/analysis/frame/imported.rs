//! The frame of a table from elsewhere: its rows, matched against its design.
//!
//! Cells are in the order of their tasks and of the planned levels, so that no result depends on the order of the rows.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use indexmap::IndexMap;
use serde_json::Value;

use super::{Column, Frame, Gap, Role, compare};
use crate::analysis::{Refusal, RefusalCode, refusal::Refusals};
use sealrun_core::{
    imported::Table,
    json,
    plan::{MAX_CELLS, TablePlan},
    text,
};

const AGAIN: &str = "fix the table or [table] in the study, and import it again";
/// Enough to rehearse with.
const MADE_UP_TASKS: u64 = 3;

/// For each task, the row at each combination of levels.
type Placed<'a> = IndexMap<&'a str, HashMap<usize, usize>>;

impl Frame {
    pub(super) fn of_table(table: &Table, design: &TablePlan, refusals: &mut Refusals) -> Option<Self> {
        let mut placed = place(table, design, refusals);
        if let Some(planned) = design.task_count.filter(|&planned| planned != placed.len() as u64) {
            let message = format!("the table has {}, and the plan has {planned}", text::count(placed.len(), "task"));
            refusals.push(Refusal::new(RefusalCode::TaskCount, message, AGAIN));
        }
        let cells = placed.len().saturating_mul(design.combinations());
        if cells > MAX_CELLS.min(100 * table.rows.len() + 100_000) {
            let message = format!("the table's tasks and the planned levels make {cells} cells, and few have a row");
            refusals.push(Refusal::new(RefusalCode::MissingCells, message, AGAIN));
        }
        if placed.is_empty() || cells > MAX_CELLS.min(100 * table.rows.len() + 100_000) {
            return None;
        }
        let natural = |name: &str| name.parse::<i64>().map_or_else(|_| name.into(), Value::from);
        placed.sort_by(|a, _, b, _| compare(&natural(a), &natural(b)).then(a.cmp(b)));
        let first_label = 1 + design.factors.len();
        let mut frame = Self::of_design(design, &table.columns);
        let labels = first_label..first_label + design.labels.len();
        // A cell without a row still has the labels that belong to its task.
        let of_task = |rows: &HashMap<usize, usize>, n: usize| {
            let mut values = rows.values().map(|&row| &table.rows[row].1[n]).filter(|value| !value.is_null());
            let first = values.next().unwrap_or(&Value::Null);
            values.all(|value| value == first).then_some(first)
        };
        let constant: Vec<_> = labels.clone().map(|n| placed.values().all(|rows| of_task(rows, n).is_some())).collect();
        for (task, rows) in &placed {
            let known = labels.clone().zip(&constant).map(|(n, &constant)| of_task(rows, n).filter(|_| constant));
            let known: Vec<_> = known.map(|label| label.cloned().unwrap_or_default()).collect();
            for combination in 0..design.combinations() {
                let row = rows.get(&combination).map(|&row| table.rows[row].1.clone());
                let gap = row.is_none().then_some(Gap::Absent);
                let row =
                    row.unwrap_or_else(|| [vec![(*task).into()], levels(design, combination), known.clone()].concat());
                frame.push(task, frame.with_alias(row), gap);
            }
        }
        Some(frame)
    }

    /// A few made-up tasks at every planned level. `columns` are the plan's and then any others.
    pub fn designed(design: &TablePlan, columns: &[String]) -> Self {
        let mut frame = Self { made_up: true, ..Self::of_design(design, columns) };
        for task in 1..=design.task_count.unwrap_or(MADE_UP_TASKS).min(MADE_UP_TASKS) {
            for combination in 0..design.combinations() {
                let row = frame.with_alias([vec![Value::Null], levels(design, combination)].concat());
                frame.push(&format!("task {task}"), row, None);
            }
        }
        frame.columns.iter_mut().for_each(|column| column.unknown = column.role != Role::Factor);
        frame
    }

    fn of_design(design: &TablePlan, names: &[String]) -> Self {
        let role = |name: &String| match name {
            _ if *name == design.task => Role::Name,
            _ if design.factors.contains_key(name) => Role::Factor,
            _ if design.labels.contains(name) => Role::Label,
            _ => Role::Score { binary: false },
        };
        let alias = (!design.task.eq_ignore_ascii_case("task")).then(|| Column::new("task", Role::Name));
        let columns = alias.into_iter().chain(names.iter().map(|name| Column::new(name, role(name)))).collect();
        Self { columns, imported: true, ..Self::default() }
    }

    /// `task` is the task, whatever the table calls it. Under its own name, a task that is a number is one.
    fn with_alias(&self, mut row: Vec<Value>) -> Vec<Value> {
        if self.columns.get(1).is_some_and(|second| second.role == Role::Name) {
            row.insert(0, row[0].clone());
            let number = row[0].as_str().and_then(|name| name.parse::<i64>().ok().filter(|n| n.to_string() == name));
            row[1] = number.map_or(row[1].take(), Value::from);
        }
        row
    }
}

/// The levels of a combination. The last factor changes fastest.
fn levels(design: &TablePlan, mut combination: usize) -> Vec<Value> {
    let mut found = Vec::new();
    for levels in design.factors.values().rev() {
        found.insert(0, levels[combination % levels.len()].clone());
        combination /= levels.len();
    }
    found
}

/// Gives each row its cell, and refuses those that have none or share one.
fn place<'a>(table: &'a Table, design: &TablePlan, refusals: &mut Refusals) -> Placed<'a> {
    let indexes: Vec<HashMap<_, _>> = design.factors.values().map(|levels| levels.iter().zip(0..).collect()).collect();
    let mut placed = Placed::new();
    let mut seen = HashSet::new();
    let mut unexpected = IndexMap::<_, Vec<_>>::new();
    let mut duplicates = Vec::new();
    'rows: for (n, (spot, row)) in table.rows.iter().enumerate() {
        let mut combination = 0;
        for (factor, index) in indexes.iter().enumerate() {
            let Some(&level) = index.get(&row[1 + factor]) else {
                unexpected.entry(1 + factor).or_default().push(n);
                continue 'rows;
            };
            seen.insert((factor, level));
            combination = combination * index.len() + level;
        }
        let Some(task) = row[0].as_str() else {
            unexpected.entry(0).or_default().push(n);
            continue;
        };
        match placed.entry(task).or_default().entry(combination) {
            Entry::Vacant(free) => drop(free.insert(n)),
            Entry::Occupied(first) => {
                let cell: Vec<_> = row[..=indexes.len()].iter().map(json::plain).collect();
                duplicates.push(format!(
                    "{} ({} and {spot})",
                    text::shorten(&cell.join("/"), 30),
                    table.rows[*first.get()].0
                ));
            }
        }
    }
    for (column, rows) in unexpected {
        let found = rows.iter().map(|&row| &table.rows[row]).map(|(spot, row)| match &row[column] {
            Value::Null => format!("nothing ({spot})"),
            level => format!("{} ({spot})", text::shorten(&json::plain(level), 40)),
        });
        let count = text::count(rows.len(), "row");
        let name = &table.columns[column];
        let message = format!("{count} whose `{name}` the plan doesn't have: {}", text::list(found));
        refusals.push(Refusal::new(RefusalCode::UnexpectedCells, message, AGAIN));
    }
    if !duplicates.is_empty() {
        let message = format!(
            "{} for a cell that has one already: {}",
            text::count(duplicates.len(), "row"),
            text::list(duplicates)
        );
        let hint = "name each column that tells a task's rows apart under `factors`, or remove the repeats";
        refusals.push(Refusal::new(RefusalCode::DuplicateCells, message, hint));
    }
    for (factor, (name, levels)) in design.factors.iter().enumerate() {
        let lacking: Vec<_> =
            (0..levels.len()).filter(|&n| !seen.contains(&(factor, n))).map(|n| json::plain(&levels[n])).collect();
        if !lacking.is_empty() {
            let found = levels.len() - lacking.len();
            let planned = levels.len();
            let message =
                format!("`{name}` has {found} of its {planned} planned levels, and lacks {}", text::list(lacking));
            refusals.push(Refusal::new(RefusalCode::LevelCount, message, AGAIN));
        }
    }
    placed
}
