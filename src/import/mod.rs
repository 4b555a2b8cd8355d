//! Sealing results from elsewhere into a run.
//!
//! An import shows that nothing has changed since the import, and no more.
//!
//! ```no_run
//! use sealrun::{import::{self, LogFiles}, journal::Home};
//!
//! # fn example() -> sealrun::Result<()> {
//! import::logs(&LogFiles::find(None, &["logs"])?, None, &Home::locate()?.signer()?, "runs/old")?;
//! # Ok(())
//! # }
//! ```

mod discover;
mod logs;
mod reading;
mod table;

pub use discover::LogFiles;
pub use logs::{ImportSummary, logs};
pub use table::{TableOptions, table, table_with};

pub use sealrun_import::options::ReadOptions;

use sealrun_core::{
    Result,
    event::RunEvent,
    journal::{Digest, RunId, checkpoint::Checkpoint, layout, line::Position, merkle::Tree},
};
use sealrun_store::{disk::RunDir, keys::Signer, writer::Chain};

/// A batch is sealed once it has this many bytes.
const BATCH_BYTES: usize = 8 << 20;

/// Adds a draft's blobs, all of its `run.jsonl` and its checkpoint, and makes it durable.
pub(crate) fn seal(
    dir: &RunDir,
    (run, signer): (RunId, &Signer),
    blobs: &[Vec<u8>],
    events: impl IntoIterator<Item = RunEvent>,
) -> Result<()> {
    let mut chain = Chain::new(signer.clone(), Position::START);
    let mut tree = Tree::default();
    let mut lines = Vec::new();
    for event in events {
        chain.push_event(&event);
        lines.extend((chain.unsealed_bytes() >= BATCH_BYTES).then(|| chain.seal()).flatten().unwrap_or_default());
    }
    lines.extend(chain.seal().unwrap_or_default());
    lines.trim_ascii_end().split(|&byte| byte == b'\n').for_each(|line| tree.push(line));
    dir.put_unsynced(layout::RUN_JOURNAL, &mut &lines[..])?;
    blobs.iter().try_for_each(|blob| dir.put_unsynced(&layout::blob(Digest::of(blob)), &mut &blob[..]))?;
    let note = Checkpoint { run, size: tree.size(), root: tree.root() }.sign(signer);
    dir.put_unsynced(layout::CHECKPOINT, &mut note.as_bytes())?;
    dir.finish_draft()
}
