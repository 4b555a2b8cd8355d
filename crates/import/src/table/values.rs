//! Making each value of a table what its column's role calls for: a name, a level, a label or a measurement.

use std::collections::HashMap;

use serde_json::Value;

use crate::{decimals::spelling, numerals, words::is_no_value};
use sealrun_core::{
    event::{DecimalMark, Layout, TableDialect},
    imported::Table,
    json::number,
    plan::{TablePlan, level_word},
};

pub fn interpret(table: &mut Table, plan: &TablePlan, dialect: &TableDialect) {
    let first_measurement = plan.columns().count();
    for (n, name) in table.columns.iter().enumerate() {
        let mut column: Vec<_> = table.rows.iter_mut().map(|(_, row)| &mut row[n]).collect();
        let notation = Notation { layout: &dialect.layout, mark: dialect.decimals.get(name).copied() };
        if n == 0 {
            // Unlike levels, `TRUE` and `true` are two tasks.
            column
                .into_iter()
                .for_each(|task| *task = if task.is_string() { category(task.take()) } else { name_of(task) });
        } else if let Some((_, levels)) = plan.factors.get_index(n - 1) {
            let known = Levels::new(levels);
            for value in column {
                *value = known.find(value, &notation).cloned().unwrap_or_else(|| name_of(value));
            }
        } else if n < first_measurement {
            column.into_iter().for_each(|label| *label = category(label.take()));
        } else {
            read_measurements(&mut column, &notation);
        }
    }
}

/// How one column writes its numbers.
struct Notation<'a> {
    layout: &'a Layout,
    mark: Option<DecimalMark>,
}

impl Notation<'_> {
    fn number(&self, value: &Value) -> Option<f64> {
        let Some(text) = spelling(value, self.layout) else {
            return value.as_f64().or(value.as_bool().map(f64::from));
        };
        if let Some(percent) = text.strip_suffix('%') {
            // Dividing would round a second time, so that 7% would not be 0.07.
            return format!("{}e-2", numerals::read(percent, self.mark)?).parse().ok();
        }
        match text.to_lowercase().as_str() {
            "true" => Some(1.0),
            "false" => Some(0.0),
            // `inf` and `nan`.
            word if !word.contains(|c: char| c.is_ascii_digit()) => word.parse().ok(),
            numeral => numerals::read(numeral, self.mark)?.parse().ok(),
        }
    }
}

/// A column with any number in it is one of measurements.
/// Text in it that is no number stays, and is refused if it is read.
fn read_measurements(column: &mut [&mut Value], notation: &Notation) {
    let numbers: Vec<_> = column.iter().map(|value| notation.number(value)).collect();
    let mut texts = column.iter().filter_map(|value| spelling(value, notation.layout));
    // `none` throughout is rather a category.
    let is_numeric = numbers.iter().any(Option::is_some)
        || texts.all(|text| text.is_empty() || (is_no_value(&text) && !text.eq_ignore_ascii_case("none")));
    for (value, read) in column.iter_mut().zip(numbers) {
        **value = match (read, spelling(value, notation.layout)) {
            (Some(read), _) => number(read),
            (None, Some(text)) if text.is_empty() || (is_numeric && is_no_value(&text)) => Value::Null,
            (None, Some(text)) => text.into(),
            (None, None) => continue,
        };
    }
}

/// A factor's levels by their words, and by those in lower case where that is as clear.
struct Levels<'a>(HashMap<String, Option<&'a Value>>);

impl<'a> Levels<'a> {
    fn new(levels: &'a [Value]) -> Self {
        let mut words = HashMap::new();
        for level in levels {
            words.entry(level_word(level).to_lowercase()).and_modify(|known| *known = None).or_insert(Some(level));
        }
        words.extend(levels.iter().map(|level| (level_word(level), Some(level))));
        Self(words)
    }

    fn find(&self, value: &Value, notation: &Notation) -> Option<&'a Value> {
        let known = |word: &str| *self.0.get(word)?;
        if notation.mark.is_some() {
            return known(&notation.number(value)?.to_string());
        }
        let word = level_word(value);
        // The version `3.10` is not the level "3.1", but a data frame makes `1.0` of "1".
        let as_number = || {
            let number = word.parse::<f64>().ok()?;
            known(&number.to_string()).filter(|level| level.is_number() || number.fract() == 0.0)
        };
        known(&word).or_else(|| known(&word.to_lowercase())).or_else(as_number)
    }
}

/// Text, or null for none. `1.0` is what a data frame makes of the name `1`.
fn name_of(value: &Value) -> Value {
    Some(level_word(value)).filter(|word| !word.is_empty()).into()
}

fn category(value: Value) -> Value {
    match value {
        Value::String(text) => Some(text.trim()).filter(|text| !text.is_empty()).into(),
        other => other,
    }
}
