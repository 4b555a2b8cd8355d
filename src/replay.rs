//! Rebuilding trajectories offline, and showing where they depart from the journal.

pub use sealrun_analysis::replay::{
    CellDifference, Difference, Divergence, PlanChange, Replay, difference, difference_of, replay, replay_changed,
};
