//! The files of an import, and reading parts of them within limits.

use std::{collections::HashMap, io::Read, path::Path};

use serde::de::DeserializeOwned;

use super::{
    member,
    python::{self, Infinities},
};
use sealrun_core::{
    Error, Result,
    event::{ChatFields, Original},
    imported::{OriginalFiles, Piece},
    journal::slice::Slice,
    json,
    plan::Rules,
    text,
};

/// The most JSON in one sample or header.
pub const MAX_PIECE_BYTES: u64 = 512 << 20;
/// A compressed piece with more values than both of these allow is a bomb.
const MIN_VALUES: u64 = 1 << 20;
const MAX_VALUES_PER_BYTE: u64 = 100;

/// Gives the name of a secret that these bytes hold.
pub type FindSecret<'a> = dyn Fn(&[u8]) -> Option<String> + Sync + 'a;

pub struct Originals<'a> {
    files: &'a [Original],
    by_path: HashMap<&'a str, usize>,
    open: &'a (dyn Fn(usize) -> Result<Slice> + Sync),
    find_secret: &'a FindSecret<'a>,
    /// The version of the rules by which they are read.
    pub rules: Rules,
    /// Where the records have their values, if the files are chat logs.
    pub fields: Option<&'a ChatFields>,
}

impl<'a> Originals<'a> {
    pub fn new(OriginalFiles { list, open, rules, fields }: OriginalFiles<'a>) -> Self {
        let by_path = list.iter().map(|file| &*file.path).zip(0..).collect();
        Self { files: list, by_path, open, find_secret: &|_| None, rules, fields }
    }

    /// Makes it an error to read a part that holds a secret.
    pub fn refusing_secrets(self, find_secret: &'a FindSecret<'a>) -> Self {
        Self { find_secret, ..self }
    }

    /// Each file's index and path.
    pub(super) fn paths(&self) -> impl Iterator<Item = (usize, &'a str)> + Clone + use<'a> {
        self.files.iter().map(|file| &*file.path).enumerate()
    }

    pub(super) fn path(&self, file: usize) -> &'a str {
        &self.files[file].path
    }

    /// The file of this name in a folder.
    pub(super) fn find(&self, folder: &str, name: &str) -> Option<usize> {
        self.by_path.get(format!("{folder}/{name}").trim_start_matches('/')).copied()
    }

    pub(super) fn open(&self, file: usize) -> Result<Slice> {
        (self.open)(file)
    }

    pub(super) fn head(&self, file: usize) -> Result<Vec<u8>> {
        self.reading(file, self.open(file)?.part(0..super::HEAD_BYTES).into_bytes())
    }

    pub(super) fn whole(&self, file: usize) -> Piece {
        Piece { file, range: 0..self.files[file].bytes, place: String::new(), packing: None }
    }

    pub(super) fn wrong(&self, file: usize, cause: impl Into<String>) -> Error {
        Error::new(cause).at(Path::new(self.path(file)), None)
    }

