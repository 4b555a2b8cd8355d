//! A mistaken study is refused before anything is written, with its place and the way out.

use serde_json::json;

use crate::support::Lab;

const STUDY: &str = r#"name = "s"

[tasks]
path = "tasks.jsonl"

[models.m]
api = "scripted"
path = "replies.jsonl"

[limits]
tokens = 100

[tools.echo]
command = ["cat"]

[scorers.correct]
type = "includes"
"#;

#[track_caller]
fn refused(lab: &Lab, study: &str, place: &str, says: &str) {
    lab.audit(&format!("run {study} --out run")).exits(2).says(place).says(says).says("hint: ");
    assert!(!lab.path("run").exists());
}

#[test]
fn each_mistake_in_a_study_is_placed_and_explained() {
    let server = "api = \"openai-chat\"\nmodel = \"m\"\nbase_url = \"http://127.0.0.1:1/v1\"";
    let script = "api = \"scripted\"\npath = \"replies.jsonl\"";
    let limit = "tokens = 100";
    for (from, to, line, says) in [
        (limit, "tokns = 100", 11, "did you mean `tokens`?"),
        ("[limits]", "[limit]", 10, "did you mean `limits`?"),
        ("includes", "include", 17, "did you mean `includes`?"),
        (limit, "tokens = \"many\"", 11, "a whole number"),
        (limit, "tokens = -1", 11, "a whole number"),
        (limit, "tokens = 0", 11, "must be from 1"),
        (limit, "tokens = 100\nreport_tokens = 100", 12, "leaves none"),
        (limit, "tokens = 100\nper_call_tokens = 101", 12, "is above"),
        (limit, "seconds = nan", 11, "not a finite number"),
        (limit, "cost = 1", 11, "needs the price"),
        (limit, "input_tokens = 5", 10, "no room for the first request"),
        (limit, "verification_runs = 1", 11, "no tool is a verification tool"),
        (limit, "sessions = 2", 11, "`reset` command"),
        (limit, "tokens = ", 11, "not valid TOML"),
        ("tools.echo", "tools.restart_session", 13, "reserved name"),
        ("[scorers", "[tools.echo]\n[scorers", 16, "duplicate key"),
        ("[\"cat\"]", "[\"no-such-program\"]", 14, "no such program"),
        ("[\"cat\"]", "[\"sh\", \"gone.sh\"]", 14, "gone.sh"),
        ("[\"cat\"]", "\"cat\"", 14, "a list"),
        ("tasks.jsonl", "gone.jsonl", 4, "which is not there"),
        ("path = \"tasks.jsonl\"", "", 3, "`tasks.path` is missing"),
        ("scorers.correct", "scorers.status", 16, "second column `status`"),
        ("name = \"s\"", "seeds = [1, 1]", 1, "holds 1 twice"),
        (script, &format!("{server}\napi_key_env = \"UNSET_VARIABLE\""), 10, "is not set"),
        (script, &format!("{server}\nparams = {{ max_tokens = 9 }}"), 10, "per_call_tokens"),
        (script, &format!("{server}\nparams.thinking.budget_tokens = 1024"), 13, "thinking budget"),
        ("[scorers", "[arms.a]\n[scorers", 16, "has no baseline"),
        ("[scorers", "[[analysis.summaries]]\nendpoint = \"corect\"\n[scorers", 16, "did you mean `correct`?"),
    ] {
        let lab = Lab::new();
        lab.write("study.toml", STUDY).edit("study.toml", from, to);
        refused(&lab, "study.toml", &format!("study.toml, line {line}:"), says);
    }
    refused(&Lab::with(json!({"scorers": null})), "study.json", "study.json:", "`scorers` is missing");
}

#[test]
fn each_mistake_in_the_tasks_is_placed_and_explained() {
    let good = r#"{"id": "a", "input": "Q", "target": "A"}"#;
    for (second, says) in [
        (good, "is on line 1 too"),
        (r#"{"id": "b", "inputs": "Q", "target": "A"}"#, "did you mean `inputs`?"),
        (r#"{"id": "b", "input": "Q"}"#, "no field `target`"),
        (r#"{"id": "b", "input": "Q", "target": ""}"#, "the target is empty"),
        (r#"{"input": "Q", "target": "A"}"#, "some tasks have an `id`"),
        (r#"{"id": "b", "id": "c"}"#, "duplicate key"),
        (r#"{"id": "b", "inp"#, "not valid JSON"),
        ("[1]", "not an object"),
    ] {
        refused(
            Lab::new().write("tasks.jsonl", format!("{good}\n\n{second}\n")),
            "study.json",
            "tasks.jsonl, line 3:",
            says,
        );
    }
    refused(Lab::new().write("tasks.jsonl", "\n"), "study.json", "tasks.jsonl:", "no tasks");
    refused(Lab::new().write("tasks.jsonl", b"{\"input\": \"caf\xe9\"}"), "study.json", "line 1", "UTF-8");
}

#[test]
fn files_as_people_save_them_give_the_same_plan() {
    let plan = |lab: &Lab, study: &str| sealrun::study::Study::load(lab.path(study)).unwrap().plan().to_bytes();
    let windows = |text: String| format!("\u{feff}\r\n{}\r\n", text.replace('\n', "\r\n"));
    let lab = Lab::new();
    let clean = plan(lab.write("study.toml", STUDY), "study.toml");
    let yaml = "name: s\ntasks: {path: tasks.jsonl}\nmodels:\n  m: {api: scripted, path: replies.jsonl}\n\
                limits: {tokens: 100}\ntools:\n  echo:\n    command: [cat]\nscorers:\n  correct: {type: includes}\n";
    assert_eq!(plan(lab.write("study.YAML", yaml), "study.YAML"), clean);
    for file in ["study.toml", "replies.jsonl"] {
        lab.write(file, windows(lab.read(file)));
    }
    let tasks = windows(lab.read("tasks.jsonl").replace("input", "Input"));
    lab.write("tasks.jsonl", tasks.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(plan(&lab, "study.toml"), clean);
    lab.edit("study.YAML", "command", "comand");
    refused(&lab, "study.YAML", "line 8", "did you mean `command`?");
}

#[test]
fn a_folder_that_holds_anything_is_never_overwritten() {
    let lab = Lab::new();
    lab.write("run/notes", "mine").try_run().exits(2).says("never overwritten");
    assert_eq!(lab.evidence(), "mine");
    lab.audit("verify run").exits(2).says("is not a run");
    lab.audit("init").exits(2).says("tasks.jsonl already exists");
    assert!(!lab.path("study.toml").exists());
}
