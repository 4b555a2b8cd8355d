//! What a reader has seen of a registry.
//!
//! A rewritten log may have another first line, and may be cloned to another folder. So its length and last hash are
//! kept under each thing that could stay the same: the folder, the first line, and the run that was looked up.

use std::{fs, path::Path};

use super::Log;
use crate::{
    Result,
    error::IoContext,
    input,
    journal::{Digest, Home, RunId, disk},
};

/// Remembers `log`, unless it is no continuation of one that was seen before. Then it gives the difference in words.
pub fn remember(home: &Home, folder: &Path, log: &Log, run: Option<RunId>) -> Result<Option<String>> {
    let dir = home.path().join("registries");
    let place = folder.canonicalize().context("find", folder)?;
    let names = [
        Some(format!("folder-{}", Digest::of(place.as_os_str().as_encoded_bytes()))),
        log.hashes.first().map(|first| format!("log-{first}")),
        run.map(|run| format!("run-{run}")),
    ];
    let paths: Vec<_> = names.into_iter().flatten().map(|name| dir.join(name)).collect();
    for path in paths.iter().filter(|path| path.exists()) {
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
    // A registry that lacks the run is not the run's.
    let has_run = log.entries.iter().any(|(_, claim)| claim.map(|it| it.run) == run);
    for (head, path) in
        log.hashes.last().iter().flat_map(|head| paths.iter().take(2 + usize::from(has_run)).map(move |it| (head, it)))
    {
        let keep = |()| disk::replace(path, format!("{} {head}\n", log.hashes.len()).as_bytes());
        let hint = "what you have seen of a registry is kept there; set AUDIT_HOME to a folder that you can write";
        fs::create_dir_all(&dir).and_then(keep).context("write", path).map_err(|error| error.hint(hint))?;
    }
    Ok(None)
}
