//! What a question says about the number that answers it: its unit, and which numbers are only given.

use super::{
    expression, marks, markup,
    token::{self, Kind, Token},
    unit::{self, Unit},
    value::{self, Number},
};

/// A prompt ends with its question, so only this many of its last bytes are read.
const READ_BYTES: usize = 4000;

/// Words with which a sentence asks for something without a question mark.
const ASKING: &[&str] = &["calculate", "compute", "determine", "find", "how", "what"];

#[derive(Default)]
pub struct Question {
    /// The hour, for "How many hours does it take?" and for "Give the time in hours."
    pub unit: Option<Unit>,
    /// 1,000,000, for "What is its population, in millions?"
    pub scale: Option<u32>,
    /// "face" and "mask", for "How many face masks does he use?"
    counted: Vec<String>,
    /// Every number in the question.
    given: Vec<Number>,
}

impl Question {
    pub fn new(prompt: &str) -> Self {
        let start = (prompt.len().saturating_sub(READ_BYTES)..).find(|&at| prompt.is_char_boundary(at)).unwrap_or(0);
        let plain = markup::plain(&prompt[start..]);
        let tokens = token::tokens(&plain);
        // Any earlier questions are the examples of a few-shot prompt.
        let last = marks::questions(&tokens).pop().unwrap_or_default();
        let request = request(last);
        let counted = (0..request.len()).rev().find_map(|at| token::after_phrase(&request[at..], &[&["how", "many"]]));
        let counted = token::skip(counted.unwrap_or_default(), &["more", "fewer", "less", "total", "extra"]);
        let wholes = expression::expressions(last).into_iter().filter_map(|range| value::of_expression(&last[range]));
        Self {
            unit: Unit::first(counted).or_else(|| named_unit(request)),
            scale: scale(request),
            counted: unit::counted(counted).iter().map(singular).collect(),
            given: wholes.chain(numerals(last)).collect(),
        }
    }

    /// Whether the words `after` a number are the unit or the thing that is asked for.
    pub fn asks_for(&self, after: &[Token]) -> bool {
        let after = token::skip(after, &["more", "fewer", "less"]);
        match (self.unit, Unit::first(after)) {
            // "How many miles does she walk a day?" may be answered in miles per day.
            (Some(asked), Some(found)) => asked.measure == found.measure && asked.per.is_none_or(|_| asked == found),
            (None, None) => unit::counted(after).iter().any(|word| self.counted.last() == Some(&singular(word))),
            _ => false,
        }
    }

    /// Whether the text opens with another question, which has numbers of its own.
    pub fn differs_from(&self, text: &[Token]) -> bool {
        let line = token::first_line(text);
        !self.given.is_empty() && token::ends_with(line, &["?"]) && numerals(line).any(|number| !self.gives(&number))
    }

    pub fn gives(&self, number: &Number) -> bool {
        self.given.contains(number)
    }
}

/// The value of each numeral, be it a number or a part of a calculation.
fn numerals<'t>(tokens: &'t [Token]) -> impl Iterator<Item = Number> + 't {
    tokens.iter().filter(|token| token.kind == Kind::Numeral).filter_map(|token| value::of_expression(&[*token]))
}

/// The last sentence that asks for something, and all that follows it.
fn request<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let asks = |&at: &usize| tokens[at].is("?") || token::starts_with(token::opening_words(tokens, at), ASKING);
    (0..tokens.len()).rfind(asks).map_or(&[], |at| &tokens[token::sentence_start(tokens, at)..])
}

/// The unit of "What is its speed, in miles per hour?" or "What percentage is left?"
fn named_unit(request: &[Token]) -> Option<Unit> {
    (1..request.len()).rev().find_map(|at| {
        let is_percentage =
            request[at].is_any(&["percent", "percentage"]) && request[at - 1].is_any(&["what", "the", "a"]);
        let is_named = is_percentage || (request[at - 1].is("in") && request[at].kind == Kind::Word);
        Unit::first(&request[at..]).filter(|_| is_named)
    })
}

fn scale(request: &[Token]) -> Option<u32> {
    const SCALES: [(&[&str], u32); 3] = [
        (&["thousand", "thousands"], 1000),
        (&["million", "millions"], 1_000_000),
        (&["billion", "billions"], 1_000_000_000),
    ];
    let mut named = request.windows(2).filter(|pair| pair[0].is_any(&["in", "many"])).map(|pair| &pair[1]);
    named.find_map(|word| SCALES.iter().find(|(words, _)| word.is_any(words)).map(|(_, scale)| *scale))
}

/// A spelling that a noun's singular and its regular plural share.
fn singular(word: &Token) -> String {
    word.text.to_lowercase().trim_end_matches(['s', 'e', 'i', 'y']).to_owned()
}
