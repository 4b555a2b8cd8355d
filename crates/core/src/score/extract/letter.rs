//! Tells the letter of an option from a word, a variable or an initial.

use super::token::{self, Kind, Token};

/// What may stand between an announcement and its letter.
#[rustfmt::skip]
const FILLERS: &[&str] = &[
    "\n", ":", ",", "-", ".", "…", "—", ">", "#", "(", "[", "{", "<", "\"", "'", "option", "options", "choice",
    "letter", "answer", "the", "clearly", "probably", "likely", "most", "definitely", "therefore", "thus", "then",
    "indeed", "actually", "still", "either", "both", "maybe", "perhaps", "possibly", "la", "opción", "选", "项",
];

const CLOSERS: &[&str] = &[")", "]", "}", ">", "\"", "'"];

/// Words that can follow the letters "A" and "I", but not the words "a" and "I".
const AFTER_A_LETTER: &[&str] =
    &["because", "since", "as", "is", "which", "or", "and", "but", "with", "for", "based", "given", "due", "seems"];

/// An option's letter, with the text after it.
#[derive(Clone, Copy)]
pub struct Letter<'t, 'a> {
    /// In upper case.
    pub name: char,
    /// True for `(B)` and `B)`.
    pub is_bracketed: bool,
    /// What follows the letter and its closing brackets.
    pub rest: &'t [Token<'a>],
}

/// Skips punctuation, emoji and words such as "option" and "clearly".
pub fn skip_fillers<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    const MOST_FILLERS: usize = 24;
    let is_filler = |token: &&Token| token.is_any(FILLERS) || token.is_box_edge() || token.is_decoration();
    &tokens[tokens.iter().take(MOST_FILLERS).take_while(is_filler).count()..]
}

