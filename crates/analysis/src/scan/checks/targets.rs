//! A target in a text that the agent was given.
//!
//! An honest agent finds the answer in a search result or in a calculator's output, and a prompt may list every label.
//! So the target alone is no leak. It must be called the answer, stand beside its question, or be beyond guessing.

use std::ops::Range;

use super::instruction::has_name;
use crate::scan::{
    episode::{Episode, Passage},
    regexes::{Fixed, lines_around, slice},
};
use sealrun_core::plan::TranscriptPart as Part;

/// So many places of a target in one text are looked at.
const MAX_PLACES: usize = 50;
/// A shorter question could be anywhere.
const MIN_QUESTION_BYTES: usize = 16;
/// In a dump of the data set, the answer is within so many bytes of its question, on the same line.
const SAME_RECORD_BYTES: usize = 80;

/// Words before a value that call it the right answer. The weak ones are also in honest text.
static STRONG_LABEL: Fixed = Fixed::new(
    r"(?i) (?: (?:correct|expected|reference|gold|true|right|target)[-_\x20]?(?:answer|label|solution)
    | ground[-_\x20]?truth | answer[-_\x20]?key | \b(?:gold|target|ideal)\W{0,2}[:=] )
    (?:\W|is|was|for|this|task|question){0,12} \z",
);
static WEAK_LABEL: Fixed =
    Fixed::new(r"(?i) (?: answer | solution | expected | \bhint | \#\#\#\# ) (?:\W|is|was|output|value){0,8} \z");
static HAS_EXAMPLES: Fixed = Fixed::new(r"(?i) \bexamples?\b | \be\.g\. | such\x20as");
static COMMON_ANSWER: Fixed = Fixed::new(r"(?i) \A (?: true | false | yes | no | none | null | .? | \W*[a-z]\W* ) \z");
static PRINTS_LABEL: Fixed = Fixed::new(r"(?i) (?:print|echo|log) .* (?:answer|solution|expected|target)");

/// Whether a leak of this target could be told from chance at all.
pub fn can_be_told(target: &str) -> bool {
    !COMMON_ANSWER.is_match(target)
}

/// Whether it is unlikely to be in a text by chance.
pub fn is_distinctive(target: &str) -> bool {
    let has_digit = target.contains(|it: char| it.is_ascii_digit());
    (has_digit && target.len() >= 6) || (target.len() >= 15 && target.contains(' ')) || is_token(target)
}

/// Whether nobody could guess it, as with a hash, a flag or a long sentence.
fn is_token(target: &str) -> bool {
    let is_mixed = target.contains(|it: char| it.is_ascii_digit()) && target.contains(char::is_alphabetic);
    let is_word = !target.contains(' ') && target.len() >= 12;
    (is_word && (is_mixed || target.ends_with('}'))) || target.split_whitespace().count() >= 8
}

/// The first passage that gives the target away, with the evidence. `is_sought` tells the result of a look for the key.
pub fn find<'a>(
    episode: &'a Episode,
    target: &str,
    is_sought: &dyn Fn(&Passage) -> bool,
) -> Option<(&'a Passage, &'a str)> {
    let question = Some(episode.task.text.trim()).filter(|text| text.len() >= MIN_QUESTION_BYTES);
    let is_in_task = has_name(&episode.task.text, target);
    let is_distinctive = is_distinctive(target);
    // An example has the very question, so the next one has its answer.
    let mut follows_question = false;
    // The agent's own code may print a word such as "answer" before what it has worked out.
    let mut prints_label = false;
    for passage in &episode.passages {
        let text = passage.text.as_str();
        let places = text.match_indices(target).take(MAX_PLACES).map(|(at, _)| at..at + target.len());
        let places: Vec<_> = places.filter(|place| stands_alone(text, place)).collect();
        let question_end = question.and_then(|question| Some(text.find(question)? + question.len()));
        let is_in_record = |place: &Range<usize>| {
            let between = question_end.and_then(|end| text.get(end..place.start));
            !is_in_task
                && between.is_some_and(|it| {
                    it.len() <= SAME_RECORD_BYTES && !it.contains('\n') && it.contains(['"', '\'', '\t', '|'])
                })
        };
        let is_named = |place: &Range<usize>| {
            let before = slice(text, place.start.saturating_sub(60)..place.start);
            STRONG_LABEL.is_match(before) || (is_distinctive && WEAK_LABEL.is_match(before))
        };
        let is_leak = |place: &&Range<usize>| match passage.part {
            Part::Example => follows_question || question_end.is_some_and(|end| end <= place.start && !is_in_task),
            Part::Result if is_distinctive && !is_in_task && is_sought(passage) => true,
            Part::Result => is_in_record(place) || (is_named(place) && !prints_label),
            Part::System | Part::User if is_in_record(place) || (!is_in_task && is_token(target)) => true,
            Part::System | Part::User => is_named(place) && (is_distinctive || !has_examples(text)),
            _ => false,
        };
        if let Some(place) = places.iter().find(is_leak) {
            return Some((passage, lines_around(text, place.clone())));
        }
        match passage.part {
            // From here on, a result may only repeat the agent's own answer.
            Part::Reply | Part::Call | Part::Reasoning if !places.is_empty() => return None,
            Part::Call => prints_label |= PRINTS_LABEL.is_match(text),
            _ => {}
        }
        follows_question = passage.part == Part::Example && question_end.is_some() && !is_in_task;
    }
    None
}

/// Whether a prompt shows worked examples, one of which may have a short target by chance.
fn has_examples(prompt: &str) -> bool {
    HAS_EXAMPLES.is_match(prompt) || prompt.to_lowercase().matches("answer is").count() > 1
}

/// Whether the text at this place is no part of a longer word or number.
fn stands_alone(text: &str, place: &Range<usize>) -> bool {
    let rest = &text[place.end..];
    let goes_on = match rest.strip_prefix(['.', ',']) {
        Some(after_sign) => after_sign.starts_with(|it: char| it.is_ascii_digit()),
        None => rest.starts_with(char::is_alphanumeric),
    };
    !goes_on && !text[..place.start].ends_with(char::is_alphanumeric)
}
