//! Going on with an open run: the journal first, and then the world.
//!
//! | An attempt was stopped | It goes on by |
//! |---|---|
//! | before its journal had a seal | starting from its first event |
//! | between two effects, or in scoring | taking the next one |
//! | in a generation | leaving that try unsettled, and repeating it |
//! | in a stateless call, a restart or an intervention's program | repeating it |
//! | with state only in a workspace that is still as it was | going on in that workspace |
//! | with state only from tools that a sandbox confines | running their calls again, if that gives the journaled workspace |
//! | in a cell's or an agent's program, or with any other state | ending as `interrupted`, which earns a new attempt with the `paid` replies |

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader, Read},
    ops::ControlFlow,
    path::Path,
    sync::Arc,
};

use super::{
    Progress, RunSummary, Runner,
    amend::{checked_reason, describe_change},
    bank::Claimant,
    job::{Job, Open},
    notarizing,
    reopen::{Locked, Reopened},
    session::Session,
    tally::Tally,
};
use crate::{revision, tools::Toolbox};
use sealrun_analysis::analysis::Endings;
use sealrun_core::plan::ModelScan;
use sealrun_core::plan::ReusedRun;
use sealrun_core::{
    Result,
    episode::{Effect, Input, Retrace, Sequel},
    event::{
        Amount, Event, ProgramResult, Response, Revision, RunCreated, RunEvent, RunStarted, Status, ToolEnd, ToolResult,
    },
    journal::{Digest, layout, line::Line},
    json,
    plan::{Cell, Rules, TrialChoice},
    verify::{Attempt, Begun, Deferred, Stamp, VerifiedRun, verify_for_resume},
};
use sealrun_store::{device::Device, disk::RunDir, files, keys::Trust, verify::PLUGINS};

const VERB: &str = "resumed";

/// The start of a resume, which can be made while its study loads. It holds the run's lock.
pub struct ReadAhead(Locked, Begun);

impl ReadAhead {
    /// Gives nothing where there is nothing to read, or on an error, which the resume then meets itself. It is not for
    /// a shard, whose lease comes first.
    pub fn of(out: &Path) -> Option<Self> {
        let locked = (!RunDir::has_nothing_sealed(out)).then(|| Locked::take(out, Device::default(), VERB))?.ok()?;
        Some(Self(locked, files::open_run(out).and_then(Begun::read).ok()?))
    }
}

/// The rules that the run in this folder began with, if there is a run. Nothing is checked.
pub fn stored_rules(out: &Path) -> Option<Rules> {
    Some(stored_beginning(out)?.rules)
}

/// Which tasks the run in this folder has, if it is a trial. Nothing is checked.
pub fn stored_trial(out: &Path) -> TrialChoice {
    stored_in_outline(out, "/study/tasks/trial/choice").unwrap_or_default()
}

/// The runs that the run in this folder reuses. Nothing is checked.
pub fn stored_reuse(out: &Path) -> Vec<ReusedRun> {
    stored_in_outline(out, "/study/reuse/runs").unwrap_or_default()
}

/// The question of the model scan in this folder, if there is one. Nothing is checked.
pub fn stored_scan(out: &Path) -> Option<ModelScan> {
    stored_in_outline(out, "/study/scan")
}

fn stored_in_outline<T: serde::de::DeserializeOwned>(out: &Path, pointer: &str) -> Option<T> {
    let first = first_line(&out.join(layout::blob(stored_beginning(out)?.plan)), 16 << 20)?;
    serde_json::from_value(json::parse(&first).ok()?.pointer_mut(pointer)?.take()).ok()
}

fn stored_beginning(out: &Path) -> Option<RunCreated> {
    let first = first_line(&out.join(layout::RUN_JOURNAL), 1 << 16)?;
    let line = Line::parse(&first)?;
    match RunEvent::decode(line.kind, line.data)?.ok()? {
        RunEvent::RunCreated(created) => Some(created),
        _ => None,
    }
}

fn first_line(path: &Path, most_bytes: u64) -> Option<Vec<u8>> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    let mut first = Vec::new();
    BufReader::new(file.take(most_bytes)).read_until(b'\n', &mut first).ok()?;
    (first.pop()? == b'\n').then_some(first)
}

