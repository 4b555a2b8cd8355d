//! A diff of two JSON values that people can read: one field a line, and text as it is.

use std::time::Duration;

use serde_json::Value;

use super::text_diff::{self, DiffOptions};

use sealrun_core::text;

use sealrun_core::plan::{Plan, Targets, first_change};

const LINE_CHARS: usize = 400;
const RUN_LINES: usize = 16;
/// Past this, the diff is still right but may not be the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// A unified diff without a header; empty if the two read the same.
pub fn values(recorded: &Value, replayed: &Value) -> String {
    let [before, after] = [recorded, replayed].map(|value| {
        let mut text = String::new();
        if !value.is_null() {
            outline(&mut text, 0, None, value);
        }
        text
    });
    text_diff::unified(&before, &after, &DiffOptions { context_lines: 2, names: None, patience: PATIENCE })
}

/// The same, cut to a size that a person reads. What is kept of a long line is around its first difference.
pub fn brief(recorded: &Value, replayed: &Value) -> String {
    let whole = values(recorded, replayed);
    let mut brief = String::new();
    let lines: Vec<_> = whole.split_terminator('\n').collect();
    let runs: Vec<_> = lines.chunk_by(|a, b| a.as_bytes().first() == b.as_bytes().first()).collect();
    for (n, run) in runs.iter().enumerate() {
        let (sign, _) = run[0].split_at_checked(1).unwrap_or_default();
        let other = match sign {
            "-" => runs.get(n + 1).filter(|next| next[0].starts_with('+')),
            "+" => runs[..n].last().filter(|last| last[0].starts_with('-')),
            _ => None,
        };
        for (n, line) in run.iter().enumerate().take(RUN_LINES) {
            let theirs = other.and_then(|other| other.get(n)).map_or("", |other| &other[1..]);
            let line = &line[sign.len()..];
            let shared = line.chars().zip(theirs.chars()).take_while(|(a, b)| a == b).count();
            let skipped = if shared > LINE_CHARS / 2 { shared - LINE_CHARS / 4 } else { 0 };
            let kept: String = line.chars().skip(skipped).collect();
            brief += &format!("{sign}{}{}\n", if skipped > 0 { "…" } else { "" }, text::shorten(&kept, LINE_CHARS));
        }
        if run.len() > RUN_LINES {
            brief += &format!("{sign}… and {}\n", text::count(run.len() - RUN_LINES, "more line"));
        }
    }
    text::shorten(&brief, 2 * (RUN_LINES + 4) * LINE_CHARS).into()
}

fn outline(out: &mut String, depth: usize, name: Option<&str>, value: &Value) {
    let indent = "  ".repeat(depth);
    let inner = depth + usize::from(name.is_some());
    let mut line = |rest: &str| match name {
        Some(name) => out.push_str(&format!("{indent}{name}:{rest}\n")),
        None if rest.is_empty() => {}
        None => out.push_str(&format!("{}\n", rest.trim_start())),
    };
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            line("");
            fields.iter().for_each(|(name, value)| outline(out, inner, Some(name), value));
        }
        Value::Array(items) if items.iter().any(|item| item.is_object() || item.is_array()) => {
            line("");
            items.iter().for_each(|item| outline(out, inner, Some("item"), item));
        }
        Value::String(text) if text.contains('\n') => {
            line(" |");
            out.extend(text.split('\n').map(|text| format!("{indent}  {text}\n")));
        }
        other => line(&format!(" {other}")),
    }
}

/// The first part in which two plans differ. `places` say where each is.
pub fn plans(plans: [(&Plan, &Targets); 2], [first, second]: [&str; 2]) -> Option<String> {
    let (what, [before, after]) = first_change(plans)?;
    Some(format!(
        "--- {what} {first}\n+++ {what} {second}\n{}",
        sealrun_core::text::shorten(values(&before, &after).trim_end(), 4000)
    ))
}
