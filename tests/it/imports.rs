//! Importing other harnesses' logs. `shared/logs.rs` has those that they really wrote.

use serde_json::{Value, json};

use crate::support::{
    Lab, files, forge, has, holds,
    logs::{log, members, sample, scored, zip},
    near,
};

fn with_log(log: &Value) -> Lab {
    let lab = Lab::new();
    lab.write("log.json", log.to_string());
    lab
}

/// The codes of an import's findings.
pub fn flaws(summary: &Value) -> Vec<&str> {
    summary["audit"]["findings"].as_array().unwrap().iter().map(|it| it["code"].as_str().unwrap()).collect()
}

fn import(lab: &Lab) -> Value {
    lab.json("import inspect log.json --out run", 0)
}

#[test]
fn a_log_becomes_events_that_verify_and_its_bytes_are_kept() {
    let lab = with_log(&log("m", 0.75, vec![sample(1, 1, "C"), sample("b", 1, "P")]));
    assert_eq!(flaws(&import(&lab)), [""; 0]);
    let report = lab.json("verify run", 0);
    has(
        &report["verdicts"],
        json!({"integrity": "holds", "completeness": "not_applicable", "replay": "not_applicable"}),
    );
    has(&report["usage"], json!({"input_tokens": 60, "output_tokens": 24, "model_calls": 4}));
    has(&lab.cells()[1], json!({"task": "b", "status": "completed", "tool_calls": 1, "correct": 0.5, "cost": null}));
    assert_eq!(lab.each("tool_logged", "/output"), json!(["hello", "hello"]));
    assert!(lab.evidence().contains(&lab.read("log.json")));
    lab.audit("show run b").exits(0).says("score: correct = 0.5 (P)").says("→ echo {\"say\":\"hello\"}");
    near(&lab.json("analyze run --out results", 0)["summaries"][0]["estimate"], 0.75);
    lab.audit("analyze run --check results").exits(0);
    lab.audit("replay run").exits(0);
    for words in [
        "run study.json --out run --resume",
        "close run --reason x",
        "rescore run --study study.json --out r",
        "diff run run",
    ] {
        lab.audit(words).exits(2).says("import");
    }
}

#[test]
fn each_kind_of_flaw_is_reported() {
    type Edit = fn(&mut Value);
    let cases: [(Edit, &[&str]); 12] = [
        (|log| log["results"]["scores"][0]["metrics"]["accuracy"]["value"] = 0.9.into(), &["headline_mismatch"]),
        (|log| log["samples"].as_array_mut().unwrap().push(sample("t3", 1, Value::Null)), &["errored_samples"]),
        (|log| log["eval"]["dataset"] = json!({"sample_ids": ["t1", "t2", "t3"]}), &["missing_samples"]),
        (|log| log["samples"].as_array_mut().unwrap().push(sample("t1", 1, 1)), &["duplicate_samples"]),
        (|log| log["eval"]["config"] = json!({"token_limit": 41}), &["limit_overrun"]),
        (|log| log["samples"][0]["model_usage"]["m"]["output_tokens"] = 3.into(), &["usage_mismatch"]),
        (
            |log| log["stats"] = json!({"model_usage": {"m": {"input_tokens": 1, "output_tokens": 1}}}),
            &["usage_mismatch"],
        ),
        (|log| log["samples"][0]["model_usage"]["m"]["total_tokens"] = 1.into(), &["usage_mismatch"]),
        (
            |log| (log["eval"]["config"], log["samples"][0]["total_time"]) = (json!({"time_limit": 10}), 26.into()),
            &["limit_overrun"],
        ),
        (
            |log| log["samples"][0]["scores"]["correct"]["history"] = json!([{"value": 0}, {"value": 1}]),
            &["edited_scores"],
        ),
        (|log| log["samples"][0]["scores"]["safe"] = json!({"value": null}), &["unscored_samples"]),
        (|log| log["status"] = "started".into(), &["unfinished_log"]),
    ];
    for (edit, expected) in cases {
        let mut edited = scored("m", json!([1, 0]));
        edit(&mut edited);
        let lab = with_log(&edited);
        let summary = import(&lab);
        assert_eq!(flaws(&summary), expected);
        assert_eq!(lab.json("verify run", 0)["audit"], summary["audit"]);
        lab.audit("cells run").says(expected[0]);
    }
}

