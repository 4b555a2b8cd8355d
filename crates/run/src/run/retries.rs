//! The attempts at one cell: beginning each, recording its end, and deciding whether another follows.

use std::sync::{Arc, PoisonError, atomic::Ordering};

use super::{
    attempt::Attempt,
    episode_journal::EpisodeJournal,
    job::{Job, Open},
    paid::PaidReplies,
    session::Session,
};
use crate::awake;
use sealrun_core::{
    Result,
    episode::{Known, Machine, Sequel, Unscored},
    event::{AttemptEnded, AttemptPaused, AttemptStarted, Pause, Status},
    journal::{layout, line::Position},
    plan::Cell,
    verify::reused_from,
};
use sealrun_store::{files, random};

/// How an attempt ended.
struct Ending {
    status: Status,
    /// The cause of a failure.
    cause: Option<String>,
    /// Its work, if an amendment that came while it was open has a further attempt score that.
    left: Option<Unscored>,
}

impl Session {
    /// Tries a cell until it is scored, has no attempt left, or the run pauses.
    pub async fn work(&self, job: Job) -> Result<()> {
        let Job { cell, attempt: first, mut failures, mut unscored, mut open } = job;
        for number in first.. {
            if let Some(cause) = self.world.toolbox.changed_file(&cell) {
                self.pauser.pause_for(Pause::ChangedFile, Some(cause));
            }
            if self.pauser.reason().is_some() {
                break;
            }
            let mut known =
                Known { unscored: unscored.take(), ..self.known.clone() }.of(&cell, &self.targets, &self.identities);
            if let Some(source) = self.source.as_ref().filter(|_| known.unscored.is_none()) {
                source.pass_on_to(&cell, &mut known)?;
            }
            if let Some(source) = reused_from(&self.reused, &cell).filter(|_| known.unscored.is_none()) {
                source.lend_to(&cell, &mut known)?;
            }
            let open = match open.take() {
                Some(open) => *open,
                None => {
                    self.journal
                        .append(AttemptStarted { cell: cell.id, attempt: number, salt: random::salt() })
                        .await?;
                    Open { machine: Machine::new(cell.clone(), known), position: Position::START, plan: self.plan }
                }
            };
            let Some(Ending { status, cause, left }) = self.attempt(&cell, number, open).await? else { break };
            if let Some(work) = left {
                self.meter.update(|progress| progress.failed_attempts += u64::from(!status.is_scored()));
                unscored = Some(Arc::new(work));
                continue;
            }
            failures += u32::from(status == Status::InfrastructureFailure);
            let again = status.earns_attempt() && failures < self.max_attempts;
            self.count(&cell, status, cause, again);
            if !again {
                self.leave(&cell).await;
                break;
            }
        }
        Ok(())
    }

    /// Drives an attempt, and records its pause, or its end with the cause of any failure. `now` is its cell
    /// in the plan in force.
    async fn attempt(&self, now: &Cell, number: u32, Open { machine, position, plan }: Open) -> Result<Option<Ending>> {
        let cell = machine.cell().clone();
        let mut journal =
            EpisodeJournal::new(self.dir.clone(), layout::episode(cell.id, number), self.signer.clone(), position);
        if position.lines == 0 {
            journal.push(Machine::start_event(&self.created, plan, number, &cell, machine.known()).into());
        }
        let paid = PaidReplies::read(&files::unlisted_run(self.dir.root()), &machine, number)?;
        let mut attempt = Attempt::new(self, &cell, number, machine, journal);
        attempt.paid = paid;
        let ended = awake::with_own_clock(Box::pin(attempt.drive()))
            .await
            .inspect_err(|_| self.bank.abandon(&mut attempt.account))?;
        let Position { lines, head, .. } = attempt.journal.position();
        let salt = random::salt();
        let Some(status) = ended else {
            return self
                .journal
                .append(AttemptPaused { cell: cell.id, attempt: number, lines, head, salt })
                .await
                .map(|()| None);
        };
        let usage = attempt.machine.totals().billed();
        let no_answer = attempt.machine.lacks_answer();
        let left = self.left_to_score(&attempt.machine, status, now);
        if left.is_none() {
            let mut tally = self.tally.lock().unwrap_or_else(PoisonError::into_inner);
            tally.endings.count(&cell, status, no_answer);
            tally.masked += u64::from(attempt.machine.has_masked() && status.is_scored());
            tally.count_hosts(attempt.machine.origins().hosts());
            if let (Status::Unexplained, Some(message)) = (status, &attempt.failure) {
                tally.count_unexplained(message);
            }
        }
        let durable = self.journal.append(AttemptEnded {
            cell: cell.id,
            attempt: number,
            lines,
            head,
            status,
            no_answer,
            usage,
            salt,
        });
        self.bank.settle(&mut attempt.account, usage.into());
        tracing::info!(attempt = number, cause = attempt.failure.as_deref(), "{status}");
        durable.await.map(|()| Some(Ending { status, cause: attempt.failure, left }))
    }

    /// The work of an attempt that began under an earlier plan, if the cell as it is `now` is to be scored on that.
    fn left_to_score(&self, machine: &Machine, status: Status, now: &Cell) -> Option<Unscored> {
        let work = machine.unscored()?;
        let is_superseded = machine.known().keeps_work;
        let is_explained =
            status == Status::Unexplained && matches!(work.sequel(&self.known.meanings), Sequel::Score(_));
        match is_superseded {
            true if status.has_outcome() || is_explained => Some(work.renewed(machine.cell(), now)),
            false if is_explained && machine.known().meanings != self.known.meanings => Some(work),
            _ => None,
        }
    }

    /// Counts an attempt that has ended, and pauses the run if failures call for it.
    fn count(&self, cell: &Cell, status: Status, cause: Option<String>, again: bool) {
        self.meter.update(|progress| {
            progress.scored += u64::from(status.is_scored());
            progress.failed_attempts += u64::from(!status.is_scored());
            progress.failed += u64::from(!status.is_scored() && !again);
        });
        let cause = format!("{}: {}", cell.label(), cause.as_deref().unwrap_or(status.as_str()));
        match status {
            Status::Interrupted => {}
            _ if status.is_scored() => self.streak.0.store(0, Ordering::Relaxed),
            _ if self.fail_fast => self.pauser.pause_for(Pause::Failures, Some(cause)),
            _ if self.streak.0.fetch_add(1, Ordering::Relaxed) + 1 >= self.streak.1.get() => {
                self.pauser.pause_for(
                    Pause::FailureStreak,
                    Some(format!("{} attempts failed in a row; the last was {cause}", self.streak.1)),
                );
            }
            _ if again => {}
            _ => drop(self.first_failure.set(cause)),
        }
    }

    /// Counts an episode that is left open because its request keeps failing. It counts toward the streak.
    pub fn set_aside(&self, cell: &Cell, cause: &str) {
        let cause = format!("the request of {} keeps failing: {cause}", cell.label());
        if self.fail_fast || self.streak.0.fetch_add(1, Ordering::Relaxed) + 1 >= self.streak.1.get() {
            self.pauser.pause_for(Pause::Unavailable, Some(cause.clone()));
        }
        let _ = self.first_set_aside.set(cause);
    }

    /// Gives up a task's frozen state with its last cell.
    async fn leave(&self, cell: &Cell) {
        let left = self.unfinished.lock().unwrap_or_else(PoisonError::into_inner).get_mut(&cell.task.id).map(|left| {
            *left -= 1;
            *left
        });
        if left == Some(0) {
            self.world.toolbox.release(&cell.task).await;
        }
    }
}
