//! From a run to its numbers. The reference values are SciPy's and statsmodels'.

use serde_json::{Value, json};

use crate::support::{Lab, conforms, has, near};

/// Twelve tasks. Arm `a` solves the first 3, `b` all but the first, and `c` the first 7.
pub fn three_arms() -> Lab {
    let arms = json!({"a": {"baseline": true}, "b": {"append_input": "b"}, "c": {"append_input": "c"}});
    let lab = Lab::with(json!({"arms": arms}));
    let row =
        |n: u32, arm, right| json!({"task": format!("t{n}"), "arm": arm, "replies": [if right { "42" } else { "no" }]});
    lab.tasks(12)
        .rows("replies.jsonl", (1..=12).flat_map(|n| [row(n, "a", n <= 3), row(n, "b", n > 1), row(n, "c", n <= 7)]));
    lab
}

#[test]
fn rates_tests_and_adjustments_are_the_reference_ones() {
    let lab = three_arms();
    lab.run().audit("analyze run --out results").exits(0).says("scripted replies");
    let analysis: Value = lab.read("results/analysis.json").parse().unwrap();
    conforms("analysis", &analysis);
    let rate = &analysis["summaries"][2];
    let contrasts = &analysis["contrasts"];
    has(rate, json!({"group": {"model": "m", "arm": "c"}, "n": 12, "interval": "wilson"}));
    near(&rate["ci_low"], 0.31951131254954973);
    near(&rate["ci_high"], 0.8067396863412435);
    has(&contrasts[0], json!({"left": "b", "left_only": 9, "right_only": 1, "test": "mcnemar", "significant": true}));
    near(&contrasts[0]["p"], 0.021484375);
    near(&contrasts[0]["p_adjusted"], 0.04296875);
    near(&contrasts[1]["p_adjusted"], 0.125);
    assert_eq!(lab.json("analyze run", 0)["contrasts"], *contrasts);
}

#[test]
fn repeated_seeds_are_not_more_tasks() {
    let lab = three_arms();
    let contrast =
        |test| json!({"analysis": {"contrasts": [{"endpoint": "correct", "left": "b", "right": "a", "test": test}]}});
    lab.patch(json!({"seeds": [1, 2]})).patch(contrast("mcnemar")).try_run().exits(2).says("paired-t");
    has(&lab.patch(contrast("paired-t")).run().json("analyze run", 0)["contrasts"][0], json!({"n": 12}));
}

#[test]
fn a_filter_that_comes_out_null_or_splits_a_pair_is_a_refusal() {
    let lab = three_arms();
    lab.patch(json!({"analysis": {
        "summaries": [{"endpoint": "correct", "by": ["arm"], "where": "1 / tool_calls > 0"}],
        "contrasts": [{"endpoint": "correct", "left": "b", "right": "a", "where": "correct = 1"}],
    }}));
    let refusals = &lab.run().json("analyze run --out results", 1)["refusals"];
    assert_eq!([&refusals[0]["code"], &refusals[1]["code"]], ["missing_value", "unpaired_tasks"]);
    assert!(!lab.path("results").exists());
}

#[test]
fn a_filter_can_only_read_the_cells() {
    for filter in ["random() > 0", "1); DROP TABLE cells; --", "load_extension('x')", "date('now') > '2000'"] {
        let lab = Lab::with(json!({"analysis": {"summaries": [{"endpoint": "correct", "where": filter}]}}));
        lab.try_run().exits(2).says("analysis.summaries.0");
    }
}

