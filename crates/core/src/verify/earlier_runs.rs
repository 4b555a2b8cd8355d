//! The runs whose cells a plan reuses.
//!
//! Nobody chooses the cells: each one whose work is unchanged is taken, and may only be scored again. The scores of
//! unchanged judges and programs stand too, since those would cost something, and might come out otherwise.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;

use super::{
    Contents, Episode, Finding, FindingCode, Source, Stamp, StampCode, Tally, VerifiedRun, Within, source::embedded,
};
use crate::{
    Result,
    episode::{Known, Unscored},
    event::Spend,
    journal::{evidence::Evidence, layout},
    plan::{Cell, Plan, Rules, ScorerKind, ScorerSpec},
    text,
};

/// Verifies the runs that the first plan and each amended one reuse. After a finding, some may be missing.
pub(super) fn check(evidence: &Evidence, plans: &[&Plan], within: Within, tally: &mut Tally) -> Result<Vec<Source>> {
    let named = &plans[0].study.reuse.runs;
    let mut sources = Vec::new();
    for earlier in named {
        let wrong = |cause| Finding::new(FindingCode::BadSource, layout::source(earlier.run), None, cause);
        let found = embedded(evidence, (earlier.run, earlier.root), Within { known: None, ..within }, tally)?;
        sources.extend(found.and_then(|(run, _)| Source::to_reuse(run).map_err(|it| tally.stop(wrong(it))).ok()));
    }
    for plan in plans.iter().filter(|_| sources.len() == named.len()) {
        let cause = match &plan.study.reuse {
            reuse if reuse.runs != *named => Some("an amendment changes the runs that are reused".into()),
            reuse if reuse.idle != idle_models(plan, &sources) => Some("the plan misstates its idle models".into()),
            _ => why_not_reusable(plan, &sources),
        };
        cause
            .into_iter()
            .for_each(|it| tally.stop(Finding::new(FindingCode::BadSource, layout::RUN_JOURNAL, None, it)));
    }
    Ok(sources)
}

/// The one of `sources` that has the work of this cell.
pub fn reused_from<'a>(sources: &'a [Source], cell: &Cell) -> Option<&'a Source> {
    sources.iter().find(|source| source.has_work_of(cell))
}

/// Why `plan` can't reuse these runs together, if it can't.
pub fn why_not_reusable(plan: &Plan, sources: &[Source]) -> Option<String> {
    if sources.is_empty() {
        return None;
    }
    if plan.study.derived.is_some() || plan.study.rules == Rules::V1 {
        return Some("a fork, a rescore or a run under rules version 1 reuses no cells".into());
    }
    let mut beginnings = HashMap::new();
    for cell in &plan.cells {
        let mut having = sources.iter().filter(|source| source.has_work_of(cell));
        let Some(first) = having.next() else { continue };
        if let Some(second) = having.next() {
            return Some(format!("the runs {} and {} both have {}", first.run.id(), second.run.id(), cell.label()));
        }
        let episode = first.result(cell.id)?.episode()?;
        let began = (episode.workspace, &episode.observed);
        if *beginnings.entry((&cell.task.id, cell.seed)).or_insert(began) != began {
            return Some(format!(
                "the runs began the task `{}` with different workspaces or observations",
                cell.task.id
            ));
        }
    }
    None
}

/// The plan's models that no cell will call, since all that would are reused. Their names are in order.
pub fn idle_models(plan: &Plan, sources: &[Source]) -> Vec<String> {
    if sources.is_empty() {
        return Vec::new();
    }
    let mut idle: HashSet<_> = plan.setups.iter().flat_map(|setup| setup.models()).map(|model| &model.name).collect();
    for cell in &plan.cells {
        if idle.is_empty() {
            break;
        }
        let Some(source) = reused_from(sources, cell) else {
            cell.setup.models().for_each(|model| _ = idle.remove(&model.name));
            continue;
        };
        for scorer in cell.setup.scorers.iter().filter(|scorer| !source.score_stands(cell, scorer)) {
            if let ScorerKind::Judge(judge) = &scorer.kind {
                idle.remove(&judge.model.name);
            }
        }
    }
    let mut idle = Vec::from_iter(idle.into_iter().cloned());
    idle.sort();
    idle
}

impl Source {
    /// A run whose cells can be reused, or why they can't. An unfinished run would let its author choose where it stops.
    pub fn to_reuse(run: VerifiedRun) -> Result<Self, String> {
        let has_fork = std::iter::successors(Some(&run), |run| run.source()).any(|run| run.plan().fork().is_some());
        let cause = match () {
            _ if run.plan().is_import() => "it is an import, and has no episodes",
            _ if run.shard().is_some() || run.undisclosed().is_some() => "it is only a part of a run",
            _ if run.labelling().is_some() => "it only seals the labels of another run",
            _ if has_fork => "its cells are forks",
            _ if run.first_rules() == Rules::V1 => "it was made under rules version 1",
            _ if !run.is_closed() || run.scored() < run.cell_count() => "it is not closed with every cell scored",
            _ => {
                let index = run.cells().enumerate().map(|(n, result)| (result.cell.id, n)).collect();
                return Ok(Self { run, index, fork: None });
            }
        };
        Err(cause.into())
    }