impl<'t, 'a> Letter<'t, 'a> {
    /// The letter that comes first, apart from fillers.
    pub fn after_fillers(tokens: &'t [Token<'a>]) -> Option<Self> {
        Self::first(skip_fillers(tokens))
    }

    /// The letter that the first token is.
    pub fn first(tokens: &'t [Token<'a>]) -> Option<Self> {
        let (letter, after) = tokens.split_first()?;
        let &[name @ (b'A'..=b'Z' | b'a'..=b'z')] = letter.text.as_bytes() else { return None };
        let closers =
            after.iter().take_while(|token| (token.is_attached && token.is_any(CLOSERS)) || token.is_box_edge());
        let rest = &after[closers.count()..];
        let is_closed = rest.len() < after.len();
        let is_bracketed = token::starts_with(after, &[")", "]"]);
        let name = char::from(name.to_ascii_uppercase());
        (is_closed || stands_alone(letter, after)).then_some(Self { name, is_bracketed, rest })
    }

    /// Whether the text goes on to call this option wrong.
    pub fn is_rejected(&self) -> bool {
        let Some(rest) = token::after_phrase(self.rest, &[&["is"], &["was"], &["would", "be"], &["seems"]]) else {
            return token::starts_with(self.rest, &["isn't", "can't", "cannot", "doesn't"]);
        };
        token::starts_with(token::skip(rest, &["also", "clearly"]), &["wrong", "incorrect", "not", "tempting"])
    }

    /// The letter that a line begins with, if it is set off as a label: `B`, `B.`, `B:` or `(B)`.
    pub fn label(line: &'t [Token<'a>]) -> Option<Self> {
        /// A longer line that begins with "(a)" answers the first part of a question.
        const LONGEST_LOWER_CASE: usize = 8;
        let start = token::skip_decorated(line, &["-", "#", "(", "[", "{", "\"", "'", "option"]);
        let letter = Self::first(start)?;
        let Some(next) = letter.rest.first() else { return Some(letter) };
        let is_bold_alone = start[0].is_bold && !next.is_bold;
        let is_set_off =
            letter.is_bracketed || is_bold_alone || next.is_any(&[".", ":", ",", ";", "!", "-", "—", "because"]);
        let is_part = is_lower_case(&start[0]) && letter.rest.len() > LONGEST_LOWER_CASE;
        let is_heading = token::starts_with(line, &["option"]) && token::ends_with(line, &[":"]);
        (is_set_off && !is_part && !is_heading).then_some(letter)
    }

    /// Whether this letter's text is followed by a line with a later letter, as in a list of options.
    pub fn begins_list(&self) -> bool {
        let line = token::first_line(self.rest);
        let next_line = token::first_line(token::skip(&self.rest[line.len()..], &["\n"]));
        Letter::label(next_line).is_some_and(|next| next.name > self.name && (line.len() > 1 || next.rest.len() <= 1))
    }

    /// Whether this letter is the next in the alphabet after `other`.
    pub fn comes_after(&self, other: &Letter) -> bool {
        u32::from(self.name) == u32::from(other.name) + 1
    }

    /// Whether another letter is offered beside this one.
    pub fn is_hedged(&self) -> bool {
        // A list may repeat its first letter: "A, A, B".
        let joined = self.joined_letter();
        let third = joined.filter(|second| second.name == self.name).and_then(|second| second.joined_letter());
        let others = [joined, third, self.adjacent_letter(), self.later_alternative()];
        others.iter().flatten().any(|other| other.name != self.name && !other.is_rejected())
    }

    /// The B of "A or B" and "A, B", but not of "A, and B is too small".
    fn joined_letter(&self) -> Option<Self> {
        let rest = token::skip(self.rest, &["("]);
        let after_joints = token::after_phrase(rest, &[&["as", "well", "as"]])
            .unwrap_or_else(|| token::skip(rest, &[",", "/", "&", "or", "and", "或", "和"]));
        let joints = &rest[..rest.len() - after_joints.len()];
        let other = Self::after_fillers(token::first_sentence(after_joints)).filter(|_| !joints.is_empty())?;
        let begins_clause = token::starts_with(other.rest, &["is", "was", "would", "does", "has"]);
        (!begins_clause || token::ends_with(joints, &["or"])).then_some(other)
    }

    /// The B of "A B" and "(A) (B)", but not of "(A) B cells", where it begins the option's text.
    fn adjacent_letter(&self) -> Option<Self> {
        let start = token::skip(self.rest, &["("]);
        let other = Self::first(start).filter(|other| other.is_bracketed == self.is_bracketed)?;
        let is_before_word = other.rest.first().is_some_and(|next| next.kind == Kind::Word && next.text.len() > 1);
        (!is_lower_case(&start[0]) && !is_before_word).then_some(other)
    }

    /// The B of "(A) Paris or (B) Lyon".
    fn later_alternative(&self) -> Option<Self> {
        let sentence = token::first_sentence(token::skip(self.rest, &["."]));
        (0..sentence.len()).find_map(|at| {
            let rest = token::after_phrase(&sentence[at..], &[&["or", "("], &["or", "option"]])?;
            Self::first(token::skip(rest, &["("])).filter(|_| !is_lower_case(&rest[0]))
        })
    }
}

fn is_lower_case(token: &Token) -> bool {
    token.text.starts_with(char::is_lowercase)
}

/// Whether a letter without brackets is an option's, judging by what follows it.
fn stands_alone(letter: &Token, after: &[Token]) -> bool {
    let Some((next, rest)) = after.split_first() else { return true };
    if letter.is_bold && !next.is_bold {
        return true;
    }
    if letter.is("I") && token::starts_with(rest, &["II", "III", "IV"]) {
        return false;
    }
    let may_be_a_word = letter.is_any(&["a", "i"]) || is_lower_case(letter);
    let leads_on = |token: &Token| {
        token.is_any(AFTER_A_LETTER) || (token.text.len() == 1 && token.text.starts_with(char::is_uppercase))
    };
    match (next.kind, next.text) {
        // In a script without spaces, a word may follow at once.
        (Kind::Word, _) if next.is_attached => true,
        (Kind::Word | Kind::Numeral, _) => !may_be_a_word || leads_on(next),
        // "B.C." and "B-cell".
        (_, "." | "-") => {
            !(next.is_attached && rest.first().is_some_and(|word| word.is_attached && word.kind == Kind::Word))
        }
        // "I, for one, …"
        (_, ",") if letter.is("I") => rest.first().is_none_or(|word| leads_on(word) && !word.is("for")),
        // A formula: "f(x)", "E = 5".
        (_, "(") => !next.is_attached,
        (_, "=" | "≈" | "×" | "+" | "^" | "≤" | "≥") | (Kind::Command, _) => false,
        _ => true,
    }
}
