//! One run's calls at the notary: their numbers and their receipts.
//!
//! A number is on disk before its call goes out, which is a call's one sync. Its receipt is written before the reply
//! ends, and is synced soon after, and before anyone is given it. A number that a crash has left without a receipt gets
//! one that says `cut`.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Mutex,
};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{
    lines::{self, Lines},
    refusal::Refusal,
};
use crate::locks::locked;
use crate::notary::protocol::{self, Ended};
use sealrun_core::{
    Error, Result,
    error::IoContext,
    event::Amount,
    journal::{Digest, RunId, evidence},
    json,
    notary::{CallEnd, MAX_CALLS, Receipt, Statement},
};
use sealrun_store::{disk, keys::Signer};

/// A line of `<id>.calls`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Begun {
    /// The receipt that the call gets if it is cut.
    pub receipt: Receipt,
    pub worst: Amount,
}

impl Begun {
    /// What the call has spent, if it got this receipt. Without a usage, only a refusal is known to be free.
    pub fn spent(&self, receipt: &Receipt) -> Amount {
        let is_refused = receipt.reply.is_some_and(|reply| (300..500).contains(&reply.status) && reply.status != 408);
        match receipt.usage {
            Some(usage) => Amount { tokens: usage.output_tokens, input_tokens: usage.input_tokens, cost_nanos: 0 },
            None if is_refused || receipt.end == CallEnd::NotSent => Amount::default(),
            None => self.worst,
        }
    }
}

/// What a run's files add up to. It is what `<id>.ended` holds.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub calls: u64,
    pub receipts_bytes: u64,
    pub spent: Amount,
}

pub struct RunBook {
    pub client: String,
    /// Its files' path, without their ending.
    stem: PathBuf,
    files: Mutex<Files>,
    /// True once it takes no more calls. Each open call holds a receiver.
    is_over: watch::Sender<bool>,
}

struct Files {
    calls: Lines,
    receipts: Lines,
    totals: Totals,
    /// The calls that have no receipt yet.
    open: BTreeMap<u64, Begun>,
    is_unsynced: bool,
    /// A sync has failed, so nothing is known of what is on disk.
    is_spoiled: bool,
}

fn stem(dir: &Path, run: RunId) -> PathBuf {
    dir.join("runs").join(run.to_string())
}

fn ended(stem: &Path) -> Result<Option<Totals>> {
    let path = stem.with_extension("ended");
    let Some(bytes) = path.exists().then(|| fs::read(&path).context("read", &path)).transpose()? else {
        return Ok(None);
    };
    serde_json::from_slice(&bytes).map_err(|_| Error::new("the notary's file is damaged").at(&path, None))
}

/// Adds up the lines of a run that has not ended. All of `calls` come first.
#[derive(Default)]
struct Adding {
    totals: Totals,
    open: BTreeMap<u64, Begun>,
}

impl Adding {
    fn call(&mut self, line: &[u8]) -> bool {
        self.totals.calls += 1;
        let begun = serde_json::from_slice::<Begun>(line).ok().filter(|it| it.receipt.number == self.totals.calls);
        begun.map(|begun| self.open.insert(self.totals.calls, begun)).is_some()
    }

    fn receipt(&mut self, line: &[u8]) -> bool {
        let spent =
            Receipt::unchecked(line).and_then(|receipt| Some(self.open.remove(&receipt.number)?.spent(&receipt)));
        self.totals.spent = self.totals.spent + spent.unwrap_or_default();
        spent.is_some()
    }
}

/// A run's totals, read while its notary may be serving.
pub fn totals(dir: &Path, run: RunId) -> Result<Totals> {
    let stem = stem(dir, run);
    if let Some(totals) = ended(&stem)? {
        return Ok(totals);
    }
    let mut adding = Adding::default();
    lines::read(&stem.with_extension("calls"), |line| adding.call(line))?;
    // A receipt may be of a call that has begun meanwhile.
    lines::read(&stem.with_extension("receipts"), |line| adding.receipt(line) || Receipt::unchecked(line).is_some())?;
    Ok(adding.totals)
}

impl RunBook {
    /// Reads a run's files, or makes them.
    pub fn open(dir: &Path, run: RunId, client: String, signer: &Signer) -> Result<Self> {
        let stem = stem(dir, run);
        let [calls, receipts] = ["calls", "receipts"].map(|ending| stem.with_extension(ending));
        let ended = ended(&stem)?;
        let mut adding = Adding { totals: ended.unwrap_or_default(), ..Adding::default() };
        let (calls, receipts) = match ended {
            Some(totals) => (Lines::of_length(calls, 0), Lines::of_length(receipts, totals.receipts_bytes)),
            None => {
                (Lines::open(calls, |line| adding.call(line))?, Lines::open(receipts, |line| adding.receipt(line))?)
            }
        };
        let Adding { totals, open } = adding;
        let mut files = Files { calls, receipts, totals, open, is_unsynced: false, is_spoiled: false };
        files.cut_open_calls(signer)?;
        Ok(Self { client, stem, files: files.into(), is_over: watch::Sender::new(ended.is_some()) })
    }

