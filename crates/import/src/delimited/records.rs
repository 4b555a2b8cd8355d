//! Splitting text into records and fields. Unlike most CSV parsers, this one stops at a misplaced quote.

use std::borrow::Cow;

use sealrun_core::event::{Delimited, Quoting};

pub struct Record<'a> {
    /// The line that it starts on, counted from 1.
    pub line: usize,
    /// Its lines as the file has them.
    pub text: &'a str,
    pub fields: Vec<Cow<'a, str>>,
}

/// A quote that opens a field on the line `opened`, and doesn't close it properly.
pub struct StrayQuote {
    pub opened: usize,
    /// The line of the next quote, which is not at the end of a field. `None` if there is no further quote.
    pub closed: Option<usize>,
}

/// The records that are not blank, from the header on. It ends after an error.
pub struct Records<'a> {
    rest: &'a str,
    line: usize,
    syntax: Delimited,
}

impl<'a> Records<'a> {
    /// Every line of `text` ends in `\n` alone.
    pub fn new(text: &'a str, syntax: Delimited) -> Self {
        let line = syntax.header_line as usize;
        let titles: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        Self { rest: &text[titles..], line, syntax }
    }

    fn record(&mut self) -> Result<Record<'a>, StrayQuote> {
        // Files that were joined keep their byte order marks, at the start of a line.
        self.rest = self.rest.trim_start_matches('\u{feff}');
        let start = self.rest;
        let line = self.line;
        let mut fields = vec![self.field()?];
        while let Some(rest) = self.rest.strip_prefix(self.syntax.separator.character()) {
            self.rest = if self.syntax.padded { rest.trim_start_matches(' ') } else { rest };
            fields.push(self.field()?);
        }
        // An empty name stands in for the column of row names.
        if std::mem::take(&mut self.syntax.row_names) {
            fields.insert(0, "".into());
        }
        let text = &start[..start.len() - self.rest.len()];
        self.rest = self.rest.strip_prefix('\n').unwrap_or(self.rest);
        self.line += 1;
        Ok(Record { line, text, fields })
    }

    /// Reads up to the next separator or the end of the record.
    fn field(&mut self) -> Result<Cow<'a, str>, StrayQuote> {
        let ends = [self.syntax.separator.character(), '\n'];
        let Some(inside) = self.rest.strip_prefix('"').filter(|_| self.syntax.quoting == Quoting::Double) else {
            let (field, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
            self.rest = rest;
            return Ok(field.into());
        };
        let opened = self.line;
        let length = closing_quote(inside).ok_or(StrayQuote { opened, closed: None })?;
        let field = &inside[..length];
        self.line += field.matches('\n').count();
        self.rest = inside[length + 1..].trim_start_matches(|c| c == ' ' && !ends.contains(&c));
        if !self.rest.is_empty() && !self.rest.starts_with(ends) {
            return Err(StrayQuote { opened, closed: Some(self.line) });
        }
        Ok(if field.contains('"') { field.replace("\"\"", "\"").into() } else { field.into() })
    }
}

/// The offset of the first quote that is not doubled.
pub fn closing_quote(inside: &str) -> Option<usize> {
    let mut offset = 0;
    loop {
        offset += inside[offset..].find('"')?;
        if !inside[offset + 1..].starts_with('"') {
            return Some(offset);
        }
        offset += 2;
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, StrayQuote>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            match self.record() {
                Ok(record) if record.fields.iter().all(|field| field.trim().is_empty()) => {}
                Ok(record) => return Some(Ok(record)),
                Err(stray) => {
                    self.rest = "";
                    return Some(Err(stray));
                }
            }
        }
        None
    }
}
