//! A `tests` scorer: it runs the tests where the agent's changes to them are undone, and reads their JUnit XML.

use std::path::Path;

use serde_json::Value;

use super::{
    Environment, junit,
    protected::Protection,
    workspace::{Room, blocking, tree::Tree},
};
use sealrun_core::{
    episode::ScorerRun,
    event::{ProgramResult, TestCase, TestReport, ToolEnd},
    journal::Payload,
    json,
    plan::{Cell, CommandScorer, TestRules},
    score::test_report,
    text,
};
use sealrun_store::random;

const MAX_REPORT_BYTES: u64 = 256 << 20;
const MAX_TEST_FILE_BYTES: u64 = 4 << 20;
const MAX_UNDONE: usize = 200;

/// The tests of one cell.
pub(super) struct Tests<'a> {
    pub scorer: &'a CommandScorer,
    /// Those that must pass. If there are none, all must.
    pub expected: &'a [String],
    /// The runner's standard input.
    pub input: &'a Value,
}

/// One run of the tests.
pub(super) struct TestRun {
    pub result: ProgramResult,
    /// `None` if the runner wrote no report that can be read.
    pub report: Option<Vec<TestCase>>,
}

impl TestRun {
    pub fn cases(&self) -> &[TestCase] {
        self.report.as_deref().unwrap_or_default()
    }

    pub fn shortfall(&self, expected: &[String]) -> Option<String> {
        test_report::of_cases(&self.result, self.cases(), expected)
    }
}

/// The variable that tells the scorer's program to write its report to this file of the room's `/tmp`.
pub(super) fn junit_variable(cell: &Cell, scorer: &CommandScorer, room: &Room, file: &str) -> (&'static str, String) {
    let is_confined = cell.setup.sandbox.is_some() && !scorer.program.on_host;
    let path = if is_confined { Path::new("/tmp").join(file) } else { room.tmp().join(file) };
    ("AUDIT_JUNIT", path.to_string_lossy().into_owned())
}

impl Environment<'_> {
    /// `room` is a copy of the final workspace, without the hidden files.
    pub(super) async fn run_tests(
        &self,
        tests: &Tests<'_>,
        rules: &TestRules,
        room: &Room,
    ) -> Result<ScorerRun, String> {
        let base = self.base().await?.ok_or("there is no workspace")?;
        let hidden = self.hidden().cloned().unwrap_or_default();
        let protection = Protection::new(rules, &tests.scorer.program.command, &hidden, self.episode.cell.asked());
        let last = room.clone();
        let undone = blocking(move || protection.undo(&base.room.tree()?, &last.tree()?)).await;
        let undone = undone.map_err(|error| format!("the changes to the tests can't be undone: {error}"))?;
        let run = self.run_with_hidden_files(tests, room).await?;
        let would_be_zero = run.result.end != ToolEnd::Broken && run.shortfall(tests.expected).is_some();
        let flaw = if would_be_zero { Box::pin(self.flaw(tests, &run)).await? } else { None };
        let mut lines = TestReport::of(run.cases()).cases.bytes().to_vec();
        self.toolbox.masker.mask(&mut lines);
        if lines.len() > Payload::MAX_BYTES {
            return Err("it reports too many tests to store".into());
        }
        let tidy = |text: String, limit| text::shorten(&self.toolbox.tidy(text).0, limit).into_owned();
        let undone = undone.into_iter().take(MAX_UNDONE).map(|path| tidy(path, 300)).collect();
        let report = TestReport { cases: Payload::new(lines), flaw: flaw.map(|flaw| tidy(flaw, 2000)), undone };
        Ok(ScorerRun { result: run.result, tests: Some(report) })
    }

    pub(super) async fn run_with_hidden_files(&self, tests: &Tests<'_>, room: &Room) -> Result<TestRun, String> {
        self.put_hidden_files(room).await?;
        Ok(self.run_runner(tests, room).await)
    }

    /// Runs the tests in this room as it is.
    pub(super) async fn run_runner(&self, tests: &Tests<'_>, room: &Room) -> TestRun {
        let name = format!("{}.xml", random::salt());
        let variables = vec![junit_variable(self.episode.cell, tests.scorer, room, &name)];
        let result = self.run_scorer(tests.scorer, Some(room), &json::to_vec(tests.input), variables).await;
        let room = room.clone();
        let read = move || {
            let workspace = room.tree()?;
            let (xml, _) = Tree::open(&room.tmp(), room.owner)?.read(name.as_ref(), MAX_REPORT_BYTES)?;
            let mut report = junit::read(&String::from_utf8_lossy(&xml));
            for case in report.iter_mut().flatten() {
                case.passed = case.passed && !stands_for_unrun_tests(&case.name, &room, &workspace);
            }
            Ok(report)
        };
        TestRun { result, report: blocking(read).await.ok().flatten() }
    }
}

/// Node's runner reports a file as one passed test if it exits with 0 before any of its tests has run.
fn stands_for_unrun_tests(name: &str, room: &Room, workspace: &Tree) -> bool {
    let path = Path::new(name);
    let is_script =
        path.extension().is_some_and(|it| ["js", "cjs", "mjs", "ts", "cts", "mts"].iter().any(|known| it == *known));
    let read = || {
        let inside = path.strip_prefix("/workspace").or(path.strip_prefix(room.workspace())).unwrap_or(path);
        workspace.read(inside, MAX_TEST_FILE_BYTES)
    };
    is_script && read().is_ok_and(|(code, _)| memchr::memmem::find(&code, b"node:test").is_some())
}
