//! What a reader has seen of a registry.
//!
//! A rewritten log may have another first line, and may be cloned to another folder. So its length and last hash are
//! kept under each thing that could stay the same: the folder, the first line, and the run that was looked up.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{disk, input, keys::Home};
use sealrun_core::{
    Result,
    error::IoContext,
    journal::{Digest, RunId},
    registry::Log,
};

const FOLDER: &str = "registries";

/// The files that remember this registry: that of its folder, that of its first line, and that of the run.
fn files(home: &Home, folder: &Path, log: &Log, run: Option<RunId>) -> Result<Vec<PathBuf>> {
    let dir = home.path().join(FOLDER);
    let place = folder.canonicalize().context("find", folder)?;
    let names = [
        Some(format!("folder-{}", Digest::of(place.as_os_str().as_encoded_bytes()))),
        log.hashes.first().map(|first| format!("log-{first}")),
        run.map(|run| format!("run-{run}")),
    ];
    Ok(names.into_iter().flatten().map(|name| dir.join(name)).collect())
}

/// How `log` differs from what was seen before, in words, if it is no continuation of that. This writes nothing.
pub fn rewriting(home: &Home, folder: &Path, log: &Log, run: Option<RunId>) -> Result<Option<String>> {
    for path in files(home, folder, log, run)?.iter().filter(|path| path.exists()) {
        let text = input::read_text(path, 1 << 10)?;
        let seen = text
            .trim()
            .split_once(' ')
            .and_then(|(lines, head)| Some((lines.parse::<usize>().ok()?, Digest::parse(head)?)));
        let how = match seen {
            Some((lines, head)) if log.hashes.get(lines.wrapping_sub(1)) == Some(&head) => continue,
            Some((lines, _)) if lines > log.hashes.len() => {
                format!("it has {} of the {lines} lines that you saw", log.hashes.len())
            }
            Some((lines, _)) => format!("its first {lines} lines are not those that you saw"),
            None => "what you saw of it can't be read".into(),
        };
        return Ok(Some(format!("{how}, as {} remembers", path.display())));
    }
    Ok(None)
}

/// Remembers `log`, unless there is a [`rewriting`], which it then gives.
pub fn remember(home: &Home, folder: &Path, log: &Log, run: Option<RunId>) -> Result<Option<String>> {
    if let Some(how) = rewriting(home, folder, log, run)? {
        return Ok(Some(how));
    }
    let paths = files(home, folder, log, run)?;
    // A registry that lacks the run is not the run's.
    let has_run = log.entries.iter().any(|(_, claim)| claim.map(|it| it.run) == run);
    for (head, path) in
        log.hashes.last().iter().flat_map(|head| paths.iter().take(2 + usize::from(has_run)).map(move |it| (head, it)))
    {
        let keep = |()| disk::replace(path, format!("{} {head}\n", log.hashes.len()).as_bytes());
        let hint = "what you have seen of a registry is kept there; set AUDIT_HOME to a folder that you can write";
        fs::create_dir_all(home.path().join(FOLDER))
            .and_then(keep)
            .context("write", path)
            .map_err(|error| error.hint(hint))?;
    }
    Ok(None)
}
