//! One table: its fields, the cells behind each, and its macros.

use indexmap::IndexSet;

use crate::{
    analysis::numbers::{Digits, NONE, level, slug},
    table::row,
};
use sealrun_analysis::analysis::{Analysis, Bounds, Correction, Levels, Selection, Strict};
use sealrun_core::json;

#[derive(Debug, Clone, PartialEq)]
pub enum Field {
    Text(String),
    /// A number or an interval, as [`numbers`] spells them.
    Number(String),
}

impl Field {
    pub fn text(&self) -> &str {
        let (Self::Text(text) | Self::Number(text)) = self;
        text
    }
}

#[derive(Debug, Default)]
pub struct Sheet {
    /// Names its file.
    pub key: String,
    pub title: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<Field>>,
    /// For each field, the index of its cells among the selections.
    pub behind: Vec<Vec<usize>>,
    pub selections: Vec<Selection>,
    /// Its methods.
    pub note: String,
    /// Each result by the parts of its name.
    pub macros: Vec<(Vec<String>, Field)>,
    /// What weakens its rows. Each is marked there by its letter.
    pub warnings: IndexSet<String>,
}

impl Sheet {
    pub(super) fn new(kind: &str, name: &str, title: String) -> Self {
        Self { key: file_key(kind, name), title, ..Self::default() }
    }

    /// Adds a row's fields one by one, each under its heading. `path` begins its macros' names.
    pub(super) fn row(&mut self, path: Vec<String>, cells: Selection) -> Row<'_> {
        self.rows.push(Vec::new());
        self.behind.push(Vec::new());
        self.selections.push(cells);
        Row { sheet: self, path }
    }

    /// Moves a column that has one value throughout to the note.
    pub(super) fn fold(&mut self, heading: &str) {
        let Some(n) = self.header.iter().rposition(|known| known == heading) else { return };
        if self.rows.iter().all(|row| row[n] == self.rows[0][n]) {
            self.note += &format!("{}{}: {}. ", heading[..1].to_uppercase(), &heading[1..], self.rows[0][n].text());
            self.header.remove(n);
            self.rows.iter_mut().for_each(|row| drop(row.remove(n)));
            self.behind.iter_mut().for_each(|row| _ = row.remove(n));
        }
    }

    /// Each warning as a sentence, with its letter.
    pub fn warning_lines(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().enumerate().map(|(n, why)| format!("Warning ({}): {why}.", letter(n)))
    }

    /// Its methods and its warnings, as one text.
    pub fn foot(&self) -> String {
        std::iter::once(self.note.clone()).chain(self.warning_lines()).collect::<Vec<_>>().join(" ").trim().to_owned()
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        self.rows.iter().all(|row| matches!(row[column], Field::Number(_)))
    }
}

pub(super) struct Row<'a> {
    sheet: &'a mut Sheet,
    path: Vec<String>,
}

impl Row<'_> {
    pub(super) fn field(&mut self, heading: &str, field: Field) -> &mut Self {
        self.sheet.header.extend((self.sheet.rows.len() == 1).then(|| heading.to_owned()));
        self.sheet.rows.last_mut().expect("a row has been begun").push(field);
        self.sheet.behind.last_mut().into_iter().for_each(|row| row.push(self.sheet.selections.len() - 1));
        self
    }

    /// Says which cells are behind the fields that follow.
    pub(super) fn of(&mut self, cells: Selection) -> &mut Self {
        self.sheet.selections.push(cells);
        self
    }

    pub(super) fn text(&mut self, heading: &str, text: impl ToString) -> &mut Self {
        self.field(heading, Field::Text(text.to_string()))
    }

    pub(super) fn levels(&mut self, levels: &Levels) -> &mut Self {
        levels.iter().fold(self, |row, (name, value)| row.text(name, level(value)))
    }

    /// A number that has a macro and no column.
    pub(super) fn name(&mut self, key: &str, number: impl ToString) -> &mut Self {
        self.sheet.macros.push(([&self.path[..], &[key.to_owned()]].concat(), Field::Number(number.to_string())));
        self
    }

    pub(super) fn number(&mut self, heading: &str, key: &str, number: impl ToString) -> &mut Self {
        self.field(heading, Field::Number(number.to_string())).name(key, number)
    }

    pub(super) fn interval(
        &mut self,
        heading: &str,
        key: &str,
        digits: Digits,
        low: Option<f64>,
        high: Option<f64>,
    ) -> &mut Self {
        self.number(heading, key, digits.interval(low, high));
        self.name(&format!("{key}_low"), digits.maybe(low)).name(&format!("{key}_high"), digits.maybe(high))
    }

    /// Marks the row with the letters of its warnings, if `any` row of the sheet has one.
    pub(super) fn warnings(&mut self, own: &[String], any: bool) -> &mut Self {
        if !any {
            return self;
        }
        let letters: Vec<_> = own.iter().map(|why| letter(self.sheet.warnings.insert_full(why.clone()).0)).collect();
        let name = [&self.path[..], &["warning".to_owned()]].concat();
        self.sheet.macros.push((name, Field::Text(own.join("; "))));
        self.text("warning", letters.join(", "))
    }

    /// The result of these cells with flagged passes counted as failures.
    pub(super) fn strict(
        &mut self,
        analysis: &Analysis,
        digits: Digits,
        strict: Option<Strict>,
        cells: Selection,
    ) -> &mut Self {
        self.of(cells.flagged(analysis));
        self.number("flagged passes", "flagged_passes", strict.map_or(NONE.into(), |it| it.flagged_passes.to_string()));
        self.of(cells).number("strict", "strict", digits.maybe(strict.map(|it| it.estimate)));
        let [low, high] = strict.map_or([None; 2], |it| [it.ci_low, it.ci_high]);
        self.interval("strict interval", "strict_ci", digits, low, high)
    }

    /// How many cells are labelled, and the result without their labels.
    pub(super) fn correction(
        &mut self,
        digits: Digits,
        correction: Option<&Correction>,
        cells: Selection,
    ) -> &mut Self {
        let labelled = correction.map_or(cells.clone(), |it| cells.labelled(&it.by));
        self.of(labelled).number("labelled", "labelled", correction.map_or(NONE.into(), |it| it.labelled.to_string()));
        self.of(cells).number("uncorrected", "uncorrected", digits.maybe(correction.map(|it| it.uncorrected)))
    }

    pub(super) fn bounds(&mut self, digits: Digits, bounds: Option<Bounds>) -> &mut Self {
        self.interval("bounds", "bounds", digits, bounds.map(|bounds| bounds.low), bounds.map(|bounds| bounds.high))
    }
}

fn letter(n: usize) -> String {
    ('a'..='z').nth(n).map_or_else(|| (n + 1).to_string(), String::from)
}

/// The name of a table's or a figure's file, without its ending.
pub fn file_key(kind: &str, name: &str) -> String {
    format!("{kind}-{:.60}", slug(name, "_").to_lowercase())
}

pub(super) fn path(kind: &str, name: &str, levels: &Levels) -> Vec<String> {
    row![kind, name].into_iter().chain(levels.values().filter(|value| !value.is_null()).map(json::plain)).collect()
}

/// Such as " by model and arm, where topic = 'algebra'".
pub(super) fn scope(levels: &Levels, filter: Option<&String>) -> String {
    let by = (!levels.is_empty()).then(|| format!(" by {}", levels.keys().cloned().collect::<Vec<_>>().join(" and ")));
    by.unwrap_or_default() + &filter.map(|filter| format!(", where {filter}")).unwrap_or_default()
}
