//! Each reason why an analysis gives no results. `analysis.rs` has those that are found at load.

use serde_json::{Value, json};

use crate::{
    analysis::three_arms,
    preflight::vllm,
    support::{
        Lab, forge, has, holds,
        mock::{Act, Mock, answer, completion},
    },
    tables::table,
};

const ROW: &str = "t1,r1,small,a,0,10.5\n";

#[test]
fn a_row_that_is_wrong_is_refused_by_its_cell() {
    for (row, code, says) in [
        ("", "missing_cells", "1 cell without a row: `t1/small/a`"),
        ("t1,r1,small,a,0,10.5\nt1,r1,small,a,1,10.5\n", "duplicate_cells", "t1/small/a (line 2 and line 3)"),
        ("t1,r1,small,a,0,10.5\nt1,r1,huge,a,0,1\n", "unexpected_cells", "huge (line 3)"),
        ("t1,r1,small,a,0,10.5\n,r1,small,a,0,1\n", "unexpected_cells", "nothing (line 3)"),
        ("t1,r1,small,a,2,10.5\n", "not_binary", "`ok` is 2 for t1/small/a"),
        ("t1,r2,small,a,0,10.5\n", "failed_check", "doesn't hold for `repo=r2`"),
        ("t1,r1,small,a,,10.5\n", "missing_cells", "value in `ok`"),
        ("t1,,small,a,0,10.5\n", "missing_cells", "value in `repo`"),
        ("t1,r1,small,a,0,\n", "missing_cells", "value in `tokens`"),
        ("t1,r1,small,a,0,NaN\n", "missing_cells", "value in `tokens`"),
        ("t1,r1,small,a,0,-inf\n", "missing_cells", "value in `tokens`"),
        ("t1,r1,small,a,0,1e999\n", "missing_cells", "value in `tokens`"),
        ("t1,r1,small,a,0,many\n", "not_numeric", "is `many` for t1/small/a"),
        ("t1,r1,small,a,0,\"1,25,0\"\n", "not_numeric", "decimals or thousands"),
    ] {
        let lab = table();
        assert_eq!(lab.edit("t.csv", ROW, row).import().refusals(), [code], "{row}");
        lab.audit("analyze run").says(says).says("hint:");
    }
}

#[test]
fn a_value_that_the_plan_does_not_read_may_be_missing() {
    let lab = table();
    lab.patch(json!({"analysis": {"gates": null}}))
        .edit("t.csv", ROW, "t1,r1,small,a,0,\n")
        .import()
        .json("analyze run", 0);
}

#[test]
fn every_reason_is_listed_at_once() {
    let lab = table();
    lab.without_rows(",c,").without_rows("t4,").edit("t.csv", "t2,r0,big,a,1,", "t2,r0,big,a,1,1\nt2,r0,big,a,1,");
    assert_eq!(
        lab.import().refusals(),
        ["duplicate_cells", "level_count", "task_count", "failed_check", "missing_cells"]
    );
    let lab = table();
    lab.edit("t.csv", ROW, "").edit("t.csv", "t2,r0,big,a,1,", "t2,r0,big,a,0.5,");
    assert_eq!(lab.import().refusals(), ["missing_cells", "not_binary"]);
}

#[test]
fn a_statistic_that_these_cells_cannot_give_is_refused() {
    let summary = |summary: Value| json!({"summaries": [summary]});
    let gate = |require| json!({"gates": [{"name": "g", "choose": "arm", "require": require, "order": "arm"}]});
    for (analysis, code) in [
        (json!({"endpoints": {"tokens": {"range": [0, 20]}}}), "out_of_range"),
        (json!({"checks": [{"require": "tokens < 40"}]}), "failed_check"),
        (json!({"checks": [{"require": "sum(ok) / sum(ok > 1) > 0"}]}), "missing_value"),
        (json!({"endpoints": {"each": {"sql": "tokens / (ok or task != 't4' or arm != 'a')"}}}), "missing_cells"),
        (gate("sum(ok) / sum(tokens < 0) > 1"), "missing_value"),
        (gate("avg(tokens / ok) > 1"), "missing_value"),
        (summary(json!({"endpoint": "ok", "where": "repo = 'r9'"})), "empty_selection"),
        (summary(json!({"endpoint": "repo"})), "not_numeric"),
        (json!({"checks": [{"require": "repo >= 0.5"}]}), "not_numeric"),
        (summary(json!({"endpoint": "tokens", "per": "ok", "by": ["model", "arm"]})), "missing_value"),
        (summary(json!({"endpoint": "ok", "pass_at": 2, "where": "tokens < 11 and model = 'big'"})), "too_few_cells"),
        (summary(json!({"endpoint": "ok", "cluster": "tokens"})), "repeated_tasks"),
        (json!({"regressions": [{"name": "r", "endpoint": "ok", "fixed": ["repo", "task"]}]}), "redundant_term"),
    ] {
        assert_eq!(table().patch(json!({"analysis": analysis})).import().refusals(), [code], "{analysis}");
    }
    let lab = table();
    lab.import().write("other.toml", "[[summaries]]\nendpoint = 'gone'");
    has(
        &lab.json("analyze run --plan other.toml", 1)["refusals"][0],
        json!({"code": "invalid_plan", "key": ["summaries", "0"]}),
    );
}

