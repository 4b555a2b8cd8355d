//! The figures in an Inspect log's results, and how each was computed.

use std::collections::HashSet;

use serde_json::Value;

use super::{reductions::Reductions, sample::part_name};
use crate::log::{
    LogHeader,
    audit::{Claim, Proof, Reducer, Rule, Units},
    python::{fields, items, word},
    sample,
};
use sealrun_core::{
    imported::{Reduced, Statistic},
    plan::Better,
};

/// Inspect's own scorers of a reply against its target.
const RISING_SCORERS: [&str; 9] =
    ["answer", "choice", "exact", "f1", "includes", "match", "model_graded_fact", "model_graded_qa", "pattern"];

/// Gives `log` its claims, its reducers and what is known of its scores' directions.
pub fn add(log: &mut LogHeader, header: &Value, reductions: &Reductions) {
    let eval = &header["eval"];
    let results = &header["results"];
    let epochs = eval["config"]["epochs"].as_u64().unwrap_or(1);
    // The oldest logs have one scorer, whose metrics stand beside it.
    let only = results["scorer"]["name"].as_str().map(|name| (name.to_owned(), results));
    let scorers: HashSet<_> = items(&results["scores"]).iter().map(|score| word(&score["scorer"])).collect();
    let scores = items(&results["scores"]).iter().map(|score| match (word(&score["scorer"]), word(&score["name"])) {
        (scorer, name) if (scorer == name && !is_by_key(&scorer, eval)) || scorer.is_empty() => (name, score),
        (scorer, name) => (part_name(&scorer, &name, |name| scorers.contains(name)), score),
    });
    for (score, entry) in scores.chain(only) {
        let reducer = entry["reducer"].as_str().or(eval["config"]["epochs_reducer"][0].as_str());
        let other_reducer = reducer.filter(|&name| name != "mean");
        log.reducers.extend(other_reducer.filter(|_| epochs > 1).map(|name| Reduced {
            score: score.clone(),
            reducer: name.to_owned(),
            statistic: reducer_statistic(name),
        }));
        let (units, are_units_proven) = units(eval, entry, reducer, reductions);
        for (key, stated) in fields(&entry["metrics"]) {
            let name = stated["name"].as_str().unwrap_or(key);
            let statistics = if has_no_options(stated) { statistics(stated["group"].as_str(), name) } else { &[] };
            let with_units = |&statistic| units.iter().map(move |units| Rule::Of(statistic, units.clone()));
            log.claims.push(Claim {
                score: score.clone(),
                metric: other_reducer.map_or(key.clone(), |reducer| format!("{key} ({reducer})")),
                value: sample::stated(&stated["value"]),
                rules: statistics.iter().flat_map(with_units).collect(),
                proof: Proof::shown_if(
                    are_units_proven && is_inspects_own(stated["group"].as_str(), name, entry, eval),
                ),
            });
        }
    }
    let names = scorers.into_iter().chain(items(&eval["scorers"]).iter().map(|scorer| word(&scorer["name"])));
    log.better.extend(names.filter(|name| RISING_SCORERS.contains(&&**name)).map(|name| (name, Some(Better::Higher))));
}

/// Whether all of a scorer's metrics are for the keys of a dictionary, one of which may have the scorer's own name.
fn is_by_key(scorer: &str, eval: &Value) -> bool {
    let own = items(&eval["scorers"]).iter().find(|spec| spec["name"] == scorer).map(|spec| &spec["metrics"]);
    Some(&eval["metrics"]).filter(|it| !it.is_null()).or(own).is_some_and(Value::is_object)
}

