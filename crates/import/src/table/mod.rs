//! A table of results, with each value made what its column's role calls for.
//!
//! Verification reads an import's original bytes again, so what this gives for them must never
//! change within one version of the [`Rules`](sealrun_core::plan::Rules).

mod errata;
mod summaries;
mod values;

pub(crate) use errata::misread_rows;

use std::{collections::HashMap, path::Path};

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{
    decimals::{self, Clues},
    log::standard_json,
    options::{OptionsPlace, ReadOptions, Request},
    rows::{Content, Found},
};
use sealrun_core::{
    Error, Result,
    event::{Layout, TableDialect},
    imported::{Spot, Table},
    json,
    plan::{MAX_CELLS, TablePlan},
    text,
};

const MAX_COLUMNS: usize = 1000;
/// Rows times columns. Rows of JSON with few fields in common could otherwise take far more room than their file.
const MAX_VALUES: usize = 50_000_000;

/// A table that is read for the first time.
pub struct FirstReading {
    pub table: Table,
    pub dialect: TableDialect,
    /// The columns whose numbers stay text since their decimal mark is not known, each with the error that says so.
    pub unsettled: IndexMap<String, Error>,
}

/// Works out the file's dialect, and reads it. `name` is the file's, whose ending may tell its format.
pub fn read(name: &Path, bytes: Vec<u8>, plan: &TablePlan, options: &ReadOptions) -> Result<FirstReading> {
    let wanted: Vec<_> = plan.columns().map(String::as_str).collect();
    let request = Request { wanted: &wanted, options, place: OptionsPlace::Flags };
    let content = Content::open(name, bytes)?;
    let layout = content.layout(name, &request)?;
    let mut table = arrange(name, read_rows(name, content, &layout)?, plan)?;
    let has_numbers = |n: &usize| match n.checked_sub(1).and_then(|factor| plan.factors.get_index(factor)) {
        Some((_, levels)) => levels.iter().all(Value::is_number),
        None => *n >= wanted.len(),
    };
    let clues = |n: usize| Clues::of(table.rows.iter().map(|(spot, row)| (*spot, &row[n])), &layout);
    let columns: Vec<_> =
        (0..table.columns.len()).filter(has_numbers).map(|n| (&*table.columns[n], clues(n))).collect();
    let marks = decimals::settle(name, &columns, &layout, &request);
    let dialect = TableDialect { layout, decimals: marks.settled };
    values::interpret(&mut table, plan, &dialect);
    summaries::refuse(name, &table, plan)?;
    Ok(FirstReading { table, dialect, unsettled: marks.unsettled })
}

/// Reads a file whose dialect is known. Nothing is guessed.
pub fn read_as(name: &Path, bytes: Vec<u8>, plan: &TablePlan, dialect: &TableDialect) -> Result<Table> {
    let found = read_rows(name, Content::open(name, bytes)?, &dialect.layout)?;
    let mut table = arrange(name, found, plan)?;
    values::interpret(&mut table, plan, dialect);
    Ok(table)
}

/// Puts the columns in order, and leaves the values as the file has them.
fn arrange(name: &Path, mut found: Found, plan: &TablePlan) -> Result<Table> {
    found.name_rows(&plan.task);
    let Found { rows: found, failed_formulas, .. } = found;
    let planned: Vec<_> = plan.columns().map(String::as_str).collect();
    let wrong = |cause: String, hint: &str| Error::new(cause).at(name, None).hint(hint);
    let own: IndexSet<_> = found.iter().flat_map(|(_, fields)| fields.keys().cloned()).collect();
    if found.is_empty() {
        return Err(wrong("the table has no rows".into(), "it needs a header, and one row for each cell"));
    }
    if found.len() > MAX_CELLS || own.len() > MAX_COLUMNS || found.len() * own.len() > MAX_VALUES {
        let cause = "the table has more than 5,000,000 rows, 1,000 columns or 50,000,000 values";
        return Err(wrong(cause.into(), "leave out the columns that the analysis doesn't read"));
    }
    let mut spelled = HashMap::new();
    if let Some((first, second)) = own.iter().find_map(|own| Some((spelled.insert(own.to_lowercase(), own)?, own))) {
        return Err(wrong(format!("the columns `{first}` and `{second}` differ only in letter case"), "rename one"));
    }
    let mut sources = IndexSet::new();
    for wanted in &planned {
        let lacking = || wrong(format!("the table has no column `{wanted}`"), &text::suggest(wanted, &own));
        sources.insert(*spelled.get(&wanted.to_lowercase()).ok_or_else(lacking)?);
    }
    // A failed formula is a missing measurement, but it can't be a task, a level or a label.
    if let Some(error) = sources.iter().find_map(|&source| failed_formulas.get(source)) {
        return Err(error.clone().hint("fix the formula"));
    }
    sources.extend(&own);
    if let Some(other) = spelled.get("task").filter(|_| !plan.task.eq_ignore_ascii_case("task")) {
        let cause = format!("the table has a column `{other}`, and its tasks are named by `{}`", plan.task);
        return Err(wrong(cause, "rename that column: in an analysis, `task` is always the task"));
    }
    let in_order = |(spot, mut fields): (Spot, json::Object)| {
        (spot, sources.iter().map(|&name| fields.swap_remove(name).unwrap_or_default()).collect())
    };
    let rest = sources.iter().skip(planned.len()).map(|name| name.as_str());
    let columns = planned.iter().copied().chain(rest).map(str::to_owned).collect();
    Ok(Table { columns, rows: found.into_iter().map(in_order).collect() })
}

/// In JSON, Python's `NaN` is a missing value, and an integer that would be rounded keeps its digits as text.
fn read_rows(name: &Path, content: Content, layout: &Layout) -> Result<Found> {
    let content = match content {
        Content::Text(text) if layout.is_json() => {
            Content::Text(String::from_utf8_lossy(&standard_json(text.as_bytes())).into_owned())
        }
        other => other,
    };
    content.with_numbers_as_text(layout, json::is_long_integer).unwrap_or(content).read(name, layout)
}
