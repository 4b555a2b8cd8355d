//! The folder of an analysis's outputs. The same evidence always gives the same bytes.
//!
//! ```text
//! analysis.json  manifest.json  report.md  report.html  SHA256SUMS
//! tables/*.csv   latex/*.tex    figures/*.{svg,pdf,png}
//! ```

mod manifest;

pub use super::analysis::csv::write_cell_table;
pub use manifest::Manifest;

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{
    StudyDesign,
    analysis::{csv, html, latex, markdown, sheets},
};
use crate::analysis::figures;
use sealrun_analysis::{analysis::Analysis, compare::Comparison};
use sealrun_core::{Result, event::Revision, journal::Digest, json, verify::VerifiedRun};

const ANALYSIS: &str = "analysis.json";
pub const MANIFEST: &str = "manifest.json";
pub const CELLS: &str = "tables/cells.csv";
pub const SUMS: &str = "SHA256SUMS";

/// Each file's bytes, by its path in the folder.
pub type Files = BTreeMap<String, Vec<u8>>;

/// Every output of an analysis. `analyzer` is the code that they name as their maker.
pub fn render(run: &VerifiedRun, analysis: &Analysis, analyzer: Revision) -> Result<Files> {
    let mut cells = Vec::new();
    write_cell_table(analysis, &mut cells).expect("memory takes any row");
    let mut files = render_but_cells(run, analysis, analyzer, Digest::of(&cells))?;
    files.insert(CELLS.into(), cells);
    Ok(files)
}

/// The same without the table of cells, which may be too large to keep in memory. `cells` is that file's hash.
pub fn render_but_cells(run: &VerifiedRun, analysis: &Analysis, analyzer: Revision, cells: Digest) -> Result<Files> {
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
    let (mut files, drawn) = rayon::join(texts, || figure_files(&figures));
    files.extend(drawn?.into_iter().map(|(name, bytes)| (format!("figures/{name}"), bytes)));
    let hashes: BTreeMap<_, _> =
        files.iter().map(|(name, bytes)| (&**name, Digest::of(bytes))).chain([(CELLS, cells)]).collect();
    let sums: String = hashes.iter().map(|(name, hash)| format!("{hash}  {name}\n")).collect();
    files.insert(SUMS.into(), sums.into());
    Ok(files)
}

/// The figures of a comparison's rankings.
pub fn comparison_figures(comparison: &Comparison) -> Result<Files> {
    figure_files(&figures::of_comparison(comparison).0)
}

/// Each figure as SVG, PDF and PNG.
fn figure_files(figures: &[figures::Figure]) -> Result<Files> {
    let converted: Vec<_> = figures.par_iter().map(figures::Figure::convert).collect::<Result<_>>()?;
    let mut files = Files::new();
    for (figure, (pdf, png)) in figures.iter().zip(converted) {
        let forms = [("svg", figure.svg.clone().into()), ("pdf", pdf), ("png", png)];
        files.extend(forms.map(|(ending, bytes)| (format!("{}.{ending}", figure.key), bytes)));
    }
    Ok(files)
}
