//! Which code a run is started with.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use crate::event::Revision;

/// The revision of this library and of the study in `dir`. Without Git, the latter is unknown.
pub fn of(dir: &Path) -> Revision {
    let git = |arguments: &[&str]| {
        let output = Command::new("git")
            .arg("--no-optional-locks")
            .args(arguments)
            .current_dir(dir)
            .stdin(Stdio::null())
            .output()
            .ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let commit = git(&["rev-parse", "--verify", "HEAD"]);
    // Untracked files don't count, since the run itself may be among them.
    let changes = commit.as_ref().and_then(|_| git(&["status", "--porcelain", "--untracked-files=no", "--", "."]));
    Revision {
        version: env!("CARGO_PKG_VERSION").into(),
        build: env!("SEALRUN_BUILD").into(),
        commit,
        dirty: changes.map(|list| !list.is_empty()),
    }
}
