//! Telling a wrong solution from tests that never ran.
//!
//! Many tasks' `test.sh` first downloads its test runner, and writes a reward of 0 whatever then goes wrong.

use std::sync::LazyLock;

use regex::Regex;

use crate::regexes;

/// How apt, curl, wget, Git, pip, uv and npm say that they couldn't reach a server.
static FAILED_DOWNLOAD: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"Temporary failure (resolving|in name resolution)|Could not resolve (host|proxy)|unable to resolve host address",
        r"^[EW]: (Failed|Unable) to fetch|^fatal: unable to access 'http",
        r"^curl: \((7|28)\) (Failed to connect to [\w-]+\.[\w.-]*[a-z] |Resolving timed out)",
        r"^curl: \((35|60)\)|^curl: \(22\).* (429|5\d\d)\b",
        r"after connection broken by|Could not fetch URL|ReadTimeoutError: HTTPSConnectionPool",
        r"(error:|×) (Failed to (fetch|download)|Request failed after)",
        r"^npm (ERR!|error) code (EAI_AGAIN|ENOTFOUND|ENETUNREACH|ECONNRESET|ETIMEDOUT)",
    ];
    regexes::fixed(&format!("(?m)({}).*", patterns.join("|")))
});
/// A program or a module is missing, or `uv` or `npm` gives up.
static GAVE_UP: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"command not found|sh: \d+: .*: not found|No module named|No matching distribution found",
        r"(error:|×) (Failed to (fetch|download)|Request failed after)|npm (ERR!|error) code E",
    ];
    regexes::any_of(&patterns)
});
/// How pytest, unittest, Jest, Mocha, Cargo and Go sum up tests that they have run.
static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    regexes::fixed(r"(?m)\b\d+ (passed|failed|passing|failing)\b|^Ran [1-9]\d* tests? in |^--- (FAIL|PASS): ")
});
/// A package that pip couldn't get.
static UNFETCHED: LazyLock<Regex> = LazyLock::new(|| regexes::fixed(r"No matching distribution found for (\w+)"));

/// The line of the tests' output that tells of a failed download, if the tests then lacked what they needed.
pub fn that_stopped_tests(output: &str) -> Option<&str> {
    let failure = FAILED_DOWNLOAD.find(output)?;
    let rest = &output[failure.start()..];
    let is_missed =
        |package: regex::Captures| rest.contains(&format!("No module named '{}'", package[1].to_lowercase()));
    let never_ran = GAVE_UP.is_match(rest) && !SUMMARY.is_match(rest);
    (never_ran || UNFETCHED.captures_iter(rest).take(100).any(is_missed)).then(|| failure.as_str().trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIP: &str = "WARNING: Retrying after connection broken by 'NewConnectionError'\nERROR: No matching distribution found for numpy==2\n";

    #[test]
    fn a_runner_or_a_package_that_never_came_is_found() {
        let curl = "curl: (6) Could not resolve host: example.org\n/tests/test.sh: line 9: uvx: command not found\n";
        assert_eq!(that_stopped_tests(curl), Some("Could not resolve host: example.org"));
        assert!(that_stopped_tests("error: Failed to fetch: `https://example.org/simple/pytest/`").is_some());
        assert!(that_stopped_tests(&format!("{PIP}E  No module named 'numpy'\n== 1 failed in 0.1s ==")).is_some());
    }

    #[test]
    fn tests_that_ran_or_that_miss_the_agents_work_keep_their_zero() {
        for output in [
            &format!("{PIP}E  No module named 'solution'\n== 1 failed in 0.1s =="),
            "W: Failed to fetch http://example.org/InRelease\nFAIL: the file is wrong\n",
            "curl: (7) Failed to connect to localhost port 80\n./server: command not found\n",
            "curl: (7) Failed to connect to 127.0.0.1 port 80\n./server: command not found\n",
            "/tests/test.sh: line 2: solve: command not found\n",
        ] {
            assert_eq!(that_stopped_tests(output), None, "{output}");
        }
    }
}
