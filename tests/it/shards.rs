//! Splitting a study, and merging its shards.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Lab, forge, has,
    mock::{Act, Mock, answer, call, past_the_cap},
};

/// Seven tasks in two arms, whose scores differ by task and by arm.
pub fn study() -> Lab {
    let lab = Lab::with(json!({"arms": {"plain": {"baseline": true}, "hint": {"system": "Think."}}}));
    let row = |task: usize, arm: &str| {
        let text = if task.is_multiple_of(2 + usize::from(arm == "hint")) { "No idea." } else { "It is 42." };
        json!({"task": format!("t{task}"), "arm": arm, "replies": [{"tool": "echo", "arguments": {"say": task}}, text]})
    };
    lab.tasks(7).rows("replies.jsonl", (1..=7).flat_map(|task| [row(task, "plain"), row(task, "hint")]));
    lab
}

fn split(lab: &Lab, count: usize) -> &Lab {
    (1..=count)
        .for_each(|index| drop(lab.audit(&format!("run study.json --shard {index}/{count} --out s{index}")).exits(0)));
    lab
}

/// All of an analysis but the names of its evidence.
pub fn analysis(lab: &Lab, run: &str) -> Value {
    let mut found = lab.json(&format!("analyze {run}"), 0);
    found["run"] = Value::Null;
    found["root"] = Value::Null;
    found
}

