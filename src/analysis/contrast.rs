//! Comparisons of two levels, paired by task.

use indexmap::IndexMap;

use super::{
    Contrast, Refusal, RefusalCode,
    sql::{Cells, Selection, invalid},
    summary::{MCNEMAR, finite_mean, require_trials},
};
use crate::{
    json,
    plan::{AnalysisPlan, ContrastPlan, Family, Interval, Test},
    stats, text,
};

/// The endpoint's values for each task, at the left and at the right level. Both have the same tasks.
pub type Sides = [IndexMap<String, Vec<f64>>; 2];

pub fn sides(cells: &Cells, plan: &ContrastPlan, rehearsal: bool) -> Result<Sides, Refusal> {
    if plan.left == plan.right {
        return Err(invalid("`left` and `right` are the same level", "name two levels"));
    }
    if plan.interval == Some(Interval::Wilson) {
        return Err(invalid("Wilson's interval is for a rate, and not for a difference", "use `interval = \"t\"`"));
    }
    let by = std::slice::from_ref(&plan.factor);
    let groups =
        cells.select(&Selection { endpoint: &plan.endpoint, by, filter: plan.filter.as_deref(), rehearsal })?;
    let levels: IndexMap<_, _> = groups.into_iter().map(|(group, tasks)| (json::plain(&group[0]), tasks)).collect();
    let side = |level: &String| {
        let missing = || {
            invalid(format!("no picked cell has the {} `{level}`", plan.factor), text::suggest(level, levels.keys()))
        };
        levels.get(level).cloned().ok_or_else(missing)
    };
    let (left, right) = (side(&plan.left)?, side(&plan.right)?);
    let unpaired: Vec<_> =
        left.keys().chain(right.keys()).filter(|task| left.contains_key(*task) != right.contains_key(*task)).collect();
    if !unpaired.is_empty() {
        let message =
            format!("only one of the two levels has {}: {}", text::count(unpaired.len(), "task"), text::list(unpaired));
        return Err(Refusal::new(
            RefusalCode::UnpairedTasks,
            message,
            "pick cells by their coordinates and labels, so that tasks stay whole",
        ));
    }
    Ok([left, right])
}

pub fn family(analysis: &AnalysisPlan, name: &str) -> Result<Family, Refusal> {
    let unknown = || invalid(format!("there is no family `{name}`"), text::suggest(name, analysis.families.keys()));
    analysis.families.get(name).copied().ok_or_else(unknown)
}

/// The adjusted p-value is left to the caller, who sees the whole family.
pub fn compute(cells: &Cells, plan: &ContrastPlan, analysis: &AnalysisPlan) -> Result<Contrast, Refusal> {
    let ([left, right], test) = (sides(cells, plan, false)?, plan.test.unwrap_or(Test::PairedT));
    let differences: Vec<_> =
        left.iter().map(|(task, values)| stats::mean(values) - stats::mean(&right[task])).collect();
    let count = |sign: f64| differences.iter().filter(|&&difference| difference * sign > 0.0).count() as u64;
    let (left_only, right_only) = (count(1.0), count(-1.0));
    let p = match test {
        Test::PairedT => stats::t_test(&differences),
        Test::Mcnemar => {
            require_trials(left.iter().chain(&right), MCNEMAR).map(|()| Some(stats::mcnemar(left_only, right_only)))?
        }
    };
    let ends = stats::t_interval(&differences, analysis.alpha);
    let ContrastPlan { name, family: family_name, endpoint, filter, factor, left, right, .. } = plan.clone();
    Ok(Contrast {
        name,
        confirmatory: family(analysis, &family_name)?.confirmatory,
        family: family_name,
        endpoint,
        filter,
        factor,
        left,
        right,
        estimate: finite_mean(&differences)?,
        ci_low: ends.map(|ends| ends.0),
        ci_high: ends.map(|ends| ends.1),
        interval: Interval::T,
        n: differences.len() as u64,
        left_only,
        right_only,
        test,
        p,
        p_adjusted: None,
        significant: false,
    })
}

pub fn warning(contrast: &Contrast) -> Option<String> {
    let why = match contrast.ci_low.zip(contrast.ci_high) {
        None => "one task gives no interval",
        Some((low, high)) if low == high => {
            "every task has the same difference, so the interval has no width and understates the uncertainty"
        }
        Some(_) if contrast.n < 30 => "with fewer than 30 tasks, the t interval is only a rough guide",
        Some(_) => return None,
    };
    Some(format!("{}: {why}", contrast.name))
}
