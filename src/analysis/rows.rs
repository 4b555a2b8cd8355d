//! A run's rows, whatever its origin.

use serde_json::Value;

use super::{CellTable, sample_table::SampleTable};
use crate::{foreign::table::Table, plan::CellId, verify::VerifiedRun};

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

/// One row for each cell; for a table, its rows as they were read.
pub struct Rows<'a> {
    run: &'a VerifiedRun,
    layout: Layout<'a>,
}

enum Layout<'a> {
    Cells(CellTable<'a>),
    Samples(SampleTable<'a>),
    Table(&'a Table),
}

/// What a cell is called.
pub struct CellName<'a> {
    pub id: CellId,
    pub task: &'a str,
    /// Its model, arm, seed and axes.
    pub parts: Vec<String>,
}

impl CellName<'_> {
    pub fn label(&self) -> String {
        format!("{}/{}", self.task, self.parts.join("/"))
    }
}

impl<'a> Rows<'a> {
    pub fn of(run: &'a VerifiedRun) -> Self {
        let layout = match (&run.contents.table, run.contents.samples()) {
            (Some(table), _) => Layout::Table(table),
            (_, Some(samples)) => Layout::Samples(SampleTable::new(samples)),
            _ => Layout::Cells(CellTable::of_run(run)),
        };
        Self { run, layout }
    }

    pub fn columns(&self) -> &[String] {
        match &self.layout {
            Layout::Cells(table) => table.columns(),
            Layout::Samples(table) => &table.columns,
            Layout::Table(table) => &table.columns,
        }
    }

    /// The index of the first score. All columns from there on are scores.
    pub fn first_score(&self) -> usize {
        match &self.layout {
            Layout::Cells(table) => table.columns().len() - self.run.plan().score_names().len(),
            Layout::Samples(table) => table.first_score(),
            Layout::Table(_) => self.run.plan().study.table.iter().flat_map(|design| design.columns()).count(),
        }
    }

    /// Whether the column at this index is shown where there is little room.
    pub fn is_main(&self, n: usize) -> bool {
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

    pub fn len(&self) -> usize {
        if let Layout::Table(table) = self.layout { table.rows.len() } else { self.run.contents.cell_count() }
    }

    pub fn row(&self, n: usize) -> Vec<Value> {
        match &self.layout {
            Layout::Cells(table) => table.row(self.run.contents.result(n)),
            Layout::Samples(table) => table.row(n),
            Layout::Table(table) => table.rows[n].1.clone(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Vec<Value>> {
        (0..self.len()).map(|n| self.row(n))
    }
}

impl VerifiedRun {
    /// The name of the cell at this index.
    pub(crate) fn cell_name(&self, n: usize) -> CellName<'_> {
        if let Some(samples) = self.contents.samples() {
            let row = &samples.rows[n];
            let log = &samples.logs[samples.rows[n].log];
            return CellName {
                id: row.cell,
                task: &row.task,
                parts: vec![log.model.clone(), log.arm.clone(), row.seed.to_string()],
            };
        }
        let cell = &self.plan().cells[n];
        let mut parts = vec![cell.setup.model.name.clone(), cell.setup.arm.clone(), cell.seed.to_string()];
        parts.extend(cell.setup.point_label().split('/').skip(1).map(String::from));
        CellName { id: cell.id, task: &cell.task.id, parts }
    }

    pub(crate) fn cell_names(&self) -> impl Iterator<Item = CellName<'_>> {
        (0..self.contents.cell_count()).map(|n| self.cell_name(n))
    }
}
