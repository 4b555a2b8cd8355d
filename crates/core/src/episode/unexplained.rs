//! An episode that an unknown error or stop reason ends.
//!
//! It may have been the model's doing, so the cell is not drawn again. It may have been the server's, so the cell is
//! not scored. Its work is kept until the plan says what that meant, and a further attempt then goes on from it.

use std::sync::Arc;

use super::{Machine, Unscored, Work};
use crate::{
    event::{Outcome, Status},
    journal::Payload,
    plan::{Meaning, Meanings},
};

/// An unknown error or stop reason.
#[derive(Debug, Clone)]
pub struct Unknown {
    pub cause: String,
    pub came_with: CameWith,
}

/// What came with an [`Unknown`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CameWith {
    /// It is an error.
    Nothing,
    /// It is the stop reason of a reply that may be final.
    Answer,
    /// It is the stop reason of a reply that calls tools.
    Calls,
}

/// What may follow an attempt that left work unscored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sequel {
    /// Nothing, until the plan gives a meaning.
    Wait,
    /// An attempt that only scores the work, with this status.
    Score(Status),
    /// A whole new attempt.
    Redo,
}

impl Work {
    fn sequel(&self, meanings: &Meanings) -> Sequel {
        let Some(Unknown { cause, came_with }) = &self.unknown else { return Sequel::Score(self.status) };
        match (meanings.of(cause), came_with) {
            (None, _) | (Some(Meaning::Completed), CameWith::Nothing) => Sequel::Wait,
            // The episode would have gone on, and its tools' state is gone.
            (Some(Meaning::Retry), _) | (Some(Meaning::Completed), CameWith::Calls) => Sequel::Redo,
            (Some(Meaning::Completed), _) if self.answer.text().trim().is_empty() => {
                Sequel::Score(Status::InvalidOutput)
            }
            (Some(Meaning::Completed), _) => Sequel::Score(Status::Completed),
            (Some(Meaning::Truncated), _) => Sequel::Score(Status::Truncated),
            (Some(Meaning::Refused), _) => Sequel::Score(Status::Refused),
            (Some(Meaning::InvalidOutput), _) => Sequel::Score(Status::InvalidOutput),
            (Some(Meaning::ContextExhausted), _) => Sequel::Score(Status::ContextExhausted),
        }
    }
}

impl Unscored {
    /// What may follow under a plan with these meanings.
    pub fn sequel(&self, meanings: &Meanings) -> Sequel {
        self.work.sequel(meanings)
    }
}

impl Machine {
    /// Ends the agent's work without an outcome. `answer` is what scorers would see.
    pub(super) fn leave_unexplained(&mut self, unknown: Unknown, answer: String) {
        let cause = unknown.cause.clone();
        self.unknown = Some(unknown);
        self.conclude(Status::Unexplained, &cause, answer);
    }

    /// The work that an earlier attempt left. If that was unexplained, this gives it its outcome.
    pub(super) fn explained(&mut self, work: &Arc<Work>) -> Arc<Work> {
        let (Some(unknown), Sequel::Score(status)) = (&work.unknown, work.sequel(&self.known.meanings)) else {
            return work.clone();
        };
        let has_answer = !matches!(status, Status::InvalidOutput | Status::ContextExhausted);
        let answer = if has_answer { work.answer.clone() } else { Payload::default() };
        let reason = format!("as the plan declares: {}", unknown.cause);
        self.emit(Outcome { status, reason, answer: answer.clone() });
        Arc::new(Work { status, answer, unknown: None, ..Work::clone(work) })
    }
}
