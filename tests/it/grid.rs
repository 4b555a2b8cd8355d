//! Grids, parameters, `[selected]`, and cells that are programs.

use serde_json::{Value, json};

use crate::support::{
    Lab, forge, has,
    mock::{Mock, answer, call},
};

#[test]
fn values_reach_parameters_limits_templates_and_commands() {
    let mock = Mock::start(|seen| if seen.turn() == 0 { call("echo", json!({})) } else { answer("42") });
    let lab = Lab::served(&mock.url);
    lab.patch(json!({
        "grid": {"heat": [0, 0.5], "tone": {"values": ["dry"], "when": {"heat": 0.5}}},
        "parameters": {"cap": {"default": 50}, "top_p": {}},
        "overrides": [{"when": {"heat": 0.5}, "set": {"cap": 60, "top_p": 0.9}}],
        "tasks": {"template": "{{ input }} Be {{ tone | default('kind') }}."},
        "agent": {"system": "At most {{cap}} tokens, as {{\"json\": 1}}.", "tell_budget": false},
        "models": {"m": {"params": {"temperature": "{{ heat }}", "top_p": "{{ top_p }}"}}},
        "limits": {"per_call_tokens": "{{ cap }}"},
        "tools": {"echo": {"command": ["sh", "-c", "printf $0$CAP", "{{ heat }}"], "env": {"CAP": "{{ cap }}"}}},
    }));
    lab.audit("run study.json --out run -j1").exits(0);
    for (seen, (heat, cap, top_p, tone)) in mock
        .seen()
        .iter()
        .skip(1)
        .step_by(2)
        .zip([(json!(0), 50, None, "kind"), (json!(0.5), 60, Some(json!(0.9)), "dry")])
    {
        has(&seen.json, json!({"temperature": heat, "max_tokens": cap}));
        let said = |n: usize| seen.json["messages"][n]["content"].as_str().unwrap();
        assert_eq!(
            [said(0), said(1), said(3)],
            [
                format!("At most {cap} tokens, as {{{{\"json\": 1}}}}."),
                format!("Task 1? Be {tone}."),
                format!("{heat}{cap}")
            ]
        );
        assert_eq!(seen.json.get("top_p").cloned(), top_p);
    }
    has(&lab.cells()[0], json!({"heat": 0, "tone": null, "cap": 50}));
    lab.audit("show run t1/heat=0.5").exits(0).says("Be dry.");
    assert_eq!(lab.json("analyze run", 0)["summaries"][1]["group"]["heat"], 0.5);
}

fn programs(script: &str) -> Lab {
    let lab = Lab::empty();
    let study = json!({
        "program": {"command": ["sh", "train.sh", "{{ lr }}", "{{ seed }}"], "metrics": ["auc"]},
        "grid": {"arch": ["mlp", "gcn"], "hops": {"values": [1, 2], "when": {"arch": "gcn"}}},
        "parameters": {"lr": {"type": "number", "min": 0, "max": 1, "default": 0.1}, "hops": {"when": {"arch": "gcn"}}},
    });
    lab.write("train.sh", script).write("study.json", study.to_string());
    lab
}

const TRAIN: &str = r#"cat > given; echo "{epoch 1}"
echo '{"step": 1, "series": {"loss": 0.9, "acc": 0.1}}'; echo '{"step": 2, "series": {"loss": 0.4}}'
echo '{"artifact": "given"}'; echo "{\"metrics\": {\"auc\": $1$2}}""#;

fn labels(lab: &Lab) -> Vec<Value> {
    let forecast: Value = lab.audit("run study.json --dry-run --json").exits(0).out.parse().unwrap();
    crate::support::conforms("dry-run", &forecast);
    forecast["cells"].as_array().unwrap().iter().map(|cell| cell["label"].clone()).collect()
}

