//! A cell: one task, model, arm and seed.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Image, Message, Setup, TaskTool, ToolSpec, Workspace};
use crate::{
    journal::{Digest, hex_id},
    json::{self, RawJson, is_default},
};

hex_id!(
    /// Names a cell by its coordinates alone, so that it joins runs of a changed study.
    CellId, 8
);

impl CellId {
    /// The id of the cell at these coordinates.
    pub fn of(task: &str, model: &str, arm: &str, seed: u64) -> Self {
        let coordinates = format!("sealrun cell v1\n{model}\n{arm}\n{seed}\n\n{task}");
        Self(Digest::of(coordinates.as_bytes()).prefix())
    }
}

/// One problem for the agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Task {
    /// Unique in its study.
    pub id: String,
    /// What the agent is asked.
    pub input: String,
    /// Messages that come after the worked examples and before the input.
    #[serde(default, skip_serializing_if = "is_default")]
    pub messages: Vec<Message>,
    /// Its own system prompt, which goes before the arm's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub system: String,
    /// Its tools, if it is not simply offered the set-up's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: Option<Vec<TaskTool>>,
    /// The folder that its episodes work in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspace: Option<Box<Workspace>>,
    /// Values for the cell table.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub labels: IndexMap<String, RawJson>,
    /// The hash of the task's salted line among the targets.
    pub target: Digest,
}

impl Task {
    /// A task with nothing but its text.
    pub(crate) fn plain(id: String, input: String) -> Self {
        let (messages, system, labels) = Default::default();
        Self { id, input, messages, system, tools: None, workspace: None, labels, target: Digest::ZERO }
    }

    /// The tools that it defines itself.
    pub fn own_tools(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        self.tools.iter().flatten().filter_map(|tool| match tool {
            TaskTool::Own(tool) => Some(tool),
            TaskTool::Study(_) => None,
        })
    }
}

/// All that an episode needs, apart from its inputs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Cell {
    /// The hash of the coordinates.
    pub id: CellId,
    /// Sent with each request, where the API takes one.
    pub seed: u64,
    /// The task.
    pub task: Arc<Task>,
    /// The model, the arm, and all that follows from them.
    pub setup: Arc<Setup>,
}

impl Cell {
    pub(crate) fn new(task: Arc<Task>, setup: Arc<Setup>, seed: u64) -> Self {
        Self { id: CellId::of(&task.id, &setup.model.name, &setup.arm, seed), seed, task, setup }
    }

    /// The task's input as this arm words it.
    pub fn input(&self) -> String {
        [&*self.setup.prepend_input, &self.task.input, &self.setup.append_input].concat()
    }

    /// The task's own system prompt, and then the arm's.
    pub fn system(&self) -> String {
        let parts = [&*self.task.system, &self.setup.system].into_iter().filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join("\n\n")
    }

    /// The tools that it is offered, apart from those of MCP servers.
    pub fn tools(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        self.setup.tools.iter().filter(|tool| self.task_takes(&tool.name)).chain(self.task.own_tools())
    }

    /// Whether the task takes the set-up's tool of this name.
    pub(crate) fn task_takes(&self, name: &str) -> bool {
        let named = |tool: &TaskTool| matches!(tool, TaskTool::Study(taken) if taken == name);
        self.task.tools.as_ref().is_none_or(|tools| tools.iter().any(named))
    }

    /// The image of its container.
    pub fn image(&self) -> Option<&Image> {
        let own = self.task.workspace.as_ref().and_then(|workspace| workspace.image.as_ref());
        own.or(self.setup.sandbox.as_ref()?.image.as_ref())
    }

    /// The coordinates for people: `task/model/arm/seed`.
    pub fn label(&self) -> String {
        format!("{}/{}/{}/{}", self.task.id, self.setup.model.name, self.setup.arm, self.seed)
    }
}
