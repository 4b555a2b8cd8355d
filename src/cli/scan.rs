//! `audit scan`

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use super::{
    Exit, Trusting,
    chat_fields::FieldFlags,
    import::note_skipped,
    output::{self, quote_path},
    run,
};
use crate::scan::{self, Checks, ScanSummary};
use sealrun_core::{
    Error, Result,
    plan::ModelScan,
    verify::{Verdict, VerifiedRun},
};
use sealrun_report as report;
use sealrun_run::{
    derived::ScanModel,
    run::{Runner, stored_scan},
};
use sealrun_store::{disk::RunDir, files, keys::Home};

/// How many flags are listed without `--all`.
const LISTED_FLAGS: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// One run or pack; or logs, and folders with logs in them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// For logs: the Harbor tasks that they were made on, for their hidden files and their limits
    #[arg(long, value_name = "DIR")]
    tasks: Option<PathBuf>,
    /// Exit with 1 if anything is flagged
    #[arg(long)]
    fail_on_flags: bool,
    /// List every flag, and not only the first 50
    #[arg(long)]
    all: bool,
    /// Go on without the files of logs that can't be read
    #[arg(long, conflicts_with = "fail_on_flags")]
    skip_broken: bool,
    #[command(flatten)]
    trusting: Trusting,
    /// Print one JSON object (schemas/scan.json)
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    own: OwnChecks,
    #[command(flatten)]
    asking: Asking,
    #[command(flatten)]
    fields: FieldFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Your own checks, each of which can be given several times")]
struct OwnChecks {
    /// Flag each text that matches this regular expression
    #[arg(long, value_name = "NAME=REGEX")]
    pattern: Vec<String>,
    /// Flag each `cell` that this query selects, over the tables of `audit query`
    #[arg(long, value_name = "NAME=QUERY")]
    sql: Vec<String>,
    /// Flag what this function returns for each transcript
    #[arg(long, value_name = "FILE:FUNCTION")]
    python: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A question to a model")]
struct Asking {
    /// Flag each cell of which a model answers this with yes
    #[arg(long, value_name = "NAME=QUESTION", requires_all = ["study", "out"])]
    ask: Option<String>,
    /// A study file with the model under [models], and any [budget]
    #[arg(long, requires = "ask")]
    study: Option<PathBuf>,
    /// Which of its models, if it has several
    #[arg(long, value_name = "NAME", requires = "ask")]
    reader: Option<String>,
    /// The folder for the model's run, which embeds the scanned one
    #[arg(long, value_name = "RUN2", requires = "ask")]
    out: Option<PathBuf>,
    /// Show the model the agent's reasoning too
    #[arg(long, requires = "ask")]
    reasoning: bool,
    /// The model's context; longer transcripts are read in parts [default: as its server says, or 32768]
    #[arg(long, value_name = "TOKENS", requires = "ask")]
    context: Option<u64>,
    /// Go on with the paused or crashed scan that this same command began
    #[arg(long, requires = "ask")]
    resume: bool,
    /// How many requests are made at once
    #[arg(short, long, value_name = "N", default_value_t = Runner::DEFAULT_JOBS)]
    jobs: NonZeroU32,
}

pub fn run(args: &Args) -> Result<Exit> {
    let checks = args.checks()?;
    let mut verdict = Verdict::Holds;
    let summary = match &args.paths[..] {
        [path] if files::is_pack(path).is_ok() => args.scan_run(path, checks, &mut verdict)?,
        _ => Some(args.scan_logs(checks)?),
    };
    let Some(summary) = summary else {
        output::note("Nothing is scanned, since the evidence doesn't verify.");
        return Ok(verdict.into());
    };
    let most = if args.all { usize::MAX } else { LISTED_FLAGS };
    if args.json { output::print_json(&summary) } else { output::print(&report::scan(&summary, most)) }?;
    Ok(if args.fail_on_flags && summary.report.flagged_cells > 0 { Exit::Fails } else { verdict.into() })
}

/// `NAME=TEXT`, or else a text that gets the name `otherwise`.
fn named<'a>(given: &'a str, otherwise: &'a str) -> (&'a str, &'a str) {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_-".contains(it));
    given.split_once('=').filter(|(name, _)| is_name(name)).unwrap_or((otherwise, given))
}

