//! The verifier in Chromium, against `audit verify` on one core.

use crate::{
    mock,
    support::{Cost, Figure, audit, bytes_below, command, figure, median, script},
    workload::{self, TURNS},
};

const EPISODES: usize = 2_000;
const ROUNDS: usize = 3;

pub fn against_native() -> Vec<Figure> {
    let (Ok(page), Some(_)) = (std::env::var("CHECK_PAGE"), std::env::var_os("NODE_PATH")) else {
        println!("  skipped: it needs CHECK_PAGE with the built page, Chromium, and NODE_PATH with playwright-core");
        return Vec::new();
    };
    let study = workload::study(&mock::start_raw(workload::reply), EPISODES, TURNS);
    let dir = study.path();
    audit(dir, "run study.json --jobs 10 --out run");
    audit(dir, "pack run --out run.zst");
    let rounds = |measure: &dyn Fn() -> f64| median((0..ROUNDS).map(|_| measure()).collect());
    let native = rounds(&|| Cost::of(command(dir, "verify run.zst").env("RAYON_NUM_THREADS", "1"), 0).wall_s);
    let in_page = rounds(&|| script::<1>(dir, "node", &["browser.cjs", &page, "run.zst"])[0]);
    let megabytes = bytes_below(&dir.join("run")) as f64 / 1e6;
    vec![
        figure("MB a second that `audit` verifies, on one core", megabytes / native, None),
        figure("MB a second that the page verifies", megabytes / in_page, None),
        figure("  its time, as a multiple of `audit`'s", in_page / native, 4.0),
    ]
}
