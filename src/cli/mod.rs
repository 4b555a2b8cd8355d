//! The `audit` program. Each command has a file, which parses, calls the library and prints.

mod amend;
mod analyze;
mod cells;
mod chat_fields;
mod check;
mod compare;
mod demo;
mod derive;
mod diff;
mod disclose;
mod export;
mod forecast;
mod help;
mod import;
mod init;
mod key;
mod label;
mod ls;
mod merge;
mod notarizing;
mod notary;
mod output;
mod pack;
mod power;
mod query;
mod record;
mod reference;
mod register;
mod registry;
mod replay;
mod rows;
mod run;
mod scan;
mod sharing;
mod show;
mod submit;
mod verify;
mod view;

pub use forecast::describe as describe_forecast;
pub use output::error_text;
pub use run::{describe as describe_summary, earlier_run, new_folder, runtime};
pub use show::cell_id;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use sealrun_analysis::{Verification, analysis::SampleTable};
use sealrun_core::{
    Error, Result,
    journal::Digest,
    verify::{Verdict, VerifiedRun},
};
use sealrun_report as report;
use sealrun_store::{
    cache::{Cache, Recalled},
    keys::{Home, Roots, Trust},
    verify::Expectations,
};

const EXIT_CODES: &str = "Exit codes:
  0  all holds
  1  the evidence is wrong, a replay diverged, an analysis or a comparison is refused, a
     gate fails, outputs are not the true ones, or --fail-on-flags finds a flag
  2  bad usage, bad input, or an I/O error
  3  nothing is wrong, but something is unproved: an incomplete run, an unknown signer,
     a newer format
`audit record` passes on its program's exit status, unless that is 0.";

/// Run experiments on LLM agents into signed journals, and check them offline
#[derive(Parser)]
#[command(name = "audit", version, after_help = EXIT_CODES, max_term_width = help::MAX_WIDTH)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log to standard error: each attempt, or with -vv each call
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// See it work: run, verify, replay and analyze a scripted study, and catch an edit
    Demo(demo::Args),
    /// Write a commented study to start from
    Init(init::Args),
    /// Find broken tasks without a model: each reference must pass, and doing nothing or cheating must fail
    Check(check::Args),
    /// Give the tasks that a comparison needs, the smallest difference that it can find, or the labels that a judge needs
    Power(power::Args),
    /// Sign a study's plan before its run, and have it timestamped
    Register(register::Args),
    /// Execute a study
    Run(run::Args),
    /// Run a study in shards on a cluster, or show how far it is
    Submit(submit::Args),
    /// Join the shards of a study into one run
    Merge(merge::Args),
    /// Journal the model calls of any program
    Record(record::Args),
    /// Seal another harness's logs, or a table of results, into a run, and audit them
    Import(import::Args),
    /// Record a deliberate change to the plan of an open run
    Amend(amend::Amend),
    /// End a run that will stay incomplete
    Close(amend::Close),
    /// Check signatures, chains, completeness, the ledger and every decision
    Verify(verify::Args),
    /// Rebuild every trajectory offline, or run a recorded program again, and show what diverges
    Replay(replay::Args),
    /// Flag cheating, leaked answers, unfair limits and broken environments in a run or in logs
    Scan(scan::Args),
    /// Have people label a random sample of a run, blind, to check its judge or its flags
    Label(label::Args),
    /// Go on from the middle of an episode, with something changed
    Fork(derive::Fork),
    /// Score a run's answers and workspaces again, without calling its agent
    Rescore(derive::Rescore),
    /// Align two runs or two episodes: the plan's changes, the cells that flipped, and where they part
    Diff(diff::Args),
    /// Verify a run, and carry out the analysis that its plan fixed
    Analyze(analyze::Args),
    /// Pair runs or foreign logs by task, and test each difference
    Compare(compare::Args),
    /// List the runs in a folder, each with its state and its headline
    Ls(ls::Args),
    /// Print one row for each cell
    Cells(cells::Args),
    /// Print an overview of a run, or one cell's transcript and ledger
    Show(show::Args),
    /// Look inside a run in a browser, or write it as one page for a reviewer
    View(view::Args),
    /// Answer SQL over runs, with full-text search of their transcripts
    Query(query::Args),
    /// Write a run's trajectories for other tools
    Export(export::Args),
    /// Write a run as one compressed file, which every reading command takes
    Pack(pack::Pack),
    /// Restore the exact bytes of a packed run
    Unpack(pack::Unpack),
    /// Export chosen episodes, with proofs that they belong to their run
    Disclose(disclose::Args),
    /// Vouch for others' calls to providers, so that they can't invent, pick or hide replies
    Notary(notary::Args),
    /// Print or choose your key, and trust or revoke others'
    Key(key::Args),
    /// Print the JSON Schema of a study, for an editor, or of any other file or output
    Schema(reference::Schema),
    /// Print the script that makes a shell complete these commands
    Completions(reference::Completions),
    /// Print the manual page
    Man(reference::Man),
    /// Serve the tools behind the recorder over stdio
    #[command(hide = true)]
    Mcp,
}

