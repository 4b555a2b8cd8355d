//! What `audit run --dry-run` prints.

use indicatif::HumanCount;

use sealrun_core::{
    event::Amount,
    plan::{Container, HarborTask, ImageSource, Variable},
    text::{self, count},
};
use sealrun_run::run::Forecast;

/// Of more cells or tasks than this, the rest is left to `--json`.
const MAX_LISTED: usize = 20;

pub fn amount(amount: Amount, priced: bool) -> String {
    let cost = if priced { format!(", ${:.4}", amount.cost_nanos as f64 / 1e9) } else { String::new() };
    format!("{} input and {} output tokens{cost}", HumanCount(amount.input_tokens), HumanCount(amount.tokens))
}

/// The cells and their worst case, for people.
pub fn describe(forecast: &Forecast) -> String {
    let cells = listed(forecast.cells.iter().map(|cell| format!("{}  {}\n", cell.cell, cell.label)));
    let unpriced = if forecast.priced || forecast.worst == Amount::default() {
        ""
    } else {
        " (no cost, since a model has no `price`)"
    };
    let bound = match forecast.budget.is_set() {
        true => "[budget] bounds all of it",
        false => "no [budget] bounds them",
    };
    let tasks = forecast.harbor.iter().map(|(id, task)| format!("{id}\n{}", describe_task(task)));
    let left_out = forecast.left_out.iter().map(|(id, why)| format!("Left out: {id} {why}\n"));
    let tasks = listed(tasks) + &rights(forecast) + &listed(left_out);
    let worst = match forecast.bounded {
        true => amount(forecast.worst, forecast.priced) + unpriced,
        false => "no limit on tokens or cost".into(),
    };
    format!(
        "{}{cells}\n{}. No model was called, and no run was written.\nWorst case, with one attempt at each: {worst}.\n\
         Probes, lost requests and up to {} at a failing cell come on top; {bound}.",
        text::printable(&tasks),
        count(forecast.cells.len(), "cell"),
        count(forecast.max_attempts, "attempt")
    )
}

/// The first entries, and how many more there are.
fn listed(entries: impl ExactSizeIterator<Item = String>) -> String {
    let more = entries.len().saturating_sub(MAX_LISTED);
    let more = (more > 0).then(|| format!("… and {} more; --json lists them all.\n", HumanCount(more as u64)));
    entries.take(MAX_LISTED).chain(more).collect()
}

/// What Harbor tasks may reach, if there are too many to show each.
fn rights(forecast: &Forecast) -> String {
    if forecast.harbor.len() <= MAX_LISTED {
        return String::new();
    }
    let reads_host = |task: &&HarborTask| {
        let mut variables = task.containers().flat_map(|it| it.env.values()).chain(task.verifier.env.values());
        variables.any(|variable| matches!(variable, Variable::Host { .. }))
    };
    let online = forecast.harbor.values().filter(|task| task.containers().any(|it| it.network)).count();
    let reading = forecast.harbor.values().filter(reads_host).count();
    format!(
        "Of {}, {online} have the NETWORK, and {reading} read variables of yours.\n",
        count(forecast.harbor.len(), "task")
    )
}

fn describe_task(task: &HarborTask) -> String {
    let seconds = |ms: u64| format!("{} s", ms as f64 / 1e3);
    let user = |user: &Option<String>| user.as_ref().map_or("the image's user".into(), |name| format!("user {name}"));
    let verifier = &task.verifier;
    let place = match &verifier.separate {
        Some(separate) => format!("separate ({})", describe_container(&separate.container)),
        None => "shared".into(),
    };
    let tests = [place, user(&verifier.user), seconds(verifier.timeout_ms)].into_iter();
    format!(
        "  container: {}\n  agent: {}, {}\n  tests: {}\n",
        describe_container(&task.container),
        user(&task.user),
        task.time_ms.map_or("no time limit of its own".into(), seconds),
        tests.chain(verifier.env.iter().map(describe_variable)).collect::<Vec<_>>().join(", "),
    )
}

fn describe_container(container: &Container) -> String {
    let mut parts = vec![
        match &container.image {
            ImageSource::Named(name) => format!("image {name}"),
            ImageSource::Built(hash) => format!("built from its Dockerfile ({hash:.12})"),
        },
        if container.network { "NETWORK" } else { "no network" }.into(),
    ];
    parts.extend(container.workdir.iter().map(|dir| format!("in {dir}")));
    parts.extend(container.cpus.map(|cpus| format!("{cpus} CPU")));
    parts.extend(container.memory_mib.map(|size| format!("{size} MiB of memory")));
    parts.extend(container.storage_mib.map(|size| format!("{size} MiB of storage")));
    parts.extend(container.env.iter().map(describe_variable));
    parts.extend(
        container.health_check.iter().map(|check| format!("health check `{}`", text::shorten(&check.command, 80))),
    );
    parts.join(", ")
}

fn describe_variable((name, variable): (&String, &Variable)) -> String {
    match variable {
        Variable::Text(text) => format!("{name}={}", text::shell_quote(&text::shorten(text, 80))),
        Variable::Host { name: yours, .. } => format!("{name}=YOUR ${yours}"),
    }
}
