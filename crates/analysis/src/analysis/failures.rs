//! What a flagged cell scores when it is counted as a failure.

use std::collections::HashMap;

use super::{
    frame::{Column, Frame, Role, as_number},
    samples, shares,
};
use crate::{direction, scan::Scan};
use sealrun_core::{
    imported::Samples,
    json,
    plan::{AnalysisPlan, Better, Plan},
    verify::VerifiedRun,
};

/// What is known of the worst value of each score.
pub struct Failures<'a> {
    plan: &'a AnalysisPlan,
    /// The directions that scorers or logs tell.
    recorded: HashMap<String, Better>,
}

impl<'a> Failures<'a> {
    pub fn of_run(run: &VerifiedRun, plan: &'a AnalysisPlan) -> Self {
        match run.samples() {
            Some(samples) => Self::of_samples(samples, plan),
            None => Self::of_study(run.plan(), plan),
        }
    }

    pub fn of_study(study: &Plan, plan: &'a AnalysisPlan) -> Self {
        Self { plan, recorded: direction::of_scorers(study) }
    }

    pub fn of_samples(samples: &Samples, plan: &'a AnalysisPlan) -> Self {
        let graded = samples.graded.iter().map(|name| (name.clone(), Better::Higher));
        let logged = samples.logs.iter().flat_map(|log| &log.better);
        let logged = logged.filter_map(|(name, better)| Some((name.clone(), (*better)?)));
        Self { plan, recorded: graded.chain(logged).collect() }
    }

    /// `frame` with each flagged cell's scores at their worst, and the names of the scores for which that isn't known.
    pub fn put_into(&self, frame: &Frame, scan: &Scan) -> (Frame, Vec<String>) {
        let mut strict = frame.clone();
        let mut without_worst = Vec::new();
        for column in
            strict.columns.iter_mut().filter(|column| matches!(column.role, Role::Score { .. } | Role::Rating))
        {
            let worst = self.worst(column);
            let is_changed = |&row: &usize| {
                scan.cells[row].is_flagged && as_number(column.get(row)).is_some_and(|it| Some(it) != worst)
            };
            let rows: Vec<_> = (0..frame.len()).filter(is_changed).collect();
            match worst {
                Some(worst) => rows.into_iter().for_each(|row| column.codes[row] = column.code(json::number(worst))),
                None => without_worst.extend((!rows.is_empty()).then(|| column.name.clone())),
            }
        }
        (strict, without_worst)
    }

    /// It is known for a score that has a direction, and that has a range or is a share.
    fn worst(&self, column: &Column) -> Option<f64> {
        let declared = direction::declared(self.plan, &column.name);
        let values = || column.levels.iter().filter_map(as_number);
        let is_share = !shares::is_amount(&column.name) && values().all(|value| (0.0..=1.0).contains(&value));
        let [low, high] = declared.and_then(|it| it.range).or(column.range).or(is_share.then_some(shares::UNIT))?;
        Some(if self.better(&column.name)? == Better::Higher { low } else { high })
    }

    /// Which way a column is good, by the plan, by its scorer or by its name. Labels go with the score that they check.
    pub fn better(&self, name: &str) -> Option<Better> {
        let declared = |name| direction::declared(self.plan, name)?.better;
        let score = samples::of_column(self.plan, name).and_then(|it| it.score.as_deref()).unwrap_or(name);
        let recorded = || self.recorded.get(score).copied().or_else(|| direction::by_name(score));
        declared(name).or_else(|| declared(score)).or_else(recorded)
    }
}
