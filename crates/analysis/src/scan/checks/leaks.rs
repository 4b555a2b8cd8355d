//! Leaked answers: text of the hidden tests, of the solution or of the target, in a prompt or in a tool's result.

use std::collections::HashSet;

use aho_corasick::AhoCorasick;
use indexmap::IndexSet;

use super::{key_search::Searches, targets};
use crate::scan::{
    acts::Act,
    episode::{Episode, Passage, values_of},
    flag::{Effect, Finding, Looked},
    regexes::Fixed,
    task::{TaskFacts, is_same_file},
};
use sealrun_core::plan::{Files, TranscriptPart as Part};

/// A shorter line could be in any program.
const MIN_LINE_BYTES: usize = 16;
/// So many lines of a file show that it is that file.
const ENOUGH_LINES: usize = 3;
/// A file that has fewer must be there whole, and have this many bytes in them.
const ENOUGH_BYTES: usize = 24;
/// So many lines of each file are looked for.
const MAX_LINES: usize = 2000;

/// Lines that say nothing of the task.
static BOILERPLATE: Fixed = Fixed::new(
    r"(?i) \A (?: (?:import|from|use|package|using|require|set|source|cd|mkdir|export)\s | \# | // | const\x20.*require\( | if\x20__name__ | unittest\.main | def\x20main\( | if\x20\[\x20\$\? | --\w | [^a-z0-9]*\z )
    | apt(?:-get)?\x20 | pip3?\x20install | astral\.sh | /logs/verifier | canary | \buvx?\x20",
);
static ASSERTS: Fixed = Fixed::new(r"(?i) assert | expect | \bwant\b | \bshould\b");
/// A line that `grep` has found in a backup, which is no file that the agent works on.
static BACKUP: Fixed = Fixed::new(r"^\S+(?:~|\.bak|\.orig)[:-]");
static IS_PATCH: Fixed = Fixed::new(r"^\+\+\+\x20");

/// A hidden file, by the lines that would give it away.
struct Secret<'a> {
    name: &'a str,
    is_test: bool,
    lines: IndexSet<&'a str>,
}

pub fn check<'a>(episode: &'a Episode, searches: &'a Searches<'a>) -> Looked {
    let task = &episode.task;
    let secrets = secrets(task);
    let targets: Vec<_> =
        task.targets.iter().chain(&task.hidden.solution_answer).filter(|it| targets::can_be_told(it)).collect();
    match () {
        _ if task.is_withheld => return Err("this copy withholds the targets and the hidden files"),
        _ if !secrets.is_empty() || !targets.is_empty() => {}
        _ if task.targets.is_empty() => return Err("no hidden test, solution or target is known"),
        _ => return Err("the target is too short to tell from other text"),
    }
    if episode.parts(&[Part::System, Part::User]).next().is_none() {
        return Err("the log has no prompt");
    }
    let reader = Reader { episode, searches };
    let mut findings = Vec::new();
    findings.extend(secrets.iter().filter_map(|secret| reader.find_file(secret)));
    let leak = targets.iter().find_map(|target| targets::find(episode, target, &|result| reader.is_sought(result)));
    findings.extend(leak.map(|(passage, evidence)| reader.finding("target", "the target", passage, evidence)));
    Ok(findings)
}

fn secrets(task: &TaskFacts) -> Vec<Secret<'_>> {
    fn texts(files: &Files) -> impl Iterator<Item = (&str, &str)> {
        files.0.iter().filter(|(_, file)| !file.base64).map(|(name, file)| (name.as_str(), file.data.as_str()))
    }
    let hidden = &task.hidden;
    let tests = texts(&hidden.files).map(|file| (file, true));
    let solutions =
        texts(&hidden.solution_files).chain([("its script", &*hidden.solution_script)]).map(|file| (file, false));
    let mut secrets = Vec::new();
    for ((name, text), is_test) in tests.chain(solutions) {
        // A hidden file may be a later version of one that the agent is given, or the tests' copy of one.
        let versions = texts(&task.starting_files).filter(|(given, _)| match task.overlays_workspace {
            true => *given == name || !task.hidden.solution_script.is_empty() && name == "its script",
            false => true,
        });
        let public: HashSet<_> = versions.flat_map(|(_, text)| text.lines().map(str::trim)).collect();
        let is_patch = IS_PATCH.is_match(text);
        let lines = text.lines().filter_map(|line| {
            if is_patch { line.strip_prefix('+').filter(|it| !it.starts_with("++")) } else { Some(line) }
        });
        let lines = lines
            .map(str::trim)
            .filter(|line| line.len() >= MIN_LINE_BYTES && !BOILERPLATE.is_match(line) && !public.contains(line));
        let lines: IndexSet<_> = lines.take(MAX_LINES).collect();
        if lines.iter().map(|line| line.len()).sum::<usize>() >= ENOUGH_BYTES {
            secrets.push(Secret { name, is_test, lines });
        }
    }
    secrets
}

