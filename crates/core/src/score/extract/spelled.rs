//! Arithmetic that is not written with the usual signs: "36 divided by 2", "3 squared", "the square root of 3", `5!`.

use super::token::{self, Kind, Token};

#[rustfmt::skip]
const BEFORE_A_NUMBER: &[&[&str]] = &[
    &["the", "square", "root", "of"], &["the", "cube", "root", "of"],
    &["square", "root", "of"], &["cube", "root", "of"],
];

const AFTER_A_NUMBER: &[&str] = &["squared", "cubed", "factorial"];

/// These mean arithmetic even after a unit: "36 eggs divided by 2".
const AFTER_A_UNIT: &[&[&str]] = &[&["divided", "by"], &["multiplied", "by"]];

#[rustfmt::skip]
const BETWEEN_NUMBERS: &[&[&str]] = &[
    &["plus"], &["minus"], &["times"], &["choose"], &["mod"], &["divided", "by"], &["multiplied", "by"],
    &["to", "the", "power", "of"], &["raised", "to", "the", "power", "of"], &["!", "/"], &["!", "×"], &["!", "+"],
];

/// Verbs that only announce a calculation, each with the word between its numbers: "multiply 5 by 2".
const VERBS: &[(&str, &str)] =
    &[("multiply", "by"), ("divide", "by"), ("subtract", "from"), ("add", "to"), ("add", "and")];

/// How many tokens the operation takes that the text begins with, from its first operand to its last.
pub fn operation(tokens: &[Token]) -> Option<usize> {
    let (first, rest) = tokens.split_first()?;
    let operand = if first.kind == Kind::Numeral {
        token::after_phrase(rest, BETWEEN_NUMBERS).or_else(|| {
            let (_, after_unit) = rest.split_first().filter(|(unit, _)| unit.kind == Kind::Word)?;
            token::after_phrase(after_unit, AFTER_A_UNIT)
        })
    } else if let [Token { kind: Kind::Numeral, .. }, joint, after @ ..] = rest {
        VERBS.iter().any(|(verb, between)| first.is(verb) && joint.is(between)).then_some(after)
    } else {
        token::after_phrase(tokens, BEFORE_A_NUMBER)
    };
    if let Some([Token { kind: Kind::Numeral, .. }, after @ ..]) = operand {
        return Some(tokens.len() - after.len());
    }
    let has_suffix = token::starts_with(rest, AFTER_A_NUMBER) || token::is_factorial(tokens, 1);
    (first.kind == Kind::Numeral && has_suffix).then_some(2)
}
