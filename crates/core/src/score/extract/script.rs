//! What the readers need to know about characters.

use unicode_normalization::char::canonical_combining_class;

/// Whether `c` belongs to a script that puts no spaces between its words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{0e00}'..='\u{0fff}' // Thai, Lao, Tibetan
        | '\u{1000}'..='\u{109f}' // Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{3005}'..='\u{312f}' // Kana, Bopomofo
        | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}' // Han
        | '\u{ff66}'..='\u{ff9f}' // Half-width kana
    )
}

/// Korean uses spaces, but attaches its endings directly to a numeral or a Latin letter.
pub fn is_hangul(c: char) -> bool {
    matches!(c, '\u{ac00}'..='\u{d7a3}')
}

/// Whether `c` is an accent or a similar sign that belongs to the character before it.
pub fn is_combining(c: char) -> bool {
    !c.is_ascii() && canonical_combining_class(c) != 0
}

/// The ASCII digit for a decimal digit of a widely used script.
pub fn ascii_digit(c: char) -> Option<char> {
    const ZEROS: [char; 18] =
        ['0', '٠', '۰', '०', '০', '੦', '૦', '୦', '௦', '౦', '೦', '൦', '๐', '໐', '༠', '၀', '០', '０'];
    let digit_from = |zero: &char| char::from_digit(u32::from(c).checked_sub(u32::from(*zero))?, 10);
    if c.is_numeric() { ZEROS.iter().find_map(digit_from) } else { None }
}

/// Whether `c` is used as a minus sign. The em dash is only punctuation.
pub fn is_minus(c: char) -> bool {
    matches!(c, '-' | '−' | '–' | '‐' | '‑' | '‒' | '﹣' | '－')
}

pub fn is_currency(c: char) -> bool {
    matches!(c, '$' | '£' | '¥' | '＄' | '￥' | '\u{20a0}'..='\u{20bf}')
}

/// Whether `c` is an emoji that only draws the eye. A cross or a sign of arithmetic says more.
pub fn is_decoration(c: char) -> bool {
    let is_emoji = matches!(c, '\u{2600}'..='\u{27bf}' | '\u{2b00}'..='\u{2bff}' | '\u{1f300}'..='\u{1faff}' | '▶');
    is_emoji && !"❌❎✗✘✕✖☒⛔🚫👎➕➖➗".contains(c)
}
