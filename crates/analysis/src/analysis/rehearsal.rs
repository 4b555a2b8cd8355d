//! Trying an analysis on made-up cells before the run, and writing its defaults into the plan.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::{
    CellTable, Refusal, contrast, flags,
    frame::{Frame, Role},
    prepare, reads,
    refusal::{Refusals, invalid},
    sample_table::SampleTable,
    shorthand, summary,
};
use sealrun_core::{
    imported::Samples,
    plan::{AnalysisPlan, Compare, ContrastPlan, CurvePlan, Interval, Plan, Rules, SummaryPlan, Test},
    verify::VerifiedRun,
};

const DEFAULT_FAMILY: &str = "default";

/// `analysis` with its shorthands and defaults written out, or all that could never run on the
/// cells of `plan`. A `run` of that plan may know of more columns.
pub fn settle(
    plan: &Plan,
    mut analysis: AnalysisPlan,
    run: Option<&VerifiedRun>,
) -> Result<AnalysisPlan, Vec<Refusal>> {
    if let Some(samples) = run.and_then(|run| run.samples()) {
        return settle_on_logs(samples, analysis);
    }
    let mut frame = match &plan.study.table {
        Some(_) if analysis.statistics() == 0 => {
            let hint = "add [[analysis.summaries]] with an `endpoint`, which is a column of the table";
            return Err(vec![invalid("it asks for no result", hint)]);
        }
        Some(design) => {
            // Until there is a table, any other name that the plan reads may be a column of it.
            let derived = analysis
                .endpoints
                .iter()
                .filter(|(_, endpoint)| endpoint.sql.is_some())
                .map(|(name, _)| name.to_lowercase());
            let mut taken: IndexSet<_> =
                design.columns().map(|name| name.to_lowercase()).chain(derived).chain(["task".into()]).collect();
            let more = reads::names(&analysis).into_iter().filter(|name| taken.insert(name.to_lowercase()));
            let assumed: Vec<_> = design.columns().cloned().chain(more).collect();
            Frame::designed(design, run.and_then(|run| run.table()).map_or(&assumed, |table| &table.columns))
        }
        None => Frame::planned(plan, &run.map_or_else(|| CellTable::new(plan), CellTable::of_run)),
    };
    if analysis.statistics() == 0 {
        add_defaults(plan, &mut analysis);
    }
    frame.rules = plan.study.rules;
    if plan.study.table.is_some() && !analysis.flags.is_empty() {
        return Err(vec![invalid("a table has no transcripts to flag", "remove this").at("flags")]);
    }
    rehearse(frame, analysis, plan.study.table.is_none())
}

/// The same for logs, whose cells are known only once they are read. By default, each score that they all have is summarized.
pub fn settle_on_logs(samples: &Samples, mut analysis: AnalysisPlan) -> Result<AnalysisPlan, Vec<Refusal>> {
    if analysis.statistics() == 0 {
        let table = SampleTable::new(samples);
        let evals: IndexSet<_> = samples.logs.iter().map(|log| &log.eval).collect();
        let by =
            Vec::from_iter(["eval", "model", "arm"].into_iter().skip(usize::from(evals.len() < 2)).map(String::from));
        let scored = || samples.rows.iter().filter(|row| row.is_scored());
        let logs: IndexSet<_> = scored().map(|row| row.log).collect();
        // The mean of a label or of a text's length is no result.
        let pooled = samples.logs.iter().flat_map(|log| &log.pooled);
        let parts: IndexSet<_> = pooled.flat_map(|it| &it.parts).filter(|it| !it.ends_with("log_likelihood")).collect();
        let scores = table.columns[table.first_score()..].iter().enumerate();
        for (n, name) in scores.filter(|(n, _)| !parts.contains(&samples.scores[*n])) {
            let having: IndexSet<_> = scored().filter(|row| row.logged(n).is_number()).map(|row| row.log).collect();
            let summary = || SummaryPlan { endpoint: name.clone(), by: by.clone(), ..SummaryPlan::default() };
            analysis.summaries.extend((having == logs).then(summary));
        }
    }
    if analysis.statistics() == 0 {
        let hint = "import each benchmark by itself, or give `audit analyze --plan` a file with [[summaries]]";
        return Err(vec![invalid("no score is a number in all of the logs, so there is nothing to summarize", hint)]);
    }
    rehearse(Frame::of_samples(samples, true), analysis, true)
}

