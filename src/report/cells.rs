//! The cell table, for people and for other programs.

use std::io::{self, Write};

use serde_json::Value;

use super::table::align;
use crate::{
    analysis::CellTable,
    json, text,
    verify::{CellResult, VerifiedRun},
};

/// A notation for the cell table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum CellFormat {
    /// Aligned text, with the main columns only
    Table,
    /// Every column; text that a spreadsheet would take for a formula gets a leading `'`
    Csv,
    /// Every column, one JSON object on each line
    Jsonl,
}

/// What the terminal's table leaves out, besides the counts for each tool.
const DETAIL: [&str; 15] = [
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

/// Writes one row for each cell; for an import, its rows as they were read.
pub fn write_cells(run: &VerifiedRun, format: CellFormat, out: &mut dyn Write) -> io::Result<()> {
    if let Some(table) = &run.contents.table {
        return write_rows(&table.columns, table.rows.iter().map(|(_, row)| Ok(row.clone())), &|_| true, format, out);
    }
    let table = CellTable::of_run(run);
    let per_tool = |column: &str| {
        column
            .strip_prefix("calls_")
            .or(column.strip_prefix("errors_"))
            .is_some_and(|tool| table.tools().contains(&tool))
    };
    let is_main = |column: &str| !DETAIL.contains(&column) && !per_tool(column);
    write_rows(table.columns(), run.cells().map(|cell| Ok(table.row(cell))), &is_main, format, out)
}

/// Writes one row for each value in the series of each program cell, with the cell's status.
pub fn write_series(run: &VerifiedRun, format: CellFormat, out: &mut dyn Write) -> io::Result<()> {
    let table = CellTable::of_run(run);
    let columns = [table.design_columns(), &["status", "step", "series", "value"].map(String::from)].concat();
    let of_cell = |result: CellResult| -> Vec<io::Result<Vec<Value>>> {
        let (design, series) = (table.design(result.cell), run.series(result));
        let row = |step: u64, (name, value): (String, f64)| {
            Ok([&design[..], &[result.status_word().into(), step.into(), name.into(), value.into()]].concat())
        };
        match series {
            Ok(steps) => steps
                .into_iter()
                .flat_map(|(step, values)| values.into_iter().map(move |value| row(step, value)))
                .collect(),
            Err(error) => vec![Err(io::Error::other(error))],
        }
    };
    write_rows(&columns, run.cells().flat_map(of_cell), &|_| true, format, out)
}

/// `is_main` picks the columns for a terminal.
fn write_rows(
    columns: &[String],
    mut rows: impl Iterator<Item = io::Result<Vec<Value>>>,
    is_main: &dyn Fn(&str) -> bool,
    format: CellFormat,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        CellFormat::Jsonl => {
            rows.try_for_each(|row| writeln!(out, "{}", Value::Object(columns.iter().cloned().zip(row?).collect())))
        }
        CellFormat::Csv => write_csv(columns, rows, out),
        CellFormat::Table => {
            let shown: Vec<_> = (0..columns.len()).filter(|&n| is_main(&columns[n])).collect();
            let field = |value: &Value| {
                if value.is_null() { "-".into() } else { text::shorten(&json::plain(value), 40).into_owned() }
            };
            let header = shown.iter().map(|&n| columns[n].clone()).collect();
            let rows = rows.map(|row| row.map(|row| shown.iter().map(|&n| field(&row[n])).collect()));
            out.write_all(align(&std::iter::once(Ok(header)).chain(rows).collect::<io::Result<Vec<_>>>()?).as_bytes())
        }
    }
}

pub(super) fn write_csv(
    columns: &[String],
    rows: impl Iterator<Item = io::Result<Vec<Value>>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    let header = columns.iter().map(|column| column.as_str().into()).collect();
    for row in std::iter::once(Ok(header)).chain(rows) {
        csv.write_record(row?.iter().map(csv_field)).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })?;
    }
    csv.flush()
}

fn csv_field(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text)
            if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) =>
        {
            format!("'{text}")
        }
        other => json::plain(other),
    }
}
