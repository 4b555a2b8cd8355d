//! The tokens of a SQL expression.

use crate::analysis::{Refusal, refusal::invalid};
use sealrun_core::text;

const MAX_BYTES: usize = 10_000;
/// The longer ones first.
const SYMBOLS: [&str; 17] = ["<=", ">=", "<>", "!=", "==", "||", "(", ")", ",", "+", "-", "*", "/", "%", "<", ">", "="];

#[derive(Debug, Clone, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    /// A name in double quotes or backticks.
    Quoted(String),
    /// A number, or text with its single quotes.
    Literal(&'a str),
    Symbol(&'static str),
}

impl Token<'_> {
    pub fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }
}

pub fn tokens(whole: &str) -> Result<Vec<Token<'_>>, Refusal> {
    let wrong = |what: &str, hint: &str| invalid(format!("`{}` {what}", text::shorten(whole, 200)), hint);
    if whole.len() > MAX_BYTES || whole.contains('\0') {
        return Err(wrong(
            "is longer than 10,000 bytes, or holds a NUL",
            "derive its parts under [analysis.endpoints]",
        ));
    }
    let mut rest = whole.trim_start();
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        let length = if rest.starts_with("--") {
            rest.find('\n').unwrap_or(rest.len())
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment.find("*/").map_or(rest.len(), |end| end + 4)
        } else if "'\"`".contains(first) {
            let length = quoted(rest, first)
                .ok_or_else(|| wrong("leaves a quote open", "within quotes, write a quote twice"))?;
            let name = || rest[1..length - 1].replace(&format!("{first}{first}"), &first.to_string());
            tokens.push(if first == '\'' { Token::Literal(&rest[..length]) } else { Token::Quoted(name()) });
            length
        } else if first.is_ascii_digit() || first == '.' {
            let signs_exponent = |at: usize, c| "+-".contains(c) && rest[..at].ends_with(['e', 'E']);
            let end = rest.char_indices().find(|&(at, c)| !in_word(c) && c != '.' && !signs_exponent(at, c));
            let number = &rest[..end.map_or(rest.len(), |(at, _)| at)];
            number.parse::<f64>().map_err(|_| {
                wrong(&format!("has `{number}`, which is no number"), "put such a name in double quotes")
            })?;
            tokens.push(Token::Literal(number));
            number.len()
        } else if in_word(first) {
            let length = rest.find(|c| !in_word(c)).unwrap_or(rest.len());
            tokens.push(Token::Word(&rest[..length]));
            length
        } else {
            let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol));
            let hint =
                "write AND and OR as words, text in straight single quotes, and an unusual name in double quotes";
            let symbol = symbol.ok_or_else(|| wrong(&format!("has a `{first}`"), hint))?;
            tokens.push(Token::Symbol(symbol));
            symbol.len()
        };
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

/// The length of the quoted text that `rest` begins with.
fn quoted(rest: &str, quote: char) -> Option<usize> {
    let mut end = 0;
    while rest[end..].starts_with(quote) {
        end += rest[end + 1..].find(quote)? + 2;
    }
    Some(end)
}

/// Tokens as text again.
pub fn spell(tokens: &[Token]) -> String {
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate() {
        let is_call = *token == Token::Symbol("(") && at > 0 && matches!(tokens[at - 1], Token::Word(_));
        if at > 0 && !is_call && !text.ends_with('(') && !matches!(token, Token::Symbol(")" | ",")) {
            text.push(' ');
        }
        match token {
            Token::Word(part) | Token::Literal(part) | Token::Symbol(part) => text += part,
            Token::Quoted(name) => text += &format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }
    text
}
