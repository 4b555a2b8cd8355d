//! Chosen episodes of a closed run, each with the proof that its end is in `run.jsonl`.
//!
//! There is no plan, since that holds every task. Each episode's first line has its own cell.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Attempt, Contents, Finding, FindingCode, Tally, cells, check_other_files,
    claim::Claim,
    contents::Kind,
    episode::{Context, Planned},
    journals,
    run_log::{RunLog, signed_checkpoint},
};
use crate::{
    Result,
    event::{AttemptEnded, Budget, EpisodeStarted, Event, Origin, Preflight, RunCreated, RunEvent},
    journal::{
        Digest, Payload,
        checkpoint::{self, Note},
        evidence::Evidence,
        layout::{self, CHECKPOINT, DISCLOSURE},
        line::Line,
        merkle::proven_root,
    },
    json,
    plan::{Cell, CellId, Outline, Plan, Rules, Targets},
    text,
};

/// `disclosure.json`, which is compact JSON in this order, and a newline.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DisclosureFile {
    /// Lines of `run.jsonl` in their order: `run_created`, the `attempt_ended` of each episode, and `run_closed`.
    pub lines: Vec<Proven>,
    /// The lines of the targets' blob for those episodes' tasks, sorted.
    pub targets: Vec<String>,
}

/// A line of `run.jsonl`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Proven {
    /// Its exact text, without the newline.
    pub line: String,
    /// Its RFC 6962 inclusion proof under the checkpoint.
    pub proof: Vec<Digest>,
}

impl DisclosureFile {
    /// The size of the largest `disclosure.json`.
    pub const MAX_BYTES: u64 = Payload::MAX_BYTES as u64;

    /// The file's one spelling.
    pub fn to_bytes(&self) -> Vec<u8> {
        [json::to_vec(self), b"\n".into()].concat()
    }
}

fn wrong(message: impl AsRef<str>) -> Finding {
    Finding::new(FindingCode::BadDisclosure, DISCLOSURE, None, message)
}

