//! Plans that build on another run: rescores, forks, model scans, and studies that reuse cells.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CellId;
use crate::{
    journal::{Digest, RunId},
    json::is_default,
};

/// The run that a plan builds on. It is embedded as `sources/<run>`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Derivation {
    /// That run.
    pub run: RunId,
    /// Its evidence root.
    pub root: Digest,
    /// If it is open, the hash of its files, of which its root doesn't pin all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Option<Digest>,
    /// Where every cell goes on from. Without it, each cell only scores the outcome of the same cell there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fork: Option<Box<Fork>>,
}

/// The finished runs that a plan takes its unchanged cells from. Each is embedded as `sources/<run>`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reuse {
    /// Those runs.
    pub runs: Vec<ReusedRun>,
    /// The models that no cell is left to call, in the order of their names. They need no server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle: Vec<String>,
}

/// A run whose cells are reused.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReusedRun {
    /// Its id.
    pub run: RunId,
    /// Its evidence root.
    pub root: Digest,
}

/// A question that a model is asked of each transcript of another run. That run is embedded as `sources/<run>`.
///
/// Each task of the plan is one part of one transcript, and its id is `<cell>.<part>`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelScan {
    /// The run that is read.
    pub run: RunId,
    /// Its evidence root.
    pub root: Digest,
    /// The name of the check.
    pub name: String,
    /// The question. A "yes" flags the cell.
    pub question: String,
    /// The model is shown the agent's reasoning.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning: bool,
    /// The model's context, which settles how long a part may be.
    pub context_tokens: u64,
}

/// A place in an episode, and what is different from there on besides the set-up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// The cell.
    pub cell: CellId,
    /// The attempt.
    pub attempt: u32,
    /// The event that the user named.
    pub at: u64,
    /// The first generation or request that is made anew.
    pub call: u64,
    /// The workspace's tree hash before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspace: Option<Digest>,
    /// The texts that are replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub edits: Vec<Edit>,
    /// What an outside program's earlier requests may differ in from the recorded ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore: Vec<String>,
}

/// Another text in the place of one that the model was given.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// Which text.
    pub of: Edited,
    /// The new one.
    pub text: String,
}

/// A text that a fork replaces.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Edited {
    /// The system prompt.
    System,
    /// The task's input.
    Input,
    /// The result of the tool call of this number.
    Result(u64),
    /// A string in each of an outside program's requests that has it.
    Field {
        /// Its JSON pointer.
        pointer: String,
        /// Its hash.
        was: Digest,
    },
}

impl Edit {
    /// The text that it replaces in an outside program's request, and the hash that this must have.
    pub(crate) fn place<'a>(&self, body: &'a mut serde_json::Value) -> Option<(&'a mut String, Digest)> {
        let Edited::Field { pointer, was } = &self.of else { return None };
        if let serde_json::Value::String(text) = body.pointer_mut(pointer)? { Some((text, *was)) } else { None }
    }
}

impl Fork {
    /// Puts these of its edits into an outside program's request.
    pub fn replace(&self, edits: &[usize], body: &mut serde_json::Value) {
        for edit in edits.iter().filter_map(|&n| self.edits.get(n)) {
            edit.place(body).into_iter().for_each(|(text, _)| text.clone_from(&edit.text));
        }
    }
}
