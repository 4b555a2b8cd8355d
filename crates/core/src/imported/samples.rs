//! What is kept of imported logs once they are read: one row for each cell.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{Audit, Piece, Pooled, Statistic};
use crate::{
    event::{LogFormat, Spend, Status, Usage},
    plan::{Better, CellId, Rules},
};

/// The logs of one import.
#[derive(Debug)]
pub struct Samples {
    pub format: LogFormat,
    pub rules: Rules,
    pub logs: Vec<Log>,
    /// The logs' rows in their order, and then the rows that the logs should have had.
    pub rows: Vec<Row>,
    pub scores: IndexSet<String>,
    /// The scores that some sample gives as correct or incorrect, by Inspect's letters.
    pub graded: HashSet<String>,
    pub labels: IndexSet<String>,
    pub audit: Audit,
    pub spend: Spend,
}

/// One evaluation of one model.
#[derive(Debug, Clone)]
pub struct Log {
    /// Its file or folder.
    pub name: String,
    /// The benchmark or data set.
    pub eval: String,
    pub model: String,
    /// The agent if the log names one, or else `default`; the log's name if that doesn't tell it from another.
    pub arm: String,
    /// True if no model wrote the replies.
    pub scripted: bool,
    /// All that a comparison should hold equal.
    pub settings: IndexMap<String, Value>,
    /// The direction of each score and pooled figure for which the log shows one. It is None where the log's figure is
    /// an unknown function of the score, which may turn it around.
    pub better: HashMap<String, Option<Better>>,
    /// The log's figures that are not means.
    pub pooled: Vec<Pooled>,
    /// How its figures join a task's epochs, where not by their mean.
    pub reducers: Vec<Reduced>,
    /// Why the log is not the whole of its run, if it isn't.
    pub unfinished: Option<String>,
    /// How many samples the log should have beyond its rows, if it doesn't say which.
    pub unlisted: u64,
}

/// A score whose epochs are joined otherwise than by their mean.
#[derive(Debug, Clone)]
pub struct Reduced {
    pub score: String,
    pub reducer: String,
    /// What the reducer does with its default options, if that is known.
    pub statistic: Option<Statistic>,
}

/// A cell. Its values are those of its last sample.
#[derive(Debug, Clone)]
pub struct Row {
    pub cell: CellId,
    pub log: usize,
    /// The sample's id in its log.
    pub id: String,
    pub task: String,
    pub seed: u64,
    /// How often the log has it; 0 if it is missing.
    pub attempts: u32,
    pub status: Option<Status>,
    /// The start of its error or its limit.
    pub reason: String,
    pub usage: Option<Usage>,
    pub cost_nanos: Option<u64>,
    pub seconds: Option<f64>,
    pub model_calls: u64,
    /// Its tool calls, verification runs, sessions and unsettled tokens.
    pub counters: [Option<u64>; 4],
    /// By their index among the import's, as they were logged even if it failed: a number, other text, or null.
    pub scores: Vec<(usize, Value)>,
    pub labels: Vec<(usize, Value)>,
    /// The hashes of its input, its target, and the messages before its first generation, where it has them.
    pub content: [Option<[u8; 8]>; 3],
    /// The hash of its replies and its scores, if it has a reply.
    pub outcome: Option<[u8; 8]>,
    pub pictured_in: Option<Box<Piece>>,
}

impl Samples {
    /// The scores that are known to be a model's opinion: those of Inspect's `model_graded_qa` and `model_graded_fact`.
    pub fn judged_scores(&self) -> Vec<&str> {
        self.scores.iter().map(String::as_str).filter(|name| name.starts_with("model_graded")).collect()
    }
}

impl Row {
    pub fn is_scored(&self) -> bool {
        self.status.is_some_and(Status::is_scored)
    }

    pub fn has_images(&self) -> bool {
        self.pictured_in.is_some()
    }

    pub fn status_word(&self) -> &'static str {
        self.status.map_or("missing", Status::as_str)
    }

    pub fn logged(&self, score: usize) -> &Value {
        self.entry(score).unwrap_or(&Value::Null)
    }

    /// None if the sample doesn't have this score at all, not even as null.
    pub fn entry(&self, score: usize) -> Option<&Value> {
        self.scores.iter().rfind(|(known, _)| *known == score).map(|(_, value)| value)
    }
}
