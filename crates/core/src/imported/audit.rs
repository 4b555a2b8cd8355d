//! What an import found amiss in its logs.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{plan::CellId, words};

/// Ends the message of [`AuditCode::IdenticalReplies`].
pub const IDENTICAL_REPLIES: &str = "identical replies and scores in every task, as when two runs share a cache";

words! {
    /// The stable name of a kind of flaw in a log.
    AuditCode {
        /// A figure in the log's results is not what its rows give.
        HeadlineMismatch = "headline_mismatch",
        /// Samples ended in an error. They are failed cells here, whatever the log's figures made of them.
        ErroredSamples = "errored_samples",
        /// Samples that the log planned are not in it.
        MissingSamples = "missing_samples",
        /// Samples that ended well have no number for a score.
        UnscoredSamples = "unscored_samples",
        /// Samples have an infinite score, and so no mean is a number.
        InfiniteScores = "infinite_scores",
        /// A score was changed after its scorer gave it.
        EditedScores = "edited_scores",
        /// A sample is in the log more than once.
        DuplicateSamples = "duplicate_samples",
        /// A sample used more than a limit that the log states.
        LimitOverrun = "limit_overrun",
        /// A total of tokens is not the sum of its parts.
        UsageMismatch = "usage_mismatch",
        /// The log was not finished, or is marked as invalid.
        UnfinishedLog = "unfinished_log",
        /// The log names a file that is not there.
        MissingFile = "missing_file",
        /// The log is a retry, and takes the place of logs that failed.
        RetriedLog = "retried_log",
        /// Another model's log has the same reply and scores in every sample, as when two runs share a cache.
        IdenticalReplies = "identical_replies",
    }
}

/// What an import found in its logs. None of it makes the evidence wrong.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Audit {
    /// Each figure in the logs' results.
    pub headlines: Vec<Headline>,
    /// Each flaw.
    pub findings: Vec<AuditFinding>,
}

/// A figure that a log states, and what its rows give.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Headline {
    /// The log.
    pub log: String,
    /// The score.
    pub score: String,
    /// The log's name for the figure.
    pub metric: String,
    /// What the log states; null for NaN or an infinity.
    pub claimed: Option<f64>,
    /// What the rows give by the harness's own rule; null if the figure is not recomputed.
    pub recomputed: Option<f64>,
    /// Whether the two agree; null if the rule is not known, or the log lacks rows that the figure is over.
    pub follows: Option<bool>,
    /// For a figure that is not recomputed, what the rows give by the usual rule of its name, if that is another value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual: Option<f64>,
    /// The tasks or trials in its denominator.
    pub counted: u64,
    /// Those that the log planned.
    pub planned: u64,
}

/// A flaw in a log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct AuditFinding {
    /// What kind of flaw.
    pub code: AuditCode,
    /// The log.
    pub log: String,
    /// What is the matter.
    pub message: String,
    /// The cells that it is about.
    pub cells: Vec<CellId>,
}

impl std::fmt::Display for AuditFinding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let flat = |text: &str| text.replace('\n', "\\n");
        write!(f, "[{}] {}\n  {}", self.code, flat(&self.log), flat(&self.message))
    }
}