    /// Whether the files of a run that the log has are there. If they were made anew, numbers would be used twice.
    pub fn require_files(dir: &Path, run: RunId) -> Result<()> {
        let path = stem(dir, run).with_extension("calls");
        fs::metadata(&path)
            .map(drop)
            .context("read", &path)
            .map_err(|error| error.hint("restore the notary's folder whole"))
    }

    pub fn totals(&self) -> Totals {
        let files = locked(&self.files);
        Totals { receipts_bytes: files.receipts.bytes(), ..files.totals }
    }

    /// Gives a call its number. It may go out once the file is synced, and must stop when the receiver says so.
    pub fn number(&self, begun: &mut Begun) -> Result<(File, watch::Receiver<bool>), Refusal> {
        let mut files = locked(&self.files);
        let is_over = self.is_over.subscribe();
        if *is_over.borrow() {
            return Err(Refusal::new(409, "this run has ended, and takes no more calls; `audit close` closes it"));
        }
        if files.totals.calls >= MAX_CALLS {
            return Err(Refusal::new(409, "a run has at most a million calls; split its study into shards"));
        }
        files.require_sound()?;
        begun.receipt.number = files.totals.calls + 1;
        let file = files.calls.add(&[json::to_vec(begun), b"\n".into()].concat())?;
        files.totals.calls += 1;
        files.open.insert(begun.receipt.number, begun.clone());
        Ok((file, is_over))
    }

    /// Waits for a file of this run to be on disk.
    pub fn sync(&self, file: &File) -> Result<()> {
        file.sync_data().context("write", &self.stem).inspect_err(|_| locked(&self.files).is_spoiled = true)
    }

    /// Signs and writes a call's receipt.
    pub fn finish(&self, receipt: &Receipt, signer: &Signer) -> Result<()> {
        locked(&self.files).finish(receipt, signer)
    }

    /// Waits for the receipts so far to be on disk.
    pub fn sync_receipts(&self) -> Result<()> {
        if !std::mem::take(&mut locked(&self.files).is_unsynced) {
            return Ok(());
        }
        lines::sync(&self.stem.with_extension("receipts")).inspect_err(|_| locked(&self.files).is_spoiled = true)
    }

    /// Takes no more calls, cuts those that are open, and waits for them.
    pub async fn stop_calls(&self) {
        self.is_over.send_replace(true);
        self.is_over.closed().await;
    }

    /// Makes the count final, after [`RunBook::stop_calls`].
    pub fn end(&self, signer: &Signer) -> Result<Ended> {
        let mut files = locked(&self.files);
        files.require_sound()?;
        files.cut_open_calls(signer)?;
        let totals = Totals { receipts_bytes: files.receipts.bytes(), ..files.totals };
        lines::sync(files.receipts.path())?;
        let path = self.stem.with_extension("ended");
        disk::replace(&path, &json::to_vec(&totals)).context("write", &path)?;
        Ok(Ended { calls: totals.calls, bytes: totals.receipts_bytes })
    }

    fn require_ended(&self) -> Result<Totals, Refusal> {
        ended(&self.stem)?.ok_or_else(|| Refusal::new(409, "this run has not ended its calls"))
    }

    pub fn page_of_receipts(&self, from: u64) -> Result<Vec<u8>, Refusal> {
        self.require_ended()?;
        Ok(locked(&self.files).receipts.page(from, protocol::PAGE_BYTES)?)
    }

    /// The final count of its calls, and the hash of their receipts.
    pub fn summary(&self) -> Result<(u64, Digest), Refusal> {
        let Totals { calls, receipts_bytes, .. } = self.require_ended()?;
        let path = self.stem.with_extension("receipts");
        let hash = File::open(&path).and_then(|file| evidence::hash(std::io::Read::take(file, receipts_bytes)));
        Ok((calls, hash.context("read", &path)?))
    }
}

impl Files {
    fn require_sound(&self) -> Result<()> {
        let spoiled = || {
            Error::new("a sync has failed")
                .at(self.calls.path(), None)
                .hint("mend the disk, and start the notary again")
        };
        if self.is_spoiled { Err(spoiled()) } else { Ok(()) }
    }

    fn finish(&mut self, receipt: &Receipt, signer: &Signer) -> Result<()> {
        self.receipts.add(&receipt.sign(signer))?;
        self.is_unsynced = true;
        let spent = self.open.remove(&receipt.number).map(|begun| begun.spent(receipt));
        self.totals.spent = self.totals.spent + spent.unwrap_or_default();
        Ok(())
    }

    fn cut_open_calls(&mut self, signer: &Signer) -> Result<()> {
        while let Some(receipt) = self.open.values().next().map(|begun| begun.receipt.clone()) {
            self.finish(&receipt, signer)?;
        }
        Ok(())
    }
}
