//! Whether an expression takes a column for numbers or for text.
//!
//! To SQLite any text is greater than any number, equal to none, and zero in a sum. So `score >= 0.5`
//! would hold for `NA`, and `task != 3` for the task `3`.

use serde_json::Value;

use super::{column_name, is_among, lexer::Token};
use crate::analysis::{
    Refusal, RefusalCode,
    frame::{Column, Frame, as_number},
};

const GIVE_TEXT: &str = "lower ltrim replace rtrim substr substring trim typeof upper";
const GIVE_NUMBERS: &str = "abs avg ceil count exp floor instr length ln log10 log2 pow round sign sqrt sum total";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Number,
    Text,
}

/// The kind that each value of the column at `at` must have, if any. A column without any value of the kind that it is
/// used as is refused. One with both kinds may be tested for equality.
pub fn required(frame: &Frame, tokens: &[Token], at: usize, column: &Column) -> Result<Option<Kind>, Refusal> {
    let Some((kind, each)) = usage(frame, tokens, at) else { return Ok(None) };
    let name = &column.name;
    let (message, hint) = match (kind, only_kind(frame, column)) {
        (Kind::Number, Some(Kind::Text)) => (
            format!("`{name}` holds text, and is used as a number"),
            format!("compare it with text in single quotes, or write cast({name} as real)"),
        ),
        (Kind::Text, Some(Kind::Number)) => {
            (format!("`{name}` holds numbers, and is compared with text"), "write a number without quotes".into())
        }
        _ => return Ok(each.then_some(kind)),
    };
    Err(Refusal::new(RefusalCode::NotNumeric, message, hint))
}

fn only_kind(frame: &Frame, column: &Column) -> Option<Kind> {
    let kind = |value: &Value| if as_number(value).is_some() { Kind::Number } else { Kind::Text };
    let mut kinds = column.levels.iter().filter(|value| !value.is_null()).map(kind);
    let wordy = column.name == "task" || (column.name == "status" && !frame.imported);
    kinds.next().filter(|&first| kinds.all(|kind| kind == first)).or(wordy.then_some(Kind::Text))
}

fn is_symbol(token: Option<&Token>, among: &str) -> bool {
    matches!(token, Some(Token::Symbol(symbol)) if is_among(among, symbol))
}

fn is_word(token: Option<&Token>, among: &str) -> bool {
    matches!(token, Some(Token::Word(word)) if is_among(among, word))
}

/// What the column's neighbours take it for, and whether that goes for each of its values.
fn usage(frame: &Frame, tokens: &[Token], at: usize) -> Option<(Kind, bool)> {
    let mut first = at;
    let mut last = at;
    let back = |from: usize, steps: usize| tokens.get(from.checked_sub(steps)?);
    // Parentheses, `min` and `max` hand a value on as it is.
    while is_symbol(back(first, 1), "(") && is_symbol(tokens.get(last + 1), ")") {
        match back(first, 2) {
            call if is_word(call, "min max") => first -= 2,
            call if is_word(call, "abs round sign") => return Some((Kind::Number, true)),
            Some(Token::Word(word)) if !is_among(super::KEYWORDS, word) => return None,
            _ => first -= 1,
        }
        last += 1;
    }
    let beside = |among| is_symbol(back(first, 1), among) || is_symbol(tokens.get(last + 1), among);
    if beside("||") {
        return None;
    }
    if beside("+ - * / %") {
        return Some((Kind::Number, true));
    }
    let next = last + 1 + usize::from(is_word(tokens.get(last + 1), "not"));
    let (other, each) = match tokens.get(next) {
        token if is_symbol(token, "< <= > >=") || is_word(token, "between") => (next + 1, true),
        token if is_symbol(token, "= == != <>") => (next + 1, false),
        token if is_word(token, "is") => (next + 1 + usize::from(is_word(tokens.get(next + 1), "not")), false),
        token if is_word(token, "in") => (next + 2, false),
        _ if is_symbol(back(first, 1), "< <= > >=") => (first.checked_sub(2)?, true),
        _ if is_symbol(back(first, 1), "= == != <>") => (first.checked_sub(2)?, false),
        _ => return None,
    };
    Some((operand(frame, tokens, other)?, each))
}

/// The kind of the operand that has this token at its edge, where that is plain.
fn operand(frame: &Frame, tokens: &[Token], at: usize) -> Option<Kind> {
    let token = tokens.get(at);
    if is_symbol(tokens.get(at + 1), "||") || is_symbol(tokens.get(at.wrapping_sub(1)), "||") {
        return Some(Kind::Text);
    }
    match (token?, column_name(tokens, at)) {
        (_, Some(name)) => only_kind(frame, frame.column(name).ok()?),
        (Token::Literal(text), _) => Some(if text.starts_with('\'') { Kind::Text } else { Kind::Number }),
        _ if is_word(token, GIVE_TEXT) => Some(Kind::Text),
        _ if is_symbol(token, "+ -") || is_word(token, "true false") || is_word(token, GIVE_NUMBERS) => {
            Some(Kind::Number)
        }
        _ => None,
    }
}
