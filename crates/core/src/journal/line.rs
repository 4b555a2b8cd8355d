//! One line of a journal, and the seal that ends a batch of them.
//!
//! ```text
//! {"seq":0,"prev":"<hex>","at":"<RFC 3339>","kind":"…","data":{…}}
//! ```
//!
//! The envelope has this one spelling in every format version. `seq` counts lines from 0. `prev`
//! is the SHA-256 of the previous line's bytes without the newline, and zeros on the first line.
//! A journal's *identity* is the SHA-256 of its first line.
//!
//! A seal's data is `{"sig":"<base64>"}`: an Ed25519 signature over
//!
//! ```text
//! sealrun seal v1\n<identity>\n<seq>\n<prev>\n<at>\n
//! ```
//!
//! Every byte of a seal is fixed or signed, so the last line of a journal needs no successor to
//! protect it.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::Digest;

/// The kind of the line that ends a batch.
pub const SEAL: &str = "seal";
/// The longest line, without its newline.
pub const MAX_LINE_BYTES: usize = 16 << 20;
/// The most bytes between two seals.
pub const MAX_BATCH_BYTES: usize = 64 << 20;

/// A line, split into its parts. Its data is not parsed yet.
#[derive(Debug, Clone, Copy)]
pub struct Line<'a> {
    pub seq: u64,
    pub prev: Digest,
    pub at: &'a str,
    pub kind: &'a str,
    pub data: &'a [u8],
    /// The whole line, without its newline.
    pub bytes: &'a [u8],
}

impl<'a> Line<'a> {
    /// Splits a line that has the envelope's one spelling.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let rest = bytes.strip_prefix(b"{\"seq\":")?;
        let (seq, rest) = field(rest, b",\"prev\":\"", |b| b.is_ascii_digit())?;
        let (prev, rest) = rest.split_at_checked(64)?;
        let rest = rest.strip_prefix(b"\",\"at\":\"")?;
        let (at, rest) = field(rest, b"\",\"kind\":\"", is_of_a_time)?;
        let (kind, rest) = field(rest, b"\",\"data\":", |b| b.is_ascii_lowercase() || b == b'_')?;
        let data = rest.strip_suffix(b"}").filter(|data| data.starts_with(b"{") && data.ends_with(b"}"))?;
        let seq = seq.parse().ok().filter(|_| seq == "0" || !seq.starts_with('0'))?;
        Some(Self { seq, prev: Digest::parse(prev)?, at, kind, data, bytes })
    }

    pub fn is_seal(&self) -> bool {
        self.kind == SEAL
    }

    /// The signature of a well-spelled seal.
    pub fn signature(&self) -> Option<[u8; 64]> {
        let base64 = self.data.strip_prefix(b"{\"sig\":\"")?.strip_suffix(b"\"}")?;
        BASE64_STANDARD.decode(base64).ok()?.try_into().ok()
    }
}

fn is_of_a_time(byte: u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'T' | b'Z' | b':' | b'.' | b'+' | b'-')
}

/// Takes 1 to 64 `allowed` bytes, and then the `next` literal.
fn field<'a>(bytes: &'a [u8], next: &[u8], allowed: impl Fn(u8) -> bool) -> Option<(&'a str, &'a [u8])> {
    let (value, rest) = bytes.split_at(bytes.iter().take(64).take_while(|&&b| allowed(b)).count());
    Some((str::from_utf8(value).ok().filter(|value| !value.is_empty())?, rest.strip_prefix(next)?))
}

/// Appends a line, without its newline. `data` appends the JSON object.
pub fn write(out: &mut Vec<u8>, seq: u64, prev: Digest, at: &str, kind: &str, data: impl FnOnce(&mut Vec<u8>)) {
    write!(out, r#"{{"seq":{seq},"prev":"{prev}","at":"{at}","kind":"{kind}","data":"#)
        .expect("a Vec takes every write");
    data(out);
    out.push(b'}');
}

/// What a seal signs.
pub fn seal_message(identity: Digest, seq: u64, prev: Digest, at: &str) -> String {
    format!("sealrun seal v1\n{identity}\n{seq}\n{prev}\n{at}\n")
}

/// The data of a seal.
pub fn seal_data(signature: &[u8; 64]) -> String {
    format!(r#"{{"sig":"{}"}}"#, BASE64_STANDARD.encode(signature))
}

/// Where a chain stands after some lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Position {
    /// The hash of the first line.
    pub identity: Digest,
    /// The hash of the last line.
    pub head: Digest,
    pub lines: u64,
    pub bytes: u64,
}

impl Position {
    pub const START: Self = Self { identity: Digest::ZERO, head: Digest::ZERO, lines: 0, bytes: 0 };

    /// Moves past a line, given without its newline.
    pub fn advance(&mut self, line: &[u8]) {
        self.head = Digest::of(line);
        if self.lines == 0 {
            self.identity = self.head;
        }
        self.lines += 1;
        self.bytes += line.len() as u64 + 1;
    }
}
