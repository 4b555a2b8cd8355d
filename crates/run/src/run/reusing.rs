//! Holding a run's new cells to the conditions of those that it reuses.

use std::collections::HashSet;

use super::{job::Job, session::Session};
use sealrun_core::{Result, episode::Known, event::Pause, plan::Plan, verify::reused_from};

impl Session {
    /// Gives each task's new cells the workspace and the observation that its reused ones began with.
    pub(super) fn freeze_reused(&mut self, plan: &Plan, jobs: &[Job]) -> Result<()> {
        let is_new = |job: &&Job| !self.reused.is_empty() && reused_from(&self.reused, &job.cell).is_none();
        let tasks: HashSet<_> = jobs.iter().filter(is_new).map(|job| &job.cell.task.id).collect();
        let mut seen = HashSet::new();
        for cell in plan.cells.iter().filter(|cell| tasks.contains(&cell.task.id)) {
            let is_prepared = cell.task.workspace.is_some() || cell.setup.observer.is_some();
            let Some(source) = reused_from(&self.reused, cell).filter(|_| is_prepared) else { continue };
            if seen.insert((&cell.task.id, cell.seed)) {
                let mut known = Known::default();
                source.lend_to(cell, &mut known)?;
                let began = known.unscored.as_ref().and_then(|left| left.environment.as_deref());
                began.into_iter().for_each(|began| self.world.toolbox.freeze(cell, began));
            }
        }
        Ok(())
    }

    /// Pauses the run if a model is no longer what it was for the reused cells, since its column would mix two models.
    pub(super) fn hold_to_reused_models(&self, plan: &Plan) {
        for source in self.reused.iter().filter(|_| plan.study.analysis.waive.model.is_none()) {
            for (name, was) in source.run.served_models(plan) {
                if let Some(change) = self.identities.get(name).and_then(|now| now.change_from(was)) {
                    let cause = format!("the model `{name}` is not what it was in run {}: {change}", source.run.id());
                    self.pauser.pause_for(Pause::ModelChanged, Some(cause));
                }
            }
        }
    }
}
