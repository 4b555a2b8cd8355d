//! Running expressions in SQLite, on a database in memory that has only the values which they read.

use std::collections::HashMap;

use indexmap::IndexSet;
use rusqlite::{
    Connection, Error,
    functions::FunctionFlags,
    limits::Limit,
    params_from_iter,
    types::{Value as Sql, ValueRef},
};
use serde_json::Value;

use super::{Expression, kinds::Kind};
use crate::analysis::{
    Refusal, RefusalCode,
    frame::{Column, Frame, Role, as_number},
    refusal::invalid,
};
use sealrun_core::json;

/// The guards around an aggregate's argument.
pub const NUMBER: &str = "guard_number";
pub const PRESENT: &str = "guard_present";
const MET_NULL: &str = "an aggregate meets a null, such as a division by zero gives";
const MET_TEXT: &str = "an aggregate meets text where it needs a number";
const MIXED: &str = "a column has both numbers and text, which can't be ordered or added together";

/// The guard that lets only values of one kind pass, and nulls.
pub fn guard(kind: Kind) -> &'static str {
    if kind == Kind::Number { "only_number" } else { "only_text" }
}

fn connect() -> rusqlite::Result<Connection> {
    let connection = Connection::open_in_memory()?;
    let flags = FunctionFlags::SQLITE_DETERMINISTIC;
    connection.execute_batch("PRAGMA temp_store = MEMORY")?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 1 << 16)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 500)?;
    for name in [NUMBER, PRESENT] {
        connection.create_scalar_function(name, 1, flags, move |call| match call.get(0)? {
            Sql::Null => Err(Error::UserFunctionError(MET_NULL.into())),
            Sql::Text(_) if name == NUMBER => Err(Error::UserFunctionError(MET_TEXT.into())),
            value => Ok(value),
        })?;
    }
    for kind in [Kind::Number, Kind::Text] {
        connection.create_scalar_function(guard(kind), 1, flags, move |call| match call.get(0)? {
            Sql::Null => Ok(Sql::Null),
            value if matches!(value, Sql::Text(_)) == (kind == Kind::Text) => Ok(value),
            _ => Err(Error::UserFunctionError(MIXED.into())),
        })?;
    }
    type Unary = fn(f64) -> f64;
    let ln: Unary = libm::log;
    let sqrt: Unary = libm::sqrt;
    let unary = [("ln", ln), ("sqrt", sqrt), ("log10", libm::log10), ("log2", libm::log2), ("exp", libm::exp)];
    for (name, function) in unary.into_iter().chain([("floor", libm::floor as Unary), ("ceil", libm::ceil)]) {
        connection.create_scalar_function(name, 1, flags, move |call| Ok(call.get::<Option<f64>>(0)?.map(function)))?;
    }
    connection.create_scalar_function("pow", 2, flags, |call| {
        Ok(call.get::<Option<f64>>(0)?.zip(call.get(1)?).map(|(base, power)| libm::pow(base, power)))
    })?;
    Ok(connection)
}

impl Expression {
    /// Its value for each of `rows`. It is computed once for each combination of the values that it reads.
    pub fn values(&self, frame: &Frame, name: &str, rows: impl IntoIterator<Item = usize>) -> Result<Column, Refusal> {
        let compute = || {
            let connection = connect()?;
            let mut values = Column::new(name, Role::Score { binary: false });
            let inputs: String = self.columns.iter().map(|index| format!(", ? AS c{index}")).collect();
            let mut statement = connection.prepare(&format!("SELECT ({}) FROM (SELECT 0{inputs})", self.sql))?;
            let columns = self.columns.iter().map(|&index| &frame.columns[index]);
            let mut known = HashMap::new();
            for row in rows {
                let key: Vec<_> = columns.clone().map(|column| column.codes[row]).collect();
                if !known.contains_key(&key) {
                    let inputs = params_from_iter(columns.clone().map(|column| to_sql(column.get(row))));
                    let value = statement.query_row(inputs, |result| result.get_ref(0).map(from_sql))?;
                    known.insert(key.clone(), values.code(value));
                }
                values.codes.push(known[&key]);
            }
            Ok(values)
        };
        compute().map_err(|error| self.explain(&error))
    }

