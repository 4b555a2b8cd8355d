//! The cell table, for people and for other programs.

use std::io::{self, Write};

use rayon::prelude::*;
use serde_json::Value;

use super::table::align;
use sealrun_analysis::analysis::{CellTable, Rows};
use sealrun_core::{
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
    /// Every column, with its type
    Parquet,
}

/// The characters of a field that a terminal is shown.
const WIDTH: usize = 40;
/// So many rows become CSV at once, on all cores, in pieces of so many.
const CSV_BATCH: usize = 1024;
const CSV_PIECE: usize = 64;

/// Writes one row for each cell; for a table, its rows as they were read.
pub fn write_cells(run: &VerifiedRun, format: CellFormat, out: &mut dyn Write) -> io::Result<()> {
    let rows = Rows::with_flags(run).map_err(io::Error::other)?;
    write_rows(rows.columns(), rows.iter().map(Ok), (&|n| rows.is_main(n), WIDTH), format, out)
}

/// Writes one row for each value in the series of each program cell, with the cell's status.
pub fn write_series(run: &VerifiedRun, format: CellFormat, out: &mut dyn Write) -> io::Result<()> {
    let table = CellTable::of_run(run);
    let columns = [table.design_columns(), &["status", "step", "series", "value"].map(String::from)].concat();
    let of_cell = |result: CellResult| -> Vec<io::Result<Vec<Value>>> {
        let design = table.design(result.cell);
        let series = run.series(result);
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
    write_rows(&columns, run.cells().flat_map(of_cell), (&|_| true, WIDTH), format, out)
}

/// For a terminal, `is_main` picks the columns, and `width` bounds a field.
pub fn write_rows(
    columns: &[String],
    mut rows: impl Iterator<Item = io::Result<Vec<Value>>>,
    (is_main, width): (&dyn Fn(usize) -> bool, usize),
    format: CellFormat,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        CellFormat::Jsonl => {
            rows.try_for_each(|row| writeln!(out, "{}", Value::Object(columns.iter().cloned().zip(row?).collect())))
        }
        CellFormat::Csv => write_csv(columns, rows, out),
        CellFormat::Parquet => super::parquet::write(columns, &rows.collect::<io::Result<Vec<_>>>()?, out),
        CellFormat::Table => {
            let shown: Vec<_> = (0..columns.len()).filter(|&n| is_main(n)).collect();
            let field = |value: &Value| {
                if value.is_null() { "-".into() } else { text::shorten(&json::plain(value), width).into_owned() }
            };
            let header = shown.iter().map(|&n| columns[n].clone()).collect();
            let rows = rows.map(|row| row.map(|row| shown.iter().map(|&n| field(&row[n])).collect()));
            out.write_all(align(&std::iter::once(Ok(header)).chain(rows).collect::<io::Result<Vec<_>>>()?).as_bytes())
        }
    }
}

pub(super) fn write_csv(
    columns: &[String],
    mut rows: impl Iterator<Item = io::Result<Vec<Value>>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    out.write_all(&csv_lines(vec![columns.iter().map(|column| column.as_str().into()).collect()])?)?;
    while let batch = rows.by_ref().take(CSV_BATCH).collect::<io::Result<Vec<_>>>()?
        && !batch.is_empty()
    {
        let pieces: io::Result<Vec<_>> = batch.into_par_iter().chunks(CSV_PIECE).map(csv_lines).collect();
        pieces?.iter().try_for_each(|piece| out.write_all(piece))?;
    }
    Ok(())
}

fn csv_lines(rows: Vec<Vec<Value>>) -> io::Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| csv.write_record(row.iter().map(csv_field)))?;
    csv.into_inner().map_err(csv::IntoInnerError::into_error)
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
