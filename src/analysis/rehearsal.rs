//! Trying an analysis on the planned cells before the run, and writing its defaults into the plan.

use std::collections::HashSet;

use super::{
    CellTable, Refusal, check_alpha, contrast,
    sql::{Cells, invalid},
    summary::{self, MCNEMAR, WILSON, require_trials},
};
use crate::plan::{AnalysisPlan, ContrastPlan, Interval, Plan, SummaryPlan, Test};

const DEFAULT_FAMILY: &str = "default";

/// The plan's analysis with every default filled in, or the dotted key under `analysis` of the
/// part that could never run.
pub fn settle(plan: &Plan) -> Result<AnalysisPlan, (String, Refusal)> {
    let mut analysis = plan.study.analysis.clone();
    check_alpha(&analysis).map_err(|refusal| ("alpha".to_owned(), refusal))?;
    if analysis.summaries.is_empty() && analysis.contrasts.is_empty() {
        add_defaults(plan, &mut analysis);
    }
    let table = CellTable::new(plan);
    let cells = Cells::load(table.columns(), plan.cells.iter().map(|cell| table.design(cell)))
        .map_err(|refusal| (String::new(), refusal))?;
    let scorers = plan.setups.iter().flat_map(|setup| &setup.scorers);
    let binary: HashSet<_> =
        scorers.filter(|scorer| scorer.kind.is_binary()).flat_map(|scorer| scorer.columns()).collect();
    for (n, wanted) in analysis.summaries.iter_mut().enumerate() {
        settle_summary(&cells, wanted, binary.contains(&wanted.endpoint))
            .map_err(|refusal| (format!("summaries.{n}"), refusal))?;
    }
    let mut names = HashSet::new();
    for n in 0..analysis.contrasts.len() {
        let is_binary = binary.contains(&analysis.contrasts[n].endpoint);
        settle_contrast(&cells, &mut analysis, n, is_binary, &mut names)
            .map_err(|refusal| (format!("contrasts.{n}"), refusal))?;
    }
    Ok(analysis)
}

fn settle_summary(cells: &Cells, wanted: &mut SummaryPlan, binary: bool) -> Result<(), Refusal> {
    let trials = require_trials(cells.select(&summary::selection(wanted, true))?.values().flatten(), WILSON);
    let default = if binary && trials.is_ok() { Interval::Wilson } else { Interval::T };
    if *wanted.interval.get_or_insert(default) == Interval::Wilson { trials } else { Ok(()) }
}

fn settle_contrast(
    cells: &Cells,
    analysis: &mut AnalysisPlan,
    n: usize,
    binary: bool,
    names: &mut HashSet<String>,
) -> Result<(), Refusal> {
    let wanted = &mut analysis.contrasts[n];
    if wanted.name.is_empty() {
        wanted.name = format!("{}/{}-{}", wanted.endpoint, wanted.left, wanted.right);
    }
    if !names.insert(wanted.name.clone()) {
        return Err(invalid(format!("two contrasts are named `{}`", wanted.name), "give each its own `name`"));
    }
    if wanted.family.is_empty() {
        wanted.family = DEFAULT_FAMILY.into();
        analysis.families.entry(DEFAULT_FAMILY.into()).or_default();
    }
    let trials = require_trials(contrast::sides(cells, wanted, true)?.iter().flatten(), MCNEMAR);
    let default = if binary && trials.is_ok() { Test::Mcnemar } else { Test::PairedT };
    wanted.interval = Some(Interval::T);
    if *wanted.test.get_or_insert(default) == Test::Mcnemar {
        trials?;
    }
    contrast::family(analysis, &analysis.contrasts[n].family).map(drop)
}

/// Each score by model, arm and the axes that all cells have, and each arm against the baseline on each model.
fn add_defaults(plan: &Plan, analysis: &mut AnalysisPlan) {
    let study = &plan.study;
    // An arm with a model of its own is compared with the baseline's only one.
    let agents: indexmap::IndexSet<_> =
        plan.setups.iter().filter(|setup| setup.arm == study.baseline).map(|setup| &setup.model.name).collect();
    for score in plan.score_names() {
        let axes =
            plan.setups[0].point.keys().filter(|axis| plan.setups.iter().all(|setup| setup.point.contains_key(*axis)));
        let by = ["model".into(), "arm".into()].into_iter().chain(axes.cloned()).collect();
        analysis.summaries.push(SummaryPlan { endpoint: score.into(), by, filter: None, interval: None });
        for model in &agents {
            let model = Some(model).filter(|_| agents.len() > 1);
            analysis.contrasts.extend(study.arms.iter().filter(|arm| **arm != study.baseline).map(|arm| {
                ContrastPlan {
                    name: model.map(|model| format!("{score}/{model}/{arm}-{}", study.baseline)).unwrap_or_default(),
                    family: String::new(),
                    endpoint: score.into(),
                    filter: model.map(|model| format!("model = '{}'", model.replace('\'', "''"))),
                    factor: "arm".into(),
                    left: arm.clone(),
                    right: study.baseline.clone(),
                    test: None,
                    interval: None,
                }
            }));
        }
    }
}
