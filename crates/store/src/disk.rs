//! Every write to a run's folder. When a function here returns, its bytes survive a power cut,
//! and so does their file's name; a draft is synced once, as a whole.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, File, TryLockError},
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use crate::{device::Device, random};
use sealrun_core::{
    Error, Result,
    error::IoContext,
    journal::{Digest, evidence::Evidence, layout, reader::Reader},
};

const GIT_ATTRIBUTES: &str = ".gitattributes";
/// Git would otherwise change line ends on Windows, and with them every hash.
const GIT_RULE: &[u8] = b"* -text\n";

/// A run's folder, open for writing.
#[derive(Clone)]
pub struct RunDir {
    root: PathBuf,
    device: Device,
    /// The blobs that were put since it was opened.
    put: Arc<Mutex<HashSet<Digest>>>,
}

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

    /// Whether a crash came before the run's first seal, so that the folder holds nothing of worth.
    pub fn has_nothing_sealed(root: &Path) -> bool {
        let names = |dir: &Path| {
            fs::read_dir(dir).map(|entries| entries.flatten().map(|entry| entry.path()).collect::<Vec<_>>())
        };
        let sealed = |path: &Path| {
            let end = File::open(path).and_then(|file| Reader::new(BufReader::new(file)).finish());
            end.map_or(true, |end| end.sealed.lines > 0 || end.damage.is_some_and(|damage| !damage.torn))
        };
        let worthless = |path: &PathBuf| match path.file_name().and_then(|name| name.to_str()) {
            Some(GIT_ATTRIBUTES) => true,
            Some(layout::BLOBS) => names(path).is_ok_and(|blobs| blobs.iter().all(|blob| is_blob(blob))),
            Some(layout::EPISODES) => {
                names(path).is_ok_and(|dirs| dirs.iter().all(|dir| names(dir).is_ok_and(|files| files.is_empty())))
            }
            Some(layout::RUN_JOURNAL) => path.symlink_metadata().is_ok_and(|found| found.is_file()) && !sealed(path),
            _ => false,
        };
        // The first test spares a long journal a reading.
        !root.join(layout::CHECKPOINT).exists() && names(root).is_ok_and(|entries| entries.iter().all(worthless))
    }

    /// Makes the folder of a new run, or empties one with nothing sealed, and takes its [lock](RunDir::lock).
    pub fn create(root: &Path, device: Device) -> Result<(Self, File)> {
        let dir = Self::existing(root, device);
        let journal = root.join(layout::RUN_JOURNAL);
        let lock =
            dir.lock(dir.device.make_dir(root).and_then(|()| dir.device.open(&journal)).context("create", root)?)?;
        // Of two racing programs, the second may get the lock after the first has done.
        if !Self::has_nothing_sealed(root) {
            Self::check_unused(root)?;
        }
        let device = &dir.device;
        let blobs = root.join(layout::BLOBS);
        let make = || {
            device.truncate(&lock, &journal, 0).and_then(|()| device.sync_file(&lock, &journal))?;
            device.make_dir(&blobs)?;
            fs::read_dir(&blobs)?.try_for_each(|blob| device.remove(&blob?.path()))?;
            let path = root.join(GIT_ATTRIBUTES);
            let file = device.open(&path)?;
            device.truncate(&file, &path, 0).and_then(|()| device.append(&file, &path, GIT_RULE))?;
            device.sync_file(&file, &path).and_then(|()| device.sync_dir(root))?;
            device.sync_dir(parent(root))
        };
        make().context("create", root).map(|()| (dir.clone(), lock))
    }

    /// The folder of a run that exists.
    pub fn existing(root: &Path, device: Device) -> Self {
        Self { root: root.to_owned(), device, put: Arc::default() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Makes the folders that will hold these journals.
    pub fn prepare(&self, journals: impl Iterator<Item = String>) -> Result<()> {
        let episodes = self.root.join(layout::EPISODES);
        let dirs: BTreeSet<_> =
            journals.map(|file| parent(&self.root.join(file)).to_owned()).chain([episodes.clone()]).collect();
        dirs.iter().try_for_each(|dir| self.device.make_dir(dir).context("create", dir))?;
        self.device.sync_dir(&episodes).and_then(|()| self.device.sync_dir(&self.root)).context("create", &episodes)
    }

    pub fn put_blob(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        let path = self.root.join(layout::blob(digest));
        self.put.lock().unwrap_or_else(PoisonError::into_inner).insert(digest);
        // Whoever else wrote it may not have synced its name yet.
        if path.exists() { self.device.sync_dir(parent(&path)) } else { replace_on(&self.device, &path, bytes) }
            .context("write", &path)
    }

    /// Copies these files of a run, and the runs within it, to `folder`.
    pub fn embed(&self, source: &Evidence, files: &mut dyn Iterator<Item = &str>, folder: &str) -> Result<()> {
        let mut folders = BTreeSet::from([self.root.clone()]);
        for file in files {
            let path = self.root.join(folder).join(file);
            let above: Vec<_> = path.ancestors().skip(1).take_while(|dir| !folders.contains(*dir)).collect();
            for dir in above.into_iter().rev() {
                self.device.make_dir(dir).context("create", dir)?;
                folders.insert(dir.to_owned());
            }
            let mut to = self.device.open(&path).context("create", &path)?;
            source.with_file(file, |mut from| io::copy(&mut from, &mut to))?;
            self.device.sync_file(&to, &path).context("write", &path)?;
        }
        for inner in source.sources() {
            source
                .source(inner)?
                .iter()
                .try_for_each(|run| self.embed(run, &mut run.files(), &format!("{folder}/{inner}")))?;
        }
        folders.iter().try_for_each(|dir| self.device.sync_dir(dir).context("sync", dir))
    }

    /// Writes a new file of a draft.
    pub fn put_unsynced(&self, file: &str, bytes: &mut impl Read) -> Result<()> {
        let path = self.root.join(file);
        let create = || File::create_new(&path);
        let created = create().or_else(|_| fs::create_dir_all(parent(&path)).and_then(|()| create()));
        created.and_then(|mut to| io::copy(bytes, &mut to)).map(drop).context("write", &path)
    }

    /// Gives a file of a draft another name.
    pub fn rename_unsynced(&self, from: &str, to: &str) -> Result<()> {
        fs::rename(self.root.join(from), self.root.join(to)).context("write", &self.root.join(to))
    }

    /// Makes all of a draft durable.
    pub fn finish_draft(&self) -> Result<()> {
        self.put_unsynced(GIT_ATTRIBUTES, &mut &*GIT_RULE)?;
        sync_tree(&self.root).context("sync", &self.root)
    }

    pub fn put_checkpoint(&self, note: &str) -> Result<()> {
        let path = self.root.join(layout::CHECKPOINT);
        replace_on(&self.device, &path, note.as_bytes()).context("write", &path)
    }

    /// Stores a notary's closing.
    pub fn put_closing(&self, line: &[u8]) -> Result<()> {
        let path = self.root.join(layout::NOTARY);
        replace_on(&self.device, &path, line).context("write", &path)
    }

    /// Opens a journal to append to, and makes it if it is not there.
    pub fn journal(&self, file: &str) -> Result<JournalFile> {
        let path = self.root.join(file);
        Ok(JournalFile {
            file: self.device.open(&path).context("open", &path)?,
            path,
            named: false,
            device: self.device.clone(),
        })
    }

    /// Keeps other writers out for as long as the result, the open `run.jsonl`, is kept.
    pub fn lock(&self, file: File) -> Result<File> {
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::Error(_)) if self.device.lease.is_some() => Ok(file),
            Err(_) if self.device.lease.as_ref().is_some_and(|lease| lease.was_taken_over) => Ok(file),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", &self.root, &cause)
                .hint("use another file system, or `--shard 1/1`, which needs no locks")),
            Err(TryLockError::WouldBlock) => {
                Err(Error::new(format!("another program is writing {}", self.root.display()))
                    .hint("wait for it to end, or stop it with Ctrl-C"))
            }
        }
    }

    /// Drops a journal's torn tail, and makes the rest durable: it may have been read from memory only.
    pub fn cut(&self, file: &str, bytes: u64) -> Result<()> {
        let JournalFile { file, path, device, .. } = self.journal(file)?;
        let synced = device.truncate(&file, &path, bytes).and_then(|()| device.sync_file(&file, &path));
        synced.and_then(|()| device.sync_dir(parent(&path))).context("write", &path)
    }

    /// Removes a file that a crash left behind, unless it is a blob that has been put again.
    pub fn remove(&self, file: &str) -> Result<()> {
        let put = self.put.lock().unwrap_or_else(PoisonError::into_inner);
        if layout::blob_digest(file).is_some_and(|digest| put.contains(&digest)) {
            return Ok(());
        }
        let path = self.root.join(file);
        self.device.remove(&path).and_then(|()| self.device.sync_dir(parent(&path))).context("remove", &path)
    }
}

