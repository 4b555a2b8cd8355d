//! Imported logs: that each sample's events are what the original bytes give.

use std::{collections::HashMap, io::BufRead, sync::Mutex};

use rayon::prelude::*;

use super::{Finding, FindingCode, Journal, Tally, contents::Logs, errata, journals, run_log::RunLog};
use crate::{
    Result,
    event::{LogsImported, Original, RunCreated, SampleEvent},
    imported::{Entry, Importer, OriginalFiles},
    journal::{
        Digest,
        evidence::Evidence,
        layout::{self, RUN_JOURNAL},
        line::Position,
    },
    json,
    plan::{MAX_PLAN_BYTES, Rules, each_line},
};

pub fn check(
    evidence: &Evidence,
    log: &mut RunLog,
    importer: &'static dyn Importer,
    tally: &mut Tally,
) -> Result<Option<Logs>> {
    let mut claims = std::mem::take(&mut log.samples);
    let Some((seq, imported)) = &log.logs else { return Ok(None) };
    let finding = |code, message: &str| Finding::new(code, RUN_JOURNAL, Some(*seq), message);
    let Some(originals) = originals(evidence, imported, tally)? else { return Ok(None) };
    if let Err(finding) = journals::require_rules(log.created.rules, imported.rules, RUN_JOURNAL, *seq) {
        tally.stop(finding);
        return Ok(None);
    }
    // Trouble with the run's own files is an error. All else that reading meets is in the originals.
    let trouble = Mutex::new(None);
    let keep = |error: &crate::Error| drop(trouble.lock().map(|mut kept| *kept = Some(error.clone())));
    let open = |n: usize| evidence.present(&layout::blob(originals[n].sha256)).inspect_err(keep);
    let fields = imported.fields.as_deref();
    let files = OriginalFiles { list: &originals, open: &open, rules: log.created.rules, fields };
    let follow_one = |entry: Entry| {
        let claim = claims.get(&(entry.cell, entry.attempt)).map(|(_, end)| *end);
        follow(evidence, &log.created, entry, claim).inspect_err(keep)
    };
    let mut followed = Vec::new();
    let read = importer.read_logs(imported.harness, files, &mut |entries| {
        followed.extend(entries.into_par_iter().map(follow_one).collect::<Result<Vec<_>>>()?);
        Ok(())
    });
    let read_today =
        || importer.read_logs(imported.harness, OriginalFiles { rules: Rules::CURRENT, ..files }, &mut |_| Ok(()));
    let today = (log.created.rules == Rules::V1).then(read_today).and_then(Result::ok);
    let mut samples = match (read, trouble.into_inner()) {
        (_, Ok(Some(error))) => return Err(error),
        (Ok(read), _) => read,
        (Err(error), _) => {
            tally.stop(finding(
                FindingCode::ImportMismatch,
                &format!("the originals can't be read: {}", error.message()),
            ));
            return Ok(None);
        }
    };
    let mut by_cell = HashMap::<_, Vec<_>>::new();
    for (journal, events, flaw) in followed {
        claims.remove(&(journal.cell, journal.attempt));
        tally.episodes += 1;
        tally.events += events;
        flaw.into_iter().for_each(|flaw| tally.stop(*flaw));
        by_cell.entry(journal.cell).or_insert_with(|| Vec::with_capacity(1)).push(journal);
    }
    if let Some(seq) = claims.values().map(|(seq, _)| *seq).min() {
        tally.stop(Finding::new(
            FindingCode::ImportMismatch,
            RUN_JOURNAL,
            Some(seq),
            "the originals have no such sample",
        ));
    }
    let journals = samples.rows.iter().map(|row| by_cell.remove(&row.cell).unwrap_or_default()).collect();
    let misread = today.map(|today| errata::correct_logs(&mut samples, today)).unwrap_or_default();
    Ok(Some(Logs { samples, originals, misread, importer, journals }))
}

/// The list of the original files, if each is there and unchanged.
fn originals(evidence: &Evidence, imported: &LogsImported, tally: &mut Tally) -> Result<Option<Vec<Original>>> {
    let list = imported.originals;
    let parse = |source: &mut dyn BufRead| {
        let mut files = Vec::<Original>::new();
        let take =
            |line: &[u8]| serde_json::from_slice(line).map(|file| files.push(file)).map_err(|it| json::cause(&it));
        let wrong = |(line, cause)| Finding::new(FindingCode::ImportMismatch, layout::blob(list), Some(line), cause);
        each_line(source, take).map(|()| files).map_err(wrong)
    };
    tally.blobs.insert(list);
    let listed = evidence.stream_blob(list, MAX_PLAN_BYTES, parse)?.map_err(|flaw| journals::blob_finding(list, &flaw));
    let Ok(originals) = listed.flatten().map_err(|finding| tally.stop(finding)) else { return Ok(None) };
    tally.blobs.extend(originals.iter().map(|file| file.sha256));
    let checked: Result<Vec<_>> =
        originals.par_iter().map(|file| evidence.check_blob(file.sha256, file.bytes)).collect();
    for (file, flaw) in originals.iter().zip(checked?) {
        flaw.err().iter().for_each(|flaw| tally.stop(journals::blob_finding(file.sha256, flaw)));
    }
    Ok(Some(originals).filter(|_| !tally.unchecked))
}

/// A sample's journal, how many events it has, and its first flaw. `claim` is its end, as `run.jsonl` has it.
fn follow(
    evidence: &Evidence,
    created: &RunCreated,
    entry: Entry,
    claim: Option<(u64, Digest)>,
) -> Result<(Journal, u64, Option<Box<Finding>>)> {
    let mut journal = Journal { cell: entry.cell, attempt: entry.attempt, shard: 0, sealed: Position::START };
    let file = &journal.file();
    let mismatch = |seq, message: &str| Finding::new(FindingCode::ImportMismatch, file, seq, message);
    let Some(mut reader) = evidence.journal(file)? else {
        let missing = journals::missing(FindingCode::MissingFile, file, "the originals have this sample");
        return Ok((journal, 0, Some(missing.into())));
    };
    let mut expected = entry.into_events(created);
    let mut events = 0;
    let mut wrong = None;
    while let Some((line, _)) = evidence.reading(file, reader.next_line())? {
        if line.is_seal() || wrong.is_some() {
            continue;
        }
        events += 1;
        wrong = match (journals::decode(file, &line, SampleEvent::decode), expected.next()) {
            (Err(finding), _) => Some(finding),
            (Ok(found), Some(expected)) if found == expected => None,
            (Ok(found), expected) => {
                let finding = mismatch(Some(line.seq), "this event is not what the original gives");
                Some(finding.comparing(json::to_value(&expected), json::to_value(&found)))
            }
        };
    }
    let end = evidence.reading(file, reader.finish())?;
    journal.sealed = end.sealed;
    let flaw = match (end.damage, claim) {
        (Some(damage), _) => Some(journals::damage_finding(evidence, file, damage)?),
        _ if wrong.is_some() => wrong,
        (_, None) => Some(mismatch(None, "run.jsonl leaves this sample out")),
        (_, Some((lines, head))) if (lines, head) != (end.sealed.lines, end.sealed.head) => Some(
            Finding::new(FindingCode::ChangedJournal, file, None, "the journal doesn't end as run.jsonl says")
                .comparing(format!("{lines} lines to {head}"), format!("{} to {}", end.sealed.lines, end.sealed.head)),
        ),
        _ => expected.next().map(|_| mismatch(Some(end.sealed.lines), "the original gives further events")),
    };
    Ok((journal, events, flaw.map(Box::new)))
}
