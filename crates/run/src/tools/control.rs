//! The control of a `tests` scorer: before an agent gets a 0, the tests must show that they could have given a 1.
//!
//! With a reference solution, that must pass. Without one, the untouched workspace shows some of the same faults.

use std::sync::{LazyLock, PoisonError};

use indexmap::IndexSet;
use regex::Regex;
use serde_json::Value;

use super::{
    Environment,
    testing::{TestRun, Tests},
    workspace::Room,
};
use crate::regexes;
use sealrun_core::{
    event::ToolEnd,
    journal::Digest,
    json,
    plan::Hidden,
    score::test_report::{self, Outcomes},
};

/// How Python and Node.js name a package that they can't find.
static MISSING_MODULE: LazyLock<Regex> =
    LazyLock::new(|| regexes::fixed(r"No module named '(\w+)'|Cannot find (?:module|package) '(@?\w[^']*)'"));

/// How pytest names a fixture that it can't find, and how `sh`, `bash` and Python's `subprocess` name a program.
static MISSING_THING: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"fixture '(\w+)' not found",
        r"sh: \d+: ([\w.+-]+): not found",
        r"([\w.+-]+): command not found",
        r"raise child_exception_type.*\n.*No such file or directory: '([\w+-]+)'",
    ];
    regexes::any_of(&patterns)
});

