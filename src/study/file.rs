//! The study file as people write it. `schemas/study.json` is generated from these types, and
//! editors show their comments.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    json::Object,
    plan::{AnalysisPlan, CapField, Location, OnInvalid},
};

/// A study. Paths are relative to its file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StudyFile {
    /// By default, the file's name.
    pub name: Option<String>,
    /// Each seed runs every task, model and arm once.
    #[serde(default = "first_seed")]
    pub seeds: Vec<u64>,
    /// How many attempts a cell gets if the infrastructure fails. An outcome is never tried again.
    #[serde(default = "three")]
    pub max_attempts: u32,
    pub tasks: TasksFile,
    #[serde(default)]
    pub agent: AgentFile,
    /// The models, each under a name of your choice.
    #[serde(default)]
    pub models: IndexMap<String, ModelFile>,
    #[serde(default)]
    pub limits: LimitsFile,
    /// The tools, each under the name that the model calls.
    #[serde(default)]
    pub tools: IndexMap<String, ToolFile>,
    #[serde(default)]
    #[expect(dead_code, reason = "`none` is the only type, and reading it is its check")]
    pub sandbox: Option<SandboxFile>,
    /// The scorers, each under the name of its column.
    #[serde(default)]
    pub scorers: IndexMap<String, ScorerFile>,
    /// The arms. Exactly one is the baseline.
    #[serde(default)]
    pub arms: IndexMap<String, ArmFile>,
    /// By default, each score by model and arm, and each arm against the baseline.
    #[serde(default)]
    pub analysis: AnalysisPlan,
}

fn first_seed() -> Vec<u64> {
    vec![0]
}

fn three() -> u32 {
    3
}

/// Where the tasks are, and which of their fields mean what.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TasksFile {
    /// A file with one JSON object on each line.
    pub path: PathBuf,
    /// The field that names a task. By default `id` if the tasks have it, or else the row's number from 1.
    pub id: Option<String>,
    /// The field that the agent sees. By default `input`.
    pub input: Option<String>,
    /// The field that only scorers see. By default `target`.
    pub target: Option<String>,
    /// Fields to copy into the cell table.
    #[serde(default)]
    pub labels: Vec<String>,
}

/// How the agent is prompted, and how its mistakes are treated.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentFile {
    /// The system prompt.
    pub system: String,
    /// Worked examples, which come before the task.
    pub messages: Vec<MessageFile>,
    /// What a broken, unknown or cut call leads to.
    pub on_invalid: OnInvalid,
    /// Whether the model is told what it has left before each generation.
    pub tell_budget: bool,
}

impl Default for AgentFile {
    fn default() -> Self {
        Self { system: String::new(), messages: Vec::new(), on_invalid: OnInvalid::End, tell_budget: true }
    }
}

/// One message of a worked example.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MessageFile {
    pub role: Role,
    /// The text.
    pub content: Option<String>,
    /// An assistant's calls. A `tool` message must follow for each.
    #[serde(default)]
    pub tool_calls: Vec<CallFile>,
    /// The call that a `tool` message answers. By default, the next one.
    pub tool_call_id: Option<String>,
}

/// Who speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    Tool,
}

/// A call, as `name` and `arguments` or in OpenAI's shape.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallFile {
    /// The tool.
    pub name: Option<String>,
    /// A table, or JSON text.
    pub arguments: Option<Value>,
    /// Made up if it is left out.
    pub id: Option<String>,
    /// OpenAI's wrapper for `name` and `arguments`.
    pub function: Option<Box<CallFile>>,
    /// Part of OpenAI's shape.
    #[expect(dead_code, reason = "accepted so that a transcript can be pasted")]
    pub r#type: Option<String>,
}

/// A model.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelFile {
    pub api: ApiFile,
    /// The server's address, such as `http://127.0.0.1:8080/v1`.
    pub base_url: Option<String>,
    /// The provider's name for the model.
    pub model: Option<String>,
    /// The environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// The file of replies for `scripted`, or the run for `recorded`.
    pub path: Option<PathBuf>,
    /// Further fields of each request, such as `temperature`.
    pub params: Option<Object>,
    /// By default `max_completion_tokens` for OpenAI's and Azure's addresses, and otherwise `max_tokens`.
    pub cap_field: Option<CapField>,
    /// Whether requests carry the cell's seed. By default they do.
    pub send_seed: Option<bool>,
    /// How often a request of unknown fate is repeated. By default 2.
    pub retries: Option<u32>,
    /// Seconds that one request may take. By default 600.
    pub timeout: Option<f64>,
    /// Seconds to keep trying while the server is busy or down, before the run pauses. By default 60.
    pub patience: Option<f64>,
    pub price: Option<PriceFile>,
}