fn rehearse(mut frame: Frame, mut analysis: AnalysisPlan, has_transcripts: bool) -> Result<AnalysisPlan, Vec<Refusal>> {
    let mut refusals = Refusals::default();
    if has_transcripts {
        flags::rehearse(&mut frame, &mut analysis, &mut refusals);
    }
    let mut derived = Cow::Borrowed(&frame);
    if analysis.endpoints.values().any(|endpoint| endpoint.sql.is_some()) {
        reads::derive(derived.to_mut(), &analysis, &mut Refusals::default());
    }
    let expanded = refusals
        .each("contrasts", &analysis.contrasts, |n, given| shorthand::expand(&derived, given).map(|plain| (n, plain)));
    let origins: Vec<_> = expanded.iter().flat_map(|(n, plain)| std::iter::repeat_n(*n, plain.len())).collect();
    analysis.contrasts = expanded.into_iter().flat_map(|(_, plain)| plain).collect();
    for contrast in analysis.contrasts.iter_mut().filter(|contrast| contrast.family.is_empty()) {
        contrast.family = DEFAULT_FAMILY.into();
        analysis.families.entry(DEFAULT_FAMILY.into()).or_default();
    }
    let mut found = Refusals::default();
    prepare(&mut frame, &analysis, None, &mut found);
    for mut refusal in found.into_list() {
        // The author knows a contrast by its place before the shorthands were written out.
        if let [list, index, ..] = &mut refusal.key[..]
            && list == "contrasts"
        {
            *index = origins[index.parse::<usize>().unwrap_or_default()].to_string();
        }
        refusals.push(refusal);
    }
    refusals.into_result()?;
    fix_methods(&frame, &mut analysis);
    Ok(analysis)
}

/// Tries the settled analysis of a table's plan on the columns that the table really has.
pub fn check_columns(plan: &Plan, columns: &[String]) -> Result<(), Vec<Refusal>> {
    let mut refusals = Refusals::default();
    if let Some(design) = &plan.study.table {
        prepare(&mut Frame::designed(design, columns), &plan.study.analysis, None, &mut refusals);
    }
    refusals.into_result()
}

/// Writes each default method into the plan, unless it turns on whether a column that is not known yet is binary.
fn fix_methods(frame: &Frame, analysis: &mut AnalysisPlan) {
    let plan = analysis.clone();
    let role = |name: &str| frame.column(name).map(|column| (column.role, column.unknown));
    // Whether such a column has a range turns on its values.
    let may_have_range = |name: &str| {
        let is_open = matches!(role(name), Ok((Role::Score { binary: false } | Role::Label, true)));
        frame.rules != Rules::V1 && is_open
    };
    for wanted in &mut analysis.summaries {
        let groups = frame.select(wanted.filter.as_deref(), &wanted.by);
        match (groups.and_then(|groups| summary::interval(frame, &plan, wanted, &groups)), role(&wanted.endpoint)) {
            _ if wanted.interval.is_some() => {}
            _ if may_have_range(&wanted.endpoint) => {}
            (Ok(Interval::Wilson), Ok((Role::Measure, _))) if frame.rules == Rules::V1 => {
                wanted.interval = Some(Interval::T)
            }
            (Ok(Interval::Wilson), Ok((Role::Score { binary: false } | Role::Label, true))) => {}
            (found, _) => wanted.interval = found.ok(),
        }
    }
    for wanted in &mut analysis.contrasts {
        match role(&wanted.endpoint) {
            Ok((Role::Measure, _)) => wanted.test = wanted.test.or(Some(Test::PairedT)),
            Ok((Role::Score { binary: false } | Role::Label, true)) if wanted.test.is_none() => continue,
            _ => {}
        }
        if let Ok(paired) = contrast::pair(frame, &plan, wanted) {
            wanted.test = Some(paired.test);
            wanted.interval = wanted.interval.or((!may_have_range(&wanted.endpoint)).then_some(paired.interval));
        }
    }
}

/// Each score and series by model, arm and the axes that all cells have, and each arm against the baseline on each model.
fn add_defaults(plan: &Plan, analysis: &mut AnalysisPlan) {
    let axes =
        plan.setups[0].point.keys().filter(|axis| plan.setups.iter().all(|setup| setup.point.contains_key(*axis)));
    let by: Vec<_> = ["model".into(), "arm".into()].into_iter().chain(axes.cloned()).collect();
    // An arm with a model of its own is compared with the baseline's only one.
    let agents: IndexSet<_> =
        plan.setups.iter().filter(|setup| setup.arm == plan.study.baseline).map(|setup| &setup.model.name).collect();
    for score in plan.score_names() {
        analysis.summaries.push(SummaryPlan { endpoint: score.into(), by: by.clone(), ..SummaryPlan::default() });
        analysis.contrasts.extend((plan.study.arms.len() > 1).then(|| ContrastPlan {
            endpoint: score.into(),
            by: (agents.len() > 1).then(|| "model".into()).into_iter().collect(),
            compare: Some(Compare::Baseline),
            ..ContrastPlan::default()
        }));
    }
    analysis.curves.extend(plan.setups[0].program.as_ref().map(|_| CurvePlan { by, ..CurvePlan::default() }));
}
