//! The order of the cells, and working through them, a number at once, until the run closes or pauses.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use tokio::task::JoinSet;
use tracing::Instrument;

use super::{Progress, Projection, RunSummary, job::Job, notarizing, session::Session};
use sealrun_analysis::analysis::Endings;
use sealrun_core::{
    Error, Result,
    event::{Amount, Pause, Preflight, RunClosed, RunEvent, RunPaused},
    journal::Digest,
    json,
    plan::{Plan, Rules},
    text,
    verify::{Deferred, Reused, Stamp, StampCode, VerifiedRun},
};
use sealrun_store::{disk::RunDir, random};

/// Episodes that begin together get their replies together, and then wait for each other at every step of every turn.
/// So only this many begin at once, and each further one after a gap.
const FIRST_WAVE: usize = 32;
const START_GAP: Duration = Duration::from_millis(1);

/// Keeps each task's cells together, and within them the arms of each model, point and seed side by
/// side in a drawn order. An early stop or a provider's drift thus hits all arms alike.
fn arrange(plan: &Plan, jobs: &mut [Job]) {
    let baselines = plan.baselines();
    let index = plan.setup_index();
    for block in jobs.chunk_by_mut(|a, b| a.cell.task.id == b.cell.task.id) {
        block.sort_by_cached_key(|Job { cell, .. }| {
            let group = index.get(&Arc::as_ptr(&cell.setup)).and_then(|&setup| baselines[setup]);
            (group, cell.seed, Digest::of(&json::to_vec(&(plan.study.order_seed, cell.id))))
        });
    }
}

impl Session {
    /// `first` is what earlier preflights found, if any has passed. `deferred` is what is left to check of a resumed run.
    pub async fn execute(
        mut self,
        plan: &Plan,
        first: Option<&Preflight>,
        mut jobs: Vec<Job>,
        mut stamps: Vec<Stamp>,
        deferred: Option<(VerifiedRun, Deferred)>,
    ) -> Result<RunSummary> {
        let before = self.meter.update(|_| ());
        let planned = jobs.len();
        jobs.retain(|job| self.source.as_ref().is_none_or(|source| source.has(&job.cell)));
        let unscorable = (planned - jobs.len()) as u64;
        if !jobs.is_empty() {
            self.freeze_reused(plan, &jobs)?;
            self.preflight(plan, first).await?;
            self.hold_to_reused_models(plan);
            for (name, was) in first.iter().flat_map(|first| &first.models) {
                let change = self.identities.get(name).and_then(|now| now.change_from(was));
                let waiver = plan.study.analysis.waive.model.as_deref();
                if let Some(change) = change {
                    stamps.retain(|stamp| stamp.code != StampCode::ModelChanged);
                    stamps.push(Stamp::of_model_change(name, &change, waiver));
                }
            }
        }
        arrange(plan, &mut jobs);
        let blocks = jobs
            .chunk_by(|a, b| a.cell.task.id == b.cell.task.id)
            .take(self.stop_after.map_or(usize::MAX, |n| n.get() as usize));
        let unfinished = self.unfinished.get_mut().unwrap_or_else(PoisonError::into_inner);
        unfinished.extend(blocks.map(|block| (block[0].cell.task.id.clone(), block.len())));
        let cut_short = jobs.drain(unfinished.values().sum::<usize>()..).len() > 0;
        let count = jobs.len().min(self.jobs.get() as usize);
        let began = Instant::now();
        let shared = Arc::new((self, Mutex::new(jobs.into_iter())));
        let mut workers = JoinSet::new();
        if let Some((run, rest)) = deferred {
            let shared = shared.clone();
            workers.spawn_blocking(move || {
                check_the_rest(&run, rest, &shared.0.dir).inspect_err(|_| shared.0.pauser.pause())
            });
        }
        let session = &shared.0;
        let mut result = Ok(());
        for n in 0..count {
            if n >= FIRST_WAVE {
                tokio::time::sleep_until((began + START_GAP * (n - FIRST_WAVE) as u32).into()).await;
            }
            if session.pauser.reason().is_some() || shared.1.lock().unwrap_or_else(PoisonError::into_inner).len() == 0 {
                break;
            }
            let shared = shared.clone();
            workers
                .spawn(async move { shared.0.work_through(&shared.1).await.inspect_err(|_| shared.0.pauser.pause()) });
        }
        // After an error the others stop at their next chance, so that what they have paid for is journaled.
        while let Some(ended) = workers.join_next().await {
            result = result.and(ended.unwrap_or_else(|panic| {
                session.pauser.pause();
                Err(Error::new(format!("an episode stopped short: {panic}")))
            }));
        }
        let progress = session.meter.update(|_| ());
        session.world.toolbox.close(progress.scored < progress.cells).await;
        result?;
        if cut_short {
            session.pauser.pause_for(Pause::StopAfter, session.first_failure.get().cloned());
        }
        let projection = project(&before, &progress, began.elapsed().as_secs_f64());
        let summary = session.finish(progress, projection, stamps, unscorable).await?;
        Ok(RunSummary { reused: Reused::of(plan, &session.reused), ..summary })
    }

