//! The worst and the best case of the planned analysis, for a run with missing cells.
//!
//! Each summary and contrast is carried out twice, as it was planned: with the missing cells at the values that make it
//! lowest, and at those that make it highest. No cell is left out, so the author has nothing to choose, not even where to
//! stop an open run. That is why the results keep the plan's standing.

mod extremes;

use std::str::FromStr;

use indexmap::IndexSet;

use super::flags;
use super::{
    Analysis, Bounds, Contrast, Refusal, RefusalCode, Summary, checks, contrast, evidence,
    frame::Frame,
    planned, reads,
    refusal::{Refusals, invalid},
    samples, summary, work,
};
use crate::direction;
use extremes::{Extremes, Obstacle};
use sealrun_core::{
    plan::{AnalysisPlan, Hypothesis, Missing},
    text,
    verify::{Stamp, StampCode, VerifiedRun},
};

/// What the two results of each summary and contrast are called.
const CASES: [&str; 2] = ["lowest", "highest"];

/// The least and the greatest value that a column can have, where the plan doesn't say.
#[derive(Debug, Clone, PartialEq)]
pub struct StatedRange {
    name: String,
    ends: [f64; 2],
}

/// Reads `NAME=LOW,HIGH`.
impl FromStr for StatedRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        let read = || {
            let (name, ends) = text.rsplit_once('=')?;
            let (low, high) = ends.split_once(',')?;
            Some(Self { name: name.to_owned(), ends: [number(low)?, number(high)?] })
        };
        read().ok_or("give a column with its least and its greatest possible value, such as quality=0,10")
    }
}

/// Gives each summary and contrast of the run's plan at its lowest and at its highest, whatever the missing cells would
/// have been. A warning names each result that has no bounds. Without a missing cell, this is [`analyze`](super::analyze).
pub fn analyze_bounds(run: &VerifiedRun, ranges: &[StatedRange]) -> Result<Analysis, Vec<Refusal>> {
    let (mut analysis, obstacles) = bound(run, ranges)?;
    if !has_results(&analysis) {
        let refusal = |(name, obstacle): &(String, Obstacle)| {
            Refusal::new(RefusalCode::MissingCells, obstacle.cause(name), obstacle.remedy())
        };
        return Err(obstacles.iter().map(refusal).collect());
    }
    let warning = |(name, obstacle): &(String, Obstacle)| format!("{}; {}", obstacle.cause(name), obstacle.remedy());
    analysis.warnings.splice(..0, obstacles.iter().map(warning));
    Ok(analysis)
}

/// The columns whose ranges [`analyze_bounds`] must be told before it gives any result, or `None` if it gives none anyway.
pub fn ranges_needed(run: &VerifiedRun) -> Option<IndexSet<String>> {
    let (analysis, obstacles) = bound(run, &[]).ok()?;
    let unbounded = obstacles.into_iter().filter_map(|(_, obstacle)| match obstacle {
        Obstacle::NoRange(column) => Some(column),
        _ => None,
    });
    if has_results(&analysis) {
        Some(IndexSet::new())
    } else {
        Some(unbounded.collect()).filter(|all: &IndexSet<_>| !all.is_empty())
    }
}

fn has_results(analysis: &Analysis) -> bool {
    !analysis.is_bounded() || !analysis.summaries.is_empty() || !analysis.contrasts.is_empty()
}

/// Each result that has no bounds, by its name.
type Obstacles = Vec<(String, Obstacle)>;

fn bound(run: &VerifiedRun, ranges: &[StatedRange]) -> Result<(Analysis, Obstacles), Vec<Refusal>> {
    let registered = planned(run)?;
    let mut refusals = Refusals::default();
    let plan = with_ranges(&registered, ranges).map_err(|refusal| vec![refusal])?;
    let mut stamps = evidence::drift(run, &plan, &mut refusals);
    evidence::unlisted(run, &plan, &mut refusals);
    let Some(mut frame) = Frame::of_run(run, &mut refusals) else { return Err(refusals.into_list()) };
    let flagged = flags::attach(run, &plan, &mut frame, &mut refusals);
    reads::settings(&plan, &mut refusals);
    samples::add_columns(&mut frame, &plan);
    reads::derive(&mut frame, &plan, &mut refusals);
    reads::mark_missing(&mut frame, &plan, &mut refusals);
    let held = refusals.each("checks", &plan.checks, |_, wanted| checks::run(&frame, wanted));
    refusals.into_result()?;
    let missing = frame.gaps.iter().flatten().count();
    if missing == 0 {
        return Ok((super::analyze(run)?, Vec::new()));
    }

    let mut obstacles = Obstacles::new();
    let mut extremes = Extremes::new(frame.clone(), &plan, run.plan());
    let summaries = summaries(&mut extremes, &plan, &mut obstacles)?;
    let contrasts = contrasts(&mut extremes, &plan, &mut obstacles)?;
    obstacles.extend(others(&plan).map(|name| (name, Obstacle::Kind)));

    stamps.push(stamp(missing, frame.len(), ranges));
    stamps.extend_from_slice(run.stamps());
    let mut analysis =
        Analysis { checks: held, summaries, contrasts, ..Analysis::empty(run, registered, frame, stamps) };
    analysis.source.is_bounded = true;
    analysis.add_warnings(run);
    analysis.warnings.splice(..0, flagged.and_then(|flagged| flagged.warning));
    Ok((analysis, obstacles))
}

