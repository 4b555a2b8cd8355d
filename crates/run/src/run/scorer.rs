//! Scorers that a Rust program supplies.

use indexmap::IndexMap;
use serde_json::Value;

use sealrun_core::{
    episode::Work,
    event::{Status, WorkspaceSaved},
    plan::{Cell, Message, ScorerSpec},
};

/// Gives an answer one score, for a scorer whose `type` is `"custom"`. [`EpisodeScorer`] sees more, and can give several.
///
/// A verifier can't run it again, so the run's outputs are stamped with that.
#[async_trait::async_trait]
pub trait Scorer: Send + Sync {
    /// The answer's score. An error is a failure to score, and never a zero.
    async fn score(&self, cell: &Cell, answer: &str, target: &Value) -> Result<f64, String>;
}

/// Scores a whole episode, for a scorer whose `type` is `"custom"`.
#[async_trait::async_trait]
pub trait EpisodeScorer: Send + Sync {
    /// A value for each of [`Ended::metrics`], by its name. An error is a failure to score, and never a zero.
    async fn scores(&self, episode: Ended<'_>) -> Result<IndexMap<String, f64>, String>;
}

/// An episode whose agent has ended.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Ended<'a> {
    /// The scorer's `metrics` in the study, or else its name.
    pub metrics: &'a [String],
    /// Its cell.
    pub cell: &'a Cell,
    /// How it ended.
    pub status: Status,
    /// The final reply or submission.
    pub answer: &'a str,
    /// The task's target.
    pub target: &'a Value,
    /// The agent's replies and the tools' results, without reasoning.
    pub trajectory: &'a [Message],
    /// What the tools that read the final state gave, by their names.
    pub state: &'a Value,
    /// The changes to the workspace, if it has one.
    pub workspace: Option<&'a WorkspaceSaved>,
}

#[async_trait::async_trait]
impl<T: Scorer> EpisodeScorer for T {
    async fn scores(&self, episode: Ended<'_>) -> Result<IndexMap<String, f64>, String> {
        let [name] = episode.metrics else { return Err("several `metrics` need an `EpisodeScorer`".into()) };
        Ok([(name.clone(), self.score(episode.cell, episode.answer, episode.target).await?)].into())
    }
}

/// The scores that `scorer` gives the work, in the order of `spec`.
pub(super) async fn score(
    scorer: &dyn EpisodeScorer,
    spec: &ScorerSpec,
    cell: &Cell,
    work: &Work,
    target: &Value,
) -> Result<IndexMap<String, f64>, String> {
    let episode = Ended {
        metrics: spec.columns(),
        cell,
        status: work.status,
        answer: &work.answer.text(),
        target,
        trajectory: &work.trajectory,
        state: &work.state.of_tools(),
        workspace: work.workspace.as_ref(),
    };
    let given = scorer.scores(episode).await?;
    let checked = |name: &String| match given.get(name) {
        Some(value) if value.is_finite() => Ok((name.clone(), *value)),
        Some(_) => Err("the score is not a finite number".to_owned()),
        None => Err(format!("it gave no value for `{name}`")),
    };
    spec.columns().iter().map(checked).collect()
}
