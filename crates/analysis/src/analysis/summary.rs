//! Rates, means and ratios with their intervals.

use std::collections::HashSet;

use super::{
    Bounds, Correction, Job, Refusal, RefusalCode, Summary,
    corrected::{self, Subject},
    frame::Frame,
    missing, ranges,
    refusal::invalid,
    select::Group,
    shares,
    units::{self, Unit, by_task, mean, require_binary},
};
use sealrun_core::{
    plan::{AnalysisPlan, Interval, Rules, SummaryPlan},
    text,
};
use sealrun_stats as stats;

/// Each summary's name: its own, or else one from its endpoint, with a number if that is taken.
pub fn names(plans: &[SummaryPlan]) -> Vec<String> {
    let mut taken: HashSet<_> = plans.iter().filter_map(|plan| plan.name.clone()).collect();
    let name = |plan: &SummaryPlan| {
        let stem = match (&plan.per, plan.pass_at, plan.pass_all) {
            (Some(per), ..) => format!("{}-per-{per}", plan.endpoint),
            (_, Some(k), _) => format!("{}-pass-at-{k}", plan.endpoint),
            (.., Some(k)) => format!("{}-pass-all-{k}", plan.endpoint),
            _ if plan.corrected_by.is_some() => format!("{}-corrected", plan.endpoint),
            _ => plan.endpoint.clone(),
        };
        plan.name.clone().unwrap_or_else(|| text::unique(&stem, &mut taken))
    };
    plans.iter().map(name).collect()
}

/// The interval that the plan names, or else the default for these cells.
pub fn interval(
    frame: &Frame,
    plan: &AnalysisPlan,
    wanted: &SummaryPlan,
    groups: &[Group],
) -> Result<Interval, Refusal> {
    let rows = || groups.iter().flat_map(|group| group.rows.iter().copied());
    let values = frame.numbers(&wanted.endpoint, rows())?;
    let unit = Unit::new(frame, wanted.cluster.as_ref().or(plan.cluster.as_ref()), rows())?;
    let kinds = [wanted.per.is_some(), wanted.pass_at.is_some(), wanted.pass_all.is_some()]
        .into_iter()
        .filter(|&is| is)
        .count();
    if let Some(interval) = corrected::interval(wanted.corrected_by.as_ref(), wanted.interval)? {
        let refusal = || invalid("only a plain mean can be corrected", "leave out `per`, `pass_at` and `pass_all`");
        return if kinds == 0 { Ok(interval) } else { Err(refusal().at("corrected_by")) };
    }
    let trials = |group: &Group| {
        let tasks = by_task(frame, group.rows.clone());
        unit.require_trials((&tasks, group.vague), values, "Wilson's interval", "`interval = \"t\"`")
    };
    let range = range_of(frame, plan, wanted);
    let is_rate = units::is_binary(values.0) && (frame.rules == Rules::V1 || range == Some(shares::UNIT));
    match (wanted.interval, kinds) {
        (_, 2..) => Err(invalid("`per`, `pass_at` and `pass_all` don't go together", "give each a summary of its own")),
        (Some(Interval::Tango), _) => {
            Err(invalid("Tango's interval is for a difference", "use `interval = \"wilson\"`"))
        }
        (Some(Interval::Wilson), 1) => Err(invalid("Wilson's interval is for a plain rate", "use `interval = \"t\"`")),
        (Some(Interval::Wilson), _) => groups.iter().try_for_each(trials).map(|()| Interval::Wilson),
        (Some(Interval::Bounded), _) if range.is_none() => Err(no_range(&wanted.endpoint)),
        (Some(named), _) => Ok(named),
        (None, 0) if is_rate && groups.iter().try_for_each(trials).is_ok() => Ok(Interval::Wilson),
        (None, _) if frame.rules == Rules::V1 => Ok(Interval::T),
        (None, _) => Ok(if range.is_some() { Interval::Bounded } else { Interval::SkewedT }),
    }
}

/// The range of what a summary estimates. A ratio has none.
fn range_of(frame: &Frame, plan: &AnalysisPlan, wanted: &SummaryPlan) -> Option<[f64; 2]> {
    match wanted.pass_at.or(wanted.pass_all) {
        Some(_) => Some(shares::UNIT),
        None => ranges::of(frame, plan, &wanted.endpoint).filter(|_| wanted.per.is_none()),
    }
}

pub fn no_range(endpoint: &str) -> Refusal {
    invalid(
        format!("the bounded interval needs the range of `{endpoint}`, and is not for a ratio"),
        format!("under [analysis.endpoints], add such as: {endpoint} = {{ range = [0, 1] }}"),
    )
}