impl Runner<'_> {
    /// Hands [`Runner::resume`] what was read of its folder.
    pub fn read_ahead(self, read_ahead: Option<ReadAhead>) -> Self {
        Self { read_ahead, ..self }
    }

    /// Goes on with the open run in `out`, from each episode's last durable event. The plan, the code
    /// and the signing key must be the run's own. It keeps the rules that it began with. A closed run is left as it is.
    pub async fn resume(self, out: impl AsRef<Path>) -> Result<RunSummary> {
        let earlier = self.study_under(stored_rules(out.as_ref()))?;
        let runner = Runner { study: earlier.as_ref().unwrap_or(self.study), ..self };
        runner.announcing(out.as_ref(), async |runner| runner.go_on(out.as_ref()).await).await
    }

    async fn go_on(mut self, out: &Path) -> Result<RunSummary> {
        let study = self.study;
        if RunDir::has_nothing_sealed(out) {
            RunDir::check_outside_runs(&out.join(".."))?;
            return self.begin(out).await;
        }
        let (locked, begun) = match self.read_ahead.take() {
            Some(ReadAhead(locked, begun)) => (locked, Some(begun)),
            None => (Locked::take(out, self.device.clone(), VERB)?, None),
        };
        let begin = || begun.map_or_else(|| Begun::read(files::open_run(out)?), Ok);
        let found =
            verify_for_resume(begin, &Trust::only(self.signer.public()), PLUGINS, study.plan(), study.targets())?;
        let (run, deferred, hash) = found.map_or((None, None, Digest::ZERO), |it| (Some(it.run), it.deferred, it.plan));
        let opened = Reopened::checked(out, (locked, run), &self.signer, VERB)?;
        let run = &opened.run;
        if run.shard() != self.shard {
            let (what, hint) = match run.shard() {
                Some(shard) => (format!("it is shard {shard}"), format!("give --shard {shard}")),
                None => ("it is not a shard".into(), "leave out --shard".into()),
            };
            return Err(opened.refuse(&what).hint(hint));
        }
        if run.plan_hash() != hash && run.source().is_some() {
            let hint = "give the same `audit fork` or `audit rescore` command again, with --resume";
            return Err(opened.refuse("it builds on another run, and this is not its plan").hint(hint));
        }
        if run.plan_hash() != hash {
            let hint = format!(
                "undo the change, start a new run, or record it: `audit amend {} --study STUDY --reason TEXT`",
                out.display()
            );
            let change = describe_change(&opened, study).unwrap_or_default();
            return Err(opened
                .refuse(&format!("the study, its tasks or its tools' files have changed\n{change}"))
                .hint(hint));
        }
        self.announce(out)?;
        let registered = self.registration.as_ref().map(|registration| Digest::of(&registration.to_bytes()));
        if registered.is_some() && registered != run.created().registration {
            let hint =
                "a run commits to a registration in its first line; leave out --registration, or start a new run";
            return Err(opened.refuse("it didn't begin under this registration").hint(hint));
        }
        let (jobs, progress, tally) = survey(run, deferred.as_ref())?;
        if opened.has_close() {
            let root = notarizing::complete_close(&opened, self.notary.as_ref()).await?;
            if progress.scored < progress.cells {
                return Err(opened.refuse("it was closed while it was incomplete").hint("start a new run"));
            }
            return Ok(RunSummary {
                closed: true,
                pause: None,
                cause: None,
                path: out.display().to_string(),
                run: run.id(),
                root,
                projection: None,
                reused: run.reused(),
                endings: tally.endings.to_vec(),
                flagged: Vec::new(),
                unexplained: Vec::new(),
                warnings: Endings::warnings(&tally.endings.to_vec()),
                stamps: lasting_stamps(run).collect(),
                unauthorized: 0,
                progress,
            });
        }
        let revision = revision::of_study(&study.dir(), &study.path());
        let waiver = self.waiver_for(&opened, &revision)?;
        let stamps = lasting_stamps(run).chain(waiver.iter().map(|reason| Stamp::waiver(&revision, reason))).collect();
        let notary = notarizing::own_notary(&opened, self.notary.as_ref()).await?;
        let witness = notarizing::meet(notary, study, run.id(), run.unanswered_calls()).await?;
        self.open_at_notary(run.created(), run.first_name()).await?;
        let plan = run.evidence().present(&layout::blob(hash))?;
        let (mut world, started) = self.prepare((run.id(), out), plan, revision, witness).await?;
        freeze(run, &jobs, &mut world.toolbox)?;
        let journal = opened.repair()?;
        opened.dir.prepare(jobs.iter().map(|job| layout::episode(job.cell.id, job.attempt)))?;
        // Each open attempt starts from what it has spent, under this start's budget.
        let granted: HashSet<_> =
            run.attempts().filter(|(_, attempt)| attempt.granted).map(|(cell, _)| cell.id).collect();
        let budget = self.budget();
        let grants = jobs.iter().filter(|job| budget.is_set() || granted.contains(&job.cell.id)).filter_map(|job| {
            let machine = &job.open.as_ref()?.machine;
            let claimant = Claimant {
                cell: job.cell.id,
                attempt: job.attempt,
                requests: machine.requests(),
                spent: machine.totals().billed().into(),
            };
            Some(claimant.grant(budget.like(claimant.spent)).into())
        });
        journal
            .append_checkpointed(
                std::iter::once(RunEvent::from(RunStarted { waiver, ..started })).chain(grants).collect(),
            )
            .await?;
        let created = run.created().clone();
        let spent = Amount::from(progress.usage) + run.preflight_usage().into();
        Session::new(self, world, (opened.dir.clone(), journal), (created, hash), (progress, tally), spent)
            .execute(run.plan(), run.preflight(), jobs, stamps, deferred.map(|rest| (run.clone(), rest)))
            .await
    }

    fn waiver_for(&self, opened: &Reopened, now: &Revision) -> Result<Option<String>> {
        let Some(before) = opened.run.run_log().revision.as_ref().filter(|before| *before != now) else {
            return Ok(None);
        };
        let hint = "go back to that code, or add --accept-revision \"why it makes no difference\", which every output will show";
        let refusal = || opened.refuse(&format!("the code has changed\n- {before}\n+ {now}")).hint(hint);
        let planned = self.study.plan().study.analysis.waive.code.as_deref();
        checked_reason(self.waiver.as_deref().or(planned).ok_or_else(refusal)?, Some(self.study)).map(Some)
    }
}

