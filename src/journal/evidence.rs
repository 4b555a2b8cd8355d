//! Opening the files of a run that someone else made.
//!
//! Only regular files inside the run's folder are ever opened: no link is followed, and no path
//! is taken from the evidence.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};
use sha2::{Digest as _, Sha256};

use super::{Digest, Payload, layout, reader::Reader};
use crate::{Error, Result, error::IoContext};

/// `episodes/ab/file` is the deepest that a run goes.
const MAX_DEPTH: usize = 3;

/// The files of a run, listed once.
#[derive(Debug)]
pub struct Evidence {
    root: PathBuf,
    files: BTreeSet<String>,
    /// Links, devices, pipes, and folders that are too deep.
    irregular: Vec<String>,
    /// The folders of the runs within it, which are not listed.
    sources: Vec<String>,
}

/// Why a blob can't be used.
#[derive(Debug)]
pub enum BlobFlaw {
    Missing,
    TooLarge { limit: u64 },
    Changed { found: Digest },
    WrongSize { expected: u64, found: u64 },
}

impl Evidence {
    pub fn open(root: &Path) -> Result<Self> {
        let not_a_run = |why: &str| {
            Error::new(format!("{} is not a run: {why}", root.display()))
                .hint(format!("give the folder that `audit run --out` made; it holds {}", layout::RUN_JOURNAL))
        };
        if !fs::metadata(root).context("open", root)?.is_dir() {
            return Err(not_a_run("it is not a folder"));
        }
        let parts = [layout::RUN_JOURNAL, layout::CHECKPOINT, layout::EPISODES];
        if parts.iter().all(|part| root.join(part).symlink_metadata().is_err()) {
            return Err(not_a_run("it holds no journal"));
        }
        Self::listed(root.to_owned())
    }

    fn listed(root: PathBuf) -> Result<Self> {
        let mut evidence = Self { root, files: BTreeSet::new(), irregular: Vec::new(), sources: Vec::new() };
        evidence.list("", 1)?;
        evidence.irregular.sort();
        evidence.sources.sort();
        Ok(evidence)
    }

    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    /// The run in one of [`Evidence::sources`].
    pub fn source(&self, folder: &str) -> Result<Option<Self>> {
        self.sources.iter().any(|known| known == folder).then(|| Self::listed(self.root.join(folder))).transpose()
    }

    fn list(&mut self, prefix: &str, depth: usize) -> Result<()> {
        let dir = self.root.join(prefix);
        for entry in fs::read_dir(&dir).context("list", &dir)? {
            let entry = entry.context("list", &dir)?;
            let (kind, name) = (entry.file_type().context("list", &dir)?, entry.file_name());
            let path = format!("{prefix}{}", name.to_string_lossy());
            match name.to_str() {
                Some(name) if kind.is_file() && layout::IGNORED.contains(&name) => {}
                Some(".git") if depth == 1 => {}
                Some(_) if kind.is_file() => drop(self.files.insert(path)),
                Some(_) if kind.is_dir() && prefix.strip_suffix('/') == Some(layout::SOURCES) => {
                    self.sources.push(path)
                }
                Some(_) if kind.is_dir() && depth < MAX_DEPTH => self.list(&format!("{path}/"), depth + 1)?,
                _ => self.irregular.push(path),
            }
        }
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str)
    }

    pub fn irregular(&self) -> &[String] {
        &self.irregular
    }

    /// Whether this is a regular file of the run. A run in progress may have made it since the listing.
    pub fn has(&self, file: &str) -> bool {
        self.files.contains(file)
            || (!self.irregular.iter().any(|path| file.starts_with(path.as_str()))
                && self.root.join(file).symlink_metadata().is_ok_and(|found| found.is_file()))
    }

    /// Runs `read` on a file, or returns `None` if there is no such file.
    pub fn with_file<T>(&self, file: &str, read: impl FnOnce(File) -> io::Result<T>) -> Result<Option<T>> {
        if !self.has(file) {
            return Ok(None);
        }
        let path = self.root.join(file);
        // The flags guard against a file that became a link or a pipe since it was listed.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let opened = rustix::fs::open(&path, flags, Mode::empty()).map_err(io::Error::from);
        opened.and_then(|fd| read(fd.into())).map(Some).context("read", &path)
    }

    /// Names the file in an error from reading it.
    pub fn reading<T>(&self, file: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io("read", &self.root.join(file), &cause))
    }

    pub fn journal(&self, file: &str) -> Result<Option<Reader<BufReader<File>>>> {
        self.with_file(file, |file| Ok(Reader::new(BufReader::with_capacity(64 << 10, file))))
    }

    /// At most `limit + 1` bytes of a file, so that the caller can tell that it is too long.
    pub fn read(&self, file: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        self.with_file(file, |file| {
            let mut bytes = Vec::new();
            file.take(limit + 1).read_to_end(&mut bytes).map(|_| bytes)
        })
    }

    /// A blob's bytes, checked against its name.
    pub fn blob(&self, digest: Digest, limit: u64) -> Result<Result<Vec<u8>, BlobFlaw>> {
        let read = self.with_file(&layout::blob(digest), |file| {
            if file.metadata()?.len() > limit {
                return Ok(Err(BlobFlaw::TooLarge { limit }));
            }
            let mut bytes = Vec::new();
            file.take(limit).read_to_end(&mut bytes)?;
            let found = Digest::of(&bytes);
            Ok(if found == digest { Ok(bytes) } else { Err(BlobFlaw::Changed { found }) })
        })?;
        Ok(read.unwrap_or(Err(BlobFlaw::Missing)))
    }

    /// Gives a payload that names a blob its bytes.
    pub fn fill(&self, payload: &mut Payload) -> Result<Result<(), (Digest, BlobFlaw)>> {
        let Some(named) = payload.blob() else { return Ok(Ok(())) };
        let filled = self.blob(named.blob, Payload::MAX_BYTES as u64)?.and_then(|bytes| {
            let found = bytes.len() as u64;
            if found != named.bytes {
                return Err(BlobFlaw::WrongSize { expected: named.bytes, found });
            }
            payload.fill(bytes);
            Ok(())
        });
        Ok(filled.map_err(|flaw| (named.blob, flaw)))
    }
}

/// The hash of all that `source` gives.
pub fn hash(mut source: impl Read) -> io::Result<Digest> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        match source.read(&mut buffer) {
            Ok(0) => return Ok(hasher.into()),
            Ok(n) => hasher.update(&buffer[..n]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
