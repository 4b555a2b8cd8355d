//! The reasons why an analysis gives no results.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use sealrun_core::{text, words};

words! {
    /// The stable name of a reason to give no results.
    RefusalCode {
        /// The evidence is wrong, or can't be checked.
        UnverifiedEvidence = "unverified_evidence",
        /// The run is not closed, and more of it could still be run.
        OpenRun = "open_run",
        /// It is a disclosure of chosen episodes.
        Disclosure = "disclosure",
        /// It is one shard of a study.
        Shard = "shard",
        /// Cells were not run to the end, have no row, or lack a value that the plan reads.
        MissingCells = "missing_cells",
        /// Cells failed.
        FailedCells = "failed_cells",
        /// A table has several rows for one cell.
        DuplicateCells = "duplicate_cells",
        /// A table has rows without a task, or at a level that the plan doesn't have.
        UnexpectedCells = "unexpected_cells",
        /// A table has no row at all for a planned level.
        LevelCount = "level_count",
        /// A table has more or fewer tasks than planned.
        TaskCount = "task_count",
        /// A rule under `checks` doesn't hold.
        FailedCheck = "failed_check",
        /// The code changed during the run, and nothing waives that.
        MixedRevisions = "mixed_revisions",
        /// One declared model has several identities or context lengths, or is not what the plan requires.
        ModelDrift = "model_drift",
        /// Episodes ran without a preflight that passed under their own start and code.
        BadPreflight = "bad_preflight",
        /// Arms differ in what the plan doesn't declare.
        UnbalancedArms = "unbalanced_arms",
        /// The plan names something that isn't there, or has SQL or settings that can't run.
        InvalidPlan = "invalid_plan",
        /// A filter, a requirement, a group or a result is null or not finite.
        MissingValue = "missing_value",
        /// A filter, or the rule for missing cells, leaves no cell.
        EmptySelection = "empty_selection",
        /// A column that must hold numbers holds text.
        NotNumeric = "not_numeric",
        /// A method for binary values met another value.
        NotBinary = "not_binary",
        /// A value is outside its endpoint's `range`.
        OutOfRange = "out_of_range",
        /// A method would count several cells of one task, or several tasks of one cluster, as independent.
        RepeatedTasks = "repeated_tasks",
        /// A task has one level of a contrast and not the other.
        UnpairedTasks = "unpaired_tasks",
        /// A task has fewer cells than pass@k or pass^k draws.
        TooFewCells = "too_few_cells",
        /// A corrected result has no labels yet, or too few of them in some group.
        TooFewLabels = "too_few_labels",
        /// A pairwise judge has not been asked yet, which only `audit rescore` does.
        AwaitsRescore = "awaits_rescore",
        /// A regression has a term that its other terms determine.
        RedundantTerm = "redundant_term",
        /// A comparison must know whether a higher or a lower score is better, and doesn't.
        UnknownDirection = "unknown_direction",
        /// A gate was given a log that crashed, was cancelled or is marked as invalid.
        UnfinishedLog = "unfinished_log",
    }
}

/// A reason why an analysis gives no results.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Refusal {
    /// What kind of reason.
    pub code: RefusalCode,
    /// The key under `analysis` that it is about, such as `["contrasts", "0"]`; empty for the run as a whole.
    pub key: Vec<String>,
    /// The cause.
    pub message: String,
    /// The way out.
    pub hint: String,
}

impl Refusal {
    pub(crate) fn new(code: RefusalCode, message: impl AsRef<str>, hint: impl Into<String>) -> Self {
        Self { code, key: Vec::new(), message: text::shorten(message.as_ref(), 2000).into(), hint: hint.into() }
    }

    /// Puts it under this key.
    pub(super) fn at(mut self, step: impl ToString) -> Self {
        self.key.insert(0, step.to_string());
        self
    }
}

pub fn invalid(message: impl AsRef<str>, hint: impl Into<String>) -> Refusal {
    Refusal::new(RefusalCode::InvalidPlan, message, hint)
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = if self.key.is_empty() { String::new() } else { format!("analysis.{}: ", self.key.join(".")) };
        let [cause, hint] = [key + &self.message, self.hint.clone()].map(|text| text.replace('\n', "\\n"));
        write!(f, "[{}] {cause}\n  hint: {hint}", self.code)
    }
}

/// All that has been refused so far.
#[derive(Debug, Default)]
pub struct Refusals(Vec<Refusal>);

impl Refusals {
    pub fn push(&mut self, refusal: Refusal) {
        use RefusalCode::*;
        // One cause is listed once, and so is not listed again through what it does to each statistic.
        let of_gaps = [EmptySelection, UnpairedTasks, TooFewCells, RedundantTerm];
        let gaps = [MissingCells, FailedCells, UnexpectedCells, LevelCount];
        let covers = |known: &Refusal| match refusal.code {
            _ if known.message == refusal.message => true,
            NotNumeric => known.code == NotNumeric && known.key.is_empty() && !refusal.key.is_empty(),
            code => of_gaps.contains(&code) && gaps.contains(&known.code),
        };
        if !self.0.iter().any(covers) {
            self.0.push(refusal);
        }
    }

    /// Takes each entry of one of the plan's lists, and gives the results of those that aren't refused.
    pub fn each<P, T>(
        &mut self,
        list: &str,
        entries: &[P],
        mut take: impl FnMut(usize, &P) -> Result<T, Refusal>,
    ) -> Vec<T> {
        let taken =
            entries.iter().enumerate().map(|(n, entry)| take(n, entry).map_err(|refusal| refusal.at(n).at(list)));
        taken.filter_map(|result| result.map_err(|refusal| self.push(refusal)).ok()).collect()
    }

    pub fn into_list(self) -> Vec<Refusal> {
        self.0
    }

    pub fn into_result(self) -> Result<(), Vec<Refusal>> {
        if self.0.is_empty() { Ok(()) } else { Err(self.0) }
    }
}
