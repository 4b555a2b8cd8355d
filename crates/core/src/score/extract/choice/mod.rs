//! The letter that a reply chooses.
//!
//! These are tried in order:
//!
//! 1. The last marked answer: "The answer is B", `\boxed{B}`.
//! 2. The last recommendation: "Option B is correct", "I pick B".
//! 3. A line that begins with a letter, and is not part of a list of options: "B. Paris".
//! 4. The only option that the last line points to: "That is closest to (B)".
//! 5. The option that the first sentence states, that the last line quotes, or that is the only bold text.
//!
//! An option's text may stand for its letter. In a reply that is cut off, the last line concludes nothing.

use std::cell::LazyCell;

use super::{
    Submission,
    letter::{self, Letter},
    marks::{self, Mark, Style},
    markup,
    options::Options,
    remark::{self, Retraction},
    token::{self, Kind, Token},
};

/// What one passage of a reply says.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    Chooses(char),
    Rejects(char),
    /// It offers several letters, or takes its answer back.
    Hedges,
}

/// The chosen letter, in upper case. `None` if the reply chooses none, or several.
pub fn chosen(submission: Submission) -> Option<char> {
    let options = LazyCell::new(|| Options::new(submission.question));
    let plain = markup::plain(super::without_reasoning(submission.text));
    let tokens = token::tokens(&plain);
    let stated = |part: &[Token]| {
        let claim_of = |mark: &Mark| {
            marked_by_text(mark, |text| options.spelled_in_words(text))
                .or_else(|| marked(mark))
                .or_else(|| marked_by_text(mark, |text| options.spelled_by(text)))
        };
        let (conditional, firm): (Vec<_>, Vec<_>) =
            marks::marks(part).into_iter().partition(|mark| mark.is_conditional);
        conclusion(firm.iter().filter_map(claim_of))
            .or_else(|| conclusion(conditional.iter().filter_map(claim_of)))
            .or_else(|| recommended(part, &options))
    };
    let parts = marks::questions(&tokens);
    let read = |(index, &part): (usize, &&[Token])| {
        let is_whole = !submission.is_cut_off || index + 1 < parts.len();
        let unmarked = |part: &[Token]| {
            labelled(part, is_whole)
                .or_else(|| is_whole.then(|| pointed_to(part))?)
                .or_else(|| opening(part, &options))
                .or_else(|| is_whole.then(|| quoted(part, &options).or_else(|| in_bold(part, &options)))?)
        };
        let corrected = remark::retraction(part).and_then(|Retraction { rest, is_sure }| {
            let is_withdrawn = is_sure && !is_whole;
            stated(rest).or_else(|| is_whole.then(|| unmarked(rest))?).or(is_withdrawn.then_some(Claim::Hedges))
        });
        corrected.or_else(|| stated(part)).or_else(|| unmarked(part))
    };
    match parts.iter().enumerate().find_map(read)? {
        Claim::Chooses(letter) => Some(letter),
        Claim::Rejects(_) | Claim::Hedges => None,
    }
}

/// `first` is the number that stands for A.
pub fn of_target(target: &str, first: Option<u64>) -> Result<char, &'static str> {
    let target = target.trim().trim_start_matches('(').trim_end_matches([')', '.']);
    match (target.as_bytes(), target.parse::<u64>()) {
        ([letter], _) if letter.is_ascii_alphabetic() => Ok(char::from(letter.to_ascii_uppercase())),
        (_, Ok(number)) => {
            let first =
                first.ok_or("the target is a number, and the scorer's `first` doesn't say whether A is 0 or 1")?;
            let index =
                number.checked_sub(first).filter(|&index| index < 26).ok_or("the target is no letter's number")?;
            Ok(char::from(b'A' + index as u8))
        }
        _ => Err("the target is not a letter"),
    }
}

/// The last claim counts. A rejection only matters if it takes back the letter that was chosen.
fn conclusion(claims: impl Iterator<Item = Claim>) -> Option<Claim> {
    claims.fold(None, |standing, claim| match claim {
        Claim::Rejects(letter) if standing != Some(Claim::Chooses(letter)) => standing,
        claim => Some(claim),
    })
}

fn claim(letter: Letter) -> Claim {
    if letter.is_rejected() {
        Claim::Rejects(letter.name)
    } else if letter.is_hedged() {
        Claim::Hedges
    } else {
        Claim::Chooses(letter.name)
    }
}