/// How a command ends, apart from an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Holds,
    Fails,
    Unproved,
    /// A recorded program's own exit status, which is not 0.
    Program(u8),
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Holds | Verdict::NotApplicable => Self::Holds,
            Verdict::Unproved => Self::Unproved,
            Verdict::Fails => Self::Fails,
        }
    }
}

/// The arguments of every command that reads a run.
#[derive(Clone, clap::Args)]
struct Reading {
    /// The run's folder or pack
    run: PathBuf,
    #[command(flatten)]
    trusting: Trusting,
    /// Require this evidence root, as a paper prints it
    #[arg(long, value_name = "HASH", value_parser = digest)]
    root: Option<Digest>,
}

fn digest(text: &str) -> Result<Digest, &'static str> {
    // A hash that is copied from a paper may be broken over lines.
    Digest::parse(text.split_whitespace().collect::<String>().to_lowercase()).ok_or("it must be all 64 hex digits")
}

/// Whom the reader trusts.
#[derive(Clone, clap::Args)]
pub struct Trusting {
    /// Also trust this public key or fingerprint, or those in this file
    #[arg(long, value_name = "KEY")]
    pub trust: Vec<String>,
    /// Trust the certificates in this file to vouch for a registration's timestamp
    #[arg(long, value_name = "FILE")]
    pub tsa_roots: Vec<PathBuf>,
    /// Require the run to be in the registry of which this folder is a clone, and count its siblings
    #[arg(long, value_name = "DIR")]
    pub registry: Option<PathBuf>,
    /// Require a receipt for every reply, from the notary with this public key or fingerprint, or one in this file
    #[arg(long, value_name = "KEY")]
    pub notary: Vec<String>,
}

impl Trusting {
    /// One of several runs, unless its evidence is wrong. Its findings go to standard error, and into `verdict`.
    fn one_of_several(&self, run: &Path, verdict: &mut Verdict) -> Result<Option<VerifiedRun>> {
        Ok(Self::sound_run(run, &self.reading(run).verify()?, verdict))
    }

    fn reading(&self, run: &Path) -> Reading {
        Reading { run: run.to_owned(), trusting: self.clone(), root: None }
    }

    /// What [`Trusting::one_of_several`] makes of a run's verification.
    fn sound_run(run: &Path, verification: &Verification, verdict: &mut Verdict) -> Option<VerifiedRun> {
        if !verification.report.findings.is_empty() {
            output::note(&format!("In {}:\n{}\n", run.display(), report::findings(&verification.report.findings)));
        }
        *verdict = verification.report.verdicts.overall().max(*verdict);
        verification.run()
    }

    /// What the flags ask for, on top of the keys that the user trusts anyway.
    pub fn expectations(&self) -> Result<Expectations> {
        // A reader needs no key of their own, and so no home either.
        let memory = Home::locate().ok();
        let mut trust = memory.as_ref().map(Home::trust).transpose()?.unwrap_or_default();
        let mut roots = Roots::default();
        for key in &self.trust {
            trust.extend(Trust::parse(key)?);
        }
        self.tsa_roots.iter().try_for_each(|file| roots.add(file))?;
        let mut notaries = Trust::default();
        for key in &self.notary {
            if key.contains("://") {
                let hint = "give the key that `audit notary serve` prints, as whoever runs the notary has published it";
                return Err(Error::new("--notary takes a key, and --notary-url an address").hint(hint));
            }
            notaries.extend(Trust::parse(key)?);
        }
        Ok(Expectations { trust, tsa_roots: roots, root: None, notaries, registry: self.registry.clone(), memory })
    }
}

impl Reading {
    fn expectations(&self) -> Result<Expectations> {
        Ok(Expectations { root: self.root, ..self.trusting.expectations()? })
    }

    fn verify(&self) -> Result<Verification> {
        let expected = self.expectations()?;
        let verification = sealrun_store::verify::verify_with(&self.run, &expected)?;
        verification.run().map_or(Ok(()), |run| expected.remember_registry(run.id()))?;
        Ok(verification)
    }

