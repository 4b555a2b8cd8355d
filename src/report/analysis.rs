//! An analysis as tables.

use super::{
    sections, stamps,
    table::{align, flat, row},
};
use crate::{
    analysis::{Analysis, Refusal, Summary},
    json,
    text::count,
};

/// The summaries and the contrasts, with the stamps that belong to them.
pub fn analysis(analysis: &Analysis) -> String {
    let statuses: Vec<_> = analysis.statuses.iter().map(|(status, n)| format!("{n} {status}")).collect();
    let mut title =
        format!("Study `{}`: {} ({})", flat(&analysis.study), count(analysis.cells, "cell"), statuses.join(", "));
    if analysis.failed_attempts > 0 {
        title += &format!(", after {}", count(analysis.failed_attempts, "failed attempt"));
    }
    let claims = analysis.claims.as_ref().map(|claims| format!("Claims: {}", flat(claims.trim()))).unwrap_or_default();
    let coverage = format!("{}% interval", ((1.0 - analysis.alpha) * 1e6).round() / 1e4);
    let alike = |a: &Summary, b: &Summary| a.filter == b.filter && a.group.keys().eq(b.group.keys());
    let summaries = analysis.summaries.chunk_by(alike).map(|groups| {
        let header = [
            row!["endpoint"],
            groups[0].group.keys().cloned().collect(),
            row!["tasks", "estimate", coverage, "method"],
        ]
        .concat();
        let rows = groups.iter().map(|summary| {
            let numbers = row![
                summary.n,
                format!("{:.3}", summary.estimate),
                interval(summary.ci_low, summary.ci_high),
                word(&summary.interval)
            ];
            [row![summary.endpoint], summary.group.values().map(json::plain).collect(), numbers].concat()
        });
        let filter = groups[0].filter.as_ref().map(|filter| format!("Where {}:\n", flat(filter))).unwrap_or_default();
        filter + &align(&std::iter::once(header).chain(rows).collect::<Vec<_>>())
    });
    let mut contrasts =
        vec![row!["contrast", "tasks", "difference", coverage, "won:lost", "test", "p", "adjusted", "family"]];
    contrasts.extend(analysis.contrasts.iter().map(|contrast| {
        row![
            contrast.name,
            contrast.n,
            format!("{:+.3}", contrast.estimate),
            interval(contrast.ci_low, contrast.ci_high),
            format!("{}:{}", contrast.left_only, contrast.right_only),
            word(&contrast.test),
            p_value(contrast.p),
            p_value(contrast.p_adjusted),
            format!("{}{}", contrast.family, if contrast.confirmatory { " (confirmatory)" } else { "" }),
        ]
    }));
    let contrasts = if analysis.contrasts.is_empty() { String::new() } else { align(&contrasts) };
    let warnings: String = analysis.warnings.iter().map(|warning| format!("Warning: {}\n", flat(warning))).collect();
    sections([title, claims].into_iter().chain(summaries).chain([contrasts, warnings + &stamps(&analysis.stamps)]))
}

/// Every reason why there are no results.
pub fn refusals(refusals: &[Refusal]) -> String {
    sections(
        refusals
            .iter()
            .map(Refusal::to_string)
            .chain([format!("REFUSED for {}: there are no results.", count(refusals.len(), "reason"))]),
    )
}

fn word(method: &impl serde::Serialize) -> String {
    json::plain(&json::to_value(method))
}

fn interval(low: Option<f64>, high: Option<f64>) -> String {
    low.zip(high).map_or("-".into(), |(low, high)| format!("[{low:.3}, {high:.3}]"))
}

fn p_value(p: Option<f64>) -> String {
    p.map_or("-".into(), |p| if p < 0.001 { format!("{p:.1e}") } else { format!("{p:.4}") })
}
