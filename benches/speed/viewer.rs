//! The viewer on a run of 100,000 cells, in Chromium.

use std::fs;

use serde_json::json;

use crate::support::{Figure, audit, figure, median, script, study};

const CELLS: usize = 100_000;
const ROUNDS: usize = 3;

pub fn first_screen() -> Vec<Figure> {
    if std::env::var_os("NODE_PATH").is_none() {
        println!("  skipped: it needs Chromium, and NODE_PATH with playwright-core");
        return Vec::new();
    }
    let arms = json!({"plain": {"baseline": true}, "hint": {"system": "Think."}});
    let dir = study(CELLS / 2, json!({"models": {"m": {"api": "scripted", "path": "replies.jsonl"}}, "arms": arms}));
    fs::write(dir.path().join("replies.jsonl"), json!({"replies": ["It is 42."]}).to_string()).unwrap();
    audit(dir.path(), "run study.json --out run --jobs 64");
    audit(dir.path(), "pack run --out run.zst");
    let program = std::env::current_exe().unwrap();
    let mut figures = Vec::new();
    for run in ["run", "run.zst"] {
        let rounds =
            [(); ROUNDS].map(|()| script::<4>(dir.path(), "node", &["viewer.cjs", program.to_str().unwrap(), run]));
        let [first, verdict, grid, sorted] =
            [0, 1, 2, 3].map(|n| median(rounds.iter().map(|round| round[n]).collect()));
        figures.extend([
            figure(format!("{run}: ms from the command to the first screen"), first, 1000.0),
            figure("  ms from the command to the verdict", verdict, None),
            figure("  further ms to the grid", grid, None),
            figure("  ms to sort it", sorted, None),
        ]);
    }
    figures
}
