//! Tools, MCP servers, and the programs behind them.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    journal::Digest,
    json::{self, RawJson, is_default},
};

/// The tool that begins a new session. It is offered when `sessions` is above 1.
pub const RESTART_TOOL: &str = "restart_session";

/// A program that a study names.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Program {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Its variables.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub env: IndexMap<String, String>,
    /// The hash of each file of the study's that it needs.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub files: IndexMap<String, Digest>,
    /// The hash of each further file that the scripts among those import. A sandbox is not given these.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub imports: IndexMap<String, Digest>,
    /// It runs in the study's folder, outside any sandbox and workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_host: bool,
    /// It is there if `command` is only the name of a Python function. It is the hash of that function's source, and of
    /// the code and the values that it uses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub function: Option<Digest>,
}

/// A tool that the model is offered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolSpec {
    /// The name that the model calls.
    pub name: String,
    /// What the model is told about it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: RawJson,
    /// What runs a call.
    pub kind: ToolKind,
    /// A call is safe to repeat, and leaves nothing behind.
    pub stateless: bool,
    /// Calls count against `verification_runs`.
    pub verification: bool,
    /// A call that succeeds ends the episode, and its arguments are the submission.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finish: bool,
    /// Whether the model is shown the pictures that it returns. If this is true, the preflight checks that it can be.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pictures: Option<bool>,
    /// How long one call may take.
    pub timeout_ms: u64,
    /// How much of a call's output is kept.
    pub max_output_bytes: u64,
}

/// What runs a tool's calls.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum ToolKind {
    /// A program that takes the arguments on its standard input.
    Command {
        /// The program.
        program: Box<Program>,
        /// The command that undoes what calls did, when a session restarts.
        #[serde(default, skip_serializing_if = "is_default")]
        reset: Vec<String>,
    },
    /// One of this library's.
    Builtin(Builtin),
    /// The MCP server of this name.
    Server(String),
    /// Code of the program that ran the study.
    Custom,
}

/// A tool that comes with this library.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Builtin {
    /// Runs a shell script.
    Bash,
    /// Runs a Python script.
    Python,
    /// Reads a file.
    Read,
    /// Writes a file.
    Write,
    /// Replaces one passage of a file.
    Replace,
    /// Applies a unified diff.
    Patch,
    /// Gives the final answer.
    Submit,
}

/// An entry in a task's own list of tools.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum TaskTool {
    /// The set-up's tool of this name.
    Study(String),
    /// A tool that only this task has.
    Own(Arc<ToolSpec>),
}

/// An MCP server. Its tools are listed when an episode starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerSpec {
    /// The study's name for it.
    pub name: String,
    /// How it is reached.
    pub transport: Transport,
    /// Calls leave nothing behind, so one connection serves every episode.
    pub stateless: bool,
    /// The only tools of it that are offered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: Option<Vec<String>>,
    /// Its tools that end the episode.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finish: Vec<String>,
    /// Its tools that count against `verification_runs`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verification: Vec<String>,
    /// Its tools that are not offered, since they are among the set-up's `state_tools`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Vec<String>,
    /// As for a tool.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pictures: Option<bool>,
    /// The program that undoes what calls did, when a session restarts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reset: Option<Program>,
    /// How long its start or one call may take.
    pub timeout_ms: u64,
    /// How much of a call's output is kept.
    pub max_output_bytes: u64,
}

impl ServerSpec {
    /// The tools that the study says it has.
    pub(crate) fn named_tools(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().flatten().chain(&self.finish).chain(&self.verification).map(String::as_str)
    }
}

/// How an MCP server is reached.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Transport {
    /// A child process.
    Stdio(Box<Program>),
    /// Streamable HTTP, at an address that is outside the plan.
    Http,
}
