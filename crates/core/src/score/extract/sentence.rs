//! Which of the numbers in a sentence is the answer.
//!
//! Each function gives a range of tokens. For a hedge such as "5 or 6" the range covers both numbers, and so has no
//! value.

use std::ops::Range;

use super::{
    expression,
    question::Question,
    token::{self, Kind, Token},
    unit::{self, Unit},
    value,
};

/// Words that open a phrase about a number that was just given: "$18 in 7 days", "$18, because she sells 9".
const QUALIFYING: &[&str] = &[
    "in",
    "for",
    "after",
    "over",
    "within",
    "during",
    "by",
    "to",
    "on",
    "at",
    "with",
    "from",
    "per",
    "than",
    "out",
    "if",
    "when",
    "because",
    "since",
    "as",
    "including",
];

/// Words that end such a phrase, because the sentence goes on to its point: "5 pens at $2 cost $10".
const RESUMING: &[&str] = &["=", "≈", "is", "are", "was", "be", "cost", "costs", "total", "get"];

/// Words that lead from one number to a further one: "24 pens in packs of 6 gives 4 packs".
#[rustfmt::skip]
const DERIVING: &[&str] = &[
    "equal", "equals", "gives", "results", "resulting", "leaves", "leaving", "totaling", "comes", "amounts", "round",
    "rounds", "rounded", "up", "down", "rather", "so", "means", "bringing",
];

/// A sentence with more numbers than this is a list, and not a conclusion.
const MOST_NUMBERS: usize = 8;

/// The part that a number plays in its sentence.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Main,
    /// It follows one of the [`DERIVING`] words.
    Derived,
    /// It follows one of the [`QUALIFYING`] words.
    Qualifying,
    /// It is in the phrase that opens "At 6 minutes a page, he needs 180 minutes", and another number follows that.
    Premise,
    InBrackets,
}

/// The expressions that could be an answer, which leaves out "not 5", "step 2", "horse #2" and "to 2 decimal places".
pub fn numbers(tokens: &[Token]) -> Vec<Range<usize>> {
    const PRECISION: &[&str] = &["decimal", "decimals", "places", "significant", "sig", "dp", "sf"];
    let mut numbers = expression::expressions(tokens);
    numbers.retain(|number| {
        let before = &tokens[..number.start];
        let after = &tokens[number.end..];
        let is_precision = token::ends_with(before, &["to"]) && token::starts_with(after, PRECISION);
        let is_name = matches!(before, [.., word, sign] if word.kind == Kind::Word && sign.is("#"));
        !is_precision && !is_name && !token::ends_with(before, &["not", "isn't", "step", "nearest"])
    });
    numbers
}

/// Whether the text begins like an item of a numbered list: "1. Count the eggs".
pub fn begins_with_numbering(tokens: &[Token]) -> bool {
    let [number, point, word, ..] = tokens else { return false };
    number.kind == Kind::Numeral && number.text.len() <= 2 && point.is_any(&[".", ")", ":"]) && word.kind == Kind::Word
}

/// The first number, or the result of the calculation that it begins: 18 in "9 × 2 = 18, for 7 days".
pub fn leading(tokens: &[Token]) -> Option<Range<usize>> {
    const NEW_CLAUSE: &[&str] = &[",", ";", "(", "because", "since", "as", "which", "and", "or", "if", "when", "with"];
    let numbers = numbers(tokens);
    let mut index = 0;
    for next in 1..numbers.len() {
        let between = &tokens[numbers[next - 1].end..numbers[next].start];
        let is_correction = token::ends_with(between, &["rather"]);
        if gives_result(between) && is_calculation(tokens, &numbers[index..next]) {
            index = next;
            continue;
        }
        if !is_correction && between.iter().any(|token| token.is_any(NEW_CLAUSE)) {
            break;
        }
        // `1/3 ≈ 0.33` keeps the exact number, and `\sqrt{2} ≈ 1.41` takes the only one.
        let is_estimate = token::ends_with(between, &["≈"]) && value_at(tokens, &numbers[index]).is_none();
        if is_correction || is_estimate || token::ends_with(between, &["="]) {
            index = next;
        }
    }
    let number = numbers.get(index)?;
    let is_alternative = |next: &&Range<usize>| are_alternatives(tokens, number, next, &["or", "to", "and", ",", ";"]);
    let last = numbers.get(index + 1).filter(is_alternative).unwrap_or(number);
    Some(number.start..last.end)
}

/// Whether the words between two numbers say that the second is what the first comes to.
fn gives_result(between: &[Token]) -> bool {
    const LINKS: &[&[&str]] = &[&["is", "equal", "to"], &["is"], &["equals"], &["gives"], &["makes"]];
    let rest = token::after_phrase(token::skip(between, &[",", "which", "that"]), LINKS)
        .or_else(|| token::after_phrase(between, &[&[",", "or"]]));
    rest.is_some_and(|rest| token::skip(rest, &["about", "approximately"]).is_empty())
}

