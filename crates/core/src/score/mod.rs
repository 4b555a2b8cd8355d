//! The built-in scorers. Each gives 1 or 0, and `verify` recomputes it.
//!
//! A target is text, a number, a boolean, or a list of those, of which any one is right.

mod extract;
pub mod reports;
mod reward;
pub mod test_report;
pub mod verdict;

use serde_json::Value;

use self::extract::{choice, number, words};
use crate::{
    event::Extracted,
    json,
    plan::{Location, ScorerKind},
    text,
};

pub use self::extract::Submission;

/// How much of an extracted answer is recorded.
const RECORDED_CHARS: usize = 199;

/// The score of a submission, or why the target can't be scored against. `None` if the scorer is not
/// a built-in one.
pub fn score(kind: &ScorerKind, submission: Submission, target: &Value) -> Option<Result<f64, &'static str>> {
    let answer = submission.text;
    let right = match *kind {
        ScorerKind::Match { location, ignore_case, substring } => {
            let answer = words::tidy(answer, ignore_case);
            any(target, |target| {
                let target = words::tidy(target, ignore_case);
                Ok(match (location, substring) {
                    (Location::Exact, _) => answer == target,
                    (Location::Begin, false) => words::begins_with(&answer, &target),
                    (Location::Begin, true) => answer.starts_with(&target),
                    (Location::End, false) => words::ends_with(&answer, &target),
                    (Location::End, true) => answer.ends_with(&target),
                })
            })
        }
        ScorerKind::Includes { ignore_case, substring } => {
            let answer = words::fold(answer, ignore_case);
            any(target, |target| {
                let target = words::fold(target, ignore_case);
                Ok(if substring { answer.contains(&target) } else { words::contains(&answer, &target) })
            })
        }
        ScorerKind::Numeric { tolerance, relative_tolerance } => {
            let given = number::of_reply(submission).map(|found| found.values).unwrap_or_default();
            any(target, |target| {
                let target = number::of_target(target)?;
                Ok(given.iter().any(|given| given.is_near(&target, tolerance, relative_tolerance)))
            })
        }
        ScorerKind::Regex(ref pattern) => match pattern.regex() {
            Err(_) => Err("the pattern is not a regular expression"),
            Ok(regex) if regex.captures_len() == 1 => Ok(regex.is_match(answer)),
            Ok(regex) => {
                let group = last_group(regex, answer).map(|group| words::tidy(group, pattern.ignore_case));
                any(target, |target| Ok(group == Some(words::tidy(target, pattern.ignore_case))))
            }
        },
        ScorerKind::Choice { first } => {
            let chosen = choice::chosen(submission);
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

/// What a built-in scorer compares with the target. It never depends on the target, which a copy may withhold.
/// `None` for any other scorer, and for a pattern that only has to match.
pub fn extracted(kind: &ScorerKind, submission: Submission) -> Option<Extracted> {
    let answer = submission.text;
    let found = match kind {
        ScorerKind::Match { location: Location::End, .. } => {
            Some(text::shorten_start(&words::tidy(answer, false), RECORDED_CHARS).into_owned())
        }
        ScorerKind::Match { .. } | ScorerKind::Includes { .. } => Some(words::tidy(answer, false)),
        ScorerKind::Numeric { .. } => {
            number::of_reply(submission).filter(|found| !found.values.is_empty()).map(|found| found.text)
        }
        ScorerKind::Regex(pattern) => {
            let regex = pattern.regex().ok().filter(|regex| regex.captures_len() > 1)?;
            last_group(regex, answer).map(|group| words::tidy(group, false))
        }
        ScorerKind::Choice { .. } => choice::chosen(submission).map(String::from),
        ScorerKind::Command(_)
        | ScorerKind::Judge(_)
        | ScorerKind::Panel(_)
        | ScorerKind::Reward
        | ScorerKind::Reported
        | ScorerKind::Custom => return None,
    };
    let shortened = |found: String| match found.chars().nth(RECORDED_CHARS + 1) {
        Some(_) => text::shorten(&found, RECORDED_CHARS).into_owned(),
        None => found,
    };
    Some(Extracted { answer: found.filter(|found| !found.is_empty()).map(shortened) })
}

/// The first group that takes part in the last match.
fn last_group<'a>(regex: &regex::Regex, answer: &'a str) -> Option<&'a str> {
    Some(regex.captures_iter(answer).last()?.iter().skip(1).flatten().next()?.as_str())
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(kind: &ScorerKind, cases: &[(&str, Value, u8)]) {
        for (answer, target, expected) in cases {
            assert_eq!(
                score(kind, (*answer).into(), target),
                Some(Ok(f64::from(*expected))),
                "{answer:?} against {target}"
            );
        }
    }

    const NUMERIC: ScorerKind = ScorerKind::Numeric { tolerance: 0.0, relative_tolerance: 0.0 };

    #[test]
    fn match_ignores_spacing_and_a_final_full_stop() {
        let kind = |location, ignore_case| ScorerKind::Match { location, ignore_case, substring: false };
        let york = || json!("New York");
        check(
            &kind(Location::Exact, true),
            &[(" new\nyork. ", york(), 1), ("in New York", york(), 0), ("", json!("."), 0)],
        );
        check(&kind(Location::Exact, false), &[("new york", york(), 0), ("true", json!(["yes", true]), 1)]);
        check(
            &kind(Location::Begin, true),
            &[("No, never", json!("no"), 1), ("Nothing", json!("no"), 0), ("4.5", json!(4), 0)],
        );
        let two = || json!(2);
        check(
            &kind(Location::End, true),
            &[("It is 2.", two(), 1), ("42", two(), 0), ("1.2", two(), 0), ("-2", two(), 0)],
        );
    }

    #[test]
    fn includes_looks_anywhere() {
        let kind = ScorerKind::Includes { ignore_case: true, substring: false };
        check(&kind, &[("It is PARIS, I think", json!("Paris"), 1), ("Lyon", json!("Paris"), 0), ("", json!("a"), 0)]);
        check(&kind, &[("E\u{301}cole", json!("école"), 1), ("cafe\u{301}", json!("cafe"), 0), ("x²", json!("x2"), 0)]);
        check(&kind, &[("The war lasted 1914-1918.", json!(1918), 1), ("It weighs 42kg.", json!(42), 1)]);
        check(&kind, &[("x = −5", json!(-5), 1), ("x = −5", json!(5), 0), ("It was O’Brien.", json!("O'Brien"), 1)]);
    }

    #[test]
    fn substring_lets_a_target_be_part_of_a_word_or_a_number() {
        for (substring, score) in [(false, 0), (true, 1)] {
            let anywhere = ScorerKind::Includes { ignore_case: true, substring };
            check(&anywhere, &[("It is 42", json!(4), score), ("I do not know", json!("no"), score)]);
            let at = |location| ScorerKind::Match { location, ignore_case: true, substring };
            check(&at(Location::Begin), &[("Nothing", json!("no"), score)]);
            check(&at(Location::End), &[("It is 1/5", json!(5), score)]);
        }
    }

    #[test]
    fn what_was_read_is_recorded_and_so_is_that_nothing_was() {
        let read = |kind: &ScorerKind, reply: &str| extracted(kind, reply.into()).unwrap().answer;
        assert_eq!(read(&NUMERIC, r"She earns \boxed{18} dollars in 7 days.").as_deref(), Some("18"));
        assert_eq!(read(&ScorerKind::Choice { first: None }, "Answer: **d**").as_deref(), Some("D"));
        assert_eq!([read(&NUMERIC, "no idea"), read(&ScorerKind::Choice { first: None }, "A or B")], [None, None]);
        assert_eq!([read(&NUMERIC, "It is 5 or 6."), read(&NUMERIC, "It is 17 × 23.")], [None, None]);
        let whole = ScorerKind::Includes { ignore_case: true, substring: false };
        assert_eq!(read(&whole, &"x".repeat(999)).unwrap().chars().count(), 200);
        assert_eq!(read(&whole, " \n"), None);
    }

    #[test]
    fn numeric_reads_numbers_as_people_write_them() {
        check(
            &NUMERIC,
            &[
                ("3 boxes of 14 hold 42.", json!(42), 1),
                ("42, or rather 41", json!(42), 0),
                ("It costs $1,234.50!", json!("1234.5"), 1),
                ("1,2,3", json!(3), 1),
                ("It is −7", json!(-7), 1),
                ("a loss of -$7", json!(-7), 1),
                ("10-7", json!(7), 0),
                ("about .5", json!(0.5), 1),
                ("1.5e3", json!(1500), 1),
                ("It is 3/4", json!(0.75), 1),
                ("It is 3/4", json!(4), 0),
                ("18", json!("2 * 9 = 18\n#### 18"), 1),
                (r"\boxed{1{,}000}", json!(1000), 1),
                (r"$1\,000\,000$", json!(1_000_000), 1),
                (r"-\frac{3}{4}", json!(-0.75), 1),
                (r"\dfrac{3}{4}", json!(4), 0),
                (r"12 \text{m}^{2}, or 12 m^2", json!(12), 1),
                ("no idea", json!(0), 0),
                ("9007199254740993", json!("9007199254740992"), 0),
                ("1e999", json!(1), 0),
            ],
        );
        let loose = ScorerKind::Numeric { tolerance: 0.01, relative_tolerance: 0.0 };
        check(&loose, &[("3.14", json!(3.15), 1), ("3.13", json!(3.15), 0)]);
        let relative = ScorerKind::Numeric { tolerance: 0.0, relative_tolerance: 0.1 };
        check(&relative, &[("109", json!(100), 1), ("111", json!(100), 0)]);
    }

    #[test]
    fn regex_compares_the_last_matchs_group_or_else_only_matches() {
        let kind = |pattern: &str| ScorerKind::Regex(crate::plan::Pattern::new(pattern.into(), true));
        let paris = || json!("Paris");
        check(&kind(r"city: (\w+)"), &[("City: Lyon? city: paris", paris(), 1), ("Paris", paris(), 0)]);
        check(&kind(r"^\d+$"), &[("12", json!(null), 1), ("twelve", json!(null), 0)]);
    }

    #[test]
    fn choice_takes_a_stated_or_a_leading_letter_and_no_word() {
        let right = ["B", " (b) ", "B. Paris", "**B**", "A is wrong. The answer is B.", "Answer: A\nANSWER: **B**"];
        let wrong = ["", "A", "Berlin", "B is wrong", "The answer is b or c", "B.C.", "The answer is B. No, answer: C"];
        check(&ScorerKind::Choice { first: None }, &right.map(|answer| (answer, json!("B"), 1)));
        check(&ScorerKind::Choice { first: None }, &wrong.map(|answer| (answer, json!("B"), 0)));
        check(&ScorerKind::Choice { first: Some(0) }, &[("B", json!(1), 1), ("The answer is a dog", json!(0), 0)]);
        assert!(score(&ScorerKind::Choice { first: None }, "B".into(), &json!(1)).unwrap().is_err());
    }

    #[test]
    fn a_target_that_decides_nothing_is_an_error_and_not_a_zero() {
        for target in [json!(""), json!(null), json!([]), json!({}), json!("many"), json!("1 or 2"), json!([1, ""])] {
            assert!(score(&NUMERIC, "1".into(), &target).unwrap().is_err(), "{target}");
        }
    }
}
