//! The folder of a submission: its shards, the scripts that make and merge them, and the ids of their jobs.

use std::{
    ffi::OsStr,
    fs,
    io::ErrorKind,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::Slurm;
use crate::{
    Error, Result,
    error::IoContext,
    journal::{
        Digest, Home,
        disk::{self, RunDir},
        evidence::Evidence,
    },
    json, report,
    verify::{self, RunLog},
};

pub const SHARD_SCRIPT: &str = "shard.sh";
pub const MERGE_SCRIPT: &str = "merge.sh";
const RECORD: &str = "submission.json";

/// What was last submitted. It is no evidence.
#[derive(Serialize, Deserialize)]
pub struct Submission {
    /// How many cells each shard has.
    pub cells: Vec<u64>,
    pub shards_job: Option<String>,
    pub merge_job: Option<String>,
}

impl Submission {
    pub fn jobs(&self) -> impl Iterator<Item = &str> {
        self.shards_job.iter().chain(&self.merge_job).map(String::as_str)
    }
}

/// Both paths are absolute, since a job starts elsewhere.
pub struct Folder {
    pub path: PathBuf,
    pub run: PathBuf,
}

impl Folder {
    /// That for the merged run `run`.
    pub fn of(run: &Path) -> Result<Self> {
        let run: PathBuf = std::path::absolute(run).context("find", run)?.components().collect();
        let mut path = run.clone().into_os_string();
        path.push(".shards");
        Ok(Self { path: path.into(), run })
    }

    pub fn shard(&self, index: u32) -> PathBuf {
        self.path.join(index.to_string())
    }

    pub fn logs(&self) -> PathBuf {
        self.path.join("logs")
    }

    /// What a shard's `run.jsonl` says, if it has begun.
    pub fn glance(&self, index: u32) -> Result<Option<RunLog>> {
        let path = self.shard(index);
        if !path.exists() || RunDir::is_unborn(&path) {
            return Ok(None);
        }
        let wrong = |findings: Vec<_>| {
            Error::new(format!("{} doesn't verify\n{}", path.display(), report::findings(&findings)))
        };
        verify::glance(&Evidence::unlisted(&path))?.map(Some).map_err(|findings| wrong(findings).of_evidence())
    }

    pub fn submission(&self) -> Result<Option<Submission>> {
        let path = self.path.join(RECORD);
        let damaged = |cause| Error::new(json::cause(&cause)).at(&path, None).hint("remove it, and submit again");
        match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => serde_json::from_slice(&read.context("read", &path)?).map(Some).map_err(damaged),
        }
    }

    pub fn record(&self, submission: &Submission) -> Result<()> {
        self.write(RECORD, &json::to_vec(submission))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        disk::replace(&self.path.join(name), bytes).context("write", &self.path.join(name))
    }

    /// A shard's script starts it or goes on with it, so a requeued task needs nothing else.
    pub fn write_scripts(&self, args: &Slurm, plan: Digest, home: &Home) -> Result<()> {
        let whole = |path: &Path| std::path::absolute(path).context("find", path).map(|path| quoted(path.as_os_str()));
        let audit = whole(&std::env::current_exe().context("find", Path::new("audit"))?)?;
        let start = [
            &b"#!/bin/sh\nset -eu\nexport AUDIT_HOME="[..],
            &whole(home.path())?,
            b"\ncd ",
            &whole(&self.path)?,
            b"\n",
        ]
        .concat();
        let reason =
            args.accept_revision.iter().map(|reason| [&b" --accept-revision="[..], &quoted(reason.as_ref())].concat());
        let (reason, mut flags) = (reason.collect::<Vec<_>>().concat(), Vec::new());
        for (flag, path) in [(" --registration ", &args.registration), (" --registry ", &args.registry)] {
            flags.extend(path.as_deref().map(whole).transpose()?.map(|path| [flag.as_bytes(), &path].concat()));
        }
        let (count, jobs) = (args.shards, args.jobs);
        let run = format!(
            " --shard \"$shard/{count}\" --out \"$PWD/$shard\" --resume --preemptible --jobs {jobs} \\\n  --plan {plan}"
        );
        let exec = b"shard=$SLURM_ARRAY_TASK_ID\nmkdir -p \"$shard\"\nexec ";
        let study = whole(&args.study)?;
        self.write(
            SHARD_SCRIPT,
            &[&start[..], exec, &audit, b" run ", &study, run.as_bytes(), &flags.concat(), &reason, b"\n"].concat(),
        )?;
        let shards: String = (1..=count).map(|index| format!(" {index}")).collect();
        let out = whole(&self.run)?;
        self.write(
            MERGE_SCRIPT,
            &[&start[..], b"exec ", &audit, b" merge", shards.as_bytes(), b" --out ", &out, &reason, b"\n"].concat(),
        )
    }
}

/// Any bytes as one word of a script.
fn quoted(text: &OsStr) -> Vec<u8> {
    let parts: Vec<_> = text.as_bytes().split(|&byte| byte == b'\'').collect();
    [&b"'"[..], &parts.join(&br"'\''"[..]), b"'"].concat()
}

/// A study's name as that of a folder or a job.
pub fn plain_name(name: &str) -> String {
    name.chars().take(60).map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect()
}
