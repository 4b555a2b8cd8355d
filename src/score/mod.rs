//! The built-in scorers. Each gives 1 or 0, and `verify` recomputes it.
//!
//! A target is text, a number, a boolean, or a list of those, of which any one is right.

mod choice;
mod number;
pub mod reports;
pub(crate) mod verdict;

use serde_json::Value;

use crate::{
    json,
    plan::{Location, ScorerKind},
};

/// The score of `answer`, or why the target can't be scored against. `None` if the scorer is not
/// a built-in one.
pub fn score(kind: &ScorerKind, answer: &str, target: &Value) -> Option<Result<f64, &'static str>> {
    let right = match *kind {
        ScorerKind::Match { location, ignore_case } => {
            let answer = tidy(answer, ignore_case);
            any(target, |target| Ok(matches(location, &answer, &tidy(target, ignore_case))))
        }
        ScorerKind::Includes { ignore_case } => {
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
        ScorerKind::Command(_) | ScorerKind::Judge(_) | ScorerKind::Reported | ScorerKind::Custom => return None,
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
    icu_normalizer::ComposingNormalizer::new_nfc().normalize(&text).into_owned()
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(kind: &ScorerKind, cases: &[(&str, Value, u8)]) {
        for (answer, target, expected) in cases {
            assert_eq!(score(kind, answer, target), Some(Ok(f64::from(*expected))), "{answer:?} against {target}");
        }
    }

    const NUMERIC: ScorerKind = ScorerKind::Numeric { tolerance: 0.0, relative_tolerance: 0.0 };

    #[test]
    fn match_ignores_spacing_and_a_final_full_stop() {
        let kind = |location, ignore_case| ScorerKind::Match { location, ignore_case };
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
        let kind = ScorerKind::Includes { ignore_case: true };
        check(&kind, &[("It is PARIS, I think", json!("Paris"), 1), ("Lyon", json!("Paris"), 0), ("", json!("a"), 0)]);
        check(&kind, &[("E\u{301}cole", json!("école"), 1), ("cafe\u{301}", json!("cafe"), 0), ("x²", json!("x2"), 0)]);
    }

    #[test]
    fn numeric_takes_the_last_number() {
        check(
            &NUMERIC,
            &[
                ("3 boxes of 14 hold 42.", json!(42), 1),
                ("42, or rather 41", json!(42), 0),
                ("It costs $1,234.50!", json!("1234.5"), 1),
                ("1,2,3", json!(3), 1),
                ("It is −7", json!(-7), 1),
                ("a loss of -$7", json!(-7), 1),
                ("10-7", json!(7), 1),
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
        assert!(score(&ScorerKind::Choice { first: None }, "B", &json!(1)).unwrap().is_err());
    }

    #[test]
    fn a_target_that_decides_nothing_is_an_error_and_not_a_zero() {
        for target in [json!(""), json!(null), json!([]), json!({}), json!("many"), json!("1 or 2"), json!([1, ""])] {
            assert!(score(&NUMERIC, "1", &target).unwrap().is_err(), "{target}");
        }
    }
}
