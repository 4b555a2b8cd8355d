//! The tasks needed, or the smallest difference.

use super::{
    analysis::numbers::{NONE, coverage, test_name},
    sections,
    table::{align, flat, row},
};
use sealrun_analysis::analysis::{LabelNeed, PowerReport};
use sealrun_stats::significant;

/// One row for each size, and why any is lacking.
pub fn power(report: &PowerReport) -> String {
    if !report.labels.is_empty() {
        return labels(&report.labels);
    }
    let piloted = report.sizes.iter().any(|size| size.contrast.is_some());
    let rows = report.sizes.iter().map(|size| {
        let tasks = size.tasks.map_or(NONE.into(), |n| {
            size.cluster.as_ref().map_or(n.to_string(), |cluster| format!("{n} of {cluster}"))
        });
        let effect = size.effect.map_or(NONE.into(), |effect| significant(effect, 3).to_string());
        row![
            size.contrast.as_deref().unwrap_or_default(),
            tasks,
            effect,
            test_name(size.test),
            significant(size.alpha, 3),
            size.assumption
        ]
    });
    let table = std::iter::once(row!["contrast", "tasks", "difference", "test", "alpha", "assuming"]).chain(rows);
    let problem = |size: &sealrun_analysis::analysis::Size| {
        Some(format!("{}: {}\n", flat(size.contrast.as_deref().unwrap_or("No answer")), size.problem.as_ref()?))
    };
    sections([
        format!("For a power of {}, in a two-sided test:", report.power),
        align(&table.map(|row| row[usize::from(!piloted)..].to_vec()).collect::<Vec<_>>()),
        report.sizes.iter().filter_map(problem).collect(),
        if piloted { "A small pilot tells the spread only roughly, so leave some room." } else { "" }.into(),
    ])
}

fn labels(needs: &[LabelNeed]) -> String {
    let first = &needs[0];
    let whole = |count: Option<u64>| count.map_or(NONE.into(), |count| count.to_string());
    let rows = needs.iter().map(|it| {
        row![it.result.as_deref().unwrap_or_default(), whole(it.sample), whole(it.labels), it.cells, it.assumption]
    });
    let table = std::iter::once(row!["result", "sample", "labels", "of cells", "assuming"]).chain(rows);
    let is_piloted = first.result.is_some();
    let lacking = needs.iter().any(|it| it.labels.is_none());
    sections([
        format!("For a corrected {} of about ±{}:", coverage(first.alpha), first.within),
        align(&table.map(|row| row[if is_piloted { 0 } else { 2 }..].to_vec()).collect::<Vec<_>>()),
        if lacking {
            "Where there is no number, the labels had no spread, or labelling every cell is not enough."
        } else {
            ""
        }
        .into(),
        if is_piloted {
            "The plan's `cells` must be the largest sample. A small pilot tells it only roughly."
        } else {
            ""
        }
        .into(),
    ])
}
