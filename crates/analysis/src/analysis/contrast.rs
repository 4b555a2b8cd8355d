//! Comparisons of two levels, paired by task.

use super::{
    Bounds, Contrast, Correction, Job, Refusal, RefusalCode, Shift,
    corrected::{self, Subject},
    frame::{Column, Frame, Numbers},
    missing, ranges,
    refusal::invalid,
    shares,
    summary::no_range,
    units::{self, Tasks, Unit, by_task, mean, round},
};
use crate::direction;
use sealrun_core::{
    plan::{Adjust, AnalysisPlan, Better, ContrastPlan, Hypothesis, Interval, Rules, Test},
    text,
};
use sealrun_stats as stats;
use sealrun_stats::{Pairs, Tails};

/// The cells of a contrast, checked, and the methods for them.
pub struct Paired<'a> {
    /// The left and the right level. Both have the same tasks.
    sides: [Tasks; 2],
    /// The same, with the tasks that were dropped, if those are known.
    whole: Option<[Tasks; 2]>,
    factor: &'a Column,
    values: Numbers<'a>,
    unit: Unit<'a>,
    pub test: Test,
    pub interval: Interval,
}

pub fn factor<'a>(frame: &'a Frame, name: &str) -> Result<&'a Column, Refusal> {
    let factors = frame.columns.iter().filter(|column| column.is_design()).map(|column| &column.name);
    let refusal = || {
        invalid(
            format!("`{name}` is not a factor, so its levels can't be paired by task"),
            text::suggest(name, factors),
        )
    };
    frame.column(name).ok().filter(|column| column.is_design()).ok_or_else(refusal)
}

pub fn pair<'a>(frame: &'a Frame, plan: &AnalysisPlan, wanted: &ContrastPlan) -> Result<Paired<'a>, Refusal> {
    let factor = factor(frame, &wanted.factor).map_err(|refusal| refusal.at("factor"))?;
    let levels =
        [factor.find(&wanted.left).map_err(|r| r.at("left"))?, factor.find(&wanted.right).map_err(|r| r.at("right"))?];
    if levels[0] == levels[1] {
        return Err(invalid("`left` and `right` are the same level", "name two levels"));
    }
    let compared = |row: usize| levels.contains(&factor.codes[row]);
    let picked = frame.select_among(compared, wanted.filter.as_deref(), &[])?.remove(0);
    let sides = |rows: &[usize]| {
        levels.map(|level| by_task(frame, rows.iter().copied().filter(|&row| factor.codes[row] == level)))
    };
    let unpaired = |[left, right]: &[Tasks; 2]| -> Vec<&str> {
        let alone = left.iter().chain(right).filter(|(task, _)| left.contains_key(*task) != right.contains_key(*task));
        alone.map(|(_, rows)| frame.task(rows[0])).collect()
    };
    let whole = picked
        .dropped
        .map(|dropped| sides(&[&picked.rows[..], &dropped].concat()))
        .filter(|whole| unpaired(whole).is_empty());
    let sides = sides(&picked.rows);
    if let alone @ [_, ..] = &unpaired(&sides)[..] {
        let message =
            format!("only one of the two levels has {}: {}", text::count(alone.len(), "task"), text::list(alone));
        let hint = "pick cells by their factors and their tasks' labels, so that pairs stay whole";
        return Err(Refusal::new(RefusalCode::UnpairedTasks, message, hint));
    }
    let values = frame.numbers(&wanted.endpoint, picked.rows.clone())?;
    let unit = Unit::new(frame, wanted.cluster.as_ref().or(plan.cluster.as_ref()), picked.rows)?;
    let trials = |method, instead| {
        sides.iter().try_for_each(|side| unit.require_trials((side, picked.vague), values, method, instead))
    };
    let margin = margin(plan, wanted)?;
    if let Some(interval) = corrected::interval(wanted.corrected_by.as_ref(), wanted.interval)? {
        if wanted.test.is_some_and(|test| test != Test::PredictionPowered) {
            return Err(invalid("this test would ignore the correction", "leave it out").at("test"));
        }
        return Ok(Paired { sides, whole: None, factor, values, unit, test: Test::PredictionPowered, interval });
    }
    let test = match (wanted.test, margin) {
        (Some(Test::PredictionPowered), _) => {
            return Err(
                invalid("this test is for a corrected result", "add `corrected_by`, or name another").at("test")
            );
        }
        (Some(Test::Mcnemar | Test::Wilcoxon | Test::Permutation), Some(_)) => {
            return Err(
                invalid("this test takes no margin", "use `test = \"tango\"` for rates, or \"paired-t\"").at("test")
            );
        }
        (Some(Test::Mcnemar), _) => trials("McNemar's test", "`test = \"paired-t\"`").map(|()| Test::Mcnemar)?,
        (Some(Test::Tango), _) => trials("Tango's test", "`test = \"paired-t\"`").map(|()| Test::Tango)?,
        (Some(test), _) => test,
        (None, _)
            if !units::is_binary(values.0) || trials("", "").is_err() || margin.is_some_and(|margin| margin >= 1.0) =>
        {
            Test::PairedT
        }
        (None, None) => Test::Mcnemar,
        (None, Some(_)) => Test::Tango,
    };
    if test == Test::Tango && margin.is_some_and(|margin| margin >= 1.0) {
        return Err(invalid("the margin of a rate must be below 1", "write 5 points as 0.05").at("margin"));
    }
    let range = ranges::of(frame, plan, &wanted.endpoint);
    let interval = match wanted.interval {
        Some(Interval::Wilson) => {
            return Err(invalid(
                "Wilson's interval is for a rate, and not for a difference",
                "use `interval = \"tango\"`",
            )
            .at("interval"));
        }
        Some(Interval::Tango) => trials("Tango's interval", "`interval = \"t\"`").map(|()| Interval::Tango)?,
        Some(Interval::Bounded) if range.is_none() => return Err(no_range(&wanted.endpoint).at("interval")),
        Some(named) => named,
        None if test == Test::Tango => Interval::Tango,
        None if frame.rules == Rules::V1 => Interval::T,
        None => default_interval(range, units::is_binary(values.0) && trials("", "").is_ok()),
    };
    Ok(Paired { sides, whole, factor, values, unit, test, interval })
}

