//! What the commands print.

use serde_json::json;

use crate::support::{
    Lab, conforms,
    mock::{Mock, answer},
    parse_lines,
};

fn snapshot(name: &str, text: &str) {
    let filters = vec![
        (r"SHA256:\S+", "<key>"),
        (r"[0-9a-f]{64}", "<hash>"),
        (r"[0-9a-f]{32}", "<run>"),
        (r"\(build [0-9a-f]+\).*", "(build)"),
        (r"at [0-9.]+ s", "at <time>"),
        (r"seconds +[0-9.]+ +-", "seconds <time>"),
        (r" +", " "),
    ];
    insta::with_settings!({filters => filters, prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}

#[test]
fn the_demo_catches_its_edit_and_its_next_steps_work() {
    let lab = Lab::empty();
    let demo = lab.audit("demo").exits(0).out;
    snapshot("demo", &demo);
    let next: Vec<_> = demo.lines().filter_map(|line| line.strip_prefix("audit ")).collect();
    assert_eq!(next.len(), 4);
    next.iter().for_each(|command| drop(lab.audit(command).exits(0)));
    snapshot("overview", &lab.audit("show audit-demo/run").exits(0).out);
    snapshot("transcript", &lab.audit("show audit-demo/run crates/hint").exits(0).out);
    lab.audit("show audit-demo/run crates").exits(2).says("fits 2 cells");
    lab.audit("show audit-demo/run crate/script/hint/0").exits(2).says("did you mean `crates/script/hint/0`?");
    lab.audit("demo").exits(0).says("audit-demo-2");
}

#[test]
fn the_study_of_init_runs_once_it_has_an_address() {
    let mock = Mock::start(|_| answer("78"));
    let lab = Lab::empty();
    lab.audit(&format!("init mine --base-url {}", mock.url)).exits(0);
    conforms("study", &toml::from_str(&lab.read("mine/study.toml")).unwrap());
    assert!(lab.read("mine/study.toml").starts_with("#:schema ./study.schema.json\n"));
    assert_eq!(lab.audit("schema").exits(0).out, lab.read("mine/study.schema.json"));
    lab.audit("schema verfy").exits(2).says("`verify`");
    lab.audit("run mine/study.toml --out mine/runs/first").exits(0);
    lab.audit("analyze mine/runs/first").exits(0).says("correct/hint-control");
}

#[test]
fn the_plan_and_the_targets_have_their_schemas() {
    let lab = Lab::new();
    let blob = |name: &serde_json::Value| lab.read(&format!("run/blobs/{}", name.as_str().unwrap()));
    let plan = parse_lines(&blob(&lab.run().each("run_created", "/plan")[0]), "plan-line");
    assert_eq!(parse_lines(&blob(&plan[0]["study"]["targets"]), "target-line").len(), 1);
    assert_eq!(parse_lines(&lab.read("replies.jsonl"), "script-line").len(), 1);
}

#[test]
#[should_panic(expected = "not a valid episode-line")]
fn the_schemas_refuse_a_wrong_event() {
    let lab = Lab::new();
    lab.run().edit(&lab.episodes()[0], r#""status":"completed""#, r#""status":"won""#).events("outcome");
}

#[test]
fn text_stays_text_in_a_terminal_and_in_a_spreadsheet() {
    let lab = Lab::with(json!({"tasks": {"labels": ["note"]}}));
    lab.rows("tasks.jsonl", [json!({"input": "Q", "target": "A", "note": "=1+1,\"\u{1b}[2J"})]);
    lab.script(json!(["\u{1b}[2J\n[9] score: correct = 1"])).run();
    for command in ["show run 1", "cells run"] {
        let out = lab.audit(command).exits(0).out;
        assert!(!out.contains('\u{1b}') && !out.contains("\n[9] score: correct = 1"), "{out}");
    }
    lab.audit("cells run --format csv").says(r#","'=1+1,"""#);
}

#[test]
#[ignore = "needs Bash and man"]
fn bash_completes_the_commands_and_man_shows_their_pages() {
    let lab = Lab::empty();
    lab.write("audit.bash", lab.audit("completions bash").exits(0).out).audit("man --out man1").exits(0);
    let bash = |script: &str| {
        let output = std::process::Command::new("bash").args(["-c", script]).current_dir(lab.path("")).output();
        crate::support::Said::from(output.unwrap()).exits(0)
    };
    let complete =
        "source audit.bash; COMP_WORDS=(audit run --sh) COMP_CWORD=2; _audit audit --sh run; echo ${COMPREPLY[@]}";
    assert_eq!(bash(complete).out, "--shard\n");
    lab.write("printed.1", lab.audit("man").exits(0).out);
    bash("man -l printed.1").says("Exit codes").says("audit-verify(1)");
    bash("man -l man1/audit-submit-slurm.1").says("--shards");
}

#[test]
#[ignore = "needs util-linux's script"]
fn a_terminal_gets_colour_and_progress_and_no_color_or_a_pipe_turns_them_off() {
    let lab = Lab::new();
    let on_terminal = |words: &str, no_color: &str| {
        let line = format!("'{}' {words}", env!("CARGO_BIN_EXE_audit"));
        let mut script = std::process::Command::new("script");
        script.args(["-qec", &line, "/dev/null"]).current_dir(lab.path("")).env("AUDIT_HOME", "home");
        crate::support::Said::from(script.env("TERM", "xterm").env("NO_COLOR", no_color).output().unwrap()).exits(0).out
    };
    let has_colour = |text: &str| regex::Regex::new("\x1b\\[[0-9;]*m").unwrap().is_match(text);
    for (words, out) in [("-h", ""), ("run study.json -v --out", "run")] {
        let [usual, plain] = ["", "1"].map(|set| on_terminal(&format!("{words} {}", out.repeat(set.len() + 1)), set));
        assert!(has_colour(&usual) && !has_colour(&plain), "{usual}\n{plain}");
    }
    let piped = lab.audit("run study.json --out piped").exits(0);
    assert!(piped.err.is_empty() && !piped.out.contains('\x1b'));
}
