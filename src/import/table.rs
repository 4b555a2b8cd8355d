//! Sealing a table of results.

use std::path::Path;

use super::seal;
use sealrun_analysis::analysis;
use sealrun_core::{
    Error, Result,
    event::{Imported, Origin, RunClosed, RunCreated, TableDialect},
    imported::Table,
    journal::{Digest, FORMAT},
    plan::Rules,
};
use sealrun_import::{options::ReadOptions, rows::MAX_FILE_BYTES, table, v1};
use sealrun_run::{registration::Registration, revision, study::TableStudy};
use sealrun_store::{
    device::Device,
    disk::{self, RunDir},
    input,
    keys::Signer,
    random,
    secrets::mask::Masker,
};

/// Seals the table in `file`, which is CSV, TSV, JSON, JSONL, Excel or Parquet, into a new run at `out`, and gives the event that records it.
///
/// The run appears whole or not at all. Rows that are missing, repeated or unplanned are sealed
/// as they are, and are the analysis's to refuse.
pub fn table(
    file: impl AsRef<Path>,
    study: &TableStudy,
    registration: Option<&Registration>,
    signer: &Signer,
    out: impl AsRef<Path>,
) -> Result<Imported> {
    table_with(file, study, &TableOptions { registration, ..TableOptions::default() }, signer, out)
}

/// How [`table_with`] reads a table, and what it commits the run to.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TableOptions<'a> {
    /// The sheet, the quoting and the decimal mark.
    pub read: ReadOptions,
    /// The registration of the study's plan.
    pub registration: Option<&'a Registration>,
}

/// The same for a file that could be read in several ways, such as a workbook with several sheets.
pub fn table_with(
    file: impl AsRef<Path>,
    study: &TableStudy,
    options: &TableOptions,
    signer: &Signer,
    out: impl AsRef<Path>,
) -> Result<Imported> {
    let registration = options.registration;
    let options = &options.read;
    let file = file.as_ref();
    let out = out.as_ref();
    // A registration has fixed the rules along with the rest of the plan.
    let mut planned = study.plan().clone();
    planned.study.rules = registration.map_or(planned.study.rules, |registration| registration.study().rules);
    let plan = planned.to_bytes();
    RunDir::check_unused(out)?;
    registration.map(|registration| registration.require(&planned, Digest::of(&plan))).transpose()?;
    let bytes = input::read_bytes(file, MAX_FILE_BYTES)?;
    let (table, dialect) = read(file, bytes.clone(), options, study, planned.study.rules)?;
    analysis::check_columns(study.plan(), &table.columns)
        .map_err(|refusals| study.refuse(&refusals).during(&format!("for the table {}", file.display())))?;
    let rows = table.to_bytes();
    let masker = Masker::of_surroundings();
    if let Some(name) = [&plan, &bytes, &rows].into_iter().find_map(|bytes| masker.find(bytes)) {
        let cause = format!("the table or its study holds the value of {name}, which would be stored in the run");
        return Err(Error::new(cause).at(file, None).hint("take the secret out"));
    }
    let registration = registration.map(|registration| registration.to_bytes());
    let created = RunCreated {
        format: FORMAT,
        rules: planned.study.rules,
        key: signer.public(),
        run: random::run_id(),
        plan: Digest::of(&plan),
        registration: registration.as_deref().map(Digest::of),
        origin: Origin::Imported,
        shard: None,
        notary: None,
        salt: random::salt(),
    };
    let imported = Imported {
        name: file.file_name().unwrap_or_default().to_string_lossy().into(),
        source: Digest::of(&bytes),
        rules: created.rules.into(),
        dialect,
        rows: table.rows.len() as u64,
        table: Digest::of(&rows),
        revision: revision::of_program(),
        salt: random::salt(),
    };
    let run = created.run;
    let events = [
        created.into(),
        imported.clone().into(),
        RunClosed { scored: 0, unscored: 0, reason: None, salt: random::salt() }.into(),
    ];
    disk::publish(out, |draft| {
        let blobs: Vec<_> = [plan, bytes].into_iter().chain(registration).collect();
        seal(&RunDir::existing(draft, Device::default()), (run, signer), &blobs, events)
    })?;
    Ok(imported)
}

fn read(
    file: &Path,
    bytes: Vec<u8>,
    options: &ReadOptions,
    study: &TableStudy,
    rules: Rules,
) -> Result<(Table, Option<TableDialect>)> {
    if rules == Rules::V1 {
        if *options != ReadOptions::default() {
            let cause =
                "the registration is under rules version 1, which has no choice of sheet, quoting or decimal mark";
            return Err(Error::new(cause)
                .at(file, None)
                .hint("save the table as plain CSV, or register the study again"));
        }
        return Ok((v1::table::parse(file, bytes, study.design())?, None));
    }
    let reading = table::read(file, bytes, study.design(), options)?;
    let columns = &reading.table.columns;
    // An unclear number matters only in a factor, or in a column that the analysis can't do without.
    let is_needed = |name: &String| {
        let others: Vec<_> = columns.iter().filter(|column| *column != name).cloned().collect();
        study.design().factors.contains_key(name) || analysis::check_columns(study.plan(), &others).is_err()
    };
    let has_all_columns = analysis::check_columns(study.plan(), columns).is_ok();
    match reading.unsettled.iter().find(|(name, _)| has_all_columns && is_needed(name)) {
        Some((_, error)) => Err(error.clone()),
        None => Ok((reading.table, Some(reading.dialect))),
    }
}
