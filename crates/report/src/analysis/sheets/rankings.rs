//! A leaderboard's table.

use super::sheet::{Sheet, path, scope};
use crate::analysis::numbers::{self, Digits, NONE, coverage};
use sealrun_analysis::analysis::{Analysis, Levels, Part, Ranking, Selection, Standing};
use sealrun_core::{plan::Better, text};

/// A column that no side has a value for is left out.
pub fn sheet(analysis: &Analysis, ranking: &Ranking) -> Sheet {
    let score = numbers::label(analysis.carried_out(), &ranking.score);
    let direction = if ranking.better == Better::Lower { ", where lower is better" } else { "" };
    let extent = text::count(ranking.n, "task");
    let title = format!("Ranking by {score} on {extent}{direction}{}", scope(&Levels::new(), ranking.filter.as_ref()));
    let mut sheet = Sheet::new("ranking", &ranking.name, title);
    let all = &ranking.standings;
    let digits = Digits::of_standings(all);
    let costs = Digits::of(all.iter().filter_map(|it| it.cost));
    let has = |known: fn(&Standing) -> bool| all.iter().any(known);
    let [is_priced, is_counted, is_scanned] =
        [has(|it| it.cost.is_some()), has(|it| it.tokens.is_some()), has(|it| it.flagged_passes.is_some())];
    for side in all {
        let cells = Selection::new(ranking.filter.as_ref(), &side.group, Part::Analyzed);
        let mut row =
            sheet.row(path("ranking", &ranking.name, &side.group), cells.clone().of_columns([&ranking.score]));
        row.number("rank", "rank", side.rank).levels(&side.group);
        row.number("estimate", "estimate", digits.show(side.estimate));
        row.name("percent", format!("{:.1}", 100.0 * side.estimate));
        row.interval(&coverage(analysis.alpha), "ci", digits, side.ci_low, side.ci_high);
        row.number("best rank", "best_rank", side.best_rank).number("worst rank", "worst_rank", side.worst_rank);
        if is_priced {
            row.of(cells.clone().of_columns(&ranking.cost_column)).number("$ a cell", "cost", costs.maybe(side.cost));
        }
        if is_counted {
            row.of(cells.clone().of_columns(&["input_tokens".into(), "output_tokens".into()]));
            row.number("tokens a cell", "tokens", side.tokens.map_or(NONE.into(), |tokens| format!("{tokens:.0}")));
        }
        if is_scanned {
            row.of(cells.flagged(analysis));
            row.number(
                "flagged passes",
                "flagged_passes",
                side.flagged_passes.map_or(NONE.into(), |it| it.to_string()),
            );
        }
    }
    sheet.note = numbers::ranking_method(ranking, analysis.alpha);
    sheet.warnings.extend(ranking.warnings.iter().cloned());
    sheet
}
