//! `[scorers]`

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use sealrun_core::plan::{Against, Join, Location, Material};

/// A scorer.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScorerFile {
    /// It is needed unless there is a `python`.
    #[schemars(with = "Option<ScorerType>")]
    pub r#type: ScorerType,
    /// For `match`. By default `exact`.
    pub location: Option<Location>,
    /// For `match`, `includes` and `regex`. By default true.
    pub ignore_case: Option<bool>,
    /// For `match` and `includes`: true lets the target be a part of a word or of a number.
    pub substring: Option<bool>,
    /// For `numeric`: the absolute difference that is still right. By default 0.
    pub tolerance: Option<f64>,
    /// For `numeric`: the same, as a fraction of the target.
    pub relative_tolerance: Option<f64>,
    /// For `regex`: the expression. Its group, if it has one, must hold the target.
    pub pattern: Option<String>,
    /// For `choice`: the number that stands for A, if targets are numbers.
    pub first: Option<u64>,
    /// For `command`, `judge` and `custom`: the columns that it gives. By default one, of its own name.
    pub metrics: Option<Vec<String>>,
    /// For `command` and `tests`: the program. It reads JSON on its standard input.
    pub command: Option<Vec<String>>,
    /// Instead of `type` and `command`, a Python function that is given the episode, as in `scorers.py:exact`.
    pub python: Option<String>,
    /// For `command` and `tests`: variables for the program.
    pub env: Option<IndexMap<String, String>>,
    /// For `command` and `tests`: files that it depends on, beyond those that `command` names.
    pub files: Option<Vec<String>>,
    /// For `command` and `tests`: false runs it on the host, in the study's folder.
    pub sandbox: Option<bool>,
    /// For `command` and `tests`: seconds that it may take. By default 300.
    pub timeout: Option<f64>,
    /// For `command`: makes the exit status the verdict. 0 gives 1, these give 0, and any other is a failure.
    pub fail_codes: Option<Vec<i32>>,
    /// For `command`: the score at its timeout or at a bound of the sandbox. By default that is a failure.
    pub at_limit: Option<f64>,
    /// For `command`: its scores must be 0 or 1, and are analyzed as rates.
    pub binary: Option<bool>,
    /// For `command`: also give it the `trajectory`, the `diff` or the `state`.
    pub give: Option<Vec<Material>>,
    /// For `command` and `tests`: false keeps the preflight from starting it on a made-up episode.
    pub probe: Option<bool>,
    /// For `command` and `tests`: false says that it reads nothing under the workspace's `ignore`d names, such as `.git`.
    pub reads_ignored: Option<bool>,
    /// For `tests`: the tests that a right solution makes pass. By default the task's field of this name, if it has one.
    pub fail_to_pass: Option<TestNames>,
    /// For `tests`: the tests that must still pass. By default the task's field of this name, if it has one.
    pub pass_to_pass: Option<TestNames>,
    /// For `tests`: glob patterns of further paths where the agent's changes are undone.
    pub protect: Option<Vec<String>>,
    /// For `tests`: glob patterns of paths where the agent's changes are never undone.
    pub allow: Option<Vec<String>>,
    /// For `judge` and `pairwise`: one of the study's models.
    pub model: Option<String>,
    /// For `judge` and `pairwise`: instead of `model`, a panel of several.
    pub models: Option<Vec<String>>,
    /// For a `judge` with `models`: how their verdicts become one score.
    pub join: Option<Join>,
    /// For `pairwise`: the reference that every cell is held against, as in `{ arm = "base" }` or `{ model = "small" }`.
    pub against: Option<Against>,
    /// For `judge`: what it is asked, with `{{ input }}`, `{{ target }}`, `{{ answer }}`, `{{ trajectory }}`, `{{ diff }}` and `{{ state }}`.
    /// For `pairwise`, each of the last four begins with `first_` or `second_`.
    #[schemars(with = "Option<super::TextOrFile>")]
    pub prompt: Option<String>,
    /// For `judge` and `pairwise`: the cap of its reply. By default 1024.
    pub tokens: Option<u64>,
    /// For `judge`: the score of each word that it may answer with. By default `correct` and `incorrect`.
    pub verdicts: Option<IndexMap<String, f64>>,
    /// For `judge`: instead of words, the least and the greatest number that it may answer with.
    pub range: Option<[f64; 2]>,
    /// For `judge` and `pairwise`: false keeps the images in the input and in the trajectory from it.
    pub images: Option<bool>,
}

/// Some tests.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a list of tests, or the name of the task's field that lists them")]
pub enum TestNames {
    /// The task's field that lists them.
    Field(String),
    /// Their names, each a template over the task's fields.
    List(Vec<String>),
}

/// How an answer is scored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ScorerType {
    /// The answer is the target.
    Match,
    /// The answer holds the target.
    Includes,
    /// The number that the answer gives is the target.
    Numeric,
    /// A pattern matches, or its group holds the target.
    Regex,
    /// The letter that the answer chooses is the target.
    Choice,
    /// A program that gives a verdict.
    Command,
    /// A test runner that writes JUnit XML.
    Tests,
    /// A model.
    Judge,
    /// A model that compares two cells, in both orders.
    Pairwise,
    /// Code that a Rust program supplies.
    Custom,
}
