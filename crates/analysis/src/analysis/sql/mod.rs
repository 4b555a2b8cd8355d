//! The plan's SQL expressions.
//!
//! A plan comes from the evidence, so its text never reaches SQLite as it is. It is read token by
//! token, and written again with only columns, literals, operators and deterministic functions. Without
//! subqueries, the work is bounded by the expression's length times the cells.

mod conjuncts;
mod engine;
mod kinds;
mod lexer;
#[cfg(test)]
mod tests;

pub use conjuncts::{candidates, known_part};
pub use engine::aggregate;

use lexer::{Token, tokens};

use super::{Refusal, frame::Frame, refusal::invalid};
use sealrun_core::text;

const KEYWORDS: &str = "and as between case cast distinct else end escape false from glob in is isnull like not notnull null or then true when where";
const FUNCTIONS: &str = "abs ceil coalesce exp floor ifnull iif instr length ln log10 log2 lower ltrim nullif pow replace round rtrim sign sqrt substr substring trim typeof upper";
const AGGREGATES: &str = "avg count max min sum total";
const REFUSED: &str = "collate exists match nulls over regexp select union with";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

/// An expression that is safe to run.
#[derive(Debug, Clone, Default)]
pub struct Expression {
    /// As the plan has it.
    pub text: String,
    /// With `c0` for the frame's first column, and so on.
    sql: String,
    /// The columns that it reads.
    pub columns: Vec<usize>,
    /// Those of them that it reads outside any aggregate.
    bare: Vec<usize>,
    pub is_aggregate: bool,
    /// It may turn a null into a value.
    pub absorbs_null: bool,
    /// It asks whether a value is there.
    pub tests_null: bool,
}

/// A parenthesis that is open.
struct Open {
    /// The aggregate that it belongs to, and where its argument begins in the SQL.
    call: Option<(String, usize)>,
    /// How many bare columns came before it.
    bare: usize,
    is_filter: bool,
    has_comma: bool,
}

/// The names that a text would read as columns. Mistakes are left to [`Expression`].
pub fn names(text: &str) -> Vec<String> {
    let tokens = tokens(text).unwrap_or_default();
    let terms = tokens.split(|token| *token == Token::Symbol(",")).map(|term| direction(term).0);
    terms.flat_map(|term| (0..term.len()).filter_map(|at| column_name(term, at)).map(str::to_owned)).collect()
}

fn column_name<'a>(tokens: &'a [Token], at: usize) -> Option<&'a str> {
    let after_as = at > 0 && tokens[at - 1].is("as");
    match &tokens[at] {
        Token::Quoted(name) => Some(name),
        Token::Word(_) if after_as || tokens.get(at + 1) == Some(&Token::Symbol("(")) => None,
        Token::Word(word) => Some(*word).filter(|word| !is_among(KEYWORDS, word) && !is_among(REFUSED, word)),
        _ => None,
    }
}

/// A term without its ASC or DESC, and whether it descends.
fn direction<'a, 'b>(term: &'a [Token<'b>]) -> (&'a [Token<'b>], bool) {
    match term.split_last() {
        Some((last, rest)) if !rest.is_empty() && (last.is("asc") || last.is("desc")) => (rest, last.is("desc")),
        _ => (term, false),
    }
}

impl Expression {
    pub fn parse(frame: &Frame, text: &str) -> Result<Self, Refusal> {
        Self::of_tokens(frame, text.trim(), &tokens(text)?)
    }

    /// An expression over one cell.
    pub fn of_cell(frame: &Frame, text: &str) -> Result<Self, Refusal> {
        let expression = Self::parse(frame, text)?;
        let refusal = || {
            invalid(format!("`{text}` has an aggregate, and must be about one cell"), "write it as in a WHERE clause")
        };
        if expression.is_aggregate { Err(refusal()) } else { Ok(expression) }
    }

    /// The terms of an ORDER BY clause, each with whether it descends.
    pub fn order(frame: &Frame, text: &str) -> Result<Vec<(Self, bool)>, Refusal> {
        let tokens = tokens(text)?;
        let mut depth = 0;
        let terms = tokens.split(|token| {
            depth += i32::from(*token == Token::Symbol("(")) - i32::from(*token == Token::Symbol(")"));
            depth == 0 && *token == Token::Symbol(",")
        });
        terms
            .map(direction)
            .map(|(term, descends)| Ok((Self::of_tokens(frame, &lexer::spell(term), term)?, descends)))
            .collect()
    }

    /// Refuses a column that has many values in a group, and stands outside any aggregate. SQLite would take any one of them.
    pub fn check_grouped(&self, frame: &Frame, keys: &[String]) -> Result<(), Refusal> {
        let mut names = self.bare.iter().map(|&index| &frame.columns[index].name);
        match names.find(|name| !keys.iter().any(|key| key.eq_ignore_ascii_case(name))) {
            Some(name) => Err(invalid(
                format!("`{}` reads `{name}`, which may differ within a group", self.text),
                format!("put it in an aggregate, such as avg({name})"),
            )),
            None => Ok(()),
        }
    }

