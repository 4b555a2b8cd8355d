//! Inspect AI's logs: a ZIP archive with a member for each sample, or one JSON text.
//!
//! `version` doesn't tell the layouts apart, so they are known by their structure.

mod claims;
mod header;
mod reductions;
mod retries;
mod sample;
mod transcript;

pub(super) use sample::read;

use memchr::memmem;
use serde_json::Value;

use super::outline;
use super::{Harness, LogHeader, Opened, Originals, Unit, archive, python::BOM, split};
use reductions::Reductions;
use sealrun_core::{
    Error, Result,
    imported::{AuditCode, Piece},
    plan::Rules,
    text,
};

/// A log's header, and where its samples are.
pub struct Contents {
    pub header: Value,
    pub log: LogHeader,
    pub samples: Vec<Piece>,
}

/// The parts of a log's file.
struct Layout {
    header: Value,
    reductions: Option<Piece>,
    samples: Vec<Piece>,
}

pub struct Inspect;

impl Harness for Inspect {
    fn layout(&self) -> &'static str {
        "Inspect's logs are `.eval` or `.json` files"
    }

    fn reads(&self, path: &str, head: &dyn Fn() -> Vec<u8>) -> bool {
        let is_log =
            |head: Vec<u8>| ["\"eval\"", "\"task\""].iter().all(|key| memmem::find(&head, key.as_bytes()).is_some());
        let path = path.to_lowercase();
        let listings = ["logs.json", "listing.json", "eval-set.json"];
        path.ends_with(".eval") || (path.ends_with(".json") && !listings.contains(&split(&path).1) && is_log(head()))
    }

    fn run_of(&self, path: &str) -> String {
        path.to_owned()
    }

    fn open<'a>(&self, originals: &'a Originals) -> Result<Opened<'a>> {
        open(originals)
    }
}

pub fn open<'a>(originals: &'a Originals) -> Result<Opened<'a>> {
    let mut logs = Vec::new();
    let mut units = Vec::new();
    let all: Vec<_> = originals.paths().map(|(file, _)| contents(originals, file)).collect::<Result<_>>()?;
    let all = if originals.rules == Rules::V1 { all } else { retries::supersede(all) };
    for Contents { header, log, samples } in all {
        let defaults = std::sync::Arc::new(sample::Defaults::of(&header));
        units.extend(samples.into_iter().map(|piece| {
            let defaults = defaults.clone();
            Unit::new(logs.len(), piece.bytes(), move || read(originals, &piece, &defaults))
        }));
        logs.push(log);
    }
    Ok((logs, units))
}

pub(super) use sample::Defaults;

fn unknown(originals: &Originals, file: usize, why: &str) -> Error {
    originals.wrong(file, format!("this is no log of Inspect's: {why}")).hint(Inspect.layout())
}

pub fn contents(originals: &Originals, file: usize) -> Result<Contents> {
    let head = originals.head(file)?;
    let mut remarks = Vec::new();
    let Layout { header, reductions, samples } = if archive::is_zip(&head) {
        of_archive(originals, file, &mut remarks)?
    } else if head.strip_prefix(BOM).unwrap_or(&head).trim_ascii_start().starts_with(b"{") {
        of_text(originals, file)?
    } else {
        let why =
            if head.is_empty() { "it is empty" } else { "it is neither a ZIP archive nor a JSON object in UTF-8" };
        return Err(unknown(originals, file, why));
    };
    if !header["eval"]["task"].is_string() || !header["eval"]["model"].is_string() {
        return Err(unknown(originals, file, "it has no `eval` with a `task` and a `model`"));
    }
    // They only confirm a figure, so a log is whole without them.
    let reductions = reductions.and_then(|piece| originals.json::<Reductions>(&piece).ok()).unwrap_or_default();
    let mut log = header::log(originals.path(file), &header, &reductions)
        .map_err(|cause| originals.wrong(file, cause).hint("split the log"))?;
    log.remarks.extend(remarks);
    Ok(Contents { header, log, samples })
}

fn of_archive(originals: &Originals, file: usize, remarks: &mut Vec<(AuditCode, String)>) -> Result<Layout> {
    let members = archive::members(originals, file)?;
    let header = ["header.json", "_journal/start.json"].iter().find_map(|name| members.by_name.get(*name));
    let header = header.ok_or_else(|| unknown(originals, file, "it has no `header.json` or `_journal/start.json`"))?;
    let mut samples = Vec::new();
    for (name, piece) in
        members.by_name.iter().filter_map(|(name, piece)| Some((name.strip_prefix("samples/")?, piece)))
    {
        // An id may have a slash in it.
        let (id, epoch) = name.rsplit_once("_epoch_").unwrap_or((name, ""));
        let Some(epoch) = epoch.strip_suffix(".json").and_then(|epoch| epoch.parse::<u64>().ok()) else {
            let what = if epoch.contains('/') {
                "is in the chunked layout, with a folder for each sample"
            } else {
                "is no sample"
            };
            return Err(originals.about(piece, what).hint("import the log that this one was converted from"));
        };
        samples.push(((id.parse::<i64>().unwrap_or(i64::MAX), id, epoch), piece.clone()));
    }
    // They are stored as they end, in an order that means nothing.
    samples.sort_by_key(|(order, _)| *order);
    let replaced: Vec<_> = members.replaced.iter().filter(|name| name.starts_with("samples/")).collect();
    remarks.extend((!replaced.is_empty()).then(|| {
        let times = text::count(replaced.len(), "sample");
        (
            AuditCode::DuplicateSamples,
            format!("a later member of the archive replaces {times}: {}", text::list(replaced)),
        )
    }));
    let reductions = members.by_name.get("reductions.json").cloned();
    Ok(Layout {
        header: originals.json(header)?,
        reductions,
        samples: samples.into_iter().map(|(_, piece)| piece).collect(),
    })
}

fn of_text(originals: &Originals, file: usize) -> Result<Layout> {
    const HEADER: [&str; 8] = ["version", "status", "eval", "plan", "results", "stats", "error", "invalidated"];
    let outline = originals.reading(file, outline::of(originals.open(file)?, "samples"))?;
    let outline =
        outline.map_err(|why| originals.wrong(file, format!("it {why}")).hint("get a whole copy of the log"))?;
    let piece = |place: String, range| Piece { file, range, place, packing: None };
    let reductions = outline.members.iter().find(|(key, _)| key == "reductions");
    let reductions = reductions.map(|(key, range)| piece(format!("`{key}`"), range.clone()));
    let mut header = Value::Null;
    for (key, range) in outline.members.into_iter().filter(|(key, _)| HEADER.contains(&key.as_str())) {
        header[&key] = originals.json(&piece(format!("`{key}`"), range))?;
    }
    let samples = (1..).zip(outline.items).map(|(n, range)| piece(format!("sample {n}"), range)).collect();
    Ok(Layout { header, reductions, samples })
}
