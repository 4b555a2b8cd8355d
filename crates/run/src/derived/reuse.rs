//! Turning a study into one that takes its unchanged cells from earlier runs.

use std::{path::Path, sync::Arc};

use crate::{run::stored_reuse, study::Study};
use sealrun_analysis::replay;
use sealrun_core::{
    Error, Result,
    journal::{Digest, layout},
    plan::{Cell, Plan, Reuse, ReusedRun, Targets, Task},
    verify::{self, Source, VerifiedRun},
};
use sealrun_store::keys::Trust;

impl Study {
    /// This study as one that takes every cell whose work is unchanged from these finished runs, and runs only the rest.
    /// The runs are embedded in the new one. Without any, the study stays as it is.
    pub fn reusing(self, runs: Vec<VerifiedRun>) -> Result<Self> {
        let study = self.built_on(runs)?;
        for source in study.reused.iter() {
            let cells = &study.plan.cells;
            if !cells.iter().any(|cell| source.has_work_of(cell)) {
                let change = cells.iter().find_map(|cell| difference(source.result(cell.id)?.cell, cell));
                let cause = change.unwrap_or("it has none of the study's cells".into());
                return Err(refuse(&source.run, &cause).hint("run the study without reusing that run"));
            }
        }
        Ok(study)
    }

    /// This study as one that reuses what the run in this folder does, to go on with that.
    pub fn reusing_as_stored(self, out: &Path) -> Result<Self> {
        let embedded = |earlier: &ReusedRun| {
            let folder = out.join(layout::source(earlier.run));
            let unsound = || {
                Error::new(format!("the evidence in {} doesn't verify", folder.display()))
                    .hint(format!("see `audit verify {}`", out.display()))
                    .of_evidence()
            };
            sealrun_store::verify::verify(&folder, &Trust::default())?.run().ok_or_else(unsound)
        };
        let runs = stored_reuse(out).iter().map(embedded).collect::<Result<_>>()?;
        self.built_on(runs)
    }

    /// The same for a run that is verified already, to replay or to rescore that. Only its targets' hashes are taken.
    pub fn with_targets_of(mut self, run: &VerifiedRun) -> Self {
        if run.with_sources().iter().any(|(_, run)| run.reused().is_some()) {
            self.keep_target_hashes(&[run]);
        }
        self
    }

    fn built_on(mut self, mut runs: Vec<VerifiedRun>) -> Result<Self> {
        if runs.is_empty() {
            return Ok(self);
        }
        runs.sort_by_key(|run| run.id().to_string());
        runs.dedup_by_key(|run| (run.id(), run.root()));
        self.keep_target_hashes(&Vec::from_iter(&runs));
        let sources = runs.iter().map(source).collect::<Result<Vec<_>>>()?;
        if let Some(cause) = verify::why_not_reusable(&self.plan, &sources) {
            let hint = "name one of them; a run that reused another has that one's cells too";
            return Err(Error::new(format!("the runs can't be reused together: {cause}")).hint(hint));
        }
        let idle = verify::idle_models(&self.plan, &sources);
        self.connections.retain(|name, _| !idle.contains(name));
        let runs = runs.iter().map(|run| ReusedRun { run: run.id(), root: run.root() }).collect();
        self.plan.study.reuse = Reuse { runs, idle };
        self.reused = sources.into();
        Ok(self)
    }

    /// A target's salt derives from all targets, so a further task would change every hash. Each unchanged target gets the
    /// salt that it had instead, which shows that it is unchanged even where the targets are withheld.
    fn keep_target_hashes(&mut self, runs: &[&VerifiedRun]) {
        let earlier: Vec<_> = runs.iter().map(|run| run.targets()).collect();
        let Plan { study, cells, .. } = &mut self.plan;
        let (targets, blob, hashes) = Targets::resalted(&self.targets_blob, &earlier);
        for block in cells.chunk_by_mut(|a, b| a.task.id == b.task.id) {
            let task = Arc::new(Task { target: hashes[&block[0].task.target], ..Task::clone(&block[0].task) });
            block.iter_mut().for_each(|cell| cell.task = task.clone());
        }
        study.targets = Digest::of(&blob);
        self.targets = targets;
        self.targets_blob = blob;
    }
}

fn source(run: &VerifiedRun) -> Result<Source> {
    let depth = run.with_sources().iter().map(|(folder, _)| folder.matches("sources/").count()).max();
    if depth >= Some(verify::MAX_SOURCES) {
        return Err(refuse(run, "it has 8 runs within each other already").hint("reuse one of those"));
    }
    if run.targets().are_withheld() {
        return Err(refuse(run, "this copy withholds the targets").hint("reuse the whole run"));
    }
    let hint = "reuse a finished run of this release; one that is paused can be resumed first";
    Source::to_reuse(run.clone()).map_err(|cause| refuse(run, &cause).hint(hint))
}

/// What is different in a cell that can't be reused.
fn difference(then: &Cell, now: &Cell) -> Option<String> {
    let what = then.why_not_work_of(now)?;
    let diff = replay::work_diff(then, now);
    Some(format!("no cell is unchanged; {} differs in {what}\n{}", now.label(), diff.trim_end()))
}

fn refuse(run: &VerifiedRun, cause: &str) -> Error {
    Error::new(format!("{} can't be reused: {cause}", run.path().display()))
}
