//! `audit run`

use std::{
    fs,
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Duration,
};

use indicatif::{HumanCount, ProgressDrawTarget, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Exit,
    forecast::amount,
    ls::RUNS,
    output::{self, BAR, quote_path},
};
use sealrun_core::{
    Error, Result,
    error::IoContext,
    event::Pause,
    journal::Digest,
    plan::{Rules, Shard, TrialChoice},
    text::count,
    verify::{FindingCode, VerifiedRun},
};
use sealrun_report as report;
use sealrun_run::{
    process,
    registration::Registration,
    run::{
        Progress, ReadAhead, RunSummary, Runner, check_budget, check_readiness, forecast, stored_rules, stored_trial,
    },
    study::Study,
};
use sealrun_store::{disk::RunDir, keys::Home, verify::verify};

/// The flags that go with neither a trial nor reused cells.
const OF_WHOLE_STUDY: [&str; 3] = ["registration", "shard", "plan_hash"];

#[derive(clap::Args)]
pub struct Args {
    /// The study file, in TOML, YAML or JSON
    study: PathBuf,
    /// The folder for the evidence, by default a new one under runs/; one that holds anything is never overwritten
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Run only the first N tasks, as a whole run that is stamped as a trial
    #[arg(long, value_name = "N", conflicts_with_all = OF_WHOLE_STUDY)]
    limit: Option<NonZeroU32>,
    /// The same for this task; it can be given several times
    #[arg(long, value_name = "ID", conflicts_with_all = OF_WHOLE_STUDY)]
    task: Vec<String>,
    /// Take every cell whose work is unchanged from this finished run, and run only the rest; it can be given several times
    #[arg(long, value_name = "RUN", conflicts_with_all = OF_WHOLE_STUDY)]
    reuse: Vec<PathBuf>,
    /// Commit the run to this registration of the study, from `audit register`
    #[arg(long, value_name = "FILE")]
    registration: Option<PathBuf>,
    #[command(flatten)]
    announcing: super::registry::Announcing,
    #[command(flatten)]
    notarizing: super::notarizing::Notarizing,
    /// Go on with the paused or crashed run in that folder
    #[arg(long, requires = "out")]
    resume: bool,
    /// Resume although the code has changed, for this reason, which every output will show
    #[arg(long, value_name = "REASON", requires = "resume")]
    accept_revision: Option<String>,
    /// List the cells and the most that they can spend, check keys, programs and mounts, and call no model
    #[arg(long, conflicts_with = "resume")]
    dry_run: bool,
    /// Pause once this many more blocks are whole, and project the run's cost and time
    #[arg(long, value_name = "N")]
    stop_after: Option<NonZeroU32>,
    /// Pause at the first failed attempt
    #[arg(long)]
    fail_fast: bool,
    /// Run only this part of the study, on its part of the budget; I counts from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Refuse the study unless its plan has this hash
    #[arg(long, value_name = "HASH", value_parser = super::digest)]
    plan_hash: Option<Digest>,
    /// Stop at once on SIGTERM, for a scheduler that sends it to the tools too
    #[arg(long)]
    preemptible: bool,
    /// How many episodes run at once
    #[arg(short, long, value_name = "N", default_value_t = Runner::DEFAULT_JOBS)]
    jobs: NonZeroU32,
    /// Print one JSON object (schemas/run.json or dry-run.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let registration = args.registration.as_ref().map(Registration::load).transpose();
    let (study, read_ahead) = load(args, registration.as_ref().ok().and_then(Option::as_ref));
    let study = study?.trial(&trial(args))?;
    let study = match &args.out {
        Some(out) if args.resume && args.reuse.is_empty() => study.reusing_as_stored(out)?,
        _ => study.reusing(args.reuse.iter().map(|run| earlier_run(run)).collect::<Result<_>>()?)?,
    };
    if let Some(selection) = report::selection(study.plan()) {
        output::note(&format!("Tasks: {selection}"));
    }
    if args.plan_hash.is_some_and(|hash| hash != study.plan().hash()) {
        return Err(Error::new(
            "the study, its tasks or its tools' files have changed, so its plan is not that of --plan-hash",
        )
        .at(&args.study, None)
        .hint("undo the change; if it is meant, submit the study again"));
    }
    let registration = registration?;
    if args.dry_run {
        registration.map(|found| found.require(study.plan(), study.plan().hash())).transpose()?;
        let forecast = forecast(&study, args.shard)?;
        if args.json { output::print_json(&forecast) } else { output::print(&super::forecast::describe(&forecast)) }?;
        // The forecast comes first, since it is of use on a machine that won't run the study.
        check_budget(&study, args.shard)?;
        runtime()?.block_on(check_readiness(&study, args.out.as_deref(), args.notarizing.open()?.as_ref()))?;
        output::note("The study's keys, programs and mounts are there. No server was asked whether it takes a key.");
        return Ok(Exit::Holds);
    }
    if let Some(out) = &args.out {
        return run_into(args, &study, out, registration, read_ahead);
    }
    let out = new_folder(&study.plan().study.name)?;
    output::note(&format!("Writing the run to {}", out.display()));
    // Only a folder that is still empty can be removed so.
    run_into(args, &study, &out, registration, read_ahead).inspect_err(|_| drop(fs::remove_dir(&out)))
}

