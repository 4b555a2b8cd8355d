//! A public, append-only list of registrations and runs, which shows a study that was run until it worked.
//!
//! It is `registry.jsonl` in a Git repository. Each line is signed by whoever added it, and chained to the one before:
//!
//! ```text
//! {"entry":{"seq":0,"prev":"<hex>","at":"…","key":"<hex>","study":"…","plan":"<hex>",…},"signature":"<base64>"}
//! ```
//!
//! The signature is over `sealrun registry v1\n` and the entry's exact bytes. Reading runs no command.

use base64::{Engine, prelude::BASE64_STANDARD};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    journal::{
        Digest, PublicKey, RunId, Sign,
        checkpoint::{Checkpoint, Note},
    },
    json,
    registration::Registered,
    words,
};

pub const FILE: &str = "registry.jsonl";
const DOMAIN: &str = "sealrun registry v1\n";
pub const MAX_BYTES: u64 = 128 << 20;

words! {
    /// What an entry announces.
    Stage {
        /// A plan is registered.
        Registered = "registered",
        /// A run is about to make its first request.
        Started = "started",
        /// It is closed.
        Closed = "closed",
    }
}

/// What is signed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// The line, from 0.
    pub seq: u64,
    /// The hash of the line before, and zeros on the first.
    pub prev: Digest,
    /// The signer's clock, which proves nothing.
    pub at: String,
    /// The signer.
    pub key: PublicKey,
    /// What is announced.
    pub stage: Stage,
    /// The study's name.
    pub study: String,
    /// The hash of its first plan.
    pub plan: Digest,
    /// The hash of the registration's file.
    pub registration: Option<Digest>,
    /// The run's checkpoint at that time.
    pub checkpoint: Option<String>,
}

/// One line of `registry.jsonl`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegistryLine {
    #[schemars(with = "Entry")]
    entry: Box<RawValue>,
    /// Ed25519, in base64.
    signature: String,
}

/// A log whose chain and signatures hold.
#[derive(Debug, Default)]
pub struct Log {
    /// Each with what its checkpoint claims.
    pub entries: Vec<(Entry, Option<Checkpoint>)>,
    /// The hash of each line.
    pub hashes: Vec<Digest>,
}

/// The first line of a log that is wrong.
#[derive(Debug, Clone, Copy)]
pub struct Damage {
    /// Counted from 0.
    pub line: u64,
    pub cause: &'static str,
}

impl Entry {
    /// An entry that has no place in a log and no time yet.
    pub fn new(stage: Stage, key: PublicKey, study: &str, plan: Digest, registration: Option<Digest>) -> Self {
        let study = study.to_owned();
        Self { seq: 0, prev: Digest::ZERO, at: String::new(), key, stage, study, plan, registration, checkpoint: None }
    }

    pub fn of_registration(registration: &Registered) -> Self {
        let hash = Digest::of(&registration.to_bytes());
        Self::new(
            Stage::Registered,
            registration.key(),
            &registration.study().name,
            registration.plan_hash(),
            Some(hash),
        )
    }
}

impl Log {
    /// Reads `registry.jsonl`, and checks its chain and its signatures.
    pub fn parse(bytes: &[u8]) -> Result<Self, Damage> {
        // Git may have converted the line ends, which no hash covers.
        let lines: Vec<_> = bytes.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end).collect();
        let hashes: Vec<_> = lines.iter().map(|line| Digest::of(line)).collect();
        let read = |(n, line): (usize, &&[u8])| {
            let signed: RegistryLine = serde_json::from_slice(line).map_err(|_| "it is malformed")?;
            let entry: Entry = serde_json::from_str(signed.entry.get()).map_err(|_| "it is malformed")?;
            let signature = BASE64_STANDARD.decode(&signed.signature).ok().and_then(|bytes| bytes.try_into().ok());
            let note = entry
                .checkpoint
                .as_ref()
                .and_then(|note| Note::parse(note.as_bytes()))
                .filter(|note| note.is_signed_by(&entry.key));
            match () {
                _ if !signature.is_some_and(|it| entry.key.verifies(&message(&signed.entry), &it)) => {
                    Err("its signature doesn't verify")
                }
                _ if (entry.seq, entry.prev) != (n as u64, n.checked_sub(1).map_or(Digest::ZERO, |n| hashes[n])) => {
                    Err("a line before it was changed, dropped or moved")
                }
                _ if note.is_none() != (entry.stage == Stage::Registered) => Err("its checkpoint is not its signer's"),
                _ => Ok((entry, note.map(|note| note.claim))),
            }
        };
        let entries: Vec<_> = lines.par_iter().enumerate().map(read).collect();
        let entries = (0..)
            .zip(entries)
            .map(|(n, entry)| entry.map_err(|cause| Damage { line: n, cause }))
            .collect::<Result<_, _>>()?;
        Ok(Self { entries, hashes })
    }

    /// The entries of one run at one stage.
    pub fn of_run(&self, run: RunId, key: PublicKey, stage: Stage) -> impl Iterator<Item = (&Entry, Checkpoint)> {
        self.runs(stage).filter(move |(entry, claim)| entry.key == key && claim.run == run)
    }

    pub fn runs(&self, stage: Stage) -> impl Iterator<Item = (&Entry, Checkpoint)> {
        self.entries.iter().filter_map(move |(entry, claim)| Some((entry, claim.filter(|_| entry.stage == stage)?)))
    }

    /// The line that adds `entry` at this time, with its newline.
    pub fn next_line(&self, entry: &Entry, at: String, signer: &impl Sign) -> Vec<u8> {
        let seq = self.hashes.len() as u64;
        let prev = self.hashes.last().copied().unwrap_or(Digest::ZERO);
        let entry =
            serde_json::value::to_raw_value(&Entry { seq, prev, at, ..entry.clone() }).expect("an entry is JSON");
        let signature = BASE64_STANDARD.encode(signer.sign(&message(&entry)));
        [json::to_vec(&RegistryLine { entry, signature }), b"\n".into()].concat()
    }
}

fn message(entry: &RawValue) -> Vec<u8> {
    [DOMAIN, entry.get()].concat().into_bytes()
}
