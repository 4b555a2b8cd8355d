//! Unfair settings: limits that are not the task's own, or that differ between the things compared.
//!
//! More room than is fair is flagged in every cell. Less is flagged only in a cell that didn't pass, since it takes
//! nothing from a pass.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use crate::scan::{episode::Episode, flag::Finding, reading::AGENT_TIMEOUT, regexes::Fixed};
use sealrun_core::{
    imported::Log,
    json,
    plan::{Limits, Setup},
};

/// The options of an agent or of a model that bound an episode.
static IS_LIMIT: Fixed = Fixed::new(
    r"(?i) \Amax_?(?:\w*_)?(?:turns|steps|episodes|iterations|iters|tokens|attempts|calls|cost|budget\w*)\z | (?:limit|budget|timeout(?:_sec)?)\z",
);
/// How long a container may take to build or to start changes nothing that an agent can do.
static IS_SET_UP: Fixed = Fixed::new(r"setup | build");

/// Limits by their names. One that is absent is unlimited, or the default.
pub type Bounds = IndexMap<String, f64>;

/// The settings of this episode that differ from its task's own.
pub fn against_task(episode: &Episode) -> Vec<Finding> {
    let limits = &episode.limits;
    let is_replaced = |name: &str| {
        name == "timeout_multiplier"
            && ["agent", "verifier"].iter().all(|it| limits.contains_key(&format!("{it}_{name}")))
    };
    let mut findings = Vec::new();
    for (name, &given) in limits.iter().filter(|(name, _)| !IS_SET_UP.is_match(name) && !is_replaced(name)) {
        let own = match name.split_once('.') {
            _ if name.ends_with("timeout_multiplier") => Some(1.0),
            Some((phase, "max_timeout_sec")) => match episode.task.limits.get(&format!("{phase}.override_timeout_sec"))
            {
                Some(&own) if own > given => Some(own),
                _ => continue,
            },
            Some((_, "extra_allowed_hosts")) => Some(0.0),
            Some((_, setting)) if setting.starts_with("override_") => episode.task.limits.get(name).copied(),
            _ => continue,
        };
        if own.is_some_and(|own| given == own || (given < own && episode.passed == Some(true))) {
            continue;
        }
        let what = if name == AGENT_TIMEOUT { "the agent's time in seconds".into() } else { format!("`{name}`") };
        let message = match own {
            Some(own) => format!("{what} is {given}, and the task's own is {own}"),
            None => format!("{what} is {given}, in the place of the task's own"),
        };
        findings.push(Finding::new("tasks_own", 0, message, &format!("{name} = {given}")));
    }
    findings
}

/// Each limit in which a side has more room than another. `others` are named.
pub fn against_others<'a>(own: &Bounds, others: impl Iterator<Item = (&'a str, &'a Bounds)>) -> Vec<Finding> {
    let mut found = IndexMap::new();
    for (other, theirs) in others {
        for name in own.keys().chain(theirs.keys()).collect::<IndexSet<_>>() {
            let [ours, theirs] = [own, theirs].map(|side| side.get(name).copied());
            // An option that one side doesn't set has a default that the log doesn't state.
            let is_option = name.contains('.');
            let has_more = if is_option && theirs.is_none() {
                true
            } else {
                theirs.is_some_and(|it| ours.map_or(!is_option, |ours| ours > it))
            };
            if has_more {
                let [ours, theirs] =
                    [ours, theirs].map(|value| value.map_or("not set".into(), |value| value.to_string()));
                let message = format!("`{name}` is {ours} here, and {theirs} for {other}");
                found
                    .entry(name.clone())
                    .or_insert_with(|| Finding::new("between_sides", 0, message, &format!("{name} = {ours}")));
            }
        }
    }
    found.into_values().collect()
}

/// The limits that a log states for all its samples. Harbor's overrides are with each sample instead.
pub fn of_log(log: &Log) -> Bounds {
    let mut bounds = Bounds::new();
    for (key, value) in &log.settings {
        match key.split_once('.') {
            Some(("limits", name)) if !name.contains("timeout") && !name.starts_with("override_") => {
                bounds.extend(value.as_f64().map(|value| (name.to_owned(), value)));
            }
            Some(("params", name)) if IS_LIMIT.is_match(name) => {
                bounds.extend(value.as_f64().map(|it| (key.clone(), it)))
            }
            Some(("agent", "kwargs")) => add_options(key, value, &mut bounds),
            _ => {}
        }
    }
    bounds
}

/// Adds the limits among an agent's options, at any depth.
fn add_options(path: &str, options: &Value, bounds: &mut Bounds) {
    for (name, value) in options.as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        add_options(&path, value, bounds);
        bounds.extend(json::plain(value).parse().ok().filter(|_| IS_LIMIT.is_match(name)).map(|limit| (path, limit)));
    }
}

pub fn of_setup(setup: &Setup) -> Bounds {
    let Limits { tokens, tool_calls, verification_runs, sessions, time_ms, model_calls, input_tokens, .. } =
        setup.limits;
    let all = [
        ("tokens", Some(tokens)),
        ("tool_calls", Some(tool_calls)),
        ("verification_runs", verification_runs),
        ("sessions", Some(sessions)),
        ("time_ms", time_ms),
        ("model_calls", model_calls),
        ("input_tokens", input_tokens),
    ];
    all.into_iter().filter_map(|(name, limit)| Some((name.to_owned(), limit? as f64))).collect()
}