pub fn prepare(
    frame: &Frame,
    plan: &AnalysisPlan,
    wanted: &SummaryPlan,
    name: &str,
) -> Result<Vec<Job<Summary>>, Refusal> {
    let groups = frame.select(wanted.filter.as_deref(), &wanted.by)?;
    let interval = interval(frame, plan, wanted, &groups)?;
    groups.iter().map(|group| of_group(frame, plan, wanted, (name, interval), group)).collect()
}

fn of_group(
    frame: &Frame,
    plan: &AnalysisPlan,
    wanted: &SummaryPlan,
    (name, interval): (&str, Interval),
    group: &Group,
) -> Result<Job<Summary>, Refusal> {
    let rows = || group.rows.iter().copied();
    let tasks = by_task(frame, group.rows.clone());
    let values = frame.numbers(&wanted.endpoint, rows())?;
    let per = wanted.per.as_ref().map(|name| frame.numbers(name, rows())).transpose()?;
    let unit = Unit::new(frame, wanted.cluster.as_ref().or(plan.cluster.as_ref()), [])?;
    if let Some(k) = wanted.pass_at.or(wanted.pass_all) {
        require_binary(frame, values, &group.rows, "pass@k", "take the mean instead")?;
        if let Some(rows) = tasks.values().find(|rows| k == 0 || rows.len() < k as usize) {
            let message =
                format!("k is {k}, and the task `{}` has {}", frame.task(rows[0]), text::count(rows.len(), "cell"));
            return Err(Refusal::new(RefusalCode::TooFewCells, message, "k must be from 1 to the number of seeds"));
        }
    }
    let of_task = |rows: &[usize], value: &dyn Fn(usize) -> f64| {
        let successes = rows.iter().filter(|&&row| value(row) == 1.0).count() as u64;
        let tries = rows.len() as u64;
        match (wanted.pass_at, wanted.pass_all) {
            (Some(k), _) => stats::pass_at(successes, tries, k.into()).unwrap_or(f64::NAN),
            (_, Some(k)) => stats::pass_all(successes, tries, k.into()).unwrap_or(f64::NAN),
            _ => mean(rows, value),
        }
    };
    let weight = |rows: &[usize]| per.map_or(1.0, |per| mean(rows, |row| per.get(row)));
    let sample = unit.sample(tasks.values().map(|rows| (rows[0], of_task(rows, &|row| values.get(row)), weight(rows))));
    let range = missing::range(frame, plan, &wanted.endpoint).filter(|_| per.is_none());
    let bounds = range.zip(group.dropped.as_ref()).and_then(|(range, dropped)| {
        let all = by_task(frame, rows().chain(dropped.iter().copied()));
        let with = |fill: f64| {
            let value = |row: usize| if frame.gaps[row].is_some() { fill } else { values.get(row) };
            stats::mean(&all.values().map(|rows| of_task(rows, &value)).collect::<Vec<_>>())
        };
        let affected = !dropped.is_empty() || rows().any(|row| frame.gaps[row].is_some());
        affected.then(|| Bounds::new(range.map(with))).flatten()
    });
    let summary = Summary {
        name: name.to_owned(),
        endpoint: wanted.endpoint.clone(),
        per: wanted.per.clone(),
        pass_at: wanted.pass_at,
        pass_all: wanted.pass_all,
        filter: wanted.filter.clone(),
        group: group.levels.clone(),
        estimate: units::estimate(&sample, plan, interval == Interval::Bootstrap, &group.describe())?,
        ci_low: None,
        ci_high: None,
        interval,
        n: tasks.len() as u64,
        cells: group.rows.len() as u64,
        cluster: unit.name(),
        units: sample.units() as u64,
        correction: None,
        bounds,
        strict: None,
        warnings: Vec::new(),
        skewness: sample.skewness(),
    };
    let alpha = plan.alpha;
    if let Some(by) = &wanted.corrected_by {
        let subject = Subject { sides: &[tasks], scores: values, unit, name: &group.describe() };
        let Some(fit) = corrected::fit(frame, plan, &subject, by, interval)? else { return Ok(Box::new(|| summary)) };
        return Ok(Box::new(move || {
            let (ci_low, ci_high) = fit.ends(alpha).unzip();
            let estimate = fit.estimate();
            let correction = Some(Correction { uncorrected: summary.estimate, ..fit.correction });
            Summary { estimate, ci_low, ci_high, correction, bounds: None, ..summary }
        }));
    }
    let draws = plan.bootstrap;
    let range = range_of(frame, plan, wanted);
    Ok(Box::new(move || {
        let (ci_low, ci_high) = match interval {
            Interval::Wilson => {
                units::rounded(stats::wilson((summary.estimate * summary.n as f64).round() as u64, summary.n, alpha))
            }
            Interval::Bounded => units::rounded(range.and_then(|range| sample.bounded_interval(range, alpha))),
            _ => units::ends(&sample, interval, alpha, draws),
        }
        .unzip();
        Summary { ci_low, ci_high, ..summary }
    }))
}
