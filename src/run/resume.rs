//! Going on with an open run: the journal first, and then the world.
//!
//! | An attempt was stopped | It goes on by |
//! |---|---|
//! | before its journal had a seal | starting from its first event |
//! | between two effects, or in scoring | taking the next one |
//! | in a generation | leaving that try unsettled, and repeating it |
//! | in a stateless call or a restart | repeating it |
//! | with state only in a workspace that is still there | going on in that workspace |
//! | in a call with state, or with any other state | ending as `interrupted`, which earns a new attempt |

use std::{ops::ControlFlow, path::Path};

use super::{Progress, RunSummary, Runner, run_journal::RunJournal, schedule::Job};
use crate::{
    Error, Result,
    episode::{Effect, Input, Machine, Retrace},
    event::{Response, ToolEnd, ToolResult},
    journal::{Digest, Trust, disk::RunDir, evidence::Evidence, layout},
    plan::Cell,
    verify::{self, Attempt, VerifiedRun},
};

impl Runner<'_> {
    /// Goes on with the open run in `out`, from each episode's last durable event. The plan and the
    /// signing key must be the run's own. A closed run is left as it is.
    pub async fn resume(self, out: impl AsRef<Path>) -> Result<RunSummary> {
        let (out, plan) = (out.as_ref(), self.study.plan().to_bytes());
        // A closed run may be read-only, so the lock needs no right to write.
        let _lock = Evidence::open(out)?
            .with_file(layout::RUN_JOURNAL, Ok)?
            .map(|file| RunDir::existing(out).lock(file))
            .transpose()?;
        let run = self.check_resumable(out, Digest::of(&plan))?;
        let (log, dir) = (&run.contents.log, RunDir::existing(out));
        let (jobs, progress) = self.survey(&run)?;
        let summary = |root| RunSummary {
            closed: true,
            pause: None,
            cause: None,
            run: run.id(),
            root,
            progress: progress.clone(),
        };
        if run.is_closed() {
            return Ok(summary(run.root()));
        }
        let (world, started) = self.prepare(run.id(), out, &plan).await?;
        run.contents.leftovers.iter().try_for_each(|file| dir.remove(file))?;
        dir.prepare(jobs.iter().map(|job| layout::episode(job.cell.id, job.attempt)))?;
        for job in &jobs {
            if let Some(open) = &job.open {
                dir.cut(&layout::episode(job.cell.id, job.attempt), open.1.bytes)?;
            }
        }
        dir.cut(layout::RUN_JOURNAL, log.sealed.bytes)?;
        let file = dir.journal(layout::RUN_JOURNAL)?;
        let journal = RunJournal::start(dir.clone(), file, self.signer.clone(), run.id(), log.sealed, log.tree.clone());
        if log.closed.is_some() {
            world.toolbox.close(false).await;
            return journal.append_checkpointed(Vec::new()).await.map(summary);
        }
        journal.append_checkpointed(vec![started.into()]).await?;
        self.session(world, dir, journal, log.created.clone(), progress)
            .execute(run.plan(), run.preflight(), jobs)
            .await
    }

    fn check_resumable(&self, out: &Path, plan: Digest) -> Result<VerifiedRun> {
        let refuse =
            |cause: String, hint: String| Error::new(format!("{} can't be resumed: {cause}", out.display())).hint(hint);
        let verification = verify::verify(out, &Trust::only(self.signer.public()))?;
        let unsound = || refuse("its evidence doesn't verify".into(), format!("see `audit verify {}`", out.display()));
        let run = verification.run().ok_or_else(unsound)?;
        if run.key() != self.signer.public() {
            let cause = format!("it was sealed by {}, which is not your key", run.key().fingerprint());
            return Err(refuse(cause, "set AUDIT_HOME to the folder that holds that key".into()));
        }
        if run.plan_hash() != plan {
            let hint = format!(
                "undo the change, or start a new run; `audit replay {} --study STUDY` shows what it touches",
                out.display()
            );
            return Err(refuse("the study, its tasks or its tools' files have changed".into(), hint));
        }
        Ok(run)
    }

    /// The work that is left, and the counts so far.
    fn survey(&self, run: &VerifiedRun) -> Result<(Vec<Job>, Progress)> {
        let mut progress = Progress { cells: run.cells().len() as u64, usage: run.usage(), ..Progress::default() };
        let mut jobs = Vec::new();
        for result in run.cells() {
            let statuses = result.attempts.iter().filter_map(|attempt| attempt.status);
            progress.failed_attempts += statuses.filter(|status| !status.is_scored()).count() as u64;
            let mut job = Job::fresh(result.cell);
            match result.attempts.last().map(|last| (last, last.status)) {
                None => {}
                Some((last, None)) => {
                    (job.attempt, job.open) =
                        (last.number, Some(Box::new((restore(run, result.cell, last)?, last.sealed))))
                }
                Some((last, Some(status))) if status.earns_attempt() && last.number < run.plan().study.max_attempts => {
                    job.attempt = last.number + 1
                }
                Some((_, Some(status))) => {
                    *(if status.is_scored() { &mut progress.scored } else { &mut progress.failed }) += 1;
                    continue;
                }
            }
            jobs.push(job);
        }
        Ok((jobs, progress))
    }
}

/// The machine where the journal ends, told of the stop. The events of that are not journaled yet.
fn restore(run: &VerifiedRun, cell: &Cell, attempt: &Attempt) -> Result<Machine> {
    let mut retrace = Retrace::new(cell.clone(), run.known(cell));
    // Verification has just followed these same events.
    run.visit_events(cell, attempt, |_, event| {
        retrace.step(&event).map_or(ControlFlow::Break(()), ControlFlow::Continue)
    })?;
    let mut machine = retrace.into_machine();
    let elapsed_ms = machine.totals().elapsed_ms;
    let in_flight = match machine.effect() {
        Effect::Generate(_) => Some(Input::Response { response: Response::Crashed, masked: false, elapsed_ms }),
        Effect::Tool { .. } | Effect::Reset => {
            Some(Input::Tool { result: ToolResult::new(ToolEnd::Crashed, ""), elapsed_ms })
        }
        _ => None,
    };
    in_flight.map_or(Ok(()), |input| machine.feed(input))?;
    Ok(machine)
}
