//! Hashes, keys, and whom the reader trusts.

pub use sealrun_core::journal::{Digest, FORMAT, Fingerprint, Payload, PublicKey, RunId, Salt};
pub use sealrun_store::keys::{Home, Signer, Trust};
