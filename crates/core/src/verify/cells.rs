//! Each cell's attempts, against the plan that was in force for each, and each block's arms against each other.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::{
    Attempt, Finding, FindingCode, Tally,
    claim::Claim,
    episode::{Context, Planned},
    run_log::RunLog,
};
use crate::{
    Result,
    event::Status,
    journal::{
        Digest,
        batches::{Batch, batches},
        layout,
    },
    json,
    plan::{Cell, CellId, Plan, Targets},
};

/// No thread is given more at once, so that none is left alone with a long stretch at the end.
const CELLS_IN_A_ROW: usize = 16;

/// The first plan, or an amended one.
pub struct Version {
    pub hash: Digest,
    pub plan: Plan,
    pub targets: Targets,
    /// The plan has only a shard's cells already.
    pub is_part: bool,
}

/// What `run.jsonl` says of each cell of the last of `versions`.
pub fn claims(log: &mut RunLog, versions: &[Version], tally: &mut Tally) -> Vec<Vec<Claim>> {
    let Some((last, earlier)) = versions.split_last() else { return Vec::new() };
    let mut all = std::mem::take(&mut log.claims);
    let claims =
        last.plan.cells.iter().map(|cell| all.get_mut(&cell.id).map(std::mem::take).unwrap_or_default()).collect();
    let once_planned: HashSet<_> = earlier.iter().flat_map(|version| &version.plan.cells).map(|cell| cell.id).collect();
    for (cell, claim) in all.iter().filter_map(|(cell, claims)| Some((cell, claims.first()?))) {
        if once_planned.contains(cell) {
            let message = format!("an amendment dropped cell {cell}, which had been run");
            tally.findings.push(about(claim, FindingCode::ForbiddenAmendment, message));
        } else {
            // Its journal can't be checked, so nothing may be said to hold of the whole.
            tally.stop(about(claim, FindingCode::UnexpectedEpisode, format!("the plan has no cell {cell}")));
            log.damaged = true;
        }
    }
    claims
}

/// Returns the attempts at each of `cells`, which are whole blocks of the last of `versions`.
pub fn check(
    context: &Context,
    versions: &[(Digest, &Plan, &Targets)],
    (cells, claims): (&[Cell], Vec<Vec<Claim>>),
    tally: &mut Tally,
) -> Result<Vec<Vec<Attempt>>> {
    let earlier: Vec<HashMap<CellId, &Cell>> = versions[..versions.len() - 1]
        .iter()
        .map(|(_, plan, _)| plan.cells.iter().map(|cell| (cell.id, cell)).collect())
        .collect();
    let follow = |mut tally: Tally, index: usize, claims: &[Claim], attempts: &mut Vec<Attempt>| {
        let current = &cells[index];
        let mut noted = context.notes.map(|notes| notes.of_cell(index)).unwrap_or_default().into_iter();
        for (n, claim) in claims.iter().enumerate() {
            let (hash, plan, targets) = versions[claim.version];
            let outdated = claim.version < earlier.len();
            let Some(cell) = (if outdated { earlier[claim.version].get(&current.id).copied() } else { Some(current) })
            else {
                tally.stop(about(
                    claim,
                    FindingCode::UnexpectedEpisode,
                    format!("the plan had no cell {} then", current.id),
                ));
                break;
            };
            tally.findings.extend(forbidden(claim, &claims[..n], current, plan.study.max_attempts));
            if let Some(what) = outdated.then(|| cell.changed_in(current)).flatten().filter(|_| claim.is_binding()) {
                tally.findings.push(about(
                    claim,
                    FindingCode::ForbiddenAmendment,
                    format!("cell {} had been run, and an amendment changed {what}", cell.id),
                ));
            }
            let attempt = context.check(
                &Planned { plan: hash, cell, targets, meanings: &plan.study.meanings, outdated },
                claim,
                attempts.last(),
                noted.next(),
                &mut tally,
            )?;
            attempts.push(attempt);
        }
        Ok(tally)
    };
    let mut all = Vec::with_capacity(cells.len());
    let mut claims = claims.into_iter();
    for Batch { now, ahead } in batches(cells.len()) {
        if context.notes.is_none() {
            let left = cells[now.start..].iter().zip(claims.as_slice());
            let journals = left
                .skip(ahead.start - now.start)
                .take(ahead.len())
                .flat_map(|(cell, claims)| journals_of(cell, claims));
            context.evidence.read_ahead(journals.map(|file| (context.evidence, file)));
        }
        let claims = Vec::from_iter(claims.by_ref().take(now.len()));
        let done = all.len();
        // The thread that read the claims gives the attempts room, and thus reuses the memory of claims that are done with.
        all.extend(claims.iter().map(|claims| Vec::with_capacity(claims.len())));
        let each = claims.par_iter().zip(&mut all[done..]).with_max_len(CELLS_IN_A_ROW).enumerate();
        let tallies =
            each.try_fold(Tally::default, |tally, (n, (claims, attempts))| follow(tally, done + n, claims, attempts));
        let tallies = tallies.collect::<Result<Vec<_>>>()?;
        tallies.into_iter().for_each(|own| tally.merge(own));
    }
    tally.findings.extend(unfrozen(cells, &all));
    Ok(all)
}

