//! `audit query`

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use super::{Exit, Trusting, output, rows::Destination, sharing::Accepting};
use crate::query::{self, Query};
use sealrun_analysis::analysis::Row;
use sealrun_core::{Error, Result, verify::Verdict};
use sealrun_report as report;

/// The characters of a field that a terminal is shown.
const WIDTH: usize = 100;

#[derive(clap::Args)]
#[command(mut_arg("accept", |flag| flag.requires("db")))]
#[command(override_usage = "audit query [OPTIONS] <RUN>... [SQL]")]
pub struct Args {
    /// Runs or packs, and then one query over runs, cells, scores, flags, generations, tool_calls, events and transcripts
    #[arg(required = true, value_name = "RUN")]
    words: Vec<OsString>,
    /// Write all the tables to this new SQLite file; the query may then be left out
    #[arg(long, value_name = "FILE")]
    db: Option<PathBuf>,
    #[command(flatten)]
    accepting: Accepting,
    #[command(flatten)]
    to: Destination,
    #[command(flatten)]
    trusting: Trusting,
}

pub fn run(args: &Args) -> Result<Exit> {
    let (paths, sql) = match args.words.split_last() {
        Some((last, paths)) if !paths.is_empty() && !Path::new(last).exists() => (paths, Some(last.to_string_lossy())),
        _ if args.db.is_some() && !args.to.is_set() => (&args.words[..], None),
        _ => {
            let hint = "as in: audit query RUN \"select status, count(*) from cells group by 1\"";
            return Err(Error::new("give runs and then a query, or --db FILE").hint(hint));
        }
    };
    let mut runs = Vec::new();
    let mut verdict = Verdict::Holds;
    for path in paths {
        let verification = args.trusting.reading(path.as_ref()).verify_or_recall()?;
        let Some(run) = Trusting::sound_run(path.as_ref(), &verification, &mut verdict) else {
            output::note("Nothing is queried, since the evidence doesn't verify.");
            return Ok(verdict.into());
        };
        runs.push((path.to_string_lossy().trim_end_matches('/').to_owned(), run));
    }
    let query = sql.map(|sql| Query::new(&runs, &sql)).transpose()?;
    if let Some(db) = &args.db {
        query::save_with(&runs, db, args.accepting.on_secret())?;
        output::note(&format!("Wrote {}. It is a copy for other tools, and no evidence.", db.display()));
    }
    if let Some(query) = query {
        query.answer(|columns, rows| {
            let rows = rows.map(|row| row.map(Row::into_values).map_err(io::Error::other));
            args.to.write(|format, out| report::write_rows(columns, rows, (&|_| true, WIDTH), format, out))
        })?;
    }
    let stamps: indexmap::IndexSet<_> = runs.iter().flat_map(|(_, run)| run.stamps()).map(|it| it.label()).collect();
    output::note(&format!("Stamps: {}.", Vec::from_iter(stamps).join("; ")));
    Ok(verdict.into())
}
