//! The episodes of a run whose evidence may be wrong.

use std::{ops::ControlFlow, sync::Arc};

use super::{Attempt, Contents};
use crate::{
    Result,
    episode::Known,
    event::Event,
    plan::{Cell, Targets},
};

/// What it takes to feed a run's journals to the machine again, so as to show where the two part. Nothing vouches for it.
#[derive(Debug, Clone)]
pub struct UnverifiedRun(Arc<Contents>);

impl UnverifiedRun {
    pub(super) fn new(contents: Arc<Contents>) -> Self {
        Self(contents)
    }

    /// The targets.
    pub fn targets(&self) -> &Targets {
        &self.0.targets
    }

    /// Each attempt, after its cell.
    pub fn attempts(&self) -> impl Iterator<Item = (&Cell, &Attempt)> {
        self.0.each_attempt()
    }

    /// The cell as it was planned when this attempt began, and what the attempt's machine knew.
    pub fn began(&self, cell: &Cell, attempt: &Attempt) -> (Cell, Known) {
        let (_, cell, known) = self.0.began(cell, attempt);
        (cell, known)
    }

    /// What the attempt's machine would have known with a changed cell and changed targets.
    pub fn known_with(&self, changed: &Cell, attempt: &Attempt, targets: &Targets) -> Known {
        self.0.known(changed, attempt, targets)
    }

    /// See [`VerifiedRun::visit_events`](super::VerifiedRun::visit_events).
    pub fn visit_events(
        &self,
        cell: &Cell,
        attempt: &Attempt,
        visit: impl FnMut(u64, Event) -> ControlFlow<()>,
    ) -> Result<()> {
        self.0.visit_events(cell, attempt, visit)
    }
}
