//! A scan's flags, and what it has checked.

use super::{
    analysis::numbers::Digits,
    sections, stamps,
    table::{align, flat, row},
    transcript::block,
};
use sealrun_analysis::{
    analysis::{FlaggedScore, ScanSummary},
    scan::{CheckResult, Flag},
};
use sealrun_core::text::count;

/// The first `most` flags with their evidence, then each check's result, and the scores that the flags touch.
pub fn scan(summary: &ScanSummary, most: usize) -> String {
    let report = &summary.report;
    let shown = &report.flags[..report.flags.len().min(most)];
    let cells = shown.chunk_by(|a, b| a.cell == b.cell).map(|flags| {
        let heading = format!("Cell {}: {}\n", flags[0].cell, flat(&flags[0].label));
        std::iter::once(heading).chain(flags.iter().map(flag)).collect::<String>()
    });
    let hidden = report.flags.len() - shown.len();
    let more = (hidden > 0).then(|| format!("… and {}; --all or --json lists them.", count(hidden, "further flag")));
    let checks = report.checks.iter().map(|it| row![it.check, it.status, it.checked, it.flagged]);
    let checks = align(&Vec::from_iter([row!["check", "result", "checked", "flagged"]].into_iter().chain(checks)));
    let gaps: String = report.checks.iter().flat_map(gaps).collect();
    let all = count(report.cells, "cell");
    let conclusion = match report.flagged_cells {
        0 if !report.flags.is_empty() => {
            format!("No flag counts against any of {all}, by version {} of the checks.", report.version)
        }
        0 => format!("No flag in {all}, by version {} of the checks.", report.version),
        flagged => format!(
            "FLAGGED: {flagged} of {all}, of which {} passed, by version {} of the checks.",
            report.flagged_passes, report.version
        ),
    };
    let end = [checks + &gaps, flagged_scores(&summary.scores), format!("{conclusion}\n{}", stamps(&report.stamps))];
    sections(cells.chain(more).chain(end))
}

fn flag(flag: &Flag) -> String {
    let effect = flag.effect.map(|effect| format!(", {effect}")).unwrap_or_default();
    let source = flag.source.map(|run| format!(" (in run {run})")).unwrap_or_default();
    block(&format!("[{}] {}{effect}: {}{source}", flag.seq, flag.check, flag.message), &flag.evidence)
}

fn gaps(result: &CheckResult) -> impl Iterator<Item = String> {
    result
        .not_checked
        .iter()
        .map(|(why, &cells)| format!("Not checked by {}: {}, since {why}.\n", result.check, count(cells, "cell")))
}

/// Each score that has a flagged pass, beside what it is with those counted as failures.
pub fn flagged_scores(scores: &[FlaggedScore]) -> String {
    if scores.is_empty() {
        return String::new();
    }
    let digits = Digits::of(scores.iter().map(|it| it.plain));
    let rows = scores.iter().map(|it| {
        let scored = format!("{} of {}", it.scored, it.cells);
        row![it.score, it.model, it.arm, scored, digits.show(it.plain), it.flagged_passes, digits.maybe(it.strict)]
    });
    let header = row!["score", "model", "arm", "scored", "mean", "flagged passes", "strict"];
    align(&Vec::from_iter([header].into_iter().chain(rows))) + "Strict: with flagged passes counted as failures."
}
