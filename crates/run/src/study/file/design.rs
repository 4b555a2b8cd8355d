//! `[arms]`, `[grid]` and all that sets their parameters, and cells that are programs.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{GivenLimits, MessageFile, UserFile};
use sealrun_core::{
    event::{DecimalMark, Quoting},
    json::Object,
    plan::{Placement, Prompt},
};

/// An arm: what it changes. Anything but the prompts must be declared in `vary`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArmFile {
    /// The arm that changes nothing.
    #[serde(default)]
    pub baseline: bool,
    /// Replaces the system prompt.
    #[schemars(with = "Option<super::TextOrFile>")]
    pub system: Option<String>,
    /// Goes after the system prompt.
    #[schemars(with = "Option<super::TextOrFile>")]
    pub append_system: Option<String>,
    /// Replaces the worked examples.
    pub messages: Option<Vec<MessageFile>>,
    /// Goes before the task's input.
    #[schemars(with = "Option<super::TextOrFile>")]
    pub prepend_input: Option<String>,
    /// Goes after the task's input.
    #[schemars(with = "Option<super::TextOrFile>")]
    pub append_input: Option<String>,
    pub intervention: Option<InterventionFile>,
    /// Replaces the list of tools.
    pub tools: Option<Vec<String>>,
    /// Changes some of the limits.
    pub limits: Option<GivenLimits>,
    /// Changes some of the model's `params`.
    pub params: Option<Object>,
    /// Changes some of the study's parameters.
    pub set: Option<Object>,
    /// Another of the study's models.
    pub model: Option<String>,
    /// Replaces `[user]`.
    pub user: Option<UserFile>,
}

/// A change to a prompt, by exactly one of `template`, `command`, `python` and `model`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InterventionFile {
    /// By default `input`.
    #[serde(default)]
    pub on: Prompt,
    /// By default `replace`.
    #[serde(default)]
    pub place: Placement,
    /// A template over `input`, `system`, the task's fields and the parameters.
    #[schemars(with = "Option<super::TextOrFile>")]
    pub template: Option<String>,
    /// A program that reads JSON on its standard input, and prints the text.
    pub command: Option<Vec<String>>,
    /// A Python function that returns the text, as in `arms.py:hint`.
    pub python: Option<String>,
    /// Variables for the program.
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// Files that it depends on, beyond those that `command` names.
    #[serde(default)]
    pub files: Vec<String>,
    /// False runs it on the host, in the study's folder.
    pub sandbox: Option<bool>,
    /// Seconds that it may take. By default 60.
    pub timeout: Option<f64>,
    /// One of the study's models, whose reply is the text.
    pub model: Option<String>,
    /// What that model is asked: a template like `template`.
    #[schemars(with = "Option<super::TextOrFile>")]
    pub prompt: Option<String>,
    /// The cap of its reply. By default the episode's `per_call_tokens`.
    pub tokens: Option<u64>,
}

/// A program that reports values by name.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReporterFile {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The names of its values.
    pub metrics: Vec<String>,
    /// Variables for the program.
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// Files that it depends on, beyond those that `command` names.
    #[serde(default)]
    pub files: Vec<String>,
    /// Seconds that it may take. By default 300 for an observer, and a day for a cell.
    pub timeout: Option<f64>,
}

/// Axes by their names. Each is a list of values, or a table with `values` and `when`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct GridFile {
    /// Combinations that are left out.
    #[serde(default)]
    pub exclude: Vec<Object>,
    #[serde(flatten)]
    #[schemars(with = "IndexMap<String, AxisShape>")]
    pub axes: Object,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the shorthand in the schema")]
enum AxisShape {
    Values(Vec<Value>),
    Table(AxisFile),
}

/// An axis of the grid.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AxisFile {
    /// Its levels.
    pub values: Vec<Value>,
    /// The only levels that it applies to, of `model`, `arm` or earlier axes.
    #[serde(default)]
    pub when: Object,
}

/// A parameter: its default, and the values that it may have.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ParameterFile {
    pub r#type: Option<ParameterType>,
    /// Its value where nothing else gives one.
    pub default: Option<Value>,
    /// Its least value.
    pub min: Option<f64>,
    /// Its greatest value.
    pub max: Option<f64>,
    /// Its only values.
    pub choices: Option<Vec<Value>>,
    /// The only levels that take it, of `model`, `arm` or axes.
    #[serde(default)]
    pub when: Object,
}

/// A kind of value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ParameterType {
    Integer,
    Number,
    String,
    Boolean,
    List,
}

/// Other defaults for some levels.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OverrideFile {
    /// The levels, of `model`, `arm` or axes.
    pub when: Object,
    /// The parameters' values there.
    pub set: Object,
}

/// A tie between parameters, which every point must keep.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RuleFile {
    /// At most one of these is set and not false.
    Excludes(Vec<String>),
    /// Each of these is at most the next.
    AtMost(Vec<String>),
}

/// Parameters for each group of levels, from a file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SelectedFile {
    /// A table with one row for each group, in any format that tasks can have. With `gate`, a run or its `analysis.json`.
    pub path: PathBuf,
    /// The gate of that analysis whose selections are taken.
    pub gate: Option<String>,
    /// Its columns that name the group: `model`, `arm` or axes. The others are parameters.
    pub by: Vec<String>,
    /// The sheet with the rows, if a workbook has several.
    pub sheet: Option<String>,
    /// What a quote means in CSV or TSV, if the file doesn't show it.
    pub quoting: Option<Quoting>,
    /// The decimal mark in CSV, TSV or a sheet's text, if the file doesn't show it.
    pub decimal: Option<DecimalMark>,
}

/// What the whole run may spend. It is outside the plan, and can be raised at a resume.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BudgetFile {
    /// Generated tokens.
    pub tokens: Option<u64>,
    /// Input tokens.
    pub input_tokens: Option<u64>,
    /// Dollars. Every model needs a `price`.
    pub cost: Option<f64>,
}
