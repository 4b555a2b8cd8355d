//! `audit view`

use std::path::PathBuf;

use super::{Exit, Reading, output, run::runtime, sharing::Accepting};
use crate::view::{self, Viewer};
use sealrun_core::Result;
use sealrun_report as report;
use sealrun_store::cache::Cache;

#[derive(clap::Args)]
#[command(mut_arg("accept", |flag| flag.requires("out")))]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Write the viewer and the run's contents as one new HTML file, and serve nothing
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    accepting: Accepting,
    /// The port on 127.0.0.1; by default a free one
    #[arg(long, conflicts_with = "out")]
    port: Option<u16>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let Some(out) = &args.out else {
        let reading = args.reading.clone();
        let reader = Box::new(move || reading.expectations());
        let viewer = Viewer::bind_cached(&args.reading.run, args.port.unwrap_or(0), reader, Cache::locate())?;
        output::print(&viewer.url())?;
        output::note(
            "Open that in a browser, and keep it to yourself: its token gives access to the run. Ctrl-C stops the viewer.",
        );
        match runtime()?.block_on(viewer.serve())? {}
    };
    let verification = args.reading.verify()?;
    view::save_with(&args.reading.run, &verification, out, args.accepting.on_secret())?;
    let what = if verification.run().is_some() {
        "every transcript and target"
    } else {
        "only the verdict, since the evidence doesn't verify"
    };
    output::print(&format!("Wrote {}, which holds {what}.", output::quote_path(out)))?;
    if !verification.report.findings.is_empty() {
        output::note(&report::findings(&verification.report.findings));
    }
    Ok(verification.report.verdicts.overall().into())
}
