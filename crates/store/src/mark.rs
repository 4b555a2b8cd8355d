//! Telling whether a run's files have changed, without reading them.

use std::{
    fs::{self, Metadata},
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::MetadataExt,
    path::Path,
};

use rayon::prelude::*;

/// Deeper than the sources within sources of any run.
const MAX_DEPTH: usize = 32;

/// Stands for each file's name, size and time of change. No program can set that time back, as it can the time of writing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Mark {
    hash: u64,
    /// The size of all the files.
    pub bytes: u64,
    /// When the latest of them changed, in seconds since 1970.
    pub changed_s: i64,
}

impl Mark {
    /// That of a folder or a pack. What can't be looked at counts as missing.
    pub fn of(run: &Path) -> Self {
        fs::metadata(run).map(|found| Self::below(run, &found, 0)).unwrap_or_default()
    }

    fn below(path: &Path, found: &Metadata, depth: usize) -> Self {
        let mut hasher = DefaultHasher::new();
        path.as_os_str().hash(&mut hasher);
        if !found.is_dir() || depth == MAX_DEPTH {
            (found.len(), found.ino(), found.ctime(), found.ctime_nsec()).hash(&mut hasher);
            return Self { hash: hasher.finish(), bytes: found.len(), changed_s: found.ctime() };
        }
        let entries: Vec<_> = fs::read_dir(path).into_iter().flatten().flatten().collect();
        let marks = entries.par_iter().filter_map(|it| Some(Self::below(&it.path(), &it.metadata().ok()?, depth + 1)));
        marks.reduce(Self::default, Self::and).and(Self { hash: hasher.finish(), ..Self::default() })
    }

    fn and(self, other: Self) -> Self {
        Self {
            hash: self.hash.wrapping_add(other.hash),
            bytes: self.bytes.saturating_add(other.bytes),
            changed_s: self.changed_s.max(other.changed_s),
        }
    }
}
