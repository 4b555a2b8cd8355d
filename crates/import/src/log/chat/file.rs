//! Where the records of a chat log's file are.
//!
//! A file has one record on each line, a list of records, an object with such a list, or one record. If its lines or its
//! list's items are messages, then it is one conversation.

use std::{borrow::Cow, io::Read, ops::Range};

use serde::de::IgnoredAny;
use serde_json::Value;

use super::record::Record;
use crate::log::{
    Originals, outline,
    python::{self, BOM, Infinities},
};
use sealrun_core::{Result, imported::Piece};

/// The keys under which an object may list its records.
const LISTS: [&str; 5] = ["simulations", "results", "conversations", "samples", "data"];
const GZIP: &[u8] = b"\x1f\x8b";

pub struct ChatFile {
    file: usize,
    /// The file's text, if that is compressed.
    decompressed: Option<Vec<u8>>,
    pieces: Vec<Piece>,
    /// The pieces are the messages of one conversation, and not records.
    is_one_conversation: bool,
}

impl ChatFile {
    pub fn open(originals: &Originals, file: usize) -> Result<Self> {
        let is_compressed = originals.head(file)?.starts_with(GZIP);
        let decompressed = is_compressed.then(|| originals.read_gzip(file)).transpose()?;
        let mut opened = Self { file, decompressed, pieces: Vec::new(), is_one_conversation: false };
        opened.pieces = opened.find_pieces(originals)?;
        let Some(first) = opened.pieces.first() else {
            return Err(originals.wrong(file, "it holds no conversation").hint("leave it out"));
        };
        let first = opened.parse::<Value>(originals, first)?;
        opened.is_one_conversation = first["role"].is_string() && first.get("content").is_some();
        Ok(opened)
    }

    /// How many records it has.
    pub fn len(&self) -> usize {
        if self.is_one_conversation { 1 } else { self.pieces.len() }
    }

    pub fn bytes_of(&self, record: usize) -> u64 {
        if self.is_one_conversation { self.pieces.iter().map(Piece::bytes).sum() } else { self.pieces[record].bytes() }
    }

    pub fn read<'a>(&self, originals: &'a Originals, record: usize) -> Result<Record<'a>> {
        if self.is_one_conversation {
            let messages = self.pieces.iter().map(|piece| self.parse::<Value>(originals, piece));
            return Ok(Record::of_messages(originals, originals.whole(self.file), messages.collect::<Result<_>>()?));
        }
        let piece = &self.pieces[record];
        let bytes = self.bytes(originals, piece)?;
        match bytes.strip_prefix(BOM).unwrap_or(&bytes).trim_ascii_start().starts_with(b"[") {
            true => Ok(Record::of_messages(originals, piece.clone(), parse(originals, piece, &bytes)?)),
            false => Ok(Record::of_members(originals, piece.clone(), parse(originals, piece, &bytes)?)),
        }
    }

    fn bytes(&self, originals: &Originals, piece: &Piece) -> Result<Cow<'_, [u8]>> {
        match &self.decompressed {
            Some(text) => Ok(text[piece.range.start as usize..piece.range.end as usize].into()),
            None => originals.read(piece).map(Cow::from),
        }
    }

    fn parse<T: serde::de::DeserializeOwned>(&self, originals: &Originals, piece: &Piece) -> Result<T> {
        parse(originals, piece, &self.bytes(originals, piece)?)
    }

    fn text(&self, originals: &Originals) -> Result<Box<dyn Read + '_>> {
        Ok(match &self.decompressed {
            Some(text) => Box::new(&text[..]),
            None => Box::new(originals.open(self.file)?),
        })
    }

    fn find_pieces(&self, originals: &Originals) -> Result<Vec<Piece>> {
        let piece = |place: String, range: Range<u64>| Piece { file: self.file, range, place, packing: None };
        let numbered = |items: Vec<Range<u64>>| (1..).zip(items).map(|(n, range)| piece(format!("record {n}"), range));
        let lines: Vec<_> = originals.lines_of(self.file, self.text(originals)?)?.into_iter().map(|it| it.0).collect();
        let Some((first, last)) = lines.first().zip(lines.last()) else { return Ok(lines) };
        let whole = piece(String::new(), 0..last.range.end);
        let start = self
            .bytes(originals, &piece(String::new(), first.range.start..first.range.end.min(first.range.start + 256)))?;
        if lines.len() > 1 && self.is_json(originals, first) {
            return Ok(lines);
        }
        if start.strip_prefix(BOM).unwrap_or(&start).trim_ascii_start().starts_with(b"[") {
            return Ok(numbered(self.items_of_list(originals)?).collect());
        }
        let outline = |list| originals.reading(self.file, outline::of(self.text(originals)?, list));
        // What is wrong with a file that has no outline is told when it is parsed.
        let members = outline("")?.map(|found| found.members).unwrap_or_default();
        let has = |key: &str| members.iter().any(|(known, _)| known == key);
        let list = LISTS.into_iter().find(|list| has(list) && !super::fields::MESSAGES.into_iter().any(has));
        match list.map(outline).transpose()?.and_then(Result::ok).filter(|found| !found.items.is_empty()) {
            Some(found) => Ok(numbered(found.items).collect()),
            None => Ok(vec![whole]),
        }
    }

    fn is_json(&self, originals: &Originals, piece: &Piece) -> bool {
        let parse =
            |bytes: &[u8]| python::parse(bytes, Infinities::Null, |it| serde_json::from_slice::<IgnoredAny>(it));
        self.bytes(originals, piece).is_ok_and(|bytes| parse(&bytes).is_ok())
    }

    /// An outline is of an object, so the file's list is read as the member of one.
    fn items_of_list(&self, originals: &Originals) -> Result<Vec<Range<u64>>> {
        let opening = br#"{"list":"#;
        let wrapped = opening.chain(self.text(originals)?).chain(&b"}"[..]);
        let found = originals.reading(self.file, outline::of(wrapped, "list"))?;
        let found =
            found.map_err(|why| originals.wrong(self.file, format!("it {why}")).hint("get a whole copy of the log"))?;
        let shift = opening.len() as u64;
        Ok(found.items.into_iter().map(|range| range.start - shift..range.end - shift).collect())
    }
}

fn parse<T: serde::de::DeserializeOwned>(originals: &Originals, piece: &Piece, bytes: &[u8]) -> Result<T> {
    originals.parse_bytes(piece, bytes, Infinities::Text, |bytes| serde_json::from_slice(bytes))
}
