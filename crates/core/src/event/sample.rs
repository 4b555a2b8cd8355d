//! The events of a sample that another program logged. They say what its log says, and admit nothing.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Origin, Revision, Status, Usage};
use crate::{
    journal::{Digest, PublicKey, RunId, Salt},
    json::{self, is_default},
    plan::{CellId, ToolCall},
};

vocabulary! {
    /// An event in an imported sample's journal.
    SampleEvent {
        "sample_started" => SampleStarted,
        "message_logged" => MessageLogged,
        "generation_logged" => GenerationLogged,
        "tool_logged" => ToolLogged,
        "reset_logged" => ResetLogged,
        "note_logged" => NoteLogged,
        "score_logged" => ScoreLogged,
        "sample_ended" => SampleEnded,
    }
}

words! {
    /// A program whose logs can be imported.
    LogFormat {
        /// Inspect AI.
        Inspect = "inspect",
        /// margin-arena.
        Margin = "margin",
        /// Harbor, or a trajectory in ATIF.
        Harbor = "harbor",
        /// lm-evaluation-harness.
        LmEval = "lm-eval",
        /// Any program that saves OpenAI's or Anthropic's messages.
        Chat = "chat",
    }
}

words! {
    /// Who a message is from.
    Role {
        /// The harness.
        System = "system",
        /// The task.
        User = "user",
        /// The model, or an example of it.
        Assistant = "assistant",
        /// A tool or the environment.
        Tool = "tool",
    }
}

/// The first line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SampleStarted {
    /// The version of the evidence format.
    pub format: u32,
    /// The key that seals this journal.
    pub key: PublicKey,
    /// The run.
    pub run: RunId,
    /// The plan's hash.
    pub plan: Digest,
    /// 1, unless the log has this sample more than once.
    pub attempt: u32,
    /// Always `imported`.
    pub origin: Origin,
    /// The version of the rules by which the log is read.
    pub rules: u32,
    /// The cell.
    pub cell: CellId,
    /// Its task.
    pub task: String,
    /// Its model.
    pub model: String,
    /// Its arm.
    pub arm: String,
    /// Its epoch, or its place among a task's trials.
    pub seed: u64,
    /// The original that has it.
    pub file: String,
    /// What the task asks.
    pub input: String,
    /// What it expects.
    pub target: String,
    /// The limits that the log states: `tokens` for output, `total_tokens`, `messages`, `tool_calls` and others.
    #[serde(deserialize_with = "json::map")]
    pub limits: IndexMap<String, f64>,
}

/// A message that no earlier event has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MessageLogged {
    /// Who it is from.
    pub role: Role,
    /// Its text.
    pub text: String,
    /// The calls in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls: Vec<ToolCall>,
    /// The id of the call that it answers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answers: String,
}

/// A call to a model. What the log doesn't say is left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GenerationLogged {
    /// The model.
    pub model: String,
    /// A scorer made it, and not the agent.
    #[serde(skip_serializing_if = "is_default")]
    pub scoring: bool,
    /// How many messages it was given.
    #[serde(skip_serializing_if = "is_default")]
    pub messages: Option<u64>,
    /// The most tokens that it could generate.
    #[serde(skip_serializing_if = "is_default")]
    pub cap: Option<u64>,
    /// The visible reply.
    pub text: String,
    /// The reasoning.
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: String,
    /// The calls in the reply.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<ToolCall>,
    /// Why it stopped, in the log's own word.
    #[serde(skip_serializing_if = "is_default")]
    pub stop: String,
    /// Its tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// Its cost in nano-dollars.
    #[serde(skip_serializing_if = "is_default")]
    pub cost_nanos: Option<u64>,
    /// Why there is no reply.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

/// What became of a call to a tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolLogged {
    /// The call's id.
    pub id: String,
    /// The tool.
    pub name: String,
    /// JSON text.
    pub arguments: String,
    /// The result.
    pub output: String,
    /// The tool's error.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// Why it did not run.
    #[serde(skip_serializing_if = "is_default")]
    pub denial: Option<String>,
}

/// The messages are back at their start.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResetLogged {
    /// The session that begins, from 2.
    pub session: u64,
}

/// Something else that happened, such as a limit, an error or a subagent's start.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoteLogged {
    /// A word for it.
    pub about: String,
    /// What the log says of it.
    pub text: String,
}

impl NoteLogged {
    /// The word for a note with what the task's tests have printed.
    pub const TESTS: &str = "the task's tests ran";
}

/// A score. It counts only if the sample's status is an outcome.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScoreLogged {
    /// Its scorer's name, and its key if that gives several.
    pub name: String,
    /// Its numeric meaning, if it has one.
    pub value: Option<f64>,
    /// As the log has it; empty for NaN or null.
    pub logged: String,
    /// The scorer's reasons.
    #[serde(default, skip_serializing_if = "is_default")]
    pub explanation: String,
}

/// The last event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SampleEnded {
    /// The outcome, or the failure.
    pub status: Status,
    /// The error, or the limit that ended it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// The final reply.
    pub answer: String,
    /// The total that the log states, or else the sum over its generations.
    pub usage: Option<Usage>,
    /// Likewise its cost, in nano-dollars.
    pub cost_nanos: Option<u64>,
    /// How long it took.
    pub seconds: Option<f64>,
    /// The books of a harness that has a ledger: `tool_calls`, `verification_runs`, `sessions` and `unsettled_tokens`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub counters: IndexMap<String, u64>,
}

/// In `run.jsonl`: the logs of another harness. A `sample_sealed` follows for each sample in them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogsImported {
    /// The harness.
    pub harness: LogFormat,
    /// The version of the rules by which its logs are read.
    pub rules: u32,
    /// The blob that lists the original files.
    pub originals: Digest,
    /// Where a chat log's records have their values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: Option<Box<ChatFields>>,
    /// The code that read them.
    pub revision: Revision,
    /// Random bytes.
    pub salt: Salt,
}

/// The fields of a chat log's records. A dot leads into an object, as in `info.model`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ChatFields {
    /// The list of messages. Without this, each record is such a list.
    #[serde(skip_serializing_if = "is_default")]
    pub messages: Option<String>,
    /// The task's id. Without this, it is the name of a file with one conversation, or else a hash of the first user message.
    #[serde(skip_serializing_if = "is_default")]
    pub task: Option<String>,
    /// The model. Without this, it is the name of the file, or of the folder if the file has one conversation.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// The arm.
    #[serde(skip_serializing_if = "is_default")]
    pub arm: Option<String>,
    /// The number of the trial. Without this, a task's conversations are counted from 1.
    #[serde(skip_serializing_if = "is_default")]
    pub seed: Option<String>,
    /// The right answer.
    #[serde(skip_serializing_if = "is_default")]
    pub target: Option<String>,
    /// The scores.
    #[serde(skip_serializing_if = "is_default")]
    pub scores: Vec<String>,
}

/// In `run.jsonl`: a sample's journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SampleSealed {
    /// The cell.
    pub cell: CellId,
    /// Which of the samples at that cell, from 1.
    pub attempt: u32,
    /// How many lines its journal has.
    pub lines: u64,
    /// The hash of the last of them.
    pub head: Digest,
    /// Random bytes.
    pub salt: Salt,
}

/// One line of the blob that lists an import's originals.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Original {
    /// Its name, after those of as many folders as tell it apart. It is never opened as a path.
    pub path: String,
    /// The blob with its bytes.
    pub sha256: Digest,
    /// How many there are.
    pub bytes: u64,
}
