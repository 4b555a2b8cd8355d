//! The checkpoint: a C2SP signed note in tlog-checkpoint form.
//!
//! ```text
//! sealrun/<run id>
//! <lines of run.jsonl>
//! <Merkle root, base64>
//!
//! — sealrun/<run id> <base64 of the key's 4-byte id and the signature>
//! ```
//!
//! A chain can be cut at any seal and still hold. The checkpoint is what says how long it was.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Digest, PublicKey, RunId, Sign};

/// The most bytes that a checkpoint file may have.
pub const MAX_BYTES: u64 = 1 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Checkpoint {
    pub run: RunId,
    pub size: u64,
    pub root: Digest,
}

/// A checkpoint whose signature has not been checked yet.
pub struct Note {
    pub claim: Checkpoint,
    key_id: [u8; 4],
    signature: [u8; 64],
}

impl Checkpoint {
    /// The bytes of the `checkpoint` file.
    pub fn sign(&self, signer: &impl Sign) -> String {
        let signature = signer.sign(self.body().as_bytes());
        Note { claim: *self, key_id: self.key_id(&signer.public_key()), signature }.text()
    }

    fn origin(&self) -> String {
        format!("sealrun/{}", self.run)
    }

    fn body(&self) -> String {
        format!("{}\n{}\n{}\n", self.origin(), self.size, BASE64_STANDARD.encode(self.root.0))
    }

    fn key_id(&self, key: &PublicKey) -> [u8; 4] {
        const ED25519: u8 = 1;
        Digest::of_parts(&[self.origin().as_bytes(), b"\n", &[ED25519], key.as_bytes()]).prefix()
    }
}

impl Note {
    /// Reads a note that is spelled exactly as [`Checkpoint::sign`] spells it.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut lines = str::from_utf8(bytes).ok()?.lines();
        let run = RunId::parse(lines.next()?.strip_prefix("sealrun/")?)?;
        let size = lines.next()?.parse().ok()?;
        let root = Digest(BASE64_STANDARD.decode(lines.next()?).ok()?.try_into().ok()?);
        let signed = BASE64_STANDARD.decode(lines.nth(1)?.rsplit(' ').next()?).ok()?;
        let (key_id, signature) = signed.split_first_chunk()?;
        let note =
            Self { claim: Checkpoint { run, size, root }, key_id: *key_id, signature: signature.try_into().ok()? };
        (note.text().as_bytes() == bytes).then_some(note)
    }

    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        self.key_id == self.claim.key_id(key) && key.verifies(self.claim.body().as_bytes(), &self.signature)
    }

    fn text(&self) -> String {
        let signed = BASE64_STANDARD.encode([&self.key_id[..], &self.signature].concat());
        format!("{}\n— {} {signed}\n", self.claim.body(), self.claim.origin())
    }
}
