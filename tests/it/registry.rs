//! The registry, on real Git repositories.

use sealrun::{
    journal::Home,
    verify::{Expectations, FindingCode, verify_with},
};
use serde_json::json;

use crate::support::{Lab, forge, has, parse_lines};

/// With a bare `origin`, and its clone `mine`.
fn lab() -> Lab {
    let lab = Lab::new();
    lab.git("", "init -q --bare origin");
    lab.git("", "clone -q origin mine");
    lab
}

#[test]
#[ignore = "needs Git"]
fn shards_stand_for_their_merge_and_a_shard_that_was_run_again_is_a_sibling() {
    let lab = lab();
    for words in [
        "1/2 --registry mine --out a",
        "2/2 --registry mine --out b",
        "2/2 --registry mine --out again",
        "2/2 --out unseen",
    ] {
        lab.tasks(2).audit(&format!("run study.json --shard {words}")).exits(0);
    }
    lab.audit("merge a b --out run --registry mine").exits(0).says("1 other run");
    has(&lab.json("verify run --registry mine", 0)["registry"], json!({"started": 0, "closed": 3}));
    lab.audit("merge a unseen --out other --registry mine").exits(3).says("lacks the start of shard 2/2");
}

#[test]
#[ignore = "needs Git"]
fn a_reader_sees_every_other_run_of_the_study_and_the_analysis_says_how_many() {
    let lab = lab();
    lab.tasks(2).audit("register study.json --out plan.json --registry mine").exits(0);
    lab.git("", "clone -q origin theirs");
    lab.audit("run study.json --out abandoned --registration plan.json --registry mine --stop-after 1 --jobs 1")
        .exits(3);
    lab.audit("run study.json --out run --registration plan.json --registry theirs").exits(0);
    lab.audit("analyze run --registry theirs --out results")
        .exits(0)
        .says("1 other run of this study or plan, 1 of them never closed");
    lab.patch(json!({"seeds": [7]})).audit("run study.json --out reseeded --registry mine").exits(0);
    lab.patch(json!({"name": "unrelated"})).audit("run study.json --out unrelated --registry mine").exits(0);
    lab.git("", "clone -q origin reader");
    assert_eq!(parse_lines(&lab.read("reader/registry.jsonl"), "registry-line").len(), 8);
    let found = lab.json("verify run --registry reader", 0)["registry"].take();
    has(&found, json!({"started": 2, "closed": 3, "registrations": 1}));
    let [abandoned, reseeded] =
        [("abandoned", 3), ("reseeded", 0)].map(|(run, code)| lab.json(&format!("verify {run}"), code));
    assert_eq!(found["siblings"].as_array().unwrap().len(), 2);
    has(&found["siblings"][0], json!({"run": abandoned["run"], "same_plan": true, "root": null}));
    has(&found["siblings"][1], json!({"run": reseeded["run"], "same_plan": false, "root": reseeded["root"]}));
    lab.audit("verify run --registry reader").says("NEVER CLOSED");
    lab.audit("analyze run --registry reader --check results")
        .exits(0)
        .says("for you, the registry lists 2 other runs");
    let figure = crate::support::files(&lab.path("results")).into_iter().find(|file| file.ends_with(".svg")).unwrap();
    assert!(
        lab.read(&format!("results/{figure}")).contains("1 other run of this study or plan, 1 of them never closed")
    );
    lab.audit("view run --registry reader --out page.html").exits(0);
    let page = lab.read("page.html");
    assert!([&abandoned, &reseeded].iter().all(|other| page.contains(other["run"].as_str().unwrap())));
    lab.audit("disclose run --cells t1 --out some").exits(0);
    lab.audit("verify some --registry reader").exits(3).says("2 other runs");
}

#[test]
#[ignore = "needs Git"]
fn a_run_that_began_outside_the_registry_cannot_join_it_and_a_close_can_follow_later() {
    let lab = lab();
    lab.tasks(2).audit("run study.json --out secret --stop-after 1 --jobs 1").exits(3);
    lab.audit("run study.json --out secret --resume --registry mine").exits(2).says("began outside");
    lab.audit("close secret --registry mine").exits(2).says("began outside");
    assert_eq!(lab.findings("secret --registry mine", 3), ["incomplete_run", "not_in_registry"]);
    lab.audit("run study.json --out run --stop-after 1 --jobs 1 --registry mine").exits(3);
    lab.resume().exits(0);
    assert_eq!(lab.findings("run --registry mine", 3), ["not_in_registry"]);
    for _ in 0..2 {
        lab.audit("run study.json --out run --resume --registry mine").exits(0);
    }
    has(&lab.json("verify run --registry mine", 0)["registry"], json!({"entries": 2, "closed": 1}));
    lab.audit("run study.json --out other --registry origin").exits(2).says("git init");
}

