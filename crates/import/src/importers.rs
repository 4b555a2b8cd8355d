//! This crate as the verifier sees it.

use std::path::Path;

use sealrun_core::{
    Result,
    event::{LogFormat, TableDialect},
    imported::{Entry, Importer, OriginalFiles, ReadTable, Row, Samples},
    plan::TablePlan,
};

use crate::{
    log::{self, Originals},
    table, v1,
};

/// Every reader of logs and tables.
#[derive(Debug)]
pub struct Importers;

impl Importer for Importers {
    fn read_table(
        &self,
        name: &Path,
        bytes: Vec<u8>,
        plan: &TablePlan,
        dialect: Option<&TableDialect>,
    ) -> Result<ReadTable> {
        if let Some(dialect) = dialect {
            return Ok(ReadTable { table: table::read_as(name, bytes, plan, dialect)?, misread: Vec::new() });
        }
        let table = v1::table::parse(name, bytes.clone(), plan)?;
        Ok(ReadTable { misread: table::misread_rows(name, bytes, plan, &table), table })
    }

    fn read_logs(
        &self,
        format: LogFormat,
        files: OriginalFiles,
        take: &mut dyn FnMut(Vec<Entry>) -> Result<()>,
    ) -> Result<Samples> {
        log::read_in_batches(format, &Originals::new(files), take)
    }

    fn images(&self, files: OriginalFiles, row: &Row) -> Result<Vec<(usize, String)>> {
        log::images(&Originals::new(files), row)
    }
}
