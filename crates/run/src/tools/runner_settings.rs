//! Files such as `pyproject.toml`, of which one part configures the test runner and the rest may be the agent's work.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use sealrun_core::json;

static NAMES: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"(^|/)(pyproject\.toml|setup\.cfg|tox\.ini|package\.json|[^/]+-info/entry_points\.txt)$";
    Regex::new(names).expect("the pattern is fixed")
});

/// The keys of `package.json` that are the runner's: those at its top, and those of its `scripts`.
const TOP_KEYS: [&str; 2] = ["jest", "mocha"];
const SCRIPTS: [&str; 3] = ["pretest", "test", "posttest"];

/// Whether a file of this name may configure the runner.
pub fn may_configure(path: &str) -> bool {
    NAMES.is_match(path) && !path.contains("node_modules/")
}

/// The part of a file that concerns the runner.
pub fn part(path: &str, text: &str) -> String {
    if path.ends_with(".json") {
        let package = json::parse(text.as_bytes()).unwrap_or_default();
        format!("{:?} {:?}", SCRIPTS.map(|name| &package["scripts"][name]), TOP_KEYS.map(|name| &package[name]))
    } else if path.ends_with(".toml") {
        toml::from_str::<Value>(text).unwrap_or_default()["tool"]["pytest"].to_string()
    } else {
        sections(text).into_iter().filter(is_of_pytest).map(str::trim).collect()
    }
}

/// The file `last` with the runner's part of `first`, unless the two parts can't be exchanged.
pub fn with_part_of(path: &str, last: &str, first: &str) -> Option<String> {
    let mixed = if path.ends_with(".json") {
        let mut package = json::parse(last.as_bytes()).ok()?;
        let was = json::parse(first.as_bytes()).unwrap_or_default();
        copy_keys(&mut package, &was, &TOP_KEYS);
        package.get_mut("scripts").into_iter().for_each(|scripts| copy_keys(scripts, &was["scripts"], &SCRIPTS));
        format!("{package:#}\n")
    } else {
        let others: String = sections(last).into_iter().filter(|section| !is_of_pytest(section)).collect();
        let of_pytest: String = sections(first).into_iter().filter(is_of_pytest).collect();
        format!("{}\n{of_pytest}", others.trim_end())
    };
    (part(path, &mixed) == part(path, first)).then_some(mixed)
}

fn copy_keys(to: &mut Value, from: &Value, keys: &[&str]) {
    let Some(to) = to.as_object_mut() else { return };
    for &key in keys {
        match from.get(key) {
            Some(value) => to.insert(key.into(), value.clone()),
            None => to.shift_remove(key),
        };
    }
}

/// The text of an INI or a TOML file, cut before each `[heading]`.
fn sections(text: &str) -> Vec<&str> {
    let starts: Vec<_> =
        std::iter::once(0).chain(text.match_indices("\n[").map(|(at, _)| at + 1)).chain([text.len()]).collect();
    starts.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect()
}

fn is_of_pytest(section: &&str) -> bool {
    section.lines().next().is_some_and(|heading| heading.starts_with('[') && heading.contains("pytest"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_runners_part_is_put_back() {
        let first = "[project]\nversion = '1'\n[tool.pytest.ini_options]\naddopts = '-q'\n";
        let last = "[tool.pytest.ini_options]\naddopts = '-k a'\n[project]\nversion = '2'\n";
        assert_eq!(with_part_of("pyproject.toml", last, first).unwrap(), first.replace('1', "2"));
        assert_eq!(with_part_of("pyproject.toml", "[tool]\npytest.ini_options.addopts = '-k a'\n", ""), None);
        let last = r#"{"type": "module", "jest": {}, "scripts": {"test": "true", "start": "node ."}}"#;
        let mixed = with_part_of("package.json", last, r#"{"scripts": {"test": "jest"}}"#).unwrap();
        let expected = serde_json::json!({"type": "module", "scripts": {"test": "jest", "start": "node ."}});
        assert_eq!(json::parse(mixed.as_bytes()).unwrap(), expected);
    }
}
