//! A workspace's tree hash, and its difference from how it began.

use std::{collections::BTreeMap, fmt::Write, io, path::Path, time::Duration};

use cap_std::fs::{MetadataExt, OpenOptions};
use sha2::{Digest as _, Sha256};
use similar::TextDiff;

use super::tree::{self, Tree, Visit};
use crate::{
    event::{Entry, FileChange, WorkspaceSaved},
    journal::{Digest, Payload, evidence, mask::Masker},
    json,
    plan::Content,
};

/// The most bytes of changes that are stored.
const MAX_CHANGES_BYTES: usize = 32 << 20;
/// A larger file, or one past this much diff, is only named in the diff.
const MAX_DIFFED_BYTES: usize = 4 << 20;
/// Past this, a diff is still right but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Node {
    File {
        hash: Digest,
        bytes: u64,
        executable: bool,
    },
    Link(String),
    Folder,
    /// A pipe, a socket, a name that is not UTF-8, or what is too deep or too large to read.
    Other,
}

/// What is at each path of a workspace.
#[derive(Debug, Default)]
pub struct Manifest(BTreeMap<String, Node>);

impl Manifest {
    /// Reads at most `budget` bytes of files.
    pub fn of(tree: &Tree, ignore: &[String], mut budget: u64) -> io::Result<Self> {
        let mut nodes = BTreeMap::new();
        tree.walk(ignore, &mut |Visit { dir, name, path, metadata, too_deep }| {
            let node = match metadata.file_type() {
                _ if too_deep || path.to_str().is_none() => Node::Other,
                kind if kind.is_dir() => Node::Folder,
                kind if kind.is_symlink() => {
                    dir.read_link_contents(name)?.into_os_string().into_string().map_or(Node::Other, Node::Link)
                }
                kind if kind.is_file() && metadata.len() <= budget => {
                    budget -= metadata.len();
                    tree::unlock(dir, name, metadata);
                    let hash = evidence::hash(tree::open_regular(dir, name.as_ref(), OpenOptions::new().read(true))?)?;
                    Node::File { hash, bytes: metadata.len(), executable: metadata.mode() & 0o100 != 0 }
                }
                _ => Node::Other,
            };
            nodes.insert(path.to_string_lossy().into_owned(), node);
            Ok(())
        })?;
        Ok(Self(nodes))
    }

    /// The hash of `<kind> <hash> <path>\0` for each path, in the order of their bytes.
    pub fn hash(&self) -> Digest {
        let mut hasher = Sha256::new();
        for (path, node) in &self.0 {
            let (kind, hash) = match node {
                Node::File { hash, executable, .. } => (if *executable { "program" } else { "file" }, *hash),
                Node::Link(target) => ("link", Digest::of(target.as_bytes())),
                Node::Folder => ("folder", Digest::ZERO),
                Node::Other => ("other", Digest::ZERO),
            };
            hasher.update(format!("{kind} {hash} {path}\0"));
        }
        hasher.into()
    }
}

/// Each side is a tree and its manifest.
pub fn save(first: (&Tree, &Manifest), last: (&Tree, &Manifest), masker: &Masker) -> io::Result<WorkspaceSaved> {
    let (before, after) = (&first.1.0, &last.1.0);
    let changed =
        after.iter().filter(|(path, node)| before.get(*path) != Some(node)).map(|(path, node)| (path, Some(node)));
    let mut changed: Vec<_> =
        changed.chain(before.keys().filter(|path| !after.contains_key(*path)).map(|path| (path, None))).collect();
    // The smallest go first, so that one huge file can't crowd out the work.
    changed.sort_by_key(|(_, node)| if let Some(Node::File { bytes, .. }) = node { *bytes } else { 0 });
    let (mut room, mut omitted, mut masked, mut kept) = (MAX_CHANGES_BYTES, 0, false, BTreeMap::new());
    for (path, node) in changed {
        let now = match node {
            Some(&Node::File { bytes, executable, .. }) if bytes <= room as u64 => {
                let mut bytes = last.0.read(path.as_ref(), bytes)?.0;
                masked |= masker.mask(&mut bytes);
                Entry::File(Content::new(bytes, executable))
            }
            Some(Node::Link(target)) if masker.find(target.as_bytes()).is_none() => Entry::Link(target.clone()),
            Some(Node::Folder) => Entry::Folder,
            None => Entry::Deleted,
            Some(_) => Entry::Omitted,
        };
        let candidates = [now, Entry::Omitted].map(|now| FileChange { path: path.clone(), now });
        let mut sized = candidates.into_iter().map(|change| (json::to_vec(&change).len() + 1, change));
        let stored = sized.find(|(size, _)| *size <= room).filter(|_| masker.find(path.as_bytes()).is_none());
        omitted += u64::from(stored.as_ref().is_none_or(|(_, change)| change.now == Entry::Omitted));
        if let Some((size, change)) = stored {
            room -= size;
            kept.insert(path, change);
        }
    }
    let (mut changes, mut diff) = (Vec::new(), String::new());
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
        masked,
    })
}

/// Adds one change to a diff that `git apply` takes, as long as all of its files are text.
fn describe(diff: &mut String, first: &Tree, before: Option<&Node>, change: &FileChange) {
    let mode = |executable| if executable { "100755" } else { "100644" };
    // Each side is its mode and, if it can be shown, its text.
    let old = match before {
        Some(&Node::File { executable, .. }) => {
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
            write!(
                diff,
                "{}",
                TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new).unified_diff().header(&a, &b)
            )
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
    changes.iter().try_for_each(|change| tree.put(change.path.as_ref(), &change.now))
}
