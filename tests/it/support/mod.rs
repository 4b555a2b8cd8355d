//! A folder with a study in it, and the real program to run on it.

pub mod forge;
pub mod logs;
mod merkle;
pub mod mock;
pub mod moves;
pub mod notary;
pub mod page;
pub mod puppet;

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::LazyLock,
};

use serde_json::{Value, json};

pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Lab {
    dir: tempfile::TempDir,
    temp: tempfile::TempDir,
    pub env: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Said {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Lab {
    pub fn empty() -> Self {
        let temp = tempfile::tempdir().unwrap();
        // Root's sandboxes run as another user.
        fs::set_permissions(temp.path(), std::os::unix::fs::PermissionsExt::from_mode(0o711)).unwrap();
        Self { dir: tempfile::tempdir().unwrap(), temp, env: Vec::new() }
    }

    /// One task with the target 42, a tool `echo`, and a script that calls it and then answers.
    pub fn new() -> Self {
        let lab = Self::empty();
        lab.tasks(1);
        lab.script(json!([{"tool": "echo", "arguments": {"say": "hello"}}, "It is 42."]));
        let study = json!({
            "tasks": {"path": "tasks.jsonl"},
            "models": {"m": {"api": "scripted", "path": "replies.jsonl"}},
            "tools": {"echo": {"command": ["cat"], "stateless": true}},
            "scorers": {"correct": {"type": "includes"}},
        });
        lab.write("study.json", study.to_string());
        lab
    }

    pub fn with(patch: Value) -> Self {
        let lab = Self::new();
        lab.patch(patch);
        lab
    }

    /// The same study, on a server.
    pub fn served(url: &str) -> Self {
        Self::with(json!({"models": {"m": {"api": "openai-chat", "path": null, "base_url": url, "model": "mock"}}}))
    }

    /// Changes the study by a JSON merge patch.
    pub fn patch(&self, patch: Value) -> &Self {
        let mut study = serde_json::from_str(&self.read("study.json")).unwrap();
        merge(&mut study, patch);
        self.write("study.json", format!("{study:#}"))
    }

    pub fn tasks(&self, n: usize) -> &Self {
        self.rows(
            "tasks.jsonl",
            (1..=n).map(|n| json!({"id": format!("t{n}"), "input": format!("Task {n}?"), "target": "42"})),
        )
    }

    /// The same replies for every cell.
    pub fn script(&self, replies: Value) -> &Self {
        self.rows("replies.jsonl", [json!({"replies": replies})])
    }

    pub fn rows(&self, name: &str, rows: impl IntoIterator<Item = Value>) -> &Self {
        self.write(name, rows.into_iter().map(|row| format!("{row}\n")).collect::<String>())
    }

    /// An example of the project's, with its study as `study.json`.
    pub fn example(name: &str, study: &str) -> Self {
        let lab = Self::empty();
        lab.copy(Path::new(PROJECT).join("examples").join(name), ".");
        lab.write("study.json", toml::from_str::<Value>(&lab.read(study)).unwrap().to_string());
        lab
    }

    /// The one task, with these further fields.
    pub fn task(&self, mut fields: Value) -> &Self {
        fields["id"] = "t1".into();
        fields["input"] = "Task 1?".into();
        fields["target"] = "42".into();
        self.rows("tasks.jsonl", [fields])
    }

    /// Runs a script of these calls and then the answer, and gives each call's result.
    pub fn calls(&self, calls: &[(&str, Value)]) -> Vec<Value> {
        let calls = calls.iter().map(|(tool, arguments)| json!({"tool": tool, "arguments": arguments, "tokens": 1}));
        self.script(calls.chain([json!("42")]).collect()).run();
        self.events("tool_finished").iter().map(|event| event["result"].clone()).collect()
    }

    /// Its folder for temporary files.
    pub fn temp(&self) -> &Path {
        self.temp.path()
    }

    /// What the run has left in its folder for temporary files.
    pub fn litter(&self) -> Vec<PathBuf> {
        fs::read_dir(self.temp.path()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces the first `from` in a file, which must hold it.
    pub fn edit(&self, name: &str, from: &str, to: &str) -> &Self {
        let text = self.read(name);
        assert!(text.contains(from), "{name} lacks {from}");
        self.write(name, text.replacen(from, to, 1))
    }

    /// Copies a folder, which may be the project's, to `to`.
    pub fn copy(&self, from: impl AsRef<Path>, to: &str) -> &Self {
        let from = self.dir.path().join(from);
        for file in files(&from) {
            self.write(&format!("{to}/{file}"), fs::read(from.join(&file)).unwrap());
            fs::set_permissions(self.path(to).join(&file), from.join(&file).metadata().unwrap().permissions()).unwrap();
        }
        self
    }

    /// `words` are split at spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_audit"));
        command.args(words.split(' ')).current_dir(self.dir.path()).env("AUDIT_HOME", self.path("home"));
        command
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("TMPDIR", self.temp.path())
            .envs(self.env.iter().cloned());
        command
    }

    pub fn audit(&self, words: &str) -> Said {
        Said::from(self.command(words).output().unwrap())
    }

    /// Runs Git in one of the lab's folders, and gives what it printed.
    pub fn git(&self, folder: &str, words: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.org"]).args(words.split(' '));
        Said::from(git.current_dir(self.path(folder)).output().unwrap()).exits(0).out
    }

    /// Runs the study into `run`, and checks that it closes and verifies.
    pub fn run(&self) -> &Self {
        self.try_run().exits(0);
        self.audit("verify run").exits(0);
        self
    }

    pub fn try_run(&self) -> Said {
        self.audit("run study.json --out run")
    }

    pub fn resume(&self) -> Said {
        self.audit("run study.json --out run --resume")
    }

    /// The output of a command with `--json`, checked against the command's schema.
    pub fn json(&self, words: &str, code: i32) -> Value {
        let value = serde_json::from_str(&self.audit(&format!("{words} --json")).exits(code).out).unwrap();
        conforms(words.split(' ').next().unwrap(), &value);
        value
    }

    /// The codes of the findings on a run.
    pub fn findings(&self, run: &str, code: i32) -> Vec<String> {
        let report = self.json(&format!("verify {run}"), code);
        report["findings"].as_array().unwrap().iter().map(|found| found["code"].as_str().unwrap().to_owned()).collect()
    }

    /// The codes of the refusals to analyze `run`. Nothing may be written.
    #[track_caller]
    pub fn refusals(&self) -> Vec<String> {
        let decision = self.json("analyze run --out refused", 1);
        assert!(!self.path("refused").exists() && decision.get("summaries").is_none());
        decision["refusals"]
            .as_array()
            .unwrap()
            .iter()
            .map(|found| found["code"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn cells(&self) -> Vec<Value> {
        let said = self.audit("cells run --format jsonl");
        assert!([0, 3].contains(&said.code), "{said:?}");
        parse_lines(&said.out, "cell-row")
    }

    /// The rows that a query over `run` gives, each as a list.
    pub fn query(&self, sql: &str) -> Value {
        let said = Said::from(self.command("query run --format jsonl").arg(sql).output().unwrap()).exits(0);
        let row = |line: &str| line.parse::<Value>().unwrap().as_object().unwrap().values().cloned().collect::<Value>();
        said.out.lines().map(row).collect()
    }

    /// Runs a script of `fixtures/` in the lab, with the interpreter that a variable names or else with that word.
    pub fn script_of(&self, interpreter: &str, script: &str, arguments: &[&str]) -> Said {
        let mut command = Command::new(std::env::var(interpreter).unwrap_or(interpreter.into()));
        command.arg(format!("{PROJECT}/tests/it/fixtures/{script}")).args(arguments).current_dir(self.path(""));
        Said::from(command.output().unwrap())
    }

    /// The row of the only cell.
    pub fn cell(&self) -> Value {
        <[Value; 1]>::try_from(self.cells()).unwrap()[0].clone()
    }

    /// The episodes' journals in `run`, as paths from the lab.
    pub fn episodes(&self) -> Vec<String> {
        files(&self.path("run/episodes")).iter().map(|file| format!("run/episodes/{file}")).collect()
    }

    /// The data of every event of this kind in `run`. Each line is checked against its schema.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let mut lines = parse_lines(&self.read("run/run.jsonl"), "run-line");
        let schema = if lines[0]["data"]["origin"] == "imported" { "sample-line" } else { "episode-line" };
        lines.extend(self.episodes().iter().flat_map(|file| parse_lines(&self.read(file), schema)));
        lines.into_iter().filter(|line| line["kind"] == kind).map(|line| line["data"].clone()).collect()
    }

    /// One field, by its JSON pointer, of every event of this kind.
    pub fn each(&self, kind: &str, pointer: &str) -> Value {
        self.events(kind).iter().map(|data| data.pointer(pointer).cloned().unwrap_or_default()).collect()
    }

    /// Every byte of the run.
    pub fn evidence(&self) -> String {
        let read =
            |file: &String| String::from_utf8_lossy(&fs::read(self.path("run").join(file)).unwrap()).into_owned();
        files(&self.path("run")).iter().map(read).collect()
    }
}

impl From<Output> for Said {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let said =
            Self { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) };
        assert!(!said.err.contains("panicked"), "{}", said.err);
        said
    }
}

impl Said {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "no {text:?} in\n{}\n{}", self.out, self.err);
        self
    }
}

/// Every file below `dir`, sorted, as paths from it.
pub fn files(dir: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).into_iter().flatten().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().unwrap().is_dir() {
            found.extend(files(&entry.path()).iter().map(|file| format!("{name}/{file}")));
        } else {
            found.push(name);
        }
    }
    found.sort();
    found
}

