//! Opening a run to write to it again.

use std::{fs::File, path::Path};

use super::run_journal::RunJournal;
use crate::{
    Error, Result,
    journal::{Signer, Trust, device::Device, disk::RunDir, evidence::Evidence, layout},
    verify::{self, VerifiedRun},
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

impl Reopened {
    /// Nothing is written yet.
    pub fn open(out: &Path, signer: &Signer, device: Device, verb: &'static str) -> Result<Self> {
        let dir = RunDir::existing(out, device);
        if Evidence::check(out)? {
            return Err(refusal(out, verb, "it is a pack, which never changes").hint("`audit unpack` gives its folder"));
        }
        // A closed run may be read-only, so the lock needs no right to write.
        let lock = Evidence::open(out)?.file(layout::RUN_JOURNAL)?.map(|file| dir.lock(file)).transpose()?;
        let unsound =
            || refusal(out, verb, "its evidence doesn't verify").hint(format!("see `audit verify {}`", out.display()));
        let run = verify::verify(out, &Trust::only(signer.public()))?.run().ok_or_else(unsound)?;
        if run.plan().is_import() {
            return Err(refusal(out, verb, "it is an import, which never changes").hint("import it again"));
        }
        run.require_whole(verb)?;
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
        self.run.contents.log.closed.is_some()
    }

    /// Clears away what a crash left, and gives the writer of `run.jsonl`.
    pub fn mend(&self) -> Result<RunJournal> {
        let (contents, dir) = (&self.run.contents, &self.dir);
        contents.leftovers.iter().try_for_each(|file| dir.remove(file))?;
        for (cell, attempt) in contents.each_attempt().filter(|(_, attempt)| attempt.status.is_none()) {
            let file = layout::episode(cell.id, attempt.number);
            if contents.evidence.has(&file) {
                dir.cut(&file, attempt.sealed.bytes)?;
            }
        }
        dir.cut(layout::RUN_JOURNAL, contents.log.sealed.bytes)?;
        let file = dir.journal(layout::RUN_JOURNAL)?;
        Ok(RunJournal::start(
            dir.clone(),
            file,
            self.signer.clone(),
            self.run.id(),
            contents.log.sealed,
            contents.log.tree.clone(),
        ))
    }
}

fn refusal(out: &Path, verb: &str, cause: &str) -> Error {
    Error::new(format!("{} can't be {verb}: {cause}", out.display()))
}
