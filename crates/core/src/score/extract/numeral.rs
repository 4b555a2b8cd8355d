//! Digits with their separators: `1,234.5`, `1.234,5`, `1 000`, `1,00,000`, `.5` and `1.5e3`.

use num_rational::BigRational;

/// Longer numerals and larger exponents have no value, which bounds the cost of exact arithmetic.
const MOST_DIGITS: usize = 5000;

/// How many ASCII digits `text` begins with.
pub fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// The length of the numeral that `text` begins with.
pub fn length(text: &str) -> usize {
    let digits_after = |at: usize, separator: &str| text[at..].strip_prefix(separator).map_or(0, digits);
    let mut end = digits(text);
    let can_be_grouped = (1..=3).contains(&end) && !text.starts_with('0');
    for separator in [" ", "'", "_"] {
        while can_be_grouped && digits_after(end, separator) == 3 {
            end += 4;
        }
    }
    while let Some(count) = [".", ","].into_iter().map(|separator| digits_after(end, separator)).find(|&n| n > 0) {
        end += 1 + count;
    }
    let exponent = ["e", "E", "e-", "E-", "e+", "E+"].into_iter().find(|mark| digits_after(end, mark) > 0);
    end + exponent.map_or(0, |mark| mark.len() + digits_after(end, mark))
}

/// The exact value of a numeral. `None` if its separators make no sense, as in `1.2.3`.
pub fn value(numeral: &str) -> Option<BigRational> {
    if numeral.len() > MOST_DIGITS || length(numeral) != numeral.len() {
        return None;
    }
    let (mantissa, exponent) = numeral.split_once(['e', 'E']).unwrap_or((numeral, "0"));
    let (whole, decimals) = split_decimals(mantissa)?;
    let all_digits: String = whole.chars().chain(decimals.chars()).filter(char::is_ascii_digit).collect();
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(i32::try_from(decimals.len()).ok()?)?;
    Some(all_digits.parse::<BigRational>().ok()? * power_of_ten(exponent)?)
}

pub fn power_of_ten(exponent: i32) -> Option<BigRational> {
    (exponent.unsigned_abs() as usize <= MOST_DIGITS).then(|| BigRational::from_integer(10.into()).pow(exponent))
}

/// Whether the numeral only makes sense with a comma as its decimal sign, as `3,5` does.
pub fn has_decimal_comma(numeral: &str) -> bool {
    split_decimals(numeral).is_some_and(|(whole, _)| numeral[whole.len()..].starts_with(','))
}

/// Whether the numeral is really a list without spaces, such as `1,2,3`.
pub fn is_list(numeral: &str) -> bool {
    numeral.contains(',') && split_decimals(numeral.split(['e', 'E']).next().unwrap_or(numeral)).is_none()
}

/// The whole part and the decimals. The English reading comes first, so `1,234` is whole and `1.234` is not.
fn split_decimals(mantissa: &str) -> Option<(&str, &str)> {
    ['.', ','].into_iter().find_map(|decimal_sign| {
        let (whole, decimals) = mantissa.split_once(decimal_sign).unwrap_or((mantissa, ""));
        (is_well_grouped(whole) && digits(decimals) == decimals.len()).then_some((whole, decimals))
    })
}

/// Groups have three digits. In India, all but the last have two.
fn is_well_grouped(whole: &str) -> bool {
    let groups: Vec<&str> = whole.split(|c: char| !c.is_ascii_digit()).collect();
    let [first, middle @ .., last] = groups.as_slice() else { return true };
    let middle_has = |length: usize| middle.iter().all(|group| group.len() == length);
    (1..=3).contains(&first.len()) && !first.starts_with('0') && (middle_has(3) || middle_has(2)) && last.len() == 3
}
