//! A workspace's tree hash, and its difference from how it began.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt::Write,
    io,
    path::Path,
    sync::{Mutex, PoisonError},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use cap_std::fs::MetadataExt;
use sha2::{Digest as _, Sha256};

use super::tree::{self, Tree, Visit};
use sealrun_analysis::replay::text_diff::{self, DiffOptions};
use sealrun_core::{
    event::{Entry, FileChange, WorkspaceSaved},
    journal::{Digest, Payload, evidence},
    json,
    plan::Content,
};
use sealrun_store::secrets::mask::Masker;

/// The most bytes of changes that are stored.
const MAX_CHANGES_BYTES: usize = 32 << 20;
/// A larger file, or one past this much diff, is only named in the diff.
const MAX_DIFFED_BYTES: usize = 4 << 20;
/// Past this, a diff is still right but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(200);
/// Names whose contents are made again whenever they are needed.
pub const CACHES: [&str; 2] = ["__pycache__", ".pytest_cache"];
/// A file that changed more lately than this could change again without a new time.
const SETTLED: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Node {
    File {
        hash: Digest,
        bytes: u64,
        mode: u32,
    },
    Link(String),
    Folder {
        mode: u32,
    },
    /// A pipe, a socket, a name that is not UTF-8, or what is too deep or too large to read.
    Other,
}

fn is_executable(mode: u32) -> bool {
    mode & 0o100 != 0
}

impl Node {
    /// Its permissions, unless they are the usual ones for its kind.
    fn unusual_mode(&self) -> Option<u32> {
        match *self {
            Self::File { mode, .. } => Some(mode).filter(|mode| ![0o644, 0o755].contains(mode)),
            Self::Folder { mode } => Some(mode).filter(|&mode| mode != 0o755),
            Self::Link(_) | Self::Other => None,
        }
    }
}

/// The hashes of a room's files, so that one which has not changed is not read again. Each is kept under the file's
/// number and the time of its last change, which no program can set.
#[derive(Default)]
pub struct Hashes(Mutex<HashMap<u64, (ChangeTime, Digest)>>);

/// Seconds and nanoseconds.
type ChangeTime = (i64, i64);

impl Hashes {
    fn of(&self, Visit { dir, name, metadata, .. }: &Visit) -> io::Result<Digest> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        if let Some(&(_, hash)) = known().get(&metadata.ino()).filter(|(time, _)| *time == changed) {
            return Ok(hash);
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        // A time without a fraction is from a file system that counts in whole seconds.
        let is_settled = changed.1 != 0 && Duration::new(changed.0 as u64, changed.1 as u32) + SETTLED < now;
        let hash = evidence::hash(tree::open_locked(dir, name, metadata)?)?;
        known().extend(is_settled.then_some((metadata.ino(), (changed, hash))));
        Ok(hash)
    }
}

/// What is at each path of a workspace.
#[derive(Debug, Default)]
pub struct Manifest(BTreeMap<String, Node>);

impl Manifest {
    /// Reads at most `budget` bytes of files.
    pub fn of(tree: &Tree, ignore: &[String], budget: u64, hashes: &Hashes) -> io::Result<Self> {
        Self::read(tree, ignore, &|_| true, budget, hashes)
    }

    /// Only the paths that are `wanted`, outside Git's own files and the caches.
    pub fn of_some(tree: &Tree, wanted: &dyn Fn(&str) -> bool) -> io::Result<Self> {
        let ignore = Vec::from_iter(CACHES.into_iter().chain([".git"]).map(String::from));
        Self::read(tree, &ignore, wanted, u64::MAX, &Hashes::default())
    }

    fn read(
        tree: &Tree,
        ignore: &[String],
        wanted: &dyn Fn(&str) -> bool,
        mut budget: u64,
        hashes: &Hashes,
    ) -> io::Result<Self> {
        let mut nodes = BTreeMap::new();
        tree.walk(ignore, &mut |visit| {
            let metadata = visit.metadata;
            let path = visit.path.to_string_lossy();
            let mode = metadata.mode() & 0o1777;
            let node = match metadata.file_type() {
                _ if !wanted(&path) => return Ok(()),
                _ if visit.too_deep || visit.path.to_str().is_none() => Node::Other,
                kind if kind.is_dir() => Node::Folder { mode },
                kind if kind.is_symlink() => {
                    let target = visit.dir.read_link_contents(visit.name)?;
                    target.into_os_string().into_string().map_or(Node::Other, Node::Link)
                }
                kind if kind.is_file() && metadata.len() <= budget => {
                    budget -= metadata.len();
                    Node::File { hash: hashes.of(&visit)?, bytes: metadata.len(), mode }
                }
                _ => Node::Other,
            };
            nodes.insert(path.into_owned(), node);
            Ok(())
        })?;
        Ok(Self(nodes))
    }

