//! The number that a reply gives as its answer.
//!
//! The last marked answer counts. A reply without one is read by the number that it opens with, or else by its last
//! sentence that has a number and is no closing remark.

use std::ops::Range;

pub use super::value::Number;
use super::{
    Submission, expression,
    marks::{self, Mark, Style},
    markup, number_words, numeral, quantity,
    question::Question,
    remark::{self, Retraction},
    sentence,
    token::{self, Kind, Token},
    value,
};

/// How many tokens after a number may be its unit.
const LONGEST_UNIT: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// What was read, without markup, in at most 200 characters.
    pub text: String,
    /// Empty if the answer is not one number: it is symbolic, a calculation, a list or a hedge. There are several for one
    /// amount in several units, such as "90 minutes (1.5 hours)", if the question asks for none of them.
    pub values: Vec<Number>,
}

impl Answer {
    fn new(tokens: &[Token], values: Vec<Number>) -> Self {
        Self { text: super::shorten(&token::spell(tokens), 200), values }
    }

    /// The answer that the tokens in `range` spell.
    fn at(tokens: &[Token], range: Range<usize>, question: &Question) -> Self {
        if let Some((stated, values)) = quantity::readings(tokens, &range, question.unit.map(|unit| unit.measure)) {
            return Self::new(&tokens[stated], values);
        }
        let is_in_brackets = token::ends_with(&tokens[..range.start], &["(", "["]);
        let expression = &tokens[range];
        // `(3,4)` is a pair, although `3,4` is a decimal.
        let is_pair = is_in_brackets && matches!(expression, [only] if numeral::has_decimal_comma(only.text));
        let value = value::of_expression(expression).filter(|_| !is_pair);
        // To a question "in millions", "2.5 million" is 2.5. Its target may have all the digits all the same.
        let has_scale = expression::scale(&expression[expression.len().saturating_sub(1)..]).is_some();
        let scaled = value.as_ref().zip(question.scale.filter(|_| has_scale)).map(|(value, by)| value.divided_by(by));
        Self::new(expression, value.into_iter().chain(scaled).collect())
    }
}

/// The one number of a target. As in GSM8K, working may come before `####`.
pub fn of_target(target: &str) -> Result<Number, &'static str> {
    const SYMBOLIC: &str = "the target is symbolic or a calculation, and not a plain number";
    let plain = markup::plain(target.rsplit("####").next().unwrap_or(target));
    let tokens = token::tokens(&plain);
    let numerals = || tokens.iter().filter(|token| token.kind == Kind::Numeral);
    if numerals().any(|token| numeral::has_decimal_comma(token.text) || numeral::is_list(token.text)) {
        return Err("the target's comma may be a decimal sign or part of a list: write decimals with a point");
    }
    let range = match expression::expressions(&tokens).as_slice() {
        [] => return Err("the target is not a number"),
        [range] => range.clone(),
        _ => return Err("the target holds more than one number"),
    };
    // A reply's `2m` is read as two metres, but a target must leave no doubt.
    let is_variable = |next: &Token| expression::is_letter(next) && (next.is_attached || !expression::is_unit(next));
    let has_variable = tokens.get(range.end).is_some_and(is_variable) || tokens[range.end - 1].is("k");
    let has_operator = tokens[range.start..].iter().any(|token| token.is_any(&["!", ":"]));
    let is_bound = tokens.iter().any(|token| token.is_any(&["<", ">", "≤", "≥"]));
    if has_variable || has_operator || is_bound {
        return Err(SYMBOLIC);
    }
    value::of_expression(&tokens[range]).ok_or(SYMBOLIC)
}

/// `None` if the reply has neither a number nor a box.
pub fn of_reply(submission: Submission) -> Option<Answer> {
    let question = &Question::new(submission.question);
    let plain = markup::plain(super::without_reasoning(submission.text));
    let tokens = token::tokens(&plain);
    let spelled = number_words::find(&tokens, question);
    let tokens = number_words::in_digits(&tokens, &spelled);
    let parts = marks::questions(&tokens);
    for part in &parts {
        let retraction = remark::retraction(part);
        if let Some(Retraction { rest, is_sure }) = retraction {
            let has_conclusion =
                !submission.is_cut_off && (is_sure || remark::concludes(rest) || remark::recalculates(rest));
            let corrected = stated(rest, question).or_else(|| has_conclusion.then(|| unmarked(rest, question))?);
            if corrected.is_some() || (is_sure && submission.is_cut_off) {
                return corrected;
            }
        }
        if let Some(answer) = stated(part, question) {
            return Some(answer);
        }
    }
    match parts.as_slice() {
        [first, next, ..] if question.differs_from(next) => unmarked(first, question),
        // The last number of a reply that is cut off is only a step of its working.
        _ if submission.is_cut_off => None,
        _ => unmarked(&tokens, question),
    }
}

