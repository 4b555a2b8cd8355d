//! Joining the shards of a study into one run.
//!
//! ```no_run
//! use sealrun::{journal::Home, merge::merge, verify::Expectations};
//!
//! # fn example() -> sealrun::Result<()> {
//! let home = Home::locate()?;
//! let report = merge(&["shards/1", "shards/2"], None, &Expectations::new(home.trust()?), &home.signer()?, "runs/all")?;
//! assert!(report.ok);
//! # Ok(())
//! # }
//! ```

use std::{io::BufRead, path::Path};

use rayon::prelude::*;

use crate::import::seal;
use sealrun_analysis::replay::json_diff;
use sealrun_core::{
    Error, Result,
    event::{Merged, MergedShard, RunClosed, RunCreated},
    journal::{Digest, FORMAT, evidence::Evidence, layout},
    plan::{MAX_PLAN_BYTES, Outline, PlanLine},
    text,
    verify::{self, Finding, FindingCode, Report},
};
use sealrun_report as report;
use sealrun_run::run::checked_reason;
use sealrun_store::{
    device::Device,
    disk::{self, RunDir},
    files,
    keys::{Signer, Trust},
    random,
    verify::{Expectations, PLUGINS, verify_with},
};

/// A closed shard, as far as its `run.jsonl` tells.
struct Part {
    evidence: Evidence,
    created: RunCreated,
    index: u32,
    count: u32,
    root: Digest,
    closed: RunClosed,
}

/// Copies all the shards of one plan, unchanged, into the new run `out`, and gives the verdicts on that.
///
/// The shards may be folders or packs, in any order, and sealed by any keys. A gap, an overlap, another plan, an open
/// shard and wrong evidence are errors, and leave nothing at `out`. So is code that differs between the shards, unless
/// the plan waives that or `accept_revision` gives a reason.
pub fn merge(
    shards: &[impl AsRef<Path>],
    accept_revision: Option<&str>,
    reader: &Expectations,
    signer: &Signer,
    out: impl AsRef<Path>,
) -> Result<Report> {
    RunDir::check_unused(out.as_ref())?;
    let paths: Vec<_> = shards.iter().map(|path| path.as_ref().to_owned()).collect();
    let mut parts =
        paths.par_iter().map(|path| open(path)).collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;
    parts.sort_by_key(|part| part.index);
    let first = check_whole(&parts)?;
    let study = outline(first)?;
    let registration =
        first.created.registration.filter(|&own| parts.iter().all(|it| it.created.registration == Some(own)));
    let key = signer.public();
    let run = random::run_id();
    let created = RunCreated {
        format: FORMAT,
        key,
        run,
        registration,
        shard: None,
        notary: None,
        salt: random::salt(),
        ..first.created
    };
    let waiver = accept_revision.or(study.analysis.waive.code.as_deref());
    let merged = Merged {
        shards: parts.iter().map(|part| MergedShard { run: part.created.run, root: part.root }).collect(),
        waiver: waiver.map(|reason| checked_reason(reason, None)).transpose()?,
        salt: random::salt(),
    };
    let sum = |count: fn(&RunClosed) -> u64| parts.iter().map(|part| count(&part.closed)).fold(0, u64::saturating_add);
    let scored = sum(|it| it.scored);
    let unscored = sum(|it| it.unscored);
    let reason = parts.iter().find_map(|part| Some(format!("shard {}: {}", part.index, part.closed.reason.as_ref()?)));
    disk::publish(out.as_ref(), |draft| {
        let dir = RunDir::existing(draft, Device::default());
        parts.par_iter().try_for_each(|Part { evidence, created, .. }| {
            let copy = |file| {
                dir.put_unsynced(&format!("{}/{file}", layout::source(created.run)), &mut evidence.present(file)?)
            };
            evidence.files_as_stored().into_iter().try_for_each(copy)
        })?;
        for blob in [created.plan, study.targets].into_iter().chain(registration).map(layout::blob) {
            first.evidence.with_file(&blob, Ok)?.map(|mut bytes| dir.put_unsynced(&blob, &mut bytes)).transpose()?;
        }
        let closed = RunClosed { scored, unscored, reason, salt: random::salt() };
        seal(&dir, (run, signer), &[], [created.into(), merged.into(), closed.into()])?;
        // The copy is what is checked, so a shard that changes meanwhile can't slip through.
        let mut reader = reader.clone();
        reader.trust.extend(Trust::only(key));
        let verification = verify_with(draft, &reader)?;
        match verification.run() {
            Some(_) => reader.remember_registry(run).map(|()| verification.report),
            None => Err(unsound(verification.report.findings, &parts)),
        }
    })
}

fn refusal(cause: String) -> Error {
    Error::new(format!("the shards can't be merged: {cause}"))
}

