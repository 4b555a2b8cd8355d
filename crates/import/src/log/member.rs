//! Decompressing one member of a ZIP archive.

use rawzip::CompressionMethod;
use sealrun_core::{Result, imported::Packing, journal::slice::Slice};
use std::io;
use std::io::Read;

/// An error is what is wrong with the member.
pub fn extract(stored: Slice, packing: Packing) -> Result<Vec<u8>, String> {
    let unreadable = |cause: io::Error| format!("is damaged: {cause}");
    let source: Box<dyn Read> = match CompressionMethod::from(packing.method) {
        CompressionMethod::STORE => Box::new(stored),
        CompressionMethod::DEFLATE => Box::new(flate2::read::DeflateDecoder::new(stored)),
        CompressionMethod::ZSTD => Box::new(zstd::Decoder::new(stored).map_err(unreadable)?),
        other => return Err(format!("is compressed by a method that Inspect doesn't use, {other}")),
    };
    let mut bytes = Vec::with_capacity(packing.bytes as usize + 1);
    let mut crc = flate2::Crc::new();
    source.take(packing.bytes + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    crc.update(&bytes);
    match (bytes.len() as u64).cmp(&packing.bytes) {
        std::cmp::Ordering::Greater => Err("holds more than it declares, as a decompression bomb does".into()),
        std::cmp::Ordering::Equal if crc.sum() == packing.crc => Ok(bytes),
        _ => Err("is damaged: its checksum is wrong".into()),
    }
}
