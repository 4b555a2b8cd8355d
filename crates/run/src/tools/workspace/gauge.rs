//! Noticing that the folder for temporary files is full, or has been wiped. Whatever a program gave meanwhile may be
//! the host's doing and not the agent's.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

/// A disk with less room than this is full.
const LEAST_FREE_BYTES: u64 = 64 << 10;
const LEAST_FREE_FILES: u64 = 8;
/// A file in the run's folder that is gone if the folder was wiped.
const WITNESS: &str = "in-use";

pub struct Gauge {
    /// The run's folder there.
    root: PathBuf,
    has_witness: AtomicBool,
    /// How often trouble was seen, and what it was the last time.
    alarms: Mutex<(u64, String)>,
}

/// A moment, from which on trouble counts.
#[derive(Clone, Copy)]
pub struct Mark(u64);

/// Whether this output says that a disk or a quota is full.
pub fn tells_of_full_disk(output: &[u8]) -> bool {
    let said = ["o space left on device", "isk quota exceeded", "ENOSPC", "disk is full"];
    said.iter().any(|words| memchr::memmem::find(output, words.as_bytes()).is_some())
}

impl Gauge {
    pub fn new(root: PathBuf) -> Self {
        Self { root, has_witness: AtomicBool::new(false), alarms: Mutex::default() }
    }

    fn folder(&self) -> &Path {
        self.root.parent().unwrap_or(&self.root)
    }

    /// Leaves the witness in the run's folder, the first time that this is asked.
    pub fn place_witness(&self) -> io::Result<()> {
        if !self.has_witness.load(Ordering::Relaxed) {
            fs::write(self.root.join(WITNESS), "")?;
            self.has_witness.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    pub fn remove_witness(&self) {
        self.has_witness.store(false, Ordering::Relaxed);
        let _ = fs::remove_file(self.root.join(WITNESS));
    }

    pub fn raise(&self, trouble: &str) {
        self.raise_for(format!("{}, the folder for temporary files, {trouble}", self.folder().display()));
    }

    /// Raises the alarm for any trouble of the host's.
    pub fn raise_for(&self, cause: String) {
        let mut alarms = self.alarms.lock().unwrap_or_else(PoisonError::into_inner);
        *alarms = (alarms.0 + 1, cause);
    }

    pub fn mark(&self) -> Mark {
        Mark(self.alarms.lock().unwrap_or_else(PoisonError::into_inner).0)
    }

    /// The latest trouble that anyone has seen since `mark`.
    pub fn trouble_since(&self, mark: Mark) -> Option<String> {
        let alarms = self.alarms.lock().unwrap_or_else(PoisonError::into_inner);
        (alarms.0 > mark.0).then(|| alarms.1.clone())
    }

    /// Raises the alarm if there is trouble now.
    pub fn look(&self) {
        if self.has_witness.load(Ordering::Relaxed) && !self.root.join(WITNESS).exists() {
            self.raise("has lost this run's workspaces");
        } else if self.has_less_room_than(LEAST_FREE_BYTES) {
            self.raise("is full");
        }
    }

    /// A program says that the disk was full, and may have deleted its files since. That is believed if the disk
    /// lacks the room that the program was `promised`, since an agent can print anything.
    pub fn weigh_complaint(&self, promised: u64) {
        // A quota doesn't show in the disk's counts.
        let write =
            || io::Write::write_all(&mut tempfile::tempfile_in(self.folder())?, &[0; LEAST_FREE_BYTES as usize]);
        if self.has_less_room_than(promised) || write().is_err() {
            self.raise("has run out of room");
        }
    }

    /// Some file systems report no sizes, or no count of files.
    fn has_less_room_than(&self, bytes: u64) -> bool {
        rustix::fs::statvfs(self.folder()).is_ok_and(|disk| {
            let lacks_bytes = disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes;
            lacks_bytes || (disk.f_files > 0 && disk.f_favail < LEAST_FREE_FILES)
        })
    }
}
