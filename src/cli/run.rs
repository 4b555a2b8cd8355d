//! `audit run`

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Duration,
};

use indicatif::{HumanCount, ProgressDrawTarget, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Exit,
    output::{self, BAR, word},
};
use crate::{
    Error, Result,
    event::Pause,
    journal::{Home, disk::RunDir},
    report,
    run::{Progress, RunSummary, Runner},
    study::Study,
    text::count,
    verify::Stamp,
};

#[derive(clap::Args)]
pub struct Args {
    /// The study file, in TOML, YAML or JSON
    study: PathBuf,
    /// The folder for the evidence; one that holds anything is never overwritten
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    /// Go on with the paused or crashed run in that folder
    #[arg(long)]
    resume: bool,
    /// How many episodes run at once
    #[arg(short, long, value_name = "N", default_value_t = Runner::DEFAULT_JOBS)]
    jobs: NonZeroU32,
    /// Print one JSON object (schemas/run.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let study = Study::load(&args.study)?;
    if !args.resume {
        RunDir::check_unused(&args.out)?;
    }
    if let Some(selection) = report::selection(study.plan()) {
        output::note(&format!("Tasks: {selection}"));
    }
    let summary = execute(Runner::new(&study, Home::locate()?.signer()?).jobs(args.jobs), &args.out, args.resume)?;
    if args.json {
        output::print_json(&summary)?;
    } else {
        output::print(&format!(
            "{}\n{}\n{}",
            describe(&summary),
            report::stamps(&Stamp::of_plan(study.plan())),
            next_step(args, &summary)
        ))?;
    }
    Ok(if summary.closed { Exit::Holds } else { Exit::Unproved })
}

fn setup(cause: std::io::Error) -> Error {
    Error::new(format!("can't start the executor: {cause}"))
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(setup)
}

/// Runs with a progress bar. The first signal pauses; the second stops at once.
pub fn execute(runner: Runner, out: &Path, resume: bool) -> Result<RunSummary> {
    let (pauser, runner) = (runner.pauser(), runner.on_progress(show_progress));
    let result = runtime()?.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt()).map_err(setup)?, signal(SignalKind::terminate()).map_err(setup)?);
        let mut signalled = async || tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () };
        let signals = async {
            signalled().await;
            pauser.pause();
            output::note("Pausing once the calls in flight are journaled. Press Ctrl-C again to stop at once.");
            signalled().await;
        };
        tokio::select! {
            summary = async { if resume { runner.resume(out).await } else { runner.run(out).await } } => summary,
            () = signals => Err(Error::new("stopped with calls in flight").hint("all that was sealed is safe; go on with --resume")),
        }
    });
    BAR.finish_and_clear();
    result
}

fn show_progress(progress: &Progress) {
    let done = progress.scored + progress.failed;
    if BAR.length().is_none() {
        let template = "{bar:28} {pos}/{len} cells, {msg}, {elapsed} so far, {left} left";
        let left = |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = if state.per_sec() > 0.0 {
                write!(out, "about {:#}", indicatif::HumanDuration(state.eta()))
            } else {
                write!(out, "?")
            };
        };
        BAR.set_style(ProgressStyle::with_template(template).expect("the template is fixed").with_key("left", left));
        BAR.set_length(progress.cells);
        // Cells from before a resume say nothing about the speed.
        BAR.set_position(done);
        BAR.reset_eta();
        BAR.set_draw_target(ProgressDrawTarget::stderr());
        if !BAR.is_hidden() {
            BAR.enable_steady_tick(Duration::from_millis(500));
        }
    }
    if !BAR.is_hidden() {
        let tokens = HumanCount(progress.usage.input_tokens + progress.usage.output_tokens);
        BAR.set_message(format!("{tokens} tokens, {}", count(progress.failed_attempts, "failure")));
        BAR.set_position(done);
    }
}

pub fn describe(summary: &RunSummary) -> String {
    let progress = &summary.progress;
    let failed = if progress.failed > 0 { format!(", {} failed", progress.failed) } else { String::new() };
    let attempts = if progress.failed_attempts > 0 {
        format!(" ({})", count(progress.failed_attempts, "failed attempt"))
    } else {
        String::new()
    };
    let state = summary.pause.map_or("Closed".into(), |reason| format!("PAUSED ({reason})"));
    let cause =
        summary.cause.as_ref().map(|cause| format!("\nCause: {}", cause.replace('\n', " "))).unwrap_or_default();
    format!(
        "{state}: {} of {} scored{failed}{attempts}.{cause}\nUsage: {}",
        progress.scored,
        count(progress.cells, "cell"),
        report::usage(&progress.usage)
    )
}

fn next_step(args: &Args, summary: &RunSummary) -> String {
    let (study, out) = (word(&args.study), word(&args.out));
    let resume = format!("audit run {study} --out {out} --resume");
    match summary.pause {
        None => format!("Next: audit analyze {out}"),
        Some(Pause::Signal) => format!("Next: {resume}"),
        Some(Pause::Unavailable) => format!("Next: check the server and `base_url`, then {resume}"),
        Some(Pause::Blocked) => format!("Next: check the key, the credit and `base_url`, then {resume}"),
        Some(Pause::Preflight) => format!("Next: mend the server, then {resume}; a mended study needs a new --out"),
        Some(Pause::Failures) => {
            format!("Next: audit show {out} lists the failures; mend their cause, and run into a new folder")
        }
    }
}
