//! The books of an outside program that is the agent: its open requests, its roles, and what has gone wrong.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use indexmap::IndexMap;

use super::draws::Draws;
use crate::{
    episode::{Recording, work::Unknown},
    event::{Reservation, Spend, Status, Totals},
    journal::Digest,
    ledger::Ledger,
    plan::{Api, Learned, Price},
    wire::{
        Reply,
        outside::{Bodies, Route},
    },
};

#[derive(Default)]
pub struct Host {
    pub bodies: Bodies,
    pub open: BTreeMap<u64, Open>,
    pub agent: Line,
    pub roles: IndexMap<String, Role>,
    /// What the program calls the model under test.
    pub agent_name: Option<String>,
    /// By its hash, the largest cap that each request may have whose cap a server has refused.
    pub ceilings: HashMap<Digest, u64>,
    pub draws: Draws,
    /// The tool call that is running.
    pub tool: Option<u64>,
    /// How many requests have come that are no role's.
    pub asked: u64,
    /// The requests that the upstream failed and has not answered since, by their hashes.
    pub troubled: IndexMap<Digest, String>,
    /// The same for those that the program gave up while they waited for room in the limits.
    pub given_up: HashSet<Digest>,
    /// Why the episode can't be believed.
    pub fault: Option<String>,
    /// What the outcome is, now that the program has met a limit.
    pub limited: Option<Limited>,
    /// The first unknown error or stop reason that the agent met.
    pub unknown: Option<Unknown>,
    /// Why another role could not play its part.
    pub role_failure: Option<String>,
    /// The latest request that got a reply.
    pub last: Option<Replied>,
    /// In a fork, the source's exchanges.
    pub inheritance: Option<Recording>,
    pub outgoing: Option<Outgoing>,
}

/// A request of the agent's, and its reply.
pub struct Replied {
    pub call: u64,
    pub body: Bytes,
    pub reply: Box<Reply>,
}

/// A request that has been forwarded.
pub struct Open {
    pub route: Route,
    /// `None` if it is the agent's.
    pub role: Option<String>,
    pub reserved: Reservation,
    pub least_cap: u64,
    pub price: Option<Price>,
    /// As it was sent.
    pub body: Bytes,
    /// Of the body as the program wrote it.
    pub hash: Digest,
    /// Its number among the [`Draws`].
    pub draw: u64,
    /// The fields that the proxy added.
    pub added: Vec<String>,
    /// The proxy answers for its cap.
    pub is_ours: bool,
    /// Its cap is the proxy's, and lower than any that the program asked for.
    pub is_limited: bool,
}

pub struct Limited {
    pub status: Status,
    pub reason: String,
    /// A reply to a later call than this shows that the program has recovered.
    pub passes_after: Option<u64>,
    /// It ended the latest reply, whose text is still the answer.
    pub keeps_reply: bool,
}

/// What is kept for each model that the program may ask.
#[derive(Default)]
pub struct Line {
    /// The sum of its open requests' reservations.
    pub reserved: Spend,
    /// What is unsettled, and counts against the limits.
    pub lost: Spend,
    pub learned: Learned,
    /// What its replies call it.
    pub served_by: Option<String>,
}

pub struct Role {
    pub line: Line,
    pub ledger: Ledger,
}

/// A request as it is to be forwarded.
pub struct Outgoing {
    pub body: Bytes,
    /// The proxy has asked for the stream's usage, which the program doesn't expect.
    pub withhold_usage: bool,
    /// The study's name for the model that it goes to.
    pub model: String,
    /// A refusal must be kept from the program until the machine has seen it, since the request may be sent again.
    pub may_be_resent: bool,
    /// Its API, if its server may drop some of its messages without a word.
    pub may_lose_messages: Option<Api>,
}

impl Host {
    /// Adds the reservations of the open requests, as unsettled.
    pub fn add_reserved(&self, totals: &mut Totals) {
        totals.usage += self.agent.reserved;
        self.roles.values().for_each(|role| totals.role_usage += role.line.reserved);
    }

    /// `None` stands for the agent, here and below.
    pub fn line(&self, role: Option<&str>) -> &Line {
        role.map_or(&self.agent, |role| &self.roles[role].line)
    }

    pub fn line_mut(&mut self, role: Option<&str>) -> &mut Line {
        role.map_or(&mut self.agent, |role| &mut self.roles[role].line)
    }
}