/// Whether a file has the name of a blob, or of one that was being written.
fn is_blob(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()?.split('.').next()).and_then(Digest::parse).is_some()
}

/// A journal's file, open for appending.
pub struct JournalFile {
    file: File,
    path: PathBuf,
    /// The file's entry in its folder is known to be durable.
    named: bool,
    device: Device,
}

impl JournalFile {
    pub fn append(&mut self, batch: &[u8]) -> Result<()> {
        let Self { file, path, device, .. } = self;
        device.append(file, path, batch).and_then(|()| device.sync_file(file, path)).context("write", path)?;
        if !self.named {
            device.sync_dir(parent(path)).context("sync", path)?;
            self.named = true;
        }
        Ok(())
    }
}

/// Makes a folder appear whole or not at all. `fill` writes a draft beside it, which then takes
/// the place of whatever is at `path`; the caller has checked that this may go.
pub fn publish<T>(path: &Path, fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).context("find", path)?;
    let above = parent(&target);
    fs::create_dir_all(above).context("create", above)?;
    let scratch =
        tempfile::Builder::new().prefix(".").suffix(layout::PARTIAL).tempdir_in(above).context("create", path)?;
    let draft = scratch.path().join("new");
    let former = scratch.path().join("old");
    fs::create_dir(&draft).context("create", path)?;
    let made = fill(&draft)?;
    let swap = || match fs::rename(&draft, &target) {
        Err(cause) if cause.kind() == io::ErrorKind::DirectoryNotEmpty => {
            fs::rename(&target, &former)?;
            fs::rename(&draft, &target).inspect_err(|_| drop(fs::rename(&former, &target)))
        }
        renamed => renamed,
    };
    swap().and_then(|()| File::open(above)?.sync_all()).context("write", path).map(|()| made)
}

