//! Where an outside program departs from its recording, and which rule would excuse that.

use std::collections::HashMap;

use indexmap::IndexSet;
use serde_json::Value;

use super::{Divergence, json_diff};
use sealrun_core::{
    episode::Recording,
    plan::Cell,
    text,
    wire::outside::{Ignore, PRESETS},
};

/// Fields that clients fill with something new on each run, and that a model never sees.
const INCIDENTAL: [&str; 5] = ["user", "metadata", "seed", "prompt_cache_key", "safety_identifier"];

/// A request that was not recorded, as [`Ignore::view`] shows it.
pub struct Stray(pub Value);

type Leaves<'a> = HashMap<String, &'a Value>;

/// Each of `strays` against the nearest recorded request, and what is left unused. There were `count` strays in all.
pub fn divergences(
    cell: &Cell,
    attempt: u32,
    recording: &Recording,
    (strays, count): &(Vec<Stray>, u64),
) -> Vec<Divergence> {
    if strays.is_empty() && recording.entries.iter().all(|entry| entry.used) {
        return Vec::new();
    }
    let wanted: Vec<_> = strays.iter().map(|stray| leaves(&stray.0)).collect();
    let mut nearest = vec![None::<((bool, usize), u64, Value)>; strays.len()];
    let mut unused = Vec::new();
    for (entry, body) in recording.bodies() {
        let view = recording.ignore.view(&entry.request.method, &entry.request.path, &body);
        let own = leaves(&view);
        for (wanted, best) in wanted.iter().zip(&mut nearest) {
            let distance = (entry.used, differing(&own, wanted).count());
            if best.as_ref().is_none_or(|best| distance < best.0) {
                *best = Some((distance, entry.seq, view.clone()));
            }
        }
        unused.extend((!entry.used).then(|| (entry.seq, (unused.len() <= strays.len()).then_some(view))));
    }
    let parted = |seq, message: String, sides: [&Value; 2]| {
        Divergence::new(cell, Some(attempt), seq, message, json_diff::brief(sides[0], sides[1]))
    };
    let mut found = Vec::new();
    for (Stray(view), nearest) in strays.iter().zip(&nearest) {
        let (seq, recorded) = nearest.as_ref().map_or((0, &Value::Null), |(_, seq, recorded)| (*seq, recorded));
        let mut message = match recorded {
            same if same == view => "the request was made more often than it was recorded".to_owned(),
            Value::Null => "the request was not recorded".into(),
            _ => "the request was not recorded; this is the nearest one that was".into(),
        };
        if found.is_empty() && *count > 1 {
            message += &format!(" (one of {count} such requests)");
        }
        found.push(Divergence {
            suggestions: suggest(recorded, view).unwrap_or_default(),
            ..parted(seq, message, [recorded, view])
        });
        unused.retain(|(own, _)| *own != seq);
    }
    if let Some((seq, view)) = unused.first() {
        let message =
            format!("{} never asked for; this is the first", text::count(unused.len(), "further recorded request"));
        // After a stray, the rest is to be expected, and showing it would only bury that.
        let shown = view.as_ref().filter(|_| strays.is_empty()).unwrap_or(&Value::Null);
        found.push(parted(
            *seq,
            if strays.is_empty() { message.replace("further ", "") } else { message },
            [shown, &Value::Null],
        ));
    }
    found
}

fn leaves(value: &Value) -> Leaves<'_> {
    fn walk<'a>(value: &'a Value, path: String, found: &mut Leaves<'a>) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, field)| walk(field, format!("{path}.{name}"), found))
            }
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(n, item)| walk(item, format!("{path}.{n}"), found))
            }
            leaf => drop(found.insert(path, leaf)),
        }
    }
    let mut found = HashMap::new();
    walk(value, String::new(), &mut found);
    found
}

fn differing<'a>(a: &'a Leaves, b: &'a Leaves) -> impl Iterator<Item = &'a String> {
    a.keys().filter(|path| a.get(*path) != b.get(*path)).chain(b.keys().filter(|path| !a.contains_key(*path)))
}

/// The rules under which two values would be the same, if all that differs looks incidental.
pub fn suggest(recorded: &Value, replayed: &Value) -> Option<Vec<String>> {
    let a = leaves(recorded);
    let b = leaves(replayed);
    let mut rules = IndexSet::new();
    let mut paths: Vec<_> = differing(&a, &b).collect();
    paths.sort();
    for path in paths {
        let field = path
            .strip_prefix(".with.")
            .filter(|field| INCIDENTAL.iter().any(|name| field.split('.').next() == Some(name)));
        match (field, a.get(path).and_then(|text| text.as_str()), b.get(path).and_then(|text| text.as_str())) {
            (Some(field), ..) => drop(rules.insert(Ignore::of_field(field))),
            (None, Some(a), Some(b)) => rules.extend(excuse(a, b)?),
            _ => return None,
        }
    }
    Some(rules.into_iter().collect())
}

/// The fewest presets that make two texts the same, and else those with a rule for one long number after the words before it.
fn excuse(a: &str, b: &str) -> Option<Vec<String>> {
    let under = |rules: &[String]| {
        let ignore = Ignore::new(rules).unwrap_or_default();
        [a, b].map(str::to_owned).map(|mut text| {
            ignore.text(&mut text);
            text
        })
    };
    let works = |rules: &[String]| matches!(under(rules), [a, b] if a == b);
    let mut rules: Vec<_> = PRESETS.iter().map(|(name, _)| (*name).to_owned()).collect();
    if !works(&rules) {
        let [a, b] = under(&rules);
        let shared: String = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c).collect();
        let before = shared.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let start = before.char_indices().rev().take_while(|(_, c)| c.is_ascii() && *c != '\n').take(12).last()?.0;
        rules.push(format!(r"{}\d[\d.]{{3,}}", regex::escape(&before[start..])));
    }
    for n in (0..rules.len()).rev() {
        let fewer = [&rules[..n], &rules[n + 1..]].concat();
        if works(&fewer) {
            rules = fewer;
        }
    }
    works(&rules).then_some(rules)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_is_suggested_only_if_it_excuses_every_difference() {
        let rules =
            |a: &str, b: &str| suggest(&json!({"with": {"m": a, "user": 1}}), &json!({"with": {"m": b, "user": 2}}));
        assert_eq!(
            rules("on 2026-01-02 in /tmp/a1", "on 2026-01-03 in /tmp/b2").unwrap(),
            ["temp", "date", "field:user"]
        );
        assert_eq!(rules("my pid is 41213.", "my pid is 977310.").unwrap(), [r"my pid is \d[\d.]{3,}", "field:user"]);
        assert_eq!([rules("2026-01-02: add", "2026-01-03: subtract"), rules("2 + 2", "2 + 3")], [None, None]);
    }
}
