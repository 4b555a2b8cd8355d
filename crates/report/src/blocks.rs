//! Each block's arms against its baseline.

use super::table::{align, row};
use sealrun_core::verify::{CellResult, VerifiedRun};

/// One row for each treatment's cell that has ended, with its differences from the baseline's cell.
/// Empty if there is none. Past `limit` rows, only their number is given.
pub fn blocks(run: &VerifiedRun, limit: usize) -> String {
    let cells: Vec<_> = run.cells().collect();
    let scores = run.plan().score_names();
    let pairs = run.plan().pairs().into_iter().map(|(baseline, arm)| (cells[baseline], cells[arm]));
    let pairs: Vec<_> = pairs.filter(|(_, arm)| arm.status().is_some()).collect();
    let measures =
        if run.plan().setups[0].program.is_some() { &["seconds"][..] } else { &["output_tokens", "tool_calls"] };
    let value = |cell: &CellResult, name: &str| {
        let totals = cell.episode().filter(|_| cell.is_scored())?.totals();
        match name {
            "output_tokens" => Some(totals.usage.output_tokens as f64),
            "tool_calls" => Some(totals.tool_calls as f64),
            "seconds" => Some(totals.elapsed_ms as f64 / 1e3),
            score => cell.score(score),
        }
    };
    let names = || scores.iter().chain(measures);
    let header =
        [row!["against the baseline"], names().map(|&name| name.into()).collect(), row!["status", "baseline's status"]]
            .concat();
    let rows = pairs.iter().take(limit).map(|(baseline, arm)| {
        let differences = names().map(|name| match value(arm, name).zip(value(baseline, name)) {
            Some((arm, baseline)) if arm == baseline => "0".into(),
            Some((arm, baseline)) => format!("{:+}", ((arm - baseline) * 1e4).round() / 1e4),
            None => "-".into(),
        });
        [row![arm.cell.label()], differences.collect(), row![arm.status_word(), baseline.status_word()]].concat()
    });
    match pairs.len().checked_sub(limit) {
        _ if pairs.is_empty() => String::new(),
        more => {
            let more = more.filter(|&more| more > 0).map(|more| format!("… and {more} more; --blocks lists them all."));
            align(&std::iter::once(header).chain(rows).collect::<Vec<_>>()) + &more.unwrap_or_default()
        }
    }
}
