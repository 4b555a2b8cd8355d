//! Two sides in a figure that is no mean, such as perplexity or F1. Its error is the jackknife's over the tasks.

use super::{Placed, estimate::Estimate, scores::Score, tasks::Task};
use crate::analysis::frame::as_number;
use sealrun_core::plan::{Interval, Test};
use sealrun_stats as stats;
use sealrun_stats::{Student, Tails};

/// None if either side's figure can't be computed.
pub fn estimate(pair: [Placed; 2], scores: &[Score; 2], tasks: &[Task], alpha: f64) -> Option<Estimate> {
    let side = |n: usize| {
        let formula = scores[n].formula?;
        let terms = |task: &Task| {
            let row = pair[n].1.tasks.get(task.name)?[0];
            let parts: Option<Vec<_>> = scores[n].columns.iter().map(|column| as_number(column.get(row))).collect();
            formula.terms(&parts?)
        };
        let terms: Vec<_> = tasks.iter().map(terms).collect::<Option<_>>()?;
        Some((formula.over(&terms)?, formula.without_each(&terms)))
    };
    let (a, a_without) = side(0)?;
    let (b, b_without) = side(1)?;
    let student = a_without.zip(b_without).and_then(|(a_without, b_without)| {
        let differences: Vec<_> = b_without.iter().zip(a_without).map(|(b, a)| b - a).collect();
        // What is only rounding is no spread.
        Student::jackknife(b - a, &differences).filter(|student| student.error > 1e-9 * (a.abs() + b.abs()))
    });
    let widest = scores[0].formula?.range().map_or(f64::INFINITY, |[low, high]| high - low);
    let ends = student.and_then(|student| student.interval(alpha));
    let (test, p) = match student.and_then(|student| student.test(0.0)) {
        Some(tails) => (Test::PairedT, Tails::both(tails)),
        // Every task moves the figure alike, as the same difference on all of them would.
        None => (Test::Permutation, stats::Sample::of(&vec![b - a; tasks.len()]).sign_flip(1, 0)),
    };
    Some(Estimate {
        sides: [a, b],
        difference: b - a,
        ends: ends.map(|(low, high)| (low.max(-widest), high.min(widest))),
        interval: Interval::T,
        test,
        p,
        units: tasks.len() as u64,
        cluster: None,
        flipped: Vec::new(),
    })
}
