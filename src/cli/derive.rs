//! `audit fork` and `audit rescore`

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use super::{
    Exit, Reading, notarizing,
    output::{self, quote_path},
    record::{self, LimitFlags},
    registry, run, show,
};
use sealrun_analysis::Verification;
use sealrun_core::{
    Error, Result,
    plan::Rules,
    verify::{FindingCode, VerifiedRun},
};
use sealrun_report as report;
use sealrun_run::{
    derived::ForkOptions,
    run::{Runner, refuse_imports, stored_rules},
    study::{Recording, Study, Versions},
};
use sealrun_store::{disk::RunDir, input, keys::Home};

const REGISTRY_HELP: &str =
    "Require RUN to be in the registry of which this folder is a Git clone, enter the new run there, and push that";
const MAX_TEXT_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
#[command(mut_arg("registry", |flag| flag.help(REGISTRY_HELP)))]
pub struct Fork {
    #[command(flatten)]
    making: Making,
    /// The cell, as `audit show` takes it; needed if the run has several
    #[arg(long)]
    cell: Option<String>,
    /// The event, as `audit show` numbers it; its generation, or else the next one, is the first that is made anew
    #[arg(long, value_name = "N")]
    at: u64,
    /// The study with the commands and the addresses, which may have changed
    #[arg(long, required_unless_present = "program")]
    study: Option<PathBuf>,
    /// Go on with this one of the study's models; in a recording, the provider's name for one
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Go on with this system prompt, or with that in @FILE
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Go on with this in the place of the task's input, or with that in @FILE
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    input: Option<String>,
    /// Give the tool call at that event this result, or that in @FILE
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    result: Option<String>,
    #[command(flatten)]
    limits: LimitFlags,
    /// How often to go on from there, each time with the next seed
    #[arg(long, value_name = "N", default_value_t = NonZeroU32::MIN)]
    times: NonZeroU32,
    /// Let an outside program's earlier requests differ, as in `audit replay`
    #[arg(long, value_name = "RULE")]
    ignore: Vec<String>,
    /// For a recording: the program and its arguments
    #[arg(last = true)]
    program: Vec<String>,
}

#[derive(clap::Args)]
#[command(mut_arg("registry", |flag| flag.help(REGISTRY_HELP)))]
pub struct Rescore {
    #[command(flatten)]
    making: Making,
    /// The run's study, with other scorers, targets, labels or analysis
    #[arg(long, value_name = "NEW")]
    study: PathBuf,
}

/// The arguments of a command that makes one run from another.
#[derive(clap::Args)]
struct Making {
    #[command(flatten)]
    reading: Reading,
    /// The folder for the new run, which embeds the other; one that holds anything is never overwritten
    #[arg(long, value_name = "RUN2")]
    out: PathBuf,
    /// Go on with the paused or crashed run that this same command began there
    #[arg(long)]
    resume: bool,
    /// How many episodes run at once
    #[arg(short, long, value_name = "N", default_value_t = Runner::DEFAULT_JOBS)]
    jobs: NonZeroU32,
    #[command(flatten)]
    notarizing: notarizing::Notarizing,
    /// Print one JSON object (schemas/run.json)
    #[arg(long)]
    json: bool,
}

impl Making {
    /// The source, unless its evidence is wrong.
    fn source(&self) -> Result<Option<(Verification, VerifiedRun)>> {
        if !self.resume {
            RunDir::check_unused(&self.out)?;
        }
        let verification = self.reading.verify()?;
        let Some(run) = verification.run() else {
            output::note(&format!(
                "Nothing is made, since the evidence doesn't verify:\n\n{}",
                report::findings(&verification.report.findings)
            ));
            return Ok(None);
        };
        run.require_whole("built on")?;
        run.require_unlabelled("built on")?;
        if let Some(finding) = verification.report.findings.iter().find(|it| it.code == FindingCode::NotInRegistry) {
            return Err(Error::new(format!("nothing is made, since {}", finding.message))
                .hint("`git pull` the registry, or go on without --registry"));
        }
        if run.plan().is_import() {
            return Err(Error::new("an import has no episode to build on")
                .hint("`audit analyze --plan` gives it another analysis"));
        }
        Ok(Some((verification, run)))
    }