/// The default interval of a difference, here and in a comparison. `are_trials` says that each task has one 0 or 1 on
/// each side, and is a unit of its own.
pub fn default_interval(range: Option<[f64; 2]>, are_trials: bool) -> Interval {
    match range {
        Some(shares::UNIT) if are_trials => Interval::Tango,
        Some(_) => Interval::Bounded,
        None => Interval::T,
    }
}

fn margin(plan: &AnalysisPlan, wanted: &ContrastPlan) -> Result<Option<f64>, Refusal> {
    let name = &wanted.endpoint;
    match (wanted.hypothesis, wanted.margin) {
        (Hypothesis::Difference, None) => Ok(None),
        (Hypothesis::Difference, Some(_)) => {
            Err(invalid("a margin needs a `hypothesis`", "give \"equivalence\" or \"non-inferiority\"").at("margin"))
        }
        (Hypothesis::NonInferiority, _) if better(plan, name).is_none() => Err(invalid(
            format!("non-inferiority needs to know which way `{name}` is better"),
            format!("under [analysis.endpoints], add such as: {name} = {{ better = \"higher\" }}"),
        )),
        (_, Some(margin)) if margin > 0.0 => Ok(Some(margin)),
        _ => {
            Err(invalid("this hypothesis needs a `margin` above 0", "give the least difference that matters")
                .at("margin"))
        }
    }
}

fn better(plan: &AnalysisPlan, endpoint: &str) -> Option<Better> {
    direction::declared(plan, endpoint)?.better
}

/// Left minus right for each task. What is only the rounding of two equal means is no difference.
pub fn differences([left, right]: &[Tasks; 2], value: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    let difference = |(task, rows): (&u32, &Vec<usize>)| {
        let left = mean(rows, |row| value(0, row));
        let right = mean(&right[task], |row| value(1, row));
        if (left - right).abs() <= 1e-14 * left.abs() { 0.0 } else { left - right }
    };
    left.iter().map(difference).collect()
}

