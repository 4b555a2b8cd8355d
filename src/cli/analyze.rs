//! `audit analyze`

use std::path::PathBuf;

use super::{Exit, Reading, output};
use crate::{Result, analysis::Decision, report};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Write analysis.json into this folder, which must be outside the run
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print one JSON object (schemas/analyze.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let verification = args.reading.verify()?;
    let decision = Decision::from(verification.analyze());
    if let Some((analysis, dir)) = decision.analysis.as_ref().zip(args.out.as_ref()) {
        output::note(&format!("Wrote {}", report::save(analysis, dir)?.display()));
    }
    match &decision.analysis {
        _ if args.json => output::print_json(&decision),
        Some(analysis) => output::print(&report::analysis(analysis)),
        None => output::print(&report::refusals(&decision.refusals)),
    }?;
    if decision.analysis.is_none() {
        return Ok(Exit::Fails);
    }
    if !decision.ok {
        output::note(&report::findings(&verification.report.findings));
    }
    Ok(verification.report.verdicts.overall().into())
}
