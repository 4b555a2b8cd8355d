//! Which seed each of an outside program's requests gets.
//!
//! A program that asks the same thing several times, as to vote among the replies, wants several draws. With the cell's
//! seed in each request, a server that heeds seeds would give it one reply again and again.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;
use serde_json::Value;

use crate::journal::Digest;

#[derive(Default)]
pub struct Draws {
    /// The seeds that the program has given itself, in the order of their first use.
    own_seeds: IndexSet<String>,
    /// For the requests without one, by their hashes.
    repeats: HashMap<Digest, Repeats>,
}

#[derive(Default)]
struct Repeats {
    count: u64,
    /// The draws whose requests got no reply.
    returned: BTreeSet<u64>,
}

impl Draws {
    /// The number of this request's draw, from 0. `own_seed` is null if the request has none.
    pub fn take(&mut self, request: Digest, own_seed: &Value) -> u64 {
        if !own_seed.is_null() {
            return self.own_seeds.insert_full(own_seed.to_string()).0 as u64;
        }
        let repeats = self.repeats.entry(request).or_default();
        repeats.returned.pop_first().unwrap_or_else(|| {
            repeats.count += 1;
            repeats.count - 1
        })
    }

    /// Lets the request have this draw again, so that a server's failure changes no seed.
    pub fn give_back(&mut self, request: Digest, draw: u64) {
        if let Some(repeats) = self.repeats.get_mut(&request) {
            repeats.returned.insert(draw);
        }
    }

    /// The first draw has the cell's seed. A later one must not have another cell's, so it is a hash, of 31 bits.
    pub fn seed(of_cell: u64, draw: u64) -> u64 {
        let hash = Digest::of(format!("sealrun draw v1\n{of_cell}\n{draw}").as_bytes());
        if draw == 0 { of_cell } else { (u32::from_be_bytes(hash.prefix()) >> 1).into() }
    }
}
