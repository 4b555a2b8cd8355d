//! Which code a run is started with.

use std::process::{Command, Stdio};

use crate::{event::Revision, study::Study};

/// The revision of this library and of the study's folder. Without Git, the latter is unknown.
pub fn of(study: &Study) -> Revision {
    let dir = study.dir();
    let name = study.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
    let git = |arguments: &[&str]| {
        let output = Command::new("git")
            .arg("--no-optional-locks")
            .args(arguments)
            .current_dir(&dir)
            .stdin(Stdio::null())
            .output()
            .ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let commit = git(&["rev-parse", "--verify", "HEAD"]);
    // Untracked files don't count, since the run itself may be among them. Nor does the
    // study file: what matters of it is in the plan, and its budget and addresses are free to change.
    let changes = commit.as_ref().and_then(|_| {
        git(&["status", "--porcelain", "--untracked-files=no", "--", ".", &format!(":(exclude,literal){name}")])
    });
    Revision { commit, dirty: changes.map(|list| !list.is_empty()), ..Revision::of_program() }
}
