//! `verify` and `replay`, against a bare loop and against margin-arena's check of its chain.

use std::path::Path;

use crate::{
    mock,
    support::{Cost, Figure, audit, bytes_below, command, figure, folder, median, script},
    workload::{self, TURNS},
};

const GENERATIONS: usize = 20_000;
const LONG: usize = 100;
const ROUNDS: usize = 5;

fn seconds(dir: &Path, words: &str, threads: usize) -> f64 {
    Cost::of(command(dir, words).env("RAYON_NUM_THREADS", threads.to_string()), 0).wall_s
}

pub fn against_a_bare_loop() -> Vec<Figure> {
    let url = mock::start_raw(workload::reply);
    let [usual, long] = [TURNS, LONG].map(|turns| workload::study(&url, GENERATIONS / turns, turns));
    let [usual, long] = [usual.path(), long.path()];
    [usual, long].iter().for_each(|dir| _ = audit(dir, "run study.json --jobs 10 --out run"));
    let jobs = [("bare-read run", 1), ("verify run", 1), ("verify run", 2), ("replay run", 1), ("replay run", 2)];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| jobs.map(|(words, threads)| seconds(usual, words, threads))).collect();
    let [bare, ours @ ..] = [0, 1, 2, 3, 4].map(|n| median(rounds.iter().map(|round| round[n]).collect()));
    let megabytes = bytes_below(&usual.join("run")) as f64 / 1e6;
    let mut figures = vec![figure("MB a second that a bare loop reads", megabytes / bare, None)];
    for (name, times) in ["verify", "replay"].into_iter().zip(ours.chunks(2)) {
        figures.extend([
            figure(format!("MB a second to {name}, on one core"), megabytes / times[0], None),
            figure("  its time, as a multiple of the bare loop's", times[0] / bare, 1.15),
            figure("  its time on two cores, as a percentage of that on one", 100.0 * times[1] / times[0], 100.0 / 1.7),
        ]);
    }
    let Ok(python) = std::env::var("PEERS_PYTHON") else {
        println!("  margin-arena is skipped: it needs PEERS_PYTHON, with margin-arena");
        return figures;
    };
    let [theirs] = script(long, &python, &["peers.py", "margin", &LONG.to_string()]).map(|it: f64| it * 1e6);
    for name in ["verify", "replay"] {
        let each =
            median((0..ROUNDS).map(|_| seconds(long, &format!("{name} run"), 1)).collect()) * 1e6 / GENERATIONS as f64;
        figures.extend([
            figure(format!("µs a generation to {name} episodes of 100 turns, on one core"), each, None),
            figure(format!("  as a percentage of margin-arena's {theirs:.0}"), 100.0 * each / theirs, 100.0 / 30.0),
        ]);
    }
    figures
}

pub fn start_up() -> Vec<Figure> {
    let dir = folder();
    audit(dir.path(), "demo --out demo");
    let times = (0..21).map(|_| Cost::of(&mut command(dir.path(), "verify demo/run"), 0).wall_s);
    vec![figure("ms to verify the demo", median(times.collect()) * 1e3, 50.0)]
}
