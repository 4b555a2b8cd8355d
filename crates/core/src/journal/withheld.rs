//! The note by which a copy of a run leaves out its targets, and those of the runs within it.
//!
//! ```text
//! sealrun withheld v1
//! <run id>
//! <Merkle root, hex>
//! <Ed25519 signature over the lines above, base64>
//! ```
//!
//! Without it, anyone could delete the targets and so keep the scores from being checked.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Digest, PublicKey, RunId, Sign};

pub const MAX_BYTES: u64 = 1 << 10;

fn body(run: RunId, root: Digest) -> String {
    format!("sealrun withheld v1\n{run}\n{root}\n")
}

pub fn sign(run: RunId, root: Digest, signer: &impl Sign) -> String {
    let body = body(run, root);
    format!("{body}{}\n", BASE64_STANDARD.encode(signer.sign(body.as_bytes())))
}

/// Whether `note` is the one for this evidence.
pub fn holds(note: &[u8], run: RunId, root: Digest, key: &PublicKey) -> bool {
    let body = body(run, root);
    let base64 = note.strip_prefix(body.as_bytes()).and_then(|rest| rest.strip_suffix(b"\n"));
    let signature = base64.and_then(|base64| BASE64_STANDARD.decode(base64).ok()?.try_into().ok());
    signature.is_some_and(|signature| key.verifies(body.as_bytes(), &signature))
}
