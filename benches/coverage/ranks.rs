//! How often the rank ranges of all models hold at once.

use rayon::prelude::*;
use sealrun::internals::stats::{Stream, rank_ranges};

use crate::{
    ALPHA,
    worlds::{SEEDS, normal, toss},
};

const MODELS: [usize; 4] = [3, 10, 25, 50];
const TASKS: [usize; 2] = [30, 200];
const ROUNDS: u64 = 2000;
const LEAST_PERCENT: f64 = 94.0;
/// How far the models' skills are apart, from the first to the last. Equal models are the hardest case.
const SPREADS: [f64; 3] = [0.0, 0.3, 3.0];

/// A model's value on a task, from its skill less the task's difficulty.
type Draw = fn(&mut Stream, f64) -> f64;

fn passes(stream: &mut Stream, edge: f64) -> f64 {
    toss(stream, 1.0 / (1.0 + (-edge).exp()))
}

/// Prints a row for each kind of score, and tells whether all met the target.
pub fn print_rows() -> bool {
    let of_seeds: Draw = |stream, edge| (0..SEEDS).map(|_| passes(stream, edge)).sum::<f64>() / SEEDS as f64;
    let amount: Draw = |stream, edge| (edge / 2.0 + normal(stream)).exp();
    let kinds: [(_, Draw, _); 4] = [
        ("Rates", passes, 1),
        ("Means over 4 seeds", of_seeds, 1),
        ("Rates in clusters of 4", passes, 4),
        ("Log-normal amounts", amount, 1),
    ];
    let models = MODELS.map(|models| models.to_string()).join(" | ");
    println!(
        "\n| All rank ranges hold, in %, at the worst spread and size | {models} |\n|---|{}",
        "---:|".repeat(MODELS.len())
    );
    let mut is_met = true;
    for (name, draw, size) in kinds {
        let worlds = || SPREADS.into_iter().flat_map(|spread| TASKS.map(|tasks| (spread, tasks)));
        let worst = MODELS.map(|models| {
            let percent = |(spread, tasks)| World { draw, models, spread, tasks, size }.percent();
            worlds().map(percent).fold(100.0, f64::min)
        });
        let is_row_met = worst.iter().all(|&percent| percent >= LEAST_PERCENT);
        let cells = worst.map(|percent| format!("{percent:.1}")).join(" | ");
        println!("| {name} | {cells} |{}", if is_row_met { "" } else { " MISSED" });
        is_met &= is_row_met;
    }
    is_met
}

struct World {
    draw: Draw,
    models: usize,
    spread: f64,
    tasks: usize,
    /// The tasks in a cluster, for all of which a model has the same further skill.
    size: usize,
}

impl World {
    fn percent(&self) -> f64 {
        let held = (0..ROUNDS).into_par_iter().filter(|&round| self.holds(&mut Stream::new(Stream::new(round).bits())));
        100.0 * held.count() as f64 / ROUNDS as f64
    }

    fn holds(&self, stream: &mut Stream) -> bool {
        let difficulties: Vec<_> = (0..self.tasks).map(|_| 1.5 * normal(stream)).collect();
        let clusters: Vec<_> = (0..self.tasks).map(|task| task / self.size).collect();
        let of_model = |model: usize| {
            let skill = self.spread * (0.5 - model as f64 / (self.models - 1) as f64);
            let further: Vec<_> = (0..self.tasks).map(|_| if self.size > 1 { normal(stream) } else { 0.0 }).collect();
            let edges =
                difficulties.iter().zip(&clusters).map(|(difficulty, &cluster)| skill + further[cluster] - difficulty);
            edges.map(|edge| (self.draw)(stream, edge)).collect()
        };
        let values: Vec<_> = (0..self.models).map(of_model).collect();
        let ranges = rank_ranges(&values, (self.size > 1).then_some(&clusters), ALPHA);
        // Equal models have every rank.
        let truth = |rank| if self.spread == 0.0 { [1, self.models] } else { [rank, rank] };
        ranges.iter().zip((1..).map(truth)).all(|(range, truth)| range[0] <= truth[0] && truth[1] <= range[1])
    }
}
