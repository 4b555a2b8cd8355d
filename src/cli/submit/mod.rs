//! `audit submit`

mod job;
mod slurm;
mod status;

use std::{ffi::OsString, fs, num::NonZeroU32, path::PathBuf};

use super::{
    Exit,
    output::{self, word},
};
use crate::{
    Error, Result,
    error::IoContext,
    journal::{Digest, Home, disk::RunDir},
    plan::Shard,
    registration::Registration,
    run::{Runner, require_fit},
    study::Study,
    text::count,
};
use job::{Folder, Submission};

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

fn submit(args: &Slurm) -> Result<Exit> {
    let study = Study::load(&args.study)?;
    let (plan, hash) = (study.plan(), Digest::of(&study.plan().to_bytes()));
    require_fit(Shard { index: 1, count: args.shards }, &study)?;
    args.registration.iter().try_for_each(|file| Registration::read(file)?.require(plan, hash))?;
    super::registry::open(args.registry.as_deref())?;
    slurm::check_options(args.options.iter().chain(&args.merge_option))?;
    let out = args.out.clone().unwrap_or_else(|| PathBuf::from("runs").join(job::plain_name(&plan.study.name)));
    RunDir::check_unused(&out).map_err(|error| error.hint("choose another --out"))?;
    let folder = Folder::of(&out)?;
    let pending = pending(&folder, args.shards, hash)?;
    // The key is made here, so that the nodes don't race for it.
    let home = Home::locate()?;
    home.signer()?;
    let cells = (1..=args.shards).map(|index| plan.part(Shard::new(index, args.shards)).cells.len() as u64).collect();
    let mut submission = Submission { cells, shards_job: None, merge_job: None };
    fs::create_dir_all(folder.logs()).context("create", &folder.logs())?;
    folder.write_scripts(args, hash, &home)?;
    folder.record(&submission)?;
    let name = job::plain_name(&plan.study.name);
    let array = (!pending.is_empty()).then(|| slurm::array(&folder, &name, &pending, args));
    if args.dry_run {
        let merge = slurm::merge(&folder, &name, array.as_ref().map(|_| "JOB"), args);
        let commands: Vec<_> = array.iter().chain([&merge]).map(slurm::spelled).collect();
        output::print(&format!(
            "Wrote the scripts in {}, and submitted nothing.\n{}",
            word(&folder.path),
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
    output::print(&format!("Submitted {started}job {merge} for the merge.\nNext: audit submit status {}", word(&out)))?;
    folder.record(&Submission { merge_job: Some(merge), ..submission }).map(|()| Exit::Holds)
}

/// The shards that are not closed yet. What an earlier submission began must be over, and be of the same split.
fn pending(folder: &Folder, shards: u32, plan: Digest) -> Result<Vec<u32>> {
    if let Some(earlier) = folder.submission()? {
        let place = folder.path.display();
        if let Some((job, _)) = slurm::queue(&earlier)?.into_iter().next() {
            let jobs = earlier.jobs().collect::<Vec<_>>().join(" ");
            return Err(Error::new(format!("job {job} for {place} is still in the queue"))
                .hint(format!("wait for it, or end it with `scancel {jobs}`")));
        }
    }
    let mut pending = Vec::new();
    for index in 1..=shards {
        let (path, log) = (folder.shard(index), folder.glance(index)?);
        let is_other = |log: &crate::verify::RunLog| log.plans().all(|hash| hash != plan) && !log.is_final();
        match log {
            Some(log) if log.created.shard != Shard::new(index, shards) || is_other(&log) => {
                let hint = "give the same study and --shards as before, or another --out; after a change to `max_attempts`, \
                            `audit amend` each shard that is open";
                return Err(Error::new(format!("{} has another plan or another split", path.display())).hint(hint));
            }
            Some(log) if log.is_final() => {}
            _ => pending.push(index),
        }
    }
    Ok(pending)
}
