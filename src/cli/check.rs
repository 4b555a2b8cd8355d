//! `audit check`

use std::{num::NonZeroU32, path::PathBuf};

use super::{Exit, output};
use sealrun_core::{
    Result,
    text::{self, count},
};
use sealrun_run::{
    run::{Runner, TaskCheck, check_tasks},
    study::Study,
};

#[derive(clap::Args)]
pub struct Args {
    /// The study file, in TOML, YAML or JSON
    study: PathBuf,
    /// A score that must be at least 1 for a task to pass [default: each scorer's first]
    #[arg(long, value_name = "NAME")]
    score: Vec<String>,
    /// How many tasks are checked at once
    #[arg(short, long, value_name = "N", default_value_t = Runner::DEFAULT_JOBS)]
    jobs: NonZeroU32,
    /// Print one JSON object (schemas/check.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let study = Study::load(&args.study)?;
    let found = super::run::runtime()?.block_on(check_tasks(&study, &args.score, args.jobs))?;
    if args.json { output::print_json(&found) } else { output::print(&describe(&found)) }?;
    Ok(match found.broken.len() {
        0 if found.ok => Exit::Holds,
        0 => Exit::Unproved,
        _ => Exit::Fails,
    })
}

fn describe(found: &TaskCheck) -> String {
    let tasks = count(found.tasks, "task");
    let scores = text::list(&found.scores);
    let mut lines: Vec<_> = found
        .broken
        .iter()
        .map(|task| format!("{}: {}", task.task, task.problem.trim().replace('\n', "\n  ")))
        .collect();
    if !found.without_reference.is_empty() {
        let unchecked = &found.without_reference;
        lines.push(format!("No reference solution for {}: {}", count(unchecked.len(), "task"), text::list(unchecked)));
    }
    lines.push(match found.broken.len() {
        0 if found.ok => format!("Checked {tasks} by {scores}: each reference passes, and each untouched task fails."),
        0 => format!("UNPROVED: none of {tasks} is known to be broken, by {scores}."),
        n => format!("BROKEN: {n} of {tasks}, by {scores}."),
    });
    lines.join("\n")
}
