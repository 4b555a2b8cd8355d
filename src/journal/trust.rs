//! Whom the reader trusts. Nothing here comes from a run.

use std::{collections::BTreeSet, path::Path};

use super::{Fingerprint, PublicKey, ssh};
use crate::{Error, Result, input, text};

const KEY_FORMS: &str = "give `ssh-ed25519 AAAA…` as the author's `audit key` prints it, its fingerprint `SHA256:…`, \
                         or a file with one of them on each line, such as a `.pub` or an `allowed_signers`";

/// The keys whose signatures a reader accepts, and those that they have ceased to.
#[derive(Debug, Clone, Default)]
pub struct Trust {
    pub(super) keys: BTreeSet<Fingerprint>,
    pub(super) revoked: BTreeSet<Fingerprint>,
}

impl Trust {
    /// Trusts exactly this key.
    pub fn only(key: PublicKey) -> Self {
        Self { keys: [key.fingerprint()].into(), ..Self::default() }
    }

    /// Reads a key, a fingerprint, or the name of a file that has one of them on each line.
    pub fn parse(key_or_file: &str) -> Result<Self> {
        if let Some(fingerprint) = Fingerprint::parse(key_or_file) {
            return Ok(Self { keys: [fingerprint].into(), ..Self::default() });
        }
        let path = Path::new(key_or_file);
        if !path.exists() {
            let given = text::shorten(key_or_file, 80);
            return Err(Error::new(format!("`{given}` is neither a key nor a file")).hint(KEY_FORMS));
        }
        match read(path)? {
            (keys, passed_over) if keys.is_empty() => {
                let why = passed_over.map(|why| format!(" that counts: {why}")).unwrap_or_default();
                Err(Error::new(format!("the file holds no key{why}")).at(path, None).hint(KEY_FORMS))
            }
            (keys, _) => Ok(Self { keys, ..Self::default() }),
        }
    }

    /// Also trusts all that `other` does. A key that either has revoked stays so.
    pub fn extend(&mut self, other: Self) {
        self.keys.extend(other.keys);
        self.revoked.extend(other.revoked);
    }

    /// Whether `key` is trusted.
    pub fn contains(&self, key: &PublicKey) -> bool {
        self.keys.contains(&key.fingerprint()) && !self.has_revoked(key)
    }

    /// Whether `key` is marked as no longer trusted.
    pub fn has_revoked(&self, key: &PublicKey) -> bool {
        self.revoked.contains(&key.fingerprint())
    }

    /// Every trusted key.
    pub fn iter(&self) -> impl Iterator<Item = Fingerprint> {
        self.keys.difference(&self.revoked).copied()
    }

    /// Every key that is no longer trusted.
    pub fn revoked(&self) -> impl Iterator<Item = Fingerprint> {
        self.revoked.iter().copied()
    }
}

/// A file's keys, and why the last line that gives none doesn't.
pub(super) fn read(path: &Path) -> Result<(BTreeSet<Fingerprint>, Option<String>)> {
    let (text, mut keys, mut passed_over) = (input::read_text(path, 16 << 20)?, BTreeSet::new(), None);
    for (n, line) in
        (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
    {
        // The line is not quoted: it may be a private key given by mistake.
        let wrong = || Error::new("not an Ed25519 public key").at(path, Some(n)).hint(KEY_FORMS);
        match Fingerprint::parse(line)
            .map(Ok)
            .or_else(|| ssh::allowed_signer(line, jiff::Timestamp::now()))
            .ok_or_else(wrong)?
        {
            Ok(key) => drop(keys.insert(key)),
            Err(why) => passed_over = Some(format!("on line {n}, {why}")),
        }
    }
    Ok((keys, passed_over))
}
