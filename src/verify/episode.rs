//! One attempt's journal: its bytes, its place in the run, and every event in it.

use serde_json::Value;

use super::{Attempt, Code, Episode, Finding, Tally, journals, run_log::Claim};
use crate::{
    Result,
    episode::{Effect, Known, Mismatch, RULES, Retrace},
    event::{EpisodeStarted, Event, Identities, Preflight, RunCreated},
    journal::{Digest, FORMAT, evidence::Evidence, layout, line::Line, line::Position},
    json,
    plan::{Cell, Targets},
};

/// What every episode of a run is checked against.
pub struct Context<'a> {
    pub evidence: &'a Evidence,
    pub created: &'a RunCreated,
    pub targets: &'a Targets,
    /// The first preflight that passed.
    pub preflight: Option<&'a Preflight>,
}

/// One journal, as far as it has been followed.
struct Following<'a> {
    file: &'a str,
    cell: &'a Cell,
    attempt: u32,
    models: Identities,
    retrace: Retrace,
    episode: Episode,
}

impl Context<'_> {
    pub(super) fn check(&self, cell: &Cell, claim: &Claim, tally: &mut Tally) -> Result<Attempt> {
        let file = &layout::episode(cell.id, claim.attempt);
        let status = claim.end.map(|(status, _)| status);
        let mut attempt =
            Attempt { number: claim.attempt, status, episode: Episode::default(), sealed: Position::START };
        let Some(mut reader) = self.evidence.journal(file)? else {
            if claim.head.is_some() {
                let why = format!("event {} of run.jsonl records this attempt at {}", claim.seq, cell.label());
                tally.stop(journals::missing(Code::MissingEpisode, file, &why));
            }
            return Ok(attempt);
        };
        tally.episodes += 1;
        let known = Known::of(cell, self.targets, self.preflight.map_or(&Identities::new(), |found| &found.models));
        let (models, retrace) = (known.models.clone(), Retrace::new(cell.clone(), known));
        let mut following =
            Following { file, cell, attempt: claim.attempt, models, retrace, episode: Episode::default() };
        let (mut stopped, mut claimed_line) = (None, None);
        while let Some((line, hash)) = self.evidence.reading(file, reader.next())? {
            if claim.head.is_some_and(|(lines, _)| lines == line.seq + 1) {
                claimed_line = Some(hash);
            }
            tally.events += u64::from(!line.is_seal());
            if !line.is_seal() && stopped.is_none() {
                stopped = self.follow(&mut following, &line, tally)?.err();
            }
        }
        let end = self.evidence.reading(file, reader.finish())?;
        attempt.sealed = end.sealed;
        match end.damage {
            Some(damage) if damage.torn && claim.end.is_none() => {
                tally.findings.push(journals::torn_finding(file, end.sealed.lines))
            }
            Some(damage) => {
                // Whatever the machine made of changed bytes would only mislead.
                tally.stop(journals::damage_finding(self.evidence, file, damage)?);
                return Ok(attempt);
            }
            None => {}
        }
        let mut findings: Vec<_> =
            stopped.into_iter().chain(check_head(file, claim, claimed_line, end.sealed)).collect();
        if findings.is_empty() {
            findings.extend(following.check_end(claim, end.sealed.lines));
        }
        findings.into_iter().for_each(|finding| tally.stop(finding));
        let machine = following.retrace.machine();
        attempt.episode = following.episode;
        attempt.episode.totals = machine.totals();
        Ok(attempt)
    }

    fn follow(&self, following: &mut Following, line: &Line, tally: &mut Tally) -> Result<Result<(), Finding>> {
        let mut event = match journals::decode(following.file, line, Event::decode) {
            Ok(event) => event,
            Err(finding) => return Ok(Err(finding)),
        };
        if line.seq == 0 {
            return Ok(self.check_start(following, &event));
        }
        for payload in event.payloads_mut() {
            tally.blobs.extend(payload.blob().map(|named| named.blob));
            if let Err((digest, flaw)) = self.evidence.fill(payload)? {
                return Ok(Err(journals::blob_finding(digest, &flaw)));
            }
        }
        if let Event::EnvironmentReady(ready) = &event {
            let first = |name| self.preflight.and_then(|found| found.servers.get(name).copied());
            if let Some((name, list)) =
                ready.servers.iter().find(|(name, list)| first(*name) != Some(Digest::of(list.bytes())))
            {
                let message = format!("the tools of the MCP server `{name}` are not those that the preflight found");
                let finding = Finding::new(Code::Drift, following.file, Some(line.seq), message);
                let expected = first(name).map_or("none".into(), |hash| hash.to_string());
                return Ok(Err(finding.comparing(expected, Digest::of(list.bytes()))));
            }
        }
        let stepped = following.retrace.step(&event);
        Ok(stepped
            .map(|()| following.episode.count(&event))
            .map_err(|mismatch| explain(following.file, line.seq, &mismatch, &event)))
    }

    fn check_start(&self, following: &Following, event: &Event) -> Result<(), Finding> {
        let finding = |code, message: String| Finding::new(code, following.file, Some(0), message);
        if let Event::EpisodeStarted(EpisodeStarted { rules, .. }) = *event
            && rules != RULES
        {
            return Err(finding(Code::UnknownRules, "this rules version is unknown".into())
                .comparing(RULES, rules)
                .hint(journals::UPGRADE));
        }
        let RunCreated { key, run, plan, origin, .. } = *self.created;
        let (attempt, cell, models) = (following.attempt, following.cell.clone(), following.models.clone());
        let expected =
            EpisodeStarted { format: FORMAT, key, run, plan, attempt, origin, rules: RULES, cell, models }.into();
        if *event == expected {
            return Ok(());
        }
        let (field, expected, found) = difference(&expected, event);
        Err(finding(Code::WrongEpisode, format!("the journal doesn't belong here: its `{field}` differs"))
            .comparing(expected, found))
    }
}

