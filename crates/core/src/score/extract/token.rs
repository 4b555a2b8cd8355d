//! Cuts plain text into words, numerals and symbols.

use super::{
    markup::{BOLD, BOX_END, BOX_START},
    numeral, script,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// With any digits, subscript or exponent that belong to it: `CO2`, `x_1`, `m^2`. In a script without spaces,
    /// each character is a word.
    Word,
    /// Digits with their separators, and without a sign: `1,234.5`.
    Numeral,
    /// A LaTeX command for mathematics: `\sqrt`.
    Command,
    /// Any other single character.
    Symbol,
    LineBreak,
    BoxStart,
    BoxEnd,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// True if no space parts this token from the one before it.
    pub is_attached: bool,
    pub is_bold: bool,
}

impl Token<'_> {
    /// Compares without regard to ASCII case.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_box_edge(&self) -> bool {
        matches!(self.kind, Kind::BoxStart | Kind::BoxEnd)
    }

    /// Whether this is an emoji such as ✅ or 👉.
    pub fn is_decoration(&self) -> bool {
        self.text.starts_with(script::is_decoration)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }
}

pub fn tokens(plain: &str) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut rest = plain;
    let mut is_attached = false;
    let mut is_bold = false;
    while let Some(c) = rest.chars().next() {
        let (kind, length) = measure(rest, c, tokens.last().filter(|_| is_attached));
        let (text, after) = rest.split_at(length);
        rest = after;
        if c == BOLD {
            is_bold = !is_bold;
        } else if c.is_whitespace() && c != '\n' {
            is_attached = false;
        } else {
            tokens.push(Token { kind, text, is_attached, is_bold });
            is_attached = c != '\n';
            is_bold &= c != '\n';
        }
    }
    tokens
}

/// The kind and the length of the token that `text` begins with. `first` is its first character.
fn measure(text: &str, first: char, attached_to: Option<&Token>) -> (Kind, usize) {
    let follows = |name: &str| attached_to.is_some_and(|token| token.is(name));
    let is_full_stop = || {
        let ends_phrase = |token: &Token| token.kind == Kind::Numeral || token.text.ends_with(is_spaced_letter);
        follows(".") || follows(")") || attached_to.is_some_and(ends_phrase)
    };
    match first {
        '\n' => (Kind::LineBreak, 1),
        BOX_START => (Kind::BoxStart, first.len_utf8()),
        BOX_END => (Kind::BoxEnd, first.len_utf8()),
        '\\' if text[1..].starts_with(|c: char| c.is_ascii_alphabetic()) => {
            (Kind::Command, 1 + text[1..].bytes().take_while(u8::is_ascii_alphabetic).count())
        }
        '0'..='9' => (Kind::Numeral, numeral::length(text)),
        '.' if numeral::digits(&text[1..]) > 0 && !is_full_stop() => (Kind::Numeral, numeral::length(text)),
        c if is_spaced_letter(c) => (Kind::Word, word_length(text)),
        c if c.is_alphabetic() => (Kind::Word, c.len_utf8()),
        c => (Kind::Symbol, c.len_utf8()),
    }
}

fn is_spaced_letter(c: char) -> bool {
    c.is_alphabetic() && !script::is_unspaced(c) && !script::is_hangul(c)
}

fn word_length(text: &str) -> usize {
    // The `x` of `3x4` is a sign of multiplication.
    if text.strip_prefix('x').is_some_and(|rest| numeral::digits(rest) > 0) {
        return 1;
    }
    let is_inside = |c: char| is_spaced_letter(c) || c.is_ascii_digit() || script::is_combining(c);
    let mut rest = text.trim_start_matches(is_inside);
    while let Some(more) = after_joint(rest) {
        rest = more.trim_start_matches(is_inside);
    }
    text.len() - rest.len()
}

/// Skips what ties the next characters to a word: an apostrophe, or the start of a subscript or an exponent.
fn after_joint(text: &str) -> Option<&str> {
    if let Some(rest) = text.strip_prefix('\'') {
        return rest.starts_with(is_spaced_letter).then_some(rest);
    }
    let rest = text.strip_prefix(['_', '^'])?;
    match rest.strip_prefix('{') {
        Some(inside) => inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '-').strip_prefix('}'),
        None => Some(rest.strip_prefix('-').unwrap_or(rest)),
    }
}

