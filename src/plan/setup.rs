//! What a model and an arm fix for all their cells.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Limits, Price};
use crate::{
    journal::{Digest, RunId},
    json::{self, RawJson, is_default},
};

/// The tool that begins a new session. It is offered when `sessions` is above 1.
pub const RESTART_TOOL: &str = "restart_session";

/// The settings of one model in one arm.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Setup {
    /// The model.
    pub model: Model,
    /// The arm's name.
    pub arm: String,
    /// The system prompt; empty for none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub system: String,
    /// Worked examples, which come before the task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub messages: Vec<Message>,
    /// Goes before the task's input.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prepend_input: String,
    /// Goes after the task's input.
    #[serde(default, skip_serializing_if = "is_default")]
    pub append_input: String,
    /// The tools, in the order in which they are offered.
    pub tools: Vec<ToolSpec>,
    /// Where the tools run.
    pub sandbox: Sandbox,
    /// What an episode may spend.
    pub limits: Limits,
    /// What a broken, unknown or cut call leads to.
    pub on_invalid: OnInvalid,
    /// Whether the model is told what it has left before each generation.
    pub tell_budget: bool,
    /// The scorers, in the order in which they run.
    pub scorers: Vec<ScorerSpec>,
}

impl Setup {
    /// The study's tool of this name.
    pub fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// Whether [`RESTART_TOOL`] is offered.
    pub fn can_restart(&self) -> bool {
        self.limits.sessions > 1
    }

    /// The name of every tool that the model may call.
    pub fn offered(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|tool| tool.name.as_str()).chain(self.can_restart().then_some(RESTART_TOOL))
    }
}

/// A model, as far as it decides what is sent and how replies are read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Model {
    /// The study's name for it.
    pub name: String,
    /// Where its replies come from.
    pub source: Source,
    /// The shape of its requests and replies.
    pub api: Api,
    /// The provider's name for it.
    pub model: String,
    /// Further fields of each request.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub params: IndexMap<String, RawJson>,
    /// The request field that carries the cap.
    pub cap_field: CapField,
    /// The smallest cap that leaves room for its thinking budget.
    pub min_cap: u64,
    /// Whether requests carry the cell's seed.
    pub send_seed: bool,
    /// How often a request of unknown fate is repeated.
    pub retries: u32,
    /// Its prices, if the study gives them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub price: Option<Price>,
}

/// Where a model's replies come from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Source {
    /// A server.
    Live,
    /// A file of replies, and so no model at all.
    Scripted {
        /// The file's hash.
        script: Digest,
    },
    /// An earlier run.
    Recorded {
        /// That run.
        run: RunId,
        /// Whether that run's replies were scripted.
        scripted: bool,
    },
    /// A backend of the program that ran the study.
    Custom,
}

impl Source {
    /// Whether the replies were written by a person and not generated.
    pub fn is_scripted(&self) -> bool {
        matches!(self, Self::Scripted { .. } | Self::Recorded { scripted: true, .. })
    }
}

/// The shape of requests and replies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Api {
    /// OpenAI's Chat Completions.
    OpenaiChat,
}

/// The field of a chat request that caps the reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CapField {
    /// Taken by llama.cpp, vLLM, Ollama and OpenRouter.
    MaxTokens,
    /// Required by OpenAI's reasoning models.
    MaxCompletionTokens,
}

/// One message of a conversation, in no provider's shape.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Message {
    /// The task, or an example of one.
    User {
        /// The text.
        content: String,
    },
    /// A reply.
    Assistant {
        /// The text.
        content: String,
        /// The tools that it calls.
        #[serde(default, skip_serializing_if = "is_default")]
        calls: Vec<ToolCall>,
        /// Reasoning that the provider wants back untouched, by the provider's name for it.
        #[serde(skip)]
        carried: Vec<(&'static str, RawJson)>,
    },
    /// The result of a call.
    Tool {
        /// The call's id.
        id: String,
        /// The text.
        content: String,
    },
}

/// A call as the model wrote it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolCall {
    /// Ties the result to the call.
    pub id: String,
    /// The tool.
    pub name: String,
    /// JSON text, which may be broken.
    pub arguments: String,
}

/// A tool that the model is offered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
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
    /// How long one call may take.
    pub timeout_ms: u64,
    /// How much of a call's output is kept.
    pub max_output_bytes: u64,
}

/// What runs a tool's calls.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum ToolKind {
    /// A program that takes the arguments on its standard input.
    Command {
        /// The program and its arguments.
        command: Vec<String>,
        /// The program that undoes what calls did, when a session restarts.
        #[serde(default, skip_serializing_if = "is_default")]
        reset: Vec<String>,
        /// Variables for both.
        #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
        env: IndexMap<String, String>,
        /// The hash of each file that they name.
        #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
        files: IndexMap<String, Digest>,
    },
    /// Code of the program that ran the study.
    Custom,
}

/// Where tools run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Sandbox {
    /// On the host, with the user's rights.
    #[default]
    None,
}

/// What a broken, unknown or cut call leads to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnInvalid {
    /// The episode ends.
    #[default]
    End,
    /// The model is told, and it costs a tool call.
    Tell,
}

/// A named way to score an answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ScorerSpec {
    /// The score's column in the cell table.
    pub name: String,
    /// How it scores.
    pub kind: ScorerKind,
}

/// How an answer is scored. [`score`](crate::score) has the exact rules.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum ScorerKind {
    /// The answer is the target, or begins or ends with it.
    Match {
        /// Where the target must be.
        location: Location,
        /// Whether letter case is ignored.
        ignore_case: bool,
    },
    /// The answer holds the target.
    Includes {
        /// Whether letter case is ignored.
        ignore_case: bool,
    },
    /// The answer's last number is the target.
    Numeric {
        /// The absolute difference that is still right.
        tolerance: f64,
        /// The same, as a fraction of the target.
        relative_tolerance: f64,
    },
    /// Code of the program that ran the study. A verifier can't recompute it.
    Custom,
}

/// Where `match` looks for the target.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Location {
    /// The whole answer.
    #[default]
    Exact,
    /// Its first words.
    Begin,
    /// Its last words.
    End,
}
