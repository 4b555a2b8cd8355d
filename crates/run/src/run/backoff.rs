//! How long to wait before a further try, and when to pause the run instead.

use std::time::Duration;

use sealrun_core::wire::Trouble;
use sealrun_store::random;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(8);
/// The patience with a backend that has no `patience` of its own.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// The patience with an address where nothing has ever answered, which is most likely a mistake.
pub const PATIENCE_UNREACHED: Duration = Duration::from_secs(3);

/// The waits for one generation.
#[derive(Default)]
pub struct Backoff {
    waits: u32,
    /// The time spent waiting on refusals.
    waited: Duration,
    /// What the server asked for in its latest response.
    pub asked: Option<Duration>,
}

impl Backoff {
    /// The next wait, however long all of them come to.
    pub fn next_wait(&mut self) -> Duration {
        // Jitter keeps episodes that were refused together from coming back together.
        let jitter = 1.0 - f64::from(random::salt().as_bytes()[0]) / 1024.0;
        let doubled = FIRST.saturating_mul(1 << self.waits.min(8)).min(LONGEST).mul_f64(jitter);
        self.waits += 1;
        // Even a server that asks for no wait uses up the patience.
        self.asked.take().map_or(doubled, |asked| asked.max(doubled / 8))
    }

    /// The next wait, or `None` if it would go past `patience`. The caller bounds the tries that
    /// are lost, so those always get a wait.
    pub fn next(&mut self, trouble: Trouble, patience: Duration) -> Option<Duration> {
        let wait = self.next_wait();
        if trouble == Trouble::Lost {
            return Some(wait.min(patience));
        }
        self.waited += wait;
        (self.waited <= patience).then_some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_and_end_within_the_patience() {
        let mut backoff = Backoff::default();
        let waits: Vec<_> = std::iter::from_fn(|| backoff.next(Trouble::Busy, PATIENCE)).collect();
        assert!(waits[0] <= FIRST && waits[4] > LONGEST / 2 && waits.iter().all(|&wait| wait <= LONGEST));
        assert!(waits.iter().sum::<Duration>() <= PATIENCE);
    }

    #[test]
    fn the_servers_wish_is_obeyed_unless_it_is_past_the_patience() {
        let asking = |seconds| Backoff { asked: Some(Duration::from_secs(seconds)), ..Backoff::default() };
        assert_eq!(asking(20).next(Trouble::Busy, PATIENCE), Some(Duration::from_secs(20)));
        assert_eq!(asking(3600).next(Trouble::Busy, PATIENCE), None);
    }
}
