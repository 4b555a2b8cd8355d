//! A number as its cell shows it: 0.5 as `50%`, or 2134 as `02134`.

use crate::numerals;

pub struct ShownNumber {
    pub text: String,
    /// The same number in full, without padding, groups or a currency. A percentage stays one.
    pub plain: String,
    /// Whether `text` is the whole number, and not a rounded one.
    pub is_exact: bool,
    /// Whether the format is part of what the cell says, as `%` and leading zeros are.
    pub has_meaning: bool,
}

/// `format` is Excel's code, such as `0.00%`. `None` if it can't be read.
pub fn show(number: f64, format: &str) -> Option<ShownNumber> {
    let text = sealrun_core::error::without_panic(|| ssfmt::format_default(number, format).ok()).ok()??;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let Some((_, numeral, _)) = numerals::split_off_words(&text) else {
        // An accountant's format shows 0 as a dash.
        return Some(ShownNumber {
            text: number.to_string(),
            plain: number.to_string(),
            is_exact: true,
            has_meaning: false,
        });
    };
    // A `%` in quotes or after a backslash is only a label, and doesn't multiply.
    let is_percentage = format.split('"').step_by(2).any(|part| part.replace("\\%", "").contains('%'));
    let full = if is_percentage { format!("{number}e2").parse().ok()? } else { number };
    let is_exact = magnitude(numeral).is_some_and(|shown| (shown - full.abs()).abs() <= 1e-14 * full.abs());
    let is_padded = numeral.starts_with('0') && numeral[1..].starts_with(|c: char| c.is_ascii_digit());
    let plain = format!("{full}{}", if is_percentage { "%" } else { "" });
    Some(ShownNumber { has_meaning: is_percentage || is_padded, text, plain, is_exact })
}

/// The size of a numeral such as `1,250.5`, `1.5E-03`, `1 1/2` or `555-0100`.
fn magnitude(numeral: &str) -> Option<f64> {
    if let Some((above, below)) = numeral.split_once('/') {
        let (whole, above) = above.trim().split_once(' ').unwrap_or(("0", above));
        return Some(magnitude(whole)? + magnitude(above)? / magnitude(below)?);
    }
    let digits = || numeral.replace(|c: char| !c.is_ascii_digit() && c != '.', "").parse().ok();
    numeral.parse().ok().or_else(digits)
}
