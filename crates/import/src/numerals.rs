//! Numbers that are written as text, with either decimal mark: `1,250.5`, `1.250,5`, `1 250,5` and `1,5E-03`.

use sealrun_core::event::DecimalMark;

/// What may group thousands under either decimal mark: spaces of several widths, and apostrophes.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The number in JSON's spelling, but with any leading zeros. Without a `mark`, it must be the same under both.
pub fn read(text: &str, mark: Option<DecimalMark>) -> Option<String> {
    match mark {
        Some(mark) => read_with(text, mark),
        None => read_with(text, DecimalMark::Point).filter(|_| !text.trim_end_matches('.').contains(['.', ','])),
    }
}

/// The number in a text such as `€ 1.250 net`, with what stands before and after it.
pub fn split_off_words(text: &str) -> Option<(&str, &str, &str)> {
    let first_digit = text.find(|c: char| c.is_ascii_digit())?;
    let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
    let start = if [".", ",", "-.", "-,"].contains(&&text[..first_digit]) { first_digit - 1 } else { first_digit };
    Some((&text[..start], &text[start..end], &text[end..]))
}

fn read_with(text: &str, mark: DecimalMark) -> Option<String> {
    let (decimal, thousands) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let text = text.trim();
    let (sign, unsigned) = match text.strip_prefix(['-', '−']) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, decimals) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    let groups: Vec<_> = whole.split(|c| c == thousands || GROUPERS.contains(&c)).collect();
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let has_digits = !whole.is_empty() || !decimals.is_empty();
    if !has_digits || !is_digits(decimals) || !groups.iter().all(|group| is_digits(group)) || !is_grouped(&groups) {
        return None;
    }
    let whole = if whole.is_empty() { "0".into() } else { groups.concat() };
    let point = if decimals.is_empty() { "" } else { "." };
    Some([sign, &whole, point, decimals, exponent].concat()).filter(|number| number.parse::<f64>().is_ok())
}

/// Groups have three digits, apart from the first. In India, all but the last have two.
fn is_grouped(groups: &[&str]) -> bool {
    let [first, middle @ .., last] = groups else { return true };
    let middle_has = |digits: usize| middle.iter().all(|group| group.len() == digits);
    (1..=3).contains(&first.len()) && !first.starts_with('0') && (middle_has(3) || middle_has(2)) && last.len() == 3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mark_reads_only_what_is_well_formed_under_it() {
        for (text, with_point, with_comma) in [
            ("1.250", Some("1.250"), Some("1250")),
            ("1,250", Some("1250"), Some("1.250")),
            ("0.250", Some("0.250"), None),
            ("1250,125", None, Some("1250.125")),
            ("−1.234.567,5", None, Some("-1234567.5")),
            ("1\u{a0}234,5", None, Some("1234.5")),
            ("12,34,567", Some("1234567"), None),
            ("1,5E-03", None, Some("1.5E-03")),
            (".5", Some("0.5"), None),
            ("31.01.2024", None, None),
            ("1,2,3", None, None),
            ("1e", None, None),
            ("-", None, None),
        ] {
            let found = [DecimalMark::Point, DecimalMark::Comma].map(|mark| read(text, Some(mark)));
            assert_eq!([found[0].as_deref(), found[1].as_deref()], [with_point, with_comma], "{text}");
        }
    }
}
