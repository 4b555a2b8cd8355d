//! The protocol study, against its reference script on SciPy and statsmodels.

use std::{fs, path::Path, process::Command};

use crate::support::{Figure, audit, figure, median, seconds};

const ROUNDS: usize = 7;

pub fn against_the_reference() -> Vec<Figure> {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    if !shared.join("data/protocol-study").is_dir() {
        println!("  skipped: it needs the reference data in ../shared");
        return Vec::new();
    }
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for file in ["cells.csv", "study.toml"] {
        fs::copy(shared.join("data/protocol-study").join(file), dir.path().join(file)).unwrap();
    }
    let round = |n: usize| {
        let mut script = Command::new("python3");
        script.arg(shared.join("baseline/protocol_analysis.py")).arg(dir.path().join("cells.csv"));
        [
            seconds(|| audit(dir.path(), &format!("import table cells.csv --study study.toml --out run{n}"))),
            seconds(|| audit(dir.path(), &format!("analyze run{n} --out results{n}"))),
            seconds(|| assert!(script.output().unwrap().status.success(), "it needs SciPy, statsmodels and pandas")),
        ]
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let [import, analyze, reference] = [0, 1, 2].map(|step| median(rounds.iter().map(|round| round[step]).collect()));
    vec![
        figure("ms to import the table", import * 1e3, None),
        figure("ms to verify, analyze and write every output", analyze * 1e3, None),
        figure("ms for the reference script", reference * 1e3, None),
        figure("both of ours, as a percentage of that", 100.0 * (import + analyze) / reference, 10.0),
    ]
}
