//! `audit verify`

use super::{Exit, Reading, output};
use sealrun_core::Result;
use sealrun_report as report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Print one JSON object (schemas/verify.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let report = args.reading.verify()?.report;
    if args.json { output::print_json(&report) } else { output::print(&report::verification(&report)) }?;
    Ok(report.verdicts.overall().into())
}
