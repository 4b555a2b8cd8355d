//! The resolved study: every task, every set-up and every cell, with nothing left to a default.
//!
//! The plan is stored in the run as a JSONL blob, and its hash is in every journal's first line:
//!
//! ```text
//! {"study":{…}}   once: the name, the factors, the analysis
//! {"setup":{…}}   one for each model and arm
//! {"task":{…}}    each task, followed by
//! {"cell":{…}}    the cells that use it
//! ```
//!
//! Addresses, key variables and concurrency are not in it, and neither are the [`Targets`].

mod analysis;
mod cell;
mod limits;
mod lines;
mod setup;
mod targets;

pub use analysis::{Adjust, AnalysisPlan, ContrastPlan, Family, Interval, SummaryPlan, Test};
pub use cell::{Cell, CellId, Task};
pub use limits::{Limits, Price};
pub(crate) use lines::{MAX_CELLS, MAX_PLAN_BYTES, PlanLine};
pub use setup::{
    Api, CapField, Location, Message, Model, OnInvalid, RESTART_TOOL, Sandbox, ScorerKind, ScorerSpec, Setup, Source,
    ToolCall, ToolKind, ToolSpec,
};
pub(crate) use targets::TargetLine;
pub use targets::Targets;

pub use crate::json::RawJson;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::journal::Digest;

/// A study, resolved into its cells.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Plan {
    /// What holds for the whole study.
    pub study: Outline,
    /// One for each model and arm.
    pub setups: Vec<Arc<Setup>>,
    /// Every cell, task by task.
    pub cells: Vec<Cell>,
}

/// What holds for a whole study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Outline {
    /// The study's name.
    pub name: String,
    /// The models' names, in the study's order.
    pub models: Vec<String>,
    /// The arms' names, in the study's order.
    pub arms: Vec<String>,
    /// The arm that changes nothing.
    pub baseline: String,
    /// The seeds that each task is run with.
    pub seeds: Vec<u64>,
    /// The task fields that join the cell table.
    pub labels: Vec<String>,
    /// How many attempts a failing cell gets.
    pub max_attempts: u32,
    /// The blob that holds the targets.
    pub targets: Digest,
    /// The analysis, fixed before the run.
    pub analysis: AnalysisPlan,
}

impl Plan {
    /// The name of every tool that some cell is offered.
    pub fn tool_names(&self) -> Vec<&str> {
        distinct(self.setups.iter().flat_map(|setup| setup.offered()))
    }

    /// The name of every score that some cell gets.
    pub fn score_names(&self) -> Vec<&str> {
        distinct(self.setups.iter().flat_map(|setup| &setup.scorers).map(|scorer| scorer.name.as_str()))
    }

    /// Each task once, in order.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.blocks().map(|block| &*block[0].task)
    }

    /// The cells of each task.
    pub fn blocks(&self) -> impl Iterator<Item = &[Cell]> {
        self.cells.chunk_by(|a, b| a.task.id == b.task.id)
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    names.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}
