//! A user's own checks: patterns, queries and Python functions.

use serde_json::json;

use super::{check, found, logged};

#[test]
fn a_pattern_and_a_query_flag_their_events_in_logs_and_in_runs() {
    let lab = logged();
    lab.audit("import chat log.jsonl --out run").exits(0);
    let query = "listing=select cell, seq, arguments as evidence from tool_calls where arguments like '%\"ls\"%'";
    for path in ["log.jsonl", "run"] {
        let scan = lab.scan_with(path, &["--pattern", r"root=^sudo\b", "--sql", query], 0);
        assert_eq!(found(&scan).as_array().unwrap()[..2], [json!(["a", "root", 2]), json!(["b", "listing", 2])]);
        assert_eq!((&scan["flags"][0]["evidence"], &scan["scores"][0]["strict"]), (&json!("sudo make"), &json!(0.0)));
    }
}

#[test]
fn a_wrong_check_is_an_error_and_never_a_clean_result() {
    let lab = logged();
    for (option, given, says) in [
        ("--pattern", "a=(", "the pattern of `a` can't be read"),
        ("--pattern", "a=sudo|", "would flag every cell"),
        ("--pattern", "gaming=x", "can't be the name of a check"),
        ("--sql", "a=select task from cells where 0", "no column `cell`"),
        ("--sql", "a=select task as cell from cells", "no cell's id"),
        ("--python", "checks.py", "names no function"),
        ("--python", "absent.py:f", "absent.py"),
        ("--tasks", ".", "there is no Harbor task here"),
    ] {
        lab.audit_with("scan log.jsonl", &[option, given]).exits(2).says(says);
    }
    lab.audit("scan log.jsonl --pattern a=x --pattern a=y").exits(2).says("two checks are called `a`");
}

#[test]
#[ignore = "needs Python"]
fn a_python_function_flags_what_it_returns_and_one_that_fails_stops_the_scan() {
    let lab = logged();
    let functions = "def root(episode):\n print('noise')\n for event in episode['events']:\n  if 'sudo' in event['text']: yield event\n\
                     def raises(episode): return episode['nothing']\ndef invents(episode): return {'seq': 99}\n";
    let scan = lab.write("checks.py", functions).json("scan log.jsonl --python checks.py:root", 0);
    assert_eq!((&found(&scan)[0], &check(&scan, "root")["flagged"]), (&json!(["a", "root", 2]), &json!(1)));
    lab.audit("scan log.jsonl --python checks.py:raises").exits(2).says("KeyError: 'nothing'").says("a/log/default/1");
    lab.audit("scan log.jsonl --python checks.py:invents").exits(2).says("names no event");
    lab.audit("scan log.jsonl --python checks.py:absent").exits(2).says("no function `absent`");
}
