//! The small steps of a day's work: trials, runs without a name, the list of runs, and prompts in files.

use sealrun::study::Study;
use serde_json::{Value, json};

use crate::support::{Lab, files, has, holds, near};

fn tasks(lab: &Lab) -> Vec<Value> {
    lab.cells().iter().map(|cell| cell["task"].clone()).collect()
}

#[test]
fn a_trial_is_a_whole_run_of_some_tasks_and_is_stamped() {
    let lab = Lab::with(json!({"sandbox": {"type": "none"}, "workspace": {"files": {"own": "file-of-{{ id }}"}}}));
    lab.rows(
        "tasks.jsonl",
        (1..=5).map(|n| json!({"id": format!("t{n}"), "input": "?", "target": format!("secret-{n}")})),
    );
    lab.audit("run study.json --out run --limit 2").exits(0).says("Stamp: a trial of 2 of the study's 5 tasks");
    assert_eq!(tasks(&lab), ["t1", "t2"]);
    let evidence = lab.evidence();
    assert!(evidence.contains("secret-2") && !evidence.contains("secret-3") && !evidence.contains("file-of-t3"));
    assert!(lab.json("analyze run", 0)["stamps"].as_array().unwrap().iter().any(|stamp| stamp["code"] == "trial"));
    lab.audit("replay run --study study.json").exits(0);
    lab.audit("rescore run --study study.json --out again").exits(0).says("a trial of 2");
    lab.audit("run study.json --out other --task t6").exits(2).says("has no task `t6`");
}

#[test]
fn a_trial_resumes_and_is_amended_as_the_trial_that_it_is() {
    let lab = Lab::new();
    lab.tasks(9).audit("run study.json --out run --task t7 --task t3 --task t4 --stop-after 1 -j1").exits(3);
    lab.audit("run study.json --out run --resume --limit 3").exits(2);
    lab.patch(json!({"max_attempts": 5})).audit("amend run --study study.json --reason more").exits(0);
    lab.resume().exits(0);
    assert_eq!(tasks(&lab), ["t3", "t4", "t7"]);
}

#[test]
fn runs_get_fresh_names_and_are_listed_with_their_state_and_headline() {
    let lab = Lab::with(json!({"name": "../My study"}));
    lab.audit("ls").exits(2).says("name the folder");
    lab.tasks(4).rows("replies.jsonl", [json!({"task": "t1", "replies": ["No."]}), json!({"replies": ["42"]})]);
    has(&lab.json("run study.json", 0), json!({"path": "runs/My-study-1"}));
    lab.audit("run study.json --stop-after 1 -j1").exits(3).says("--out runs/My-study-2 --resume");
    lab.audit("run study.json --limit 1").exits(0);
    lab.audit("run study.json --resume").exits(2).says("--out");
    lab.patch(json!({"tools": {"echo": {"command": ["no-such-program"]}}})).audit("run study.json").exits(2);
    assert!(!lab.path("runs/My-study-4").exists());

    lab.write("runs/notes.txt", "").audit("ls").exits(0).says("4 of 4  correct 0.75").says("trial");
    let runs = lab.json("ls", 0)["runs"].take();
    assert_eq!(runs.as_array().unwrap().len(), 3);
    near(&runs[0]["headline"][0]["estimate"], 0.75);
    has(&runs[1], json!({"state": "paused (stop_after)", "headline": []}));

    let episode = files(&lab.path("runs/My-study-1/episodes")).remove(0);
    lab.edit(&format!("runs/My-study-1/episodes/{episode}"), "Task", "Tusk");
    has(&lab.json("ls", 1)["runs"][0], json!({"verdict": "fails", "scored": null, "headline": []}));
}

#[test]
fn a_prompt_in_a_file_gives_the_plan_of_the_same_text() {
    let plan = |system: Value, hint: Value| {
        let arms = json!({"plain": {"baseline": true}, "told": {"append_input": hint}});
        let lab = Lab::with(json!({"agent": {"system": system}, "arms": arms}));
        lab.write("prompts/system.md", "\u{feff}Be \"brief\".\r\nGo.\r\n").write("hint.txt", " Think.");
        Study::load(lab.path("study.json")).map(|study| study.plan().to_bytes()).map_err(|error| error.to_string())
    };
    let written = plan(json!("Be \"brief\".\nGo."), json!(" Think.")).unwrap();
    assert!(plan(json!({"file": "prompts/system.md"}), json!({"file": "hint.txt"})) == Ok(written));
    holds(
        &plan(json!({"file": "gone.md"}), json!("!")).unwrap_err().into(),
        "`agent.system` names a file that can't be read",
    );
    holds(&plan(json!({"path": "hint.txt"}), json!("!")).unwrap_err().into(), "`agent.system.path` is not a known key");
}

#[test]
fn long_listings_are_summed_up() {
    let lab = Lab::new();
    let said =
        lab.tasks(500).audit("run study.json --dry-run").exits(0).says("t1/m").says("480 more").says("500 cells");
    assert!(said.out.lines().count() < 30, "{}", said.out);
    let whole: Value = lab.audit("run study.json --dry-run --json").out.parse().unwrap();
    assert_eq!(whole["cells"].as_array().unwrap().len(), 500);

    let models = (0..20).map(|n| {
        (format!("m{n}"), json!({"api": "scripted", "path": if n == 7 { "wrong.jsonl" } else { "replies.jsonl" }}))
    });
    lab.rows("wrong.jsonl", [json!({"replies": ["No."]})]).script(json!(["42"]));
    lab.tasks(8).patch(json!({"models": null})).patch(json!({"models": models.collect::<Value>()})).run();
    let said = lab.audit("compare run --pairs").exits(0).says("run#m7").says("-1.0").says("--json");
    assert!(said.out.lines().count() < 60, "{}", said.out);
}
