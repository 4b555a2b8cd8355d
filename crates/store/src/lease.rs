//! Keeping a second writer out where file locks can't be relied on, as on a cluster's shared file system.
//!
//! The writer of `dir/run` makes `dir/.run.lease` exclusively, and writes a new count into it six times in a term. Another
//! takes it over only after seeing no change for a whole term, or on finding that its process is gone. No two clocks are
//! compared. A holder that has not renewed for half a term, because it was suspended or cut off, renews before its next
//! write, and stops if the lease is no longer its own.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::{Duration, Instant, SystemTime},
};

use rustix::process::{Pid, test_kill_process};

use crate::random;
use sealrun_core::{Error, Result, error::IoContext};

const TERM: Duration = Duration::from_secs(30);

/// When a lease of some term is renewed.
#[derive(Clone, Copy)]
struct Intervals {
    /// Between two looks in the background.
    look: Duration,
    /// Such a look renews it from this age on.
    renew_at: Duration,
    /// From this age on, nothing may be written before a renewal.
    overdue_at: Duration,
}

impl Intervals {
    fn of(term: Duration) -> Self {
        Self { look: term / 6, renew_at: term / 12, overdue_at: term / 2 }
    }
}

pub struct Lease {
    path: PathBuf,
    /// A takeover replaces the file, so a late write to this one does no harm.
    file: File,
    /// The place, the process and a salt.
    holder: String,
    intervals: Intervals,
    /// It was taken from a holder who may still have the lock on `run.jsonl`.
    pub was_taken_over: bool,
    /// Nothing once the lease is lost.
    renewed: Mutex<Option<Renewal>>,
}

#[derive(Clone, Copy)]
struct Renewal {
    count: u64,
    /// When its writing began, by both clocks, since the steady one stops while a machine sleeps.
    began: (Instant, SystemTime),
}

impl Renewal {
    fn now(count: u64) -> Self {
        Self { count, began: (Instant::now(), SystemTime::now()) }
    }

    fn age(self) -> Duration {
        self.began.0.elapsed().max(self.began.1.elapsed().unwrap_or_default())
    }
}

impl Lease {
    /// Takes the lease on the folder `run`, which need not exist. That may take a term.
    pub fn take(run: &Path) -> Result<Arc<Self>> {
        Self::take_for(run, TERM)
    }

    pub(crate) fn take_for(run: &Path, term: Duration) -> Result<Arc<Self>> {
        let run = run.canonicalize().or_else(|_| std::path::absolute(run)).context("find", run)?;
        let path = run.with_file_name(format!(".{}.lease", run.file_name().unwrap_or_default().to_string_lossy()));
        run.parent().map_or(Ok(()), fs::create_dir_all).context("create", &run)?;
        let (file, was_taken_over) = claim(&path, term).context("lock", &run)?.ok_or_else(|| {
            Error::new(format!("another program is writing {}", run.display())).hint("wait for it to end, or stop it")
        })?;
        let holder = format!("{} {} {}", place().unwrap_or("-".into()), std::process::id(), random::salt());
        let intervals = Intervals::of(term);
        let lease = Arc::new(Self {
            path,
            file,
            holder,
            intervals,
            was_taken_over,
            renewed: Mutex::new(Some(Renewal::now(0))),
        });
        lease.renew_after(Duration::ZERO).context("lock", &run)?;
        let weak = Arc::downgrade(&lease);
        thread::spawn(move || {
            // A renewal that fails here is tried again before a write, which reports it.
            while weak.upgrade().map(|lease| lease.renew_after(intervals.renew_at)).is_some() {
                thread::sleep(intervals.look);
            }
        });
        Ok(lease)
    }

    /// Succeeds only if nobody can take the lease over for half a term yet.
    pub fn require(&self) -> io::Result<()> {
        self.renew_after(self.intervals.overdue_at)
    }

    fn renew_after(&self, age: Duration) -> io::Result<()> {
        let mut renewed = self.renewed.lock().unwrap_or_else(PoisonError::into_inner);
        let mut is_due = renewed.is_some_and(|last| last.age() >= age);
        while let Some(next) = renewed.filter(|_| is_due).map(|last| Renewal::now(last.count + 1)) {
            self.file.write_all_at(format!("{} {}\n", self.holder, next.count).as_bytes(), 0)?;
            self.file.sync_data()?;
            *renewed = self.is_own()?.then_some(next);
            is_due = next.age() >= self.intervals.overdue_at;
        }
        renewed
            .map(drop)
            .ok_or_else(|| io::Error::other("its lease was removed, or another program has taken the run over"))
    }

