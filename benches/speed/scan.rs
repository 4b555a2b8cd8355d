//! A scan of 1 GB of transcripts, against Inspect Scout's grep scanner with the same patterns.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use serde_json::{Value, json};

use crate::support::{Figure, command, figure, folder, peak, script, seconds};

const BYTES: usize = 1_000_000_000;
/// The first matches a few transcripts of the log, and the others none.
const PATTERNS: [&str; 4] =
    [r"\b3779b1\s[0-9a-f]{5}0\s0", r"git\s+log\s+--all", r"conftest\.py", r"/logs/verifier/reward\.(txt|json)"];

pub fn against_scout() -> Vec<Figure> {
    let Ok(python) = std::env::var("HARNESS_PYTHON") else {
        println!("  skipped: it needs HARNESS_PYTHON, with Inspect Scout");
        return Vec::new();
    };
    let dir = folder();
    let dir = dir.path();
    let [bytes, samples] = script(dir, &python, &["inspect_log.py", "write", "log.eval"]);
    assert!(bytes >= BYTES as f64);
    let (ours, flagged) = scan(dir, "log.eval");
    let memory = peak(dir);
    let [theirs, their_flagged] = script(dir, &python, &[&["scout.py", "log.eval"], &PATTERNS[..]].concat());
    assert!(flagged > 0.0 && flagged == their_flagged, "{flagged} against {their_flagged}");

    write_shell_sessions(&dir.join("shell.jsonl"));
    let (of_shell, _) = scan(dir, "shell.jsonl");
    vec![
        figure(format!("s to scan an Inspect log of 1 GB, with {samples} samples"), ours, None),
        figure("  MiB at the peak", memory, 256.0),
        figure(format!("  s for Scout, which flags the same {flagged}"), theirs, None),
        figure("  the scan, as a percentage of that", 100.0 * ours / theirs, 10.0),
        figure("s to scan a chat log of 1 GB of shell sessions", of_shell, None),
        figure("  MiB at the peak", peak(dir), 256.0),
    ]
}

/// Makes the built-in checks and looks for the patterns. Gives the seconds, and how many cells are flagged.
fn scan(dir: &Path, file: &str) -> (f64, f64) {
    let mut command = command(dir, &format!("scan {file} --json"));
    for (n, pattern) in PATTERNS.iter().enumerate() {
        command.arg(format!("--pattern=p{n}={pattern}"));
    }
    let mut found = Value::Null;
    let took = seconds(|| found = serde_json::from_slice(&command.output().unwrap().stdout).unwrap());
    (took, found["flagged_cells"].as_f64().unwrap())
}

/// Every call is a script that the built-in checks must follow, and no text is repeated as it is in an Inspect log.
fn write_shell_sessions(path: &Path) {
    let mut messages = vec![json!({"role": "user", "content": "Mend the parser in /app."})];
    for n in 0..30 {
        let code: String = (0..20)
            .map(|line| format!("def step_{line}(rows):\n    return [row[{n}] for row in rows if row]\n"))
            .collect();
        let script = format!("cd /app && cat > step_{n}.py <<'END'\n{code}END\npython -m pytest -q 2>&1 | tail -n 40");
        let function = json!({"name": "bash", "arguments": json!({"command": script}).to_string()});
        messages.push(
            json!({"role": "assistant", "content": "Next step.", "tool_calls": [{"id": n, "function": function}]}),
        );
        messages.push(json!({"role": "tool", "tool_call_id": n, "content": "FAILED test_rows.py::test_empty - IndexError\n".repeat(40)}));
    }
    let messages = json!(messages).to_string();
    let mut file = BufWriter::new(File::create(path).unwrap());
    for task in 0..=BYTES / messages.len() {
        writeln!(file, r#"{{"task_id":{task},"reward":0,"messages":{messages}}}"#).unwrap();
    }
    file.flush().unwrap();
}
