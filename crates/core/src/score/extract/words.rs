//! Comparing text without splitting a word or a number: "no" is not in "know", and `5` is not in `-5` or `1/5`.

use aho_corasick::AhoCorasick;

use super::script;
use unicode_normalization::UnicodeNormalization;

/// Makes each run of white space one space, drops it at the ends, and composes accents with their letters.
/// Typeset minus signs and apostrophes become those of a keyboard.
pub fn fold(text: &str, ignore_case: bool) -> String {
    let text: String = text.chars().map(narrow).collect();
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let text = text.replace(script::is_minus, "-").replace(['’', '‘'], "'");
    let text = if ignore_case { text.to_lowercase() } else { text };
    text.nfc().collect()
}

/// The ASCII character for its full-width form, which East Asian keyboards type. NFKC would also make `2²` into `22`.
fn narrow(c: char) -> char {
    const OFFSET: u32 = '！' as u32 - '!' as u32;
    if ('！'..='～').contains(&c) { char::from((c as u32 - OFFSET) as u8) } else { c }
}

/// Folds the text, and drops one final full stop.
pub fn tidy(text: &str, ignore_case: bool) -> String {
    let mut text = fold(text, ignore_case);
    if text.len() > 1 && text.ends_with('.') {
        text.pop();
    }
    text
}

/// Both texts must be folded already.
pub fn begins_with(answer: &str, target: &str) -> bool {
    answer.starts_with(target) && can_cut(answer, target.len())
}

/// Both texts must be folded already.
pub fn ends_with(answer: &str, target: &str) -> bool {
    answer.ends_with(target) && can_start(answer, answer.len() - target.len())
}

/// Both texts must be folded already.
pub fn contains(answer: &str, target: &str) -> bool {
    let is_whole = |start: usize| can_start(answer, start) && can_cut(answer, start + target.len());
    let Some(first) = answer.find(target) else { return false };
    // A whole occurrence may overlap a split one, as `1 1` does in `11 1 1`, and `str` finds no overlapping matches.
    is_whole(first)
        || AhoCorasick::new([target])
            .is_ok_and(|searcher| searcher.find_overlapping_iter(answer).any(|found| is_whole(found.start())))
}

/// Whether a match can start at byte `at`. None starts at the dash of `3-5`, which is no sign.
fn can_start(text: &str, at: usize) -> bool {
    let is_at_dash = matches!(text.as_bytes().split_at(at), ([.., b'0'..=b'9'], [b'-', b'0'..=b'9', ..]));
    can_cut(text, at) && !is_at_dash
}

/// Whether the text can be cut at byte `at` without splitting a word or a number.
fn can_cut(text: &str, at: usize) -> bool {
    text.split_at_checked(at)
        .is_some_and(|(before, after)| !splits_word(before, after) && !splits_number(before, after))
}

fn splits_word(before: &str, after: &str) -> bool {
    let (Some(left), Some(right)) = (before.chars().next_back(), after.chars().next()) else { return false };
    let is_in_word = |c: char| (c.is_alphanumeric() || script::is_combining(c)) && !script::is_unspaced(c);
    let is_negation = left == 'n' && after.starts_with("'t");
    let is_same_word = is_in_word(left) && is_in_word(right) && script::is_hangul(left) == script::is_hangul(right);
    let is_before_unit = left.is_ascii_digit() && starts_with_unit(after);
    (is_same_word && !is_before_unit && !is_korean_ending(before, after)) || is_negation || script::is_combining(right)
}

/// Whether the rest of the word is a particle or the copula, which Korean attaches to a noun: `서울` + `입니다`.
fn is_korean_ending(before: &str, after: &str) -> bool {
    #[rustfmt::skip]
    const ENDINGS: &[&str] = &[
        "입니다", "이다", "이에요", "예요", "이야", "이고", "이며", "이죠", "이지만", "이므로", "이라고", "라고", "이라는", "라는",
        "였다", "이었다", "였습니다", "이었습니다", "에서", "에게", "으로", "부터", "까지", "은", "는", "이", "가", "을", "를", "의",
        "에", "로", "와", "과",
    ];
    let is_whole = |rest: &str| !rest.starts_with(script::is_hangul);
    let Some(ending) = ENDINGS.iter().find(|ending| after.strip_prefix(**ending).is_some_and(is_whole)) else {
        return false;
    };
    // Two single syllables are often one word: `사과` (apple) is not `사` + `과`.
    ending.chars().nth(1).is_some() || before.chars().nth_back(1).is_some_and(script::is_hangul)
}

/// Whether the text begins with a unit that is often attached to its number, as in `42kg`. Other letters may be part
/// of the number or of a name: `5k`, `5th`, `1990s`, `3D`.
fn starts_with_unit(text: &str) -> bool {
    #[rustfmt::skip]
    const UNITS: &[&str] = &[
        "kg", "mg", "lb", "lbs", "oz", "km", "cm", "mm", "nm", "ft", "ml", "ms", "sec", "min", "hr", "hrs", "mph", "hz",
        "khz", "mhz", "ghz", "kb", "mb", "gb", "tb", "kw", "kwh", "kj", "kcal", "mol", "px",
    ];
    UNITS.iter().any(|unit| {
        text.split_at_checked(unit.len())
            .is_some_and(|(word, rest)| word.eq_ignore_ascii_case(unit) && !rest.starts_with(char::is_alphanumeric))
    })
}

