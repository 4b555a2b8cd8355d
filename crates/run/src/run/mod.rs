//! The live executor: it gives the episode machine its inputs from the world, and journals them.

mod admission;
mod amend;
mod announce;
mod asking;
mod attempt;
mod backoff;
mod bank;
mod check;
mod descriptors;
mod episode_journal;
mod eyesight;
mod flagged;
mod forecast;
mod forwarding;
mod health;
mod hosting;
mod job;
mod notarizing;
mod outage;
mod pace;
mod paid;
mod preflight;
mod probe;
mod progress;
mod readiness;
mod reopen;
mod rerun;
mod resume;
mod retries;
mod reusing;
mod run_journal;
mod schedule;
mod scorer;
mod served;
mod session;
mod strangers;
mod tally;
mod tries;
pub(crate) mod world;

pub use amend::checked_reason;
pub use amend::{Amendment, amend, close, close_at_notary};
pub use announce::announce;
pub use check::{BrokenTask, Hole, TaskCheck, TaskScores, check_tasks, check_tasks_without_cheaters};
pub use forecast::{CellForecast, Forecast, check_budget, forecast};
pub use progress::{Pauser, Progress, Projection, RunSummary};
pub use readiness::check_readiness;
pub use rerun::{Matching, replay_program, rerun_tools};
pub(crate) use resume::stored_reuse;
pub use resume::{ReadAhead, stored_rules, stored_scan, stored_trial};
pub use scorer::{Ended, EpisodeScorer, Scorer};
pub use strangers::{refuse_imports, refuse_on_host};
pub use tally::Unexplained;

use std::{collections::HashMap, io::Read, num::NonZeroU32, path::Path, sync::Arc};

use crate::{
    backend::Backend,
    notary::{Notary, Witness},
    registration::Registration,
    revision,
    study::Study,
    tools::Tool,
};
use job::Job;
use progress::Observer;
use run_journal::RunJournal;
use sealrun_core::{
    Error, Result,
    event::{Amount, Budget, Origin, Revision, RunCreated, RunStarted},
    journal::{Digest, FORMAT, RunId, layout, line::Position, merkle::Tree},
    notary::Opening,
    plan::{Rules, Shard},
    verify::Stamp,
};
use sealrun_store::{device::Device, disk::RunDir, keys::Signer, random, registry::Registry};
use session::Session;
use tally::Tally;
use world::World;

/// Runs a study into a folder of evidence.
#[must_use]
pub struct Runner<'a> {
    study: &'a Study,
    signer: Signer,
    jobs: NonZeroU32,
    extensions: Extensions,
    observer: Option<Observer>,
    pauser: Pauser,
    fail_fast: bool,
    stop_after: Option<NonZeroU32>,
    waiver: Option<String>,
    registration: Option<Registration>,
    registry: Option<Registry>,
    notary: Option<Notary>,
    shard: Option<Shard>,
    /// True if the run is held by a lease, so that another machine can take it over.
    pub preemptible: bool,
    aside: bool,
    device: Device,
    read_ahead: Option<ReadAhead>,
}

/// The code that a program supplies, each part under its name in the study.
#[derive(Default)]
struct Extensions {
    backends: HashMap<String, Arc<dyn Backend>>,
    tools: HashMap<String, Arc<dyn Tool>>,
    scorers: HashMap<String, Arc<dyn EpisodeScorer>>,
}

impl<'a> Runner<'a> {
    /// How many episodes run at once, unless [`Runner::jobs`] says otherwise.
    pub const DEFAULT_JOBS: NonZeroU32 = NonZeroU32::new(4).unwrap();

    /// A runner that seals with `signer`.
    pub fn new(study: &'a Study, signer: Signer) -> Self {
        Self {
            study,
            signer,
            jobs: Self::DEFAULT_JOBS,
            extensions: Extensions::default(),
            observer: None,
            pauser: Pauser::default(),
            fail_fast: false,
            stop_after: None,
            waiver: None,
            registration: None,
            registry: None,
            notary: None,
            shard: None,
            preemptible: false,
            aside: false,
            device: Device::default(),
            read_ahead: None,
        }
    }

    /// Sets how many episodes run at once.
    pub fn jobs(self, jobs: NonZeroU32) -> Self {
        Self { jobs, ..self }
    }

    /// Pauses the run at its first failed attempt.
    pub fn fail_fast(self, fail_fast: bool) -> Self {
        Self { fail_fast, ..self }
    }

