//! Opening a run that lies on a disk, as a folder or as a pack.

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::{Mode, OFlags};
use sealrun_core::{
    Result,
    error::IoContext,
    journal::{
        evidence::{EntryKind, Evidence, NoRun, Storage, TELLING_PARTS},
        pack_format,
        slice::{ReadAt, Slice},
    },
};

/// Much of a journal is hashes, so level 9 saves at most a twentieth more, in six times the time.
const PACK_LEVEL: i32 = 2;

/// Lists the run in a folder or a pack.
pub fn open_run(root: &Path) -> Result<Evidence> {
    match is_pack(root)? {
        true => {
            Evidence::of_pack(root, File::open(root).and_then(slice).context("read", root)?, zstd::bulk::decompress)
        }
        false => Evidence::of_folder(Arc::new(Disk), root),
    }
}

/// A run's folder whose files will be opened by name, and never listed.
pub fn unlisted_run(root: &Path) -> Evidence {
    Evidence::unlisted(Arc::new(Disk), root)
}

/// Tells whether a run is a pack or a folder, and refuses what is plainly neither.
pub fn is_pack(root: &Path) -> Result<bool> {
    let found = fs::metadata(root).context("open", root)?;
    if found.is_file() && pack_format::is_zstd(&File::open(root).and_then(slice).context("open", root)?) {
        return Ok(true);
    }
    if !found.is_dir() {
        return Err(NoRun::NeitherFolderNorPack.error(root));
    }
    if TELLING_PARTS.iter().all(|part| root.join(part).symlink_metadata().is_err()) {
        return Err(NoRun::NoJournal.error(root));
    }
    Ok(false)
}

/// One frame of a pack.
pub fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(PACK_LEVEL)?;
    compressor.include_checksum(true)?;
    compressor.compress(plain)
}

/// A file's bytes, as many as it has now.
pub fn slice(file: File) -> io::Result<Slice> {
    let range = 0..file.metadata()?.len();
    Ok(Slice::new(Arc::new(OpenFile(file)), range))
}

/// A file of a run's folder, or `None` if the run has no such regular file.
pub fn file_of(evidence: &Evidence, file: &str) -> Result<Option<File>> {
    evidence.reading(file, evidence.has(file).then(|| open_regular(&evidence.root().join(file))).transpose())
}

/// The flags guard against a file that became a link or a pipe since it was listed.
fn open_regular(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

struct OpenFile(File);

impl ReadAt for OpenFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }
}

#[derive(Debug)]
struct Disk;

impl Storage for Disk {
    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, EntryKind)>> {
        let describe = |entry: fs::DirEntry| {
            let kind = match entry.file_type()? {
                kind if kind.is_file() => EntryKind::File,
                kind if kind.is_dir() => EntryKind::Folder,
                _ => EntryKind::Other,
            };
            Ok((entry.file_name(), kind))
        };
        fs::read_dir(folder)?.map(|entry| describe(entry?)).collect()
    }

    fn is_file(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|found| found.is_file())
    }

    fn open(&self, path: &Path) -> io::Result<Slice> {
        open_regular(path).and_then(slice)
    }

    /// To ask for a file is to wait for its metadata, so many are asked for by threads that have no other work.
    fn read_ahead(&self, paths: &[PathBuf]) {
        const FEW_FILES: usize = 128;
        if paths.len() <= FEW_FILES {
            return ask_for(paths);
        }
        for part in paths.chunks(paths.len().div_ceil(rayon::current_num_threads()).max(FEW_FILES)) {
            let part = part.to_vec();
            let _ = std::thread::Builder::new().spawn(move || ask_for(&part));
        }
    }
}

/// Has the system fetch the start of each file. It reads ahead by itself in the rest.
#[cfg(target_os = "linux")]
fn ask_for(paths: &[PathBuf]) {
    for file in paths.iter().filter_map(|path| open_regular(path).ok()) {
        let _ = rustix::fs::fadvise(file, 0, std::num::NonZeroU64::new(256 << 10), rustix::fs::Advice::WillNeed);
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for(_paths: &[PathBuf]) {}
