//! Opening the files of a run that someone else made.
//!
//! Only regular files inside the run's folder are ever opened: no link is followed, and no path
//! is taken from the evidence. A pack is read in a folder's place.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fmt,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use sha2::{Digest as _, Sha256};

use super::{
    Digest, Payload, layout,
    pack_format::{self, Decompress, Listing},
    reader::Reader,
    slice::Slice,
};
use crate::{Error, Result, error::IoContext};

/// `episodes/ab/file` is the deepest that a run goes.
const MAX_DEPTH: usize = 3;

/// Where a run's folder is kept: on a disk, or in a browser's memory. No method follows a link.
pub trait Storage: fmt::Debug + Send + Sync {
    /// The name and the kind of each thing in a folder.
    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, EntryKind)>>;

    /// Whether there is a regular file at this path now.
    fn is_file(&self, path: &Path) -> bool;

    /// The bytes of a regular file, as long as the file is now.
    fn open(&self, path: &Path) -> io::Result<Slice>;

    /// Says that these files will soon be read. What goes wrong is left for that reading to report.
    fn read_ahead(&self, _paths: &[PathBuf]) {}
}

/// What a name in a folder stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Folder,
    /// A link, a device or a pipe.
    Other,
}

/// Where the files of one run are.
#[derive(Debug, Clone)]
enum Holder {
    Folder(Arc<dyn Storage>),
    /// The pack, and the run's folder in that pack.
    Pack(Arc<Listing>, String),
}

/// The files of a run, listed once.
#[derive(Debug)]
pub struct Evidence {
    root: PathBuf,
    files: BTreeSet<String>,
    /// Links, devices, pipes, and folders that are too deep.
    irregular: Vec<String>,
    /// The folders of the runs within it, which are not listed.
    sources: Vec<String>,
    holder: Holder,
    /// How many journals have been opened, those of the runs within it included.
    opened: Arc<AtomicU64>,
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
    /// Lists the run in the folder `root`.
    pub fn of_folder(storage: Arc<dyn Storage>, root: &Path) -> Result<Self> {
        Self::listed(root.to_owned(), Holder::Folder(storage), Arc::default())
    }

    /// Lists the run in a pack. Messages call the pack `name`.
    pub fn of_pack(name: &Path, pack: Slice, decompress: Decompress) -> Result<Self> {
        let unreadable = |cause: io::Error| match cause.kind() {
            io::ErrorKind::InvalidData => Error::new(format!("{} can't be opened as a pack: {cause}", name.display()))
                .hint("get a whole copy of the file that `audit pack` wrote"),
            _ => Error::io("read", name, &cause),
        };
        let listing = pack_format::open(pack, decompress).map_err(unreadable)?;
        Self::listed(name.to_owned(), Holder::Pack(Arc::new(listing), String::new()), Arc::default())
    }

    /// A folder whose files will be opened by name, and never listed.
    pub fn unlisted(storage: Arc<dyn Storage>, root: &Path) -> Self {
        Self::empty(root.to_owned(), Holder::Folder(storage), Arc::default())
    }

    fn empty(root: PathBuf, holder: Holder, opened: Arc<AtomicU64>) -> Self {
        Self { root, files: BTreeSet::new(), irregular: Vec::new(), sources: Vec::new(), holder, opened }
    }

