//! Trying an analysis on made-up cells before the run, and writing its defaults into the plan.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::{
    CellTable, Refusal, contrast, defaults,
    failures::Failures,
    flags,
    frame::{Frame, Role},
    prepare, ranking, reads,
    refusal::{Refusals, invalid},
    samples, shorthand, summary,
};
use sealrun_core::{
    imported::Samples,
    plan::{AnalysisPlan, Interval, Plan, Rules, Test},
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
            let more = reads::all_names(&analysis).into_iter().filter(|name| taken.insert(name.to_lowercase()));
            let assumed: Vec<_> = design.columns().cloned().chain(more).collect();
            Frame::designed(design, run.and_then(|run| run.table()).map_or(&assumed, |table| &table.columns))
        }
        None => Frame::planned(plan, &run.map_or_else(|| CellTable::new(plan), CellTable::of_run)),
    };
    frame.rules = plan.study.rules;
    if plan.study.table.is_some() && !analysis.labels.is_empty() {
        let hint = "put the labels in a column of the table, and name that as `corrected_by`";
        return Err(vec![invalid("a table has no transcripts to label", hint).at("labels")]);
    }
    let mut refusals = Refusals::default();
    samples::settle(&frame, Some(plan), &plan.judged_scores(), &mut analysis, &mut refusals);
    refusals.into_result()?;
    if analysis.statistics() == 0 {
        defaults::of_study(plan, &mut analysis);
    }
    defaults::add_position_biases(plan, &mut analysis);
    if plan.study.table.is_some() && !analysis.flags.is_empty() {
        return Err(vec![invalid("a table has no transcripts to flag", "remove this").at("flags")]);
    }
    let given = analysis.clone();
    rehearse(frame, analysis, &Failures::of_study(plan, &given), plan.study.table.is_none())
}

/// The same for logs, whose cells are known only once they are read.
pub fn settle_on_logs(logs: &Samples, mut analysis: AnalysisPlan) -> Result<AnalysisPlan, Vec<Refusal>> {
    let frame = Frame::of_samples(logs, true);
    let mut refusals = Refusals::default();
    samples::settle(&frame, None, &logs.judged_scores(), &mut analysis, &mut refusals);
    refusals.into_result()?;
    if analysis.statistics() == 0 {
        defaults::of_logs(logs, &frame, &mut analysis);
    }
    if analysis.statistics() == 0 {
        let hint = "import each benchmark by itself, or give `audit analyze --plan` a file with [[summaries]]";
        return Err(vec![invalid("no score is a number in all of the logs, so there is nothing to summarize", hint)]);
    }
    let given = analysis.clone();
    rehearse(frame, analysis, &Failures::of_samples(logs, &given), true)
}

fn rehearse(
    mut frame: Frame,
    mut analysis: AnalysisPlan,
    directions: &Failures,
    has_transcripts: bool,
) -> Result<AnalysisPlan, Vec<Refusal>> {
    let mut refusals = Refusals::default();
    if has_transcripts {
        flags::rehearse(&mut frame, &mut analysis, &mut refusals);
    }
    samples::add_columns(&mut frame, &analysis);
    let mut derived = Cow::Borrowed(&frame);
    if analysis.endpoints.values().any(|endpoint| endpoint.sql.is_some()) {
        reads::derive(derived.to_mut(), &analysis, &mut Refusals::default());
    }
    for wanted in &mut analysis.rankings {
        ranking::settle(&derived, wanted, directions.better(&wanted.endpoint));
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
            _ if wanted.corrected_by.is_some() => {}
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
