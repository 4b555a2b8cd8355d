//! What episodes work with: tools, MCP servers, workspaces and the sandboxes around them.

mod access;
mod agent;
mod base;
mod calls;
pub(crate) mod claude_code;
pub(crate) mod codex;
mod control;
mod environment;
mod files;
mod harbor;
mod junit;
mod lasting;
mod mcp;
mod output;
mod probe;
mod programs;
mod protected;
mod recovery;
mod runner_settings;
mod sandbox;
mod scorer_probe;
mod scoring;
mod servers;
mod setup;
mod task_images;
mod testing;
mod toolbox;
mod workspace;

pub(crate) use access::Access;
pub(crate) use agent::AGENT_OUTPUT_BYTES;
pub(crate) use environment::Environment;
pub(crate) use output::program_result;
pub(crate) use toolbox::{Toolbox, forget};
pub(crate) use workspace::gauge::tells_of_full_disk;

use serde_json::Value;

use sealrun_core::plan::Cell;

/// Runs the calls of a tool whose `type` is `"custom"`.
///
/// Episodes run at the same time, so a tool with state keeps it by [`Caller::key`]. The future is
/// dropped at the tool's timeout and at the episode's deadline.
#[async_trait::async_trait]
pub trait Tool: Send + Sync {
    /// Runs one call. `arguments` is a JSON object.
    async fn call(&self, episode: Caller<'_>, arguments: Value) -> Result<String, ToolError>;

    /// Forgets what the episode's calls did. Unless the tool is `stateless`, this is called when a
    /// session restarts.
    async fn reset(&self, _episode: Caller<'_>) -> Result<(), String> {
        Err("the tool is not stateless, and has no `reset`".into())
    }
}

/// The episode that calls a tool.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Caller<'a> {
    /// Its cell.
    pub cell: &'a Cell,
    /// Which attempt at the cell, from 1.
    pub attempt: u32,
}

impl Caller<'_> {
    /// A name that no other episode of the run has. Commands find it in `AUDIT_EPISODE`.
    pub fn key(&self) -> String {
        format!("{}.{}", self.cell.id, self.attempt)
    }
}

/// Why a call gave no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// The call was wrong. The model is shown this, and the episode goes on.
    #[error("{0}")]
    Call(String),
    /// The tool itself is out of order. The episode fails, and gets no score.
    #[error("{0}")]
    Broken(String),
}
