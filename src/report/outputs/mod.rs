//! The folder of an analysis's outputs. The same evidence always gives the same bytes.
//!
//! ```text
//! analysis.json  manifest.json  report.md  report.html  SHA256SUMS
//! tables/*.csv   latex/*.tex    figures/*.{svg,pdf,png}
//! ```

mod check;
mod manifest;

pub use check::check_outputs;
pub use manifest::Manifest;

use std::{collections::BTreeMap, fs, path::Path};

use rayon::prelude::*;

use super::{
    StudyDesign,
    analysis::{csv, html, latex, markdown, sheets},
    figures,
};
use crate::{
    Error, Result,
    analysis::Analysis,
    error::IoContext,
    event::Revision,
    journal::{
        Digest,
        disk::{self, RunDir},
        evidence,
    },
    json,
    verify::VerifiedRun,
};

const ANALYSIS: &str = "analysis.json";
const MANIFEST: &str = "manifest.json";
const SUMS: &str = "SHA256SUMS";

/// Each file's bytes, by its path in the folder.
type Files = BTreeMap<String, Vec<u8>>;

fn render(run: &VerifiedRun, analysis: &Analysis, analyzer: Revision) -> Result<Files> {
    let (figures, cut) = figures::of(analysis);
    let sheets = sheets::of(analysis);
    let warned = cut.map(|warning| {
        let mut warned = analysis.clone();
        warned.warnings.push(warning);
        warned
    });
    let shown = warned.as_ref().unwrap_or(analysis);
    let titles: Vec<_> = figures.iter().map(|figure| (&*figure.key, &*figure.title)).collect();
    let manifest = Manifest::new(run, analysis, analyzer, StudyDesign::of(run, analysis)?);
    let texts = || {
        let mut files = Files::from([
            (ANALYSIS.into(), format!("{:#}\n", json::to_value(analysis)).into()),
            (MANIFEST.into(), format!("{:#}\n", json::to_value(&manifest)).into()),
            ("report.md".into(), markdown::report(shown, &sheets, &titles).into()),
            ("report.html".into(), html::report(shown, &sheets, &figures, manifest.design.as_ref()).into()),
            ("latex/numbers.tex".into(), latex::macros(analysis, &sheets).into()),
            ("latex/report.tex".into(), latex::document(shown, &sheets, &titles).into()),
        ]);
        files.extend(
            sheets.iter().map(|sheet| (format!("latex/{}.tex", sheet.key), latex::table(analysis, sheet).into())),
        );
        files.extend(csv::tables(analysis).into_iter().map(|(name, bytes)| (format!("tables/{name}.csv"), bytes)));
        files
    };
    let (mut files, converted) =
        rayon::join(texts, || figures.par_iter().map(figures::Figure::convert).collect::<Result<Vec<_>>>());
    for (figure, (pdf, png)) in figures.iter().zip(converted?) {
        let forms = [("svg", figure.svg.clone().into()), ("pdf", pdf), ("png", png)];
        files.extend(forms.map(|(ending, bytes)| (format!("figures/{}.{ending}", figure.key), bytes)));
    }
    let sums: String = files.iter().map(|(name, bytes)| format!("{}  {name}\n", Digest::of(bytes))).collect();
    files.insert(SUMS.into(), sums.into());
    Ok(files)
}

/// Writes every output into `dir`, all together or not at all, and returns how many files that is.
///
/// It never writes inside a run, and replaces only the untouched outputs of the same analysis of the same evidence.
pub fn save_outputs(run: &VerifiedRun, analysis: &Analysis, dir: impl AsRef<Path>) -> Result<usize> {
    let dir = dir.as_ref();
    RunDir::check_outside_runs(dir)?;
    if dir.symlink_metadata().is_ok() {
        check_replaceable(analysis, dir)?;
    }
    let files = render(run, analysis, Revision::of_program())?;
    disk::publish(dir, |draft| {
        files.iter().try_for_each(|(name, bytes)| {
            let path = draft.join(name);
            fs::create_dir_all(path.parent().unwrap_or(draft))
                .and_then(|()| fs::write(&path, bytes))
                .context("write", &dir.join(name))
        })
    })?;
    Ok(files.len())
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
        let hash = || fs::File::open(dir.join(name)).and_then(evidence::hash);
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
