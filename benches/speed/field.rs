//! The main workload by this program, by a bare loop, from Python and by Inspect AI, against one mock.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use crate::{
    mock,
    support::{Cost, Figure, audit, bytes_below, command, figure, median, script},
    workload::{self, AT_ONCE, TURNS},
};

const EPISODES: usize = 200;
const ROUNDS: usize = 5;

pub fn against_inspect() -> Vec<Figure> {
    let asked = Arc::new(AtomicUsize::new(0));
    let counted = asked.clone();
    let url = mock::start_raw(move |request| {
        counted.fetch_add(usize::from(request.contains("turns=")), Ordering::Relaxed);
        workload::reply(request)
    });
    let did_it_all = || assert_eq!(asked.swap(0, Ordering::Relaxed), EPISODES * TURNS);
    let dir = workload::study(&url, EPISODES, TURNS);
    let dir = dir.path();
    let cost = |words: String| {
        let cost = Cost::of(&mut command(dir, &words), 0);
        did_it_all();
        cost
    };
    let round =
        |n| (cost(format!("run study.json --jobs {AT_ONCE} --out {n}")), cost(format!("bare-run {url} {EPISODES}")));
    let (ours, bare): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    let ours = Cost::median(&ours);
    let bare = Cost::median(&bare);
    audit(dir, "pack 0 --out run.zst");
    let packed = bytes_below(&dir.join("run.zst")) as f64;
    let mut figures = vec![
        figure("s of CPU to run 200 episodes of 10 turns", ours.cpu_s, None),
        figure(format!("  as a multiple of a bare loop's {:.2}", bare.cpu_s), ours.cpu_s / bare.cpu_s, 1.2),
        figure("s of wall time", ours.wall_s, None),
        figure(format!("  as a multiple of a bare loop's {:.2}", bare.wall_s), ours.wall_s / bare.wall_s, 1.2),
        figure("MiB at the peak", ours.peak_mib, None),
        figure("MB in its pack", packed / 1e6, None),
    ];
    let Ok(python) = std::env::var("PEERS_PYTHON") else {
        println!("  Inspect is skipped: it needs PEERS_PYTHON, with Inspect AI");
        return figures;
    };
    let sizes = [EPISODES, TURNS, AT_ONCE].map(|n| n.to_string());
    let [wall, cpu, memory, log] =
        script(dir, &python, &["peers.py", "inspect", &url, &sizes[0], &sizes[1], &sizes[2]]);
    did_it_all();
    figures.extend([
        figure(format!("CPU, as a percentage of Inspect's {cpu:.1} s"), 100.0 * ours.cpu_s / cpu, 100.0 / 50.0),
        figure(format!("wall time, of its {wall:.1} s"), 100.0 * ours.wall_s / wall, 100.0 / 20.0),
        figure(format!("memory, of its {memory:.0} MiB"), 100.0 * ours.peak_mib / memory, 100.0 / 10.0),
        figure(format!("the pack, of its log of {:.2} MB", log / 1e6), 100.0 * packed / log, 100.0),
    ]);
    let Ok(python) = std::env::var("WHEEL_PYTHON") else {
        println!("  Python is skipped: it needs WHEEL_PYTHON, with an optimized wheel");
        return figures;
    };
    let round = |_| {
        let cost: [f64; 3] = script(dir, &python, &["cost.py", "field_python.py", &url, &sizes[2]]);
        did_it_all();
        cost
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let [own_cpu, own_memory, import] = [0, 1, 2].map(|n| median(rounds.iter().map(|cost| cost[n]).collect()));
    figures.extend([
        figure(format!("from Python, {own_cpu:.2} s of CPU, as a percentage of Inspect's"), 100.0 * own_cpu / cpu, 5.0),
        figure(format!("  {own_memory:.1} MiB, of its memory"), 100.0 * own_memory / memory, 25.0),
        figure("ms to import sealrun", 1e3 * import, 100.0),
    ]);
    figures
}
