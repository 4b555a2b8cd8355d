//! The logs of other harnesses, as samples with their events.
//!
//! Each format's `open` reads the headers, and gives a [`Unit`] for each sample, which can be read
//! by itself. [`read`] takes the units a few at a time, so that memory doesn't grow with the logs.
//!
//! Verification reads an import's originals again, so the events that these give for them must never
//! change within one version of the [`Rules`](crate::plan::Rules).

mod archive;
mod audit;
mod first_rules;
mod harbor;
mod inspect;
mod lm_eval;
mod margin;
mod originals;
mod pooled;
mod python;
mod sample;
mod samples;

pub use audit::{Audit, AuditCode, AuditFinding, Headline, IDENTICAL_REPLIES, Statistic};
pub use originals::Originals;
pub use pooled::{Formula, Pooled};
pub use sample::Entry;
pub use samples::{Row, Samples};

pub(super) use python::standard as standard_json;

use std::collections::HashMap;

use indexmap::IndexMap;
use rayon::prelude::*;
use serde_json::Value;

use crate::{
    Error, Result,
    event::{LogFormat, Usage},
    plan::Better,
};
use audit::Claim;
use sample::Sample;

/// How much of a file tells what it is.
pub const HEAD_BYTES: u64 = 64 << 10;
/// How many bytes of samples, and how many samples, are read at once.
const BATCH: (u64, usize) = (32 << 20, 1024);
const DEFAULT_ARM: &str = "default";

/// One evaluation of one model, as its header describes it.
#[derive(Debug, Clone, Default)]
pub struct Log {
    /// Its file or folder.
    pub name: String,
    /// The benchmark or data set.
    pub eval: String,
    pub model: String,
    /// The agent if the log names one, or else `default`; the log's name if that doesn't tell it from another.
    pub arm: String,
    /// Its replies are no model's.
    pub scripted: bool,
    /// All that a comparison should hold equal.
    pub settings: IndexMap<String, Value>,
    /// The direction of each score and pooled figure for which the log shows one. It is None where the log's figure is
    /// an unknown function of the score, which may turn it around.
    pub better: HashMap<String, Option<Better>>,
    /// Its figures that are no means.
    pub pooled: Vec<Pooled>,
    /// How its figures join a task's epochs, where not by their mean.
    pub reducers: Vec<Reduced>,
    claims: Vec<Claim>,
    /// Other logs whose rows its figures are over too.
    also_covers: Vec<usize>,
    /// The id and seed of each sample that it should have.
    planned: Vec<(String, u64)>,
    /// How many it should have, if it gives only a number.
    planned_count: Option<u64>,
    /// How many its figures are over, if it says.
    counted: Option<u64>,
    /// Its stated total.
    usage: Option<Usage>,
    remarks: Vec<(AuditCode, String)>,
}

/// A score whose epochs are joined otherwise than by their mean.
#[derive(Debug, Clone)]
pub struct Reduced {
    pub score: String,
    pub reducer: String,
    /// What the reducer does with its default options, if that is known.
    pub statistic: Option<Statistic>,
}

impl Log {
    /// Why it is not the whole of its run, if it isn't.
    pub fn unfinished(&self) -> Option<&str> {
        self.remarks.iter().find(|(code, _)| *code == AuditCode::UnfinishedLog).map(|(_, words)| words.as_str())
    }
}

/// A sample that has not been read yet.
struct Unit<'a> {
    log: usize,
    /// About how much memory it takes.
    bytes: u64,
    read: Box<dyn Fn() -> Result<Sample> + Send + Sync + 'a>,
}

impl<'a> Unit<'a> {
    fn new(log: usize, bytes: u64, read: impl Fn() -> Result<Sample> + Send + Sync + 'a) -> Self {
        Self { log, bytes, read: Box::new(read) }
    }
}

type Opened<'a> = (Vec<Log>, Vec<Unit<'a>>);

impl LogFormat {
    /// From the most particular to the least, since margin-arena's folders hold Inspect's logs.
    pub(crate) const ALL: [Self; 4] = [Self::Margin, Self::Harbor, Self::LmEval, Self::Inspect];

    /// Whether a file in a folder of logs is one that this format reads. `head` gives its first bytes.
    pub(crate) fn reads(self, path: &str, head: &dyn Fn() -> Vec<u8>) -> bool {
        match self {
            Self::Inspect => inspect::reads(path, head),
            Self::Margin => margin::reads(path),
            Self::Harbor => harbor::reads(path, head),
            Self::LmEval => lm_eval::reads(path),
        }
    }

