//! What is computed from a verified run: replays, the analysis, comparisons and transcripts. No file is opened here.
//!
//! Each module imports only from those listed before it in this file.
//!
//! Programs should depend on `sealrun`, which keeps its names from one release to the next. This crate doesn't.

// Blank lines keep rustfmt from sorting the modules.
#[warn(missing_docs)]
pub mod analysis;

mod verification;

#[warn(missing_docs)]
pub mod replay;

#[warn(missing_docs)]
pub mod compare;

pub mod transcript;

pub use verification::Verification;

/// A hash of this crate's source.
pub const SOURCE_HASH: &str = env!("SOURCE_HASH");
