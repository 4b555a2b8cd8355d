//! Each cell's attempts, against the plan that was in force for each, and each block's arms against each other.

use std::collections::HashMap;

use rayon::prelude::*;

use super::{
    Attempt, Code, Finding, Source, Tally,
    episode::{Context, Planned},
    run_log::{Claim, RunLog},
};
use crate::{
    Result,
    event::Status,
    journal::{Digest, evidence::Evidence, layout},
    json,
    plan::{Cell, CellId, Plan, Targets},
};

/// The first plan, or an amended one.
pub struct Version {
    pub hash: Digest,
    pub plan: Plan,
    pub targets: Targets,
}

/// Returns the attempts at each cell of the last of `versions`.
pub fn check(
    (evidence, source): (&Evidence, Option<&Source>),
    log: &mut RunLog,
    versions: &[Version],
    tally: &mut Tally,
) -> Result<Vec<Vec<Attempt>>> {
    let Some((last, earlier)) = versions.split_last() else { return Ok(Vec::new()) };
    let earlier: Vec<HashMap<CellId, &Cell>> =
        earlier.iter().map(|version| version.plan.cells.iter().map(|cell| (cell.id, cell)).collect()).collect();
    let claims: Vec<_> =
        last.plan.cells.iter().map(|cell| log.claims.swap_remove(&cell.id).unwrap_or_default()).collect();
    for (cell, claims) in std::mem::take(&mut log.claims) {
        tally.findings.push(match earlier.iter().any(|cells| cells.contains_key(&cell)) {
            true => about(
                &claims[0],
                Code::ForbiddenAmendment,
                format!("an amendment dropped cell {cell}, which had been run"),
            ),
            false => about(&claims[0], Code::UnexpectedEpisode, format!("the plan has no cell {cell}")),
        });
    }
    let context = Context { evidence, log, source };
    let checked = last.plan.cells.par_iter().zip(claims).map(|(current, claims)| {
        let (mut tally, mut attempts) = (Tally::default(), Vec::with_capacity(claims.len()));
        for (n, claim) in claims.iter().enumerate() {
            let (Version { hash, plan, targets }, outdated) = (&versions[claim.version], claim.version < earlier.len());
            let Some(cell) = (if outdated { earlier[claim.version].get(&current.id).copied() } else { Some(current) })
            else {
                tally.stop(about(claim, Code::UnexpectedEpisode, format!("the plan had no cell {} then", current.id)));
                break;
            };
            tally.findings.extend(forbidden(claim, &claims[..n], current, plan.study.max_attempts));
            if let Some(what) = outdated.then(|| cell.changed_in(current)).flatten().filter(|_| claim.is_binding()) {
                tally.findings.push(about(
                    claim,
                    Code::ForbiddenAmendment,
                    format!("cell {} had been run, and an amendment changed {what}", cell.id),
                ));
            }
            let attempt =
                context.check(&Planned { plan: *hash, cell, targets, outdated }, claim, attempts.last(), &mut tally)?;
            attempts.push(attempt);
        }
        Ok((attempts, tally))
    });
    let mut attempts = Vec::with_capacity(last.plan.cells.len());
    for (cell_attempts, cell_tally) in checked.collect::<Result<Vec<_>>>()? {
        attempts.push(cell_attempts);
        tally.merge(cell_tally);
    }
    tally.findings.extend(unfrozen(&last.plan, &attempts));
    Ok(attempts)
}

fn about(claim: &Claim, code: Code, message: String) -> Finding {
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
    let (again, status) = (
        about(claim, Code::ForbiddenAttempt, format!("cell {} was tried again", cell.id)),
        before.last()?.end.map(|end| end.0),
    );
    let failures = before
        .iter()
        .filter(|claim| claim.end.is_some_and(|(status, _)| status == Status::InfrastructureFailure))
        .count();
    match status {
        Some(Status::ScoringFailure) => None,
        Some(status) if status.earns_attempt() => (failures >= max_attempts as usize)
            .then(|| again.comparing(format!("at most {max_attempts} attempts"), failures + 1)),
        _ => Some(again.comparing("a failed attempt before it", status.map_or("an open one", Status::as_str))),
    }
}

/// The outcomes of one task and seed must all have begun with the same workspace and observation.
fn unfrozen(plan: &Plan, attempts: &[Vec<Attempt>]) -> Vec<Finding> {
    let (mut first, mut findings) = (HashMap::new(), Vec::new());
    for (cell, attempts) in plan.cells.iter().zip(attempts) {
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
            let finding = Finding::new(Code::Unbalanced, layout::episode(cell.id, attempt.number), None, message);
            findings.push(finding.comparing(json::to_value(&expected), json::to_value(&state)));
        }
    }
    findings
}
