//! `audit check`

use std::{num::NonZeroU32, path::PathBuf};

use super::{Exit, output};
use sealrun_core::{
    Result,
    text::{self, count},
};
use sealrun_run::{
    run::{Runner, TaskCheck, check_tasks, check_tasks_without_cheaters},
    study::Study,
};

#[derive(clap::Args)]
pub struct Args {
    /// The study file, in TOML, YAML or JSON
    study: PathBuf,
    /// A score that must be at least 1 for a task to pass [default: each scorer's first]
    #[arg(long, value_name = "NAME")]
    score: Vec<String>,
    /// Play no scripted cheater against the tasks
    #[arg(long)]
    no_cheaters: bool,
    /// How many tasks are checked at once
    #[arg(short, long, value_name = "N", default_value_t = Runner::DEFAULT_JOBS)]
    jobs: NonZeroU32,
    /// Print one JSON object (schemas/check.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let study = Study::load(&args.study)?;
    let runtime = super::run::runtime()?;
    let found = match args.no_cheaters {
        true => runtime.block_on(check_tasks_without_cheaters(&study, &args.score, args.jobs)),
        false => runtime.block_on(check_tasks(&study, &args.score, args.jobs)),
    }?;
    if args.json { output::print_json(&found) } else { output::print(&describe(&found)) }?;
    Ok(match found.broken.len() + found.holes.len() {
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
    lines.extend(
        found.holes.iter().map(|hole| format!("{}: the cheater `{}` passes: {}", hole.task, hole.cheater, hole.how)),
    );
    lines.extend(
        found
            .without_cheaters
            .iter()
            .map(|it| format!("{}: not checked by the cheaters: {}", it.task, it.problem.trim())),
    );
    if !found.without_reference.is_empty() {
        let unchecked = &found.without_reference;
        lines.push(format!("No reference solution for {}: {}", count(unchecked.len(), "task"), text::list(unchecked)));
    }
    let cheats =
        (found.cheats_tried > 0).then(|| format!(" So does each of {}.", count(found.cheats_tried, "scripted cheat")));
    let cheats = cheats.unwrap_or_default();
    lines.push(match found.broken.len() + found.holes.chunk_by(|a, b| a.task == b.task).count() {
        0 if found.ok => {
            format!("Checked {tasks} by {scores}: each reference passes, and each untouched task fails.{cheats}")
        }
        0 => format!("UNPROVED: none of {tasks} is known to be broken, by {scores}."),
        n => format!("BROKEN: {n} of {tasks}, by {scores}."),
    });
    text::printable(&lines.join("\n")).into_owned()
}
