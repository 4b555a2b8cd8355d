//! A table of results, with each value made what its column's role calls for.

use std::{collections::HashMap, path::Path};

use indexmap::IndexSet;
use serde_json::Value;

use super::rows;
use sealrun_core::{
    Error, Result,
    imported::{self, Spot},
    json::{self, number},
    plan::{MAX_CELLS, TablePlan, level_word},
    text,
};

const MAX_COLUMNS: usize = 1000;
/// Rows times columns. Rows of JSON with few fields in common could otherwise take far more room than their file.
const MAX_VALUES: usize = 50_000_000;
/// How spreadsheets, R and pandas write that a measurement has no value.
const NO_VALUE: [&str; 12] =
    ["na", "n/a", "#n/a", "<na>", "nan", "null", "none", "#div/0!", "#value!", "#num!", "#ref!", "-"];

/// `name` is the file's, whose ending may tell its format.
pub fn parse(name: &Path, bytes: Vec<u8>, plan: &TablePlan) -> Result<imported::Table> {
    Table::parse(name, bytes, plan).map(|Table { columns, rows }| imported::Table { columns, rows })
}

struct Table {
    columns: Vec<String>,
    rows: Vec<(Spot, Vec<Value>)>,
}

impl Table {
    fn parse(name: &Path, bytes: Vec<u8>, plan: &TablePlan) -> Result<Self> {
        let planned: Vec<_> = plan.columns().map(String::as_str).collect();
        let found = rows::parse(name, bytes, &planned)?;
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
        if let Some((first, second)) = own.iter().find_map(|own| Some((spelled.insert(own.to_lowercase(), own)?, own)))
        {
            return Err(wrong(
                format!("the columns `{first}` and `{second}` differ only in letter case"),
                "rename one",
            ));
        }
        let mut sources = IndexSet::new();
        for wanted in &planned {
            let lacking = || wrong(format!("the table has no column `{wanted}`"), &text::suggest(wanted, &own));
            sources.insert(*spelled.get(&wanted.to_lowercase()).ok_or_else(lacking)?);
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
        let mut table = Self { columns, rows: found.into_iter().map(in_order).collect() };
        table.column(0).for_each(|task| *task = name_of(task));
        for (n, levels) in (1..).zip(plan.factors.values()) {
            let known = Levels::new(levels);
            table.column(n).for_each(|value| *value = known.find(value).cloned().unwrap_or_else(|| name_of(value)));
        }
        for n in 1 + plan.factors.len()..planned.len() {
            table.column(n).for_each(|label| *label = category(label.take()));
        }
        (planned.len()..table.columns.len()).for_each(|n| table.read_measurements(n));
        Ok(table)
    }

    fn column(&mut self, index: usize) -> impl Iterator<Item = &mut Value> {
        self.rows.iter_mut().map(move |(_, row)| &mut row[index])
    }

    /// A column with any number in it is one of measurements. Text in it that is no number stays, and is refused if it is read.
    fn read_measurements(&mut self, index: usize) {
        let texts = || self.rows.iter().filter_map(|(_, row)| row[index].as_str()).map(str::trim);
        // `1,250` alone could be either of two numbers.
        let is_decimal = |text: &str| {
            text.split_once(',').is_some_and(|(whole, part)| part.len() != 3 || whole.trim_start_matches('-') == "0")
        };
        let has_points = self.rows.iter().any(|(_, row)| row[index].is_f64()) || texts().any(|text| text.contains('.'));
        let commas = !has_points && texts().any(is_decimal);
        let read = |value: &Value| match value {
            Value::String(text) => match text.trim().to_lowercase().as_str() {
                "true" => Some(1.0),
                "false" => Some(0.0),
                text if commas => text.replacen(',', ".", 1).parse().ok(),
                text => text.parse().ok(),
            },
            other => other.as_f64().or(other.as_bool().map(|truth| f64::from(u8::from(truth)))),
        };
        let is_void = |text: &str| NO_VALUE.contains(&text.trim().to_lowercase().as_str());
        // `none` throughout is rather a category.
        let numeric = self.rows.iter().any(|(_, row)| read(&row[index]).is_some())
            || texts().all(|text| text.is_empty() || (is_void(text) && !text.eq_ignore_ascii_case("none")));
        for value in self.column(index) {
            let void = value.as_str().is_some_and(is_void);
            *value = match read(value) {
                Some(read) => number(read),
                None if numeric && void => Value::Null,
                None => category(value.take()),
            };
        }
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

    fn find(&self, value: &Value) -> Option<&'a Value> {
        let word = level_word(value);
        let known = |word: &str| *self.0.get(word)?;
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
