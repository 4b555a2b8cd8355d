//! What a plan reads: its settings, its derived columns, and every column whose gaps make a cell missing.

use std::collections::{BTreeMap, HashSet};

use super::{
    Refusal, RefusalCode,
    frame::{Frame, Gap, Role, as_number},
    refusal::{Refusals, invalid},
    regression,
    sql::{self, Expression},
};
use sealrun_core::plan::AnalysisPlan;
use sealrun_stats as stats;

const MAX_ENTRIES: usize = 10_000;

/// Refuses the settings that make no sense whatever the cells.
pub fn settings(plan: &AnalysisPlan, refusals: &mut Refusals) {
    let mut require = |holds: bool, key: &[&str], message: &str, hint: &str| {
        if !holds {
            refusals.push(key.iter().rev().fold(invalid(message, hint), |refusal, step| refusal.at(step)));
        }
    };
    let hint = "give a level between 0 and 1, such as 0.05 for 5%";
    require(stats::is_level(plan.alpha), &["alpha"], &format!("`alpha` is {}", plan.alpha), hint);
    let samples = (100..=1_000_000).contains(&plan.bootstrap.samples);
    require(samples, &["bootstrap", "samples"], "`samples` must be from 100 to 1,000,000", "10000 is the default");
    let entries = plan.statistics() + plan.checks.len() + plan.endpoints.len();
    require(entries <= MAX_ENTRIES, &[], "the plan has more than 10,000 entries", "ask for less");
    for reason in [&plan.waive.code, &plan.waive.model].into_iter().flatten() {
        require(
            (1..=2000).contains(&reason.trim().len()),
            &["waive"],
            "a waiver needs a reason of at most 2,000 bytes",
            "say why in a sentence",
        );
    }
    for (name, [low, high]) in plan.endpoints.iter().filter_map(|(name, endpoint)| Some((name, endpoint.range?))) {
        require(
            low < high,
            &["endpoints", name, "range"],
            &format!("the range of `{name}` is empty"),
            "give the least value first",
        );
    }
    let lists: [(_, Vec<_>); 4] = [
        ("summaries", plan.summaries.iter().map(|entry| entry.name.as_ref()).collect()),
        ("contrasts", plan.contrasts.iter().map(|entry| Some(&entry.name)).collect()),
        ("gates", plan.gates.iter().map(|entry| Some(&entry.name)).collect()),
        ("regressions", plan.regressions.iter().map(|entry| Some(&entry.name)).collect()),
    ];
    for (list, names) in lists {
        let mut seen = HashSet::new();
        for (n, name) in names.into_iter().enumerate().filter_map(|(n, name)| Some((n, name?))) {
            require(
                seen.insert(name),
                &[list, &n.to_string()],
                &format!("two {list} are named `{name}`"),
                "give each its own `name`",
            );
        }
    }
}

/// Adds the derived columns. Each may read those before it.
pub fn derive(frame: &mut Frame, plan: &AnalysisPlan, refusals: &mut Refusals) {
    for (name, endpoint) in plan.endpoints.iter().take(MAX_ENTRIES) {
        let derived = match (&endpoint.sql, frame.index(name)) {
            (None, found) => found.map(|_| None),
            (Some(_), Ok(_)) => {
                Err(invalid(format!("the cell table has a column `{name}` already"), "choose another name"))
            }
            (Some(sql), Err(_)) => Expression::of_cell(frame, sql).and_then(|expression| {
                let mut column = expression.values(frame, name, 0..frame.len())?;
                if expression.is_unknown(frame) {
                    column.unknown = true;
                    column.levels = [serde_json::Value::Null].into();
                    column.codes.fill(0);
                }
                Ok(Some(column))
            }),
        };
        match derived {
            Ok(column) => frame.columns.extend(column),
            Err(refusal) => refusals.push(refusal.at(name).at("endpoints")),
        }
    }
}

/// Every name that the plan takes for a column.
pub fn names(plan: &AnalysisPlan) -> Vec<String> {
    let mut names = Vec::<&String>::new();
    let mut texts = Vec::<&String>::new();
    names.extend(plan.endpoints.keys().chain(&plan.cluster));
    texts.extend(plan.endpoints.values().flat_map(|entry| &entry.sql));
    for entry in &plan.checks {
        names.extend(&entry.by);
        texts.extend(entry.filter.iter().chain([&entry.require]));
    }
    for entry in &plan.summaries {
        names.extend(entry.by.iter().chain([&entry.endpoint]).chain(&entry.per).chain(&entry.cluster));
        texts.extend(&entry.filter);
    }
    for entry in &plan.contrasts {
        names.extend(entry.cluster.iter().chain([&entry.endpoint]));
        texts.extend(&entry.filter);
    }
    for entry in &plan.counts {
        names.extend(entry.by.iter().chain([&entry.of]));
        texts.extend(&entry.filter);
    }
    for entry in &plan.gates {
        names.extend(entry.by.iter().chain(&entry.choose));
        texts.extend(entry.filter.iter().chain(&entry.require).chain([&entry.order]));
    }
    for entry in &plan.regressions {
        names.extend(entry.random_intercept.iter().chain([&entry.endpoint]));
        texts.extend(&entry.filter);
    }
    for entry in &plan.curves {
        names.extend(&entry.by);
        texts.extend(&entry.filter);
    }
    let fixed = plan.regressions.iter().flat_map(regression::columns).map(str::to_owned);
    names.into_iter().cloned().chain(fixed).chain(texts.into_iter().flat_map(|text| sql::names(text))).collect()
}

/// Marks each cell that lacks a value which the plan reads, and refuses values that are wrong.
pub fn mark_missing(frame: &mut Frame, plan: &AnalysisPlan, refusals: &mut Refusals) {
    // A name that is no column is refused where the plan uses it.
    let read: BTreeMap<_, _> =
        names(plan).into_iter().rev().filter_map(|name| Some((frame.index(&name).ok()?, name))).collect();
    for (index, name) in read {
        // Results call a table's column what the plan does, whatever its header's letter case.
        if frame.imported && matches!(frame.columns[index].role, Role::Score { .. }) {
            frame.columns[index].name = name;
        }
        let column = &frame.columns[index];
        if column.unknown || column.is_design() {
            continue;
        }
        let kinds: HashSet<_> =
            column.levels.iter().filter(|value| !value.is_null()).map(|value| as_number(value).is_some()).collect();
        if kinds.len() > 1 && matches!(column.role, Role::Score { .. } | Role::Measure) {
            refusals.push(frame.not_numeric(column));
        }
        let lacking = frame.gaps.iter_mut().enumerate().filter(|(row, _)| column.get(*row).is_null());
        lacking.for_each(|(_, gap)| *gap = gap.or(Some(Gap::Empty(index))));
    }
    for (name, endpoint) in &plan.endpoints {
        let Some((column, [low, high])) = frame.column(name).ok().zip(endpoint.range) else { continue };
        let outside = |&row: &usize| as_number(column.get(row)).is_some_and(|value| value < low || value > high);
        if let Some(row) = (0..frame.len()).find(outside) {
            let message = format!(
                "`{name}` is {} for {}, outside its range of {low} to {high}",
                column.get(row),
                frame.label(row)
            );
            refusals.push(
                Refusal::new(RefusalCode::OutOfRange, message, "fix the value or the range").at(name).at("endpoints"),
            );
        }
    }
}
