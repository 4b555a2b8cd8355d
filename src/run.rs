//! The live executor: it gives the episode machine its inputs from the world, and journals them.
//!
//! ```no_run
//! use sealrun::{journal::Home, run::Runner, study::Study};
//!
//! # async fn example() -> sealrun::Result<()> {
//! let study = Study::load("study.toml")?;
//! let summary = Runner::new(&study, Home::locate()?.signer()?).run("runs/first").await?;
//! assert!(summary.closed);
//! # Ok(())
//! # }
//! ```

pub use sealrun_run::derived::{ForkOptions, fork};
pub use sealrun_run::run::{
    Amendment, BrokenTask, CellForecast, Ended, EpisodeScorer, Forecast, Hole, Matching, Pauser, Progress, Projection,
    RunSummary, Runner, Scorer, TaskCheck, TaskScores, Unexplained, amend, announce, check_tasks,
    check_tasks_without_cheaters, close, close_at_notary, forecast, replay_program, rerun_tools,
};
