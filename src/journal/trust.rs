//! Whom the reader trusts, and where the user's own key lives. Nothing here comes from a run.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{Fingerprint, PublicKey, Signer, disk};
use crate::{Error, Result, error::IoContext, input, text};

const SIGNING_KEY: &str = "signing.key";
const TRUSTED_KEYS: &str = "trusted_keys";

/// The keys whose signatures a reader accepts.
#[derive(Debug, Clone, Default)]
pub struct Trust(BTreeSet<Fingerprint>);

impl Trust {
    /// Trusts exactly this key.
    pub fn only(key: PublicKey) -> Self {
        Self([key.fingerprint()].into())
    }

    /// Reads a key, a fingerprint, or the name of a file that has one of them on each line.
    pub fn parse(key_or_file: &str) -> Result<Self> {
        if let Some(fingerprint) = Fingerprint::parse(key_or_file) {
            return Ok(Self([fingerprint].into()));
        }
        let path = Path::new(key_or_file);
        if !path.exists() {
            let given = text::shorten(key_or_file, 80);
            return Err(Error::new(format!("`{given}` is neither a key nor a file")).hint(KEY_FORMS));
        }
        let trust = Self::read(path)?;
        if trust.0.is_empty() {
            return Err(Error::new("the file holds no key").at(path, None).hint(KEY_FORMS));
        }
        Ok(trust)
    }

    fn read(path: &Path) -> Result<Self> {
        let text = input::read_text(path, 16 << 20)?;
        let lines = (1..).zip(text.lines().map(str::trim));
        let keys = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(|(n, line)| {
            // The line is not quoted: it may be a private key given by mistake.
            let wrong = || Error::new("not an Ed25519 public key").at(path, Some(n)).hint(KEY_FORMS);
            Fingerprint::parse(line).ok_or_else(wrong)
        });
        keys.collect::<Result<_>>().map(Self)
    }

    /// Also trusts all that `other` does.
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Whether `key` is trusted.
    pub fn contains(&self, key: &PublicKey) -> bool {
        self.0.contains(&key.fingerprint())
    }

    /// Every trusted key.
    pub fn iter(&self) -> impl Iterator<Item = Fingerprint> {
        self.0.iter().copied()
    }
}

const KEY_FORMS: &str = "give `ssh-ed25519 AAAA…` as the author's `audit key` prints it, \
                         its fingerprint `SHA256:…`, or a file with one of them on each line";

/// The folder that holds the user's signing key and the keys that they trust.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    /// `$AUDIT_HOME`, or else `sealrun` in the platform's configuration folder.
    pub fn locate() -> Result<Self> {
        let chosen = std::env::var_os("AUDIT_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let dir = chosen.or_else(|| Some(dirs::config_dir()?.join("sealrun")));
        dir.map(Self).ok_or_else(|| Error::new("there is no folder for keys").hint("set AUDIT_HOME"))
    }

    /// The home in this folder.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self(dir.into())
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The user's signing key, made on first use.
    pub fn signer(&self) -> Result<Signer> {
        if let Some(signer) = self.existing_signer()? {
            return Ok(signer);
        }
        let (signer, path) = (Signer::generate(), self.0.join(SIGNING_KEY));
        let store = || {
            fs::create_dir_all(&self.0)?;
            // A temporary file has mode 0600, and only one of two racing programs can link it.
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            writeln!(file, "{SECRET_LABEL}{}", signer.secret())?;
            file.as_file().sync_all()?;
            file.persist_noclobber(&path)?;
            fs::File::open(&self.0)?.sync_all()
        };
        match store() {
            Ok(()) => Ok(signer),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists && path.is_file() => self.signer(),
            Err(cause) => Err(Error::io("create", &path, &cause).hint("set AUDIT_HOME to a folder you can write")),
        }
    }

    fn existing_signer(&self) -> Result<Option<Signer>> {
        let path = self.0.join(SIGNING_KEY);
        if !path.exists() {
            return Ok(None);
        }
        let (text, mut seed) = (input::read_text(&path, 1 << 10)?, [0; 32]);
        match text.trim().strip_prefix(SECRET_LABEL).map(|hex| hex::decode_to_slice(hex, &mut seed)) {
            Some(Ok(())) => Ok(Some(Signer::from_seed(&seed))),
            _ => Err(Error::new("the signing key is damaged")
                .at(&path, None)
                .hint("restore it from a backup, or move it away to get a new key")),
        }
    }

    /// The user's own key, if there is one, and every key added with [`Home::add_trust`].
    pub fn trust(&self) -> Result<Trust> {
        let path = self.0.join(TRUSTED_KEYS);
        let mut trust = if path.exists() { Trust::read(&path)? } else { Trust::default() };
        trust.0.extend(self.existing_signer()?.map(|signer| signer.public().fingerprint()));
        Ok(trust)
    }

    /// Trusts these keys from now on.
    pub fn add_trust(&self, keys: &Trust) -> Result<()> {
        let (known, path) = (self.trust()?, self.0.join(TRUSTED_KEYS));
        let mut text = if path.exists() { input::read_text(&path, 16 << 20)? } else { String::new() };
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text.extend(keys.0.difference(&known.0).map(|key| format!("{key}\n")));
        fs::create_dir_all(&self.0).context("create", &self.0)?;
        disk::replace(&path, text.as_bytes()).context("write", &path)
    }
}

/// Keeps the private key's file from being taken for a public key in hex.
const SECRET_LABEL: &str = "SEALRUN-PRIVATE-KEY-";