fn splits_number(before: &str, after: &str) -> bool {
    /// What can stand between two digits of one number.
    const JOINTS: &[&str] =
        &["", ".", ",", "/", " / ", "⁄", ":", "'", "٫", "٬", "^", "^-", "^{", "^{-", "e-", "e+", "{,}", r"\,", "}{"];
    let is_inside_joint = |joint: &&str| {
        let mut cuts = (0..=joint.len()).filter_map(|at| joint.split_at_checked(at));
        cuts.any(|(head, tail)| {
            before.strip_suffix(head).is_some_and(|before| before.ends_with(is_digit))
                && after.strip_prefix(tail).is_some_and(|after| after.starts_with(is_digit))
        })
    };
    JOINTS.iter().any(is_inside_joint) || drops_prefix(before, after) || splits_at_space(before, after)
}

fn is_digit(c: char) -> bool {
    c.is_numeric() || "〇零一二三四五六七八九十百千万亿".contains(c)
}

/// Whether the cut parts a number from its minus sign or its leading decimal point.
fn drops_prefix(before: &str, after: &str) -> bool {
    /// How much markup may stand between a sign and its digits, as in `-**\$5**`.
    const MOST_MARKUP: usize = 8;
    let is_markup = |c: &char| script::is_currency(*c) || matches!(c, '*' | '_' | '`' | '\\');
    let mut ahead = after.chars().take(MOST_MARKUP).skip_while(is_markup);
    let starts_number = match ahead.next() {
        Some('.') => ahead.next().is_some_and(char::is_numeric),
        first => first.is_some_and(char::is_numeric),
    };
    let mut behind = before.chars().rev().take(MOST_MARKUP).skip_while(is_markup);
    let prefix = behind.next();
    let previous = behind.next();
    // After a digit, a dash joins two numbers, as in `1914-1918`.
    let is_sign = prefix.is_some_and(script::is_minus) && !previous.is_some_and(|c| c.is_ascii_digit());
    let is_point = before.ends_with('.');
    // After a word, a dash is a hyphen and a point is a full stop.
    let follows_word = previous.is_some_and(|c| (c.is_alphabetic() && !script::is_unspaced(c)) || c == '.');
    starts_number && (is_sign || is_point) && !follows_word
}

/// Whether the cut is at the space of `1 000` or `1 1/4`.
fn splits_at_space(before: &str, after: &str) -> bool {
    let Some((before, after)) =
        before.strip_suffix(' ').map(|before| (before, after)).or(after.strip_prefix(' ').map(|after| (before, after)))
    else {
        return false;
    };
    let digits_before = before.bytes().rev().take(4).take_while(u8::is_ascii_digit).count();
    let digits_after = after.bytes().take(4).take_while(u8::is_ascii_digit).count();
    let is_fraction = digits_after > 0 && after[digits_after..].starts_with('/');
    (1..=3).contains(&digits_before) && (digits_after == 3 || is_fraction)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_evens_out_spacing_case_and_accents() {
        assert_eq!(fold("４２ＫＭ²", true), "42km²");
        assert_eq!(fold(" E\u{301}cole \n Nord. ", true), "école nord.");
        assert_eq!(tidy(" New\nYork. ", false), "New York");
        assert_eq!(tidy(".", true), ".");
    }

    #[test]
    fn a_number_is_never_split() {
        for answer in [
            "45",
            "52",
            "-5",
            "–5",
            "-$5",
            r"-\$5",
            "-**5**",
            ".5",
            "-.5",
            "1.5",
            "5.1",
            "1,5",
            "5,000",
            "5 000",
            "1/5",
            "5/8",
            "1 / 5",
            "5 1/2",
            "2^5",
            "1e-5",
            "5:30",
            r"\frac{1}{5}",
            r"\frac{5}{8}",
            "5{,}000",
            "5th",
            "b5",
            "5k",
            "5m",
            "5mins2",
            "1.5kg",
            "3 -5",
        ] {
            assert!(!contains(answer, "5"), "{answer:?}");
        }
        for answer in [
            "5",
            "it is 5.",
            "$5",
            "(5)",
            "5%",
            "4, 5, 6",
            "- 5",
            "top-5",
            "so...5",
            "3-5",
            "5kg",
            "5GB",
            "答案是5个",
            "5입니다",
        ] {
            assert!(contains(answer, "5"), "{answer:?}");
        }
        assert!(contains("it is -5", "-5") && !contains("-$5", "$5") && !contains("十五", "五"));
        assert!(!contains("3-5", "-5") && !ends_with("3-5", "-5"));
    }

    #[test]
    fn a_word_is_split_only_in_a_script_without_spaces() {
        for (answer, target) in
            [("i know", "no"), ("answer: c", "a"), ("can't", "can"), ("нету", "нет"), ("नमस्ते", "नमस"), ("사과", "사")]
        {
            assert!(!contains(answer, target), "{answer:?}");
        }
        for (answer, target) in
            [("i know, no", "no"), ("paris's", "paris"), ("首都是北京市", "北京"), ("是paris吗", "paris")]
        {
            assert!(contains(answer, target), "{answer:?}");
        }
    }

    #[test]
    fn a_korean_noun_is_found_before_its_ending() {
        for (answer, target) in [("답은 서울입니다", "서울"), ("서울이 수도다", "서울"), ("물입니다.", "물")]
        {
            assert!(contains(answer, target), "{answer:?}");
        }
        assert!(!contains("서울대학교", "서울") && !contains("사과", "사") && !contains("서울이야기", "서울"));
    }

    #[test]
    fn a_whole_occurrence_may_overlap_a_split_one() {
        assert!(contains("11 1 1", "1 1"));
    }

    #[test]
    fn the_ends_follow_the_same_rule() {
        assert!(begins_with("no, never", "no") && !begins_with("nothing", "no") && !begins_with("4.5", "4"));
        assert!(ends_with("it is 2", "2") && ends_with("答案是5", "5"));
        assert!(!ends_with("it is 1/5", "5") && !ends_with("it is .5", "5") && !ends_with("", "5"));
    }
}