/// The same for a new file, which `fill` writes.
pub fn publish_file<T>(path: &Path, fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    RunDir::check_outside_runs(path)?;
    if path.symlink_metadata().is_ok() {
        return Err(Error::new(format!("{} already exists, and is never overwritten", path.display()))
            .hint("remove it, or choose another file"));
    }
    let above = parent(path);
    fs::create_dir_all(above).context("create", above)?;
    let scratch =
        tempfile::Builder::new().prefix(".").suffix(layout::PARTIAL).tempdir_in(above).context("create", path)?;
    let draft = scratch.path().join("new");
    let made = fill(&draft)?;
    let synced = File::open(&draft).and_then(|file| file.sync_all()).and_then(|()| fs::rename(&draft, path));
    synced.and_then(|()| File::open(above)?.sync_all()).context("write", path).map(|()| made)
}

fn sync_tree(root: &Path) -> io::Result<()> {
    // One call costs far less than one for each of many files.
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::syncfs(File::open(root)?)?);
    #[cfg(not(target_os = "linux"))]
    sync_each(root)
}

#[cfg(any(test, not(target_os = "linux")))]
fn sync_each(root: &Path) -> io::Result<()> {
    if root.is_dir() {
        fs::read_dir(root)?.try_for_each(|entry| sync_each(&entry?.path()))?;
    }
    File::open(root)?.sync_all()
}

/// Gives `path` these bytes, all at once or not at all.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_on(&Device::default(), path, bytes)
}

fn replace_on(device: &Device, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut partial = path.as_os_str().to_owned();
    partial.push(format!(".{:.8}{}", random::salt(), layout::PARTIAL));
    let partial = Path::new(&partial);
    let write = || {
        let file = device.open(partial)?;
        device.append(&file, partial, bytes)?;
        device.sync_file(&file, partial)?;
        device.rename(partial, path)
    };
    write().inspect_err(|_| drop(device.remove(partial)))?;
    device.sync_dir(parent(path))
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_with_a_part_that_cannot_be_synced_is_an_error() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("below")).unwrap();
        fs::write(dir.path().join("below/file"), "").unwrap();
        assert!(sync_tree(dir.path()).is_ok() && sync_each(dir.path()).is_ok());
        std::os::unix::fs::symlink("absent", dir.path().join("below/link")).unwrap();
        assert!(sync_tree(&dir.path().join("absent")).is_err() && sync_each(dir.path()).is_err());
    }
}
