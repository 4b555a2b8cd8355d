//! What an agent leaves for its scorers, and what may follow if it was left unscored.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Trail;
use crate::{
    event::{EnvironmentReady, StateRead, Status, WorkspaceSaved},
    journal::Payload,
    plan::{Against, Cell, Meaning, Meanings, Message, ScorerSpec},
    wire::Gallery,
};

/// An outcome whose scoring failed, or an ending that is unexplained.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unscored {
    /// The outcome.
    pub work: Arc<Work>,
    /// What its episode started with.
    pub environment: Option<Box<EnvironmentReady>>,
    /// The scores that it did get, which stand.
    pub scores: IndexMap<String, f64>,
    /// One of their scorers found no answer.
    pub(crate) lacks_answer: bool,
}

impl Unscored {
    /// What a program cell has reported.
    pub(crate) fn of_program(reported: IndexMap<String, f64>) -> Self {
        let work = Work {
            status: Status::Completed,
            answer: Payload::default(),
            trajectory: Vec::new(),
            workspace: None,
            state: StateRead::default(),
            gallery: Gallery::default(),
            reported,
            trail: None,
            may_lack_ignored: false,
            is_masked: false,
            unknown: None,
            rivals: Vec::new(),
        };
        Self { work: Arc::new(work), environment: None, scores: IndexMap::new(), lacks_answer: false }
    }

    /// The same work, of which only these scores stand.
    pub(crate) fn with_scores(&self, scores: IndexMap<String, f64>) -> Self {
        Self { work: self.work.clone(), environment: self.environment.clone(), scores, lacks_answer: false }
    }

    /// The same work with none of its scores, and with these cells to be held against.
    pub(crate) fn anew(&self, rivals: Vec<(Against, Rival)>) -> Self {
        let is_same = rivals.is_empty() && self.work.rivals.is_empty();
        let work = if is_same { self.work.clone() } else { Arc::new(Work { rivals, ..Work::clone(&self.work) }) };
        Self { work, ..self.with_scores(IndexMap::new()) }
    }

    /// What is left of it once an amendment has turned the cell `scored` into `now`. Only the scores of an unchanged
    /// program or judge stand, since those would cost something to get again.
    pub fn renewed(&self, scored: &Cell, now: &Cell) -> Self {
        let stands = |scorer: &&ScorerSpec| scorer.kind.may_stand() && scored.scores_alike(now, scorer);
        let standing: Vec<_> = scored.setup.scorers.iter().filter(stands).flat_map(ScorerSpec::columns).collect();
        let mut scores = self.scores.clone();
        scores.retain(|name, _| standing.contains(&name));
        self.with_scores(scores)
    }
}

/// What an agent leaves for its scorers.
#[derive(Debug, Clone)]
pub struct Work {
    /// The outcome.
    pub status: Status,
    /// The final reply or submission.
    pub answer: Payload,
    /// What was said, without reasoning. It is not kept for built-in scorers.
    pub trajectory: Vec<Message>,
    /// The final workspace.
    pub workspace: Option<WorkspaceSaved>,
    /// What it has left outside that.
    pub state: StateRead,
    /// The pictures of the task and of the trajectory.
    pub gallery: Gallery,
    /// The scores that an outside program gave itself.
    pub reported: IndexMap<String, f64>,
    /// The calls that made that workspace, if it is safe to run them again.
    pub trail: Option<Trail>,
    /// Its evidence doesn't say whether anything has changed under the workspace's ignored names.
    pub may_lack_ignored: bool,
    /// A secret was masked in the answer.
    pub is_masked: bool,
    /// What ended the episode, if its status is `unexplained`.
    pub unknown: Option<Unknown>,
    /// What each pairwise judge holds it against. Only a rescore knows that.
    pub rivals: Vec<(Against, Rival)>,
}

/// The cell that a pairwise judge holds another against.
#[derive(Debug, Clone)]
pub enum Rival {
    /// The cell is the reference, and ties with itself.
    Itself,
    /// The reference's outcome.
    Work(Arc<Work>),
    /// The reference has no outcome for this task and seed.
    Missing,
}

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
    pub(super) fn rival(&self, against: &Against) -> Option<&Rival> {
        self.rivals.iter().find(|(known, _)| known == against).map(|(_, rival)| rival)
    }

    pub(super) fn sequel(&self, meanings: &Meanings) -> Sequel {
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
