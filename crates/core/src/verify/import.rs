//! An imported table: that its rows are what its original bytes give.

use std::path::Path;

use super::{Finding, FindingCode, Tally, journals, run_log::RunLog};
use crate::{
    Result,
    event::Origin,
    imported::{Importer, MAX_FILE_BYTES, ReadTable},
    journal::{Digest, evidence::Evidence, layout::RUN_JOURNAL},
    plan::{Plan, Rules},
};

pub fn check(
    evidence: &Evidence,
    log: &RunLog,
    plan: &Plan,
    importer: &dyn Importer,
    tally: &mut Tally,
) -> Result<Option<ReadTable>> {
    let (design, (seq, imported)) = match (log.created.origin, &plan.study.table, &log.imported) {
        (Origin::Executed | Origin::Observed, None, _) if !plan.study.logs => return Ok(None),
        (Origin::Imported, None, _) if plan.study.logs && log.logs.is_some() => return Ok(None),
        (Origin::Imported, Some(design), Some(imported)) => (design, imported),
        _ => {
            let message = "only an import has an import's plan, and it must record what that plan is for";
            tally.stop(Finding::new(FindingCode::RunOutOfOrder, RUN_JOURNAL, Some(0), message));
            return Ok(None);
        }
    };
    tally.blobs.insert(imported.source);
    let finding = |code, message: &str| Finding::new(code, RUN_JOURNAL, Some(*seq), message);
    let bytes =
        evidence.blob(imported.source, MAX_FILE_BYTES)?.map_err(|flaw| journals::blob_finding(imported.source, &flaw));
    let table = bytes.and_then(|bytes| {
        journals::require_rules(log.created.rules, imported.rules, RUN_JOURNAL, *seq)?;
        let unreadable = |error: crate::Error| {
            finding(FindingCode::ImportMismatch, &format!("the original is no table: {}", error.message()))
        };
        let name = Path::new(&imported.name);
        if imported.dialect.is_none() != (log.created.rules == Rules::V1) {
            let message = "an import records its dialect from rules version 2 on, and not before";
            return Err(finding(FindingCode::ImportMismatch, message));
        }
        let read = importer.read_table(name, bytes, design, imported.dialect.as_ref()).map_err(unreadable)?;
        let found = (read.table.rows.len() as u64, Digest::of(&read.table.to_bytes()));
        if found != (imported.rows, imported.table) {
            return Err(finding(FindingCode::ImportMismatch, "the rows are not those of the original")
                .comparing(found.1, imported.table));
        }
        Ok(read)
    });
    Ok(table.map_err(|finding| tally.stop(finding)).ok())
}