    /// Whether a file shows that logs are in this format.
    pub(crate) fn shows_in(self, path: &str, head: &dyn Fn() -> Vec<u8>) -> bool {
        match self {
            Self::Margin => margin::is_journal(path),
            Self::Harbor => harbor::shows_in(path, head),
            Self::Inspect | Self::LmEval => self.reads(path, head),
        }
    }

    /// Those of the `siblings` of a file that was named alone, without which it is only a part.
    pub(crate) fn companions(self, name: &str, bytes: &dyn Fn() -> Vec<u8>, siblings: &[String]) -> Vec<String> {
        match self {
            Self::Harbor => harbor::companions(name, &bytes(), siblings),
            Self::LmEval => lm_eval::companions(name, siblings),
            Self::Inspect | Self::Margin => Vec::new(),
        }
    }

    /// A key that files share if they can only be read together.
    pub(crate) fn run_of(self, path: &str) -> String {
        match self {
            Self::Inspect => path.to_owned(),
            Self::LmEval => lm_eval::run_of(path),
            Self::Harbor | Self::Margin => String::new(),
        }
    }

    /// What its logs look like.
    pub(crate) fn layout(self) -> &'static str {
        match self {
            Self::Inspect => "Inspect's logs are `.eval` or `.json` files",
            Self::Margin => {
                "a margin-arena folder has `configuration.json`, `inspect/` and a `sample_*/` for each trial"
            }
            Self::Harbor => {
                "a Harbor job has a folder with `result.json` for each trial; a trajectory is JSON with `steps`"
            }
            Self::LmEval => {
                "lm-eval writes `results_<time>.json`, and with --log_samples `samples_<task>_<time>.jsonl`"
            }
        }
    }
}

/// Reads every sample, and gives what `each` makes of them in their order. `each` runs on several threads.
pub fn read<T: Send>(
    format: LogFormat,
    originals: &Originals,
    each: impl Fn(Entry) -> Result<T> + Sync,
) -> Result<(Samples, Vec<T>)> {
    let (mut logs, units) = match format {
        LogFormat::Inspect => inspect::open(originals),
        LogFormat::Margin => margin::open(originals),
        LogFormat::Harbor => harbor::open(originals),
        LogFormat::LmEval => lm_eval::open(originals),
    }?;
    if units.is_empty() {
        let (name, claimed) = logs.first().map_or(("this", false), |log| (&log.name, !log.claims.is_empty()));
        let cause =
            format!("{name} holds no samples{}", if claimed { ", so nothing bears out its results" } else { "" });
        return Err(Error::new(cause).hint(format!("{}; the harness must have logged its samples", format.layout())));
    }
    name_arms(&mut logs);
    let mut samples = Samples::new(format, originals.rules, logs, &units);
    let mut results = Vec::new();
    let mut rest = &units[..];
    while !rest.is_empty() {
        let mut bytes = 0;
        let fits = |unit: &&Unit| {
            bytes += unit.bytes;
            bytes <= BATCH.0
        };
        let batch;
        (batch, rest) = rest.split_at(rest.iter().take(BATCH.1).take_while(fits).count().max(1));
        // The first error in the logs' order is reported, whichever thread meets one first.
        let read: Vec<_> = batch.par_iter().map(|unit| (unit.read)().map(Sample::finish)).collect();
        let entries = batch.iter().zip(read).map(|(unit, sample)| samples.add(unit.log, sample?));
        let made: Vec<_> = entries.collect::<Result<Vec<_>>>()?.into_par_iter().map(&each).collect();
        results.extend(made.into_iter().collect::<Result<Vec<_>>>()?);
    }
    samples.finish()?;
    Ok((samples, results))
}

/// The pictures of a row's last sample, each after the index of its event among those of the sample's journal.
pub fn images(originals: &Originals, row: &Row) -> Result<Vec<(usize, String)>> {
    let Some(piece) = &row.pictured_in else { return Ok(Vec::new()) };
    let sample = inspect::read(originals, piece, &inspect::Defaults::of(&Value::Null))?;
    // The journal begins with `sample_started`.
    Ok(sample.images.into_iter().map(|(n, image)| (n + 1, image)).collect())
}

fn name_arms(logs: &mut [Log]) {
    let mut counts = HashMap::new();
    let key = |log: &Log| (log.eval.clone(), log.model.clone(), log.arm.clone());
    logs.iter().for_each(|log| *counts.entry(key(log)).or_insert(0) += 1);
    for log in logs {
        if counts[&key(log)] > 1 {
            log.arm = log.name.clone();
        } else if log.arm.is_empty() {
            log.arm = DEFAULT_ARM.into();
        }
    }
}

/// The folder and the name of a path.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