/// Whether the numbers make up something that is still to be worked out: "9 times 2", "20% of 50".
fn is_calculation(tokens: &[Token], numbers: &[Range<usize>]) -> bool {
    match numbers {
        [only] => value_at(tokens, only).is_none(),
        [share, whole] => {
            token::after_phrase(&tokens[share.end..whole.start], &[&["%", "of"]]).is_some_and(|rest| rest.is_empty())
        }
        _ => false,
    }
}

/// The answer in the last sentence that has a number. Of several numbers there, it is:
///
/// 1. the only one in bold, or else
/// 2. the one that repeats the result of the last calculation, or else
/// 3. the last one that is not in a qualifying phrase.
///
/// The last two give way to a number in the unit that the question asks for.
pub fn concluding(tokens: &[Token], question: &Question) -> Option<Range<usize>> {
    let mut all = numbers(tokens);
    all.retain(|number| {
        let begins_later_line = token::ends_with(&tokens[..number.start], &["\n"]);
        !(begins_later_line && begins_with_numbering(&tokens[number.start..]))
    });
    let start = token::sentence_start(tokens, all.last()?.start);
    let numbers = &all[all.partition_point(|number| number.start < start)..];
    let is_result = |number: &&Range<usize>| token::ends_with(&tokens[..number.start], &["=", "≈"]);
    let roles = roles(tokens, start, numbers);
    // A calculation in this sentence is read like any other number, unless it is an aside: "8 slices (13 - 5 = 8)".
    let ends_with_aside = roles.last() == Some(&Role::InBrackets);
    let result = all.iter().rfind(is_result).filter(|result| result.start < start || ends_with_aside);
    let by_grammar = result
        .and_then(|result| repetition(tokens, numbers, &roles, result))
        .or_else(|| roles.iter().rposition(|role| matches!(role, Role::Main | Role::Derived)))
        .unwrap_or(numbers.len() - 1);
    let index = only_bold(tokens, numbers)
        .or_else(|| broken_down(tokens, numbers, question))
        .or_else(|| in_asked_unit(tokens, numbers, &numbers[by_grammar], question))
        .unwrap_or(by_grammar);
    let with_neighbours = &numbers[index.saturating_sub(1)..numbers.len().min(index + 2)];
    let hedge = with_neighbours.windows(2).find(|pair| are_alternatives(tokens, &pair[0], &pair[1], &["or"]));
    Some(hedge.map_or(numbers[index].clone(), |pair| pair[0].start..pair[1].end))
}

fn only_bold(tokens: &[Token], numbers: &[Range<usize>]) -> Option<usize> {
    let mut bold = (0..numbers.len()).filter(|&index| tokens[numbers[index].start].is_bold);
    let index = bold.next().filter(|_| bold.next().is_none())?;
    // In "**Day 3:** 2 + 5 = 7" the bold part is a heading.
    let is_heading = tokens[numbers[index].end..numbers.last()?.end].iter().any(|token| token.is(":"));
    (!is_heading).then_some(index)
}

/// The first number of "You need 4 buses: 3 full ones and 1 for the rest", if it is of what is asked for.
fn broken_down(tokens: &[Token], numbers: &[Range<usize>], question: &Question) -> Option<usize> {
    let [total, part, .., last] = numbers else { return None };
    let between = &tokens[total.end..part.start];
    let is_total = between.len() <= 3 && token::ends_with(between, &[":"]) && question.asks_for(between);
    let is_new = value_at(tokens, total).is_some_and(|value| !question.gives(&value));
    let calculates = tokens[part.start..last.start].iter().any(|token| token.is("="));
    (is_total && is_new && !calculates).then_some(0)
}

/// The only number that has the unit which is asked for, if `chosen` has another. A number that the question gives is
/// only being repeated.
fn in_asked_unit(
    tokens: &[Token],
    numbers: &[Range<usize>],
    chosen: &Range<usize>,
    question: &Question,
) -> Option<usize> {
    let is_given = |number: &Range<usize>| value_at(tokens, number).is_none_or(|value| question.gives(&value));
    let after = &tokens[chosen.end..];
    // A noun that the question doesn't have may be another word for what it counts.
    let is_other_unit = match question.unit {
        Some(unit) => Unit::first(after).is_some() || is_given(chosen) || unit.measure.is_share(),
        None => is_given(chosen) && !unit::counted(after).is_empty(),
    };
    let is_result = token::ends_with(&tokens[..chosen.start], &["=", "≈"]);
    if !is_other_unit || is_result || question.asks_for(after) || numbers.len() > MOST_NUMBERS {
        return None;
    }
    let fits = |&index: &usize| question.asks_for(&tokens[numbers[index].end..]) && !is_given(&numbers[index]);
    let mut fitting = (0..numbers.len()).filter(fits);
    fitting.next().filter(|_| fitting.next().is_none())
}

