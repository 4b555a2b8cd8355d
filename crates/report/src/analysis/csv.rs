//! The results as CSV, with every digit.

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::Value;

use super::stamp_labels;
use crate::cells::write_csv;
use sealrun_analysis::analysis::{Analysis, Row};
use sealrun_core::json::{self, Object};

/// Each table that has a row, by its name. The last column of each is `_stamps`.
pub fn tables(analysis: &Analysis) -> Vec<(&'static str, Vec<u8>)> {
    let stamps = Value::from(stamp_labels(analysis));
    let write = |columns: Vec<String>, rows: &mut dyn Iterator<Item = Vec<Value>>| {
        let mut out = Vec::new();
        let columns = [columns, vec!["_stamps".into()]].concat();
        write_csv(&columns, rows.map(|row| Ok([row, vec![stamps.clone()]].concat())), &mut out)
            .expect("memory takes any row");
        out
    };
    let results = [
        ("groups", flatten(&analysis.groups, "")),
        ("summaries", flatten(&analysis.summaries, "")),
        ("contrasts", flatten(&analysis.contrasts, "")),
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
    tables.chain([("cells", write(analysis.columns(), &mut analysis.rows().map(Row::into_values)))]).collect()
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
            Value::Null if !["ci_low", "ci_high", "p", "p_adjusted", "selected"].contains(&name.as_str()) => {}
            value => drop(row.insert(name, value)),
        }
    }
}
