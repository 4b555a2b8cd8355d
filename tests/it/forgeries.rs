//! Edits to the stored runs that only one check of `verify` stands against, and what the library tells of those runs.

use std::{fmt::Write, fs, path::Path};

use sealrun::{
    journal::{Digest, Signer, Trust},
    report,
    verify::{Verification, verify},
};
use serde_json::json;

use crate::support::{Lab, PROJECT, files, forge};

fn check(run: &Path) -> Verification {
    let mut trust = Trust::parse(&format!("{PROJECT}/journals/signer.pub")).unwrap();
    trust.extend(Trust::only(Signer::from_seed(&[1; 32]).public()));
    verify(run, &trust).unwrap()
}

/// A copy of a stored run, sealed with the vectors' key.
fn copy(run: &str) -> Lab {
    let lab = Lab::empty();
    lab.write("home/signing.key", format!("SEALRUN-PRIVATE-KEY-{}", "01".repeat(32)));
    lab.copy(Path::new(PROJECT).join(run), "run");
    if run.starts_with("journals") {
        let old = lab.read("run/run.jsonl");
        let new = Signer::from_seed(&[1; 32]).public().to_string();
        let old = &old.split(r#""key":""#).nth(1).unwrap()[..64];
        lab.episodes().iter().chain([&"run/run.jsonl".into()]).for_each(|file| _ = lab.edit(file, old, &new));
        forge::reseal(&lab);
    }
    lab
}

const RUN: &str = "run/run.jsonl";

/// Changes the lines of a file, given the index of the first of a kind.
fn lines(lab: &Lab, file: &str, kind: &str, change: impl FnOnce(&mut Vec<String>, usize)) {
    let mut lines: Vec<_> = lab.read(file).lines().map(|line| format!("{line}\n")).collect();
    let at = lines.iter().position(|line| line.contains(&format!(r#""kind":"{kind}""#))).unwrap();
    change(&mut lines, at);
    lab.write(file, lines.concat());
}

/// Seals `run.jsonl` again, and leaves the heads that it names as they are.
fn seal(lab: &Lab) {
    forge::checkpoint(lab, &forge::rechain(lab, RUN, Some(&forge::key(lab))));
}

fn in_run(lab: &Lab, kind: &str, change: impl FnOnce(&mut Vec<String>, usize)) {
    lines(lab, RUN, kind, change);
    seal(lab);
}

/// Sets a field of the first event of a kind in `run.jsonl`.
fn set(lab: &Lab, kind: &str, pointer: &str, value: impl Into<serde_json::Value>) {
    in_run(lab, kind, |lines, at| {
        let mut line: serde_json::Value = lines[at].parse().unwrap();
        *line["data"].pointer_mut(pointer).unwrap() = value.into();
        lines[at] = format!("{line}\n");
    });
}

/// Puts the first event of a kind in another stored run before the first of a kind in this one.
fn borrow(lab: &Lab, (run, kind): (&str, &str), before: &str) {
    let theirs = fs::read_to_string(format!("{PROJECT}/journals/{run}/run.jsonl")).unwrap();
    let line = theirs.lines().find(|line| line.contains(&format!(r#""kind":"{kind}""#))).unwrap();
    in_run(lab, before, |lines, at| lines.insert(at, format!("{line}\n")));
}

fn first(lab: &Lab) -> String {
    lab.episodes().remove(0)
}

fn forged(lab: &Lab, from: &str, to: &str) {
    forge::reseal(lab.edit(&first(lab), from, to));
}

/// Leaves the run as it was before its first `attempt_ended`.
fn reopen(lab: &Lab) {
    in_run(lab, "attempt_ended", |lines, at| lines.truncate(at));
}

fn add_to(lab: &Lab, file: &str, more: &str) {
    lab.write(file, lab.read(file) + more);
}

fn disclosed(lab: &Lab, change: impl FnOnce(&mut Vec<serde_json::Value>)) {
    let mut file: serde_json::Value = lab.read("run/disclosure.json").parse().unwrap();
    change(file["lines"].as_array_mut().unwrap());
    lab.write("run/disclosure.json", format!("{file}\n"));
}

type Forgery = (&'static str, &'static str, fn(&Lab));

const SMALL: &str = "vectors/valid-small";
const DISCLOSURE: &str = "vectors/valid-disclosure";
const TROUBLED: &str = "journals/v1/troubled";
const MARGIN: &str = "journals/v1/margin";
const TABLE: &str = "journals/v1/table";
const APIS: &str = "journals/v1/apis";

/// Each forgery must give these codes, in order. The snapshot has the findings in full.
fn hold(name: &str, forgeries: &[Forgery]) {
    let mut all = String::new();
    let mut wrong = String::new();
    for (n, (run, codes, forge)) in forgeries.iter().enumerate() {
        let lab = copy(run);
        forge(&lab);
        let found = check(&lab.path("run"));
        let given: indexmap::IndexSet<_> = found.report.findings.iter().map(|it| it.code.as_str()).collect();
        if !given.iter().copied().eq(codes.split(' ')) {
            writeln!(wrong, "{n}: {given:?}, and not {codes}").unwrap();
        }
        let verdicts: Vec<_> = found.report.verdicts.each().map(|(_, verdict)| verdict.as_str()).collect();
        writeln!(all, "{n}: {}; usable: {}", verdicts.join(" "), found.run().is_some()).unwrap();
        found.report.findings.iter().take(2).for_each(|finding| writeln!(all, "{finding}").unwrap());
    }
    assert!(wrong.is_empty(), "{wrong}");
    snapshot(name, &all);
}

fn snapshot(name: &str, text: &str) {
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}

#[test]
fn the_order_of_a_run_is_held() {
    let order = "run_out_of_order";
    hold(
        "forged-order",
        &[
            (SMALL, order, |lab| in_run(lab, "run_closed", |lines, at| lines.insert(at, lines[at].clone()))),
            (SMALL, order, |lab| in_run(lab, "run_started", |lines, at| drop(lines.remove(at)))),
            (SMALL, order, |lab| borrow(lab, ("v1/troubled", "run_paused"), "attempt_started")),
            (SMALL, order, |lab| borrow(lab, ("v1/table", "imported"), "run_closed")),
            (SMALL, order, |lab| borrow(lab, ("v1/margin", "logs_imported"), "run_closed")),
            (SMALL, order, |lab| set(lab, "attempt_ended", "/attempt", 2)),
            (SMALL, order, |lab| set(lab, "run_created", "/origin", "observed")),
            (SMALL, "no_preflight", |lab| in_run(lab, "preflight", |lines, at| drop(lines.remove(at)))),
            (TABLE, order, |lab| borrow(lab, ("v1/margin", "logs_imported"), "run_closed")),
            (MARGIN, order, |lab| borrow(lab, ("v1/table", "imported"), "run_closed")),
            (TABLE, order, |lab| borrow(lab, ("v1/troubled", "run_started"), "run_closed")),
            (TABLE, order, |lab| {
                in_run(lab, "imported", |lines, at| drop(lines.remove(at)));
                borrow(lab, ("v1/margin", "logs_imported"), "run_closed");
            }),
            (MARGIN, "run_out_of_order unexpected_episode", |lab| {
                in_run(lab, "logs_imported", |lines, _| {
                    lines.retain(|it| !it.contains("logs_imp") && !it.contains("sample_"))
                });
                set(lab, "run_created", "/origin", "executed");
            }),
            (MARGIN, "run_out_of_order unexpected_episode", |lab| {
                in_run(lab, "logs_imported", |lines, _| {
                    lines.retain(|it| !it.contains("logs_imp") && !it.contains("sample_"))
                });
            }),
            ("journals/v1/rescore", order, |lab| {
                borrow(lab, ("v1/troubled", "amended"), "run_closed");
                set(lab, "amended", "/plan", &forge::plan(lab)[10..]);
            }),
        ],
    );
}

#[test]
fn a_journal_ends_as_its_run_says() {
    hold(
        "forged-ends",
        &[
            (SMALL, "changed_journal", |lab| set(lab, "attempt_ended", "/lines", 0)),
            (SMALL, "changed_journal", |lab| set(lab, "attempt_ended", "/head", "0".repeat(64))),
            (SMALL, "changed_journal", |lab| {
                lines(lab, &first(lab), "seal", |lines, at| lines.push(lines[at].clone()));
                forge::rechain(lab, &first(lab), Some(&forge::key(lab)));
            }),
            (SMALL, "changed_journal incomplete_run", |lab| {
                add_to(lab, &first(lab), "x");
                in_run(lab, "run_closed", |lines, at| lines[at] = lines[1].clone());
            }),
            (SMALL, "run_out_of_order", |lab| set(lab, "attempt_ended", "/status", "refused")),
            (SMALL, "ledger_mismatch", |lab| set(lab, "attempt_ended", "/usage/input_tokens", 1)),
            (SMALL, "replay_mismatch", |lab| {
                lines(lab, &first(lab), "episode_ended", |lines, at| drop(lines.remove(at)));
                forge::reseal(lab);
            }),
            (SMALL, "unknown_rules", |lab| forged(lab, r#""rules":1"#, r#""rules":99"#)),
            (SMALL, "replay_mismatch", |lab| forged(lab, r#""output":"{"#, r#""output":"more {"#)),
            (SMALL, "replay_mismatch", |lab| forged(lab, r#"\"seed\":0"#, r#"\"seed\":1"#)),
            (SMALL, "ledger_mismatch", |lab| forged(lab, r#"15360,"input_tokens":"#, r#"15360,"input_tokens":1"#)),
            (SMALL, "wrong_episode", |lab| forged(lab, r#"["cat"]"#, r#"["cut"]"#)),
            (SMALL, "bad_signature", |lab| {
                drop(forge::rechain(lab.edit(&first(lab), "hello", "hullo"), &first(lab), None))
            }),
            ("vectors/valid-study", "replay_mismatch", |lab| {
                forged(lab, r#""reason":"verification_runs""#, r#""reason":"tool_calls""#)
            }),
            ("vectors/valid-study", "run_out_of_order", |lab| set(lab, "grant", "/attempt", 2)),
        ],
    );
}

#[test]
fn an_open_run_has_only_what_a_crash_leaves() {
    hold(
        "forged-open",
        &[
            (SMALL, "incomplete_run", |lab| {
                reopen(lab);
                lab.write(&format!("run/blobs/{}", forge::sha256("x")), "x").write("run/checkpoint.1.partial", "");
            }),
            (SMALL, "changed_blob incomplete_run", |lab| {
                reopen(lab.write(&format!("run/blobs/{}", forge::sha256("x")), "y"))
            }),
            (SMALL, "unexpected_file incomplete_run", |lab| reopen(lab.write("run/notes", ""))),
            (SMALL, "unexpected_file", |lab| _ = lab.write("run/checkpoint.1.partial", "")),
            (SMALL, "unexpected_file", |lab| _ = lab.write(&format!("run/blobs/{}", forge::sha256("x")), "x")),
            (SMALL, "torn_tail incomplete_run", |lab| {
                reopen(lab);
                add_to(lab, RUN, "x");
            }),
            (SMALL, "malformed_line", |lab| {
                reopen(lab);
                add_to(lab, RUN, "x\n");
            }),
            (SMALL, "changed_journal", |lab| add_to(lab, RUN, "x")),
            (SMALL, "changed_journal", |lab| _ = lab.write(RUN, "")),
            (SMALL, "changed_journal", |lab| lines(lab, RUN, "attempt_ended", |lines, at| lines.truncate(at))),
            (SMALL, "bad_checkpoint", |lab| {
                forge::checkpoint(lab, &Vec::from_iter(lab.read(RUN).lines().map(|line| line.replace("seq", "Seq"))))
            }),
            (SMALL, "unexpected_file", |lab| _ = lab.write("run/disclosure.json", "")),
            (SMALL, "missing_file", |lab| fs::remove_file(lab.path(RUN)).unwrap()),
            (SMALL, "irregular_file", |lab| _ = lab.write("run/blobs/a/b/c", "").write("run/.git/HEAD", "")),
            (SMALL, "unexpected_file", |lab| _ = lab.write("run/blobs/.git", "")),
        ],
    );
}

#[test]
fn attempts_amendments_and_probes_are_held() {
    hold(
        "forged-history",
        &[
            (TROUBLED, "changed_journal incomplete_run", |lab| set(lab, "attempt_paused", "/head", "0".repeat(64))),
            (TROUBLED, "forbidden_amendment incomplete_run", |lab| set(lab, "amended", "/outcomes", 0)),
            (TROUBLED, "unknown_rules incomplete_run", |lab| {
                let failed = lab.episodes().into_iter().find(|file| lab.read(file).contains("scoring_failed")).unwrap();
                forge::reseal(lab.edit(&failed, r#""rules":1"#, r#""rules":99"#));
            }),
            (APIS, "ledger_mismatch", |lab| set(lab, "probe_finished", "/usage/output_tokens", 0)),
            (APIS, "drift wrong_episode", |lab| set(lab, "preflight", "/models", json!({}))),
        ],
    );
}

#[test]
fn imports_and_disclosures_are_held() {
    hold(
        "forged-parts",
        &[
            (MARGIN, "import_mismatch", |lab| forged(lab, r#""seed":0"#, r#""seed":1"#)),
            (MARGIN, "broken_chain", |lab| _ = lab.edit(&first(lab), r#""seed":0"#, r#""seed":1"#)),
            (MARGIN, "changed_journal", |lab| set(lab, "sample_sealed", "/lines", 1)),
            (MARGIN, "import_mismatch", |lab| in_run(lab, "sample_sealed", |lines, at| drop(lines.remove(at)))),
            (DISCLOSURE, "bad_disclosure", |lab| add_to(lab, "run/disclosure.json", " ")),
            (DISCLOSURE, "bad_disclosure", |lab| disclosed(lab, |lines| lines.insert(1, lines[1].clone()))),
            (DISCLOSURE, "bad_disclosure", |lab| disclosed(lab, |lines| drop(lines.remove(1)))),
            (DISCLOSURE, "wrong_episode", |lab| {
                forge::rechain(
                    lab.edit(&first(lab), r#""seed":0"#, r#""seed":1"#),
                    &first(lab),
                    Some(&forge::key(lab)),
                );
            }),
            (DISCLOSURE, "unknown_format", |lab| {
                forge::rechain(
                    lab.edit(&first(lab), r#""format":1"#, r#""format":2"#),
                    &first(lab),
                    Some(&forge::key(lab)),
                );
            }),
        ],
    );
}

#[test]
fn what_a_run_builds_on_is_held() {
    const LABELLED: &str = "journals/v2/labelled";
    const REUSE: &str = "journals/v2/reuse";
    let order = "run_out_of_order";
    hold(
        "forged-sources",
        &[
            (LABELLED, order, |lab| set(lab, "run_closed", "/scored", 1)),
            (LABELLED, order, |lab| set(lab, "run_created", "/rules", 1)),
            (LABELLED, order, |lab| in_run(lab, "run_closed", |lines, at| drop(lines.remove(at)))),
            (LABELLED, order, |lab| borrow(lab, ("v2/labelled", "labelled"), "run_closed")),
            (LABELLED, "bad_source", |lab| set(lab, "labelled", "/root", "1".repeat(64))),
            (REUSE, order, |lab| borrow(lab, ("v2/labelled", "labelled"), "run_closed")),
            (REUSE, order, |lab| borrow(lab, ("v2/notarized", "notarized"), "run_closed")),
            (REUSE, order, |lab| set(lab, "run_created", "/rules", 1)),
            // The copy's key is not the one that the notary knows, hence the further findings.
            ("journals/v2/notarized", "run_out_of_order bad_receipt unexpected_file unknown_notary", |lab| {
                borrow(lab, ("v2/notarized", "notarized"), "run_closed")
            }),
            ("journals/v2/anthropic", order, |lab| seal(lab.edit(RUN, r#""no_answer":true,"#, ""))),
            ("journals/v2/model-scan", "bad_source", |lab| {
                let earlier = json!({"runs": [{"run": "1".repeat(32), "root": "1".repeat(64)}]});
                forge::replan(lab, r#""scan":{"#, &format!(r#""reuse":{earlier},"scan":{{"#));
            }),
            (REUSE, "bad_source", |lab| forge::replan(lab, r#""}]},"analysis""#, r#""}],"idle":["m"]},"analysis""#)),
        ],
    );
}

#[test]
fn a_labelled_run_is_reported_under_the_key_that_sealed_the_labels() {
    let lab = copy("journals/v2/labelled");
    let signer = json!(check(&lab.path("run")).report)["signer"].to_string();
    assert!(signer.contains(&Signer::from_seed(&[1; 32]).public().fingerprint().to_string()), "{signer}");
}

/// What the library tells of each run: in words, and then as one hash.
fn describe(runs: impl Iterator<Item = String>) -> String {
    let mut all = String::new();
    for name in runs {
        let found = check(&Path::new(PROJECT).join(&name));
        // The hashes are the release's, whose report lacked these fields. A run with errata would still differ.
        // Those of the forks and the rescore are newer, since their transcripts now begin with the source's steps.
        let report = serde_json::to_string(&found.report).unwrap();
        let mut told = report.replacen(r#""rules":1,"#, "", 1).replacen(r#""errata":[],"#, "", 1);
        told = told.replacen(r#","provenance":"not_applicable""#, "", 1).replacen(r#""provenance":null,"#, "", 1);
        writeln!(all, "{name}: {} events in {} episodes", found.report.events, found.report.episodes).unwrap();
        found.report.stamps.iter().for_each(|it| writeln!(all, "  {}: {}", it.code.label(), it.message).unwrap());
        if let Some(run) = found.run() {
            let counts = [run.starts().count(), run.preflights().count(), run.amendments().count()];
            let has = [run.preflight().is_some(), run.imported().is_some(), run.source().is_some(), run.is_closed()];
            writeln!(all, "  starts, preflights, amendments: {counts:?}; withheld: {:?}", run.undisclosed()).unwrap();
            told +=
                &json!([has, run.usage(), run.preflight_usage(), run.audit(), report::overview(&run, 9)]).to_string();
            for result in run.cells() {
                told += &json!([result.executions(), run.targets().get(result.cell.task.target)]).to_string();
                told += &report::transcript(&run, result.cell.id).unwrap();
                for (attempt, it) in result.attempts.iter().map(|attempt| (attempt, &attempt.episode)) {
                    let (plan, _, known) = sealrun::internals::episode::began(&run, result.cell, attempt);
                    let tools: Vec<_> = it.tools.iter().map(|tool| (&tool.name, tool.calls, tool.errors)).collect();
                    let requests = [it.requests.sent, it.requests.calls, it.requests.refused, it.requests.masked];
                    told += &json!([plan, known.models, known.unscored.is_some(), tools, requests]).to_string();
                    told += &json!([run.events(result.cell, attempt).unwrap().len(), run.pause()]).to_string();
                    told += &json!([it.totals(), it.scores, it.workspace, it.failure]).to_string();
                }
            }
        }
        writeln!(all, "  {:.12}", Digest::of(told.replace(PROJECT, "").as_bytes())).unwrap();
    }
    all
}

#[test]
fn the_stored_runs_read_as_they_always_have() {
    let runs = |parent: &'static str| {
        let files = files(&Path::new(PROJECT).join(parent)).into_iter();
        files.filter_map(move |file| Some(format!("{parent}/{}", file.strip_suffix("/checkpoint")?)))
    };
    let kept = runs("journals").filter(|run| !run.contains("sources") && !run.ends_with("calculator"));
    snapshot("stored", &describe(kept.chain(runs("vectors").filter(|run| run.contains("valid-")))));
}

#[test]
fn another_root_fails_integrity() {
    let said = copy(SMALL).json(&format!("verify run --root {}", Digest::of(b"")), 1);
    crate::support::has(&said["verdicts"], json!({"integrity": "fails", "registration": "not_applicable"}));
}

#[test]
fn program_cells_are_not_rescored() {
    let lab = Lab::empty();
    let program = json!({"command": ["echo", r#"{"metrics": {"n": 1}}"#], "metrics": ["n"]});
    lab.write("study.json", json!({"program": program}).to_string()).run();
    lab.audit("rescore run --study study.json --out again").exits(2).says("score themselves");
}

#[test]
fn an_open_attempt_may_have_an_empty_journal_even_if_its_first_event_needs_no_input() {
    let (_socket, url) = crate::support::mock::closed_port();
    let lab = Lab::upstream(&url);
    lab.audit("record --out run -- true").exits(3);
    reopen(lab.write(&first(&lab), ""));
    assert_eq!(lab.findings("run", 3), ["incomplete_run"]);
}
