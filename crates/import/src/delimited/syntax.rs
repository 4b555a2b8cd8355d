//! Working out how a file of CSV or TSV is written: its separator, its header, and what its quotes mean.

use std::{cmp::Reverse, collections::HashSet, path::Path};

use super::{
    records::{Record, Records, closing_quote},
    require_width, stray_quote, with_plain_line_ends,
};
use crate::{header, options::Request};
use sealrun_core::{
    Error, Result,
    event::{Delimited, Quoting, Separator},
    imported::Spot,
};

const SEPARATORS: [Separator; 4] = [Separator::Comma, Separator::Tab, Separator::Semicolon, Separator::Bar];

/// An error names the line that could be read in two ways.
pub fn find_syntax(path: &Path, text: &str, request: &Request) -> Result<Delimited> {
    let text = with_plain_line_ends(text);
    let mut syntax = find_header(path, &text, request);
    syntax.row_names = has_row_names(&text, syntax);
    if request.options.quoting.is_some() {
        return Ok(syntax);
    }
    let unquoted = Delimited { quoting: Quoting::None, ..syntax };
    let Err(error) = check_rows(path, &text, syntax) else {
        return refuse_merged_rows(path, &text, syntax, request).map(|()| syntax);
    };
    if !text.contains('"') || check_rows(path, &text, unquoted).is_err() {
        return Err(error);
    }
    // Many programs write TSV with no quoting at all. CSV can't do without it, so there a stray quote is a mistake.
    if syntax.separator == Separator::Tab && !has_quoted_field(&text, unquoted) {
        return Ok(unquoted);
    }
    let option = request.spell("quoting", "none");
    let hint = format!("{}; or give {option} if every quote is plain text", error.way_out().unwrap_or_default());
    Err(error.hint(hint))
}

/// The header is the line, under any separator, with the most of the wanted names.
fn find_header(path: &Path, text: &str, request: &Request) -> Delimited {
    let is_named_tsv = path.to_string_lossy().to_lowercase().trim_end_matches(".gz").ends_with(".tsv");
    let usual = if is_named_tsv { Separator::Tab } else { Separator::Comma };
    let quoting = request.options.quoting.unwrap_or(Quoting::Double);
    let is_blank = |line: &str| line.chars().all(|c| c.is_whitespace() || ",;|".contains(c));
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !is_blank(line)).take(header::SEARCHED_ROWS);
    let candidates = lines.flat_map(|(header_line, line)| {
        // R separates by spaces unless it is told otherwise, and then its names are in quotes.
        let is_from_r = line.starts_with('"') && line.ends_with('"') && line.contains("\" \"");
        SEPARATORS.into_iter().chain(is_from_r.then_some(Separator::Space)).map(move |separator| {
            let padded = line.contains(separator.character())
                && line.split(separator.character()).skip(1).all(|field| field.starts_with(' '));
            Delimited { separator, padded, quoting, header_line, row_names: false }
        })
    });
    let rank = |syntax: &Delimited| {
        let fields = Records::new(text, *syntax).next().and_then(Result::ok).map(|it| it.fields).unwrap_or_default();
        (header::fit(&fields, request.wanted), Reverse(syntax.header_line), fields.len(), syntax.separator == usual)
    };
    candidates.max_by_key(rank).unwrap_or(Delimited {
        separator: usual,
        padded: false,
        quoting,
        header_line: 1,
        row_names: false,
    })
}

/// R's `write.table` begins each row with its name, and gives that column no field in the header.
///
/// An unquoted decimal comma or a forgotten name makes every row a field too long as well. So the names must look like
/// R's: each different, and either in quotes like the header, or numbers in a file that commas don't separate.
fn has_row_names(text: &str, syntax: Delimited) -> bool {
    let mut records = Records::new(text, syntax).flatten();
    let Some(header) = records.next() else { return false };
    let mut names = HashSet::new();
    let mut uses_last_field = false;
    for mut record in records {
        let is_quoted = header.text.starts_with('"') && record.text.starts_with('"');
        let is_number = syntax.separator != Separator::Comma && record.fields[0].parse::<u64>().is_ok();
        if record.fields.len() != header.fields.len() + 1 || !(is_quoted || is_number) {
            return false;
        }
        uses_last_field |= record.fields.last().is_some_and(|field| !field.trim().is_empty());
        if !names.insert(record.fields.swap_remove(0)) {
            return false;
        }
    }
    uses_last_field
}

