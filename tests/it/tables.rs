//! Tables from elsewhere, and the rules for their missing cells.

use serde_json::{Value, json};

use crate::support::{Lab, files, forge, has, near};

/// Four tasks, two models and three arms. Task `n` is solved from the `n`th arm on, and by the big model always.
pub fn table() -> Lab {
    let lab = Lab::empty();
    let mut csv = "task,repo,model,arm,ok,tokens\n".to_owned();
    for (task, model, arm) in
        (1..=4).flat_map(|task| ["small", "big"].map(|model| [0, 1, 2].map(|arm| (task, model, arm)))).flatten()
    {
        let ok = u8::from(model == "big" || arm >= task);
        csv += &format!("t{task},r{},{model},{},{ok},{}.5\n", task % 2, ["a", "b", "c"][arm], 10 * task + arm);
    }
    let study = json!({
        "table": {"task_count": 4, "factors": {"model": ["small", "big"], "arm": ["a", "b", "c"]}, "labels": ["repo"]},
        "analysis": {
            "checks": [{"by": ["repo"], "require": "count(distinct task) = 2"}],
            "summaries": [{"endpoint": "ok", "by": ["model", "arm"]}],
            "contrasts": [{"endpoint": "ok", "by": ["model"], "compare": "all-pairs", "test": "mcnemar"}],
            "gates": [{"name": "g", "by": ["model"], "choose": "arm", "require": "sum(tokens) > 0", "order": "avg(ok) desc"}],
        },
    });
    lab.write("t.csv", csv).write("study.json", study.to_string());
    lab
}

impl Lab {
    /// Imports `t.csv` into `run`, in the place of any earlier one.
    #[track_caller]
    pub fn import(&self) -> &Self {
        let _ = std::fs::remove_dir_all(self.path("run"));
        self.audit("import table t.csv --study study.json --out run").exits(0);
        self
    }

    pub fn without_rows(&self, holding: &str) -> &Self {
        self.write(
            "t.csv",
            self.read("t.csv")
                .lines()
                .filter(|row| !row.contains(holding))
                .map(|row| format!("{row}\n"))
                .collect::<String>(),
        )
    }
}

fn results(lab: &Lab) -> Value {
    let analysis = lab.import().json("analyze run", 0);
    json!(["summaries", "contrasts", "gates"].map(|part| &analysis[part]))
}

