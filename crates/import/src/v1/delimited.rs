//! CSV and TSV, as spreadsheets and people save them.

use std::path::Path;

use csv::StringRecord;
use serde_json::Value;

use crate::{input, rows::Rows};
use sealrun_core::{Error, Result, imported::Spot, json::Object, text};

const SEPARATORS: [u8; 4] = *b",\t;|";
/// How many rows may stand above the header.
const MAX_TITLE_ROWS: usize = 20;
/// A last line of our own. A quote that is never closed swallows it, and so shows.
const END: &str = "\u{1}end";

fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let bytes = std::io::Read::chain(text.as_bytes(), std::io::Cursor::new(format!("\n{END}")));
    let reader = csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(bytes);
    // The text is UTF-8 and lengths are free, so nothing can fail.
    reader.into_records().flatten().filter(|record| record.iter().any(|field| !field.trim().is_empty()))
}

/// The header is the row, under any separator, with the most of the `wanted` names.
pub fn read(path: &Path, text: &str, wanted: &[&str]) -> Result<Rows> {
    let fit = |record: &StringRecord| {
        wanted.iter().filter(|name| record.iter().any(|field| field.trim().eq_ignore_ascii_case(name))).count()
    };
    let candidates = SEPARATORS.into_iter().flat_map(|separator| {
        let first = records(text, separator).take(MAX_TITLE_ROWS).enumerate();
        first.map(move |(n, record)| {
            ((fit(&record), std::cmp::Reverse(n), record.len(), separator == b','), separator, n)
        })
    });
    let (_, separator, title_rows) = candidates.max().unwrap_or_default();
    let mut records = records(text, separator).skip(title_rows);
    let header = records.next().unwrap_or_default();
    let mut rows = Vec::new();
    let names: Vec<_> = header.iter().map(str::trim).collect();
    // The reader's own count misses blank lines and lone carriage returns.
    let mut counted = 0;
    let mut line = 1;
    let mut line_of = |record: &StringRecord| {
        let rest = text.get(record.position().map_or(0, |at| at.byte() as usize)..).unwrap_or_default();
        let start = text.len() - rest.trim_start_matches(['\r', '\n']).len();
        line += input::line_at(&text[counted..], start - counted) - 1
            + text[counted..start].split('\r').skip(1).filter(|after| !after.starts_with('\n')).count();
        counted = start;
        line
    };
    let wrong = |line, cause: String, hint: &str| Error::new(cause).at(path, Some(line)).hint(hint);
    if let Some(n) = (1..names.len()).find(|&n| !names[n].is_empty() && names[..n].contains(&names[n])) {
        return Err(wrong(
            line_of(&header),
            format!("two columns are named `{}`", text::shorten(names[n], 60)),
            "rename one",
        ));
    }
    for record in records.filter(|record| record.len() > 1 || &record[0] != END) {
        let line = line_of(&record);
        let mut unmatched = record.iter().skip(names.len()).chain(names.iter().copied().skip(record.len()));
        if record.iter().any(|field| field.ends_with(END)) {
            return Err(wrong(line, "a quote is never closed".into(), "inside a quoted field, write a quote as \"\""));
        }
        if unmatched.any(|field| !field.trim().is_empty()) {
            let cause =
                format!("the row has {}, and the header has {}", text::count(record.len(), "field"), names.len());
            return Err(wrong(
                line,
                cause,
                "put quotes around a field that holds the separator, and remove notes and totals",
            ));
        }
        // Files that were joined repeat their header.
        if record.iter().map(|field| field.trim_start_matches('\u{feff}').trim()).ne(names.iter().copied()) {
            let fields = names.iter().zip(&record).filter(|(name, _)| !name.is_empty());
            rows.push((
                Spot::Line(line),
                fields.map(|(name, field)| (name.to_string(), value(field))).collect::<Object>(),
            ));
        }
    }
    Ok(rows)
}

/// A number, if it would be written back the same; so `7` can be compared, and `007` keeps its zeros.
fn value(field: &str) -> Value {
    let number = field.parse::<serde_json::Number>().ok().filter(|number| number.to_string() == field);
    number.map_or_else(|| field.replace("\r\n", "\n").into(), Value::Number)
}