    /// For a command that only looks at the run. It may rest on an earlier verification, and then says so.
    /// It also says which scores of imported logs have other names here.
    fn verify_or_recall(&self) -> Result<Verification> {
        let expected = self.expectations()?;
        let Recalled { verification, verified_at } = match Cache::locate() {
            Some(cache) => cache.verify(&self.run, &expected)?,
            None => {
                Recalled { verification: sealrun_store::verify::verify_with(&self.run, &expected)?, verified_at: None }
            }
        };
        verification.run().map_or(Ok(()), |run| expected.remember_registry(run.id()))?;
        if let Some(time) = verified_at {
            let run = output::quote_path(&self.run);
            let time = time.strftime(crate::view::TIME_FORMAT);
            output::note(&format!("{run} was last verified at {time}, and none of its files has changed since."));
        }
        let run = verification.run();
        for renaming in
            run.iter().flat_map(VerifiedRun::samples).flat_map(|samples| SampleTable::new(samples).renamings())
        {
            output::note(&format!("Note: {renaming}"));
        }
        // The program ends after this command, and freeing a large run would take a tenth of its time.
        std::mem::forget(run);
        Ok(verification)
    }

    fn show(&self, show: impl FnOnce(&VerifiedRun) -> Result<()>) -> Result<Exit> {
        Self::take_if_sound(&self.verify_or_recall()?, "shown", show)
    }

    /// Uses a run only if its evidence holds; `done` says how. Findings go to standard error either way.
    fn checked(&self, done: &str, take: impl FnOnce(&VerifiedRun) -> Result<()>) -> Result<Exit> {
        Self::take_if_sound(&self.verify()?, done, take)
    }

    fn take_if_sound(
        verification: &Verification,
        done: &str,
        take: impl FnOnce(&VerifiedRun) -> Result<()>,
    ) -> Result<Exit> {
        match verification.run() {
            Some(run) => take(&run)?,
            None => output::note(&format!("Nothing is {done}, since the evidence doesn't verify:\n")),
        }
        if !verification.report.findings.is_empty() {
            output::note(&report::findings(&verification.report.findings));
        }
        Ok(verification.report.verdicts.overall().into())
    }
}

/// Runs the program.
pub fn main() -> ExitCode {
    main_as(std::env::current_exe().ok(), std::env::args_os().collect()).into()
}

/// Runs the program within another, such as Python, and gives its exit code. `path` is a file that starts it again.
pub fn main_as(path: Option<PathBuf>, arguments: Vec<OsString>) -> u8 {
    let mut program = help::with_groups(Cli::command());
    let matches = program.try_get_matches_from_mut(arguments).unwrap_or_else(|error| error.exit());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut program).exit());
    output::start_logs(cli.verbose);
    let _ = path.map(|path| sealrun_run::proxy::BRIDGE.set(path));
    let result = match cli.command {
        Command::Demo(args) => demo::run(&args),
        Command::Init(args) => init::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Power(args) => power::run(&args),
        Command::Register(args) => register::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Amend(args) => amend::amend(&args),
        Command::Close(args) => amend::close(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Scan(args) => scan::run(&args),
        Command::Label(args) => label::run(&args),
        Command::Analyze(args) => analyze::run(&args),
        Command::Ls(args) => ls::run(&args),
        Command::Cells(args) => cells::run(&args),
        Command::Show(args) => show::run(&args),
        Command::Notary(args) => notary::run(&args),
        Command::Key(args) => key::run(&args),
        Command::Record(args) => record::run(&args),
        Command::Fork(args) => derive::fork(&args),
        Command::Rescore(args) => derive::rescore(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Pack(args) => pack::pack(&args),
        Command::Unpack(args) => pack::unpack(&args),
        Command::Compare(args) => compare::run(&args),
        Command::Query(args) => query::run(&args),
        Command::Export(args) => export::run(&args),
        Command::View(args) => view::run(&args),
        Command::Disclose(args) => disclose::run(&args),
        Command::Submit(args) => submit::run(&args),
        Command::Merge(args) => merge::run(&args),
        Command::Schema(args) => reference::schema(&args),
        Command::Completions(args) => reference::completions(&args),
        Command::Man(args) => reference::man(&args),
        Command::Mcp => record::bridge(),
    };
    match result {
        Ok(Exit::Holds) => 0,
        Ok(Exit::Fails) => 1,
        Ok(Exit::Unproved) => 3,
        Ok(Exit::Program(status)) => status,
        Err(error) => output::fail(&error),
    }
}
