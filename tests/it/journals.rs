//! The runs in `journals/`, which every later version must still check.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::Path,
};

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
fn every_run_of_rules_version_1_verifies_replays_and_analyzes() {
    let files = files(&Path::new(PROJECT).join("journals"));
    let runs = files.iter().filter_map(|file| file.strip_suffix("/run.jsonl"));
    let runs = runs.filter(|run| run.starts_with("v1") && !run.contains("sources"));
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

/// The verdicts of a kept run, and hashes of its cells and of its results.
fn reading_of(run: &str) -> String {
    let json = |command: &str| {
        let said = ask(&format!("{command} journals/v2/{run} --json"));
        (said.code, said.out.parse::<Value>().unwrap_or_default())
    };
    let codes = |list: &Value| Value::from_iter(list.as_array().into_iter().flatten().map(|it| it["code"].clone()));
    let hash = |text: String| format!("{:.12}", Digest::of(text.as_bytes()));
    let (verify, report) = json("verify");
    let (replay, replayed) = json("replay");
    assert_eq!(replayed["divergences"].as_array().map_or(0, Vec::len), 0, "{run}");
    let (analyze, analysis) = json("analyze");
    let numbers = |list: &str| {
        let results = analysis[list].as_array().into_iter().flatten();
        Value::from_iter(results.map(|it| json!([it["name"], it["estimate"], it["ci_low"], it["ci_high"], it["p"]])))
    };
    let scores = ask(&format!("cells journals/v2/{run} --format csv")).out;
    format!(
        "{run}: verify {verify} {} {} {}, replay {replay}, analyze {analyze} {} {}, cells {}\n",
        codes(&report["findings"]),
        codes(&report["stamps"]),
        hash(json!([report["root"], report["usage"]]).to_string()),
        codes(&analysis["refusals"]),
        hash(json!([numbers("summaries"), numbers("contrasts")]).to_string()),
        hash(scores),
    )
}

#[test]
fn every_run_of_rules_version_2_reads_as_it_did_when_it_was_released() {
    let folders = fs::read_dir(Path::new(PROJECT).join("journals/v2")).unwrap();
    let runs: BTreeSet<_> = folders.map(|folder| folder.unwrap().file_name().into_string().unwrap()).collect();
    let found: String = runs.iter().map(|run| reading_of(run)).collect();
    assert_eq!(found, include_str!("fixtures/rules-2/runs.txt"));
}

#[test]
fn the_kept_runs_have_every_kind_of_event_and_every_origin() {
    let new = ["model_changed", "given_up", "compacted", "state_read", "labelled", "notarized"];
    check_coverage("journals/v1", &new);
    check_coverage("journals/v2", &[]);
}

/// `unknown` are the kinds of event that these runs' version doesn't have.
fn check_coverage(folder: &str, unknown: &[&str]) {
    let root = Path::new(PROJECT).join(folder);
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
        let kinds = kinds.filter(|kind| unknown.iter().all(|new| kind != new));
        kinds
            .chain(origins)
            .for_each(|word| assert!(seen.contains(word), "no run of {folder} has the {word} of {name}"));
    }
}

#[test]
fn the_readme_shows_the_real_result_of_the_real_example() {
    let readme = fs::read_to_string(Path::new(PROJECT).join("README.md")).unwrap();
    for command in ["verify", "analyze"] {
        let output = on_kept(&format!("{command} journals/v2/calculator"));
        assert!(readme.contains(&output), "the README lacks\n{output}");
    }
    for (rules, folder) in [(Rules::V1, "v1"), (Rules::V2, "v2")] {
        let study = Study::load_under(Path::new(PROJECT).join("examples/calculator"), rules).unwrap();
        let plan = Digest::of(&study.plan().to_bytes());
        assert!(on_kept(&format!("verify journals/{folder}/calculator --json")).contains(&plan.to_string()));
    }
}
