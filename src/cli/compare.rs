//! `audit compare`

use std::path::{Path, PathBuf};

use super::{Exit, Trusting, import::note_skipped, output};
use crate::import::LogFiles;
use sealrun_analysis::{
    compare::{self, Options, ScoreDifference, Scores},
    scan::{Scan, Scanner},
};
use sealrun_core::{
    Result,
    plan::Missing,
    text::{count, list},
    verify::{Verdict, VerifiedRun},
};
use sealrun_report as report;
use sealrun_store::{
    device::Device,
    disk::{self, RunDir},
    files,
};

#[derive(clap::Args)]
pub struct Args {
    /// Runs, packs or logs; the first is the baseline. PATH#NAME picks a model or an arm
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Put all sides in one order, with the ranks that the data allows; the default for more than three
    #[arg(long, conflicts_with_all = ["fail_if_worse", "pairs"])]
    rank: bool,
    /// Hold each side against the baseline, however many there are
    #[arg(long)]
    pairs: bool,
    /// Rank, and write the rankings' figures into this new folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["fail_if_worse", "pairs"])]
    figures: Option<PathBuf>,
    /// Compare only this score, or with A=B two of different names
    #[arg(long, value_name = "NAME")]
    score: Vec<String>,
    /// This score is better when it is lower
    #[arg(long, value_name = "NAME")]
    lower_is_better: Vec<String>,
    /// This score is better when it is higher
    #[arg(long, value_name = "NAME")]
    higher_is_better: Vec<String>,
    /// Go on without the files in a folder of logs that can't be read
    #[arg(long, conflicts_with = "fail_if_worse")]
    skip_broken: bool,
    /// How to treat tasks that are unpaired or failed
    #[arg(long, value_enum, value_name = "RULE")]
    missing: Option<Rule>,
    /// The value for as-worst, if the score is not between 0 and 1
    #[arg(long, value_name = "VALUE", requires = "missing", allow_negative_numbers = true)]
    worst: Option<f64>,
    /// The level of the tests; intervals cover 1 - alpha
    #[arg(long, default_value_t = 0.05)]
    alpha: f64,
    /// Exit with 1 if any score is worse than the baseline's
    #[arg(long)]
    fail_if_worse: bool,
    /// Only if it is worse by more than this
    #[arg(long, value_name = "MARGIN", requires = "fail_if_worse", value_parser = margin)]
    margin: Option<f64>,
    /// Only if its adjusted p-value is at most alpha
    #[arg(long, requires = "fail_if_worse")]
    significantly: bool,
    #[command(flatten)]
    trusting: Trusting,
    /// Print one JSON object (schemas/compare.json)
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rule {
    /// Leave the task out on both sides
    DropTask,
    /// Give each missing cell the worst value
    AsWorst,
}

/// What some scores were read from.
enum Origin {
    Run(Box<VerifiedRun>),
    Logs(Box<LogFiles>),
}

impl Origin {
    /// A table has no transcripts.
    fn scan(self) -> Result<Option<Scan>> {
        match self {
            Self::Run(run) if run.table().is_some() => Ok(None),
            Self::Run(run) => Scanner::scan_as_planned(&run).map(Some),
            Self::Logs(files) => crate::scan::in_place(&files, &Scanner::default()).map(|(_, scan)| Some(scan)),
        }
    }
}

fn margin(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|margin: &f64| margin.is_finite() && *margin >= 0.0)
        .ok_or("it must be a number, 0 or more")
}

pub fn run(args: &Args) -> Result<Exit> {
    args.figures.as_deref().map_or(Ok(()), RunDir::check_unused)?;
    let is_asked_to_rank = args.rank || args.figures.is_some();
    let mut sources = Vec::new();
    let mut origins = Vec::new();
    let mut verdict = Verdict::Holds;
    for given in &args.paths {
        let (path, side) = split(given);
        let name = path.to_string_lossy();
        let source = if files::is_pack(path).is_ok() {
            let Some(run) = args.trusting.one_of_several(path, &mut verdict)? else {
                output::note("Nothing is compared, since the evidence doesn't verify.");
                return Ok(verdict.into());
            };
            let scores = Scores::of_run(&name, &run)?;
            origins.push(Origin::Run(Box::new(run)));
            scores
        } else {
            let files = LogFiles::find(None, &[path])?;
            let files = if args.skip_broken { files.without_broken()? } else { files };
            note_skipped(&files);
            let scores = files.scores(&name)?;
            origins.push(Origin::Logs(Box::new(files)));
            scores
        };
        sources.push(if let Some(side) = side { source.select(side)? } else { source });
    }
    let missing = match args.missing {
        None => Missing::Refuse,
        Some(Rule::DropTask) => Missing::DropTask,
        Some(Rule::AsWorst) => Missing::AsWorst,
    };
    let options = Options {
        scores: args.score.clone(),
        lower_is_better: args.lower_is_better.clone(),
        higher_is_better: args.higher_is_better.clone(),
        is_gate: args.fail_if_worse,
        missing,
        worst: args.worst,
        alpha: args.alpha,
    };
    let is_ranked = is_asked_to_rank || (!args.pairs && !args.fail_if_worse && compare::is_crowded(&sources));
    for (source, origin) in sources.iter_mut().zip(origins).filter(|_| is_ranked) {
        origin.scan()?.iter().for_each(|scan| source.add_scan(scan));
    }
    let found = match is_ranked {
        true if is_asked_to_rank => compare::rank(&sources, &options),
        true => compare::compare_and_rank(&sources, &options),
        false => compare::compare(&sources, &options),
    }?;
    if args.json { output::print_json(&found) } else { output::print(&report::comparison(&found)) }?;
    if let Some(folder) = args.figures.as_ref().filter(|_| found.refusals.is_empty()) {
        let files = report::outputs::comparison_figures(&found)?;
        disk::publish(folder, |draft| {
            let dir = RunDir::existing(draft, Device::default());
            files.iter().try_for_each(|(name, bytes)| dir.put_unsynced(name, &mut &bytes[..]))
        })?;
        output::note(&format!("Wrote {} to {}.", count(files.len(), "file"), output::quote_path(folder)));
    }
    let fails = |it: &&ScoreDifference| {
        // A loss of exactly the margin passes, however it was rounded.
        it.loss() > args.margin.unwrap_or(0.0) * (1.0 + 1e-12) && (!args.significantly || it.p_adjusted <= args.alpha)
    };
    let worse = found.pairings.iter().filter(|_| args.fail_if_worse).filter_map(|pairing| {
        let scores: Vec<_> = pairing.differences.iter().filter(fails).map(|it| &it.score).collect();
        (!scores.is_empty()).then(|| format!("WORSE: {} is behind {} in {}.", pairing.b, pairing.a, list(scores)))
    });
    let worse = worse.inspect(|line| output::note(line)).count();
    Ok(if worse > 0 || !found.refusals.is_empty() { Exit::Fails } else { verdict.into() })
}

/// A path, and the side after its `#`. A path that exists is taken whole.
fn split(given: &Path) -> (&Path, Option<&str>) {
    let text = given.to_str().filter(|_| !given.exists()).unwrap_or_default();
    let parts = text.match_indices('#').map(|(at, _)| (Path::new(&text[..at]), Some(&text[at + 1..])));
    parts.into_iter().find(|(path, _)| path.exists()).unwrap_or((given, None))
}
