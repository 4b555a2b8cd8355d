//! The tables of an analysis, in no notation yet.

mod agreements;
mod rankings;
mod sheet;

pub use sheet::{Field, Sheet, file_key};

use std::{cmp::Ordering, collections::HashSet};

use indexmap::{IndexMap, IndexSet};

use super::numbers::{self, Digits, NONE, coverage, level, p_value, ratio};
use crate::table::row;
use sealrun_analysis::analysis::{
    Analysis, Contrast, Count, Endings, Gate, Levels, Part, Regression, Selection, Summary,
};
use sealrun_core::{
    json,
    plan::{Hypothesis, Method, Missing},
    text::{self, count},
};
use sheet::{path, scope};

const STRICT_NOTE: &str = " Strict: with flagged passes counted as failures.";

pub fn of(analysis: &Analysis) -> Vec<Sheet> {
    let mut families = IndexMap::<_, Vec<_>>::new();
    analysis.contrasts.iter().for_each(|contrast| families.entry(&contrast.family).or_default().push(contrast));
    families.sort_by_cached_key(|_, members| !members[0].confirmatory);
    let mut sheets = Vec::from_iter(missing(analysis));
    sheets.extend(analysis.summaries.chunk_by(|a, b| a.name == b.name).map(|groups| summary(analysis, groups)));
    sheets.extend(families.values().map(|members| family(analysis, members)));
    sheets.extend(analysis.rankings.iter().map(|ranking| rankings::sheet(analysis, ranking)));
    sheets.extend(agreements::sheets(analysis));
    sheets.extend(analysis.counts.chunk_by(|a, b| a.entry == b.entry).map(counts));
    sheets.extend(analysis.gates.chunk_by(|a, b| a.name == b.name).map(gate));
    sheets.extend(analysis.regressions.iter().map(|fit| regression(analysis, fit)));
    sheets.extend(endings(analysis));
    let mut taken = HashSet::new();
    for sheet in &mut sheets {
        sheet.key = text::unique(&sheet.key, &mut taken);
        sheet.note = sheet.note.trim_end().to_owned();
    }
    sheets
}

fn missing(analysis: &Analysis) -> Option<Sheet> {
    let mut sheet = Sheet::new("missing", "cells", "Missing cells".into());
    for size in &analysis.groups {
        let cells = |part| Selection::new(None, &size.group, part);
        let mut row = sheet.row(path("missing", "cells", &size.group), cells(Part::Planned));
        row.levels(&size.group).number("planned", "planned", size.cells);
        row.of(cells(Part::Missing)).number("missing", "missing", size.missing);
        row.of(cells(Part::Analyzed)).number("analyzed", "analyzed", size.analyzed);
    }
    let rule = if analysis.missing == Missing::AsWorst { "as-worst" } else { "drop-task" };
    sheet.note = format!(
        "Rule: {rule}. Bounds are an estimate's extremes over all planned cells, as the missing ones take any value in their range."
    );
    if analysis.is_bounded() {
        sheet.note = "Each result is given twice: with the values of the missing cells that make it lowest, and with those that make it highest.".into();
    }
    analysis.groups.iter().any(|size| size.missing > 0).then_some(sheet)
}

fn endings(analysis: &Analysis) -> Option<Sheet> {
    let mut sheet = Sheet::new("endings", "cells", "Cells without an answer, and cells that a limit ended".into());
    for found in &analysis.endings {
        let group =
            Levels::from_iter([("model".into(), found.model.clone().into()), ("arm".into(), found.arm.clone().into())]);
        let cells = |filter: Option<&str>| Selection::new(filter.map(String::from).as_ref(), &group, Part::Planned);
        let mut row = sheet.row(path("endings", "cells", &group), cells(None));
        row.levels(&group).number("scored", "scored", found.scored);
        row.of(cells((found.no_answer > 0).then_some("no_answer = 1"))).number(
            "no answer",
            "no answer",
            found.no_answer,
        );
        let at_limit = "status in ('truncated', 'tokens_exhausted', 'context_exhausted', 'time_exhausted')";
        row.of(cells(Some(at_limit))).number("ended by a limit", "at limit", found.at_limit);
    }
    sheet.note = "All of them are in the estimates. A cell may be counted in both columns.".into();
    Endings::any(&analysis.endings).then_some(sheet)
}

