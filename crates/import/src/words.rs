//! The words that spreadsheets, R and pandas write for a missing value, and for true and false.

const NO_VALUE: [&str; 16] = [
    "na", "n/a", "<na>", "nan", "null", "none", "-", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?",
    "#null!", "#spill!", "#calc!",
];
const TRUE: [&str; 10] = ["true", "t", "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero", "vero"];
const FALSE: [&str; 9] = ["false", "f", "no", "n", "falsch", "nein", "faux", "non", "falso"];

/// Whether this text, among numbers, stands for a missing one.
pub fn is_no_value(text: &str) -> bool {
    is_among(text, &NO_VALUE)
}

/// The truth that a word such as `FALSE` or `yes` states.
pub fn truth(text: &str) -> Option<bool> {
    if is_among(text, &TRUE) { Some(true) } else { is_among(text, &FALSE).then_some(false) }
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()))
}