/// The files of the attempts at a cell.
pub fn journals_of(cell: &Cell, claims: &[Claim]) -> impl Iterator<Item = String> {
    claims.iter().map(|claim| layout::episode(cell.id, claim.attempt))
}

fn about(claim: &Claim, code: FindingCode, message: String) -> Finding {
    Finding::new(code, layout::RUN_JOURNAL, Some(claim.seq), message)
}

impl Claim {
    /// Whether what it did stands for its cell, or may yet.
    fn is_binding(&self) -> bool {
        self.end.is_none_or(|(status, _)| !status.earns_attempt())
    }
}

/// An interruption is nobody's failure, and doesn't use up an attempt.
pub fn forbidden(claim: &Claim, before: &[Claim], cell: &Cell, max_attempts: u32) -> Option<Finding> {
    let again = about(claim, FindingCode::ForbiddenAttempt, format!("cell {} was tried again", cell.id));
    let status = before.last()?.end.map(|end| end.0);
    let failures = before
        .iter()
        .filter(|claim| claim.end.is_some_and(|(status, _)| status == Status::InfrastructureFailure))
        .count();
    match status {
        // Whether the plan explains an ending is checked with the journal, which has its cause.
        Some(Status::ScoringFailure | Status::Unexplained) => None,
        Some(status) if status.is_scored() && before.last()?.superseded => None,
        Some(status) if status.earns_attempt() => (failures >= max_attempts as usize)
            .then(|| again.comparing(format!("at most {max_attempts} attempts"), failures + 1)),
        _ => Some(again.comparing("a failed attempt before it", status.map_or("an open one", Status::as_str))),
    }
}

/// The outcomes of one task and seed must all have begun with the same workspace and observation.
fn unfrozen(cells: &[Cell], attempts: &[Vec<Attempt>]) -> Vec<Finding> {
    let mut first = HashMap::new();
    let mut findings = Vec::new();
    for (cell, attempts) in cells.iter().zip(attempts) {
        let Some(attempt) = attempts.iter().find(|attempt| attempt.episode.has_outcome) else { continue };
        let state = (attempt.episode.workspace, &attempt.episode.observed);
        if state.0.is_none() && state.1.is_empty() {
            continue;
        }
        let (other, expected) = *first.entry((&cell.task.id, cell.seed)).or_insert((cell, state));
        if expected != state {
            let message = format!(
                "{} didn't start from the workspace and the observation that {} did",
                cell.label(),
                other.label()
            );
            let finding =
                Finding::new(FindingCode::Unbalanced, layout::episode(cell.id, attempt.number), None, message);
            findings.push(finding.comparing(json::to_value(&expected), json::to_value(&state)));
        }
    }
    findings
}
