//! `cargo bench --bench coverage` simulates each interval's coverage and each test's and family's
//! error rate under the null, and fails if a default method misses its target. `cargo bench ranks` has only the rank ranges, and
//! `cargo bench labels` only the corrected intervals.

mod intervals;
mod labels;
mod ranks;
mod tests;
mod worlds;

use std::process::ExitCode;

use rayon::prelude::*;
use sealrun::internals::stats::Stream;

use intervals::{Drawn, Target};

pub const ALPHA: f64 = 0.05;
pub const DRAWS: usize = 1000;
/// Tasks, or clusters.
const UNITS: [usize; 5] = [10, 30, 60, 100, 300];
/// The true rates, in percent.
const INTERVAL_RATES: [u64; 13] = [2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98];
const TEST_RATES: [u64; 9] = [10, 20, 30, 40, 50, 60, 70, 80, 90];
/// A default test errs at most this often, in percent, from so many units up.
const MOST_ERROR: f64 = 6.5;
const ENOUGH_UNITS: usize = 30;

/// One simulated study, from its units and its true rate.
pub type Trial<T> = fn(&mut Stream, usize, f64) -> T;

/// One method in one kind of world.
pub struct Case<T> {
    name: &'static str,
    is_default: bool,
    /// At each rate.
    rounds: u64,
    trial: Trial<T>,
}

pub fn default<T>(name: &'static str, trial: Trial<T>) -> Case<T> {
    Case { name, is_default: true, rounds: 4000, trial }
}

pub fn other<T>(name: &'static str, trial: Trial<T>) -> Case<T> {
    Case { is_default: false, ..default(name, trial) }
}

pub fn slow<T>(name: &'static str, trial: Trial<T>) -> Case<T> {
    Case { rounds: 500, ..other(name, trial) }
}

impl<T: Send> Case<T> {
    /// The trials at each rate.
    fn simulate(&self, units: usize, rates: &[u64]) -> Vec<Vec<T>> {
        let at_rate = |&percent: &u64| {
            let mut stream = Stream::new(Stream::new(100 * percent + units as u64).bits());
            (0..self.rounds).map(|_| (self.trial)(&mut stream, units, percent as f64 / 100.0)).collect()
        };
        rates.par_iter().map(at_rate).collect()
    }

    fn print_row(&self, cells: &[String], is_met: bool) {
        let name = if self.is_default { format!("**{}**", self.name) } else { self.name.into() };
        println!("| {name} | {} |{}", cells.join(" | "), if is_met { "" } else { " MISSED" });
    }
}

fn percent<'a, T: 'a>(trials: impl IntoIterator<Item = &'a T>, holds: fn(&T) -> bool) -> f64 {
    let held: Vec<_> = trials.into_iter().map(holds).collect();
    100.0 * held.iter().filter(|&&held| held).count() as f64 / held.len() as f64
}

fn print_head(title: &str, more: &[&str]) {
    let columns: Vec<_> = UNITS.iter().map(usize::to_string).chain(more.iter().map(|&name| name.to_owned())).collect();
    println!("\n| {title} | {} |\n|---|{}", columns.join(" | "), "---:|".repeat(columns.len()));
}

/// Prints the row, and tells whether the interval met its target.
fn interval_row(case: &Case<Drawn>, target: Option<Target>) -> bool {
    let mut cells = Vec::new();
    let mut is_met = true;
    let mut width = 0.0;
    for units in UNITS {
        let trials = case.simulate(units, &INTERVAL_RATES);
        let average = percent(trials.iter().flatten(), Drawn::covers);
        let worst = trials.iter().map(|at_rate| percent(at_rate, Drawn::covers)).fold(100.0, f64::min);
        is_met &= target.is_none_or(|target| target.is_met(units, average, worst));
        cells.push(format!("{average:.1} ({worst:.1})"));
        if units == ENOUGH_UNITS {
            let widths: Vec<_> = trials.iter().flatten().filter_map(Drawn::width).collect();
            width = widths.iter().sum::<f64>() / widths.len() as f64;
        }
    }
    cells.push(format!("{width:.3}"));
    case.print_row(&cells, is_met);
    is_met
}

/// Prints the row, and tells whether the test met its target.
fn test_row(case: &Case<bool>) -> bool {
    let errors = UNITS.map(|units| percent(case.simulate(units, &TEST_RATES).iter().flatten(), |&erred| erred));
    let keeps_level = UNITS.iter().zip(errors).all(|(&units, errors)| units < ENOUGH_UNITS || errors <= MOST_ERROR);
    let is_met = !case.is_default || keeps_level;
    case.print_row(&errors.map(|errors| format!("{errors:.1}")), is_met);
    is_met
}

fn main() -> ExitCode {
    if std::env::args().any(|word| word == "ranks") {
        return if ranks::print_rows() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    if std::env::args().any(|word| word == "labels") {
        return if labels::print_rows() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    // `cargo bench NAME` is about the other benchmarks.
    if std::env::args().skip(1).any(|word| !word.starts_with('-') && word != "coverage") {
        return ExitCode::SUCCESS;
    }
    print_head("Coverage of 95% intervals, in %: on average (at the worst rate)", &["Width at 30"]);
    let mut met: Vec<_> = intervals::cases().iter().map(|(case, target)| interval_row(case, *target)).collect();
    print_head("Errors of 5% tests, in %", &[]);
    met.extend(tests::cases().iter().map(test_row));
    met.extend([ranks::print_rows(), labels::print_rows()]);
    if met.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
