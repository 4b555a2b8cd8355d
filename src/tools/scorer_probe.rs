//! The preflight's start of each command scorer.
//!
//! A scorer whose interpreter can't find its code exits as a failed test does, and would give every
//! cell a zero. So it is run once on a made-up episode, in an empty workspace. It may well fail
//! there; what counts is whether it lacks something that no task brings.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use serde_json::json;

use super::{Toolbox, output::program_result, sandbox::Call};
use crate::{
    event::ToolEnd,
    json,
    plan::{Cell, CommandScorer, Files, Plan},
    process::Keep,
};

/// A scorer that is still running by then has started.
const LIMIT: Duration = Duration::from_secs(10);

/// How Python, Node.js, Ruby, shells and the dynamic linker name what they can't find.
static LACK: LazyLock<Regex> = LazyLock::new(|| {
    let said = [
        r"No module named '?([\w.]+)",
        r"Cannot find (?:module|package) '([^']+)'",
        r"cannot load such file -- (\S+)",
        r"([^\s:]+): (?:command )?not found",
        r"([^\s:]+): bad interpreter",
        r"error while loading shared libraries: ([^\s:]+)",
    ];
    Regex::new(&said.join("|")).expect("the pattern is fixed")
});

impl Toolbox {
    /// Says why the scorer can't start, if it can't. `cell` gives only its sandbox and image.
    pub(super) async fn start_scorer(&self, plan: &Plan, cell: &Cell, scorer: &CommandScorer) -> Result<(), String> {
        let input = json!({
            "task": "probe", "input": "Reply with the word OK.", "labels": {}, "target": "OK", "status": "completed",
            "answer": "OK", "changed_files": [], "solution_files": [], "trajectory": [], "diff": "",
        });
        let room = cell.task.workspace.as_ref().map(|_| self.launcher.scratch.furnish("probe", None));
        let room = room.transpose().map_err(|error| error.to_string())?;
        let (call, limit) =
            (Call::new(&scorer.program, cell, room.as_ref()), LIMIT.min(Duration::from_millis(scorer.timeout_ms)));
        let (finished, _) = self.launcher.run(&call, &json::to_vec(&input), limit, Keep::Last(16 << 10)).await;
        room.inspect(|room| room.remove());
        let result = program_result(finished, &self.masker);
        let (errors, program) = (result.stderr.text(), &scorer.program.command[0]);
        let lacking =
            LACK.captures_iter(&errors).filter_map(|found| Some((found.get(0)?, found.iter().flatten().last()?)));
        match (result.end, lacking.last()) {
            (ToolEnd::Broken, _) if !self.may_bring(plan, program) => Err(result.trouble()),
            (ToolEnd::Error, Some((said, name))) if !self.may_bring(plan, name.as_str()) => Err(said.as_str().into()),
            (ToolEnd::Error, None) if errors.lines().any(|line| line.starts_with("SyntaxError")) => {
                Err(result.trouble())
            }
            _ => Ok(()),
        }
    }

    /// Whether some task's workspace may hold this file or module. A repository or a set-up may bring anything.
    fn may_bring(&self, plan: &Plan, name: &str) -> bool {
        let first_word = |part: &str| part.split('.').next().unwrap_or_default().to_owned();
        let wanted = first_word(name.rsplit('/').next().unwrap_or_default());
        let has =
            |files: &Files| files.0.keys().flat_map(|path| path.split('/')).any(|part| first_word(part) == wanted);
        self.files.values().any(|files| has(files))
            || plan.tasks().any(|task| {
                task.workspace.as_ref().is_some_and(|made| made.repo.is_some() || !made.setup.is_empty())
                    || self
                        .targets
                        .hidden(task.target)
                        .is_some_and(|kept| has(&kept.files) || has(&kept.solution_files))
            })
    }
}
