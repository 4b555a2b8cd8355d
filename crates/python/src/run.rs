//! A run that has been verified.

use std::{io, path::PathBuf, sync::Mutex};

use pyo3::prelude::*;

use crate::convert::{Shown, detached, shown};
use sealrun::{
    Error, Result,
    analysis::{Analysis, Row, StatedRange},
    exposure::OnSecret,
    internals::Trusting,
    journal::Digest,
    query::Query,
    report::{self, CellFormat},
    scan::{self, Checks, Episode},
    verify::{Verdict, Verification, VerifiedRun, verify_with},
};

/// How many blocks of cells an overview lists.
const LISTED_BLOCKS: usize = 10;
const LISTED_FLAGS: usize = 50;

/// The flags of `audit verify`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Expected {
    trust: Vec<String>,
    root: Option<String>,
    notary: Vec<String>,
    tsa_roots: Vec<PathBuf>,
    registry: Option<PathBuf>,
}

#[pyclass(frozen)]
pub struct Run {
    pub verification: Verification,
    pub run: VerifiedRun,
}

#[pymethods]
impl Run {
    /// Fails if the evidence is wrong, or can't be checked.
    #[new]
    fn open(py: Python<'_>, path: PathBuf, given: Expected) -> PyResult<Self> {
        detached(py, || {
            let Expected { trust, root, notary, tsa_roots, registry } = given;
            let mut expected = Trusting { trust, tsa_roots, registry, notary }.expectations()?;
            let digest = |root: String| {
                Digest::parse(root.trim().to_lowercase()).ok_or(Error::new("`root` must be all 64 hex digits"))
            };
            expected.root = root.map(digest).transpose()?;
            let verification = verify_with(&path, &expected)?;
            verification.run().map_or(Ok(()), |run| expected.remember_registry(run.id()))?;
            let findings = || sealrun_report::findings(&verification.report.findings);
            let unsound = || Error::new(format!("the evidence in {} doesn't verify\n\n{}", path.display(), findings()));
            let run = verification.run().filter(|_| verification.report.verdicts.overall() != Verdict::Fails);
            Ok(Self { run: run.ok_or_else(|| unsound().of_evidence())?, verification })
        })
    }

    fn report(&self) -> Shown {
        shown(&self.verification.report, report::verification(&self.verification.report))
    }

    fn overview(&self) -> String {
        report::overview(&self.run, LISTED_BLOCKS)
    }

    fn transcript(&self, py: Python<'_>, cell: &str) -> PyResult<String> {
        detached(py, || report::transcript(&self.run, sealrun::internals::cell_id(&self.run, cell)?))
    }

    /// Parquet.
    fn cells(&self, py: Python<'_>, series: bool) -> PyResult<Vec<u8>> {
        let write = if series { report::write_series } else { report::write_cells };
        detached(py, || parquet(|out| write(&self.run, CellFormat::Parquet, out)))
    }

    /// Parquet.
    fn query(&self, py: Python<'_>, sql: &str) -> PyResult<Vec<u8>> {
        detached(py, || {
            Query::new(&[(self.run.path().display().to_string(), self.run.clone())], sql)?.answer(|columns, rows| {
                let rows = rows.map(|row| row.map(Row::into_values).map_err(io::Error::other));
                parquet(|out| sealrun_report::write_rows(columns, rows, (&|_| true, 0), CellFormat::Parquet, out))
            })
        })
    }

    /// With `plan`, it carries out that file's analysis, and with `ranges` it gives the bounds. With `out`, it also writes the outputs.
    fn analyze(
        &self,
        py: Python<'_>,
        plan: Option<PathBuf>,
        ranges: Option<Vec<String>>,
        out: Option<PathBuf>,
        accept: bool,
    ) -> PyResult<Shown> {
        detached(py, || {
            let analysis = self.analysis(plan, ranges)?;
            let on_secret = if accept { OnSecret::Accept } else { OnSecret::Stop };
            out.map(|out| report::save_outputs_with(&self.run, &analysis, out, on_secret)).transpose()?;
            Ok(shown(&analysis, report::analysis(&analysis)))
        })
    }

    /// The analysis as a page, with its figures.
    fn page(&self, py: Python<'_>, plan: Option<PathBuf>, ranges: Option<Vec<String>>) -> PyResult<String> {
        detached(py, || {
            let code = sealrun_run::revision::of_program();
            let files = sealrun_report::outputs::render(&self.run, &self.analysis(plan, ranges)?, code)?;
            Ok(String::from_utf8_lossy(&files["report.html"]).into_owned())
        })
    }

    /// Each function takes an episode as JSON, and gives what it finds as JSON.
    fn scan(
        &self,
        py: Python<'_>,
        patterns: Vec<(String, String)>,
        queries: Vec<(String, String)>,
        functions: Vec<(String, Py<PyAny>)>,
        tasks: Option<PathBuf>,
    ) -> PyResult<Shown> {
        let raised = Mutex::new(None);
        let call = |function: &Py<PyAny>, episode: &Episode| {
            let given = serde_json::to_string(episode).unwrap_or_default();
            let returned = Python::attach(|py| function.call1(py, (given,))?.extract::<String>(py));
            let keep = |error| drop(raised.lock().map(|mut raised| *raised = Some(error)));
            returned
                .map_err(keep)
                .ok()
                .and_then(|text| serde_json::from_str(&text).ok())
                .ok_or_else(|| Error::new("the check fails"))
        };
        let found = detached(py, || {
            let mut checks = tasks.iter().try_fold(Checks::default(), |checks, folder| checks.tasks(folder))?;
            checks = patterns.iter().try_fold(checks, |checks, (name, pattern)| checks.pattern(name, pattern))?;
            checks = queries.iter().try_fold(checks, |checks, (name, query)| checks.sql(name, query))?;
            for (name, function) in &functions {
                checks = checks.function(name, |episode| call(function, episode))?;
            }
            scan::of_run(&self.run, checks).map(|summary| shown(&summary, report::scan(&summary, LISTED_FLAGS)))
        });
        // A function's own exception says more than our error does.
        raised.into_inner().ok().flatten().map_or(found, Err)
    }

    fn replay(&self, py: Python<'_>) -> PyResult<Shown> {
        detached(py, || sealrun::replay::replay(&self.verification).map(|it| shown(&it, report::replay(&it))))
    }
}

impl Run {
    fn analysis(&self, plan: Option<PathBuf>, ranges: Option<Vec<String>>) -> Result<Analysis> {
        let parse = |range: &String| range.parse::<StatedRange>().map_err(|cause| Error::new(cause.to_string()));
        let found = match (plan, ranges) {
            (Some(file), _) => self.verification.analyze_with(&sealrun::study::load_analysis(&file, self.run.plan())?),
            (None, Some(ranges)) => {
                self.verification.analyze_bounds(&ranges.iter().map(parse).collect::<Result<Vec<_>>>()?)
            }
            (None, None) => self.verification.analyze(),
        };
        found.map_err(|refusals| Error::new(report::refusals(&refusals)))
    }
}

fn parquet(write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(&mut bytes).map_err(|cause| Error::within(&cause).unwrap_or_else(|| Error::new(cause.to_string())))?;
    Ok(bytes)
}
