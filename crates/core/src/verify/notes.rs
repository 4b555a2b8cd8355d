//! Notes on what an earlier verification found in the episodes' journals, which spare a later one the reading of them.
//!
//! All else is checked again: `run.jsonl`, the checkpoint, the plan, the list of files, the signer and the receipts.
//! Notes belong to an evidence root, so they never describe other evidence. But only the caller can know that the
//! journals on the disk are still those that were read.
//!
//! For each run, those within it included, there is one line with a [`Heading`], and then one line for each cell. That
//! line has a [`Followed`] for each attempt, or is empty if the cell's journals must be read again.

use std::{
    collections::HashMap,
    fmt,
    io::{self, Write},
};

use serde::{Deserialize, Serialize};

use super::{Attempt, Episode, calls::Call};
use crate::{
    event::Spend,
    journal::{Digest, line::Position},
};

/// What the reading of all cells' journals has counted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Lines, seals aside.
    pub events: u64,
    pub episodes: u64,
    /// The blobs that they name.
    pub blobs: Vec<Digest>,
}

#[derive(Serialize, Deserialize)]
struct Heading {
    root: Digest,
    counts: Counts,
    cells: usize,
}

/// The parts of an [`Attempt`] that come from its journal.
#[derive(Serialize, Deserialize)]
pub struct Followed(Episode, Spend, thin_vec::ThinVec<Call>, Position);

impl Followed {
    /// `None` if the attempt has left an outcome to score, which only its journal has.
    fn of(attempt: &Attempt) -> Option<Self> {
        let Attempt { episode, spend, calls, sealed, unscored: None, .. } = attempt else { return None };
        Some(Self(episode.clone(), *spend, calls.clone(), *sealed))
    }

    pub fn put_into(self, attempt: Attempt) -> Attempt {
        let Self(episode, spend, calls, sealed) = self;
        Attempt { episode, spend, calls, sealed, ..attempt }
    }
}

/// The notes on one run.
#[derive(Debug)]
pub struct RunNotes<'a> {
    pub counts: Counts,
    cells: Vec<&'a [u8]>,
}

impl RunNotes<'_> {
    /// What was found in the attempts at the `n`th cell, or nothing.
    pub fn of_cell(&self, n: usize) -> Vec<Followed> {
        self.cells.get(n).and_then(|line| serde_json::from_slice(line).ok()).unwrap_or_default()
    }
}

/// What `VerifiedRun::write_notes` wrote.
#[derive(Debug, Default)]
pub struct Notes<'a>(HashMap<Digest, RunNotes<'a>>);

impl<'a> Notes<'a> {
    /// `None` if the bytes are no notes.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut start = 0;
        let mut lines =
            memchr::memchr_iter(b'\n', bytes).map(|end| &bytes[std::mem::replace(&mut start, end + 1)..end]);
        let mut runs = HashMap::new();
        while let Some(line) = lines.next() {
            let Heading { root, counts, cells } = serde_json::from_slice(line).ok()?;
            runs.insert(root, RunNotes { counts, cells: lines.by_ref().take(cells).collect() });
        }
        Some(Self(runs))
    }

    pub(super) fn of_run(&self, root: Digest) -> Option<&RunNotes<'a>> {
        self.0.get(&root)
    }
}

/// Where the scan of a run's transcripts is kept from one look at the run to the next, as bytes.
pub trait Shelf: fmt::Debug + Send + Sync {
    /// What was put there for this very evidence.
    fn get(&self) -> Option<Vec<u8>>;

    /// Keeps these bytes if it can.
    fn put(&self, bytes: &[u8]);
}

/// Writes the notes on one run, given the attempts at each of its cells.
pub fn write(root: Digest, counts: &Counts, cells: &[Vec<Attempt>], out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, &Heading { root, counts: counts.clone(), cells: cells.len() })?;
    writeln!(out)?;
    for attempts in cells {
        if let Some(followed) = attempts.iter().map(Followed::of).collect::<Option<Vec<_>>>() {
            serde_json::to_writer(&mut *out, &followed)?;
        }
        writeln!(out)?;
    }
    Ok(())
}
