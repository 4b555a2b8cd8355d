//! The resume of a large run need not wait for the journals of blocks that are done, since no further work depends on
//! them. They are checked while it goes on, and before it writes a pause or a close.

use std::collections::HashSet;

use super::{
    Begun, Contents, Expected, Finding, Keys, Plugins, Tally, VerifiedRun, Within,
    cells::{self, Version},
    check_begun,
    claim::{Claim, is_scored},
    episode::Context,
    journals,
};
use crate::{
    Result,
    event::{Spend, Status},
    journal::{Digest, layout},
    plan::{Plan, Targets},
};

/// A run with fewer cells is checked whole at once. It is also about how many are checked together afterwards.
const MANY_CELLS: usize = 2048;

/// The checks that are still to do.
#[derive(Debug, Default)]
pub struct Deferred {
    /// By cell, the attempts whose journals were not read.
    claims: Vec<Vec<Claim>>,
    /// The blobs that all else names.
    pub(super) named: HashSet<Digest>,
}

pub struct Resumable {
    pub run: VerifiedRun,
    pub deferred: Option<Deferred>,
    /// The hash of the plan that it is to go on under.
    pub plan: Digest,
}

/// Checks a run that is to go on under this plan. With a [`Deferred`], its blocks that are done seem to have no
/// attempt. The plan is hashed while `begin` works.
pub fn verify_for_resume(
    begin: impl FnOnce() -> Result<Begun> + Send,
    keys: &dyn Keys,
    plugins: Plugins,
    plan: &Plan,
    targets: &Targets,
) -> Result<Option<Resumable>> {
    let (begun, hash) = rayon::join(begin, || plan.hash());
    let known = Version { hash, plan: plan.clone(), targets: targets.clone(), is_part: false };
    let within = Within { known: Some(&known), defers: true, ..Within::top(plugins) };
    let mut found = check_begun(begun?, Expected::of_keys(keys), within)?;
    Ok(found.run().map(|run| Resumable { run, deferred: found.deferred.take(), plan: hash }))
}

impl Deferred {
    /// Takes the blocks that are done out of `claims`. An outside agent's episodes all bear on the run's stamps.
    pub(super) fn of(plan: &Plan, claims: &mut [Vec<Claim>]) -> Option<Self> {
        let take = |block: &mut [Vec<Claim>]| {
            let is_done = block.iter().all(|claims| is_scored(claims));
            Vec::from_iter(block.iter_mut().map(|claims| if is_done { std::mem::take(claims) } else { Vec::new() }))
        };
        (claims.len() >= MANY_CELLS
            && !plan.is_observed()
            && plan.study.derived.is_none()
            && plan.study.reuse.runs.is_empty())
        .then(|| Self { claims: claims.chunks_mut(plan.block_len()).flat_map(take).collect(), ..Self::default() })
    }

    /// How each attempt at the cell of this index ended, if its journals were left unread.
    pub fn endings(&self, cell: usize) -> impl Iterator<Item = (Status, Spend)> {
        self.claims[cell].iter().filter_map(|claim| claim.end)
    }

    /// Whether the last of those attempts gave no answer.
    pub fn lacks_answer(&self, cell: usize) -> bool {
        self.claims[cell].last().is_some_and(|claim| claim.no_answer)
    }

    pub(super) fn journals(&self, plan: &Plan) -> impl Iterator<Item = String> {
        plan.cells.iter().zip(&self.claims).flat_map(|(cell, claims)| cells::journals_of(cell, claims))
    }

    /// Gives the blobs that nothing named when the run was opened, or else the first thing that is wrong.
    pub fn finish(self, run: &VerifiedRun) -> Result<Result<Vec<String>, Finding>> {
        let Contents { evidence, log, plan, targets, .. } = &*run.contents;
        let context = Context { evidence, log, source: None, reused: &[], notes: None };
        let versions = [(log.plan(), plan, targets)];
        let mut tally = Tally { blobs: self.named, ..Tally::default() };
        let mut claims = self.claims.into_iter();
        for cells in plan.cells.chunks(MANY_CELLS.next_multiple_of(plan.block_len())) {
            cells::check(&context, &versions, (cells, claims.by_ref().take(cells.len()).collect()), &mut tally)?;
            if let Some(finding) = tally.findings.first() {
                return Ok(Err(finding.clone()));
            }
        }
        let mut orphans = Vec::new();
        for (file, digest) in evidence.files().filter_map(|file| Some((file, layout::blob_digest(file)?))) {
            if !tally.blobs.contains(&digest) {
                if let Err(flaw) = evidence.check_blob(digest, evidence.present(file)?.len())? {
                    return Ok(Err(journals::blob_finding(digest, &flaw)));
                }
                orphans.push(file.to_owned());
            }
        }
        Ok(Ok(orphans))
    }
}