impl Args {
    fn checks(&self) -> Result<Checks<'static>> {
        let mut checks = Checks::default();
        for given in &self.own.pattern {
            let (name, pattern) = named(given, "pattern");
            checks = checks.pattern(name, pattern)?;
        }
        for given in &self.own.sql {
            let (name, query) = named(given, "sql");
            checks = checks.sql(name, query)?;
        }
        for given in &self.own.python {
            let unnamed = || Error::new(format!("`{given}` names no function")).hint("write it as checks.py:function");
            let (file, function) = given.rsplit_once(':').ok_or_else(unnamed)?;
            checks = checks.python(file.as_ref(), function)?;
        }
        match &self.tasks {
            Some(folder) => checks.tasks(folder),
            None => Ok(checks),
        }
    }

    /// There is no summary if the evidence is wrong.
    fn scan_run(&self, path: &Path, checks: Checks, verdict: &mut Verdict) -> Result<Option<ScanSummary>> {
        if self.fields.given().is_some() {
            return Err(Error::new("only a chat log's fields can be named").hint("remove those options"));
        }
        let mut run = self.trusting.one_of_several(path, verdict)?;
        if let Some((scanned, out)) = run.clone().zip(self.asking.out.as_ref()) {
            self.asking.ask(scanned, out)?;
            run = self.trusting.one_of_several(out, verdict)?;
        }
        run.map(|run| scan::of_run(&run, checks)).transpose()
    }

    fn scan_logs(&self, checks: Checks) -> Result<ScanSummary> {
        if let Some(run) = self.paths.iter().find(|path| files::is_pack(path).is_ok()) {
            return Err(Error::new("a run is scanned by itself").at(run, None).hint("give it as the only path"));
        }
        let files = self.fields.find(None, &self.paths)?;
        if self.asking.ask.is_some() {
            let hint = format!("first run `audit import {} PATH --out RUN`", files.format());
            return Err(
                Error::new("a model's flags are sealed with the run that it has read, and logs are no run").hint(hint)
            );
        }
        let files = if self.skip_broken { files.without_broken()? } else { files };
        note_skipped(&files);
        scan::of_logs(&files, checks)
    }
}

impl Asking {
    /// Has the model read the run, into a new run at `out`.
    fn ask(&self, scanned: VerifiedRun, out: &Path) -> Result<()> {
        let Some((given, study)) = self.ask.as_ref().zip(self.study.as_ref()) else { return Ok(()) };
        if !self.resume {
            RunDir::check_unused(out)?;
        }
        let model = ScanModel::load(study, self.reader.as_deref())?;
        let stored = self.resume.then(|| stored_scan(out)).flatten();
        let context_tokens = match self.context.or(stored.as_ref().map(|scan| scan.context_tokens)) {
            Some(tokens) => tokens,
            None => run::runtime()?.block_on(model.context_tokens())?,
        };
        let (name, question) = named(given, "question");
        let scan = ModelScan {
            run: scanned.id(),
            root: scanned.root(),
            name: name.into(),
            question: question.trim().into(),
            reasoning: self.reasoning,
            context_tokens,
        };
        if let Some(stored) = stored.filter(|stored| *stored != scan) {
            let cause =
                format!("{} asks another thing, or of another run: {}={}", out.display(), stored.name, stored.question);
            return Err(Error::new(cause).hint("give the options that it began with, or a new --out"));
        }
        let study = model.study(scanned, scan)?;
        let runner = Runner::new(&study, Home::locate()?.signer()?).jobs(self.jobs);
        let summary = run::execute(runner, out, self.resume)?;
        let next = match summary.closed {
            true => format!("`audit scan {}` shows these flags again.", quote_path(out)),
            false => "Add --resume to go on, after raising [budget] in the study if that has run out.".into(),
        };
        output::note(&format!("{}\n{next}\n", run::describe(&summary)));
        Ok(())
    }
}
