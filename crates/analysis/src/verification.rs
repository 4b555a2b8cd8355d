//! The result of verifying a run, from which all else here starts.

use sealrun_core::{
    plan::AnalysisPlan,
    verify::{Checked, Report, UnverifiedRun, VerifiedRun},
};

use crate::analysis::{Analysis, Refusal, StatedRange, analyze, analyze_bounds, analyze_with, unverified};

/// The result of verifying a run.
#[derive(Debug)]
pub struct Verification {
    /// The verdicts and the findings.
    pub report: Report,
    run: Option<VerifiedRun>,
    /// What could be read, right or wrong.
    pub(crate) episodes: Option<UnverifiedRun>,
}

impl From<Checked> for Verification {
    fn from(checked: Checked) -> Self {
        Self { run: checked.run(), episodes: checked.unverified(), report: checked.into_report() }
    }
}

impl Verification {
    /// The run, if all its evidence was checked and none of it is wrong. It may still be
    /// incomplete, or signed by a key that the reader doesn't know; its stamps say so.
    pub fn run(&self) -> Option<VerifiedRun> {
        self.run.clone()
    }

    /// The same, where the scan of its run is kept on this shelf.
    #[doc(hidden)]
    pub fn with_shelf(self, shelf: std::sync::Arc<dyn sealrun_core::verify::Shelf>) -> Self {
        Self { run: self.run.map(|run| run.with_shelf(shelf)), ..self }
    }

    /// [`analyze`]s the run if its evidence holds, and otherwise gives the findings as refusals.
    pub fn analyze(&self) -> Result<Analysis, Vec<Refusal>> {
        analyze(&self.run().ok_or_else(|| unverified(&self.report))?)
    }

    /// The same with [`analyze_bounds`].
    pub fn analyze_bounds(&self, ranges: &[StatedRange]) -> Result<Analysis, Vec<Refusal>> {
        analyze_bounds(&self.run().ok_or_else(|| unverified(&self.report))?, ranges)
    }

    /// The same with [`analyze_with`].
    pub fn analyze_with(&self, other: &AnalysisPlan) -> Result<Analysis, Vec<Refusal>> {
        analyze_with(&self.run().ok_or_else(|| unverified(&self.report))?, other)
    }
}
