//! What the verifier is given besides the evidence.

use rustls_pki_types::CertificateDer;

use crate::{
    imported::Importer,
    journal::{Digest, Fingerprint, PublicKey},
    registration::Algorithms,
};

/// What a reader trusts, and expects of a run.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    /// The signers' keys.
    pub keys: &'a dyn Keys,
    /// The certificates that vouch for timestamps.
    pub tsa_roots: &'a [CertificateDer<'static>],
    /// The evidence root that the run must have, as a paper prints it.
    pub root: Option<Digest>,
    /// The notaries that may vouch for replies. If there is any, one must.
    pub notaries: &'a [Fingerprint],
}

impl<'a> Expected<'a> {
    /// Nothing but these keys.
    pub fn of_keys(keys: &'a dyn Keys) -> Self {
        Self { keys, tsa_roots: &[], root: None, notaries: &[] }
    }
}

/// What a reader knows of signers' keys.
pub trait Keys: Sync {
    /// Whether the reader accepts this key's signatures.
    fn standing(&self, key: &PublicKey) -> KeyStanding;
}

/// What a reader thinks of one key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KeyStanding {
    /// The reader accepts its signatures.
    Trusted,
    /// The reader has ceased to.
    Revoked,
    /// The reader lists the key, but with options that don't allow it. The text says why.
    Barred(String),
    /// The reader has never heard of it.
    Unknown,
}

/// A plain list of the keys that are trusted.
impl Keys for Vec<Fingerprint> {
    fn standing(&self, key: &PublicKey) -> KeyStanding {
        if self.contains(&key.fingerprint()) { KeyStanding::Trusted } else { KeyStanding::Unknown }
    }
}

/// The parts of the verifier that rest on C code or on large libraries, and so are not in this crate.
#[derive(Debug, Clone, Copy)]
pub struct Plugins {
    /// Reads an import's original files again.
    pub importer: &'static dyn Importer,
    /// Checks the signatures of timestamp authorities.
    pub signatures: Algorithms,
}