#[test]
#[ignore = "needs Git"]
fn no_request_is_made_until_the_start_is_published() {
    let lab = lab();
    let hook = lab
        .write("origin/hooks/pre-receive", "#!/bin/sh\necho closed for now; exit 1\n")
        .path("origin/hooks/pre-receive");
    std::fs::set_permissions(&hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    lab.audit("run study.json --out run --registry mine").exits(2).says("closed for now");
    assert!(lab.episodes().is_empty() && lab.git("mine", "status --porcelain").is_empty());
    std::fs::remove_file(hook).unwrap();
    lab.audit("run study.json --out run --resume --registry mine").exits(0);
    lab.audit("verify run --registry mine").exits(0);
}

#[test]
#[ignore = "needs Git"]
fn authors_who_race_all_get_in() {
    let lab = lab();
    lab.git("", "clone -q origin theirs");
    std::thread::scope(|scope| {
        for (n, clone) in ["mine", "theirs", "mine", "theirs"].into_iter().enumerate() {
            let lab = &lab;
            scope.spawn(move || lab.audit(&format!("run study.json --out run{n} --registry {clone}")).exits(0));
        }
    });
    lab.git("", "clone -q origin reader");
    lab.audit("verify run0 --registry reader").exits(0).says("3 other runs of this study or plan\n");
}

#[test]
#[ignore = "needs Git"]
fn a_rewritten_run_or_log_is_caught() {
    let lab = lab();
    lab.audit("run study.json --out worse --registry mine").exits(0);
    lab.audit("run study.json --out run --registry mine").exits(0);
    lab.audit("verify run --registry mine").exits(0);
    let whole = lab.read("mine/registry.jsonl");
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    for (text, cause) in [
        (lines[2..].concat(), "dropped or moved"),
        (whole.replace("closed", "started"), "signature"),
        (lines[..2].concat(), "2 of the 4 lines"),
    ] {
        lab.write("mine/registry.jsonl", text)
            .audit("verify run --registry mine")
            .exits(1)
            .says("bad_registry")
            .says(cause);
    }
    lab.write("mine/registry.jsonl", whole.replace('\n', "\r\n")).audit("verify run --registry mine").exits(0);

    // The key's holder signs a new log without the worse run, and the reader clones that elsewhere.
    let key = forge::key(&lab);
    let mut prev = "0".repeat(64);
    let signed = lines[2..].iter().enumerate().map(|(seq, line)| {
        let mut entry = line.parse::<serde_json::Value>().unwrap()["entry"].take();
entry["seq"] = seq.into();
entry["prev"] = prev.as_str().into();
        let signature = ed25519_dalek::Signer::sign(&key, format!("sealrun registry v1\n{entry}").as_bytes());
        let line = json!({"entry": entry, "signature": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, signature.to_bytes())});
        prev = forge::sha256(&line.to_string());
        line
    });
    lab.rows("fresh/registry.jsonl", signed).audit("verify run --registry fresh").exits(1).says("was rewritten");
    std::fs::remove_dir_all(lab.path("home/registries")).unwrap();
    lab.audit("verify run --registry fresh").exits(0).says("0 other runs");

    forge::reseal(lab.write(&lab.episodes()[0], lab.read(&lab.episodes()[0]).replace("It is 42", "So is 42")));
    lab.audit("verify run").exits(0);
    assert_eq!(lab.findings("run --registry fresh", 1), ["registry_mismatch"]);
}

#[test]
#[ignore = "needs Git"]
fn two_copies_of_a_run_that_both_close_in_it_both_fail() {
    let lab = lab();
    lab.tasks(2)
        .audit("run study.json --out run --stop-after 1 --jobs 1 --registry mine")
        .exits(3)
        .says("--resume --registry mine");
    lab.copy("run", "copy").audit("run study.json --out run --resume --registry mine").exits(0);
    lab.audit("verify run --registry mine").exits(0).says("was resumed");
    lab.audit("run study.json --out copy --resume --registry mine").exits(0);
    for run in ["run", "copy"] {
        assert_eq!(lab.findings(&format!("{run} --registry mine"), 1), ["registry_mismatch"]);
    }
}

#[test]
#[ignore = "needs Git"]
fn a_derived_run_answers_for_its_source() {
    let lab = lab();
    lab.run().audit("rescore run --study study.json --out r --registry mine").exits(2).says("lacks the start");
    lab.audit("rescore run --study study.json --out r").exits(0);
    lab.audit("verify r --registry mine").exits(3).says("start of the source");
    for run in ["worse", "better"] {
        lab.audit(&format!("run study.json --out {run} --registry mine")).exits(0);
    }
    lab.patch(json!({"name": "renamed"})).audit("rescore better --study study.json --out s --registry mine").exits(0);
    lab.audit("analyze s --registry mine").exits(0).says("1 other run of this study or plan\n");
    lab.audit("verify s --registry origin").exits(2).says("no clone");

    let first = lab.read("mine/registry.jsonl").lines().next().unwrap().to_owned();
    lab.write("mine/registry.jsonl", first + "\n").git("mine", "commit -qam cut");
    lab.audit("run study.json --out late --registry mine").exits(2).says("was rewritten");
}

#[test]
#[ignore = "needs Git"]
fn a_copy_from_before_the_close_may_be_a_source_and_may_not_stand_for_the_run() {
    let lab = lab();
    lab.tasks(2).audit("run study.json --out run --registry mine --stop-after 1").exits(3);
    lab.copy("run", "early").audit("rescore early --study study.json --out again --registry mine");
    lab.audit("run study.json --out run --registry mine --resume").exits(0);
    assert!(!lab.audit("verify again --registry mine").exits(3).out.contains("registry_mismatch"));
    lab.audit("verify early --registry mine").exits(1).says("lists this run as closed with another history");
}

#[test]
#[ignore = "needs Git"]
fn the_library_verifies_without_writing_and_remembers_a_registry_when_it_is_told_to() {
    let lab = lab();
    lab.audit("run study.json --out run --registry mine").exits(0);
    let memory = Some(Home::at(lab.path("reader")));
    let expected = Expectations { registry: Some(lab.path("mine")), memory, ..Expectations::default() };
    let run = verify_with(lab.path("run"), &expected).unwrap().run().unwrap();
    assert!(!lab.path("reader").exists());

    expected.remember_registry(run.id()).unwrap();
    lab.write("mine/registry.jsonl", lab.read("mine/registry.jsonl").lines().next().unwrap());
    assert_eq!(verify_with(lab.path("run"), &expected).unwrap().report.findings[0].code, FindingCode::BadRegistry);
}
