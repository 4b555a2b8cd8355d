//! How answers are scored.

use std::sync::OnceLock;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Against, Model, Panel, Program};
use crate::json::{self, is_default};

/// A named way to score an answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScorerSpec {
    /// Its name in the study.
    pub name: String,
    /// The columns that it gives, if it gives others than one of its own name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metrics: Vec<String>,
    /// How it scores.
    pub kind: ScorerKind,
}

impl ScorerSpec {
    /// Its columns in the cell table.
    pub fn columns(&self) -> &[String] {
        if self.metrics.is_empty() { std::slice::from_ref(&self.name) } else { &self.metrics }
    }
}

/// How an answer is scored.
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
        /// The target may be a part of a word or of a number.
        #[serde(default, skip_serializing_if = "is_default")]
        substring: bool,
    },
    /// The answer holds the target.
    Includes {
        /// Whether letter case is ignored.
        ignore_case: bool,
        /// The target may be a part of a word or of a number.
        #[serde(default, skip_serializing_if = "is_default")]
        substring: bool,
    },
    /// The number that the answer gives is the target.
    Numeric {
        /// The absolute difference that is still right.
        tolerance: f64,
        /// The same, as a fraction of the target.
        relative_tolerance: f64,
    },
    /// What a pattern's group holds in its last match is the target; without a group, it matches.
    Regex(Pattern),
    /// The letter that the answer chooses is the target.
    Choice {
        /// The number that stands for A in a target that is a number.
        #[serde(default, skip_serializing_if = "is_default")]
        first: Option<u64>,
    },
    /// A program. A verifier reads its verdict again, and doesn't run it.
    Command(Box<CommandScorer>),
    /// A model. A verifier rebuilds its request and reads its verdict again.
    Judge(Box<Judge>),
    /// The scores of some judges before it, joined by a rule.
    Panel(Box<Panel>),
    /// What a Harbor task's tests have written. Besides its columns, it gives one for each further reward.
    Reward,
    /// The cell is a program, and reports its own.
    Reported,
    /// Code of the program that ran the study. A verifier can't recompute it.
    Custom,
}

impl ScorerKind {
    /// Whether it can only give 0 or 1.
    pub fn is_binary(&self) -> bool {
        match self {
            Self::Command(scorer) => scorer.binary,
            Self::Judge(judge) => judge.range.is_none() && judge.verdicts.values().all(|&v| v == 0.0 || v == 1.0),
            Self::Panel(panel) => panel.binary,
            Self::Reward | Self::Reported | Self::Custom => false,
            _ => true,
        }
    }

    /// The least and the greatest score that it can give, if that is known.
    pub fn range(&self) -> Option<[f64; 2]> {
        match self {
            _ if self.is_binary() => Some([0.0, 1.0]),
            Self::Judge(judge) => judge.range.or_else(|| {
                let scores = || judge.verdicts.values().copied();
                Some([scores().reduce(f64::min)?, scores().reduce(f64::max)?])
            }),
            Self::Panel(panel) => Some(panel.range),
            _ => None,
        }
    }

    /// Whether its scores stand in a later attempt or run if it is unchanged, since they would cost something to get again.
    pub fn may_stand(&self) -> bool {
        matches!(self, Self::Command(_) | Self::Judge(_)) && self.against().is_none()
    }

    /// Whether its scores are a model's opinion.
    pub fn is_judged(&self) -> bool {
        matches!(self, Self::Judge(_) | Self::Panel(_))
    }

    /// Whom it holds a cell against, if it is pairwise. Such a scorer gives its scores only in a rescore.
    pub fn against(&self) -> Option<&Against> {
        match self {
            Self::Judge(judge) => judge.against.as_ref(),
            Self::Panel(panel) => panel.against.as_ref(),
            _ => None,
        }
    }

