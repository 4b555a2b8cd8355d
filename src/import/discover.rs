//! Finding a harness's files among the paths that a user names.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
};

use sealrun_core::{
    Error, Result,
    error::IoContext,
    event::{ChatFields, LogFormat},
    journal::slice::Slice,
};
use sealrun_import::log::{HEAD_BYTES, harness, likeliest_first};
use sealrun_store::files;

const MAX_FILES: usize = 2_000_000;
const MAX_DEPTH: usize = 16;
/// The most of a file that is searched for the names of others.
const MAX_NAMING_BYTES: u64 = 512 << 20;

/// The files of some logs.
#[derive(Debug, Clone)]
pub struct LogFiles {
    pub(super) format: LogFormat,
    /// Each by its name in the import.
    pub(super) files: Vec<(String, PathBuf)>,
    /// The name of the one file, or else of the folder that holds them all.
    pub(super) name: String,
    skipped: Vec<PathBuf>,
    pub(super) broken: Vec<String>,
    /// Where the records have their values, if the files are chat logs.
    pub(super) fields: Option<ChatFields>,
}

impl LogFiles {
    /// Takes each file that is named, with any that it is incomplete without, and those in each folder that are the
    /// harness's. Without a `format`, it is told from the files.
    pub fn find(format: Option<LogFormat>, paths: &[impl AsRef<Path>]) -> Result<Self> {
        Self::list(format, paths)?.with_fields(&ChatFields::default())
    }

    /// The same for chat logs. Each field that is not given is chosen by its usual names.
    pub fn find_chats(paths: &[impl AsRef<Path>], fields: &ChatFields) -> Result<Self> {
        Self::list(Some(LogFormat::Chat), paths)?.with_fields(fields)
    }

    fn list(format: Option<LogFormat>, paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut named = Vec::new();
        let mut found = Vec::new();
        let mut skipped = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            match fs::metadata(path).context("read", path)? {
                kind if kind.is_dir() => walk(path, 0, (&mut found, &mut skipped))?,
                kind if kind.is_file() => named.push(path.to_owned()),
                _ => return Err(Error::new("this is no file or folder").at(path, None).hint("save the log in a file")),
            }
        }
        let all: Vec<_> =
            named.iter().chain(&found).map(|path| Ok((text(&locate(path)?), path))).collect::<Result<_>>()?;
        let shows = |format: &LogFormat| {
            all.iter().any(|(whole, path)| harness(*format).shows_in(whole, &|| start(path, HEAD_BYTES)))
        };
        let first = paths.first().map_or(Path::new("."), AsRef::as_ref);
        let likely = || likeliest_first().into_iter().find(shows);
        let Some(format) = format.or_else(likely) else {
            return Err(Error::new(
                "this is no run, and no log of Inspect, margin-arena, Harbor, lm-eval or chat messages",
            )
            .at(first, None)
            .hint("check the path; `audit import FORMAT PATH` says what a format lacks in it"));
        };
        let mut files = BTreeMap::new();
        for (n, (whole, path)) in all.iter().enumerate() {
            if n < named.len() {
                add_with_companions(format, path, &mut files)?;
            } else if harness(format).reads(whole, &|| start(path, HEAD_BYTES)) {
                files.insert(locate(path)?, (*path).clone());
            } else {
                skipped.push((*path).clone());
            }
        }
        let Some(root) = common_folder(files.keys()) else {
            let other = likely().map(|other| format!("it looks like `audit import {other}`'s"));
            return Err(Error::new(format!("there is no log of {format} here"))
                .at(first, None)
                .hint(other.unwrap_or_else(|| harness(format).layout().into())));
        };
        // A folder's name is what tells a run, a job or a trial from the next.
        let by_folder = matches!(format, LogFormat::Margin | LogFormat::Harbor) && !found.is_empty();
        let base = root.parent().filter(|_| by_folder).unwrap_or(&root);
        let name =
            files.keys().next().filter(|_| files.len() == 1).and_then(|only| only.file_stem()).or(root.file_name());
        let name = name.map_or("logs".into(), |name| name.to_string_lossy().into_owned());
        let files = files.into_iter().map(|(whole, path)| (text(whole.strip_prefix(base).unwrap_or(&whole)), path));
        Ok(Self { format, files: files.collect(), name, skipped, broken: Vec::new(), fields: None })
    }

    /// The harness.
    pub fn format(&self) -> LogFormat {
        self.format
    }

    /// The fields that are read, if the files are chat logs.
    pub fn fields(&self) -> Option<&ChatFields> {
        self.fields.as_ref()
    }

    /// What the folders also hold, and is no part of the logs.
    pub fn skipped(&self) -> &[PathBuf] {
        &self.skipped
    }
}

pub(super) fn open(path: &Path) -> Result<Slice> {
    File::open(path).and_then(files::slice).context("read", path)
}

/// A file that can't be read shows nothing here. If its name makes it a log, reading it reports that.
fn start(path: &Path, bytes: u64) -> Vec<u8> {
    open(path).ok().and_then(|file| file.part(0..bytes).into_bytes().ok()).unwrap_or_default()
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// One spelling of a file's path. A link keeps its own name.
fn locate(path: &Path) -> Result<PathBuf> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    Ok(folder.canonicalize().context("find", path)?.join(path.file_name().unwrap_or_default()))
}

fn common_folder<'a>(mut files: impl Iterator<Item = &'a PathBuf>) -> Option<PathBuf> {
    let first = files.next()?.parent()?;
    let above = |root: &'a Path, file: &PathBuf| root.ancestors().find(|it| file.starts_with(it)).unwrap_or(root);
    Some(files.fold(first, above).to_owned())
}

fn add_with_companions(format: LogFormat, path: &Path, files: &mut BTreeMap<PathBuf, PathBuf>) -> Result<()> {
    let whole = locate(path)?;
    let beside = whole.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let siblings: Vec<_> =
        beside.filter(|it| it.path().is_file()).filter_map(|it| it.file_name().into_string().ok()).collect();
    let mut pending = vec![path.to_owned()];
    while let Some(next) = pending.pop() {
        if files.insert(locate(&next)?, next.clone()).is_none() && (format == LogFormat::Harbor || next == path) {
            let name = next.file_name().unwrap_or_default().to_string_lossy();
            let others = harness(format).companions(&name, &|| start(&next, MAX_NAMING_BYTES), &siblings);
            pending.extend(others.iter().map(|other| next.with_file_name(other)));
        }
    }
    Ok(())
}

/// Lists a folder's files. Hidden entries, runs and links to folders are passed over.
fn walk(folder: &Path, depth: usize, (found, skipped): (&mut Vec<PathBuf>, &mut Vec<PathBuf>)) -> Result<()> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>).context("list", folder)?;
    let mut paths: Vec<_> = entries.iter().map(fs::DirEntry::path).collect();
    paths.sort();
    for path in paths {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        match () {
            _ if found.len() + skipped.len() >= MAX_FILES => {
                return Err(Error::new("there are more than 2,000,000 files")
                    .at(folder, None)
                    .hint("import fewer at once"));
            }
            _ if is_hidden => skipped.push(path),
            _ if !path.is_dir() && (path.is_file() || !path.exists()) => found.push(path),
            _ if path.is_dir() && !path.is_symlink() && depth < MAX_DEPTH && files::is_pack(&path).is_err() => {
                walk(&path, depth + 1, (found, skipped))?;
            }
            _ => skipped.push(path),
        }
    }
    Ok(())
}
