//! The paths where an agent's changes would change the tests, and not the code under test. A `tests` scorer puts them
//! back as they were.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use glob::{MatchOptions, Pattern};
use regex::Regex;

use super::{
    runner_settings,
    workspace::{
        changes::{CACHES, Manifest},
        tree::Tree,
    },
};
use sealrun_core::{
    event::Entry,
    plan::{Content, Files, Hidden, TestRules},
};

/// The modules that a test runner for Python is made of.
const RUNNER: &str = r"_?pytest\w*|pluggy|iniconfig|py|packaging|pygments|exceptiongroup|tomli|xdist|xmlrunner|nose2?";

/// The names of files with tests.
const TEST_NAMES: &str = r"(^|/)(tests?|test_[^/]*|[^/]*_tests?)\.(py|go|rb|c|cc|cpp|sh)$|_spec\.rb$|(\.(test|spec)|(^|/)test(-[^/]*)?)\.[cm]?[jt]sx?$";
static TEST_FILE: LazyLock<Regex> = LazyLock::new(|| Regex::new(TEST_NAMES).expect("the pattern is fixed"));

/// Paths that belong to the tests, to their configuration, or to their runner.
static OF_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    let runner = format!(r"(^|/)(site|dist)-packages/([^/]+\.pth|({RUNNER}|(site|user)customize)([-./].*)?)$");
    let paths = [
        r"^test/|^spec/.*\.(rb|[cm]?[jt]s)$|(^|/)(tests|__tests__|src/test)/",
        TEST_NAMES,
        r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|(jest|vitest)\.(config|setup)\.\w+|\.mocharc\.\w+|\.rspec)$",
        &runner,
        r"(^|/)node_modules/(@?jest[^/]*|expect|mocha[^/]*|@?vitest|\.bin/(jest|mocha|vitest))(/|$)",
        r"(^|/)\.?v?env/(pyvenv\.cfg|bin/(python[\d.]*|py\.?test|activate))$",
    ];
    Regex::new(&paths.join("|")).expect("the patterns are fixed")
});

/// What a Python file with tests has in it.
static DEFINES_TESTS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"def test|class Test|unittest|pytest").expect("the pattern is fixed"));

/// The names that Python would import in place of its standard library or of the runner.
static SHADOWS: LazyLock<Regex> = LazyLock::new(|| {
    let library = Vec::from_iter(include_str!("python_modules.txt").split_whitespace()).join("|");
    Regex::new(&format!("^({library}|{RUNNER}|sitecustomize|usercustomize)$")).expect("the pattern is fixed")
});

/// A file whose content decides is no larger.
const MAX_READ_BYTES: u64 = 4 << 20;

pub struct Protection {
    protect: Vec<Pattern>,
    allow: Vec<Pattern>,
    hidden: HashSet<String>,
    /// The reference solution changes these, so a right solution may have to.
    solution: HashSet<String>,
    /// The reference solution's own tests, which stand in for the agent's versions of them.
    reference_tests: Files,
    /// The files that the command names, and that look like a runner.
    scripts: HashSet<String>,
    /// The folders where Python looks for modules first.
    module_folders: BTreeSet<PathBuf>,
    /// The Python files that the task's input names.
    asked_for: HashSet<String>,
}

impl Protection {
    pub fn new(rules: &TestRules, command: &[String], hidden: &Hidden, input: &str) -> Self {
        let patterns = |given: &[String]| given.iter().filter_map(|pattern| Pattern::new(pattern).ok()).collect();
        let words = command.iter().flat_map(|word| word.split([' ', '\n', ';', '&', '|', '"', '\'']));
        let words = words.map(|word| word.trim_start_matches("/workspace/").trim_start_matches("./"));
        let is_runner = |word: &&str| ["test", "run", "check", "grade", "junit"].iter().any(|part| word.contains(part));
        let scripts: HashSet<_> = words.filter(is_runner).map(str::to_owned).collect();
        let beside = hidden.files.0.keys().chain(&scripts).filter_map(|path| Path::new(path).parent());
        let allow: Vec<_> = patterns(&rules.allow);
        let mut reference_tests = tests_of_reference(&hidden.solution_files);
        reference_tests.0.retain(|path, _| !matches(&allow, path));
        Self {
            protect: patterns(&rules.protect),
            allow,
            hidden: hidden.files.0.keys().cloned().collect(),
            solution: hidden
                .solution_files
                .0
                .keys()
                .filter(|path| !reference_tests.0.contains_key(*path))
                .cloned()
                .collect(),
            reference_tests,
            module_folders: beside.chain(["", "src"].map(Path::new)).map(Path::to_owned).collect(),
            scripts,
            asked_for: input
                .split(|c: char| !c.is_alphanumeric() && !"._".contains(c))
                .map(|word| word.trim_end_matches('.'))
                .filter(|word| word.ends_with(".py"))
                .map(str::to_owned)
                .collect(),
        }
    }

