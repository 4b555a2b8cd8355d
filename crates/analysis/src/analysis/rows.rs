//! A run's rows, whatever its origin.

use rayon::prelude::*;
use serde_json::Value;

use super::{CellTable, flags, frame::RatedColumn, sample_table::SampleTable};
use crate::scan::{Scan, Scanner};
use sealrun_core::{
    Result,
    imported::Table,
    plan::CellId,
    verify::{RunKind, VerifiedRun},
};

/// What a terminal has no room for, besides the counts for each tool.
const DETAIL: [&str; 19] = [
    "role_input_tokens",
    "role_output_tokens",
    "role_cost",
    "no_answer",
    "intervention_input_tokens",
    "intervention_seconds",
    "intervention_cost",
    "judge_input_tokens",
    "judge_output_tokens",
    "judge_cost",
    "input_tokens",
    "model_calls",
    "verification_runs",
    "sessions",
    "violations",
    "cost",
    "cached_tokens",
    "reasoning_tokens",
    "unsettled_tokens",
];

/// So many rows are made at once, on all cores.
const BATCH: usize = 1024;

/// One row for each cell; for a table, its rows as they were read.
pub struct Rows<'a> {
    run: &'a VerifiedRun,
    layout: Layout<'a>,
    /// The labels that the run seals, which follow the layout's columns.
    labels: Vec<RatedColumn>,
    /// The names of the layout's columns and of those.
    own_columns: Vec<String>,
    /// The scan whose flags are the last columns, with the names of all columns.
    flags: Option<(Scan, Vec<String>)>,
}

enum Layout<'a> {
    Cells(CellTable<'a>),
    Samples(SampleTable<'a>),
    Table(&'a Table),
}

/// What a cell is called.
pub struct CellName<'a> {
    /// The cell's id.
    pub id: CellId,
    /// The task's id.
    pub task: &'a str,
    /// Its model, arm, seed and axes.
    pub parts: Vec<String>,
}

impl<'a> Rows<'a> {
    /// The rows of this run.
    pub fn of(run: &'a VerifiedRun) -> Self {
        let layout = match run.kind() {
            RunKind::Table(table) => Layout::Table(table),
            RunKind::Logs(samples) => Layout::Samples(SampleTable::new(samples)),
            RunKind::Episodes => Layout::Cells(CellTable::of_run(run)),
        };
        let columns = match &layout {
            Layout::Cells(table) => table.columns(),
            Layout::Samples(table) => &table.columns,
            Layout::Table(table) => &table.columns,
        };
        let labels = RatedColumn::all(run);
        let own_columns = columns.iter().chain(labels.iter().map(|column| &column.name)).cloned().collect();
        Self { run, layout, labels, own_columns, flags: None }
    }

    /// The same with a scan's flags as further columns, for which every transcript is read. A table has none.
    pub fn with_flags(run: &'a VerifiedRun) -> Result<Self> {
        if run.table().is_some() {
            return Ok(Self::of(run));
        }
        let (scan, rows) = rayon::join(|| Scanner::scan_as_planned(run), || Self::of(run));
        let columns = [rows.columns(), &rows.flag_columns()].concat();
        Ok(Self { flags: Some((scan?, columns)), ..rows })
    }

    /// The names of the columns that [`Rows::with_flags`] adds.
    pub fn flag_columns(&self) -> Vec<String> {
        match self.layout {
            Layout::Table(_) => Vec::new(),
            _ => flags::column_names(&self.run.plan().study.analysis, self.own_columns()),
        }
    }

    /// The scan of [`Rows::with_flags`].
    pub fn scan(&self) -> Option<&Scan> {
        self.flags.as_ref().map(|(scan, _)| scan)
    }

    /// The columns' names.
    pub fn columns(&self) -> &[String] {
        self.flags.as_ref().map_or(self.own_columns(), |(_, columns)| columns)
    }

    /// Those that come before any flags.
    pub fn own_columns(&self) -> &[String] {
        &self.own_columns
    }

    /// The index of the first score. All its own columns from there on are scores.
    pub fn first_score(&self) -> usize {
        match &self.layout {
            Layout::Cells(table) => table.columns().len() - self.run.plan().score_names().len(),
            Layout::Samples(table) => table.first_score(),
            Layout::Table(_) => self.run.plan().study.table.iter().flat_map(|design| design.columns()).count(),
        }
    }

    /// Whether the column at this index is shown where there is little room.
    pub fn is_main(&self, n: usize) -> bool {
        if n >= self.own_columns().len() {
            return n == self.own_columns().len() && self.scan().is_some_and(Scan::has_flags);
        }
        let name = self.columns()[n].as_str();
        let tool = name.strip_prefix("calls_").or(name.strip_prefix("errors_"));
        match &self.layout {
            Layout::Cells(table) => !DETAIL.contains(&name) && !tool.is_some_and(|tool| table.tools().contains(&tool)),
            Layout::Samples(table) => {
                !DETAIL.contains(&name) && !["eval", "log"].contains(&name) && !table.labels().contains(&n)
            }
            Layout::Table(_) => true,
        }
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        if let Layout::Table(table) = self.layout { table.rows.len() } else { self.run.cell_count() }
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The values of the `n`th row.
    pub fn row(&self, n: usize) -> Vec<Value> {
        let mut row = match &self.layout {
            Layout::Cells(table) => table.row(self.run.cell(n)).into_values(),
            Layout::Samples(table) => table.row(n),
            Layout::Table(table) => table.rows[n].1.clone(),
        };
        row.extend(self.labels.iter().map(|column| column.value(n)));
        row.extend(self.scan().into_iter().flat_map(|scan| scan.row(n)));
        row
    }

    /// The values of each row.
    pub fn iter(&self) -> impl Iterator<Item = Vec<Value>> {
        let batch = |first| (first..self.len().min(first + BATCH)).into_par_iter().map(|n| self.row(n));
        (0..self.len()).step_by(BATCH).flat_map(move |first| batch(first).collect::<Vec<_>>())
    }
}

impl<'a> CellName<'a> {
    /// The name of the cell at this index.
    pub fn at(run: &'a VerifiedRun, n: usize) -> Self {
        if let Some(samples) = run.samples() {
            let row = &samples.rows[n];
            let log = &samples.logs[samples.rows[n].log];
            return CellName {
                id: row.cell,
                task: &row.task,
                parts: vec![log.model.clone(), log.arm.clone(), row.seed.to_string()],
            };
        }
        let cell = &run.plan().cells[n];
        let mut parts = vec![cell.setup.model.name.clone(), cell.setup.arm.clone(), cell.seed.to_string()];
        parts.extend(cell.setup.point_label().split('/').skip(1).map(String::from));
        CellName { id: cell.id, task: &cell.task.id, parts }
    }

    /// The name of each cell of a run.
    pub fn all(run: &'a VerifiedRun) -> impl Iterator<Item = Self> {
        (0..run.cell_count()).map(|n| Self::at(run, n))
    }

    /// `task/model/arm/seed`
    pub fn label(&self) -> String {
        format!("{}/{}", self.task, self.parts.join("/"))
    }
}
