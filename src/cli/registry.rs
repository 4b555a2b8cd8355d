//! The argument of every command that adds to a registry.

use std::path::{Path, PathBuf};

use super::output::quote_path;
use sealrun_core::Result;
use sealrun_store::{keys::Home, registry::Registry};

#[derive(clap::Args)]
pub struct Announcing {
    /// Enter it in the registry of which this folder is a Git clone, and push that
    #[arg(long, value_name = "DIR")]
    registry: Option<PathBuf>,
}

impl Announcing {
    pub fn open(&self) -> Result<Option<Registry>> {
        open(self.registry.as_deref())
    }

    /// The flag, for a command that the user is told to give next.
    pub fn flag(&self) -> String {
        self.registry.as_ref().map(|folder| format!(" --registry {}", quote_path(folder))).unwrap_or_default()
    }
}

pub fn open(folder: Option<&Path>) -> Result<Option<Registry>> {
    folder.map(|folder| Ok(Registry::open(folder)?.remembering(Home::locate()?))).transpose()
}
