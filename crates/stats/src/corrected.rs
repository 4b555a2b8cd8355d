//! What people would have said of all cells, from a judge's scores of all and people's labels of a random few.
//!
//! This is PPI++ (Angelopoulos, Duchi and Zrnic, 2023). The estimate is the labels' mean, plus a weight times how far the
//! judge's mean over the other cells lies from its mean over the labelled ones. It is right on average for any weight, so
//! a bad judge costs only width. Each task counts once, and errors are summed within a unit before they are squared.

use std::collections::{BTreeMap, HashMap};

use super::{
    Ends, Tails,
    distributions::{normal_cdf, normal_quantile, t_cdf, t_quantile},
    is_level, threshold,
};

/// One cell.
#[derive(Debug, Clone, Copy)]
pub struct Judged {
    /// Its task.
    pub task: u32,
    /// Its independent unit: that task, or a cluster of tasks.
    pub unit: u32,
    /// The judge's score.
    pub score: f64,
    /// People's label, if the cell is in the sample.
    pub label: Option<f64>,
}

/// A corrected mean, or a corrected difference of two.
#[derive(Debug, Clone, PartialEq)]
pub struct Corrected {
    /// The mean, or the first side's minus the second's.
    pub estimate: f64,
    /// Each side's own mean.
    pub means: Vec<f64>,
    /// How much the judge counts, from 0 to 1. PPI++ calls it lambda.
    pub weight: f64,
    /// The estimate's standard error, for large samples.
    pub error: f64,
    /// The standard error that the labels alone would give.
    pub error_of_labels: f64,
    /// The share of the labels' variance that the judge explains.
    pub explained: f64,
    /// How many units of equal weight the labelled ones are worth, on the side that has fewer.
    pub labelled_units: f64,
    /// The third cumulant of the estimate.
    lopsidedness: f64,
    /// How many labelled units show how the judge errs.
    telling_units: usize,
}

/// A side's cells, each with its share of its task.
struct Side<'a>(Vec<(&'a Judged, f64)>);

/// A weighted mean over some cells, and each unit's part in its error.
#[derive(Default)]
struct Mean {
    value: f64,
    errors: Vec<(u32, f64)>,
}

impl<'a> Side<'a> {
    fn new(cells: &'a [Judged]) -> Self {
        let mut sizes = HashMap::<u32, f64>::new();
        cells.iter().for_each(|cell| *sizes.entry(cell.task).or_default() += 1.0);
        Self(cells.iter().map(|cell| (cell, 1.0 / sizes[&cell.task])).collect())
    }

    /// Over the cells that have a value. It is 0 if none has.
    fn mean(&self, value: impl Fn(&Judged) -> Option<f64>) -> Mean {
        let known: Vec<_> = self.0.iter().filter_map(|&(cell, share)| Some((cell.unit, value(cell)?, share))).collect();
        let total: f64 = known.iter().map(|(.., share)| share).sum();
        let Some(&(_, first, _)) = known.first() else { return Mean::default() };
        // Equal values then have exactly their own mean, and no spread.
        let value = first + known.iter().map(|(_, value, share)| (value - first) * share).sum::<f64>() / total;
        Mean { value, errors: known.iter().map(|&(unit, own, share)| (unit, (own - value) * share / total)).collect() }
    }

    fn corrected(&self, weight: f64) -> Mean {
        let mut mean = self.mean(|cell| Some(cell.label? - weight * cell.score));
        let rest = self.mean(|cell| cell.label.is_none().then_some(weight * cell.score));
        mean.value += rest.value;
        mean.errors.extend(rest.errors);
        mean
    }

    fn labelled_units(&self) -> f64 {
        let labelled = self.0.iter().filter(|(cell, _)| cell.label.is_some());
        let shares = by_unit(labelled.map(|&(cell, share)| (cell.unit, share)));
        shares.iter().sum::<f64>().powi(2) / shares.iter().map(|share| share * share).sum::<f64>()
    }
}

/// The first side counts, and the second is subtracted.
fn signed<T>(sides: impl IntoIterator<Item = T>) -> impl Iterator<Item = (T, f64)> {
    sides.into_iter().zip([1.0, -1.0])
}

fn by_unit(parts: impl Iterator<Item = (u32, f64)>) -> Vec<f64> {
    let mut sums = BTreeMap::<u32, f64>::new();
    parts.for_each(|(unit, part)| *sums.entry(unit).or_default() += part);
    sums.into_values().collect()
}

