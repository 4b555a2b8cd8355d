//! One row of a table, whose values can be read by their columns' names.

use std::{
    ops::{Deref, Index},
    sync::Arc,
};

use serde_json::Value;

/// One row. `row["task"]` and `row.get("task")` find a value by its column, and the row also works as a slice of values.
#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    columns: Arc<[String]>,
    values: Vec<Value>,
}

impl Row {
    /// A row with one value for each of these columns.
    pub fn new(columns: Arc<[String]>, values: Vec<Value>) -> Self {
        Self { columns, values }
    }

    /// The value in this column, or `None` if there is no such column.
    pub fn get(&self, column: &str) -> Option<&Value> {
        self.named().find(|(name, _)| *name == column).map(|(_, value)| value)
    }

    /// Each column's name, with its value.
    pub fn named(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.columns.iter().map(String::as_str).zip(&self.values)
    }

    /// The values, in the order of the columns.
    pub fn into_values(self) -> Vec<Value> {
        self.values
    }
}

impl Deref for Row {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.values
    }
}

/// Panics if there is no such column, so that a misspelled name is never read as a missing value.
impl Index<&str> for Row {
    type Output = Value;

    fn index(&self, column: &str) -> &Value {
        self.get(column).unwrap_or_else(|| panic!("there is no column `{column}`; the columns are {:?}", self.columns))
    }
}

impl Index<usize> for Row {
    type Output = Value;

    fn index(&self, n: usize) -> &Value {
        &self.values[n]
    }
}

impl IntoIterator for Row {
    type Item = Value;
    type IntoIter = std::vec::IntoIter<Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.values.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_by_its_column_and_an_unknown_column_is_not_null() {
        let row = Row::new(["task".into(), "score".into()].into(), vec!["t1".into(), Value::Null]);
        assert_eq!((&row["task"], &row[0]), (&"t1".into(), &"t1".into()));
        assert_eq!((row.get("score"), row.get("scroe")), (Some(&Value::Null), None));
    }
}
