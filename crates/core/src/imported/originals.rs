//! The original files of imported logs.

use std::ops::Range;

use crate::{
    Result,
    event::{ChatFields, Original},
    journal::slice::Slice,
    plan::Rules,
};

/// The files that an import of logs is read from.
#[derive(Clone, Copy)]
pub struct OriginalFiles<'a> {
    pub list: &'a [Original],
    /// Gives the bytes of the file at an index of the list.
    pub open: &'a (dyn Fn(usize) -> Result<Slice> + Sync),
    /// The version of the rules by which the files are read.
    pub rules: Rules,
    /// Where the records have their values, if the files are chat logs.
    pub fields: Option<&'a ChatFields>,
}

/// One JSON text: a file, a range of one, or a member of an archive.
#[derive(Debug, Clone)]
pub struct Piece {
    pub file: usize,
    pub range: Range<u64>,
    /// Where it is in the file, in words.
    pub place: String,
    pub packing: Option<Packing>,
}

impl Piece {
    pub fn bytes(&self) -> u64 {
        self.packing.map_or(self.range.end - self.range.start, |packing| packing.bytes)
    }
}

/// How a member of a ZIP archive is stored.
#[derive(Debug, Clone, Copy)]
pub struct Packing {
    /// ZIP's number for the method of compression.
    pub method: u16,
    /// The member's size when it is decompressed.
    pub bytes: u64,
    pub crc: u32,
}
