//! What is computed from a verified run: transcripts, their scan, the analysis, replays and comparisons. No file is opened here.
//!
//! Each module imports only from those listed before it in this file.
//!
//! Programs should depend on `sealrun`, which keeps its names from one release to the next. This crate doesn't.

// Blank lines keep rustfmt from sorting the modules.
mod direction;

pub mod transcript;

#[warn(missing_docs)]
pub mod scan;

#[warn(missing_docs)]
pub mod analysis;

#[warn(missing_docs)]
pub mod blind;

mod verification;

#[warn(missing_docs)]
pub mod replay;

#[warn(missing_docs)]
pub mod compare;

pub use verification::Verification;

/// A hash of this crate's source.
pub const SOURCE_HASH: &str = env!("SOURCE_HASH");
