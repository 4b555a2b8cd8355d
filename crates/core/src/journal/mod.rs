//! The bytes of the evidence: lines, the chain, seals, keys, checkpoints and blobs.
//!
//! ```text
//! run/
//!   run.jsonl                           the plan's hash, starts, attempts, the close
//!   checkpoint                          signed size and Merkle root of run.jsonl
//!   notary                              in a notarized run, the notary's word on its close
//!   episodes/ab/<cell>.<attempt>.jsonl  one journal per attempt at a cell
//!   blobs/<sha256>                      the plan, the targets, large or binary payloads
//!   sources/<run>/                      in a fork or a rescore, the run that it builds on
//! ```
//!
//! This module knows nothing of what events mean. `docs/format.md` describes the same bytes for
//! readers who don't use Rust.

pub mod batches;
pub mod checkpoint;
pub mod evidence;
pub(crate) mod hex_id;
mod key;
pub mod layout;
pub mod line;
pub mod merkle;
pub mod pack_format;
mod payload;
pub mod reader;
pub mod slice;
pub mod withheld;

pub(crate) use hex_id::hex_id;
pub use hex_id::{Digest, RunId, Salt};
pub use key::{Fingerprint, PublicKey, Sign};
pub use payload::Payload;

/// The version of the evidence format that this program writes.
pub const FORMAT: u32 = 1;
/// What stands in a secret's place.
pub const MASK: &str = "[masked]";