    /// The paths that hold something else in `other`, in order.
    pub fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a String> {
        self.0.keys().chain(other.0.keys()).filter(|path| self.0.get(*path) != other.0.get(*path)).collect()
    }

    pub fn is_folder(&self, path: &str) -> bool {
        matches!(self.0.get(path), Some(Node::Folder { .. }))
    }

    /// What its tree has at this path.
    pub fn entry(&self, tree: &Tree, path: &str) -> io::Result<Entry> {
        Ok(match self.0.get(path) {
            Some(&Node::File { bytes, mode, .. }) => {
                Entry::File(Content::new(tree.read_locked(path.as_ref(), bytes)?, is_executable(mode)))
            }
            Some(Node::Link(target)) => Entry::Link(target.clone()),
            Some(Node::Folder { .. }) => Entry::Folder,
            Some(Node::Other) => Entry::Omitted,
            None => Entry::Deleted,
        })
    }

    /// The hash of `<kind> <hash> <path>\0` for each path, in the order of their bytes.
    pub fn hash(&self) -> Digest {
        let mut hasher = Sha256::new();
        for (path, node) in &self.0 {
            let (kind, hash) = match node {
                Node::File { hash, mode, .. } => (if is_executable(*mode) { "program" } else { "file" }, *hash),
                Node::Link(target) => ("link", Digest::of(target.as_bytes())),
                Node::Folder { .. } => ("folder", Digest::ZERO),
                Node::Other => ("other", Digest::ZERO),
            };
            hasher.update(format!("{kind} {hash} {path}\0"));
        }
        hasher.into()
    }
}

/// Each side is a tree and its manifest.
pub fn save(first: (&Tree, &Manifest), last: (&Tree, &Manifest), masker: &Masker) -> io::Result<WorkspaceSaved> {
    let before = &first.1.0;
    let after = &last.1.0;
    let changed =
        after.iter().filter(|(path, node)| before.get(*path) != Some(node)).map(|(path, node)| (path, Some(node)));
    let mut changed: Vec<_> =
        changed.chain(before.keys().filter(|path| !after.contains_key(*path)).map(|path| (path, None))).collect();
    // The smallest go first, so that one huge file can't crowd out the work.
    changed.sort_by_key(|(_, node)| if let Some(Node::File { bytes, .. }) = node { *bytes } else { 0 });
    let written = order_of_writing(last.0, changed.iter().map(|(path, _)| *path));
    let mut room = MAX_CHANGES_BYTES;
    let mut omitted = 0;
    let mut masked = false;
    let mut kept = BTreeMap::new();
    for (path, node) in changed {
        let now = match node {
            Some(&Node::File { bytes, mode, .. }) if bytes <= room as u64 => {
                let mut bytes = last.0.read_locked(path.as_ref(), bytes)?;
                masked |= masker.mask(&mut bytes);
                Entry::File(Content::new(bytes, is_executable(mode)))
            }
            Some(Node::Link(target)) if masker.find(target.as_bytes()).is_none() => Entry::Link(target.clone()),
            Some(Node::Folder { .. }) => Entry::Folder,
            None => Entry::Deleted,
            Some(_) => Entry::Omitted,
        };
        let mode = node.and_then(Node::unusual_mode);
        let written = written.get(path).copied().unwrap_or(0);
        let candidates = [now, Entry::Omitted].map(|now| FileChange { path: path.clone(), now, mode, written });
        let mut sized = candidates.into_iter().map(|change| (json::to_vec(&change).len() + 1, change));
        let stored = sized.find(|(size, _)| *size <= room).filter(|_| masker.find(path.as_bytes()).is_none());
        omitted += u64::from(stored.as_ref().is_none_or(|(_, change)| change.now == Entry::Omitted));
        if let Some((size, change)) = stored {
            room -= size;
            kept.insert(path, change);
        }
    }
    let mut changes = Vec::new();
    let mut diff = String::new();
    for change in kept.values() {
        json::write(&mut changes, change);
        changes.push(b'\n');
        describe(&mut diff, first.0, before.get(&change.path), change);
    }
    masked |= masker.mask_text(&mut diff);
    Ok(WorkspaceSaved {
        tree: last.1.hash(),
        diff: Payload::new(diff),
        changes: Payload::new(changes),
        omitted,
        ignored: 0,
        masked,
    })
}

/// For each of these that is a file, how many earlier times of modification the others have.
fn order_of_writing<'a>(tree: &Tree, paths: impl Iterator<Item = &'a String>) -> HashMap<&'a String, u32> {
    let times: Vec<_> = paths.filter_map(|path| Some((path, tree.modified(path.as_ref())?))).collect();
    let distinct: BTreeSet<_> = times.iter().map(|(_, time)| *time).collect();
    let ranks: HashMap<_, _> = distinct.into_iter().zip(0..).collect();
    times.into_iter().map(|(path, time)| (path, ranks[&time])).collect()
}

