//! `audit analyze`

use std::path::PathBuf;

use super::{Exit, Reading, output};
use crate::{Result, analysis::Decision, report, study, text::count, verify::Property};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Write analysis.json, the tables, the figures and the reports into this new folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Tell whether this folder holds the true outputs
    #[arg(long, value_name = "DIR", conflicts_with = "out")]
    check: Option<PathBuf>,
    /// Carry out this file's [analysis] instead, stamped as not preregistered
    #[arg(long, value_name = "OTHER")]
    plan: Option<PathBuf>,
    /// Print one JSON object (schemas/analyze.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let verification = args.reading.verify()?;
    let run = verification.run();
    let other =
        args.plan.as_ref().zip(run.as_ref()).map(|(path, run)| study::load_analysis(path, run.plan())).transpose()?;
    let mut decision =
        Decision::from(other.map_or_else(|| verification.analyze(), |other| verification.analyze_with(&other)));
    if let Some((run, analysis)) = run.as_ref().zip(decision.analysis.as_ref()) {
        if let Some(dir) = &args.out {
            output::note(&format!(
                "Wrote {} to {}; start with report.html",
                count(report::save_outputs(run, analysis, dir)?, "file"),
                dir.display()
            ));
        }
        decision.check = args.check.as_ref().map(|dir| report::check_outputs(run, analysis, dir)).transpose()?;
    }
    // Results are given for an incomplete run only if its plan allows for that.
    let doubts: Vec<_> =
        verification.report.findings.into_iter().filter(|found| found.property != Property::Completeness).collect();
    let exit = match (&decision.analysis, &decision.check) {
        (None, _) => Exit::Fails,
        (_, Some(check)) if !check.mismatches.is_empty() => Exit::Fails,
        _ if doubts.is_empty() => Exit::Holds,
        _ => Exit::Unproved,
    };
    decision.ok = exit == Exit::Holds;
    match (&decision.analysis, &decision.check) {
        _ if args.json => output::print_json(&decision),
        (_, Some(check)) => output::print(&report::output_check(check)),
        (Some(analysis), None) => output::print(&report::analysis(analysis)),
        (None, None) => output::print(&report::refusals(&decision.refusals)),
    }?;
    if exit == Exit::Unproved {
        output::note(&report::findings(&doubts));
    }
    Ok(exit)
}
