//! A public, append-only list of registrations and runs, which shows a study that was run until it worked.
//!
//! It is `registry.jsonl` in a Git repository. Each line is signed by whoever added it, and chained to the one before:
//!
//! ```text
//! {"entry":{"seq":0,"prev":"<hex>","at":"…","key":"<hex>","study":"…","plan":"<hex>",…},"signature":"<base64>"}
//! ```
//!
//! The signature is over `sealrun registry v1\n` and the entry's exact bytes. Reading runs no command.

mod git;
mod memory;

pub use git::Registry;
pub(crate) use memory::remember;

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Error, Result,
    event::words,
    input,
    journal::{Digest, PublicKey, RunId, Signer, checkpoint::Checkpoint, checkpoint::Note},
    json,
    registration::Registration,
};

pub(crate) const FILE: &str = "registry.jsonl";
const DOMAIN: &str = "sealrun registry v1\n";
const MAX_BYTES: u64 = 128 << 20;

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
pub(crate) struct Entry {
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
pub(crate) struct RegistryLine {
    #[schemars(with = "Entry")]
    entry: Box<RawValue>,
    /// Ed25519, in base64.
    signature: String,
}

/// A log whose chain and signatures hold.
#[derive(Debug, Default)]
pub(crate) struct Log {
    /// Each with what its checkpoint claims.
    pub entries: Vec<(Entry, Option<Checkpoint>)>,
    /// The hash of each line.
    pub hashes: Vec<Digest>,
}

impl Entry {
    /// One that has no place in a log yet.
    pub fn new(stage: Stage, key: PublicKey, (study, plan): (&str, Digest), registration: Option<Digest>) -> Self {
        let at = format!("{:.0}", jiff::Timestamp::now());
        let study = study.to_owned();
        Self { seq: 0, prev: Digest::ZERO, at, key, stage, study, plan, registration, checkpoint: None }
    }

    pub fn of_registration(registration: &Registration) -> Self {
        let hash = Digest::of(&registration.to_bytes());
        Self::new(
            Stage::Registered,
            registration.key(),
            (&registration.study().name, registration.plan_hash()),
            Some(hash),
        )
    }
}

impl Log {
    /// The inner error is the first line that is wrong, and why.
    pub fn read(folder: &Path) -> Result<Result<Self, (u64, &'static str)>> {
        let path = folder.join(FILE);
        if [&path, &folder.join(".git")].iter().all(|part| part.symlink_metadata().is_err()) {
            let hint = "give the folder of a clone, as `git clone URL` makes it";
            return Err(Error::new(format!("{} is no clone of a registry", folder.display())).hint(hint));
        }
        match path.symlink_metadata() {
            Ok(found) if found.is_file() => input::read_bytes(&path, MAX_BYTES).map(|bytes| Self::parse(&bytes)),
            Ok(_) => Ok(Err((0, "it is not a regular file"))),
            Err(_) => Ok(Ok(Self::default())),
        }
    }

    fn parse(bytes: &[u8]) -> Result<Self, (u64, &'static str)> {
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
        let entries =
            (0..).zip(entries).map(|(n, entry)| entry.map_err(|cause| (n, cause))).collect::<Result<_, _>>()?;
        Ok(Self { entries, hashes })
    }

    /// The entries of one run at one stage.
    pub fn of_run(&self, run: RunId, key: PublicKey, stage: Stage) -> impl Iterator<Item = (&Entry, Checkpoint)> {
        self.runs(stage).filter(move |(entry, claim)| entry.key == key && claim.run == run)
    }

    pub fn runs(&self, stage: Stage) -> impl Iterator<Item = (&Entry, Checkpoint)> {
        self.entries.iter().filter_map(move |(entry, claim)| Some((entry, claim.filter(|_| entry.stage == stage)?)))
    }

    /// The line that adds `entry`, with its newline.
    fn next_line(&self, entry: &Entry, signer: &Signer) -> Vec<u8> {
        let seq = self.hashes.len() as u64;
        let prev = self.hashes.last().copied().unwrap_or(Digest::ZERO);
        let entry = serde_json::value::to_raw_value(&Entry { seq, prev, ..entry.clone() }).expect("an entry is JSON");
        let signature = BASE64_STANDARD.encode(signer.sign(&message(&entry)));
        [json::to_vec(&RegistryLine { entry, signature }), b"\n".into()].concat()
    }
}

fn message(entry: &RawValue) -> Vec<u8> {
    [DOMAIN, entry.get()].concat().into_bytes()
}