/// Each unit's part in the error of the first mean minus any second.
fn errors_of(means: &[Mean]) -> Vec<f64> {
    by_unit(signed(means).flat_map(|(mean, sign)| mean.errors.iter().map(move |&(unit, error)| (unit, sign * error))))
}

fn moment(errors: &[f64], power: i32) -> f64 {
    errors.iter().map(|error| error.powi(power)).sum()
}

impl Corrected {
    /// The mean of one side, or the difference of two. Each side needs a labelled cell.
    pub fn of(sides: &[Vec<Judged>]) -> Option<Self> {
        let is_labelled = |cells: &Vec<Judged>| cells.iter().any(|cell| cell.label.is_some());
        if !(1..=2).contains(&sides.len()) || !sides.iter().all(is_labelled) {
            return None;
        }
        let sides: Vec<_> = sides.iter().map(|cells| Side::new(cells)).collect();
        let (weight, explained) = best_weight(&sides);
        let means: Vec<_> = sides.iter().map(|side| side.corrected(weight)).collect();
        let errors = errors_of(&means);
        let of_labels: Vec<_> = sides.iter().map(|side| side.mean(|cell| cell.label)).collect();
        let corrected = Self {
            estimate: signed(&means).map(|(mean, sign)| sign * mean.value).sum(),
            means: means.iter().map(|mean| mean.value).collect(),
            weight,
            error: moment(&errors, 2).sqrt(),
            error_of_labels: moment(&errors_of(&of_labels), 2).sqrt(),
            explained,
            labelled_units: sides.iter().map(Side::labelled_units).fold(f64::INFINITY, f64::min),
            lopsidedness: moment(&errors, 3),
            telling_units: telling_units(&sides),
        };
        (corrected.estimate.is_finite() && corrected.lopsidedness.is_finite()).then_some(corrected)
    }

    /// The interval of the PPI++ paper. It is for large samples, and has no width if the labels show no error.
    pub fn normal_interval(&self, alpha: f64) -> Option<Ends> {
        let half = is_level(alpha).then(|| self.error * normal_quantile(alpha / 2.0))?;
        Some((self.estimate - half, self.estimate + half))
    }

    /// The test that goes with that interval.
    pub fn normal_test(&self, null: f64) -> Option<Tails> {
        let z = if self.estimate == null { 0.0 } else { (self.estimate - null) / self.error };
        z.is_finite().then(|| Tails { below: normal_cdf(z), above: normal_cdf(-z) })
    }

    /// That interval, widened for few labels and for rare errors. `width` is that of the range of one label.
    pub fn interval(&self, width: f64, alpha: f64) -> Option<Ends> {
        let t = is_level(alpha).then(|| t_quantile(alpha / 2.0, self.freedom()))?;
        Some((self.estimate - self.reach(t, width, -1.0), self.estimate + self.reach(t, width, 1.0)))
    }

    /// The test that rejects exactly the values outside [`Corrected::interval`].
    pub fn test(&self, null: f64, width: f64) -> Tails {
        let side = if null > self.estimate { 1.0 } else { -1.0 };
        let t = threshold(0.0, 1e12, |t| self.reach(t, width, side) >= (null - self.estimate).abs());
        Tails { below: t_cdf(-side * t, self.freedom()), above: t_cdf(side * t, self.freedom()) }
    }

    /// The mean and the weight were both fitted to the labels.
    fn freedom(&self) -> f64 {
        (self.labelled_units - 2.0).max(1.0)
    }

    /// How far the interval goes to one side of the estimate, at this critical value.
    fn reach(&self, t: f64, width: f64, side: f64) -> f64 {
        let variance = self.error * self.error;
        // An error that the sample has missed. Without any telling unit, this alone gives about Wilson's bound.
        let unseen = (t * width / self.labelled_units).powi(2) / (1 + self.telling_units) as f64;
        let tail = if variance > 0.0 { (side * self.lopsidedness / variance).max(0.0) } else { 0.0 };
        t * (variance * self.labelled_units / self.freedom() + unseen).sqrt() + tail * (2.0 * t * t + 1.0) / 6.0
    }
}

