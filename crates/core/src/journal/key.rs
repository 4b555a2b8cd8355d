//! Ed25519 keys. People exchange them in OpenSSH's notation.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD, prelude::BASE64_STANDARD_NO_PAD};
use ed25519_dalek::{Signature, VerifyingKey};

use super::{Digest, hex_id};

/// The SSH wire encoding of the key type and of the key's length.
const SSH_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

hex_id!(
    /// An Ed25519 public key.
    PublicKey, 32
);

impl PublicKey {
    pub(crate) fn verifies(&self, message: &[u8], signature: &[u8; 64]) -> bool {
        let signature = Signature::from_bytes(signature);
        VerifyingKey::from_bytes(&self.0).is_ok_and(|key| key.verify_strict(message, &signature).is_ok())
    }

    /// The short name to compare with the author, as `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint(Digest::of_parts(&[SSH_PREFIX, &self.0]))
    }

    /// The key as a line of a `.pub` file.
    pub fn to_openssh(&self) -> String {
        format!("ssh-ed25519 {}", BASE64_STANDARD.encode([SSH_PREFIX, &self.0].concat()))
    }

    fn from_openssh(base64: &str) -> Option<Self> {
        let bytes = BASE64_STANDARD.decode(base64).ok()?;
        bytes.strip_prefix(SSH_PREFIX)?.try_into().ok().map(Self)
    }
}

/// The hash that names a public key: `SHA256:` and unpadded base64.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(Digest);

impl Fingerprint {
    /// Reads a fingerprint, an OpenSSH public key or a key in hex. A comment may follow.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let first = words.next()?;
        if let Some(base64) = first.strip_prefix("SHA256:") {
            let bytes = BASE64_STANDARD_NO_PAD.decode(base64).ok()?;
            return Some(Self(Digest(bytes.try_into().ok()?)));
        }
        let key = match first {
            "ssh-ed25519" => PublicKey::from_openssh(words.next()?),
            hex => PublicKey::parse(hex.to_ascii_lowercase()),
        };
        key.map(|key| key.fingerprint())
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SHA256:{}", BASE64_STANDARD_NO_PAD.encode(self.0.0))
    }
}

/// Something that signs with an Ed25519 key. This crate holds no private key itself.
pub trait Sign {
    /// The key that checks the signatures.
    fn public_key(&self) -> PublicKey;

    /// The signature of `message`.
    fn sign(&self, message: &[u8]) -> [u8; 64];
}
