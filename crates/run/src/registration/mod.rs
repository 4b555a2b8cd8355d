//! Making a registration: a signed statement that a plan exists, made before its run.

mod authority;

use std::{ops::Deref, path::Path};

use sealrun_core::{
    Error, Result,
    plan::Plan,
    registration::{MAX_BYTES, Registered},
};
use sealrun_store::{
    disk::{self, RunDir},
    input,
    keys::Signer,
    secrets::mask::Masker,
    verify::PLUGINS,
};

/// A registration's file. What it says is in the [`Registered`] that it derefs to.
#[derive(Debug, Clone)]
pub struct Registration(Registered);

impl Deref for Registration {
    type Target = Registered;

    fn deref(&self) -> &Registered {
        &self.0
    }
}

impl Registration {
    /// Signs a plan.
    pub fn sign(plan: &Plan, signer: &Signer) -> Result<Self> {
        let signed = Registered::sign(plan, signer, format!("{:.0}", jiff::Timestamp::now()));

        if let Some(name) = Masker::of_surroundings().find(signed.statement().as_bytes()) {
            return Err(Error::new(format!("the study holds the value of {name}")).hint("take the secret out"));
        }
        Ok(Self(signed))
    }

    /// Adds a timestamp from the RFC 3161 authority at `url`, which is sent only a hash.
    pub async fn timestamp(self, url: &str) -> Result<Self> {
        let (bytes, token) = authority::ask(url, self.signed_hash()).await?;
        Ok(Self(self.0.with_timestamp(&bytes, token)))
    }

    /// Reads a file that [`Registration::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let hint = "give the file as `audit register` wrote it; reformatting it breaks its signature";
        let wrong =
            |cause| Error::new(format!("this is not a valid registration: {cause}")).at(path.as_ref(), None).hint(hint);
        let text = input::read_text(path.as_ref(), MAX_BYTES)?;
        Registered::parse(text.as_bytes(), PLUGINS.signatures).map(Self).map_err(wrong)
    }

    /// Writes the file, and never over another.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::check_unused(path.as_ref())?;
        let path = path.as_ref();
        let write = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| disk::replace(path, &self.to_bytes()))
        };
        write().map_err(|cause| Error::io("write", path, &cause))
    }

    /// Refuses a path that exists, or that lies inside a run.
    pub fn check_unused(path: &Path) -> Result<()> {
        if path.symlink_metadata().is_ok() {
            return Err(Error::new(format!("{} already exists, and is never overwritten", path.display()))
                .hint("choose another --out"));
        }
        RunDir::check_outside_runs(path)
    }
}
