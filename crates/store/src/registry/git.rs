//! Adding to a registry: each entry is one commit, which is pushed at once if the clone has a remote.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{memory::remember, read_log};
use crate::{
    disk, input,
    keys::{Home, Signer},
};
use sealrun_core::{
    Error, Result,
    error::IoContext,
    registration::Registered,
    registry::{Damage, Entry, FILE, Log, MAX_BYTES},
    text,
};

/// How often an entry is made anew because another came first.
const TRIES: usize = 8;

/// A clone of a registry, to add to.
#[derive(Debug, Clone)]
pub struct Registry {
    folder: PathBuf,
    memory: Option<Home>,
}

impl Registry {
    /// The registry in the top folder of a Git repository, which may be new and empty.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let registry = Self { folder: folder.as_ref().to_owned(), memory: None };
        if !registry.folder.join(".git").exists() {
            return Err(Error::new(format!(
                "the registry {} is not the top of a Git repository",
                registry.folder.display()
            ))
            .hint("clone one, or begin one with `git init`"));
        }
        registry.git(&["rev-parse", "--git-dir"]).map(|_| registry)
    }

    /// Adds nothing to a log that doesn't continue what this home has seen of it.
    pub fn remembering(self, home: Home) -> Self {
        Self { memory: Some(home), ..self }
    }

    /// Announces a registration.
    pub fn register(&self, registration: &Registered, signer: &Signer) -> Result<()> {
        let entry = Entry { key: signer.public(), ..Entry::of_registration(registration) };
        self.add(signer, &|_| Ok(Some(entry.clone())))
    }

    /// Adds what `next` gives for the log as it then stands, if it gives anything.
    pub fn add(&self, signer: &Signer, next: &dyn Fn(&Log) -> Result<Option<Entry>>) -> Result<()> {
        let own = self.folder.join(self.git(&["rev-parse", "--git-dir"])?).join("sealrun.lock");
        let path = self.folder.join(FILE);
        let _lock = File::create(&own).and_then(|file| file.lock().map(|()| file)).context("lock", &own)?;
        if !self.git(&["status", "--porcelain", "--", FILE])?.is_empty() {
            return Err(Error::new("it has changes that are not committed")
                .at(&path, None)
                .hint("restore it with Git"));
        }
        let remotes = self.git(&["remote"])?;
        let branch = self.git(&["symbolic-ref", "HEAD"])?;
        let remote = remotes.lines().find(|&name| name == "origin").or(remotes.lines().next());
        let mut pushed = Ok(());
        for _ in 0..TRIES {
            if let Some(remote) = remote
                && !self.git(&["ls-remote", "--", remote, &branch])?.is_empty()
            {
                let pulled = self.git(&["pull", "--quiet", "--ff-only", "--no-rebase", "--", remote, &branch]);
                pulled.map_err(|error| error.hint("if its history was rewritten, tell its keeper, and don't merge"))?;
            }
            let damaged = |Damage { line, cause }| {
                Error::new(cause).at(&path, Some(line as usize + 1)).hint("the registry is damaged; tell its keeper")
            };
            let log = read_log(&self.folder)?.map_err(damaged)?;
            // Another clone may just have seen more, so this is tried again too.
            if let Some(how) = self.memory.as_ref().map_or(Ok(None), |home| remember(home, &self.folder, &log, None))? {
                pushed = Err(Error::new(format!("the registry was rewritten: {how}")).hint("tell its keeper"));
                continue;
            }
            let entry = next(&log)?;
            let before = self.git(&["rev-parse", "--quiet", "--verify", "HEAD"]).ok();
            let now = || format!("{:.0}", jiff::Timestamp::now());
            let committed =
                entry.iter().try_for_each(|entry| self.commit(&path, entry, &log.next_line(entry, now(), signer)));
            // A commit that a crash kept from being pushed goes along.
            pushed = committed.and_then(|()| {
                remote.iter().try_for_each(|it| self.git(&["push", "--quiet", "--", it, &branch]).map(drop))
            });
            match (&pushed, entry) {
                (Ok(()), _) => break,
                (Err(_), Some(_)) => self.take_back(&path, before, log.hashes.is_empty())?,
                (Err(_), None) => {}
            }
        }
        pushed
    }

    fn commit(&self, path: &Path, entry: &Entry, line: &[u8]) -> Result<()> {
        let mut bytes = if path.exists() { input::read_bytes(path, MAX_BYTES)? } else { Vec::new() };
        bytes.extend(bytes.last().filter(|&&last| last != b'\n').map(|_| b'\n').iter().chain(line));
        disk::replace(path, &bytes).context("write", path)?;
        self.git(&["add", "--force", "--", FILE])?;
        // The entry's signature is what names its author.
        let identity = ["-c", "user.name=audit", "-c", "user.email=audit@example.invalid"];
        let identity = &identity[..if self.git(&["var", "GIT_COMMITTER_IDENT"]).is_ok() { 0 } else { 4 }];
        let message = format!("{}: {}", entry.stage, text::printable(&text::shorten(&entry.study, 60)));
        self.git(&[identity, &["commit", "--quiet", "--message", &message, "--", FILE]].concat()).map(drop)
    }

    /// Undoes an entry that could not be published, and touches no other file.
    fn take_back(&self, path: &Path, before: Option<String>, was_empty: bool) -> Result<()> {
        match &before {
            Some(commit) => self.git(&["reset", "--quiet", "--soft", commit]),
            None => self.git(&["update-ref", "-d", "HEAD"]),
        }?;
        match self.git(&["checkout", "--quiet", "HEAD", "--", FILE]) {
            Err(_) if was_empty => {
                self.git(&["rm", "--quiet", "--cached", "--force", "--ignore-unmatch", "--", FILE])?;
                std::fs::remove_file(path).context("remove", path)
            }
            restored => restored.map(drop),
        }
    }

    fn git(&self, words: &[&str]) -> Result<String> {
        let mut command = Command::new("git");
        // Inside a hook, these would lead to another repository.
        command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        let output = command.args(words).current_dir(&self.folder).stdin(Stdio::null()).output();
        let output =
            output.map_err(|cause| Error::new(format!("can't run git: {cause}")).hint("a registry needs Git"))?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let folder = self.folder.display();
        Err(Error::new(format!(
            "`git {}` fails in the registry {folder}: {}",
            words[0],
            text::shorten(said.trim(), 600)
        ))
        .hint("fix that, and give the command again; a run goes on with --resume"))
    }
}
