//! The cell table in SQLite, for the plan's `where` expressions.
//!
//! A plan comes from the evidence, so its SQL may only read this table, call deterministic
//! functions, and take a bounded number of steps.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use indexmap::IndexMap;
use rusqlite::{
    Connection,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
    types::{Value as Sql, ValueRef},
};
use serde_json::Value;

use super::{Refusal, RefusalCode, table};
use crate::text;

const FUNCTIONS: [&str; 26] = [
    "abs",
    "avg",
    "coalesce",
    "count",
    "glob",
    "ifnull",
    "iif",
    "instr",
    "length",
    "like",
    "lower",
    "ltrim",
    "max",
    "min",
    "nullif",
    "replace",
    "round",
    "rtrim",
    "sign",
    "substr",
    "substring",
    "sum",
    "total",
    "trim",
    "typeof",
    "upper",
];
/// SQLite's steps are counted in units of this many. A query may take one unit for each cell, and some more.
const STEPS: i32 = 1000;
const SPARE_UNITS: u64 = 50_000;

pub struct Cells {
    connection: Connection,
    columns: Vec<String>,
    rows: u64,
    units_left: Arc<AtomicU64>,
}

/// The cells that an analysis picked: for each group and each task in it, the endpoint's values.
pub type Groups = IndexMap<Vec<Value>, IndexMap<String, Vec<f64>>>;

/// What to pick.
pub struct Selection<'a> {
    pub endpoint: &'a str,
    pub by: &'a [String],
    pub filter: Option<&'a str>,
    /// The run has not happened, so its measures are null: a cell that might be picked is, with a value of 0.
    pub rehearsal: bool,
}

impl Cells {
    /// A row may be short; the rest of it is null.
    pub fn load(columns: &[String], rows: impl Iterator<Item = Vec<Value>>) -> Result<Self, Refusal> {
        let load = || {
            let connection = Connection::open_in_memory()?;
            let names: Vec<_> = columns.iter().map(|name| quote(name)).collect();
            connection.execute_batch(&format!(
                "PRAGMA temp_store = MEMORY; CREATE TABLE cells ({}); BEGIN",
                names.join(",")
            ))?;
            let mut insert =
                connection.prepare(&format!("INSERT INTO cells VALUES ({})", vec!["?"; columns.len()].join(",")))?;
            let mut count = 0;
            for row in rows {
                let values = row.into_iter().map(to_sql).chain(std::iter::repeat(Sql::Null));
                count += insert.execute(rusqlite::params_from_iter(values.take(columns.len())))? as u64;
            }
            drop(insert);
            connection.execute_batch("COMMIT")?;
            let mut cells = Self { connection, columns: columns.to_vec(), rows: count, units_left: Arc::default() };
            cells.confine().map(|()| cells)
        };
        load().map_err(|error: rusqlite::Error| {
            invalid(format!("the cell table can't be built: {error}"), "give each label and score its own name")
        })
    }

