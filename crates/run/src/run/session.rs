//! One start of a run: all that its episodes share.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU32, AtomicU64},
    },
};

use super::{
    Pauser, Progress, Runner, bank::Bank, progress::Meter, run_journal::RunJournal, tally::Tally, world::World,
};
use sealrun_core::{
    episode::Known,
    event::{Amount, Identities, RunCreated},
    journal::Digest,
    plan::Targets,
    verify::Source,
};
use sealrun_store::{disk::RunDir, keys::Signer};

pub struct Session {
    pub world: World,
    pub dir: RunDir,
    pub journal: RunJournal,
    pub bank: Bank,
    pub created: RunCreated,
    /// The hash of the plan in force.
    pub plan: Digest,
    pub signer: Signer,
    pub targets: Targets,
    /// What is known of every cell.
    pub known: Known,
    /// What preflights first found of each model.
    pub identities: Identities,
    /// How many cells are left of each task.
    pub unfinished: Mutex<HashMap<String, usize>>,
    pub max_attempts: u32,
    pub jobs: NonZeroU32,
    pub stop_after: Option<NonZeroU32>,
    pub fail_fast: bool,
    /// How many attempts have failed in a row, and how many may.
    pub streak: (AtomicU32, NonZeroU32),
    pub first_failure: OnceLock<String>,
    /// Why the first episode was set aside.
    pub first_set_aside: OnceLock<String>,
    /// Held while a probe is open.
    pub probing: tokio::sync::Mutex<()>,
    /// For each model that was probed with a picture, why it can't take any, if it can't.
    pub eyesight: tokio::sync::Mutex<HashMap<String, Option<String>>>,
    pub meter: Meter,
    pub tally: Mutex<Tally>,
    pub pauser: Pauser,
    /// The run that this one builds on.
    pub source: Option<Arc<Source>>,
    /// The runs whose cells it reuses.
    pub reused: Arc<[Source]>,
    /// A recorded program's standard output goes to standard error.
    pub aside: bool,
    pub preemptible: bool,
    /// How many requests came to a proxy without its token.
    pub strangers: AtomicU64,
}

impl Session {
    /// `spent` is all that the run has spent before.
    pub fn new(
        runner: Runner,
        world: World,
        (dir, journal): (RunDir, RunJournal),
        (created, plan): (RunCreated, Digest),
        (progress, tally): (Progress, Tally),
        spent: Amount,
    ) -> Self {
        let study = runner.study;
        Self {
            world,
            dir,
            journal,
            bank: Bank::new(runner.budget(), runner.jobs.get(), spent, runner.pauser.clone()),
            created,
            plan,
            signer: runner.signer,
            targets: study.targets().clone(),
            known: Known::under(study.plan().study.rules, &study.plan().study.meanings),
            identities: Identities::new(),
            unfinished: Mutex::default(),
            max_attempts: study.plan().study.max_attempts,
            jobs: runner.jobs,
            stop_after: runner.stop_after,
            fail_fast: runner.fail_fast,
            streak: (AtomicU32::new(0), study.max_failure_streak),
            first_failure: OnceLock::new(),
            first_set_aside: OnceLock::new(),
            probing: Default::default(),
            eyesight: Default::default(),
            meter: Meter::new(progress, runner.observer),
            tally: Mutex::new(tally),
            pauser: runner.pauser,
            source: study.source.clone(),
            reused: study.reused.clone(),
            aside: runner.aside,
            preemptible: runner.preemptible,
            strangers: AtomicU64::new(0),
        }
    }
}
