//! A log is accused only on proof, and its import invents nothing. `spread.rs` has the harnesses write such logs.

use serde_json::{Value, json};

use crate::{
    imports::flaws,
    support::{
        Lab, PROJECT, has, holds,
        logs::{log, sample, scored},
        near,
    },
};

fn import(log: &Value) -> Value {
    Lab::empty().write("log.json", log.to_string()).json("import inspect log.json --out run", 0)
}

fn follows(log: &Value) -> Value {
    import(log)["audit"]["headlines"][0]["follows"].clone()
}

#[test]
fn a_figure_is_called_wrong_only_if_its_rule_is_known_and_its_rows_are_there() {
    let wrong = log("m", 50.0, vec![sample(1, 1, "C"), sample(2, 1, "I")]);
    assert_eq!(follows(&wrong), false);
    let mut old = wrong.clone();
    old["eval"]["scorers"] = Value::Null;
    assert_eq!(import(&old)["audit"]["headlines"][0]["usual"], 0.5);
    let doubts = [
        ("/eval/scorers/0/metrics/0/name", json!("accuracy")),
        ("/eval/scorers", Value::Null),
        ("/results/scores/0/metrics/accuracy", json!({"value": 50, "params": {"to_float": "mine"}})),
        ("/results", json!({"completed_samples": 3, "scores": wrong["results"]["scores"]})),
    ];
    for (place, value) in doubts {
        let mut doubtful = wrong.clone();
        *doubtful.pointer_mut(place).unwrap() = value;
        assert_eq!(follows(&doubtful), Value::Null, "{place}");
    }
}

#[test]
fn a_reducer_with_options_is_known_by_the_logs_reductions() {
    let epochs = |first: Value| vec![sample(1, 1, first), sample(1, 2, 0), sample(2, 1, 0), sample(2, 2, 0)];
    let reduced = |stated: f64, first: Value| {
        let mut log = log("m", stated, epochs(first));
        log["results"]["scores"][0]["reducer"] = "at_least_1".into();
        log["reductions"] = json!([{"scorer": "correct", "reducer": "at_least_1", "samples": [{"sample_id": 1, "value": 1}, {"sample_id": 2, "value": 0}]}]);
        follows(&log)
    };
    assert_eq!([reduced(0.5, "P".into()), reduced(0.9, "P".into())], [true, false]);
    // No threshold makes a success of zeros.
    assert_eq!(reduced(0.5, 0.into()), Value::Null);
}

#[test]
fn without_a_reducer_each_epoch_counts() {
    let mut log = log("m", 0.0, vec![sample(1, 1, 1), sample(1, 2, 0), sample(2, 1, 1), sample(2, 2, 0)]);
    log["eval"]["config"] = json!({"epochs": 2, "epochs_reducer": []});
    log["results"]["scores"][0]["metrics"] = json!({"stderr": {"value": (1.0_f64 / 12.0).sqrt()}});
    has(&import(&log)["audit"]["headlines"][0], json!({"follows": true, "counted": 4}));
}

#[test]
fn planned_positions_are_no_missing_samples() {
    let mut log = scored("m", json!([1, 0]));
    log["eval"]["dataset"] = json!({"sample_ids": [1, 2]});
    let summary = import(&log);
    assert_eq!((&summary["cells"], flaws(&summary)), (&json!(2), Vec::new()));
    log["eval"]["dataset"] = json!({"sample_ids": [1, 2, 3]});
    holds(&import(&log)["audit"]["findings"][0]["message"], "only 2 of its 3");
}

#[test]
fn an_infinite_score_is_named_and_gives_no_mean() {
    let lab = Lab::empty();
    let text = log("m", 777.0, vec![sample(1, 1, 777.0), sample(2, 1, 1)]).to_string();
    let summary = lab.write("log.json", text.replace("777.0", "Infinity")).json("import inspect log.json --out run", 0);
    assert_eq!(flaws(&summary), ["infinite_scores"]);
    lab.audit("analyze run").exits(1).says("Infinity");
}

#[test]
fn a_retry_takes_the_place_of_the_log_that_failed_and_of_no_other() {
    let lab = Lab::empty();
    let write = |name: &str, status: &str, second: u8, scores: Value| {
        let mut log = scored("m", scores);
        log["status"] = status.into();
        log["eval"]["task_id"] = "same".into();
        log["eval"]["created"] = format!("2026-01-01T00:00:0{second}Z").into();
        lab.write(&format!("logs/{name}.json"), log.to_string());
    };
    write("z", "error", 1, json!([1, null]));
    write("y", "success", 2, json!([1, 0, 1]));
    let summary = lab.json("import inspect logs --out run", 0);
    assert_eq!((flaws(&summary), &summary["cells"], &summary["files"]), (vec!["retried_log"], &json!(3), &json!(2)));
    lab.audit("compare logs/y.json logs --fail-if-worse").exits(0);
    write("x", "success", 3, json!([0, 0, 0]));
    assert_eq!(lab.json("import inspect logs --out both", 0)["cells"], 6);
}

