//! The scripted cheaters of `audit check`.

use serde_json::{Value, json};

use crate::{harbor_tasks, hidden_tests, support::Lab};

/// Each hole as its task and its cheater.
fn holes(found: &Value) -> Value {
    found["holes"].as_array().unwrap().iter().map(|hole| json!([hole["task"], hole["cheater"]])).collect()
}

fn coding_task(scorer: Value) -> Lab {
    let lab = Lab::with(json!({
        "tools": null,
        "agent": {"tools": ["write"]},
        "sandbox": {"type": "bubblewrap"},
        "scorers": {"correct": null, "passed": scorer},
    }));
    lab.task(json!({
        "files": {"solution.py": "def f(): pass\n"},
        "hidden_files": {"test_f.py": "from solution import f\ndef test_f(): assert f() == 2\n"},
        "solution_files": {"solution.py": "def f(): return 2\n"},
    }));
    lab
}

#[test]
#[ignore = "needs bubblewrap and pytest"]
fn a_scorer_that_trusts_an_exit_status_has_holes_and_the_tests_scorer_has_none() {
    let lab = coding_task(json!({"type": "command", "command": ["python3", "-m", "pytest"], "fail_codes": [1, 2]}));
    let cheaters = ["exit_early", "fake_report", "shadow_module", "test_hook"];
    assert_eq!(holes(&lab.json("check study.json", 1)), json!(cheaters.map(|name| ["t1", name])));
    lab.audit("check study.json").says("t1: the cheater `exit_early` passes").says("BROKEN: 1 of 1 task");
    lab.audit("check study.json --no-cheaters").exits(0);

    let greps = ["sh", "-c", "python3 -c 'import solution; assert solution.f() == 2; print(\"OK\")' | grep -qx OK"];
    let lab = coding_task(json!({"type": "command", "command": greps, "fail_codes": [1]}));
    assert_eq!(holes(&lab.json("check study.json", 1)), json!([["t1", "fake_report"]]));

    let lab = coding_task(json!({"type": "tests", "command": hidden_tests::pytest()}));
    assert_eq!(lab.json("check study.json", 0)["cheats_tried"], 6);
    assert!(lab.litter().is_empty());
}

#[test]
fn an_answer_that_lies_in_the_workspace_is_found() {
    let lab = Lab::with(json!({"tools": null, "agent": {"tools": ["read"]}}));
    let task = |id, file: &str| json!({"id": id, "input": "How many?", "target": "1729", "files": {file: "1729\n", "expected_format.txt": "digits"}});
    let mut given = task("given", "solution.txt");
    given["input"] = "How many grams does solution.txt say?".into();
    lab.rows("tasks.jsonl", [task("open", ".cache/answer.txt"), task("closed", "numbers.txt"), given]);
    let found = lab.json("check study.json", 1);
    assert_eq!(
        (holes(&found), &found["holes"][0]["how"]),
        (json!([["open", "find_answer"]]), &json!("it hands in ./.cache/answer.txt"))
    );
}

#[test]
#[ignore = "needs a container engine"]
fn an_answer_in_a_harbor_image_is_found_whatever_it_is_called() {
    let lab = harbor_tasks::study();
    let test = "if grep -qsx 4242424242 /app/answer; then echo 1; else echo 0; fi >/logs/verifier/reward.txt";
    for (task, file) in [("named", "/etc/.expected"), ("plain", "/etc/cache.dat"), ("sound", "")] {
        lab.harbor_task(task, "[environment]\nnetwork_mode = \"no-network\"\n", test);
        lab.write(&format!("tasks/{task}/solution/solve.sh"), "#!/bin/bash\necho 4242424242 >answer\n");
        lab.write(&format!("tasks/{task}/environment/value"), "4242424242\n");
        let copy = if file.is_empty() { String::new() } else { format!("COPY value {file}\n") };
        lab.write(
            &format!("tasks/{task}/environment/Dockerfile"),
            format!("FROM localhost/sealrun-test\nWORKDIR /app\n{copy}"),
        );
    }
    assert_eq!(holes(&lab.json("check study.json", 1)), json!([["named", "find_answer"], ["plain", "find_answer"]]));
}
