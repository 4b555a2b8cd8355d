//! `audit submit status`

use std::{path::PathBuf, thread, time::Duration};

use super::{job::Folder, slurm};
use crate::cli::{
    Exit,
    output::{self, quote_path},
};
use sealrun_core::{Error, Result, verify};
use sealrun_report::table::{align, row};
use sealrun_store::{disk::RunDir, files};

/// A scheduler serves many users, so it is asked less and less often.
const WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];

#[derive(clap::Args)]
pub struct Args {
    /// The folder that the merged run goes to
    run: PathBuf,
    /// First wait until no job of it is in the queue
    #[arg(long)]
    wait: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let folder = Folder::of(&args.run)?;
    let submission = folder.submission()?.ok_or_else(|| {
        Error::new(format!("nothing was submitted for {}", args.run.display()))
            .hint("give the --out of `audit submit slurm`")
    })?;
    let mut queue = Default::default();
    let mut wait = WAITS[0];
    while RunDir::check_unused(&folder.run).is_ok() {
        queue = slurm::queue(&submission)?;
        if !args.wait || queue.is_empty() {
            break;
        }
        thread::sleep(wait);
        wait = wait.mul_f64(1.1).min(WAITS[1]);
    }
    let logs = (1..=submission.cells.len() as u32).map(|index| folder.glance(index)).collect::<Result<Vec<_>>>()?;
    let made = verify::glance(&files::unlisted_run(&folder.run))?.ok().filter(|log| log.is_final());
    let merged = made.and_then(|log| log.merged).is_some_and(|(_, merged)| {
        merged.shards.iter().map(|shard| Some(shard.root)).eq(logs.iter().map(|log| log.as_ref().map(|log| log.root)))
    });
    let in_queue =
        |job: Option<String>| job.and_then(|job| queue.get(&job)).filter(|_| !merged).map_or("-", String::as_str);
    let mut rows = vec![row!["shard", "scored", "starts", "journal", "slurm"]];
    for ((index, cells), log) in (1..).zip(&submission.cells).zip(logs) {
        let state = log.as_ref().map_or("not started".into(), |log| match log.paused {
            _ if log.is_final() => "closed".into(),
            Some(reason) => format!("paused ({reason})"),
            None => "open".into(),
        });
        let (scored, starts) = log.map_or((0, 0), |log| (log.scored(), log.starts.len()));
        let job = submission.shards_job.as_ref().map(|job| format!("{job}_{index}"));
        rows.push(row![index, format!("{scored} of {cells}"), starts, state, in_queue(job)]);
    }
    rows.push(row![
        "merge",
        "",
        "",
        if merged { "closed" } else { "not made" },
        in_queue(submission.merge_job.clone())
    ]);
    let next = match () {
        _ if merged => format!("Next: audit analyze {}", quote_path(&args.run)),
        _ if RunDir::check_unused(&folder.run).is_err() => {
            format!(
                "STOPPED: {} is not the merge of these shards.\nNext: move it away, and submit again",
                quote_path(&args.run)
            )
        }
        _ if submission.jobs().next().is_none() => "No job was submitted.".into(),
        _ if queue.is_empty() => format!(
            "STOPPED: no job is left, and there is no merged run. The logs in {} say why.\n\
             Next: fix that, and give the same `audit submit slurm` again",
            quote_path(&folder.logs())
        ),
        _ => "These counts are those of each run.jsonl. The merge verifies the episodes.".into(),
    };
    output::print(&format!("{}\n\n{next}", align(&rows).trim_end()))?;
    Ok(if merged { Exit::Holds } else { Exit::Unproved })
}
