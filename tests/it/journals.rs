//! The runs in `journals/`, which every later version must still check.

use std::{fs, path::Path};

use sealrun::{journal::Digest, study::Study};

use crate::support::{Lab, PROJECT, parse_lines};

fn on_kept(words: &str) -> String {
    let output = Lab::empty().command(&format!("{words} --trust journals/signer.pub")).current_dir(PROJECT).output();
    crate::support::Said::from(output.unwrap()).exits(0).out
}

#[test]
fn every_kept_run_verifies_replays_and_analyzes() {
    let files = crate::support::files(&Path::new(PROJECT).join("journals"));
    let runs: Vec<_> = files.iter().filter_map(|file| file.strip_suffix("/run.jsonl")).collect();
    assert!(!runs.is_empty());
    for run in runs {
        for command in ["verify", "replay", "analyze"] {
            on_kept(&format!("{command} journals/{run}"));
        }
    }
    for file in files.iter().filter(|file| file.ends_with(".jsonl")) {
        let schema = if file.ends_with("/run.jsonl") { "run-line" } else { "episode-line" };
        parse_lines(&fs::read_to_string(Path::new(PROJECT).join("journals").join(file)).unwrap(), schema);
    }
}

#[test]
fn the_readme_shows_the_real_result_of_the_real_example() {
    let readme = fs::read_to_string(Path::new(PROJECT).join("README.md")).unwrap();
    for command in ["verify", "analyze"] {
        let output = on_kept(&format!("{command} journals/v1/calculator"));
        assert!(readme.contains(&output), "the README lacks\n{output}");
    }
    let plan = Digest::of(&Study::load(Path::new(PROJECT).join("examples/calculator")).unwrap().plan().to_bytes());
    assert!(on_kept("verify journals/v1/calculator --json").contains(&plan.to_string()));
}
