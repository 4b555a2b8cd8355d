//! Blocks, interventions and balance.

use serde_json::{Value, json};

use crate::support::{
    Lab, forge, has, holds,
    mock::{Act, Mock, answer, completion},
};

fn with_arm(lab: Lab, arm: Value) -> Lab {
    lab.patch(
        json!({"agent": {"system": "Be brief.", "tell_budget": false}, "arms": {"a": {"baseline": true}, "b": arm}}),
    );
    lab
}

fn order(lab: &Lab, out: &str) -> Vec<(String, String)> {
    let log = lab.audit(&format!("-v run study.json --out {out} -j1")).exits(0).err;
    let labels =
        log.lines().filter_map(|line| line.split("label=\"").nth(1)).map(|label| label.split('/').collect::<Vec<_>>());
    labels.map(|label| (label[0].into(), label[2].into())).collect()
}

#[test]
fn a_blocks_arms_run_together_in_a_seeded_order() {
    let lab = with_arm(Lab::new(), json!({"append_input": "!"}));
    let first = order(lab.tasks(24).script(json!(["42"])), "first");
    assert!(first.chunks(2).all(|block| block[0].0 == block[1].0 && block[0].1 != block[1].1));
    assert!((6..=18).contains(&first.chunks(2).filter(|block| block[0].1 == "a").count()));
    assert_eq!(order(&lab, "again"), first);
    assert_ne!(order(lab.patch(json!({"order_seed": 1})), "other"), first);
}

#[test]
fn a_template_or_a_command_changes_a_prompt_and_the_patch_is_journaled() {
    for (intervention, system, input, patch) in [
        (
            json!({"template": "{{ input | replace('1', 'one') }}"}),
            "Be brief.",
            "Task one?",
            json!({"at": 5, "removed": "1", "inserted": "one"}),
        ),
        (
            json!({"template": "On {{ id }}.", "on": "system", "place": "append"}),
            "Be brief.\n\nOn t1.",
            "Task 1?",
            json!({"on": "system", "removed": ""}),
        ),
        (
            json!({"command": ["sh", "-c", "cat > given; echo Hint"], "place": "prepend"}),
            "Be brief.",
            "Hint\n\nTask 1?",
            json!({"at": 0}),
        ),
    ] {
        let mock = Mock::start(|_| answer("42"));
        let lab = with_arm(Lab::served(&mock.url), json!({"intervention": intervention}));
        lab.patch(json!({"sandbox": {"type": "none"}}));
        let event = <[Value; 1]>::try_from(lab.run().events("intervened")).unwrap()[0].clone();
        has(&event, patch);
        assert_ne!(event["before"], event["after"]);
        let sent = json!([{"role": "system", "content": system}, {"role": "user", "content": input}]);
        assert_eq!(mock.seen().iter().filter(|seen| seen.json["messages"] == sent).count(), 1);
        assert!(!std::fs::read_to_string(lab.path("given")).unwrap_or_default().contains("42"));
    }
    with_arm(Lab::new(), json!({"intervention": {"template": "{{ target }}"}}))
        .try_run()
        .exits(2)
        .says("would show the agent the target");
}

