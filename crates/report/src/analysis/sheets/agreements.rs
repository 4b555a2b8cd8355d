//! The tables of a judge's agreement with raters.

use super::sheet::{Row, Sheet, path};
use crate::analysis::numbers::{Digits, coverage, level};
use sealrun_analysis::analysis::{Agreement, Analysis, Part, Selection, Shift};
use sealrun_core::json;

/// For each score and its labels the measures, and the confusion matrices if the values are categories.
pub fn sheets(analysis: &Analysis) -> impl Iterator<Item = Sheet> {
    let pairs = analysis.agreements.chunk_by(|a, b| (&a.score, &a.labels) == (&b.score, &b.labels));
    pairs.flat_map(|groups| [Some(measures(analysis, groups)), confusion(groups)]).flatten()
}

fn name(found: &Agreement) -> String {
    format!("{}-{}", found.score, found.labels)
}

fn cells(found: &Agreement) -> Selection {
    Selection::new(None, &found.group, Part::Analyzed).of_columns([&found.score]).labelled(&found.labels)
}

/// The first group is all cells together, and has no level of its own.
fn add_levels(row: &mut Row, groups: &[Agreement], found: &Agreement) {
    for factor in groups.last().into_iter().flat_map(|last| last.group.keys()) {
        row.text(factor, found.group.get(factor).map_or("(all)".into(), level));
    }
}

fn measures(analysis: &Analysis, groups: &[Agreement]) -> Sheet {
    let first = &groups[0];
    let mut sheet =
        Sheet::new("agreement", &name(first), format!("Agreement of {} with {}", first.score, first.labels));
    let has_raters = groups.iter().any(|it| it.among_raters.is_some());
    let digits = Digits::of([1.0]);
    let biases =
        Digits::of(groups.iter().flat_map(|it| [Some(it.bias.estimate), it.bias.ci_low, it.bias.ci_high]).flatten());
    for found in groups {
        let mut row = sheet.row(path("agreement", &name(found), &found.group), cells(found));
        add_levels(&mut row, groups, found);
        row.number("cells", "cells", found.cells).name("ratings", found.ratings);
        let mut add = |heading: &str, key: &str, digits: Digits, shift: Option<Shift>| {
            let [low, high] = shift.map_or([None; 2], |it| [it.ci_low, it.ci_high]);
            row.number(heading, key, digits.maybe(shift.map(|it| it.estimate)));
            row.interval(&format!("{key} interval"), &format!("{key}_ci"), digits, low, high);
        };
        add("bias", "bias", biases, Some(found.bias));
        if !first.confusion.is_empty() {
            add("kappa", "kappa", digits, found.kappa);
        }
        add("alpha", "alpha", digits, found.alpha);
        if has_raters {
            add("among raters", "raters", digits, found.among_raters);
        }
    }
    let kappa = if first.confusion.is_empty() { "" } else { " Kappa: Cohen's." };
    sheet.note = format!(
        "Bias: {} minus {}.{kappa} Alpha: Krippendorff's, with the interval metric. Each has its {}.",
        first.score,
        first.labels,
        coverage(analysis.alpha),
    );
    sheet
}

fn confusion(groups: &[Agreement]) -> Option<Sheet> {
    let first = Some(&groups[0]).filter(|first| !first.confusion.is_empty())?;
    let mut sheet =
        Sheet::new("confusion", &name(first), format!("Labels in {} for each {}", first.labels, first.score));
    let word = |value: f64| json::plain(&json::number(value));
    for found in groups {
        for entries in found.confusion.chunk_by(|a, b| a.judged == b.judged) {
            let judged = entries[0].judged;
            let mut own = cells(found);
            own.levels.insert(found.score.clone(), json::number(judged));
            let mut row =
                sheet.row([path("confusion", &name(found), &found.group), vec![word(judged)]].concat(), own.clone());
            add_levels(&mut row, groups, found);
            row.text(&found.score, word(judged));
            for entry in entries {
                let mut exact = own.clone();
                // With several raters, a cell's value is their mean, and not one rater's label.
                exact
                    .levels
                    .extend((first.ratings == first.cells).then(|| (found.labels.clone(), json::number(entry.label))));
                row.of(exact).number(&format!("label {}", word(entry.label)), &word(entry.label), entry.count);
            }
        }
    }
    sheet.note.extend((first.ratings > first.cells).then_some("Each rater's label counts by itself."));
    Some(sheet)
}
