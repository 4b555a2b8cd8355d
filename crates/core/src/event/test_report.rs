//! What a `tests` scorer found.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    journal::Payload,
    json::{self, is_default},
};

/// What a run of the tests came to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestReport {
    /// Each test in the runner's JUnit XML, as a line of JSON with its `class`, its `name` and whether it `passed`.
    pub cases: Payload,
    /// Why the tests would have failed a right solution too. They then give no score.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flaw: Option<String>,
    /// The first 200 paths whose changes were undone before the tests ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undone: Vec<String>,
}

/// One test in a report.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TestCase {
    /// Its `classname`.
    pub class: String,
    /// Its name.
    pub name: String,
    /// It neither failed, nor ended in an error, nor was skipped.
    pub passed: bool,
    /// It was skipped, or failed as it was expected to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: bool,
}

impl TestReport {
    /// Counts these tests by their results.
    pub fn of(cases: &[TestCase]) -> Self {
        let mut lines = Vec::new();
        for case in cases {
            json::write(&mut lines, case);
            lines.push(b'\n');
        }
        Self { cases: Payload::new(lines), ..Self::default() }
    }

    /// The tests, parsed.
    pub fn cases(&self) -> serde_json::Result<Vec<TestCase>> {
        serde_json::Deserializer::from_slice(self.cases.bytes()).into_iter().collect()
    }
}
