//! Every write to a run's folder. When a function here returns, its bytes survive a power cut,
//! and so does their file's name.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{Digest, Salt, layout};
use crate::{Error, Result, error::IoContext};

/// A run's folder, open for writing.
#[derive(Debug, Clone)]
pub struct RunDir(PathBuf);

impl RunDir {
    /// Refuses a path that holds anything.
    pub fn check_unused(root: &Path) -> Result<()> {
        let unused = match root.symlink_metadata() {
            Ok(_) => fs::read_dir(root).is_ok_and(|mut entries| entries.next().is_none()),
            Err(_) => true,
        };
        if unused {
            return Self::check_outside_runs(root);
        }
        let resume =
            if root.join(layout::RUN_JOURNAL).exists() { ", or add --resume to go on with that run" } else { "" };
        Err(Error::new(format!("{} already exists, and is never overwritten", root.display()))
            .hint(format!("choose another --out{resume}")))
    }

    /// Refuses a path inside a run, where any further file would spoil the evidence.
    pub fn check_outside_runs(path: &Path) -> Result<()> {
        let absolute = std::path::absolute(path).context("find", path)?;
        let existing = absolute.ancestors().find_map(|dir| dir.canonicalize().ok()).unwrap_or_default();
        match existing
            .ancestors()
            .find(|dir| dir.join(layout::RUN_JOURNAL).is_file() && dir.join(layout::BLOBS).is_dir())
        {
            Some(run) => Err(Error::new(format!(
                "{} is inside the run {}, which holds evidence only",
                path.display(),
                run.display()
            ))
            .hint("choose a folder beside the run")),
            None => Ok(()),
        }
    }

    /// Makes the folder of a new run, and takes its [lock](RunDir::lock).
    pub fn create(root: &Path) -> Result<(Self, File)> {
        Self::check_unused(root)?;
        let make = || {
            fs::create_dir_all(root)?;
            // Only one of two racing programs can make this folder.
            fs::create_dir(root.join(layout::BLOBS))?;
            // Git would otherwise change line ends on Windows, and with them every hash.
            fs::write(root.join(".gitattributes"), "* -text\n")?;
            let journal = File::create_new(root.join(layout::RUN_JOURNAL))?;
            sync_dir(root)?;
            sync_dir(&root.join("..")).map(|()| journal)
        };
        let dir = Self(root.to_owned());
        let lock = dir.lock(make().context("create", root)?)?;
        Ok((dir, lock))
    }

    /// The folder of a run that exists.
    pub fn existing(root: &Path) -> Self {
        Self(root.to_owned())
    }

    /// Makes the folders that will hold these journals.
    pub fn prepare(&self, journals: impl Iterator<Item = String>) -> Result<()> {
        let dirs: std::collections::BTreeSet<_> = journals.map(|file| parent(&self.0.join(file)).to_owned()).collect();
        for dir in dirs {
            fs::create_dir_all(&dir).context("create", &dir)?;
        }
        let episodes = self.0.join(layout::EPISODES);
        fs::create_dir_all(&episodes)
            .and_then(|()| sync_dir(&episodes))
            .and_then(|()| sync_dir(&self.0))
            .context("create", &episodes)
    }

    pub fn put_blob(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        let path = self.0.join(layout::blob(digest));
        // Whoever else wrote it may not have synced its name yet.
        if path.exists() { sync_dir(parent(&path)) } else { replace(&path, bytes) }.context("write", &path)
    }

    pub fn put_checkpoint(&self, note: &str) -> Result<()> {
        let path = self.0.join(layout::CHECKPOINT);
        replace(&path, note.as_bytes()).context("write", &path)
    }

    /// Opens a journal to append to, and makes it if it is not there.
    pub fn journal(&self, file: &str) -> Result<JournalFile> {
        let path = self.0.join(file);
        let flags = rustix::fs::OFlags::NOFOLLOW.bits() as i32;
        let mut options = OpenOptions::new();
        std::os::unix::fs::OpenOptionsExt::custom_flags(options.append(true).create(true), flags);
        Ok(JournalFile { file: options.open(&path).context("open", &path)?, path, named: false })
    }

    /// Keeps other writers out for as long as the result, the open `run.jsonl`, is kept.
    pub fn lock(&self, file: File) -> Result<File> {
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", &self.0, &cause)),
            Err(TryLockError::WouldBlock) => {
                Err(Error::new(format!("another program is writing {}", self.0.display()))
                    .hint("wait for it to end, or stop it with Ctrl-C"))
            }
        }
    }

    /// Drops a journal's torn tail, and makes the rest durable: it may have been read from memory only.
    pub fn cut(&self, file: &str, bytes: u64) -> Result<()> {
        let JournalFile { file, path, .. } = self.journal(file)?;
        file.set_len(bytes).and_then(|()| file.sync_data()).context("write", &path)
    }

    /// Removes a file that a crash left behind.
    pub fn remove(&self, file: &str) -> Result<()> {
        let path = self.0.join(file);
        fs::remove_file(&path).and_then(|()| sync_dir(parent(&path))).context("remove", &path)
    }
}

/// A journal's file, open for appending.
#[derive(Debug)]
pub struct JournalFile {
    file: File,
    path: PathBuf,
    /// The file's entry in its folder is known to be durable.
    named: bool,
}

impl JournalFile {
    pub fn append(&mut self, batch: &[u8]) -> Result<()> {
        self.file.write_all(batch).and_then(|()| self.file.sync_data()).context("write", &self.path)?;
        if !self.named {
            sync_dir(parent(&self.path)).context("sync", &self.path)?;
            self.named = true;
        }
        Ok(())
    }
}

/// Gives `path` these bytes, all at once or not at all.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut partial = path.as_os_str().to_owned();
    partial.push(format!(".{:.8}{}", Salt::random(), layout::PARTIAL));
    let write = || {
        let mut file = File::create_new(&partial)?;
        file.write_all(bytes)?;
        file.sync_data()?;
        fs::rename(&partial, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&partial)))?;
    sync_dir(parent(path))
}

pub fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
