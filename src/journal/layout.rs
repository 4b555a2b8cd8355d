//! The names of a run's files, relative to its folder and with `/` between their parts.

use std::fmt::Display;

use super::Digest;

pub const RUN_JOURNAL: &str = "run.jsonl";
pub const CHECKPOINT: &str = "checkpoint";
pub const EPISODES: &str = "episodes";
pub const BLOBS: &str = "blobs";
/// Ends the name of a file that is still being written and will be renamed.
pub const PARTIAL: &str = ".partial";

/// Files that an operating system or Git leaves. They are no part of the evidence.
pub const IGNORED: [&str; 3] = [".DS_Store", "Thumbs.db", ".gitattributes"];

/// The journal of an attempt. The cell id's first two digits keep folders small.
pub fn episode(cell: impl Display, attempt: u32) -> String {
    format!("{EPISODES}/{cell:.2}/{cell}.{attempt}.jsonl")
}

pub fn blob(digest: Digest) -> String {
    format!("{BLOBS}/{digest}")
}

/// The hash that a blob's file name claims.
pub fn blob_digest(file: &str) -> Option<Digest> {
    Digest::parse(file.strip_prefix(BLOBS)?.strip_prefix('/')?)
}
