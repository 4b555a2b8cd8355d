//! The replies that a client may have lost, and can fetch again. They are only ever in memory.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use hyper::HeaderMap;
use tokio::sync::watch;

use crate::proxy::spool::Spool;
use sealrun_core::{
    journal::{Digest, RunId},
    notary::Place,
    plan::CellId,
};

/// Past this, the oldest replies are forgotten early.
const MAX_BYTES: usize = 128 << 20;
/// About what a reply takes besides its body.
const OVERHEAD_BYTES: usize = 1 << 10;

/// One request of one cell of one run.
pub type Question = (RunId, CellId, Digest);

/// A provider's answer, as far as it has come.
#[derive(Default)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub start: Spool,
    pub tail: Vec<u8>,
}

impl Reply {
    pub fn body(&self) -> Vec<u8> {
        self.start.join(&self.tail)
    }
}

/// A call that is open, or whose reply is kept. The sender is dropped without a reply if no whole one comes.
#[derive(Clone)]
pub struct Slot {
    pub number: u64,
    place: Place,
    pub reply: watch::Receiver<Option<Arc<Reply>>>,
}

#[derive(Default)]
pub struct Kept {
    slots: HashMap<Question, Vec<Slot>>,
    /// The whole replies, the oldest first: when each came, whose it is, and its size.
    order: VecDeque<(Instant, Question, u64, usize)>,
    bytes: usize,
}

impl Kept {
    fn of(&self, question: &Question) -> impl Iterator<Item = &Slot> {
        let is_alive = |slot: &&Slot| slot.reply.borrow().is_some() || slot.reply.has_changed().is_ok();
        self.slots.get(question).into_iter().flatten().filter(is_alive)
    }

    /// The first call at one of these places.
    pub fn find(&self, question: &Question, lost: &[Place]) -> Option<Slot> {
        self.of(question).find(|slot| lost.contains(&slot.place)).cloned()
    }

    /// The number of the latest call with this question.
    pub fn latest(&self, question: &Question) -> Option<u64> {
        self.of(question).last().map(|slot| slot.number)
    }

    /// Notes an open call. Its reply goes to the result, and then to [`Kept::keep`].
    pub fn expect(&mut self, question: Question, number: u64, place: Place) -> watch::Sender<Option<Arc<Reply>>> {
        let (sender, reply) = watch::channel(None);
        self.slots.entry(question).or_default().push(Slot { number, place, reply });
        sender
    }

    pub fn keep(&mut self, question: Question, number: u64, reply: &Reply) {
        let bytes = OVERHEAD_BYTES + reply.start.held_bytes() + reply.tail.capacity();
        self.bytes += bytes;
        self.order.push_back((Instant::now(), question, number, bytes));
        self.expire(Duration::MAX);
    }

    pub fn forget(&mut self, question: &Question, number: u64) {
        let Some(slots) = self.slots.get_mut(question) else { return };
        slots.retain(|slot| slot.number != number);
        if slots.is_empty() {
            self.slots.remove(question);
        }
    }

    /// Forgets the replies that are older than this, or that there is no room for.
    pub fn expire(&mut self, age: Duration) {
        while let Some(&(came, question, number, bytes)) = self.order.front()
            && (came.elapsed() >= age || self.bytes > MAX_BYTES)
        {
            self.order.pop_front();
            self.bytes -= bytes;
            self.forget(&question, number);
        }
    }
}