/// Which of `numbers` has the value of `result`, unless the sentence derives another number from it.
fn repetition(tokens: &[Token], numbers: &[Range<usize>], roles: &[Role], result: &Range<usize>) -> Option<usize> {
    let result = value_at(tokens, result)?;
    let is_same = |&index: &usize| value_at(tokens, &numbers[index]).as_ref() == Some(&result);
    let index = (0..numbers.len())
        .take(MOST_NUMBERS)
        .filter(|&index| !matches!(roles[index], Role::InBrackets | Role::Premise))
        .find(is_same)?;
    (!roles[index + 1..].contains(&Role::Derived)).then_some(index)
}

/// The role of each number in the sentence that begins at `start`.
fn roles(tokens: &[Token], start: usize, numbers: &[Range<usize>]) -> Vec<Role> {
    let mut roles = Vec::new();
    let mut role = Role::Main;
    let mut is_in_brackets = false;
    // The "is" of "$18, as the price is $2" doesn't lead back to the point.
    let mut is_in_reason = false;
    let mut is_bringing = false;
    let mut premises = 0;
    let first_words = token::opening_words(tokens, start);
    let first_words = if begins_with_numbering(first_words) { &first_words[2..] } else { first_words };
    let opening = token::skip(first_words, &["so", "therefore", "thus", "answer", ":", ","]);
    let mut is_in_opening = token::starts_with(opening, QUALIFYING);
    for at in start..tokens.len() {
        let Some(next_number) = numbers.get(roles.len()) else { break };
        let token = &tokens[at];
        if at == next_number.start {
            roles.push(if is_in_brackets { Role::InBrackets } else { role });
        }
        // The "in" of "resulting in" opens no phrase, and nor does the "to" of "bringing the total to".
        let leads_to_result = token::ends_with(&tokens[..at], DERIVING) || (is_bringing && token.is("to"));
        let opens_phrase = token.is_any(QUALIFYING) && !leads_to_result;
        is_bringing = token.is("bringing") || (is_bringing && token.kind == Kind::Word && !token.is("to"));
        if token.is_any(&["(", ")", "[", "]"]) {
            is_in_brackets = token.is_any(&["(", "["]);
        }
        is_in_opening &= !(roles.is_empty() && token.is(",") && at >= tokens.len() - opening.len());
        // Before the first number, there is nothing to qualify. The "by" of "36 divided by 2" is part of a number.
        if roles.is_empty() || is_in_brackets || at < numbers[roles.len() - 1].end {
            continue;
        }
        let begins_reason = token.is_any(&["because", "since", "as"]) && token::ends_with(&tokens[..at], &[","]);
        is_in_reason = begins_reason || (is_in_reason && !token.is_any(&[",", ";", "so", "="]));
        if token::after_phrase(&tokens[at.saturating_sub(2)..], &[&["for", "a", "total", "of"]]).is_some() {
            role = Role::Derived;
        } else if is_in_opening && token.is(",") {
            is_in_opening = false;
            premises = roles.len();
            role = Role::Main;
        } else if opens_phrase || token.is("that") {
            role = Role::Qualifying;
        } else if token.is_any(DERIVING) {
            role = Role::Derived;
        } else if token.is_any(RESUMING) && role == Role::Qualifying && !is_in_reason {
            role = Role::Main;
        }
    }
    if roles[premises..].iter().any(|role| matches!(role, Role::Main | Role::Derived)) {
        roles[..premises].fill(Role::Premise);
    }
    roles
}

/// Whether two different numbers are offered side by side, as in "5 or 6". With different units, as in "90 minutes
/// or 1.5 hours", the second only restates the first.
fn are_alternatives(tokens: &[Token], first: &Range<usize>, second: &Range<usize>, joints: &[&str]) -> bool {
    let unit_of = |number: &Range<usize>| {
        let is_unit = |next: &&Token| (next.kind == Kind::Word || next.is("%")) && !next.is_any(joints);
        tokens.get(number.end).filter(is_unit)
    };
    let between = &tokens[first.end..second.start];
    let after_unit = between.get(usize::from(unit_of(first).is_some())..).unwrap_or_default();
    let is_filler = |token: &Token| {
        token.is_box_edge()
            || token.is_any(&[",", "(", "=", "maybe", "perhaps", "possibly"])
            || expression::is_letter(token)
    };
    let has_joint = after_unit.iter().any(|token| token.is_any(joints));
    let has_nothing_else = after_unit.iter().all(|token| token.is_any(joints) || is_filler(token));
    let has_same_unit = match (unit_of(first), unit_of(second)) {
        (Some(first), Some(second)) => first.is(second.text),
        // "5 or 6 apples" shares its unit. "0.5 or 50%" and "18, 9 eggs at $2" don't.
        (None, Some(second)) => !second.is_any(&["%", "percent", "cents"]) && !token::ends_with(between, &[","]),
        (Some(_), None) => false,
        (None, None) => true,
    };
    has_joint && has_nothing_else && has_same_unit && value_at(tokens, first) != value_at(tokens, second)
}

fn value_at(tokens: &[Token], number: &Range<usize>) -> Option<value::Number> {
    value::of_expression(&tokens[number.clone()])
}
