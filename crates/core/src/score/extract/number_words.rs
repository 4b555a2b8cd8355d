//! Whole numbers that are written as English words: "twelve", "twenty-five", "three hundred and six".
//!
//! Prose is full of these ("no one", "the two boys"), so they count only where they are likely to be the answer.

use std::ops::Range;

use super::{
    question::Question,
    token::{self, Kind, Token},
};

#[rustfmt::skip]
const BELOW_TWENTY: [&str; 20] = [
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
];
const TENS: [&str; 8] = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];
const SCALES: [(&str, u64); 3] = [("billion", 1_000_000_000), ("million", 1_000_000), ("thousand", 1000)];

/// After one of these, the words so far are only a part of a number: "two thirds", "one and a half".
#[rustfmt::skip]
const UNFINISHED: &[&[&str]] = &[
    &["half"], &["halves"], &["third"], &["thirds"], &["quarter"], &["fourth"], &["fourths"], &["fifth"], &["fifths"],
    &["point"], &["dozen"], &["and", "a"], &["and", "one"], &["-"],
];

/// A number in words, with its digits.
pub struct Spelled {
    range: Range<usize>,
    digits: String,
}

/// The numbers in words that count. Those are:
///
/// - one that is marked as the answer, or is the whole reply;
/// - after the reply's last digit but for those of its last sentence, one that counts what the question asks for;
/// - in a reply without digits, all but "one".
pub fn find(tokens: &[Token], question: &Question) -> Vec<Spelled> {
    let last_digit = tokens.iter().rposition(|token| token.kind == Kind::Numeral);
    let last_sentence = last_digit.map_or(0, |at| token::sentence_start(tokens, at));
    let mut found = Vec::new();
    let mut at = 0;
    while at < tokens.len() {
        let Some((value, after)) = whole_number(&tokens[at..]) else {
            at += 1;
            continue;
        };
        let end = tokens.len() - after.len();
        let is_asked_for = at >= last_sentence && question.asks_for(after) && !is_definite(&tokens[..at]);
        let is_only_kind = last_digit.is_none() && value != 1;
        let counts = is_announced(&tokens[..at], after, value) || is_asked_for || is_only_kind;
        if counts && token::after_phrase(after, UNFINISHED).is_none() {
            found.push(Spelled { range: at..end, digits: value.to_string() });
        }
        at = end;
    }
    found
}

/// The tokens, with a numeral in the place of each of those numbers.
pub fn in_digits<'a>(tokens: &[Token<'a>], found: &'a [Spelled]) -> Vec<Token<'a>> {
    let mut rewritten = Vec::with_capacity(tokens.len());
    let mut done = 0;
    for Spelled { range, digits } in found {
        rewritten.extend(&tokens[done..range.start]);
        rewritten.push(Token { kind: Kind::Numeral, text: digits, ..tokens[range.start] });
        done = range.end;
    }
    rewritten.extend(&tokens[done..]);
    // "3 and a half" becomes the mixed number `3 1/2`.
    for at in 1..rewritten.len() {
        let is_half = token::after_phrase(&rewritten[at..], &[&["and", "a", "half"]]).is_some();
        if is_half && rewritten[at - 1].kind == Kind::Numeral {
            let half = [(Kind::Numeral, "1", false), (Kind::Symbol, "/", true), (Kind::Numeral, "2", true)];
            for (token, (kind, text, is_attached)) in rewritten[at..].iter_mut().zip(half) {
                *token = Token { kind, text, is_attached, ..*token };
            }
        }
    }
    rewritten
}

/// "The two boys" and "each one" only refer to something.
fn is_definite(before: &[Token]) -> bool {
    token::ends_with(before, &["the", "these", "those", "all", "each", "every", "first", "last", "other", "no"])
}

/// Whether a number comes directly after a mark, or at the start of the reply with nothing after it.
fn is_announced(before: &[Token], after: &[Token], value: u64) -> bool {
    const REACH: usize = 8;
    let is_padding = |token: &&Token| token.is_any(&["\n", ":", "\"", "is"]);
    let ends_clause = after.first().is_none_or(|next| next.kind != Kind::Word);
    match before.iter().rev().take(REACH).find(|token| !is_padding(token)) {
        None => token::skip(after, &["\n", ".", "!", "\""]).is_empty(),
        // "The answer is one of these" gives no number.
        Some(lead) => (lead.kind == Kind::BoxStart || lead.is_any(&["answer", "#"])) && (value != 1 || ends_clause),
    }
}

/// The number that the tokens begin with, and what follows it.
fn whole_number<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<(u64, &'t [Token<'a>])> {
    let (mut group, mut rest) = below_thousand(tokens)?;
    let mut total = 0;
    for (name, scale) in SCALES {
        let Some(after) = token::after_phrase(rest, &[&[name]]) else { continue };
        total += group * scale;
        (group, rest) = below_thousand(after_joint(after, &[",", "and"])).unwrap_or((0, after));
    }
    Some((total + group, rest))
}

fn below_thousand<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<(u64, &'t [Token<'a>])> {
    let (first, rest) = below_hundred(tokens)?;
    let Some(after) = token::after_phrase(rest, &[&["hundred"]]) else { return Some((first, rest)) };
    let (last, rest) = below_hundred(after_joint(after, &["and"])).unwrap_or((0, after));
    Some((first * 100 + last, rest))
}

fn below_hundred<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<(u64, &'t [Token<'a>])> {
    let place = |token: &Token, words: &[&str]| words.iter().position(|word| token.is(word)).map(|at| at as u64);
    let (first, rest) = tokens.split_first().filter(|(first, _)| first.kind == Kind::Word)?;
    let Some(tens) = place(first, &TENS).map(|at| 20 + 10 * at) else {
        return Some((place(first, &BELOW_TWENTY)?, rest));
    };
    let with_ones = after_joint(rest, &["-"])
        .split_first()
        .and_then(|(ones, rest)| Some((tens + 1 + place(ones, &BELOW_TWENTY[1..10])?, rest)));
    Some(with_ones.unwrap_or((tens, rest)))
}

fn after_joint<'t, 'a>(tokens: &'t [Token<'a>], joints: &[&str]) -> &'t [Token<'a>] {
    &tokens[usize::from(token::starts_with(tokens, joints))..]
}
