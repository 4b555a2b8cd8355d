//! Slurm's own programs: `sbatch` and `squeue`.

use std::{
    ffi::OsString,
    process::{Command, Stdio},
};

use indexmap::IndexMap;

use super::{
    Slurm,
    job::{Folder, MERGE_SCRIPT, SHARD_SCRIPT, Submission},
};
use sealrun_core::{Error, Result, text};

/// Refuses the options that would undo ours.
pub fn check_options(options: &[OsString]) -> Result<()> {
    let mut awaits_value = false;
    for option in options.iter().map(|option| option.to_string_lossy()) {
        let is_value = std::mem::replace(&mut awaits_value, option.starts_with('-') && !option.contains('='));
        let hint = match option.split('=').next().unwrap_or_default() {
            word if !word.starts_with('-') && !is_value => "sbatch would take that word for the script",
            name if name == "--array" || name.starts_with("-a") => "--shards gives the array, and --at-once its limit",
            "--wrap" => "the job runs the study, and nothing else",
            "--wait" | "-W" => "`audit submit status RUN --wait` waits for the merge",
            "--test-only" => "--dry-run prints the commands",
            "--clusters" | "-M" => "submit on that cluster, or set SLURM_CLUSTERS",
            _ => continue,
        };
        return Err(Error::new(format!("the sbatch option {} can't be given", text::list([option]))).hint(hint));
    }
    Ok(())
}

/// The site's options come after ours, and so win.
fn sbatch(folder: &Folder, name: String, log: &str, args: &Slurm) -> Command {
    let mut command = Command::new("sbatch");
    command.args(["--parsable", "--requeue", "--open-mode=append", &format!("--job-name={name}")]);
    // A path in --output is a pattern, in which a backslash turns the patterns off.
    let logs = folder.logs().to_string_lossy().replace('%', "%%");
    command.arg(format!("--output={logs}/{log}.log")).args(&args.options);
    command
}

pub fn array(folder: &Folder, name: &str, shards: &[u32], args: &Slurm) -> Command {
    let range =
        |run: &[u32]| if run.len() > 1 { format!("{}-{}", run[0], run[run.len() - 1]) } else { run[0].to_string() };
    let ranges: Vec<_> = shards.chunk_by(|a, b| a + 1 == *b).map(range).collect();
    let limit = args.at_once.map(|limit| format!("%{limit}")).unwrap_or_default();
    let mut command = sbatch(folder, name.into(), "%a", args);
    command.arg(format!("--array={}{limit}", ranges.join(","))).arg(folder.path.join(SHARD_SCRIPT));
    command
}

/// It starts however the shards' job ends, so that it never stays in the queue, and its log says what is missing.
pub fn merge(folder: &Folder, name: &str, after: Option<&str>, args: &Slurm) -> Command {
    let mut command = sbatch(folder, format!("{name}-merge"), "merge", args);
    command.args(&args.merge_option).args(after.map(|job| format!("--dependency=afterany:{job}")));
    command.arg(folder.path.join(MERGE_SCRIPT));
    command
}

pub fn spelled(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| text::shell_quote(&word.to_string_lossy())).collect::<Vec<_>>().join(" ")
}

fn ask(mut command: Command, hint: &str) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().map_err(|cause| {
        Error::new(format!("can't run `{program}`: {cause}"))
            .hint("give this command on a login node, with Slurm on the PATH")
    })?;
    if !output.status.success() {
        return Err(
            Error::new(format!("`{program}` failed: {}", String::from_utf8_lossy(&output.stderr).trim())).hint(hint)
        );
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Gives the job's id.
pub fn submit(command: Command) -> Result<String> {
    let printed = ask(command, "fix the options after `--`; --dry-run prints the whole commands")?;
    // A site's wrapper may print more, and the id may have its cluster after a semicolon.
    let id = printed.lines().filter_map(|line| line.split(';').next()).rfind(|id| id.parse::<u64>().is_ok());
    let cause = || format!("`sbatch` gave no job id: {}", text::shorten(printed.trim(), 500));
    id.map(str::to_owned).ok_or_else(|| Error::new(cause()).hint("see in `squeue` whether the job was submitted"))
}

/// The state of each of these jobs that is still in the queue, by `JOB` or `JOB_TASK`.
pub fn queue(submission: &Submission) -> Result<IndexMap<String, String>> {
    if submission.jobs().next().is_none() {
        return Ok(IndexMap::new());
    }
    // Asking by id fails for a job that Slurm has forgotten.
    let mut command = Command::new("squeue");
    let user = rustix::process::getuid().as_raw();
    command.args(["--noheader", "--all", "--array", "--states=all", "--format=%i %T %r", &format!("--user={user}")]);
    let printed = ask(command, "try again when Slurm answers")?;
    let over = [
        "COMPLETED",
        "FAILED",
        "CANCELLED",
        "TIMEOUT",
        "NODE_FAIL",
        "PREEMPTED",
        "BOOT_FAIL",
        "DEADLINE",
        "OUT_OF_MEMORY",
    ];
    let entry = |line: &str| {
        let mut words = line.trim().splitn(3, ' ');
        let id = words.next()?;
        let state = words.next()?;
        let reason = words.next().filter(|&reason| reason != "None");
        let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        (submission.jobs().any(|job| id.split('_').next() == Some(job)) && !over.contains(&state))
            .then(|| (id.to_owned(), state.to_lowercase() + &reason))
    };
    Ok(printed.lines().filter_map(entry).collect())
}
