//! Whether the files behind a program are still the plan's.

use std::{
    collections::HashMap,
    fs::File,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{Mutex, PoisonError},
};

use sealrun_core::{
    journal::{Digest, evidence},
    plan::Program,
};

/// What the file system said of each file when it was last hashed, and the hash.
#[derive(Default)]
pub struct Fingerprints(Mutex<HashMap<String, ([i128; 4], Digest)>>);

impl Fingerprints {
    /// Says which of the program's files in `dir` has changed, if one has.
    pub fn changed(&self, dir: &Path, program: &Program) -> Option<String> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut hash = |name: &String| {
            let file = File::open(dir.join(name)).ok()?;
            let found = file.metadata().ok()?;
            let state = [found.ino().into(), found.len().into(), found.ctime().into(), found.ctime_nsec().into()];
            if known.get(name).is_none_or(|(before, _)| *before != state) {
                known.insert(name.clone(), (state, evidence::hash(file).ok()?));
            }
            Some(known[name].1)
        };
        let (name, _) =
            program.files.iter().chain(&program.imports).find(|(name, planned)| hash(name) != Some(**planned))?;
        Some(format!("{name} is no longer the file that the plan has"))
    }
}