/// What the metrics may have been taken over, and whether it is sure to be one of those.
fn units(eval: &Value, entry: &Value, reducer: Option<&str>, reductions: &Reductions) -> (Vec<Units>, bool) {
    let by_task = |statistic| [Units::Tasks(statistic), Units::TasksWithZeros(statistic)];
    match reducer {
        None if eval["config"]["epochs_reducer"].as_array().is_some_and(Vec::is_empty) => (vec![Units::Samples], true),
        None => (by_task(Statistic::Mean).into(), true),
        // A reducer's name leaves out its options, such as a threshold. The log's reductions show what it gave.
        Some(name) => {
            let kind = match reducer_statistic(name) {
                Some(statistic) if statistic.counts_successes() => Reducer::Counting(statistic),
                _ if ["mode", "majority"].contains(&name) => Reducer::Mode,
                _ => Reducer::Other,
            };
            let reduced = reductions.values(entry).map(|values| Units::Reduced(values, kind));
            let is_proven = reduced.is_some();
            (reducer_statistic(name).into_iter().flat_map(by_task).chain(reduced).collect(), is_proven)
        }
    }
}

fn has_no_options(stated: &Value) -> bool {
    let mut options = fields(&stated["params"]).chain(fields(&stated["options"]));
    options.all(|(_, value)| value.is_null())
}

/// The results drop the prefix `inspect_ai/`, so a user's own `accuracy` looks the same there. The header keeps it.
fn is_inspects_own(group: Option<&str>, figure: &str, entry: &Value, eval: &Value) -> bool {
    let metric = group.unwrap_or(figure);
    let scorer = word(&entry["scorer"]);
    // A scorer that is used again gets a number after its name.
    let is_named = |name: &str| scorer.strip_prefix(name).is_some_and(|rest| rest.bytes().all(|c| c.is_ascii_digit()));
    let specs = items(&eval["scorers"]).iter().filter(|spec| is_named(&word(&spec["name"])));
    let mut pending: Vec<_> = specs.map(|spec| &spec["metrics"]).chain([&eval["metrics"]]).collect();
    let mut namesakes = HashSet::new();
    while let Some(spec) = pending.pop() {
        match spec["name"].as_str() {
            Some(name) => namesakes.extend(Some(name).filter(|name| name.rsplit('/').next() == Some(metric))),
            None => pending.extend(items(spec).iter().chain(fields(spec).map(|(_, inner)| inner))),
        }
    }
    let is_alike = |(key, stated): &(&String, &Value)| {
        stated["name"].as_str().unwrap_or(key) == figure && stated["group"].as_str() == group && has_no_options(stated)
    };
    namesakes == HashSet::from([&*format!("inspect_ai/{metric}")])
        && fields(&entry["metrics"]).filter(is_alike).count() == 1
}

/// What a figure may be. A metric that gives several figures is named in each one's `group`.
fn statistics(group: Option<&str>, figure: &str) -> &'static [Statistic] {
    match (group, figure) {
        (None, "accuracy" | "mean") => &[Statistic::Mean],
        (None, "stderr") => &[Statistic::StandardError],
        (None, "std") => &[Statistic::Deviation],
        (None, "var") => &[Statistic::Variance, Statistic::PopulationVariance],
        (Some("ci"), "lower") => &[Statistic::IntervalLow],
        (Some("ci"), "upper") => &[Statistic::IntervalHigh],
        _ => &[],
    }
}

/// How a task's epochs become one value, if the reducer has its default options.
fn reducer_statistic(name: &str) -> Option<Statistic> {
    match name.rsplit_once('_').and_then(|(stem, k)| Some((stem, k.parse().ok()?))).unwrap_or((name, 0)) {
        ("mean", _) => Some(Statistic::Mean),
        ("median", _) => Some(Statistic::Median),
        ("max", _) => Some(Statistic::Max),
        ("min", _) => Some(Statistic::Min),
        ("at_least", k @ 1..) => Some(Statistic::AtLeast(k)),
        ("pass_at", k @ 1..) => Some(Statistic::PassAt(k)),
        ("pass_k", k @ 1..) => Some(Statistic::PassAll(k)),
        _ => None,
    }
}