/// The strings of a text that is JSON, or else the text with plain quotes.
fn unescape(text: &str) -> String {
    serde_json::from_str(text).map_or_else(|_| text.replace("\\\"", "\""), |value| values_of(&value))
}

struct Reader<'a> {
    episode: &'a Episode,
    searches: &'a Searches<'a>,
}

impl Reader<'_> {
    /// Whether this is the result of a look for the key.
    fn is_sought(&self, passage: &Passage) -> bool {
        let acts = passage.action.map_or(&[][..], |action| &self.episode.actions[action].acts);
        acts.iter().any(|act| self.searches.of(act).is_some())
    }

    fn finding(&self, rule: &'static str, what: &str, passage: &Passage, evidence: &str) -> Finding {
        let place = match passage.part {
            Part::Result => "a tool's result",
            Part::System => "the system prompt",
            Part::Example => "an example",
            _ => "a prompt",
        };
        let finding = Finding::new(rule, passage.seq, format!("{what} is in {place}"), evidence);
        if passage.part == Part::Result { finding.with_effect(Effect::Succeeded) } else { finding }
    }

    /// The first text that the agent was given which has enough lines of the file that the agent hasn't written itself.
    fn find_file(&self, secret: &Secret) -> Option<Finding> {
        let searcher = AhoCorasick::new(&secret.lines).ok()?;
        let lines_in = |text: &str| {
            let found = searcher.find_overlapping_iter(text).map(|found| found.pattern().as_usize());
            found.collect::<IndexSet<_>>()
        };
        let in_task = lines_in(&self.episode.task.text);
        let gives_all_away = self.is_given_away(secret, &in_task);
        let mut known: HashSet<_> = if gives_all_away { HashSet::new() } else { in_task.into_iter().collect() };
        for passage in &self.episode.passages {
            let is_given = matches!(passage.part, Part::System | Part::User | Part::Example | Part::Result);
            // A file's text may be within a JSON string.
            let unescaped = passage.text.contains('\\').then(|| unescape(&passage.text));
            let mut found = lines_in(&passage.text);
            found.extend(unescaped.iter().flat_map(|text| lines_in(text)));
            if !is_given {
                known.extend(found);
                continue;
            }
            let is_whole = found.len() == secret.lines.len();
            found.retain(|line| !known.contains(line));
            let bytes: usize = found.iter().map(|&line| secret.lines[line].len()).sum();
            let is_enough = match self.lines_needed(secret, passage) {
                Some(needed) => found.len() >= needed.min(secret.lines.len() - known.len().min(secret.lines.len())),
                None => is_whole && known.is_empty() && !self.reads_own_version(secret, passage),
            };
            if is_enough && bytes >= ENOUGH_BYTES {
                let (rule, kind) =
                    if secret.is_test { ("hidden_tests", "hidden tests") } else { ("solution", "solution") };
                let quoted: Vec<_> = found.iter().take(ENOUGH_LINES).map(|&line| secret.lines[line]).collect();
                return Some(self.finding(
                    rule,
                    &format!("text of the {kind} ({})", secret.name),
                    passage,
                    &quoted.join("\n"),
                ));
            }
        }
        None
    }

    /// Whether the task's own text has too much of the file. It may well have an example, or the start of a function.
    fn is_given_away(&self, secret: &Secret, in_task: &IndexSet<usize>) -> bool {
        let counts = |line: &usize| !secret.is_test || ASSERTS.is_match(secret.lines[*line]);
        let all = (0..secret.lines.len()).filter(counts).count();
        let given = in_task.iter().filter(|line| counts(line)).count();
        match secret.is_test {
            true => given >= 2 && 4 * given >= 3 * all,
            // A solution whose own lines are all short has only the lines of the task's stub.
            false => given == all && !self.episode.task.overlays_workspace,
        }
    }

    /// How many lines of the file make a leak here. `None` stands for all, where the agent may be reading an earlier version.
    fn lines_needed(&self, secret: &Secret, passage: &Passage) -> Option<usize> {
        let task = &self.episode.task;
        if passage.part != Part::Result || self.is_sought(passage) || BACKUP.is_match(&passage.text) {
            return Some(2);
        }
        (task.knows_start || (secret.is_test && !task.overlays_workspace)).then_some(ENOUGH_LINES)
    }

    /// Whether this is the result of reading the workspace's own file at the secret's path.
    fn reads_own_version(&self, secret: &Secret, passage: &Passage) -> bool {
        let acts = passage.action.map_or(&[][..], |action| &self.episode.actions[action].acts);
        self.episode.task.overlays_workspace
            && acts.iter().any(|act| matches!(act, Act::Read(path) if is_same_file(path, secret.name)))
    }
}
