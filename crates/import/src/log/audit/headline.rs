//! Computing a log's figure again from its rows.
//!
//! A figure follows if one of its rules gives it. It is called wrong only on proof: the rule is known, and the log
//! has all the rows that the figure is over. Otherwise it is not recomputed.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::claim::{Claim, Proof, Reducer, Rule, Units};
use crate::log::{Collector, python::is_infinite};
use sealrun_core::{
    event::Status,
    imported::{Headline, Pooled, Row, Statistic},
};

/// So many of a score's values are tried as a reducer's threshold.
const MAX_THRESHOLDS: usize = 64;

/// The rows that the figures of each log of an import are over.
pub struct Rows<'a> {
    pub samples: &'a Collector,
    pub by_log: Vec<Vec<&'a Row>>,
    /// For each log, the samples that it should have and doesn't name.
    pub unlisted: Vec<u64>,
}

/// What one rule gives.
#[derive(Default)]
struct Figure {
    value: Option<f64>,
    /// The units that have a value, and all of them.
    counted: u64,
    planned: u64,
}

fn agree(stated: Option<f64>, found: Option<f64>) -> bool {
    match (stated, found) {
        (Some(stated), Some(found)) => (stated - found).abs() <= 1e-6 * stated.abs().max(1.0),
        _ => stated == found,
    }
}