fn marked(mark: &Mark) -> Option<Claim> {
    // `#### A. Paris` is a Markdown heading.
    let is_heading = mark.style == Style::Hashes && token::first_line(mark.tokens).len() > 3;
    if is_heading { None } else { announced(mark.tokens) }
}

/// "The answer is Paris", if that is all the text of an option.
fn marked_by_text(mark: &Mark, option: impl Fn(&[Token]) -> Option<char>) -> Option<Claim> {
    let text = token::skip_decorated(mark.tokens, &["\n", ":"]);
    let sentence = token::first_sentence(text);
    // "Paris, which is on the Seine", "vitamin C (ascorbic acid)".
    let explains =
        |&at: &usize| token::after_phrase(&sentence[at..], &[&["("], &[",", "which"], &[",", "because"]]).is_some();
    let clause = (0..sentence.len()).find(explains).filter(|&at| !sentence[at..].iter().any(|token| token.is("or")));
    let clause = clause.filter(|&at| Letter::first(&sentence[at + 1..]).is_none()).map(|at| &sentence[..at]);
    let mut extents = [token::first_line(text), sentence].into_iter().chain(clause);
    extents.find_map(option).filter(|_| mark.style != Style::Hashes).map(Claim::Chooses)
}

/// The claim that follows an announcement such as "the answer is".
fn announced(tokens: &[Token]) -> Option<Claim> {
    let start = letter::skip_fillers(tokens);
    if let Some(rest) = token::after_phrase(start, &[&["not"]]) {
        let rejected = Letter::after_fillers(rest)?;
        let instead = token::after_phrase(token::skip(rejected.rest, &[","]), &[&["but"], &["it's"], &["it", "is"]]);
        return Some(instead.and_then(Letter::after_fillers).map_or(Claim::Rejects(rejected.name), claim));
    }
    let letter = Letter::first(start)?;
    let fillers = &tokens[..tokens.len() - start.len()];
    let begins_line = fillers.iter().any(|token| token.kind == Kind::LineBreak);
    if begins_line && letter.begins_list() { None } else { Some(claim(letter)) }
}

const PRAISE: &[&str] = &["correct", "right", "best", "closest", "nearest", "appropriate", "accurate", "final"];

/// The last claim of the kind "the best option is B", "I pick B" or "B is correct".
fn recommended(tokens: &[Token], options: &Options) -> Option<Claim> {
    /// How many tokens of a recommendation are read.
    const REACH: usize = 48;
    const DOUBT: &[&str] = &["not", "don't", "never", "wouldn't", "if", "whether"];
    // After "C. Both A and B", "Option A is correct" only gives a reason.
    let first = Letter::label(token::first_line(token::skip(tokens, &["\n"])));
    let opens_with_whole_option = first.is_some_and(|first| {
        options.spelled_in_words(first.rest) == Some(first.name)
            && token::starts_with(token::skip(first.rest, &[".", ":"]), &["both", "all"])
    });
    let claims = (0..tokens.len()).filter(|&at| tokens[at].kind == Kind::Word).filter_map(|at| {
        let before = &tokens[..at];
        let from_here = &tokens[at..tokens.len().min(at + REACH)];
        // The C of "Vitamin C is correct" is no option's letter.
        let of_text = |claim| options.ending(&tokens[..=at]).map_or(claim, Claim::Chooses);
        let praise = || praised(before, from_here).map(of_text).filter(|_| !opens_with_whole_option);
        let found = best_option(before, from_here).or_else(|| picked(from_here)).or_else(praise);
        found.filter(|_| !before.iter().rev().take(3).any(|token| token.is_any(DOUBT)))
    });
    conclusion(claims)
}

/// "The best option is B", "My choice: B", `"choice": "B"`.
fn best_option(before: &[Token], from_here: &[Token]) -> Option<Claim> {
    const NOUNS: &[&str] = &["option", "choice", "match", "statement", "submission", "one", "letter"];
    if !token::starts_with(from_here, NOUNS) {
        return None;
    }
    let is_singled_out = token::ends_with(before, PRAISE) || token::ends_with(before, &["my", "\""]);
    let rest = token::after_phrase(&from_here[1..], &[&["is"], &["would", "be"], &[":"], &["\"", ":"]])?;
    if is_singled_out { announced(rest) } else { None }
}