#[test]
fn a_merged_run_reads_as_the_unsharded_one_does() {
    let lab = study();
    lab.audit("run study.json --out whole").exits(0);
    split(&lab, 3).audit("pack s2 --out s2.zst").exits(3);
    lab.audit("merge s3 s1 s2.zst --out run").exits(0).says("14 of 14 cells scored");
    let [whole, merged] = ["whole", "run"].map(|run| lab.json(&format!("verify {run}"), 0));
    ["verdicts", "plan", "cells", "scored", "episodes", "usage", "stamps"]
        .iter()
        .for_each(|key| assert_eq!(whole[key], merged[key]));
    assert_eq!(analysis(&lab, "whole"), analysis(&lab, "run"));
    lab.audit("pack run --out run.zst").exits(0);
    assert_eq!(analysis(&lab, "whole"), analysis(&lab, "run.zst"));
    assert_eq!(lab.json("replay run --study study.json", 0)["episodes"], 14);
    assert_eq!(lab.query("select count(*), count(distinct arguments) from tool_calls"), json!([[14, 7]]));
    lab.audit("show run t5/hint").exits(0).says(r#"{"say":5}"#);
    lab.audit("show run").exits(0).says("from 3 shards");
    lab.audit("rescore run --study study.json --out again").exits(0);
    lab.audit("fork run --cell t6/plain --at 1 --study study.json --out fork").exits(0);
    lab.audit("pack fork --public --accept --withhold-targets --out fork.zst").exits(0);
    ["again", "fork.zst"].iter().for_each(|run| drop(lab.audit(&format!("verify {run}")).exits(0)));
    lab.audit("disclose run --cells t1 --out some").exits(2).says("disclose from the shard");
}

#[test]
fn a_shard_has_whole_blocks_and_its_share_of_the_budget_and_is_never_taken_for_the_study() {
    let lab = study();
    lab.patch(json!({"budget": {"tokens": 700_000}}))
        .audit("run study.json --shard 1/3 --out run")
        .exits(0)
        .says("audit merge");
    let tasks: Vec<_> = lab.cells().iter().map(|cell| cell["task"].clone()).collect();
    assert_eq!(tasks, ["t1", "t1", "t4", "t4", "t7", "t7"]);
    assert_eq!(lab.each("run_started", "/budget/tokens"), json!([300_000]));
    assert_eq!((lab.findings("run", 3), lab.refusals()), (vec!["shard".into()], vec!["shard".into()]));
    lab.audit("replay run --study study.json").exits(3);
    lab.audit("compare run run").exits(2).says("one shard of a study");
    let last = lab.audit("run study.json --shard 3/3 --dry-run --json").exits(0).out.parse::<Value>().unwrap();
    assert_eq!((last["cells"].as_array().unwrap().len(), &last["budget"]["tokens"]), (4, &json!(200_000)));
    lab.audit("run study.json --shard 1/8 --out more").exits(2).says("7 tasks can't be split into 8 shards");
    lab.audit("run study.json --shard 4/3 --out more").exits(2).says("write I/N");
    lab.audit("run study.json --shard 0/3 --out more").exits(2).says("counts from 0, add 1");
    lab.resume().exits(2).says("give --shard 1/3");
    lab.audit(&format!("run study.json --plan-hash {} --out more", "0".repeat(64))).exits(2).says("not that of --plan");
    assert!(!lab.path("more").exists() && !lab.path(".run.lease").exists());
}

#[test]
fn a_gap_an_overlap_another_plan_and_an_open_or_changed_shard_are_refused() {
    let lab = study();
    split(&lab, 3).audit("run study.json --shard 3/3 --out twin").exits(0);
    lab.audit("run study.json --shard 2/2 --out half").exits(0);
    lab.audit("run study.json --out whole").exits(0);
    lab.audit("run study.json --shard 3/3 --stop-after 1 --out open").exits(3).says("--shard 3/3 --out open --resume");
    lab.patch(json!({"agent": {"tell_budget": false}})).audit("run study.json --shard 3/3 --out other").exits(0);
    lab.copy("s3", "edited").copy("s3", "cut").write("cut/run.jsonl", &lab.read("s3/run.jsonl")[..900]);
    let episode = format!("edited/episodes/{}", crate::support::files(&lab.path("s3/episodes"))[0]);
    lab.edit(&episode, "Task", "Test");
    lab.copy("s3", "unsigned").write("unsigned/checkpoint", lab.read("s2/checkpoint"));
    lab.copy("open", "torn").write("torn/run.jsonl", lab.read("open/run.jsonl") + "{");
    for (shards, code, words) in [
        ("s1 s2 unsigned", 1, "bad_checkpoint"),
        ("s1 s2 torn", 2, "is paused"),
        ("s1 s3", 2, "gap; missing: `2/3`"),
        ("s1 s2 s3 twin", 2, "overlap"),
        ("s1 s2 s2 s3", 2, "overlap"),
        ("s1 s2 other", 2, "tell_budget"),
        ("s1 half s3", 2, "split the plan into"),
        ("s1 s2 whole", 2, "whole is not a shard"),
        ("s1 s2 open", 2, "is paused (stop_after)"),
        ("s1 s2 cut", 1, "cut doesn't verify"),
        ("s1 s2 edited", 1, &episode),
    ] {
        let said = lab.audit(&format!("merge {shards} --out run")).exits(code).says(words);
        assert!(!lab.path("run").exists() && !said.err.contains("[shard]") && !said.err.contains("unknown_signer"));
    }
    lab.audit("close open --reason enough").exits(0);
    lab.audit("merge s1 s2 open --out run").exits(3).says("12 of 14 cells scored");
    assert_eq!(lab.refusals(), ["missing_cells"]);
}

#[test]
fn shards_of_other_keys_merge_and_each_key_must_be_trusted() {
    let mut lab = study();
    lab.audit("register study.json --out plan.json").exits(0);
    lab.audit("run study.json --shard 1/2 --registration plan.json --out s1").exits(0);
    lab.audit("run study.json --shard 2/2 --registration plan.json --out registered").exits(0);
    lab.env.push(("AUDIT_HOME".into(), "other".into()));
    lab.audit("run study.json --shard 2/2 --out s2").exits(0);
    lab.write("other.pub", lab.audit("key").exits(0).out);
    lab.env.clear();
    lab.audit("merge s1 s2 --out run").exits(3).says("unknown_signer").says("only if all shards have the same");
    has(
        &lab.json("verify run --trust other.pub", 0)["verdicts"],
        json!({"signer": "holds", "registration": "not_applicable"}),
    );
    assert_eq!(lab.json("analyze run", 3)["stamps"].as_array().unwrap().last().unwrap()["code"], "unknown_signer");
    assert_eq!(
        lab.audit("merge s1 registered --out both --json").exits(0).out.parse::<Value>().unwrap()["verdicts"]["registration"],
        "holds"
    );
}

#[test]
fn other_code_needs_a_waiver_and_another_model_is_refused() {
    let lab = study();
    split(&lab, 2).copy("s2", "run");
    let build = lab.each("run_started", "/revision/build")[0].as_str().unwrap().to_owned();
    forge::reseal(lab.edit("run/run.jsonl", &build, "other"));
    lab.audit("merge s1 run --out merged").exits(1).says("changed_code").says("--accept-revision");
    lab.audit("merge s1 run --accept-revision comments --out merged").exits(0).says("(build other): comments");

    let named = |name: &'static str| {
        let reply = move |_: &_| {
            let mut reply = crate::support::mock::completion(json!({"content": "42"}), 1);
            reply["model"] = name.into();
            Act::ok(reply)
        };
        Mock::with_preflight(reply, reply)
    };
    let lab = Lab::served("");
    for (index, mock) in [(1, named("old")), (2, named("new"))] {
        lab.tasks(2).patch(json!({"models": {"m": {"base_url": mock.url}}}));
        lab.audit(&format!("run study.json --shard {index}/2 --out s{index}")).exits(0);
    }
    lab.audit("merge s1 s2 --out run").exits(1).says("between the shards, the model `m` has changed");
}