    /// Whether it is given this.
    pub fn sees(&self, material: Material) -> bool {
        match self {
            Self::Command(scorer) => scorer.give.contains(&material),
            Self::Judge(judge) => judge.prompt.contains(&PromptPart::Insert(material)),
            _ => false,
        }
    }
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

/// A regular expression, in the syntax of the `regex` crate.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Pattern {
    /// The expression.
    pub pattern: String,
    /// Whether letter case is ignored, in it and in the comparison.
    pub ignore_case: bool,
    #[serde(skip)]
    compiled: OnceLock<Result<regex::Regex, regex::Error>>,
}

impl Pattern {
    /// A pattern that has not been compiled yet.
    pub fn new(pattern: String, ignore_case: bool) -> Self {
        Self { pattern, ignore_case, compiled: OnceLock::new() }
    }

    /// The compiled pattern, or why it doesn't compile.
    pub fn regex(&self) -> Result<&regex::Regex, &regex::Error> {
        let compile = || regex::RegexBuilder::new(&self.pattern).case_insensitive(self.ignore_case).build();
        self.compiled.get_or_init(compile).as_ref()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        (&self.pattern, self.ignore_case) == (&other.pattern, other.ignore_case)
    }
}

/// A scorer that is a program.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandScorer {
    /// The program.
    pub program: Program,
    /// How long it may take.
    pub timeout_ms: u64,
    /// If any, the verdict is the exit status: 0 gives 1, and these give 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fail_codes: Vec<i32>,
    /// The score if it is stopped at its timeout or at a bound of the sandbox; otherwise that is a failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_limit: Option<f64>,
    /// Its scores must be 0 or 1.
    pub binary: bool,
    /// What it is given besides the task, the answer and the target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub give: Vec<Material>,
    /// The preflight doesn't start it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unprobed: bool,
    /// It reads nothing under the workspace's ignored names, so it can be given a workspace that lacks those changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skips_ignored: bool,
    /// It runs tests, and its verdict follows from its JUnit XML.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tests: Option<TestRules>,
}

/// Which of the agent's changes a `tests` scorer undoes, besides those that it always does.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TestRules {
    /// Glob patterns of further paths whose changes are undone.
    #[serde(skip_serializing_if = "is_default")]
    pub protect: Vec<String>,
    /// Glob patterns of paths whose changes are never undone.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<String>,
}

/// A scorer that is a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Judge {
    /// The model.
    pub model: Model,
    /// What it is asked. How to word its verdict is added to this.
    pub prompt: Vec<PromptPart>,
    /// The cap of its reply.
    pub tokens: u64,
    /// The score for each word that it may answer with.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub verdicts: IndexMap<String, f64>,
    /// Instead of words, the least and the greatest number that it may answer with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub range: Option<[f64; 2]>,
    /// It is not shown the pictures in the input and in the trajectory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub without_pictures: bool,
    /// The words that it puts before its values, where those are not the names of its columns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asks: Vec<String>,
    /// Whom it holds a cell against, if it is pairwise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub against: Option<Against>,
}

impl Judge {
    /// The names of the task's fields that it is shown.
    pub fn fields(&self) -> impl Iterator<Item = &String> {
        self.prompt.iter().filter_map(|part| if let PromptPart::Field(name) = part { Some(name) } else { None })
    }

    /// Whether it is shown the pictures that the agent was.
    pub fn sees_pictures(&self) -> bool {
        let has = |material| self.prompt.contains(&PromptPart::Insert(material));
        !self.without_pictures && (has(Material::Input) || (has(Material::Trajectory) && self.against.is_none()))
    }
}

/// A part of a prompt that is put together during an episode.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum PromptPart {
    /// Fixed text.
    Text(String),
    /// Something of the episode.
    Insert(Material),
    /// The task's field of this name, which is kept with its target.
    Field(String),
    /// Something of the episode that a pairwise judge holds this one against.
    Rival(Material),
}

/// Something of an episode that a scorer can be given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Material {
    /// The task's input, as no arm has changed it.
    Input,
    /// The task's target.
    Target,
    /// The final reply or submission.
    Answer,
    /// The agent's replies and the tools' results, without reasoning.
    Trajectory,
    /// The changes to the workspace, as a unified diff.
    Diff,
    /// What the set-up's `state_tools` gave.
    State,
}
