//! The letter that an answer chooses.

use std::sync::LazyLock;

use regex::Regex;

/// The last letter that follows the word "answer", or else the one that the text begins with. A
/// letter counts only if no word goes on after it, so that "A dog" and "I think" choose nothing.
pub fn chosen(answer: &str) -> Option<char> {
    const LETTER: &str = r"[*_(\[{$ ]*([A-Za-z])(?:[)\]}*$:]|[.,;!](?:\s|$)|[ \t]*(?:\r?\n|$))";
    static STATED: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"(?i:\banswer\b[*_]*(?:\s+is\b\s*:?|\s*:))[*_]*\s*(?i:option\s+|\$?\\boxed)?";
        Regex::new(&[words, LETTER].concat()).expect("the pattern is fixed")
    });
    static LEADING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&[r"^\s*", LETTER].concat()).expect("the pattern is fixed"));
    let found = STATED.captures_iter(answer).last().or_else(|| LEADING.captures(answer))?;
    found[1].chars().next().map(|letter| letter.to_ascii_uppercase())
}

/// `first` is the number that stands for A.
pub fn of_target(target: &str, first: Option<u64>) -> Result<char, &'static str> {
    let target = target.trim().trim_start_matches('(').trim_end_matches([')', '.']);
    match (target.as_bytes(), target.parse::<u64>()) {
        ([letter], _) if letter.is_ascii_alphabetic() => Ok(char::from(letter.to_ascii_uppercase())),
        (_, Ok(number)) => {
            let first =
                first.ok_or("the target is a number, and the scorer's `first` doesn't say whether A is 0 or 1")?;
            let index =
                number.checked_sub(first).filter(|&index| index < 26).ok_or("the target is no letter's number")?;
            Ok(char::from(b'A' + index as u8))
        }
        _ => Err("the target is not a letter"),
    }
}
