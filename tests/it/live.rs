//! A real model behind a real server.

use std::path::Path;

use serde_json::json;

use crate::support::{Lab, PROJECT, has};

/// The calculator example, with only its first tasks.
fn calculator(tasks: usize) -> Lab {
    let lab = Lab::empty();
    lab.copy(Path::new(PROJECT).join("examples/calculator"), ".");
    lab.write("tasks.jsonl", lab.read("tasks.jsonl").lines().take(tasks).collect::<Vec<_>>().join("\n"));
    lab.write("study.json", toml::from_str::<serde_json::Value>(&lab.read("study.toml")).unwrap().to_string());
    lab.patch(json!({"models": {"smollm2": {"base_url": url()}}}));
    lab
}

pub fn url() -> String {
    std::env::var("SMOLLM2_URL").expect("SMOLLM2_URL names the server of .ci/local-model/serve.sh")
}

#[test]
#[ignore = "needs the model server"]
fn the_calculator_example_runs_live() {
    let lab = calculator(2);
    lab.run().audit("replay run").exits(0);
    assert_eq!(lab.json("analyze run", 0)["cells"], 4);
    assert!(lab.each("tool_finished", "/result/end").as_array().unwrap().contains(&json!("ok")));
}

#[test]
#[ignore = "needs the model server"]
fn the_server_keeps_to_the_cap_and_reports_a_full_context() {
    let lab = calculator(1);
    let task = |input: String| json!({"question": input, "answer": 1, "operation": ""});
    lab.rows("tasks.jsonl", [task("Tell a long story.".into()), task("word ".repeat(9000))]);
    lab.patch(json!({"arms": null, "analysis": null, "limits": {"per_call_tokens": 3}})).run();
    has(&lab.cells()[0], json!({"status": "truncated", "output_tokens": 3}));
    has(&lab.cells()[1], json!({"status": "context_exhausted", "correct": 0}));
}
