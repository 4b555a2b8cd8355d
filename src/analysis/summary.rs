//! Rates and means with their intervals.

use super::{
    Refusal, RefusalCode, Summary,
    sql::{Cells, Selection},
};
use crate::{
    plan::{Interval, SummaryPlan},
    stats,
};

pub fn selection(plan: &SummaryPlan, rehearsal: bool) -> Selection<'_> {
    Selection { endpoint: &plan.endpoint, by: &plan.by, filter: plan.filter.as_deref(), rehearsal }
}

pub fn compute(cells: &Cells, plan: &SummaryPlan, alpha: f64) -> Result<Vec<Summary>, Refusal> {
    let interval = plan.interval.unwrap_or(Interval::T);
    let summaries = cells.select(&selection(plan, false))?.into_iter().map(|(group, tasks)| {
        let means: Vec<_> = tasks.values().map(|values| stats::mean(values)).collect();
        let ends = match interval {
            Interval::T => stats::t_interval(&means, alpha),
            Interval::Wilson => {
                require_trials(&tasks, WILSON)?;
                stats::wilson(means.iter().sum::<f64>() as u64, means.len() as u64, alpha)
            }
        };
        Ok(Summary {
            endpoint: plan.endpoint.clone(),
            filter: plan.filter.clone(),
            group: plan.by.iter().cloned().zip(group).collect(),
            estimate: finite_mean(&means)?,
            ci_low: ends.map(|ends| ends.0),
            ci_high: ends.map(|ends| ends.1),
            interval,
            n: means.len() as u64,
            cells: tasks.values().map(|values| values.len() as u64).sum(),
        })
    });
    summaries.collect()
}

/// A method that takes one binary trial from each task, and the setting that replaces it.
pub type Binary = (&'static str, &'static str);
pub const WILSON: Binary = ("Wilson's interval", "`interval = \"t\"`");
pub const MCNEMAR: Binary = ("McNemar's test", "`test = \"paired-t\"`");

/// Refuses anything but one 0 or 1 for each task.
pub fn require_trials<'a>(
    tasks: impl IntoIterator<Item = (&'a String, &'a Vec<f64>)>,
    (method, instead): Binary,
) -> Result<(), Refusal> {
    for (task, values) in tasks {
        if values.len() > 1 {
            let message =
                format!("task `{task}` has {} cells here, which {method} would count as separate tasks", values.len());
            let hint = format!("pick one cell for each task with `where` or `by`, or average them with {instead}");
            return Err(Refusal::new(RefusalCode::RepeatedTasks, message, hint));
        }
        if let Some(value) = values.iter().find(|&&value| value != 0.0 && value != 1.0) {
            let message = format!("task `{task}` has the value {value}, and {method} takes only 0 and 1");
            return Err(Refusal::new(RefusalCode::NotBinary, message, format!("the plan needs {instead}")));
        }
    }
    Ok(())
}

pub fn finite_mean(values: &[f64]) -> Result<f64, Refusal> {
    let refusal =
        || Refusal::new(RefusalCode::MissingValue, "the mean is not a finite number", "give scores of a smaller scale");
    Some(stats::mean(values)).filter(|mean| mean.is_finite()).ok_or_else(refusal)
}
