//! Reading one value as what its use in a template calls for.

use minijinja::{
    Value,
    value::{Serde, ValueKind},
};

use super::columns::{Column, Columns};
use sealrun_core::{Error, Result, event::DecimalMark, text};
use sealrun_import::{lists, numerals, rows::value_of_text, words};

/// What R, pandas and databases write for missing text. In a column of text, each could also be meant as it is.
const MAYBE_MISSING: [&str; 7] = ["NA", "<NA>", "#N/A", "NaN", "nan", "NULL", "null"];

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// `x > 3`, `x - 1`
    Number,
    /// `x == 3`, which is false for anything but a number.
    MaybeNumber,
    /// `x + y`, which adds numbers and joins text.
    Summand,
    /// `x == true`
    Boolean,
    /// `{% if x %}`
    Condition,
    /// `{% if x %}{{ x }}{% endif %}` and `[x, y] | select`, which ask whether there is anything to show.
    Present,
    /// `{{ x or "none" }}`, which shows a true value as it is.
    Preferred,
    /// `x == "3"`
    Text,
    /// `x > "2024-01-31"`
    OrderedText,
    /// `{{ x }}`
    Shown,
    /// `{% for item in x %}`, `x[0]`
    Items,
    /// `x | join`
    ShownItems,
    /// `x is none`
    MaybeNone,
    /// `x | default(0)`
    MaybeUndefined,
}

impl Use {
    /// Each use, with the name of its filter.
    pub const FILTERS: [(Self, &str); 14] = [
        (Self::Number, "as_number"),
        (Self::MaybeNumber, "as_maybe_number"),
        (Self::Summand, "as_summand"),
        (Self::Boolean, "as_boolean"),
        (Self::Condition, "as_condition"),
        (Self::Present, "as_present"),
        (Self::Preferred, "as_preferred"),
        (Self::Text, "as_text"),
        (Self::OrderedText, "as_ordered_text"),
        (Self::Shown, "as_shown"),
        (Self::Items, "as_items"),
        (Self::ShownItems, "as_shown_items"),
        (Self::MaybeNone, "as_maybe_none"),
        (Self::MaybeUndefined, "as_maybe_undefined"),
    ];

    pub fn filter(self) -> &'static str {
        Self::FILTERS.iter().find(|(usage, _)| *usage == self).expect("each use has a filter").1
    }
}

/// `path` names the field that the value is from. It is empty for a value that the template has worked out.
pub fn read(value: Value, usage: Use, columns: &Columns, path: &[String]) -> Result<Value> {
    if value.is_undefined() {
        return Ok(value);
    }
    let path = &columns.resolve(path);
    let field = Field { value: value.clone(), path, column: columns.get(path), columns };
    let none = Value::from(());
    Ok(match usage {
        Use::Number => field.required_number()?,
        Use::Summand if field.is_cell() && !field.is_among_text() => field.required_number()?,
        Use::Summand => value,
        Use::MaybeNumber => field.number()?.unwrap_or(value),
        Use::Boolean => field.boolean()?.map_or(none, Value::from),
        Use::Condition | Use::Preferred => match field.condition()? {
            Some(truth) if usage == Use::Condition && (!truth || field.truth().is_some()) => truth.into(),
            Some(false) if value.is_true() => false.into(),
            Some(true) if !value.is_true() => value.to_string().into(),
            _ => value,
        },
        Use::Present => field.present()?,
        Use::Text => field.text()?,
        Use::OrderedText => field.ordered_text()?,
        Use::Shown => shown(value),
        Use::Items => field.required_items()?,
        Use::ShownItems if value.kind() == ValueKind::Seq => {
            value.try_iter().into_iter().flatten().map(shown).collect()
        }
        Use::ShownItems => shown(value),
        Use::MaybeNone if field.is_missing()? => none,
        Use::MaybeUndefined if field.is_missing()? => Value::UNDEFINED,
        Use::MaybeNone | Use::MaybeUndefined => value,
    })
}