/// The plan with the stated ranges, so that a value outside one is refused, and without a rule for missing cells.
fn with_ranges(plan: &AnalysisPlan, ranges: &[StatedRange]) -> Result<AnalysisPlan, Refusal> {
    let mut plan = AnalysisPlan { missing: Missing::Refuse, ..plan.clone() };
    for StatedRange { name, ends } in ranges {
        if direction::declared(&plan, name).is_some_and(|endpoint| endpoint.range.is_some()) {
            return Err(invalid(format!("`{name}` has a range already"), "leave that --range out"));
        }
        let known = plan.endpoints.keys().find(|known| known.eq_ignore_ascii_case(name)).unwrap_or(name).clone();
        plan.endpoints.entry(known).or_default().range = Some(*ends);
    }
    Ok(plan)
}

/// Each group twice, told apart by the level `case`.
fn summaries(
    extremes: &mut Extremes,
    plan: &AnalysisPlan,
    obstacles: &mut Obstacles,
) -> Result<Vec<Summary>, Vec<Refusal>> {
    let names = summary::names(&plan.summaries);
    let mut refusals = Refusals::default();
    let entries = refusals.each("summaries", &plan.summaries, |n, wanted| {
        let corners = extremes.of_summary(wanted, &names[n])?;
        Ok(corners.map_err(|obstacle| obstacles.push((names[n].clone(), obstacle))).unwrap_or_default())
    });
    refusals.into_result()?;
    let mut results = Vec::new();
    for corners in entries {
        let corners: Vec<_> = corners.into_iter().map(work).collect();
        for group in 0..corners.first().map_or(0, Vec::len) {
            let mut cases: Vec<_> = corners.iter().map(|corner| &corner[group]).collect();
            cases.sort_by(|a, b| a.estimate.total_cmp(&b.estimate));
            let cases = [cases[0], cases[cases.len() - 1]];
            let bounds = Bounds::new(cases.map(|case| case.estimate));
            for (case, word) in cases.into_iter().zip(CASES) {
                let mut result = Summary { bounds, ..case.clone() };
                let heading = text::unique("case", &mut result.group.keys().cloned().collect());
                result.group.insert(heading, word.into());
                results.push(result);
            }
        }
    }
    Ok(results)
}

/// Each contrast twice, told apart by the end of its name. Both have the adjusted p-value of the less favourable case.
fn contrasts(
    extremes: &mut Extremes,
    plan: &AnalysisPlan,
    obstacles: &mut Obstacles,
) -> Result<Vec<Contrast>, Vec<Refusal>> {
    let mut refusals = Refusals::default();
    let entries = refusals.each("contrasts", &plan.contrasts, |_, wanted| {
        let cases = extremes.of_contrast(wanted)?;
        Ok(cases.map_err(|obstacle| obstacles.push((wanted.name.clone(), obstacle))).unwrap_or_default())
    });
    refusals.into_result()?;
    let mut entries: Vec<_> = entries.into_iter().map(work).collect();
    for (name, family) in &plan.families {
        let members = entries.iter_mut().zip(&plan.contrasts).filter(|(_, wanted)| wanted.family == *name);
        let members: Vec<_> = members.map(|(cases, _)| cases).collect();
        let raw: Vec<_> = members.iter().map(|cases| least_favourable_p(cases)).collect();
        for (cases, p) in members.into_iter().zip(contrast::adjusted(family.adjust, raw)) {
            let bounds =
                cases.first().zip(cases.last()).and_then(|(low, high)| Bounds::new([low.estimate, high.estimate]));
            for (case, word) in cases.iter_mut().zip(CASES) {
                case.name = format!("{}/{word}", case.name);
                case.bounds = bounds;
                case.p_adjusted = Some(p);
                case.significant = p <= plan.alpha;
            }
        }
    }
    Ok(entries.concat())
}

/// It is 1 for a contrast without bounds, which still counts in its family, and for a difference that may have either sign.
fn least_favourable_p(cases: &[Contrast]) -> f64 {
    match cases {
        [low, high] if low.hypothesis != Hypothesis::Difference || low.estimate * high.estimate > 0.0 => {
            low.p.unwrap_or(1.0).max(high.p.unwrap_or(1.0))
        }
        _ => 1.0,
    }
}

/// The plan's lists of results that are neither summaries nor contrasts.
fn others(plan: &AnalysisPlan) -> impl Iterator<Item = String> {
    let lists = [
        ("rankings", plan.rankings.len()),
        ("counts", plan.counts.len()),
        ("gates", plan.gates.len()),
        ("regressions", plan.regressions.len()),
        ("curves", plan.curves.len()),
    ];
    lists.into_iter().filter(|(_, entries)| *entries > 0).map(|(list, _)| format!("analysis.{list}"))
}

fn stamp(missing: usize, cells: usize, ranges: &[StatedRange]) -> Stamp {
    let mut message =
        format!("missing: {missing} of {cells} cells; each result is given at its lowest and at its highest");
    for StatedRange { name, ends: [low, high] } in ranges {
        message += &format!("; the range of `{name}`, {low} to {high}, was stated after the run");
    }
    Stamp::new(StampCode::MissingCells, message)
}