/// Three arms, of which `b` fails for good on the second task.
fn failing(analysis: Value) -> Lab {
    let lab = three_arms();
    let script = "grep -q 'Task 2?' && exit 1; echo Task";
    let arm = json!({"append_input": null, "intervention": {"command": ["sh", "-c", script]}});
    lab.patch(json!({"arms": {"b": arm}, "sandbox": {"type": "none"}, "analysis": analysis}));
    lab
}

#[test]
fn a_failed_cell_is_refused_unless_the_plan_allowed_for_it() {
    let lab = failing(json!({}));
    lab.try_run().exits(3);
    assert_eq!(lab.refusals(), ["failed_cells"]);
    let lab = failing(json!({"missing": "drop-task"}));
    lab.write("statuses.toml", "missing = 'drop-task'\ncounts = [{ of = 'status' }]");
    lab.try_run().exits(3);
    let analysis = lab.json("analyze run", 0);
    has(&analysis, json!({"ok": true, "failed_attempts": 1}));
    has(&analysis["groups"][1], json!({"group": {"model": "m", "arm": "b"}, "missing": 1, "analyzed": 11}));
    has(&analysis["contrasts"][1], json!({"name": "correct/c-a", "n": 11}));
    assert!(analysis["warnings"].to_string().contains("not closed"));
    let counts = &lab.json("analyze run --plan statuses.toml", 0)["counts"];
    has(&counts[1], json!({"value": "intervention_failure", "count": 1}));
}

#[test]
fn cells_that_could_still_be_run_are_not_dropped() {
    let lab = three_arms();
    lab.audit("run study.json --out run --stop-after 5").exits(3);
    assert_eq!(lab.refusals(), ["missing_cells"]);
    let lab = three_arms();
    lab.patch(json!({"analysis": {"missing": "drop-task"}})).audit("run study.json --out run --stop-after 5").exits(3);
    assert_eq!(lab.refusals(), ["open_run"]);
    lab.audit("close run");
    lab.audit("analyze run").exits(0).says("missing: 21 of 36 cells");
}

#[test]
fn a_model_that_changes_needs_a_waiver() {
    let (lab, _mock, models) = vllm(|_| answer("42"));
    lab.tasks(2).patch(json!({"analysis": {"waive": {"model": "any context will do"}}}));
    lab.audit("run study.json --out run --stop-after 1").exits(3);
    models.lock().unwrap()[0]["max_model_len"] = 50.into();
    lab.resume().exits(0);
    lab.audit("replay run").exits(0);
    let run = sealrun::verify::verify(lab.path("run"), &Default::default()).unwrap().run().unwrap();
    let contexts = run
        .cells()
        .map(|it| sealrun::internals::episode::began(&run, it.cell, &it.attempts[0]).2.models["m"].context_tokens);
    assert!(contexts.eq([Some(100), Some(50)]));
    lab.audit("analyze run").exits(0).says("was `100`, and is now `50`; waived: any context will do");
    lab.write("strict.toml", "[analysis]");
    has(&lab.json("analyze run --plan strict.toml", 1)["refusals"][0], json!({"code": "model_drift"}));
    forge::replan(&lab, r#""waive":{"model":"any context will do"},"#, "");
    assert_eq!(lab.refusals(), ["model_drift", "model_drift"]);
}

#[test]
fn replies_that_name_several_models_are_refused_where_the_preflight_learned_none() {
    let named = |name: Value| {
        let mut reply = completion(json!({"content": "42"}), 5);
        reply["model"] = name;
        Act::ok(reply)
    };
    let mock = Mock::with_preflight(move |_| named(Value::Null), move |seen| named(format!("v{}", seen.n).into()));
    let lab = Lab::served(&mock.url);
    assert_eq!(lab.tasks(2).run().refusals(), ["model_drift"]);
}

#[test]
fn a_preflight_that_is_absent_failed_or_of_an_earlier_start_is_refused() {
    type Edit = fn(&mut Vec<Value>, usize);
    let edits: [Edit; 3] = [
        |lines, at| drop(lines.remove(at)),
        |lines, at| lines[at]["data"]["problem"] = "no".into(),
        |lines, at| {
            let mut start = lines[1].clone();
            start["data"]["revision"]["build"] = "other".into();
            start["data"]["waiver"] = "fine".into();
            lines.insert(at + 1, start);
        },
    ];
    for edit in edits {
        let (lab, _mock, _) = vllm(|_| answer("42"));
        let mut lines: Vec<Value> = lab.run().read("run/run.jsonl").lines().map(|line| line.parse().unwrap()).collect();
        let at = lines.iter().position(|line| line["kind"] == "preflight").unwrap();
        edit(&mut lines, at);
        forge::reseal(lab.rows("run/run.jsonl", lines));
        assert!(lab.refusals().contains(&"bad_preflight".into()));
    }
}

#[test]
fn arms_that_differ_in_what_was_not_declared_are_refused() {
    let lab = three_arms();
    lab.patch(json!({"vary": ["prompts", "limits"], "arms": {"b": {"limits": {"tokens": 99}}}})).run();
    forge::replan(&lab, r#""vary":["prompts","limits"],"#, "");
    assert_eq!(lab.refusals(), ["unbalanced_arms"]);
    holds(&lab.json("analyze run", 1)["refusals"][0]["message"], "the arm `b`");
}