/// `claimed_line` is the hash of the line that `run.jsonl` names as the journal's head.
fn check_head(file: &str, claim: &Claim, claimed_line: Option<Digest>, sealed: Position) -> Option<Finding> {
    let (lines, head) = claim.head?;
    let finding = |seq, what| {
        Finding::new(
            Code::ChangedJournal,
            file,
            Some(seq),
            format!("the journal {what} than event {} of run.jsonl records", claim.seq),
        )
    };
    match claimed_line {
        None => Some(finding(sealed.lines, "is shorter").comparing(format!("{lines} lines"), sealed.lines)),
        Some(found) if found != head => Some(finding(lines - 1, "has other lines").comparing(head, found)),
        Some(_) if claim.end.is_some() && sealed.lines > lines => {
            Some(finding(lines, "is longer").comparing(format!("{lines} lines"), sealed.lines))
        }
        Some(_) => None,
    }
}

impl Following<'_> {
    fn check_end(&self, claim: &Claim, lines: u64) -> Option<Finding> {
        let early = |expected: &str| {
            Finding::new(Code::ReplayMismatch, self.file, Some(lines), "the journal ends too early")
                .comparing(format!("`{expected}`"), "the end")
        };
        if let Some(event) = self.retrace.overdue().filter(|_| lines > 0) {
            return Some(early(event.kind()));
        }
        let ((status, usage), machine) = (claim.end?, self.retrace.machine());
        let misreported = |code, what| {
            Finding::new(code, layout::RUN_JOURNAL, Some(claim.seq), format!("the {what} is not that of {}", self.file))
        };
        match machine.effect() {
            Effect::Ended(found) if found != status => {
                Some(misreported(Code::ReplayMismatch, "status".into()).comparing(found, status))
            }
            Effect::Ended(_) if machine.totals().billed() != usage => {
                let (field, expected, found) =
                    first_difference(&json::to_value(&machine.totals().billed()), &json::to_value(&usage))?;
                Some(misreported(Code::LedgerMismatch, format!("usage (`{field}`)")).comparing(expected, found))
            }
            Effect::Ended(_) => None,
            _ => Some(early("episode_ended")),
        }
    }
}

fn explain(file: &str, seq: u64, mismatch: &Mismatch, recorded: &Event) -> Finding {
    let finding = |code, message: String| Finding::new(code, file, Some(seq), message);
    let expected = match mismatch {
        Mismatch::Event(expected) => &**expected,
        Mismatch::Input(expected) => {
            return finding(Code::ReplayMismatch, "this event can't come here".into())
                .comparing(expected, format!("`{}`", recorded.kind()));
        }
    };
    let (field, wanted, found) = difference(expected, recorded);
    let ledger_fields = ["reserved", "phase", "settlement", "usage", "totals", "charged", "elapsed_ms", "session"];
    let decides = |event: &Event| matches!(event, Event::ToolDenied(_) | Event::ReportStarted(_));
    let (code, source) = if matches!(expected, Event::Scored(_)) {
        (Code::ScoreMismatch, "the scorer gives for the stored answer")
    } else if decides(expected)
        || decides(recorded)
        || ledger_fields.contains(&field.split('.').next().unwrap_or_default())
    {
        (Code::LedgerMismatch, "the ledger gives")
    } else {
        (Code::ReplayMismatch, "the recorded inputs lead to")
    };
    let subject = if field == "kind" { "the event".into() } else { format!("`{field}` of `{}`", recorded.kind()) };
    finding(code, format!("{subject} is not what {source}")).comparing(wanted, found)
}

/// The first field in which two unequal events differ, with both its values.
fn difference(expected: &Event, found: &Event) -> (String, String, String) {
    if expected.kind() != found.kind() {
        return ("kind".into(), format!("`{}`", expected.kind()), format!("`{}`", found.kind()));
    }
    let differing = first_difference(&json::to_value(expected)["data"], &json::to_value(found)["data"]);
    differing.unwrap_or_else(|| ("data".into(), "one spelling".into(), "another".into()))
}

fn first_difference(expected: &Value, found: &Value) -> Option<(String, String, String)> {
    let inside = |key: &dyn std::fmt::Display, a: Option<&Value>, b: Option<&Value>| {
        let (path, a, b) = first_difference(a.unwrap_or(&Value::Null), b.unwrap_or(&Value::Null))?;
        Some((if path.is_empty() { key.to_string() } else { format!("{key}.{path}") }, a, b))
    };
    match (expected, found) {
        _ if expected == found => None,
        (Value::Object(a), Value::Object(b)) => {
            a.keys().chain(b.keys()).find_map(|key| inside(key, a.get(key), b.get(key)))
        }
        (Value::Array(a), Value::Array(b)) => (0..a.len().max(b.len())).find_map(|n| inside(&n, a.get(n), b.get(n))),
        (Value::String(a), Value::String(b)) => {
            // Long texts are shown from just before they part.
            let shared = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
            let from = |text: &str| match shared.checked_sub(60) {
                Some(skip @ 1..) => format!("…{}", text.chars().skip(skip).collect::<String>()),
                _ => text.to_owned(),
            };
            Some((String::new(), from(a), from(b)))
        }
        _ => Some((String::new(), expected.to_string(), found.to_string())),
    }
}
