//! What `run.jsonl` says of one attempt.

use crate::{
    event::{Budget, Grant, Preflight, Spend, Status},
    journal::Digest,
};
use std::sync::Arc;

/// What `run.jsonl` says of one attempt.
#[derive(Debug)]
pub struct Claim {
    pub attempt: u32,
    /// How many amendments came before it.
    pub version: usize,
    /// What preflights had found when it began.
    pub found: Option<Arc<Preflight>>,
    /// The `seq` of the latest event about it.
    pub seq: u64,
    /// Its journal's length and last hash each time that it paused or ended, after that event's `seq`.
    pub heads: Vec<(u64, (u64, Digest))>,
    pub end: Option<(Status, Spend)>,
    /// Its end says that a built-in scorer found no answer.
    pub no_answer: bool,
    /// It was its cell's last when an amendment had all cells scored again.
    pub superseded: bool,
    /// What it may spend before its first grant: nothing of what the budget bounds.
    pub allowance: Budget,
    pub grants: Vec<(u64, Grant)>,
}

/// Whether the last of a cell's attempts ended with its scores.
pub fn is_scored(claims: &[Claim]) -> bool {
    claims
        .last()
        .filter(|claim| !claim.superseded)
        .and_then(|claim| claim.end)
        .is_some_and(|(status, _)| status.is_scored())
}