/// Whether the text is a table under this syntax.
fn check_rows(path: &Path, text: &str, syntax: Delimited) -> Result<()> {
    let mut records = Records::new(text, syntax).map(|record| record.map_err(|stray| stray_quote(path, &stray)));
    let Some(first) = records.next().transpose()? else { return Ok(()) };
    let names = header::names(path, Spot::Line(first.line), &first.fields)?;
    records.try_for_each(|record| require_width(path, &record?, &names))
}

/// Whether any field looks as if a program had put it in quotes.
fn has_quoted_field(text: &str, unquoted: Delimited) -> bool {
    let is_quoted = |field: &str| {
        field.strip_prefix('"').is_some_and(|rest| closing_quote(rest).map(|n| n + 1) == Some(rest.len()))
    };
    Records::new(text, unquoted).flatten().any(|record| record.fields.iter().any(|field| is_quoted(field.trim())))
}

/// A stray quote at the start of one field and another at the end of a later one are valid CSV: they make one field
/// of all the rows between them. So a field with line breaks is refused if its lines could be rows of their own.
fn refuse_merged_rows(path: &Path, text: &str, syntax: Delimited, request: &Request) -> Result<()> {
    let mut records = Records::new(text, syntax).flatten();
    let Some(header) = records.next() else { return Ok(()) };
    let named = header.fields.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1);
    let width = |line: &str| line.split(syntax.separator.character()).count();
    let is_row = |line: &str| (named..=header.fields.len()).contains(&width(line));
    let mut suspect = None;
    let mut has_true_line_breaks = false;
    for record in records.filter(|record| record.text.contains('\n')) {
        let lines: Vec<_> = record.text.lines().filter(|line| !line.trim().is_empty()).collect();
        let ends_could_be_rows = [lines[0], lines[lines.len() - 1]].into_iter().all(|line| width(line) >= named);
        if !ends_could_be_rows || doubles_its_quotes(&record, syntax) {
            has_true_line_breaks = true;
        } else if lines.iter().all(|line| is_row(line)) {
            return Err(merged_rows(path, &record, request));
        } else {
            suspect.get_or_insert(record);
        }
    }
    // Lines that are only roughly rows are ordinary in a file that is known to have fields of several lines.
    suspect.filter(|_| !has_true_line_breaks).map_or(Ok(()), |record| Err(merged_rows(path, &record, request)))
}

/// Whether a field of several lines has `""` for a quote in its first or last line. Whoever writes that knows the
/// rules of quoting, and would not leave a stray quote beside it.
fn doubles_its_quotes(record: &Record, syntax: Delimited) -> bool {
    let ends = record.fields.iter().filter_map(|field| Some([field.split_once('\n')?.0, field.rsplit_once('\n')?.1]));
    // Alone between two separators, `""` may be an empty field of a swallowed row.
    let mut parts = ends.flatten().flat_map(|line| line.split(syntax.separator.character()));
    parts.any(|part| part.contains('"') && part.trim() != "\"")
}

fn merged_rows(path: &Path, record: &Record, request: &Request) -> Error {
    let last = record.line + record.text.matches('\n').count();
    let cause = format!(
        "lines {} to {last} are either one row with line breaks inside quotes, or several rows with stray quotes",
        record.line
    );
    let hint = format!(
        "give {} if they are one row, or {} if every quote is plain text",
        request.spell("quoting", "double"),
        request.spell("quoting", "none")
    );
    Spot::Line(record.line).error(path, cause).hint(hint)
}
