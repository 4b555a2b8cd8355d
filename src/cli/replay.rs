//! `audit replay`

use std::path::PathBuf;

use super::{Exit, Reading, output};
use crate::{Result, replay, report, study::Study};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Feed the recorded replies and results to this study instead of the run's own
    #[arg(long, value_name = "CHANGED")]
    study: Option<PathBuf>,
    /// Print one JSON object (schemas/replay.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let study = args.study.as_ref().map(Study::load).transpose()?;
    let verification = args.reading.verify()?;
    let replay = match &study {
        Some(study) => replay::replay_changed(&verification, study.plan(), study.targets())?,
        None => replay::replay(&verification)?,
    };
    if args.json { output::print_json(&replay) } else { output::print(&report::replay(&replay)) }?;
    Ok(replay.verdict.into())
}
