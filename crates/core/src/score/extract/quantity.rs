//! One amount that a reply writes in several units: "2 hours and 30 minutes", "240 minutes, or 4 hours".

use std::ops::Range;

use super::{
    expression,
    token::{self, Token},
    unit::Measure,
    value::{self, Number},
};

/// How many tokens on either side of a number may belong to the same amount.
const REACH: usize = 24;

/// What may stand between an amount and its restatement.
#[rustfmt::skip]
const RESTATING: &[&str] = &[
    ",", "(", "=", "or", "which", "that", "is", "equals", "equal", "equivalent", "to", "i", "e", ".", "exactly",
];

/// An amount, as it is written in one place.
struct Quantity {
    range: Range<usize>,
    /// The units of its parts, largest first. Empty for a bare number.
    measures: Vec<Measure>,
    /// In the smallest unit of the family, or as written for a bare number.
    amount: Number,
}

/// Each way to give as one number the amount that `number` is a part of, with the tokens that state it.
///
/// That is one way if the question has `asked` for a unit that fits. It is none if the amount is written in one unit
/// only: such a number is never converted, since a wrong unit is the reply's mistake.
pub fn readings(
    tokens: &[Token],
    number: &Range<usize>,
    asked: Option<Measure>,
) -> Option<(Range<usize>, Vec<Number>)> {
    let mut quantities = quantities(tokens, number);
    let own = quantities.iter().position(|quantity| quantity.range.contains(&number.start))?;
    let mut first = own;
    let mut last = own;
    while first > 0 && restates(tokens, &mut quantities[first - 1..=first]) {
        first -= 1;
    }
    while last + 1 < quantities.len() && restates(tokens, &mut quantities[last..=last + 1]) {
        last += 1;
    }
    let written: Vec<Measure> = quantities[first..=last].iter().flat_map(|it| &it.measures).copied().collect();
    let [some, _, ..] = written.as_slice() else { return None };
    let measures = asked.filter(|asked| asked.converts_to(*some)).map_or(written.clone(), |asked| vec![asked]);
    let values = measures.iter().map(|measure| quantities[own].amount.divided_by(measure.size)).collect();
    Some((quantities[first].range.start..quantities[last].range.end, values))
}

/// The amounts near `number`, in order. Parts in ever smaller units are joined.
fn quantities(tokens: &[Token], number: &Range<usize>) -> Vec<Quantity> {
    let start = number.start.saturating_sub(REACH);
    let near = &tokens[start..tokens.len().min(number.end + REACH)];
    let mut quantities: Vec<Quantity> = Vec::new();
    for range in expression::expressions(near) {
        let Some(written) = value::of_expression(&near[range.clone()]) else { continue };
        let measure = near.get(range.end).and_then(Measure::of);
        let part = Quantity {
            range: start + range.start..start + range.end + usize::from(measure.is_some()),
            measures: measure.into_iter().collect(),
            amount: written.times(measure.map_or(1, |measure| measure.size)),
        };
        match quantities.last_mut().filter(|whole| continues(tokens, whole, &part)) {
            Some(whole) => {
                whole.range.end = part.range.end;
                whole.measures.extend(part.measures);
                whole.amount = whole.amount.plus(&part.amount);
            }
            None => quantities.push(part),
        }
    }
    quantities
}

/// Whether `part` is the "30 minutes" of "2 hours and 30 minutes".
fn continues(tokens: &[Token], whole: &Quantity, part: &Quantity) -> bool {
    let (Some(larger), Some(smaller)) = (whole.measures.last(), part.measures.first()) else { return false };
    let between = tokens.get(whole.range.end..part.range.start).unwrap_or_default();
    larger.converts_to(*smaller) && part.amount.is_below(larger.size) && token::skip(between, &[",", "and"]).is_empty()
}

/// Whether two neighbours are one amount. If so, a bare number among them gets the unit that this implies.
fn restates(tokens: &[Token], pair: &mut [Quantity]) -> bool {
    let [left, right] = pair else { return false };
    let between = tokens.get(left.range.end..right.range.start).unwrap_or_default();
    if between.is_empty() || !token::skip(between, RESTATING).is_empty() {
        return false;
    }
    match (left.measures.first().copied(), right.measures.first().copied()) {
        (Some(first), Some(second)) => first.converts_to(second) && left.amount == right.amount,
        (None, Some(_)) => takes_unit_from(left, right),
        (Some(_), None) => takes_unit_from(right, left),
        (None, None) => false,
    }
}

fn takes_unit_from(bare: &mut Quantity, other: &Quantity) -> bool {
    let whole = other.measures[0].unwritten_whole().filter(|whole| bare.amount.times(whole.size) == other.amount);
    if let Some(whole) = whole {
        bare.measures.push(whole);
        bare.amount = other.amount.clone();
    }
    whole.is_some()
}