    fn is_own(&self) -> io::Result<bool> {
        Ok(read(&self.path)?.is_some_and(|text| text.starts_with(&self.holder)))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.is_own().unwrap_or(false) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Gives the new lease's file and whether it was taken over, unless the lease is in use.
fn claim(path: &Path, term: Duration) -> io::Result<Option<(File, bool)>> {
    loop {
        match File::create_new(path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            created => return created.map(|file| Some((file, false))),
        }
        let seen = read(path)?;
        let began = Instant::now();
        let mut now = seen.clone();
        while now == seen && seen.as_ref().is_some_and(|text| !has_died(text)) && began.elapsed() < term {
            thread::sleep(term / 100);
            now = read(path)?;
        }
        match now {
            None => {}
            Some(stale) if Some(&stale) == seen.as_ref() => {
                return Ok(take_over(path, &stale, term)?.map(|file| (file, true)));
            }
            Some(_) => return Ok(None),
        }
    }
}

/// Of several that found the lease stale, only one can make its replacement.
fn take_over(path: &Path, stale: &str, term: Duration) -> io::Result<Option<File>> {
    let next = path.with_extension("lease.next");
    // One that is there for a whole term was left by a crash.
    let began = Instant::now();
    while next.exists() && began.elapsed() < term {
        thread::sleep(term / 100);
    }
    if began.elapsed() >= term {
        let _ = fs::remove_file(&next);
    }
    let file = match File::create_new(&next) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(None),
        created => created?,
    };
    if read(path)?.as_deref() == Some(stale) {
        fs::rename(&next, path).map(|()| Some(file))
    } else {
        fs::remove_file(&next).map(|()| None)
    }
}

/// Opening the file anew makes a network file system fetch it anew.
fn read(path: &Path) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(1024).read_to_end(&mut bytes)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound && path.symlink_metadata().is_err() => Ok(None),
        read => read.map(|_| Some(String::from_utf8_lossy(&bytes).into_owned())),
    }
}

/// Names the running kernel and the namespace in which this process's id has its meaning.
fn place() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id");
    let namespace = fs::read_link("/proc/self/ns/pid");
    Some(format!("{}/{}", boot.ok()?.trim(), namespace.ok()?.display()))
}

fn has_died(lease: &str) -> bool {
    let mut words = lease.split(' ');
    let pid = words.next().filter(|&theirs| Some(theirs) == place().as_deref()).and(words.next());
    let pid = pid.and_then(|pid| Pid::from_raw(pid.parse::<i32>().ok().filter(|&pid| pid > 0)?));
    pid.is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHORT: Duration = Duration::from_millis(60);
    const ENDLESS: Duration = Duration::from_secs(60);

    #[test]
    fn a_lease_that_is_renewed_is_refused_and_one_that_is_given_up_is_free() {
        let dir = tempfile::tempdir().unwrap();
        let (run, held) = (dir.path().join("run"), Lease::take_for(&dir.path().join("run"), SHORT).unwrap());
        assert!(Lease::take_for(&run, ENDLESS / 6).err().unwrap().message().contains("another program is writing"));
        held.require().unwrap();
        drop(held);
        while fs::read_dir(dir.path()).unwrap().count() > 0 {
            thread::yield_now();
        }
        Lease::take_for(&run, ENDLESS).unwrap().require().unwrap();
    }

    #[test]
    fn each_look_renews_a_lease_and_two_in_a_row_come_before_it_is_overdue() {
        let Intervals { look, renew_at, overdue_at } = Intervals::of(TERM);
        assert!(renew_at < look && 2 * look < overdue_at && 2 * overdue_at <= TERM);
    }

    #[test]
    fn a_silent_holder_is_taken_over_and_can_write_no_more() {
        let dir = tempfile::tempdir().unwrap();
        let (run, silent) = (dir.path().join("run"), Lease::take_for(&dir.path().join("run"), ENDLESS).unwrap());
        let began = Instant::now();
        let next = Lease::take_for(&run, SHORT).unwrap();
        assert!(began.elapsed() >= SHORT);
        silent.renewed.lock().unwrap().as_mut().unwrap().began.1 -= ENDLESS / 2;
        assert!(silent.require().unwrap_err().to_string().contains("taken the run over"));
        drop(silent);
        assert!(next.is_own().unwrap() && next.was_taken_over);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn only_a_process_of_this_machine_can_be_found_dead() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        let here = place().unwrap();
        assert!(here.contains("/pid:["));
        let leases = [(&*here, child.id()), (&*here, std::process::id()), ("elsewhere", child.id())];
        assert_eq!(leases.map(|(place, pid)| has_died(&format!("{place} {pid} salt 1"))), [true, false, false]);
    }

    #[test]
    fn a_loss_that_a_renewal_finds_stops_the_very_next_write() {
        let dir = tempfile::tempdir().unwrap();
        let lease = Lease::take_for(&dir.path().join("run"), ENDLESS).unwrap();
        fs::remove_file(&lease.path).unwrap();
        assert!(lease.renew_after(Duration::ZERO).is_err() && lease.require().is_err());
    }

    #[test]
    fn a_takeover_yields_to_a_lease_that_has_changed_and_outlasts_one_that_crashed() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join(".run.lease");
        fs::write(&path, "new").unwrap();
        assert!(take_over(&path, "old", SHORT).unwrap().is_none());
        fs::write(dir.path().join(".run.lease.next"), "").unwrap();
        let began = Instant::now();
        assert!(take_over(&path, "new", SHORT).unwrap().is_some() && began.elapsed() >= SHORT);
    }

    #[test]
    fn what_is_in_a_leases_place_and_cannot_be_read_is_an_error() {
        let dir = tempfile::tempdir().unwrap();
        let [absent, link] = ["absent", "link"].map(|name| dir.path().join(name));
        std::os::unix::fs::symlink(&absent, &link).unwrap();
        assert!(read(&absent).unwrap().is_none() && read(&link).is_err() && read(dir.path()).is_err());
        assert!(claim(&absent.join("lease"), SHORT).is_err());
        assert!(take_over(&absent.join("lease"), "", SHORT).is_err());
        // Another's replacement that appears at the last moment is left to win.
        fs::rename(&link, dir.path().join("raced.lease.next")).unwrap();
        assert!(take_over(&dir.path().join("raced.lease"), "", ENDLESS).unwrap().is_none());
        fs::write(&absent, "").unwrap();
        assert!(read(&absent.join("lease")).is_err());
    }
}
