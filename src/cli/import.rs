//! `audit import`

use std::path::PathBuf;

use super::{
    Exit,
    output::{self, word},
};
use crate::{Result, import, journal::Home, registration::Registration, study::TableStudy, text::count};

#[derive(clap::Args)]
pub struct Args {
    /// What is imported
    #[arg(value_enum)]
    format: Format,
    /// The file
    path: PathBuf,
    /// The study, with [table] and [analysis]
    #[arg(long)]
    study: PathBuf,
    /// The folder for the evidence; one that holds anything is never overwritten
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    /// Commit to this registration of the study
    #[arg(long, value_name = "FILE")]
    registration: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One row for each cell, in CSV, TSV, JSON, JSONL or Parquet
    Table,
}

pub fn run(args: &Args) -> Result<Exit> {
    let (Format::Table, study) = (args.format, TableStudy::load(&args.study)?);
    let registration = args.registration.as_ref().map(Registration::read).transpose()?;
    let rows = import::table(&args.path, &study, registration.as_ref(), &Home::locate()?.signer()?, &args.out)?;
    let out = word(&args.out);
    output::print(&format!(
        "Sealed {} of {} into {out}.\nNext: audit analyze {out} --out results",
        count(rows, "row"),
        word(&args.path)
    ))?;
    Ok(Exit::Holds)
}
