//! Reading the files that people write, as opposed to evidence, which is byte-exact.

use std::{fs::File, io::Read, path::Path};

use sealrun_core::{Result, error::IoContext};
pub use sealrun_import::input::{decode, line_at, too_large};

/// The bytes of a file of at most `limit` bytes.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let file = File::open(path).context("read", path)?;
    let mut bytes = Vec::new();
    let fits = file.metadata().context("read", path)?.len() <= limit
        && file.take(limit + 1).read_to_end(&mut bytes).context("read", path)? as u64 <= limit;
    if fits { Ok(bytes) } else { Err(too_large(path, limit)) }
}

/// The text of a file of at most `limit` bytes.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    decode(path, &read_bytes(path, limit)?)
}