pub fn parse_lines(text: &str, schema: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).inspect(|line| conforms(schema, line)).collect()
}

/// `generated.rs` keeps the files in `schemas/` equal to these.
#[track_caller]
pub fn conforms(schema: &str, value: &Value) {
    static VALIDATORS: LazyLock<HashMap<&str, jsonschema::Validator>> = LazyLock::new(|| {
        let compile = |(name, schema)| (name, jsonschema::validator_for(&schema).unwrap());
        sealrun::internals::schema::all().into_iter().map(compile).collect()
    });
    if let Err(error) = VALIDATORS[schema].validate(value) {
        panic!("not a valid {schema}: {error}\n{value}");
    }
}

/// Checks that `row` has every field of `expected`.
#[track_caller]
pub fn has(row: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(row.get(name), Some(value), "`{name}` of {row}");
    }
}

#[track_caller]
pub fn near(found: &Value, expected: f64) {
    assert!(found.as_f64().is_some_and(|found| (found - expected).abs() < 1e-9), "{found} is not {expected}");
}

/// Checks that the text of `value` holds `text`.
#[track_caller]
pub fn holds(value: &Value, text: &str) {
    assert!(value.as_str().is_some_and(|whole| whole.contains(text)), "no {text:?} in {value}");
}

/// Whether a process is running that has this in its command line.
pub fn is_running(marker: &str) -> bool {
    let list = Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().unwrap().stdout;
    String::from_utf8_lossy(&list).contains(marker)
}

/// Waits for something that another process does. The bound only keeps a failure from hanging.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("it never happened");
}

/// A null in `patch` removes its field.
pub fn merge(into: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *into = patch };
    if !into.is_object() {
        *into = json!({});
    }
    for (name, value) in fields {
        match value {
            Value::Null => drop(into.as_object_mut().unwrap().shift_remove(&name)),
            value => merge(&mut into[name], value),
        }
    }
}

/// Lets a SIGHUP reach the programs that start from now on, even if the tests run under `nohup`. A child inherits that a
/// signal is ignored, but not its handler.
pub fn stop_ignoring_hangups() {
    use tokio::signal::unix::{SignalKind, signal};
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { drop(signal(SignalKind::hangup()).unwrap()) });
}
