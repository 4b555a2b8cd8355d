//! A notary's clients. Each has a file, which is read for each request, so a change counts at once.

use std::{
    fs, io,
    num::NonZeroU32,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use sealrun_core::{Error, Result, error::IoContext, event::Budget, journal::Digest, json, text};
use sealrun_store::{
    disk::{self, RunDir},
    random,
};

const TOKEN_START: &str = "notary.";

/// What one client may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientLimits {
    /// Generated tokens, over all its runs.
    pub tokens: Option<u64>,
    /// Input tokens.
    pub input_tokens: Option<u64>,
    /// Requests in a second.
    pub per_second: NonZeroU32,
    /// Calls at once.
    pub at_once: NonZeroU32,
}

impl Default for ClientLimits {
    fn default() -> Self {
        const PER_SECOND: NonZeroU32 = NonZeroU32::new(500).unwrap();
        const AT_ONCE: NonZeroU32 = NonZeroU32::new(1024).unwrap();
        Self { tokens: None, input_tokens: None, per_second: PER_SECOND, at_once: AT_ONCE }
    }
}

impl ClientLimits {
    pub(super) fn budget(&self) -> Budget {
        Budget { tokens: self.tokens, input_tokens: self.input_tokens, cost_nanos: None }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ClientFile {
    /// The hash of its token, unless that was revoked.
    token: Option<Digest>,
    limits: ClientLimits,
}

/// A client that has shown its token.
#[derive(Debug, Clone)]
pub struct Client {
    pub name: String,
    pub limits: ClientLimits,
}

/// The clients in a notary's folder.
#[derive(Debug, Clone)]
pub struct Clients(PathBuf);

impl Clients {
    /// Makes the notary's folder if it is not there, so that only its owner can read it.
    pub fn create(dir: &Path) -> Result<Self> {
        RunDir::check_outside_runs(dir)?;
        let folder = dir.join("clients");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).context("create", &folder)?;
        Ok(Self(folder))
    }

    /// Those of a notary that exists.
    pub fn open(dir: &Path) -> Result<Self> {
        let none = || {
            Error::new(format!("{} is no notary's folder", dir.display()))
                .hint("give the --dir of `audit notary serve`")
        };
        Some(Self(dir.join("clients"))).filter(|clients| clients.0.is_dir()).ok_or_else(none)
    }

    fn path(&self, name: &str) -> Result<PathBuf> {
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_".contains(&byte);
        if !(1..=40).contains(&name.len()) || !name.bytes().all(is_plain) {
            let cause = format!("`{}` is no name for a client", text::shorten(name, 60));
            return Err(Error::new(cause).hint("use up to 40 lower-case letters, digits, `-` and `_`"));
        }
        Ok(self.0.join(format!("{name}.json")))
    }

    fn read(&self, name: &str) -> Result<Option<ClientFile>> {
        let path = self.path(name)?;
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.context("read", &path)?,
        };
        let damaged = |error| Error::new(format!("this is no client's file: {}", json::cause(&error))).at(&path, None);
        serde_json::from_slice(&bytes).map_err(damaged)
    }

    fn existing(&self, name: &str) -> Result<ClientFile> {
        let unknown = || {
            Error::new(format!("there is no client `{name}`"))
                .hint(text::suggest(name, self.names().unwrap_or_default()))
        };
        self.read(name)?.ok_or_else(unknown)
    }

    fn write(&self, name: &str, file: &ClientFile) -> Result<()> {
        let path = self.path(name)?;
        disk::replace(&path, &json::to_vec(file)).context("write", &path)
    }

    /// Their names, in order.
    pub fn names(&self) -> Result<Vec<String>> {
        let files = fs::read_dir(&self.0).context("list", &self.0)?.flatten().map(|entry| entry.file_name());
        let mut names: Vec<_> =
            files.filter_map(|file| Some(file.to_str()?.strip_suffix(".json")?.to_owned())).collect();
        names.sort();
        Ok(names)
    }

    /// A client's limits, and whether it has a token.
    pub fn limits(&self, name: &str) -> Result<(ClientLimits, bool)> {
        self.existing(name).map(|file| (file.limits, file.token.is_some()))
    }

    /// Makes the token of a new client, or of one whose token was revoked. That one keeps its runs and what it has spent.
    pub fn issue(&self, name: &str, change: impl FnOnce(ClientLimits) -> ClientLimits) -> Result<String> {
        let known = self.read(name)?;
        if known.as_ref().is_some_and(|known| known.token.is_some()) {
            let hint = "choose another name, or first take that token back with `audit notary revoke`";
            return Err(Error::new(format!("the client `{name}` has a token already")).hint(hint));
        }
        let token = format!("{TOKEN_START}{name}.{}{}", random::salt(), random::salt());
        let limits = change(known.map(|known| known.limits).unwrap_or_default());
        self.write(name, &ClientFile { token: Some(Digest::of(token.as_bytes())), limits }).map(|()| token)
    }

    /// Changes a client's limits.
    pub fn limit(&self, name: &str, change: impl FnOnce(ClientLimits) -> ClientLimits) -> Result<()> {
        let file = self.existing(name)?;
        self.write(name, &ClientFile { limits: change(file.limits), ..file })
    }

    /// Takes a client's token back.
    pub fn revoke(&self, name: &str) -> Result<()> {
        self.write(name, &ClientFile { token: None, ..self.existing(name)? })
    }

    /// Whose token this is. Comparing hashes takes no longer for one that is nearly right.
    pub(super) fn with_token(&self, token: &str) -> Result<Option<Client>> {
        let name = token.strip_prefix(TOKEN_START).and_then(|rest| rest.split('.').next());
        let Some(name) = name.filter(|name| self.path(name).is_ok()) else { return Ok(None) };
        let file = self.read(name)?.filter(|file| file.token == Some(Digest::of(token.as_bytes())));
        Ok(file.map(|file| Client { name: name.to_owned(), limits: file.limits }))
    }
}