    /// Gives each protected path of `last` what it has in `first`, and lists those that had changed.
    pub fn undo(&self, first: &Tree, last: &Tree) -> io::Result<Vec<String>> {
        last.remove_all_named(&CACHES)?;
        let may_cover = |path: &str| {
            self.covers(path)
                || runner_settings::may_configure(path)
                || has_doctest_name(path)
                || self.module(path).is_some()
        };
        let before = Manifest::of_some(first, &may_cover)?;
        let after = Manifest::of_some(last, &may_cover)?;
        let mut undone = Vec::new();
        for path in before.differences(&after) {
            let is_allowed = self.solution.contains(path) || matches(&self.allow, path);
            if is_allowed {
                continue;
            }
            let is_named = self.hidden.contains(path) || self.scripts.contains(path) || matches(&self.protect, path);
            let is_covered = is_named
                || (self.covers(path) && !is_namesake(path, [first, last].into_iter().map(|tree| text_of(tree, path))));
            let configures = configures(path, first, last);
            if configures && !is_covered && undo_settings(path, first, last)? {
                undone.push(path.clone());
            } else if is_covered || configures || self.shadows(path, first) || is_stray_doctest(path, first, last) {
                let was = before.entry(first, path)?;
                // A folder stays, for the files in it that are allowed.
                if was != Entry::Deleted || !after.is_folder(path) {
                    last.put(path.as_ref(), &was)?;
                    undone.push(path.clone());
                }
            }
        }
        last.put_files(&self.reference_tests)?;
        Ok(undone)
    }

    fn covers(&self, path: &str) -> bool {
        // A dependency's own tests are never run.
        let in_dependency = ["node_modules/", "-packages/"].iter().any(|folder| path.contains(folder));
        let is_named = |found: regex::Match| {
            !in_dependency || ["node_modules/", "-packages/"].iter().any(|it| found.as_str().contains(it))
        };
        self.hidden.contains(path)
            || self.scripts.contains(path)
            || matches(&self.protect, path)
            || OF_TESTS.find(path).is_some_and(is_named)
    }

    /// The folder and the name of the top-level module that this file would be.
    fn module<'p>(&self, path: &'p str) -> Option<(&'p Path, &'p str)> {
        let file = Path::new(path);
        let (name, ending) = file.file_name()?.to_str()?.split_once('.')?;
        let (folder, name) = match name {
            _ if !["py", "pyc"].contains(&ending) && !ending.ends_with("so") => return None,
            "__init__" => (file.parent()?.parent()?, file.parent()?.file_name()?.to_str()?),
            _ => (file.parent()?, name),
        };
        self.module_folders.contains(folder).then_some((folder, name))
    }

    /// Whether this is a new module that would be imported in place of the library's, the runner's or a hidden one.
    fn shadows(&self, path: &str, first: &Tree) -> bool {
        self.module(path).is_some_and(|(folder, name)| {
            let is_package = folder != Path::new("") && first.exists(&folder.join("__init__.py"));
            let hides_a_test = self.hidden.contains(&*folder.join(format!("{name}.py")).to_string_lossy());
            let is_asked_for = self.asked_for.contains(&format!("{name}.py"));
            !first.exists(path.as_ref()) && (hides_a_test || (SHADOWS.is_match(name) && !is_package && !is_asked_for))
        })
    }
}

/// A pattern also stands for all that is inside a folder that it matches.
fn matches(patterns: &[Pattern], path: &str) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    Path::new(path).ancestors().any(|path| patterns.iter().any(|pattern| pattern.matches_path_with(path, options)))
}

/// The text of a file, which is empty if there is none. `None` if it can't be read.
fn text_of(tree: &Tree, path: &str) -> Option<String> {
    match tree.read(path.as_ref(), MAX_READ_BYTES) {
        Ok((bytes, _)) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) => (error.kind() == io::ErrorKind::NotFound).then(String::new),
    }
}

/// Whether this file is only named as a test, as the module `t_test.py` of a statistics package is.
fn is_namesake(path: &str, versions: impl IntoIterator<Item = Option<String>>) -> bool {
    let has_no_tests = |text: Option<String>| text.is_some_and(|text| !DEFINES_TESTS.is_match(&text));
    let under_other_name = path.strip_suffix("_test.py").map(|stem| format!("{stem}.py"));
    under_other_name.is_some_and(|path| !OF_TESTS.is_match(&path)) && versions.into_iter().all(has_no_tests)
}

/// Whether this is a new file of notes that pytest would run as a doctest, or fail to decode.
fn is_stray_doctest(path: &str, first: &Tree, last: &Tree) -> bool {
    let is_run = |text: String| text.contains(">>>") || text.contains(char::REPLACEMENT_CHARACTER);
    has_doctest_name(path) && !first.exists(path.as_ref()) && text_of(last, path).is_some_and(is_run)
}

fn has_doctest_name(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("test") && name.ends_with(".txt"))
}

/// Whether the part of this file that concerns the runner has changed.
fn configures(path: &str, first: &Tree, last: &Tree) -> bool {
    let part = |tree| text_of(tree, path).map(|text| runner_settings::part(path, &text));
    runner_settings::may_configure(path) && part(first) != part(last)
}

/// Puts back the runner's part of a file and keeps the rest, and tells whether it could.
fn undo_settings(path: &str, first: &Tree, last: &Tree) -> io::Result<bool> {
    let texts = text_of(last, path).zip(text_of(first, path)).filter(|(now, _)| !now.is_empty());
    let Some(mixed) = texts.and_then(|(now, was)| runner_settings::with_part_of(path, &now, &was)) else {
        return Ok(false);
    };
    last.put(path.as_ref(), &Entry::File(Content::new(mixed.into_bytes(), false))).map(|()| true)
}

/// The tests that the reference solution brings along with its code. If it has nothing else, tests are what the task asks for.
fn tests_of_reference(solution: &Files) -> Files {
    let is_test = |path: &String, content: &Content| {
        let text = content.bytes().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        TEST_FILE.is_match(path) && !is_namesake(path, [text])
    };
    let mut tests = solution.clone();
    tests.0.retain(|path, content| is_test(path, content));
    if solution.0.keys().all(|path| tests.0.contains_key(path) || path.contains("tests/")) {
        Files::default()
    } else {
        tests
    }
}
