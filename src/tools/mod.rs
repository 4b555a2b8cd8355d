//! Running the calls that the machine admits.

mod output;
pub(crate) mod process;

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use serde_json::Value;

use crate::{
    event::{ToolEnd, ToolResult},
    journal::mask::Masker,
    json,
    plan::{Cell, ToolKind, ToolSpec},
};
use output::{Captured, Output};
use process::Program;

/// Runs the calls of a tool whose `type` is `"custom"`.
///
/// Episodes run at the same time, so a tool with state keeps it by [`Episode::key`]. The future is
/// dropped at the tool's timeout and at the episode's deadline.
#[async_trait::async_trait]
pub trait Tool: Send + Sync {
    /// Runs one call. `arguments` is a JSON object.
    async fn call(&self, episode: Episode<'_>, arguments: Value) -> Result<String, ToolError>;

    /// Forgets what the episode's calls did. Unless the tool is `stateless`, this is called when a
    /// session restarts.
    async fn reset(&self, _episode: Episode<'_>) -> Result<(), String> {
        Err("the tool is not stateless, and has no `reset`".into())
    }
}

/// The episode that calls a tool.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Episode<'a> {
    /// Its cell.
    pub cell: &'a Cell,
    /// Which attempt at the cell, from 1.
    pub attempt: u32,
}

impl Episode<'_> {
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

/// Every tool of a run.
pub(crate) struct Toolbox {
    /// Where commands run.
    pub dir: PathBuf,
    pub custom: HashMap<String, Arc<dyn Tool>>,
    pub masker: Arc<Masker>,
}

impl Toolbox {
    /// Runs a call until it ends, its timeout passes, or `time_left` is used up.
    pub async fn call(
        &self,
        episode: Episode<'_>,
        tool: &ToolSpec,
        arguments: &str,
        time_left: Option<Duration>,
    ) -> ToolResult {
        let (limit, is_deadline) = limit(tool, time_left);
        let (output, cancelled) = match &tool.kind {
            ToolKind::Command { command, .. } => {
                (self.program(episode, tool, command).run(arguments.as_bytes(), limit).await, ToolEnd::Cancelled)
            }
            ToolKind::Custom => {
                let call = self.custom[&tool.name].call(episode, json::parse(arguments.as_bytes()).unwrap_or_default());
                (Output::of_custom(tokio::time::timeout(limit, call).await.ok()), ToolEnd::CancelledUnconfirmed)
            }
        };
        let end = if output.end == ToolEnd::Timeout && is_deadline { cancelled } else { output.end };
        Output { end, ..output }.into_result(tool.max_output_bytes as usize, &self.masker)
    }

    /// Undoes what the cell's tools did. An error is the result to give the machine.
    pub async fn reset(&self, episode: Episode<'_>) -> Result<(), ToolResult> {
        for tool in episode.cell.setup.tools.iter().filter(|tool| !tool.stateless) {
            let (limit, _) = limit(tool, None);
            let mut output = match &tool.kind {
                ToolKind::Command { reset, .. } if reset.is_empty() => continue,
                ToolKind::Command { reset, .. } => self.program(episode, tool, reset).run(b"", limit).await,
                ToolKind::Custom => {
                    let done = tokio::time::timeout(limit, self.custom[&tool.name].reset(episode)).await.ok();
                    Output::of_custom(done.map(|done| done.map(|()| String::new()).map_err(ToolError::Broken)))
                }
            };
            if output.end != ToolEnd::Ok {
                output.parts.insert(0, Captured::whole(format!("the reset of `{}` failed", tool.name)));
                return Err(
                    Output { end: ToolEnd::Broken, ..output }.into_result(tool.max_output_bytes as usize, &self.masker)
                );
            }
        }
        Ok(())
    }

    fn program<'a>(&'a self, episode: Episode, tool: &'a ToolSpec, words: &'a [String]) -> Program<'a> {
        let mut env = vec![("AUDIT_EPISODE", episode.key()), ("AUDIT_TASK", episode.cell.task.id.clone())];
        if let ToolKind::Command { env: own, .. } = &tool.kind {
            env.extend(own.iter().map(|(name, value)| (name.as_str(), value.clone())));
        }
        Program { words, dir: &self.dir, env, keep_bytes: tool.max_output_bytes as usize + self.masker.longest() }
    }
}

/// How long a call may take, and whether it is the episode's deadline that says so.
fn limit(tool: &ToolSpec, time_left: Option<Duration>) -> (Duration, bool) {
    let timeout = Duration::from_millis(tool.timeout_ms);
    time_left.filter(|&left| left <= timeout).map_or((timeout, false), |left| (left, true))
}