impl Environment<'_> {
    /// Why the tests would have failed a right solution too, if they would. `own` is their run on the agent's work.
    pub(super) async fn flaw(&self, tests: &Tests<'_>, own: &TestRun) -> Result<Option<String>, String> {
        match self.hidden().filter(|hidden| hidden.has_reference()) {
            Some(hidden) => self.flaw_by_reference(tests, hidden).await,
            None => self.flaw_without_reference(tests, own).await,
        }
    }

    async fn flaw_by_reference(&self, tests: &Tests<'_>, hidden: &Hidden) -> Result<Option<String>, String> {
        let cell = self.episode.cell;
        let key = (&cell.task.id, &cell.task.workspace, &cell.setup.sandbox, tests.scorer, tests.expected);
        let key = Digest::of(&json::to_vec(&key));
        let passed = || self.toolbox.passed_references.0.lock().unwrap_or_else(PoisonError::into_inner);
        if passed().contains(&key) {
            return Ok(None);
        }
        let mut input = tests.input.clone();
        input["answer"] =
            hidden.reference_answer(self.toolbox.targets.exact(cell.task.target).unwrap_or(&Value::Null)).into();
        let control = self.run_control(&Tests { input: &input, ..*tests }).await?;
        let Some(why) = control.shortfall(tests.expected) else {
            passed().insert(key);
            return Ok(None);
        };
        let lack = missing_modules(&control).into_iter().next().map(|name| format!("; the sandbox lacks `{name}`"));
        Ok(Some(format!("the task's reference solution fails too: {why}{}", lack.unwrap_or_default())))
    }

    async fn flaw_without_reference(&self, tests: &Tests<'_>, own: &TestRun) -> Result<Option<String>, String> {
        let is_asked = |name: &String| self.is_agents_to_provide(name, tests.input);
        let lacking: Vec<_> = missing_modules(own).into_iter().filter(|name| !is_asked(name)).collect();
        let has_failed_a_test = own.cases().iter().any(|case| !case.passed && !case.skipped);
        let mut unmentioned = named_by(&MISSING_THING, own);
        unmentioned.retain(|name| !self.told(tests.input).contains(name));
        if has_failed_a_test && lacking.is_empty() && unmentioned.is_empty() {
            return Ok(None);
        }
        let control = self.run_control(tests).await?;
        let lacks_too = missing_modules(&control);
        if let Some(name) = lacking.iter().find(|name| lacks_too.contains(*name)) {
            return Ok(Some(format!(
                "the tests need `{name}`, which the sandbox lacks; if the agent is to provide it, name it in the task or give a reference solution"
            )));
        }
        if let Some(name) = unmentioned.intersection(&named_by(&MISSING_THING, &control)).next() {
            return Ok(Some(format!(
                "the tests need `{name}`, which is not there; if the agent is to provide it, name it in the task or give a reference solution"
            )));
        }
        if own.cases().is_empty() {
            let is_stopped_by_task =
                control.report.is_none() && (has_crashed(&control) || lacks_too.iter().any(is_asked));
            let works =
                !control.cases().is_empty() || (is_stopped_by_task && self.reports_in_empty_room(tests).await?);
            let flaw = "it reported no test in the file that AUDIT_JUNIT names, even without the agent's changes";
            return Ok((!works).then(|| format!("{flaw}; {}", own.result.trouble())));
        }
        if has_failed_a_test || own.result.end != ToolEnd::Ok {
            return Ok(None);
        }
        // No test has failed, so the 0 would be for one that was skipped or is unknown to the runner.
        let outcomes = Outcomes::of(own.cases());
        let untouched = Outcomes::of(control.cases());
        let is_skipped_anyway = |name: &String| untouched.is_skipped(name);
        let is_unknown = |name: &String| !outcomes.has(name) && !untouched.has(name);
        let unmet: Vec<_> = test_report::unmet(own.cases(), tests.expected).collect();
        Ok(match unmet.first().filter(|_| unmet.iter().all(|name| is_skipped_anyway(name) || is_unknown(name))) {
            Some(name) if is_unknown(name) => {
                Some(format!("the runner reports no test `{name}`; list each test by its whole name"))
            }
            Some(name) => {
                Some(format!("`{name}` is skipped even without the agent's changes; list the tests that must pass"))
            }
            None => None,
        })
    }

    /// Whether the agent has written this module, or the task names its file or asks to install it. A bare name is not
    /// enough, since a task about pandas names that too. `input` is the scorer's.
    fn is_agents_to_provide(&self, module: &str, input: &Value) -> bool {
        let name = regex::escape(module);
        let has = |pattern: String, text: &str| Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(text));
        has(format!(r"(\b|\\n){name}(\.py\b|/)"), &self.told(input))
            || has(format!(r"(?is)install.*\b{name}\b|\b{name}\b.*install"), &json::plain(&input["input"]))
    }

    /// All that the agent was given and the names of the files that it changed, as JSON.
    fn told(&self, input: &Value) -> String {
        let cell = self.episode.cell;
        let files = cell.task.workspace.as_ref().and_then(|workspace| self.toolbox.files.get(&workspace.files));
        let files = files.map(|files| &**files);
        json::to_value(&(cell.asked(), &*cell.task, &*cell.setup, files, &input["changed_files"])).to_string()
    }

    /// Runs the tests on the reference solution, or else on the untouched workspace.
    async fn run_control(&self, tests: &Tests<'_>) -> Result<TestRun, String> {
        let room = self.copy_base(self.control_name()).await?.ok_or("there is no workspace")?;
        let run = async {
            self.solve_in(&room).await?;
            self.run_with_hidden_files(tests, &room).await
        };
        let run = run.await;
        room.discard().await;
        run
    }

    /// Whether the runner writes a report where there is no code at all. If so, it is the task's code that stops it.
    async fn reports_in_empty_room(&self, tests: &Tests<'_>) -> Result<bool, String> {
        let room: Room =
            self.toolbox.launcher.scratch.furnish(&self.control_name(), None).map_err(|error| error.to_string())?;
        let run = self.run_runner(tests, &room).await;
        room.discard().await;
        Ok(run.report.is_some())
    }

    fn control_name(&self) -> String {
        format!("control-{}", self.episode.key())
    }
}

/// Whether the runner hung, passed a bound or died of a signal, which a shell reports as a code above 128.
fn has_crashed(run: &TestRun) -> bool {
    run.result.end != ToolEnd::Broken && run.result.code.is_none_or(|code| code > 128)
}

fn missing_modules(run: &TestRun) -> IndexSet<String> {
    named_by(&MISSING_MODULE, run)
}

/// What a pattern's groups find in the runner's output. Each is named once, however many tests miss it.
fn named_by(pattern: &Regex, run: &TestRun) -> IndexSet<String> {
    let said = format!("{}\n{}", run.result.stdout.text(), run.result.stderr.text());
    let name = |found: regex::Captures| Some(found.iter().skip(1).flatten().next()?.as_str().to_owned());
    pattern.captures_iter(&said).filter_map(name).collect()
}
