//! Verifying a run in the background, and again when it or the reader's trust has changed while someone looks.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::{Value, json};

use sealrun_core::{Result, journal::evidence::Evidence};
use sealrun_report::view::{snapshot::Snapshot, unverified};
use sealrun_store::{
    cache::{Cache, Recalled},
    files,
    mark::Mark,
    verify::Expectations,
};

const POLL: Duration = Duration::from_millis(250);
/// A writer can make one reading fail, as by renaming a file. A failure is shown once it has been seen this often.
const TRIES: usize = 3;

/// Gives what the reader trusts and expects now.
pub type Reader = Box<dyn Fn() -> Result<Expectations> + Send + Sync>;

pub struct Watch {
    path: PathBuf,
    reader: Reader,
    cache: Option<Cache>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many verifications have ended.
    version: u64,
    latest: Option<Result<Arc<Snapshot>>>,
    /// The mark of the files and the trust when the latest began.
    mark: u64,
    /// Of the one that is under way: the journals that it has opened, and how many there are.
    checking: Option<(Arc<AtomicU64>, usize)>,
    preview: Option<Value>,
    /// A page has asked since the latest ended.
    watched: bool,
    /// Something is no longer as the latest found it.
    outdated: bool,
    /// When that was last looked into, and how long it took.
    looked: Option<(Instant, Duration)>,
}

impl Watch {
    /// The thread ends when the result has been dropped.
    pub fn start(path: PathBuf, reader: Reader, cache: Option<Cache>) -> Arc<Self> {
        let watch = Arc::new(Self { path, reader, cache, state: Mutex::default() });
        let weak = Arc::downgrade(&watch);
        thread::spawn(move || follow(&weak));
        watch
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn latest(&self) -> Option<Result<Arc<Snapshot>>> {
        self.state().latest.clone()
    }

    /// Has the run verified again.
    pub fn doubt(&self) {
        self.state().outdated = true;
    }

    /// A page that `is_new` gets no answer before every file has been looked at.
    pub fn status(&self, is_new: bool) -> Value {
        // Looking takes at most a fifth of the time.
        let is_due = self.state().looked.is_none_or(|(when, took)| when.elapsed() >= 4 * took);
        if is_new || is_due {
            self.look();
        }
        let mut state = self.state();
        state.watched = true;
        let run = state.latest.iter().flatten().flat_map(|snapshot| &snapshot.run).next();
        json!({
            "version": state.version,
            "outdated": state.outdated,
            "checking": state.checking.as_ref().map(|(opened, all)| [opened.load(Ordering::Relaxed).min(*all as u64), *all as u64]),
            "preview": state.preview.as_ref().filter(|_| state.latest.is_none()),
            "live": run.is_some_and(|run| !run.is_closed() && run.pause().is_none()),
        })
    }

    fn look(&self) {
        let Some(version) = Some(self.state()).filter(|it| it.version > 0 && !it.outdated).map(|it| it.version) else {
            return;
        };
        let began = Instant::now();
        let mark = self.mark();
        let mut state = self.state();
        state.outdated |= state.version == version && state.mark != mark;
        state.looked = Some((Instant::now(), began.elapsed()));
    }

    /// Changes whenever a file of the run or a key of the reader's does.
    fn mark(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.reader)().ok().map(|expected| expected.trust).hash(&mut hasher);
        Mark::of(&self.path).hash(&mut hasher);
        hasher.finish()
    }

    /// Lists the run's files, and gives the page what it shows while they are verified.
    fn open(&self) -> Result<Evidence> {
        let evidence = files::open_run(&self.path)?;
        let journals = evidence.files().filter(|file| file.ends_with(".jsonl")).count();
        let preview = unverified::preview(&evidence);
        let mut state = self.state();
        state.checking = Some((evidence.opened(), journals));
        state.preview = preview;
        Ok(evidence)
    }

    /// Also tells whether it rests on an earlier verification.
    fn verify(&self) -> Result<(Snapshot, bool)> {
        let expected = (self.reader)()?;
        // A later verification is due to a change or a doubt, and so reads everything.
        let Recalled { verification, verified_at } = match self.cache.as_ref().filter(|_| self.latest().is_none()) {
            Some(cache) => cache.check(&self.path, || self.open(), &expected)?,
            None => Recalled { verification: expected.check(self.open()?)?, verified_at: None },
        };
        verification.run().map_or(Ok(()), |run| expected.remember_registry(run.id()))?;
        let snapshot = super::save::snapshot(&self.path, &verification, verified_at.unwrap_or_else(Timestamp::now));
        Ok((snapshot, verified_at.is_some()))
    }

    fn verify_and_publish(&self) {
        let is_open = |snapshot: Arc<Snapshot>| snapshot.run.as_ref().is_some_and(|run| !run.is_closed());
        let was_open = self.latest().is_some_and(|latest| latest.is_ok_and(is_open));
        for tries in 1.. {
            let mark = self.mark();
            let found = self.verify();
            // The cache has itself just found the files unchanged.
            let is_recalled = found.as_ref().is_ok_and(|(_, is_recalled)| *is_recalled);
            let found = found.map(|(snapshot, _)| snapshot);
            let has_changed = !is_recalled && self.mark() != mark;
            let is_sound = found.as_ref().is_ok_and(|snapshot| snapshot.run.is_some());
            if is_sound || tries == TRIES || !(was_open || has_changed) {
                let mut state = self.state();
                let version = state.version + 1;
                let latest = Some(found.map(Arc::new));
                *state = State { version, latest, mark, outdated: has_changed, ..State::default() };
                return;
            }
        }
    }
}

fn follow(watch: &Weak<Watch>) -> Option<()> {
    loop {
        let began = Instant::now();
        watch.upgrade()?.verify_and_publish();
        // A study that is running keeps most of the machine.
        if watch.upgrade()?.state().outdated {
            thread::sleep(2 * began.elapsed());
        }
        while !Some(watch.upgrade()?.state()).is_some_and(|state| state.outdated && state.watched) {
            thread::sleep(POLL);
        }
    }
}
