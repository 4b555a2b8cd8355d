//! What each column of a file holds. `No` is false in a column of `Yes` and `No`, and is text among other answers.

use std::collections::HashMap;

use serde_json::Value;

use sealrun_core::{event::DecimalMark, json::Object};
use sealrun_import::{decimals::TextNumbers, numerals, rows::Rows, words};

/// Longer text is taken for no number, which spares a look at each prompt.
const MAX_NUMBER_BYTES: usize = 64;

pub struct Columns {
    root: Column,
    /// `None` unless the file is CSV, TSV or a workbook.
    pub numbers: Option<TextNumbers>,
    /// The field that each name in lower case stands for, where that can be only one.
    pub aliases: HashMap<String, String>,
}

impl Columns {
    pub fn of(rows: &Rows, numbers: Option<TextNumbers>) -> Self {
        let mut root = Column::default();
        rows.iter().for_each(|(_, fields)| root.add_fields(fields));
        let mut spellings = HashMap::<String, Vec<&String>>::new();
        root.nested.keys().for_each(|name| spellings.entry(name.to_lowercase()).or_default().push(name));
        let is_alias =
            |(lower, names): &(String, Vec<&String>)| names.len() == 1 && names[0] != lower && lower != "row";
        let aliases = spellings.into_iter().filter(is_alias).map(|(lower, names)| (lower, names[0].clone())).collect();
        Self { root, numbers, aliases }
    }

    /// The path of a field from a template's path, in which `row` stands for all fields.
    pub fn resolve(&self, path: &[String]) -> Vec<String> {
        match path {
            [first, rest @ ..] if first == "row" && !self.root.nested.contains_key("row") => rest.to_vec(),
            [first, rest @ ..] => [self.aliases.get(first).unwrap_or(first)].into_iter().chain(rest).cloned().collect(),
            [] => Vec::new(),
        }
    }

    pub fn get(&self, path: &[String]) -> Option<&Column> {
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(self.root.nested.get(first)?, |column, name| column.nested.get(name))
    }
}

/// Counts of a column's values, leaving out those that may be missing ones.
#[derive(Default)]
pub struct Column {
    values: usize,
    numbers: usize,
    /// Booleans, and words such as `yes`.
    truths: usize,
    nested: HashMap<String, Column>,
}

impl Column {
    /// Whether it has anything but numbers and truths.
    pub fn has_text(&self) -> bool {
        self.numbers + self.truths < self.values
    }

    pub fn is_mostly_text(&self) -> bool {
        2 * (self.numbers + self.truths) < self.values
    }

    fn add_fields(&mut self, fields: &Object) {
        for (name, value) in fields {
            match self.nested.get_mut(name) {
                Some(column) => column.add(value),
                None => self.nested.entry(name.clone()).or_default().add(value),
            }
        }
    }

    fn add(&mut self, value: &Value) {
        let is_number = |text: &str| {
            let marks = [DecimalMark::Point, DecimalMark::Comma];
            let has_word = || text.bytes().any(|byte| byte.is_ascii_alphabetic() && !byte.eq_ignore_ascii_case(&b'e'));
            text.len() <= MAX_NUMBER_BYTES
                && !has_word()
                && marks.into_iter().any(|mark| numerals::read(text, Some(mark)).is_some())
        };
        match value {
            Value::Null => return,
            Value::String(text) if text.trim().is_empty() || words::is_no_value(text) => return,
            Value::String(text) if words::truth(text).is_some() => self.truths += 1,
            Value::String(text) if is_number(text) => self.numbers += 1,
            Value::Bool(_) => self.truths += 1,
            Value::Number(_) => self.numbers += 1,
            Value::Object(fields) => self.add_fields(fields),
            Value::String(_) | Value::Array(_) => {}
        }
        self.values += 1;
    }
}
