//! What can be told of a filter from the conditions that it joins with AND.

use serde_json::Value;

use super::{
    column_name,
    lexer::{Token, spell, tokens},
};
use crate::analysis::frame::Frame;
use sealrun_core::json;

/// The conditions that must all hold. There is only one, if AND has another meaning here or is not the outermost operator.
fn conjuncts<'a, 'b>(tokens: &'a [Token<'b>]) -> Vec<&'a [Token<'b>]> {
    let mut depth = 0;
    let mut plain = true;
    let parts = tokens.split(|token| {
        depth += i32::from(*token == Token::Symbol("(")) - i32::from(*token == Token::Symbol(")"));
        plain &= depth > 0 || !["or", "between", "case"].iter().any(|word| token.is(word));
        depth == 0 && token.is("and")
    });
    let parts = parts.collect();
    if plain { parts } else { vec![tokens] }
}

/// A filter without the conditions that only the run can tell.
pub fn known_part(frame: &Frame, text: &str) -> String {
    let tokens = tokens(text).unwrap_or_default();
    let is_known = |part: &&[Token]| {
        let mut names = (0..part.len()).filter_map(|at| column_name(part, at));
        names.all(|name| frame.column(name).is_ok_and(|column| !column.unknown))
    };
    conjuncts(&tokens).into_iter().filter(is_known).map(|part| format!("({}) and ", spell(part))).collect::<String>()
        + "1"
}

/// Few rows that hold all which a filter picks, if it names a factor's level. So many contrasts over
/// small groups don't each read the whole table.
pub fn candidates<'f>(frame: &'f Frame, text: &str) -> Option<&'f [usize]> {
    let tokens = tokens(text).ok()?;
    let at_level = |part: &[Token]| {
        let [_, operator, Token::Literal(literal)] = part else { return None };
        let column = frame.column(column_name(part, 0)?).ok().filter(|column| column.is_design())?;
        let level = match literal.strip_prefix('\'') {
            Some(quoted) => quoted[..quoted.len() - 1].replace("''", "'").into(),
            None => json::number(literal.parse().ok()?),
        };
        // Elsewhere the condition must be false, and not null; and `true` is 1 as well.
        let is_exact = |other: &Value| other.is_string() || other.as_f64().is_some_and(|number| number.abs() < 9e15);
        let fits = |other: &Value| is_exact(other) || (other.is_null() && operator.is("is"));
        let plain = (operator.is("is") || *operator == Token::Symbol("=")) && column.levels.iter().all(fits);
        Some(column.rows_at(column.levels.get_index_of(&level).filter(|_| plain)?))
    };
    conjuncts(&tokens).into_iter().filter_map(at_level).min_by_key(|rows| rows.len())
}
