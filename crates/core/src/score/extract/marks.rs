//! Finds the places where a reply announces its answer.

use super::token::{self, Kind, Token};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    /// `\boxed{…}` or `<answer>…</answer>`.
    Box,
    /// GSM8K's `####`, which in Markdown is also a heading.
    Hashes,
    /// "The answer is".
    Statement,
    /// "Answer:" or a heading, which may also stand above the working.
    Label,
}

pub struct Mark<'t, 'a> {
    pub style: Style,
    /// The content of a box. For other marks, all that follows until the next mark.
    pub tokens: &'t [Token<'a>],
    /// The index in the reply at which `tokens` end.
    pub end: usize,
    /// True for "If it rains, the answer is 5". Such a mark counts only where no other gives an answer.
    pub is_conditional: bool,
}

/// The word "answer" in several languages.
#[rustfmt::skip]
const ANSWER: &[&[&str]] = &[
    &["answer"], &["answers"], &["final_answer"], &["finalAnswer"], &["correct_answer"], &["correctAnswer"],
    &["respuesta"], &["resposta"], &["risposta"], &["réponse"], &["antwort"],
    &["Ответ"], &["ответ"], &["答", "案"], &["答", "え"], &["正", "解"], &["정", "답"],
];

#[rustfmt::skip]
const IS: &[&[&str]] = &[
    &["is"], &["are"], &["remains"], &["should", "be"], &["must", "be"], &["will", "be"], &["would", "be"],
    &["has", "to", "be"], &["seems", "to", "be"], &["appears", "to", "be"], &["es"], &["é"], &["è"], &["est"], &["ist"],
    &["lautet"], &["是"], &["为"], &["為"], &["选"], &["は"], &["은"],
];

/// Words that may stand between "answer" and "is".
#[rustfmt::skip]
const QUALIFIERS: &[&str] = &[
    "to", "for", "this", "the", "your", "our", "question", "problem", "here", "then", "therefore", "choice", "option",
    "letter", "correcta", "correta", "corretta", "correcte", "final", "finale", "应", "该", "\"", "'",
];

/// Words before "the answer" that show that no answer is being given.
#[rustfmt::skip]
const NOT_GIVING: &[&str] = &[
    "if", "whether", "unless", "suppose", "assume", "assuming", "wrong", "incorrect", "tempting", "check", "checking",
    "verify", "verifying", "previous", "earlier", "initial", "other", "remaining", "each",
];

/// The longest run of qualifiers or articles that is looked through.
const REACH: usize = 5;

/// How many tokens of a mark's sentence are read on either side of it.
const LONGEST_CLAUSE: usize = 40;

/// Every mark, in order.
pub fn marks<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<Mark<'t, 'a>> {
    let mut marks = Vec::new();
    let mut end = tokens.len();
    let mut box_end = tokens.len();
    for at in (0..tokens.len()).rev() {
        let (before, from_here) = tokens[..end].split_at(at);
        let found = match tokens[at].kind {
            Kind::BoxEnd if !is_before_another_box(&tokens[at + 1..]) => {
                box_end = at;
                None
            }
            Kind::BoxStart if !is_after_another_box(before) => {
                end = end.min(box_end);
                Some((Style::Box, &tokens[at + 1..end]))
            }
            Kind::Symbol => token::after_phrase(from_here, &[&["#"; 4]]).map(|rest| (hashes(before), rest)),
            Kind::Word => announcement(before, from_here).or_else(|| correction(from_here)),
            _ => None,
        };
        if let Some((style, tokens)) = found {
            let is_conditional = style == Style::Statement && has_condition(before, tokens) && !corrects(before);
            marks.push(Mark { style, tokens, end, is_conditional });
            end = at;
        }
    }
    marks.reverse();
    marks
}

/// A Markdown heading begins its line, so hashes after a word or an equals sign can only announce the answer.
fn hashes(before: &[Token]) -> Style {
    let is_in_sentence = before.last().is_some_and(|last| last.kind == Kind::Word || last.is("="));
    if is_in_sentence { Style::Statement } else { Style::Hashes }
}

/// `\boxed{A} or \boxed{B}` is read as one box that holds both, so that it is seen to be a hedge.
const BETWEEN_BOXES: &[&str] = &["or", "and", ","];

fn is_before_another_box(after: &[Token]) -> bool {
    let joints = after.iter().take_while(|token| token.is_any(BETWEEN_BOXES)).count();
    joints > 0 && after.get(joints).is_some_and(|token| token.kind == Kind::BoxStart)
}

fn is_after_another_box(before: &[Token]) -> bool {
    let joints = before.iter().rev().take_while(|token| token.is_any(BETWEEN_BOXES)).count();
    joints > 0 && before.iter().nth_back(joints).is_some_and(|token| token.kind == Kind::BoxEnd)
}