    /// Whether it has this cell, with nothing changed that the work depends on.
    pub fn has_work_of(&self, cell: &Cell) -> bool {
        self.result(cell.id).is_some_and(|theirs| theirs.cell.why_not_work_of(cell).is_none())
    }

    /// Whether this scorer of a reused cell is not asked again.
    pub fn score_stands(&self, cell: &Cell, scorer: &ScorerSpec) -> bool {
        let Some((theirs, last)) = self.result(cell.id).and_then(|it| Some((it.cell, it.attempts.last()?))) else {
            return false;
        };
        // An amendment may have changed the scorer since that attempt.
        let scored = last.began.as_ref().map_or(theirs, |began| &began.1);
        scorer.kind.may_stand() && cell.scores_alike(scored, scorer)
    }

    /// Adds the cell's work and its standing scores to `known`, and gives what its episode begins with.
    pub fn lend_to(&self, cell: &Cell, known: &mut Known) -> Result<Option<Episode>> {
        let Some((theirs, last)) = self.result(cell.id).and_then(|it| Some((it, it.episode()?))) else {
            return Ok(None);
        };
        let Some(episode) = self.pass_on_outcome(cell, Vec::new(), known)? else { return Ok(None) };
        let scores_of = |wanted: &dyn Fn(&ScorerSpec) -> bool| -> IndexMap<_, _> {
            let columns = cell.setup.scorers.iter().filter(|scorer| wanted(scorer)).flat_map(ScorerSpec::columns);
            columns.filter_map(|name| Some((name.clone(), theirs.score(name)?))).collect()
        };
        let scores = scores_of(&|scorer| self.score_stands(cell, scorer));
        let standing = scores.clone().into_iter().collect::<Vec<_>>();
        known.unscored = match known.unscored.take() {
            Some(left) => Some(Arc::new(left.with_scores(scores))),
            None => cell.setup.program.as_ref().map(|_| Arc::new(Unscored::of_program(scores_of(&|_| true)))),
        };
        let changes_undone = last.changes_undone && !standing.is_empty();
        Ok(Some(Episode { books: last.books.clone(), scores: standing, changes_undone, ..episode }))
    }
}

/// What a plan takes from earlier runs.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Reused {
    /// How many cells.
    pub cells: u64,
    /// What their outcomes and scores took in those runs. The run's own usage leaves this out.
    pub usage: Spend,
}

impl Reused {
    /// What `plan` takes from `sources`, if it has any.
    pub fn of(plan: &Plan, sources: &[Source]) -> Option<Self> {
        let mut reused = Self::default();
        for episode in plan.cells.iter().filter_map(|cell| reused_from(sources, cell)?.result(cell.id)?.episode()) {
            reused.cells += 1;
            reused.usage += episode.totals().billed();
        }
        (!sources.is_empty()).then_some(reused)
    }
}

impl Stamp {
    /// Adds what goes with a plan that reuses these runs. Their own history stays in sight.
    pub fn reuse(stamps: &mut Vec<Self>, plan: &Plan, sources: &[Source]) {
        for source in sources {
            let run = &source.run;
            let taken: Vec<_> = plan.cells.iter().filter(|cell| source.has_work_of(cell)).collect();
            let mut message = format!("{} reused from run {}", text::count(taken.len(), "cell"), run.id());
            let left = run.cell_count() - taken.len();
            message.extend((left > 0).then(|| format!(", which has {left} more that were changed or dropped")));
            let is_scored_anew = |cell: &&&Cell| {
                let theirs = source.result(cell.id).map(|result| result.cell);
                theirs.is_some_and(|theirs| cell.setup.scorers.iter().any(|scorer| !cell.scores_alike(theirs, scorer)))
            };
            let anew = taken.iter().filter(is_scored_anew).count();
            message.extend((anew > 0).then(|| format!("; {anew} have another scorer or target now")));
            stamps.push(Self::new(StampCode::Reused, message));

            use StampCode::{Amended, DeclaredMeanings, Reused, RevisionWaived};
            let kept = run
                .stamps()
                .iter()
                .filter(|it| matches!(it.code, Amended | DeclaredMeanings | Reused | RevisionWaived));
            stamps.extend(kept.map(|stamp| Self::new(stamp.code, format!("in run {}: {}", run.id(), stamp.message))));
        }
        if !sources.is_empty() {
            Self::unregister(stamps, "some outcomes were known before the plan");
        }
    }
}

impl Contents {
    /// The run that has this cell's work, if this run only scores it.
    pub(super) fn work_source(&self, cell: &Cell) -> Option<&Source> {
        self.source.as_ref().filter(|_| self.plan.rescores()).or_else(|| reused_from(&self.reused, cell))
    }
}
