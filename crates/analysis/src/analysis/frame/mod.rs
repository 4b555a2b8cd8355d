//! The cells of an analysis, as columns.

mod executed;
mod imported;
mod logged;
mod rated;

pub use rated::RatedColumn;

use std::{cmp::Ordering, collections::HashMap, sync::OnceLock};

use indexmap::IndexSet;
use serde_json::Value;

use super::{
    Refusal, RefusalCode,
    refusal::{Refusals, invalid},
};
use sealrun_core::{
    json,
    plan::{Rules, level_word},
    text,
    verify::VerifiedRun,
};

/// The place of `task` among the columns of a plan's cells.
const TASK_COLUMN: usize = 1;

/// What a column is to the analysis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Names a cell or a task.
    Name,
    /// Tells a task's cells apart. Null where an axis doesn't apply.
    Factor,
    /// Follows from the factors. Null where it doesn't apply.
    Parameter,
    /// A category.
    Label,
    /// A counter of the ledger's, or an observed value.
    Measure,
    /// What a failed cell lacks. It may be known to be 0 or 1.
    Score { binary: bool },
    /// The sealed labels of a sample, or what is derived from them. Null outside the sample.
    Rating,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub role: Role,
    /// Its values are not known before the run, and are null here.
    pub unknown: bool,
    /// The least and the greatest value that its scorer can give, if that is known.
    pub range: Option<[f64; 2]>,
    /// Each value once, in the order of the cells.
    pub levels: IndexSet<Value>,
    pub codes: Vec<u32>,
    /// In a column of sealed labels, each rater's label of a row. The row's value is their mean.
    pub ratings: HashMap<usize, Vec<f64>>,
    /// The rows at each level of a column of the design, which never changes.
    rows: OnceLock<Vec<Vec<usize>>>,
}

/// Why a cell is missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Gap {
    /// It was not run to the end, or has no row.
    Absent,
    Failed,
    /// It lacks a value in the column of this index.
    Empty(usize),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Frame {
    pub columns: Vec<Column>,
    /// Each cell's task, counted in the order of the cells.
    pub tasks: Vec<u32>,
    /// The names of imported tasks. Those of a plan are not kept twice, since its column `task` has them.
    task_names: IndexSet<String>,
    pub gaps: Vec<Option<Gap>>,
    /// The cells that the rule for missing ones has taken out.
    pub dropped: Vec<bool>,
    /// For each cell, whether it passed and is flagged, if that is known. It is empty without a scan.
    pub flagged_passes: Vec<Option<bool>>,
    /// The run has not happened.
    pub made_up: bool,
    /// The cells are the rows of a table, or the samples of logs.
    pub imported: bool,
    /// Each model is part of an arm, and not a factor across them.
    pub model_follows_arm: bool,
    /// The arm that changes nothing.
    pub baseline: Option<String>,
    /// Cells are programs, which may report series.
    pub has_series: bool,
    /// The version of the rules, whose default methods apply.
    pub rules: Rules,
}

impl Column {
    pub fn new(name: &str, role: Role) -> Self {
        Self {
            name: name.to_owned(),
            role,
            unknown: false,
            range: None,
            levels: Default::default(),
            codes: Default::default(),
            ratings: Default::default(),
            rows: Default::default(),
        }
    }

    /// 1 and 1.0 are one level.
    pub fn code(&mut self, value: Value) -> u32 {
        let value = if value.is_f64() { value.as_f64().map_or(value, json::number) } else { value };
        self.levels.insert_full(value).0 as u32
    }

    pub fn push(&mut self, value: Value) {
        // Most values repeat the one above, and then need no hashing.
        let above = self.codes.last().copied().filter(|&code| self.levels[code as usize] == value);
        let code = above.unwrap_or_else(|| self.code(value));
        self.codes.push(code);
    }

    pub fn get(&self, row: usize) -> &Value {
        &self.levels[self.codes[row] as usize]
    }

    /// For a column of the design.
    pub fn rows_at(&self, level: usize) -> &[usize] {
        let index = || {
            let mut rows = vec![Vec::new(); self.levels.len()];
            self.codes.iter().enumerate().for_each(|(row, &code)| rows[code as usize].push(row));
            rows
        };
        &self.rows.get_or_init(index)[level]
    }

    /// Whether the plan sets it, so that a null is a setting that doesn't apply, and not a gap.
    pub fn is_design(&self) -> bool {
        matches!(self.role, Role::Factor | Role::Parameter)
    }

    /// The order of two of its codes: the plan's for the design, and otherwise that of the values.
    pub fn order(&self, a: u32, b: u32) -> Ordering {
        match self.role {
            Role::Name | Role::Factor | Role::Parameter => a.cmp(&b),
            _ => compare(&self.levels[a as usize], &self.levels[b as usize]),
        }
    }

    /// The code of the level that the plan spells so.
    pub fn find(&self, level: &Value) -> Result<u32, Refusal> {
        let word = level_word(level);
        let words = self.levels.iter().map(level_word);
        let found = words.clone().position(|known| known == word && !word.is_empty());
        let unknown = || {
            invalid(
                format!("`{}` has no level `{word}`", self.name),
                text::suggest(&word, words.filter(|word| !word.is_empty())),
            )
        };
        found.map(|code| code as u32).ok_or_else(unknown)
    }
}

