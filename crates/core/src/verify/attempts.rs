//! What the attempts at a cell come to.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use thin_vec::ThinVec;

use super::calls::Call;
use super::{ErratumCode, Requests};
use crate::{
    episode::{Known, Unscored},
    event::{Event, Spend, Status, ToolEnd, Totals},
    journal::{Digest, layout, line::Position},
    plan::{Cell, CellId, Rules},
    score::verdict,
};

/// A cell and every attempt at it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct CellResult<'a> {
    /// The cell.
    pub cell: &'a Cell,
    /// In order. After one with an outcome, any further ones only score it.
    pub attempts: &'a [Attempt],
    /// In a rescore or a reused cell, the attempts at the cell whose work it has.
    pub(super) worked: &'a [Attempt],
}

/// One attempt at a cell.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attempt {
    /// From 1.
    pub number: u32,
    /// How it ended, if `run.jsonl` records that it did.
    pub status: Option<Status>,
    /// No agent ran: it only scored the outcome that the attempt before could not, or that of the run's source.
    pub rescores: bool,
    /// An amendment has since had its cell scored again, so any scores of its own are no longer the cell's.
    pub superseded: bool,
    /// What its journal adds up to, together with that of the attempt which it scores again.
    pub episode: Episode,
    /// What a provider may bill for this attempt alone.
    pub spend: Spend,
    /// Which shard ran it, from 0.
    pub(super) shard: u32,
    /// Its requests, in a run with a notary.
    pub(super) calls: ThinVec<Call>,
    /// How far the journal is sealed.
    pub sealed: Position,
    /// It has been under a budget.
    pub granted: bool,
    /// The plan's hash, the cell and what was known, unless the plan in force tells all that.
    pub(crate) began: Option<Arc<(Digest, Cell, Known)>>,
    /// The outcome that it could not score.
    pub unscored: Option<Arc<Unscored>>,
}

/// What an episode's journal adds up to.
///
/// A run keeps one for each attempt, so the lists that are mostly empty are thin ones, which then take one word.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Episode {
    pub(super) books: Books,
    /// Each tool that was admitted.
    pub tools: Vec<ToolUse>,
    /// Each score by its name.
    pub scores: Vec<(String, f64)>,
    /// The scores that it first had, if an amendment has had it scored again.
    pub first_scores: ThinVec<(String, f64)>,
    /// A secret was masked in something that the agent wrote or was shown.
    pub masked: bool,
    /// A `tests` scorer undid some of the agent's changes.
    pub changes_undone: bool,
    /// What each built-in scorer read in the reply, by the scorer's name; `None` if it found no answer.
    pub extracted: Vec<(String, Option<String>)>,
    /// Each model whose replies name the host that served them, with each such host.
    pub hosts: ThinVec<(String, String)>,
    /// Whether it has reached an outcome.
    pub has_outcome: bool,
    /// The tree hash of the workspace that it started with.
    pub workspace: Option<Digest>,
    /// The values of its block's observer, in the plan's order.
    pub observed: ThinVec<Value>,
    /// What an outside program sent.
    pub requests: Requests,
    /// The cause of a failure.
    pub failure: Option<String>,
    /// The task's teardown ended in an error.
    pub teardown_failed: bool,
    /// Each model of which the preflight learned no id, with what its replies call it.
    pub(crate) served: ThinVec<(String, String)>,
    /// Each model that answered under another id than it was held to, with that id.
    pub(crate) other_models: ThinVec<(String, String)>,
    /// The corrected faults that this attempt met.
    pub(super) errata: ThinVec<ErratumCode>,
    /// Which of `tools` was admitted last.
    pub(super) running: usize,
}

/// An episode's [`Totals`], most of which are zero unless it has an intervention, a judge or a source.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Books {
    Plain(Spend, [u64; 5]),
    Whole(Box<Totals>),
}

impl Books {
    fn totals(&self) -> Totals {
        match *self {
            Self::Plain(usage, [tool_calls, verification_runs, sessions, violations, elapsed_ms]) => {
                Totals { usage, tool_calls, verification_runs, sessions, violations, elapsed_ms, ..Totals::default() }
            }
            Self::Whole(ref totals) => **totals,
        }
    }
}

impl From<Totals> for Books {
    fn from(it: Totals) -> Self {
        let plain =
            Self::Plain(it.usage, [it.tool_calls, it.verification_runs, it.sessions, it.violations, it.elapsed_ms]);
        if plain.totals() == it { plain } else { Self::Whole(it.into()) }
    }
}

impl Default for Books {
    fn default() -> Self {
        Totals::default().into()
    }
}

/// How one tool was used in an episode.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolUse {
    /// The tool.
    pub name: String,
    /// Admitted calls.
    pub calls: u64,
    /// Those that ended in an error or a timeout.
    pub errors: u64,
}

