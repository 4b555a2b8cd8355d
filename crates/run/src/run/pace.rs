//! A model's rate limits. A request is charged its worst case when it goes out, as providers do,
//! and what it didn't use is given back.

use std::{
    num::NonZeroU64,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use sealrun_core::event::{Amount, Rate, Reservation, Spend};

/// How often a long wait looks whether something was given back.
const GLANCE: Duration = Duration::from_millis(100);

pub struct Pace {
    rate: Rate,
    /// When the requests and the tokens so far are paid off.
    free_at: Mutex<[Instant; 2]>,
    /// Keeps those who wait in their order.
    queue: tokio::sync::Mutex<()>,
}

impl Pace {
    pub fn new(rate: Rate) -> Self {
        Self { rate, free_at: Mutex::new([Instant::now(); 2]), queue: Default::default() }
    }

    pub fn is_set(&self) -> bool {
        self.rate.requests_per_minute.or(self.rate.tokens_per_minute).is_some()
    }

    pub async fn wait(&self, reserved: Reservation) {
        if self.is_set() {
            let _first = self.queue.lock().await;
            while let Some(wait) = self.take(reserved, Instant::now()) {
                tokio::time::sleep(wait.min(GLANCE)).await;
            }
        }
    }

    /// Charges a request, or tells how long it has to wait.
    fn take(&self, reserved: Reservation, now: Instant) -> Option<Duration> {
        let mut free_at = self.free_at.lock().unwrap_or_else(PoisonError::into_inner);
        let wait = free_at[0].max(free_at[1]).saturating_duration_since(now);
        if wait.is_zero() {
            *free_at = [
                now + share(1, self.rate.requests_per_minute),
                now + share(tokens(reserved.into()), self.rate.tokens_per_minute),
            ];
        }
        Some(wait).filter(|wait| !wait.is_zero())
    }

    pub fn settle(&self, reserved: Reservation, spent: Spend) {
        let unused = share(tokens(reserved.into()).saturating_sub(tokens(spent.into())), self.rate.tokens_per_minute);
        let free_at = &mut self.free_at.lock().unwrap_or_else(PoisonError::into_inner)[1];
        *free_at = free_at.checked_sub(unused).unwrap_or_else(Instant::now);
    }
}

fn tokens(amount: Amount) -> u64 {
    amount.tokens.saturating_add(amount.input_tokens)
}

/// The part of a minute that `amount` takes.
fn share(amount: u64, per_minute: Option<NonZeroU64>) -> Duration {
    Duration::from_secs_f64(per_minute.map_or(0.0, |rate| (60.0 * amount as f64 / rate.get() as f64).min(1e9)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_spaced_by_the_slower_limit_and_unused_tokens_come_back() {
        let pace = Pace::new(Rate {
            requests_per_minute: NonZeroU64::new(60),
            tokens_per_minute: NonZeroU64::new(600),
            concurrency: None,
        });
        let now = Instant::now();
        let reserved = Reservation { output_tokens: 70, input_tokens: 30, cost_nanos: 0 };
        assert_eq!(pace.take(reserved, now), None);
        assert_eq!(pace.take(reserved, now), Some(Duration::from_secs(10)));
        pace.settle(reserved, Spend { input_tokens: 4, output_tokens: 1, ..Spend::default() });
        assert_eq!(pace.take(reserved, now), Some(Duration::from_secs(1)));
        assert_eq!(pace.take(reserved, now + Duration::from_secs(1)), None);
    }
}
