//! What an arm does before its agent starts, and what stands in the place of an agent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Model, Program};

/// A change to a prompt. It is given the task, and never a target or a hidden test.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Intervention {
    /// The prompt that it changes.
    pub on: Prompt,
    /// Where its text goes.
    pub place: Placement,
    /// What makes its text.
    pub by: Intervener,
}

/// One of an agent's two prompts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Prompt {
    /// The task's input.
    #[default]
    Input,
    /// The system prompt.
    System,
}

/// Where an intervention's text goes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Placement {
    /// In the place of the prompt.
    #[default]
    Replace,
    /// Before it, with a blank line between them.
    Prepend,
    /// After it, with a blank line between them.
    Append,
}

/// What makes an intervention's text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Intervener {
    /// This template. Each cell holds what it gives for the cell's task.
    Template(String),
    /// A program, which prints the text.
    Command {
        /// The program.
        program: Box<Program>,
        /// How long it may take.
        timeout_ms: u64,
    },
    /// A model, whose reply is the text.
    Model {
        /// The model.
        model: Box<Model>,
        /// The template of what it is asked. Each cell holds what that gives for the cell's task.
        prompt: String,
        /// The cap of its reply.
        tokens: u64,
    },
}

/// A program that reports values by name: a block's observer, or a cell that has no agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reporter {
    /// The program.
    pub program: Program,
    /// How long it may take.
    pub timeout_ms: u64,
    /// The names of its values, which are columns of the cell table.
    pub metrics: Vec<String>,
}
