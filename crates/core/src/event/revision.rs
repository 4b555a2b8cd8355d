//! The code that made a run.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::Serialize;

/// The code behind a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revision {
    /// This library's version.
    pub version: String,
    /// A hash of this library's source.
    pub build: String,
    /// The Git commit of the study's folder, if it has one.
    pub commit: Option<String>,
    /// Whether tracked files in that folder, the study file aside, differ from the commit.
    pub dirty: Option<bool>,
    /// If they do, a hash of how they differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<String>,
}

impl std::fmt::Display for Revision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "sealrun {} (build {})", self.version, self.build)?;
        let mut dirty = String::from(if self.dirty == Some(true) { " with changes" } else { "" });
        dirty.extend(self.changes.iter().map(|hash| format!(" {hash:.8}")));
        self.commit.iter().try_for_each(|commit| write!(f, ", study at commit {commit:.12}{dirty}"))
    }
}