/// If `from_here` begins with the word "answer" used as a mark, its style and what follows it.
fn announcement<'t, 'a>(before: &[Token], from_here: &'t [Token<'a>]) -> Option<(Style, &'t [Token<'a>])> {
    let after_word = token::after_phrase(from_here, ANSWER)?;
    let is_article = |token: &&Token| token.is_any(&["the", "my", "our", "this", "that", "correct", "final"]);
    let lead = before.iter().rev().take(REACH).find(|token| !is_article(token));
    // "Short-answer" is a kind of question.
    let is_compound = from_here[0].is_attached && token::ends_with(before, &["-"]);
    if is_compound || lead.is_some_and(|token| token.is_any(NOT_GIVING)) {
        return None;
    }
    let rest = token::skip(after_word, QUALIFIERS);
    if let Some(tokens) = token::after_phrase(rest, IS) {
        let is_supposed =
            is_first_impression(before) || (token::starts_with(rest, &["would"]) && has_condition(before, tokens));
        return (!is_supposed).then_some((Style::Statement, tokens));
    }
    let is_heading = lead.is_none_or(|token| token.kind != Kind::Word) && token::starts_with(rest, &["\n"]);
    // `answer = 5` is a line of code, and the dash of "Answer -5" is a sign.
    let is_equation = token::starts_with(rest, &["="]) && from_here[0].text.starts_with(char::is_uppercase);
    let is_dash = matches!(rest, [dash, next, ..] if dash.is("-") && !next.is_attached);
    let is_label = is_heading || is_equation || is_dash || token::starts_with(rest, &[":", "—"]);
    // "Here is how I got the answer:" stands above an explanation.
    let is_explained = token::starts_with(token::skip(rest, &[":"]), &["\n"])
        && sentence_so_far(before).iter().any(|token| token.is_any(&["how", "why", "explanation"]));
    (is_label && !is_explained).then(|| (Style::Label, &rest[1..]))
}

/// "No, it's B" takes back an earlier answer.
fn correction<'t, 'a>(from_here: &'t [Token<'a>]) -> Option<(Style, &'t [Token<'a>])> {
    let rest = token::after_phrase(from_here, &[&["no", ","], &["wait", ","], &["actually", ","], &["actually"]])?;
    let rest = token::after_phrase(rest, &[&["it's"], &["it", "is"], &["it", "should", "be"]])?;
    Some((Style::Statement, rest))
}

/// The part of a mark's sentence that comes before it.
fn sentence_so_far<'t, 'a>(before: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let before = &before[before.len().saturating_sub(LONGEST_CLAUSE)..];
    &before[token::sentence_start(before, before.len())..]
}

/// Whether the sentence around a mark says "if".
fn has_condition(before: &[Token], after: &[Token]) -> bool {
    let after = token::first_sentence(&after[..after.len().min(LONGEST_CLAUSE)]);
    sentence_so_far(before).iter().chain(after).any(|token| token.is_any(&["if", "otherwise"]))
}

/// Whether the sentence takes back an earlier answer: "Wait, if we count again, the answer is 5".
fn corrects(before: &[Token]) -> bool {
    sentence_so_far(before).iter().any(|token| token.is_any(&["wait", "actually"]))
}

/// Whether the mark only reports what one might think, with no "but" between that and the mark.
fn is_first_impression(before: &[Token]) -> bool {
    const MAY: &[&str] = &["might", "may", "could", "tempting", "tempted"];
    const THINK: &[&str] = &["think", "guess", "expect", "assume", "believe", "seem"];
    const AT_FIRST: &[&[&str]] = &[&["first", "glance"], &["first", "sight"], &["naively"]];
    let is_turn = |token: &Token| token.is_any(&["but", "however", "yet", "actually", "fact", ";"]);
    let clause = sentence_so_far(before).rsplit(is_turn).next().unwrap_or_default();
    (0..clause.len()).any(|at| {
        let may_think = clause[at].is_any(MAY) && token::starts_with(token::skip(&clause[at + 1..], &["to"]), THINK);
        may_think || token::after_phrase(&clause[at..], AT_FIRST).is_some()
    })
}

/// Cuts a reply before each line that opens a new question, as a model does that goes on with a few-shot prompt.
pub fn questions<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    #[rustfmt::skip]
    const OPENERS: &[&[&str]] = &[
        &["question", ":"], &["q", ":"], &["problem", ":"], &["user", ":"], &["human", ":"], &["[", "question", "]"],
        &["the", "following", "are", "multiple"],
    ];
    let mut parts = Vec::new();
    let mut start = 0;
    for at in (0..tokens.len()).filter(|&at| tokens[at].kind == Kind::LineBreak) {
        let line = token::skip(token::first_line(&tokens[at + 1..]), &["#"]);
        if token::after_phrase(line, OPENERS).is_some() || sums_up_examples(line) {
            parts.push(&tokens[start..at]);
            start = at + 1;
        }
    }
    parts.push(&tokens[start..]);
    parts
}

/// "Now, let's summarize all the answers:" goes on to the answers of a few-shot prompt's examples.
fn sums_up_examples(line: &[Token]) -> bool {
    const ALL_ANSWERS: &[&[&str]] =
        &[&["all", "the", "answers"], &["all", "answers"], &["all", "the", "questions"], &["以", "上"], &["所", "有"]];
    token::starts_with(line, &["now"])
        && (0..line.len()).any(|at| token::after_phrase(&line[at..], ALL_ANSWERS).is_some())
}
