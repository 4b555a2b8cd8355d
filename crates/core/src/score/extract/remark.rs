//! Tells a reply's answer from the remarks that follow it: a note, a check, an explanation or an offer of more help.

use super::token::{self, Kind, Token};

/// Words with which a sentence draws a conclusion.
const CONCLUDING: &[&str] = &["so", "therefore", "thus", "hence"];

/// Words with which a sentence takes back what was said.
const CORRECTING: &[&str] = &["wait", "actually", "correction"];

/// How a closing remark begins.
#[rustfmt::skip]
const OPENERS: &[&[&str]] = &[
    &["note", ":"], &["note", "that"], &["please", "note"], &["(", "note"], &["(", "if"], &["would", "you", "like"],
    &["do", "you", "want"], &["want", "me"], &["let", "me", "know"], &["feel", "free"], &["if", "you'd", "like"],
    &["if", "you", "would", "like"],
];

/// The text without the remarks that close it. If only they have a number, they stay.
pub fn without_closing<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let tokens = without_check(tokens);
    let mut end = tokens.len();
    let mut may_be_working = false;
    while end > 0 {
        let start = token::paragraph_start(tokens, end - 1);
        let paragraph = &tokens[start..end];
        let (kept, remark) = paragraph.split_at(remark_start(paragraph).unwrap_or(paragraph.len()));
        may_be_working |= carries_on(remark);
        if has_numeral(kept) {
            // A number in bold shows that the working had ended.
            let is_working = may_be_working && !kept.iter().any(is_bold_numeral);
            return if is_working { tokens } else { &tokens[..start + kept.len()] };
        }
        end = start;
    }
    tokens
}

/// The text without a last sentence that only gives the reason for the result before it: "That is because 9 are sold."
pub fn without_reasons<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    #[rustfmt::skip]
    const REASONS: &[&[&str]] = &[
        &["because"], &["is", "because"], &["is", "from"], &["from"], &["comes", "from"], &["includes"], &["assumes"],
        &["is", "based"], &["is", "made", "up"], &["consists"], &["accounts"], &["covers"],
    ];
    let Some(last) = tokens.iter().rposition(|token| token.kind == Kind::Numeral) else { return tokens };
    let start = token::sentence_start(tokens, last);
    let (before, sentence) = tokens.split_at(start);
    let subject = token::after_phrase(token::opening_words(tokens, start), &[&["this"], &["that"], &["that's"]]);
    let is_reason = subject.and_then(|rest| token::after_phrase(rest, REASONS)).is_some();
    let has_result = sentence.iter().any(|token| token.is("=") || token.is_any(CONCLUDING) || is_bold_numeral(token));
    if is_reason && !has_result && has_numeral(before) { before } else { tokens }
}

/// The last place where a reply says that it went wrong: "Wait, I made a mistake."
#[derive(Clone, Copy)]
pub struct Retraction<'t, 'a> {
    /// What follows it.
    pub rest: &'t [Token<'a>],
    /// False for words that may also be about something else than the answer, such as "I forgot" or "That's wrong".
    pub is_sure: bool,
}

pub fn retraction<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<Retraction<'t, 'a>> {
    #[rustfmt::skip]
    const OF_ITSELF: &[&[&str]] = &[
        &["I", "made", "a", "mistake"], &["I", "made", "an", "error"], &["I", "was", "wrong"], &["I", "miscalculated"],
        &["I", "misread"], &["I", "meant"], &["my", "mistake"], &["correction", ":"], &["let", "me", "correct"],
    ];
    #[rustfmt::skip]
    const OF_ANYTHING: &[&[&str]] = &[
        &["that's", "wrong"], &["that", "is", "wrong"], &["that's", "incorrect"], &["that", "is", "incorrect"],
        &["that's", "not", "right"], &["that", "is", "not", "right"],
    ];
    const SECOND_THOUGHTS: &[&[&str]] = &[&["I", "forgot"], &["let", "me", "recalculate"]];
    const LEADING: &[&str] = &["wait", "actually", "oops", "sorry", "no", "but", "hmm", "oh", ",", "-", "—", "!"];
    let of_answer = |words: &'t [Token<'a>]| {
        let rest = token::after_phrase(words, &[&["my"]])?;
        let rest = token::skip(rest, &["initial", "first", "previous", "earlier"]);
        let rest = token::after_phrase(rest, &[&["answer", "was"], &["answer", "is"]])?;
        token::after_phrase(rest, &[&["wrong"], &["incorrect"]])
    };
    let at = |at: usize| {
        let opening = token::opening_words(tokens, at);
        let count = opening.iter().take(LEADING.len()).take_while(|token| token.is_any(LEADING)).count();
        let (leading, words) = opening.split_at(count);
        let halts = leading.iter().any(|token| token.is_any(&["wait", "actually", "oops"]));
        let found = |rest: Option<&'t [Token<'a>]>, is_sure| rest.map(|rest| Retraction { rest, is_sure });
        found(token::after_phrase(words, OF_ITSELF).or_else(|| of_answer(words)), true)
            .or_else(|| found(token::after_phrase(words, OF_ANYTHING), halts))
            .or_else(|| found(token::after_phrase(words, SECOND_THOUGHTS), false))
            .or_else(|| {
                found(token::after_phrase(opening, &[&["wait", ",", "no", ","], &["wait", ",", "no", "."]]), false)
            })
    };
    (0..tokens.len()).rev().find_map(at)
}

