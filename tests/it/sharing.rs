//! `audit disclose` and `audit pack --public`

use serde_json::{Value, json};

use crate::support::{Lab, conforms, files, forge, has};

/// Three tasks in two arms. Every text of a task has that task's own word in it.
fn study() -> Lab {
    let lab = Lab::with(
        json!({"arms": {"plain": {"baseline": true}, "hint": {"system": "Think."}}, "tools": {"echo": {"max_output_bytes": 100_000}}}),
    );
    let words = ["apple", "banana", "cherry"];
    lab.rows(
        "tasks.jsonl",
        words.map(|it| json!({"id": it, "input": format!("Ripe {it}?"), "target": format!("{it}-key")})),
    );
    let replies = |it: &str| json!([{"tool": "echo", "arguments": {"say": it.repeat(9000)}, "tokens": 5}, "I pass."]);
    lab.rows("replies.jsonl", words.map(|it| json!({"task": it, "replies": replies(it)})));
    lab.run();
    lab
}

fn all_of(lab: &Lab, run: &str) -> String {
    files(&lab.path(run)).iter().map(|file| format!("{file}\n{}", lab.read(&format!("{run}/{file}")))).collect()
}

#[test]
fn a_disclosure_verifies_and_replays_alone_and_has_nothing_of_the_other_cells() {
    let lab = study();
    let cells = lab.cells();
    let root = lab.json("verify run", 0)["root"].take();
    lab.audit("disclose run --cells banana --out some").exits(0).says("2 of 6");
    let shown = lab.audit("show run banana/hint").exits(0).out;
    std::fs::remove_dir_all(lab.path("run")).unwrap();
    conforms("disclosure", &lab.read("some/disclosure.json").parse().unwrap());
    let all = all_of(&lab, "some");
    let withheld = cells.iter().filter(|cell| cell["task"] != "banana");
    withheld.for_each(|cell| {
        assert!(["cell", "task"].iter().all(|it| !all.contains(cell[it].as_str().unwrap())), "{cell}")
    });
    lab.audit("pack some --out some.zst").exits(3);
    for run in ["some", "some.zst"] {
        let report = lab.json(&format!("verify {run} --root {}", root.as_str().unwrap()), 3);
        has(
            &report["verdicts"],
            json!({"integrity": "holds", "signer": "holds", "accounting": "holds", "replay": "holds", "completeness": "unproved"}),
        );
        has(&report, json!({"cells": 6, "episodes": 2}));
        has(&lab.json(&format!("replay {run}"), 3), json!({"episodes": 2, "divergences": []}));
        let said = lab.audit(&format!("show {run} banana/hint")).exits(3).says("with 4 cells withheld");
        assert_eq!(said.out.split("Stamp:").next(), shown.split("Stamp:").next());
    }
    lab.audit("show some").exits(3).says("banana/m/plain/0");
    lab.audit("cells some").exits(3).says("4 cells withheld");
    lab.audit("view some --out page.html").exits(3);
    lab.audit("export atif some --out atif").exits(3).says("2 files");
    lab.audit("diff some --cell banana/plain --with banana/hint").exits(3);
}

#[test]
fn a_disclosure_is_never_taken_for_a_run_even_if_it_has_every_cell() {
    let lab = study();
    lab.audit("disclose run --cells apple banana cherry --out all").exits(0);
    assert_eq!(lab.findings("all", 3), ["disclosure"]);
    lab.audit("analyze all").exits(1).says("[disclosure]");
    lab.write("plan.toml", "[[summaries]]\nendpoint = \"correct\"")
        .audit("analyze all --plan plan.toml")
        .exits(1)
        .says("[disclosure]");
    for words in [
        "compare all run",
        "rescore all --study study.json --out r",
        "run study.json --out all --resume",
        "disclose all --cells apple --out d",
    ] {
        lab.audit(words).exits(2).says("disclosure");
    }
    lab.write("run/disclosure.json", lab.read("all/disclosure.json"));
    assert_eq!(lab.findings("run", 1), ["unexpected_file"]);
}

#[test]
fn a_disclosure_has_every_attempt_at_its_cell_and_counts_cells_that_never_ran() {
    let lab = Lab::with(json!({"max_attempts": 2, "models": {"m": {"retries": 0}}}));
    lab.tasks(3).script(json!([{"error": "boom"}])).audit("run study.json --out run --jobs 1 --stop-after 1").exits(3);
    let task = lab.cells().into_iter().find(|cell| cell["attempts"] == 2).unwrap()["task"].as_str().unwrap().to_owned();
    lab.audit(&format!("disclose run --cells {task} --out some")).exits(2).says("not closed");
    lab.audit("close run").exits(0);
    lab.audit(&format!("disclose run --cells {task} --out some")).exits(3);
    has(&lab.json("verify some", 3), json!({"cells": 3, "episodes": 2}));
    let mut file: Value = lab.read("some/disclosure.json").parse().unwrap();
    file["lines"].as_array_mut().unwrap().remove(1);
    std::fs::remove_file(
        lab.path("some").join(files(&lab.path("some")).iter().find(|it| it.ends_with(".1.jsonl")).unwrap()),
    )
    .unwrap();
    lab.write("some/disclosure.json", format!("{file}\n")).audit("verify some").exits(1).says("an earlier attempt");
}

