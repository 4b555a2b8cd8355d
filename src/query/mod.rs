//! SQL over runs. The database is made anew from verified evidence each time, and is never read as evidence.
//!
//! ```no_run
//! # fn example(run: sealrun::verify::VerifiedRun) -> sealrun::Result<()> {
//! let query = sealrun::query::Query::new(&[("first".into(), run)], "select arm, avg(correct) from cells group by 1")?;
//! let rows = query.answer(|_columns, rows| rows.collect::<sealrun::Result<Vec<_>>>())?;
//! # Ok(())
//! # }
//! ```

mod fill;

use std::{collections::HashSet, path::Path};

use rusqlite::{Connection, config::DbConfig, limits::Limit, types::ValueRef};
use serde_json::Value;

use fill::Filler;
use sealrun_analysis::analysis::Row;
use sealrun_core::{Error, Result, text, verify::VerifiedRun};
use sealrun_store::{
    disk,
    exposure::{self, Exposure, OnSecret, Scanner},
};

const TABLES: [&str; 8] = ["runs", "cells", "scores", "flags", "generations", "tool_calls", "events", "transcripts"];

/// A run, after the value of its rows' `run`.
pub type NamedRun = (String, VerifiedRun);

/// The tables of some runs, with one statement to answer.
#[derive(Debug)]
pub struct Query {
    db: Connection,
    sql: String,
}

impl Query {
    /// Refuses anything but one statement that only reads, and then fills the tables that it names.
    pub fn new(runs: &[NamedRun], sql: &str) -> Result<Self> {
        // Without a name, SQLite keeps what doesn't fit its cache in a temporary file.
        let query = Self { db: Connection::open("").map_err(failed)?, sql: sql.to_owned() };
        let lower = sql.to_lowercase();
        let scans = lower.contains("flag") || lower.replace("count(*)", "").contains('*');
        let filler = Filler { db: &query.db, wanted: &|table| lower.contains(table), scans };
        prepare(&filler, runs)?;
        query.statement()?;
        fill(&filler, runs)?;
        query.db.pragma_update(None, "query_only", true).map_err(failed)?;
        Ok(query)
    }

    fn statement(&self) -> Result<rusqlite::Statement<'_>> {
        let statement = self.db.prepare(&self.sql).map_err(|error| self.wrong(&error))?;
        match statement.readonly() && statement.column_count() > 0 {
            true => Ok(statement),
            false => {
                Err(Error::new("the query must be one that reads")
                    .hint("to change tables, write them out with --db FILE"))
            }
        }
    }

    fn wrong(&self, error: &rusqlite::Error) -> Error {
        let cause = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            other => other.to_string(),
        };
        let columns = || {
            let list = "select distinct c.name from sqlite_schema t, pragma_table_info(t.name) c where t.name not like 'transcripts_%'";
            self.db.prepare(list)?.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()
        };
        let hint = match cause.split_once(": ") {
            Some(("no such table", name)) => text::suggest(name, TABLES),
            Some(("no such column", name)) if name.starts_with('"') => {
                "double quotes are for a column's name, and single ones for a text".into()
            }
            Some(("no such column", name)) => {
                text::suggest(name.rsplit('.').next().unwrap_or(name), columns().unwrap_or_default())
            }
            Some(("fts5", _)) => "put a phrase with signs in it between double quotes: match '\"a.b\"'".into(),
            _ => format!("it is SQLite's SQL, one statement, over {}", text::list(TABLES)),
        };
        Error::new(format!("the query fails: {}", text::shorten(&cause, 300))).hint(hint)
    }

    /// Gives `take` the names of the columns, each once, and the rows as they are found.
    pub fn answer<T>(
        &self,
        take: impl FnOnce(&[String], &mut dyn Iterator<Item = Result<Row>>) -> Result<T>,
    ) -> Result<T> {
        let mut statement = self.statement()?;
        let mut taken = HashSet::new();
        let columns: std::sync::Arc<[String]> =
            statement.column_names().map(|name| text::unique(name, &mut taken)).collect();
        let rows = statement.query_map([], |row| {
            let values = (0..columns.len()).map(|n| row.get_ref(n).map(value)).collect::<rusqlite::Result<_>>()?;
            Ok(Row::new(columns.clone(), values))
        });
        take(
            &columns,
            &mut rows.map_err(|error| self.wrong(&error))?.map(|row| row.map_err(|error| self.wrong(&error))),
        )
    }
}

/// Writes every table of some runs to the new SQLite file `out`. A likely secret in one is an error.
pub fn save(runs: &[NamedRun], out: impl AsRef<Path>) -> Result<()> {
    save_with(runs, out, OnSecret::Stop)
}

/// The same, with a choice of what a likely secret leads to.
pub fn save_with(runs: &[NamedRun], out: impl AsRef<Path>, on_secret: OnSecret) -> Result<()> {
    disk::publish_file(out.as_ref(), |draft| {
        let filler = Filler { db: &Connection::open(draft).map_err(failed)?, wanted: &|_| true, scans: true };
        prepare(&filler, runs)?;
        fill(&filler, runs)?;
        if let Some(scanner) = on_secret.scanner() {
            exposure::refuse(secrets_in(filler.db, &scanner).map_err(failed)?, "written")?;
        }
        let index = |table| format!("create index {table}_by_cell on {table} (run, cell);");
        filler.db.execute_batch(&["scores", "generations", "tool_calls", "events"].map(index).concat()).map_err(failed)
    })
}

/// The likely secrets in the texts of all tables. A find's line is its row.
fn secrets_in(db: &Connection, scanner: &Scanner) -> rusqlite::Result<Vec<Exposure>> {
    let mut found = Vec::new();
    for table in TABLES {
        let mut statement = db.prepare(&format!("select * from {table}"))?;
        let columns = statement.column_count();
        let mut rows = statement.query([])?;
        for number in 1.. {
            let Some(row) = rows.next()? else { break };
            let texts: Vec<_> = (0..columns).filter_map(|n| row.get_ref(n).ok()?.as_str().ok()).collect();
            for mut find in scanner.scan_text(table, &texts.join("\n")) {
                find.line = number;
                found.push(find);
            }
        }
    }
    Ok(found)
}

fn prepare(filler: &Filler, runs: &[NamedRun]) -> Result<()> {
    let mut seen = HashSet::new();
    if let Some((name, _)) = runs.iter().find(|(_, run)| !seen.insert(run.id())) {
        return Err(Error::new(format!("{name} is a run that was named already, whose rows would count twice"))
            .hint("name it once"));
    }
    filler.db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0).map_err(failed)?;
    // Otherwise a misspelled name between double quotes would be read as a text.
    filler.db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false).map_err(failed)?;
    filler.db.execute_batch("pragma journal_mode = off; pragma synchronous = off;").map_err(failed)?;
    filler.create(runs)
}

fn fill(filler: &Filler, runs: &[NamedRun]) -> Result<()> {
    let transaction = filler.db.unchecked_transaction().map_err(failed)?;
    runs.iter().try_for_each(|run| filler.add(run))?;
    transaction.commit().map_err(failed)
}

fn failed(cause: rusqlite::Error) -> Error {
    Error::new(format!("the database can't be made: {cause}"))
        .hint("it needs room on the disk, and at most 2,000 columns")
}

fn value(found: ValueRef) -> Value {
    match found {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) if number.is_finite() => number.into(),
        ValueRef::Real(number) => number.to_string().into(),
        ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into(),
        ValueRef::Blob(bytes) => hex::encode(bytes).into(),
    }
}