    /// Pauses the run once this many more blocks are whole.
    pub fn stop_after(self, blocks: Option<NonZeroU32>) -> Self {
        Self { stop_after: blocks, ..self }
    }

    /// Lets a resume go on although the code has changed, for this reason. It is journaled, and
    /// stamped on every output.
    pub fn accept_revision(self, reason: Option<String>) -> Self {
        Self { waiver: reason, ..self }
    }

    /// Commits the run, in its first line, to this registration of its plan.
    pub fn registration(self, registration: Option<Registration>) -> Self {
        Self { registration, ..self }
    }

    /// Enters the run in this registry before its first request, and again when it closes.
    pub fn registry(self, registry: Option<Registry>) -> Self {
        Self { registry, ..self }
    }

    /// Sends every call through this notary, and stores its receipts in the run.
    pub fn notary(self, notary: Option<Notary>) -> Self {
        Self { notary, ..self }
    }

    /// Runs only this part of the plan, on its part of the budget. `merge` joins the parts.
    pub fn shard(self, shard: Option<Shard>) -> Self {
        Self { shard, ..self }
    }

    /// Says that a scheduler may kill this process together with its tools. A program's result then waits a moment
    /// before it is journaled, so that such a kill is never taken for the tool's answer.
    pub fn preemptible(self, preemptible: bool) -> Self {
        Self { preemptible, ..self }
    }

    /// Shows a recorded program's standard output on standard error.
    pub fn output_aside(self, aside: bool) -> Self {
        Self { aside, ..self }
    }

    /// Supplies the backend of the model of this name, whose `api` is `"custom"`.
    pub fn backend(mut self, model: &str, backend: impl Backend + 'static) -> Self {
        self.extensions.backends.insert(model.to_owned(), Arc::new(backend));
        self
    }

    /// Supplies the tool of this name, whose `type` is `"custom"`.
    pub fn tool(mut self, name: &str, tool: impl Tool + 'static) -> Self {
        self.extensions.tools.insert(name.to_owned(), Arc::new(tool));
        self
    }

    /// Supplies the scorer of this name, whose `type` is `"custom"`.
    pub fn scorer(mut self, name: &str, scorer: impl EpisodeScorer + 'static) -> Self {
        self.extensions.scorers.insert(name.to_owned(), Arc::new(scorer));
        self
    }