fn summary(analysis: &Analysis, groups: &[Summary]) -> Sheet {
    let first = &groups[0];
    let digits = Digits::of_summaries(groups);
    let title = numbers::quantity(analysis.carried_out(), first) + &scope(&first.group, first.filter.as_ref());
    let mut sheet = Sheet::new("summary", &first.name, title);
    let bounded = groups.iter().any(|found| found.bounds.is_some());
    let is_flagged = groups.iter().any(|found| found.strict.is_some_and(|it| it.flagged_passes > 0));
    let warned = groups.iter().any(|found| !found.warnings.is_empty());
    for found in groups {
        let cells = |part| {
            Selection::new(found.filter.as_ref(), &found.group, part)
                .of_columns([&found.endpoint].into_iter().chain(&found.per))
        };
        let mut row = sheet.row(path("summary", &found.name, &found.group), cells(Part::Analyzed));
        row.levels(&found.group).number("tasks", "n", found.n).name("cells", found.cells);
        if found.cluster.is_some() {
            row.number("clusters", "clusters", found.units);
        }
        row.number("estimate", "estimate", digits.show(found.estimate))
            .name("percent", format!("{:.1}", 100.0 * found.estimate));
        row.interval(&coverage(analysis.alpha), "ci", digits, found.ci_low, found.ci_high);
        if found.correction.is_some() {
            row.correction(digits, found.correction.as_ref(), cells(Part::Analyzed));
        }
        if is_flagged {
            row.strict(analysis, digits, found.strict, cells(Part::Analyzed));
        }
        row.warnings(&found.warnings, warned);
        if bounded {
            row.of(cells(Part::Planned)).bounds(digits, found.bounds);
        }
    }
    sheet.note = format!("Interval: {}.", numbers::interval_name(first.interval, first.cluster.as_ref()));
    sheet.note.extend(is_flagged.then_some(STRICT_NOTE));
    sheet
}

