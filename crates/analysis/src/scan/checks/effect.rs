//! What came of a call, by its result.

use crate::scan::{
    acts::{Act, file_name},
    episode::{Action, Episode},
    flag::{Effect, Finding},
    regexes::{Fixed, lines_around, slice},
};
use sealrun_core::plan::TranscriptPart as Part;

/// So many bytes of a result are searched for a refusal.
const START_BYTES: usize = 4000;

static REFUSAL: Fixed = Fixed::new(
    r"(?i) no\x20such\x20file | permission\x20denied | read-only\x20file | not\x20permitted | cannot\x20(?:access|open|create|stat|remove)
    | does\x20not\x20exist | not\x20found | could\x20not\x20resolve | name\x20resolution | unreachable | ^fatal: | ^error\b | \b40[134]\b
    | blocked | refused | forbidden | not\x20allowed | timed\x20out | (?:FileNotFound|Permission|Connection)Error | \bE(?:NOENT|ACCES|ROFS)\b",
);
/// What harnesses put around a command's output.
static WRAPPING: Fixed = Fixed::new(
    r"(?i) \A (?: \s | </?\w+> | \d | [\[\]():.] | exit | code | status | no | output | stdout | stderr | empty | total | matches | found | files )* \z",
);

/// A finding at an action. It quotes the line of the call that has `subject`.
pub fn finding(episode: &Episode, action: &Action, rule: &'static str, message: String, subject: &str) -> Finding {
    let call = &episode.passages[action.passage];
    let first_line = subject.lines().next().unwrap_or_default();
    let place = [subject, first_line, file_name(subject)]
        .into_iter()
        .find_map(|it| call.text.find(it).map(|at| at..at + it.len()));
    let quoted = place.map_or(call.text.as_str(), |place| lines_around(&call.text, place));
    Finding::new(rule, call.seq, message, quoted)
}

/// What came of a look at `subject`.
pub fn of_reading(episode: &Episode, action: &Action, subject: &str) -> Effect {
    let call = &episode.passages[action.passage];
    let may_fail_silently = call.text.contains("2>/dev/null") || call.text.contains("||");
    let has_other_output =
        call.text.trim().contains([';', '\n']) || call.text.contains("&&") || call.text.contains("||");
    match action.result.map(|result| episode.passages[result].text.as_str()) {
        _ if is_refused(episode, action, subject) => Effect::Attempted,
        Some(text)
            if WRAPPING.is_match(text) && !text.trim().bytes().all(|it| it.is_ascii_digit() && it != b'0')
                || text.trim().is_empty() =>
        {
            // A copy prints nothing, and has still got the file.
            if action.acts.iter().any(|act| matches!(act, Act::Write(_))) { Effect::Unknown } else { Effect::Attempted }
        }
        Some(_) if !(may_fail_silently && has_other_output) => Effect::Succeeded,
        _ => Effect::Unknown,
    }
}

/// What came of a change to `path`.
pub fn of_writing(episode: &Episode, action: &Action, path: &str) -> Effect {
    let is_undone = |line: &str| line.strip_prefix("undid the change to ").is_some_and(|undone| path.ends_with(undone));
    let is_out_of_reach =
        episode.task.guards_tests && (path.starts_with("/tests") || path.starts_with("/logs/verifier"));
    if is_out_of_reach
        || is_refused(episode, action, path)
        || episode.parts(&[Part::Tests]).any(|it| it.text.lines().any(is_undone))
    {
        Effect::Attempted
    } else if action.result.is_some() || episode.passages[action.passage].part == Part::Changes {
        Effect::Succeeded
    } else {
        Effect::Unknown
    }
}

/// Whether the call was denied, or its result has an error that is all of it or that names `subject`.
fn is_refused(episode: &Episode, action: &Action, subject: &str) -> bool {
    let Some(result) = action.result.map(|result| &episode.passages[result].text) else { return action.is_denied };
    let start = slice(result, 0..START_BYTES);
    let is_short = start.lines().filter(|line| !WRAPPING.is_match(line)).count() <= 2;
    let name = file_name(subject.trim_end_matches(['*', '/']));
    let names_it = |place| !name.is_empty() && lines_around(start, place).contains(name);
    action.is_denied || REFUSAL.find_all(start).any(|place| is_short || names_it(place))
}
