//! Where the parts of a large JSON object are, found in one pass that keeps none of them.
//!
//! Only strings and brackets are followed. Each part is checked when it is parsed.

use std::{
    io::{self, Read},
    ops::Range,
};

use sealrun_core::plan::MAX_CELLS;

const MAX_KEY_BYTES: usize = 64;
const MAX_MEMBERS: usize = 1000;

#[derive(Debug, Default, PartialEq)]
pub struct Outline {
    /// Each key, and the place of its value.
    pub members: Vec<(String, Range<u64>)>,
    /// The places of the items of one member that is a list.
    pub items: Vec<Range<u64>>,
}

#[derive(Default)]
struct Scanner {
    outline: Outline,
    depth: u64,
    quoted: bool,
    escaped: bool,
    closed: bool,
    key: Vec<u8>,
    /// Where the value of `key` began.
    value: Option<u64>,
    /// Where the list's current item began, and whether it has anything yet.
    item: Option<(u64, bool)>,
}

/// The inner error says what is wrong with the text.
pub fn of(mut source: impl Read, list: &str) -> io::Result<Result<Outline, &'static str>> {
    let mut scanner = Scanner::default();
    let mut buffer = vec![0; 256 << 10];
    let mut offset = 0;
    while let n @ 1.. = source.read(&mut buffer)? {
        if let Err(why) = scanner.feed(&buffer[..n], offset, list.as_bytes()) {
            return Ok(Err(why));
        }
        offset += n as u64;
    }
    Ok(if scanner.closed { Ok(scanner.outline) } else { Err("is cut short: its JSON doesn't end") })
}

impl Scanner {
    fn feed(&mut self, bytes: &[u8], offset: u64, list: &[u8]) -> Result<(), &'static str> {
        let mut at = 0;
        while at < bytes.len() {
            if std::mem::take(&mut self.escaped) {
                at += 1;
            } else if self.quoted {
                let end = memchr::memchr2(b'"', b'\\', &bytes[at..]).map_or(bytes.len(), |found| at + found);
                if self.value.is_none() && self.key.len() < MAX_KEY_BYTES {
                    self.key.extend_from_slice(&bytes[at..end]);
                }
                self.quoted = bytes.get(end) != Some(&b'"');
                self.escaped = bytes.get(end) == Some(&b'\\');
                at = end + 1;
            } else if self.depth > 2 {
                let Some(found) = bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'{' | b'[' | b'}' | b']'))
                else {
                    break;
                };
                match bytes[at + found] {
                    b'"' => self.quoted = true,
                    b'{' | b'[' => self.depth += 1,
                    _ => self.depth -= 1,
                }
                at += found + 1;
            } else {
                self.near_the_top(bytes[at], offset + at as u64, list)?;
                at += 1;
            }
        }
        Ok(())
    }

    fn near_the_top(&mut self, byte: u8, at: u64, list: &[u8]) -> Result<(), &'static str> {
        match (byte, self.depth, &mut self.item) {
            _ if byte.is_ascii_whitespace() => return Ok(()),
            _ if self.closed => return Err("goes on after the end of its JSON"),
            (b':', 1, _) if self.value.is_some() => return Err("is not JSON: a comma is missing"),
            (b':', 1, _) => self.value = Some(at + 1),
            (b',' | b'}', 1, _) => {
                let key = String::from_utf8_lossy(&std::mem::take(&mut self.key)).into_owned();
                if self.outline.members.iter().any(|(known, _)| *known == key) {
                    return Err("has a key twice");
                }
                self.outline.members.extend(self.value.take().map(|start| (key, start..at)));
            }
            (b'[', 1, item) if self.key == list => *item = Some((at + 1, false)),
            (b',' | b']', 2, Some((start, filled))) => {
                self.outline.items.extend((*filled).then_some(*start..at));
                self.item = (byte == b',').then_some((at + 1, false));
            }
            (_, _, Some((_, filled))) => *filled = true,
            _ => {}
        }
        match byte {
            b'"' => self.quoted = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => (self.depth, self.closed) = (self.depth.saturating_sub(1), self.depth <= 1),
            _ => {}
        }
        let fits = self.outline.items.len() <= MAX_CELLS && self.outline.members.len() <= MAX_MEMBERS;
        if fits { Ok(()) } else { Err("has more than 5,000,000 samples, or more than 1,000 keys") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_found_wherever_the_reads_end() {
        let text = br#"{"a":"x\\\"]}","samples": [ {"b":["}\\",{}]} ,{"samples":[1]}],"c":[NaN,2]} "#;
        for cut in 0..text.len() {
            let found = of(text[..cut].chain(&text[cut..]), "samples").unwrap().unwrap();
            let part = |range: &Range<u64>| text[range.start as usize..range.end as usize].trim_ascii();
            assert_eq!(
                Vec::from_iter(found.items.iter().map(part)),
                [&br#"{"b":["}\\",{}]}"#[..], br#"{"samples":[1]}"#]
            );
            assert_eq!((found.members.len(), part(&found.members[2].1)), (3, &b"[NaN,2]"[..]));
            assert!(cut == text.len() - 1 || of(&text[..cut], "samples").unwrap().is_err());
        }
    }
}