    fn confine(&mut self) -> rusqlite::Result<()> {
        self.connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 1 << 20)?;
        // SQLite would otherwise take a misspelled "column" for a string.
        self.connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        self.connection.authorizer(Some(|context: AuthContext| match context.action {
            AuthAction::Select | AuthAction::Read { table_name: "cells", .. } => Authorization::Allow,
            AuthAction::Function { function_name } if FUNCTIONS.contains(&function_name) => Authorization::Allow,
            _ => Authorization::Deny,
        }))?;
        let left = self.units_left.clone();
        self.connection.progress_handler(STEPS, Some(move || left.fetch_sub(1, Ordering::Relaxed) == 0))
    }

    pub fn select(&self, selection: &Selection) -> Result<Groups, Refusal> {
        let mut picked = vec!["cell".to_owned(), "task".to_owned(), self.column(selection.endpoint)?];
        picked.extend(selection.by.iter().map(|name| self.column(name)).collect::<Result<Vec<_>, _>>()?);
        let filter = selection.filter.unwrap_or("1");
        // The newline ends any comment in the filter.
        let query = format!("SELECT ({filter}\n), {} FROM cells ORDER BY rowid", picked.join(","));
        let failed = |error| self.explain(filter, &error);
        self.units_left.store(self.rows + SPARE_UNITS, Ordering::Relaxed);
        let mut statement = self.connection.prepare(&query).map_err(failed)?;
        let not_an_expression =
            || invalid(format!("`{filter}` is not one condition on a cell"), "write it as in a SQL WHERE clause");
        if statement.column_count() != picked.len() + 1 {
            return Err(not_an_expression());
        }
        let (mut rows, mut groups, mut seen) = (statement.query([]).map_err(failed)?, Groups::new(), 0);
        while let Some(row) = rows.next().map_err(failed)? {
            seen += 1;
            let value = |index| from_sql(row.get_ref_unwrap(index));
            let null = |what: &str| {
                let message = format!("{what} for cell {}", crate::json::plain(&value(1)));
                Refusal::new(
                    RefusalCode::MissingValue,
                    message,
                    "no cell is dropped in silence; `audit cells RUN` shows the values",
                )
            };
            match value(0) {
                Value::Null if selection.rehearsal => {}
                Value::Null => return Err(null(&format!("`{filter}` is null"))),
                Value::Number(truth) if truth.as_f64() == Some(0.0) => continue,
                Value::Number(_) => {}
                _ => return Err(not_an_expression()),
            }
            let endpoint = value(3).as_f64().or((selection.rehearsal && value(3).is_null()).then_some(0.0));
            let endpoint = endpoint.ok_or_else(|| null(&format!("`{}` is not a number", selection.endpoint)))?;
            let group: Vec<_> = (4..=picked.len()).map(value).collect();
            if let Some(index) = group.iter().position(Value::is_null).filter(|_| !selection.rehearsal) {
                return Err(null(&format!("`{}` is null", selection.by[index])));
            }
            groups.entry(group).or_default().entry(crate::json::plain(&value(2))).or_default().push(endpoint);
        }
        if seen != self.rows {
            return Err(not_an_expression());
        }
        if groups.is_empty() {
            return Err(Refusal::new(
                RefusalCode::EmptySelection,
                format!("no cell has `{filter}`"),
                "check the names in it",
            ));
        }
        Ok(groups)
    }

    fn column(&self, name: &str) -> Result<String, Refusal> {
        let known = self.columns.iter().any(|column| column == name);
        if known { Ok(quote(name)) } else { Err(self.unknown_column(name)) }
    }

    fn unknown_column(&self, name: &str) -> Refusal {
        invalid(format!("the cell table has no column `{name}`"), text::suggest(name, &self.columns))
    }

    fn explain(&self, filter: &str, error: &rusqlite::Error) -> Refusal {
        let cause = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            other => other.to_string(),
        };
        match cause.strip_prefix("no such column: ") {
            Some(name) if !name.starts_with('"') => {
                let refusal = self.unknown_column(name);
                Refusal { hint: format!("{} (text goes in single quotes)", refusal.hint), ..refusal }
            }
            _ if error.sqlite_error_code() == Some(rusqlite::ErrorCode::OperationInterrupted) => {
                invalid(format!("`{filter}` takes too many steps"), "write a condition on the cell's own columns")
            }
            _ => invalid(
                format!("`{filter}` can't run: {cause}"),
                "write a SQL condition such as `model = 'small'`, with deterministic functions only",
            ),
        }
    }
}

pub fn invalid(message: impl AsRef<str>, hint: impl Into<String>) -> Refusal {
    Refusal::new(RefusalCode::InvalidPlan, text::shorten(message.as_ref(), 500), hint)
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Numbers are stored as reals, so that dividing two counts doesn't round down.
fn to_sql(value: Value) -> Sql {
    match value {
        Value::Null => Sql::Null,
        Value::Bool(truth) => Sql::Real(f64::from(u8::from(truth))),
        Value::Number(number) => number.as_f64().map_or(Sql::Null, Sql::Real),
        Value::String(text) => Sql::Text(text),
        nested => Sql::Text(nested.to_string()),
    }
}

fn from_sql(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => table::number(number),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pick(filter: &str) -> Result<Vec<String>, RefusalCode> {
        let columns = ["cell", "task", "a", "b"].map(String::from);
        let rows = [json!(["c1", "t1", 1, 2]), json!(["c2", "t2", 3, 2])].map(|row| row.as_array().unwrap().clone());
        let selection = Selection { endpoint: "a", by: &[], filter: Some(filter), rehearsal: false };
        let groups = Cells::load(&columns, rows.into_iter()).unwrap().select(&selection);
        groups.map(|groups| groups[0].keys().cloned().collect()).map_err(|refusal| refusal.code)
    }

    #[test]
    fn counts_divide_as_reals() {
        assert_eq!(pick("a / b = 0.5 -- half"), Ok(vec!["t1".into()]));
    }

    #[test]
    fn a_null_filter_is_refused_and_drops_no_row() {
        assert_eq!(pick("nullif(a, 1) > 0"), Err(RefusalCode::MissingValue));
        assert_eq!(pick("a > 9"), Err(RefusalCode::EmptySelection));
    }

    #[test]
    fn a_filter_can_only_be_a_bounded_deterministic_condition() {
        let joins = format!("(SELECT count(*) FROM {}) > 0", vec!["cells"; 40].join(","));
        for filter in [
            "random() > 0",
            "current_time > 0",
            "\"c\" = 'c'",
            "1); DROP TABLE cells; SELECT (1",
            "1), (2",
            "count(*) > 0",
            "(SELECT count(*) FROM sqlite_master)",
            "(WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT max(n) FROM r)",
            &joins,
        ] {
            assert_eq!(pick(filter), Err(RefusalCode::InvalidPlan), "{filter}");
        }
    }
}
