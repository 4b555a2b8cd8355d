//! The argument of every command that adds to a registry.

use std::path::PathBuf;

use crate::{Result, registry::Registry};

#[derive(clap::Args)]
pub struct Announcing {
    /// Enter it in the registry of which this folder is a Git clone, and push that
    #[arg(long, value_name = "DIR")]
    registry: Option<PathBuf>,
}

impl Announcing {
    pub fn open(&self) -> Result<Option<Registry>> {
        self.registry.as_ref().map(Registry::open).transpose()
    }
}