    /// Whether it reads something that only the run can tell.
    pub fn is_unknown(&self, frame: &Frame) -> bool {
        self.columns.iter().any(|&index| frame.columns[index].unknown)
    }

    fn of_tokens(frame: &Frame, text: &str, tokens: &[Token]) -> Result<Self, Refusal> {
        let wrong = |what: &str| {
            let hint = "write one SQL expression, such as `model = 'small'`, without a subquery";
            invalid(format!("`{}` {what}", text::shorten(text, 200)), hint)
        };
        let mut found = Self { text: text.to_owned(), ..Self::default() };
        let mut open = Vec::<Open>::new();
        for (at, token) in tokens.iter().enumerate() {
            let before = at.checked_sub(1).map(|before| &tokens[before]);
            if let Some(name) = column_name(tokens, at) {
                let quotes = |refusal: Refusal| Refusal {
                    hint: format!("{} (text goes in single quotes)", refusal.hint),
                    ..refusal
                };
                let index = frame.index(name).map_err(quotes)?;
                found.columns.extend((!found.columns.contains(&index)).then_some(index));
                found.bare.push(index);
                found.sql += &match kinds::required(frame, tokens, at, &frame.columns[index])? {
                    Some(kind) => format!("{}(c{index}) ", engine::guard(kind)),
                    None => format!("c{index} "),
                };
                found.tests_null |= at > 1 && tokens[at - 2].is("count");
                continue;
            }
            if let Token::Word(word) = token {
                found.tests_null |= is_among("coalesce ifnull isnull notnull null typeof", word);
                found.absorbs_null |= found.tests_null || is_among("case iif is", word);
            }
            match token {
                Token::Word(word) if is_among(REFUSED, word) => {
                    return Err(wrong(&format!("uses {}", word.to_uppercase())));
                }
                Token::Word(word)
                    if [KEYWORDS, FUNCTIONS, AGGREGATES, "filter real integer text"]
                        .iter()
                        .any(|known| is_among(known, word)) =>
                {
                    found.sql += word;
                    if token.is("where") && open.last().is_some_and(|open| open.is_filter) {
                        found.sql += &format!(" {}(", engine::PRESENT);
                    }
                    if let Some(Open { call: Some((_, start)), .. }) =
                        open.last_mut().filter(|_| token.is("distinct") && before == Some(&Token::Symbol("(")))
                    {
                        *start = found.sql.len() + 1;
                    }
                }
                Token::Word(word) => {
                    let known = FUNCTIONS.split(' ').chain(AGGREGATES.split(' '));
                    return Err(invalid(format!("a plan has no function `{word}`"), text::suggest(word, known)));
                }
                // Two counts must not divide as whole numbers.
                Token::Symbol("/") => found.sql += "* 1.0 /",
                Token::Symbol("(") => {
                    found.sql += "(";
                    let call = match before {
                        Some(Token::Word(word)) if is_among(AGGREGATES, word) => {
                            Some((word.to_lowercase(), found.sql.len()))
                        }
                        _ => None,
                    };
                    let is_filter = before.is_some_and(|before| before.is("filter"));
                    open.push(Open { call, bare: found.bare.len(), is_filter, has_comma: false });
                }
                Token::Symbol(",") => {
                    open.last_mut().ok_or_else(|| wrong("is more than one expression"))?.has_comma = true;
                    found.sql += ",";
                }
                Token::Symbol(")") => {
                    found.close(open.pop().ok_or_else(|| wrong("closes a parenthesis that isn't open"))?)
                }
                Token::Symbol(other) | Token::Literal(other) => found.sql += other,
                Token::Quoted(_) => {}
            }
            found.sql.push(' ');
        }
        match (tokens.is_empty(), open.is_empty()) {
            (true, _) => Err(wrong("is empty")),
            (_, false) => Err(wrong("leaves a parenthesis open")),
            _ => Ok(found),
        }
    }

    /// An aggregate and its FILTER pass over nulls, and `sum` takes text for zero. The guards make each an error.
    fn close(&mut self, open: Open) {
        // With two arguments, `min` and `max` are about one cell.
        let call = open.call.filter(|_| !open.has_comma);
        if call.is_some() || open.is_filter {
            self.bare.truncate(open.bare);
            self.is_aggregate = true;
        }
        if let Some((name, start)) = call.filter(|(name, _)| name != "count") {
            let guard = if is_among("min max", &name) { engine::PRESENT } else { engine::NUMBER };
            self.sql.insert_str(start, &format!("{guard}("));
            self.sql += ")";
        }
        self.sql += if open.is_filter { "))" } else { ")" };
    }
}
