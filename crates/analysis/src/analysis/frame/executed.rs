//! The frame of a run's own cells, and of the cells that a plan will have.

use super::{Column, Frame, Gap, Role};
use crate::analysis::{CellTable, shares, table::NO_ANSWER};
use sealrun_core::{
    plan::{Plan, Vary},
    verify::VerifiedRun,
};

impl Frame {
    pub(super) fn of_cells(run: &VerifiedRun) -> Self {
        let table = CellTable::of_run(run);
        let mut frame = Self::laid_out(run.plan(), &table);
        for result in run.cells() {
            let gap = result.ending().map_or(Gap::Absent, |_| Gap::Failed);
            frame.push_planned(table.row(result), Some(gap).filter(|_| !result.is_scored()));
        }
        frame
    }

    /// The planned cells, with all that only the run can tell unknown.
    pub fn planned(plan: &Plan, table: &CellTable) -> Self {
        let mut frame = Self { made_up: true, ..Self::laid_out(plan, table) };
        plan.cells.iter().for_each(|cell| frame.push_planned(table.design(cell), None));
        // Without a price there will be no cost, and so that much is known.
        let unpriced = plan.setups.iter().all(|setup| setup.model.price.is_none());
        let measured = &mut frame.columns[table.design_columns().len()..];
        measured.iter_mut().for_each(|column| column.unknown = !(unpriced && column.name == "cost"));
        frame
    }

    fn laid_out(plan: &Plan, table: &CellTable) -> Self {
        let study = &plan.study;
        let scorers = || plan.setups.iter().flat_map(|setup| &setup.scorers);
        let role = |name: &String| match name.as_str() {
            "cell" | "task" => Role::Name,
            "model" | "arm" | "seed" => Role::Factor,
            "status" => Role::Label,
            _ if table.reward_columns().contains(name) => Role::Score { binary: false },
            _ if plan.setups.iter().any(|setup| setup.point.contains_key(name)) => Role::Factor,
            _ if study.parameters.contains(name) => Role::Parameter,
            _ if study.labels.contains(name) => Role::Label,
            "serving_host" if scorers().all(|scorer| !scorer.columns().contains(name)) => Role::Label,
            _ => match scorers().find(|scorer| scorer.columns().contains(name)) {
                Some(scorer) => Role::Score { binary: scorer.kind.is_binary() },
                None => Role::Measure,
            },
        };
        let column = |name: &String| {
            let scorer = scorers().find(|scorer| scorer.columns().contains(name));
            let range = scorer.map_or((name == NO_ANSWER).then_some(shares::UNIT), |scorer| scorer.kind.range());
            Column { range, ..Column::new(name, role(name)) }
        };
        Self {
            columns: table.columns().iter().map(column).collect(),
            rules: study.rules,
            model_follows_arm: study.vary.contains(&Vary::Model),
            baseline: Some(study.baseline.clone()),
            has_series: plan.setups.iter().any(|setup| setup.program.is_some()),
            ..Self::default()
        }
    }
}
