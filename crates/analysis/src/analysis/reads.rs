//! What a plan reads: its settings, its derived columns, and every column whose gaps make a cell missing.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::{
    Refusal, RefusalCode,
    frame::{Column, Frame, Gap, Role, as_number},
    refusal::{Refusals, invalid},
    regression,
    sql::{self, Expression},
};
use sealrun_core::{json, labels::RaterKind, plan::AnalysisPlan};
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
    let lists: [(_, Vec<_>); 5] = [
        ("summaries", plan.summaries.iter().map(|entry| entry.name.as_ref()).collect()),
        ("contrasts", plan.contrasts.iter().map(|entry| Some(&entry.name)).collect()),
        ("rankings", plan.rankings.iter().map(|entry| Some(&entry.name)).collect()),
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
    let sampled = sampled_names(plan);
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
                    column.levels = [Value::Null].into();
                    column.codes.fill(0);
                }
                if sampled.contains(&name.to_lowercase()) {
                    derive_for_each_rater(&mut column, frame, &expression)?;
                    keep_to_the_sample(&mut column, expression.columns.iter().map(|&index| &frame.columns[index]));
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

/// `human = 5` asks how many raters have said 5, and not whether their mean is 5. So a column that is derived from one of
/// sealed labels is worked out for each rater's label, and a cell gets the mean.
fn derive_for_each_rater(column: &mut Column, frame: &Frame, expression: &Expression) -> Result<(), Refusal> {
    let rated: Vec<_> = expression.columns.iter().filter(|&&index| !frame.columns[index].ratings.is_empty()).collect();
    let [&index] = rated[..] else { return Ok(()) };
    let labels = &frame.columns[index];
    let mut of_one_rater = frame.clone();
    for nth in 0..labels.ratings.values().map(Vec::len).max().unwrap_or(0) {
        let label = |row: usize| labels.ratings.get(&row)?.get(nth).copied();
        let mut own = Column::new(&labels.name, Role::Rating);
        (0..frame.len()).for_each(|row| own.push(label(row).map_or(Value::Null, json::number)));
        of_one_rater.columns[index] = own;
        let derived = expression.values(&of_one_rater, &column.name, 0..frame.len())?;
        for (row, value) in (0..frame.len()).filter_map(|row| Some((row, label(row).and(as_number(derived.get(row)))?)))
        {
            column.ratings.entry(row).or_default().push(value);
        }
    }
    for row in 0..frame.len() {
        if let Some(mean) = column.ratings.get(&row).map(|values| stats::mean(values)) {
            column.codes[row] = column.code(json::number(mean));
        }
    }
    Ok(())
}

/// `iif(human > 3, 1, 0)` gives 0 for a cell without a label, and that 0 is no label.
fn keep_to_the_sample<'a>(column: &mut Column, sources: impl Iterator<Item = &'a Column>) {
    for source in sources.filter(|source| !source.is_design()) {
        if source.role == Role::Rating {
            column.role = Role::Rating;
        }
        for row in (0..column.codes.len()).filter(|&row| source.get(row).is_null()) {
            column.codes[row] = column.code(Value::Null);
        }
    }
}

/// In lower case, the columns of labels and what those are derived from. They are empty outside the sample.
fn sampled_names(plan: &AnalysisPlan) -> HashSet<String> {
    let sealed = plan.labels.keys().flat_map(|name| RaterKind::ALL.map(|kind| kind.column(name)));
    let mut names: HashSet<_> =
        sealed.chain(plan.corrections().map(|(_, by)| by.clone())).map(|it| it.to_lowercase()).collect();
    for (name, endpoint) in plan.endpoints.iter().rev() {
        if names.contains(&name.to_lowercase()) {
            names.extend(endpoint.sql.iter().flat_map(|text| sql::names(text)).map(|read| read.to_lowercase()));
        }
    }
    names
}

/// Every name that the plan takes for a column.
pub fn all_names(plan: &AnalysisPlan) -> Vec<String> {
    let of_endpoints = plan
        .endpoints
        .iter()
        .flat_map(|(name, entry)| [name.clone()].into_iter().chain(entry.sql.iter().flat_map(|text| sql::names(text))));
    names(plan).into_iter().chain(of_endpoints).chain(plan.corrections().map(|(_, by)| by.clone())).collect()
}

/// Those in which every cell needs a value.
pub fn names(plan: &AnalysisPlan) -> Vec<String> {
    let mut names = Vec::<&String>::new();
    let mut texts = Vec::<&String>::new();
    let sampled = sampled_names(plan);
    let endpoints = || plan.endpoints.iter().filter(|(name, _)| !sampled.contains(&name.to_lowercase()));
    names.extend(endpoints().map(|(name, _)| name).chain(&plan.cluster));
    texts.extend(endpoints().flat_map(|(_, entry)| &entry.sql));
    names.extend(plan.labels.values().flat_map(|sample| &sample.score));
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
    for entry in &plan.rankings {
        names.extend(entry.cluster.iter().chain([&entry.endpoint]).chain(&entry.cost));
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
    let sampled = sampled_names(plan);
    let is_corrected = |name: &str| plan.corrections().any(|(score, _)| score.eq_ignore_ascii_case(name));
    for (index, name) in read {
        let column = &frame.columns[index];
        let has_gaps = (0..frame.len()).any(|row| frame.gaps[row].is_none() && column.get(row).is_null());
        let is_of_sample =
            sampled.contains(&name.to_lowercase()) && !column.unknown && has_gaps && !is_corrected(&name);
        // Read as any other column, it would make every cell outside the sample missing, for all results.
        if is_of_sample || (column.role == Role::Rating && frame.made_up) {
            let message = format!("`{name}` is empty outside its sample, so it can only correct a score");
            refusals.push(invalid(message, format!("write `corrected_by = \"{name}\"`, with the score as `endpoint`")));
            continue;
        }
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
