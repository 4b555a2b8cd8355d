//! The names of the LaTeX macros. Two results never share one, and none takes the name that another would have.

use std::collections::{HashMap, HashSet};

use super::numbers::slug;

/// The signs that stand in a name as they are.
const PLAIN_SIGNS: &str = "_-./=:+";
/// Signs that only set words apart. A run of them becomes one dash.
const SEPARATORS: &str = " ()[],";

/// The name for each of these lists of parts. Where two would be alike, every sign of theirs is spelled out.
pub fn of<'a>(all: impl Iterator<Item = &'a [String]> + Clone, has_first_layout: bool) -> Vec<String> {
    let usual = |part: &str| if has_first_layout { slug(part, PLAIN_SIGNS) } else { readable(part) };
    let mut sharers = HashMap::<_, HashSet<_>>::new();
    for parts in all.clone() {
        sharers.entry(joined(parts, usual)).or_default().insert(parts);
    }
    let name = |parts| Some(joined(parts, usual)).filter(|name| sharers[name].len() == 1);
    all.map(|parts| name(parts).unwrap_or_else(|| joined(parts, exact))).collect()
}

fn joined(parts: &[String], spell: impl Fn(&str) -> String) -> String {
    parts.iter().map(|part| spell(part)).collect::<Vec<_>>().join("/")
}

/// `C#` becomes `CU+0023`, `arm (hint)` becomes `arm-hint`, and `中文` stays.
fn readable(part: &str) -> String {
    let words = part.split(|c| SEPARATORS.contains(c)).filter(|word| !word.is_empty());
    let words: Vec<_> = words.map(|word| spelled(word, PLAIN_SIGNS)).collect();
    if words.is_empty() { exact(part) } else { words.join("-") }
}

/// Without `/`, which joins the parts, and `+`, which is in a sign's code.
fn exact(part: &str) -> String {
    spelled(part, "_-.=:")
}

fn spelled(text: &str, kept: &str) -> String {
    let spell = |c: char| match c.is_alphanumeric() || kept.contains(c) {
        true => c.to_string(),
        false => format!("U+{:04X}", u32::from(c)),
    };
    text.chars().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(all: &[&[&str]], has_first_layout: bool) -> Vec<String> {
        let all: Vec<Vec<_>> = all.iter().map(|parts| parts.iter().map(|&part| part.to_owned()).collect()).collect();
        of(all.iter().map(Vec::as_slice), has_first_layout)
    }

    #[test]
    fn no_result_takes_the_name_of_another() {
        let languages: &[&[&str]] = &[&["C#"], &["C"], &["中文"], &["日本語"]];
        assert_eq!(names(languages, false), ["CU+0023", "C", "中文", "日本語"]);
        assert_eq!(names(languages, true), names(languages, false));
        assert_eq!(names(&[&["a b"], &["a-b"], &["c (d)"]], false), ["aU+0020b", "a-b", "c-d"]);
        assert_eq!(names(&[&["a/b", "c"], &["a", "b/c"], &["d/e", "f"]], false), ["aU+002Fb/c", "a/bU+002Fc", "d/e/f"]);
    }
}