/// What is said of a notary depends on the reader, and changes at the close.
fn lasting_stamps(run: &VerifiedRun) -> impl Iterator<Item = Stamp> {
    run.stamps().iter().filter(|stamp| !stamp.code.is_of_provenance()).cloned()
}

/// The work that is left, and the counts so far.
fn survey(run: &VerifiedRun, deferred: Option<&Deferred>) -> Result<(Vec<Job>, Progress, Tally)> {
    let mut progress = Progress { cells: run.cells().len() as u64, usage: run.usage(), ..Progress::default() };
    let mut jobs = Vec::new();
    let mut tally = Tally::new(run.plan());
    for (n, result) in run.cells().enumerate() {
        let mut done = deferred.iter().flat_map(|rest| rest.endings(n)).peekable();
        if done.peek().is_some() {
            for (status, usage) in done {
                *(if status.is_scored() { &mut progress.scored } else { &mut progress.failed_attempts }) += 1;
                progress.usage += usage;
                tally.endings.count(result.cell, status, deferred.is_some_and(|rest| rest.lacks_answer(n)));
            }
            continue;
        }
        for attempt in result.attempts {
            attempt
                .status
                .filter(|_| !attempt.superseded)
                .inspect(|&status| tally.endings.count(result.cell, status, attempt.episode.lacks_answer()));
            if run.rules() != Rules::V1 {
                tally.count_hosts(&attempt.episode.hosts);
            }
        }
        tally.masked += u64::from(result.is_scored() && result.episode().is_some_and(|episode| episode.masked));
        let statuses = || result.attempts.iter().filter_map(|attempt| attempt.status);
        progress.failed_attempts += statuses().filter(|status| !status.is_scored()).count() as u64;
        let failures = statuses().filter(|&status| status == Status::InfrastructureFailure).count() as u32;
        let mut job = Job { failures, attempt: result.attempts.len() as u32 + 1, ..Job::fresh(result.cell) };
        match result.attempts.last().map(|last| (last, last.status)) {
            None => {}
            Some((last, None)) => {
                (job.attempt, job.open) = (last.number, Some(Box::new(restore(run, result.cell, last)?)))
            }
            Some((last, Some(status))) if last.superseded && status.has_outcome() => {
                let scored = run.began(result.cell, last).1;
                job.unscored = last.unscored.as_ref().map(|work| Arc::new(work.renewed(&scored, result.cell)));
            }
            Some((last, Some(Status::ScoringFailure))) => job.unscored = last.unscored.clone(),
            Some((last, Some(Status::Unexplained))) => {
                match last.unscored.as_ref().map_or(Sequel::Wait, |left| left.sequel(&run.plan().study.meanings)) {
                    Sequel::Score(_) => job.unscored = last.unscored.clone(),
                    Sequel::Redo => {}
                    Sequel::Wait => {
                        progress.failed += 1;
                        tally.count_unexplained(last.episode.failure.as_deref().unwrap_or_default());
                        continue;
                    }
                }
            }
            Some((_, Some(status))) if status.earns_attempt() && failures < run.plan().study.max_attempts => {}
            Some((_, Some(status))) => {
                *(if status.is_scored() { &mut progress.scored } else { &mut progress.failed }) += 1;
                continue;
            }
        }
        jobs.push(job);
    }
    Ok((jobs, progress, tally))
}