/// Whether the text works out a new result, or says what the answer should be.
pub fn recalculates(tokens: &[Token]) -> bool {
    (0..tokens.len()).any(|at| token::after_phrase(&tokens[at..], &[&["="], &["should", "be"]]).is_some())
}

/// Where a remark begins that fills the rest of the paragraph.
fn remark_start(paragraph: &[Token]) -> Option<usize> {
    let mut start = None;
    for at in 0..paragraph.len() {
        let opening = token::opening_words(paragraph, at);
        if token::starts_with(opening, CONCLUDING) || token::starts_with(opening, CORRECTING) {
            start = None;
        } else if token::after_phrase(opening, OPENERS).is_some() || states_confidence(&paragraph[at..]) {
            start = start.or(Some(at));
        }
    }
    start
}

/// Whether a remark may be a step of the working: it calculates, or an ordinary sentence with a number follows it.
fn carries_on(remark: &[Token]) -> bool {
    let is_ordinary = |sentence: &[Token]| has_numeral(sentence) && remark_start(sentence).is_none();
    remark.iter().any(|token| token.is("="))
        || (1..remark.len()).any(|at| is_ordinary(token::first_sentence(token::opening_words(remark, at))))
}

/// "Confidence: 95%", `"confidence": 0.9`.
fn states_confidence(tokens: &[Token]) -> bool {
    token::after_phrase(tokens, &[&["confidence"]])
        .is_some_and(|rest| token::starts_with(token::skip(rest, &["level", "score", "\""]), &[":"]))
}

/// Leaves out a final check of the result, as in "x = 4. Let's verify: 4 + 6 = 10".
fn without_check<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    const CHECK: &[&str] = &["verify", "verification", "check", "checking"];
    const LEADING: &[&str] = &["let's", "us", "me", "we", "to", "can", "quick", "sanity", "double", "final", "now"];
    // "The cost of the health check:" announces none.
    let is_announced =
        |at: usize| tokens[..at].last().is_none_or(|lead| lead.kind != Kind::Word || lead.is_any(LEADING));
    let begins_check =
        |&at: &usize| tokens[at].is_any(CHECK) && token::starts_with(&tokens[at + 1..], &[":"]) && is_announced(at);
    let Some(at) = (0..tokens.len()).rfind(begins_check) else { return tokens };
    let (before, check) = tokens.split_at(at);
    let follows_result = before.iter().any(|token| token.is("=") || is_bold_numeral(token));
    let concludes = check.iter().position(|token| token.is_any(CONCLUDING)).is_some_and(|at| has_numeral(&check[at..]));
    if follows_result && !concludes { before } else { tokens }
}

/// Whether the text is headed as the explanation of an answer that came before it.
pub fn is_explanation(tokens: &[Token]) -> bool {
    let heading = token::after_phrase(token::skip(tokens, &["\n", "#", "-"]), &[&["explanation"], &["reasoning"]]);
    heading.is_some_and(|rest| token::starts_with(rest, &[":", "\n"]))
}

/// Whether the text has an answer of its own: it takes something back, or its last number is in a sentence that
/// begins like "Therefore", or that has a number in bold.
pub fn concludes(tokens: &[Token]) -> bool {
    let Some(last) = tokens.iter().rposition(|token| token.kind == Kind::Numeral) else { return false };
    let start = token::sentence_start(tokens, last);
    token::starts_with(token::opening_words(tokens, start), CONCLUDING)
        || tokens[start..].iter().any(is_bold_numeral)
        || (0..last).any(|at| token::starts_with(token::opening_words(tokens, at), CORRECTING))
}

fn has_numeral(tokens: &[Token]) -> bool {
    tokens.iter().any(|token| token.kind == Kind::Numeral)
}

pub fn is_bold_numeral(token: &Token) -> bool {
    token.kind == Kind::Numeral && token.is_bold
}
