//! Writing an analysis's outputs into a folder, and checking such a folder.

mod check;

pub use check::check_outputs;

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
};

use sealrun_analysis::analysis::Analysis;
use sealrun_core::{Error, Result, error::IoContext, journal::evidence, json, verify::VerifiedRun};
use sealrun_report::outputs::{CELLS, MANIFEST, SUMS, render_but_cells, write_cell_table};
use sealrun_run::revision;
use sealrun_store::{
    disk::{self, RunDir},
    exposure::{self, OnSecret},
};

/// Writes every output into `dir`, all together or not at all, and returns how many files that is.
///
/// It never writes inside a run, and replaces only the untouched outputs of the same analysis of the same evidence.
/// A likely secret in an output, as in a prompt that the report quotes, is an error.
pub fn save_outputs(run: &VerifiedRun, analysis: &Analysis, dir: impl AsRef<Path>) -> Result<usize> {
    save_outputs_with(run, analysis, dir, OnSecret::Stop)
}

/// The same, with a choice of what a likely secret leads to.
pub fn save_outputs_with(
    run: &VerifiedRun,
    analysis: &Analysis,
    dir: impl AsRef<Path>,
    on_secret: OnSecret,
) -> Result<usize> {
    let dir = dir.as_ref();
    RunDir::check_outside_runs(dir)?;
    if dir.symlink_metadata().is_ok() {
        check_replaceable(analysis, dir)?;
    }
    disk::publish(dir, |draft| {
        let write_cells = || {
            fs::create_dir(draft.join("tables"))?;
            let mut out = BufWriter::new(File::create(draft.join(CELLS))?);
            write_cell_table(analysis, &mut out).and_then(|()| out.flush())?;
            evidence::hash(File::open(draft.join(CELLS))?)
        };
        let cells = write_cells().context("write", &dir.join(CELLS))?;
        let files = render_but_cells(run, analysis, revision::of_program(), cells)?;
        for (name, bytes) in &files {
            let path = draft.join(name);
            fs::create_dir_all(path.parent().unwrap_or(draft))
                .and_then(|()| fs::write(&path, bytes))
                .context("write", &dir.join(name))?;
        }
        if let Some(scanner) = on_secret.scanner() {
            // Each text that a figure, a page or a LaTeX file shows is in one of these too.
            let is_data = |name: &&str| name.ends_with(".json") || name.ends_with(".csv");
            let search = |name| {
                File::open(draft.join(name)).and_then(|file| scanner.scan(name, file)).context("read", &dir.join(name))
            };
            let found = files.keys().map(String::as_str).chain([CELLS]).filter(is_data).map(search);
            exposure::refuse(found.collect::<Result<Vec<_>>>()?.concat(), "written")?;
        }
        Ok(files.len() + 1)
    })
}

fn check_replaceable(analysis: &Analysis, dir: &Path) -> Result<()> {
    let refuse =
        |what: &str| Error::new(format!("{} {what}", dir.display())).hint("choose a new or empty folder for --out");
    if !dir.is_dir() {
        return Err(refuse("is not a folder"));
    }
    let found = check::list(dir)?;
    if found.is_empty() {
        return Ok(());
    }
    let sums = check::read(dir, SUMS).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).unwrap_or_default();
    let sums: std::collections::HashSet<_> = sums.lines().collect();
    let is_ours = |(name, regular): &(&String, &bool)| {
        let hash = || File::open(dir.join(name)).and_then(evidence::hash);
        **regular && (*name == SUMS || hash().is_ok_and(|hash| sums.contains(&*format!("{hash}  {name}"))))
    };
    if let Some((name, _)) = found.iter().find(|file| !is_ours(file)) {
        return Err(refuse(&format!("holds {name}, which is not as `audit analyze` left it, and would be lost")));
    }
    let earlier = check::read(dir, MANIFEST).and_then(|bytes| json::parse_file(&bytes).ok()).unwrap_or_default();
    match (earlier["root"] == json::to_value(&analysis.root), earlier["analysis"] == json::to_value(&analysis.analysis))
    {
        (true, true) => Ok(()),
        (true, false) => Err(refuse("holds the results of another analysis of this run")),
        (false, _) => Err(refuse("holds the results of another run")),
    }
}