pub(super) fn check(evidence: Evidence, tally: &mut Tally) -> Result<(Option<RunCreated>, Option<Contents>)> {
    let bytes = evidence.read(DISCLOSURE, DisclosureFile::MAX_BYTES)?.unwrap_or_default();
    let note = evidence.read(CHECKPOINT, checkpoint::MAX_BYTES)?.map(|bytes| Note::parse(&bytes));
    let Ok((mut log, ends, file)) = prove(&bytes, note).map_err(|finding| tally.stop(finding)) else {
        return Ok((None, None));
    };
    let created = Some(log.created.clone());
    let mut starts = Vec::new();
    for (_, end) in &ends {
        let Ok(start) = first_event(&evidence, end)?.map_err(|finding| tally.stop(finding)) else {
            return Ok((created, None));
        };
        starts.push(start);
    }
    let mut tasks: IndexSet<_> = starts.iter().map(|it| it.cell.task.target).collect();
    let mut hashes: Vec<_> = Vec::new();
    hashes.extend(file.targets.iter().map(|line| Digest::of(line.as_bytes())));
    tasks.sort();
    hashes.sort();
    let targets = Targets::read(&mut file.targets.join("\n").as_bytes()).ok().filter(|_| tasks.iter().eq(&hashes));
    let Some(targets) = targets else {
        tally.stop(wrong("its targets are not those of its episodes"));
        return Ok((created, None));
    };
    let mut by_cell = indexmap::IndexMap::<CellId, Vec<_>>::new();
    ends.into_iter()
        .zip(starts)
        .for_each(|((seq, end), start)| by_cell.entry(end.cell).or_default().push((seq, end, start)));
    by_cell.sort_by_cached_key(|_, attempts| (attempts[0].2.cell.task.id.clone(), attempts[0].2.cell.label()));
    let all = log.closed.iter().map(|(_, closed)| closed.scored.saturating_add(closed.unscored)).sum::<u64>();
    log.undisclosed = Some(all.saturating_sub(by_cell.len() as u64));
    let context = Context { evidence: &evidence, log: &log, source: None, reused: &[], notes: None };
    let mut shown = Vec::new();
    let mut attempts = Vec::new();
    for own in by_cell.values() {
        let mut claims = Vec::new();
        let mut done = Vec::<Attempt>::new();
        for (n, (seq, end, EpisodeStarted { plan, cell, models, meanings, .. })) in own.iter().enumerate() {
            // The amendments are withheld. A further attempt under another plan stands for one that scored all again.
            let is_amended = own.get(n + 1).is_some_and(|(_, _, next)| next.plan != *plan);
            let superseded = is_amended && log.created.rules != Rules::V1 && end.status.is_scored();
            let models = models.clone();
            let servers = Default::default();
            let salt = end.salt;
            let found =
                Some(Arc::new(Preflight { models, servers, sandbox: None, waived: false, problem: None, salt }));
            let heads = vec![(*seq, (end.lines, end.head))];
            let ended = Some((end.status, end.usage));
            let allowance = Budget::default();
            let claim = Claim {
                attempt: end.attempt,
                version: 0,
                found,
                seq: *seq,
                heads,
                end: ended,
                no_answer: end.no_answer,
                superseded,
                allowance,
                grants: Vec::new(),
            };
            if end.attempt as usize != claims.len() + 1 {
                tally.stop(wrong(format!("an earlier attempt at cell {} is left out", end.cell)));
            }
            tally.findings.extend(cells::forbidden(&claim, &claims, cell, u32::MAX));
            let planned = Planned { plan: *plan, cell, targets: &targets, meanings, outdated: true };
            done.push(context.check(&planned, &claim, done.last(), None, tally)?);
            claims.push(claim);
        }
        shown.extend(own.last().map(|(_, _, start)| start.cell.clone()));
        attempts.push(done);
    }
    let message = format!("this discloses {} of {}; the others are withheld", shown.len(), text::count(all, "cell"));
    tally.findings.push(
        Finding::new(FindingCode::Disclosure, DISCLOSURE, None, message)
            .hint("whoever chose these may have seen them all"),
    );
    tally.findings.extend(
        evidence
            .sources()
            .iter()
            .map(|it| Finding::new(FindingCode::UnexpectedFile, it, None, "a disclosure has no source")),
    );
    let mut plan = plan_of(shown, log.created.rules);
    let declared = by_cell.values().flatten().flat_map(|(_, _, start)| start.meanings.0.clone());
    plan.study.meanings.0.extend(declared);
    let contents = Contents {
        evidence,
        log,
        plan,
        targets,
        first_name: String::new(),
        answer_keys: Vec::new(),
        quotes_targets: false,
        registration: None,
        analysis_changed: false,
        kind: Kind::Episodes,
        source: None,
        reused: Vec::new(),
        scanned: None,
        shards: Vec::new(),
        attempts,
        counts: None,
        preflight_usage: Default::default(),
        receipted: None,
        leftovers: Vec::new(),
    };
    check_other_files(&contents, tally)?;
    Ok((created, Some(contents)))
}

type Ends = Vec<(u64, AttemptEnded)>;