/// The adjusted p-value is left to [`adjust`], which sees the whole family.
pub fn prepare(frame: &Frame, plan: &AnalysisPlan, wanted: &ContrastPlan) -> Result<Job<Contrast>, Refusal> {
    let unknown = || {
        invalid(format!("there is no family `{}`", wanted.family), text::suggest(&wanted.family, plan.families.keys()))
    };
    let family = plan.families.get(&wanted.family).ok_or_else(|| unknown().at("family"))?;
    let Paired { sides, whole, factor, values, unit, test, interval } = pair(frame, plan, wanted)?;
    let found = differences(&sides, |_, row| values.get(row));
    let sample = unit.sample(sides[0].values().zip(&found).map(|(rows, &difference)| (rows[0], difference, 1.0)));
    let count = |sign: f64| found.iter().filter(|&&difference| difference * sign > 0.0).count() as u64;
    let pairs =
        Pairs { left_only: count(1.0), right_only: count(-1.0), tied: found.len() as u64 - count(1.0) - count(-1.0) };
    let affected = |whole: &[Tasks; 2]| {
        whole.iter().flat_map(Tasks::values).flatten().any(|&row| frame.dropped[row] || frame.gaps[row].is_some())
    };
    let bounds =
        missing::range(frame, plan, &wanted.endpoint).zip(whole.filter(affected)).and_then(|([low, high], whole)| {
            let with = |fills: [f64; 2]| {
                stats::mean(&differences(
                    &whole,
                    |side, row| if frame.gaps[row].is_some() { fills[side] } else { values.get(row) },
                ))
            };
            Bounds::new([with([low, high]), with([high, low])])
        });
    let [left_mean, right_mean] = sides
        .each_ref()
        .map(|side| stats::mean(&side.values().map(|rows| mean(rows, |row| values.get(row))).collect::<Vec<_>>()));
    let [left, right] = sides.each_ref().map(|side| factor.get(side[0][0]).clone());
    let student = units::student(&sample, interval);
    let resampled = interval == Interval::Bootstrap || test == Test::Permutation;
    let mut contrast = Contrast {
        name: wanted.name.clone(),
        family: wanted.family.clone(),
        confirmatory: family.confirmatory,
        endpoint: wanted.endpoint.clone(),
        filter: wanted.filter.clone(),
        factor: wanted.factor.clone(),
        left,
        right,
        left_mean,
        right_mean,
        estimate: units::estimate(&sample, plan, resampled, &format!("`{}`", wanted.name))?,
        ci_low: None,
        ci_high: None,
        interval,
        standard_error: student.map(|student| student.error),
        pseudomedian: None,
        n: found.len() as u64,
        cluster: unit.name(),
        units: sample.units() as u64,
        left_only: pairs.left_only,
        right_only: pairs.right_only,
        hypothesis: wanted.hypothesis,
        margin: wanted.margin,
        test,
        p: None,
        adjust: family.adjust,
        p_adjusted: None,
        significant: false,
        correction: None,
        bounds,
        strict: None,
        warnings: Vec::new(),
    };
    let subject = Subject { sides: &sides, scores: values, unit, name: &format!("a side of `{}`", wanted.name) };
    let fit = wanted.corrected_by.as_ref().map(|by| corrected::fit(frame, plan, &subject, by, interval));
    let fit = fit.transpose()?.flatten();
    if let Some(fit) = &fit {
        contrast.correction = Some(Correction { uncorrected: contrast.estimate, ..fit.correction.clone() });
        contrast.estimate = fit.estimate();
        contrast.left_mean = fit.means()[0];
        contrast.right_mean = fit.means()[1];
        contrast.standard_error = Some(fit.standard_error());
    }
    let alpha = plan.alpha;
    let draws = plan.bootstrap;
    let better = better(plan, &wanted.endpoint);
    let range = ranges::of(frame, plan, &wanted.endpoint);
    Ok(Box::new(move || {
        let at = |null: f64| match test {
            Test::Tango => Some(pairs.tango(null)),
            Test::PredictionPowered => fit.as_ref()?.test(null),
            _ => student?.test(null),
        };
        let margin = contrast.margin.unwrap_or_default();
        let not_below = || at(-margin).map(|p| p.above);
        let not_above = || at(margin).map(|p| p.below);
        let p = match (contrast.hypothesis, test) {
            (Hypothesis::Equivalence, _) => not_below().zip(not_above()).map(|(a, b)| a.max(b)),
            (Hypothesis::NonInferiority, _) if better == Some(Better::Lower) => not_above(),
            (Hypothesis::NonInferiority, _) => not_below(),
            (_, Test::Mcnemar) => Some(pairs.mcnemar()),
            (_, Test::Wilcoxon) => Some(stats::wilcoxon(&sample.means())),
            (_, Test::Permutation) => Some(sample.sign_flip(draws.samples as usize, draws.seed)),
            (_, Test::PairedT | Test::Tango | Test::PredictionPowered) => at(0.0).map(Tails::both),
        };
        let (ci_low, ci_high) = match interval {
            Interval::Tango => units::rounded(pairs.tango_interval(alpha)),
            Interval::Bounded => {
                units::rounded(range.and_then(|range| sample.bounded_difference_interval(range, alpha)))
            }
            Interval::PredictionPowered | Interval::Normal => fit.as_ref().and_then(|fit| fit.ends(alpha)),
            _ => units::ends(&sample, interval, alpha, draws),
        }
        .unzip();
        let shift = (test == Test::Wilcoxon).then(|| stats::pseudomedian(&sample.means(), alpha)).flatten();
        let pseudomedian =
            shift.map(|(estimate, ends)| Shift { estimate, ci_low: ends.unzip().0, ci_high: ends.unzip().1 });
        Contrast { p: p.map(round), ci_low, ci_high, pseudomedian, ..contrast }
    }))
}

/// A test without a p-value still counts towards its family's size.
pub fn adjust(contrasts: &mut [Contrast], plan: &AnalysisPlan) {
    for (name, family) in &plan.families {
        let members: Vec<_> = contrasts.iter_mut().filter(|contrast| contrast.family == *name).collect();
        let raw: Vec<_> = members.iter().map(|contrast| contrast.p.unwrap_or(1.0)).collect();
        for (contrast, p) in members.into_iter().zip(adjusted(family.adjust, raw)) {
            contrast.p_adjusted = contrast.p.map(|_| p);
            contrast.significant = p <= plan.alpha;
        }
    }
}

/// The adjusted p-values of one family.
pub fn adjusted(adjust: Adjust, raw: Vec<f64>) -> impl Iterator<Item = f64> {
    let adjusted = match adjust {
        Adjust::Holm => stats::holm(&raw),
        Adjust::Bonferroni => stats::bonferroni(&raw),
        Adjust::BenjaminiHochberg => stats::benjamini_hochberg(&raw),
        Adjust::None => raw,
    };
    adjusted.into_iter().map(round)
}
