//! A diff of two JSON values that people can read: one field a line, and text as it is.

use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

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
    TextDiff::configure().timeout(PATIENCE).diff_lines(&before, &after).unified_diff().context_radius(2).to_string()
}

fn outline(out: &mut String, depth: usize, name: Option<&str>, value: &Value) {
    let (indent, inner) = ("  ".repeat(depth), depth + usize::from(name.is_some()));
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