    /// The rules of the new run.
    fn rules(&self) -> Rules {
        self.resume.then(|| stored_rules(&self.out)).flatten().unwrap_or_default()
    }

    /// The study with the defaults that the work in `source` was done with.
    fn load(&self, study: &Path, verification: &Verification, source: &VerifiedRun) -> Result<Study> {
        refuse_imports(study, verification)?;
        Study::load_with(study, Versions { rules: self.rules(), defaults: source.first_rules() })?
            .trial(&source.plan().trial_choice())
    }

    fn execute(&self, study: &Study, source: &Verification, is_recording: bool) -> Result<Exit> {
        let runner = Runner::new(study, Home::locate()?.signer()?).jobs(self.jobs).output_aside(self.json);
        let runner = runner.registry(registry::open(self.reading.trusting.registry.as_deref())?);
        let runner = runner.notary(self.notarizing.open()?);
        let mut summary = if is_recording { record::execute } else { run::execute }(runner, &self.out, self.resume)?;
        summary.stamps.retain(|stamp| !stamp.code.is_distrust());
        summary.stamps.extend(source.report.stamps.iter().filter(|stamp| stamp.code.is_distrust()).cloned());
        let source = quote_path(&self.reading.run);
        let out = quote_path(&self.out);
        let next = match summary.closed {
            true => format!("Next: audit diff {source} {out}"),
            false => format!(
                "Next: `audit show {out}` lists any failures. Add --resume to go on after a pause or a failed scorer; anything else needs a new --out"
            ),
        };
        let text = format!("{}\n{}\n{next}", run::describe(&summary), report::stamps(&summary.stamps));
        match (self.json, is_recording) {
            (true, _) => output::print_json(&summary)?,
            (false, true) => output::note(&text),
            (false, false) => output::print(&text)?,
        }
        let is_whole = summary.closed && summary.progress.scored == summary.progress.cells;
        Ok(if is_whole && summary.stamps.iter().all(|stamp| !stamp.code.is_distrust()) {
            Exit::Holds
        } else {
            Exit::Unproved
        })
    }
}

/// A text, or the one in `@FILE`. One that begins with `@` is written with two.
fn text(given: &Option<String>) -> Result<Option<String>> {
    let read = |given: &String| match given.strip_prefix('@') {
        Some(rest) if rest.starts_with('@') => Ok(rest.to_owned()),
        Some(file) => input::read_text(file.as_ref(), MAX_TEXT_BYTES),
        None => Ok(given.clone()),
    };
    given.as_ref().map(read).transpose()
}

pub fn fork(args: &Fork) -> Result<Exit> {
    let Some((verification, run)) = args.making.source()? else { return Ok(Exit::Fails) };
    let cell = show::chosen(&run, args.cell.as_deref())?.cell;
    let study = match (cell.setup.agent.as_ref().is_some_and(|agent| agent.recording), &args.study, &args.program[..]) {
        (true, _, [_, ..]) => {
            record::study_of(&Recording { study: args.study.clone(), ..Recording::new(args.program.clone()) })?
                .recording_under(args.making.rules())
        }
        (false, Some(study), []) => args.making.load(study, &verification, &run)?.with_targets_of(&run),
        (true, ..) => {
            return Err(Error::new("the run is a recording, and no command is taken from the evidence")
                .hint("give its program after `--`"));
        }
        (false, ..) => return Err(Error::new("the run is not a recording").hint("give its --study, and no program")),
    };
    let options = ForkOptions {
        cell: cell.id,
        at: args.at,
        times: args.times,
        model: args.model.clone(),
        system: text(&args.system)?,
        input: text(&args.input)?,
        result: text(&args.result)?,
        limits: args.limits.given(),
        ignore: args.ignore.clone(),
    };
    let study = run::runtime()?.block_on(sealrun_run::derived::fork(study, &verification, &options))?;
    args.making.execute(&study, &verification, !args.program.is_empty())
}

pub fn rescore(args: &Rescore) -> Result<Exit> {
    let Some((verification, run)) = args.making.source()? else { return Ok(Exit::Fails) };
    let study = args.making.load(&args.study, &verification, &run)?;
    sealrun_run::run::refuse_on_host(&study, &verification, false)?;
    args.making.execute(&study.rescoring(run)?, &verification, false)
}
