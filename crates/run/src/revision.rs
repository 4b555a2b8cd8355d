//! Which code a run is started with.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use sealrun_core::{event::Revision, journal::Digest};

/// The revision of this library alone. Its `build` covers the source of every crate below `sealrun`.
pub fn of_program() -> Revision {
    let sources = [
        sealrun_core::SOURCE_HASH,
        sealrun_stats::SOURCE_HASH,
        sealrun_import::SOURCE_HASH,
        sealrun_analysis::SOURCE_HASH,
        sealrun_report::SOURCE_HASH,
        sealrun_store::SOURCE_HASH,
        env!("SOURCE_HASH"),
    ];
    let build = format!("{:.16}", Digest::of(sources.concat().as_bytes()));
    Revision { version: env!("CARGO_PKG_VERSION").into(), build, commit: None, dirty: None, changes: None }
}

/// The revision of this library and of the folder `dir`, which has the study's `file`. Without Git, the latter is unknown.
pub fn of_study(dir: &Path, file: &Path) -> Revision {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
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
    // Untracked files don't count, since the run itself may be among them. Nor does the
    // study file: what matters of it is in the plan, and its budget and addresses are free to change.
    let but_study = format!(":(exclude,literal){name}");
    let listed =
        commit.as_ref().and_then(|_| git(&["status", "--porcelain", "--untracked-files=no", "--", ".", &but_study]));
    let dirty = listed.map(|list| !list.is_empty());
    // This patch doesn't depend on the user's settings, and has the whole hash of each changed file, be it text or not.
    let patch = || git(&["diff-index", "--patch", "--full-index", "HEAD", "--", ".", &but_study]);
    let changes = dirty.filter(|&dirty| dirty).and_then(|_| patch());
    let changes = changes.map(|patch| format!("{:.16}", Digest::of(patch.as_bytes())));
    Revision { commit, dirty, changes, ..of_program() }
}
