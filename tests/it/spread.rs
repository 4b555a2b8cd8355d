//! Logs that the harnesses themselves write, over a seeded spread of their options.

use crate::{imports::flaws, support::Lab};

/// No honest log is accused, most of its figures are recomputed, and a log with one edited figure is accused.
fn check(format: &str, python: &str, script: &str, logs: usize) {
    let lab = Lab::empty();
    lab.script_of(python, script, &["spread", &logs.to_string()]).exits(0);
    let mut edited = 0;
    let mut followed = 0;
    let mut figures = 0;
    for n in 0..logs {
        let honest = lab.json(&format!("import {format} spread/honest/{n} --out honest-{n}"), 0);
        let accusations = ["headline_mismatch", "usage_mismatch", "missing_samples", "missing_file"];
        assert!(flaws(&honest).iter().all(|code| !accusations.contains(code)), "{n}: {:#}", honest["audit"]);
        lab.audit(&format!("verify honest-{n}")).exits(0);
        let headlines = honest["audit"]["headlines"].as_array().unwrap();
        followed += headlines.iter().filter(|it| it["follows"] == true).count();
        figures += headlines.len();
        if lab.path(&format!("spread/edited/{n}")).exists() {
            let summary = lab.json(&format!("import {format} spread/edited/{n} --out edited-{n}"), 0);
            assert!(flaws(&summary).contains(&"headline_mismatch"), "{n}: {:#}", summary["audit"]);
            edited += 1;
        }
    }
    assert!(10 * edited >= 9 * logs && 2 * followed > figures, "{edited} edited, {followed} of {figures} follow");
}

#[test]
#[ignore = "needs Inspect"]
fn inspect_is_accused_only_of_an_edit() {
    check("inspect", "HARNESS_PYTHON", "spread_inspect.py", 65);
}

#[test]
#[ignore = "needs lm-eval"]
fn lm_eval_is_accused_only_of_an_edit() {
    check("lm-eval", "LM_EVAL_PYTHON", "spread_lm_eval.py", 40);
}

#[test]
#[ignore = "needs Harbor"]
fn harbor_is_accused_only_of_an_edit() {
    check("harbor", "HARBOR_PYTHON", "spread_harbor.py", 30);
}
