//! What a run tells its caller, and how the caller pauses it.

use std::sync::{Mutex, PoisonError};

use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::watch;

use super::Unexplained;
use sealrun_analysis::analysis::{Endings, FlaggedScore};
use sealrun_core::{
    event::{Amount, Pause, Spend},
    journal::{Digest, RunId},
};

/// How far a run has come, over all its starts.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Progress {
    /// Planned cells.
    pub cells: u64,
    /// Cells that are scored.
    pub scored: u64,
    /// Cells that failed and get no further attempt.
    pub failed: u64,
    /// Attempts that failed.
    pub failed_attempts: u64,
    /// What all attempts spent.
    pub usage: Spend,
}

/// How a run stands when its program stops. `audit run --json` prints this.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RunSummary {
    /// Every cell that can be is scored, and the run will never change.
    pub closed: bool,
    /// Why it stopped otherwise.
    pub pause: Option<Pause>,
    /// What the server said, or why the first failed cell failed.
    pub cause: Option<String>,
    /// The run's folder.
    pub path: String,
    /// The run's id.
    pub run: RunId,
    /// The Merkle root of `run.jsonl`.
    pub root: Digest,
    /// After a stop at some blocks: what the whole run will come to, if the rest are like those.
    pub projection: Option<Projection>,
    /// What it takes from earlier runs. Its own `usage` leaves that out.
    pub reused: Option<sealrun_core::verify::Reused>,
    /// For each model and arm, the cells that gave no answer or that a limit ended.
    pub endings: Vec<Endings>,
    /// Once the run is closed: each score in which a scan flags a pass, for every model and arm.
    pub flagged: Vec<FlaggedScore>,
    /// The unknown errors and stop reasons that have left cells without a score.
    pub unexplained: Vec<Unexplained>,
    /// Where those counts differ much between models or arms.
    pub warnings: Vec<String>,
    /// What a reader of the run should know.
    pub stamps: Vec<sealrun_core::verify::Stamp>,
    /// Requests that came to a proxy without its token, and were turned away.
    pub unauthorized: u64,
    /// The counts.
    #[serde(flatten)]
    pub progress: Progress,
}

/// A whole run, as far as its first blocks tell.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Projection {
    /// What it will have spent in all.
    pub total: Amount,
    /// How long the rest will take, at the speed of this start.
    pub seconds_left: f64,
}

pub(super) type Observer = Box<dyn Fn(&Progress) + Send + Sync>;

pub(super) struct Meter {
    progress: Mutex<Progress>,
    observer: Option<Observer>,
}

impl Meter {
    pub fn new(progress: Progress, observer: Option<Observer>) -> Self {
        Self { progress: Mutex::new(progress), observer }
    }

    /// Changes the counts, and returns them.
    pub fn update(&self, change: impl FnOnce(&mut Progress)) -> Progress {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut progress);
        if let Some(observer) = &self.observer {
            observer(&progress);
        }
        progress.clone()
    }
}

/// Asks a run to pause. Calls in flight are awaited and journaled, so nothing is paid for twice.
#[derive(Debug, Clone, Default)]
pub struct Pauser(watch::Sender<Option<(Pause, Option<String>)>>);

impl Pauser {
    /// Pauses as a signal does.
    pub fn pause(&self) {
        self.pause_for(Pause::Signal, None);
    }

    /// The first reason stands.
    pub(super) fn pause_for(&self, reason: Pause, cause: Option<String>) {
        self.0.send_modify(|state| _ = state.get_or_insert((reason, cause)));
    }

    pub(super) fn reason(&self) -> Option<(Pause, Option<String>)> {
        self.0.borrow().clone()
    }

    /// Returns once a pause is asked for.
    pub(super) async fn asked(&self) {
        // The sender is `self`, so the channel can't close.
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }
}