/// The number with which the text concludes, before any closing remarks.
fn unmarked(tokens: &[Token], question: &Question) -> Option<Answer> {
    concluded(remark::without_reasons(remark::without_closing(tokens)), question)
}

/// The last marked answer, or the number that stands by itself.
fn stated(tokens: &[Token], question: &Question) -> Option<Answer> {
    let last_marked = |tokens: &[Token], is_conditional: bool| {
        let read = |mark: &Mark| match mark.style {
            Style::Box => boxed(mark.tokens, question),
            _ => announced(tokens, mark, question),
        };
        marks::marks(tokens).iter().rev().filter(|mark| mark.is_conditional == is_conditional).find_map(read)
    };
    last_marked(tokens, false)
        .or_else(|| alone(tokens, question))
        .or_else(|| opening(tokens, question))
        .or_else(|| bold_opening(tokens, question))
        .or_else(|| last_marked(remark::without_closing(tokens), true))
}

/// The answer that a reply gives first and then only explains: a bare number, or a bold one above "Explanation:".
fn opening(tokens: &[Token], question: &Question) -> Option<Answer> {
    let tokens = token::skip(tokens, &["\n"]);
    let (line, rest) = tokens.split_at(token::first_line(tokens).len());
    let is_explained = remark::is_explanation(rest);
    let is_set_off = is_explained || token::first_paragraph(tokens).len() == line.len();
    if !is_set_off || remark::concludes(remark::without_closing(rest)) {
        return None;
    }
    let is_bare = matches!(sentence::numbers(line).as_slice(), [only] if only.start == 0
        && line.len() - only.end <= LONGEST_UNIT && !sentence::begins_with_numbering(line));
    let answer = if is_explained && (is_bare || line.iter().any(remark::is_bold_numeral)) {
        concluded(line, question)
    } else {
        alone(line, question)
    };
    answer.filter(|answer| !answer.values.is_empty())
}

/// "**4 buses** are needed. Three would carry only 120 people": the first sentence has the reply's only bold number, in
/// the unit that is asked for, and nothing concludes after it.
fn bold_opening(tokens: &[Token], question: &Question) -> Option<Answer> {
    let tokens = token::skip(tokens, &["\n"]);
    let (first, rest) = tokens.split_at(token::first_sentence(tokens).len());
    let numbers = sentence::numbers(first);
    let [number] = numbers.as_slice() else { return None };
    let is_asked = first[number.start].is_bold && question.asks_for(&first[number.end..]);
    let is_new = value::of_expression(&first[number.clone()]).is_some_and(|value| !question.gives(&value));
    let goes_on = rest.iter().any(remark::is_bold_numeral) || remark::concludes(remark::without_closing(rest));
    (is_asked && is_new && !goes_on).then(|| Answer::at(first, number.clone(), question))
}

/// The number that the text consists of.
fn alone(tokens: &[Token], question: &Question) -> Option<Answer> {
    const PADDING: &[&str] = &["\n", ".", "!", "\""];
    let tokens = token::skip(tokens, PADDING);
    let tokens = &tokens[..=tokens.iter().rposition(|token| !token.is_any(PADDING))?];
    match expression::expressions(tokens).as_slice() {
        [range] if range.len() == tokens.len() => concluded(tokens, question),
        _ => None,
    }
}

/// A box is the answer even if it holds no number. An empty box only repeats the prompt.
fn boxed(tokens: &[Token], question: &Question) -> Option<Answer> {
    if tokens
        .iter()
        .all(|token| matches!(token.kind, Kind::Symbol | Kind::LineBreak) || token.is_any(&["your", "answer"]))
    {
        return None;
    }
    let Some(first) = sentence::numbers(tokens).into_iter().next() else {
        return alone(tokens, question).or_else(|| Some(Answer::new(tokens, Vec::new())));
    };
    let words_before = tokens[..first.start].iter().filter(|token| token.kind == Kind::Word).count();
    let is_factorial = matches!(&tokens[first.end..], [only] if only.is("!"));
    if is_factorial {
        Some(Answer::new(tokens, Vec::new()))
    } else if words_before > 1 {
        concluded(tokens, question)
    } else {
        Some(Answer::at(tokens, sentence::leading(tokens)?, question))
    }
}

