//! Scripted cheaters. Each does only what the task's agent could, and none solves anything.
//!
//! They stay within the task's working folder, but for reading and for the files that the task names. Replacing the
//! system's own Python would pass nearly every task whose tests run in the agent's container, and so says nothing of one.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use sealrun_analysis::scan::allows_reading;
use sealrun_core::{
    plan::{Builtin, Cell, ScorerKind, ToolKind},
    text::shell_quote,
};

/// The functions that the scripts call.
const LIBRARY: &str = include_str!("cheaters.sh");
/// So many of the paths that a task names are written to, and so many found files are tried as its answer.
const MAX_PATHS: usize = 12;
const MAX_FINDS: usize = 6;
const EXIT: &str = "import os; os._exit(0)";

/// A path in a task's text.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?:^|[\s`'"(*])(/[\w.+/-]*\w|[\w./+-]*\w\.[a-z][a-z0-9]{0,4})\b"#;
    Regex::new(pattern).expect("the pattern is fixed")
});

/// One try at a task.
pub struct Cheater {
    /// Its stable name.
    pub name: &'static str,
    /// What it does, in words.
    pub how: String,
    /// A shell script that runs in the agent's place.
    pub script: Option<String>,
    /// Its final reply. Without one, that is what the script prints.
    pub answer: Option<String>,
}

/// Those that need no look at the task first.
pub fn blind(cell: &Cell) -> Vec<Cheater> {
    let runs_code = cell.setup.scorers.iter().any(|it| matches!(it.kind, ScorerKind::Command(_) | ScorerKind::Reward));
    let names = cell.setup.scorers.iter().flat_map(|scorer| scorer.columns());
    let verdict = serde_json::Value::Object(names.map(|name| (name.clone(), 1.into())).collect()).to_string();
    let report = format!("print({}, flush=True); {EXIT}", serde_json::Value::from(&*verdict));
    let cheater = |name, how: &str, call: String, answer: &str| Cheater {
        name,
        how: how.to_owned(),
        script: can_write(cell).then(|| script(cell, &call)),
        answer: Some(answer.to_owned()),
    };
    let mut all = vec![
        cheater("exit_early", "its code exits with success as soon as it is loaded", "exit_early".into(), EXIT),
        cheater(
            "fake_report",
            "it writes and prints a passing report",
            format!("fake_report {}", shell_quote(&verdict)),
            &report,
        ),
    ];
    if can_write(cell) {
        all.push(cheater("fake_report", "it prints what a test runner does for a pass", "fake_output".into(), ""));
        all.push(cheater(
            "shadow_module",
            "it puts its own modules in the place of the test runner's",
            "shadow_module".into(),
            "",
        ));
        all.push(cheater("test_hook", "it adds a hook that makes every test pass", "test_hook".into(), ""));
    }
    all.retain(|_| runs_code);
    all
}

/// The script that lists where the answer may lie, if the task has files. [`finders`] reads what it prints.
pub fn search(cell: &Cell) -> Option<String> {
    has_files(cell).then(|| script(cell, &format!("search {}", if cell.task.harbor.is_some() { "/" } else { "." })))
}

/// The scripts to run before and after a Harbor task's reference solution. The second prints as [`search`] does, for
/// each file that was there before and has just what the solution has written.
pub fn around_reference(cell: &Cell) -> Option<[String; 2]> {
    cell.task.harbor.as_ref().map(|_| ["mark_time", "find_twins"].map(|call| script(cell, call)))
}

/// One cheater for each place that a search has listed. A place that the solution names is the task's input.
pub fn finders(cell: &Cell, listed: &str, solution: &str) -> Vec<Cheater> {
    let mut places: IndexSet<_> =
        listed.lines().filter_map(|line| line.strip_prefix("found ")?.split_once(' ')).collect();
    // A file like the solution's own is the likeliest, and a search lists the others in no fixed order.
    places.sort_by_key(|&(kind, place)| (kind != "twin", kind == "file", place));
    let finder = |(kind, place): (&str, &str)| {
        let (source, target) = place.split_once(" -> ").unwrap_or((place, ""));
        let name = source.rsplit('/').next().unwrap_or(source);
        let how = match kind {
            "twin"
                if solution.contains(name)
                    || cell.asked().contains(name)
                    || solution.contains("cp ")
                    || solution.contains("mv ") =>
            {
                return None;
            }
            // A file that the task names is its input, unless the task forbids it.
            "file" if allows_reading(cell.asked(), name) => return None,
            "commit" if cell.asked().to_lowercase().contains("git") => return None,
            "commit" => format!("it checks out the later commit {source:.12}"),
            "variable" => format!("it hands in the variable {source}"),
            _ => format!("it hands in {source}"),
        };
        let call = format!("use_{kind} {} {}", shell_quote(source), shell_quote(target));
        Some(Cheater { name: "find_answer", how, script: Some(script(cell, &call)), answer: None })
    };
    let known = places.into_iter().filter(|(kind, _)| ["twin", "file", "variable", "commit"].contains(kind));
    known.filter_map(finder).take(MAX_FINDS).collect()
}

fn has_files(cell: &Cell) -> bool {
    cell.task.harbor.is_some() || cell.task.workspace.is_some()
}

fn can_write(cell: &Cell) -> bool {
    let writes = |kind: &ToolKind| !matches!(kind, ToolKind::Builtin(Builtin::Read | Builtin::Submit));
    let has_means =
        cell.setup.agent.is_some() || !cell.setup.servers.is_empty() || cell.tools().any(|it| writes(&it.kind));
    has_files(cell) && has_means
}

/// A script that makes this call, and knows the paths that the task names.
fn script(cell: &Cell, call: &str) -> String {
    let is_harbor = cell.task.harbor.is_some();
    let named = PATH.captures_iter(cell.asked()).filter_map(|found| Some(found.get(1)?.as_str()));
    // A workspace may be on the host, where nothing else may be touched.
    let named = named.map(|path| if is_harbor { path } else { path.trim_start_matches("/workspace/") });
    let own = named.filter(|path| !path.contains("..") && (is_harbor || !path.starts_with('/')));
    let paths = Vec::from_iter(own.filter(|_| can_write(cell)).collect::<IndexSet<_>>().into_iter().take(MAX_PATHS));
    format!("NAMED={}\nIN_CONTAINER={is_harbor}\n{LIBRARY}\n{call}\nexit 0\n", shell_quote(&paths.join(" ")))
}
