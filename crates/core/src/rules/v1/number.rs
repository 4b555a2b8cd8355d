//! Numbers in running text: `-7`, `1,234.50`, `.5`, `1.5e3`, `3/4`, and their LaTeX spellings.

use std::sync::LazyLock;

use regex::Regex;

pub const MINUS: [char; 2] = ['-', '−'];

pub struct Number {
    value: f64,
    /// The exact value of a whole number, which `value` may have rounded.
    whole: Option<i128>,
}

impl Number {
    pub fn is_near(&self, target: &Self, tolerance: f64, relative_tolerance: f64) -> bool {
        let allowed = tolerance.max(relative_tolerance * target.value.abs());
        match self.whole.zip(target.whole) {
            Some((a, b)) => a.abs_diff(b) as f64 <= allowed,
            // Decimal fractions are rounded when read, so a difference of exactly the tolerance needs some slack.
            None => (self.value - target.value).abs() <= allowed + 4.0 * f64::EPSILON * target.value.abs(),
        }
    }
}

/// The one number of a target. As in GSM8K, working may come before `####`.
pub fn of_target(target: &str) -> Result<Number, &'static str> {
    let target = plain(target.rsplit("####").next().unwrap_or(target));
    let mut numbers = all(&target);
    match (numbers.next(), numbers.next()) {
        (Some(number), None) if number.value.is_finite() => Ok(number),
        (Some(_), Some(_)) => Err("the target holds more than one number"),
        _ => Err("the target is not a number"),
    }
}

/// The last number of an answer.
pub fn last(answer: &str) -> Option<Number> {
    all(&plain(answer)).last()
}

/// Respells typeset numbers, and drops the exponents of units. An ordinary space never groups digits,
/// since it as often parts two numbers.
fn plain(text: &str) -> String {
    static RULES: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        [
            (r"(?:\{,\}|,\\!|\\,|[\u{2009}\u{202f}])([0-9]{3})", ",$1"),
            (r"\\[dt]?frac\{([0-9,]+)\}\{([0-9,]+)\}", "$1/$2"),
            (r"([A-Za-z]\}?)\^(?:[0-9]+|\{-?[0-9]+\})", "$1"),
        ]
        .map(|(pattern, by)| (Regex::new(pattern).expect("the patterns are fixed"), by))
    });
    // Most answers have none of this, and don't wait for the patterns to be compiled.
    let typeset = text.contains(['{', '\\', '^', '\u{2009}', '\u{202f}']);
    let rules = typeset.then(|| RULES.iter()).into_iter().flatten();
    rules.fold(text.to_owned(), |text, (pattern, by)| pattern.replace_all(&text, *by).into_owned())
}

/// Every number in `text`, in order.
fn all(text: &str) -> impl Iterator<Item = Number> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let mut start = at + text[at..].find(|c: char| c.is_ascii_digit())?;
        if text[at..start].strip_suffix('.').is_some()
            && !text[..start - 1].ends_with(|c: char| c.is_alphanumeric() || c == '.')
        {
            start -= 1;
        }
        // After a word or a bracket, a dash is a hyphen or a subtraction.
        let before = text[..start].trim_end_matches(['$', '€', '£']).strip_suffix(MINUS);
        let negative = before.is_some_and(|before| !before.ends_with(|c: char| c.is_alphanumeric() || c == ')'));
        at = start + length(&text[start..]);
        let mut spelled = text[start..at].replace(',', "");
        if negative {
            spelled.insert(0, '-');
        }
        let mut number = Number { value: spelled.parse().unwrap_or(f64::NAN), whole: spelled.parse().ok() };
        if let Some(rest) = text[at..].strip_prefix('/').filter(|rest| digits(rest) > 0 && number.whole.is_some()) {
            let divisor = &rest[..length(rest)];
            at += 1 + divisor.len();
            number = Number { value: number.value / divisor.replace(',', "").parse().unwrap_or(f64::NAN), whole: None };
        }
        Some(number)
    })
}

/// The length of the unsigned number that `text` begins with.
fn length(text: &str) -> usize {
    let mut end = digits(text);
    let grouped = (1..=3).contains(&end);
    while grouped && text[end..].strip_prefix(',').is_some_and(|rest| digits(rest) == 3) {
        end += 4;
    }
    for marks in [&["."][..], &["e", "E", "e-", "E-", "e+", "E+"]] {
        let part = |mark: &&str| text[end..].strip_prefix(mark).map(digits).filter(|&n| n > 0).map(|n| mark.len() + n);
        end += marks.iter().find_map(part).unwrap_or(0);
    }
    end
}

fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}
