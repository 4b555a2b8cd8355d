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
}

pub fn run(args: &Args) -> Result<Exit> {
    args.reading.show(|run| {
        output::write(|out| report::write_cells(run, args.format, out))?;
        output::note(report::stamps(run.stamps()).trim_end());
        Ok(())
    })
}