/// The tasks that the flags choose or, without those, that the resumed run has.
fn trial(args: &Args) -> TrialChoice {
    let given = TrialChoice { tasks: args.task.clone(), limit: args.limit };
    match &args.out {
        Some(out) if args.resume && given == TrialChoice::default() => stored_trial(out),
        _ => given,
    }
}

/// A run to reuse. The new run's signer will vouch for its numbers, so its own signer must be trusted.
pub fn earlier_run(path: &Path) -> Result<VerifiedRun> {
    let verification = verify(path, &Home::locate()?.trust()?)?;
    let refuse = |cause: &str| Error::new(format!("{} can't be reused: {cause}", path.display()));
    let unsound = || refuse("its evidence doesn't verify").hint(format!("see `audit verify {}`", quote_path(path)));
    let run = verification.run().ok_or_else(|| unsound().of_evidence())?;
    match verification.report.findings.iter().any(|finding| finding.code == FindingCode::UnknownSigner) {
        true => Err(refuse("you don't trust its signer").hint("if you do, say so with `audit key trust`")),
        false => Ok(run),
    }
}

/// Makes a folder under `runs/`, named after the study and with a number above those that are there.
pub fn new_folder(study: &str) -> Result<PathBuf> {
    let runs = Path::new(RUNS);
    RunDir::check_outside_runs(runs)?;
    fs::create_dir_all(runs).context("create", runs)?;
    let words: Vec<_> =
        study.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty()).collect();
    let stem = if words.is_empty() { "run-".into() } else { words.join("-") + "-" };
    let names = fs::read_dir(runs).context("list", runs)?.flatten().map(|entry| entry.file_name());
    let taken = names.filter_map(|name| name.to_str()?.strip_prefix(&stem)?.parse::<u32>().ok());
    let mut number = u64::from(taken.max().unwrap_or(0));
    loop {
        number += 1;
        let folder = runs.join(format!("{stem}{number}"));
        match fs::create_dir(&folder) {
            // Another run has begun meanwhile.
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            made => return made.context("create", &folder).map(|()| folder),
        }
    }
}

fn run_into(
    args: &Args,
    study: &Study,
    out: &Path,
    registration: Option<Registration>,
    read_ahead: Option<ReadAhead>,
) -> Result<Exit> {
    if !args.resume {
        RunDir::check_unused(out)?;
    }
    let runner = Runner::new(study, Home::locate()?.signer()?)
        .jobs(args.jobs)
        .fail_fast(args.fail_fast)
        .shard(args.shard)
        .preemptible(args.preemptible)
        .read_ahead(read_ahead)
        .registry(args.announcing.open()?)
        .notary(args.notarizing.open()?)
        .registration(registration);
    let summary =
        execute(runner.stop_after(args.stop_after).accept_revision(args.accept_revision.clone()), out, args.resume)?;
    if args.json {
        output::print_json(&summary)?;
    } else {
        output::print(&format!(
            "{}\n{}\n{}",
            describe(&summary),
            report::stamps(&summary.stamps),
            next_step(args, study.plan(), out, &summary)
        ))?;
    }
    Ok(if summary.closed { Exit::Holds } else { Exit::Unproved })
}

