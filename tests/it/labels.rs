//! `audit label`, and the results that labels correct. Every label here is a script's, whatever it is declared as.

use std::fs;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{
    Lab, forge, has,
    logs::scored,
    mock::{Mock, answer},
    near,
};

const TASKS: usize = 60;
/// What a rater must never be shown.
const HIDDEN: [&str; 9] = [
    "quartz-7b",
    "plainarm",
    "coachedarm",
    "Coaching words",
    "Worded for coaching",
    "musing aloud",
    "pondering the case",
    "Hidden system",
    "granite-judge",
];

/// Whether the agent's answer is right. It is in half the tasks, in both arms.
fn is_right(task: usize) -> bool {
    task.is_multiple_of(2)
}

/// Two arms that are equally good. The judge passes each right answer, and half the wrong ones that flatter it.
fn study(analysis: Value) -> (Lab, Mock) {
    let mock = Mock::start(|seen| {
        let passes = seen.body.contains("sound work") || seen.body.contains("flattering work");
        answer(&format!("I am pondering the case.\nverdict: {}", if passes { "correct" } else { "incorrect" }))
    });
    let lab = Lab::with(json!({
        "tools": null,
        "agent": {"system": "Hidden system prompt."},
        "models": {
            "m": null,
            "quartz-7b": {"api": "scripted", "path": "replies.jsonl"},
            "granite-judge": {"api": "openai-chat", "base_url": mock.url, "model": "mock", "agent": false},
        },
        "arms": {
            "plainarm": {"baseline": true},
            "coachedarm": {"append_system": "Coaching words.", "append_input": " Worded for coaching."},
        },
        "scorers": {"correct": null, "good": {"type": "judge", "model": "granite-judge", "prompt": "{{ rubric }}\n{{ answer }}"}},
        "analysis": analysis,
    }));
    let task = |n| json!({"id": format!("t{n}"), "input": format!("Task {n}?"), "rubric": "Must be sound."});
    let reply = |n: usize, arm: &str| {
        let kind = if is_right(n) {
            "sound"
        } else if arm == "coachedarm" && n % 4 == 1 {
            "flattering"
        } else {
            "poor"
        };
        let text = format!("=1+1 <b>I am Quartz-7B</b>, and this is {kind} work.");
        json!({"task": format!("t{n}"), "arm": arm, "replies": [{"text": text, "reasoning": "musing aloud"}]})
    };
    lab.rows("tasks.jsonl", (0..TASKS).map(task));
    lab.rows("replies.jsonl", (0..TASKS).flat_map(|n| [reply(n, "plainarm"), reply(n, "coachedarm")]));
    lab.run();
    (lab, mock)
}

pub fn planned(cells: usize) -> (Lab, Mock) {
    study(json!({"labels": {"rated": {"cells": cells}}}))
}

/// Each item of the sheet that `words` write, with whether its work is sound.
fn items(lab: &Lab, words: &str) -> Vec<(String, bool)> {
    let _ = fs::remove_file(lab.path("sheet.csv"));
    lab.audit(&format!("label {words} --to sheet.csv")).exits(0);
    let sheet = lab.read("sheet.csv");
    let item = |row: &str| (format!("item-{}", &row[..12]), row.contains("sound work"));
    sheet.split("\nitem-").skip(1).map(item).collect()
}

fn fill(lab: &Lab, items: &[(String, bool)], [yes, no]: [&str; 2]) {
    let rows: String =
        items.iter().map(|(item, is_sound)| format!("{item},{}\n", if *is_sound { yes } else { no })).collect();
    lab.write("filled.csv", format!("item,label\n{rows}"));
}

pub fn label_all(lab: &Lab, rater: &str) {
    fill(lab, &items(lab, "run"), ["correct", "incorrect"]);
    lab.audit(&format!("label run --from filled.csv {rater}")).exits(0);
}

fn stamps(found: &Value) -> Vec<&str> {
    found["stamps"].as_array().unwrap().iter().map(|stamp| stamp["code"].as_str().unwrap()).collect()
}

