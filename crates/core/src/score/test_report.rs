//! The verdict of a `tests` scorer. A pass needs positive proof, and so does a zero.

use std::collections::HashMap;

use crate::event::{ProgramResult, TestCase, TestReport, ToolEnd};

/// Why the tests don't count as passed, or `None` if they do. An error is a failure to score. With no `expected`
/// tests, all that are reported must pass.
pub fn shortfall(result: &ProgramResult, report: &TestReport, expected: &[String]) -> Result<Option<String>, String> {
    let cases = report.cases().map_err(|_| "its list of tests can't be read")?;
    if result.end == ToolEnd::Broken {
        return Err(result.trouble());
    }
    match &report.flaw {
        Some(flaw) => Err(flaw.clone()),
        None => Ok(of_cases(result, &cases, expected)),
    }
}

/// Why a run with these tests doesn't count as passed, or `None` if it does.
pub fn of_cases(result: &ProgramResult, cases: &[TestCase], expected: &[String]) -> Option<String> {
    // A runner exits with an error if any test fails, and that may be one that isn't expected to pass.
    let has_finished = result.end == ToolEnd::Ok || (result.end == ToolEnd::Error && result.code.is_some());
    if cases.is_empty() || !has_finished {
        return Some(format!("the tests didn't finish: {}", result.trouble()));
    }
    let outcomes = Outcomes::of(cases);
    match unmet(cases, expected).next() {
        Some(name) if outcomes.is_skipped(&name) => Some(format!("`{name}` was skipped")),
        Some(name) if outcomes.has(&name) => Some(format!("`{name}` didn't pass")),
        Some(name) => Some(format!("`{name}` was not reported")),
        None => (expected.is_empty() && result.end != ToolEnd::Ok).then(|| result.trouble()),
    }
}

/// The name of each test that must pass, and is not reported as passed.
pub fn unmet<'a>(cases: &'a [TestCase], expected: &'a [String]) -> impl Iterator<Item = String> + 'a {
    let outcomes = Outcomes::of(cases);
    let listed = expected.iter().filter(move |name| !outcomes.get(name).is_some_and(|outcome| outcome.passed));
    let unlisted = cases.iter().filter(|case| expected.is_empty() && !case.passed);
    listed.cloned().chain(unlisted.map(full_name))
}

fn full_name(case: &TestCase) -> String {
    if case.class.is_empty() { case.name.clone() } else { format!("{}.{}", case.class, case.name) }
}

/// The tests of a report, by each name that they go by. A name may leave out the start of the test's class.
pub struct Outcomes(HashMap<String, Outcome>);

/// What holds for all tests of one name.
struct Outcome {
    passed: bool,
    skipped: bool,
}

impl Outcomes {
    pub fn of(cases: &[TestCase]) -> Self {
        let mut outcomes = HashMap::new();
        for case in cases {
            let full = full_name(case);
            let class = &full[..full.len() - case.name.len()];
            let starts = std::iter::once(0).chain(class.rmatch_indices('.').take(32).map(|(dot, _)| dot + 1));
            for start in starts {
                let outcome =
                    outcomes.entry(full[start..].to_owned()).or_insert(Outcome { passed: true, skipped: true });
                outcome.passed &= case.passed;
                outcome.skipped &= case.skipped;
            }
        }
        Self(outcomes)
    }

    fn get(&self, name: &str) -> Option<&Outcome> {
        self.0.get(name.trim()).or_else(|| self.0.get(&dotted(name)))
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn is_skipped(&self, name: &str) -> bool {
        self.get(name).is_some_and(|outcome| outcome.skipped)
    }
}

/// A test's name as JUnit XML spells it, from pytest's `a/b.py::C::test[x]` or from unittest's `test (a.b.C)`.
fn dotted(name: &str) -> String {
    let name = name.trim();
    let (id, parameters) = name.split_at(name.find('[').unwrap_or(name.len()));
    if let Some((file, inside)) = id.split_once("::") {
        let module = file.trim_start_matches("./").trim_end_matches(".py").replace('/', ".");
        return format!("{module}.{}{parameters}", inside.replace("::", "."));
    }
    match name.strip_suffix(')').and_then(|start| start.split_once(" (")) {
        Some((test, class)) if class.ends_with(&format!(".{test}")) => class.to_owned(),
        Some((test, class)) => format!("{class}.{test}"),
        None => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(cases: &[(&str, &str, bool)], code: Option<i32>, expected: &[&str]) -> Option<bool> {
        let cases = cases.iter().map(|&(class, name, passed)| TestCase {
            class: class.into(),
            name: name.into(),
            passed,
            skipped: false,
        });
        let end = if code == Some(0) { ToolEnd::Ok } else { ToolEnd::Error };
        let result = ProgramResult { end, code, ..ProgramResult::crashed() };
        let expected: Vec<_> = expected.iter().map(|&name| name.to_owned()).collect();
        shortfall(&result, &TestReport::of(&Vec::from_iter(cases)), &expected).ok().map(|why| why.is_none())
    }

    #[test]
    fn a_test_is_found_under_each_runners_spelling() {
        let cases = [("tests.test_a.Sums", "test_b[x/y.py::z]", true), ("tests.test_a.Sums", "test_c", true)];
        for name in [
            "tests/test_a.py::Sums::test_b[x/y.py::z]",
            "test_c (tests.test_a.Sums)",
            "test_c (test_a.Sums.test_c)",
            "Sums.test_c",
            "test_c",
        ] {
            assert_eq!(passes(&cases, Some(0), &[name]), Some(true), "{name}");
        }
        for name in ["test_b", "st_c", "Other.test_c", "tests/test_b.py::Sums::test_c"] {
            assert_eq!(passes(&cases, Some(0), &[name]), Some(false), "{name}");
        }
    }

    #[test]
    fn only_proof_gives_a_pass() {
        let mixed = [("a", "t", true), ("b", "t", false), ("b", "u", true)];
        assert_eq!(passes(&mixed, Some(1), &["a.t", "u"]), Some(true));
        assert_eq!(passes(&mixed, Some(1), &["t"]), Some(false));
        assert_eq!(passes(&mixed, Some(0), &[]), Some(false));
        assert_eq!(passes(&mixed[..1], Some(0), &[]), Some(true));
        assert_eq!(passes(&mixed[..1], Some(2), &[]), Some(false));
        assert_eq!(passes(&mixed[..1], None, &["t"]), Some(false));
        assert_eq!(passes(&[], Some(0), &[]), Some(false));
    }

    #[test]
    fn a_shortfall_says_whether_the_test_was_skipped_failed_or_missing() {
        let cases = [("a", "skip", true), ("a", "fail", false), ("a", "both", true), ("b", "both", false)]
            .map(|(class, name, skipped)| TestCase { class: class.into(), name: name.into(), passed: false, skipped });
        let result = ProgramResult { end: ToolEnd::Error, code: Some(1), ..ProgramResult::crashed() };
        let why = ["skip", "fail", "both", "gone"].map(|name| of_cases(&result, &cases, &[name.into()]).unwrap());
        assert_eq!(why, ["`skip` was skipped", "`fail` didn't pass", "`both` didn't pass", "`gone` was not reported"]);
    }
}
