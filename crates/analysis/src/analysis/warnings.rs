//! Results that say less than they seem to. The thresholds are from `benches/coverage`.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::{
    Analysis, Contrast, Correction, Endings, Gate, Regression, SampleTable, Summary,
    frame::{Frame, Role},
    units::is_binary,
};
use sealrun_core::{
    plan::{Adjust, AnalysisPlan, Hypothesis, Interval, Method, Rules, Test},
    text,
    verify::VerifiedRun,
};
use sealrun_stats::EXACT_RANKS;

/// From this many units, the default methods keep their level.
const ENOUGH_UNITS: u64 = 30;
/// The bounded interval does so from this many.
const FEWEST_BOUNDED_UNITS: u64 = 10;
/// And from this many, the percentile bootstrap and the cluster-robust interval do over units of unequal weight.
const AMPLE_UNITS: u64 = 100;
/// A rate or a difference that rests on fewer events than this is far from normal.
const FEW_EVENTS: f64 = 10.0;
/// A warning names this many results.
const NAMED: usize = 4;

impl Analysis {
    pub(super) fn add_warnings(&mut self, run: &VerifiedRun) {
        self.warnings = of(self, run);
        if run.rules() != Rules::V1 {
            self.warnings.extend(run.samples().iter().flat_map(|samples| SampleTable::new(samples).renamings()));
            self.put_warnings_beside_results();
        }
    }

    /// Gives each result the warnings that are about it.
    pub fn put_warnings_beside_results(&mut self) {
        let frame = &self.source.frame;
        let plan = &self.source.plan;
        let mut strays = HashMap::new();
        let mut stray_in = |name: &String| strays.entry(name.clone()).or_insert_with(|| stray(frame, name)).clone();
        let owned = |warnings: Vec<&'static str>| warnings.into_iter().map(str::to_owned);
        for summary in &mut self.summaries {
            let own = of_summary(frame, summary).map(str::to_owned);
            summary.warnings = own.into_iter().chain(stray_in(&summary.endpoint)).collect();
        }
        for contrast in &mut self.contrasts {
            let shared = of_family(plan, &contrast.family).map(str::to_owned).into_iter();
            contrast.warnings =
                owned(of_contrast(contrast)).chain(stray_in(&contrast.endpoint)).chain(shared).collect();
        }
        let has_dropped = self.groups.iter().any(|size| size.analyzed < size.cells);
        for gate in &mut self.gates {
            gate.warnings = owned(of_statuses(gate, has_dropped).into_iter().chain(of_ties(gate)).collect()).collect();
        }
        self.regressions.iter_mut().for_each(|regression| regression.warnings = of_regression(regression));
    }

    /// The warnings that stand beside no result.
    pub fn other_warnings(&self) -> impl Iterator<Item = &String> {
        let beside = (self.summaries.iter().flat_map(|it| &it.warnings))
            .chain(self.contrasts.iter().flat_map(|it| &it.warnings))
            .chain(self.rankings.iter().flat_map(|it| &it.warnings))
            .chain(self.gates.iter().flat_map(|it| &it.warnings))
            .chain(self.regressions.iter().flat_map(|it| &it.warnings));
        let beside: IndexSet<_> = beside.collect();
        self.warnings.iter().filter(move |warning| !beside.iter().any(|why| warning.ends_with(&format!(": {why}"))))
    }
}