    fn listed(root: PathBuf, holder: Holder, opened: Arc<AtomicU64>) -> Result<Self> {
        let mut evidence = Self::empty(root, holder.clone(), opened);
        match holder {
            Holder::Pack(listing, folder) => evidence.list_packed(&listing, &folder),
            Holder::Folder(storage) => evidence.list(&*storage, "", 1)?,
        }
        evidence.irregular.sort();
        evidence.sources.sort();
        evidence.sources.dedup();
        Ok(evidence)
    }

    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    /// The run in one of [`Evidence::sources`].
    pub fn source(&self, folder: &str) -> Result<Option<Self>> {
        let holder = match &self.holder {
            Holder::Pack(listing, own) => Holder::Pack(listing.clone(), format!("{own}{folder}/")),
            Holder::Folder(_) => self.holder.clone(),
        };
        let is_known = self.sources.binary_search_by(|known| known.as_str().cmp(folder)).is_ok();
        is_known.then(|| Self::listed(self.root.join(folder), holder, self.opened.clone())).transpose()
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.holder, Holder::Pack(..))
    }

    /// All that its pack holds, in the order in which it is stored.
    pub fn packed_files(&self) -> Vec<(&str, Slice)> {
        let Holder::Pack(listing, _) = &self.holder else { return Vec::new() };
        let mut files: Vec<_> = listing.iter().map(|(path, bytes)| (path.as_str(), bytes.clone())).collect();
        files.sort_by_key(|(_, bytes)| bytes.start());
        files
    }

    /// Its files, in the order in which they are quickest to read.
    pub fn files_as_stored(&self) -> Vec<&str> {
        let mut files = Vec::from_iter(self.files());
        let start = |file| self.present(file).map_or(0, |it| it.start());
        if self.is_packed() {
            files.sort_by_cached_key(|&file| start(file));
        }
        files
    }

    /// Counts the journals that are opened, for whoever waits.
    pub fn opened(&self) -> Arc<AtomicU64> {
        self.opened.clone()
    }

    fn list_packed(&mut self, listing: &Listing, folder: &str) {
        for path in listing.range(folder.to_owned()..).map_while(|(path, _)| path.strip_prefix(folder)) {
            match path.split('/').collect::<Vec<_>>()[..] {
                [layout::SOURCES, run, _, ..] => self.sources.push(format!("{}/{run}", layout::SOURCES)),
                ref parts if parts.len() <= MAX_DEPTH => drop(self.files.insert(path.to_owned())),
                _ => self.irregular.push(path.to_owned()),
            }
        }
    }

    fn list(&mut self, storage: &dyn Storage, prefix: &str, depth: usize) -> Result<()> {
        let dir = self.root.join(prefix);
        for (name, kind) in storage.list(&dir).context("list", &dir)? {
            let path = format!("{prefix}{}", name.to_string_lossy());
            match (name.to_str(), kind) {
                (Some(name), EntryKind::File) if layout::is_ignored_file(name) => {}
                (Some(name), EntryKind::Folder) if layout::is_ignored_folder(name) => {}
                (Some(".git"), _) if depth == 1 => {}
                (Some(_), EntryKind::File) => drop(self.files.insert(path)),
                (Some(_), EntryKind::Folder) if prefix.strip_suffix('/') == Some(layout::SOURCES) => {
                    self.sources.push(path)
                }
                (Some(_), EntryKind::Folder) if depth < MAX_DEPTH => {
                    self.list(storage, &format!("{path}/"), depth + 1)?
                }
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
        let is_new = |storage: &dyn Storage| {
            !self.irregular.iter().any(|path| file.starts_with(path.as_str())) && storage.is_file(&self.root.join(file))
        };
        self.files.contains(file) || matches!(&self.holder, Holder::Folder(storage) if is_new(&**storage))
    }

    /// See [`Storage::read_ahead`]. Each file comes with the run that has it: this one, or one within it.
    pub fn read_ahead<'a>(&self, files: impl Iterator<Item = (&'a Self, String)>) {
        if let Holder::Folder(storage) = &self.holder {
            let paths = files.filter(|(run, file)| run.has(file)).map(|(run, file)| run.root.join(file));
            storage.read_ahead(&Vec::from_iter(paths));
        }
    }

    /// Runs `read` on a file's bytes, or returns `None` if there is no such file.
    pub fn with_file<T>(&self, file: &str, read: impl FnOnce(Slice) -> io::Result<T>) -> Result<Option<T>> {
        let bytes = match &self.holder {
            Holder::Pack(listing, folder) => listing.get(&format!("{folder}{file}")).cloned().map(Ok),
            Holder::Folder(storage) => self.has(file).then(|| storage.open(&self.root.join(file))),
        };
        self.reading(file, bytes.map(|bytes| read(bytes?)).transpose())
    }

    /// The bytes of a file that was there.
    pub fn present(&self, file: &str) -> Result<Slice> {
        let gone = || Error::io("read", &self.root.join(file), &io::ErrorKind::NotFound.into());
        self.with_file(file, Ok)?.ok_or_else(gone)
    }

    /// Names the file in an error from reading it.
    pub fn reading<T>(&self, file: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| match Error::io("read", &self.root.join(file), &cause) {
            error if self.is_packed() && cause.kind() == io::ErrorKind::InvalidData => {
                error.hint("get a whole copy of the pack").of_evidence()
            }
            error => error,
        })
    }

    pub fn journal(&self, file: &str) -> Result<Option<Reader<BufReader<Slice>>>> {
        self.opened.fetch_add(1, Ordering::Relaxed);
        self.with_file(file, |file| Ok(Reader::new(BufReader::with_capacity(64 << 10, file))))
    }

    /// At most `limit + 1` bytes of a file, so that the caller can tell that it is too long.
    pub fn read(&self, file: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        self.with_file(file, |file| file.part(0..limit + 1).into_bytes())
    }

    /// A blob's bytes, checked against its name.
    pub fn blob(&self, digest: Digest, limit: u64) -> Result<Result<Vec<u8>, BlobFlaw>> {
        let read = self.with_file(&layout::blob(digest), |file| {
            if file.len() > limit {
                return Ok(Err(BlobFlaw::TooLarge { limit }));
            }
            let bytes = file.into_bytes()?;
            let found = Digest::of(&bytes);
            Ok(if found == digest { Ok(bytes) } else { Err(BlobFlaw::Changed { found }) })
        })?;
        Ok(read.unwrap_or(Err(BlobFlaw::Missing)))
    }

    /// What `parse` makes of a blob, if all of it hashes to its name. It is never in memory at once.
    pub fn stream_blob<T>(
        &self,
        digest: Digest,
        limit: u64,
        parse: impl FnOnce(&mut dyn BufRead) -> T,
    ) -> Result<Result<T, BlobFlaw>> {
        let read = self.with_file(&layout::blob(digest), |file| {
            if file.len() > limit {
                return Ok(Err(BlobFlaw::TooLarge { limit }));
            }
            let mut reader = BufReader::with_capacity(64 << 10, Hashing(file, Sha256::new()));
            let parsed = parse(&mut reader);
            io::copy(&mut reader, &mut io::sink())?;
            let found = Digest::from(reader.into_inner().1);
            Ok(if found == digest { Ok(parsed) } else { Err(BlobFlaw::Changed { found }) })
        })?;
        Ok(read.unwrap_or(Err(BlobFlaw::Missing)))
    }

    /// Checks a blob of any size against its name, without keeping it.
    pub fn check_blob(&self, digest: Digest, expected: u64) -> Result<Result<(), BlobFlaw>> {
        let checked = self.with_file(&layout::blob(digest), |file| {
            Ok(match (file.len(), hash(file)?) {
                (_, found) if found != digest => Err(BlobFlaw::Changed { found }),
                (found, _) if found != expected => Err(BlobFlaw::WrongSize { expected, found }),
                _ => Ok(()),
            })
        })?;
        Ok(checked.unwrap_or(Err(BlobFlaw::Missing)))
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

/// A folder with none of these is plainly no run.
pub const TELLING_PARTS: [&str; 3] = [layout::RUN_JOURNAL, layout::CHECKPOINT, layout::EPISODES];

/// Why something is plainly no run.
#[derive(Debug, Clone, Copy)]
pub enum NoRun {
    NeitherFolderNorPack,
    /// See [`TELLING_PARTS`].
    NoJournal,
}

impl NoRun {
    pub fn error(self, path: &Path) -> Error {
        let why = match self {
            Self::NeitherFolderNorPack => "it is neither a folder nor a pack",
            Self::NoJournal => "it holds no journal",
        };
        Error::new(format!("{} is not a run: {why}", path.display()))
            .hint("give the folder that `audit run --out` made, or its pack; `audit import` makes a run of other logs")
    }
}

struct Hashing<R>(R, Sha256);

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&n| self.1.update(&buffer[..n]))
    }
}

/// The hash of all that `source` gives.
pub fn hash(source: impl Read) -> io::Result<Digest> {
    let mut reader = BufReader::with_capacity(64 << 10, Hashing(source, Sha256::new()));
    io::copy(&mut reader, &mut io::sink())?;
    Ok(reader.into_inner().1.into())
}
