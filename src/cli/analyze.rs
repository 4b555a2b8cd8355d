//! `audit analyze`

use std::path::PathBuf;

use super::{Exit, Reading, output, sharing::Accepting};
use sealrun_analysis::analysis::{self, Analysis, Decision, RefusalCode, StatedRange};
use sealrun_core::{
    Result,
    text::{self, count},
    verify::{Property, VerifiedRun},
};
use sealrun_report as report;
use sealrun_run::study;

#[derive(clap::Args)]
#[command(mut_arg("accept", |flag| flag.requires("out")))]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Write analysis.json, the tables, the figures and the reports into this new folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    accepting: Accepting,
    /// Tell whether this folder holds the true outputs
    #[arg(long, value_name = "DIR", conflicts_with = "out")]
    check: Option<PathBuf>,
    /// Carry out this file's [analysis] instead, stamped as not preregistered
    #[arg(long, value_name = "OTHER")]
    plan: Option<PathBuf>,
    /// With missing cells, give each planned summary and contrast at its lowest and at its highest
    #[arg(long, conflicts_with = "plan")]
    bounds: bool,
    /// With --bounds, the least and the greatest possible value of a column that has no range in the plan
    #[arg(long, value_name = "NAME=LOW,HIGH", requires = "bounds")]
    range: Vec<StatedRange>,
    /// Print one JSON object (schemas/analyze.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let verification = args.reading.verify()?;
    let run = verification.run();
    let other =
        args.plan.as_ref().zip(run.as_ref()).map(|(path, run)| study::load_analysis(path, run.plan())).transpose()?;
    let mut decision = Decision::from(match &other {
        Some(other) => verification.analyze_with(other),
        None if args.bounds => verification.analyze_bounds(&args.range),
        None => verification.analyze(),
    });
    let is_gap = |code| [RefusalCode::FailedCells, RefusalCode::MissingCells].contains(code);
    if other.is_none() && !args.bounds && decision.refusals.iter().any(|refusal| is_gap(&refusal.code)) {
        decision.next = run.as_ref().and_then(|run| bounds_command(args, run));
    }
    if let Some((run, analysis)) = run.as_ref().zip(decision.analysis.as_ref()) {
        if let Some(dir) = &args.out {
            output::note(&format!(
                "Wrote {} to {}; start with report.html",
                count(crate::outputs::save_outputs_with(run, analysis, dir, args.accepting.on_secret())?, "file"),
                dir.display()
            ));
        }
        decision.check =
            args.check.as_ref().map(|dir| crate::outputs::check_outputs(run, analysis, dir)).transpose()?;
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
    if let Some(run) = run.as_ref().filter(|_| decision.analysis.as_ref().is_some_and(Analysis::has_first_layout)) {
        note_flagged_passes(run)?;
    }
    if let Some(command) = decision.next.filter(|_| !args.json) {
        output::print(&format!(
            "\nThe planned analysis can still give its worst and its best case, whatever the missing cells hold.\nNext: {command}"
        ))?;
    }
    if exit == Exit::Unproved {
        output::note(&report::findings(&doubts));
    }
    Ok(exit)
}

/// The outputs of a run under rules version 1 stay as they were, so its flagged passes are told apart from them.
fn note_flagged_passes(run: &VerifiedRun) -> Result<()> {
    let scores = if run.table().is_some() { Vec::new() } else { crate::scan::of_run(run, Default::default())?.scores };
    if !scores.is_empty() {
        output::note(&format!("{} `audit scan RUN` shows why.", report::flagged_scores(&scores)));
    }
    Ok(())
}

/// The command that gives bounds for this run, if there is one.
fn bounds_command(args: &Args, run: &VerifiedRun) -> Option<String> {
    let mut command = format!("audit analyze {} --bounds", output::quote_path(&args.reading.run));
    for column in analysis::ranges_needed(run)? {
        command += &format!(" --range {}=LOW,HIGH", text::shell_quote(&column));
    }
    command.extend(args.out.iter().map(|dir| format!(" --out {}", output::quote_path(dir))));
    Some(command)
}
