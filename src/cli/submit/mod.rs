//! `audit submit`

mod job;
mod slurm;
mod status;

use std::{ffi::OsString, fs, num::NonZeroU32, path::PathBuf};

use super::{
    Exit,
    output::{self, quote_path},
};
use job::{Folder, Submission};
use sealrun_analysis::replay::json_diff;
use sealrun_core::{
    Error, Result,
    error::IoContext,
    journal::{Digest, layout},
    plan::Shard,
    text::count,
    verify,
};
use sealrun_run::{
    registration::Registration,
    run::{Runner, checked_reason, require_fit},
    study::Study,
};
use sealrun_store::{disk::RunDir, files, keys::Home, verify::PLUGINS};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Submit an array job of shards and their merge; given again, it submits what is not done
    Slurm(Slurm),
    /// Show how far each shard is, and what Slurm says of it
    Status(status::Args),
}

#[derive(clap::Args)]
struct Slurm {
    /// The study file, on a file system that all nodes share
    study: PathBuf,
    /// How many parts to split it into
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(Shard::MAX_COUNT)))]
    shards: u32,
    /// The folder for the merged run, by default runs/STUDY; shards, scripts and logs go to RUN.shards
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// How many episodes run at once in each shard
    #[arg(short, long, value_name = "N", default_value_t = Runner::DEFAULT_JOBS)]
    jobs: NonZeroU32,
    /// How many shards run at once
    #[arg(long, value_name = "N")]
    at_once: Option<NonZeroU32>,
    /// Commit each shard to this registration of the study
    #[arg(long, value_name = "FILE")]
    registration: Option<PathBuf>,
    /// Enter each shard in the registry of which this folder is a Git clone
    #[arg(long, value_name = "DIR")]
    registry: Option<PathBuf>,
    #[command(flatten)]
    notarizing: super::notarizing::Notarizing,
    /// Go on and merge although the code has changed, for this reason, which every output will show
    #[arg(long, value_name = "REASON")]
    accept_revision: Option<String>,
    /// An sbatch option for the merge alone, such as --merge-option=--gres=none
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    merge_option: Vec<OsString>,
    /// Write the scripts, print the sbatch commands, and submit nothing
    #[arg(long)]
    dry_run: bool,
    /// The site's own options for sbatch, such as --partition=gpu --time=4:00:00
    #[arg(last = true, value_name = "SBATCH_OPTION")]
    options: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<Exit> {
    match &args.command {
        Command::Slurm(args) => submit(args),
        Command::Status(args) => status::run(args),
    }
}

fn out_of(args: &Slurm, study: &Study) -> PathBuf {
    args.out.clone().unwrap_or_else(|| PathBuf::from("runs").join(job::plain_name(&study.plan().study.name)))
}

/// The study under the rules of the shards that have begun, or else of its registration.
fn load(args: &Slurm, registration: Option<&Registration>) -> Result<Study> {
    let study = Study::load_under(&args.study, registration.map(|found| found.study().rules).unwrap_or_default())?;
    let folder = Folder::of(&out_of(args, &study)).ok();
    let begun = folder
        .and_then(|folder| (1..=args.shards).find_map(|index| sealrun_run::run::stored_rules(&folder.shard(index))));
    Ok(begun.map(|rules| study.reloaded(rules.into())).transpose()?.flatten().unwrap_or(study))
}