/// Numbers, then text, then null.
pub fn compare(a: &Value, b: &Value) -> Ordering {
    let rank = |value: &Value| (value.is_null(), as_number(value).is_none());
    let within = || match as_number(a).zip(as_number(b)) {
        Some((a, b)) => a.total_cmp(&b),
        None => json::plain(a).cmp(&json::plain(b)),
    };
    rank(a).cmp(&rank(b)).then_with(within)
}

pub fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or(value.as_bool().map(|truth| f64::from(u8::from(truth))))
}

impl Frame {
    /// There is none if the table is too far from its design to be laid out.
    pub fn of_run(run: &VerifiedRun, refusals: &mut Refusals) -> Option<Self> {
        let frame = match run.table().zip(run.plan().study.table.as_ref()) {
            Some((table, design)) => Self::of_table(table, design, refusals),
            None => Some(run.samples().map_or_else(|| Self::of_cells(run), |it| Self::of_samples(it, false))),
        };
        frame.map(|frame| Self { rules: run.rules(), ..frame }.with_labels(run))
    }

    /// A row may be short; the rest of it is null.
    fn push(&mut self, task: &str, row: impl IntoIterator<Item = Value>, gap: Option<Gap>) {
        let known = self.task_names.get_index_of(task);
        self.tasks.push(known.unwrap_or_else(|| self.task_names.insert_full(task.to_owned()).0) as u32);
        self.push_values(row, gap);
    }

    /// The same for a row of a plan's cell, which has its task.
    fn push_planned(&mut self, row: impl IntoIterator<Item = Value>, gap: Option<Gap>) {
        self.push_values(row, gap);
        self.tasks.extend(self.columns[TASK_COLUMN].codes.last());
    }

    fn push_values(&mut self, row: impl IntoIterator<Item = Value>, gap: Option<Gap>) {
        let values = row.into_iter().chain(std::iter::repeat(Value::Null));
        self.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        self.gaps.push(gap);
        self.dropped.push(false);
    }

    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// The index of a column. As in SQL, letter case doesn't matter.
    pub fn index(&self, name: &str) -> Result<usize, Refusal> {
        let names = self.columns.iter().map(|column| &column.name);
        let unknown = || invalid(format!("the cell table has no column `{name}`"), text::suggest(name, names.clone()));
        names.clone().position(|known| known.eq_ignore_ascii_case(name)).ok_or_else(unknown)
    }

    pub fn column(&self, name: &str) -> Result<&Column, Refusal> {
        self.index(name).map(|index| &self.columns[index])
    }

    pub fn factors(&self) -> impl Iterator<Item = &Column> + Clone {
        self.columns.iter().filter(|column| column.role == Role::Factor)
    }

    pub fn task(&self, row: usize) -> &str {
        match self.task_names.get_index(self.tasks[row] as usize) {
            Some(name) => name,
            None => self.columns[TASK_COLUMN].get(row).as_str().expect("a task's id is text"),
        }
    }

    /// A cell's task and levels, for people.
    pub fn label(&self, row: usize) -> String {
        let levels = self.factors().map(|factor| factor.get(row)).filter(|level| !level.is_null()).map(json::plain);
        std::iter::once(self.task(row).to_owned()).chain(levels).collect::<Vec<_>>().join("/")
    }

    /// A column as numbers, with NaN where a cell that was dropped has none. A made-up value is 1.
    pub fn numbers(&self, name: &str, rows: impl IntoIterator<Item = usize>) -> Result<Numbers<'_>, Refusal> {
        let column = self.column(name)?;
        let wordy = column.name == "status" && !self.imported;
        for row in rows.into_iter().filter(|_| wordy || !column.unknown) {
            let (code, what) = match column.get(row) {
                value if as_number(value).is_some() => continue,
                _ if wordy => (RefusalCode::NotNumeric, "a word".to_owned()),
                Value::Null => (RefusalCode::MissingValue, format!("null for {}", self.label(row))),
                _ => return Err(self.not_numeric(column)),
            };
            let hint = "pick cells that have a number there, or derive one under [analysis.endpoints]";
            return Err(Refusal::new(code, format!("`{name}` must be a number, and is {what}"), hint));
        }
        Ok(Numbers(column))
    }

    /// For a column that holds text.
    pub fn not_numeric(&self, column: &Column) -> Refusal {
        let is_text = |&row: &usize| !column.get(row).is_null() && as_number(column.get(row)).is_none();
        let row = (0..self.len()).find(is_text).unwrap_or_default();
        let text = text::shorten(&json::plain(column.get(row)), 60).into_owned();
        let hint = match text.contains(',') {
            true => "a comma may mark decimals or thousands; write numbers with a decimal point and no separators",
            false => {
                "fix that value; or make the column a label, and derive a number from it under [analysis.endpoints]"
            }
        };
        let message = format!("`{}` must hold numbers, and is `{text}` for {}", column.name, self.label(row));
        Refusal::new(RefusalCode::NotNumeric, message, hint)
    }
}

/// A column that has been checked to hold numbers.
#[derive(Clone, Copy)]
pub struct Numbers<'a>(pub &'a Column);

impl Numbers<'_> {
    pub fn get(self, row: usize) -> f64 {
        if self.0.unknown { 1.0 } else { as_number(self.0.get(row)).unwrap_or(f64::NAN) }
    }
}
