//! Finds where each mathematical expression in a text begins and ends.
//!
//! The `2` of `3\sqrt{2}` is not an answer, so tokens are first joined into whole expressions. Whether an
//! expression is a number is for `value` to say.

use std::ops::Range;

use super::{
    spelled,
    token::{self, Kind, Token},
};

/// Single letters that are read as a unit when attached to a numeral: `5m` is five, and `5n` is symbolic.
const UNITS: &str = "gmshlLJKNVWACFΩμ";

/// Words that multiply the number before them, each with its power of ten.
const SCALES: [(&str, i32); 11] = [
    ("hundred", 2),
    ("thousand", 3),
    ("million", 6),
    ("billion", 9),
    ("trillion", 12),
    ("百", 2),
    ("千", 3),
    ("万", 4),
    ("萬", 4),
    ("亿", 8),
    ("億", 8),
];

/// The power of ten that the first token stands for, if it is a word such as "million" or the `k` of `5k`.
pub fn scale(tokens: &[Token]) -> Option<i32> {
    // After 千 or 百, these make a unit, such as the kilometre.
    let begins_unit = tokens.get(1).is_some_and(|next| next.is_any(&["米", "克", "瓦", "卡", "焦", "分"]));
    let first = tokens.first().filter(|first| !(begins_unit && first.is_any(&["千", "百"])))?;
    if first.text == "k" && first.is_attached {
        return Some(3);
    }
    SCALES.iter().find(|(word, _)| first.is(word)).map(|&(_, exponent)| exponent)
}

/// The place of every expression that holds a numeral or a LaTeX command, in order.
pub fn expressions(tokens: &[Token]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut start = 0;
    let mut operation_end = 0;
    for end in 1..=tokens.len() {
        if let Some(length) = spelled::operation(&tokens[end - 1..]) {
            operation_end = end - 1 + length;
        }
        if end == tokens.len() || (end >= operation_end && !is_joined(tokens, end)) {
            if tokens[start..end].iter().any(|token| matches!(token.kind, Kind::Numeral | Kind::Command)) {
                found.push(without_outer_brackets(tokens, start..end));
            }
            start = end;
        }
    }
    found
}

/// Whether the token at `at` continues the expression of the token before it.
fn is_joined(tokens: &[Token], at: usize) -> bool {
    let left = &tokens[at - 1];
    let right = &tokens[at];
    if is_operator(tokens, at) || is_operator(tokens, at - 1) || is_sign(tokens, at - 1) {
        return true;
    }
    if left.kind == Kind::Command || is_opening(left) {
        return starts_operand(right) || is_sign(tokens, at) || (left.kind == Kind::Command && is_closing(right));
    }
    if scale(&tokens[at - 1..]).is_some() {
        return right.kind == Kind::Numeral && right.is_attached;
    }
    if !ends_operand(left) {
        return left.is_any(&["sqrt", "log", "ln", "sin", "cos", "tan", "exp"]) && starts_operand(right);
    }
    let after_numeral = left.kind == Kind::Numeral;
    match right.kind {
        Kind::Command => true,
        // `1 1/4` is a mixed number.
        Kind::Numeral if after_numeral => token::starts_with(&tokens[at + 1..], &["/"]),
        Kind::Numeral => right.is_attached,
        Kind::Word if scale(&tokens[at..]).is_some() => after_numeral,
        Kind::Word if right.is_any(&["pi", "sqrt"]) => true,
        Kind::Word if right.is_attached => (is_letter(right) && !is_unit(right)) || is_product_of_variables(right),
        Kind::Word => after_numeral && is_letter(right) && right.text.starts_with(['x', 'y', 'z', 'n']),
        _ => is_closing(right) || (is_opening(right) && (right.is_attached || right.is("{"))),
    }
}