#[test]
fn an_import_keeps_its_bytes_and_claims_only_that_they_are_unchanged() {
    let lab = table();
    let report = lab.import().json("verify run", 0);
    has(&report, json!({"origin": "imported", "episodes": 0}));
    has(
        &report["verdicts"],
        json!({"integrity": "holds", "replay": "not_applicable", "registration": "not_applicable"}),
    );
    let original = format!("run/blobs/{}", lab.each("imported", "/source")[0].as_str().unwrap());
    assert_eq!(lab.read(&original), lab.read("t.csv"));
    lab.audit("analyze run").exits(0).says("registration is not verifiable here");
    lab.audit("cells run --format csv").exits(0).says("task,model,arm,repo,ok,tokens\nt1,small,a,r1,0,10.5\n");
    lab.audit("show run").exits(0).says("t.csv, 24 rows");
    lab.audit("replay run").exits(0);
    lab.audit("close run").exits(2).says("it is an import");
    lab.audit("run study.json --out other").exits(2).says("audit import table");
    lab.audit("import table t.csv --study study.json --out run").exits(2).says("never overwritten");

    lab.edit("run/run.jsonl", r#""rows":24"#, r#""rows":23"#);
    forge::reseal(&lab);
    assert_eq!(lab.findings("run", 1), ["import_mismatch"]);
    lab.import().edit(&original, ",0,", ",1,");
    assert_eq!(
        (lab.findings("run", 1), lab.refusals()),
        (vec!["changed_blob".into()], vec!["unverified_evidence".into()])
    );
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let lab = table();
    let clean = lab.read("t.csv");
    let expected = results(&lab);
    let (header, rows) = clean.split_once('\n').unwrap();
    let as_json =
        |row: &str| Value::Object(header.split(',').map(str::to_owned).zip(row.split(',').map(Value::from)).collect());
    for saved in [
        format!("\u{feff}Results\r\n\r\n{}\r\n{}\r\n,,,,,\r\n", header.to_uppercase(), rows.replace('\n', "\r\n")),
        clean.replace(',', ";").replace('.', ","),
        clean.replace(',', "\t").replace("\tsmall", "\t Small "),
        clean.replace(",1,", ",TRUE,").replace(",0,", ",0.0,"),
        format!("{header}\n{}", rows.lines().rev().collect::<Vec<_>>().join("\n")),
    ] {
        assert_eq!(results(lab.write("t.csv", &saved)), expected, "{saved}");
    }
    lab.rows("t.jsonl", rows.lines().map(as_json))
        .audit("import table t.jsonl --study study.json --out other")
        .exits(0);
    assert_eq!(lab.json("analyze other", 0)["gates"], expected[2]);
}

#[test]
fn a_table_longer_than_a_batch_of_rows_comes_out_whole_and_in_order() {
    let lab = Lab::empty();
    let rows: String = (0..2500).map(|n| format!("t{n},a,{n}\n")).collect();
    let table = format!("task,model,tokens\n{rows}");
    let design = json!({"task_count": 2500, "factors": {"model": ["a"]}});
    let study = json!({"table": design, "analysis": {"summaries": [{"endpoint": "tokens"}]}});
    lab.write("t.csv", &table).write("study.json", study.to_string()).import();
    assert_eq!(lab.audit("cells run --format csv").exits(0).out, table);
}

#[test]
fn a_table_that_cannot_be_read_leaves_no_run() {
    for (from, to, says) in [
        ("task,", "problem,", "no column `task`"),
        (",ok,", ",okay,", "no column `ok`"),
        (",tokens", ",OK", "differ only in letter case"),
        ("t1,r1,small,a,0,", "t1,r1,small,a,", "line 2: the row has 5 fields"),
    ] {
        let lab = table();
        lab.edit("t.csv", from, to).audit("import table t.csv --study study.json --out run").exits(2).says(says);
        assert_eq!(files(&lab.path(".")), ["home/signing.key", "study.json", "t.csv"]);
    }
}

#[test]
fn a_dropped_task_leaves_every_level_of_the_compared_factor() {
    let lab = table();
    lab.patch(json!({"analysis": {"missing": "drop-task", "endpoints": {"ok": {"range": [0, 1]}}}}));
    let analysis = lab.without_rows("t1,r1,small,a").import().json("analyze run --out results", 0);
    let each = |list: &str, key: &str| {
        analysis[list].as_array().unwrap().iter().map(|found| found[key].clone()).collect::<Value>()
    };
    assert_eq!(each("contrasts", "n"), json!([3, 3, 3, 4, 4, 4]));
    assert_eq!(
        [each("groups", "missing"), each("groups", "analyzed")],
        [json!([1, 0, 0, 0, 0, 0]), json!([3, 3, 3, 4, 4, 4])]
    );
    has(&analysis["summaries"][0], json!({"estimate": 0.0, "bounds": {"low": 0.0, "high": 0.25}}));
    has(&analysis["contrasts"][1], json!({"name": "ok/small/c-a", "bounds": {"low": 0.25, "high": 0.5}}));
    near(&analysis["contrasts"][1]["estimate"], 1.0 / 3.0);
    has(&analysis["stamps"][0], json!({"code": "missing_cells"}));
    let cells = lab.read("results/tables/cells.csv");
    assert!(cells.contains("t1,small,a,r1,,,missing,") && cells.contains("t1,small,b,r1,1,11.5,dropped,"), "{cells}");
    // No rule makes up for a task or a level that isn't there at all.
    assert_eq!(lab.without_rows("t2,").import().refusals(), ["task_count", "failed_check"]);
}

#[test]
fn as_worst_gives_a_missing_cell_the_worst_of_each_range() {
    let lab = table();
    let endpoints =
        json!({"ok": {"better": "higher", "range": [0, 1]}, "tokens": {"better": "lower", "range": [0, 100]}});
    let summaries = json!([{"endpoint": "ok", "where": "model = 'big' and arm = 'a'"}, {"endpoint": "tokens", "where": "model = 'big' and arm = 'a'"}]);
    lab.patch(json!({"analysis": {"missing": "as-worst", "endpoints": endpoints, "summaries": summaries}}));
    let analysis = lab.edit("t.csv", "t1,r1,big,a,1,10.5", "t1,r1,big,a,1,").import().json("analyze run", 0);
    has(&analysis["summaries"][0], json!({"estimate": 0.75, "n": 4, "bounds": {"low": 0.75, "high": 1.0}}));
    near(&analysis["summaries"][1]["estimate"], (100.0 + 20.5 + 30.5 + 40.5) / 4.0);
    has(&analysis["contrasts"][3], json!({"left_only": 1, "bounds": {"low": 0.0, "high": 0.25}}));
}

#[test]
fn a_gate_reports_its_criteria_and_a_tie() {
    let analysis = table().import().json("analyze run", 0);
    has(
        &analysis["gates"][0],
        json!({"qualifying": ["c", "b", "a"], "selected": "c", "columns": ["tokens", "ok"], "tied": false}),
    );
    has(&analysis["gates"][1], json!({"selected": "a", "tied": true}));
    assert!(analysis["warnings"].to_string().contains("the best candidates tie"));
}

#[test]
fn a_fit_that_does_not_converge_has_no_terms() {
    let lab = table();
    lab.patch(json!({"analysis": {"regressions": [{"name": "r", "endpoint": "ok", "fixed": ["model"]}]}})).import();
    has(&lab.json("analyze run --out results", 0)["regressions"][0], json!({"converged": false, "terms": []}));
    assert!(lab.read("results/latex/regression-r.tex").contains("did not converge"));
}

#[test]
fn a_check_for_nulls_sees_the_cells_that_would_be_dropped() {
    for require in ["ok is not null", "count(ok) = count(*)"] {
        let lab = table();
        lab.patch(json!({"analysis": {"missing": "drop-task", "checks": [{"require": require}]}}));
        assert_eq!(lab.edit("t.csv", "t1,r1,big,a,1,", "t1,r1,big,a,NA,").import().refusals(), ["failed_check"]);
    }
}

#[test]
fn a_filter_on_a_column_that_is_not_known_yet_loads() {
    for filter in ["tokens is not null", "coalesce(tokens, 0) > 1", "iif(tokens > 1, 1, 0)"] {
        let summaries = json!([{"endpoint": "ok", "where": format!("arm = 'a' and model = 'big' and {filter}")}]);
        let analysis = table().patch(json!({"analysis": {"summaries": summaries}})).import().json("analyze run", 0);
        has(&analysis["summaries"][0], json!({"n": 4, "interval": "wilson"}));
    }
    let summaries = json!([{"endpoint": "ok", "where": "tokens % 10 = 0 and model = 'big'", "interval": "wilson"}]);
    let analysis = table().patch(json!({"analysis": {"summaries": summaries}})).import().json("analyze run", 0);
    has(&analysis["summaries"][0], json!({"cells": 4}));
}

#[test]
fn a_plan_that_would_mislead_is_refused_before_there_is_a_table() {
    for (analysis, says) in [
        (json!({"summaries": [{"endpoint": "ok", "where": "task >= 20"}]}), "`task` holds text"),
        (json!({"regressions": [{"name": "r", "endpoint": "ok", "fixed": ["arm:model"]}]}), "write `arm * model`"),
    ] {
        table().patch(json!({"analysis": analysis})).audit("register study.json --out r").exits(2).says(says);
    }
}

#[test]
fn differences_that_cancel_in_every_cluster_are_none() {
    let lab = Lab::empty();
    let pairs = [(0.1, 0.0), (0.2, 0.0), (0.0, 0.3)];
    let rows = (0..36).map(|n| format!("{n},r{0},a,{1}\n{n},r{0},b,{2}\n", n / 3, pairs[n % 3].0, pairs[n % 3].1));
    let contrasts = ["permutation", "wilcoxon"]
        .map(|test| json!({"name": test, "endpoint": "y", "left": "a", "right": "b", "test": test}));
    let design = json!({"factors": {"arm": ["a", "b"]}, "labels": ["repo"]});
    let study = json!({"table": design, "analysis": {"cluster": "repo", "contrasts": contrasts}});
    lab.write("t.csv", format!("task,repo,arm,y\n{}", rows.collect::<String>())).write("study.json", study.to_string());
    let analysis = lab.import().json("analyze run", 0);
    assert_eq!([&analysis["contrasts"][0]["p"], &analysis["contrasts"][1]["p"]], [1.0, 1.0]);
    assert_eq!(lab.edit("t.csv", "0,r0,a,0.1\n0,r0,", "0,R0,a,0.1\n0,R0,").import().refusals(), ["repeated_tasks"]);
}

#[test]
fn one_value_that_keeps_a_column_from_being_a_rate_is_named() {
    let lab = table();
    lab.patch(json!({"analysis": {"contrasts": []}})).edit("t.csv", "t1,r1,big,a,1,", "t1,r1,big,a,11,");
    lab.import().audit("analyze run").exits(0).says("only because of 1 cell: t1/big/a has 11");
}