fn submit(args: &Slurm) -> Result<Exit> {
    let registration = args.registration.as_ref().map(Registration::load).transpose()?;
    let study = load(args, registration.as_ref())?;
    let plan = study.plan();
    let hash = study.plan().hash();
    require_fit(Shard { index: 1, count: args.shards }, &study)?;
    let waiver = args.accept_revision.as_deref().map(|reason| checked_reason(reason, Some(&study))).transpose()?;
    super::registry::open(args.registry.as_deref())?;
    args.notarizing.open()?;
    [&args.options, &args.merge_option].into_iter().try_for_each(|options| slurm::check_options(options))?;
    let out = out_of(args, &study);
    RunDir::check_unused(&out).map_err(|error| error.hint("choose another --out"))?;
    let folder = Folder::of(&out)?;
    require_idle(&folder)?;
    let pending =
        pending(&folder, args.shards, &study, (hash, registration.as_ref().map(|it| Digest::of(&it.to_bytes()))))?;
    if (1..=args.shards).all(|index| folder.has_nothing_sealed(index)) {
        registration.iter().try_for_each(|registration| registration.require(plan, hash))?;
    }
    // The key is made here, so that the nodes don't race for it.
    let home = Home::locate()?;
    home.signer()?;
    let cells = (1..=args.shards).map(|index| plan.part(Shard::new(index, args.shards)).cells.len() as u64).collect();
    let mut submission = Submission { cells, shards_job: None, merge_job: None };
    fs::create_dir_all(folder.logs()).context("create", &folder.logs())?;
    folder.write_scripts(args, hash, waiver.as_deref(), &home)?;
    folder.record(&submission)?;
    let name = job::plain_name(&plan.study.name);
    let array = (!pending.is_empty()).then(|| slurm::array(&folder, &name, &pending, args));
    if args.dry_run {
        let merge = slurm::merge(&folder, &name, array.as_ref().map(|_| "JOB"), args);
        let commands: Vec<_> = array.iter().chain([&merge]).map(slurm::spelled).collect();
        output::print(&format!(
            "Wrote the scripts in {}, and submitted nothing.\n{}",
            quote_path(&folder.path),
            commands.join("\n")
        ))?;
        return Ok(Exit::Holds);
    }
    submission.shards_job = array.map(slurm::submit).transpose()?;
    folder.record(&submission)?;
    let started = submission.shards_job.as_ref().map(|job| format!("job {job} with {}", count(pending.len(), "shard")));
    let merge = slurm::submit(slurm::merge(&folder, &name, submission.shards_job.as_deref(), args));
    let merge = merge.map_err(|error| match &started {
        Some(started) => error.during(&format!("for the merge; {started} was submitted")),
        None => error,
    })?;
    let started = started.map(|started| started + ", and ").unwrap_or_default();
    output::print(&format!(
        "Submitted {started}job {merge} for the merge.\nNext: audit submit status {}",
        quote_path(&out)
    ))?;
    folder.record(&Submission { merge_job: Some(merge), ..submission }).map(|()| Exit::Holds)
}

fn require_idle(folder: &Folder) -> Result<()> {
    let Some(earlier) = folder.submission()? else { return Ok(()) };
    let Some((job, _)) = slurm::queue(&earlier)?.into_iter().next() else { return Ok(()) };
    Err(Error::new(format!("job {job} for {} is still in the queue", folder.path.display()))
        .hint(format!("wait for it, or end it with `scancel {}`", earlier.jobs().collect::<Vec<_>>().join(" "))))
}

/// The shards that are not closed yet. Those that have begun must be able to merge with what this submission makes.
fn pending(
    folder: &Folder,
    count: u32,
    study: &Study,
    (plan, registration): (Digest, Option<Digest>),
) -> Result<Vec<u32>> {
    let refuse = |index, cause: &str, hint: &str| {
        Err(Error::new(format!("{} {cause}", folder.shard(index).display())).hint(hint))
    };
    let mut pending = Vec::new();
    let mut first = None;
    let mut not_started = None;
    for index in 1..=count {
        let Some(log) = folder.glance(index)? else {
            pending.push(*not_started.insert(index));
            continue;
        };
        if log.created.shard != Shard::new(index, count) || log.created.registration != registration {
            let hint = "give the same --shards and --registration as before, or another --out";
            return refuse(index, "began with another split or another registration", hint);
        }
        if first.replace(log.created.plan) != Some(log.created.plan) && log.created.plan != plan {
            let began = verify::stored_plan(&files::unlisted_run(&folder.shard(index)), log.created.plan, PLUGINS)?;
            if !began.as_ref().is_some_and(|(began, _)| began.has_only_attempts_changed_in(study.plan())) {
                let now = (study.plan(), study.targets());
                let change =
                    began.and_then(|(plan, targets)| json_diff::plans([(&plan, &targets), now], ["there", "now"]));
                let cause = format!("began with another plan\n{}", change.unwrap_or_default());
                return refuse(index, &cause, "undo the change, or give another --out");
            }
        }
        if !log.is_final() && log.plan() != plan {
            return refuse(index, "has another `max_attempts`", "record the new one with `audit amend`");
        }
        let awaits_closing = log.notarized.is_some() && !folder.shard(index).join(layout::NOTARY).exists();
        pending.extend((!log.is_final() || awaits_closing).then_some(index));
    }
    match not_started.filter(|_| first.is_some_and(|first| first != plan)) {
        Some(index) => {
            let hint = format!(
                "with the first `max_attempts`, begin it by `audit run --shard {index}/{count} --stop-after 1`; then amend it"
            );
            refuse(index, "has not begun, and must begin with the plan that the others did", &hint)
        }
        None => Ok(pending),
    }
}
