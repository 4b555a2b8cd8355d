//! From each side's values on the same tasks to a leaderboard. An analysis and a comparison both end here.

use indexmap::IndexSet;

use super::{AtBudget, Levels, Standing, units::round, warnings};
use sealrun_core::plan::{Better, Interval};
use sealrun_stats::{self as stats, Sample};

/// Each side is tested against each other one.
pub const MAX_SIDES: usize = 1000;
/// A curve over budgets keeps so many of its steps.
const MAX_BUDGETS: usize = 100;

/// One of the things that are ranked.
#[derive(Default)]
pub struct Side {
    pub name: String,
    pub group: Levels,
    /// Its value on each task.
    pub values: Vec<f64>,
    pub cost: Option<f64>,
    pub tokens: Option<f64>,
    pub flagged_passes: Option<u64>,
    /// For each task its episodes, if all of them tell what they spent.
    pub episodes: Option<Vec<Vec<Spent>>>,
}

/// One episode's score, and the output tokens that it took.
#[derive(Clone, Copy)]
pub struct Spent {
    pub tokens: f64,
    pub value: f64,
}

/// What holds for all sides.
pub struct Board {
    /// Each task's cluster, counted from 0, if the tasks are not the units.
    pub clusters: Option<Vec<usize>>,
    pub range: Option<[f64; 2]>,
    /// Each side has one cell in each task.
    pub has_single_cells: bool,
    pub better: Better,
    pub alpha: f64,
}

pub struct Table {
    pub interval: Interval,
    /// From the best estimate to the worst.
    pub standings: Vec<Standing>,
    pub warnings: IndexSet<String>,
}

/// How many of some cells are flagged passes. Without one, that is known only if it is for each cell.
pub fn flagged_passes(cells: impl Iterator<Item = Option<bool>> + Clone) -> Option<u64> {
    let flagged = cells.clone().filter(|&it| it == Some(true)).count() as u64;
    (flagged > 0 || { cells }.all(|it| it.is_some())).then_some(flagged)
}

impl Board {
    /// The intervals are those that a summary has by default.
    pub fn rank(&self, sides: Vec<Side>) -> Table {
        let clusters = self.clusters.as_deref();
        let are_trials = clusters.is_none()
            && self.has_single_cells
            && self.range == Some([0.0, 1.0])
            && sides.iter().flat_map(|side| &side.values).all(|&value| value == 0.0 || value == 1.0);
        let interval = match self.range {
            _ if are_trials => Interval::Wilson,
            Some(_) => Interval::Bounded,
            None => Interval::SkewedT,
        };
        let sign = if self.better == Better::Higher { 1.0 } else { -1.0 };
        let oriented: Vec<_> =
            sides.iter().map(|side| side.values.iter().map(|value| sign * value).collect()).collect();
        let ranks = stats::rank_ranges(&oriented, clusters, self.alpha);
        let estimates: Vec<_> = sides.iter().map(|side| round(stats::mean(&side.values))).collect();
        let mut weaknesses = IndexSet::new();
        let standing = |(n, side): (usize, Side)| {
            let own = &side.values;
            let sample = Sample::in_clusters(own, clusters);
            let ends = match self.range {
                _ if are_trials => stats::wilson(own.iter().sum::<f64>() as u64, own.len() as u64, self.alpha),
                Some(range) => sample.bounded_interval(range, self.alpha),
                None => sample.skewed_interval(self.alpha),
            };
            let (ci_low, ci_high) = ends.map(|(low, high)| (round(low), round(high))).unzip();
            let weakness = warnings::interval(interval, (ci_low, ci_high), sample.units() as u64, clusters.is_some());
            weaknesses.extend(weakness.map(str::to_owned));
            Standing {
                side: side.name,
                group: side.group,
                rank: 1 + estimates.iter().filter(|&other| sign * other > sign * estimates[n]).count() as u64,
                best_rank: ranks[n][0] as u64,
                worst_rank: ranks[n][1] as u64,
                estimate: estimates[n],
                ci_low,
                ci_high,
                cost: side.cost.map(round),
                tokens: side.tokens.map(round),
                flagged_passes: side.flagged_passes,
                by_budget: side.episodes.and_then(|tasks| self.by_budget(&tasks)).unwrap_or_default(),
            }
        };
        let mut standings: Vec<_> = sides.into_iter().enumerate().map(standing).collect();
        standings.sort_by_key(|standing| standing.rank);
        Table { interval, standings, warnings: weaknesses }
    }

    /// An episode that spent more than a budget would have been cut off there, and so gets the worst value.
    fn by_budget(&self, tasks: &[Vec<Spent>]) -> Option<Vec<AtBudget>> {
        let worst = self.range?[usize::from(self.better == Better::Lower)];
        let gain = |episodes: &'_ Vec<Spent>| {
            let share = 1.0 / (tasks.len() * episodes.len()) as f64;
            Vec::from_iter(episodes.iter().map(|it| (it.tokens as u64, (it.value - worst) * share)))
        };
        let mut gains: Vec<_> = tasks.iter().flat_map(gain).collect();
        gains.sort_by_key(|(tokens, _)| *tokens);
        gains.last().filter(|(tokens, _)| *tokens > 0)?;
        let mut estimate = worst;
        let step = |equal: &[(u64, f64)]| {
            estimate += equal.iter().map(|(_, gain)| gain).sum::<f64>();
            AtBudget { tokens: equal[0].0, estimate: round(estimate) }
        };
        let steps: Vec<_> = gains.chunk_by(|a, b| a.0 == b.0).map(step).collect();
        Some(steps.chunks(steps.len().div_ceil(MAX_BUDGETS)).filter_map(|some| some.last().copied()).collect())
    }
}
