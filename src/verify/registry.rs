//! A run's place in a registry, and the other runs of its study there.

use std::{collections::HashSet, path::Path};

use schemars::JsonSchema;
use serde::Serialize;

use super::{Code, Finding, Report, Stamp, VerifiedRun};
use crate::{
    Result,
    journal::{Digest, Home, RunId, layout::RUN_JOURNAL, merkle::Tree},
    registry::{self, Entry, FILE, Log, Stage},
};

/// What a registry says of a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RegistryReport {
    /// How many entries it has.
    pub entries: u64,
    /// The entry of the run's start, from 0.
    pub started: Option<u64>,
    /// That of its close.
    pub closed: Option<u64>,
    /// How many registrations it has of this study's name or plan.
    pub registrations: u64,
    /// Every other run of this registration, plan or study name, by any key.
    pub siblings: Vec<Sibling>,
}

/// Another run of the same study.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Sibling {
    /// Its id.
    pub run: RunId,
    /// The entry of its start.
    pub entry: u64,
    /// When that was, by its signer's clock.
    pub at: String,
    /// The fingerprint of its key.
    pub signer: String,
    /// Whether it has this run's plan.
    pub same_plan: bool,
    /// Its evidence root; null if it is still open, or was abandoned.
    pub root: Option<Digest>,
}

pub fn check(run: &VerifiedRun, folder: &Path, memory: Option<&Home>, report: &mut Report) -> Result<()> {
    let finding = |code, seq, message: &str| Finding::new(code, FILE, seq, message);
    let log = match Log::read(folder)? {
        Ok(log) => log,
        Err((seq, cause)) => {
            report.add(finding(Code::BadRegistry, Some(seq), &format!("the registry's log is damaged: {cause}")));
            return Ok(());
        }
    };
    if let Some(how) = memory.map(|home| registry::remember(home, folder, &log, Some(run.id()))).transpose()?.flatten()
    {
        let hint = "`git pull`, if this clone is only old; if it is another registry on purpose, remove that file";
        report.add(finding(Code::BadRegistry, None, &format!("the registry was rewritten: {how}")).hint(hint));
    }
    let (created, own) = (&run.contents.log.created, |stage| log.of_run(run.id(), run.key(), stage));
    // A disclosure doesn't have the study's name.
    let name = match run.undisclosed() {
        Some(_) => own(Stage::Started).next().map_or("", |(entry, _)| &entry.study),
        None => &run.contents.first_name,
    };
    for (entry, claim) in own(Stage::Started).chain(own(Stage::Closed)) {
        let root = if entry.stage == Stage::Closed { Some(run.root()) } else { root_at(run, claim.size)? };
        let is_same = (entry.plan, entry.registration, &*entry.study) == (created.plan, created.registration, name);
        if !is_same || (root != Some(claim.root) && (entry.stage == Stage::Closed || run.undisclosed().is_none())) {
            let message =
                format!("the run that the registry lists as {} has this id, and another history", entry.stage);
            let found = root.map_or("fewer lines".into(), |root| root.to_string());
            report.add(finding(Code::RegistryMismatch, Some(entry.seq), &message).comparing(claim.root, found));
        }
    }
    let [started, closed] = [Stage::Started, Stage::Closed].map(|stage| own(stage).next().map(|(entry, _)| entry.seq));
    if started.is_none() || (closed.is_none() && run.is_closed()) {
        let message = if started.is_none() {
            "the registry doesn't list this run"
        } else {
            "the registry lacks this run's close"
        };
        report.add(
            finding(Code::NotInRegistry, None, message)
                .hint("`git pull` the registry, and check that it is the author's"),
        );
    }
    let is_kin = |entry: &Entry| entry.study.to_lowercase() == name.to_lowercase() || entry.plan == created.plan;
    let mut seen = HashSet::from([(run.id(), run.key())]);
    let starts = log.runs(Stage::Started).chain(log.runs(Stage::Closed));
    let siblings =
        starts.filter(|(entry, claim)| is_kin(entry) && seen.insert((claim.run, entry.key))).map(|(entry, claim)| {
            Sibling {
                run: claim.run,
                entry: entry.seq,
                at: crate::text::shorten(&entry.at, 40).into(),
                signer: entry.key.fingerprint().to_string(),
                same_plan: entry.plan == created.plan,
                root: log.of_run(claim.run, entry.key, Stage::Closed).next().map(|(_, claim)| claim.root),
            }
        });
    let siblings: Vec<_> = siblings.collect();
    let registrations =
        log.entries.iter().filter(|(entry, _)| entry.stage == Stage::Registered && is_kin(entry)).count() as u64;
    let unclosed = siblings.iter().filter(|sibling| sibling.root.is_none()).count();
    report.stamps.extend(started.map(|_| Stamp::siblings(siblings.len() as u64, unclosed as u64)));
    report.registry =
        Some(RegistryReport { entries: log.entries.len() as u64, started, closed, registrations, siblings });
    Ok(())
}

/// The Merkle root of the first lines of `run.jsonl`.
fn root_at(run: &VerifiedRun, lines: u64) -> Result<Option<Digest>> {
    let (evidence, mut tree) = (&run.contents.evidence, Tree::default());
    let Some(mut reader) = evidence.journal(RUN_JOURNAL)? else { return Ok(None) };
    while tree.size() < lines {
        let Some((line, _)) = evidence.reading(RUN_JOURNAL, reader.next())? else { return Ok(None) };
        tree.push(line.bytes);
    }
    Ok(Some(tree.root()))
}