/// Loads the study, and meanwhile reads the run that is to be resumed.
fn load(args: &Args, registration: Option<&Registration>) -> (Result<Study>, Option<ReadAhead>) {
    let resumed = args.out.as_deref().filter(|_| args.resume && args.shard.is_none());
    let mut read_ahead = None;
    let study = std::thread::scope(|scope| {
        if let Some(out) = resumed {
            scope.spawn(|| read_ahead = ReadAhead::of(out));
        }
        let stored = args.out.as_deref().filter(|_| args.resume).and_then(stored_rules);
        match (stored.or(registration.map(|found| found.study().rules)), args.plan_hash) {
            (Some(rules), _) => Study::load_under(&args.study, rules),
            (None, Some(hash)) => load_with_hash(&args.study, hash),
            (None, None) => Study::load(&args.study),
        }
    });
    (study, read_ahead)
}

/// The study under the rules that give its plan this hash. A job may have been submitted before an upgrade.
fn load_with_hash(path: &Path, hash: Digest) -> Result<Study> {
    let mut each = Rules::ALL.into_iter().rev().filter_map(|rules| Study::load_under(path, rules).ok());
    each.find(|study| study.plan().hash() == hash).map_or_else(|| Study::load(path), Ok)
}

fn setup(cause: std::io::Error) -> Error {
    Error::new(format!("can't start the executor: {cause}"))
}

/// The runtime that a run is executed on.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    // An episode whose sync has ended goes first, so that a crowd of them spreads out and doesn't bunch up.
    tokio::runtime::Builder::new_current_thread().global_queue_interval(2).enable_all().build().map_err(setup)
}

/// Runs with a progress bar. The first signal pauses; the second stops at once.
pub fn execute(runner: Runner, out: &Path, resume: bool) -> Result<RunSummary> {
    let pauser = runner.pauser();
    let preemptible = runner.preemptible;
    let runner = runner.on_progress(show_progress);
    let result = runtime()?.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt()).map_err(setup)?;
        // Without a handler, SIGTERM ends the process as a crash does, before a dying tool's result can be journaled.
        let mut terminate = (!preemptible).then(|| signal(SignalKind::terminate())).transpose().map_err(setup)?;
        let mut signalled = async || {
            tokio::select! { _ = interrupt.recv() => (), Some(()) = async { terminate.as_mut()?.recv().await } => () }
        };
        // A closing terminal may hang up twice, so that never stops the run at once.
        let mut hangup = process::hangups();
        let signals = async {
            tokio::select! { () = signalled() => (), Some(()) = async { hangup.as_mut()?.recv().await } => () }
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
        let template = "{wide_bar} {pos}/{len} cells, {msg}, {left} left";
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

/// How a run stands, for people.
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
    let projection = summary.projection.map(|projected| {
        let left = indicatif::HumanDuration(Duration::from_secs_f64(projected.seconds_left.ceil()));
        format!(
            "\nProjected for the whole run: {}; about {left} more",
            amount(projected.total, projected.total.cost_nanos > 0)
        )
    });
    let unexplained = summary
        .unexplained
        .iter()
        .map(|found| format!("\nUnexplained in {}: {}", count(found.cells, "cell"), found.message.replace('\n', " ")));
    let unexplained: String = unexplained.collect();
    let reused = summary.reused.map(|reused| format!("\nReused: {}", report::reused(&reused))).unwrap_or_default();
    let mut endings = report::endings(&summary.endings, &summary.warnings);
    if !summary.flagged.is_empty() {
        let run = quote_path(summary.path.as_ref());
        endings += &format!("\n{} `audit scan {run}` shows why.", report::flagged_scores(&summary.flagged));
    }
    format!(
        "{state}: {} of {} scored{failed}{attempts}.{cause}{unexplained}\nUsage: {}{reused}{}{endings}",
        progress.scored,
        count(progress.cells, "cell"),
        report::usage(&progress.usage),
        projection.unwrap_or_default()
    )
}