/// A null shows as nothing, like an empty cell.
fn shown(value: Value) -> Value {
    if value.is_none() { "".into() } else { value }
}

struct Field<'a> {
    value: Value,
    path: &'a [String],
    column: Option<&'a Column>,
    columns: &'a Columns,
}

impl Field<'_> {
    /// Whether it is from CSV, TSV or a workbook, where the file doesn't say what type a value has.
    fn is_cell(&self) -> bool {
        self.column.is_some() && self.columns.numbers.is_some()
    }

    fn is_among_text(&self) -> bool {
        self.column.is_none_or(Column::has_text)
    }

    /// Whether it is missing, if it is meant as a number or a truth.
    fn is_void(&self) -> bool {
        self.value.is_none()
            || self.value.as_str().is_some_and(|text| text.trim().is_empty() || words::is_no_value(text))
    }

    fn is_missing(&self) -> Result<bool> {
        let Some(text) = self.value.as_str().map(str::trim) else { return Ok(self.value.is_none()) };
        // "None" is an answer as often as it is a missing one.
        if !self.is_among_text() && text.eq_ignore_ascii_case("none") {
            return if self.is_cell() { Err(self.unclear("text or a missing value")) } else { Ok(false) };
        }
        if !self.is_among_text() {
            return Ok(self.is_void());
        }
        if self.is_cell() && MAYBE_MISSING.contains(&text) {
            return Err(self.unclear("text or a missing value"));
        }
        Ok(self.is_cell() && text.is_empty())
    }

    fn truth(&self) -> Option<bool> {
        match self.value.kind() {
            ValueKind::Bool => Some(self.value.is_true()),
            _ => words::truth(self.value.as_str()?),
        }
    }

    fn number(&self) -> Result<Option<Value>> {
        if let Some(truth) = self.truth().filter(|_| !self.is_among_text() || self.value.as_str().is_none()) {
            return Ok(Some(u8::from(truth).into()));
        }
        if self.value.is_integer() || (self.value.is_number() && !self.is_cell()) {
            return Ok(Some(self.value.clone()));
        }
        let text = self.value.to_string();
        let mark = match (&self.columns.numbers, self.path) {
            (Some(numbers), [column]) if self.is_cell() => {
                // A workbook's numbers are stored as numbers, while `1.234` in CSV may be a thousand and more.
                if self.value.is_number() && !numbers.spells_all_numbers() {
                    return Ok(Some(self.value.clone()));
                }
                numbers.mark(column, &text)?
            }
            (Some(_), _) => None,
            (None, _) => Some(DecimalMark::Point),
        };
        let Some(number) = numerals::read(&text, mark) else { return Ok(None) };
        Ok(number.parse::<i128>().map(Value::from).or_else(|_| number.parse::<f64>().map(Value::from)).ok())
    }

    fn required_number(&self) -> Result<Value> {
        if self.is_void() {
            return Err(self.lacks_value());
        }
        self.number()?.ok_or_else(|| {
            let hint = format!("correct the value; to use it as text, write `{} | string`", self.name());
            self.error("which is no number").hint(hint)
        })
    }

    /// `None` if it is missing.
    fn boolean(&self) -> Result<Option<bool>> {
        if self.is_void() || self.truth().is_some() {
            return Ok(self.truth());
        }
        match self.number()? {
            Some(number) if number == Value::from(0) || number == Value::from(1) => Ok(Some(number.is_true())),
            _ => Err(self
                .error("which is neither true nor false")
                .hint("correct the value, or compare it with text in quotes")),
        }
    }

    /// `None` where Jinja's own idea of truth is right.
    fn condition(&self) -> Result<Option<bool>> {
        let Some(column) = self.column.filter(|_| self.is_cell() || self.value.as_str().is_some()) else {
            return Ok(None);
        };
        if self.is_missing()? || self.items().is_some_and(|items| !items.is_true()) {
            return Ok(Some(false));
        }
        if column.is_mostly_text() || (column.has_text() && !self.is_cell()) {
            // `False` or `0` is one answer among others here.
            return Ok((self.value.as_str().is_none()).then_some(true));
        }
        let is_zero = |text: String| text.contains('0') && text.trim().chars().all(|c| "0.,+-".contains(c));
        match self.truth().unwrap_or_else(|| !is_zero(self.value.to_string())) {
            false if column.has_text() => Err(self.unclear("false, or text like others in its column")),
            truth => Ok(Some(truth)),
        }
    }

    /// A value that is true if it has anything to show. The choices `0`, `No` and `None` do.
    fn present(&self) -> Result<Value> {
        let text = self.value.to_string();
        if self.value.is_none() || (!self.is_cell() && self.value.as_str().is_none()) {
            return Ok(self.value.clone());
        }
        let is_absent = !text.trim().eq_ignore_ascii_case("none") && self.is_missing()?;
        Ok(if is_absent || self.items().is_some_and(|items| !items.is_true()) { Value::from(()) } else { text.into() })
    }

    fn required_items(&self) -> Result<Value> {
        match self.items() {
            None if self.is_cell() && self.value.as_str().is_some_and(lists::looks_like_one) => {
                let hint = format!("save the tasks as JSONL; to use it as text, write `{} | string`", self.name());
                Err(self.error("which can't be read as a flat list of texts and numbers").hint(hint))
            }
            items => Ok(items.unwrap_or_else(|| self.value.clone())),
        }
    }

    /// The list that a cell holds as text. Jinja would go through its characters.
    fn items(&self) -> Option<Value> {
        let cell = self.value.as_str().filter(|_| self.is_cell())?;
        if cell.trim() == "[]" {
            return Some(Vec::<Value>::new().into());
        }
        let list = lists::parse(cell)?;
        let item =
            |item: &String| if list.is_quoted { item.as_str().into() } else { Value::from(Serde(value_of_text(item))) };
        Some(list.items.iter().map(item).collect())
    }

    fn text(&self) -> Result<Value> {
        match self.value.kind() {
            ValueKind::Bool if !self.is_among_text() => {
                Err(self.error("which is no text").hint("compare it with `true` or `false`, without quotes"))
            }
            ValueKind::Number | ValueKind::Bool => Ok(self.value.to_string().into()),
            _ => Ok(shown(self.value.clone())),
        }
    }

    fn ordered_text(&self) -> Result<Value> {
        if self.is_missing()? {
            return Err(self.lacks_value());
        }
        if self.value.as_str().is_none() {
            return Err(self.error("which is no text").hint("compare it with a number, without quotes"));
        }
        Ok(self.value.clone())
    }

    /// The field as a template names it.
    fn name(&self) -> String {
        let is_variable = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match self.path {
            [] => "FIELD".into(),
            path if path.iter().all(is_variable) => path.join("."),
            path => path.iter().fold("row".into(), |name, step| format!("{name}['{step}']")),
        }
    }

    fn error(&self, remark: &str) -> Error {
        let subject = if self.path.is_empty() { "a value".into() } else { format!("`{}`", self.name()) };
        let value = match shown(self.value.clone()).to_string().trim() {
            "" => "empty".into(),
            value => format!("`{}`", text::shorten(value, 40)),
        };
        Error::new(format!("{subject} is {value}, {remark}"))
    }

    fn lacks_value(&self) -> Error {
        let name = self.name();
        self.error("so it has no value to compare or calculate with")
            .hint(format!("put `{name} is not none and` before the comparison, or write `{name} | default(0)`"))
    }

    fn unclear(&self, readings: &str) -> Error {
        let name = self.name();
        self.error(&format!("which could be {readings}"))
            .hint(format!("compare it with text, as in `{name} != ''` or `{name} not in ['', '{}']`", self.value))
    }
}
