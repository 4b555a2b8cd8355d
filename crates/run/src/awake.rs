//! A clock for limits on time. It stands still while this program is suspended, as by Ctrl-Z or a scheduler, and
//! while an episode waits for a server that is failing. Neither is the agent's doing.
//!
//! No signal tells a program that it was stopped. So a thread looks at the time often, and a long gap between two
//! looks is a suspension.

use std::{
    cell::Cell,
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, Instant},
};

/// How often the thread looks.
const GLANCE: Duration = Duration::from_millis(100);
/// A longer gap is a suspension.
const LONGEST_GAP: Duration = Duration::from_millis(500);

struct Watch {
    last_look: Instant,
    awake: Duration,
    suspensions: u64,
}

static WATCH: LazyLock<Mutex<Watch>> = LazyLock::new(|| {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(GLANCE);
            look();
        }
    });
    Mutex::new(Watch { last_look: Instant::now(), awake: Duration::ZERO, suspensions: 0 })
});

/// How long this program has been awake, and how often it was suspended.
fn look() -> (Duration, u64) {
    let mut watch = WATCH.lock().unwrap_or_else(PoisonError::into_inner);
    let now = Instant::now();
    match now - std::mem::replace(&mut watch.last_look, now) {
        gap if gap > LONGEST_GAP => watch.suspensions += 1,
        gap => watch.awake += gap,
    }
    (watch.awake, watch.suspensions)
}

/// The waits that one episode's clock leaves out.
#[derive(Clone, Copy, Default)]
struct Excused {
    /// How many are going on.
    open: u32,
    /// When the first of those began.
    since: Duration,
    /// The length of those that are over.
    total: Duration,
}

tokio::task_local! {
    static EXCUSED: Cell<Excused>;
}

fn now() -> Duration {
    let excused = EXCUSED.try_with(Cell::get).unwrap_or_default();
    let awake = if excused.open > 0 { excused.since } else { look().0 };
    awake - excused.total
}

/// Gives `work` a clock of its own, which [`off_the_clock`] can stop.
pub async fn with_own_clock<T>(work: impl Future<Output = T>) -> T {
    EXCUSED.scope(Cell::default(), work).await
}

/// Stops the clock of [`with_own_clock`] until `wait` is over or dropped.
pub async fn off_the_clock<T>(wait: impl Future<Output = T>) -> T {
    struct Stopped;
    impl Drop for Stopped {
        fn drop(&mut self) {
            change_excused(|excused| {
                excused.open -= 1;
                if excused.open == 0 {
                    excused.total += look().0 - excused.since;
                }
            });
        }
    }
    change_excused(|excused| {
        if excused.open == 0 {
            excused.since = look().0;
        }
        excused.open += 1;
    });
    let _stopped = Stopped;
    wait.await
}

fn change_excused(change: impl FnOnce(&mut Excused)) {
    let _ = EXCUSED.try_with(|cell| {
        let mut excused = cell.get();
        change(&mut excused);
        cell.set(excused);
    });
}

/// Measures time on this clock.
#[derive(Debug, Clone, Copy)]
pub struct Stopwatch {
    began: Duration,
    began_on_the_wall: Instant,
    suspensions: u64,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { suspensions: look().1, began: now(), began_on_the_wall: Instant::now() }
    }

    pub fn elapsed(&self) -> Duration {
        now().saturating_sub(self.began)
    }

    /// Whether `limit` has passed on the wall during a suspension. A child process may have run on meanwhile, and
    /// nothing then tells whether it kept to the limit.
    pub fn slept_past(&self, limit: Duration) -> bool {
        look().1 > self.suspensions && self.began_on_the_wall.elapsed() > limit
    }

    /// Returns once it shows `limit`.
    pub async fn reach(self, limit: Duration) {
        while let Some(left) = limit.checked_sub(self.elapsed()).filter(|left| !left.is_zero()) {
            tokio::time::sleep(left).await;
        }
    }

    /// The result of `work`, unless it shows `limit` first.
    pub async fn within<T>(self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.reach(limit) => None,
        }
    }
}

/// Returns once `limit` has passed on this clock.
pub fn sleep(limit: Duration) -> impl Future<Output = ()> {
    Stopwatch::start().reach(limit)
}

/// The result of `work`, unless `limit` passes on this clock first.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    Stopwatch::start().within(limit, work).await
}
