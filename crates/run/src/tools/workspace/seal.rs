//! A note in a room that says what state it is in, and that holds only while none of its files has changed.
//!
//! A resume may find a room that a crash left in the middle of a call, or from which a cleaner has taken old files.

use std::{fs, io, os::unix::fs::MetadataExt as _, sync::LazyLock};

use cap_std::fs::MetadataExt;
use sha2::{Digest as _, Sha256};

use super::{Room, tree::Tree};
use sealrun_core::journal::Digest;

/// Files that were never synced can be trusted until the machine restarts.
static BOOT: LazyLock<Option<String>> = LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").ok());

impl Room {
    /// Notes what state the room is in.
    pub fn seal(&self, state: &str) -> io::Result<()> {
        let boot = BOOT.as_deref().unwrap_or_default();
        fs::write(self.path.join("state"), format!("{boot}{}\n{state}", self.fingerprint()?))
    }

    /// Whether it has been sealed, be that still true or not.
    pub fn has_seal(&self) -> bool {
        self.path.join("state").exists()
    }

    /// The state that it was sealed in, if it is still in that.
    pub fn sealed_state(&self) -> Option<String> {
        let ours = self.path.parent()?.symlink_metadata().ok()?.uid() == rustix::process::geteuid().as_raw();
        let note = fs::read_to_string(self.path.join("state")).ok().filter(|_| ours)?;
        let (fingerprint, state) = note.strip_prefix(BOOT.as_deref()?)?.split_once('\n')?;
        (fingerprint == self.fingerprint().ok()?.to_string()).then(|| state.to_owned())
    }

    /// The hash of every entry's name, size, permissions and time. No file is read.
    pub fn fingerprint(&self) -> io::Result<Digest> {
        let mut entries = Vec::new();
        self.unlock();
        for (side, dir) in [self.workspace(), self.tmp()].iter().enumerate() {
            Tree::open(dir, None)?.walk(&[], &mut |entry| {
                let found = entry.metadata;
                // A walk may give a folder back its rights, and its own time changes with each file that comes and goes.
                let facts = (!found.is_dir()).then(|| (found.len(), found.mode(), found.mtime(), found.mtime_nsec()));
                entries.push(format!("{side} {facts:?} {:?}\n", entry.path));
                Ok(())
            })?;
        }
        entries.sort_unstable();
        Ok(entries.iter().fold(Sha256::new(), |hasher, entry| hasher.chain_update(entry)).into())
    }
}
