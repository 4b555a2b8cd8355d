//! Running a study: its file, the models, tools and sandboxes that it needs, and the executor.
//!
//! Each module imports only from those listed before it in this file.
//!
//! Programs should depend on `sealrun`, which keeps its names from one release to the next. This crate doesn't.

// Blank lines keep rustfmt from sorting the modules.
pub mod revision;

pub mod awake;

mod locks;

mod regexes;

pub mod net;

pub mod process;

pub mod python;

mod picture;

#[warn(missing_docs)]
pub mod registration;

#[warn(missing_docs)]
pub mod study;

#[warn(missing_docs)]
pub mod notary;

#[warn(missing_docs)]
pub mod backend;

#[warn(missing_docs)]
pub mod tools;

pub mod proxy;

#[warn(missing_docs)]
pub mod gateway;

#[warn(missing_docs)]
pub mod run;

#[warn(missing_docs)]
pub mod derived;
