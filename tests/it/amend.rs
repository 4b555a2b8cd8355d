//! Stopping early, failing, and deliberate changes to an open run.

use serde_json::json;

use crate::support::{
    Lab, Said, forge, has, holds,
    mock::{Act, Mock, answer, past_the_cap},
};

/// Four tasks in two arms, of which one block has been run.
fn begun() -> Lab {
    let lab = Lab::with(json!({"arms": {"a": {"baseline": true}, "b": {"append_input": "!"}}}));
    lab.tasks(4).audit("run study.json --out run --stop-after 1").exits(3);
    lab
}

fn amend(lab: &Lab) -> Said {
    lab.audit("amend run --study study.json --reason because")
}

#[test]
fn a_stop_leaves_whole_blocks_and_projects_without_showing_a_score() {
    let lab = begun();
    let summary = lab.json("run study.json --out run --resume --stop-after 1 -j9", 3);
    has(&summary, json!({"pause": "stop_after", "scored": 4}));
    assert_eq!(summary["projection"]["total"]["tokens"], 2 * summary["usage"]["output_tokens"].as_u64().unwrap());
    let said =
        lab.audit("run study.json --out run --resume --stop-after 1").exits(3).says("Projected for the whole run");
    assert!(!said.out.contains("correct"));
    lab.audit("run study.json --out run --resume --stop-after 1").exits(0);
}

#[test]
fn failures_pause_the_run_at_once_or_after_a_streak_and_it_goes_on_when_they_are_mended() {
    for (flag, pause, attempts) in [(" --fail-fast", "failures", 1), ("", "failure_streak", 2)] {
        let mock = Mock::start(move |seen| if seen.n < attempts { past_the_cap() } else { answer("42") });
        let lab = Lab::served(&mock.url);
        lab.tasks(5).patch(json!({"max_failure_streak": 2}));
        has(
            &lab.json(&format!("run study.json --out run -j1{flag}"), 3),
            json!({"pause": pause, "failed_attempts": attempts, "scored": 0}),
        );
        lab.resume().exits(0);
    }
}

