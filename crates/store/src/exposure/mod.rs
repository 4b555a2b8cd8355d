//! What an author may not want to publish. Everything that makes a run shareable searches for secrets here first.
//!
//! ```text
//! scanner  the search of one file
//! shapes   what secrets, home paths and private addresses look like
//! hidden   text that a plain search would miss: in base64, or spread over a stream's events
//! archive  the members of a ZIP file
//! ```

mod archive;
mod hidden;
mod scanner;
mod shapes;

pub use hidden::{mask_stream, pieces_of_text};
pub use scanner::{Breadth, Scanner};

use std::fmt;

use indexmap::IndexMap;

use sealrun_core::{Error, Result, journal::Digest, text::count, words};

/// What happens if there is a likely secret in what is to be shared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnSecret {
    /// Nothing is written, and the error lists the finds.
    #[default]
    Stop,
    /// It is written all the same.
    Accept,
}

impl OnSecret {
    /// What searches for the secrets that would stop the work, unless none would.
    pub fn scanner(self) -> Option<Scanner> {
        (self == Self::Stop).then(|| Scanner::new(Breadth::Secrets))
    }
}

words! {
    /// What something looks like.
    ExposureKind {
        /// A key, a token or a password.
        Secret = "likely secret",
        /// A path with a user's name.
        HomePath = "home path",
        /// An address inside a private network.
        PrivateAddress = "private address",
        /// A target or a hidden test that is to be withheld, in what a scorer printed.
        Withheld = "withheld text",
    }
}

/// Something that a published run would show.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exposure {
    /// What it looks like.
    pub kind: ExposureKind,
    /// The text; of a secret, only its start or its variable's name.
    pub shown: String,
    /// The first file that has it.
    pub file: String,
    /// Its first line there, from 1.
    pub line: u64,
    /// How many files have it.
    pub files: u64,
    /// The hash of the whole text, by which two secrets that begin alike differ.
    whole: Digest,
}

impl Exposure {
    pub fn new(kind: ExposureKind, (shown, whole): (String, &[u8]), file: &str, line: u64) -> Self {
        Self { kind, shown, file: file.into(), line, files: 1, whole: Digest::of(whole) }
    }
}

impl fmt::Display for Exposure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, shown, file, line, files, whole: _ } = self;
        write!(f, "{kind}: {shown} (in {}; first in {file}, line {line})", count(*files, "file"))
    }
}

/// Each text once, with secrets first.
pub fn merge(found: impl IntoIterator<Item = Exposure>) -> Vec<Exposure> {
    let mut merged = IndexMap::<_, Exposure>::new();
    for it in found {
        merged.entry((it.kind, it.whole)).and_modify(|first| first.files += 1).or_insert(it);
    }
    merged.sort_by_cached_key(|(kind, _), _| *kind);
    merged.into_values().collect()
}

/// An error that lists every find, since each may need revoking. `done` is what doesn't happen then, such as "packed".
pub fn refuse(found: impl IntoIterator<Item = Exposure>, done: &str) -> Result<()> {
    let found = merge(found);
    if found.is_empty() {
        return Ok(());
    }
    let list: String = found.iter().map(|it| format!("\n  {it}")).collect();
    Err(Error::new(format!("nothing is {done}, because of {}:{list}", count(found.len(), "likely secret"))).hint(
        "evidence can't be edited, so revoke any real secret and add --accept, or share other cells with `audit disclose`",
    ))
}
