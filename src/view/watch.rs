//! Verifying a run in the background, and again when it has changed while someone looks.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use serde_json::{Value, json};

use super::{snapshot::Snapshot, unverified};
use crate::{
    Result,
    journal::{evidence::Evidence, layout},
    verify::Expectations,
};

const POLL: Duration = Duration::from_millis(250);
/// A writer can make one reading fail, as by renaming a file. A failure is shown once it has been seen this often.
const TRIES: usize = 3;

#[derive(Default)]
pub struct Watch(Mutex<State>);

#[derive(Default)]
struct State {
    /// How many verifications have ended.
    version: u64,
    latest: Option<Result<Arc<Snapshot>>>,
    /// Of the one that is under way: the journals that it has opened, and how many there are.
    checking: Option<(Arc<AtomicU64>, usize)>,
    preview: Option<Value>,
    /// A page has asked since the latest began.
    watched: bool,
    /// A journal is no longer what the latest found.
    stale: bool,
}

/// The sizes and times of some files.
type Marks = Vec<Option<(u64, SystemTime)>>;

impl Watch {
    /// The thread ends when the result has been dropped.
    pub fn start(path: PathBuf, reader: Expectations) -> Arc<Self> {
        let watch = Arc::<Self>::default();
        let weak = Arc::downgrade(&watch);
        thread::spawn(move || follow(&weak, &path, &reader));
        watch
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn latest(&self) -> Option<Result<Arc<Snapshot>>> {
        self.state().latest.clone()
    }

    /// Has the run verified again.
    pub fn doubt(&self) {
        self.state().stale = true;
    }

    pub fn status(&self) -> Value {
        let mut state = self.state();
        state.watched = true;
        let run = state.latest.iter().flatten().flat_map(|snapshot| &snapshot.run).next();
        json!({
            "version": state.version,
            "checking": state.checking.as_ref().map(|(opened, all)| [opened.load(Ordering::Relaxed).min(*all as u64), *all as u64]),
            "preview": state.preview.as_ref().filter(|_| state.latest.is_none()),
            "live": run.is_some_and(|run| !run.is_closed() && run.pause().is_none()),
        })
    }

    fn verify(&self, path: &Path, expected: &Expectations) -> Result<Snapshot> {
        let evidence = Evidence::open(path)?;
        let journals = evidence.files().filter(|file| file.ends_with(".jsonl")).count();
        let (preview, mut state) = (unverified::preview(&evidence), self.state());
        (state.checking, state.preview, state.watched) = (Some((evidence.opened(), journals)), preview, false);
        state.stale = false;
        drop(state);
        expected.check(evidence).map(|found| Snapshot::new(path.to_owned(), &found))
    }
}

fn follow(watch: &Weak<Watch>, path: &Path, reader: &Expectations) -> Option<()> {
    let own = [path.to_owned(), path.join(layout::RUN_JOURNAL), path.join(layout::CHECKPOINT)];
    let mut tries = 0;
    loop {
        let (before, began) = (marks(&own), (Instant::now(), SystemTime::now()));
        let found = watch.upgrade()?.verify(path, reader);
        let run = found.as_ref().ok().and_then(|snapshot| snapshot.run.as_ref());
        let was_live = watch
            .upgrade()?
            .latest()
            .is_some_and(|it| it.is_ok_and(|it| it.run.as_ref().is_some_and(|run| !run.is_closed())));
        tries += 1;
        if run.is_none() && tries < TRIES && (was_live || marks(&own) != before) {
            continue;
        }
        let attempts =
            run.into_iter().flat_map(|run| run.contents.each_attempt()).filter(|(_, it)| it.status.is_none());
        let open: Vec<_> = attempts.map(|(cell, it)| path.join(layout::episode(cell.id, it.number))).collect();
        let (held, seen) = (watch.upgrade()?, marks(&open));
        // A file's clock is coarse, so a write just before the start may have been missed too.
        let grew = seen.iter().flatten().any(|(_, time)| *time + POLL >= began.1 && *time <= SystemTime::now());
        let mut state = held.state();
        (state.version, state.latest, state.checking, tries) = (state.version + 1, Some(found.map(Arc::new)), None, 0);
        drop(state);
        drop(held);
        // A study that is running keeps most of the machine.
        thread::sleep(2 * began.0.elapsed());
        loop {
            thread::sleep(POLL);
            let held = watch.upgrade()?;
            let (watched, stale) = Some(held.state()).map(|state| (state.watched, state.stale))?;
            if watched && (stale || grew || marks(&own) != before || marks(&open) != seen) {
                break;
            }
        }
    }
}

fn marks(files: &[PathBuf]) -> Marks {
    files
        .iter()
        .map(|file| fs::symlink_metadata(file).ok().and_then(|it| Some((it.len(), it.modified().ok()?))))
        .collect()
}