/// Whether the token at `at` stands between two operands, like the `/` of `3/4` and unlike that of `$3/day`.
fn is_operator(tokens: &[Token], at: usize) -> bool {
    let operator = &tokens[at];
    let Some(left) = tokens[..at].last() else { return false };
    let Some(right) = tokens.get(at + 1) else {
        // The reply was cut off in the middle of a calculation.
        return ends_operand(left) && operator.is_any(&["+", "-", "×", "÷", "/", "^"]);
    };
    let has_right = starts_operand(right) || right.is_any(&["-", "+"]);
    let is_tight = operator.is_attached && right.is_attached;
    match operator.text {
        // After a unit: `9 eggs × 2`.
        "+" | "×" | "÷" if left.kind == Kind::Word && operator.is_attached == right.is_attached => has_right,
        "+" | "×" | "÷" | "^" | "±" | "<" | ">" | "≤" | "≥" | "≠" => ends_operand(left) && has_right,
        "/" => ends_operand(left) && has_right && !is_unit(right),
        "x" => matches!(left.kind, Kind::Numeral | Kind::Word) && right.kind == Kind::Numeral,
        // A recurring decimal: `0.\overline{3}`.
        "." => left.kind == Kind::Numeral && right.is("\\overline") && is_tight,
        ":" => left.kind == Kind::Numeral && right.kind == Kind::Numeral && is_tight,
        "-" => {
            let looks_like_sign = !operator.is_attached && right.is_attached && left.kind != Kind::Numeral;
            ends_operand(left) && starts_operand(right) && !looks_like_sign
        }
        _ => false,
    }
}

/// Whether the token at `at` is the sign of what follows it, and not a hyphen, a dash or a bullet.
fn is_sign(tokens: &[Token], at: usize) -> bool {
    let sign = &tokens[at];
    let is_sign_or_dash = sign.is_any(&["-", "±", "minus", "negative"]);
    let Some(right) = tokens.get(at + 1).filter(|right| is_sign_or_dash && starts_operand(right)) else {
        return false;
    };
    let left = tokens[..at].last();
    if sign.is("negative") || (sign.is("minus") && left.is_none()) {
        return true;
    }
    if right.is_attached {
        let is_hyphen = |left: &Token| left.is("-") || left.text.ends_with(|c: char| c.is_ascii_alphabetic());
        return !(sign.is_attached && left.is_some_and(is_hyphen));
    }
    // A minus before a space is a sign only where a dash would make no sense.
    let opens_box = sign.is_attached && left.is_none_or(|left| left.kind == Kind::BoxStart);
    opens_box || sign.is("±") || left.is_some_and(|left| is_opening(left) || left.is_any(&["=", "≈", "is"]))
}

fn starts_operand(token: &Token) -> bool {
    matches!(token.kind, Kind::Numeral | Kind::Command) || is_opening(token) || is_variable(token)
}

fn ends_operand(token: &Token) -> bool {
    matches!(token.kind, Kind::Numeral | Kind::Command) || is_closing(token) || is_variable(token)
}

fn is_opening(token: &Token) -> bool {
    token.is_any(&["(", "{", "["])
}

fn is_closing(token: &Token) -> bool {
    token.is_any(&[")", "}", "]"])
}

/// Whether the token is one Latin or Greek letter, with or without a subscript or an exponent.
pub fn is_letter(token: &Token) -> bool {
    let mut chars = token.text.chars();
    let is_latin_or_greek = chars.next().is_some_and(|c| c.is_ascii_alphabetic() || ('Α'..='ω').contains(&c));
    is_latin_or_greek && matches!(chars.next(), None | Some('^' | '_'))
}

fn is_variable(token: &Token) -> bool {
    let is_english_word = matches!(token.text, "a" | "A" | "I") && !token.is_attached;
    (is_letter(token) && !is_english_word) || token.is_any(&["pi", "sqrt"])
}

/// Whether a word is made only of the usual letters of algebra, like the `xy` of `2xy` and unlike the `kg` of `2kg`.
fn is_product_of_variables(token: &Token) -> bool {
    token.text.chars().take_while(|c| c.is_alphabetic()).all(|c| "abcnpqxyz".contains(c))
}

pub fn is_unit(token: &Token) -> bool {
    is_letter(token) && token.text.starts_with(|c| UNITS.contains(c))
}

/// Drops brackets that belong to the surrounding text, as in `(18)` or `(about 18)`.
fn without_outer_brackets(tokens: &[Token], mut range: Range<usize>) -> Range<usize> {
    let inside = &tokens[range.clone()];
    let leading = inside.iter().take_while(|token| is_opening(token)).count();
    let trailing = inside.iter().rev().take_while(|token| is_closing(token)).count();
    // The brackets that the middle part needs for itself stay.
    let mut depth = 0_isize;
    let mut lowest = 0_isize;
    for token in &inside[leading..inside.len() - trailing] {
        depth += isize::from(is_opening(token)) - isize::from(is_closing(token));
        lowest = lowest.min(depth);
    }
    range.start += leading.saturating_sub(lowest.unsigned_abs());
    range.end -= trailing.saturating_sub(depth.abs_diff(lowest));
    range
}
