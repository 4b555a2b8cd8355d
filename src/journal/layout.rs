//! The names of a run's files, relative to its folder and with `/` between their parts.

use std::fmt::Display;

use super::{Digest, RunId};

pub const RUN_JOURNAL: &str = "run.jsonl";
pub const CHECKPOINT: &str = "checkpoint";
/// In a disclosure, it stands in for `run.jsonl`.
pub const DISCLOSURE: &str = "disclosure.json";
/// The signer's word that the targets are left out on purpose.
pub const WITHHELD: &str = "withheld";
pub const EPISODES: &str = "episodes";
pub const SOURCES: &str = "sources";
pub const BLOBS: &str = "blobs";
/// Ends the name of a file that is still being written and will be renamed.
pub const PARTIAL: &str = ".partial";

/// Files that an operating system or Git leaves. They are no part of the evidence.
pub const IGNORED: [&str; 3] = [".DS_Store", "Thumbs.db", ".gitattributes"];

/// The journal of an attempt. The cell id's first two digits keep folders small.
pub fn episode(cell: impl Display, attempt: u32) -> String {
    format!("{EPISODES}/{cell:.2}/{cell}.{attempt}.jsonl")
}

/// The folder of a run that this one builds on.
pub fn source(run: RunId) -> String {
    format!("{SOURCES}/{run}")
}

pub fn blob(digest: Digest) -> String {
    format!("{BLOBS}/{digest}")
}

/// The hash that a blob's file name claims.
pub fn blob_digest(file: &str) -> Option<Digest> {
    Digest::parse(file.strip_prefix(BLOBS)?.strip_prefix('/')?)
}