/// The tokens as text, with single spaces.
pub fn spell(tokens: &[Token]) -> String {
    let mut text = String::new();
    for token in tokens.iter().filter(|token| !matches!(token.kind, Kind::LineBreak | Kind::BoxStart | Kind::BoxEnd)) {
        if !token.is_attached && !text.is_empty() {
            text.push(' ');
        }
        text.push_str(token.text);
    }
    text
}

/// Whether the first token is one of `texts`.
pub fn starts_with(tokens: &[Token], texts: &[&str]) -> bool {
    tokens.first().is_some_and(|token| token.is_any(texts))
}

/// Whether the last token is one of `texts`.
pub fn ends_with(tokens: &[Token], texts: &[&str]) -> bool {
    tokens.last().is_some_and(|token| token.is_any(texts))
}

/// Skips leading tokens for as long as they are among `texts`.
pub fn skip<'t, 'a>(tokens: &'t [Token<'a>], texts: &[&str]) -> &'t [Token<'a>] {
    &tokens[tokens.iter().take_while(|token| token.is_any(texts)).count()..]
}

/// Like [`skip`], and also skips emoji.
pub fn skip_decorated<'t, 'a>(tokens: &'t [Token<'a>], texts: &[&str]) -> &'t [Token<'a>] {
    &tokens[tokens.iter().take_while(|token| token.is_any(texts) || token.is_decoration()).count()..]
}

/// What follows the first of `phrases` that the tokens begin with.
pub fn after_phrase<'t, 'a>(tokens: &'t [Token<'a>], phrases: &[&[&str]]) -> Option<&'t [Token<'a>]> {
    phrases.iter().find_map(|phrase| {
        let (head, rest) = tokens.split_at_checked(phrase.len())?;
        head.iter().zip(*phrase).all(|(token, text)| token.is(text)).then_some(rest)
    })
}

/// Whether the token at `at` is the `!` of `5! = 120`, and not that of "It is 5!".
pub fn is_factorial(tokens: &[Token], at: usize) -> bool {
    matches!(&tokens[at.saturating_sub(1)..], [number, sign, next, ..]
        if at > 0 && number.kind == Kind::Numeral && sign.is("!") && next.is_any(&["=", "×", "/", "+", ","]))
}

/// Whether a sentence ends with the token at `at`.
fn ends_sentence(tokens: &[Token], at: usize) -> bool {
    let is_abbreviation = || ends_with(&tokens[..at], &["Mr", "Mrs", "Ms", "Dr", "Rs", "approx", "m", "vs"]);
    let is_before_space = || tokens.get(at + 1).is_none_or(|next| !next.is_attached);
    tokens[at].kind == Kind::LineBreak
        || (tokens[at].is_any(&[".", "!", "?"]) && is_before_space() && !is_abbreviation() && !is_factorial(tokens, at))
}

/// The first sentence, with the token that ends it. A sentence never runs over the end of a line.
pub fn first_sentence<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    (0..tokens.len()).find(|&at| ends_sentence(tokens, at)).map_or(tokens, |at| &tokens[..=at])
}

/// The first line, without its line break.
pub fn first_line<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    tokens.split(|token| token.kind == Kind::LineBreak).next().unwrap_or(tokens)
}

/// The tokens before the first empty line.
pub fn first_paragraph<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    tokens.windows(2).position(is_empty_line).map_or(tokens, |end| &tokens[..end])
}

/// Where the sentence starts that holds the token at `at`.
pub fn sentence_start(tokens: &[Token], at: usize) -> usize {
    (0..at).rfind(|&before| ends_sentence(tokens, before)).map_or(0, |end| end + 1)
}

/// Where the paragraph starts that holds the token at `at`.
pub fn paragraph_start(tokens: &[Token], at: usize) -> usize {
    tokens[..at].windows(2).rposition(is_empty_line).map_or(0, |end| end + 2)
}

fn is_empty_line(pair: &[Token]) -> bool {
    pair.iter().all(|token| token.kind == Kind::LineBreak)
}

/// If a sentence starts at `at`, the text from its first word on, past a bullet or an emoji. Otherwise nothing.
pub fn opening_words<'t, 'a>(tokens: &'t [Token<'a>], at: usize) -> &'t [Token<'a>] {
    let starts_sentence = at == 0 || ends_sentence(tokens, at - 1);
    if starts_sentence { skip_decorated(&tokens[at..], &["-", ">", "#"]) } else { &[] }
}
