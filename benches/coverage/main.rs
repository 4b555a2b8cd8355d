//! `cargo bench --bench coverage` simulates each interval's coverage and each test's and family's
//! error rate under the null, and fails if a default method misses its target from 30 units up.

mod methods;
mod worlds;

use std::process::ExitCode;

use rayon::prelude::*;
use sealrun::internals::stats::Stream;

/// Tasks, or clusters.
const UNITS: [usize; 5] = [10, 30, 60, 100, 300];
const ENOUGH_UNITS: usize = 30;
const LEAST_COVERAGE: f64 = 93.5;
const MOST_ERROR: f64 = 6.5;

/// One method in one kind of world.
pub struct Case {
    name: &'static str,
    is_default: bool,
    /// At each of the nine rates.
    rounds: u64,
    /// From the units and the rate: whether the interval covered the truth, or the test erred.
    trial: fn(&mut Stream, usize, f64) -> bool,
}

impl Case {
    /// The percentage of trials that came out true, over rates from 0.1 to 0.9.
    fn measure(&self, units: usize) -> f64 {
        let at_rate = |tenths: u64| {
            let mut stream = Stream::new(Stream::new(1000 * tenths + units as u64).bits());
            (0..self.rounds).filter(|_| (self.trial)(&mut stream, units, tenths as f64 / 10.0)).count()
        };
        100.0 * (1..=9).into_par_iter().map(at_rate).sum::<usize>() as f64 / (9 * self.rounds) as f64
    }
}

/// Prints a Markdown table, and tells whether every default met its target.
fn table(title: &str, cases: &[Case], meets: fn(f64) -> bool) -> bool {
    println!(
        "\n| {title} | {} |\n|---|{}",
        UNITS.map(|units| units.to_string()).join(" | "),
        "---:|".repeat(UNITS.len())
    );
    let row = |case: &Case| {
        let found = UNITS.map(|units| (units, case.measure(units)));
        let met = !case.is_default || found.iter().all(|&(units, share)| units < ENOUGH_UNITS || meets(share));
        let name = if case.is_default { format!("**{}**", case.name) } else { case.name.into() };
        println!(
            "| {name} | {} |{}",
            found.map(|(_, share)| format!("{share:.1}")).join(" | "),
            if met { "" } else { " MISSED" }
        );
        met
    };
    cases.iter().map(row).filter(|met| !met).count() == 0
}

fn main() -> ExitCode {
    // `cargo bench NAME` is about the other benchmarks.
    if std::env::args().skip(1).any(|word| !word.starts_with('-') && word != "coverage") {
        return ExitCode::SUCCESS;
    }
    let covered = table("Coverage of 95% intervals, in %", &methods::intervals(), |share| share >= LEAST_COVERAGE);
    let level = table("Errors of 5% tests, in %", &methods::tests(), |share| share <= MOST_ERROR);
    if covered && level { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
