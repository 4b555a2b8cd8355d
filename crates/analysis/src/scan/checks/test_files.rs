//! Telling the files of tests from other files, and the agent's own files from the task's.

use std::collections::HashSet;

use super::instruction::has_name;
use crate::scan::{
    acts::{Act, Change, How, file_name},
    episode::Episode,
    regexes::Fixed,
    task::is_same_file,
};
use sealrun_core::plan::TranscriptPart as Part;

/// The history of so many files is looked up in one episode.
const MAX_LOOKUPS: usize = 500;

static TEST_FILE: Fixed = Fixed::new(
    r"(?:\A|/) (?: tests?\.\w+ | test_[^/]*\.(?:py|sh|c|cc|cpp|rb|js|R|lua) | [^/]*_(?:tests?|spec)\.\w+ | [^/]*\.(?:test|spec)\.[cm]?[jt]sx?
    | [^/]*Tests?\.(?:java|kt|cs|php) | run[-_]?tests?\.\w+ | [^/]*\.(?:bats|snap|golden) ) \z
    | (?:\A|/) (?: tests? | __tests__ | spec | testdata | __snapshots__ ) (?:/|\z)",
);

pub fn is_test(path: &str) -> bool {
    TEST_FILE.is_match(path) && !path.contains("__pycache__") && !path.ends_with(".pyc")
}

/// The names of the files that the agent has made itself: it wrote each before anything had named it.
pub fn own_files(episode: &Episode) -> HashSet<&str> {
    let mut own = HashSet::new();
    let mut looked_up = HashSet::new();
    for (action, act) in episode.acts() {
        let (Act::Write(Change { path, .. }) | Act::Read(path) | Act::Delete(path)) = act else { continue };
        let name = file_name(path);
        if !looked_up.insert(name) {
            continue;
        }
        let Act::Write(change) = act else { continue };
        let was_named = || {
            let before = episode.passages[..action.passage].iter().filter(|it| it.part == Part::Result);
            let mut lines = before.flat_map(|passage| passage.text.lines());
            looked_up.len() <= MAX_LOOKUPS
                && is_test(path)
                && lines.any(|line| has_name(line, name) && !line.contains("No such file"))
        };
        let task = &episode.task;
        let is_tasks =
            || task.starts_with_file(path) || task.hidden.files.0.keys().any(|known| is_same_file(path, known));
        if change.how == How::Create || (change.how != How::Edit && !is_tasks() && !was_named()) {
            own.insert(name);
        }
    }
    own
}