/// One line for each kind of weakness, with the results that have it.
fn of(analysis: &Analysis, run: &VerifiedRun) -> Vec<String> {
    let frame = &analysis.source.frame;
    let plan = &analysis.source.plan;
    let mut found = IndexMap::<String, IndexSet<&str>>::new();
    let mut warn = |name, why: &str| found.entry(why.to_owned()).or_default().extend([name]);
    for summary in &analysis.summaries {
        of_summary(frame, summary).into_iter().for_each(|why| warn(summary.name.as_str(), why));
    }
    for contrast in &analysis.contrasts {
        of_contrast(contrast).into_iter().for_each(|why| warn(&contrast.name, why));
    }
    for ranking in &analysis.rankings {
        ranking.warnings.iter().for_each(|why| warn(&ranking.name, why));
    }
    let endpoints = analysis.summaries.iter().map(|found| &found.endpoint);
    for name in endpoints.chain(analysis.contrasts.iter().map(|found| &found.endpoint)).collect::<IndexSet<_>>() {
        stray(frame, name).into_iter().for_each(|why| warn(name, &why));
    }
    let has_dropped = analysis.groups.iter().any(|size| size.analyzed < size.cells);
    for gate in &analysis.gates {
        of_statuses(gate, has_dropped).into_iter().for_each(|why| warn(&gate.name, why));
    }
    for name in plan.families.keys() {
        of_family(plan, name).into_iter().for_each(|why| warn(name, why));
    }
    for gate in &analysis.gates {
        of_ties(gate).into_iter().for_each(|why| warn(&gate.name, why));
    }
    for regression in &analysis.regressions {
        of_regression(regression).into_iter().for_each(|why| warn(&regression.name, &why));
    }
    let named = found.into_iter().map(|(why, names)| {
        let more = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
        format!("{}{more}: {why}", text::list(names.into_iter().take(NAMED)))
    });
    let uncounted = run.plan().study.table.as_ref().is_some_and(|design| design.task_count.is_none());
    let by_default = run.samples().filter(|_| run.plan().study.analysis.statistics() == 0);
    let left_out = by_default
        .is_some_and(|samples| analysis.summaries.chunk_by(|a, b| a.name == b.name).count() < samples.scores.len());
    let general = [
        (left_out, "not every score is summarized; by default, only those are that every log has as numbers"),
        (uncounted, "the plan has no task_count, so a task that has no row at all goes unnoticed"),
        (!run.is_closed(), "the run is not closed, so its failed cells may yet be tried again"),
    ];
    let uneven = Endings::warnings(&analysis.endings);
    uneven
        .into_iter()
        .chain(named)
        .chain(general.into_iter().filter(|(holds, _)| *holds).map(|(_, why)| why.to_owned()))
        .collect()
}

fn of_correction(correction: &Correction, method: Interval, ends: (Option<f64>, Option<f64>)) -> Option<&'static str> {
    match () {
        _ if correction.looks_chosen => Some(
            "the labelled cells' scores differ from the others' by more than chance, so they are hardly a random sample, and the correction may be wrong",
        ),
        _ if ends.0 == ends.1 => {
            Some("the labels show no error, so the interval has no width and understates the uncertainty")
        }
        _ if method == Interval::Normal && correction.units < AMPLE_UNITS as f64 => {
            Some("with fewer than 100 labelled tasks, the normal interval covers less than its level")
        }
        _ => (correction.units < FEWEST_BOUNDED_UNITS as f64)
            .then_some("with fewer than 10 units' worth of labels, the interval is only a rough guide"),
    }
}

fn of_summary(frame: &Frame, summary: &Summary) -> Option<&'static str> {
    if let Some(correction) = &summary.correction {
        return of_correction(correction, summary.interval, (summary.ci_low, summary.ci_high));
    }
    let weighted = summary.cluster.is_some() || summary.per.is_some();
    interval(summary.interval, (summary.ci_low, summary.ci_high), summary.units, weighted)
        .or_else(|| shape(frame, summary))
}

fn of_contrast(contrast: &Contrast) -> Vec<&'static str> {
    let ends = (contrast.ci_low, contrast.ci_high);
    if let Some(correction) = &contrast.correction {
        return Vec::from_iter(of_correction(correction, contrast.interval, ends));
    }
    interval(contrast.interval, ends, contrast.units, contrast.cluster.is_some())
        .into_iter()
        .chain(test(contrast))
        .collect()
}

fn of_family(plan: &AnalysisPlan, name: &str) -> Option<&'static str> {
    let family = plan.families.get(name)?;
    match (family.adjust, plan.contrasts.iter().filter(|contrast| contrast.family == name).count()) {
        (Adjust::None, 2..) => Some("several tests without an adjustment err more often than alpha"),
        (Adjust::BenjaminiHochberg, 2..) if family.confirmatory => {
            Some("Benjamini-Hochberg bounds the share of false findings, and not the chance of any")
        }
        _ => None,
    }
}

fn of_statuses(gate: &Gate, has_dropped: bool) -> Option<&'static str> {
    (has_dropped && gate.columns.iter().any(|name| name == "status"))
        .then_some("it sees the statuses of only the cells that were not dropped; a check sees all")
}

fn of_ties(gate: &Gate) -> Option<&'static str> {
    gate.tied.then_some("the best candidates tie, and the first in the plan is selected")
}

