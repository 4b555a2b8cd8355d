//! Working out each column's decimal mark. `1.250` is 1.25 in London and 1250 in Berlin.
//!
//! A value that only one mark can read, such as `0,25`, settles its column. It never settles another column, since
//! it may be a version, a chapter or a list. Without such a value, the user is asked unless the format implies a point.

use std::{borrow::Cow, path::Path};

use indexmap::IndexMap;
use serde_json::Value;

use super::{numerals, options::Request, rows::Rows};
use sealrun_core::{
    Error, Result,
    event::{DecimalMark, Layout, Separator},
    imported::Spot,
    json, text,
};

/// A value as its file spells it, unless the file itself stores it as a number.
pub fn spelling<'a>(value: &'a Value, layout: &Layout) -> Option<Cow<'a, str>> {
    match value {
        Value::String(text) => Some(text.trim().into()),
        Value::Number(number) if matches!(layout, Layout::Delimited(_)) => Some(number.to_string().into()),
        _ => None,
    }
}

/// What a column's values show of their decimal mark: the first value of each kind.
#[derive(Default)]
pub struct Clues {
    needs_point: Option<Example>,
    needs_comma: Option<Example>,
    /// Like `1.250`.
    unclear_point: Option<Example>,
    /// Like `1,250`.
    unclear_comma: Option<Example>,
    /// It is not only numbers, so it casts no doubt on other columns.
    has_words: bool,
}

struct Example {
    spot: Spot,
    numeral: String,
}

impl Clues {
    pub fn of<'a>(values: impl Iterator<Item = (Spot, &'a Value)>, layout: &Layout) -> Self {
        let mut clues = Self::default();
        for (spot, value) in values {
            spelling(value, layout).inspect(|text| clues.add(spot, text));
        }
        clues
    }

    fn add(&mut self, spot: Spot, text: &str) {
        let Some((before, numeral, after)) = numerals::split_off_words(text) else { return };
        self.has_words |= before.contains(char::is_alphabetic) || after.contains(char::is_alphabetic);
        if !numeral.contains(['.', ',']) {
            return;
        }
        let reads = |mark| numerals::read(numeral, Some(mark)).is_some();
        let kind = match (reads(DecimalMark::Point), reads(DecimalMark::Comma)) {
            (true, false) => &mut self.needs_point,
            (false, true) => &mut self.needs_comma,
            (true, true) if numeral.contains('.') => &mut self.unclear_point,
            (true, true) => &mut self.unclear_comma,
            (false, false) => return self.has_words = true,
        };
        kind.get_or_insert_with(|| Example { spot, numeral: numeral.to_owned() });
    }
}

/// The columns whose numbers have a point or a comma in them.
#[derive(Default)]
pub struct Marks {
    pub settled: IndexMap<String, DecimalMark>,
    /// For each of the others, the error to give if its numbers are needed.
    pub unsettled: IndexMap<String, Error>,
}

pub fn settle(path: &Path, columns: &[(&str, Clues)], layout: &Layout, request: &Request) -> Marks {
    let may_have_decimal_commas = columns.iter().any(|(_, clues)| !clues.has_words && clues.needs_comma.is_some());
    // Where the decimal mark is a comma, spreadsheets separate fields with semicolons or tabs.
    let expects_points = match layout {
        Layout::Delimited(syntax) => syntax.separator == Separator::Comma,
        Layout::Xlsx(_) => false,
        _ => true,
    };
    let mut marks = Marks::default();
    for (name, clues) in columns {
        let unclear = clues.unclear_comma.as_ref().or(clues.unclear_point.as_ref());
        let mark = match (request.options.decimal, &clues.needs_point, &clues.needs_comma, unclear) {
            (_, None, None, None) => continue,
            (Some(given), ..) => Ok(given),
            (_, Some(point), Some(comma), _) => Err(mixed(path, name, point, comma)),
            (_, Some(_), None, _) => Ok(DecimalMark::Point),
            (_, None, Some(_), _) => Ok(DecimalMark::Comma),
            _ if expects_points && !may_have_decimal_commas && clues.unclear_comma.is_none() => Ok(DecimalMark::Point),
            (_, None, None, Some(unclear)) => Err(ambiguous(path, name, unclear, request)),
        };
        match mark {
            Ok(mark) => drop(marks.settled.insert(name.to_string(), mark)),
            Err(error) => drop(marks.unsettled.insert(name.to_string(), error)),
        }
    }
    marks
}

