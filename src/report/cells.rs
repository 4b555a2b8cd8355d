//! The cell table, for people and for other programs.

use std::io::{self, Write};

use serde_json::Value;

use super::table::align;
use crate::{analysis::CellTable, json, text, verify::VerifiedRun};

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
const DETAIL: [&str; 12] = [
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

/// Writes one row for each cell.
pub fn write_cells(run: &VerifiedRun, format: CellFormat, mut out: impl Write) -> io::Result<()> {
    let table = CellTable::of_run(run);
    let (columns, mut rows) = (table.columns(), run.cells().map(|cell| table.row(cell)));
    match format {
        CellFormat::Jsonl => {
            rows.try_for_each(|row| writeln!(out, "{}", Value::Object(columns.iter().cloned().zip(row).collect())))
        }
        CellFormat::Csv => {
            let mut csv = csv::Writer::from_writer(out);
            let header = columns.iter().map(|column| column.as_str().into()).collect();
            for row in std::iter::once(header).chain(rows) {
                csv.write_record(row.iter().map(csv_field)).map_err(|error| match error.into_kind() {
                    csv::ErrorKind::Io(error) => error,
                    other => io::Error::other(format!("{other:?}")),
                })?;
            }
            csv.flush()
        }
        CellFormat::Table => {
            let tools = table.tools();
            let per_tool = |column: &str| {
                column
                    .strip_prefix("calls_")
                    .or(column.strip_prefix("errors_"))
                    .is_some_and(|tool| tools.contains(&tool))
            };
            let shown: Vec<_> = (0..columns.len())
                .filter(|&n| !DETAIL.contains(&columns[n].as_str()) && !per_tool(&columns[n]))
                .collect();
            let field = |value: &Value| {
                if value.is_null() { "-".into() } else { text::shorten(&json::plain(value), 40).into_owned() }
            };
            let header = shown.iter().map(|&n| columns[n].clone()).collect();
            let rows = rows.map(|row| shown.iter().map(|&n| field(&row[n])).collect());
            out.write_all(align(&std::iter::once(header).chain(rows).collect::<Vec<_>>()).as_bytes())
        }
    }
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
