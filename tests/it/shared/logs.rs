//! Logs that the other harnesses really wrote.

use serde_json::{Value, json};

use super::{data, read};
use crate::{
    imports::flaws,
    support::{Lab, files, has, near},
};

/// Imports a copy of a file or a folder into `run`.
fn imported(format: &str, path: &str) -> (Lab, Value) {
    let lab = Lab::new();
    let (folder, name) = path.rsplit_once('/').unwrap();
    let summary = lab.copy(data(folder), "in").json(&format!("import {format} in/{name} --out run"), 0);
    lab.audit("verify run").exits(0);
    (lab, summary)
}

fn meaning(score: &Value) -> Option<f64> {
    let letter = [("C", 1.0), ("I", 0.0)].into_iter().find(|(letter, _)| score == letter).map(|(_, value)| value);
    letter.or(score.as_f64()).or(score.as_bool().map(f64::from))
}

#[test]
#[ignore = "needs the reference data"]
fn inspects_logs_give_the_values_that_inspect_reads() {
    let truths = read("inspect/generated/truth.json")["logs"].take();
    assert_eq!(truths.as_object().unwrap().len(), 6);
    for (name, truth) in truths.as_object().unwrap() {
        let (lab, summary) = imported("inspect", &format!("inspect/generated/{name}"));
        let cells = lab.cells();
        let samples = truth["samples"].as_array().unwrap();
        assert_eq!(cells.iter().filter(|cell| cell["status"] != "missing").count(), samples.len(), "{name}");
        for sample in samples {
            let id = sample["id"].to_string().trim_matches('"').to_owned();
            let cell = cells.iter().find(|cell| cell["task"] == id && cell["seed"] == sample["epoch"]).unwrap();
            let status = match (&sample["error"], &sample["limit"]) {
                (Value::String(_), _) => "infrastructure_failure",
                (_, Value::String(_)) => "tokens_exhausted",
                _ => "completed",
            };
            has(cell, json!({"status": status, "model": truth["model"]}));
            for (scorer, score) in sample["scores"].as_object().unwrap() {
                let parts = score
                    .as_object()
                    .map(|parts| parts.iter().map(|(key, it)| (format!("{scorer}_{key}"), it)).collect());
                for (column, value) in parts.unwrap_or(vec![(scorer.clone(), score)]) {
                    assert_eq!(cell[&column].as_f64(), meaning(value), "{column} of {id} in {name}");
                }
            }
            for usage in sample["usage"].as_object().unwrap().values() {
                has(cell, json!({"input_tokens": usage["input_tokens"], "output_tokens": usage["output_tokens"]}));
            }
            let of = |kind: &str, field: &str| -> Value {
                let rows = lab.query(&format!(
                    "select data ->> '{field}' from events where cell = {} and kind = '{kind}'",
                    cell["cell"].to_string().replace('"', "'")
                ));
                rows.as_array().unwrap().iter().map(|row| row[0].clone()).collect()
            };
            assert_eq!(of("generation_logged", "messages"), sample["model_input_lengths"], "{id} in {name}");
            assert_eq!(sample["tool_events"], of("tool_logged", "name").as_array().unwrap().len());
            assert_eq!(of("sample_ended", "answer")[0], sample["completion"]);
        }
        let stated = truth["metrics"].as_array().into_iter().flatten();
        let stated: Vec<_> =
            stated.flat_map(|it| it["metrics"].as_object().unwrap().values().map(move |value| (it, value))).collect();
        let headlines = summary["audit"]["headlines"].as_array().unwrap();
        assert_eq!(headlines.len(), stated.len());
        for (headline, (entry, value)) in headlines.iter().zip(stated) {
            near(&headline["recomputed"], value.as_f64().unwrap());
            has(headline, json!({"follows": true, "counted": entry["scored_samples"]}));
        }
    }
}