fn open(path: &Path) -> Result<Part> {
    let evidence = files::open_run(path)?;
    let name = path.display();
    let wrong = |cause: &str| refusal(format!("{name} doesn't verify\n{cause}")).of_evidence();
    let log = verify::glance(&evidence)?.map_err(|findings| wrong(&report::findings(&findings)))?;
    let Some(shard) = log.created.shard else {
        return Err(
            refusal(format!("{name} is not a shard")).hint("give only runs that were made with `audit run --shard`")
        );
    };
    if let Some(file) = evidence.irregular().iter().chain(evidence.sources()).next() {
        return Err(wrong(&format!("it has {}, which no shard may", text::list([file]))));
    }
    if evidence.has(layout::WITHHELD) {
        return Err(
            refusal(format!("{name} withholds its targets")).hint("merge the whole shards, and then withhold them")
        );
    }
    if log.notarized.is_some() && !evidence.has(layout::NOTARY) {
        let hint = format!("fetch it with `audit close {name} --notary-url URL`");
        return Err(refusal(format!("{name} lacks its notary's closing")).hint(hint));
    }
    let Some((_, closed)) = log.closed.clone().filter(|_| log.is_final()) else {
        let state = log.paused.map_or("is still open".into(), |reason| format!("is paused ({reason})"));
        let hint = format!(
            "finish it with `audit run STUDY --shard {shard} --out {name} --resume`, or give up the rest with `audit close`"
        );
        return Err(refusal(format!("shard {shard} in {name} {state}")).hint(hint));
    };
    Ok(Part { evidence, created: log.created, index: shard.index, count: shard.count, root: log.root, closed })
}

/// Gives the first of `parts`, which are in order, if they are all the shards of one plan.
fn check_whole(parts: &[Part]) -> Result<&Part> {
    let first = parts.first().ok_or_else(|| refusal("there are none".into()))?;
    for (a, b) in parts.iter().zip(&parts[1..]) {
        let both = format!("{} and {}", a.evidence.root().display(), b.evidence.root().display());
        let (cause, hint) = match () {
            _ if a.created.plan != b.created.plan => (
                format!("{both} began with different plans\n{}", difference([a, b])?.unwrap_or_default()),
                "begin each shard with the same study, tasks and files",
            ),
            _ if a.count != b.count => (
                format!("{both} split the plan into {} and {}", a.count, b.count),
                "run each with the same N in --shard I/N",
            ),
            _ if a.index == b.index => {
                (format!("{both} overlap, since both are shard {}/{}", a.index, a.count), "give each shard once")
            }
            _ => continue,
        };
        return Err(refusal(cause).hint(hint));
    }
    let count = first.count.min(sealrun_core::plan::Shard::MAX_COUNT);
    let missing = (1..=count).filter(|index| parts.binary_search_by_key(index, |part| part.index).is_err());
    match Vec::from_iter(missing.map(|index| format!("{index}/{count}"))) {
        missing if missing.is_empty() => Ok(first),
        missing => {
            Err(refusal(format!("there is a gap; missing: {}", text::list(missing)))
                .hint("run those, and give them all"))
        }
    }
}

fn difference(parts: [&Part; 2]) -> Result<Option<String>> {
    let [a, b] = parts.map(|part| verify::stored_plan(&part.evidence, part.created.plan, PLUGINS));
    let [first, second] = parts.map(|part| format!("in {}", part.evidence.root().display()));
    Ok(a?.zip(b?).and_then(|(a, b)| json_diff::plans([(&a.0, &a.1), (&b.0, &b.1)], [&first, &second])))
}

/// The first line of a shard's plan.
fn outline(part: &Part) -> Result<Box<Outline>> {
    let read = part.evidence.stream_blob(part.created.plan, MAX_PLAN_BYTES, |lines| lines.lines().next())?;
    match read.ok().flatten().and_then(|line| serde_json::from_str(&line.ok()?).ok()) {
        Some(PlanLine::Study(study)) => Ok(study),
        _ => Err(refusal(format!("the plan of {} doesn't verify", part.evidence.root().display()))
            .hint("`audit verify` has the details")
            .of_evidence()),
    }
}

/// Names each file where the user has it, and not in the copy.
fn unsound(mut findings: Vec<Finding>, parts: &[Part]) -> Error {
    findings.retain(|finding| !finding.code.is_distrust());
    for finding in &mut findings {
        let own = |part: &Part| {
            let rest = finding.file.strip_prefix(&layout::source(part.created.run))?;
            Some(format!("{}{rest}", part.evidence.root().display()))
        };
        finding.file = parts.iter().find_map(own).unwrap_or(finding.file.clone());
    }
    let hint = match findings.iter().all(|finding| finding.code == FindingCode::ChangedCode) {
        true => {
            "run that shard again, or add --accept-revision \"why it makes no difference\", which every output will show"
        }
        false => "get a whole copy of that shard, or run it again",
    };
    refusal(format!("their evidence doesn't verify\n{}", report::findings(&findings))).hint(hint).of_evidence()
}