/// Adds one change to a diff that `git apply` takes, as long as all of its files are text.
fn describe(diff: &mut String, first: &Tree, before: Option<&Node>, change: &FileChange) {
    let mode = |executable| if executable { "100755" } else { "100644" };
    // Each side is its mode and, if it can be shown, its text.
    let old = match before {
        Some(&Node::File { mode: permissions, .. }) => {
            let executable = is_executable(permissions);
            let bytes = first.read(Path::new(&change.path), MAX_DIFFED_BYTES as u64).ok();
            let content = bytes.map(|(bytes, _)| Content::new(bytes, executable)).filter(|content| !content.base64);
            Some((mode(executable), content.map(|content| content.data)))
        }
        Some(Node::Link(target)) => Some(("120000", Some(target.clone()))),
        _ => None,
    };
    let new = match &change.now {
        Entry::File(file) => Some((
            mode(file.executable),
            (!file.base64 && file.data.len() <= MAX_DIFFED_BYTES).then(|| file.data.clone()),
        )),
        Entry::Link(target) => Some(("120000", Some(target.clone()))),
        Entry::Omitted => Some((mode(false), None)),
        Entry::Folder | Entry::Deleted => None,
    };
    let modes = match (&old, &new) {
        _ if diff.len() > 4 * MAX_DIFFED_BYTES => return,
        (None, None) => return,
        (None, Some((mode, _))) => format!("new file mode {mode}\n"),
        (Some((mode, _)), None) => format!("deleted file mode {mode}\n"),
        (Some((old, _)), Some((new, _))) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    };
    let [a, b] = ["a", "b"].map(|side| quoted(format!("{side}/{}", change.path)));
    let _ = write!(diff, "diff --git {a} {b}\n{modes}");
    let side = |side: Option<(_, Option<String>)>, name: String| match side {
        Some((_, text)) => (if name.contains(' ') { name + "\t" } else { name }, text),
        None => ("/dev/null".to_owned(), Some(String::new())),
    };
    let _ = match (side(old, a), side(new, b)) {
        ((a, Some(old)), (b, Some(new))) if diff.len() <= MAX_DIFFED_BYTES => {
            let options = DiffOptions { context_lines: 3, names: Some([&a, &b]), patience: PATIENCE };
            write!(diff, "{}", text_diff::unified(&old, &new, &options))
        }
        ((a, _), (b, _)) => writeln!(diff, "Binary files {a} and {b} differ"),
    };
}

/// A name can't begin a line of its own.
fn quoted(path: String) -> String {
    if path.contains(|c: char| c.is_control() || "\"\\".contains(c)) {
        serde_json::Value::from(path).to_string()
    } else {
        path
    }
}

/// Turns a copy of the first workspace into the last.
pub fn apply(tree: &Tree, changes: &[FileChange]) -> io::Result<()> {
    changes.iter().try_for_each(|change| tree.put(change.path.as_ref(), &change.now))?;
    let now = SystemTime::now();
    for change in changes.iter().filter(|change| matches!(change.now, Entry::File(_))) {
        tree.set_modified(change.path.as_ref(), now + Duration::from_micros(change.written.into()))?;
    }
    // What is inside a folder comes first, since the folder may become read-only.
    changes.iter().rev().try_for_each(|change| {
        let usual = match &change.now {
            Entry::File(file) if !file.executable => 0o644,
            Entry::File(_) | Entry::Folder => 0o755,
            _ => return Ok(()),
        };
        tree.set_mode(change.path.as_ref(), change.mode.unwrap_or(usual) & 0o1777)
    })
}

/// How many paths under the `ignore`d names differ between two workspaces, by their sizes and times. Caches don't count,
/// and nor does Git's index, which even `git status` rewrites.
pub fn count_ignored(first: &Tree, last: &Tree, ignore: &[String]) -> io::Result<u64> {
    let list = |tree: &Tree| {
        let mut found = HashMap::new();
        tree.walk(&CACHES.map(String::from), &mut |Visit { path, metadata, .. }| {
            if path.iter().any(|part| ignore.iter().any(|name| part == &**name)) && !path.ends_with(".git/index") {
                let facts = metadata.is_file().then(|| (metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
                found.insert(path.to_owned(), facts);
            }
            Ok(())
        })?;
        io::Result::Ok(found)
    };
    let before = list(first)?;
    let after = list(last)?;
    let changed = after.iter().filter(|(path, facts)| before.get(*path) != Some(facts)).count();
    Ok((changed + before.keys().filter(|path| !after.contains_key(*path)).count()) as u64)
}
