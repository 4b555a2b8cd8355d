//! `audit cells`

use super::{Exit, Reading, output, rows::Destination};
use sealrun_core::Result;
use sealrun_report as report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    to: Destination,
    /// Print the program cells' histories instead: one row for each cell, step and name
    #[arg(long)]
    series: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    args.reading.show(|run| {
        let write = if args.series { report::write_series } else { report::write_cells };
        args.to.write(|format, out| write(run, format, out))?;
        output::note(report::stamps(run.stamps()).trim_end());
        Ok(())
    })
}