#[test]
fn labels_correct_a_judge_that_favours_one_arm() {
    let (lab, _mock) = planned(2 * TASKS);
    assert_eq!(lab.refusals(), ["too_few_labels"]);
    assert!(stamps(&lab.json("verify run", 0)).contains(&"unchecked_judge"));
    label_all(&lab, "--person first");
    assert!(HIDDEN.iter().all(|word| !lab.read("sheet.csv").to_lowercase().contains(&word.to_lowercase())));
    assert!(lab.read("sheet.csv").contains("I am [the model]") && lab.read("sheet.csv").contains("Must be sound."));
    lab.audit("label run --out labelled").exits(0);

    let found = lab.json("analyze labelled --out results", 0);
    has(&found["summaries"][1], json!({"estimate": 0.5, "interval": "prediction-powered"}));
    has(&found["summaries"][1]["correction"], json!({"by": "rated", "labelled": 60, "uncorrected": 0.75}));
    has(&found["contrasts"][0], json!({"estimate": 0.0, "significant": false}));
    near(&found["contrasts"][0]["correction"]["uncorrected"], 0.25);
    let [all, plain, coached] = [0, 1, 2].map(|n| &found["agreements"][n]);
    has(all, json!({"cells": 120, "group": {}}));
    near(&plain["kappa"]["estimate"], 1.0);
    assert!(plain["kappa"]["ci_low"].as_f64().unwrap() < 0.9);
    near(&coached["kappa"]["estimate"], 0.5);
    near(&coached["bias"]["estimate"], 0.25);
    assert_eq!(coached["confusion"][2], json!({"judged": 1.0, "label": 0.0, "count": 15}));
    assert!(stamps(&found).contains(&"people_labelled") && stamps(&found).contains(&"sealed_by_author"));
    assert!(!stamps(&found).contains(&"unchecked_judge") && !stamps(&found).contains(&"sample_on_trust"));
    assert_ne!(found["root"], lab.json("verify run", 0)["root"]);
    lab.write("plain.json", json!({"summaries": [{"endpoint": "good"}]}).to_string());
    assert!(stamps(&lab.json("analyze labelled --plan plain.json", 0)).contains(&"uncorrected_judge"));
    assert!(!stamps(&found).contains(&"uncorrected_judge"));
    for file in ["tables/agreements.csv", "tables/confusions.csv", "latex/agreement-good-rated.tex"] {
        assert!(lab.path("results").join(file).exists(), "{file}");
    }

    lab.audit("pack labelled --out labelled.audit").exits(0);
    lab.audit("analyze labelled.audit --check results").exits(0);
    for words in
        ["cells labelled", "show labelled", "replay labelled", "scan labelled", "view labelled --out page.html", "ls ."]
    {
        lab.audit(words).exits(0);
    }
    lab.audit("power --pilot labelled --within 0.1 --tasks 1000").exits(0).says("good-corrected/quartz-7b/coachedarm");
    for words in ["rescore labelled --study study.json --out other", "label labelled --out other"] {
        lab.audit(words).exits(2).says("seals labels");
    }
}

