//! An Inspect log that holds 1 GB of JSON, against Inspect's own reader.

use crate::support::{Figure, audit, figure, folder, median, peak, script, seconds};

const ROUNDS: usize = 3;

pub fn against_inspect() -> Vec<Figure> {
    let Ok(python) = std::env::var("HARNESS_PYTHON") else {
        println!("  skipped: it needs HARNESS_PYTHON, with Inspect AI");
        return Vec::new();
    };
    let dir = folder();
    let mut figures = Vec::new();
    let dir = dir.path();
    for file in ["log.eval", "log.json"] {
        let [bytes, samples] = script(dir, &python, &["inspect_log.py", "write", file]);
        assert!(bytes >= 1e9);
        let round = |n| {
            let took = seconds(|| audit(dir, &format!("import inspect {file} --out {file}.{n}")));
            (took, peak(dir))
        };
        let (times, peaks): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
        let ours = median(times);
        let verify = seconds(|| audit(dir, &format!("verify {file}.0")));
        let [theirs, memory, read] = script(dir, &python, &["inspect_log.py", "read", file]);
        assert_eq!(read, samples);
        figures.extend([
            figure(format!("{file}: MB of JSON, in {samples} samples"), bytes / 1e6, None),
            figure("  s to import it", ours, None),
            figure("  MiB at the import's peak", peaks.into_iter().fold(0.0, f64::max), 256.0),
            figure("  s to verify the import", verify, None),
            figure(format!("  s for Inspect to read it, in {memory:.0} MiB"), theirs, None),
            figure("  the import, as a percentage of that", 100.0 * ours / theirs, 20.0),
        ]);
    }
    figures
}