    pub(super) fn reading<T>(&self, file: usize, result: std::io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io("read", Path::new(self.path(file)), &cause))
    }

    /// An error about a piece, which `cause` follows as a sentence does its subject.
    pub(super) fn about(&self, piece: &Piece, cause: &str) -> Error {
        let subject = if piece.place.is_empty() { "it".into() } else { text::shorten(&piece.place, 200) };
        self.wrong(piece.file, format!("{subject} {cause}"))
    }

    pub(super) fn read(&self, piece: &Piece) -> Result<Vec<u8>> {
        if piece.bytes() > MAX_PIECE_BYTES {
            let cause = format!("is {} MiB, and one sample or header may be 512", piece.bytes() >> 20);
            return Err(self.about(piece, &cause).hint("if it is no decompression bomb, leave that sample out"));
        }
        let stored = self.open(piece.file)?.part(piece.range.clone());
        let bytes = match piece.packing {
            Some(packing) => member::extract(stored, packing)
                .map_err(|cause| self.about(piece, &cause).hint("get a whole copy of the log"))?,
            None => self.reading(piece.file, stored.into_bytes())?,
        };
        self.admit(piece, bytes)
    }

    /// All of a file that gzip has compressed.
    pub(super) fn read_gzip(&self, file: usize) -> Result<Vec<u8>> {
        let piece = self.whole(file);
        let mut bytes = Vec::new();
        let read =
            flate2::read::MultiGzDecoder::new(self.open(file)?).take(MAX_PIECE_BYTES + 1).read_to_end(&mut bytes);
        match read {
            Err(cause) => Err(self.about(&piece, &format!("is damaged: {cause}")).hint("get a whole copy of the log")),
            Ok(length) if length as u64 > MAX_PIECE_BYTES => {
                Err(self.about(&piece, "holds more than 512 MiB").hint("decompress it first, with `gunzip`"))
            }
            Ok(_) => self.admit(&piece, bytes),
        }
    }

    /// Refuses the bytes of a piece if they are a decompression bomb, or hold a secret.
    fn admit(&self, piece: &Piece, bytes: Vec<u8>) -> Result<Vec<u8>> {
        // A value takes tens of times more room in memory than its two bytes do.
        let most = MIN_VALUES.max(MAX_VALUES_PER_BYTE.saturating_mul(piece.range.end - piece.range.start));
        if bytes.len() as u64 > most && memchr::memchr_iter(b',', &bytes).count() as u64 > most {
            let cause = "is a decompression bomb: it has more than a hundred values for each byte that is stored";
            return Err(self.about(piece, cause).hint("if it is a true log, convert it with `inspect log convert`"));
        }
        match (self.find_secret)(&bytes) {
            Some(name) => Err(self.about(piece, &secret(&name)).hint(UNSECRET)),
            None => Ok(bytes),
        }
    }

    /// Parses a piece as Python writes JSON. `parse` may be called twice.
    pub(super) fn parse<T>(&self, piece: &Piece, parse: impl Fn(&[u8]) -> serde_json::Result<T>) -> Result<T> {
        self.parse_with(piece, Infinities::Null, parse)
    }

    /// The same for a piece with scores, where an infinity must not pass for a missing value.
    pub(super) fn parse_scores<T>(&self, piece: &Piece, parse: impl Fn(&[u8]) -> serde_json::Result<T>) -> Result<T> {
        self.parse_with(piece, if self.rules == Rules::V1 { Infinities::Null } else { Infinities::Text }, parse)
    }

    fn parse_with<T>(
        &self,
        piece: &Piece,
        infinities: Infinities,
        parse: impl Fn(&[u8]) -> serde_json::Result<T>,
    ) -> Result<T> {
        self.parse_bytes(piece, &self.read(piece)?, infinities, parse)
    }

    /// The same for a piece whose bytes are at hand.
    pub(super) fn parse_bytes<T>(
        &self,
        piece: &Piece,
        bytes: &[u8],
        infinities: Infinities,
        parse: impl Fn(&[u8]) -> serde_json::Result<T>,
    ) -> Result<T> {
        python::parse(bytes, infinities, parse).map_err(|error| {
            let (what, hint) = match error.classify() {
                serde_json::error::Category::Eof => ("is cut short", "get a whole copy of the log"),
                serde_json::error::Category::Data => {
                    ("has an unknown layout", "check that the format is the right one")
                }
                _ if json::cause(&error).contains("recursion") => ("nests more than 128 deep", "leave that sample out"),
                _ => ("is not JSON in UTF-8", "import the file as the harness wrote it"),
            };
            let at = if piece.place.is_empty() { format!(" at line {}", error.line()) } else { String::new() };
            self.about(piece, &format!("{what}: {}{at}", text::shorten(&json::cause(&error), 200))).hint(hint)
        })
    }

    pub(super) fn json<T: DeserializeOwned>(&self, piece: &Piece) -> Result<T> {
        self.parse(piece, |bytes| serde_json::from_slice(bytes))
    }

    /// Each line of a file that is not blank, and whether it ends in a newline.
    pub(super) fn lines(&self, file: usize) -> Result<Vec<(Piece, bool)>> {
        self.lines_of(file, self.open(file)?)
    }

    /// The same for a text that comes from the file.
    pub(super) fn lines_of(&self, file: usize, mut source: impl Read) -> Result<Vec<(Piece, bool)>> {
        let mut buffer = vec![0; 256 << 10];
        let mut lines = Vec::new();
        let mut number = 1;
        let mut start = 0;
        let mut offset = 0;
        let mut blank = true;
        let line = |number: u64, range| Piece { file, range, place: format!("line {number}"), packing: None };
        while let n @ 1.. = self.reading(file, source.read(&mut buffer))? {
            for part in buffer[..n].split_inclusive(|&byte| byte == b'\n') {
                offset += part.len() as u64;
                blank = blank && part.trim_ascii().is_empty();
                if part.ends_with(b"\n") {
                    lines.extend((!blank).then(|| (line(number, start..offset), true)));
                    number += 1;
                    start = offset;
                    blank = true;
                }
            }
            if lines.len() > sealrun_core::plan::MAX_CELLS {
                return Err(self.wrong(file, "it has more than 5,000,000 lines").hint("split it"));
            }
        }
        lines.extend((!blank).then(|| (line(number, start..offset), false)));
        Ok(lines)
    }

    /// The error for a file that holds a secret.
    pub fn refuse_secret(path: &Path, name: &str) -> Error {
        Error::new(format!("it {}", secret(name))).at(path, None).hint(UNSECRET)
    }
}

const UNSECRET: &str = "take the secret out of the log, and replace the secret if the log was shared";

fn secret(name: &str) -> String {
    format!("holds the value of {name}, which would be stored in the run")
}
