//! Runs on a disk: opening and verifying them, writing them durably, and the keys and secrets that go with that.
//!
//! Each module imports only from those listed before it in this file.
//!
//! Programs should depend on `sealrun`, which keeps its names from one release to the next. This crate doesn't.

// Blank lines keep rustfmt from sorting the modules.
pub mod input;

pub mod random;

pub mod secrets;

pub mod exposure;

pub mod files;

pub mod mark;

pub mod lease;

pub mod device;

pub mod disk;

#[warn(missing_docs)]
pub mod keys;

pub mod writer;

#[warn(missing_docs)]
pub mod registry;

#[warn(missing_docs)]
pub mod verify;

pub mod cache;

#[cfg(test)]
mod tests;

/// A hash of this crate's source.
pub const SOURCE_HASH: &str = env!("SOURCE_HASH");