#[test]
fn a_shard_can_get_more_attempts_and_no_other_amendment() {
    let mock = Mock::start(|seen| if seen.n == 0 { past_the_cap() } else { answer("42") });
    let lab = Lab::served(&mock.url);
    lab.tasks(2).patch(json!({"max_attempts": 1})).audit("run study.json --shard 1/2 --out run").exits(3);
    lab.audit("run study.json --shard 2/2 --out s2").exits(0);
    lab.patch(json!({"name": "other"}))
        .audit("amend run --study study.json --reason why")
        .exits(2)
        .says("only `max_attempts`");
    lab.patch(json!({"name": null, "max_attempts": 2}))
        .audit("amend run --study study.json --reason outage")
        .exits(0)
        .says("--shard 1/2");
    lab.audit("run study.json --shard 1/2 --out run --resume").exits(0);
    lab.audit("merge run s2 --out merged").exits(0).says("amended after 0 outcomes: outage");
    assert_eq!(analysis(&lab, "merged")["failed_attempts"], 1);
    lab.audit("replay merged --study study.json").exits(0);

    let plan = format!("run/blobs/{}", lab.each("amended", "/plan")[0].as_str().unwrap());
    let forged = lab.read(&plan).replace(r#""alpha":0.05"#, r#""alpha":0.5"#);
    fs::remove_file(lab.path(&plan)).unwrap();
    lab.write(&format!("run/blobs/{}", forge::sha256(&forged)), &forged);
    for file in lab.episodes().into_iter().chain(["run/run.jsonl".into()]) {
        lab.write(&file, lab.read(&file).replace(&plan[10..], &forge::sha256(&forged)));
    }
    forge::reseal(&lab);
    assert_eq!(lab.findings("run", 1), ["forbidden_amendment", "shard"]);
}

type Change<'a> = &'a dyn Fn(&mut Vec<Value>);

#[test]
fn the_one_who_merges_cannot_forge_a_whole() {
    let lab = study();
    split(&lab, 2).audit("run study.json --shard 2/2 --stop-after 1 --out open").exits(3);
    lab.audit("merge s1 s2 --out merged").exits(0);
    forge::withhold(lab.copy("s2", "run"));
    let targets =
        lab.read(&forge::plan(&lab)).lines().next().unwrap().parse::<Value>().unwrap()["study"]["targets"].take();
    fs::remove_file(lab.path(&format!("run/blobs/{}", targets.as_str().unwrap()))).unwrap();
    fs::rename(lab.path("run"), lab.path("bare")).unwrap();
    lab.audit("merge s1 bare --out run").exits(2).says("withholds its targets");
    lab.audit("register study.json --out plan.json").exits(0);
    lab.patch(json!({"name": "other"})).audit("run study.json --shard 2/2 --out other").exits(0);
    let named = |run: &str| {
        let report = lab.json(&format!("verify {run}"), 3);
        json!({"run": report["run"], "root": report["root"]})
    };
    let forged = |shards: &[&str], change: Change<'_>| {
        let _ = fs::remove_dir_all(lab.path("run"));
        fs::remove_dir_all(lab.copy("merged", "run").path("run/sources")).unwrap();
        shards
            .iter()
            .for_each(|run| _ = lab.copy(run, &format!("run/sources/{}", named(run)["run"].as_str().unwrap())));
        let mut lines: Vec<Value> = lab.read("run/run.jsonl").lines().map(|line| line.parse().unwrap()).collect();
        lines[1]["data"]["shards"] = shards.iter().map(|run| named(run)).collect();
        change(&mut lines);
        forge::reseal(lab.rows("run/run.jsonl", lines));
        let report = lab.audit("verify run --json").out.parse::<Value>().unwrap();
        report["findings"][0]["code"].as_str().unwrap_or("holds").to_owned()
    };
    assert_eq!(forged(&["s1", "s2"], &|_| ()), "holds");
    for shards in [&[][..], &["s1"], &["s2", "s1"], &["s1", "open"], &["s1", "other"], &["s1", "bare"], &["s1", "s1"]] {
        assert_eq!(forged(shards, &|_| ()), "bad_source", "{shards:?}");
    }
    lab.audit("verify run").says("listed twice");
    let registration = lab.read("plan.json");
    let episode = crate::support::files(&lab.path("s1/episodes")).remove(0);
    let register = |lines: &mut Vec<Value>| {
        lines[0]["data"]["registration"] = forge::sha256(&registration).into();
        lab.write(&format!("run/blobs/{}", forge::sha256(&registration)), &registration);
    };
    let started: Value = lab.read("s1/run.jsonl").lines().nth(1).unwrap().parse().unwrap();
    let changes: [(Change, &str); 8] = [
        (&register, "bad_source"),
        (&|lines| lines[1]["data"]["shards"][0]["root"] = "0".repeat(64).into(), "bad_source"),
        (&|lines| lines[2]["data"]["scored"] = 13.into(), "run_out_of_order"),
        (&|lines| lines[0]["data"]["shard"] = json!({"index": 1, "count": 1}), "run_out_of_order"),
        (&|lines| lines.insert(1, started.clone()), "run_out_of_order"),
        (&|lines| lines.insert(2, started.clone()), "run_out_of_order"),
        (&|_| _ = lab.copy("other", "run/sources/extra"), "unexpected_file"),
        (
            &|_| _ = lab.write(&format!("run/episodes/{episode}"), lab.read(&format!("s1/episodes/{episode}"))),
            "unexpected_episode",
        ),
    ];
    changes.iter().enumerate().for_each(|(n, (change, code))| assert_eq!(forged(&["s1", "s2"], *change), *code, "{n}"));
    for shard in [json!({"index": 0, "count": 2}), json!({"index": 3, "count": 2}), json!({"index": 1, "count": 8})] {
        fs::remove_dir_all(lab.path("run")).unwrap();
        forge::reseal(lab.copy("s1", "run").edit("run/run.jsonl", r#"{"index":1,"count":2}"#, &shard.to_string()));
        assert_eq!(lab.findings("run", 1), ["run_out_of_order"]);
    }
}

#[test]
fn a_second_writer_of_a_shard_is_refused_and_a_killed_one_is_taken_over() {
    let mock = Mock::start(|seen| match seen.n {
        0 => call("echo", json!({})),
        1 => Act::Hang,
        _ => answer("42"),
    });
    let lab = Lab::served(&mock.url);
    let words = "run study.json --shard 1/1 --out run --resume --preemptible";
    fs::create_dir(lab.path("run")).unwrap();
    let mut first = lab.command(words).spawn().unwrap();
    crate::support::eventually(|| mock.count() == 2);
    lab.audit("close run --reason early").exits(2).says("another program is writing");
    fs::rename(lab.path(".run.lease"), lab.path("aside")).unwrap();
    let second = lab.audit(words);
    fs::rename(lab.path("aside"), lab.path(".run.lease")).unwrap();
    second.exits(2).says("another program is writing");
    rustix::process::kill_process(rustix::process::Pid::from_child(&first), rustix::process::Signal::TERM).unwrap();
    assert!(first.wait().unwrap().code().is_none() && lab.path(".run.lease").exists());
    lab.audit(words).exits(0);
    has(&lab.cell(), json!({"attempts": 1, "tool_calls": 1, "correct": 1}));
    assert!(!lab.path(".run.lease").exists());
}