#[test]
fn a_models_rewrite_counts_against_the_episode_and_is_shown_apart() {
    let mock = Mock::start(|seen| match seen.body.contains("Reword") {
        true => Act::ok(completion(json!({"content": "<think>hm</think> Which number? "}), 30)),
        false => answer("42"),
    });
    let lab = with_arm(
        Lab::served(&mock.url),
        json!({"intervention": {"model": "m", "prompt": "Reword: {{ input }}", "tokens": 40}}),
    );
    lab.patch(json!({"limits": {"tokens": 100, "report_tokens": 0}})).run();
    has(
        &lab.cells()[1],
        json!({"output_tokens": 35, "agent_output_tokens": 5, "intervention_output_tokens": 30, "model_calls": 2}),
    );
    let cap = |text| mock.seen().into_iter().find(|seen| seen.body.contains(text)).unwrap().json["max_tokens"].take();
    assert_eq!([cap("Reword: Task 1?"), cap("\"Which number?\""), cap("\"Task 1?\"")], [40, 70, 100]);
    lab.audit("show run t1/b").says("-Task 1\n  | +Which number");
    let episode = lab.episodes().into_iter().find(|file| lab.read(file).contains("intervened")).unwrap();
    lab.edit(&episode, r#""inserted":"Which"#, r#""inserted":"What"#);
    forge::reseal(&lab);
    assert_eq!(lab.findings("run", 1), ["replay_mismatch"]);
}

#[test]
fn a_failed_arm_has_a_typed_failure_and_there_are_no_aggregates() {
    for (intervention, says) in [
        (json!({"command": ["sh", "-c", "echo no >&2; exit 4"]}), "exited with 4: no"),
        (json!({"command": ["true"]}), "gave no text"),
        (json!({"model": "m", "prompt": "Reword", "tokens": 1}), "cut off"),
    ] {
        let lab = with_arm(Lab::new(), json!({"intervention": intervention}));
        lab.patch(json!({"sandbox": {"type": "none"}})).script(json!(["It is 42."])).try_run().exits(3).says(says);
        lab.resume().exits(3);
        has(&lab.cells()[1], json!({"status": "intervention_failure", "attempts": 1, "correct": null}));
        let shown = lab.audit("show run").exits(3).says("intervention_failure  completed").out;
        assert!(!shown.contains("1.000"), "{shown}");
    }
}

#[test]
fn an_intervention_that_names_the_tasks_file_is_refused() {
    let lab = with_arm(Lab::new(), json!({"intervention": {"command": ["cat", "tasks.jsonl"]}}));
    lab.try_run().exits(2).says("names tasks.jsonl, which may hold targets");
    let unnamed = json!({"intervention": {"command": ["sh", "-c", "cat tasks.jsonl"]}});
    with_arm(Lab::new(), unnamed).try_run().exits(2).says("could open the targets, and the study has no sandbox");
    let lab = with_arm(Lab::new(), json!({"intervention": {"command": ["cat"]}}));
    lab.patch(json!({"tasks": {"labels": ["Target"]}, "sandbox": {"type": "none"}}));
    lab.try_run().exits(2).says("has `Target`, which an intervention's command must not see");
}

#[test]
fn the_observer_sees_each_frozen_state_once_even_across_a_stop() {
    let lab = with_arm(Lab::new(), json!({"append_input": "!"}));
    let script = format!(
        r#"echo x >> {}; echo "{{\"size\": $(wc -c < a), \"draw\": \"$$\"}}"; echo spoiled > a"#,
        lab.path("looks").display()
    );
    let tool = json!({"command": ["cat", "a"]});
    lab.tasks(2).patch(json!({"workspace": {"files": {"a": "12345"}}, "tools": {"echo": tool}, "observe": {"command": ["sh", "-c", script], "metrics": ["size", "draw"]}}));
    lab.patch(json!({"limits": {"per_call_tokens": 10}, "budget": {"tokens": 17}}))
        .audit("run study.json --out run -j1")
        .exits(3)
        .says("1 of 4 cells");
    lab.patch(json!({"budget": null})).resume().exits(0);
    assert_eq!(
        (lab.read("looks"), lab.each("tool_finished", "/result/output")),
        ("x\nx\n".into(), vec!["12345"; 4].into())
    );
    let cells = lab.cells();
    assert!(cells[0]["size"] == 5 && cells[0]["draw"] == cells[1]["draw"] && cells[1]["draw"] != cells[2]["draw"]);
    lab.edit(&lab.episodes()[0], r#"size\": 5"#, r#"size\": 6"#);
    forge::reseal(&lab);
    assert_eq!(lab.findings("run", 1), ["unbalanced"]);
}

#[test]
fn each_kind_of_difference_is_refused_by_name_until_it_is_declared() {
    for (arm, kind, shows) in [
        (json!({"tools": ["echo", "submit"]}), "tools", "\"name\":\"submit\""),
        (json!({"limits": {"per_call_tokens": 77}}), "limits", "\"max_tokens\":77"),
        (json!({"params": {"temperature": 0.5}}), "parameters", "\"temperature\":0.5"),
        (json!({"model": "other"}), "model", "\"model\":\"big\""),
    ] {
        let mock = Mock::start(|_| answer("42"));
        let name = arm.as_object().unwrap().keys().next().unwrap().clone();
        let lab = with_arm(Lab::served(&mock.url), arm);
        if kind == "model" {
            lab.patch(json!({"models": {"other": {"api": "openai-chat", "base_url": mock.url, "model": "big"}}}));
        }
        lab.try_run()
            .exits(2)
            .says(&format!("`arms.b.{name}` is a difference"))
            .says(&format!("vary = [\"prompts\",\"{kind}\"]"));
        lab.patch(json!({"vary": [kind]})).run();
        assert_eq!(mock.seen().iter().map(|seen| usize::from(seen.body.contains(shows))).sum::<usize>(), 1, "{kind}");
        assert_eq!(lab.json("analyze run", 0)["contrasts"][0]["n"], 1);
    }
    let lab = with_arm(Lab::new(), json!({}));
    lab.patch(json!({"arms": {"a": {"system": "x"}}}))
        .try_run()
        .exits(2)
        .says("in the baseline, which changes nothing");
}

#[test]
fn a_difference_that_comes_in_by_a_parameter_is_refused_too() {
    let lab = with_arm(Lab::new(), json!({"set": {"n": 5}}));
    lab.patch(
        json!({"vary": ["parameters"], "parameters": {"n": {"default": 3}}, "limits": {"tool_calls": "{{ n }}"}}),
    );
    lab.try_run().exits(2).says("`arms.b` differs from the baseline in its limits");
    lab.patch(json!({"limits": null, "scorers": {"s": {"type": "command", "command": ["echo", "{{ n }}"]}}}));
    lab.try_run().exits(2).says("differs from the baseline in its scorers");
}

#[test]
fn verify_finds_a_plan_whose_arms_differ_in_what_it_does_not_declare() {
    let lab = with_arm(Lab::new(), json!({"limits": {"tool_calls": 9}}));
    lab.patch(json!({"vary": ["limits"]})).run();
    forge::replan(&lab, r#""vary":["limits"],"#, "");
    let report = lab.json("verify run", 1);
    holds(&report["findings"][0]["message"], "the arm `b` differs from the baseline in its limits");
}

#[test]
fn a_tools_file_that_changes_in_mid_run_fails_that_call_and_pauses_the_run() {
    let lab = Lab::with(json!({"tools": {"echo": {"command": ["sh", "tool.sh"]}}}));
    let script = "[ $AUDIT_TASK = t2 ] && [ ! -e once ] && touch once && echo >> tool.sh; cat\n";
    lab.tasks(3)
        .write("tool.sh", script)
        .audit("run study.json --out run -j1")
        .exits(3)
        .says("tool.sh is no longer the file");
    assert_eq!(lab.each("attempt_ended", "/status"), json!(["completed", "infrastructure_failure"]));
    lab.resume().exits(2).says("+            tool.sh");
    lab.write("tool.sh", script).resume().exits(0);
}

#[test]
fn verify_finds_arms_that_began_from_different_observations_without_a_workspace() {
    let lab = with_arm(Lab::new(), json!({"append_input": "!"}));
    lab.patch(json!({"observe": {"command": ["echo", r#"{"size": 5}"#], "metrics": ["size"]}})).run();
    let file = lab.episodes().remove(0);
    forge::reseal(lab.edit(&file, r#""stdout":"{\"size\": 5"#, r#""stdout":"{\"size\": 6"#));
    assert_eq!(lab.findings("run", 1), ["unbalanced"]);
}
