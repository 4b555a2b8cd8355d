//! The members of a ZIP archive, with no more decompressed than each declares.

use std::io;

use indexmap::IndexMap;
use rawzip::ZipLocator;

use super::originals::Originals;
use sealrun_core::{
    Result,
    imported::{Packing, Piece},
    journal::slice::{ReadAt, Slice},
};

/// Past this many bytes, a member or an archive that grows a thousandfold is a bomb.
const HARMLESS_BYTES: (u64, u64) = (64 << 20, 1 << 30);
const MAX_GROWTH: u64 = 1000;

pub struct Members {
    /// Of those with one name, the last.
    pub by_name: IndexMap<String, Piece>,
    /// The names of those that a later one replaces.
    pub replaced: Vec<String>,
}

/// Bytes that `rawzip` can read.
pub struct Archive(pub Slice);

impl rawzip::ReaderAt for Archive {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }
}

pub fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK")
}

pub fn members(originals: &Originals, file: usize) -> Result<Members> {
    let cut = |cause: rawzip::Error| {
        originals
            .wrong(file, format!("the archive is cut short or damaged: {cause}"))
            .hint("get a whole copy of the log")
    };
    let source = originals.open(file)?;
    let mut buffer = vec![0; 4 * rawzip::RECOMMENDED_BUFFER_SIZE];
    let size = source.len();
    let archive =
        ZipLocator::new().locate_in_reader(Archive(source), &mut buffer, size).map_err(|(_, cause)| cut(cause))?;
    let mut entries = archive.entries(&mut buffer);
    let mut total = 0u64;
    let mut members = Members { by_name: IndexMap::new(), replaced: Vec::new() };
    while let Some(entry) = entries.next_entry().map_err(cut)? {
        let name = String::from_utf8_lossy(entry.file_path().as_bytes()).into_owned();
        let bytes = entry.uncompressed_size_hint();
        let stored = entry.compressed_size_hint();
        total = total.saturating_add(bytes);
        let bound = |harmless: u64, stored: u64| harmless.max(stored.saturating_mul(MAX_GROWTH));
        if bytes > bound(HARMLESS_BYTES.0, stored.min(size)) || total > bound(HARMLESS_BYTES.1, size) {
            let cause = format!("it is a decompression bomb: `{name:.100}` makes it grow more than a thousandfold");
            return Err(originals
                .wrong(file, cause)
                .hint("if it is a true log, convert it with `inspect log convert`"));
        }
        if !entry.is_dir() {
            let (start, end) = archive.get_entry(entry.wayfinder()).map_err(cut)?.compressed_data_range();
            let packing = Some(Packing { method: entry.compression_method().as_u16(), bytes, crc: entry.crc32() });
            let piece = Piece { file, range: start..end, place: format!("`{name}`"), packing };
            members.replaced.extend(members.by_name.insert(name.clone(), piece).map(|_| name));
        }
    }
    if (members.by_name.len() + members.replaced.len()) as u64 > archive.entries_hint().max(u16::MAX.into()) {
        return Err(originals
            .wrong(file, "the archive has more members than it says")
            .hint("get a whole copy of the log"));
    }
    Ok(members)
}