#[test]
fn a_plan_that_can_never_be_carried_out_is_refused_at_load() {
    let contrast = |more: Value| {
        let mut contrast = json!({"endpoint": "correct", "left": "b", "right": "a"});
        contrast.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({"contrasts": [contrast]})
    };
    let gate = |order| json!({"gates": [{"name": "g", "choose": "arm", "order": order}]});
    for (analysis, says) in [
        (json!({"alpha": 5}), "such as 0.05"),
        (json!({"bootstrap": {"samples": 5}}), "from 100"),
        (json!({"summaries": [{"endpoint": "corect"}]}), "did you mean `correct`"),
        (json!({"summaries": [{"endpoint": "status"}]}), "must be a number"),
        (json!({"summaries": [{"endpoint": "cost"}]}), "give each model a `price`"),
        (json!({"summaries": [{"endpoint": "correct", "interval": "wilson"}]}), "has 3 cells here"),
        (json!({"summaries": [{"endpoint": "correct", "by": ["arm"], "pass_at": 2}]}), "k is 2"),
        (json!({"summaries": [{"endpoint": "correct", "cluster": "arm"}]}), "differs within the task"),
        (json!({"missing": "as-worst"}), "needs the `better` and the `range` of `correct`"),
        (json!({"checks": [{"require": "count(distinct task) = 13"}]}), "doesn't hold"),
        (json!({"curves": [{}]}), "only program cells"),
        (json!({"regressions": [{"name": "r", "endpoint": "correct", "fixed": ["model"]}]}), "only one level"),
        (contrast(json!({"left": "d"})), "has no level `d`"),
        (contrast(json!({"family": "main"})), "no family `main`"),
        (contrast(json!({"compare": "all-pairs"})), "which levels"),
        (contrast(json!({"margin": 0.1})), "needs a `hypothesis`"),
        (contrast(json!({"hypothesis": "non-inferiority", "margin": 0.1})), "which way"),
        (contrast(json!({"hypothesis": "equivalence", "margin": 0.1, "test": "wilcoxon"})), "takes no margin"),
        (gate("correct desc"), "such as avg(correct)"),
        (gate("mean(correct)"), "no function `mean`"),
    ] {
        three_arms()
            .patch(json!({"analysis": analysis}))
            .audit("register study.json --out plan.json")
            .exits(2)
            .says(says);
    }
}

#[test]
fn a_shorthand_gives_every_pair_and_a_derived_endpoint_can_be_one() {
    let lab = three_arms();
    lab.patch(json!({"analysis": {
        "endpoints": {"wrong": {"sql": "status = 'completed' and not correct"}},
        "contrasts": [{"endpoint": "wrong", "compare": "all-pairs", "by": ["model"]}],
        "counts": [{"of": "correct", "by": ["arm"]}],
    }}));
    let analysis = lab.run().json("analyze run", 0);
    let names: Vec<_> = analysis["contrasts"].as_array().unwrap().iter().map(|found| &found["name"]).collect();
    assert_eq!(names, ["wrong/m/b-a", "wrong/m/c-a", "wrong/m/c-b"]);
    has(&analysis["contrasts"][0], json!({"test": "mcnemar", "right_only": 9, "where": "model = 'm'"}));
    has(&analysis["counts"][1], json!({"group": {"arm": "a"}, "value": 1, "count": 3, "share": 0.25}));
}

#[test]
fn power_comes_from_assumptions_or_from_a_pilot() {
    let lab = three_arms();
    has(&lab.json("power --sd 1 --effect 0.5", 0)["sizes"][0], json!({"tasks": 34, "test": "paired-t"}));
    let piloted = &lab.run().json("power --pilot run --effect 0.2", 0)["sizes"][1];
    let assumed = &lab.json(&format!("power --discordance {} --tests 2 --effect 0.2", 4.0 / 12.0), 0)["sizes"][0];
    has(piloted, json!({"contrast": "correct/c-a", "alpha": 0.025, "tasks": assumed["tasks"].as_u64().unwrap()}));
    lab.audit("power --pilot run").exits(0).says("so few tasks can find no difference");
    lab.audit("power --rate 0.95 --effect 0.1").exits(2).says("rule out");
    lab.audit("power --rate 50 --effect 0.1").exits(2).says("--rate is out of its range");
}
