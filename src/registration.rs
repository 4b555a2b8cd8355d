//! A signed statement that a plan exists, made before its run.
//!
//! ```no_run
//! use sealrun::{registration::Registration, run::Runner};
//!
//! # async fn example(study: sealrun::study::Study, signer: sealrun::journal::Signer) -> sealrun::Result<()> {
//! let registration = Registration::sign(study.plan(), &signer)?;
//! registration.save("registration.json")?;
//! Runner::new(&study, signer).registration(Some(registration)).run("runs/first").await?;
//! # Ok(())
//! # }
//! ```

pub use sealrun_core::registration::Registered;
pub use sealrun_run::registration::Registration;
pub use sealrun_store::keys::Roots;
