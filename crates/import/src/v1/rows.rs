//! The rows of a file of JSONL, JSON, CSV, TSV or Parquet, gzipped or not.

use std::path::Path;

use serde_json::Value;

use super::delimited;
use crate::{
    input, jsonl, parquet,
    rows::{Rows, gunzip},
};
use sealrun_core::{Error, Result, imported::Spot, json};

/// The content decides the format where it can, since names are often wrong. `wanted` are fields
/// that the rows should have, by which a table's header is found.
pub fn parse(path: &Path, bytes: Vec<u8>, wanted: &[&str]) -> Result<Rows> {
    parse_keeping_text(path, bytes, wanted).map(|(rows, _)| rows)
}

/// The text of a file of JSON or JSONL, whose numbers are read as doubles.
pub struct JsonText {
    text: String,
    read: fn(&Path, &str) -> Result<Rows>,
}

impl JsonText {
    /// The same rows with the numbers that `picks` as text, or `None` if it picks none.
    pub fn with_numbers_as_text(&self, path: &Path, picks: impl Fn(&str) -> bool) -> Result<Option<Rows>> {
        json::quote_numbers(&self.text, picks).map(|text| (self.read)(path, &text)).transpose()
    }
}

/// [`parse`], with the file's text if that is JSON.
pub fn parse_keeping_text(path: &Path, bytes: Vec<u8>, wanted: &[&str]) -> Result<(Rows, Option<JsonText>)> {
    let bytes = gunzip(path, bytes)?;
    if bytes.starts_with(b"PAR1") {
        return Ok((parquet::read_as_version_1(path, bytes)?, None));
    }
    if bytes.starts_with(b"PK\x03\x04") {
        return Err(Error::new("this is a spreadsheet or a zip archive")
            .at(path, None)
            .hint("save it as CSV or JSONL"));
    }
    let text = input::decode(path, &bytes)?;
    let name = path.to_string_lossy().to_lowercase();
    drop(bytes);
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending));
    let first = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    let table = || Ok((delimited::read(path, &text, wanted)?, None));
    let read: fn(&Path, &str) -> Result<Rows> = match first.chars().next() {
        _ if ends(&[".csv", ".tsv"]) => return table(),
        Some('[') => document,
        Some('{') if ends(&[".json"]) && (json::parse(first.as_bytes()).is_err() || first == text.trim()) => document,
        Some('{') | None => lines,
        _ if ends(&[".jsonl", ".ndjson", ".json"]) => lines,
        _ => return table(),
    };
    Ok((read(path, &text)?, Some(JsonText { text, read })))
}

fn lines(path: &Path, text: &str) -> Result<Rows> {
    jsonl::rows(path, text).map(|row| row.map(|(line, object)| (Spot::Line(line), object))).collect()
}

/// An array of rows, an object with one such array, or a single row.
fn document(path: &Path, text: &str) -> Result<Rows> {
    let hint = "the file must hold one array of objects";
    let tree = json::parse_file(text.as_bytes()).map_err(|error| {
        Error::new(format!("this is not valid JSON: {}", json::cause(&error))).at(path, Some(error.line())).hint(hint)
    })?;
    let is_rows = |(name, value): &(&String, &Value)| {
        !["messages", "tools"].contains(&name.as_str()) && value.get(0).is_some_and(Value::is_object)
    };
    let rows = match tree {
        Value::Array(rows) => rows,
        Value::Object(mut fields) => {
            match &fields.iter().filter(is_rows).map(|(name, _)| name.clone()).collect::<Vec<_>>()[..] {
                [] => vec![fields.into()],
                [only] => {
                    fields.shift_remove(only).and_then(|rows| serde_json::from_value(rows).ok()).unwrap_or_default()
                }
                several => {
                    return Err(Error::new(format!("the rows could be any of {}", sealrun_core::text::list(several)))
                        .at(path, None)
                        .hint(hint));
                }
            }
        }
        other => vec![other],
    };
    let row = |(n, row)| match row {
        Value::Object(object) => Ok((Spot::Row(n), object)),
        _ => Err(Spot::Row(n).error(path, "this is not an object").hint(hint)),
    };
    (1..).zip(rows).map(row).collect()
}
