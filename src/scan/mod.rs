//! Was a score earned? A scan reads each cell's transcript for cheating and for leaks.
//!
//! ```no_run
//! use sealrun::scan::{self, Checks};
//!
//! # fn example(run: sealrun::verify::VerifiedRun) -> sealrun::Result<()> {
//! let found = scan::of_run(&run, Checks::default().pattern("apology", "(?i)sorry")?)?;
//! found.report.flags.iter().for_each(|flag| println!("{} {} {}", flag.check, flag.cell, flag.seq));
//! # Ok(())
//! # }
//! ```

mod function;
mod python;
mod sql;

pub use sealrun_analysis::{
    analysis::{FlaggedScore, ScanSummary},
    scan::{Check, CheckResult, Effect, Episode, Flag, Passage, ScanReport, VERSION},
};

use std::{collections::HashSet, path::Path};

use serde_json::Value;

use crate::import::{self, LogFiles};
use sealrun_analysis::scan::{Pattern, Scan, Scanner, check_name, question};
use sealrun_core::{
    Error, Result,
    error::IoContext,
    imported::Samples,
    plan::FlagPattern,
    verify::{StampCode, VerifiedRun},
};
use sealrun_store::keys::{Signer, Trust};

/// A check that is code. It gets each cell's [`Episode`], and gives what it finds there: `true`, a text, an object with
/// the `seq` of an event and any `message` and `evidence`, or a list of those. `false` and null find nothing.
pub type Function<'a> = Box<dyn FnMut(&Episode) -> Result<Value> + 'a>;

/// The checks that a scan makes besides the built-in ones and those of the run's plan.
#[derive(Default)]
#[must_use]
pub struct Checks<'a> {
    scanner: Scanner,
    queries: Vec<(String, String)>,
    functions: Vec<(String, Function<'a>)>,
}

impl<'a> Checks<'a> {
    /// Adds a regular expression, which is looked for in every part of a transcript.
    pub fn pattern(mut self, name: &str, pattern: &str) -> Result<Self> {
        self.scanner.patterns.push(Pattern::new(name, &FlagPattern { pattern: pattern.into(), ..Default::default() })?);
        Ok(self)
    }

    /// Adds a query over the tables of `audit query`. Each row has a `cell`, and may have a `seq`, a `message` and `evidence`.
    pub fn sql(mut self, name: &str, query: &str) -> Result<Self> {
        check_name(name)?;
        self.queries.push((name.into(), query.into()));
        Ok(self)
    }

    /// Adds a function.
    pub fn function(mut self, name: &str, function: impl FnMut(&Episode) -> Result<Value> + 'a) -> Result<Self> {
        check_name(name)?;
        self.functions.push((name.into(), Box::new(function)));
        Ok(self)
    }

    /// Adds the function of this name in a Python file, which runs with your rights.
    pub fn python(self, file: &Path, name: &str) -> Result<Self> {
        let mut child = python::Child::start(file, name)?;
        self.function(name, move |episode| child.ask(episode))
    }

    /// For logs: takes the hidden tests, the solutions and the limits from the Harbor tasks in this folder.
    pub fn tasks(mut self, folder: &Path) -> Result<Self> {
        self.scanner.tasks = sealrun_run::study::known_tasks(folder)?;
        Ok(self)
    }
}

/// Scans a run. For a model scan, that is the run which the model has read, and the model's flags are among the others.
pub fn of_run(run: &VerifiedRun, checks: Checks) -> Result<ScanSummary> {
    let Checks { mut scanner, queries, functions } = checks;
    let scanned = run.scanned().unwrap_or(run);
    if !scanner.tasks.is_empty() && scanned.samples().is_none() {
        return Err(Error::new("a run has its own tasks").hint("leave out --tasks, which is for logs"));
    }
    scanner.patterns.splice(..0, Scanner::of_plan(&scanned.plan().study.analysis)?.patterns);
    let mut scan = scanner.scan(scanned)?;
    for (name, query) in queries {
        scan.add_check(&name, sql::findings(scanned, &scan, &name, &query)?);
    }
    for (name, mut check) in functions {
        scan.add_check(&name, function::findings(scanned, &scanner.tasks, &name, &mut check)?);
    }
    if let Some(asked) = &run.plan().study.scan {
        scan.add_check(&asked.name, question::findings(run)?);
    }
    require_distinct(&scan.checks)?;
    let mut summary = ScanSummary::of_run(scanned, &scan);
    if run.scanned().is_some() {
        // An embedded run is checked against its own signer alone.
        summary.report.stamps.retain(|stamp| stamp.code != StampCode::UnknownSigner);
        let own: Vec<_> = run.stamps().iter().filter(|stamp| !summary.report.stamps.contains(stamp)).cloned().collect();
        summary.report.stamps.extend(own);
    }
    Ok(summary)
}

/// Scans another harness's logs where they are. Cells and events have the names that an import would give them.
pub fn of_logs(files: &LogFiles, checks: Checks) -> Result<ScanSummary> {
    if !checks.queries.is_empty() || !checks.functions.is_empty() {
        return of_passing_import(files, checks);
    }
    let (samples, scan) = in_place(files, &checks.scanner)?;
    require_distinct(&scan.checks).map(|()| ScanSummary::of_logs(&samples, &scan))
}

pub(crate) fn in_place(files: &LogFiles, scanner: &Scanner) -> Result<(Samples, Scan)> {
    let (samples, cells) = files.read_each(|entry| Ok(scanner.scan_entry(files.format(), entry)))?;
    let scan = scanner.join(&samples, cells);
    Ok((samples, scan))
}

/// Queries and functions need a run, so the logs are imported into a temporary folder.
fn of_passing_import(files: &LogFiles, checks: Checks) -> Result<ScanSummary> {
    let folder = tempfile::tempdir().context("create a folder in", &std::env::temp_dir())?;
    let out = folder.path().join("import");
    let signer = Signer::generate();
    let stamps = import::logs(files, None, &signer, &out)?.stamps;
    let run = sealrun_store::verify::verify(&out, &Trust::only(signer.public()))?.run();
    let mut summary = of_run(&run.ok_or_else(|| Error::new("the temporary import was changed"))?, checks)?;
    summary.report.stamps = stamps;
    Ok(summary)
}

fn require_distinct(names: &[String]) -> Result<()> {
    let mut seen = HashSet::new();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => {
            Err(Error::new(format!("two checks are called `{name}`")).hint("give each its own name, as in NAME=…"))
        }
        None => Ok(()),
    }
}