fn next_step(args: &Args, plan: &sealrun_core::plan::Plan, out: &Path, summary: &RunSummary) -> String {
    let study = quote_path(&args.study);
    let out = quote_path(out);
    let registry = args.announcing.flag();
    let shard = args.shard.map(|shard| format!(" --shard {shard}")).unwrap_or_default();
    let notary = args.notarizing.flags();
    let resume = format!("audit run {study}{shard} --out {out} --resume{registry}{notary}");
    match summary.pause {
        None if args.shard.is_some() => format!("Next, once all shards are closed: audit merge {out} … --out RUN"),
        None if plan.setups.iter().flat_map(|setup| &setup.scorers).any(|scorer| scorer.kind.against().is_some()) => {
            format!("Next, for the pairwise judge: audit rescore {out} --study {study} --out RUN2{registry}{notary}")
        }
        None if !plan.study.analysis.labels.is_empty() => format!("Next, for the planned labels: audit label {out}"),
        None if !notary.is_empty() => {
            format!("Next, with the notary's public key: audit analyze {out}{registry} --notary KEY")
        }
        None => format!("Next: audit analyze {out}{registry}"),
        Some(Pause::Unavailable | Pause::Blocked) if !notary.is_empty() => {
            format!("Next: ask whoever runs the notary to mend that cause, then {resume}")
        }
        Some(Pause::Budget) if args.shard.is_some() => {
            format!("Next: that is this shard's part of [budget]; raise the whole in the study, then {resume}")
        }
        Some(Pause::Budget) => format!("Next: raise [budget] in the study, then {resume}"),
        Some(Pause::ChangedFile) => format!("Next: put the file back, then {resume}"),
        Some(Pause::Host) => {
            format!("Next: make room in TMPDIR or set it to a larger disk, or lower --jobs; then {resume}")
        }
        Some(Pause::ModelChanged) => format!(
            "Next: if the model's name leads to the first one again, {resume}\n\
             To go on with the new one, add `waive = {{ model = \"why\" }}` under [analysis], and first audit amend {out} \
             --study {study} --reason TEXT. Every output will say so."
        ),
        Some(Pause::StopAfter) if summary.progress.failed > 0 => {
            format!("Next: `audit show {out}` lists the failures, which may keep the run from closing; then {resume}")
        }
        Some(Pause::Signal | Pause::StopAfter) => format!("Next: {resume}"),
        Some(Pause::Unavailable) => format!("Next: check the server and `base_url`, then {resume}"),
        Some(Pause::Blocked) => {
            format!("Next: check the key, the credit and `base_url`, then {resume}; another `model` needs a new run")
        }
        Some(Pause::Preflight) => {
            format!("Next: fix the server, then {resume}; a changed study needs `audit amend` first")
        }
        Some(Pause::Failures | Pause::FailureStreak) if !summary.unexplained.is_empty() => format!(
            "Next: an unexplained cell is neither scored nor drawn again. Say what its message means under [meanings] in \
             the study, such as \"some of its words\" = \"refused\". The others are \"completed\", \"truncated\", \
             \"invalid_output\", \"context_exhausted\", and \"retry\" if it was the server's fault.\n\
             Then audit amend {out} --study {study} --reason TEXT, and {resume}"
        ),
        Some(Pause::Failures | Pause::FailureStreak) => format!(
            "Next: `audit show {out}` lists the failures. Mend their cause, then {resume}\n\
             A change to the study, such as a higher `max_attempts` for a cell that has none left, needs `audit amend` \
             first. An `intervention_failure`, a `user_failure` or a `program_failure` is final, and needs a new run unless the plan \
             has a `missing` rule. `audit close` gives up."
        ),
    }
}