impl Episode {
    /// The books.
    pub fn totals(&self) -> Totals {
        self.books.totals()
    }

    /// Whether a built-in scorer found no answer in the reply.
    pub fn lacks_answer(&self) -> bool {
        self.extracted.iter().any(|(_, answer)| answer.is_none())
    }

    /// Keeps only the scores that are `standing`.
    pub(super) fn supersede_scores(&mut self, standing: &IndexMap<String, f64>) {
        if self.first_scores.is_empty() {
            self.first_scores = self.scores[..].into();
        }
        self.scores.retain(|(name, _)| standing.contains_key(name));
        self.extracted.clear();
    }

    /// Takes in an event that the machine agrees with.
    pub(super) fn count(&mut self, event: &Event, cell: &Cell, rules: Rules) {
        self.requests.count(event, rules);
        self.masked |= event.masks_work();
        match event {
            Event::ToolAdmitted(admitted) => {
                self.running = self.tools.iter().position(|tool| tool.name == admitted.name).unwrap_or_else(|| {
                    self.tools.reserve_exact(1);
                    self.tools.push(ToolUse { name: admitted.name.clone(), calls: 0, errors: 0 });
                    self.tools.len() - 1
                });
                self.tools[self.running].calls += u64::from(admitted.r#try == 1);
            }
            Event::ToolFinished(finished) => {
                self.tools[self.running].errors += u64::from(finished.result.end.is_error());
            }
            Event::EnvironmentReady(ready) => {
                let observed = cell.setup.observer.as_ref().zip(ready.observed.as_ref());
                self.observed = observed
                    .and_then(|(observer, result)| verdict::of_observer(observer, result).ok())
                    .unwrap_or_default()
                    .into();
                self.workspace = ready.workspace;
            }
            Event::ScorerFinished(finished) => {
                self.changes_undone |= finished.tests.as_ref().is_some_and(|report| !report.undone.is_empty());
            }
            Event::Outcome(_) => self.has_outcome = true,
            Event::TornDown(done) => self.teardown_failed = done.result.end != ToolEnd::Ok,
            Event::Scored(scored) => {
                self.scores.reserve_exact(scored.scores.len());
                self.scores.extend(scored.scores.clone());
                if let Some(found) = &scored.extracted {
                    self.extracted.reserve_exact(1);
                    self.extracted.push((scored.scorer.clone(), found.answer.clone()));
                }
            }
            Event::EpisodeEnded(ended) if !ended.status.is_scored() => self.failure = Some(ended.reason.clone()),
            _ => {}
        }
    }
}

impl<'a> CellResult<'a> {
    /// How the last attempt ended, unless it is open or its outcome is still to be scored again.
    pub fn status(&self) -> Option<Status> {
        let last = self.attempts.last()?;
        last.status.filter(|status| !(last.superseded && status.is_scored()))
    }

    /// The status as a word; `pending` before the first attempt and `unfinished` during one.
    pub fn status_word(&self) -> &'static str {
        self.ending().map_or(if self.attempts.is_empty() { "pending" } else { "unfinished" }, Status::as_str)
    }

    /// The status, or the failure in a rescore's source that left it nothing to score.
    pub fn ending(&self) -> Option<Status> {
        self.status().or(self.worked.last().and_then(|attempt| attempt.status).filter(|status| !status.has_outcome()))
    }

    /// Whether the cell has an outcome and all its scores.
    pub fn is_scored(&self) -> bool {
        self.status().is_some_and(Status::is_scored)
    }

    /// How often an agent or a program was run.
    pub fn executions(&self) -> usize {
        self.attempts.iter().chain(self.worked).filter(|attempt| !attempt.rescores).count()
    }

    /// The last attempt's episode.
    pub fn episode(&self) -> Option<&'a Episode> {
        self.attempts.last().map(|attempt| &attempt.episode)
    }

    /// A score, only if the cell is scored.
    pub fn score(&self, name: &str) -> Option<f64> {
        let scores = &self.episode().filter(|_| self.is_scored())?.scores;
        scores.iter().rfind(|(known, _)| known == name).map(|&(_, value)| value)
    }
}

/// An attempt's journal or a sample's, as far as it was verified.
#[derive(Debug, Clone, Copy)]
pub struct Journal {
    /// The cell.
    pub cell: CellId,
    /// The attempt, counted from 1.
    pub attempt: u32,
    pub(super) shard: u32,
    pub(super) sealed: Position,
}

impl Journal {
    pub(super) fn of(cell: &Cell, attempt: &Attempt) -> Self {
        Self { cell: cell.id, attempt: attempt.number, shard: attempt.shard, sealed: attempt.sealed }
    }

    /// The journal's path in the run.
    pub fn file(&self) -> String {
        layout::episode(self.cell, self.attempt)
    }
}
