//! The names of a run's files, relative to its folder and with `/` between their parts.

use std::fmt::Display;

use super::{Digest, RunId};

pub const RUN_JOURNAL: &str = "run.jsonl";
pub const CHECKPOINT: &str = "checkpoint";
/// In a disclosure, it stands in for `run.jsonl`.
pub const DISCLOSURE: &str = "disclosure.json";
/// The signer's word that the targets are left out on purpose.
pub const WITHHELD: &str = "withheld";
/// A notary's word on the closed run.
pub const NOTARY: &str = "notary";
pub const EPISODES: &str = "episodes";
pub const SOURCES: &str = "sources";
pub const BLOBS: &str = "blobs";
/// Ends the name of a file that is still being written and will be renamed.
pub const PARTIAL: &str = ".partial";

/// Whether a file of this name is one that an operating system or Git leaves. It is no part of the evidence.
pub fn is_ignored_file(name: &str) -> bool {
    const NAMES: [&str; 7] =
        [".DS_Store", "Icon\r", "Thumbs.db", "ehthumbs.db", "desktop.ini", ".directory", ".gitattributes"];
    // macOS keeps a file's attributes in `._name` on other systems' disks.
    // WSL keeps a download's in `name:Zone.Identifier`.
    NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
        || name.starts_with("._")
        || name.ends_with(":Zone.Identifier")
}

/// The same for a folder, which an archiver or a file server leaves.
pub fn is_ignored_folder(name: &str) -> bool {
    ["__MACOSX", ".AppleDouble", "@eaDir"].contains(&name)
}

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