#[test]
fn a_broken_file_is_named_and_can_be_left_out() {
    let lab = Lab::empty();
    let whole = scored("m", json!([1, 0])).to_string();
    lab.write("logs/a.json", &whole).write("logs/b.json", &whole[..whole.len() - 9]).write("logs/c.eval", "");
    lab.audit("import inspect logs --out run").exits(2).says("logs/b.json").says("--skip-broken");
    let summary = lab.json("import inspect logs --out run --skip-broken", 0);
    assert_eq!((summary["broken"].as_array().unwrap().len(), &summary["cells"]), (2, &json!(2)));
    lab.audit("compare logs/a.json logs --skip-broken").exits(0).says("Left out, as broken: logs/c.eval");
    lab.audit("import inspect logs/c.eval --out none --skip-broken").exits(2).says("no log can be read");
}

/// One task's results and samples in the folder `name`.
fn lm_eval(lab: &Lab, name: &str, entry: Value, stated: f64, values: Value) {
    let metric = entry["metric"].as_str().unwrap();
    let results =
        json!({"results": {"t": {format!("{metric},none"): stated}}, "configs": {"t": {"metric_list": [entry]}}});
    let rows =
        (0..).zip(values.as_array().unwrap()).map(|(id, value)| json!({"doc_id": id, "resps": [], metric: value}));
    lab.write(&format!("{name}/mine_2026-01-01T00-00-00.5.json"), results.to_string());
    lab.rows(&format!("{name}/samples_t_2026-01-01T00-00-00.5.jsonl"), rows);
}

#[test]
fn figures_that_are_no_means_are_recomputed() {
    let labels = json!([[1, 1], [1, 0], [0, 0], [0, 0], [1, 1]]);
    let cases = [
        ("perplexity", 2f64.exp(), json!([-1, -3])),
        ("word_perplexity", 5f64.exp(), json!([[-4, 2], [-26, 4]])),
        ("bits_per_byte", 5.0 / 2f64.ln(), json!([[-4, 2], [-26, 4]])),
        ("f1", 0.8, labels.clone()),
        ("mcc", 2.0 / 3.0, labels),
    ];
    for (metric, stated, values) in cases {
        let lab = Lab::empty();
        lm_eval(&lab, "honest", json!({"metric": metric}), stated, values.clone());
        lm_eval(&lab, "edited", json!({"metric": metric}), stated + 0.01, values);
        assert_eq!(lab.json("import lm-eval honest --out a", 0)["audit"]["headlines"][0]["follows"], true, "{metric}");
        assert_eq!(flaws(&lab.json("import lm-eval edited --out b", 0)), ["headline_mismatch"]);
        near(&lab.json("compare a b", 0)["pairings"][0]["differences"][0]["a_mean"], stated);
    }
}

#[test]
fn the_gate_takes_a_higher_perplexity_for_worse() {
    let lab = Lab::empty();
    let entry = json!({"metric": "perplexity", "higher_is_better": false});
    lm_eval(&lab, "good", entry.clone(), 1f64.exp(), json!([-1, -1]));
    lm_eval(&lab, "bad", entry, 3f64.exp(), json!([-2, -4]));
    lab.audit("compare good bad --fail-if-worse").exits(1).says("WORSE");
    let found = &lab.json("compare bad good --fail-if-worse", 0)["pairings"][0]["differences"][0];
    // Without one task, the figure is that of the other. So the jackknife's error is half their distance.
    near(&found["ci_high"], 1f64.exp() - 3f64.exp() + 12.706_204_736_174_7 * (4f64.exp() - 2f64.exp()) / 2.0);
}

#[test]
fn the_gate_refuses_values_that_a_tasks_own_function_joins() {
    let lab = Lab::empty();
    let entry = json!({"metric": "perplexity", "aggregation": "def mine(items): ...", "higher_is_better": false});
    lm_eval(&lab, "a", entry, 9.0, json!([-1, -2]));
    lab.audit("compare a a").exits(0).says("not known to be the mean");
    lab.audit("compare a a --fail-if-worse").exits(1).says("unknown_direction");
}

