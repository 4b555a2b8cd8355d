//! A notary's public log, which has each run's opening and close, and the closing that follows from it.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Statement;
use crate::{
    event::RunCreated,
    journal::{Digest, PublicKey, RunId},
    plan::Shard,
    text, words,
};

/// A closing names no more siblings than this, and counts the rest.
const MAX_LISTED: usize = 1000;

/// What stands for a run's id in the checkpoints of the log of the notary with this key.
pub fn log_id(key: &PublicKey) -> RunId {
    RunId::from_bytes(Digest::of(key.as_bytes()).prefix())
}

/// What a client says of its run before the first call. All but `study` is from `run_created`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Opening {
    /// The run.
    pub run: RunId,
    /// The key that seals it.
    pub key: PublicKey,
    /// The name of its study, in its first plan.
    pub study: String,
    /// The hash of that plan.
    pub plan: Digest,
    /// The hash of its registration.
    pub registration: Option<Digest>,
    /// Its part of the plan.
    pub shard: Option<Shard>,
}

impl Opening {
    /// That of the run with this first event, whose first plan gives its study this name.
    pub fn of(created: &RunCreated, study: &str) -> Self {
        let &RunCreated { run, key, plan, registration, shard, .. } = created;
        Self { run, key, study: study.to_owned(), plan, registration, shard }
    }
}

/// One line of the public log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Entry {
    /// A run has opened.
    Opened(Opened),
    /// A run has closed.
    Closed(Closed),
}

/// A run has opened.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Opened {
    /// What its client said.
    pub opening: Opening,
    /// The notary's name for that client.
    pub client: String,
    /// When, by the notary's clock.
    pub time: String,
}

/// A run has closed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Closed {
    /// The run.
    pub run: RunId,
    /// Its evidence root.
    pub root: Digest,
    /// How many calls it has made.
    pub calls: u64,
    /// The hash of their receipts, one on each line.
    pub receipts: Digest,
    /// When, by the notary's clock.
    pub time: String,
}

/// A notary's last word on a run, which the run keeps in its file `notary`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Closing {
    /// The run's first entry.
    pub opened: Opened,
    /// Its second.
    pub closed: Closed,
    /// The other runs that the log had by then, and that share something with this one.
    pub siblings: Vec<OtherRun>,
    /// How many more there were than the 1,000 that are listed.
    pub unlisted: u64,
    /// The log's checkpoint, up to and with that second entry.
    pub checkpoint: String,
}

impl Statement for Closing {
    const KIND: &str = "closing";
}

/// A sibling of a run at its notary.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OtherRun {
    /// Its id.
    pub run: RunId,
    /// Its client.
    pub client: String,
    /// When it opened.
    pub time: String,
    /// What the two runs have in common.
    pub shares: Vec<Kinship>,
    /// Its evidence root; null if it was still open, or was abandoned.
    pub root: Option<Digest>,
}

impl OtherRun {
    /// A run's siblings in words. On a leaderboard, all submissions share a study, so the client's own are counted apart.
    pub fn counted(siblings: &[Self]) -> String {
        let (own, others): (Vec<_>, Vec<_>) =
            siblings.iter().partition(|other| other.shares.contains(&Kinship::Client));
        let unclosed = own.iter().filter(|other| other.root.is_none()).count();
        let mut words = format!("{} of this client", text::count(own.len(), "other run"));
        words.extend((unclosed > 0).then(|| format!(" ({unclosed} not closed)")));
        words.extend((!others.is_empty()).then(|| format!(", and {} of this study by other clients", others.len())));
        words
    }
}

words! {
    /// What makes two runs siblings.
    Kinship {
        /// They have the same client.
        Client = "client",
        /// The same registration.
        Registration = "registration",
        /// The same plan.
        Plan = "plan",
        /// The same name of a study.
        Study = "study",
    }
}

/// The entries of a public log, from its first.
#[derive(Debug, Clone, Copy)]
pub struct PublicLog<'a>(pub &'a [Entry]);

impl PublicLog<'_> {
    /// Every run's first entry.
    pub fn opened(&self) -> impl Iterator<Item = &Opened> {
        self.0.iter().filter_map(|entry| if let Entry::Opened(opened) = entry { Some(opened) } else { None })
    }

    /// Every closed run's second entry.
    pub fn closed(&self) -> HashMap<RunId, &Closed> {
        let closed = self.0.iter().filter_map(|it| if let Entry::Closed(closed) = it { Some(closed) } else { None });
        closed.map(|closed| (closed.run, closed)).collect()
    }

    /// The siblings of a run. Its own client's come first, so that no other client can crowd them out of a closing.
    pub fn siblings(&self, own: &Opened) -> Vec<OtherRun> {
        let closed = self.closed();
        let sibling = |other: &Opened| {
            let [ours, theirs] = [&own.opening, &other.opening];
            let kinds = [
                (Kinship::Client, own.client == other.client),
                (Kinship::Registration, ours.registration.is_some() && ours.registration == theirs.registration),
                (Kinship::Plan, ours.plan == theirs.plan),
                (Kinship::Study, ours.study == theirs.study),
            ];
            let shares: Vec<_> = kinds.into_iter().filter(|(_, is_shared)| *is_shared).map(|(kind, _)| kind).collect();
            (!shares.is_empty() && theirs.run != ours.run).then(|| OtherRun {
                run: theirs.run,
                client: other.client.clone(),
                time: other.time.clone(),
                shares,
                root: closed.get(&theirs.run).map(|closed| closed.root),
            })
        };
        let mut siblings: Vec<_> = self.opened().filter_map(sibling).collect();
        siblings.sort_by_key(|other| (other.client != own.client, std::cmp::Reverse(other.shares.len())));
        siblings
    }

    /// The closing of the run that the last entry closes. `checkpoint` covers all entries.
    pub fn closing(&self, checkpoint: String) -> Option<Closing> {
        let Some(Entry::Closed(closed)) = self.0.last() else { return None };
        let opened = self.opened().find(|opened| opened.opening.run == closed.run)?;
        let mut siblings = self.siblings(opened);
        let unlisted = siblings.drain(siblings.len().min(MAX_LISTED)..).len() as u64;
        Some(Closing { opened: opened.clone(), closed: closed.clone(), siblings, unlisted, checkpoint })
    }
}
