//! The user's own key, and what they remember of others'. Nothing here comes from a run.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{
    disk, input,
    keys::{Signer, Trust, ssh, trust},
};
use sealrun_core::{Error, Result, error::IoContext, journal::PublicKey};

const SIGNING_KEY: &str = "signing.key";
/// Holds the path of the OpenSSH key that signs in its place.
const SSH_KEY: &str = "ssh_key";
const TRUSTED_KEYS: &str = "trusted_keys";
const REVOKED_KEYS: &str = "revoked_keys";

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

    /// The OpenSSH key that the user signs with, if they have chosen one.
    pub fn ssh_key(&self) -> Result<Option<PathBuf>> {
        let path = self.0.join(SSH_KEY);
        path.exists()
            .then(|| input::read_text(&path, 64 << 10).map(|text| text.trim_end_matches(['\r', '\n']).into()))
            .transpose()
    }

    /// Signs with this OpenSSH Ed25519 key from now on, or with `None` with the folder's own again. The key is not copied.
    pub fn use_ssh_key(&self, key: Option<&Path>) -> Result<()> {
        let path = self.0.join(SSH_KEY);
        let Some(key) = key else {
            return if path.exists() { fs::remove_file(&path).context("remove", &path) } else { Ok(()) };
        };
        // Runs that it seals must still verify once another key has taken its place.
        let public = ssh::public(key)?;
        let whole = std::path::absolute(key).context("find", key)?;
        self.edit(TRUSTED_KEYS, &Trust::only(public), true)?;
        disk::replace(&path, whole.as_os_str().as_encoded_bytes()).context("write", &path)
    }

    /// Whether it has a key already, so that [`Home::signer`] makes none.
    pub fn has_key(&self) -> bool {
        self.0.join(SIGNING_KEY).exists() || self.ssh_key().is_ok_and(|key| key.is_some())
    }

    /// The public half of [`Home::signer`], which needs no passphrase.
    pub fn public(&self) -> Result<PublicKey> {
        self.ssh_key()?.map_or_else(|| self.own_signer().map(|signer| signer.public()), |key| ssh::public(&key))
    }

    /// The user's signing key: their OpenSSH key, or else one that is made on first use. It is an error if they have revoked it.
    pub fn signer(&self) -> Result<Signer> {
        let signer = match self.ssh_key()? {
            Some(key) => ssh::signer(&key).map_err(|error| error.during("it is the key of `audit key use`"))?,
            None => self.own_signer()?,
        };
        let fingerprint = signer.public().fingerprint();
        if self.listed(REVOKED_KEYS)?.named().any(|revoked| revoked == fingerprint) {
            let own = self.0.join(SIGNING_KEY);
            let other = match self.ssh_key()? {
                Some(_) => "choose another with `audit key use`".to_owned(),
                None => format!("move {} away to get a new one", own.display()),
            };
            return Err(Error::new(format!("you have revoked your own key, {fingerprint}, so it signs nothing more"))
                .hint(format!("{other}, or undo that with `audit key trust {fingerprint}`")));
        }
        Ok(signer)
    }

    /// The folder's own key.
    fn own_signer(&self) -> Result<Signer> {
        if let Some(signer) = self.existing_signer()? {
            return Ok(signer);
        }
        let signer = Signer::generate();
        let path = self.0.join(SIGNING_KEY);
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
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists && path.is_file() => self.own_signer(),
            Err(cause) => Err(Error::io("create", &path, &cause).hint("set AUDIT_HOME to a folder you can write")),
        }
    }

    fn existing_signer(&self) -> Result<Option<Signer>> {
        let path = self.0.join(SIGNING_KEY);
        if !path.exists() {
            return Ok(None);
        }
        let text = input::read_text(&path, 1 << 10)?;
        let mut seed = [0; 32];
        match text.trim().strip_prefix(SECRET_LABEL).map(|hex| hex::decode_to_slice(hex, &mut seed)) {
            Some(Ok(())) => Ok(Some(Signer::from_seed(&seed))),
            _ => Err(Error::new("the signing key is damaged")
                .at(&path, None)
                .hint("restore it from a backup, or move it away to get a new key")),
        }
    }

    /// The user's own key, if there is one, and every key that they have trusted or revoked.
    pub fn trust(&self) -> Result<Trust> {
        let mut trust = self.listed(TRUSTED_KEYS)?;
        trust.revoked.extend(self.listed(REVOKED_KEYS)?.named());
        trust.keys.extend(self.existing_signer()?.map(|signer| signer.public().fingerprint()));
        Ok(trust)
    }

    /// Trusts these keys from now on, even if they were revoked.
    pub fn add_trust(&self, keys: &Trust) -> Result<()> {
        self.edit(TRUSTED_KEYS, keys, true).and_then(|()| self.edit(REVOKED_KEYS, keys, false))
    }

    /// Marks these keys as no longer trusted, whatever else trusts them.
    pub fn revoke(&self, keys: &Trust) -> Result<()> {
        self.edit(REVOKED_KEYS, keys, true)
    }

    fn listed(&self, file: &str) -> Result<Trust> {
        let path = self.0.join(file);
        if path.exists() { trust::read(&path).map(|(keys, _)| keys) } else { Ok(Trust::default()) }
    }

    /// Adds keys to a list or takes them out, and keeps the user's own lines.
    fn edit(&self, file: &str, keys: &Trust, add: bool) -> Result<()> {
        let known = self.listed(file)?.keys;
        let path = self.0.join(file);
        if keys.iter().all(|key| known.contains(&key) == add) {
            return Ok(());
        }
        let text = if path.exists() { input::read_text(&path, 16 << 20)? } else { String::new() };
        let stays =
            |line: &&str| add || !trust::of_line(line).and_then(|it| it.0).is_some_and(|key| keys.keys.contains(&key));
        let new = keys.keys.difference(&known).filter(|_| add);
        let new = new.map(|key| keys.expiring.get(key).cloned().unwrap_or_else(|| key.to_string()));
        let text: String = text.lines().filter(stays).map(String::from).chain(new).map(|line| line + "\n").collect();
        fs::create_dir_all(&self.0).context("create", &self.0)?;
        disk::replace(&path, text.as_bytes()).context("write", &path)
    }
}

/// Keeps the private key's file from being taken for a public key in hex.
const SECRET_LABEL: &str = "SEALRUN-PRIVATE-KEY-";
