//! Wording the first difference between what a journal holds and what it should.

use serde_json::Value;

use super::{Finding, FindingCode};
use crate::{episode::Mismatch, event::Event, json};

pub fn explain(file: &str, seq: u64, mismatch: &Mismatch, recorded: &Event) -> Finding {
    let finding = |code, message: String| Finding::new(code, file, Some(seq), message);
    let expected = match mismatch {
        Mismatch::Event(expected) => &**expected,
        Mismatch::Input(expected) => {
            return finding(FindingCode::ReplayMismatch, "this event can't come here".into())
                .comparing(expected, format!("`{}`", recorded.kind()));
        }
    };
    let (field, wanted, found) = difference(expected, recorded);
    let ledger_fields =
        ["reserved", "phase", "settlement", "usage", "totals", "charged", "elapsed_ms", "session", "edits"];
    let decides =
        |event: &Event| matches!(event, Event::ToolDenied(_) | Event::ReportStarted(_) | Event::RequestRefused(_));
    let admits = |event: &Event| {
        matches!(event, Event::ToolAdmitted(_) | Event::GenerationStarted(_) | Event::RequestStarted(_))
    };
    // An event that neither admits nor denies anything breaks no limit, wherever it stands.
    let is_other_decision = [expected, recorded].iter().all(|event| decides(event) || admits(event))
        && (decides(expected) || decides(recorded));
    // These differ because of what was said or done before, which no limit decides.
    let is_said = match (expected, recorded) {
        (Event::GenerationStarted(a), Event::GenerationStarted(b)) => {
            a.request.sha256 != b.request.sha256 && a.reserved.output_tokens == b.reserved.output_tokens
        }
        _ => ["reason", "limit", "edits.seed"].contains(&&*field) || field.starts_with("edits.stream_options"),
    };
    let (code, source) = if matches!(expected, Event::Scored(_)) {
        (FindingCode::ScoreMismatch, "the scorer gives for the stored answer")
    } else if !is_said && (is_other_decision || ledger_fields.contains(&field.split('.').next().unwrap_or_default())) {
        (FindingCode::LedgerMismatch, "the ledger gives")
    } else {
        (FindingCode::ReplayMismatch, "the recorded inputs lead to")
    };
    let subject = if field == "kind" { "the event".into() } else { format!("`{field}` of `{}`", recorded.kind()) };
    finding(code, format!("{subject} is not what {source}")).comparing(wanted, found)
}

/// The first field in which two unequal events differ, with both its values.
pub fn difference(expected: &Event, found: &Event) -> (String, String, String) {
    if expected.kind() != found.kind() {
        return ("kind".into(), format!("`{}`", expected.kind()), format!("`{}`", found.kind()));
    }
    let differing = first_difference(&json::to_value(expected)["data"], &json::to_value(found)["data"]);
    differing.unwrap_or_else(|| ("data".into(), "one spelling".into(), "another".into()))
}

pub fn first_difference(expected: &Value, found: &Value) -> Option<(String, String, String)> {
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
