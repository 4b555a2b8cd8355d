//! `audit cells`

use super::{Exit, Reading, output};
use crate::{
    Result,
    report::{self, CellFormat},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t = CellFormat::Table)]
    format: CellFormat,
    /// Print the program cells' histories instead: one row for each cell, step and name
    #[arg(long)]
    series: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    args.reading.show(|run| {
        let write = if args.series { report::write_series } else { report::write_cells };
        output::write(|out| write(run, args.format, out))?;
        output::note(report::stamps(run.stamps()).trim_end());
        Ok(())
    })
}
