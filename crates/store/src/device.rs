//! The few operations that every write to a run is made of. A test can stand behind them, to see
//! what would survive a power cut at each.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Arc,
};

use crate::lease::Lease;

#[derive(Debug, Clone, Copy)]
pub enum Operation<'a> {
    MakeDir(&'a Path),
    /// The file is made if it is not there.
    Open(&'a Path),
    Append(&'a Path, &'a [u8]),
    Truncate(&'a Path, u64),
    Rename(&'a Path, &'a Path),
    Remove(&'a Path),
    SyncFile(&'a Path),
    SyncDir(&'a Path),
}

/// Is told of each operation before it happens, and can make it fail. Syncs then go to it alone.
pub type Simulation = dyn Fn(Operation) -> io::Result<()> + Send + Sync;

#[derive(Clone, Default)]
pub struct Device {
    pub simulation: Option<Arc<Simulation>>,
    /// It stands in for the lock on `run.jsonl`, and each operation needs it.
    pub lease: Option<Arc<Lease>>,
}

impl Device {
    /// A device for a test.
    pub fn simulated(simulation: impl Fn(Operation) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self { simulation: Some(Arc::new(simulation)), lease: None }
    }

    fn tell(&self, operation: Operation) -> io::Result<()> {
        self.lease.as_ref().map_or(Ok(()), |lease| lease.require())?;
        self.simulation.as_ref().map_or(Ok(()), |simulation| simulation(operation))
    }

    /// A folder that is there already is no error.
    pub fn make_dir(&self, path: &Path) -> io::Result<()> {
        if path.is_dir() { Ok(()) } else { self.tell(Operation::MakeDir(path)).and_then(|()| fs::create_dir_all(path)) }
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.tell(Operation::Open(path))?;
        OpenOptions::new().append(true).create(true).custom_flags(rustix::fs::OFlags::NOFOLLOW.bits() as i32).open(path)
    }

    pub fn append(&self, mut file: &File, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.tell(Operation::Append(path, bytes)).and_then(|()| file.write_all(bytes))
    }

    pub fn truncate(&self, file: &File, path: &Path, bytes: u64) -> io::Result<()> {
        self.tell(Operation::Truncate(path, bytes)).and_then(|()| file.set_len(bytes))
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.tell(Operation::Rename(from, to)).and_then(|()| fs::rename(from, to))
    }

    pub fn remove(&self, path: &Path) -> io::Result<()> {
        self.tell(Operation::Remove(path)).and_then(|()| fs::remove_file(path))
    }

    pub fn sync_file(&self, file: &File, path: &Path) -> io::Result<()> {
        self.simulation.as_ref().map_or_else(|| file.sync_data(), |simulation| simulation(Operation::SyncFile(path)))
    }

    pub fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.simulation
            .as_ref()
            .map_or_else(|| File::open(path)?.sync_all(), |simulation| simulation(Operation::SyncDir(path)))
    }
}
