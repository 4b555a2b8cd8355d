//! Run experiments on LLM agents into signed journals that anyone can verify, replay and analyze
//! offline.
//!
//! The steps are those of the `audit` program:
//!
//! ```no_run
//! use sealrun::{journal::Home, replay::replay, run::Runner, study::Study, verify::verify};
//!
//! # async fn example() -> sealrun::Result<()> {
//! let (home, study) = (Home::locate()?, Study::load("study.toml")?);
//! Runner::new(&study, home.signer()?).run("runs/first").await?;
//!
//! let verification = verify("runs/first", &home.trust()?)?;
//! assert!(verification.report.ok);
//! assert!(replay(&verification)?.divergences.is_empty());
//! match verification.analyze() {
//!     Ok(analysis) => println!("{}", sealrun::report::analysis(&analysis)),
//!     Err(refusals) => refusals.iter().for_each(|refusal| eprintln!("{refusal}")),
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The `async` calls need a Tokio runtime with I/O and time.
//!
//! To bring your own model, tool or scorer, implement [`backend::Backend`], [`tools::Tool`] or
//! [`run::Scorer`] with [`macro@async_trait`]; `examples/custom` does all three.

#![warn(missing_docs)]

// Blank lines keep rustfmt from sorting the modules. Each imports only from those listed before it.
pub mod journal;

pub mod registration;

pub mod registry;

pub mod verify;

pub mod notary;

pub mod replay;

pub mod analysis;

pub mod compare;

mod outputs;

pub mod report;

pub mod query;

pub mod exposure;

pub mod export;

mod loopback;

pub mod view;

pub mod study;

pub mod backend;

pub mod tools;

pub mod run;

pub mod import;

pub mod scan;

mod label;

pub mod merge;

pub mod pack;

pub mod disclose;

mod schema;

mod cli;

#[doc(hidden)]
pub mod internals;

pub use async_trait::async_trait;
pub use sealrun_core::{Error, ErrorKind, Place, Result, event, plan};