/// What answers a model's requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ApiFile {
    /// A server with OpenAI's Chat Completions: llama.cpp, vLLM, Ollama, OpenAI, OpenRouter.
    OpenaiChat,
    /// Replies from a file.
    Scripted,
    /// Replies from an earlier run.
    Recorded,
    /// A backend that a Rust program supplies.
    Custom,
}

/// Dollars for a million tokens.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PriceFile {
    /// Input that the provider had not cached.
    pub input: f64,
    /// Output, reasoning included.
    pub output: f64,
    /// Input read from the cache. By default the same as `input`.
    pub cached_input: Option<f64>,
    /// Input written to the cache. By default the same as `input`.
    pub cache_write: Option<f64>,
}

/// What one episode may spend.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitsFile {
    /// All generated tokens, reasoning included. By default 16384.
    pub tokens: Option<u64>,
    /// The part of `tokens` kept for a final report; 0 for none. By default a sixteenth.
    pub report_tokens: Option<u64>,
    /// The largest cap of one generation. By default `tokens`.
    pub per_call_tokens: Option<u64>,
    /// Admitted tool calls. By default 40.
    pub tool_calls: Option<u64>,
    /// Admitted calls to tools marked `verification`.
    pub verification_runs: Option<u64>,
    /// The first session and each restart. By default 1.
    pub sessions: Option<u64>,
    /// Time spent waiting for replies and tools.
    pub seconds: Option<f64>,
    /// Generations, the report included.
    pub model_calls: Option<u64>,
    /// Input tokens, summed over the generations.
    pub input_tokens: Option<u64>,
    /// Dollars. Every model needs a `price`.
    pub cost: Option<f64>,
}

/// A tool.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolFile {
    #[serde(default)]
    pub r#type: ToolType,
    /// What the model is told about it.
    #[serde(default)]
    pub description: String,
    /// The JSON Schema of its arguments. By default it takes none.
    pub parameters: Option<Object>,
    /// The program and its arguments. It reads JSON on its standard input and prints its result.
    pub command: Option<Vec<String>>,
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
    /// Seconds that one call may take. By default 60.
    pub timeout: Option<f64>,
    /// How much of a call's output is kept. By default 16384.
    pub max_output_bytes: Option<u64>,
}

/// What runs a tool's calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolType {
    /// A program. This is the default.
    #[default]
    Command,
    /// Code that a Rust program supplies.
    Custom,
}

/// Where tools run.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SandboxFile {
    #[expect(dead_code, reason = "`none` is the only type, and reading it is its check")]
    pub r#type: SandboxType,
}

/// A kind of sandbox.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SandboxType {
    /// On the host, with your rights.
    None,
}

/// A scorer.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScorerFile {
    pub r#type: ScorerType,
    /// For `match`. By default `exact`.
    pub location: Option<Location>,
    /// For `match` and `includes`. By default true.
    pub ignore_case: Option<bool>,
    /// For `numeric`: the absolute difference that is still right. By default 0.
    pub tolerance: Option<f64>,
    /// For `numeric`: the same, as a fraction of the target.
    pub relative_tolerance: Option<f64>,
}

/// How an answer is scored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ScorerType {
    /// The answer is the target.
    Match,
    /// The answer holds the target.
    Includes,
    /// The answer's last number is the target.
    Numeric,
    /// Code that a Rust program supplies.
    Custom,
}

/// An arm: what it changes about the agent's prompts.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArmFile {
    /// The arm that changes nothing.
    #[serde(default)]
    pub baseline: bool,
    /// Replaces the system prompt.
    pub system: Option<String>,
    /// Goes after the system prompt.
    pub append_system: Option<String>,
    /// Replaces the worked examples.
    pub messages: Option<Vec<MessageFile>>,
    /// Goes before the task's input.
    pub prepend_input: Option<String>,
    /// Goes after the task's input.
    pub append_input: Option<String>,
}
