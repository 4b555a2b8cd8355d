//! The exact value of an expression that is a way of writing one number.
//!
//! Those ways are `-1.5`, `3/4`, `\frac{3}{4}`, `1 1/4`, `1.5 × 10^3` and `1.5 million`. Other arithmetic is not
//! worked out, or a reply that repeats the question `17 × 23` would count as having answered it.

use num_rational::BigRational;
use num_traits::{CheckedDiv, Signed, ToPrimitive};

use super::{
    expression, numeral,
    token::{Kind, Token},
};

/// No way of writing one number takes more tokens than this.
const MOST_TOKENS: usize = 24;

#[derive(Clone, Debug, PartialEq)]
pub struct Number(BigRational);

impl Number {
    /// Whether the two differ by no more than the larger tolerance. The comparison is exact, except that a
    /// fraction without an end to its decimals, such as `1/3`, also equals its nearest 64-bit float.
    pub fn is_near(&self, target: &Self, tolerance: f64, relative_tolerance: f64) -> bool {
        if tolerance == f64::INFINITY || relative_tolerance == f64::INFINITY {
            return true;
        }
        // A tolerance of 0.01 means that decimal, and not the float that is nearest to it.
        let exact = |tolerance: f64| numeral::value(&tolerance.max(0.0).abs().to_string()).unwrap_or_default();
        let allowed = exact(tolerance).max(exact(relative_tolerance) * target.0.abs());
        (&self.0 - &target.0).abs() <= allowed || self.rounds_to(target) || target.rounds_to(self)
    }

    pub fn times(&self, factor: u32) -> Self {
        Self(&self.0 * BigRational::from_integer(factor.into()))
    }

    pub fn divided_by(&self, divisor: u32) -> Self {
        Self(&self.0 / BigRational::from_integer(divisor.into()))
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self(&self.0 + &other.0)
    }

    pub fn is_below(&self, bound: u32) -> bool {
        self.0 < BigRational::from_integer(bound.into())
    }

    fn rounds_to(&self, decimal: &Self) -> bool {
        let is_same_float = self.0.to_f64().is_some_and(|float| float.is_normal() && decimal.0.to_f64() == Some(float));
        is_same_float && !decimal.0.is_integer() && self.has_endless_decimals() && !decimal.has_endless_decimals()
    }

    /// The decimals end if the denominator divides a power of ten.
    pub fn has_endless_decimals(&self) -> bool {
        let denominator = self.0.denom();
        let power = BigRational::from_integer(10.into()).pow(denominator.bits().to_i32().unwrap_or(0));
        !(power / denominator).is_integer()
    }
}

/// `None` if the expression is symbolic or is a calculation.
pub fn of_expression(tokens: &[Token]) -> Option<Number> {
    if tokens.len() > MOST_TOKENS || !has_balanced_braces(tokens) {
        return None;
    }
    let (tokens, scale) = match tokens.split_last() {
        Some((last, rest)) if last.kind == Kind::Word => (rest, expression::scale(&[*last])?),
        _ => (tokens, 0),
    };
    let texts: Vec<&str> = tokens.iter().map(|token| token.text).collect();
    let texts = match texts.as_slice() {
        // Without braces, LaTeX takes one digit for each part: `\frac34`.
        [before @ .., r"\frac", both] if both.len() == 2 => {
            [before, &[r"\frac", both.get(..1)?, both.get(1..)?]].concat()
        }
        // A time on the hour.
        [hour, ":", "00"] => vec![*hour],
        _ => texts.into_iter().filter(|text| !matches!(*text, "{" | "}")).collect(),
    };
    Some(Number(signed(&texts, product)? * numeral::power_of_ten(scale)?))
}

/// Unbalanced braces show that the tokens are only a part of a formula.
fn has_balanced_braces(tokens: &[Token]) -> bool {
    let depth = tokens.iter().try_fold(0_usize, |depth, token| match token.text {
        "{" => Some(depth + 1),
        "}" => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0)
}

fn signed(texts: &[&str], unsigned: fn(&[&str]) -> Option<BigRational>) -> Option<BigRational> {
    match texts {
        ["-" | "minus" | "Minus" | "negative" | "Negative", rest @ ..] => unsigned(rest).map(|value| -value),
        ["+", rest @ ..] => unsigned(rest),
        _ => unsigned(texts),
    }
}

/// A fraction, with or without a power of ten.
fn product(texts: &[&str]) -> Option<BigRational> {
    let Some(caret) = texts.iter().position(|&text| text == "^") else { return fraction(texts) };
    let exponent = match &texts[caret + 1..] {
        ["(", inside @ .., ")"] => inside,
        exponent => exponent,
    };
    let exponent = signed(exponent, decimal).filter(BigRational::is_integer)?;
    let power = numeral::power_of_ten(exponent.to_i32()?)?;
    match &texts[..caret] {
        ["10"] => Some(power),
        [factor, "×" | "x", "10"] => Some(numeral::value(factor)? * power),
        _ => None,
    }
}

fn fraction(texts: &[&str]) -> Option<BigRational> {
    match texts {
        [_] => decimal(texts),
        ["(", inside @ .., ")"] => fraction(inside),
        [r"\frac", "-", top, bottom @ ..] => quotient(&["-", top], bottom),
        [r"\frac", top, bottom @ ..] => quotient(&[top], bottom),
        [top, "/", bottom @ ..] => quotient(&[top], bottom),
        [whole, part @ ..] if matches!(part, [r"\frac", ..] | [_, "/", _]) => {
            let whole = numeral::value(whole).filter(BigRational::is_integer)?;
            let part = fraction(part).filter(|part| part.is_positive() && part.numer() < part.denom())?;
            Some(whole + part)
        }
        _ => None,
    }
}

fn quotient(top: &[&str], bottom: &[&str]) -> Option<BigRational> {
    signed(top, decimal)?.checked_div(&signed(bottom, decimal)?)
}

fn decimal(texts: &[&str]) -> Option<BigRational> {
    let [text] = texts else { return None };
    numeral::value(text)
}
