//! The options that a multiple-choice question lists, for a reply that gives an option's text and not its letter.

use super::{
    markup,
    token::{self, Kind, Token},
};

pub struct Options(Vec<Listed>);

struct Listed {
    letter: char,
    /// Its words, numerals and symbols, in lower case.
    words: Vec<String>,
}

impl Options {
    /// The last list of lines that are labelled `A.`, `B.` and so on. Any earlier one belongs to an example.
    pub fn new(prompt: &str) -> Self {
        let mut options = Vec::new();
        for (letter, text) in prompt.lines().filter_map(labelled) {
            if letter == 'A' {
                options.clear();
            }
            if letter as usize == 'A' as usize + options.len() {
                let plain = markup::plain(text);
                let words = bare(&token::tokens(&plain)).iter().map(|token| token.text.to_lowercase()).collect();
                options.push(Listed { letter, words });
            }
        }
        Self(if options.len() > 1 { options } else { Vec::new() })
    }

    /// The letter of the only option whose text the tokens are, apart from quotation marks and a full stop.
    pub fn spelled_by(&self, tokens: &[Token]) -> Option<char> {
        let tokens = bare(tokens);
        let mut same = self.0.iter().filter(|option| option.words.len() == tokens.len() && option.begins(tokens));
        same.next().filter(|_| same.next().is_none()).map(|option| option.letter)
    }

    /// The same for an option of several words, which no letter can be mistaken for.
    pub fn spelled_in_words(&self, tokens: &[Token]) -> Option<char> {
        self.spelled_by(tokens).filter(|_| bare(tokens).len() > 1)
    }

    /// The option of several words whose text the tokens end with: B for "… vitamin C", if that is its text.
    pub fn ending(&self, tokens: &[Token]) -> Option<char> {
        let mut all = self.0.iter().filter(|option| option.words.len() > 1 && self.ends(option.letter, tokens));
        all.next().filter(|_| all.next().is_none()).map(|option| option.letter)
    }

    /// Whether the tokens begin with the text of the option `letter`.
    pub fn begins(&self, letter: char, tokens: &[Token]) -> bool {
        self.0.iter().any(|option| option.letter == letter && option.begins(tokens))
    }

    /// Whether the tokens end with the text of the option `letter`.
    pub fn ends(&self, letter: char, tokens: &[Token]) -> bool {
        let ends = |option: &Listed| option.begins(&tokens[tokens.len().saturating_sub(option.words.len())..]);
        self.0.iter().any(|option| option.letter == letter && ends(option))
    }
}

impl Listed {
    fn begins(&self, tokens: &[Token]) -> bool {
        let is_same = |(word, token): (&String, &Token)| *word == token.text.to_lowercase();
        !self.words.is_empty() && tokens.len() >= self.words.len() && self.words.iter().zip(tokens).all(is_same)
    }
}

/// The letter and the text of a line such as `B. Paris`, `(B) Paris` or `b) Paris`.
fn labelled(line: &str) -> Option<(char, &str)> {
    let line = line.trim_start_matches([' ', '\t', '-', '(', '[']);
    let letter = line.chars().next().filter(char::is_ascii_alphabetic)?;
    let text = line[1..].strip_prefix(['.', ')', ']', ':'])?;
    Some((letter.to_ascii_uppercase(), text))
}

/// The tokens without the punctuation around them.
fn bare<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let is_padding = |token: &Token| token.kind == Kind::LineBreak || token.is_any(&["\"", "'", ".", "!", ":", ","]);
    let start = tokens.iter().position(|token| !is_padding(token)).unwrap_or(tokens.len());
    let end = tokens.iter().rposition(|token| !is_padding(token)).map_or(start, |last| last + 1);
    &tokens[start..end]
}