/// "I pick B", "We should choose option B".
fn picked(from_here: &[Token]) -> Option<Claim> {
    const VERBS: &[&[&str]] =
        &[&["pick"], &["choose"], &["select"], &["go", "with"], &["say"], &["think", "it's"], &["选"]];
    let rest = token::after_phrase(from_here, &[&["I"], &["I'd"], &["I'll"], &["we"], &["故"]])?;
    let rest = token::skip(rest, &["would", "will", "should", "must", "therefore"]);
    announced(token::first_sentence(token::after_phrase(rest, VERBS)?))
}

/// "B is correct", "(B) is the best answer".
fn praised(before: &[Token], from_here: &[Token]) -> Option<Claim> {
    let letter = Letter::first(from_here)?;
    let praise = token::skip(token::after_phrase(letter.rest, &[&["is"]])?, &["the", "most"]);
    // "V is the final volume" praises no option.
    let is_about_option = match praise {
        [first, next, ..] if first.is_any(PRAISE) => {
            next.kind != Kind::Word || next.is_any(&["answer", "option", "choice", "one", "because", "since", "as"])
        }
        _ => token::starts_with(praise, PRAISE) || token::starts_with(praise, &["answer"]),
    };
    if !is_about_option {
        return None;
    }
    let lead = before.iter().rev().take(3).find(|token| !token.is_any(&["(", "option"]));
    let is_second_of_two = lead.is_some_and(|token| token.is_any(&["or", "nor"]));
    Some(if is_second_of_two { Claim::Hedges } else { Claim::Chooses(letter.name) })
}

/// The letter that labels a line, where the reply doesn't just go through the options. Unless the reply `is_whole`,
/// only its first line counts, or a line below "… is:".
fn labelled(tokens: &[Token], is_whole: bool) -> Option<Claim> {
    let lines: Vec<_> = tokens.split(|token| token.kind == Kind::LineBreak).filter(|line| !line.is_empty()).collect();
    let labels: Vec<_> = lines.iter().map(|line| Letter::label(line)).collect();
    let (index, last) = labels.iter().enumerate().rev().find_map(|(index, label)| Some((index, (*label)?)))?;
    let is_only_option = labels.iter().flatten().all(|label| label.name == last.name);
    let has_roman_numerals = lines.iter().any(|line| token::starts_with(line, &["II"]));
    let is_last_line = is_whole && index + 1 == lines.len();
    let follows_colon = index > 0 && labels[index - 1].is_none() && token::ends_with(lines[index - 1], &[":"]);
    let is_introduced = follows_colon && (is_whole || matches!(lines[index - 1], [.., verb, _] if verb.is("is")));
    let is_prominent = labels[0].is_some() || is_last_line || is_introduced;
    if (is_only_option && is_prominent && !has_roman_numerals) || (is_introduced && is_last_line) {
        return Some(claim(last));
    }
    // A letter on the first line stands if the options are discussed afterwards, but not if it begins their list.
    let first = labels[0].filter(|_| !has_roman_numerals)?;
    let second = labels[1..].iter().flatten().next()?;
    let is_alone = |label: &Letter| label.rest.len() <= 1;
    let follows_at_once = labels[1].is_some() && second.name > first.name;
    let begins_list = (follows_at_once || second.comes_after(&first)) && (!is_alone(&first) || is_alone(second));
    (!begins_list).then(|| claim(first))
}

/// The only option named in the last line: "which is closest to (B)", "The answer is Paris (option B)", "So B."
fn pointed_to(tokens: &[Token]) -> Option<Claim> {
    const POINTERS: &[&str] = &["is", "be", "to", "matches", "choose", "answer", "so"];
    let line = tokens.rsplit(|token| token.kind == Kind::LineBreak).find(|line| !line.is_empty())?;
    let gives_answer = !marks::marks(line).is_empty() && !line.iter().any(|token| token.is_any(&["not", "than"]));
    // Beside a formula or another letter, as in "from A to B", a capital is a name.
    let is_capital =
        |token: &&Token| token.text.len() == 1 && token.text.starts_with(char::is_uppercase) && !token.is("I");
    let is_prose = line.iter().filter(is_capital).count() <= 1 && !line.iter().any(|token| token.is("="));
    let mut letters = (0..line.len()).filter_map(|at| {
        let before = &line[..at];
        let letter = Letter::first(&line[at..]).filter(|_| line[at].text.starts_with(char::is_uppercase))?;
        let is_named = token::ends_with(before, &["option", "choice"]);
        let is_enclosed = letter.is_bracketed && before.last().is_some_and(|open| open.is("(") && !open.is_attached);
        let lead = before.iter().rev().take(3).find(|token| !token.is_any(&["(", "option", "choice"]));
        // "As stated in option B", `an example of "Begging the question" (B)`.
        let is_cited = matches!(before, [.., verb, _, _] if is_named && verb.is_any(&["stated", "described"]))
            || (is_enclosed && is_prose && lead.is_some_and(|token| token.is("\"")));
        let is_pointed_to = gives_answer || is_cited || lead.is_some_and(|token| token.is_any(POINTERS));
        let is_last_word = letter.rest.len() <= 1 && token::ends_with(before, &["so", "it's"]);
        // An option quoted with its text: `is best described by "B. Moral education"`.
        let is_quoted =
            token::ends_with(before, &["\"", "except"]) || (is_prose && token::ends_with(before, &["is", "to"]));
        let has_text = is_quoted && letter.rest.len() > 1 && line[at + 1].is(".");
        let is_label = (token::ends_with(before, &[":"]) || has_text) && token::starts_with(letter.rest, &["."]);
        (((is_named || is_enclosed) && is_pointed_to) || is_last_word || is_label).then_some(letter)
    });
    let first = letters.next().filter(|_| !is_range(line))?;
    letters.all(|other| other.name == first.name).then(|| claim(first))
}