#[test]
fn an_errored_sample_is_a_failed_cell_even_if_the_log_scores_it() {
    let mut flawed = scored("m", json!([1, 1, 0]));
    flawed["samples"][1]["error"] = json!({"message": "boom"});
    let lab = with_log(&flawed);
    import(&lab);
    has(&lab.cells()[1], json!({"status": "infrastructure_failure", "correct": null}));
    assert_eq!(lab.refusals(), ["failed_cells"]);
    lab.write("a.toml", "[analysis]\nmissing = \"drop-task\"\n[[analysis.summaries]]\nendpoint = \"corect\"");
    lab.audit("import inspect log.json --study a.toml --out second").exits(2).says("did you mean `correct`?");
    assert!(!lab.path("second").exists());
    lab.edit("a.toml", "corect", "correct").audit("import inspect log.json --study a.toml --out second").exits(0);
    has(&lab.json("analyze second", 0)["summaries"][0], json!({"estimate": 0.5, "n": 2}));
}

#[test]
fn a_key_holder_cannot_change_what_the_original_gives() {
    let edits =
        [(r#""value":0.0"#, r#""value":1.0"#), (r#""output_tokens":7"#, r#""output_tokens":1"#), ("hello", "bye")];
    for (from, to) in edits {
        let lab = with_log(&scored("m", json!([0])));
        import(&lab);
        forge::reseal(lab.edit(&lab.episodes()[0], from, to));
        assert_eq!(lab.findings("run", 1), ["import_mismatch"], "{from}");
    }
    let lab = with_log(&scored("m", json!([0, 1])));
    import(&lab);
    let gone = lab.episodes().remove(0);
    let journal = lab.read("run/run.jsonl");
    let kept = journal.lines().filter(|line| !line.contains(&gone[16..32])).map(|line| format!("{line}\n"));
    std::fs::remove_file(lab.path(&gone)).unwrap();
    forge::reseal(lab.write("run/run.jsonl", kept.collect::<String>()));
    assert_eq!(lab.findings("run", 1), ["missing_file"]);
}

#[test]
fn a_change_to_any_file_of_an_import_shows() {
    let lab = with_log(&scored("m", json!([1])));
    import(&lab);
    for file in files(&lab.path("run")).iter().filter(|file| !file.starts_with('.')).map(|file| format!("run/{file}")) {
        let whole = lab.read(&file);
        lab.write(&file, whole.replacen('e', "f", 1)).audit("verify run").exits(1);
        std::fs::remove_file(lab.path(&file)).unwrap();
        lab.audit("verify run").exits(1);
        lab.write(&file, whole);
    }
    lab.write("run/blobs/extra", "x").audit("verify run").exits(1).says("unexpected_file");
}

#[test]
fn an_archive_and_pythons_spellings_read_like_plain_json() {
    let plain = scored("m", json!([1, 0.5]));
    let lab = with_log(&plain);
    let nan = format!("{plain:#}").replace(r#""target": "42""#, r#""target": "NaN", "total_time": NaN"#);
    lab.write("a/log.eval", zip(&members(plain))).write("b/log.json", format!("\u{feff}{}", nan.replace('\n', "\r\n")));
    let cells = |path: &str| {
        lab.audit(&format!("import inspect {path} --out {path}.run")).exits(0);
        lab.audit(&format!("cells {path}.run")).exits(0).out
    };
    let expected = cells("log.json");
    assert_eq!([cells("a"), cells("b")], [&*expected; 2]);
    lab.audit("show b.run t1").says("target\n  | NaN");
}

#[test]
fn what_cannot_be_read_is_refused_by_name_and_leaves_nothing() {
    let good = scored("m", json!([1, 0]));
    let mut lab = Lab::empty();
    let with = |name: &str, bytes: Vec<u8>| zip(&[members(good.clone()), vec![(name.into(), bytes)]].concat());
    let whole = zip(&members(good.clone()));
    let text = good.to_string();
    let mut damaged = whole.clone();
    damaged[90] ^= 1;
    lab.env.push(("SOME_API_KEY".into(), "sk-0123456789abcdefghij".into()));
    let cases = [
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (damaged, "`samples/t1_epoch_1.json` is damaged"),
        (with("samples/t3_epoch_1.json", vec![b' '; 80 << 20]), "decompression bomb"),
        (with("samples/t3_epoch_1.json", format!("[{}0]", "0,".repeat(2 << 20)).into()), "a hundred values"),
        (with("samples/t3_epoch_1/sample.json", b"{}".into()), "chunked layout"),
        (with("samples/t3_epoch_1.json", b"[1]".into()), "unknown layout"),
        (
            with("samples/t3_epoch_1.json", sample("t3", 1, "sk-0123456789abcdefghij").to_string().into()),
            "SOME_API_KEY",
        ),
        (text[..text.len() - 40].into(), "cut short"),
        (br#"{"rows": []}"#.into(), "no log of Inspect's"),
        (Vec::new(), "empty"),
    ];
    for (bytes, cause) in cases {
        lab.write("in/log.eval", bytes)
            .audit("import inspect in/log.eval --out out/run")
            .exits(2)
            .says("in/log.eval")
            .says(cause)
            .says("hint:");
        assert_eq!(std::fs::read_dir(lab.path("out")).unwrap().count(), 0, "{cause}");
    }
    lab.write("in/log.eval", whole).audit("import lm-eval in --out run").exits(2).says("`audit import inspect`");
}

#[test]
fn a_folder_gives_every_log_and_names_what_it_leaves_out() {
    let lab = Lab::empty();
    for (name, model) in [("x/a.json", "m"), ("x/deep/b.json", "m"), ("x/c.json", "n")] {
        lab.write(name, scored(model, json!([1])).to_string());
    }
    let summary = lab.write("x/notes.txt", "").json("import inspect x x/a.json --out run", 0);
    has(&summary, json!({"files": 3, "cells": 3, "skipped": ["x/notes.txt"]}));
    assert_eq!(
        lab.query("select model, arm from cells"),
        json!([["m", "a.json"], ["n", "default"], ["m", "deep/b.json"]])
    );
}

#[test]
fn logged_replies_answer_a_study_until_it_asks_otherwise() {
    let lab = with_log(&scored("m", json!([1])));
    lab.rows("tasks.jsonl", [json!({"id": "t1", "input": "Task t1?", "target": "42"})]);
    lab.audit("import inspect log.json --out logs").exits(0);
    lab.patch(json!({"max_attempts": 1, "models": {"m": {"api": "recorded", "path": "logs"}}})).run();
    has(&lab.cell(), json!({"correct": 1, "output_tokens": 12, "tool_calls": 1}));
    lab.patch(json!({"tools": {"echo": {"command": ["echo", "other"]}}})).audit("run study.json --out other").exits(3);
    lab.audit("show other t1").says("request 2 is not the logged one: it lacks `hello`");
    lab.tasks(2).audit("run study.json --out more").exits(2).says("no replies for task `t2`");
}

#[test]
#[ignore = "needs Harbor's models"]
fn a_harbor_job_keeps_its_errored_trial_as_a_failed_cell() {
    let lab = Lab::empty();
    lab.script_of("HARBOR_PYTHON", "harbor_job.py", &["write", "job"]).exits(0);
    let summary = lab.json("import harbor job --out run", 0);
    assert_eq!(flaws(&summary), ["errored_samples"]);
    holds(&summary["audit"]["findings"][0]["message"], "count as 0");
    has(&summary["audit"]["headlines"][0], json!({"claimed": 0.375, "recomputed": 0.375, "follows": true}));
    let expected = json!([
        ["add", 1, "completed", 1, 100, 20, 1],
        ["add", 2, "completed", 0.5, 100, 20, 1],
        ["sort", 1, "completed", 0, 100, 20, 1],
        ["sort", 2, "infrastructure_failure", null, null, null, 0],
    ]);
    assert_eq!(
        lab.query(
            "select task, seed, status, reward, input_tokens, output_tokens, tool_calls from cells order by 1, 2"
        ),
        expected
    );
    lab.audit("show run sort/2").exits(0).says("the container did not start");
    // Newer versions of Harbor take the mean of the three trials that have a reward.
    lab.edit("job/result.json", "0.375", "0.5");
    let summary = lab.json("import harbor job --out newer", 0);
    assert_eq!(flaws(&summary), ["errored_samples"]);
    holds(&summary["audit"]["findings"][0]["message"], "left out");
    lab.edit("job/result.json", "0.5", "0.625");
    assert_eq!(flaws(&lab.json("import harbor job --out edited", 0)), ["headline_mismatch", "errored_samples"]);
    let mut result: Value = serde_json::from_str(&lab.read("job/result.json")).unwrap();
    let evals = result["stats"]["evals"].as_object_mut().unwrap();
    evals.values_mut().for_each(|it| it["pass_at_k"] = json!({"1": 0.25}));
    let summary = lab.write("job/result.json", result.to_string()).json("import harbor job --out passes", 0);
    has(&summary["audit"]["headlines"][1], json!({"metric": "pass@1", "recomputed": 0.25, "follows": true}));
    let trial = files(&lab.path("job")).into_iter().find(|file| file.starts_with("add")).unwrap();
    lab.copy(lab.path("job").join(trial.split('/').next().unwrap()), "job/copy");
    std::fs::remove_file(lab.path("job/result.json")).unwrap();
    let summary = lab.json("import harbor job --out copied", 0);
    assert_eq!(flaws(&summary), ["missing_file", "errored_samples", "duplicate_samples"]);
}

#[test]
fn parts_of_a_score_keep_apart_from_other_scores_and_give_no_false_alarm() {
    let mut log = scored("m", json!([1]));
    log["samples"][0]["scores"] = json!({"correct": {"value": [1, 0]}, "d": {"value": {"a": 1}}, "d_a": {"value": 0}});
    let lab = with_log(&log);
    let summary = import(&lab);
    assert_eq!((flaws(&summary), &summary["audit"]["headlines"][0]["follows"]), (Vec::new(), &Value::Null));
    has(&lab.cells()[0], json!({"correct_1": 0, "d.a": 1, "d_a": 0}));
    log["samples"][0]["scores"] = json!({"a_b": {"value": {"c": 1}}, "a": {"value": {"b_c": 0}}});
    with_log(&log).audit("import inspect log.json --out run").exits(2).says("both be named `a_b_c`");
}

#[test]
fn the_figure_of_an_lm_eval_group_is_recomputed() {
    for (claimed, follows) in [(0.25, true), (0.5, true), (0.9, false)] {
        let lab = Lab::empty();
        let results = json!({
            "results": {"a": {"acc,none": 1}, "b": {"acc,none": 0}, "both": {"acc,none": claimed}},
            "group_subtasks": {"both": ["a", "b"]},
        });
        let row = |id: u8, acc: &str| json!({"doc_id": id, "resps": [], "metrics": ["acc"], "acc": acc});
        lab.write("in/results_1.json", results.to_string()).rows("in/samples_a_1.jsonl", [row(0, "1.0")]);
        lab.rows("in/samples_b_1.jsonl", (0..3).map(|id| row(id, "False")));
        let summary = lab.json("import lm-eval in --out run", 0);
        has(&summary["audit"]["headlines"][1], json!({"metric": "mean over both", "follows": follows, "counted": 4}));
        assert_eq!(flaws(&summary).len(), usize::from(!follows));
    }
}

#[test]
fn a_score_that_has_to_be_renamed_is_named_wherever_its_old_name_could_mislead() {
    let mut log = scored("m", json!([1]));
    log["samples"][0]["scores"] = json!({"correct": {"value": 1}, "status": {"value": 0}});
    let lab = with_log(&log);
    let said = "score `status` is called `score_status` here";
    lab.audit("import inspect log.json --out run").exits(0).says(said);
    log["eval"]["model"] = "other".into();
    lab.write("other.json", log.to_string());
    for words in
        ["show run", "cells run", "query run select(status)from(cells)", "analyze run", "compare log.json other.json"]
    {
        lab.audit(words).exits(0).says(said);
    }
    has(&lab.cells()[0], json!({"status": "completed", "score_status": 0}));
}