    /// Whether it holds for each of `rows`; none where it is null.
    pub fn truths(&self, frame: &Frame, rows: &[usize]) -> Result<Vec<Option<bool>>, Refusal> {
        let values = self.values(frame, "", rows.iter().copied())?;
        let truths = values.levels.iter().map(|value| self.truth(value)).collect::<Result<Vec<_>, _>>()?;
        Ok(values.codes.iter().map(|&code| truths[code as usize]).collect())
    }

    /// One of its values, as a condition's.
    pub fn truth(&self, value: &Value) -> Result<Option<bool>, Refusal> {
        match value {
            Value::Null => Ok(None),
            Value::Number(number) => Ok(Some(number.as_f64() != Some(0.0))),
            _ => Err(invalid(
                format!("`{}` gives text, and must be a condition", self.text),
                "compare it with something",
            )),
        }
    }

    fn explain(&self, error: &Error) -> Refusal {
        let cause = match error {
            Error::SqlInputError { msg, .. } => msg.clone(),
            other => other.to_string(),
        };
        let (code, hint) = match cause.as_str() {
            MET_NULL => (RefusalCode::MissingValue, "divide the sums instead, or pick the cells with FILTER (WHERE …)"),
            MET_TEXT => (RefusalCode::NotNumeric, "count text with a comparison, such as sum(stage = 'edit')"),
            MIXED => (RefusalCode::NotNumeric, "fix the values, or take them apart: iif(x = 'NA', 0, x > 3)"),
            _ => (RefusalCode::InvalidPlan, "write a SQL expression such as `model = 'small'`"),
        };
        Refusal::new(code, format!("`{}` can't run: {cause}", self.text), hint)
    }
}

/// For each expression, its value in each group of rows. With no groups, this only checks that each can run.
pub fn aggregate(frame: &Frame, groups: &[&[usize]], expressions: &[&Expression]) -> Result<Vec<Vec<Value>>, Refusal> {
    let read: IndexSet<_> = expressions.iter().flat_map(|expression| &expression.columns).copied().collect();
    let load = || {
        let connection = connect()?;
        let names = read.iter().map(|index| format!(", c{index}")).collect::<String>();
        connection.execute_batch(&format!("CREATE TABLE cells (part{names}); BEGIN"))?;
        let mut insert = connection.prepare(&format!("INSERT INTO cells VALUES (?{})", ", ?".repeat(read.len())))?;
        for (part, row) in (0..).zip(groups).flat_map(|(part, rows)| rows.iter().map(move |&row| (part, row))) {
            let values = read.iter().map(|&index| to_sql(frame.columns[index].get(row)));
            insert.execute(params_from_iter(std::iter::once(Sql::Integer(part)).chain(values)))?;
        }
        drop(insert);
        Ok(connection)
    };
    let connection =
        load().map_err(|error: Error| invalid(format!("the cells can't be loaded: {error}"), "use shorter labels"))?;
    let run = |expression: &&Expression| {
        let query = format!("SELECT ({}) FROM cells GROUP BY part ORDER BY part", expression.sql);
        let values = connection
            .prepare(&query)
            .and_then(|mut statement| statement.query_map([], |row| row.get_ref(0).map(from_sql))?.collect());
        values.map_err(|error| expression.explain(&error))
    };
    expressions.iter().map(run).collect()
}

fn to_sql(value: &Value) -> Sql {
    match (value, as_number(value)) {
        (Value::Null, _) => Sql::Null,
        // A sum of large whole numbers could overflow, and one of reals can't.
        (_, Some(number)) if number.fract() == 0.0 && number.abs() < 1e12 => Sql::Integer(number as i64),
        (_, Some(number)) => Sql::Real(number),
        (other, None) => Sql::Text(json::plain(other)),
    }
}

fn from_sql(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => json::number(number),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}
