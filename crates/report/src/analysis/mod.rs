//! An analysis as tables, in each notation.

pub(super) mod csv;
pub(crate) mod figures;
pub(super) mod html;
pub(super) mod latex;
mod macro_names;
pub(super) mod markdown;
pub(crate) mod numbers;
pub(crate) mod sheets;

use super::{
    sections, stamps,
    table::{align, flat},
};
use sealrun_analysis::analysis::{Analysis, OutputCheck, Refusal};
use sealrun_core::text::count;

/// Every table of the results, with the warnings and the stamps that belong to them.
pub fn analysis(analysis: &Analysis) -> String {
    let title = format!("Study `{}`: {}", flat(&analysis.study), extent(analysis));
    let claims = analysis.claims.as_ref().map(|claims| format!("Claims: {}", flat(claims.trim()))).unwrap_or_default();
    let tables = sheets::of(analysis).into_iter().map(|sheet| {
        let warnings: String = sheet.warning_lines().map(|line| format!("\n{}", flat(&line))).collect();
        let rows = sheet.rows.iter().map(|row| row.iter().map(|field| field.text().to_owned()).collect());
        let table = if sheet.rows.is_empty() {
            String::new()
        } else {
            align(&std::iter::once(sheet.header).chain(rows).collect::<Vec<_>>())
        };
        format!("{}\n{table}{}{warnings}", flat(&sheet.title), flat(&sheet.note))
    });
    let warnings: String = analysis.other_warnings().map(|warning| format!("Warning: {}\n", flat(warning))).collect();
    sections([title, claims].into_iter().chain(tables).chain([warnings + &stamps(&analysis.stamps)]))
}

/// How many cells there are, and how they ended.
pub(crate) fn extent(analysis: &Analysis) -> String {
    let statuses: Vec<_> = analysis.statuses.iter().map(|(status, n)| format!("{n} {status}")).collect();
    let mut words = count(analysis.cells, "cell");
    if !statuses.is_empty() {
        words += &format!(" ({})", statuses.join(", "));
    }
    if analysis.failed_attempts > 0 {
        words += &format!(", after {}", count(analysis.failed_attempts, "failed attempt"));
    }
    if !analysis.checks.is_empty() {
        words += &format!("; {} held", count(analysis.checks.len(), "check"));
    }
    words
}

/// What identifies the evidence and the plan.
fn provenance(analysis: &Analysis) -> [(&'static str, String); 4] {
    let Analysis { run, root, plan, analysis: carried_out, .. } = analysis;
    [
        ("Run", run.to_string()),
        ("Evidence root", root.to_string()),
        ("Plan", plan.to_string()),
        ("Analysis", carried_out.to_string()),
    ]
}

/// The stamps in a few words each, for a table's or a figure's foot.
pub(super) fn stamp_labels(analysis: &Analysis) -> String {
    let labels: indexmap::IndexSet<_> = analysis.stamps.iter().map(|stamp| stamp.label()).collect();
    Vec::from_iter(labels).join("; ")
}

/// Every reason why there are no results.
pub fn refusals(refusals: &[Refusal]) -> String {
    let conclusion = format!("REFUSED for {}: there are no results.", count(refusals.len(), "reason"));
    sections(refusals.iter().map(Refusal::to_string).chain([conclusion]))
}

/// Whether a folder's outputs are the true ones.
pub fn output_check(found: &OutputCheck) -> String {
    let mismatches: String =
        found.mismatches.iter().map(|wrong| format!("{}: {}\n", flat(&wrong.file), flat(&wrong.problem))).collect();
    let notes: String = found.notes.iter().map(|note| format!("Note: {}\n", flat(note))).collect();
    let conclusion = match found.mismatches.len() {
        0 => format!("All {} are the true outputs of this evidence.", count(found.files, "file")),
        n => format!("MISMATCH in {}: these are not the true outputs.", count(n, "file")),
    };
    sections([mismatches, notes, conclusion])
}
