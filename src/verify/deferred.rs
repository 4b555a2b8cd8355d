//! The resume of a large run need not wait for the journals of blocks that are done, since no further work depends on
//! them. They are checked while it goes on, and before it writes a pause or a close.

use std::collections::HashSet;

use super::{
    Attempt, Contents, Finding, Tally, Verdict, VerifiedRun, Within,
    cells::{self, Version},
    check_run,
    episode::Context,
    journals,
    run_log::{Claim, is_scored},
};
use crate::{
    Result,
    journal::{Digest, Trust, evidence::Evidence, layout, line::Position},
    plan::{Plan, Targets},
    registration::Roots,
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

/// Checks a run that is to go on under this plan. With a [`Deferred`], its blocks that are done have only what
/// `run.jsonl` says of them.
pub fn verify_for_resume(
    evidence: Evidence,
    trust: &Trust,
    (hash, plan, targets): (Digest, &Plan, &Targets),
) -> Result<Option<(VerifiedRun, Option<Deferred>)>> {
    let known = Version { hash, plan: plan.clone(), targets: targets.clone(), is_part: false };
    let within = Within { known: Some(&known), defers: true, ..Within::default() };
    let mut found = check_run(evidence, (trust, &Roots::default()), within)?;
    Ok(found.run().map(|run| (run, found.deferred.take())))
}

impl Deferred {
    /// Takes the blocks that are done out of `claims`. An outside agent's episodes all bear on the run's stamps.
    pub(super) fn of(plan: &Plan, claims: &mut [Vec<Claim>]) -> Option<Self> {
        let take = |block: &mut [Vec<Claim>]| {
            let is_done = block.iter().all(|claims| is_scored(claims));
            Vec::from_iter(block.iter_mut().map(|claims| if is_done { std::mem::take(claims) } else { Vec::new() }))
        };
        (claims.len() >= MANY_CELLS && !plan.is_observed() && plan.study.derived.is_none())
            .then(|| Self { claims: claims.chunks_mut(plan.block_len()).flat_map(take).collect(), ..Self::default() })
    }

    /// Adds the attempts as they are claimed.
    pub(super) fn stand_in(&self, attempts: &mut [Vec<Attempt>]) {
        let claimed = |claim: &Claim| Attempt {
            number: claim.attempt,
            status: claim.end.map(|(status, _)| status),
            rescores: false,
            episode: Default::default(),
            spend: claim.end.map(|(_, usage)| usage).unwrap_or_default(),
            shard: 0,
            sealed: Position::START,
            granted: false,
            began: None,
            unscored: None,
        };
        for (attempts, claims) in attempts.iter_mut().zip(&self.claims).filter(|(_, claims)| !claims.is_empty()) {
            *attempts = claims.iter().map(claimed).collect();
        }
    }

    /// Gives the blobs that nothing named when the run was opened, or else the first thing that is wrong.
    pub fn finish(self, run: &VerifiedRun) -> Result<Result<Vec<String>, Finding>> {
        let Contents { evidence, log, plan, targets, .. } = &*run.contents;
        let (context, versions) = (Context { evidence, log, source: None }, [(log.plan(), plan, targets)]);
        let (mut tally, mut claims) = (Tally { blobs: self.named, ..Tally::default() }, self.claims.into_iter());
        for cells in plan.cells.chunks(MANY_CELLS.next_multiple_of(plan.block_len())) {
            cells::check(&context, &versions, (cells, claims.by_ref().take(cells.len()).collect()), &mut tally)?;
            if let Some(finding) = tally.findings.iter().find(|it| it.verdict == Verdict::Fails || tally.unchecked) {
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
