//! The resolved study: every task, every set-up and every cell, with nothing left to a default.
//!
//! The plan is stored in the run as a JSONL blob, and its hash is in every journal's first line:
//!
//! ```text
//! {"study":{…}}   once: the name, the factors, the analysis
//! {"setup":{…}}   one for each model, arm and grid point
//! {"files":{…}}   the files of a workspace, before the first task that has them
//! {"task":{…}}    each task, followed by
//! {"cell":{…}}    the cells that use it
//! ```
//!
//! Addresses, key variables and concurrency are not in it, and neither are the [`Targets`].

mod agent;
mod analysis;
mod arm;
mod balance;
mod cell;
mod change;
mod context;
mod derived;
mod harbor;
mod judged;
mod limits;
mod lines;
mod meanings;
mod message;
mod model;
mod panel;
mod picture;
mod provider;
mod rules;
mod scorer;
mod setup;
mod shard;
mod table;
mod targets;
mod tool;
mod trial;
mod user;
mod workspace;

pub use agent::{Agent, EXIT_STATUS};
pub use analysis::*;
pub use arm::{Intervener, Intervention, Placement, Prompt, Reporter};
pub use balance::Vary;
pub use cell::{Cell, CellId, Task, Texts};
pub use change::{first_change, whole_task};
pub use context::Compaction;
pub use derived::{Derivation, Edit, Edited, Fork, ModelScan, Reuse, ReusedRun};
pub use harbor::{
    Artifact, CollectCommand, Container, HarborTask, HealthCheck, ImageSource, REWARD, SeparateVerifier, Variable,
    Verifier,
};
pub use limits::{Limits, LongPrice, Price};
pub use lines::{MAX_CELLS, MAX_PLAN_BYTES, PlanLine, each_line};
pub use meanings::{Meaning, Meanings};
pub use message::{Carried, Message, ToolCall};
pub use model::{Api, CapField, Identity, Model, ModelSource, Receipts, Requirements};
pub use panel::{Against, Join, Panel};
pub use picture::{MediaType, Part, Picture, parts};
pub(crate) use provider::with_providers;
pub use provider::{Learned, Provider};
pub use rules::Rules;
pub use scorer::{CommandScorer, Judge, Location, Material, Pattern, PromptPart, ScorerKind, ScorerSpec, TestRules};
pub use setup::{OnInvalid, Setup};
pub use shard::Shard;
pub use table::TablePlan;
pub use table::level_word;
pub use targets::{Entry as TargetEntry, TargetLine};
pub use targets::{Hidden, Targets};
pub use tool::RESTART_TOOL;
pub use tool::{Builtin, Program, ServerSpec, TaskTool, ToolKind, ToolSpec, Transport};
pub use trial::{Trial, TrialChoice};
pub use user::{SimulatedUser, User};
pub use workspace::{Content, Files, Image, Repo, Sandbox, SandboxKind, Workspace};

pub use crate::json::RawJson;

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{journal::Digest, json::is_default};

/// A study, resolved into its cells.
#[derive(Debug, Clone)]
pub struct Plan {
    /// What holds for the whole study.
    pub study: Outline,
    /// One for each model, arm and grid point.
    pub setups: Vec<Arc<Setup>>,
    /// Every cell, task by task.
    pub cells: Vec<Cell>,
    /// The files that workspaces start with, by the hash that tasks name them by.
    pub files: HashMap<Digest, Arc<Files>>,
}

/// What holds for a whole study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Outline {
    /// The study's name.
    pub name: String,
    /// The version of the rules that it is run, read and analyzed by.
    #[serde(default = "Rules::unnamed", skip_serializing_if = "Rules::is_unnamed")]
    pub rules: Rules,
    /// The models' names, in the study's order.
    pub models: Vec<String>,
    /// The arms' names, in the study's order.
    pub arms: Vec<String>,
    /// The arm that changes nothing.
    pub baseline: String,
    /// What the arms may differ in.
    #[serde(default = "prompts", skip_serializing_if = "is_prompts")]
    pub vary: Vec<Vary>,
    /// The seed of the order in which each block's arms are run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub order_seed: u64,
    /// The grid's axes, and then the other parameters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Vec<String>,
    /// The hash of the file that settings were selected from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selected: Option<Digest>,
    /// The seeds that each task is run with.
    pub seeds: Vec<u64>,
    /// Where the tasks came from, and how many were left out.
    pub tasks: TaskSource,
    /// The task fields that join the cell table.
    pub labels: Vec<String>,
    /// How many attempts a failing cell gets.
    pub max_attempts: u32,
    /// What unknown errors and stop reasons mean.
    #[serde(default, skip_serializing_if = "is_default")]
    pub meanings: Meanings,
    /// The blob that holds the targets.
    pub targets: Digest,
    /// In a study of a table from elsewhere, that table's design. Such a plan has no set-up, task or cell.
    #[serde(default, skip_serializing_if = "is_default")]
    pub table: Option<TablePlan>,
    /// The cells are the samples of another harness's logs. Such a plan has only a name and an analysis, as it was given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub logs: bool,
    /// The run that this one builds on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub derived: Option<Derivation>,
    /// The runs whose cells it reuses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reuse: Reuse,
    /// The run whose transcripts its model reads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scan: Option<Box<ModelScan>>,
    /// The analysis, fixed before the run.
    pub analysis: AnalysisPlan,
}

