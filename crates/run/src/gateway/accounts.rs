//! What each client has spent and has open. A call holds its worst case until it ends, as in a run's own ledger.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::sync::Semaphore;

use super::{clients::ClientLimits, refusal::Refusal};
use crate::locks::locked;
use sealrun_core::{event::Amount, wire::outside::MAX_BODY_BYTES};

/// Bounds one client's bodies that have been read and not yet answered.
const WAITING_BYTES: usize = 4 * MAX_BODY_BYTES;

/// Counts requests, second by second.
#[derive(Default)]
pub struct Pace(Mutex<Option<(Instant, u32)>>);

impl Pace {
    pub fn admit(&self, per_second: u32) -> Result<(), Refusal> {
        let mut window = locked(&self.0);
        window.take_if(|(began, _)| began.elapsed() >= Duration::from_secs(1));
        let (_, count) = window.get_or_insert_with(|| (Instant::now(), 0));
        *count = count.saturating_add(1);
        if *count > per_second {
            Err(Refusal::new(429, format!("more than {per_second} requests came in a second")))
        } else {
            Ok(())
        }
    }
}

pub struct Account {
    pub pace: Pace,
    pub room: Arc<Semaphore>,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    spent: Amount,
    reserved: Amount,
    open_calls: u32,
}

impl Default for Account {
    fn default() -> Self {
        Self { pace: Pace::default(), room: Arc::new(Semaphore::new(WAITING_BYTES)), books: Mutex::default() }
    }
}

impl Account {
    pub fn add_spent(&self, spent: Amount) {
        let mut books = locked(&self.books);
        books.spent = books.spent + spent;
    }

    /// Admits a call that may spend this much.
    pub fn hold(self: &Arc<Self>, limits: &ClientLimits, worst: Amount) -> Result<Hold, Refusal> {
        let mut books = locked(&self.books);
        let budget = limits.budget();
        if let Some((name, ..)) = budget.exceeded_by(books.spent + worst) {
            let Amount { tokens, input_tokens, .. } = books.spent;
            let spent = format!("{tokens} generated and {input_tokens} input tokens are spent");
            return Err(Refusal::new(402, format!("this call doesn't fit your budget of `{name}`: {spent}")));
        }
        if books.open_calls >= limits.at_once.get()
            || budget.exceeded_by(books.spent + books.reserved + worst).is_some()
        {
            return Err(Refusal::new(429, "your open calls are too many, or hold the rest of your budget"));
        }
        books.open_calls += 1;
        books.reserved = books.reserved + worst;
        Ok(Hold { account: self.clone(), worst })
    }
}

/// A call's share of its client's limits, until it is dropped.
pub struct Hold {
    pub account: Arc<Account>,
    pub worst: Amount,
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut books = locked(&self.account.books);
        books.open_calls -= 1;
        books.reserved = books.reserved - self.worst;
    }
}