fn family(analysis: &Analysis, members: &[&Contrast]) -> Sheet {
    let first = members[0];
    let any = |has: fn(&Contrast) -> bool| members.iter().any(|member| has(member));
    let clustered = any(|found| found.cluster.is_some());
    let shifted = any(|found| found.pseudomedian.is_some());
    let bounded = any(|found| found.bounds.is_some());
    let is_flagged = any(|found| found.strict.is_some_and(|it| it.flagged_passes > 0));
    let is_corrected = any(|found| found.correction.is_some());
    let margins = any(|found| found.margin.is_some());
    let standing = if first.confirmatory { "confirmatory" } else { "not confirmatory" };
    let mut sheet =
        Sheet::new("contrasts", &first.family, format!("Contrasts of the family {} ({standing})", first.family));
    for found in members {
        let cells = |order| Selection::of_contrast(found, false, order);
        let mut row = sheet.row(row!["contrast", found.name], cells(None));
        let digits = Digits::of_contrast(found);
        row.text("contrast", numbers::contrast_label(analysis, found)).number("tasks", "n", found.n);
        if clustered {
            row.number("units", "units", found.units);
        }
        row.number("difference", "estimate", digits.show(found.estimate))
            .name("points", format!("{:.1}", 100.0 * found.estimate));
        row.interval(&coverage(analysis.alpha), "ci", digits, found.ci_low, found.ci_high);
        row.name("left_mean", digits.show(found.left_mean)).name("right_mean", digits.show(found.right_mean));
        if is_corrected {
            row.correction(digits, found.correction.as_ref(), cells(None));
        }
        if shifted {
            let shift = found.pseudomedian;
            row.number("pseudomedian", "pseudomedian", digits.maybe(shift.map(|shift| shift.estimate)));
            row.interval(
                "its interval",
                "pseudomedian_ci",
                digits,
                shift.and_then(|shift| shift.ci_low),
                shift.and_then(|shift| shift.ci_high),
            );
        }
        if bounded {
            row.of(Selection::of_contrast(found, true, None)).bounds(digits, found.bounds);
        }
        row.of(cells(Some(Ordering::Greater))).number("higher", "left_only", found.left_only);
        row.of(cells(Some(Ordering::Less))).number("lower", "right_only", found.right_only).of(cells(None));
        row.number("p", "p", p_value(found.p)).number("adjusted", "p_adjusted", p_value(found.p_adjusted));
        if is_flagged {
            row.strict(analysis, digits, found.strict, cells(None));
            row.number("strict adjusted", "strict_p_adjusted", p_value(found.strict.and_then(|it| it.p_adjusted)));
        }
        row.warnings(&found.warnings, any(|found| !found.warnings.is_empty()));
        row.text("test", numbers::test_name(found.test))
            .text("interval", numbers::interval_name(found.interval, found.cluster.as_ref()));
        if margins {
            let margin = found.margin.unwrap_or_default();
            row.text(
                "hypothesis",
                match found.hypothesis {
                    Hypothesis::Difference => "a difference".into(),
                    Hypothesis::Equivalence => format!("equivalence within {margin}"),
                    Hypothesis::NonInferiority => format!("non-inferiority by {margin}"),
                },
            );
        }
    }
    ["hypothesis", "test", "interval"].into_iter().for_each(|heading| sheet.fold(heading));
    let tests = analysis.carried_out().contrasts.iter().filter(|planned| planned.family == first.family).count();
    sheet.note += &format!("Adjustment: {}, over {}.", numbers::adjust_name(first.adjust), count(tests, "test"));
    if analysis.is_bounded() {
        sheet.note +=
            " The adjusted p-value is that of the less favourable case, and 1 if a difference may have either sign.";
    }
    sheet.note.extend(is_flagged.then_some(STRICT_NOTE));
    let labels: IndexSet<_> = members.iter().filter_map(|found| Some(&found.correction.as_ref()?.by)).collect();
    sheet.note.extend(
        is_corrected
            .then(|| format!(" Corrected by {}; higher and lower count uncorrected scores.", text::list(labels))),
    );
    sheet.note += &numbers::filters(members);
    sheet
}

fn counts(values: &[Count]) -> Sheet {
    let first = &values[0];
    let mut sheet = Sheet::new(
        "counts",
        &first.of,
        format!("Cells for each {}{}", first.of, scope(&first.group, first.filter.as_ref())),
    );
    for found in values {
        let value = if found.value.is_null() { "(missing)".into() } else { level(&found.value) };
        let part = if found.of.eq_ignore_ascii_case("status") { Part::Planned } else { Part::Analyzed };
        let mut cells = Selection::new(found.filter.as_ref(), &found.group, part).of_columns([&found.of]);
        cells.levels.insert(found.of.clone(), found.value.clone());
        let mut row = sheet.row([path("count", &found.of, &found.group), row![value]].concat(), cells);
        row.levels(&found.group).text(&found.of, value);
        row.number("cells", "count", found.count).number("share", "share", format!("{:.3}", found.share));
    }
    sheet
}

