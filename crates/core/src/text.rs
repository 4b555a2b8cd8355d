//! Helpers for messages that people read.

use std::{borrow::Cow, collections::HashSet};

/// At most `limit` characters of `text`, with an ellipsis where it was cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// The same from the end, which is what tells paths apart.
pub fn shorten_start(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth_back(limit) {
        Some((at, cut)) => format!("…{}", &text[at + cut.len_utf8()..]).into(),
        None => text.into(),
    }
}

/// Escapes what a terminal would obey instead of showing. Newlines and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let obeyed = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(obeyed) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if obeyed(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

/// Quotes text, if it needs that, as one word of a shell command that the user may paste.
pub fn shell_quote(text: &str) -> String {
    // `shlex` would also quote such words as `--gres=gpu:1`, which are easier to read bare.
    if !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "/._-+=:,@".contains(c)) {
        return text.to_owned();
    }
    // Only a NUL is an error, and no argument can hold one.
    shlex::Quoter::new().allow_nul(true).quote(text).unwrap_or_default().into_owned()
}

/// "1 cell", "2 cells".
pub fn count(n: impl TryInto<u64>, noun: &str) -> String {
    let n = n.try_into().unwrap_or(u64::MAX);
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The first few names, each in backticks.
pub fn list<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 24;
    let mut names = names.into_iter();
    let mut shown: Vec<_> = names.by_ref().take(SHOWN).map(|n| format!("`{}`", shorten(n.as_ref(), 60))).collect();
    match names.count() {
        0 if shown.is_empty() => return "none".into(),
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(", ")
}

/// `stem`, or else `stem-2`, `stem-3` and so on: the first that is not yet in `taken`, which gets it.
pub fn unique(stem: &str, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|n: u64| format!("{stem}-{n}"));
    std::iter::once(stem.to_owned()).chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default()
}

/// A hint for a wrong name: the nearest right one, or else all of them.
pub fn suggest<S: AsRef<str>>(wrong: &str, right: impl IntoIterator<Item = S>) -> String {
    let right: indexmap::IndexSet<String> = right.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let wrong = shorten(wrong, 80).to_lowercase();
    let likeness = |name: &str| {
        let name = shorten(name, 80).to_lowercase();
        let edits = strsim::normalized_damerau_levenshtein(&wrong, &name);
        let part = wrong.len().min(name.len()) >= 3 && (wrong.contains(&name) || name.contains(&wrong));
        if part { 0.6 + 0.4 * edits } else { edits }
    };
    let scored = right.iter().rev().map(|name| (likeness(name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness >= 0.55 => format!("did you mean `{name}`?"),
        _ => format!("the choices are {}", list(&right)),
    }
}

/// Replaces each `{{ name }}` with what `value` gives for the name, if it gives anything. Braces
/// around anything but a name are plain text.
pub fn fill_places<E>(mut text: &str, mut value: impl FnMut(&str) -> Result<Option<String>, E>) -> Result<String, E> {
    let mut filled = String::new();
    while let Some((start, end)) = text.find("}}").map(|end| (text[..end].rfind("{{"), end + 2)) {
        let name = start.map(|start| text[start + 2..end - 2].trim()).unwrap_or_default();
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match start.zip(if is_name { value(name)? } else { None }) {
            Some((start, value)) => filled.extend([&text[..start], &value]),
            None => filled += &text[..end],
        }
        text = &text[end..];
    }
    Ok(filled + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_the_nearest_name_or_lists_them_all() {
        let keys = ["tokens", "report_tokens", "tool_calls"];
        assert_eq!(suggest("tokns", keys), "did you mean `tokens`?");
        assert_eq!(suggest("max_tokens", keys), "did you mean `tokens`?");
        assert_eq!(suggest("Tool-Calls", keys), "did you mean `tool_calls`?");
        assert_eq!(suggest("zzz", keys), "the choices are `tokens`, `report_tokens`, `tool_calls`");
    }

    #[test]
    fn terminal_escapes_are_shown_and_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\r\u{202e}é\n"), "a\\u{1b}[2J\\r\\u{202e}é\n");
    }
}
