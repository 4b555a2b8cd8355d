//! Opening a run to write to it again.

use std::{fs::File, path::Path};

use super::run_journal::RunJournal;
use sealrun_core::{Error, Result, event::RunEvent, journal::layout, verify::VerifiedRun};
use sealrun_store::{
    device::Device,
    disk::RunDir,
    files,
    keys::{Signer, Trust},
    lease::Lease,
    verify::Expectations,
};

/// A run that verifies, that is sealed by our own key, and that nobody else is writing.
pub struct Reopened {
    pub run: VerifiedRun,
    pub dir: RunDir,
    signer: Signer,
    /// What is being done to it, as a past participle.
    verb: &'static str,
    _lock: Option<File>,
}

/// A folder that nobody else is writing, and that is not checked yet.
pub struct Locked {
    dir: RunDir,
    file: Option<File>,
}

impl Locked {
    pub fn take(out: &Path, device: Device, verb: &str) -> Result<Self> {
        let dir = RunDir::existing(out, device);
        if files::is_pack(out)? {
            return Err(refusal(out, verb, "it is a pack, which never changes").hint("`audit unpack` gives its folder"));
        }
        // A closed run may be read-only, so the lock needs no right to write.
        let file =
            files::file_of(&files::unlisted_run(out), layout::RUN_JOURNAL)?.map(|file| dir.lock(file)).transpose()?;
        if file.is_none() && out.join(layout::DISCLOSURE).exists() {
            return Err(refusal(out, verb, "it is a disclosure of chosen episodes").hint("give the whole run"));
        }
        Ok(Self { dir, file })
    }
}

impl Reopened {
    /// Nothing is written yet.
    pub fn open(out: &Path, signer: &Signer, device: Device, verb: &'static str) -> Result<Self> {
        let locked = Locked::take(out, device, verb)?;
        let run = Expectations::new(Trust::only(signer.public())).check(files::open_run(out)?)?.run();
        Self::checked(out, (locked, run), signer, verb)
    }

    /// The same, given what a check under the lock has found: the run, if it holds.
    pub fn checked(
        out: &Path,
        (Locked { dir, file: lock }, run): (Locked, Option<VerifiedRun>),
        signer: &Signer,
        verb: &'static str,
    ) -> Result<Self> {
        let unsound =
            || refusal(out, verb, "its evidence doesn't verify").hint(format!("see `audit verify {}`", out.display()));
        let run = run.ok_or_else(|| unsound().of_evidence())?;
        if run.plan().is_import() {
            return Err(refusal(out, verb, "it is an import, which never changes").hint("import it again"));
        }
        if run.key() != signer.public() {
            let cause = format!("it was sealed by {}, which is not your key", run.key().fingerprint());
            return Err(refusal(out, verb, &cause).hint("set AUDIT_HOME to the folder that holds that key"));
        }
        Ok(Self { run, dir, signer: signer.clone(), verb, _lock: lock })
    }

    pub fn refuse(&self, cause: &str) -> Error {
        refusal(self.run.path(), self.verb, cause)
    }

    /// Whether `run.jsonl` has its close, be the last checkpoint in place or not.
    pub fn has_close(&self) -> bool {
        self.run.run_log().closed.is_some()
    }

    /// Clears away what a crash left, and gives the writer of `run.jsonl`.
    pub fn repair(&self) -> Result<RunJournal> {
        let dir = &self.dir;
        self.run.leftovers().iter().try_for_each(|file| dir.remove(file))?;
        for (cell, attempt) in self.run.attempts().filter(|(_, attempt)| attempt.status.is_none()) {
            let file = layout::episode(cell.id, attempt.number);
            if self.run.evidence().has(&file) {
                dir.cut(&file, attempt.sealed.bytes)?;
            }
        }
        dir.cut(layout::RUN_JOURNAL, self.run.run_log().sealed.bytes)?;
        let file = dir.journal(layout::RUN_JOURNAL)?;
        Ok(RunJournal::start(
            dir.clone(),
            file,
            self.signer.clone(),
            self.run.id(),
            self.run.run_log().sealed,
            self.run.run_log().tree.clone(),
        ))
    }
}

fn refusal(out: &Path, verb: &str, cause: &str) -> Error {
    Error::new(format!("{} can't be {verb}: {cause}", out.display()))
}

/// The device for a shard, which may be on a file system whose locks can't be relied on.
pub async fn leased(out: &Path) -> Result<Device> {
    out.parent().map(|above| RunDir::check_outside_runs(&above.join("."))).transpose()?;
    let folder = out.to_owned();
    let lease = tokio::task::spawn_blocking(move || Lease::take(&folder)).await;
    Ok(Device { lease: Some(lease.map_err(|cause| Error::new(cause.to_string()))??), ..Device::default() })
}

/// The device for the run in `out`, whatever it is.
pub async fn device_for(out: &Path) -> Result<Device> {
    let is_shard = || {
        let mut reader = files::unlisted_run(out).journal(layout::RUN_JOURNAL).ok()??;
        let (line, _) = reader.next_line().ok()??;
        let RunEvent::RunCreated(created) = RunEvent::decode(line.kind, line.data)?.ok()? else { return None };
        created.shard
    };
    if is_shard().is_some() { leased(out).await } else { Ok(Device::default()) }
}
