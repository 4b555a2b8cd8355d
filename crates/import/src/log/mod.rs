//! The logs of other harnesses, as samples with their events.
//!
//! Each format's `open` reads the headers, and gives a [`Unit`] for each sample, which can be read
//! by itself. [`read`] takes the units a few at a time, so that memory doesn't grow with the logs.
//!
//! Verification reads an import's originals again, so the events that these give for them must never
//! change within one version of the [`Rules`](sealrun_core::plan::Rules).

mod archive;
mod audit;
mod chat;
mod closing;
mod first_rules;
mod formats;
mod harbor;
mod harness;
mod inspect;
mod lm_eval;
mod margin;
mod member;
mod originals;
mod outline;
mod python;
mod sample;
mod samples;

pub use archive::Archive;
pub use chat::settle_fields as settle_chat_fields;
pub use formats::{harness, likeliest_first};
pub use harness::Harness;
pub use originals::Originals;

pub(super) use python::standard as standard_json;

use std::collections::HashMap;

use indexmap::IndexMap;
use rayon::prelude::*;
use serde_json::Value;

use audit::Claim;
use sample::Sample;
use samples::Collector;
use sealrun_core::{
    Error, Result,
    event::{LogFormat, Usage},
    imported::{AuditCode, Entry, Log, Pooled, Reduced, Row, Samples},
    plan::Better,
};

/// How much of a file tells what it is.
pub const HEAD_BYTES: u64 = 64 << 10;
/// How many bytes of samples, and how many samples, are read at once.
const BATCH: (u64, usize) = (32 << 20, 1024);
const DEFAULT_ARM: &str = "default";

/// One evaluation of one model, while it is read. The first fields become those of a [`Log`], which explains them.
#[derive(Debug, Clone, Default)]
pub struct LogHeader {
    name: String,
    eval: String,
    model: String,
    arm: String,
    scripted: bool,
    settings: IndexMap<String, Value>,
    better: HashMap<String, Option<Better>>,
    pooled: Vec<Pooled>,
    reducers: Vec<Reduced>,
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

impl LogHeader {
    fn into_log(self, unlisted: u64) -> Log {
        let Self { name, eval, model, arm, scripted, settings, better, pooled, reducers, remarks, .. } = self;
        let unfinished =
            remarks.into_iter().find(|(code, _)| *code == AuditCode::UnfinishedLog).map(|(_, words)| words);
        Log { name, eval, model, arm, scripted, settings, better, pooled, reducers, unfinished, unlisted }
    }
}

/// A sample that has not been read yet.
pub struct Unit<'a> {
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

pub type Opened<'a> = (Vec<LogHeader>, Vec<Unit<'a>>);

/// Reads every sample, and gives what `each` makes of them in their order. `each` runs on several threads.
pub fn read<T: Send>(
    format: LogFormat,
    originals: &Originals,
    each: impl Fn(Entry) -> Result<T> + Sync,
) -> Result<(Samples, Vec<T>)> {
    let mut results = Vec::new();
    let samples = read_in_batches(format, originals, &mut |entries| {
        let made: Vec<_> = entries.into_par_iter().map(&each).collect();
        results.extend(made.into_iter().collect::<Result<Vec<_>>>()?);
        Ok(())
    })?;
    Ok((samples, results))
}

/// Reads every sample, and gives them to `take` in their order, a few at a time.
pub fn read_in_batches(
    format: LogFormat,
    originals: &Originals,
    take: &mut dyn FnMut(Vec<Entry>) -> Result<()>,
) -> Result<Samples> {
    let (mut logs, units) = harness(format).open(originals)?;
    if units.is_empty() {
        let (name, claimed) = logs.first().map_or(("this", false), |log| (&log.name, !log.claims.is_empty()));
        let cause =
            format!("{name} holds no samples{}", if claimed { ", so nothing supports its results" } else { "" });
        return Err(
            Error::new(cause).hint(format!("{}; the harness must have logged its samples", harness(format).layout()))
        );
    }
    name_arms(&mut logs);
    let mut samples = Collector::new(format, originals.rules, logs, &units);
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
        take(entries.collect::<Result<_>>()?)?;
    }
    samples.finish()
}

/// The pictures of a row's last sample, each after the index of its event among those of the sample's journal.
pub fn images(originals: &Originals, row: &Row) -> Result<Vec<(usize, String)>> {
    let Some(piece) = &row.pictured_in else { return Ok(Vec::new()) };
    let sample = inspect::read(originals, piece, &inspect::Defaults::of(&Value::Null))?;
    // The journal begins with `sample_started`.
    Ok(sample.images.into_iter().map(|(n, image)| (n + 1, image)).collect())
}

fn name_arms(logs: &mut [LogHeader]) {
    let mut counts = HashMap::new();
    let key = |log: &LogHeader| (log.eval.clone(), log.model.clone(), log.arm.clone());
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
