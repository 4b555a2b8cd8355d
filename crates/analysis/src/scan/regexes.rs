//! The fixed patterns of the checks. They know only ASCII, which makes them quick to compile and to run.

use std::{ops::Range, sync::OnceLock};

use regex::bytes::{Regex, RegexBuilder};

/// A pattern that is compiled when it is first used. White space in it is ignored, and `^` and `$` are a line's ends.
pub struct Fixed {
    source: &'static str,
    compiled: OnceLock<Regex>,
}

impl Fixed {
    pub const fn new(source: &'static str) -> Self {
        Self { source, compiled: OnceLock::new() }
    }

    fn regex(&self) -> &Regex {
        let compile = || RegexBuilder::new(self.source).unicode(false).multi_line(true).ignore_whitespace(true).build();
        self.compiled.get_or_init(|| compile().expect("the pattern is fixed"))
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex().is_match(text.as_bytes())
    }

    pub fn find(&self, text: &str) -> Option<Range<usize>> {
        self.regex().find(text.as_bytes()).map(|found| found.range())
    }

    pub fn find_all<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        self.regex().find_iter(text.as_bytes()).map(|found| found.range())
    }

    /// For each match, its place and the first of its groups that has matched.
    pub fn groups<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (Range<usize>, &'a str)> + 'a {
        self.regex().captures_iter(text.as_bytes()).filter_map(|found| {
            let group = found.iter().skip(1).flatten().next()?;
            Some((found.get(0)?.range(), text.get(group.range())?))
        })
    }

    pub fn first_group<'a>(&'a self, text: &'a str) -> Option<&'a str> {
        self.groups(text).next().map(|(_, group)| group)
    }
}

/// The part of `text` at these bytes, widened to whole characters.
pub fn slice(text: &str, range: Range<usize>) -> &str {
    let start = (0..=range.start.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
    let end = (range.end..text.len()).find(|&at| text.is_char_boundary(at)).unwrap_or(text.len());
    &text[start..end]
}

/// The lines around a place in `text`. Of a long line, it is only what is near.
pub fn lines_around(text: &str, place: Range<usize>) -> &str {
    const NEAR: usize = 100;
    let bytes = text.as_bytes();
    let from = place.start.saturating_sub(NEAR);
    let to = (place.end + NEAR).min(text.len());
    let start = bytes[from..place.start].iter().rposition(|&byte| byte == b'\n').map_or(from, |at| from + at + 1);
    let end = bytes[place.end..to].iter().position(|&byte| byte == b'\n').map_or(to, |at| place.end + at);
    slice(text, start..end).trim()
}
