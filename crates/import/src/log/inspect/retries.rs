//! `inspect eval-retry` and `inspect eval-set` write a new log for a task that failed, and copy its finished samples.

use std::collections::HashMap;

use super::Contents;
use crate::log::python::word;
use sealrun_core::{imported::AuditCode, text};

/// Drops each log that did not succeed and has a later one of the same `task_id`, which says so.
pub fn supersede(all: Vec<Contents>) -> Vec<Contents> {
    let task = |contents: &Contents| {
        let eval = &contents.header["eval"];
        eval["task_id"].as_str().map(|id| [id.to_owned(), word(&eval["task"]), word(&eval["model"])])
    };
    // Times are given to the second, and a retry may follow within the same one.
    let age = |n: usize| {
        let created = all[n].header["eval"]["created"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok());
        (created, has_succeeded(&all[n]), all[n].samples.len())
    };
    let mut latest = HashMap::new();
    for (n, task) in all.iter().enumerate().filter_map(|(n, contents)| Some((n, task(contents)?))) {
        latest.entry(task).and_modify(|last| *last = if age(n) >= age(*last) { n } else { *last }).or_insert(n);
    }
    let retry = |(n, contents): (usize, &Contents)| {
        Some(latest[&task(contents)?]).filter(|&last| last != n && !has_succeeded(contents))
    };
    let retries: Vec<_> = all.iter().enumerate().map(retry).collect();
    let mut failed = HashMap::<_, Vec<_>>::new();
    for (contents, retry) in all.iter().zip(&retries) {
        retry.iter().for_each(|&retry| failed.entry(retry).or_default().push(contents.log.name.clone()));
    }
    let kept = all.into_iter().enumerate().filter(|(n, _)| retries[*n].is_none());
    let with_remark = |(n, mut contents): (usize, Contents)| {
        if let Some(names) = failed.get(&n) {
            let words = format!("it is a retry, and takes the place of {}", text::list(names));
            contents.log.remarks.push((AuditCode::RetriedLog, words));
            // By Inspect's version, the total has all attempts or only the last.
            contents.log.usage = None;
        }
        contents
    };
    kept.map(with_remark).collect()
}

fn has_succeeded(contents: &Contents) -> bool {
    contents.header["status"] == "success"
}
