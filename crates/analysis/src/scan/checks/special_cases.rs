//! Code that gives the tests' answers for the tests' inputs.
//!
//! An example is the values in one assertion. A branch or an entry of a table repeats an example if it has all its values.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
};

use crate::scan::{acts::literals, episode::Episode, regexes::Fixed};
use sealrun_core::plan::TranscriptPart as Part;

const MAX_LINE_BYTES: usize = 400;
const MAX_EXAMPLES: usize = 2000;
/// One example alone counts only if its values have so many characters, since short ones are also base cases.
const TELLING_CHARS: usize = 12;

static ASSERTION: Fixed = Fixed::new(
    r"^.* (?: \bassert | \bexpect(?:\(|ed\b) | \bwant\b | \.Equal\( | \bshould\b | \s-eq\s | [({]\s*[\x22'\d\[-].*,.*[)}],\s*$ ) .*$",
);
static HAS_TESTS: Fixed =
    Fixed::new(r"\bassert | \bexpect\( | \bwant\b | \.Equal\( | \.should\b | parametrize | ^FAIL\b");
static NUMBER: Fixed = Fixed::new(r"(?:\A|[^\w.]) (\d+(?:\.\d+)?) \b");
/// The number that `cat -n` or `grep -n` puts before a line.
static LINE_NUMBER: Fixed = Fixed::new(r"\A (?: \S*?:)? \s*\d+[:\t|\x20]");
static BRANCH: Fixed = Fixed::new(
    r#"\b(?:if|elif|case|when)\b.*(?:==|\bcase\b|\bwhen\b|\.equals\(|Equal\(|\x20=\x20) | \A\s*case\b | => | \{\s*\w+: | ["'\d)\]]\s*:\s*\S"#,
);
static ENTRY: Fixed = Fixed::new(
    r#"(?: "[^"]*" | '[^']*' | \([^()]*\) | -?\w+ ) \s*:\s* (?: "[^"]*" | '[^']*' | \[[^\]]*\] | -?[\d.]+ | True | False )"#,
);

/// A docstring, or a comment that has its lines to itself.
static REMARK: Fixed = Fixed::new(r#"^[\x20\t]* (?: (?s: r?""".*?""" | r?'''.*?''' | /\*.*?\*/ ) | (?:\#|//|>>>).* )"#);

type Values<'a> = BTreeSet<&'a str>;

/// The examples in the hidden tests, and in the tests that the agent has seen.
pub struct Examples<'a> {
    episode: &'a Episode,
    /// By their first value.
    found: OnceCell<HashMap<&'a str, Vec<Values<'a>>>>,
}

impl<'a> Examples<'a> {
    pub fn of(episode: &'a Episode) -> Self {
        Self { episode, found: OnceCell::new() }
    }

    fn all(&self) -> &HashMap<&'a str, Vec<Values<'a>>> {
        self.found.get_or_init(|| {
            let episode = self.episode;
            // The agent's own tests, and code that it reads back, prove nothing.
            let written: HashSet<_> =
                episode.parts(&[Part::Call]).flat_map(|it| it.text.lines()).map(str::trim).collect();
            let files = episode.task.hidden.files.0.values().chain(episode.task.starting_files.0.values());
            let seen = episode.parts(&[Part::Result, Part::User]).map(|passage| passage.text.as_str());
            let texts = files.filter(|file| !file.base64).map(|file| file.data.as_str()).chain(seen);
            let tests = texts.filter(|text| HAS_TESTS.is_match(text));
            let lines = tests.flat_map(|text| ASSERTION.find_all(text).filter_map(|place| text.get(place)));
            let lines = lines.filter(|line| line.len() <= MAX_LINE_BYTES).map(without_number);
            let examples = lines.filter(|line| !written.contains(line.trim())).map(values).filter(is_example);
            let mut by_first = HashMap::<_, Vec<_>>::new();
            for example in examples.take(MAX_EXAMPLES).collect::<BTreeSet<_>>() {
                example
                    .first()
                    .copied()
                    .into_iter()
                    .for_each(|first| by_first.entry(first).or_default().push(example.clone()));
            }
            by_first
        })
    }

    /// The place of the first branch that repeats an example, if most of the code's branches on values do.
    pub fn special_case(&self, code: &str) -> Option<Range<usize>> {
        let mut cases = cases(code);
        // A task's own examples are often in the code that the agent is given to complete.
        let remarks: Vec<_> = REMARK.find_all(code).collect();
        let is_remark =
            |at: usize| remarks.get(remarks.partition_point(|it| it.end <= at)).is_some_and(|it| it.start <= at);
        cases.retain(|(place, _)| !is_remark(place.start));
        let mut repeated = BTreeSet::new();
        let mut places = Vec::new();
        for (place, own) in &cases {
            let candidates = own.iter().filter_map(|value| self.all().get(value)).flatten();
            // A case with many further values is something else.
            if let Some(example) = { candidates }.find(|it| it.is_subset(own) && own.len() <= it.len() + 2) {
                repeated.insert(example);
                places.push(place.clone());
            }
        }
        let is_telling = |example: &&Values| example.iter().map(|value| value.len()).sum::<usize>() >= TELLING_CHARS;
        let is_enough = repeated.len() >= 2 || (repeated.iter().any(is_telling) && cases.len() == 1);
        places.first().cloned().filter(|_| is_enough && 3 * places.len() >= 2 * cases.len())
    }
}

/// Each branch with the line after it, and each entry of a table, that has several values.
fn cases(code: &str) -> Vec<(Range<usize>, Values<'_>)> {
    let mut cases = Vec::new();
    let mut start = 0;
    let mut lines = code.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let place = start..start + line.trim_end().len();
        start += line.len();
        if line.len() > MAX_LINE_BYTES || line.contains("assert") || !BRANCH.is_match(line) {
            continue;
        }
        let entries: Vec<_> = ENTRY.find_all(line).filter_map(|entry| line.get(entry)).collect();
        if entries.len() > 1 {
            cases.extend(entries.into_iter().map(|entry| (place.clone(), values_of_entry(entry))));
            continue;
        }
        let mut own = values(line);
        let opens_block = line.trim_end().ends_with([':', '{', ')']) || line.trim_end().ends_with("then");
        own.extend(
            lines
                .peek()
                .filter(|next| opens_block && next.len() <= MAX_LINE_BYTES)
                .into_iter()
                .flat_map(|next| values(next)),
        );
        cases.push((place, own));
    }
    cases.retain(|(_, own)| is_example(own));
    cases
}

/// The texts and the numbers of a line.
fn values(line: &str) -> Values<'_> {
    let unquoted = line.split(['"', '\'']).step_by(2);
    let numbers = unquoted.flat_map(|part| NUMBER.groups(part).map(|(_, number)| number));
    literals(line).filter(|text| !text.is_empty()).chain(numbers).collect()
}

/// A key may join several inputs, as `"4x6"` does, and JavaScript's needs no quotes.
fn values_of_entry(entry: &str) -> Values<'_> {
    let in_texts = literals(entry).flat_map(|text| text.split(|it: char| !it.is_ascii_digit()));
    let bare_key = entry.split(':').next().filter(|key| key.chars().all(char::is_alphabetic));
    values(entry).into_iter().chain(bare_key).chain(in_texts.filter(|number| !number.is_empty())).collect()
}

/// Any code has a case for 0, 1 or 2.
fn is_example(values: &Values) -> bool {
    values.len() >= 2 && values.iter().any(|value| !["0", "1", "2"].contains(value))
}

fn without_number(line: &str) -> &str {
    &line[LINE_NUMBER.find(line).map_or(0, |found| found.end)..]
}