#[test]
#[ignore = "needs the reference data"]
fn the_paired_logs_give_the_discordant_pairs_of_their_truth() {
    let truth = read("inspect/generated/truth.json")["logs"].take();
    let [a, b] = ["paired_a.eval", "paired_b.eval"].map(|name| truth[name]["samples"].as_array().unwrap());
    let only = |mine: &[Value], theirs: &[Value]| -> Vec<String> {
        let passes = |it: &&Value| it["scores"]["includes"] == "C";
        let alone = |it: &&Value| {
            !theirs.iter().filter(passes).any(|other| (&other["id"], &other["epoch"]) == (&it["id"], &it["epoch"]))
        };
        mine.iter().filter(passes).filter(alone).map(|it| it["id"].to_string()).collect()
    };
    let a_only = only(a, b);
    let b_only = only(b, a);
    let lab = Lab::empty();
    let found = lab.copy(data("inspect/generated"), ".").json("compare paired_a.eval paired_b.eval", 0);
    let found = &found["pairings"][0]["differences"][0];
    assert_eq!(found["cell_pairs"], json!({"n": 16, "a_only": a_only.len(), "b_only": b_only.len()}));
    let [a_only, b_only] = [a_only, b_only].map(std::collections::BTreeSet::from_iter);
    has(found, json!({"n": 8, "a_only": a_only.len(), "b_only": b_only.len()}));
    let flipped = found["flipped"].as_array().unwrap().iter().map(|it| it["task"].as_str().unwrap());
    assert!(flipped.eq(a_only.union(&b_only)));
    assert!(include_str!("../../../docs/compare.md").contains(&lab.audit("compare paired_a.eval paired_b.eval").out));
}

#[test]
#[ignore = "needs the reference data and Harbor's models"]
fn every_public_log_imports_and_exports_unless_it_has_no_samples() {
    let empty = ["2025-05-12T20-28-13-04-00_no-samples.json", "log_with_nan.txt"];
    for (format, folder) in [("inspect", "inspect/public"), ("harbor", "atif")] {
        for name in files(&data(folder)) {
            if empty.contains(&&*name) {
                Lab::empty()
                    .copy(data(folder), ".")
                    .audit(&format!("import {format} {name} --out run"))
                    .exits(2)
                    .says("holds no samples");
                continue;
            }
            let (lab, summary) = imported(format, &format!("{folder}/{name}"));
            assert!(!flaws(&summary).contains(&"headline_mismatch"), "{name}");
            lab.audit("export atif run --out atif").exits(0);
            lab.script_of("HARBOR_PYTHON", "harbor_job.py", &["check", "atif"])
                .exits(0)
                .says(&format!("{} valid", summary["cells"]));
        }
    }
}

#[test]
#[ignore = "needs the reference data"]
fn a_continued_trajectory_counts_its_copied_steps_once() {
    let stem = "atif/hello-world-context-summarization-linear-history.trajectory";
    let (lab, summary) = imported("harbor", &format!("{stem}.json"));
    let steps = [".json", ".cont-1.json"]
        .map(|end| read(&format!("{stem}{end}"))["steps"].as_array().unwrap().clone())
        .concat();
    let own = steps.iter().filter(|step| step["is_copied_context"] != true);
    let tokens: u64 = own.filter_map(|step| step["metrics"]["completion_tokens"].as_u64()).sum();
    assert_eq!(lab.query("select sum(output_tokens) from generations")[0][0], tokens);
    // Its stated total is higher, but it also counts the subagents whose files are missing.
    assert_eq!(flaws(&summary), ["unscored_samples", "missing_file"]);
}

#[test]
#[ignore = "needs the reference data"]
fn lm_evals_cut_samples_are_missing_and_their_headlines_are_not_recomputed() {
    let (lab, summary) = imported("lm-eval", "lm-eval/gsm8k_two_models");
    assert_eq!(flaws(&summary), ["missing_samples", "missing_samples"]);
    has(&summary["audit"]["headlines"][0], json!({"claimed": 0.75, "follows": null, "counted": 3, "planned": 100}));
    assert_eq!(lab.query("select sum(exact_match_strict_match) from cells group by log"), json!([[1], [2]]));
    assert_eq!(lab.refusals(), ["missing_cells"]);
    assert!(flaws(&imported("lm-eval", "lm-eval/math_perturbed").1).contains(&"missing_samples"));
}

