//! A run's place in a registry, and the other runs of its study there.

use std::collections::HashSet;

use super::{
    Finding, FindingCode, Report, Stamp, VerifiedRun,
    report::{RegistryReport, Sibling},
};
use crate::{
    Result,
    journal::{Digest, layout::RUN_JOURNAL, merkle::Tree},
    registry::{Damage, Entry, FILE, Log, Stage},
};

pub fn check(
    run: &VerifiedRun,
    log: Result<Log, Damage>,
    rewriting: Option<String>,
    report: &mut Report,
) -> Result<()> {
    let finding = |code, seq, message: &str| Finding::new(code, FILE, seq, message);
    let log = match log {
        Ok(log) => log,
        Err(Damage { line, cause }) => {
            report.add(finding(
                FindingCode::BadRegistry,
                Some(line),
                &format!("the registry's log is damaged: {cause}"),
            ));
            return Ok(());
        }
    };
    if let Some(how) = rewriting {
        let hint = "`git pull`, if this clone is only old; if it is another registry on purpose, remove that file";
        report.add(finding(FindingCode::BadRegistry, None, &format!("the registry was rewritten: {how}")).hint(hint));
    }
    let created = &run.contents.log.created;
    let family: Vec<_> = run.with_sources().into_iter().map(|(_, run)| run).collect();
    let mut places = Vec::new();
    // A merge ran nothing, so its shards stand for it.
    for (n, it) in family.iter().enumerate().filter(|(_, it)| it.shards().is_empty()) {
        let what = match it.shard() {
            _ if n == 0 => "this run".into(),
            Some(shard) => format!("shard {shard}"),
            None => format!("the source {}", it.id()),
        };
        places.push(check_place(it, &log, &what, report)?);
    }
    places.truncate(run.shards().len().max(1));
    let [starts, closes] = [0, 1].map(|side| places.iter().map(|place| place[side]).collect::<Option<Vec<_>>>());
    let started = starts.and_then(|all| all.into_iter().min());
    let closed = closes.and_then(|all| all.into_iter().max());
    let is_kin = |entry: &Entry| {
        let is_named = |name: &str| entry.study.to_lowercase() == name.to_lowercase();
        family.iter().any(|it| is_named(name_of(it, &log)) || entry.plan == it.contents.log.created.plan)
    };
    let mut seen: HashSet<_> = family.iter().map(|it| (it.id(), it.key())).collect();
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
    report.stamps.extend(started.map(|_| Stamp::siblings(siblings.len(), unclosed, run)));
    report.registry =
        Some(RegistryReport { entries: log.entries.len() as u64, started, closed, registrations, siblings });
    Ok(())
}

/// A disclosure doesn't have its study's name.
fn name_of<'a>(run: &'a VerifiedRun, log: &'a Log) -> &'a str {
    match run.undisclosed() {
        Some(_) => log.of_run(run.id(), run.key(), Stage::Started).next().map_or("", |(entry, _)| &entry.study),
        None => &run.contents.first_name,
    }
}

/// Gives the entries of a run's start and of its close. `what` names the run.
fn check_place(run: &VerifiedRun, log: &Log, what: &str, report: &mut Report) -> Result<[Option<u64>; 2]> {
    let created = &run.contents.log.created;
    let own = |stage| log.of_run(run.id(), run.key(), stage);
    // A source may have gone on to its close since it was copied.
    let closes = own(Stage::Closed).filter(|_| run.is_closed() || report.run == Some(run.id())).collect::<Vec<_>>();
    for (entry, claim) in own(Stage::Started).chain(closes) {
        let is_history = match (entry.stage, run.undisclosed()) {
            (Stage::Closed, _) => run.root() == claim.root,
            (_, Some(_)) => true,
            (_, None) => root_at(run, claim.size)? == Some(claim.root),
        };
        let listed = (entry.plan, entry.registration, &*entry.study);
        if !is_history || listed != (created.plan, created.registration, name_of(run, log)) {
            let message = format!("the registry lists {what} as {} with another history", entry.stage);
            report.add(Finding::new(FindingCode::RegistryMismatch, FILE, Some(entry.seq), message));
        }
    }
    let [started, closed] = [Stage::Started, Stage::Closed].map(|stage| own(stage).next().map(|(entry, _)| entry.seq));
    if started.is_none() || (closed.is_none() && run.is_closed()) {
        let message = format!("the registry lacks the {} of {what}", started.map_or("start", |_| "close"));
        let finding = Finding::new(FindingCode::NotInRegistry, FILE, None, message);
        report.add(finding.hint("`git pull` the registry, and check that it is the author's"));
    }
    Ok([started, closed])
}

/// The Merkle root of the first lines of `run.jsonl`.
fn root_at(run: &VerifiedRun, lines: u64) -> Result<Option<Digest>> {
    let evidence = &run.contents.evidence;
    let mut tree = Tree::default();
    let Some(mut reader) = evidence.journal(RUN_JOURNAL)? else { return Ok(None) };
    while tree.size() < lines {
        let Some((line, _)) = evidence.reading(RUN_JOURNAL, reader.next_line())? else { return Ok(None) };
        tree.push(line.bytes);
    }
    Ok(Some(tree.root()))
}
