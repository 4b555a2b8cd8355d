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
use sealrun_core::{
    Error, Result,
    error::IoContext,
    journal::Digest,
    json,
    verify::{self, RunLog},
};
use sealrun_report as report;
use sealrun_run::proxy::BRIDGE;
use sealrun_store::{
    disk::{self, RunDir},
    files,
    keys::Home,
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

    pub fn has_nothing_sealed(&self, index: u32) -> bool {
        !self.shard(index).exists() || RunDir::has_nothing_sealed(&self.shard(index))
    }

    /// What a shard's `run.jsonl` says, if it has begun.
    pub fn glance(&self, index: u32) -> Result<Option<RunLog>> {
        let path = self.shard(index);
        if self.has_nothing_sealed(index) {
            return Ok(None);
        }
        let wrong = |findings: Vec<_>| {
            Error::new(format!("{} doesn't verify\n{}", path.display(), report::findings(&findings)))
        };
        verify::glance(&files::unlisted_run(&path))?.map(Some).map_err(|findings| wrong(findings).of_evidence())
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
    pub fn write_scripts(&self, args: &Slurm, plan: Digest, waiver: Option<&str>, home: &Home) -> Result<()> {
        let whole = |path: &Path| std::path::absolute(path).context("find", path).map(|path| quoted(path.as_os_str()));
        let audit = whole(BRIDGE.get().ok_or_else(|| Error::new("the path of `audit` itself is not known"))?)?;
        let mut start = b"#!/bin/sh\nset -eu\n".to_vec();
        let mut set = |name: &str, value: Vec<u8>| start.extend([name.as_bytes(), b"=", &value, b"\n"].concat());
        set("export AUDIT_HOME", whole(home.path())?);
        set("audit", audit);
        for (name, path) in [("study", &args.study), ("shards", &self.path), ("run", &self.run)] {
            set(name, whole(path)?);
        }
        let mut flag = |name: &str, value: Option<Vec<u8>>| {
            let variable = name.replace('-', "_");
            value.map(|value| set(&variable, value)).map_or(String::new(), |()| format!(" --{name}=\"${variable}\""))
        };
        let registration = flag("registration", args.registration.as_deref().map(whole).transpose()?);
        let common = flag("registry", args.registry.as_deref().map(whole).transpose()?)
            + &flag("accept-revision", waiver.map(|reason| quoted(reason.as_ref())));
        let count = args.shards;
        let jobs = args.jobs;
        let notary = args.notarizing.flags();
        let shard = format!(
            r#"mkdir -p "$shards/$SLURM_ARRAY_TASK_ID"
exec "$audit" run "$study" --shard "$SLURM_ARRAY_TASK_ID/{count}" --out "$shards/$SLURM_ARRAY_TASK_ID" \
  --resume --preemptible --jobs {jobs} --plan-hash {plan}{registration}{notary}{common}
"#
        );
        let all: String = (1..=count).map(|index| format!(r#" "$shards/{index}""#)).collect();
        let merge = format!("exec \"$audit\" merge{all} --out \"$run\"{common}\n");
        [(SHARD_SCRIPT, shard), (MERGE_SCRIPT, merge)]
            .into_iter()
            .try_for_each(|(name, rest)| self.write(name, &[&start, rest.as_bytes()].concat()))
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
