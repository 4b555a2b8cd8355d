//! Default intervals stay in their range, have a width, and are the same in an analysis and a comparison.

use serde_json::{Value, json};

use crate::support::{
    Lab, has,
    mock::{Mock, answer},
    near,
};

/// Twenty tasks in two arms. Arm `a` never succeeds, and `b` does in the cells that `solves` picks.
fn two_arms(seeds: u64, solves: fn(u64, u64) -> bool, analysis: Value) -> Lab {
    let mock = Mock::start(move |seen| {
        let asked = seen.json["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
        let n = asked.split('?').next().unwrap().parse().unwrap();
        answer(if asked.ends_with('b') && solves(n, seen.json["seed"].as_u64().unwrap()) { "42" } else { "no" })
    });
    let lab = Lab::served(&mock.url);
    let arms = json!({"a": {"baseline": true}, "b": {"append_input": "b"}});
    let task = |n: u64| json!({"id": format!("t{n}"), "input": format!("{n}?"), "target": "42", "topic": n % 5});
    lab.patch(json!({"arms": arms, "seeds": Vec::from_iter(1..=seeds), "analysis": analysis}));
    lab.patch(json!({"tasks": {"labels": ["topic"]}})).rows("tasks.jsonl", (1..=20).map(task)).run();
    lab
}

fn ends(result: &Value) -> [f64; 2] {
    ["ci_low", "ci_high"].map(|end| result[end].as_f64().unwrap())
}

#[test]
fn a_rate_near_an_end_has_an_interval_inside_its_range() {
    let summary = |kind: &str| json!({"name": kind, "endpoint": "correct", "by": ["arm"], kind: 3});
    let summaries = json!([{"endpoint": "correct", "by": ["arm"]}, summary("pass_at"), summary("pass_all")]);
    let found = two_arms(3, |n, seed| n == 1 && seed == 1, json!({"summaries": summaries})).json("analyze run", 0);
    let summaries = found["summaries"].as_array().unwrap();
    assert_eq!(summaries.len(), 6);
    for summary in summaries {
        let [low, high] = ends(summary);
        let estimate = summary["estimate"].as_f64().unwrap();
        assert!(0.0 <= low && low <= estimate && estimate + 0.1 < high && high < 0.3, "{summary}");
    }
    // Without a success, it is Wilson's interval for 0 of 20.
    near(&summaries[0]["ci_high"], 0.161_125_158_052_819_4);
}

#[test]
fn an_analysis_and_a_comparison_give_one_contrast_the_same_interval() {
    type Solves = fn(u64, u64) -> bool;
    let cases: [(u64, Solves, Value, &str); 4] = [
        (1, |n, _| n > 1, json!({}), "tango"),
        (3, |_, _| false, json!({}), "bounded"),
        (3, |n, seed| n % 4 >= seed, json!({}), "bounded"),
        (1, |n, _| n % 5 < 2, json!({"cluster": "topic"}), "bounded"),
    ];
    for (seeds, solves, analysis, interval) in cases {
        let lab = two_arms(seeds, solves, analysis);
        let analyzed = lab.json("analyze run", 0);
        let compared = lab.json("compare run", 0);
        let contrast = &analyzed["contrasts"][0];
        let difference = &compared["pairings"][0]["differences"][0];
        let [low, high] = ends(contrast);
        assert!(-1.0 <= low && low < high && high <= 1.0, "{contrast}");
        has(contrast, json!({"interval": interval}));
        for key in ["interval", "ci_low", "ci_high", "test", "p", "cluster"] {
            assert_eq!(contrast[key], difference[key], "{key}");
        }
    }
}

#[test]
fn a_warning_stands_beside_its_number_in_every_output() {
    let lab = two_arms(3, |n, _| n % 5 == 0, json!({"cluster": "topic"}));
    lab.audit("analyze run --out out").exits(0).says("only a rough guide");
    let files = ["tables/summaries.csv", "tables/contrasts.csv", "latex/summary-correct.tex", "latex/numbers.tex"];
    for file in files.into_iter().chain(["figures/summary-correct.svg", "report.md", "report.html"]) {
        assert!(lab.read(&format!("out/{file}")).contains("with fewer than 10 units"), "{file}");
    }
    lab.audit("compare run").says("Warning: `correct`: with fewer than 10 units");
}
