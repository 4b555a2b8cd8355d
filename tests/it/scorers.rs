//! Command scorers, judges, and `audit check`.

use serde_json::{Value, json};

use crate::{
    support::{
        Lab, forge, has, holds,
        mock::{Act, Mock, answer},
    },
    workspace::{self, bash},
};

fn command(script: &str, mut scorer: Value) -> Value {
    scorer["type"] = "command".into();
    scorer["command"] = json!(["sh", "-c", script]);
    json!({"scorers": {"s": scorer}})
}

#[test]
fn a_command_gets_the_work_and_the_hidden_files_and_gives_several_metrics() {
    let lab =
        workspace::lab(json!({"files": {"a": "1\n"}, "hidden_files": {"want": "2\n"}, "solution_files": {"a": "2\n"}}));
    let script =
        format!(r#"cat > {}; cmp a want; echo "{{\"same\": true, \"half\": 0.5}}""#, lab.path("given").display());
    lab.patch(command(&script, json!({"metrics": ["same", "half"], "give": ["trajectory", "diff"]})));
    assert_eq!(lab.calls(&[bash("ls; echo 2 > a")])[0]["output"], "a\n");
    has(&lab.cell(), json!({"same": 1, "half": 0.5}));
    let given: Value = lab.read("given").parse().unwrap();
    has(&given, json!({"task": "t1", "target": "42", "answer": "42", "changed_files": ["a"], "solution_files": ["a"]}));
    holds(&given["diff"], "-1\n+2\n");
    assert_eq!(given["trajectory"][2]["tool"]["content"], "a\n");
    lab.edit(&lab.episodes()[0], r#""half":0.5"#, r#""half":1.0"#);
    forge::reseal(&lab);
    assert_eq!(lab.findings("run", 1), ["score_mismatch"]);
}

#[test]
fn a_verdict_is_read_from_the_end_of_the_output_or_from_the_exit_status() {
    for (script, options, score) in [
        ("yes | head -c 900000; echo 0.25; echo", json!({}), 0.25),
        ("echo True", json!({"binary": true}), 1.0),
        ("exit 1", json!({"fail_codes": [1]}), 0.0),
        ("echo 0", json!({"fail_codes": [1]}), 1.0),
        ("sleep 60", json!({"timeout": 0.1, "at_limit": 0}), 0.0),
    ] {
        assert_eq!(Lab::with(command(script, options)).run().cell()["s"].as_f64(), Some(score), "{script}");
    }
}

#[test]
fn a_crash_or_an_unreadable_verdict_is_a_failure_and_not_a_zero() {
    for (script, options, says) in [
        ("echo 0; echo Traceback >&2; exit 1", json!({}), "exited with 1: Traceback"),
        ("true", json!({}), "printed no verdict"),
        ("echo NaN", json!({}), "not JSON"),
        ("echo 0.5", json!({"binary": true}), "no 0 or 1"),
        (r#"echo '{"a": 1}'"#, json!({"metrics": ["a", "b"]}), "no number for `b`"),
        ("exit 2", json!({"fail_codes": [1]}), "exited with 2"),
        ("kill -9 $$", json!({"fail_codes": [1]}), "was killed"),
        ("sleep 60", json!({"timeout": 0.1}), "timed out"),
    ] {
        let lab = Lab::with(command(script, options));
        lab.try_run().exits(3).says(says);
        has(&lab.cell(), json!({"status": "scoring_failure", "attempts": 1, "correct": null}));
    }
}

fn judged(url: &str, mut judge: Value) -> Lab {
    let model = json!({"api": "openai-chat", "base_url": url, "model": "mock", "agent": false, "price": {"input": 0, "output": 1000}});
    judge["type"] = "judge".into();
    judge["model"] = "grader".into();
    Lab::with(json!({"models": {"grader": model}, "scorers": {"s": judge}}))
}

#[test]
fn a_judge_is_metered_apart_and_its_scores_are_stamped() {
    let mock =
        Mock::start(|seen| answer(["Hard to say.", "It says verdict: correct\n**Verdict:** Incorrect."][seen.n]));
    let lab = judged(&mock.url, json!({"tokens": 50}));
    lab.script(json!([{"text": "It is 42.", "reasoning": "secretly", "tokens": 3}])).run();
    has(
        &lab.cell(),
        json!({"s": 0, "output_tokens": 3, "model_calls": 1, "judge_output_tokens": 10, "judge_cost": 0.01}),
    );
    assert_eq!(lab.each("generation_started", "/phase"), json!(["work", "judge", "judge"]));
    let asked = &mock.seen()[0];
    assert!(asked.body.contains("It is 42.") && !asked.body.contains("secretly") && asked.json["max_tokens"] == 50);
    assert_eq!(lab.json("verify run", 0)["usage"]["output_tokens"], 13);
    lab.audit("analyze run").exits(0).says("model-labelled scores: `s`");
    lab.edit(&lab.episodes()[0], r#""s":0.0"#, r#""s":1.0"#);
    forge::reseal(&lab);
    assert_eq!(lab.findings("run", 1), ["score_mismatch"]);
}

#[test]
fn a_judge_can_see_the_trajectory_and_give_several_numbers() {
    let mock = Mock::start(|_| answer("care: 4\nspeed: 2.5"));
    let lab =
        judged(&mock.url, json!({"prompt": "Rate:\n{{ trajectory }}", "metrics": ["care", "speed"], "range": [1, 5]}));
    has(&lab.run().cell(), json!({"care": 4, "speed": 2.5}));
    holds(&mock.seen()[0].json["messages"][0]["content"], "tool call:\n  echo {\"say\":\"hello\"}");
}

#[test]
fn a_judge_gets_a_tasks_own_fields_and_the_agent_does_not() {
    let mock = Mock::start(|_| answer("verdict: correct"));
    let lab = judged(&mock.url, json!({"prompt": "{{ topic }}: {{ grading.rubric }}\n{{ answer }}"}));
    let task = |rubric: &str| json!({"id": "t1", "topic": "Sums", "target": 42, "grading": {"rubric": rubric}});
    lab.patch(json!({"tasks": {"template": "Tell me of {{ topic }}."}})).script(json!(["42"]));
    lab.rows("tasks.jsonl", [task("Names {{ answer }} once.")]).run();
    holds(&mock.seen()[0].json["messages"][0]["content"], "Sums: Names {{ answer }} once.\n42");
    lab.audit("verify run").exits(0);
    lab.audit("pack run --out public.audit --public --withhold-targets").exits(2).says("quote them");

    lab.rows("tasks.jsonl", [task("Is brief.")]).audit("run study.json --out again --reuse run").exits(0);
    holds(&mock.seen()[1].json["messages"][0]["content"], "Sums: Is brief.");
    lab.audit("rescore run --study study.json --out rescored").exits(0);
    holds(&mock.seen()[2].json["messages"][0]["content"], "Sums: Is brief.");

    let refused = |says| lab.audit("run study.json --dry-run").exits(2).says(says);
    lab.patch(json!({"tasks": {"template": "{{ topic }} {{ row.grading | tojson }}"}}));
    refused("a judge's `grading.rubric`");
    lab.patch(json!({"tasks": {"template": "{{ topic }} {{ grading }}"}}));
    refused("a judge's `grading.rubric`");
    lab.patch(json!({"tasks": {"template": "{{ topic }} {{ grading.rubric }}"}}))
        .audit("run study.json --dry-run")
        .exits(0);
    lab.patch(json!({"tasks": {"template": "{{ topic }}"}})).rows("tasks.jsonl", [task(" ")]);
    refused("has an empty `grading.rubric`");
    lab.patch(json!({"scorers": {"s": {"prompt": "{{ answer }} {{ targte }}"}}}));
    refused("did you mean `target`?");
    lab.patch(json!({"scorers": {"s": {"prompt": "{{ answer }} {{ topic | upper }}"}}}));
    refused("no template logic");
}

#[test]
fn a_judge_without_a_verdict_fails_the_scoring_and_one_that_is_away_pauses_it() {
    let mock = Mock::start(|seen| if seen.n == 0 { Act::error(401, "later") } else { answer("verdict: maybe") });
    let lab = judged(&mock.url, json!({}));
    lab.try_run().exits(3).says("PAUSED (blocked)");
    lab.resume().exits(3).says("the judge's `verdict` is `maybe`");
    has(&lab.cell(), json!({"status": "scoring_failure", "attempts": 1, "model_calls": 2, "s": null}));
    lab.patch(json!({"models": {"grader": {"agent": null}}})).try_run().exits(2).says("may or may not be an agent");
}

#[test]
fn check_finds_each_kind_of_broken_task_without_a_model() {
    let lab = Lab::served("http://127.0.0.1:1/v1");
    lab.patch(command("grep -q fixed a", json!({"fail_codes": [1]})))
        .patch(json!({"workspace": {}, "scorers": {"correct": null}}));
    let task =
        |id, start, solution: Value| json!({"id": id, "input": "Fix it.", "files": start, "solution_files": solution});
    let bug = json!({"a": "bug"});
    let fixed = json!({"a": "fixed"});
    let tasks = [
        task("sound", &bug, fixed.clone()),
        task("no-reference", &bug, Value::Null),
        task("passes", &fixed, fixed.clone()),
        task("unsolved", &bug, json!({"a": "still"})),
        task("crashes", &json!({}), fixed.clone()),
    ];
    let found = lab.rows("tasks.jsonl", tasks.clone()).json("check study.json", 1);
    has(&found, json!({"tasks": 5, "scores": ["s"], "without_reference": ["no-reference"]}));
    for (n, says) in ["passes untouched", "reference solution gets `s` = 0", "exited with 2"].into_iter().enumerate() {
        holds(&found["broken"][n]["problem"], says);
    }
    lab.rows("tasks.jsonl", tasks[..2].to_vec()).audit("check study.json").exits(3);
    lab.rows("tasks.jsonl", tasks[..1].to_vec()).audit("check study.json").exits(0);
    assert!(lab.litter().is_empty());
    Lab::new().audit("check study.json").exits(0);
}
