//! All else in which two sides differ.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{Confound, Placed, Scores, scores::CONTENT};

pub fn of(pair: [Placed; 2]) -> Vec<Confound> {
    let [a, b] = pair.map(|(source, side)| {
        let seeds: IndexSet<_> = side.tasks.values().flatten().map(|&row| source.seed(row)).collect();
        let seeds = ("seeds".to_owned(), Vec::from_iter(seeds).join(", ").into());
        side.levels.clone().into_iter().chain([seeds]).chain(side.settings.clone()).collect::<IndexMap<_, Value>>()
    });
    let setting = |what: &String| {
        let [a, b] = [&a, &b].map(|side| side.get(what).cloned().unwrap_or_default());
        (a != b).then(|| Confound { what: what.clone(), a, b, tasks: Vec::new() })
    };
    let mut found: Vec<_> = a.keys().chain(b.keys()).collect::<IndexSet<_>>().into_iter().filter_map(setting).collect();
    for (part, what) in CONTENT.into_iter().enumerate() {
        // A log's prompt holds its input, whose change is listed already.
        let is_news = |task: &&String| {
            differs(pair, task, part) && !(what == "prompt" && pair[0].0.frame.imported && differs(pair, task, 0))
        };
        let tasks: Vec<_> = pair[0].1.tasks.keys().filter(is_news).cloned().collect();
        found.extend((!tasks.is_empty()).then(|| Confound {
            what: format!("task {what}"),
            a: Value::Null,
            b: Value::Null,
            tasks,
        }));
    }
    found
}

/// Whether a task is known to differ in the part of [`CONTENT`] at this index.
fn differs(pair: [Placed; 2], task: &String, part: usize) -> bool {
    let hash = |(source, side): Placed| side.tasks.get(task)?.iter().find_map(|&row| source.content.get(row)?[part]);
    hash(pair[0]).zip(hash(pair[1])).is_some_and(|(a, b)| a != b)
}

/// Whether two sides have different tasks under this id, with another input and another target.
pub fn is_other_task(pair: [Placed; 2], task: &String) -> bool {
    differs(pair, task, 0) && differs(pair, task, 1)
}

/// Whether two models' logs have the same replies and scores in each of several tasks that they share.
pub fn have_same_replies([(a_source, a), (b_source, b)]: [Placed; 2]) -> bool {
    let outcomes = |source: &Scores, rows: &[usize]| -> Option<Vec<_>> {
        rows.iter().map(|&row| *source.outcomes.get(row)?).collect()
    };
    let shared: Vec<_> = a.tasks.iter().filter_map(|(task, rows)| Some((rows, b.tasks.get(task)?))).collect();
    let is_same = |(a_rows, b_rows): &(&Vec<usize>, &Vec<usize>)| {
        outcomes(a_source, a_rows).is_some_and(|own| Some(own) == outcomes(b_source, b_rows))
    };
    a.levels.get("model") != b.levels.get("model") && shared.len() > 1 && shared.iter().all(is_same)
}
