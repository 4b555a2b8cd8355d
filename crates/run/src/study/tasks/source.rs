//! The rows of one file of tasks, read by the rules that the study is under.

use std::path::Path;

use super::{
    row::SourceRow,
    targets,
    templates::{Columns, Templates},
};
use crate::study::{file::TasksFile, versions::Versions};
use sealrun_core::{Error, Result, json, plan::ScorerSpec};
use sealrun_import::{
    decimals::TextNumbers,
    options::{OptionsPlace, ReadOptions, Request},
    rows::{Content, Found, Rows},
    v1,
};

/// The rows, and the templates to render over them. `wanted` are the fields that the study names.
pub fn read(
    path: &Path,
    bytes: Vec<u8>,
    file: &TasksFile,
    wanted: &[&str],
    scorers: &[ScorerSpec],
    versions: Versions,
) -> Result<(Vec<SourceRow>, Templates)> {
    if versions.has_first_defaults() {
        let (rows, text) = v1::rows::parse_keeping_text(path, bytes, wanted)?;
        let exact =
            text.filter(|_| versions.keeps_digits()).map(|it| it.with_numbers_as_text(path, json::is_respelled));
        return Ok((paired(rows, exact.transpose()?.flatten()), Templates::plain()));
    }
    let options = ReadOptions { sheet: file.sheet.clone(), quoting: file.quoting, decimal: file.decimal };
    let request = Request { wanted, options: &options, place: OptionsPlace::Table("tasks") };
    let content = Content::open(path, bytes)?;
    let layout = content.layout(path, &request)?;
    if let Some(mark) = file.decimal.filter(|_| !layout.has_cells()) {
        let cause = format!(
            "this is not CSV, TSV or a workbook, so {} has no meaning",
            request.spell("decimal", mark.as_str())
        );
        return Err(Error::new(cause).at(path, None).hint("remove it"));
    }
    let exact = content.with_numbers_as_text(&layout, json::is_respelled);
    // A rounded integer is another one, in a prompt as in a target.
    let mut found =
        content.with_numbers_as_text(&layout, json::is_long_integer).unwrap_or(content).read(path, &layout)?;
    let exact = exact.map(|content| content.read(path, &layout)).transpose()?;

    // An `id` is asked for by name, since a data frame's index may repeat.
    if let Some(id) = file.id.as_deref().filter(|id| *id == "index") {
        found.name_rows(id);
    }
    refuse_failed_formulas(&found, file)?;
    let names: Vec<_> = file.labels.iter().map(String::as_str).chain([file.id.as_deref().unwrap_or("id")]).collect();
    let numbers = TextNumbers::of(path, &found.rows, &layout, &request, &names);
    let columns = Columns::of(&found.rows, numbers);
    let mut rows = paired(found.rows, exact.map(|found| found.rows));
    if let Some(last) = rows.last().filter(|_| layout.has_cells()) {
        refuse_total(path, last, file.input.as_deref().unwrap_or("input"))?;
    }
    let source =
        targets::Source { path, layout: &layout, numbers: columns.numbers.as_ref(), formats: &found.number_formats };
    targets::read(&source, &mut rows, file.target.as_deref().unwrap_or("target"), scorers);
    Ok((rows, Templates::over(columns)))
}

/// `#REF!` must not reach a prompt or a scorer.
fn refuse_failed_formulas(found: &Found, file: &TasksFile) -> Result<()> {
    let essential = [(&file.id, "id"), (&file.input, "input"), (&file.target, "target")];
    for (column, error) in &found.failed_formulas {
        if essential.iter().any(|(name, default)| name.as_deref().unwrap_or(default).eq_ignore_ascii_case(column)) {
            return Err(error.clone().hint("fix the formula"));
        }
        if !file.ignore.iter().any(|name| name.eq_ignore_ascii_case(column)) {
            let ignore = format!("`ignore = [{column:?}]` under [tasks]");
            return Err(error
                .clone()
                .hint(format!("fix the formula; if the study doesn't use the column, give {ignore}")));
        }
    }
    Ok(())
}

/// A spreadsheet's row of totals would pass for a task whose question is "Total".
fn refuse_total(path: &Path, last: &SourceRow, input: &str) -> Result<()> {
    let asked = last.fields.iter().find(|(column, _)| column.eq_ignore_ascii_case(input));
    let asked = asked.and_then(|(_, value)| value.as_str()).unwrap_or_default();
    if !["total", "totals", "grand total"].contains(&asked.to_lowercase().trim_matches([' ', ':'])) {
        return Ok(());
    }
    let cause = format!("the last row asks `{asked}`, so it may sum up the others and be no task");
    Err(last.spot.error(path, cause).hint("remove the row; if it is a task, move it up"))
}

fn paired(rows: Rows, exact: Option<Rows>) -> Vec<SourceRow> {
    let mut exact = exact.into_iter().flatten().map(|(_, fields)| fields);
    rows.into_iter()
        .map(|(spot, fields)| SourceRow { spot, fields, exact: exact.next(), spellings: Ok(None) })
        .collect()
}
