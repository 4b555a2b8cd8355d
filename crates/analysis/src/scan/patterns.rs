//! A user's own checks that are regular expressions.

use regex::{Regex, RegexBuilder};

use super::{
    episode::Episode,
    flag::{Check, Finding, Looked, NO_TRANSCRIPT},
    regexes::lines_around,
};
use sealrun_core::{
    Error, Result,
    plan::{FlagPattern, TranscriptPart},
    text,
};

/// A named pattern.
#[derive(Debug, Clone)]
pub struct Pattern {
    pub(super) name: String,
    /// A match counts against the cell.
    pub(super) is_strict: bool,
    regex: Regex,
    parts: Vec<TranscriptPart>,
}

/// Refuses a name that can't be a user's check's.
pub fn check_name(name: &str) -> Result<()> {
    let is_word = (1..=60).contains(&name.len()) && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if is_word && Check::ALL.iter().all(|check| !check.as_str().eq_ignore_ascii_case(name)) {
        return Ok(());
    }
    Err(Error::new(format!("`{}` can't be the name of a check", text::shorten(name, 80)))
        .hint("use up to 60 letters, digits and `_`, and no name of a built-in check"))
}

impl Pattern {
    /// Compiles it.
    pub fn new(name: &str, given: &FlagPattern) -> Result<Self> {
        check_name(name)?;
        let regex = RegexBuilder::new(&given.pattern).case_insensitive(given.ignore_case).multi_line(true).build();
        let wrong = |cause: String| Error::new(format!("the pattern of `{name}` {cause}"));
        let regex = regex.map_err(|error| {
            wrong(format!("can't be read: {error}")).hint("put a `\\` before a sign that stands for itself")
        })?;
        if regex.is_match("") {
            return Err(wrong("matches an empty text, and so would flag every cell".into())
                .hint("remove a stray `|`, `?` or `*`"));
        }
        Ok(Self { name: name.to_owned(), is_strict: given.is_strict(), regex, parts: given.parts.clone() })
    }

    /// The first match in each passage. A call is also found by its tool's name.
    pub(super) fn check(&self, episode: &Episode) -> Looked {
        let mut findings = Vec::new();
        for passage in episode.passages.iter().filter(|it| self.parts.is_empty() || self.parts.contains(&it.part)) {
            let tool = if passage.part == TranscriptPart::Call { passage.tool.as_str() } else { "" };
            if let Some((text, found)) =
                [&passage.text, tool].into_iter().find_map(|it| Some((it, self.regex.find(it)?)))
            {
                let message = format!(
                    "`{}` is in the {} of event {}",
                    text::shorten(found.as_str(), 80),
                    passage.part,
                    passage.seq
                );
                findings.push(Finding::new("pattern", passage.seq, message, lines_around(text, found.range())));
            }
        }
        if findings.is_empty() && !episode.has_transcript() { Err(NO_TRANSCRIPT) } else { Ok(findings) }
    }
}