    /// Calls `observer` whenever the counts change.
    pub fn on_progress(self, observer: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// A handle that pauses the run from another task.
    pub fn pauser(&self) -> Pauser {
        self.pauser.clone()
    }

    /// Makes a new run in `out`, which must not hold anything. If a key, a program or an extension
    /// is missing, nothing is written. A run that pauses is no error: see [`RunSummary::closed`].
    pub async fn run(self, out: impl AsRef<Path>) -> Result<RunSummary> {
        RunDir::check_unused(out.as_ref())?;
        let earlier = self.study_under(None)?;
        let runner = Runner { study: earlier.as_ref().unwrap_or(self.study), ..self };
        runner.announcing(out.as_ref(), async |runner| runner.begin(out.as_ref()).await).await
    }

    /// The study under the rules of the run that it goes on with, or else of its registration, if those are others.
    fn study_under(&self, stored: Option<Rules>) -> Result<Option<Study>> {
        let registered = self.registration.as_ref().map(|registration| registration.study().rules);
        stored.or(registered).map_or(Ok(None), |rules| self.study.reloaded(rules.into()))
    }

    /// Does `work`, and then announces and scans the run if that has closed it.
    async fn announcing(
        mut self,
        out: &Path,
        work: impl AsyncFnOnce(Self) -> Result<RunSummary>,
    ) -> Result<RunSummary> {
        descriptors::provide(self.study.plan(), self.jobs.get())?;
        if let Some(shard) = self.shard {
            require_fit(shard, self.study)?;
            self.device = reopen::leased(out).await?;
        }
        let registry = self.registry.clone();
        let signer = self.signer.clone();
        let study = self.study;
        let mut summary = work(self).await?;
        if summary.closed {
            registry.iter().try_for_each(|registry| announce(out, registry, &signer))?;
            summary.flagged = flagged::scores(study, out)?;
        }
        Ok(summary)
    }

    /// What this run may spend.
    fn budget(&self) -> Budget {
        self.study.budget.share(self.shard, self.study.plan())
    }

    fn announce(&self, out: &Path) -> Result<()> {
        self.registry.iter().try_for_each(|registry| announce(out, registry, &self.signer))
    }

    /// `study` is the name in the run's first plan.
    async fn open_at_notary(&self, created: &RunCreated, study: &str) -> Result<()> {
        let Some(notary) = &self.notary else { return Ok(()) };
        notary.open(&Opening::of(created, study)).await
    }

    async fn begin(self, out: &Path) -> Result<RunSummary> {
        let study = self.study;
        let plan = self.study.plan().to_bytes();
        let origin = if study.plan().is_observed() { Origin::Observed } else { Origin::Executed };
        let key = self.signer.public();
        let run = random::run_id();
        let hash = Digest::of(&plan);
        self.registration.iter().try_for_each(|registration| registration.require(study.plan(), hash))?;
        let registered = self.registration.as_ref().map(|registration| registration.to_bytes());
        let mut stamps =
            [Stamp::of_plan(study.plan()), vec![Stamp::of_registration(self.registration.as_deref(), false)]].concat();
        Stamp::derive(&mut stamps, study.plan(), study.source.as_deref());
        Stamp::reuse(&mut stamps, study.plan(), &study.reused);
        stamps.extend(self.shard.map(Stamp::of_shard));
        let witness = notarizing::meet(self.notary.as_ref(), study, run, HashMap::new()).await?;
        let notary = witness.as_ref().map(|witness| witness.key);
        let revision = revision::of_study(&study.dir(), &study.path());
        let (world, started) = self.prepare((run, out), plan.as_slice(), revision, witness).await?;
        let (dir, _lock) = RunDir::create(out, self.device.clone())?;
        let registration = registered.as_deref().map(Digest::of);
        let shard = self.shard;
        let part = study.plan().part(self.shard);
        let created = RunCreated {
            format: FORMAT,
            rules: study.plan().study.rules,
            key,
            run,
            plan: hash,
            registration,
            origin,
            shard,
            notary,
            salt: random::salt(),
        };
        registration.zip(registered).map(|(hash, bytes)| dir.put_blob(hash, &bytes)).transpose()?;
        dir.put_blob(study.plan().study.targets, &study.targets_blob)?;
        dir.put_blob(created.plan, &plan)?;
        drop(plan);
        let sources = study.source.as_deref().into_iter().chain(&*study.reused).map(|source| &source.run);
        for source in sources.chain(&study.scanned) {
            dir.embed(source.evidence(), &mut source.kept_files(), &layout::source(source.id()))?;
        }
        dir.prepare(part.cells.iter().map(|cell| layout::episode(cell.id, 1)))?;
        let file = dir.journal(layout::RUN_JOURNAL)?;
        let journal = RunJournal::start(dir.clone(), file, self.signer.clone(), run, Position::START, Tree::default());
        journal.append_checkpointed(vec![created.clone().into(), started.into()]).await?;
        let opened = async {
            self.announce(out)?;
            self.open_at_notary(&created, &study.plan().study.name).await
        };
        if let Err(error) = opened.await {
            world.toolbox.close(true).await;
            return Err(error);
        }
        let jobs = part.cells.iter().map(Job::fresh).collect();
        let plan = created.plan;
        let progress = Progress { cells: part.cells.len() as u64, ..Progress::default() };
        Session::new(self, world, (dir, journal), (created, plan), (progress, Tally::new(&part)), Amount::default())
            .execute(&part, None, jobs, stamps, None)
            .await
    }

    /// Checks that everything the study needs is there. `plan` is the plan's bytes.
    async fn prepare(
        &self,
        (run, out): (RunId, &Path),
        plan: impl Read,
        revision: Revision,
        witness: Option<Arc<Witness>>,
    ) -> Result<(World, RunStarted)> {
        let study = self.study;
        let jobs = self.jobs.get();
        let world = World::new(study, (run, out), &self.signer, &self.extensions, plan, witness)?.start(study).await?;
        let budget = self.budget();
        let rates = study.rates.clone();
        let endpoints = world.endpoints.clone();
        Ok((world, RunStarted { revision, waiver: None, budget, rates, jobs, endpoints, salt: random::salt() }))
    }
}

/// Refuses a study that can't be split so.
pub fn require_fit(shard: Shard, study: &Study) -> Result<()> {
    let hint = "a task's cells stay together, so there can be no more shards than tasks";
    shard
        .why_it_cannot_split(study.plan())
        .map_or(Ok(()), |cause| Err(Error::new(cause).at(&study.path(), None).hint(hint)))
}

#[cfg(test)]
mod tests;
