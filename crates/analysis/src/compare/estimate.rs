//! The estimate of one difference.

use super::Flip;
use sealrun_core::plan::{Interval, Test};
use sealrun_stats::Ends;

/// B minus A, with its interval and its test.
pub struct Estimate {
    pub sides: [f64; 2],
    pub difference: f64,
    pub ends: Option<Ends>,
    pub interval: Interval,
    pub test: Test,
    pub p: f64,
    pub units: u64,
    /// The label whose values are the units, if the tasks are not.
    pub cluster: Option<String>,
    pub flipped: Vec<Flip>,
}
