//! `audit export`

use std::path::PathBuf;

use super::{Exit, Reading, output, sharing::Accepting};
use crate::export;
use sealrun_core::{Result, text::count};
use sealrun_report as report;

#[derive(clap::Args)]
pub struct Args {
    /// What is written
    #[arg(value_enum)]
    format: Format,
    #[command(flatten)]
    reading: Reading,
    /// The folder for the files; one that holds anything is never overwritten
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    accepting: Accepting,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One ATIF trajectory for each attempt
    Atif,
}

pub fn run(args: &Args) -> Result<Exit> {
    args.reading.checked("exported", |run| {
        let Format::Atif = args.format;
        let done = export::atif_with(run, &args.out, args.accepting.on_secret())?;
        let without = (done.cells_without > 0)
            .then(|| format!(" Without a conversation: {}.", count(done.cells_without, "cell")));
        let files = count(done.trajectories, "file");
        let out = output::quote_path(&args.out);
        output::print(
            format!("Wrote {files} to {out}.{}\n{}", without.unwrap_or_default(), report::stamps(run.stamps()))
                .trim_end(),
        )
    })
}