fn of_regression(fit: &Regression) -> Vec<String> {
    let unconverged = format!("the fit did not converge: {}", fit.problem.as_deref().unwrap_or_default());
    let all = [
        (!fit.converged, unconverged.as_str()),
        (fit.method == Method::Variational, "mean-field intervals are too narrow; use Laplace's method for inference"),
        (fit.group_sd == Some(0.0), "the fit is singular: the groups' intercepts don't vary"),
        (
            fit.repeats,
            "tasks have several cells with the same terms, so if an effect varies by task, its interval is too narrow",
        ),
    ];
    all.into_iter().filter(|(holds, _)| *holds).map(|(_, why)| why.to_owned()).collect()
}

/// What weakens an interval of this method, over so many units.
pub fn interval(
    method: Interval,
    ends: (Option<f64>, Option<f64>),
    units: u64,
    weighted: bool,
) -> Option<&'static str> {
    match (method, ends.0.zip(ends.1)) {
        (_, None) if units < 2 => Some("one task or cluster gives no interval, however many seeds it has"),
        (_, None) => Some("no interval could be computed, as when a resample has a denominator of zero"),
        (_, Some((low, high))) if low == high => {
            Some("every unit has the same value, so the interval has no width and understates the uncertainty")
        }
        (Interval::Bootstrap, _) if units < if weighted { AMPLE_UNITS } else { ENOUGH_UNITS } => Some(
            "with fewer than 30 tasks, or 100 units in clusters or a ratio, the percentile bootstrap covers less than its level",
        ),
        (Interval::ClusterRobust, _) if units < AMPLE_UNITS => Some(
            "with fewer than 100 clusters, the cluster-robust interval covers less than its level if their sizes differ",
        ),
        (Interval::Bounded, _) if units < FEWEST_BOUNDED_UNITS => {
            Some("with fewer than 10 units, the interval is only a rough guide")
        }
        (Interval::T | Interval::SkewedT, _) if units < ENOUGH_UNITS => {
            Some("with fewer than 30 units, the t interval is only a rough guide")
        }
        _ => None,
    }
}

/// Values so lopsided that their mean is far from normal.
fn shape(frame: &Frame, summary: &Summary) -> Option<&'static str> {
    let column = frame.column(&summary.endpoint).ok().filter(|_| summary.interval != Interval::Bounded)?;
    if summary.interval == Interval::SkewedT {
        // The correction is of the first order, and the skewness itself is a guess if a few values make it.
        return ((summary.units as f64) < 4.0 * summary.skewness * summary.skewness)
            .then_some("a few values outweigh all the others, so the interval may cover less than its level");
    }
    if summary.per.is_some() || !is_binary(column) {
        // Cochran's rule.
        return ((summary.units as f64) < 25.0 * summary.skewness * summary.skewness)
            .then_some("the values are too skewed for so few units, so the interval covers less than its level");
    }
    let events = summary.estimate.min(1.0 - summary.estimate) * summary.n as f64;
    (summary.interval != Interval::Wilson && events < FEW_EVENTS)
        .then_some("a rate rests on fewer than 10 tasks' worth of successes or failures, where this interval covers less than its level")
}

/// A column that would be a rate but for one value in a hundred, which may be a slip.
fn stray(frame: &Frame, name: &str) -> Option<String> {
    let column = frame.column(name).ok().filter(|column| matches!(column.role, Role::Score { .. }))?;
    let is_stray = |&row: &usize| column.get(row).as_f64().is_some_and(|value| value != 0.0 && value != 1.0);
    let rows: Vec<_> = (0..frame.len()).filter(is_stray).collect();
    let row = *rows.first().filter(|_| frame.len() >= 20 && rows.len() <= frame.len().div_ceil(100))?;
    let cells = text::count(rows.len(), "cell");
    let value = column.get(row);
    Some(format!("it is not taken for a rate, only because of {cells}: {} has {value}", frame.label(row)))
}

fn test(contrast: &Contrast) -> Option<&'static str> {
    let few = ((contrast.left_only + contrast.right_only) as f64) < FEW_EVENTS;
    match contrast.test {
        _ if contrast.p.is_none() => Some("without spread between units the t test is undefined, and shows nothing"),
        Test::PairedT if contrast.hypothesis != Hypothesis::Difference && few => {
            Some("with fewer than 10 tasks that differ, the t test against a margin errs more often than alpha")
        }
        Test::Wilcoxon if few && contrast.units > EXACT_RANKS as u64 => Some(
            "with fewer than 10 tasks that differ, Wilcoxon's p-value is a rough approximation; the permutation test is exact",
        ),
        _ => None,
    }
}