#[test]
fn a_public_pack_reports_what_it_would_show_before_anything_is_written() {
    let lab = Lab::new();
    let key = format!("ghp_{}", "a1".repeat(18));
    lab.script(json!([format!("42\n{key} is in /home/someone/.env on 10.1.2.3")])).run();
    let said = lab
        .audit("pack run --public --out public.zst")
        .exits(2)
        .says("likely secret: ghp_a1")
        .says("home path: /home/someone");
    assert!(!said.says("private address: 10.1.2.3").out.contains(&key) && !lab.path("public.zst").exists());
    lab.audit("pack run --public --accept --out public.zst").exits(0).says("Accepted 3 findings");
    study().audit("pack run --public --out public.zst").exits(0).says("Nothing in it");
}

#[test]
fn a_pack_without_targets_is_complete_and_analyzes_with_a_stamp() {
    let lab = study();
    lab.audit("rescore run --study study.json --out rescored").exits(0);
    for run in ["run", "rescored"] {
        lab.audit(&format!("analyze {run} --out {run}.results")).exits(0);
        lab.audit(&format!("pack {run} --public --withhold-targets --out {run}.zst")).exits(0);
        lab.audit(&format!("unpack {run}.zst --out {run}.public")).exits(0);
        assert!(all_of(&lab, run).contains("apple-key") && !all_of(&lab, &format!("{run}.public")).contains("-key"));
        let [whole, public] = [run, &format!("{run}.zst")].map(|run| lab.json(&format!("analyze {run}"), 0));
        has(&public, json!({"root": whole["root"], "summaries": whole["summaries"], "contrasts": whole["contrasts"]}));
        lab.audit(&format!("verify {run}.zst")).exits(0).says("6 of 6 cells").says("can't be checked again: `correct`");
        lab.audit(&format!("analyze {run}.zst --check {run}.results")).exits(0).says("your copy of the run withholds");
    }
    lab.audit("analyze run.zst --out theirs").exits(0);
    lab.audit("analyze run --check theirs").exits(0).says("their copy of the run withholds");
    lab.audit("pack run.public --out again.zst").exits(0);
    assert!(std::fs::read(lab.path("again.zst")).unwrap() == std::fs::read(lab.path("run.zst")).unwrap());
    // All but the scores is still checked.
    forge::reseal(lab.edit(&lab.episodes()[0], r#""output_tokens":5}"#, r#""output_tokens":1}"#));
    lab.audit("pack run --public --withhold-targets --out forged.zst").exits(1);
}

#[test]
fn targets_are_withheld_only_by_the_signer_and_only_if_no_journal_quotes_them() {
    let mut lab = Lab::with(json!({"models": {"judge": {"api": "scripted", "path": "judge.jsonl", "agent": false}}}));
    lab.rows("judge.jsonl", [json!({"replies": ["verdict: correct"]})]);
    lab.patch(json!({"scorers": {"judged": {"type": "judge", "model": "judge"}}})).run();
    lab.audit("pack run --public --withhold-targets --out public.zst").exits(2).says("judge quote them");
    lab.env.push(("AUDIT_HOME".into(), "stranger".into()));
    lab.audit("pack run --public --withhold-targets --out public.zst").exits(2).says("only the key that sealed");
}

#[test]
fn every_secret_is_listed_even_if_two_begin_alike() {
    let mut lab = Lab::new();
    let [a, b] = ["a", "b"].map(|it| it.repeat(20));
    lab.script(json!([format!("{a} {b} sk-ant-api03-{} sk-ant-api03-{}", "1".repeat(20), "2".repeat(20))])).run();
    lab.env = vec![("A_TOKEN".into(), a), ("B_TOKEN".into(), b)];
    lab.audit("pack run --public --out p.zst").exits(2).says("A_TOKEN").says("B_TOKEN").says("4 findings");
}

#[test]
fn targets_that_other_files_would_show_are_not_withheld_in_silence() {
    let lab = Lab::with(json!({"tasks": {"labels": ["target"]}}));
    lab.run().audit("pack run --public --withhold-targets --out p.zst").exits(2).says("labels is their target");
    let scorer = json!({"type": "command", "command": ["sh", "-c", "cat - check.txt >&2; echo 1"]});
    let lab = Lab::with(json!({"scorers": {"correct": scorer}, "sandbox": {"type": "none"}}));
    let hidden = json!({"check.txt": "assert answer == 6 * 7"});
    lab.rows("tasks.jsonl", [json!({"input": "?", "target": "forty-two", "hidden_files": hidden})]);
    lab.try_run().exits(2).says("has `hidden_files`, and episodes have no workspace");
    lab.patch(json!({"workspace": {}})).run();
    lab.audit("pack run --public --withhold-targets --out p.zst")
        .exits(2)
        .says("the target of task")
        .says("a hidden line");
}

#[test]
fn a_disclosure_shows_an_amendment_that_came_before_its_episode() {
    let lab = Lab::new();
    lab.tasks(1).script(json!([{"error": "boom"}])).patch(json!({"max_attempts": 1, "models": {"m": {"retries": 0}}}));
    lab.try_run().exits(3);
    lab.patch(json!({"max_attempts": 2})).audit("amend run --study study.json --reason again").exits(0);
    lab.resume().exits(3);
    lab.audit("close run").exits(0);
    lab.audit("disclose run --cells t1 --out some").exits(3);
    lab.audit("verify some").exits(3).says("amended before");
}

#[test]
fn the_run_to_disclose_may_be_named_after_its_cells() {
    let lab = Lab::new();
    lab.tasks(3).run();
    lab.audit("disclose --cells t1 t3 run --out some").exits(0).says("Disclosed 2 of 3 cells");
    lab.audit("disclose --cells t1 t3 --out none").exits(2).says("no run is named");
}
