//! The results as CSV, with every digit.

use std::io;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};

use super::stamp_labels;
use crate::cells::write_csv;
use sealrun_analysis::analysis::{Agreement, Analysis, Ranking, Row};
use sealrun_core::json::{self, Object};

/// Writes a table with the analysis's stamps in a last column, `_stamps`.
fn write_stamped(
    analysis: &Analysis,
    columns: Vec<String>,
    rows: impl Iterator<Item = Vec<Value>>,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    let stamps = Value::from(stamp_labels(analysis));
    let columns = [columns, vec!["_stamps".into()]].concat();
    write_csv(&columns, rows.map(|row| Ok([row, vec![stamps.clone()]].concat())), out)
}

/// Writes the cells that the analysis has read.
pub fn write_cell_table(analysis: &Analysis, out: &mut dyn io::Write) -> io::Result<()> {
    write_stamped(analysis, analysis.columns(), analysis.rows().map(Row::into_values), out)
}

/// Each table of results that has a row, by its name.
pub fn tables(analysis: &Analysis) -> Vec<(&'static str, Vec<u8>)> {
    let write = |columns: Vec<String>, rows: &mut dyn Iterator<Item = Vec<Value>>| {
        let mut out = Vec::new();
        write_stamped(analysis, columns, rows, &mut out).expect("memory takes any row");
        out
    };
    let results = [
        ("groups", flatten(&analysis.groups, "")),
        ("summaries", flatten(&analysis.summaries, "")),
        ("contrasts", flatten(&analysis.contrasts, "")),
        ("rankings", without(flatten(&analysis.rankings, "standings"), "by_budget")),
        ("budgets", budgets(&analysis.rankings)),
        ("agreements", without(flatten(&analysis.agreements, ""), "confusion")),
        ("confusions", confusions(&analysis.agreements)),
        ("counts", flatten(&analysis.counts, "")),
        ("gates", flatten(&analysis.gates, "candidates")),
        ("regressions", flatten(&analysis.regressions, "terms")),
        ("endings", flatten(&analysis.endings, "")),
        ("curves", flatten(&analysis.curves, "points")),
    ];
    let tables = results.into_iter().filter(|(_, rows)| !rows.is_empty()).map(|(name, rows)| {
        let columns: IndexSet<_> = rows.iter().flat_map(Object::keys).cloned().collect();
        let in_order =
            |mut row: Object| columns.iter().map(|column| row.swap_remove(column).unwrap_or_default()).collect();
        (name, write(columns.iter().cloned().collect(), &mut rows.into_iter().map(in_order)))
    });
    tables.collect()
}

fn without(mut rows: Vec<Object>, column: &str) -> Vec<Object> {
    rows.iter_mut().for_each(|row| drop(row.shift_remove(column)));
    rows
}

fn budgets(rankings: &[Ranking]) -> Vec<Object> {
    let sides = rankings.iter().flat_map(|ranking| ranking.standings.iter().map(move |side| (ranking, side)));
    let curves = sides.filter(|(_, side)| !side.by_budget.is_empty());
    let curves =
        curves.map(|(ranking, side)| json!({"name": ranking.name, "group": side.group, "points": side.by_budget}));
    flatten(&Vec::from_iter(curves), "points")
}

fn confusions(agreements: &[Agreement]) -> Vec<Object> {
    let matrices = agreements.iter().filter(|it| !it.confusion.is_empty());
    let matrices =
        matrices.map(|it| json!({"score": it.score, "labels": it.labels, "group": it.group, "entries": it.confusion}));
    flatten(&Vec::from_iter(matrices), "entries")
}

/// One flat row for each result or, if it has a list named `each`, for each entry of that.
fn flatten(results: &[impl Serialize], each: &str) -> Vec<Object> {
    let mut rows = Vec::new();
    for mut result in results.iter().map(json::to_value) {
        let parts = result.as_object_mut().and_then(|fields| fields.shift_remove(each));
        let mut shared = Object::new();
        add(&mut shared, result);
        match parts {
            Some(Value::Array(parts)) if !parts.is_empty() => rows.extend(parts.into_iter().map(|part| {
                let mut row = shared.clone();
                add(&mut row, part);
                row
            })),
            _ => rows.push(shared),
        }
    }
    rows
}

/// `group.model` becomes `group_model`. What is null is left out, so that a column which never has a value is too.
fn add(row: &mut Object, fields: Value) {
    let Value::Object(fields) = fields else { return };
    for (name, value) in fields {
        match value {
            Value::Object(inner) => {
                row.extend(inner.into_iter().map(|(part, value)| (format!("{name}_{part}"), value)))
            }
            Value::Array(warnings) if name == "warnings" => {
                row.insert(name, warnings.iter().map(json::plain).collect::<Vec<_>>().join("; ").into());
            }
            Value::Array(items) if items.is_empty() && ["missing", "confounds"].contains(&name.as_str()) => {}
            Value::Null if !["ci_low", "ci_high", "p", "p_adjusted", "selected"].contains(&name.as_str()) => {}
            value => drop(row.insert(name, value)),
        }
    }
}