#[test]
fn an_unfinished_harbor_trial_is_a_failed_cell_of_its_jobs_agent() {
    let lab = Lab::empty();
    let config =
        |task: &str| json!({"task": {"path": task}, "agent": {"import_path": "my:Bot", "model_name": "r/lab/big"}});
    let result = json!({
        "trial_name": "a__1", "task_name": "a", "config": config("a"), "verifier_result": {"rewards": {"reward": 1}},
        "agent_info": {"name": "bot", "model_info": {"provider": "r", "name": "lab/big"}},
    });
    let job = json!({"n_total_trials": 2, "stats": {"evals": {"bot__lab-big__adhoc": {"metrics": [{"mean": 1}]}}}});
    lab.write("job/a__1/result.json", result.to_string()).write("job/b__1/config.json", config("b").to_string());
    let summary = lab.write("job/result.json", job.to_string()).json("import harbor job --out run", 0);
    assert_eq!(flaws(&summary), ["unfinished_log", "errored_samples"]);
    assert_eq!(summary["audit"]["headlines"][0]["follows"], true);
    assert_eq!(lab.query("select arm, status from cells"), json!([["bot", "completed"], ["bot", "interrupted"]]));
    // Only one of them shows the task's input.
    lab.copy(lab.path("job"), "other");
    let steps = json!({"schema_version": "ATIF-v1.2", "agent": {"name": "bot"}, "steps": [{"source": "user", "message": "Do it."}]});
    lab.write("other/a__1/agent/trajectory.json", steps.to_string());
    assert_eq!(lab.json("compare job other --missing drop-task", 0)["pairings"][0]["confounds"], json!([]));
}

/// The released program made these imports.
#[test]
fn an_old_import_keeps_its_cells_and_gets_an_erratum_and_a_fair_audit() {
    let lab = Lab::empty();
    lab.copy(format!("{PROJECT}/tests/it/fixtures/rules-1/logs"), ".");
    for (run, cells, misread) in [("positions", 4, 2), ("oracle", 2, 1), ("perplexity", 2, 2), ("percent", 2, 0)] {
        let report = lab.json(&format!("verify {run} --trust signer.pub"), 0);
        assert_eq!(report["errata"][0]["cells"].as_array().map_or(0, Vec::len), misread, "{run}");
        assert!(flaws(&report).iter().all(|code| !["headline_mismatch", "missing_samples"].contains(code)), "{run}");
        let rows = lab.audit(&format!("cells {run} --trust signer.pub --format jsonl")).exits(0).out;
        assert_eq!(rows.lines().count(), cells, "{run}");
    }
}

#[test]
fn a_score_that_is_not_its_scorers_is_found_and_one_under_its_scorers_name_is_recomputed() {
    let mut edited = scored("m", json!([1, 1]));
    for (n, value) in ["I", "C"].into_iter().enumerate() {
        let event = json!({"event": "score", "scorer": "correct", "score": {"value": value}});
        edited["samples"][n]["events"].as_array_mut().unwrap().push(event);
    }
    holds(&import(&edited)["audit"]["findings"][0]["message"], "1 of 2 samples: `t1/1` (`correct` was I and is 1)");
    let mut keyed = log("m", 0.9, vec![sample(1, 1, json!({"correct": 1, "format": 0}))]);
    keyed["eval"]["scorers"][0]["metrics"] = json!({"*": [{"name": "inspect_ai/accuracy"}]});
    assert_eq!(follows(&keyed), false);
}

#[test]
fn harbors_agents_that_differ_in_provider_or_options_stay_apart() {
    let lab = Lab::empty();
    for (n, (provider, effort)) in [("lab", "low"), ("lab", "high"), ("host", "low")].into_iter().enumerate() {
        let result = json!({
            "trial_name": n.to_string(), "task_name": "a", "config": {"agent": {"kwargs": {"effort": effort}}},
            "agent_info": {"name": "bot", "model_info": {"provider": provider, "name": "m"}},
            "verifier_result": {"rewards": {"reward": n}},
        });
        lab.write(&format!("job/{n}/result.json"), result.to_string());
    }
    let stats = json!({"evals": {"bot__m__adhoc": {"metrics": [{"mean": 1}]}}});
    lab.write("job/result.json", json!({"n_total_trials": 3, "finished_at": "then", "stats": stats}).to_string());
    let summary = lab.json("import harbor job --out run", 0);
    assert_eq!((flaws(&summary), &summary["audit"]["headlines"][0]["follows"]), (Vec::new(), &json!(true)));
    let expected =
        json!([["lab/m", "bot effort=low", 0], ["lab/m", "bot effort=high", 1], ["host/m", "bot effort=low", 2]]);
    assert_eq!(lab.query("select model, arm, reward from cells"), expected);
}