    async fn work_through(&self, queue: &Mutex<std::vec::IntoIter<Job>>) -> Result<()> {
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        while let Some(job) = next().filter(|_| self.pauser.reason().is_none()) {
            let span = tracing::info_span!("cell", id = %job.cell.id, label = job.cell.label());
            self.work(job).instrument(span).await?;
        }
        Ok(())
    }

    /// `unscorable` cells have no outcome in the source of a rescore, and so can never be scored.
    async fn finish(
        &self,
        progress: Progress,
        projection: Option<Projection>,
        mut stamps: Vec<Stamp>,
        unscorable: u64,
    ) -> Result<RunSummary> {
        let reason =
            (unscorable > 0).then(|| format!("the source has no outcome for {}", text::count(unscorable, "cell")));
        let mut closed = progress.scored + unscorable == progress.cells;
        let notary = self.world.witness.as_ref().map(|witness| &witness.notary);
        let mut events = Vec::new();
        if closed {
            match notarizing::store_receipts(notary, &self.created, &self.dir).await {
                Ok(notarized) => events.extend(notarized.map(RunEvent::from)),
                Err(error) => {
                    closed = false;
                    self.pauser.pause_for(Pause::Unavailable, Some(error.message().to_owned()));
                }
            }
        }
        let salt = random::salt();
        let failures = || match self.first_set_aside.get() {
            Some(cause) => (Pause::Unavailable, Some(cause.clone())),
            None => (Pause::Failures, self.first_failure.get().cloned()),
        };
        let (pause, cause) = (!closed).then(|| self.pauser.reason().unwrap_or_else(failures)).unzip();
        let close = RunClosed { scored: progress.scored, unscored: unscorable, reason: reason.clone(), salt };
        events.push(pause.map_or(close.into(), |reason| RunPaused { reason, salt }.into()));
        let root = self.journal.append_checkpointed(events).await?;
        notarizing::store_closing(notary.filter(|_| closed), &self.created, &self.dir, root).await?;
        let projection = projection.filter(|_| pause == Some(Pause::StopAfter));
        let tally = self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        tally.stamp(&mut stamps);
        if self.created.rules == Rules::V1 {
            // Only a reading of the journals finds errata, and the stamps are from before this start's episodes.
            stamps.retain(|stamp| stamp.code != StampCode::Errata);
            stamps.push(Stamp::of_possible_errata());
        }
        let endings = tally.endings.to_vec();
        Ok(RunSummary {
            closed,
            pause,
            cause: cause.flatten().or(reason),
            path: self.dir.root().display().to_string(),
            run: self.created.run,
            root,
            projection,
            reused: None,
            warnings: Endings::warnings(&endings),
            endings,
            flagged: Vec::new(),
            unexplained: tally.unexplained(),
            stamps,
            unauthorized: self.strangers.load(std::sync::atomic::Ordering::Relaxed),
            progress,
        })
    }
}

/// `seconds` is how long this start took from `before` to `after`.
fn project(before: &Progress, after: &Progress, seconds: f64) -> Option<Projection> {
    let [done_before, done] = [before, after].map(|progress| progress.scored + progress.failed);
    let scale = |amount: u64, _| (amount as f64 * after.cells as f64 / done as f64).round() as u64;
    (done > done_before).then(|| Projection {
        total: Amount::from(after.usage).zip(Amount::default(), scale),
        seconds_left: seconds * (after.cells - done) as f64 / (done - done_before) as f64,
    })
}

fn check_the_rest(run: &VerifiedRun, rest: Deferred, dir: &RunDir) -> Result<()> {
    let path = run.path().display();
    let orphans = rest.finish(run)?.map_err(|finding| {
        Error::new(format!("{path} can't be resumed: its evidence doesn't verify\n{finding}"))
            .hint(format!("see `audit verify {path}`"))
            .of_evidence()
    })?;
    orphans.iter().try_for_each(|blob| dir.remove(blob))
}
