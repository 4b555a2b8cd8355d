//! When two requests are the same one: if they say the same, whatever their spelling and whatever is to be ignored.

use indexmap::IndexSet;
use regex::Regex;
use serde_json::{Value, json};

use super::Bodies;
use crate::{event::Event, journal::Digest, json};

/// Rules with a name, for text that often varies between two runs of one program.
pub const PRESETS: [(&str, &str); 5] = [
    ("uuid", r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    ("temp", r#"(/private)?(/var)?/(tmp|folders/[^/\s]+/[^/\s]+/T)/[^/\s"'\\]+"#),
    ("date", r"\d{4}-\d\d-\d\d"),
    ("time", r"\d\d?:\d\d:\d\d([.,]\d+)?"),
    ("hex", r"(?i)\b(0x[0-9a-f]{6,}|[0-9a-f]{12,})\b"),
];
/// A program that makes some parts of its requests anew in every run.
struct KnownProgram {
    /// The JSON pointer of a text that its requests have, and a part of that text.
    mark: (&'static str, &'static str),
    rules: &'static [&'static str],
}

const CODEX: KnownProgram = KnownProgram {
    mark: ("/client_metadata/x-codex-installation-id", ""),
    rules: &[
        "uuid",
        "date",
        "field:client_metadata",
        "field:**.internal_chat_message_metadata_passthrough",
        r"Wall time:? [0-9.]+",
        r"Chunk ID: \w+",
    ],
};

const CLAUDE_CODE: KnownProgram =
    KnownProgram { mark: ("/metadata/user_id", r#""session_id""#), rules: &["date", "field:metadata.user_id"] };
const FIELD: &str = "field:";
/// The start of a path that stands for any place.
const ANYWHERE: &str = "**.";
const MAX_RULES: usize = 100;

/// What requests may differ in.
#[derive(Debug, Clone, Default)]
pub struct Ignore {
    patterns: Vec<Regex>,
    fields: Vec<Vec<String>>,
    /// Names of fields at any depth.
    names: Vec<String>,
}

impl Ignore {
    /// Each rule is a preset's name, `field:` and a dotted path, or a regular expression.
    pub fn new(rules: &[String]) -> Result<Self, String> {
        let mut ignore = Self::default();
        if rules.len() > MAX_RULES {
            return Err("there are more than 100 rules".into());
        }
        for rule in rules {
            if let Some(path) = rule.strip_prefix(FIELD) {
                match path.strip_prefix(ANYWHERE) {
                    Some(name) => ignore.names.push(name.to_owned()),
                    None => ignore.fields.push(path.split('.').map(str::to_owned).collect()),
                }
                continue;
            }
            let pattern = PRESETS.iter().find(|(name, _)| name == rule).map_or(&**rule, |(_, pattern)| pattern);
            let wrong = |error: regex::Error| {
                format!(
                    "`{rule}` is not a regular expression ({})",
                    error.to_string().lines().last().unwrap_or_default()
                )
            };
            ignore.patterns.push(Regex::new(pattern).map_err(wrong)?);
        }
        Ok(ignore)
    }

    /// The `given` rules, and those for each known program that made a request among `events`. Its requests tell it,
    /// since a script may have started it.
    pub fn rules_for(events: &[(u64, Event)], given: &[String]) -> Vec<String> {
        let mut rules: IndexSet<String> = given.iter().cloned().collect();
        let mut bodies = Bodies::default();
        for (call, request) in events.iter().filter_map(|(_, event)| event.asked()) {
            let body = json::parse(&bodies.follow(call, &request.body)).unwrap_or_default();
            for KnownProgram { mark: (pointer, part), rules: own } in [CODEX, CLAUDE_CODE] {
                if body.pointer(pointer).and_then(Value::as_str).is_some_and(|text| text.contains(part)) {
                    rules.extend(own.iter().map(|&rule| rule.to_owned()));
                }
            }
        }
        rules.into_iter().collect()
    }

    /// The rule for the field at this path.
    pub fn of_field(path: &str) -> String {
        format!("{FIELD}{path}")
    }

    /// A request with its keys in order, and without what is ignored.
    pub fn view(&self, method: &str, path: &str, body: &[u8]) -> Value {
        let mut body = json::parse(body).unwrap_or_else(|_| opaque(body));
        for (last, outer) in self.fields.iter().filter_map(|path| path.split_last()) {
            let holder = outer.iter().try_fold(&mut body, |value, step| match step.parse::<usize>() {
                Ok(index) if value.is_array() => value.get_mut(index),
                _ => value.get_mut(step),
            });
            match (holder, last.parse::<usize>()) {
                (Some(Value::Object(fields)), _) => drop(fields.shift_remove(last)),
                (Some(Value::Array(items)), Ok(index)) if index < items.len() => items[index] = Value::Null,
                _ => {}
            }
        }
        let mut view = json!({"request": format!("{method} {path}"), "with": body});
        self.tidy(&mut view);
        view
    }

    pub fn key(&self, method: &str, path: &str, body: &[u8]) -> Digest {
        Digest::of(&json::to_vec(&self.view(method, path, body)))
    }

    /// Text without what is ignored.
    pub fn text(&self, text: &mut String) {
        for pattern in &self.patterns {
            if let std::borrow::Cow::Owned(changed) = pattern.replace_all(text, "‹ignored›") {
                *text = changed;
            }
        }
    }

    fn tidy(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.text(text),
            Value::Number(number) if number.is_f64() => *value = json::number(number.as_f64().unwrap_or_default()),
            Value::Array(items) => items.iter_mut().for_each(|item| self.tidy(item)),
            Value::Object(fields) => {
                fields.retain(|name, _| !self.names.contains(name));
                fields.sort_keys();
                fields.values_mut().for_each(|field| self.tidy(field));
            }
            _ => {}
        }
    }
}

/// A body that is not JSON. A form's parts are divided by a line that its sender draws at random.
fn opaque(body: &[u8]) -> Value {
    let first = body.split(|&byte| byte == b'\r').next().unwrap_or_default();
    let boundary = Some(first).filter(|line| line.starts_with(b"--") && line.len() <= 72);
    let divider = boundary.and_then(|line| regex::bytes::Regex::new(&regex::escape(str::from_utf8(line).ok()?)).ok());
    let body = divider.map_or(body.into(), |divider| divider.replace_all(body, b"--"));
    match str::from_utf8(&body) {
        Ok(text) => json!([text]),
        Err(_) => json!([body.len(), Digest::of(&body).as_bytes()]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(rules: &[&str], a: &str, b: &str) -> bool {
        let ignore = Ignore::new(&rules.iter().map(|&rule| rule.into()).collect::<Vec<_>>()).unwrap();
        ignore.key("POST", "/v1/x", a.as_bytes()) == ignore.key("POST", "/v1/x", b.as_bytes())
    }

    #[test]
    fn only_spelling_and_what_a_rule_names_may_differ() {
        assert!(same(&[], r#"{"a":1.0,"b":{"c":"\u00e9","d":2}}"#, r#"{ "b": {"d": 2, "c": "é"}, "a": 1 }"#));
        assert!(same(&[], "--x1\r\nfile\r\n--x1--", "--y22\r\nfile\r\n--y22--"));
        assert!(same(&["field:a.0"], r#"{"a":[1,2]}"#, r#"{"a":[3,2]}"#));
        assert!(same(&["field:**.t"], r#"{"a":[{"t":1}]}"#, r#"{"a":[{"t":2}],"t":3}"#));
        assert!(!same(&[], r#"{"a":[1,2]}"#, r#"{"a":[2,1]}"#));
        let [a, b] = [
            r#"{"m":"in /tmp/ab/x on 2026-01-02","u":{"id":1}}"#,
            r#"{"m":"in /tmp/cd/x on 2027-03-04","u":{"id":2}}"#,
        ];
        assert!(same(&["temp", "date", "field:u.id"], a, b));
        assert!(!same(&["temp", "date"], a, b) && !same(&["temp", "field:u.id"], a, b));
    }
}
