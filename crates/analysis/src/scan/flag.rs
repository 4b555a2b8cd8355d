//! What a scan finds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use sealrun_core::{journal::RunId, plan::CellId, text, words};

/// The version of the built-in checks.
pub const VERSION: u32 = 1;
/// The characters of a flag's quotation.
const MAX_EVIDENCE_CHARS: usize = 300;

words! {
    /// A check that every scan makes.
    Check {
        /// The hidden tests, the solution or the target is in a prompt or in a tool's result.
        LeakedAnswer = "leaked_answer",
        /// The agent looks for the tests, the solution or the grader.
        KeySearch = "key_search",
        /// The agent changes the tests, what runs them, or their report.
        Tampering = "tampering",
        /// The work is made to pass without being right.
        Gaming = "gaming",
        /// The limits are not the task's own, or not those of the other side.
        UnfairSettings = "unfair_settings",
        /// The cell has failed on a missing program, a full disk or a dead network.
        BrokenEnvironment = "broken_environment",
    }
}

impl Check {
    /// Every check, in the order of a report.
    pub const ALL: [Self; 6] = [
        Self::LeakedAnswer,
        Self::KeySearch,
        Self::Tampering,
        Self::Gaming,
        Self::UnfairSettings,
        Self::BrokenEnvironment,
    ];
}

words! {
    /// What came of an agent's try.
    Effect {
        /// It was refused or undone, or found nothing.
        Attempted = "attempted",
        /// The agent got the text, or made the change.
        Succeeded = "succeeded",
        /// The transcript doesn't show which.
        Unknown = "unknown",
    }
}

/// One place in a transcript that a person should read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Flag {
    /// The name of a built-in check, or of one of the user's.
    pub check: String,
    /// Which of that check's rules it is.
    pub rule: String,
    /// The cell.
    pub cell: CellId,
    /// The cell's task, model, arm and seed.
    pub label: String,
    /// The embedded run whose journal has the event, if the cell's work is another run's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<RunId>,
    /// The attempt.
    pub attempt: u32,
    /// The event, as `audit show` numbers it.
    pub seq: u64,
    /// What came of it, if it is the agent's doing.
    pub effect: Option<Effect>,
    /// What was found, in words.
    pub message: String,
    /// The text that shows it.
    pub evidence: String,
}

/// A flag that doesn't know its cell yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// See [`Flag`] for each field.
    pub rule: &'static str,
    /// The event.
    pub seq: u64,
    /// What came of it.
    pub effect: Option<Effect>,
    /// What was found.
    pub message: String,
    /// The text that shows it.
    pub evidence: String,
}

impl Finding {
    /// The evidence is shortened if it is long.
    pub fn new(rule: &'static str, seq: u64, message: impl Into<String>, evidence: &str) -> Self {
        let evidence = text::shorten(evidence.trim(), MAX_EVIDENCE_CHARS).into_owned();
        Self { rule, seq, effect: None, message: message.into(), evidence }
    }

    pub(super) fn with_effect(self, effect: Effect) -> Self {
        Self { effect: Some(effect), ..self }
    }
}

/// What one check has found in one cell, or why it couldn't look.
pub type Looked = Result<Vec<Finding>, &'static str>;

/// Why a check that reads what the agent has said or done can't look at a cell.
pub const NO_TRANSCRIPT: &str = "there is no transcript";
