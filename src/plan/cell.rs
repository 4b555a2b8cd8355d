//! A cell: one task, model, arm and seed.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Setup;
use crate::{
    journal::{Digest, hex_id},
    json::{self, RawJson},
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
    /// The only part that the agent sees.
    pub input: String,
    /// Values for the cell table.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub labels: IndexMap<String, RawJson>,
    /// The hash of the task's salted line among the targets.
    pub target: Digest,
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

    /// The coordinates for people: `task/model/arm/seed`.
    pub fn label(&self) -> String {
        format!("{}/{}/{}/{}", self.task.id, self.setup.model.name, self.setup.arm, self.seed)
    }
}
