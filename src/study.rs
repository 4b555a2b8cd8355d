//! From a study file to a checked plan. Every mistake is found here, before anything is spent.
//!
//! A study can also be the recording of a program:
//!
//! ```no_run
//! use sealrun::{journal::Home, run::Runner, study::{Recording, Study}};
//!
//! # async fn example() -> sealrun::Result<()> {
//! let mut recording = Recording::new(vec!["python".into(), "agent.py".into()]);
//! recording.limits.tokens = Some(50_000);
//! let (study, _) = Study::recording(&recording)?;
//! Runner::new(&study, Home::locate()?.signer()?).run("runs/mine").await?;
//! # Ok(())
//! # }
//! ```

pub use sealrun_run::study::{
    GivenLimits, LogStudy, Recording, Study, TableStudy, TokenPrices, load_analysis, load_plan,
};
