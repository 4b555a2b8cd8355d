//! `audit replay`

use std::{num::NonZeroU32, path::PathBuf};

use super::{Exit, Reading, output, run::runtime, show};
use sealrun_analysis::replay;
use sealrun_core::{Error, Result, plan::Rules};
use sealrun_report as report;
use sealrun_run::{
    run::{Matching, Runner, refuse_imports, replay_program, rerun_tools},
    study::{Study, Versions},
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("runs").args(["rerun_tools", "program"]))]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Feed the recorded replies and results to this study instead of the run's own
    #[arg(long, value_name = "CHANGED", conflicts_with = "program")]
    study: Option<PathBuf>,
    /// Run that study's tools, scorers and outside agent again, and report each result that has changed
    #[arg(long, requires = "study")]
    rerun_tools: bool,
    /// Let text differ: uuid, temp, date, time, hex, field:PATH, or a regular expression
    #[arg(long, value_name = "RULE", requires = "runs")]
    ignore: Vec<String>,
    /// Require the program's standard output to be the recorded one too
    #[arg(long, requires = "runs")]
    same_output: bool,
    /// The cell whose answers the program gets, if the run has several
    #[arg(long, requires = "program")]
    cell: Option<String>,
    /// How many episodes are run again at once
    #[arg(short, long, value_name = "N", default_value_t = Runner::DEFAULT_JOBS)]
    jobs: NonZeroU32,
    /// Print one JSON object (schemas/replay.json), and a program's output on standard error
    #[arg(long)]
    json: bool,
    /// A program to run against the recorded answers, with no key and no network
    #[arg(last = true)]
    program: Vec<String>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let verification = args.reading.verify()?;
    args.study.iter().try_for_each(|study| refuse_imports(study, &verification))?;
    let has_program = !args.program.is_empty();
    let as_it_was = verification.run().map(|run| Versions { rules: run.rules(), defaults: run.first_rules() });
    let versions = as_it_was.unwrap_or(Rules::CURRENT.into());
    let trial = verification.run().map(|run| run.plan().trial_choice()).unwrap_or_default();
    let study = args.study.as_ref().map(|path| Study::load_with(path, versions)?.trial(&trial)).transpose()?;
    let study = study.map(|study| verification.run().iter().fold(study, Study::with_targets_of));
    let matching = Matching { ignore: args.ignore.clone(), same_output: args.same_output };
    let replay = match (&study, verification.run().filter(|_| has_program)) {
        (_, Some(run)) if run.plan().is_import() => {
            return Err(Error::new("an import holds no recording of a program").hint("leave out the program"));
        }
        (_, Some(run)) => {
            let cell = show::chosen(&run, args.cell.as_deref())?.cell.id;
            runtime()?.block_on(replay_program(&verification, cell, &args.program, &matching, args.json))?
        }
        (Some(study), _) if args.rerun_tools => {
            runtime()?.block_on(rerun_tools(&verification, study, &matching, args.jobs))?
        }
        (Some(study), _) => replay::replay_changed(&verification, study.plan(), study.targets())?,
        (None, _) => replay::replay(&verification)?,
    };
    match (args.json, has_program) {
        (true, _) => output::print_json(&replay)?,
        // Standard output is the program's.
        (false, true) => output::note(&report::replay(&replay)),
        (false, false) => output::print(&report::replay(&replay))?,
    }
    Ok(replay.verdict.into())
}
