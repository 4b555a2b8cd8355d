//! The notary's public log on its disk, with its checkpoints and its proofs.

use std::path::{Path, PathBuf};

use super::{
    lines::{self, Lines},
    refusal::Refusal,
};
use crate::notary::protocol::PAGE_BYTES;
use sealrun_core::{
    Error, Result,
    error::IoContext,
    journal::{Digest, RunId, checkpoint::Checkpoint, merkle},
    json,
    notary::{Closing, Entry, PublicLog, log_id},
};
use sealrun_store::keys::Signer;

pub struct LogFile {
    file: Lines,
    entries: Vec<Entry>,
    leaves: Vec<Digest>,
    /// A sync has failed, so nothing is known of what is on disk.
    is_spoiled: bool,
}

fn path(dir: &Path) -> PathBuf {
    dir.join("log.jsonl")
}

/// The entries, read while the notary may be serving.
pub fn entries(dir: &Path) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    if path(dir).exists() {
        lines::read(&path(dir), |line| serde_json::from_slice(line).map(|entry| entries.push(entry)).is_ok())?;
    }
    Ok(entries)
}

impl LogFile {
    pub fn open(dir: &Path) -> Result<Self> {
        let mut entries = Vec::<Entry>::new();
        let file =
            Lines::open(path(dir), |line| serde_json::from_slice(line).map(|entry| entries.push(entry)).is_ok())?;
        let leaves = entries.iter().map(|entry| merkle::hash_leaf(&json::to_vec(entry))).collect();
        Ok(Self { file, entries, leaves, is_spoiled: false })
    }

    pub fn log(&self) -> PublicLog<'_> {
        PublicLog(&self.entries)
    }

    /// Nobody is shown an entry before it is on disk.
    pub fn add(&mut self, entry: Entry) -> Result<()> {
        if self.is_spoiled {
            return Err(Error::new("a sync has failed")
                .at(self.file.path(), None)
                .hint("mend the disk, and start the notary again"));
        }
        let line = json::to_vec(&entry);
        let file = self.file.add(&[&line[..], b"\n"].concat())?;
        file.sync_data().context("write", self.file.path()).inspect_err(|_| self.is_spoiled = true)?;
        self.leaves.push(merkle::hash_leaf(&line));
        self.entries.push(entry);
        Ok(())
    }

    /// The signed checkpoint of the first `size` entries.
    pub fn checkpoint(&self, size: usize, signer: &Signer) -> String {
        Checkpoint { run: log_id(&signer.public()), size: size as u64, root: merkle::root_of(&self.leaves[..size]) }
            .sign(signer)
    }

    /// A run's closing, if it is closed. It is the same whenever it is asked for.
    pub fn closing(&self, run: RunId, signer: &Signer) -> Option<Closing> {
        let size =
            1 + self.entries.iter().rposition(|entry| matches!(entry, Entry::Closed(closed) if closed.run == run))?;
        PublicLog(&self.entries[..size]).closing(self.checkpoint(size, signer))
    }

    /// Whole lines, from this entry on.
    pub fn page(&self, from: usize) -> Vec<u8> {
        let mut page = Vec::new();
        for entry in self.entries.iter().skip(from) {
            json::write(&mut page, entry);
            page.push(b'\n');
            if page.len() >= PAGE_BYTES / 4 {
                break;
            }
        }
        page
    }

    pub fn consistency(&self, old: usize, new: usize) -> Result<Vec<Digest>, Refusal> {
        let leaves = self.leaves.get(..new).filter(|_| (1..=new).contains(&old));
        Ok(merkle::consistency_proof(leaves.ok_or_else(|| Refusal::new(400, "the log has had no such sizes"))?, old))
    }
}
