//! A clone of a registry: reading its log, adding to it, and remembering what it held.

mod git;
pub(crate) mod memory;

pub use git::Registry;

use std::path::Path;

use sealrun_core::{
    Error, Result,
    registry::{Damage, FILE, Log, MAX_BYTES},
};

use crate::input;

/// The log of the clone in `folder`.
pub(crate) fn read_log(folder: &Path) -> Result<Result<Log, Damage>> {
    let path = folder.join(FILE);
    if [&path, &folder.join(".git")].iter().all(|part| part.symlink_metadata().is_err()) {
        let hint = "give the folder of a clone, as `git clone URL` makes it";
        return Err(Error::new(format!("{} is no clone of a registry", folder.display())).hint(hint));
    }
    match path.symlink_metadata() {
        Ok(found) if found.is_file() => input::read_bytes(&path, MAX_BYTES).map(|bytes| Log::parse(&bytes)),
        Ok(_) => Ok(Err(Damage { line: 0, cause: "it is not a regular file" })),
        Err(_) => Ok(Ok(Log::default())),
    }
}