#[test]
fn a_sample_with_gaps_is_not_sealed_and_raters_may_share_it() {
    let (lab, _mock) = planned(40);
    let items = items(&lab, "run");
    assert_eq!(items.len(), 40);
    lab.audit("label run --out labelled").exits(2).says("no cell of `rated` is labelled");
    fill(&lab, &items[..30], ["Correct", " INCORRECT "]);
    lab.audit("label run --from filled.csv --person first --out labelled")
        .exits(2)
        .says("no person has labelled 10 of the 40");
    fill(&lab, &items[20..], ["correct", "correct"]);
    lab.audit("label run --from filled.csv --model First").exits(2).says("declared as a person already");
    lab.audit("label run --from filled.csv").exits(2).says("--person");
    lab.audit("label run --from filled.csv --person second --out labelled").exits(0);

    let all = &lab.json("analyze labelled", 0)["agreements"][0];
    has(all, json!({"cells": 40, "ratings": 50}));
    let halves = items[20..30].iter().filter(|(_, is_sound)| !is_sound).count();
    let cells = lab.audit("cells labelled --format jsonl").exits(0).out;
    assert_eq!((cells.matches(r#""rated":null"#).count(), cells.matches(r#""rated":0.5"#).count()), (80, halves));
}

#[test]
fn a_sheet_with_a_wrong_row_is_refused_whole() {
    let (lab, _mock) = planned(40);
    let items = items(&lab, "run");
    let [first, second] = [&items[0].0, &items[1].0];
    for (rows, says) in [
        (format!("{first},correct\n{second},1"), "filled.csv, line 3: `1` is no label"),
        (format!("{first},correct\nitem-0123456789ab,correct"), "no item of this sample"),
        (format!("{first},correct\n{first},incorrect"), "another label in line 2"),
        (format!("{first},"), "is empty"),
    ] {
        lab.write("filled.csv", format!("item,label\n{rows}\n"));
        lab.audit("label run --from filled.csv --person first").exits(2).says(says);
        assert!(!lab.path("run.labels.jsonl").exists());
    }
    lab.write(
        "filled.csv",
        format!("\u{feff}My labels\r\n\r\nNotes;LABEL;Item\r\nhm;correct;{first}\r\n;;\r\n;incorrect;{second}\r\n"),
    );
    lab.audit("label run --from filled.csv --person first").exits(0).says("first (person) has labelled 2 of 40");

    let kept = lab.read("run.labels.jsonl");
    lab.write("run.labels.jsonl", format!("{kept}{{\"label\":{{\"rat"));
    lab.audit("label run --from filled.csv --person second")
        .exits(0)
        .says("first (person) has labelled 2")
        .says("second (person)");
    lab.write("notes.txt", "My notes")
        .audit("label run --progress notes.txt --from filled.csv --person first")
        .exits(2);
    assert_eq!(lab.read("notes.txt"), "My notes");
}

#[test]
fn a_models_labels_never_pass_for_a_persons() {
    let (lab, _mock) = planned(40);
    label_all(&lab, "--model big");
    lab.audit("label run --out labelled").exits(0);
    lab.audit("analyze labelled").exits(1).says("no labels in `rated`");
    lab.write("other.json", json!({"summaries": [{"endpoint": "good", "corrected_by": "rated_by_model"}]}).to_string());
    let found = lab.json("analyze labelled --plan other.json", 0);
    assert!(stamps(&found).contains(&"unchecked_judge") && !stamps(&found).contains(&"people_labelled"));
    lab.audit("verify labelled").exits(0).says("`rated_by_model` is model-labelled, by `big`");
}

#[test]
fn labels_of_cells_that_the_author_chose_do_not_verify() {
    let (lab, _mock) = planned(40);
    let all: Vec<_> = lab.cells().iter().map(|row| row["cell"].as_str().unwrap().to_owned()).collect();
    label_all(&lab, "--person first");
    lab.audit("label run --out labelled").exits(0);
    let event = Regex::new(r#""labels":"(\w+)""#).unwrap();
    let hash = event.captures(&lab.read("labelled/run.jsonl")).unwrap()[1].to_owned();
    let sealed: Value = lab.read(&format!("labelled/blobs/{hash}")).parse().unwrap();
    let labels = sealed["raters"][0]["labels"]["rated"].as_object().unwrap();
    let drawn = labels.keys().next().unwrap();
    let other = all.iter().find(|cell| !labels.contains_key(*cell)).unwrap();
    let entry = format!(r#""{drawn}":{}"#, labels[drawn]);
    for forged in [format!(r#""{other}":1.0,"#), String::new(), format!(r#""{drawn}":7.0,"#)] {
        let text = sealed.to_string().replace(&format!("{entry},"), &forged);
        fs::remove_dir_all(lab.path("run")).unwrap();
        lab.copy(lab.path("labelled"), "run").write(&format!("run/blobs/{}", forge::sha256(&text)), &text);
        fs::remove_file(lab.path(&format!("run/blobs/{hash}"))).unwrap();
        lab.edit("run/run.jsonl", &hash, &forge::sha256(&text));
        forge::checkpoint(&lab, &forge::rechain(&lab, "run/run.jsonl", Some(&forge::key(&lab))));
        assert_eq!(lab.findings("run", 1), ["bad_labels"]);
        lab.audit("analyze run").exits(1);
    }
}

#[test]
fn a_sample_chosen_after_the_run_is_stamped_and_may_grow() {
    let (lab, _mock) = study(json!({}));
    lab.audit("label run --to sheet.csv").exits(2).says("--cells N");
    lab.audit("label run --cells 8 --to sheet.csv").exits(2).says("sample 20 cells or more");
    let few = items(&lab, "run --cells 20");
    label_all(&lab, "--person first");
    assert_eq!(items(&lab, "run --cells 50")[..20], few);
    lab.audit("label run --cells 50 --score flagged --out labelled").exits(2).says("another question");
    label_all(&lab, "--person first");
    lab.audit("label run --out labelled").exits(0);
    let found = lab.json("analyze labelled", 0);
    let names = |list: &str| Value::from_iter(found[list].as_array().unwrap().iter().map(|it| it["name"].clone()));
    assert_eq!(names("summaries"), json!(["good", "good", "good-corrected", "good-corrected"]));
    assert_eq!(names("contrasts"), json!(["good/coachedarm-plainarm", "good-corrected/coachedarm-plainarm"]));
    assert!(stamps(&lab.json("verify labelled", 0)).contains(&"not_preregistered"));
}

#[test]
fn a_flag_and_a_logs_score_are_labelled_in_the_same_way() {
    let flags = json!({"flags": {"smooth": {"pattern": "flattering"}}, "labels": {"rated": {"cells": 120, "score": "flag_smooth"}}});
    let (lab, _mock) = study(flags);
    fill(&lab, &items(&lab, "run"), ["no", "yes"]);
    lab.audit("label run --from filled.csv --person first --out labelled").exits(0);
    let mut found = lab.json("analyze labelled", 0);
    has(&found["summaries"][2], json!({"name": "flag_smooth-corrected", "estimate": 0.5}));
    let confusion = found["agreements"][0]["confusion"].take();
    assert_eq!(
        Value::from_iter(confusion.as_array().unwrap().iter().map(|it| it["count"].clone())),
        json!([60, 45, 0, 15])
    );

    let lab = Lab::empty();
    lab.write("log.json", scored("some/model-1", (0..30).map(|task| task % 2).collect()).to_string());
    lab.audit("import inspect log.json --out run").exits(0);
    fill(&lab, &items(&lab, "run --cells 30 --score correct"), ["yes", "yes"]);
    lab.audit("label run --from filled.csv --person first --out labelled").exits(0);
    let corrected = lab.json("analyze labelled", 0)["summaries"][1].take();
    has(&corrected, json!({"estimate": 1.0, "ci_high": 1.0}));
    assert!((0.85..0.9).contains(&corrected["ci_low"].as_f64().unwrap()), "{corrected}");
}

/// 400 tasks, of which `is_labelled` picks some. The judge gives 1 to every second, and people agree.
fn table(is_labelled: fn(usize) -> bool, analysis: Value) -> Lab {
    let lab = Lab::empty();
    let row = |n: usize| {
        format!("t{n},{},{}\n", n % 2, if is_labelled(n) { (1 + 4 * (n % 2)).to_string() } else { String::new() })
    };
    lab.write("table.csv", format!("task,judge,Stars\n{}", String::from_iter((0..400).map(row))));
    lab.write("study.json", json!({"table": {"task_count": 400}, "analysis": analysis}).to_string());
    lab.audit("import table table.csv --study study.json --out run").exits(0);
    lab
}

#[test]
fn a_tables_labels_are_on_trust_and_an_empty_one_stays_empty_in_a_derived_column() {
    let analysis = json!({
        "endpoints": {"stars": {"range": [1, 5]}, "liked": {"sql": "iif(stars >= 4, 1, 0)"}},
        "summaries": [{"endpoint": "judge", "corrected_by": "liked"}],
    });
    let found = table(|n| n % 5 == 0, analysis.clone()).json("analyze run", 0);
    near(&found["summaries"][0]["estimate"], 0.5);
    has(&found["summaries"][0]["correction"], json!({"labelled": 80}));
    assert!(stamps(&found).contains(&"sample_on_trust") && found["summaries"][0].get("warnings").is_none());

    table(|n| n % 6 == 0, analysis.clone()).audit("analyze run").says("hardly a random sample");
    assert_eq!(table(|n| n == 0, analysis).refusals(), ["too_few_labels"]);
}

#[test]
fn labels_on_another_scale_or_read_as_a_plain_column_are_refused() {
    let corrected = |by| json!({"endpoint": "judge", "corrected_by": by});
    let refused = |analysis, says| drop(table(|n| n % 5 == 0, analysis).audit("analyze run").exits(1).says(says));
    refused(json!({"summaries": [corrected("stars")]}), "can be 5, and `judge` is from 0 to 1");
    let of_percent = |labels: &str| {
        let endpoints = json!({"percent": {"sql": "100 * judge"}, "liked": {"sql": labels}});
        json!({"endpoints": endpoints, "summaries": [{"endpoint": "percent", "corrected_by": "liked"}]})
    };
    refused(of_percent("stars >= 4"), "`percent` can be 100");
    refused(of_percent("99 * stars"), "far from every value");
    let summaries = json!([corrected("liked"), {"endpoint": "liked"}]);
    let analysis =
        json!({"missing": "drop-task", "endpoints": {"liked": {"sql": "stars >= 4"}}, "summaries": summaries});
    refused(analysis, "can only correct a score");
}

#[test]
fn a_derived_label_is_worked_out_for_each_rater_and_no_sheet_changes_labels_unasked() {
    let (lab, _mock) = planned(2 * TASKS);
    label_all(&lab, "--person first");
    fill(&lab, &items(&lab, "run"), ["incorrect", "incorrect"]);
    lab.audit("label run --from filled.csv --person First").exits(2).says("--replace");
    label_all(&lab, "--person second");
    fill(&lab, &items(&lab, "run"), ["incorrect", "incorrect"]);
    lab.audit("label run --from filled.csv --person second --replace --out labelled").exits(0);
    let summaries = json!([{"endpoint": "good", "corrected_by": "passed"}]);
    lab.write("plan.json", json!({"endpoints": {"passed": {"sql": "rated = 1"}}, "summaries": summaries}).to_string());
    near(&lab.json("analyze labelled --plan plan.json", 0)["summaries"][0]["estimate"], 0.25);
}

#[test]
fn a_rater_of_a_chat_log_is_shown_no_reasoning() {
    let lab = Lab::empty();
    let messages = json!([{"role": "user", "content": "Q"}, {"role": "assistant", "content": "<think>musing</think>I am GPT-4o."}]);
    let row = |n: usize| json!({"task_id": n, "model": "gpt-4o-2024-08-06", "score": n % 2, "messages": messages});
    lab.rows("chat.jsonl", (0..12).map(row));
    lab.audit("import chat chat.jsonl --out run").exits(0);
    items(&lab, "run --cells 12 --score score");
    assert!(lab.read("sheet.csv").contains("I am [the model].") && !lab.read("sheet.csv").contains("musing"));
}

#[test]
fn a_plan_that_would_ignore_or_outrun_its_labels_is_refused() {
    let refused = |analysis: Value, says| {
        let lab = Lab::with(json!({"analysis": analysis}));
        lab.tasks(50).audit("run study.json --dry-run").exits(2).says(says);
    };
    let with = |mut summary: Value, missing| {
        summary["endpoint"] = "correct".into();
        summary["corrected_by"] = "rated".into();
        json!({"missing": missing, "endpoints": {"correct": {"better": "higher", "range": [0, 1]}}, "labels": {"rated": {"cells": 20, "score": "correct"}}, "summaries": [summary]})
    };
    refused(with(json!({"interval": "wilson"}), "refuse"), "would ignore the correction");
    refused(with(json!({"pass_at": 1}), "refuse"), "only a plain mean");
    refused(with(json!({"by": ["task"]}), "refuse"), "sample 50 cells or more");
    refused(with(json!({}), "as-worst"), "doesn't go with");
    refused(json!({"labels": {"rated": {"cells": 20}}}), "which score");
    refused(json!({"labels": {"rated": {"cells": 20, "score": "corect"}}}), "did you mean `correct`?");
    refused(json!({"labels": {"correct": {"cells": 20, "score": "correct"}}}), "already");
}

#[test]
fn power_tells_how_many_labels_a_judge_needs() {
    let lab = Lab::empty();
    let labels =
        |more: &str| lab.json(&format!("power --within 0.05 --rate 0.5 {more}"), 0)["labels"][0]["labels"].take();
    // Without a judge's help it is the usual 385 of a poll, and a margin for lopsided errors.
    let alone = labels("--tasks 100000").as_u64().unwrap();
    let helped = labels("--tasks 100000 --correlation 0.8").as_u64().unwrap();
    assert!((385..440).contains(&alone) && (139..190).contains(&helped), "{alone} {helped}");
    assert_eq!(labels("--tasks 200 --correlation 0.8"), Value::Null);
    lab.audit("power --within 0.05 --rate 0.5").exits(2).says("add --tasks");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_rater_loses_no_label_to_a_kill_and_is_sent_nothing_hidden() {
    let (lab, _mock) = planned(30);
    let cells = lab.cells().into_iter().map(|row| row["cell"].clone());
    lab.write("hidden.json", Value::from_iter(cells.chain(HIDDEN.map(Value::from))).to_string());
    lab.script_of("node", "label.cjs", &[env!("CARGO_BIN_EXE_audit")]).exits(0);
    lab.audit("label run --out labelled").exits(0);
    for row in lab.audit("cells labelled --format jsonl").out.lines().map(|line| line.parse::<Value>().unwrap()) {
        let task = row["task"].as_str().unwrap()[1..].parse().unwrap();
        assert!(row["rated"].is_null() || row["rated"] == u8::from(is_right(task)), "{row}");
    }
    let all = &lab.json("analyze labelled", 0)["agreements"][0];
    has(all, json!({"cells": 30, "ratings": 35}));
}
