//! From a run to its numbers. The reference values are SciPy's and statsmodels'.

use serde_json::{Value, json};

use crate::support::{Lab, conforms, has};

/// Twelve tasks. Arm `a` solves the first 3, `b` all but the first, and `c` the first 7.
fn three_arms() -> Lab {
    let arms = json!({"a": {"baseline": true}, "b": {"append_input": "b"}, "c": {"append_input": "c"}});
    let lab = Lab::with(json!({"arms": arms}));
    let row =
        |n: u32, arm, right| json!({"task": format!("t{n}"), "arm": arm, "replies": [if right { "42" } else { "no" }]});
    lab.tasks(12)
        .rows("replies.jsonl", (1..=12).flat_map(|n| [row(n, "a", n <= 3), row(n, "b", n > 1), row(n, "c", n <= 7)]));
    lab
}

#[track_caller]
fn near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() < 1e-9, "{found} is not {expected}");
}

#[test]
fn rates_tests_and_adjustments_are_the_reference_ones() {
    let lab = three_arms();
    lab.run().audit("analyze run --out results").exits(0).says("scripted replies");
    let analysis: Value = lab.read("results/analysis.json").parse().unwrap();
    conforms("analysis", &analysis);
    let (rate, contrasts) = (&analysis["summaries"][2], &analysis["contrasts"]);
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
        "summaries": [{"endpoint": "correct", "by": ["arm"], "where": "cost > 0"}],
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
fn the_results_of_another_run_are_not_overwritten() {
    let lab = Lab::new();
    lab.run().audit("analyze run --out results").exits(0);
    let first = lab.read("results/analysis.json");
    lab.audit("analyze run --out results").exits(0);
    lab.audit("run study.json --out other").exits(0);
    lab.audit("analyze other --out results").exits(2).says("another run");
    assert_eq!(lab.read("results/analysis.json"), first);
}