/// "All options from (B) to (H)".
fn is_range(line: &[Token]) -> bool {
    let after_letter = |at: usize| Some(Letter::first(token::after_phrase(&line[at..], &[&["from", "("]])?)?.rest);
    (0..line.len()).filter_map(after_letter).any(|rest| token::starts_with(rest, &["to"]))
}

/// The only option that is the whole reply, or that the last line gives with its letter: "It is like a B. Electron".
fn quoted(tokens: &[Token], options: &Options) -> Option<Claim> {
    if let Some(letter) = options.spelled_by(tokens) {
        return Some(Claim::Chooses(letter));
    }
    let line = tokens.rsplit(|token| token.kind == Kind::LineBreak).find(|line| !line.is_empty())?;
    let is_doubted = line.iter().any(|token| token.is_any(&["not", "than", "incorrect", "wrong", "unlike", "if"]));
    let first_word = line.iter().position(|token| token.kind == Kind::Word)?;
    let mut letters = (1..line.len()).filter(|&at| line[at].text.starts_with(char::is_uppercase)).filter_map(|at| {
        let letter = Letter::first(&line[at..]).filter(|_| at > first_word)?;
        let text_follows = options.begins(letter.name, token::skip(letter.rest, &[".", ":"]));
        let text_precedes = letter.is_bracketed && options.ends(letter.name, &line[..at - 1]);
        (text_follows || text_precedes).then_some(letter.name)
    });
    let first = letters.next().filter(|_| !is_doubted)?;
    letters.all(|other| other == first).then_some(Claim::Chooses(first))
}

/// The option that the first sentence states, in bold or with its text: "The largest is **B. Jupiter**."
fn opening(tokens: &[Token], options: &Options) -> Option<Claim> {
    let line = token::first_line(token::skip(tokens, &["\n"]));
    let verb = line.iter().position(|token| token.is_any(&["is", "it's"]))?;
    if verb >= token::first_sentence(line).len() || line[..verb].iter().any(|token| token.is_any(&["if", "not"])) {
        return None;
    }
    let after = &line[verb + 1..];
    let start = token::skip(after, &["("]);
    let is_meant =
        |letter: &Letter| start[0].is_bold || options.begins(letter.name, token::skip(letter.rest, &[".", ":"]));
    let after_text = || {
        let open = after.iter().position(|token| token.is("("))?;
        Letter::first(&after[open + 1..]).filter(|letter| options.spelled_by(&after[..open]) == Some(letter.name))
    };
    Letter::first(start).filter(is_meant).or_else(after_text).map(claim)
}

/// The option whose text is all that the reply has in bold.
fn in_bold(tokens: &[Token], options: &Options) -> Option<Claim> {
    let bold = tokens.iter().position(|token| token.is_bold)?..=tokens.iter().rposition(|token| token.is_bold)?;
    let sentence = token::first_sentence(&tokens[token::sentence_start(tokens, *bold.start())..]);
    let is_doubted = sentence.iter().any(|token| token.is_any(&["not", "than", "incorrect", "wrong", "unlike", "if"]));
    options.spelled_by(&tokens[bold]).filter(|_| !is_doubted).map(Claim::Chooses)
}

#[cfg(test)]
mod tests;