/// The numbers that a file of CSV, TSV or Excel has as text, for a caller that needs only some of them as numbers.
pub struct TextNumbers {
    layout: Layout,
    marks: Marks,
}

impl TextNumbers {
    /// `None` for a format whose text is always meant as text. `names` are columns such as ids, in which `1.2` says
    /// nothing about the file's decimal mark.
    pub fn of(path: &Path, rows: &Rows, layout: &Layout, request: &Request, names: &[&str]) -> Option<Self> {
        if !layout.has_cells() {
            return None;
        }
        let clues = |column: &str| {
            let mut clues = Clues::of(rows.iter().filter_map(|(spot, row)| Some((*spot, row.get(column)?))), layout);
            clues.has_words |= names.iter().any(|name| name.eq_ignore_ascii_case(column));
            clues
        };
        let columns: Vec<_> = rows.first()?.1.keys().map(|column| (column.as_str(), clues(column))).collect();
        Some(Self { layout: layout.clone(), marks: settle(path, &columns, layout, request) })
    }

    pub fn spelling<'v>(&self, value: &'v Value) -> Option<Cow<'v, str>> {
        spelling(value, &self.layout)
    }

    /// Whether even a value that reads as a number, such as `1.234`, is text in the file.
    pub fn spells_all_numbers(&self) -> bool {
        matches!(self.layout, Layout::Delimited(_))
    }

    /// The mark by which `text` in this column is read, or `None` if it is no number with a point or a comma.
    pub fn mark(&self, column: &str, text: &str) -> Result<Option<DecimalMark>> {
        let reads = |mark| numerals::read(text, mark).is_some();
        if reads(None) || !(reads(Some(DecimalMark::Point)) || reads(Some(DecimalMark::Comma))) {
            return Ok(None);
        }
        match self.marks.unsettled.get(column) {
            Some(error) => Err(error.clone()),
            None => Ok(self.marks.settled.get(column).copied()),
        }
    }

    /// The number that a value spells, if it spells one. `007` is a name.
    pub fn read(&self, column: &str, value: &Value) -> Result<Option<Value>> {
        let Some(text) = self.spelling(value) else { return Ok(None) };
        let number = numerals::read(&text, self.mark(column, &text)?);
        Ok(number.filter(|number| !json::is_long_integer(number)).and_then(|it| it.parse().ok()).map(Value::Number))
    }
}

fn mixed(path: &Path, column: &str, point: &Example, comma: &Example) -> Error {
    let cause = format!(
        "the column `{}` has `{}`, which needs a decimal comma, and on {} `{}`, which needs a decimal point",
        text::shorten(column, 60),
        text::shorten(&comma.numeral, 40),
        point.spot,
        text::shorten(&point.numeral, 40)
    );
    comma.spot.error(path, cause).hint("write all its numbers with the same decimal mark")
}

fn ambiguous(path: &Path, column: &str, example: &Example, request: &Request) -> Error {
    let [with_point, with_comma] = [DecimalMark::Point, DecimalMark::Comma].map(|mark| {
        numerals::read(&example.numeral, Some(mark)).and_then(|number| number.parse::<f64>().ok()).unwrap_or_default()
    });
    let cause = format!(
        "`{}` in the column `{}` could be {with_point} or {with_comma}, and the column doesn't show which",
        text::shorten(&example.numeral, 40),
        text::shorten(column, 60)
    );
    let hint = format!(
        "give {} for {with_point}, or {} for {with_comma}",
        request.spell("decimal", "point"),
        request.spell("decimal", "comma")
    );
    example.spot.error(path, cause).hint(hint)
}
