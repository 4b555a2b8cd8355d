//! Working through the cells, a number of them at once, until the run closes or pauses.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use tokio::task::JoinSet;
use tracing::Instrument;

use super::{
    Pauser, RunSummary, attempt::Attempt, episode_journal::EpisodeJournal, progress::Meter, run_journal::RunJournal,
    world::World,
};
use crate::{
    Error, Result,
    episode::{Known, Machine, RULES},
    event::{
        AttemptEnded, AttemptPaused, AttemptStarted, EpisodeStarted, Identities, Pause, Preflight, RunClosed,
        RunCreated, RunPaused,
    },
    journal::{FORMAT, Salt, Signer, disk::RunDir, layout, line::Position},
    plan::{Cell, Plan, Targets},
};

/// One start of a run, and all that its episodes share.
pub struct Session {
    pub world: World,
    pub dir: RunDir,
    pub journal: RunJournal,
    pub created: RunCreated,
    pub signer: Signer,
    pub targets: Targets,
    /// What the run's first preflight found.
    pub identities: Identities,
    /// How many cells are left of each task that has a workspace.
    pub unfinished: Mutex<HashMap<String, usize>>,
    pub max_attempts: u32,
    pub jobs: NonZeroU32,
    pub meter: Meter,
    pub pauser: Pauser,
}

/// A cell that still needs work.
pub struct Job {
    pub cell: Cell,
    /// The attempt to begin or to go on with.
    pub attempt: u32,
    /// Where that attempt stands, if `run.jsonl` has its start.
    pub open: Option<Box<(Machine, Position)>>,
}

impl Job {
    pub fn fresh(cell: &Cell) -> Self {
        Self { cell: cell.clone(), attempt: 1, open: None }
    }
}

impl Session {
    /// `first` is the run's first preflight that passed, if there has been one.
    pub async fn execute(mut self, plan: &Plan, first: Option<&Preflight>, jobs: Vec<Job>) -> Result<RunSummary> {
        self.meter.update(|_| ());
        self.preflight(plan, first).await?;
        let unfinished = self.unfinished.get_mut().unwrap_or_else(PoisonError::into_inner);
        for task in jobs.iter().map(|job| &job.cell.task).filter(|task| task.workspace.is_some()) {
            *unfinished.entry(task.id.clone()).or_default() += 1;
        }
        let count = jobs.len().min(self.jobs.get() as usize);
        let shared = Arc::new((self, Mutex::new(jobs.into_iter()), OnceLock::new()));
        let mut workers = JoinSet::new();
        for shared in std::iter::repeat_n(shared.clone(), count) {
            workers.spawn(async move {
                let (session, queue, first_failure) = &*shared;
                let next = || {
                    queue
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .next()
                        .filter(|_| session.pauser.reason().is_none())
                };
                while let Some(job) = next() {
                    let span = tracing::info_span!("cell", id = %job.cell.id, label = job.cell.label());
                    session.work(job, first_failure).instrument(span).await?;
                }
                Ok(())
            });
        }
        let (session, _, first_failure) = &*shared;
        let mut result = Ok(());
        while let Some(ended) = workers.join_next().await {
            let ended = ended.unwrap_or_else(|panic| Err(Error::new(format!("an episode stopped short: {panic}"))));
            // The others stop at their next chance, so that what they have paid for is journaled.
            result = result.and(ended.inspect_err(|_| session.pauser.pause()));
        }
        let progress = session.meter.update(|_| ());
        session.world.toolbox.close(progress.scored + progress.failed < progress.cells).await;
        result?;
        session.finish(first_failure.get().cloned()).await
    }

    /// Tries a cell until it is scored, has no attempt left, or the run pauses.
    async fn work(&self, job: Job, first_failure: &OnceLock<String>) -> Result<()> {
        let Job { cell, mut open, .. } = job;
        for number in job.attempt..=self.max_attempts {
            let mut attempt = self.open_attempt(&cell, number, open.take()).await?;
            let ended = attempt.drive(number).await?;
            let (Position { lines, head, .. }, salt) = (attempt.journal.position(), Salt::random());
            let Some(status) = ended else {
                return self.journal.append(AttemptPaused { cell: cell.id, attempt: number, lines, head, salt }).await;
            };
            self.journal
                .append(AttemptEnded {
                    cell: cell.id,
                    attempt: number,
                    lines,
                    head,
                    status,
                    usage: attempt.machine.totals().billed(),
                    salt,
                })
                .await?;
            let again = status.earns_attempt() && number < self.max_attempts;
            tracing::info!(attempt = number, cause = attempt.failure.as_deref(), "{status}");
            self.meter.update(|progress| {
                progress.scored += u64::from(status.is_scored());
                progress.failed_attempts += u64::from(!status.is_scored());
                progress.failed += u64::from(!status.is_scored() && !again);
            });
            if let Some(cause) = attempt.failure.filter(|_| !again) {
                first_failure.get_or_init(|| format!("{}: {cause}", cell.label()));
            }
            if !again {
                self.leave(&cell).await;
            }
            if !again || self.pauser.reason().is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Gives up the task's workspace with its last cell.
    async fn leave(&self, cell: &Cell) {
        let left = self.unfinished.lock().unwrap_or_else(PoisonError::into_inner).get_mut(&cell.task.id).map(|left| {
            *left -= 1;
            *left
        });
        if left == Some(0) {
            self.world.toolbox.release(&cell.task).await;
        }
    }

    async fn open_attempt<'a>(
        &'a self,
        cell: &'a Cell,
        attempt: u32,
        open: Option<Box<(Machine, Position)>>,
    ) -> Result<Attempt<'a>> {
        let known = Known::of(cell, &self.targets, &self.identities);
        let models = known.models.clone();
        let (machine, position) = match open {
            Some(open) => *open,
            None => {
                self.journal.append(AttemptStarted { cell: cell.id, attempt, salt: Salt::random() }).await?;
                (Machine::new(cell.clone(), known), Position::START)
            }
        };
        let mut journal =
            EpisodeJournal::new(self.dir.clone(), layout::episode(cell.id, attempt), self.signer.clone(), position);
        if position.lines == 0 {
            let RunCreated { key, run, plan, origin, .. } = self.created;
            journal.push(
                EpisodeStarted {
                    format: FORMAT,
                    key,
                    run,
                    plan,
                    attempt,
                    origin,
                    rules: RULES,
                    cell: cell.clone(),
                    models,
                }
                .into(),
            );
        }
        Ok(Attempt::new(self, cell, machine, journal))
    }

    async fn finish(&self, first_failure: Option<String>) -> Result<RunSummary> {
        let (progress, salt) = (self.meter.update(|_| ()), Salt::random());
        let closed = progress.scored == progress.cells;
        let (pause, cause) =
            (!closed).then(|| self.pauser.reason().unwrap_or((Pause::Failures, first_failure))).unzip();
        let event = pause.map_or_else(
            || RunClosed { scored: progress.scored, salt }.into(),
            |reason| RunPaused { reason, salt }.into(),
        );
        let root = self.journal.append_checkpointed(vec![event]).await?;
        Ok(RunSummary { closed, pause, cause: cause.flatten(), run: self.created.run, root, progress })
    }
}
