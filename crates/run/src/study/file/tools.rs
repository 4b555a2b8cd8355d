//! `[tools]`, `[mcp]` and `[sandbox]`

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use sealrun_core::json::Object;

/// A tool.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolFile {
    /// By default `command`, or without a command the built-in tool of this name.
    pub r#type: Option<ToolType>,
    /// What the model is told about it.
    #[schemars(with = "Option<super::TextOrFile>")]
    pub description: Option<String>,
    /// The JSON Schema of its arguments. By default it takes none.
    pub parameters: Option<Object>,
    /// The program and its arguments. It reads JSON on its standard input and prints its result.
    pub command: Option<Vec<String>>,
    /// Instead, a Python function, as in `tools.py:lookup`. Its type hints and its docstring describe the tool.
    pub python: Option<String>,
    /// The program that undoes what calls did, when a session restarts.
    pub reset: Option<Vec<String>>,
    /// Variables for the program.
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// Files that it depends on, beyond those that `command` names. Their hashes enter the plan.
    #[serde(default)]
    pub files: Vec<String>,
    /// A call is safe to repeat and leaves nothing behind, so an episode survives a crash.
    #[serde(default)]
    pub stateless: bool,
    /// Calls count against `verification_runs`.
    #[serde(default)]
    pub verification: bool,
    /// A call that succeeds ends the episode, and its arguments are the submission.
    #[serde(default)]
    pub finish: bool,
    /// It is not offered. It is called once the agent has ended, and scorers can be given what it prints.
    #[serde(default)]
    pub state: bool,
    /// Whether the model is shown the images that it returns. With true, the preflight checks that the model takes them.
    pub images: Option<bool>,
    /// False runs it on the host, in the study's folder.
    pub sandbox: Option<bool>,
    /// Seconds that one call may take. By default 60.
    pub timeout: Option<f64>,
    /// How much of a call's output is kept. By default 16384.
    pub max_output_bytes: Option<u64>,
}

/// What runs a tool's calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolType {
    /// A program.
    Command,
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
    /// Code that a Rust program supplies.
    Custom,
}

/// An MCP server.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerFile {
    /// The program of a server over standard input and output.
    pub command: Option<Vec<String>>,
    /// The address of a server over streamable HTTP.
    pub url: Option<String>,
    /// The environment variable that holds its bearer token.
    pub api_key_env: Option<String>,
    /// Variables for the program.
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// Files that it depends on, beyond those that `command` names. Their hashes enter the plan.
    #[serde(default)]
    pub files: Vec<String>,
    /// Calls leave nothing behind, so one server may serve all episodes.
    #[serde(default)]
    pub stateless: bool,
    /// A server over HTTP keeps its state in each MCP session, so a new session is a fresh start.
    #[serde(default)]
    pub per_session: bool,
    /// True runs a server with state in the episode's sandbox. By default it runs on the host.
    #[serde(default)]
    pub sandbox: bool,
    /// The program that undoes what calls did outside the server, when a session restarts.
    pub reset: Option<Vec<String>>,
    /// The only tools of it that are offered.
    pub tools: Option<Vec<String>>,
    /// Its tools that end the episode.
    #[serde(default)]
    pub finish: Vec<String>,
    /// Its tools that count against `verification_runs`.
    #[serde(default)]
    pub verification: Vec<String>,
    /// Its tools that are not offered. They are called once the agent has ended, and scorers can be given what they return.
    #[serde(default)]
    pub state: Vec<String>,
    /// Whether the model is shown the images that it returns. With true, the preflight checks that the model takes them.
    pub images: Option<bool>,
    /// Seconds that one call may take. By default 60.
    pub timeout: Option<f64>,
    /// How much of a call's output is kept. By default 16384.
    pub max_output_bytes: Option<u64>,
}

/// Where tools and scorers run.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SandboxFile {
    pub r#type: SandboxType,
    /// Whether tools and scorers may use the network. By default only the set-up may.
    pub network: Option<bool>,
    /// Whether the set-up may use the network. By default it may, unless a task brings its own script into bubblewrap.
    pub setup_network: Option<bool>,
    /// True lets `bash` and `python` share one sandbox, whose processes and variables last between calls.
    pub lasting: Option<bool>,
    /// The memory of a call's processes together. By default 2048.
    pub memory_mib: Option<u64>,
    /// A call's processes and threads. By default 256.
    pub processes: Option<u64>,
    /// The workspace and `/tmp` together. By default 1024.
    pub disk_mib: Option<u64>,
    /// Folders of the host to show, read-only, at the same absolute paths.
    pub mounts: Option<Vec<String>>,
    /// Variables for every program.
    pub env: Option<IndexMap<String, String>>,
    /// A container's image. Its digest enters the plan.
    pub image: Option<String>,
    /// The container engine and its own options. By default `podman`, or else `docker`.
    pub engine: Option<Vec<String>>,
    /// Further options of the engine's `run`.
    pub run_args: Option<Vec<String>>,
    /// Further options of the engine's `build`, for Harbor tasks.
    pub build_args: Option<Vec<String>>,
}

/// A kind of sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SandboxType {
    /// Linux namespaces over the host's own programs.
    Bubblewrap,
    /// Docker or Podman.
    Container,
    /// On the host, with your rights.
    None,
}