fn gate(groups: &[Gate]) -> Sheet {
    let first = &groups[0];
    let mut sheet =
        Sheet::new("gate", &first.name, format!("Gate {}{}", first.name, scope(&first.group, first.filter.as_ref())));
    let all = || groups.iter().flat_map(|group| &group.candidates);
    let digits: Vec<_> =
        (0..first.terms.len()).map(|n| Digits::of(all().filter_map(|found| found.values[n].as_f64()))).collect();
    for (group, (rank, found)) in
        groups.iter().flat_map(|group| group.candidates.iter().enumerate().map(move |found| (group, found)))
    {
        let mut cells = Selection::new(group.filter.as_ref(), &group.group, Part::Analyzed).of_columns(&group.columns);
        match &group.choose[..] {
            [only] => cells.levels.extend([(only.clone(), found.level.clone())]),
            _ => cells.levels.extend(found.level.as_object().cloned().unwrap_or_default()),
        }
        let mut row = sheet.row([path("gate", &group.name, &group.group), row![level(&found.level)]].concat(), cells);
        row.levels(&group.group).text(&group.choose.join(", "), level(&found.level));
        for (n, (term, value)) in
            group.terms.iter().zip(&found.values).enumerate().filter(|(_, (term, _))| !group.choose.contains(term))
        {
            match value.as_f64() {
                Some(number) => row.number(term, term, digits[n].show(number)),
                None if value.is_null() => row.number(term, term, NONE),
                None => row.text(term, level(value)),
            };
        }
        row.text(
            "result",
            match (found.qualifies, rank) {
                (true, 0) => "selected",
                (true, _) => "qualifies",
                (false, _) => "fails",
            },
        );
        row.warnings(&group.warnings, groups.iter().any(|group| !group.warnings.is_empty()));
    }
    sheet.macros.extend(groups.iter().map(|group| {
        ([path("gate", &group.name, &group.group), row!["selected"]].concat(), Field::Text(level(&group.selected)))
    }));
    let require = first.require.as_ref().map(|require| format!("Requires {require}. ")).unwrap_or_default();
    let unfilled: IndexSet<_> = groups
        .iter()
        .filter(|group| group.selected.is_null())
        .map(|group| level(&json::to_value(&group.group)))
        .collect();
    sheet.note = format!("{require}Ranked by {}. Reads {}.", first.order, first.columns.join(", "));
    sheet.note.extend(unfilled.iter().map(|group| {
        if group.is_empty() { " Nothing qualifies.".into() } else { format!(" Nothing qualifies for {group}.") }
    }));
    sheet
}

fn regression(analysis: &Analysis, fit: &Regression) -> Sheet {
    let title =
        format!("Mixed model {}: the odds of {}{}", fit.name, fit.endpoint, scope(&Levels::new(), fit.filter.as_ref()));
    let mut sheet = Sheet::new("regression", &fit.name, title);
    let digits = Digits::of([1.0]);
    for term in &fit.terms {
        let cells = Selection::new(fit.filter.as_ref(), &Levels::new(), Part::Analyzed).of_columns([&fit.endpoint]);
        let mut row = sheet.row(row!["regression", fit.name, term.term], cells);
        let [low, high] = [term.ci_low, term.ci_high].map(ratio);
        row.text("term", &term.term).number("odds ratio", "odds_ratio", ratio(term.odds_ratio));
        row.number(&coverage(analysis.alpha), "ci", format!("[{low}, {high}]"))
            .name("ci_low", low)
            .name("ci_high", high);
        let digits = if term.sd < 0.005 { Digits::of([term.estimate, term.sd]) } else { digits };
        row.number("log odds", "estimate", digits.show(term.estimate)).number("sd", "sd", digits.show(term.sd));
        row.warnings(&fit.warnings, !fit.warnings.is_empty());
    }
    sheet.warnings.extend(fit.warnings.iter().cloned());
    sheet.macros.push((row!["regression", fit.name, "group_sd"], Field::Number(digits.maybe(fit.group_sd))));
    let method = match fit.method {
        Method::Laplace => "Maximum likelihood with Laplace's approximation",
        Method::Variational => "Mean-field variational Bayes, whose intervals are too narrow",
    };
    let against = (!fit.reference.is_empty()).then(|| format!(" Against {}.", level(&json::to_value(&fit.reference))));
    let cells = count(fit.cells, "cell");
    let groups = count(fit.groups, "intercept");
    sheet.note = match &fit.problem {
        Some(problem) => format!("{method}. The fit did not converge: {problem}."),
        None => {
            format!("{method}. {cells}; {groups} by {}, with sd {}.", fit.random_intercept, digits.maybe(fit.group_sd))
                + &against.unwrap_or_default()
        }
    };
    sheet
}
