//! The study file as people write it. `schemas/study.json` is generated from these types, and
//! editors show their comments.

mod design;
mod models;
mod scorers;
mod tasks;
mod tools;
mod user;

pub use design::*;
pub use models::*;
pub use scorers::*;
pub use tasks::*;
pub use tools::*;
pub use user::*;

use std::num::NonZeroU32;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use sealrun_core::plan::{AnalysisPlan, Meaning, OnInvalid, Vary, prompts};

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
    /// How many attempts may fail in a row before the run pauses. By default 10.
    pub max_failure_streak: Option<NonZeroU32>,
    /// What the arms may differ in. By default only the prompts.
    #[serde(default = "prompts")]
    pub vary: Vec<Vary>,
    /// The seed of the order in which each block's arms are run.
    #[serde(default)]
    pub order_seed: u64,
    /// Only a study of programs can do without.
    pub tasks: Option<TasksFile>,
    /// The agent's prompts, tools and behaviour.
    #[serde(default)]
    pub agent: AgentFile,
    /// Who talks with the agent.
    pub user: Option<UserFile>,
    /// The models, each under a name of your choice.
    #[serde(default)]
    pub models: IndexMap<String, ModelFile>,
    /// What one episode may spend.
    #[serde(default)]
    pub limits: GivenLimits,
    /// The tools, each under the name that the model calls.
    #[serde(default)]
    pub tools: IndexMap<String, ToolFile>,
    /// The MCP servers, each under a name of your choice.
    #[serde(default)]
    pub mcp: IndexMap<String, ServerFile>,
    /// Where tools and scorers run.
    pub sandbox: Option<SandboxFile>,
    /// The files that each episode starts with.
    pub workspace: Option<WorkspaceFile>,
    /// The scorers, each under the name of its column.
    #[serde(default)]
    pub scorers: IndexMap<String, ScorerFile>,
    /// The arms. Exactly one is the baseline.
    #[serde(default)]
    pub arms: IndexMap<String, ArmFile>,
    /// Looks at each task's frozen state once, before any arm.
    pub observe: Option<ReporterFile>,
    /// Makes each cell a run of this program, in the place of an agent.
    pub program: Option<ReporterFile>,
    /// Parameters to sweep.
    #[serde(default)]
    pub grid: GridFile,
    /// The parameters, each under the name that `{{ name }}` stands for.
    #[serde(default)]
    pub parameters: IndexMap<String, ParameterFile>,
    /// Other defaults for some levels.
    #[serde(default)]
    pub overrides: Vec<OverrideFile>,
    /// Ties between parameters, which every point must keep.
    #[serde(default)]
    pub rules: Vec<RuleFile>,
    /// Parameters for each group of levels, from a file.
    pub selected: Option<SelectedFile>,
    /// What the whole run may spend.
    #[serde(default)]
    pub budget: BudgetFile,
    /// What errors and stop reasons mean that `audit` doesn't know, each under a phrase that it contains.
    #[serde(default)]
    pub meanings: IndexMap<String, Meaning>,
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

/// How the agent is prompted, and how its mistakes are treated.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentFile {
    /// The system prompt.
    #[schemars(with = "TextOrFile")]
    pub system: String,
    /// Worked examples, which come before the task.
    pub messages: Vec<MessageFile>,
    /// The tools that are offered: those under `[tools]` or built-in ones, by name. By default all under `[tools]`.
    pub tools: Option<Vec<String>>,
    /// What a broken, unknown or cut call leads to. By default the episode ends.
    pub on_invalid: Option<OnInvalid>,
    /// Whether the model is told what it has left before each generation. By default it is, if it has tools.
    pub tell_budget: Option<bool>,
    /// What a conversation that no longer fits the model's context leads to. By default the episode ends.
    pub context: Option<OnFullContext>,
    /// The conversation is also made shorter after a reply whose input and output reach this many tokens.
    pub context_tokens: Option<u64>,
    /// The cap of a summary. By default 2048.
    pub summary_tokens: Option<u64>,
    /// A program of your own as the agent. It gets the task's input on its standard input, and as `{{ input }}`.
    pub command: Option<Vec<String>>,
    /// Instead, a Python function that calls models through the proxy, as in `agent.py:solve`.
    pub python: Option<String>,
    /// Variables for that program.
    pub env: IndexMap<String, String>,
    /// Files that it depends on, beyond those that `command` names.
    pub files: Vec<String>,
    /// Seconds after which it has failed. By default an hour more than the `seconds` limit.
    pub timeout: Option<f64>,
    /// The scores that it writes to the file AUDIT_REPORT.
    pub metrics: Vec<String>,
    /// The value of each of those, if a limit stops it before it has written them.
    pub at_limit: Option<f64>,
    /// The study's models that play the program's other parts, such as `{ customer = "small" }`. The program asks for one
    /// by the name of its part.
    pub roles: IndexMap<String, String>,
    /// For a program: the price of each embedding model that it calls, by the provider's name for that.
    pub prices: IndexMap<String, PriceFile>,
}

/// What a conversation that no longer fits the model's context leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFullContext {
    /// The episode ends.
    End,
    /// Old tool results are dropped.
    Drop,
    /// The agent's model sums up the older messages.
    Summarize,
}

/// A prompt that is kept in a file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PromptFile {
    /// Its path, from the study file's folder.
    pub file: std::path::PathBuf,
}

/// A text, or the file that holds it.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it is for the schema alone, since the files are read before the study is")]
enum TextOrFile {
    Text(String),
    File(PromptFile),
}

/// What a message says.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a text, or a list of parts that each have a `type` and a `text` or an image")]
pub enum ContentFile {
    /// Only text.
    Text(String),
    /// Texts and images, in their order.
    Parts(Vec<PartFile>),
}

/// A part of a message, as OpenAI's and Anthropic's APIs, Inspect AI or Transformers write it.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct PartFile {
    /// `text` or `input_text`; or `image`, `image_url` or `input_image`.
    pub r#type: String,
    /// A text.
    pub text: Option<String>,
    /// An image: a file, or a `data:` address.
    pub image: Option<Value>,
    /// The same, or a table with that as its `url`.
    pub image_url: Option<Value>,
    /// The same, as a table with its bytes in base64 as its `data`.
    pub source: Option<Value>,
}

/// One message of a worked example.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MessageFile {
    pub role: Role,
    /// The text, or a list of texts and images.
    pub content: Option<ContentFile>,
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
    System,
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
    pub r#type: Option<String>,
}

/// What one episode may spend.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GivenLimits {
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

impl GivenLimits {
    /// These limits, and those of `base` that they leave out.
    pub fn over(&self, base: &Self) -> Self {
        Self {
            tokens: self.tokens.or(base.tokens),
            report_tokens: self.report_tokens.or(base.report_tokens),
            per_call_tokens: self.per_call_tokens.or(base.per_call_tokens),
            tool_calls: self.tool_calls.or(base.tool_calls),
            verification_runs: self.verification_runs.or(base.verification_runs),
            sessions: self.sessions.or(base.sessions),
            seconds: self.seconds.or(base.seconds),
            model_calls: self.model_calls.or(base.model_calls),
            input_tokens: self.input_tokens.or(base.input_tokens),
            cost: self.cost.or(base.cost),
        }
    }
}