impl Rows<'_> {
    pub fn headline(&self, log: usize, claim: &Claim) -> Headline {
        let mut figures: Vec<_> = claim.rules.iter().map(|rule| self.figure(log, claim, rule)).collect();
        let agreeing = figures.iter().position(|figure| figure.value.is_some() && agree(claim.value, figure.value));
        let follows = match agreeing {
            _ if self.has_infinity(log, claim) => None,
            Some(n) => self.rows_bear_out(log, claim, &claim.rules[n]).then_some(true),
            None => (claim.proof == Proof::Shown && self.can_refute(log, claim, &figures)).then_some(false),
        };
        let has_usual = follows.is_none() && claim.proof != Proof::None && self.can_refute(log, claim, &figures);
        let is_from_rows = !matches!(claim.rules.first(), Some(Rule::Of(_, Units::Reduced(..))));
        let usual = figures.first().filter(|_| has_usual && is_from_rows && !self.has_infinity(log, claim));
        let usual = usual.and_then(|figure| figure.value);
        let figure = match figures.is_empty() {
            true => self.figure(log, claim, &Rule::Of(Statistic::Mean, Units::Tasks(Statistic::Mean))),
            false => figures.swap_remove(agreeing.unwrap_or(0)),
        };
        Headline {
            log: self.samples.logs[log].name.clone(),
            score: claim.score.clone(),
            metric: claim.metric.clone(),
            claimed: claim.value,
            recomputed: follows.and(figure.value),
            follows,
            usual,
            counted: figure.counted,
            planned: figure.planned,
        }
    }

    /// Whether the rows are enough to show that a figure is wrong.
    fn can_refute(&self, log: usize, claim: &Claim, figures: &[Figure]) -> bool {
        let held = self.by_log[log].iter().filter(|row| row.status.is_some()).count() as u64;
        let lacks_rows = !claim.is_of_group() && self.samples.logs[log].counted.is_some_and(|counted| held < counted);
        // Some harnesses and versions carry a NaN through to the figure, and some skip it.
        let may_be_nan = claim.value.is_none() && self.values(log, claim).any(Value::is_null);
        figures.first().is_some_and(|figure| figure.value.is_some()) && !lacks_rows && !may_be_nan
    }

    /// A log's own reductions count only if its rows give them, under some options of the reducer.
    fn rows_bear_out(&self, log: usize, claim: &Claim, rule: &Rule) -> bool {
        let Rule::Of(_, Units::Reduced(reduced, reducer)) = rule else { return true };
        let score = self.samples.scores.get_index_of(&claim.score);
        let mut tasks = HashMap::<_, Vec<_>>::new();
        for row in &self.by_log[log] {
            tasks.entry(&row.id).or_default().extend(score.and_then(|score| row.logged(score).as_f64()));
        }
        let each = |gives: &dyn Fn(&[f64], f64) -> bool| {
            reduced.iter().all(|(id, value)| tasks.get(id).is_some_and(|values| gives(values, *value)))
        };
        match reducer {
            Reducer::Counting(statistic) => {
                let mut thresholds: Vec<_> = tasks.values().flatten().copied().filter(|&value| value > 0.0).collect();
                thresholds.sort_by(f64::total_cmp);
                thresholds.dedup();
                thresholds.into_iter().take(MAX_THRESHOLDS).any(|threshold| {
                    each(&|values, value| {
                        let successes: Vec<_> =
                            values.iter().map(|&own| f64::from(u8::from(own >= threshold))).collect();
                        agree(Some(value), sealrun_stats::logged(*statistic, &successes))
                    })
                })
            }
            Reducer::Mode => each(&|values, value| {
                let mut counts = HashMap::<_, usize>::new();
                values.iter().for_each(|own| *counts.entry(own.to_bits()).or_default() += 1);
                counts.get(&value.to_bits()).is_some_and(|own| Some(own) == counts.values().max())
            }),
            Reducer::Other => false,
        }
    }

    fn has_infinity(&self, log: usize, claim: &Claim) -> bool {
        self.values(log, claim).any(is_infinite)
    }

    /// What the log's rows have for the claim's score.
    fn values(&self, log: usize, claim: &Claim) -> impl Iterator<Item = &Value> {
        let score = self.samples.scores.get_index_of(&claim.score);
        self.by_log[log].iter().filter_map(move |row| row.entry(score?))
    }

    fn figure(&self, log: usize, claim: &Claim, rule: &Rule) -> Figure {
        let figure = match rule {
            Rule::Of(statistic, units) => {
                let (values, planned) = self.unit_values(log, claim, units);
                let planned = planned as u64 + self.unlisted[log];
                Figure { value: sealrun_stats::logged(*statistic, &values), counted: values.len() as u64, planned }
            }
            Rule::Pooled(pooled) => self.pooled(log, pooled),
            Rule::Group { logs, weighs_samples } => self.group(claim, logs, *weighs_samples).unwrap_or_default(),
        };
        Figure { value: figure.value.filter(|value| value.is_finite()), ..figure }
    }

    /// The values, and how many units there are with or without one. Text counts as 0, as in Inspect.
    fn unit_values(&self, log: usize, claim: &Claim, units: &Units) -> (Vec<f64>, usize) {
        let rows = &self.by_log[log];
        let score = self.samples.scores.get_index_of(&claim.score);
        let number = |row: &Row| match (score.and_then(|score| row.entry(score)), units) {
            (None, Units::TasksWithGaps(_) | Units::SamplesWithZeros) => {
                row.status.filter(|&status| status != Status::Interrupted).map(|_| 0.0)
            }
            (None, Units::ScoredSamples) => (!row.scores.is_empty()).then_some(0.0),
            (None, _) | (Some(Value::Null), Units::Tasks(_) | Units::Samples) => None,
            (Some(value), _) => Some(value.as_f64().unwrap_or(0.0)),
        };
        let by_task = || {
            let mut tasks = IndexMap::<_, Vec<_>>::new();
            rows.iter().for_each(|row| tasks.entry(&row.id).or_default().extend(number(row)));
            tasks
        };
        match units {
            Units::Tasks(reducer) | Units::TasksWithZeros(reducer) | Units::TasksWithGaps(reducer) => {
                let tasks = by_task();
                (tasks.values().filter_map(|values| sealrun_stats::logged(*reducer, values)).collect(), tasks.len())
            }
            Units::Samples | Units::ScoredSamples | Units::SamplesWithZeros => {
                (rows.iter().filter_map(|row| number(row)).collect(), rows.len())
            }
            Units::Reduced(values, _) => (values.iter().map(|(_, value)| *value).collect(), by_task().len()),
        }
    }

    fn pooled(&self, log: usize, pooled: &Pooled) -> Figure {
        let columns: Vec<_> = pooled.parts.iter().map(|name| self.samples.scores.get_index_of(name)).collect();
        let rows = &self.by_log[log];
        // A value that couldn't be split into its parts stands under the figure's own name.
        let marks = [columns[0], self.samples.scores.get_index_of(&pooled.name)];
        let having: Vec<_> =
            rows.iter().filter(|row| marks.iter().flatten().any(|&n| row.entry(n).is_some())).collect();
        let terms = |row: &&&Row| {
            let parts: Option<Vec<_>> = columns.iter().map(|&column| row.logged(column?).as_f64()).collect();
            pooled.formula.terms(&parts?)
        };
        let terms: Option<Vec<_>> = having.iter().map(terms).collect();
        let value = terms.and_then(|terms| pooled.formula.over(&terms));
        Figure { value, counted: having.len() as u64, planned: rows.len() as u64 + self.unlisted[log] }
    }

    /// None unless each member that states the figure has been recomputed.
    fn group(&self, claim: &Claim, logs: &[usize], weighs_samples: bool) -> Option<Figure> {
        let mut total = 0.0;
        let mut weights = 0.0;
        let mut whole = Figure::default();
        for &log in logs {
            let is_like = |own: &&Claim| own.score == claim.score && !own.is_spread() && !own.is_of_group();
            let Some(own) = self.samples.logs[log].claims.iter().find(is_like) else { continue };
            let member = self.headline(log, own);
            let weight = if weighs_samples { self.by_log[log].len() as f64 } else { 1.0 };
            total += weight * member.recomputed?;
            weights += weight;
            whole.counted += member.counted;
            whole.planned += member.planned;
        }
        Some(Figure { value: Some(total / weights), ..whole })
    }
}
