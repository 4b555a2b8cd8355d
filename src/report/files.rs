//! An analysis as files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    Error, Result,
    analysis::Analysis,
    error::IoContext,
    journal::disk::{self, RunDir},
    json,
};

/// Writes `analysis.json` into `dir`, and returns its path. It replaces only an analysis of the
/// same evidence, and never writes inside a run.
pub fn save(analysis: &Analysis, dir: &Path) -> Result<PathBuf> {
    RunDir::check_outside_runs(dir)?;
    let (path, tree) = (dir.join("analysis.json"), json::to_value(analysis));
    if path.symlink_metadata().is_ok() {
        let earlier: Value = json::parse(&fs::read(&path).context("read", &path)?).unwrap_or_default();
        if earlier["root"] != tree["root"] {
            return Err(
                Error::new(format!("{} holds the results of another run", path.display())).hint("choose another --out")
            );
        }
    }
    fs::create_dir_all(dir).context("create", dir)?;
    disk::replace(&path, format!("{tree:#}\n").as_bytes()).context("write", &path)?;
    Ok(path)
}