#[test]
fn a_program_gets_its_settings_and_its_metrics_series_and_artifacts_are_journaled() {
    let lab = programs(TRAIN);
    lab.patch(json!({"seeds": [7], "grid": {"exclude": [{"hops": 1}]}}));
    assert_eq!(labels(&lab), ["all/program/default/7/arch=mlp", "all/program/default/7/arch=gcn/hops=2"]);
    assert!(!lab.path("home").exists());
    has(&lab.run().cells()[1], json!({"arch": "gcn", "hops": 2, "auc": 0.17, "status": "completed"}));
    let given = lab
        .each("program_finished", "/artifacts/given/blob")
        .as_array()
        .unwrap()
        .iter()
        .map(|blob| lab.read(&format!("run/blobs/{}", blob.as_str().unwrap())))
        .collect::<String>();
    assert!(given.contains(r#""seed":7,"settings":{"arch":"gcn","hops":2,"lr":0.1}"#), "{given}");
    let series = lab
        .audit("cells run --series --format csv")
        .exits(0)
        .says("arch,hops,lr,status,step,series,value\n")
        .says(",gcn,2,0.1,completed,2,loss,0.4\n");
    assert_eq!(series.out.lines().count(), 1 + 2 * 3);
    assert!(lab.litter().is_empty());
    lab.edit(&lab.episodes()[0], r#""auc":0.17"#, r#""auc":0.99"#);
    forge::reseal(&lab);
    assert_eq!(lab.findings("run", 1), ["score_mismatch"]);
}

#[test]
fn a_bad_report_fails_its_cell_and_leaves_the_others_running() {
    for (bad, status, says) in [
        (r#"echo '{"metrics": {"auc": NaN}}'"#, "program_failure", "not finite"),
        (r#"echo '{"step": 1, "series": {"loss": Infinity}}'"#, "program_failure", "not finite"),
        (
            r#"echo '{"metrics": {"auc": 1, "ap": 1}}'"#,
            "program_failure",
            "its metrics are `auc`, `ap`, and the study's are `auc`",
        ),
        ("true", "program_failure", "its metrics are none"),
        (r#"echo '{"metric": {"auc": 1}}'"#, "program_failure", "is not a report"),
        (r#"echo '{"artifact": "../state"}'"#, "program_failure", "is not a file of its workspace"),
        (r#"echo '{"metrics": {"auc": 1}}'; exit 9"#, "infrastructure_failure", "exited with 9"),
    ] {
        let lab = programs(&format!("if grep -q mlp; then {bad}; else echo '{{\"metrics\": {{\"auc\": 1}}}}'; fi"));
        lab.try_run().exits(3).says(says).says("2 of 3 cells scored");
        has(&lab.cells()[0], json!({"status": status, "auc": null}));
    }
}

#[test]
fn the_history_of_a_job_that_diverged_is_exported_up_to_there() {
    let lab = programs(r#"echo '{"step": 1, "series": {"loss": 9}}'; echo '{"step": 2, "series": {"loss": NaN}}'"#);
    lab.try_run().exits(3);
    let series = lab.audit("cells run --series --format csv").exits(3).says(",program_failure,1,loss,9.0\n");
    assert_eq!(series.out.lines().count(), 1 + 3);
}

#[test]
fn a_gates_winners_are_the_next_studys_settings_unless_nothing_qualified() {
    let lab = programs(r#"hops=$(grep -o '"hops":.' | cut -d: -f2); echo "{\"metrics\": {\"auc\": 0.${hops:-0}}}""#);
    let gate = json!({"name": "best", "by": ["arch"], "choose": "hops", "where": "hops is not null", "order": "avg(auc) desc"});
    let strict = json!({"name": "strict", "by": ["arch"], "choose": ["hops", "lr"], "require": "min(auc) > 0.1", "order": "avg(auc)"});
    lab.patch(json!({"analysis": {"gates": [gate, strict]}})).run().audit("analyze run --out results").exits(0);
    let select = |path, gate| json!({"selected": {"path": path, "gate": gate, "by": ["arch"]}});
    lab.patch(json!({"analysis": null, "grid": {"hops": null}, "parameters": {"hops": {"type": "integer"}}}));
    let refused = |says| lab.audit("run study.json --dry-run").exits(2).says(says);
    lab.patch(select("run", "strict"));
    refused("selected nothing for arch=mlp");
    lab.patch(select("run", "bets"));
    refused("did you mean `best`");
    for (n, (path, gate)) in
        [("run", "strict"), ("results", "best"), ("results/analysis.json", "best")].into_iter().enumerate()
    {
        lab.patch(select(path, gate)).patch(json!({"grid": {"arch": ["gcn"]}}));
        lab.audit(&format!("run study.json --out next{n}")).exits(0);
        has(&lab.audit(&format!("cells next{n} --format jsonl")).out.parse().unwrap(), json!({"hops": 2, "auc": 0.2}));
    }
}

#[test]
fn a_curve_is_the_mean_over_the_tasks_that_report_each_step() {
    let lab = programs(
        r#"n=$(grep -o 'Task .' | cut -c6); for step in $(seq $n); do echo "{\"step\": $step, \"series\": {\"loss\": $n}}"; done
        echo '{"metrics": {"auc": 1}}'"#,
    );
    lab.tasks(3).patch(json!({"tasks": {"path": "tasks.jsonl"}})).run();
    let curves = &lab.json("analyze run --out results", 0)["curves"];
    has(
        &curves[1],
        json!({"series": "loss", "group": {"model": "program", "arm": "default", "arch": "gcn", "hops": 1}}),
    );
    has(&curves[1]["points"][1], json!({"step": 2, "estimate": 2.5, "n": 2}));
    has(&curves[1]["points"][2], json!({"step": 3, "estimate": 3.0, "ci_low": null}));
    assert!(lab.read("results/figures/curve-loss.svg").contains(">gcn<"));
}

#[test]
fn selected_settings_cover_every_group_once_and_enter_the_plan() {
    let lab = programs(TRAIN);
    lab.patch(json!({"grid": {"hops": null}, "selected": {"path": "best.csv", "by": ["arch"]}}));
    for (table, says) in [
        ("arch,lr\nmlp,0.2\n", "has no row for arch=gcn"),
        ("arch,lr\nmlp,0.2\ngcn,0.3\nmlp,0.4\n", "line 4: the group arch=mlp is on line 2 too"),
        ("arch,lr\nmlp,0.2\ngnc,0.3\n", "did you mean `arch=gcn`?"),
        ("arch,lr\nmlp,2\ngcn,0.3\n", "line 2: the row's `lr` can't be 2"),
        ("arch,rate\nmlp,0.2\ngcn,0.3\n", "not a declared parameter"),
        ("arch,hops\nmlp,1\ngcn,1\n", "program/default/arch=mlp doesn't take"),
    ] {
        lab.write("best.csv", table).try_run().exits(2).says(says);
    }
    lab.write("best.csv", "Arch;LR;hops\r\ngcn;3e-1;2\r\nmlp;0.2;\r\n").run();
    has(&lab.cells()[1], json!({"lr": 0.3, "hops": 2, "auc": 0.3}));
    lab.write("best.csv", "arch,lr,hops\ngcn,0.3,2\nmlp,0.25,\n").resume().exits(2).says("+selected: ");
}

#[test]
fn a_mistaken_grid_is_refused_before_the_first_cell() {
    for (patch, says) in [
        (json!({"grid": {"arch": []}}), "`grid.arch` is empty"),
        (json!({"grid": {"lr": [1, 1.0]}}), "has the level 1.0 twice"),
        (json!({"grid": {"lr": [0.5, 2]}}), "its `max` is 1"),
        (json!({"grid": {"lr": ["fast"]}}), "takes a number"),
        (json!({"grid": {"seed": [1]}}), "reserved name"),
        (json!({"grid": {"auc": [1]}}), "second column `auc`"),
        (
            json!({"grid": {"hops": {"when": null}}}),
            "`grid.hops` is a parameter that program/default/arch=mlp/hops=1 doesn't take",
        ),
        (json!({"grid": {"hops": {"when": {"arch": "gnc"}}}}), "did you mean `gcn`?"),
        (json!({"grid": {"exclude": [{"arch": "mlp", "hops": 1}]}}), "leaves out nothing"),
        (json!({"grid": {"exclude": [{"arch": ["mlp", "gcn"]}]}}), "leaves nothing"),
        (json!({"grid": {"a": (0..200).collect::<Vec<_>>(), "b": (0..200).collect::<Vec<_>>()}}), "more than 10,000"),
        (json!({"parameters": {"lr": {"choices": [0.2]}}}), "`parameters.lr.default` can't be 0.1"),
        (json!({"parameters": {"lr": {"default": null}}}), "uses `lr`, which is not set"),
        (json!({"program": {"command": ["echo", "{{ lrr }}"]}}), "did you mean `lr`?"),
        (json!({"overrides": [{"when": {"arch": "mlp"}, "set": {"hops": 3}}]}), "doesn't take"),
        (json!({"overrides": [{"when": {"arch": "gcn"}, "set": {"hops": 3}}]}), "is an axis at"),
        (
            json!({"rules": [{"excludes": ["lr", "hops"]}]}),
            "is broken at program/default/arch=gcn/hops=1: lr = 0.1, hops = 1",
        ),
        (json!({"rules": [{"at_most": ["hops", "lr"]}]}), "is broken at"),
        (json!({"rules": [{"at_most": ["hops", "depth"]}]}), "no parameter"),
        (
            json!({"arms": {"a": {"baseline": true}, "b": {}}, "grid": {"exclude": [{"arm": "a", "hops": 2}]}}),
            "has no baseline beside it",
        ),
        (json!({"limits": {"tokens": 5}}), "where cells are programs"),
    ] {
        let lab = programs(TRAIN);
        lab.patch(patch).try_run().exits(2).says(says).says("study.json, line");
        assert!(!lab.path("run").exists());
    }
}

#[test]
fn an_axis_of_one_arm_shares_the_baselines_cell() {
    let lab = programs(TRAIN);
    lab.patch(json!({"vary": ["parameters"], "arms": {"a": {"baseline": true}, "b": {}}}));
    lab.patch(json!({"grid": {"arch": null, "hops": null, "lr": {"values": [0.3, 0.05], "when": {"arm": "b"}}}, "parameters": {"hops": null}}));
    assert_eq!(lab.run().cells().len(), 3);
    let shown = lab.audit("show run").exits(0).out.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        shown.contains("all/program/b/0/lr=0.3 +0.2 ") && shown.contains("all/program/b/0/lr=0.05 -0.05 "),
        "{shown}"
    );
}

#[test]
fn the_default_analysis_averages_over_no_axis_that_both_arms_have() {
    // The hint helps at one heat and harms at the other.
    let mock = Mock::start(|seen| {
        let has_hint = seen.json.to_string().contains("A hint");
        answer(if has_hint == (seen.json["temperature"] == 0) { "42" } else { "No." })
    });
    let lab = Lab::served(&mock.url);
    lab.tasks(3).patch(json!({
        "grid": {
            "heat": [0, 1],
            "top_p": {"values": [0.5, 0.9], "when": {"heat": 1}},
            "tone": {"values": ["dry", "warm"], "when": {"arm": "hint"}},
        },
        "vary": ["prompts", "parameters"],
        "arms": {"plain": {"baseline": true}, "hint": {"system": "A hint, {{ tone }}."}},
        "models": {"m": {"params": {"temperature": "{{ heat }}", "top_p": "{{ top_p }}"}}},
    }));
    let analysis = lab.run().json("analyze run", 0);
    assert_eq!(analysis["summaries"].as_array().unwrap().len(), 3 + 3 * 2);
    let contrasts = analysis["contrasts"].as_array().unwrap().iter();
    let found: Vec<_> = contrasts.map(|it| (it["name"].as_str().unwrap(), it["estimate"].as_f64().unwrap())).collect();
    let expected =
        [("correct/0/hint-plain", 1.0), ("correct/1/0.5/hint-plain", -1.0), ("correct/1/0.9/hint-plain", -1.0)];
    assert_eq!(found, expected);
}
