//! The evidence format of sealrun, and all that it takes to check a run.
//!
//! This crate opens no file, reads no clock, has no network and contains no C. A run's bytes come in through
//! [`journal::evidence::Storage`], and the readers of other programs' logs through [`imported::Importer`].
//!
//! To see how a run is checked, start at [`verify`]. Each module imports only from those listed before it in this file.
//!
//! Programs should depend on `sealrun`, which keeps its names from one release to the next. This crate doesn't.

// Blank lines keep rustfmt from sorting the modules.
pub mod text;

pub mod error;

pub mod json;

pub mod journal;

#[warn(missing_docs)]
pub mod plan;

#[warn(missing_docs)]
pub mod event;

#[warn(missing_docs)]
pub mod labels;

pub mod ledger;

pub mod wire;

pub mod score;

pub mod rules;

pub mod episode;

pub mod imported;

pub mod registration;

pub mod registry;

#[warn(missing_docs)]
pub mod notary;

#[warn(missing_docs)]
pub mod verify;

pub use error::{Error, ErrorKind, Place, Result};

/// A hash of this crate's source.
pub const SOURCE_HASH: &str = env!("SOURCE_HASH");
