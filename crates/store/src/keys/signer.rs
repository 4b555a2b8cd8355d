//! The private key.

use std::{fmt, sync::Arc};

use aws_lc_rs::signature::Ed25519KeyPair;
use ed25519_dalek::SigningKey;
use sealrun_core::journal::{PublicKey, Sign};

use crate::random;

/// The private key that seals journals.
#[derive(Clone)]
pub struct Signer {
    key: Arc<SigningKey>,
    /// The same key in AWS-LC, which makes the same signatures in less than half the time.
    quick: Arc<Ed25519KeyPair>,
}

impl Signer {
    /// A new random key.
    pub fn generate() -> Self {
        Self::from_seed(&random::bytes())
    }

    /// The key with this RFC 8032 seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let quick = Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed");
        Self { key: Arc::new(SigningKey::from_bytes(seed)), quick: Arc::new(quick) }
    }

    /// The key that checks this one's signatures.
    pub fn public(&self) -> PublicKey {
        PublicKey::from_bytes(self.key.verifying_key().to_bytes())
    }

    /// The seed as its file spells it.
    pub fn secret(&self) -> String {
        hex::encode(self.key.to_bytes())
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Signer({})", self.public().fingerprint())
    }
}

impl Sign for Signer {
    fn public_key(&self) -> PublicKey {
        self.public()
    }

    fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.quick.sign(message).as_ref().try_into().expect("an Ed25519 signature has 64 bytes")
    }
}