/// The weight that makes the error least, and the share of the labels' variance that the judge explains.
///
/// If every task is labelled whole or not at all, it is fitted to the tasks' means or differences, and otherwise to the cells.
fn best_weight(sides: &[Side]) -> (f64, f64) {
    let mut tasks = BTreeMap::<u32, Judged>::new();
    let mut are_whole = true;
    for (&(cell, share), sign) in signed(sides).flat_map(|(side, sign)| side.0.iter().map(move |it| (it, sign))) {
        let task = tasks.entry(cell.task).or_insert(Judged { score: 0.0, label: cell.label.map(|_| 0.0), ..*cell });
        are_whole &= task.label.is_some() == cell.label.is_some();
        task.score += sign * share * cell.score;
        task.label = task.label.zip(cell.label).map(|(sum, label)| sum + sign * share * label);
    }
    let strata: Vec<Vec<_>> = match are_whole {
        true => vec![tasks.into_values().collect()],
        false => sides.iter().map(|side| side.0.iter().map(|(cell, _)| **cell).collect()).collect(),
    };
    let [mut covariance, mut of_labels, mut of_scores, mut of_gap] = [0.0; 4];
    for stratum in &strata {
        let (labels, scores): (Vec<_>, Vec<_>) = stratum.iter().filter_map(|it| Some((it.label?, it.score))).unzip();
        let all: Vec<_> = stratum.iter().map(|it| it.score).collect();
        let labelled = labels.len() as f64;
        let others = all.len() as f64 - labelled;
        covariance += products(&labels, &scores) / labelled / labelled;
        of_labels += products(&labels, &labels) / labelled / labelled;
        of_scores += products(&scores, &scores) / labelled / labelled;
        of_gap += products(&all, &all) / (all.len() as f64 - 1.0) * (1.0 / labelled + 1.0 / others);
    }
    // With nothing left to predict, or a judge that always says the same, the labels stand alone.
    let share = |value: f64| if value.is_finite() { value.clamp(0.0, 1.0) } else { 0.0 };
    (share(covariance / of_gap), share(covariance.max(0.0).powi(2) / (of_labels * of_scores)))
}

/// The sum of the products of the values' distances from their means. What is only rounding is no distance.
fn products(a: &[f64], b: &[f64]) -> f64 {
    let [of_a, of_b] = [a, b].map(|values| {
        let mean = super::mean(values);
        let scale = values.iter().fold(0.0, |most, value| value.abs().max(most));
        values.iter().map(move |value| if (value - mean).abs() <= 1e-12 * scale { 0.0 } else { value - mean })
    });
    of_a.zip(of_b).map(|(a, b)| a * b).sum()
}

/// The fewest units that differ from the commonest value: in their labels or in the judge's errors, on a side or overall.
fn telling_units(sides: &[Side]) -> usize {
    let uncommon = |sides: &[Side], weight: f64| {
        let parts = signed(sides).flat_map(|(side, sign)| {
            side.0.iter().filter_map(move |(cell, _)| Some((cell.unit, sign * (cell.label? - weight * cell.score))))
        });
        let mut units = BTreeMap::<u32, (f64, f64)>::new();
        for (unit, part) in parts {
            let (sum, cells) = units.entry(unit).or_default();
            *sum += part;
            *cells += 1.0;
        }
        let mut counts = HashMap::<i64, usize>::new();
        units.values().for_each(|(sum, cells)| *counts.entry((sum / cells * 1e9).round() as i64).or_default() += 1);
        units.len() - counts.into_values().max().unwrap_or(0)
    };
    let views = sides.chunks(1).chain([sides]);
    views.flat_map(|sides| [uncommon(sides, 0.0), uncommon(sides, 1.0)]).min().unwrap_or(0)
}

/// What is assumed of a judge and of its labels, to plan a sample.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LabelDesign {
    /// The standard deviation that one label adds to the result.
    pub spread: f64,
    /// The share of its variance that the judge explains.
    pub explained: f64,
    /// How many cells the judge scores.
    pub cells: u64,
}

impl LabelDesign {
    /// With fewer, an interval is only a rough guide.
    pub const FEWEST: u64 = 30;

    /// The expected half width of the corrected interval, with so many labels.
    pub fn half_width(self, labels: u64, alpha: f64) -> f64 {
        let labels = labels as f64;
        let freedom = (labels - 2.0).max(1.0);
        let variance = (1.0 - self.explained) / labels + self.explained / self.cells as f64;
        let t = t_quantile(alpha / 2.0, freedom);
        // Errors are rare if the judge is good, so their lopsidedness is allowed for too.
        t * self.spread * (variance * labels / freedom).sqrt() + t * self.spread / labels
    }

    /// The fewest labels for that half width, if labelling every cell is enough.
    pub fn labels(self, half_width: f64, alpha: f64) -> Option<u64> {
        let is_enough = |labels: f64| self.half_width(labels.ceil() as u64, alpha) <= half_width;
        let least = Self::FEWEST.min(self.cells) as f64;
        is_enough(self.cells as f64).then(|| threshold(least - 1.0, self.cells as f64, is_enough).ceil() as u64)
    }
}
