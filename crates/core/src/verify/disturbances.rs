//! What befell a run from outside, and that its reader must know: a model that changed, a secret that was masked, and
//! a provider that billed past the budget.

use indexmap::{IndexMap, IndexSet};

use super::{CellResult, Contents, Episode, Finding, FindingCode, Stamp, StampCode};
use crate::{
    journal::layout::RUN_JOURNAL,
    plan::{Identity, Rules},
    text,
};

impl Contents {
    /// Each model that was not one and the same for all the replies that count, with how it changed.
    pub(crate) fn model_changes(&self) -> IndexMap<&String, String> {
        let mut first = IndexMap::new();
        let mut changes = IndexMap::new();
        for (name, now) in self.served_models() {
            if let Some(change) = now.change_from(first.entry(name).or_insert(now)) {
                changes.entry(name).or_insert(change);
            }
        }
        // Where a preflight learned no id, only the replies tell.
        let mut served: IndexMap<_, IndexSet<_>> = IndexMap::new();
        for (name, id) in self.scored_episodes().flat_map(|done| &done.served) {
            served.entry(name).or_default().insert(id);
        }
        for (name, ids) in served.into_iter().filter(|(_, ids)| ids.len() > 1) {
            changes.entry(name).or_insert(format!("its replies call it {}", text::list(ids)));
        }
        changes
    }

    /// What each passed preflight found of each model, in this run and in those whose replies it has.
    pub(super) fn served_models(&self) -> Vec<(&String, &Identity)> {
        let preflights = self.logs().flat_map(|log| &log.preflights).map(|logged| &logged.found);
        let mut all: Vec<_> =
            preflights.filter(|found| found.problem.is_none()).flat_map(|found| &found.models).collect();
        let rescored = self.source.iter().filter(|_| self.plan.rescores());
        all.extend(rescored.flat_map(|source| source.run.contents.served_models()));
        all.extend(self.reused.iter().flat_map(|source| source.run.served_models(&self.plan)));
        all
    }

    fn scored_episodes(&self) -> impl Iterator<Item = &Episode> {
        self.cells().filter(CellResult::is_scored).filter_map(|cell| cell.episode())
    }

    pub(super) fn disturbances(&self) -> Vec<Stamp> {
        let changes = self.model_changes();
        let waiver = self.plan.study.analysis.waive.model.as_deref();
        let mut stamps = Vec::from_iter(changes.iter().map(|(name, how)| Stamp::of_model_change(name, how, waiver)));
        let others: IndexSet<_> = self.each_attempt().flat_map(|(_, attempt)| &attempt.episode.other_models).collect();
        let others = others.into_iter().filter(|(name, _)| !changes.contains_key(name));
        stamps.extend(others.map(|(name, id)| Stamp::of_other_model(name, id)));
        let cells = |has: fn(&Episode) -> bool| {
            Some(self.scored_episodes().filter(|&done| has(done)).count()).filter(|&n| n > 0).map(|n| n as u64)
        };
        stamps.extend(cells(|done| done.masked).map(Stamp::of_masking));
        stamps.extend(cells(|done| done.changes_undone).map(|cells| {
            let message = format!("the agent's changes to tests were undone in {}", text::count(cells, "cell"));
            Stamp::new(StampCode::TestsChanged, message)
        }));
        let overruns = self.logs().filter_map(|log| log.books.overrun());
        stamps.extend(overruns.take(1).map(|message| Stamp::new(StampCode::OverBudget, message)));
        stamps
    }

    /// Version 1 has only the stamp, since its verdicts are fixed.
    pub(super) fn overrun(&self) -> Option<Finding> {
        let message =
            self.logs().find_map(|log| log.books.overrun()).filter(|_| self.log.created.rules != Rules::V1)?;
        let finding = Finding::new(FindingCode::BudgetOverrun, RUN_JOURNAL, None, message);
        Some(finding.hint("every request fitted the budget when it was sent, and the books have what was billed"))
    }
}

impl Stamp {
    /// Says that a model's id changed during the run, and with what reason that was accepted.
    pub fn of_model_change(model: &str, change: &str, waiver: Option<&str>) -> Self {
        let message = format!("the model `{model}` changed during the run: {change}");
        match waiver {
            Some(why) => Self::new(StampCode::ModelWaived, format!("{message}; waived: {}", text::shorten(why, 500))),
            None => Self::new(StampCode::ModelChanged, message),
        }
    }

    /// Says that a model answered under an id that it is not held to.
    pub fn of_other_model(model: &str, id: &str) -> Self {
        let message = format!("the model `{model}` has also answered as `{id}`; no score rests on those replies");
        Self::new(StampCode::ModelChanged, message)
    }

    /// Says that secrets were masked in so many scored cells.
    pub fn of_masking(cells: u64) -> Self {
        let cells = text::count(cells, "cell");
        Self::new(StampCode::Masked, format!("a secret was masked in what the agent wrote or read in {cells}"))
    }
}