/// The answer in the sentence after a mark. `None` if that sentence has no number, or only begins the working.
fn announced(reply: &[Token], mark: &Mark, question: &Question) -> Option<Answer> {
    #[rustfmt::skip]
    const FILLERS: &[&str] = &[
        "\n", ":", "\"", "'", ",", "=", "≈", "~", "about", "approximately", "around", "roughly", "exactly", "simply",
        "just", "therefore", "thus", "indeed", "actually", "still", "either", "between",
    ];
    let tokens = token::skip_decorated(mark.tokens, FILLERS);
    let fillers = &mark.tokens[..mark.tokens.len() - tokens.len()];
    let sentence = token::first_sentence(tokens);
    let rest = &tokens[sentence.len()..];
    let numbers = sentence::numbers(sentence);
    let Some(first) = numbers.first() else { return alone(sentence, question) };

    let is_on_new_line = fillers.iter().any(|token| token.kind == Kind::LineBreak);
    if (is_on_new_line || mark.style == Style::Hashes) && sentence::begins_with_numbering(tokens) {
        return None;
    }
    let is_label = mark.style == Style::Label || is_on_new_line || token::starts_with(fillers, &[":"]);
    let comes_first = match token::skip(&sentence[..first.start], &["(", "[", "{", "+"]) {
        [variable, equals] => expression::is_letter(variable) && equals.is("=") && !is_label,
        before => before.is_empty(),
    };
    let is_whole_line = numbers.len() == 1 && sentence.len() >= token::first_line(tokens).len();
    let is_direct = match mark.style {
        Style::Hashes => ends_after_unit(&sentence[first.end..]) && !is_title(&sentence[first.end..], rest),
        _ => !is_label || is_whole_line || ends_after_unit(&sentence[first.end..]),
    };
    if comes_first && is_direct {
        return Some(Answer::at(sentence, sentence::leading(sentence)?, question));
    }
    // "The answer is rounded to 2 places" gives no answer, and neither does a label above the working.
    if mark.style == Style::Hashes || !is_label || rest.iter().any(|token| token.is("=")) {
        return None;
    }
    // A label may be followed by several sentences, of which the last concludes.
    let paragraph = token::first_paragraph(tokens);
    let start = mark.end - tokens.len();
    // A label that comes before all working may head the whole reply, which then has its own conclusion.
    let is_first = !reply[..start].iter().rev().any(|token| token.kind == Kind::Numeral);
    let below = &tokens[paragraph.len()..];
    let heads_reply = is_first
        && !paragraph.iter().any(remark::is_bold_numeral)
        && !remark::is_explanation(below)
        && remark::concludes(remark::without_closing(below));
    let section = remark::without_closing(if heads_reply { tokens } else { paragraph });
    concluded(&reply[..start + section.len().max(first.end)], question)
}

/// Whether the words after the number of `#### 2.1 Eggs` are the title of the working `below`, and not a unit.
fn is_title(words: &[Token], below: &[Token]) -> bool {
    let Some(word) = words.first().filter(|word| word.kind == Kind::Word) else { return false };
    let is_capitalized = word.text.starts_with(char::is_uppercase) && word.text.contains(char::is_lowercase);
    below.iter().any(|token| token.is("=") || (is_capitalized && token.kind == Kind::Numeral))
}

/// Whether what follows a number is at most a unit, and not the rest of a sentence or of a calculation.
fn ends_after_unit(tokens: &[Token]) -> bool {
    let words = tokens.iter().take_while(|token| token.kind == Kind::Word).count();
    let goes_on =
        tokens.get(words).is_some_and(|next| next.kind == Kind::Numeral || next.is_any(&["=", "+", "-", "×"]));
    let is_hedged = token::starts_with(tokens, &["or", "to", "and"]);
    is_hedged || (words <= LONGEST_UNIT && !goes_on)
}

/// The answer in the last sentence that has a number.
fn concluded(tokens: &[Token], question: &Question) -> Option<Answer> {
    let range = sentence::concluding(tokens, question)?;
    match &tokens[range.clone()] {
        // The last number of `1,2,3` is 3, as it is with spaces.
        [list] if numeral::is_list(list.text) => {
            let last = Token { text: list.text.rsplit(',').next()?, ..*list };
            Some(Answer::at(&[last], 0..1, question))
        }
        _ => {
            let mut answer = Answer::at(tokens, range.clone(), question);
            answer.values.splice(..0, approximated_fraction(&tokens[..range.start]));
            Some(answer)
        }
    }
}

/// The 1/3 of "1/3 ≈ 0.333" or "1/3, or about 33%", from the text before the estimate.
fn approximated_fraction(before: &[Token]) -> Option<Number> {
    const LINKS: &[&[&str]] = &[&["≈"], &[",", "or", "about"], &[",", "or", "approximately"], &["(", "about"]];
    let exact = expression::expressions(before).pop()?;
    let is_linked = token::after_phrase(&before[exact.end..], LINKS).is_some_and(<[Token]>::is_empty);
    value::of_expression(&before[exact]).filter(|value| is_linked && value.has_endless_decimals())
}

#[cfg(test)]
mod tests;