#[test]
fn more_seeds_and_another_analysis_are_recorded_and_stamped() {
    let lab = begun();
    amend(&lab).exits(2).says("has the plan that is in force");
    let before: Vec<_> = lab.episodes().iter().map(|file| (file.clone(), lab.read(file))).collect();
    lab.patch(json!({"seeds": [0, 1], "analysis": {"alpha": 0.1}})).tasks(5);
    lab.resume().exits(2).says("-seeds: [0]\n+seeds: [0,1]").says("audit amend");
    amend(&lab).exits(0).says("after 2 outcomes");
    lab.resume().exits(0);
    let analysis = lab.json("analyze run", 0);
    has(&analysis, json!({"cells": 20, "alpha": 0.1, "failed_attempts": 0}));
    holds(&analysis["stamps"][2]["message"], "amended after 2 outcomes: because");
    assert!(before.iter().all(|(file, text)| lab.read(file) == *text));
    lab.audit("replay run --study study.json").exits(0);
    amend(lab.tasks(6)).exits(2).says("it is closed");
    forge::reseal(lab.edit("run/run.jsonl", r#""outcomes":2"#, r#""outcomes":0"#));
    assert_eq!(lab.findings("run", 1), ["forbidden_amendment"]);
}

#[test]
fn an_amendment_cannot_discard_or_change_a_cell_that_was_run() {
    for (patch, says) in [
        (json!({"tasks": {"filter": "id != 't1'"}}), "the study no longer has it"),
        (json!({"arms": {"b": {"append_input": "?"}}}), "changes its model, prompts, tools or limits"),
        (json!({"tasks": {"template": "{{ input }}!"}}), "changes its task"),
        (json!({"scorers": {"more": {"type": "match"}}}), "the names of its scores"),
    ] {
        let lab = begun();
        let before = lab.evidence();
        amend(lab.patch(patch)).exits(2).says(says);
        assert_eq!(lab.evidence(), before);
    }
}

#[test]
fn verify_finds_an_amendment_that_dropped_or_changed_a_scored_cell() {
    forge_amendment(json!({"tasks": {"filter": "id != 't1'"}}));
    forge_amendment(json!({"agent": {"system": "Other."}}));
}

fn forge_amendment(change: serde_json::Value) {
    let lab = begun();
    amend(lab.patch(json!({"max_attempts": 4}))).exits(0);
    lab.patch(change).audit("run study.json --out other").exits(0);
    let forged =
        lab.read("other/run.jsonl").lines().next().unwrap().parse::<serde_json::Value>().unwrap()["data"]["plan"]
            .take();
    lab.copy("other/blobs", "run/blobs").edit(
        "run/run.jsonl",
        lab.each("amended", "/plan")[0].as_str().unwrap(),
        forged.as_str().unwrap(),
    );
    forge::reseal(&lab);
    assert_eq!(lab.findings("run", 1)[0], "forbidden_amendment");
}

#[test]
fn more_attempts_revive_a_failed_cell_and_its_failures_stay_on_the_books() {
    let mock = Mock::start(|seen| if seen.n == 0 { past_the_cap() } else { answer("42") });
    let lab = Lab::served(&mock.url);
    lab.patch(json!({"max_attempts": 1})).try_run().exits(3);
    lab.resume().exits(3);
    amend(lab.patch(json!({"max_attempts": 2}))).exits(0).says("after 0 outcomes");
    lab.resume().exits(0);
    has(&lab.json("verify run", 0)["usage"], json!({"output_tokens": 99_999 + 5, "model_calls": 2}));
}

#[test]
fn a_repaired_scorer_scores_the_stored_work_and_no_agent_runs_again() {
    let scorer = json!({"type": "command", "command": ["sh", "score.sh"]});
    let lab =
        Lab::with(json!({"agent": {"tools": ["write"]}, "scorers": {"own": scorer}, "sandbox": {"type": "none"}}));
    lab.tasks(2).script(json!([{"tool": "write", "arguments": {"path": "n", "content": "0.5"}}, "42"]));
    lab.write("score.sh", "[ $AUDIT_TASK = t1 ] && echo 1").try_run().exits(3).says("1 of 2 cells scored");
    amend(lab.write("score.sh", "cat n")).exits(0).says("scores every outcome again");
    assert_eq!(lab.json("verify run", 3)["scored"], 0);
    lab.resume().exits(0).says("Stamp: the plan was amended");
    lab.audit("analyze run").exits(0).says("all were scored again");
    let cells = lab.cells();
    has(&cells[0], json!({"own": 0.5, "own_before_amendment": 1, "attempts": 1}));
    has(
        &cells[1],
        json!({"own": 0.5, "correct": 1, "attempts": 1, "model_calls": 2, "calls_write": 1, "status": "completed"}),
    );
    assert_eq!((lab.events("outcome").len(), lab.json("verify run", 0)["usage"]["model_calls"].take()), (2, 4.into()));
    lab.audit("show run t2").exits(0).says("Attempt 2, which only scores");
    assert!(lab.litter().is_empty());
}

#[test]
#[ignore = "needs Git"]
fn a_changed_revision_stops_a_resume_until_it_is_waived() {
    let lab = Lab::new();
    let git = |words: &str| drop(lab.git("", words));
    lab.tasks(3).write("helper.py", "");
    ["init -q", "add study.json helper.py", "commit -qm one"].into_iter().for_each(git);
    lab.audit("run study.json --out run --stop-after 1").exits(3);
    lab.patch(json!({"budget": {"tokens": 99_999}})).audit("run study.json --out run --resume --stop-after 1").exits(3);
    lab.write("helper.py", "changed").resume().exits(2).says("the code has changed").says("with changes");
    lab.audit("run study.json --out dirty --stop-after 1").exits(3);
    lab.audit("run study.json --out dirty --resume --stop-after 1").exits(3);
    lab.write("helper.py", "changed again")
        .audit("run study.json --out dirty --resume")
        .exits(2)
        .says("the code has changed");
    lab.audit("run study.json --out run --resume --accept-revision harmless").exits(0).says(": harmless");
    lab.audit("analyze run").exits(0).says("with changes").says(": harmless");
    forge::reseal(lab.edit("run/run.jsonl", r#""waiver":"harmless","#, ""));
    assert_eq!(lab.findings("run", 1), ["changed_code"]);
    assert_eq!(lab.refusals(), ["mixed_revisions"]);

    lab.audit("run study.json --out other --stop-after 1").exits(3);
    lab.patch(json!({"seeds": [0, 1]}));
    git("commit -qam two");
    lab.audit("amend other --study study.json --reason seeds").exits(0);
    lab.audit("run study.json --out other --resume").exits(0).says("Stamp: went on with other code");
}

#[test]
fn a_run_that_is_closed_incomplete_stays_so_and_pins_its_open_episodes() {
    let mock = Mock::start(|seen| if seen.n == 0 { answer("42") } else { Act::error(401, "no") });
    let lab = Lab::served(&mock.url);
    lab.tasks(3).audit("run study.json --out run -j1").exits(3);
    let open = lab.episodes().into_iter().find(|file| !lab.read(file).contains("episode_ended")).unwrap();
    lab.write(&open, lab.read(&open) + "{\"seq\"").audit("close run --reason broke").exits(0).says("1 of 3 cells");
    lab.audit("verify run").exits(3).says("was closed (broke), with 1 of 3 cells scored");
    lab.audit("analyze run").exits(1);
    lab.resume().exits(2).says("closed while it was incomplete");
    lab.audit("close run").exits(2);
    assert_eq!(lab.write(&open, lab.read(&open) + "{").findings("run", 1)[0], "changed_journal");
}

#[test]
fn before_any_outcome_the_prompts_the_models_and_the_analysis_can_all_be_amended() {
    let mock = Mock::start(|seen| if seen.n == 0 { past_the_cap() } else { answer("42") });
    let lab = Lab::served(&mock.url);
    lab.patch(json!({"max_attempts": 1})).try_run().exits(3);
    let models = json!({"n": {"api": "openai-chat", "base_url": mock.url, "model": "mock"}});
    lab.patch(json!({"max_attempts": 2, "agent": {"system": "Other."}, "models": models, "analysis": {"alpha": 0.1}}));
    amend(&lab).exits(0);
    lab.resume().exits(0);
    assert!(!lab.audit("verify run").exits(0).out.contains("not preregistered"));
}

#[test]
fn verify_finds_more_attempts_than_the_plan_allows() {
    let mock = Mock::start(|seen| if seen.n == 0 { past_the_cap() } else { answer("42") });
    let lab = Lab::served(&mock.url);
    forge::replan(lab.run(), r#""max_attempts":3"#, r#""max_attempts":1"#);
    has(&lab.json("verify run", 1)["findings"][0], json!({"code": "forbidden_attempt", "found": "2"}));
}

#[test]
fn a_score_that_was_given_stands_when_the_others_are_tried_again_or_rescored() {
    let scorer = json!({"type": "command", "command": ["sh", "-c", "test ! -e broken && echo 1"], "probe": false});
    let lab = Lab::with(json!({"scorers": {"later": scorer}}));
    lab.write("broken", "").try_run().exits(3);
    lab.copy("run", "source");
    std::fs::remove_file(lab.path("broken")).unwrap();
    lab.resume().exits(0);
    assert_eq!(lab.each("scored", "/scorer"), json!(["correct", "later"]));
    lab.audit("replay run --study study.json").exits(0);
    lab.audit("rescore source --study study.json --out again").exits(0);
    assert!(!lab.audit("show again").exits(0).out.contains("Failed"));
    assert!(lab.audit("show source").exits(3).out.contains("paused (failures)"));
}

#[test]
fn scoring_all_cells_again_keeps_the_registration_and_buys_no_verdict_twice() {
    let agent = Mock::start(|_| answer("It is 42."));
    let judge = Mock::start(|_| answer("verdict: correct"));
    let lab = Lab::served(&agent.url);
    lab.tasks(3).patch(json!({
        "models": {"judge": {"base_url": judge.url, "model": "mock", "agent": false}},
        "scorers": {"correct": {"type": "match"}, "liked": {"type": "judge", "model": "judge"}},
    }));
    lab.audit("register study.json --out plan.json").exits(0);
    lab.audit("run study.json --out run --registration plan.json --stop-after 2").exits(3);
    amend(lab.patch(json!({"scorers": {"correct": {"type": "includes"}}}))).exits(0);
    has(&lab.json("run study.json --out run --resume", 0), json!({"scored": 3, "failed_attempts": 0}));
    assert_eq!((agent.count(), judge.count()), (3, 3));
    let scores = lab.query("select correct, correct_before_amendment, liked from cells");
    assert_eq!(scores, json!([[1, 0, 1], [1, 0, 1], [1, null, 1]]));
    let analysis = lab.json("analyze run", 0);
    assert_eq!(
        crate::providers::stamps(&analysis),
        ["model_labelled", "unchecked_judge", "amended", "sealed_by_author"]
    );
    lab.audit("replay run").exits(0);
    lab.audit("disclose run --cells t1 --out shown").exits(0);
    assert_eq!(lab.findings("shown", 3), ["disclosure"]);
}

#[test]
fn an_episode_that_was_open_at_the_amendment_gets_the_new_scorer_too() {
    let mock = Mock::start(|seen| if seen.n == 0 { Act::error(401, "later") } else { answer("It is 42.") });
    let lab = Lab::served(&mock.url);
    lab.patch(json!({"scorers": {"correct": {"type": "match"}}})).try_run().exits(3);
    amend(lab.patch(json!({"scorers": {"correct": {"type": "includes"}}}))).exits(0);
    has(&lab.json("run study.json --out run --resume", 0), json!({"scored": 1}));
    has(&lab.cell(), json!({"correct": 1, "correct_before_amendment": 0}));
    lab.audit("verify run").exits(0);
}
