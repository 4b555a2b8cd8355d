//! What an import holds, and the [`Importer`] that gives it.
//!
//! An import keeps the other program's files byte for byte. The verifier has those files read again, and compares what
//! they give with the journals.

mod audit;
mod entry;
pub mod images;
mod originals;
mod pooled;
mod samples;
mod statistic;
mod table;

pub use audit::{Audit, AuditCode, AuditFinding, Headline, IDENTICAL_REPLIES};
pub use entry::Entry;
pub use originals::{OriginalFiles, Packing, Piece};
pub use pooled::{Formula, Pooled};
pub use samples::{Log, Reduced, Row, Samples};
pub use statistic::Statistic;
pub use table::{MAX_FILE_BYTES, Spot, Table};

use std::{fmt, path::Path};

use crate::{
    Result,
    event::{LogFormat, TableDialect},
    plan::TablePlan,
};

/// Reads the formats of other programs. What it gives for some bytes must never change within one version of the rules.
pub trait Importer: fmt::Debug + Sync {
    /// Reads a table's file, whose ending may tell its format. A table without a dialect is read by rules version 1.
    fn read_table(
        &self,
        name: &Path,
        bytes: Vec<u8>,
        plan: &TablePlan,
        dialect: Option<&TableDialect>,
    ) -> Result<ReadTable>;

    /// Reads every sample of some logs. `take` gets the samples in order, a few at a time.
    fn read_logs(
        &self,
        format: LogFormat,
        files: OriginalFiles,
        take: &mut dyn FnMut(Vec<Entry>) -> Result<()>,
    ) -> Result<Samples>;

    /// The pictures of a row's last sample, each after the index of its event in the sample's journal.
    fn images(&self, files: OriginalFiles, row: &Row) -> Result<Vec<(usize, String)>>;
}

/// A table, as the rules of its import read it.
#[derive(Debug)]
pub struct ReadTable {
    pub table: Table,
    /// The lines or rows of the original that rules version 1 misread.
    pub misread: Vec<u64>,
}
