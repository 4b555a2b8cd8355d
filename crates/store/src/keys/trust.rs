//! Whom the reader trusts. Nothing here comes from a run.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use crate::{input, keys::ssh};
use sealrun_core::{
    Error, Result,
    journal::{Fingerprint, PublicKey},
    text,
    verify::{KeyStanding, Keys},
};

const KEY_FORMS: &str = "give `ssh-ed25519 AAAA…` as the author's `audit key` prints it, its fingerprint `SHA256:…`, \
                         or a file with one of them on each line, such as a `.pub` or an `allowed_signers`";

/// The keys whose signatures a reader accepts, and those that they have ceased to.
#[derive(Debug, Clone, Default, Hash)]
pub struct Trust {
    pub(super) keys: BTreeSet<Fingerprint>,
    pub(super) revoked: BTreeSet<Fingerprint>,
    /// Those on a line whose options don't allow them, each with why.
    barred: BTreeMap<Fingerprint, String>,
    /// The line of each key that counts only until some day.
    pub(super) expiring: BTreeMap<Fingerprint, String>,
}

impl Trust {
    /// Trusts exactly this key.
    pub fn only(key: PublicKey) -> Self {
        Self { keys: [key.fingerprint()].into(), ..Self::default() }
    }

    /// Reads a key, a fingerprint, or the name of a file that has one of them on each line.
    pub fn parse(key_or_file: &str) -> Result<Self> {
        Self::given(key_or_file, |found| found)
    }

    /// The same, with the keys that their lines' options don't allow.
    pub fn parse_all(key_or_file: &str) -> Result<Self> {
        Self::given(key_or_file, |found| Self { keys: found.named().collect(), ..Self::default() })
    }

    fn given(key_or_file: &str, take: impl FnOnce(Self) -> Self) -> Result<Self> {
        if let Some(fingerprint) = Fingerprint::parse(key_or_file) {
            return Ok(Self { keys: [fingerprint].into(), ..Self::default() });
        }
        let path = Path::new(key_or_file);
        if !path.exists() {
            let given = text::shorten(key_or_file, 80);
            return Err(Error::new(format!("`{given}` is neither a key nor a file")).hint(KEY_FORMS));
        }
        let (found, passed_over) = read(path)?;
        let why = passed_over.map(|why| format!(" that counts: {why}")).unwrap_or_default();
        let none = || Error::new(format!("the file holds no key{why}")).at(path, None).hint(KEY_FORMS);
        Some(take(found)).filter(|found| !found.keys.is_empty()).ok_or_else(none)
    }

    /// Every key of its lines, whether or not it counts.
    pub(super) fn named(&self) -> impl Iterator<Item = Fingerprint> {
        self.keys.iter().chain(self.barred.keys()).copied()
    }

    /// Keeps the keys that `other` has revoked so, and gives them.
    pub fn heed(&mut self, other: &Self) -> Vec<Fingerprint> {
        other.revoked().filter(|key| self.keys.remove(key)).collect()
    }

    /// Also trusts all that `other` does. A key that either has revoked stays so.
    pub fn extend(&mut self, other: Self) {
        self.keys.extend(other.keys);
        self.revoked.extend(other.revoked);
        self.barred.extend(other.barred);
        self.expiring.extend(other.expiring);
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
pub(super) fn read(path: &Path) -> Result<(Trust, Option<String>)> {
    let text = input::read_text(path, 16 << 20)?;
    let mut found = Trust::default();
    let mut passed_over = None;
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim));
    for (n, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        // The line is not quoted: it may be a private key given by mistake.
        let wrong = || Error::new("not an Ed25519 public key").at(path, Some(n)).hint(KEY_FORMS);
        match of_line(line).ok_or_else(wrong)? {
            (key, None) => {
                found.keys.extend(key);
                let expires = line.to_lowercase().contains("valid-before=");
                found.expiring.extend(key.filter(|_| expires).map(|key| (key, line.to_owned())));
            }
            (key, Some(why)) => {
                found.barred.extend(key.map(|key| (key, format!("on line {n} of {}, {why}", path.display()))));
                passed_over = Some(format!("on line {n}, {why}"));
            }
        }
    }
    Ok((found, passed_over))
}

/// See [`ssh::allowed_signer`].
pub(super) fn of_line(line: &str) -> Option<(Option<Fingerprint>, Option<String>)> {
    Fingerprint::parse(line).map(|key| (Some(key), None)).or_else(|| ssh::allowed_signer(line, jiff::Timestamp::now))
}

impl Keys for Trust {
    fn standing(&self, key: &PublicKey) -> KeyStanding {
        match self.barred.get(&key.fingerprint()) {
            _ if self.has_revoked(key) => KeyStanding::Revoked,
            _ if self.contains(key) => KeyStanding::Trusted,
            Some(why) => KeyStanding::Barred(why.clone()),
            None => KeyStanding::Unknown,
        }
    }
}
