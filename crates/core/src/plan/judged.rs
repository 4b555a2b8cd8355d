//! What a plan's scores are: whose they are, and which are a model's opinion.

use indexmap::IndexSet;

use super::{Against, Join, Judge, Plan, ScorerKind, ScorerSpec, Setup, distinct};

impl Plan {
    /// The scores that are results of their own: all but those of a panel's judges.
    pub fn main_scores(&self) -> Vec<&str> {
        let scorers = || self.setups.iter().flat_map(|setup| &setup.scorers);
        let panels =
            scorers().filter_map(|it| if let ScorerKind::Panel(panel) = &it.kind { Some(panel) } else { None });
        let members: IndexSet<_> = panels.flat_map(|panel| &panel.judges).collect();
        let main = scorers().filter(|scorer| !members.contains(&scorer.name));
        distinct(main.flat_map(ScorerSpec::columns).map(String::as_str))
    }

    /// Those of them that are a model's opinion.
    pub fn judged_scores(&self) -> Vec<&str> {
        let is_opinion = |scorer: &ScorerSpec| match &scorer.kind {
            ScorerKind::Panel(panel) => panel.join != Join::PositionBias,
            kind => kind.is_judged(),
        };
        self.main_scores().into_iter().filter(|name| self.scorer_of(name).is_some_and(is_opinion)).collect()
    }

    /// The scorer that gives this column. As in SQL, letter case doesn't matter.
    pub fn scorer_of(&self, column: &str) -> Option<&ScorerSpec> {
        let mut scorers = self.setups.iter().flat_map(|setup| &setup.scorers);
        scorers.find(|scorer| scorer.columns().iter().any(|name| name.eq_ignore_ascii_case(column)))
    }

    /// The judge that gives this column; for a panel, the first of its judges, which are all asked the same.
    pub fn judge_of(&self, column: &str) -> Option<&Judge> {
        match &self.scorer_of(column)?.kind {
            ScorerKind::Judge(judge) => Some(judge),
            ScorerKind::Panel(panel) => {
                let mut scorers = self.setups.iter().flat_map(|setup| &setup.scorers);
                let first = scorers.find(|scorer| panel.judges.first() == Some(&scorer.name))?;
                if let ScorerKind::Judge(judge) = &first.kind { Some(judge) } else { None }
            }
            _ => None,
        }
    }

    /// The set-up that `own` is held against. Where each arm has a model of its own, the other of the two may differ too.
    pub fn reference_for(&self, against: &Against, own: &Setup) -> Option<&Setup> {
        let is_reference = |setup: &&Setup| match against {
            Against::Arm(name) => setup.arm == *name,
            Against::Model(name) => setup.model.name == *name,
        };
        let is_twin = |setup: &&Setup| match against {
            Against::Arm(_) => setup.model.name == own.model.name,
            Against::Model(_) => setup.arm == own.arm,
        };
        let setups = self.setups.iter().map(|setup| &**setup).filter(is_reference);
        let fitting: Vec<_> =
            setups.filter(|setup| setup.point.iter().all(|(axis, value)| own.point.get(axis) == Some(value))).collect();
        fitting.iter().copied().find(is_twin).or(fitting.first().copied().filter(|_| fitting.len() == 1))
    }
}