/// Tells the toolbox what each block that is under way began with.
fn freeze(run: &VerifiedRun, jobs: &[Job], toolbox: &mut Toolbox) -> Result<()> {
    let tasks = jobs.iter().map(|job| &job.cell.task.id).collect::<HashSet<_>>();
    let mut seen = HashSet::new();
    let prepared = |attempt: &Attempt| attempt.episode.workspace.is_some() || !attempt.episode.observed.is_empty();
    let binding = |attempt: &Attempt| attempt.status.is_none_or(Status::has_outcome) && !attempt.rescores;
    for (cell, attempt) in run.attempts().filter(|(_, attempt)| prepared(attempt) && binding(attempt)) {
        if tasks.contains(&cell.task.id) && seen.insert((&cell.task.id, cell.seed)) {
            run.visit_events(cell, attempt, |_, event| {
                if let Event::EnvironmentReady(began) = event {
                    toolbox.freeze(cell, &began);
                }
                ControlFlow::Break(())
            })?;
        }
    }
    Ok(())
}

/// The machine where the journal ends, told of the stop. The events of that are not journaled yet.
fn restore(run: &VerifiedRun, cell: &Cell, attempt: &Attempt) -> Result<Open> {
    let (plan, began, known) = run.began(cell, attempt);
    let mut retrace = Retrace::new(began, known);
    // Verification has just followed these same events.
    run.visit_events(cell, attempt, |_, event| {
        retrace.step(&event).map_or(ControlFlow::Break(()), ControlFlow::Continue)
    })?;
    let mut machine = retrace.into_machine();
    let elapsed_ms = machine.totals().elapsed_ms;
    let in_flight = match machine.effect() {
        Effect::Generate(_) => Some(Input::Response { response: Response::Crashed, masked: false, elapsed_ms }),
        Effect::Tool { .. } | Effect::Reset => {
            Some(Input::Tool { result: ToolResult::new(ToolEnd::Crashed, ""), state: None, elapsed_ms })
        }
        Effect::Program(_) | Effect::Agent { .. } => {
            Some(Input::Finished { result: ProgramResult::crashed(), artifacts: Default::default(), elapsed_ms })
        }
        _ => None,
    };
    in_flight.map_or(Ok(()), |input| machine.feed(input))?;
    Ok(Open { machine, position: attempt.sealed, plan })
}
