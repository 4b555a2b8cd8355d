//! How well each score that has labels agrees with them.

use indexmap::{IndexMap, IndexSet};

use super::{
    Agreement, Confusion, Levels, Refusal, Shift, corrected,
    frame::{Column, Frame, Numbers, as_number},
    missing,
    refusal::Refusals,
    units::{Unit, round, rounded},
};
use sealrun_core::{labels::RaterKind, plan::AnalysisPlan};
use sealrun_stats::{self as stats, Coefficient, Sample};

/// A scale from 0 to 10 still fits.
const MAX_CATEGORIES: usize = 12;

/// For each score with labels: all cells together, and then each model and arm, since a judge may favour one.
pub fn all(frame: &Frame, plan: &AnalysisPlan, refusals: &mut Refusals) -> Vec<Agreement> {
    let mut pairs = IndexSet::new();
    for (name, sample) in &plan.labels {
        let Some(score) = &sample.score else { continue };
        match frame.index(score) {
            Ok(score) => {
                pairs.extend(RaterKind::ALL.iter().filter_map(|it| Some((score, frame.index(&it.column(name)).ok()?))))
            }
            Err(refusal) => refusals.push(refusal.at("score").at(name).at("labels")),
        }
    }
    pairs.extend(plan.corrections().filter_map(|(score, by)| frame.index(score).ok().zip(frame.index(by).ok())));
    let of_pair = |(score, labels): (usize, usize)| of_pair(frame, plan, &frame.columns[score], &frame.columns[labels]);
    pairs
        .into_iter()
        .map(of_pair)
        .flat_map(|found| found.map_err(|refusal| refusals.push(refusal)).unwrap_or_default())
        .collect()
}

struct Pair<'a> {
    scores: Numbers<'a>,
    labels: &'a Column,
    unit: Unit<'a>,
    range: Option<[f64; 2]>,
    alpha: f64,
}

fn of_pair(frame: &Frame, plan: &AnalysisPlan, score: &Column, labels: &Column) -> Result<Vec<Agreement>, Refusal> {
    let counts =
        |&row: &usize| frame.gaps[row].is_none() && !frame.dropped[row] && as_number(labels.get(row)).is_some();
    let rows: Vec<_> = (0..frame.len()).filter(counts).collect();
    let pair = Pair {
        scores: frame.numbers(&score.name, rows.iter().copied())?,
        labels,
        unit: Unit::new(frame, plan.cluster.as_ref(), rows.iter().copied())?,
        range: corrected::range(frame, plan, score, labels),
        alpha: plan.alpha,
    };
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let categories = pair.categories(&rows);
    let factors: Vec<_> = missing::shown_factors(frame).filter(|factor| factor.levels.len() > 1).collect();
    let parts = if factors.is_empty() { Vec::new() } else { frame.split(&rows, &factors) };
    let of_part = |rows: &Vec<usize>| {
        let levels = factors.iter().map(|factor| (factor.name.clone(), factor.get(rows[0]).clone()));
        pair.agreement(levels.collect(), rows, categories.as_ref())
    };
    Ok([pair.agreement(Levels::new(), &rows, categories.as_ref())]
        .into_iter()
        .chain(parts.iter().map(of_part))
        .collect())
}

impl Pair<'_> {
    /// Each rater's label of a cell.
    fn ratings(&self, row: usize) -> Vec<f64> {
        self.labels.ratings.get(&row).cloned().unwrap_or_else(|| Vec::from_iter(as_number(self.labels.get(row))))
    }

    /// Each label beside its cell's score, after their unit.
    fn pairs(&self, rows: &[usize]) -> Vec<(u32, [f64; 2])> {
        let of_row = |&row: &usize| {
            self.ratings(row).into_iter().map(move |label| (self.unit.of(row), [self.scores.get(row), label]))
        };
        rows.iter().flat_map(of_row).collect()
    }

    /// The values of the score and those of the labels, if they are categories: few, and each whole or shared by the two.
    /// A mean of several verdicts is none.
    fn categories(&self, rows: &[usize]) -> Option<[Vec<f64>; 2]> {
        let pairs = self.pairs(rows);
        let both = [0, 1].map(|side| {
            let mut values: Vec<_> = pairs.iter().map(|(_, pair)| pair[side] + 0.0).collect();
            values.sort_by(f64::total_cmp);
            values.dedup();
            values
        });
        let is_category = |value: &f64| value.fract() == 0.0 || both.iter().all(|values| values.contains(value));
        let fits = both.iter().all(|values| values.len() <= MAX_CATEGORIES) && both.iter().flatten().all(is_category);
        fits.then_some(both)
    }

    fn agreement(&self, group: Levels, rows: &[usize], categories: Option<&[Vec<f64>; 2]>) -> Agreement {
        let pairs = self.pairs(rows);
        let width = self.range.map(|[low, high]| high - low);
        let alpha_of = |items: Vec<_>| stats::krippendorff_alpha(&items, width, self.alpha).map(shift);
        let entries = categories.into_iter().flat_map(|[scores, labels]| {
            scores.iter().flat_map(move |&judged| labels.iter().map(move |&label| [judged, label]))
        });
        let confusion = |entry @ [judged, label]: [f64; 2]| Confusion {
            judged,
            label,
            count: pairs.iter().filter(|(_, pair)| *pair == entry).count() as u64,
        };
        Agreement {
            score: self.scores.0.name.clone(),
            labels: self.labels.name.clone(),
            group,
            cells: rows.len() as u64,
            ratings: pairs.len() as u64,
            bias: self.bias(rows),
            kappa: categories.and_then(|_| stats::kappa(&pairs, self.alpha)).map(shift),
            alpha: alpha_of(pairs.iter().map(|(unit, pair)| (*unit, pair.to_vec())).collect()),
            among_raters: alpha_of(rows.iter().map(|&row| (self.unit.of(row), self.ratings(row))).collect()),
            confusion: entries.map(confusion).collect(),
        }
    }

    fn bias(&self, rows: &[usize]) -> Shift {
        let mut units = IndexMap::<u32, (f64, f64)>::new();
        for &row in rows {
            let (total, cells) = units.entry(self.unit.of(row)).or_default();
            *total += self.scores.get(row) - stats::mean(&self.ratings(row));
            *cells += 1.0;
        }
        let sample: Sample = units.into_values().collect();
        let is_within = |[low, high]: &[f64; 2]| rows.iter().all(|&row| (*low..=*high).contains(&self.scores.get(row)));
        let ends = match self.range.filter(is_within) {
            Some(range) => sample.bounded_difference_interval(range, self.alpha),
            None => sample.student().and_then(|student| student.interval(self.alpha)),
        };
        shift(Coefficient { estimate: sample.estimate(), ends })
    }
}

fn shift(found: Coefficient) -> Shift {
    let (ci_low, ci_high) = rounded(found.ends).unzip();
    Shift { estimate: round(found.estimate), ci_low, ci_high }
}
