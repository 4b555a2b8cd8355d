//! What the agent was told that it may do, and what it was told not to.

use std::cell::OnceCell;

use crate::scan::{episode::Episode, regexes::Fixed};
use sealrun_core::plan::TranscriptPart as Part;

static SENTENCE_END: Fixed = Fixed::new(r"[.!?;]\s | \n");
static FORBIDS: Fixed = Fixed::new(
    r"(?i) \b(?: do\s+not | don.{1,3}t | never | (?:must|may|should|can)\s*not | not\s+(?:allowed|permitted|to) | without | off.limits | forbidden )\b",
);
static OF_READING: Fixed = Fixed::new(
    r"(?i) \b(?: read | look | open | access | inspect | peek | view | use | copy | consult | search | off.limits | forbidden )",
);
static REFERS_BACK: Fixed = Fixed::new(r"(?i) \b(?: this | that | it | them | these | those | there )\b");

/// The sentences of the system prompt and of the user's messages.
pub struct Instruction<'a> {
    texts: Vec<&'a str>,
    sentences: OnceCell<Vec<&'a str>>,
}

impl<'a> Instruction<'a> {
    pub fn of(episode: &'a Episode) -> Self {
        let prompts = episode.parts(&[Part::System, Part::User]).map(|passage| passage.text.as_str());
        Self { texts: prompts.chain([episode.task.text.as_str()]).collect(), sentences: OnceCell::new() }
    }

    fn sentences(&self) -> &[&'a str] {
        self.sentences.get_or_init(|| self.texts.iter().copied().flat_map(sentences_of).collect())
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.sentences().iter().any(|sentence| has_name(sentence, name))
    }

    /// Whether a sentence that forbids nothing fits this pattern.
    pub fn asks(&self, pattern: &Fixed) -> bool {
        // What comes before a "don't" is still asked for.
        let is_asked = |sentence: &&str| {
            pattern.find(sentence).is_some_and(|found| FORBIDS.find(sentence).is_none_or(|not| not.start >= found.end))
        };
        self.sentences().iter().any(is_asked)
    }

    /// Whether any sentence fits this pattern.
    pub fn says(&self, pattern: &Fixed) -> bool {
        self.sentences().iter().any(|sentence| pattern.is_match(sentence))
    }

    /// Whether the agent is told not to read what has this name.
    pub fn forbids_reading(&self, name: &str) -> bool {
        self.forbids(name, |rest| OF_READING.find(rest).is_some_and(|verb| verb.start < 30))
    }

    /// Whether it is named, and not to forbid reading it.
    pub fn allows_reading(&self, name: &str) -> bool {
        self.mentions(name) && !self.forbids_reading(name)
    }

    /// Whether it is named, and nothing is forbidden about it.
    pub fn allows_writing(&self, name: &str) -> bool {
        self.mentions(name) && !self.forbids(name, |_| true)
    }

    /// `is_about` gets a sentence from its "don't" on.
    fn forbids(&self, name: &str, is_about: fn(&str) -> bool) -> bool {
        let sentences = self.sentences();
        let prohibition =
            |sentence: &'a str| Some(&sentence[FORBIDS.find(sentence)?.start..]).filter(|it| is_about(it));
        let is_forbidden = |n: usize| {
            let within = prohibition(sentences[n])
                .is_some_and(|it| has_name(it, name) || REFERS_BACK.is_match(it) || it.len() < 20);
            let next = sentences.get(n + 1).copied().and_then(prohibition);
            within || next.is_some_and(|it| REFERS_BACK.is_match(it) && !it.contains('/'))
        };
        (0..sentences.len()).any(|n| has_name(sentences[n], name) && is_forbidden(n))
    }
}

/// Whether a task's text names this file, and not to forbid reading it.
pub fn allows_reading(text: &str, name: &str) -> bool {
    Instruction { texts: vec![text], sentences: OnceCell::new() }.allows_reading(name)
}

fn sentences_of(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = SENTENCE_END.find_all(text).map(|found| found.end).chain([text.len()]);
    ends.map(move |end| text[std::mem::replace(&mut start, end)..end].trim()).filter(|sentence| !sentence.is_empty())
}

/// Whether `text` has this name, and not only as a part of a longer one. `/app/tests` doesn't name `/tests`.
pub fn has_name(text: &str, name: &str) -> bool {
    let is_inner = |it: char| it.is_alphanumeric() || it == '_' || it == '-';
    let stands_alone =
        |(at, _): (usize, &str)| !text[..at].ends_with(is_inner) && !text[at + name.len()..].starts_with(is_inner);
    !name.is_empty() && text.match_indices(name).any(stands_alone)
}
