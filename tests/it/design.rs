//! What `report.html` and the manifest say of a study's registration, deviations, prompts and arms.

use serde_json::{Value, json};

use crate::support::{Lab, conforms, has, holds};

const HOSTILE: &str = "<script>alert(1)</script>";

fn design(lab: &Lab, dir: &str) -> Value {
    let mut manifest: Value = lab.read(&format!("{dir}/manifest.json")).parse().unwrap();
    conforms("manifest", &manifest);
    manifest["design"].take()
}

#[test]
fn the_outputs_state_the_registration_each_deviation_the_prompts_and_the_arms() {
    let system = format!("Be brief.\n{HOSTILE}");
    let lab = Lab::with(json!({
        "agent": {"system": system},
        "vary": ["prompts", "parameters"],
        "arms": {"a": {"baseline": true}, "b": {"append_input": " Think.", "params": {"temperature": 0.5}}},
    }));
    lab.tasks(3).audit("register study.json --out plan.json").exits(0);
    lab.audit("run study.json --out run --registration plan.json --stop-after 1").exits(3);
    lab.edit("tasks.jsonl", "\"42\"", "\"hidden-target\"");
    lab.patch(json!({"max_attempts": 5, "meanings": {"odd stop": "completed"}}));
    lab.audit(&format!("amend run --study study.json --reason {HOSTILE}")).exits(0);
    lab.resume().exits(0);
    lab.audit("analyze run --out results").exits(0);

    let found = design(&lab, "results");
    let hash = lab.each("run_created", "/registration")[0].take();
    let plan = lab.each("run_created", "/plan")[0].take();
    has(&found["registration"], json!({"hash": hash, "plan": plan}));
    holds(&found["registration"]["standing"], "sealed by the author only");
    let amendment = &found["deviations"][0];
    has(amendment, json!({"code": "amended", "reason": HOSTILE}));
    assert_eq!(amendment["changes"][0], json!({"what": "max_attempts", "before": 3, "after": 5}));
    assert!(amendment["changes"].as_array().unwrap().iter().any(|change| change["what"] == "targets"));
    has(&found["deviations"][1], json!({"code": "declared_meanings"}));
    assert_eq!(found["prompts"][0], json!({"role": "system prompt", "arms": ["a", "b"], "text": system}));
    let changed: Vec<_> =
        found["arms"][1]["changes"].as_array().unwrap().iter().map(|change| &change["after"]).collect();
    assert_eq!(json!(changed), json!([{"temperature": 0.5}, " Think."]));

    let page = lab.read("results/report.html");
    for text in [hash.as_str().unwrap(), "Reason:</b> &lt;script&gt;", "Be brief.\n&lt;script&gt;", "append_input"] {
        assert!(page.contains(text), "{text}");
    }
    assert!(!page.contains("<script") && !(page + &found.to_string()).contains("hidden-target"));
    lab.audit("pack run --public --withhold-targets --accept --out run.zst").exits(0);
    lab.audit("analyze run.zst --check results").exits(0);
}

#[test]
fn another_analysis_is_a_deviation_and_the_planned_one_has_none() {
    let lab = Lab::new();
    lab.run().audit("analyze run --out planned").exits(0);
    has(&design(&lab, "planned"), json!({"deviations": []}));
    lab.write("other.toml", "alpha = 0.1").audit("analyze run --plan other.toml --out other").exits(0);
    let found = design(&lab, "other");
    holds(&found["registration"]["standing"], "not preregistered");
    assert_eq!(found["deviations"][0]["changes"][0], json!({"what": "analysis.alpha", "before": 0.05, "after": 0.1}));
}
