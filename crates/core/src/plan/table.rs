//! The design of a study whose results are a table from elsewhere.

use std::collections::HashSet;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::MAX_CELLS;
use crate::json::{self, is_default};

const MAX_COMBINATIONS: usize = 100_000;

/// What a table must hold: one row for each task at each combination of the factors' levels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TablePlan {
    /// The column that names the task.
    #[serde(default = "task")]
    pub task: String,
    /// How many tasks there are. Without it, a task that has no row at all goes unnoticed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task_count: Option<u64>,
    /// Each column that tells a task's rows apart, with all its levels.
    #[serde(default, deserialize_with = "json::map")]
    pub factors: IndexMap<String, Vec<Value>>,
    /// Columns that are categories, and not measurements.
    #[serde(default)]
    pub labels: Vec<String>,
}

fn task() -> String {
    "task".into()
}

impl TablePlan {
    /// Every column that it names.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.task).chain(self.factors.keys()).chain(&self.labels)
    }

    /// The first key that makes no sense, and what is wrong with it.
    pub fn flaw(&self) -> Option<(&'static str, String)> {
        let mut names = HashSet::new();
        if let Some(name) = self.columns().find(|name| name.trim().is_empty() || !names.insert(name.to_lowercase())) {
            let key = if self.labels.contains(name) { "labels" } else { "factors" };
            return Some((key, format!("names the column `{name}` a second time, or has an empty name")));
        }
        for (factor, levels) in &self.factors {
            let mut words = HashSet::from([String::new()]);
            let mut is_level =
                |level: &Value| !level.is_array() && !level.is_object() && words.insert(level_word(level));
            if levels.is_empty() || !levels.iter().all(&mut is_level) {
                return Some(("factors", format!("must give `{factor}` a list of distinct words or numbers")));
            }
        }
        let cells = (self.combinations() as u64).saturating_mul(self.task_count.unwrap_or(1));
        match () {
            _ if self.combinations() > MAX_COMBINATIONS => {
                Some(("factors", "make more than 100,000 combinations".into()))
            }
            _ if !(1..=MAX_CELLS as u64).contains(&cells) => {
                Some(("task_count", "must make from 1 to 5,000,000 cells".into()))
            }
            _ => None,
        }
    }

    /// How many rows each task has.
    pub fn combinations(&self) -> usize {
        self.factors.values().map(Vec::len).fold(1, usize::saturating_mul)
    }
}

/// The word by which a level is known. A table has only text, so 1, 1.0 and "1" are one level, and so are true and "TRUE".
pub fn level_word(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        Value::String(text) => {
            let truth = ["true", "false"].into_iter().find(|word| text.trim().eq_ignore_ascii_case(word));
            truth.unwrap_or(text.trim()).to_owned()
        }
        other => other.to_string(),
    }
}
