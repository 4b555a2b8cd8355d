//! The built-in scorers, and the reading of a judge's verdict.

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::{choice, number};
use crate::{
    json,
    plan::{Judge, Location, ScorerKind, ScorerSpec},
    score::verdict::{Scores, labels},
    text,
};

/// The score of `answer`, or why the target can't be scored against. `None` if the scorer is not
/// a built-in one.
pub fn score(kind: &ScorerKind, answer: &str, target: &Value) -> Option<Result<f64, &'static str>> {
    let right = match *kind {
        ScorerKind::Match { location, ignore_case, .. } => {
            let answer = tidy(answer, ignore_case);
            any(target, |target| Ok(matches(location, &answer, &tidy(target, ignore_case))))
        }
        ScorerKind::Includes { ignore_case, .. } => {
            let answer = fold(answer, ignore_case);
            any(target, |target| Ok(answer.contains(&fold(target, ignore_case))))
        }
        ScorerKind::Numeric { tolerance, relative_tolerance } => {
            let answer = number::last(answer);
            any(target, |target| {
                let target = number::of_target(target)?;
                Ok(answer.as_ref().is_some_and(|answer| answer.is_near(&target, tolerance, relative_tolerance)))
            })
        }
        ScorerKind::Regex(ref pattern) => match pattern.regex() {
            Err(_) => Err("the pattern is not a regular expression"),
            Ok(regex) if regex.captures_len() == 1 => Ok(regex.is_match(answer)),
            Ok(regex) => {
                let group = regex.captures_iter(answer).last().and_then(|found| found.iter().skip(1).flatten().next());
                let group = group.map(|group| tidy(group.as_str(), pattern.ignore_case));
                any(target, |target| Ok(group == Some(tidy(target, pattern.ignore_case))))
            }
        },
        ScorerKind::Choice { first } => {
            let chosen = choice::chosen(answer);
            any(target, |target| Ok(chosen == Some(choice::of_target(target, first)?)))
        }
        ScorerKind::Command(_)
        | ScorerKind::Judge(_)
        | ScorerKind::Panel(_)
        | ScorerKind::Reward
        | ScorerKind::Reported
        | ScorerKind::Custom => return None,
    };
    Some(right.map(|right| f64::from(u8::from(right))))
}

/// Whether any alternative is right. Every one is looked at, so that a bad one is always noticed.
fn any(target: &Value, right: impl Fn(&str) -> Result<bool, &'static str>) -> Result<bool, &'static str> {
    let alternatives = target.as_array().map_or(std::slice::from_ref(target), Vec::as_slice);
    if alternatives.is_empty() {
        return Err("the target is an empty list");
    }
    alternatives.iter().try_fold(false, |found, alternative| match alternative {
        Value::Null => Err("the target is null"),
        Value::Array(_) | Value::Object(_) => Err("the target is not text, a number or a list of them"),
        Value::String(text) if text.trim().is_empty() => Err("the target is empty"),
        other => Ok(right(&json::plain(other))? || found),
    })
}

/// Makes each run of white space one space, drops it at the ends, and composes accents with their letters.
fn fold(text: &str, ignore_case: bool) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let text = if ignore_case { text.to_lowercase() } else { text };
    text.nfc().collect()
}

/// Also drops one final full stop.
fn tidy(text: &str, ignore_case: bool) -> String {
    let mut text = fold(text, ignore_case);
    if text.len() > 1 && text.ends_with('.') {
        text.pop();
    }
    text
}

/// A match at either end must not split a word or a number.
fn matches(location: Location, answer: &str, target: &str) -> bool {
    fn apart(mut beyond: impl Iterator<Item = char>, edge: Option<char>, signs: &[char]) -> bool {
        let numeric = edge.is_some_and(|c| c.is_ascii_digit());
        match beyond.next() {
            Some('.' | ',') if numeric => !beyond.next().is_some_and(|c| c.is_ascii_digit()),
            Some(c) => !(c.is_alphanumeric() || (numeric && signs.contains(&c))),
            None => true,
        }
    }
    match location {
        Location::Exact => answer == target,
        Location::Begin => {
            answer.strip_prefix(target).is_some_and(|rest| apart(rest.chars(), target.chars().last(), &[]))
        }
        Location::End => answer
            .strip_suffix(target)
            .is_some_and(|rest| apart(rest.chars().rev(), target.chars().next(), &number::MINUS)),
    }
}

/// The scores in a judge's reply. For each label only the last line counts, so that a verdict which
/// the judge quotes from the agent's text is not taken for its own.
pub fn of_judge(spec: &ScorerSpec, judge: &Judge, reply: &str) -> Result<Scores, String> {
    let bare = |text: &str| text.trim_matches(|c: char| c.is_whitespace() || "*_`#<>\"'".contains(c)).to_lowercase();
    let read = |(name, label): (&String, &str)| {
        let mut lines = reply.lines().rev().filter_map(|line| line.split_once(':'));
        let (_, value) = lines
            .find(|(before, _)| bare(before) == label.to_lowercase())
            .ok_or_else(|| format!("the judge's reply has no line `{label}: …`"))?;
        let value = bare(value.trim_end().trim_end_matches('.'));
        let score = match judge.range {
            Some([least, greatest]) => value.parse().ok().filter(|number| (least..=greatest).contains(number)),
            None => judge.verdicts.iter().find(|(word, _)| word.to_lowercase() == value).map(|(_, &score)| score),
        };
        Ok((name.clone(), score.ok_or_else(|| format!("the judge's `{label}` is `{}`", text::shorten(&value, 80)))?))
    };
    spec.columns().iter().zip(labels(spec)).map(read).collect()
}
