//! All that a notary knows, and the opening and closing of runs.

use std::{
    collections::HashMap,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    accounts::{Account, Pace},
    clients::{Client, Clients},
    kept::Kept,
    public_log::{self, LogFile},
    refusal::Refusal,
    run_book::{self, RunBook},
    upstreams::Upstream,
};
use crate::locks::locked;
use sealrun_core::{
    Error, Result,
    error::IoContext,
    journal::{Digest, RunId},
    notary::{Closed, Entry, Opened, Opening, PublicLog, Statement},
};
use sealrun_store::keys::{Home, Signer};

const MAX_RUNS_OF_A_CLIENT: usize = 10_000;

pub struct State {
    dir: PathBuf,
    pub signer: Signer,
    pub clients: Clients,
    pub upstreams: Vec<Upstream>,
    pub log: Mutex<LogFile>,
    /// The pace of the requests that need no token.
    pub public: Pace,
    pub kept: Mutex<Kept>,
    runs: Mutex<HashMap<RunId, Arc<RunBook>>>,
    accounts: Mutex<HashMap<String, Arc<Account>>>,
    /// Two notaries on one folder would use numbers twice.
    _lock: File,
}

/// The time, to the second.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

impl State {
    pub fn load(dir: &Path, upstreams: Vec<Upstream>) -> Result<Self> {
        let clients = Clients::create(dir)?;
        let lock = File::open(dir).context("open", dir)?;
        lock.try_lock().map_err(|_| {
            Error::new(format!("another notary is serving {}, or its file system has no locks", dir.display()))
                .hint("stop that one, or give another --dir")
        })?;
        fs::create_dir_all(dir.join("runs")).context("create", dir)?;
        let log = LogFile::open(dir)?;
        let home = Home::at(dir);
        if !log.log().0.is_empty() && !home.has_key() {
            return Err(Error::new(format!("{} has a log, and its key is gone", dir.display()))
                .hint("restore the key, or give a new --dir"));
        }
        let state = Self {
            dir: dir.to_owned(),
            signer: home.signer()?,
            clients,
            upstreams,
            log: log.into(),
            public: Pace::default(),
            kept: Mutex::default(),
            runs: Mutex::default(),
            accounts: Mutex::default(),
            _lock: lock,
        };
        for Opened { opening, client, .. } in locked(&state.log).log().opened() {
            RunBook::require_files(dir, opening.run)?;
            let book = RunBook::open(dir, opening.run, client.clone(), &state.signer)?;
            state.account(client).add_spent(book.totals().spent);
            locked(&state.runs).insert(opening.run, Arc::new(book));
        }
        Ok(state)
    }

    pub fn account(&self, client: &str) -> Arc<Account> {
        locked(&self.accounts).entry(client.to_owned()).or_default().clone()
    }

    /// One of this client's runs. Another's is as unknown to it as one that doesn't exist.
    pub fn run_of(&self, client: &Client, run: RunId) -> Result<Arc<RunBook>, Refusal> {
        let book = locked(&self.runs).get(&run).filter(|book| book.client == client.name).cloned();
        book.ok_or_else(|| Refusal::new(404, "no such run was opened with this client's token"))
    }

    /// Opening a run again changes nothing.
    pub fn open(&self, client: &Client, opening: Opening) -> Result<(), Refusal> {
        let mut log = locked(&self.log);
        if let Some(known) = log.log().opened().find(|known| known.opening.run == opening.run) {
            let is_same = known.client == client.name && known.opening == opening;
            return is_same
                .then_some(())
                .ok_or_else(|| Refusal::new(409, "this run was opened with another client's token, or otherwise"));
        }
        if log.log().opened().filter(|known| known.client == client.name).count() >= MAX_RUNS_OF_A_CLIENT {
            return Err(Refusal::new(403, "a client has at most 10,000 runs"));
        }
        let run = opening.run;
        let book = RunBook::open(&self.dir, run, client.name.clone(), &self.signer)?;
        log.add(Entry::Opened(Opened { opening, client: client.name.clone(), time: now() }))?;
        locked(&self.runs).insert(run, Arc::new(book));
        Ok(())
    }

    /// Gives the line with the closing. A run closes at one root only, so only one copy of it can.
    pub fn close(&self, run: RunId, book: &RunBook, root: Digest) -> Result<Vec<u8>, Refusal> {
        let (calls, receipts) = book.summary()?;
        let mut log = locked(&self.log);
        if !log.log().closed().contains_key(&run) {
            log.add(Entry::Closed(Closed { run, root, calls, receipts, time: now() }))?;
        }
        let closing = log.closing(run, &self.signer).filter(|closing| closing.closed.root == root);
        Ok(closing.ok_or_else(|| Refusal::new(409, "another copy of this run has closed already"))?.sign(&self.signer))
    }

    /// Syncs the receipts so far, and forgets the replies that are older than `keep`.
    pub fn tidy(&self, keep: Duration) {
        locked(&self.kept).expire(keep);
        let books: Vec<_> = locked(&self.runs).values().cloned().collect();
        books.iter().filter_map(|book| book.sync_receipts().err()).for_each(|error| tracing::error!("{error}"));
    }
}

/// One of a notary's runs.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ListedRun {
    /// Its first entry in the log.
    pub opened: Opened,
    /// Its evidence root; null if it is still open, or was abandoned.
    pub root: Option<Digest>,
    /// How many calls it has made.
    pub calls: u64,
    /// The generated tokens that count against its client's budget.
    pub tokens: u64,
    /// The input tokens that do.
    pub input_tokens: u64,
}

/// The runs in a notary's folder, in the order in which they opened. The notary may be serving.
pub fn list_runs(dir: &Path) -> Result<Vec<ListedRun>> {
    let entries = public_log::entries(dir)?;
    let log = PublicLog(&entries);
    let closed = log.closed();
    let listed = |opened: &Opened| {
        let totals = run_book::totals(dir, opened.opening.run)?;
        Ok(ListedRun {
            opened: opened.clone(),
            root: closed.get(&opened.opening.run).map(|closed| closed.root),
            calls: totals.calls,
            tokens: totals.spent.tokens,
            input_tokens: totals.spent.input_tokens,
        })
    };
    log.opened().map(listed).collect()
}
