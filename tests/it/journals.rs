//! The runs in `journals/`, which every later version must still check.

use std::{collections::HashSet, fs, path::Path};

use sealrun::{journal::Digest, plan::Rules, study::Study};
use serde_json::{Value, json};

use crate::support::{Lab, PROJECT, Said, files, parse_lines};

fn ask(words: &str) -> Said {
    Said::from(
        Lab::empty().command(&format!("{words} --trust journals/signer.pub")).current_dir(PROJECT).output().unwrap(),
    )
}

fn on_kept(words: &str) -> String {
    ask(words).exits(0).out
}

#[test]
fn every_kept_run_verifies_replays_and_analyzes() {
    let files = files(&Path::new(PROJECT).join("journals"));
    let runs = files.iter().filter_map(|file| file.strip_suffix("/run.jsonl")).filter(|run| !run.contains("sources"));
    let mut codes = Vec::new();
    for run in runs {
        let [verify, replay] = ["verify", "replay"].map(|command| ask(&format!("{command} journals/{run} --json")));
        let [report, replayed] = [&verify, &replay].map(|said| said.out.parse::<Value>().unwrap());
        assert!(
            report["findings"].as_array().unwrap().iter().all(|found| found["code"] == "incomplete_run"),
            "{report}"
        );
        assert_eq!(replayed["divergences"], json!([]));
        on_kept(&format!("analyze journals/{run}"));
        codes.extend(((verify.code, replay.code) != (0, 0)).then_some((run, verify.code, replay.code)));
    }
    // A recording's replay is unproved without its program, and one run was closed with a cell that failed.
    assert_eq!(codes, [("v1/recording-fork", 0, 3), ("v1/troubled", 3, 3)]);
}

#[test]
fn the_kept_runs_have_every_kind_of_event_and_every_origin() {
    let root = Path::new(PROJECT).join("journals");
    let mut seen = HashSet::new();
    for file in files(&root).iter().filter(|file| file.ends_with(".jsonl")) {
        let text = fs::read_to_string(root.join(file)).unwrap();
        let first: Value = text.lines().next().unwrap().parse().unwrap();
        let schema = first["kind"].as_str().unwrap().split('_').next().unwrap();
        seen.extend(parse_lines(&text, &format!("{schema}-line")).into_iter().map(|line| line["kind"].clone()));
        seen.insert(first["data"]["origin"].clone());
    }
    for (name, schema) in sealrun::internals::schema::all()
        .iter()
        .filter(|(name, _)| ["run-line", "episode-line", "sample-line"].contains(name))
    {
        let kinds = schema["oneOf"].as_array().unwrap().iter().map(|kind| &kind["properties"]["kind"]["const"]);
        let origins = schema["$defs"]["Origin"]["oneOf"].as_array().unwrap().iter().map(|origin| &origin["const"]);
        // Runs are kept only of released rules, and version 1 has no such events.
        let kinds = kinds.filter(|kind| {
            ["model_changed", "given_up", "compacted", "state_read", "labelled", "notarized"]
                .iter()
                .all(|new| kind != new)
        });
        kinds.chain(origins).for_each(|word| assert!(seen.contains(word), "no kept run has the {word} of {name}"));
    }
}

#[test]
fn the_readme_shows_the_real_result_of_the_real_example() {
    let readme = fs::read_to_string(Path::new(PROJECT).join("README.md")).unwrap();
    for command in ["verify", "analyze"] {
        let output = on_kept(&format!("{command} journals/v1/calculator"));
        assert!(readme.contains(&output), "the README lacks\n{output}");
    }
    let study = Study::load_under(Path::new(PROJECT).join("examples/calculator"), Rules::V1).unwrap();
    let plan = Digest::of(&study.plan().to_bytes());
    assert!(on_kept("verify journals/v1/calculator --json").contains(&plan.to_string()));
}
