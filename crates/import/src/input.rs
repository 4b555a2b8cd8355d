//! Decoding the files that people write, as opposed to evidence, which is byte-exact.

use std::path::Path;

use rustls_pki_types::{CertificateDer, pem::PemObject};
use sealrun_core::{Error, Result};

/// The error for a file past its documented limit.
pub fn too_large(path: &Path, limit: u64) -> Error {
    let size = if limit < 1 << 20 { format!("{limit} bytes") } else { format!("{} MiB", limit >> 20) };
    Error::new(format!("the file is larger than the limit of {size}"))
        .at(path, None)
        .hint("check that it is the right file, or split it")
}

/// UTF-8, or whatever a byte order mark announces.
pub fn decode(path: &Path, bytes: &[u8]) -> Result<String> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    let bad = |c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER);
    match text.find(bad) {
        None => Ok(text.into_owned()),
        Some(offset) if text[offset..].starts_with('\0') => {
            Err(Error::new(format!("this is not {} text: it holds a NUL character", encoding.name()))
                .at(path, Some(line_at(&text, offset)))
                .hint("save the file as UTF-8, without that character"))
        }
        Some(offset) => Err(Error::new(format!("this is not {} text", encoding.name()))
            .at(path, Some(line_at(&text, offset)))
            .hint("save the file as UTF-8")),
    }
}

/// The line, from 1, that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// The root certificates of a PEM file, or the one of a DER file.
pub fn certificates(path: &Path, bytes: Vec<u8>) -> Result<Vec<CertificateDer<'static>>> {
    let found = match decode(path, &bytes) {
        Ok(text) => CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>().unwrap_or_default(),
        Err(_) => vec![CertificateDer::from(bytes)],
    };
    if found.is_empty() || found.iter().any(|root| webpki::anchor_from_trusted_cert(root).is_err()) {
        let hint = "give the authority's root certificate, in PEM or DER";
        return Err(Error::new("the file holds no certificate, or a damaged one").at(path, None).hint(hint));
    }
    Ok(found)
}
