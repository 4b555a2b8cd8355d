//! The root certificates of timestamp authorities.

use std::path::Path;

use rustls_pki_types::CertificateDer;
use sealrun_core::Result;

use crate::input;

/// The certificates that a reader trusts to vouch for a timestamp's authority.
#[derive(Debug, Clone, Default)]
pub struct Roots(pub(crate) Vec<CertificateDer<'static>>);

impl Roots {
    /// Adds the certificates of a PEM file, or the one of a DER file.
    pub fn add(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.0.extend(sealrun_import::input::certificates(path, input::read_bytes(path, 16 << 20)?)?);
        Ok(())
    }
}
