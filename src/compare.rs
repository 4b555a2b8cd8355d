//! Runs or foreign logs against each other, paired by task. No plan fixed this beforehand, and the result says so.
//!
//! ```no_run
//! use sealrun::{compare::{Options, compare}, import::LogFiles, report};
//!
//! # fn example() -> sealrun::Result<()> {
//! let [a, b] = ["a.eval", "b.eval"].map(|file| LogFiles::find(None, &[file])?.scores(file));
//! println!("{}", report::comparison(&compare(&[a?, b?], &Options::default())?));
//! # Ok(())
//! # }
//! ```

pub use sealrun_analysis::compare::{Options, Scores, compare, rank};
