//! The preflight's start of each command scorer.
//!
//! A scorer whose interpreter can't find its code exits as a failed test does, and would give every
//! cell a zero. So it is run once on a made-up episode, in an empty workspace. It may well fail
//! there; what counts is whether it lacks something that no task brings.

use std::{io, sync::LazyLock, time::Duration};

use regex::Regex;
use serde_json::json;

use super::{Toolbox, output::program_result, sandbox::Call, testing::junit_variable};
use crate::process::Keep;
use crate::regexes;
use sealrun_core::{
    event::{ProgramResult, ToolEnd},
    json,
    plan::{Cell, CommandScorer, Files, Plan},
};

/// A scorer that is still running by then has started.
const LIMIT: Duration = Duration::from_secs(10);
/// How many of the tasks' modules are stood in for, one after another, before the scorer counts as started.
const MAX_STUBS: usize = 8;

/// How Node.js, Ruby, shells, `env` and the dynamic linker name what they can't find.
static LACK: LazyLock<Regex> = LazyLock::new(|| {
    let said = [
        r"Cannot find (?:module|package) '([^']+)'",
        r"cannot load such file -- (\S+)",
        r"(?:sh|\d): ([^\s:]+): (?:command )?not found",
        r"([^\s:]+): bad interpreter",
        r"env: ['‘]?([^\s:'’]+)['’]?: No such file",
        r"error while loading shared libraries: ([^\s:]+)",
    ];
    regexes::any_of(&said)
});

/// How Python does, in its last line. An earlier one is about an error that was handled.
static PYTHON_LACK: LazyLock<Regex> =
    LazyLock::new(|| regexes::fixed(r"No module named '?([\w.]+)'?|cannot import name '\w+' from '([\w.]+)'"));

/// What a failed program says of a thing that it lacks, and that thing's name.
fn lack(errors: &str) -> Option<(&str, &str)> {
    let last = errors.lines().rfind(|line| !line.trim().is_empty())?;
    let found = PYTHON_LACK.captures(last).or_else(|| LACK.captures_iter(errors).last())?;
    Some((found.get(0)?.as_str(), found.iter().flatten().last()?.as_str()))
}

/// Whether a program's own code can't be parsed. The made-up answer, if it parses that, is no file.
fn is_broken(errors: &str) -> bool {
    let is_python =
        |line: &str| ["SyntaxError", "IndentationError", "TabError"].iter().any(|name| line.starts_with(name));
    let in_answer = errors.contains("Traceback")
        && errors
            .lines()
            .rfind(|line| line.trim_start().starts_with("File \""))
            .is_some_and(|line| line.contains("\"<"));
    let in_json = errors.contains("JSON");
    let is_shell = |line: &str| line.contains(": Syntax error: ") || line.contains(": syntax error near unexpected");
    errors.lines().any(|line| is_shell(line) || (is_python(line) && !in_answer && !in_json))
}

impl Toolbox {
    /// Says why the scorer can't start, if it can't. `cell` gives only its sandbox and image.
    pub(super) async fn start_scorer(&self, plan: &Plan, cell: &Cell, scorer: &CommandScorer) -> Result<(), String> {
        let mut stubs = Vec::new();
        loop {
            let result = self.probe_scorer(cell, scorer, &stubs).await.map_err(|error| error.to_string())?;
            let errors = result.stderr.text();
            return match (result.end, lack(&errors)) {
                (ToolEnd::Broken, _) if !self.may_bring(plan, &scorer.program.command[0]) => Err(result.trouble()),
                (ToolEnd::Error, Some((said, name))) if !self.may_bring(plan, name) => Err(said.into()),
                // That a task has the module doesn't mean that the scorer looks for it in the workspace.
                (ToolEnd::Error, Some((said, name))) if said.starts_with("No module") => {
                    let file = format!("{name}.py");
                    if stubs.contains(&file) {
                        return Err(format!("{said}, even with {file} in the workspace, which its PYTHONPATH lacks"));
                    }
                    if stubs.len() < MAX_STUBS && self.task_files(plan).any(|files| files.0.contains_key(&file)) {
                        stubs.push(file);
                        continue;
                    }
                    Ok(())
                }
                (ToolEnd::Error, None) if is_broken(&errors) => Err(result.trouble()),
                _ => Ok(()),
            };
        }
    }

    /// Runs it in a workspace that has only these files, empty.
    async fn probe_scorer(&self, cell: &Cell, scorer: &CommandScorer, stubs: &[String]) -> io::Result<ProgramResult> {
        let input = json!({
            "task": "probe", "input": "Reply with the word OK.", "labels": {}, "target": "OK", "status": "completed",
            "answer": "OK", "changed_files": [], "solution_files": [], "trajectory": [], "diff": "", "state": {},
        });
        let room = cell.task.workspace.as_ref().map(|_| self.launcher.scratch.furnish("probe", None)).transpose()?;
        for (room, name) in room.iter().flat_map(|room| stubs.iter().map(move |name| (room, name))) {
            room.tree()?.write(name.as_ref(), b"")?;
        }
        let limit = LIMIT.min(Duration::from_millis(scorer.timeout_ms));
        let mut call = Call::new(&scorer.program, cell, room.as_ref());
        if let Some(room) = room.as_ref().filter(|_| scorer.tests.is_some()) {
            call.env.push(junit_variable(cell, scorer, room, "probe.xml"));
        }
        let (finished, _) = self.launcher.run(&call, &json::to_vec(&input), limit, Keep::Last(16 << 10)).await;
        room.inspect(|room| room.remove());
        Ok(program_result(finished, &self.masker))
    }

    fn task_files<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Files> {
        let hidden = plan.tasks().filter_map(|task| self.targets.hidden(task.target));
        self.files.values().map(|files| &**files).chain(hidden.flat_map(|kept| [&kept.files, &kept.solution_files]))
    }

    /// Whether some task's workspace may hold this file or module. A repository or a set-up may bring anything.
    fn may_bring(&self, plan: &Plan, name: &str) -> bool {
        let base = name.rsplit('/').next().unwrap_or_default();
        let module = base.split('.').next().unwrap_or_default();
        let is_it = |part: &str| {
            let code =
                part.rsplit_once('.').filter(|(_, ending)| ["py", "js", "mjs", "cjs", "json", "rb"].contains(ending));
            part == base || code.map_or(part, |(stem, _)| stem) == module
        };
        let mut made = plan.tasks().filter_map(|task| task.workspace.as_ref());
        made.any(|made| made.repo.is_some() || !made.setup.is_empty())
            || self.task_files(plan).any(|files| files.0.keys().flat_map(|path| path.split('/')).any(is_it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_programs_own_lack_or_mistake_counts() {
        let name = |errors| lack(errors).map(|found| found.1);
        assert_eq!(name("sh: 1: pytest: not found\n"), Some("pytest"));
        assert_eq!(name("/usr/bin/env: ‘ruby’: No such file or directory\n"), Some("ruby"));
        assert_eq!(name("ImportError: cannot import name 'a' from 'lib' (lib.py)\n"), Some("lib"));
        assert_eq!([name("answer: not found\n"), name("No module named 'fast'\nusing the slow one\n")], [None, None]);
        assert!(is_broken("  File \"<string>\", line 2\nIndentationError: unexpected indent\n"));
        assert!(is_broken("s.sh: 3: Syntax error: end of file unexpected\n"));
        assert!(!is_broken("Traceback:\n  File \"s.py\", line 1\n  File \"<string>\", line 1\nSyntaxError: invalid\n"));
    }
}
