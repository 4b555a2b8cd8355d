//! A ranking as a table.

use super::{
    analysis::numbers::{Digits, coverage, ranking_method, ranks},
    table::{align, flat, row},
};
use sealrun_analysis::analysis::{Ranking, Standing};
use sealrun_core::{
    plan::Better,
    text::{self, count},
};

/// A column that no side has a value for is left out.
pub fn ranking(ranking: &Ranking, alpha: f64) -> String {
    let all = &ranking.standings;
    let digits = Digits::of_standings(all);
    let costs = Digits::of(all.iter().filter_map(|it| it.cost));
    let whole = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.0}"));
    let of_standing = |it: &Standing| {
        let ends = digits.interval(it.ci_low, it.ci_high);
        let flagged = whole(it.flagged_passes.map(|passes| passes as f64));
        row![
            it.rank,
            it.side,
            digits.show(it.estimate),
            ends,
            ranks(it),
            costs.maybe(it.cost),
            whole(it.tokens),
            flagged
        ]
    };
    let header = row![
        "rank",
        "side",
        ranking.score,
        coverage(alpha),
        "possible ranks",
        "$ a cell",
        "tokens a cell",
        "flagged passes"
    ];
    let mut rows = Vec::from_iter([header].into_iter().chain(all.iter().map(of_standing)));
    let has = |known: fn(&Standing) -> bool| all.iter().any(known);
    let optional = [has(|it| it.cost.is_some()), has(|it| it.tokens.is_some()), has(|it| it.flagged_passes.is_some())];
    for row in &mut rows {
        let mut is_shown = [true; 5].into_iter().chain(optional);
        row.retain(|_| is_shown.next() == Some(true));
    }
    flat(&title(ranking)) + "\n" + &align(&rows) + &remarks(ranking, alpha)
}

fn title(ranking: &Ranking) -> String {
    let benchmark = ranking.benchmark.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
    let direction = if ranking.better == Better::Lower { ", where lower is better" } else { "" };
    format!("`{}` on {}{benchmark}{direction}", ranking.score, count(ranking.n, "task"))
}

fn remarks(ranking: &Ranking, alpha: f64) -> String {
    let listed =
        |words: &str, items: &[String]| (!items.is_empty()).then(|| format!("{words}: {}.", text::list(items)));
    let lines = [ranking_method(ranking, alpha)]
        .into_iter()
        .chain(listed("Unpaired or failed", &ranking.missing))
        .chain(listed("Also differs, and may be the cause", &ranking.confounds))
        .chain(ranking.warnings.iter().map(|warning| format!("Warning: {warning}")));
    lines.map(|line| flat(&line) + "\n").collect()
}
