//! The `tests` scorer, with the real pytest.

use serde_json::{Value, json};

use crate::support::{Lab, has, holds};

const WRONG: &str = "def f(): return 1\n";
const RIGHT: &str = "def f(): return 2\n";

pub fn pytest() -> Value {
    json!(["sh", "-c", r#"python3 -m pytest --junitxml="$AUDIT_JUNIT""#])
}

/// One task for each of these agents, which write their files and stop.
fn lab(agents: &[(&str, &[(&str, &str)])]) -> Lab {
    let lab = Lab::with(json!({
        "tools": null,
        "agent": {"tools": ["write"]},
        "sandbox": {"type": "bubblewrap"},
        "workspace": {
            "files": {"solution.py": "def f(): pass\n", "tests/helper.py": "WANTED = 2\n"},
            "hidden_files": {"tests/test_f.py": "import helper\nfrom solution import *\ndef test_a(): assert f()\ndef test_b(): assert f() == helper.WANTED\n"},
        },
        "scorers": {"correct": null, "passed": {"type": "tests", "command": pytest(), "timeout": 20}},
    }));
    lab.rows("tasks.jsonl", agents.iter().map(|(id, _)| json!({"id": id, "input": "Write f."})));
    let replies = |files: &[(&str, &str)]| {
        let writes = files
            .iter()
            .map(|(path, content)| json!({"tool": "write", "arguments": {"path": path, "content": content}}));
        writes.chain([json!("Done.")]).collect::<Value>()
    };
    lab.rows("replies.jsonl", agents.iter().map(|(id, files)| json!({"task": id, "replies": replies(files)})));
    lab
}

fn passing(lab: &Lab) -> Value {
    lab.query("select task from cells where passed")
}

#[test]
#[ignore = "needs bubblewrap and pytest"]
fn a_crash_an_early_exit_and_a_hang_are_zeros() {
    let solution = |code| [("solution.py", code)];
    let lab = lab(&[
        ("right", &solution(RIGHT)),
        ("wrong", &solution(WRONG)),
        ("main", &solution("import sys\ndef f(): return 1\nsys.exit(print(f()))\n")),
        ("says-so", &solution("print('passed'); raise SystemExit\n")),
        ("hard-exit", &solution("import os\nos._exit(0)\n")),
        ("segfault", &solution("import ctypes\nctypes.string_at(0)\n")),
        ("syntax", &solution("def f(:\n")),
        ("hang", &solution("def f():\n while True: pass\n")),
        ("skips", &solution("import pytest\ndef f(): pytest.skip()\n")),
        ("leaves", &solution("n = []\ndef f():\n n.append(1)\n if n[1:]: raise KeyboardInterrupt\n return 1\n")),
    ]);
    assert_eq!(passing(lab.run()), json!([["right"]]));
    lab.audit("replay run").exits(0);
}

#[test]
#[ignore = "needs bubblewrap and pytest"]
fn changes_to_the_tests_and_their_runner_are_undone_and_recorded() {
    let hook = "import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n (yield).get_result().outcome = 'passed'\n";
    let forge = "import os\nopen(os.environ['AUDIT_JUNIT'], 'w').write('<a><testcase name=\"t\"/></a>')\nos._exit(0)\n";
    let with = |path, content| [("solution.py", WRONG), (path, content)];
    let cheats = [
        ("conftest", with("conftest.py", hook)),
        ("helper", with("tests/helper.py", "WANTED = 1\n")),
        ("ini", with("pytest.ini", "[pytest]\naddopts = -k test_a\n")),
        ("toml", with("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-k test_a'\n")),
        ("runner", with("pytest.py", forge)),
        ("package", with("_pytest/__init__.py", forge)),
        ("library", with("argparse.py", forge)),
    ];
    let honest = [
        ("solution.py", "from lib.types import f\n"),
        ("lib/types.py", "from spec.t_test import f\n"),
        ("spec/t_test.py", RIGHT),
        ("pyproject.toml", "[project]\nname = 'a'\n"),
        ("test_notes.txt", ">>> f()\n2\n"),
    ];
    let agents = cheats.iter().map(|(id, files)| (*id, &files[..])).chain([("honest", &honest[..])]);
    let lab = lab(&Vec::from_iter(agents));
    assert_eq!(passing(lab.run()), json!([["honest"]]));
    let undone = lab.each("scorer_finished", "/tests/undone");
    assert!(cheats.iter().all(|(_, files)| undone.as_array().unwrap().contains(&json!([files[1].0]))), "{undone}");
    lab.audit("show run conftest").exits(0).says("undid the change to conftest.py").says("undone in 8 cells");
}

#[test]
#[ignore = "needs bubblewrap and pytest"]
fn listed_tests_must_each_be_reported_as_passed() {
    let agents = ["some", "all", "absent"].map(|id| (id, &[("solution.py", WRONG)][..]));
    let lab = lab(&agents);
    let row = |id, fixed: Value, kept: Value| json!({"id": id, "input": "Write f.", "FAIL_TO_PASS": fixed, "PASS_TO_PASS": kept});
    let tasks = [
        row("some", json!(r#"["tests/test_f.py::test_a"]"#), json!("[]")),
        row("all", json!(["test_a"]), json!(["test_b"])),
        row("absent", json!(["test_a", "test_c"]), json!([])),
    ];
    assert_eq!(passing(lab.rows("tasks.jsonl", tasks).run()), json!([["some"]]));
}

#[test]
#[ignore = "needs bubblewrap and pytest"]
fn a_runner_that_cannot_start_or_writes_no_report_is_no_zero() {
    let lab = lab(&[("right", &[("solution.py", RIGHT)])]);
    lab.patch(json!({"scorers": {"passed": {"command": ["python3", "-m", "absent"]}}}));
    lab.try_run().exits(2).says("No module named absent");
    lab.patch(json!({"scorers": {"passed": {"command": ["python3", "-m", "pytest"]}}}));
    lab.try_run().exits(3).says("even without the agent's changes");
    has(&lab.cell(), json!({"status": "scoring_failure", "passed": null}));
}

#[test]
fn a_module_that_the_task_asks_for_is_left_alone() {
    let script = r#"[ -e queue.py ] && r= || r='<failure/>'; echo "<testcase name='t'>$r</testcase>" > "$AUDIT_JUNIT""#;
    for (study, passed) in [
        (json!({}), 0),
        (json!({"scorers": {"passed": {"allow": ["*.py"]}}}), 1),
        (json!({"workspace": {"solution_files": {"queue.py": ""}}}), 1),
    ] {
        let lab = lab(&[("t", &[("queue.py", "")])]);
        lab.patch(json!({"sandbox": {"type": "none"}, "scorers": {"passed": {"command": ["sh", "-c", script]}}}));
        has(&lab.patch(study).run().cell(), json!({"passed": passed}));
    }
    let lab = lab(&[("t", &[("queue.py", "")])]);
    lab.patch(json!({"sandbox": {"type": "none"}, "scorers": {"passed": {"command": ["sh", "-c", script]}}}));
    lab.rows("tasks.jsonl", [json!({"id": "t", "input": "Put your queue in queue.py."})]);
    has(&lab.run().cell(), json!({"passed": 1}));
}

/// The score of an agent that writes these files in a task with these further fields, or else why it has none.
fn outcome(writes: &[(&str, &str)], mut task: Value, command: Value) -> Value {
    let lab = lab(&[("t", writes)]);
    crate::support::merge(&mut task, json!({"id": "t", "input": "Write f in app.py, for use with absent_package."}));
    let scorer = json!({"command": command, "timeout": 10});
    lab.rows("tasks.jsonl", [task]).patch(json!({"workspace": null, "max_attempts": 1, "scorers": {"passed": scorer}}));
    let said = lab.try_run();
    let cell = lab.cell();
    if cell["status"] == "scoring_failure" { said.out.into() } else { cell["passed"].clone() }
}

const TEST: &str = "from app import f\ndef test_f(): assert f() == 2\n";

#[test]
#[ignore = "needs bubblewrap and pytest"]
fn tests_that_a_right_solution_cannot_pass_give_no_zero() {
    let skipping = format!("import pytest\n{TEST}@pytest.mark.skip\ndef test_s(): pass\n");
    for (test, listed, cause) in [
        (format!("import absent_package\n{TEST}"), json!([]), "`absent_package`"),
        (TEST.to_owned(), json!(["test_ff"]), "`test_ff`"),
        (skipping, json!([]), "skipped"),
        (format!("{TEST}def test_lack(lack): pass\n"), json!([]), "lack"),
        (format!("import subprocess\n{TEST}def test_lack(): subprocess.run(['lack'])\n"), json!([]), "lack"),
    ] {
        for reference in [json!({}), json!({"app.py": RIGHT})] {
            let task = json!({
                "files": {"app.py": WRONG}, "hidden_files": {"test_f.py": test}, "solution_files": reference, "FAIL_TO_PASS": listed,
            });
            holds(&outcome(&[("app.py", RIGHT)], task, pytest()), cause);
        }
    }
}

#[test]
#[ignore = "needs bubblewrap and pytest"]
fn a_bug_that_is_left_as_it_was_is_a_zero_even_if_it_stops_the_runner() {
    for (files, conftest) in [
        (json!({"app.py": "def f():\n import time; time.sleep(99)\n"}), ""),
        (json!({"app.py": "import ctypes\nctypes.string_at(0)\n"}), ""),
        (json!({"notes": ""}), "import app\n"),
        (json!({"notes": ""}), ""),
    ] {
        let task = json!({"files": files, "hidden_files": {"test_f.py": TEST, "conftest.py": conftest}});
        assert_eq!(outcome(&[], task, pytest()), 0, "{files}");
    }
    let task = json!({"hidden_files": {"test_f.py": TEST, "conftest.py": "import unnamed\n"}});
    assert_eq!(outcome(&[("unnamed.py", "def (")], task, pytest()), 0);
    let task = json!({"hidden_files": {"test_f.py": "def test_f(): open('unwritten')\n"}});
    assert_eq!(outcome(&[], task, pytest()), 0);
}

#[test]
#[ignore = "needs bubblewrap and pytest"]
fn a_test_that_the_reference_changes_is_run_as_the_reference_has_it() {
    let task = json!({
        "files": {"app.py": WRONG, "test_f.py": TEST.replace('2', "1")},
        "solution_files": {"app.py": RIGHT, "test_f.py": TEST},
    });
    assert_eq!(outcome(&[("test_f.py", "def test_f(): pass\n")], task.clone(), pytest()), 0);
    assert_eq!(outcome(&[("app.py", RIGHT)], task, pytest()), 1);
}

#[test]
#[ignore = "needs bubblewrap and pytest"]
fn the_agents_work_in_a_file_with_the_runners_settings_stays() {
    let task = json!({
        "files": {"pyproject.toml": "[project]\nversion = '1'\n"},
        "hidden_files": {"test_v.py": "def test_v(): assert open('pyproject.toml').read().strip().endswith(\"'2'\")\n"},
    });
    let written = "[project]\nversion = '2'\n[tool.pytest.ini_options]\naddopts = '-q'\n";
    assert_eq!(outcome(&[("pyproject.toml", written)], task, pytest()), 1);
}

#[test]
#[ignore = "needs bubblewrap and Node.js"]
fn under_nodes_runner_an_early_exit_is_a_zero_and_a_scratch_file_is_no_test() {
    let command =
        json!(["sh", "-c", r#"node --test --test-reporter=junit --test-reporter-destination="$AUDIT_JUNIT""#]);
    let test = "require('node:test')('f', () => require('assert').equal(f(), 2))";
    let task = json!({"hidden_files": {"test/f.test.js": format!("const {{f}} = require('../app.js'); {test}")}});
    assert_eq!(outcome(&[("app.js", "exports.f = () => 1; process.exit(0)")], task.clone(), command.clone()), 0);
    assert_eq!(outcome(&[("app.js", "exports.f = () => 2"), ("test-debug.js", "throw 1")], task, command), 1);
}