#[test]
#[ignore = "needs the reference data"]
fn margin_arenas_trials_import_and_replay_to_their_ledger_cases() {
    for (name, case) in read("margin/ledger-cases.json").as_object().unwrap() {
        let (lab, _) = imported("margin", &format!("margin/{name}"));
        let counts = ["output_tokens", "tool_calls", "verification_runs", "sessions", "unsettled_tokens"];
        let mut expected: Value = counts.into_iter().map(|count| (count, case[count].clone())).collect();
        expected["status"] = case["status"].as_str().unwrap().replace("submitted_or_stopped", "completed").into();
        has(&lab.cell(), expected.clone());
        assert_eq!(lab.each("generation_logged", "/cap"), case["caps"], "{name}");

        // The tools give what the log has for their arguments.
        let results = lab.events("tool_logged").into_iter().filter(|it| it["denial"].is_null());
        let answers: String = results
            .map(|it| format!("'{}') echo '{}';; ", it["arguments"].as_str().unwrap(), it["output"].as_str().unwrap()))
            .collect();
        let tool = |verification| json!({"command": ["sh", "-c", format!("case $(cat) in {answers} esac")], "stateless": true, "verification": verification});
        let score = lab.cell()["includes"].clone();
        let input = lab.each("sample_started", "/input")[0].take();
        std::fs::rename(lab.path("run"), lab.path("logs")).unwrap();
        lab.rows("tasks.jsonl", [json!({"id": "s0", "input": input, "target": "42"})]).patch(json!({
            "max_attempts": 1,
            "models": {"m": {"api": "recorded", "path": "logs", "retries": 0}},
            "limits": case["limits"],
            "tools": {"echo": null, "lookup": tool(false), "check": tool(true)},
        }));
        lab.try_run();
        has(&lab.cell(), expected);
        assert_eq!(lab.cell()["correct"], score, "{name}");
        assert_eq!(lab.each("generation_started", "/reserved/output_tokens"), case["caps"], "{name}");
    }
}

#[test]
#[ignore = "needs the reference data"]
fn a_trial_whose_chain_or_ledger_is_wrong_is_refused() {
    let lab = Lab::empty();
    let journal =
        files(&lab.copy(data("margin/plain"), "in").path("in")).into_iter().find(|file| file.ends_with("events.jsonl"));
    let journal = format!("in/{}", journal.unwrap());
    let whole = lab.read(&journal);
    let refused = |text: &str, cause: &str| {
        lab.write(&journal, text).audit("import margin in --out run").exits(1).says("events.jsonl, line").says(cause);
        assert!(!lab.path("run").exists());
    };
    refused(&whole.replacen("It is 42", "It is 43", 1), "doesn't hash");
    refused(
        &whole.split_inclusive('\n').enumerate().filter(|(n, _)| *n != 2).map(|(_, line)| line).collect::<String>(),
        "dropped",
    );
    // Nothing is signed, so anyone can chain an edit again.
    let rechain = "import hashlib, json, sys
head = '0' * 64
for line in open(sys.argv[1], encoding='utf-8'):
    row = json.loads(line) | {'previous_sha256': head}
    del row['sha256']
    head = hashlib.sha256(json.dumps(row, sort_keys=True, separators=(',', ':'), ensure_ascii=False).encode()).hexdigest()
    print(json.dumps(row | {'sha256': head}))";
    lab.write(&journal, regex::Regex::new(r#""cap": ?8192"#).unwrap().replace(&whole, r#""cap":9000"#).as_bytes());
    let rechained =
        std::process::Command::new("python3").args(["-c", rechain]).arg(lab.path(&journal)).output().unwrap();
    refused(&String::from_utf8(rechained.stdout).unwrap(), "its cap is 9000, and the ledger gives 8192");
}
