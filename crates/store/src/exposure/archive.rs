//! The members of a ZIP file, such as an imported Inspect log.

use std::io::{self, Read};

use rawzip::{CompressionMethod, ZipLocator};

use sealrun_core::journal::slice::Slice;
use sealrun_import::log::Archive;

/// No member is read beyond this many times its stored size, so that a decompression bomb can't stall the search.
const MAX_GROWTH: u64 = 1000;
/// A member may have this many bytes in any case.
const HARMLESS_BYTES: u64 = 64 << 20;

/// Gives `visit` each member's name and contents. A file that is no archive has none.
pub fn each_member(file: &Slice, mut visit: impl FnMut(&str, &mut dyn Read)) -> io::Result<()> {
    if file.len() < 4 || file.part(0..4).into_bytes()? != b"PK\x03\x04" {
        return Ok(());
    }
    let mut buffer = vec![0; 4 * rawzip::RECOMMENDED_BUFFER_SIZE];
    let Ok(archive) = ZipLocator::new().locate_in_reader(Archive(file.part(0..file.len())), &mut buffer, file.len())
    else {
        return Ok(());
    };
    let mut entries = archive.entries(&mut buffer);
    while let Ok(Some(entry)) = entries.next_entry() {
        let Ok((start, end)) = archive.get_entry(entry.wayfinder()).map(|it| it.compressed_data_range()) else {
            continue;
        };
        let stored = file.part(start..end);
        let limit = HARMLESS_BYTES.max(stored.len().saturating_mul(MAX_GROWTH));
        let contents: Box<dyn Read> = match entry.compression_method() {
            CompressionMethod::DEFLATE => Box::new(flate2::read::DeflateDecoder::new(stored)),
            CompressionMethod::ZSTD => Box::new(zstd::Decoder::new(stored)?),
            _ => continue,
        };
        visit(&String::from_utf8_lossy(entry.file_path().as_bytes()), &mut contents.take(limit));
    }
    Ok(())
}
