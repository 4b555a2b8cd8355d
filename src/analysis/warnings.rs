//! Results that say less than they seem to. The thresholds are from `benches/coverage`.

use indexmap::{IndexMap, IndexSet};

use super::{Analysis, Contrast, Summary, units::is_binary};
use crate::{
    plan::{Adjust, Hypothesis, Interval, Method, Test},
    stats::EXACT_RANKS,
    text,
    verify::VerifiedRun,
};

/// From this many units, the default methods keep their level.
const ENOUGH_UNITS: u64 = 30;
/// And from this many, the percentile bootstrap and the cluster-robust interval do.
const AMPLE_UNITS: u64 = 100;
/// A rate or a difference that rests on fewer events than this is far from normal.
const FEW_EVENTS: f64 = 10.0;
/// A warning names this many results.
const NAMED: usize = 4;

/// One line for each kind of weakness, with the results that have it.
pub fn of(analysis: &Analysis, run: &VerifiedRun) -> Vec<String> {
    let mut found = IndexMap::<String, IndexSet<&str>>::new();
    let mut warn = |name, why: &str| found.entry(why.to_owned()).or_default().extend([name]);
    for summary in &analysis.summaries {
        let weakness = interval(summary.interval, (summary.ci_low, summary.ci_high), summary.units);
        weakness.or_else(|| rare(analysis, summary)).into_iter().for_each(|why| warn(summary.name.as_str(), why));
    }
    for contrast in &analysis.contrasts {
        let weakness = interval(contrast.interval, (contrast.ci_low, contrast.ci_high), contrast.units);
        weakness.into_iter().chain(test(contrast)).for_each(|why| warn(&contrast.name, why));
    }
    for (name, family) in &analysis.source.plan.families {
        match (family.adjust, analysis.contrasts.iter().filter(|contrast| contrast.family == *name).count()) {
            (Adjust::None, 2..) => warn(name, "several tests without an adjustment err more often than alpha"),
            (Adjust::BenjaminiHochberg, 2..) if family.confirmatory => {
                warn(name, "Benjamini-Hochberg bounds the share of false findings, and not the chance of any");
            }
            _ => {}
        }
    }
    for gate in analysis.gates.iter().filter(|gate| gate.tied) {
        warn(&gate.name, "the best candidates tie under `order`, and the first in the plan is selected");
    }
    for regression in &analysis.regressions {
        let mut warn = |holds: bool, why: &str| holds.then(|| warn(&regression.name, why));
        warn(
            !regression.converged,
            &format!("the fit did not converge: {}", regression.problem.as_deref().unwrap_or_default()),
        );
        warn(
            regression.method == Method::Variational,
            "mean-field intervals are too narrow; use `laplace` for inference",
        );
        warn(regression.group_sd == Some(0.0), "the fit is singular: the groups' intercepts don't vary");
        warn(
            regression.repeats,
            "tasks have several cells with the same terms, so if an effect varies by task, its interval is too narrow",
        );
    }
    let named = found.into_iter().map(|(why, names)| {
        let more = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
        format!("{}{more}: {why}", text::list(names.into_iter().take(NAMED)))
    });
    let uncounted = run.plan().study.table.as_ref().is_some_and(|design| design.task_count.is_none());
    let general = [
        (uncounted, "the plan has no `task_count`, so a task that has no row at all goes unnoticed"),
        (!run.is_closed(), "the run is not closed, so its failed cells may yet be tried again"),
    ];
    named.chain(general.into_iter().filter(|(holds, _)| *holds).map(|(_, why)| why.to_owned())).collect()
}

fn interval(method: Interval, ends: (Option<f64>, Option<f64>), units: u64) -> Option<&'static str> {
    match (method, ends.0.zip(ends.1)) {
        (_, None) if units < 2 => Some("one unit gives no interval"),
        (_, None) => Some("no interval could be computed, as when a resample has a denominator of zero"),
        (_, Some((low, high))) if low == high => {
            Some("every unit has the same value, so the interval has no width and understates the uncertainty")
        }
        (Interval::Bootstrap, _) if units < AMPLE_UNITS => {
            Some("with fewer than 100 units, the percentile bootstrap covers less than its level")
        }
        (Interval::ClusterRobust, _) if units < AMPLE_UNITS => Some(
            "with fewer than 100 clusters, the cluster-robust interval covers less than its level if their sizes differ",
        ),
        (Interval::T, _) if units < ENOUGH_UNITS => {
            Some("with fewer than 30 units, the t interval is only a rough guide")
        }
        _ => None,
    }
}

/// A rate near 0 or 1, with an interval that isn't made for rates.
fn rare(analysis: &Analysis, summary: &Summary) -> Option<&'static str> {
    let column = analysis.source.frame.column(&summary.endpoint).ok()?;
    let binary = summary.per.is_none() && is_binary(column);
    let events = summary.estimate.min(1.0 - summary.estimate) * summary.n as f64;
    (binary && summary.interval != Interval::Wilson && events < FEW_EVENTS)
        .then_some("a rate rests on fewer than 10 tasks' worth of successes or failures, where this interval covers less than its level")
}

fn test(contrast: &Contrast) -> Option<&'static str> {
    let few = ((contrast.left_only + contrast.right_only) as f64) < FEW_EVENTS;
    match contrast.test {
        _ if contrast.p.is_none() => Some("without spread between units the t test is undefined, and shows nothing"),
        Test::PairedT if contrast.hypothesis != Hypothesis::Difference && few => {
            Some("with fewer than 10 tasks that differ, the t test against a margin errs more often than alpha")
        }
        Test::Wilcoxon if few && contrast.units > EXACT_RANKS as u64 => Some(
            "with fewer than 10 tasks that differ, Wilcoxon's p-value is a rough approximation; `permutation` is exact",
        ),
        _ => None,
    }
}