impl Outline {
    /// That of a study without any cell.
    pub fn empty(name: String) -> Self {
        Self {
            name,
            rules: Rules::CURRENT,
            meanings: Meanings::default(),
            models: Vec::new(),
            arms: Vec::new(),
            baseline: String::new(),
            vary: prompts(),
            order_seed: 0,
            parameters: Vec::new(),
            selected: None,
            seeds: Vec::new(),
            tasks: TaskSource::default(),
            labels: Vec::new(),
            max_attempts: 0,
            targets: Digest::ZERO,
            table: None,
            logs: false,
            derived: None,
            reuse: Reuse::default(),
            scan: None,
            analysis: AnalysisPlan::default(),
        }
    }
}

/// The default of `vary`: only the prompts.
pub fn prompts() -> Vec<Vary> {
    vec![Vary::Prompts]
}

fn is_prompts(vary: &[Vary]) -> bool {
    vary == [Vary::Prompts]
}

/// Where a study's tasks came from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskSource {
    /// A data set's name, commit and files, if they came from one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dataset: Option<String>,
    /// How many rows there were.
    pub rows: u64,
    /// The expression that picked among them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filter: Option<String>,
    /// The seed of the sample that was drawn from those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sample_seed: Option<u64>,
    /// By its id, why each task was left out that can't be run.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "crate::json::map")]
    pub left_out: IndexMap<String, String>,
    /// It is there if the plan has only some of the study's tasks, to try it out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trial: Option<Trial>,
}

impl Plan {
    /// Which of its study's tasks it has. Unless it is a trial's, that names nothing.
    pub fn trial_choice(&self) -> TrialChoice {
        self.study.tasks.trial.as_ref().map(|trial| trial.choice.clone()).unwrap_or_default()
    }

    /// The plan of a table from elsewhere.
    pub fn of_table(name: String, table: TablePlan, analysis: AnalysisPlan) -> Self {
        Self::without_cells(Outline { table: Some(table), analysis, ..Outline::empty(name) })
    }

    /// The plan of another harness's logs.
    pub fn of_logs(name: String, analysis: AnalysisPlan) -> Self {
        Self::without_cells(Outline { logs: true, analysis, ..Outline::empty(name) })
    }

    fn without_cells(study: Outline) -> Self {
        Self { study, setups: Vec::new(), cells: Vec::new(), files: HashMap::new() }
    }

    /// Whether its results come from elsewhere, so that it has no cells of its own.
    pub fn is_import(&self) -> bool {
        self.study.table.is_some() || self.study.logs
    }

    /// Whether its agents are outside programs.
    pub fn is_observed(&self) -> bool {
        self.setups.iter().any(|setup| setup.agent.is_some())
    }

    /// Whether it only scores another run's outcomes.
    pub fn rescores(&self) -> bool {
        self.study.derived.as_ref().is_some_and(|derived| derived.fork.is_none())
    }

    /// Where its cells go on from, if it is a fork.
    pub fn fork(&self) -> Option<&Fork> {
        self.study.derived.as_ref()?.fork.as_deref()
    }

    /// The models that its episodes call under this set-up, each with whether it is the agent's.
    pub fn called<'a>(&'a self, setup: &'a Setup) -> impl Iterator<Item = (&'a Model, bool)> + use<'a> {
        let agent = (!self.rescores()).then_some((&setup.model, true));
        // A fork comes after the intervention.
        let rewriter = setup.rewriter().filter(|_| self.study.derived.is_none());
        let roles = setup.roles().chain(setup.user_model()).take(if self.rescores() { 0 } else { usize::MAX });
        let others = rewriter.into_iter().chain(roles).chain(setup.judges());
        let all = agent.into_iter().chain(others.map(|model| (model, false)));
        all.filter(|(model, _)| !self.study.reuse.idle.contains(&model.name))
    }

    /// The name of every tool that some cell is known to be offered. An MCP server may bring more.
    pub fn tool_names(&self) -> Vec<&str> {
        let of_setups = self.setups.iter().flat_map(|setup| {
            let served = setup.servers.iter().flat_map(ServerSpec::named_tools);
            setup.tools.iter().map(|tool| &*tool.name).chain(served).chain(setup.can_restart().then_some(RESTART_TOOL))
        });
        distinct(of_setups.chain(self.tasks().flat_map(Task::own_tools).map(|tool| &*tool.name)))
    }

    /// The name of every score that some cell gets.
    pub fn score_names(&self) -> Vec<&str> {
        distinct(self.setups.iter().flat_map(|setup| &setup.scorers).flat_map(ScorerSpec::columns).map(String::as_str))
    }

    /// Whether the journals quote targets or what is kept with them, as a judge's requests may.
    pub(crate) fn quotes_targets(&self) -> bool {
        let quotes = |judge: &Judge| {
            judge.prompt.contains(&PromptPart::Insert(Material::Target)) || judge.fields().next().is_some()
        };
        self.setups
            .iter()
            .flat_map(|setup| &setup.scorers)
            .any(|it| matches!(&it.kind, ScorerKind::Judge(judge) if quotes(judge)))
    }

    /// The model of this name, be it an agent's or another.
    pub fn model(&self, name: &str) -> Option<&Model> {
        self.setups.iter().flat_map(|setup| setup.models()).find(|model| model.name == name)
    }

    /// The names of the values that are observed once for each block.
    pub fn observed_names(&self) -> &[String] {
        self.setups.first().and_then(|setup| setup.observer.as_ref()).map_or(&[], |observer| &observer.metrics)
    }

    /// The index of each set-up, by its address.
    pub fn setup_index(&self) -> HashMap<*const Setup, usize> {
        self.setups.iter().enumerate().map(|(n, setup)| (Arc::as_ptr(setup), n)).collect()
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