/// What the proven lines say.
fn prove(bytes: &[u8], note: Option<Option<Note>>) -> Result<(RunLog, Ends, DisclosureFile), Finding> {
    let file: DisclosureFile = serde_json::from_slice(bytes).map_err(|error| wrong(json::cause(&error)))?;
    let lines: Option<Vec<_>> = file.lines.iter().map(|it| Line::parse(it.line.as_bytes())).collect();
    let is_canonical = file.to_bytes() == bytes && file.targets.is_sorted();
    let lines = lines.filter(|lines| is_canonical && lines.is_sorted_by(|a, b| a.seq < b.seq));
    let lines = lines.ok_or_else(|| wrong("it is not spelled as the format requires"))?;
    let claim = note.iter().flatten().map(|note| note.claim).next();
    for ((line, proven), claim) in lines.iter().zip(&file.lines).zip(claim.iter().cycle()) {
        if proven_root(line.bytes, (line.seq, claim.size), &proven.proof) != Some(claim.root) {
            return Err(wrong(format!("the proof of line {} doesn't lead to the checkpoint's root", line.seq)));
        }
    }
    let decode = |line: &Line| journals::decode(DISCLOSURE, line, RunEvent::decode).map(|event| (line.seq, event));
    let events: Vec<_> = lines.iter().map(decode).collect::<Result<_, _>>()?;
    let shape = || wrong("it must have the first line, the end of at least one episode, and the close");
    let [(0, RunEvent::RunCreated(created)), ends @ .., (last, RunEvent::RunClosed(closed))] = &events[..] else {
        return Err(shape());
    };
    let claim = signed_checkpoint(note, created)?;
    let end = |(seq, event): &(u64, RunEvent)| {
        if let RunEvent::AttemptEnded(end) = event { Some((*seq, end.clone())) } else { None }
    };
    let ends = ends.iter().map(end).collect::<Option<Ends>>();
    let ends = ends
        .filter(|ends| !ends.is_empty() && claim.size - last == 2 && created.origin != Origin::Imported)
        .ok_or_else(shape)?;
    let mut log = RunLog::new(created.clone());
    log.closed = Some((*last, closed.clone()));
    log.root = claim.root;
    log.checkpointed = true;
    Ok((log, ends, file))
}

/// An episode's first event, from a journal that is whole.
fn first_event(evidence: &Evidence, end: &AttemptEnded) -> Result<Result<EpisodeStarted, Finding>> {
    let file = &layout::episode(end.cell, end.attempt);
    let Some(mut reader) = evidence.journal(file)? else {
        return Ok(Err(journals::missing(FindingCode::MissingEpisode, file, "the disclosure has this attempt")));
    };
    let first =
        evidence.reading(file, reader.next_line())?.map(|(line, _)| journals::decode(file, &line, Event::decode));
    if let Some(damage) = evidence.reading(file, reader.finish())?.damage {
        return journals::damage_finding(evidence, file, damage).map(Err);
    }
    let is_own = |cell: &Cell| {
        [cell.id, CellId::of(&cell.task.id, &cell.setup, cell.seed)] == [end.cell; 2] && !cell.setup.scorers.is_empty()
    };
    Ok(match first {
        Some(Ok(Event::EpisodeStarted(start))) if is_own(&start.cell) => Ok(start),
        Some(Err(finding)) => Err(finding),
        _ => Err(Finding::new(FindingCode::WrongEpisode, file, Some(0), "the journal doesn't begin with its own cell")),
    })
}

/// A plan with only these cells, which are in the order of their tasks.
fn plan_of(mut cells: Vec<Cell>, rules: Rules) -> Plan {
    let mut setups = Vec::new();
    let mut study = Outline { rules, ..Outline::empty("a disclosure".into()) };
    let mut known = HashMap::new();
    for cell in &mut cells {
        let setup = known.entry(json::to_vec(&cell.setup)).or_insert_with(|| {
            setups.push(cell.setup.clone());
            cell.setup.clone()
        });
        cell.setup = setup.clone();
    }
    let distinct = |names: &mut dyn Iterator<Item = &String>| Vec::from_iter(names.cloned().collect::<IndexSet<_>>());
    study.models = distinct(&mut setups.iter().map(|setup| &setup.model.name));
    study.arms = distinct(&mut setups.iter().map(|setup| &setup.arm));
    study.parameters = distinct(&mut setups.iter().flat_map(|setup| setup.settings.keys()));
    study.labels = distinct(&mut cells.iter().flat_map(|cell| cell.task.labels.keys()));
    Plan { study, setups, cells, files: HashMap::new() }
}
