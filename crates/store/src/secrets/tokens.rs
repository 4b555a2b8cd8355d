//! What keys and tokens look like, as opposed to words.
//!
//! The crate `leakguard` maintains the shapes of the common services. This file adds those of model providers and package
//! registries that it lacks, and leaves out the examples that documentation and code are full of.

use std::{ops::Range, sync::LazyLock};

use leakguard::{Kind, Redactor};

/// No well-known token is shorter.
const MIN_TOKEN_BYTES: usize = 20;
/// The prefixes that `leakguard` lacks, each with the fewest characters that follow it.
const PREFIXES: [(&str, usize); 13] = [
    ("hf_", 30),
    ("gsk_", 30),
    ("xai-", 30),
    ("pplx-", 30),
    ("nvapi-", 30),
    ("csk-", 30),
    ("r8_", 30),
    ("tgp_v1_", 30),
    ("tvly-", 24),
    ("glpat-", 20),
    ("npm_", 36),
    ("pypi-", 50),
    ("SEALRUN-PRIVATE-KEY-", 30),
];
/// What `leakguard` finds although it is no secret: Stripe's publishable keys, and AWS's ids of users, groups and roles.
const PUBLIC_PREFIXES: [&str; 6] = ["pk_", "AIDA", "AGPA", "AROA", "AIPA", "ANPA"];
/// Parts of made-up tokens, in lower case. The last is the content of the usual example of a JSON Web Token.
const EXAMPLES: [&str; 6] = ["example", "xxxxxx", "your_", "your-", "placeholder", "eyjzdwiioiixmjm0nty3odkw"];

static DETECTOR: LazyLock<Redactor> = LazyLock::new(|| {
    Redactor::only(&[
        Kind::AwsAccessKey,
        Kind::DiscordToken,
        Kind::GitHubToken,
        Kind::GoogleApiKey,
        Kind::Jwt,
        Kind::OpenAiKey,
        Kind::SlackToken,
        Kind::StripeKey,
        Kind::TelegramToken,
    ])
});

/// The place of each token with a well-known shape, in plain text or in JSON.
pub fn find(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for run in runs(bytes, MIN_TOKEN_BYTES, &TOKEN) {
        let text = str::from_utf8(&bytes[run.clone()]).expect("a run is ASCII");
        let tokens = in_run(text).map(|token| run.start + token.start..run.start + token.end);
        found.extend(tokens.filter(|token| !is_chance_in_base64(bytes, token)));
    }
    found
}

/// The shape of Google's keys is so loose that the signatures and pictures of a large run have it now and then, beside a
/// `+` or a `/`. Nearly all real keys go on with `Sy`, so in such a place only those count.
fn is_chance_in_base64(bytes: &[u8], token: &Range<usize>) -> bool {
    let neighbours = [bytes[..token.start].last(), bytes.get(token.end)];
    let is_in_base64 = neighbours.into_iter().flatten().any(|byte| b"+/".contains(byte));
    let is_loose = bytes[token.clone()].strip_prefix(b"AIza").is_some_and(|rest| !rest.starts_with(b"Sy"));
    is_loose && is_in_base64 && bytes[token.clone()].iter().all(u8::is_ascii_alphanumeric)
}

/// The tokens in a run of letters, digits and `_-.:`.
fn in_run(text: &str) -> impl Iterator<Item = Range<usize>> {
    let starts = || std::iter::once(0).chain(text.match_indices(['.', ':']).map(|(at, _)| at + 1));
    let own = starts().filter_map(|start| {
        let word = text[start..].split(['.', ':']).next()?;
        let fits = |(prefix, least): &(&str, usize)| word.strip_prefix(prefix).is_some_and(|rest| rest.len() >= *least);
        PREFIXES.iter().any(fits).then_some(start..start + word.len())
    });
    // Encoded data has any short prefix by chance, so a token must begin a word.
    let begins_word = |token: &Range<usize>| token.start == 0 || text[..token.start].ends_with(['.', ':']);
    let known = DETECTOR.find(text).into_iter().map(|found| found.start..found.end).filter(begins_word);
    let is_secret = |token: &str| looks_generated(token) && !PUBLIC_PREFIXES.iter().any(|it| token.starts_with(it));
    own.chain(known).filter(move |token| is_secret(&text[token.clone()]))
}

/// A set of bytes. It is a table, since comparisons are slow on random text, where no branch can be foreseen.
pub struct Alphabet([bool; 256]);

impl Alphabet {
    /// The digits, the first so many letters in both cases, and these signs.
    pub const fn new(letters: u8, signs: &[u8]) -> Self {
        let mut table = [false; 256];
        let mut byte = 0_u8;
        while byte < 128 {
            let is_letter = byte.is_ascii_alphabetic() && byte.to_ascii_lowercase() - b'a' < letters;
            table[byte as usize] = is_letter || byte.is_ascii_digit();
            byte += 1;
        }
        let mut n = 0;
        while n < signs.len() {
            table[signs[n] as usize] = true;
            n += 1;
        }
        Self(table)
    }

    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }

    /// How many of its bytes `bytes` begin with.
    pub fn span(&self, bytes: &[u8]) -> usize {
        bytes.iter().position(|&byte| !self.has(byte)).unwrap_or(bytes.len())
    }
}

static HEX: Alphabet = Alphabet::new(6, b"");
static TOKEN: Alphabet = Alphabet::new(26, b"_-.:");

/// Each run of at least `least` bytes of an alphabet, without the end of an escape that it begins in. A run of hex
/// digits alone is taken for a hash, and left out.
pub fn runs(bytes: &[u8], least: usize, alphabet: &Alphabet) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        loop {
            // If the last byte of the shortest run from here is no part, no run begins before that byte.
            let shortest = bytes.get(next..next + least)?;
            if let Some(gap) = shortest.iter().rposition(|&byte| !alphabet.has(byte)) {
                next += gap + 1;
                continue;
            }
            let start = next;
            next += HEX.span(&bytes[next..]);
            let after_hex = alphabet.span(&bytes[next..]);
            if after_hex == 0 {
                continue;
            }
            next += after_hex;
            let skipped = (1..=5).find(|more| start + more < next && ends_with_escape(&bytes[..start + more]));
            let run = start + skipped.unwrap_or(0)..next;
            if HEX.span(&bytes[run.clone()]) < run.len() {
                return Some(run);
            }
        }
    })
}

/// Whether the last letter or digit of `bytes` belongs to an escape, as in `\n`, `\u003c`, `%20` or a colour's `[31m`.
pub fn ends_with_escape(bytes: &[u8]) -> bool {
    match bytes {
        [.., b'\\', b'n' | b'r' | b't'] => true,
        [.., b'\\', b'u', a, b, c, d] => [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()),
        [.., b'%', a, b] if a.is_ascii_digit() && b.is_ascii_hexdigit() => true,
        [before @ .., b'm'] => {
            let code = before.iter().rev().take_while(|byte| byte.is_ascii_digit() || **byte == b';').count();
            code > 0 && before[..before.len() - code].ends_with(b"[")
        }
        _ => false,
    }
}

/// Whether `text` has a stretch that no person would write as a name, and is no example.
pub fn looks_generated(text: &str) -> bool {
    const LEAST: usize = 10;
    let lower = text.to_ascii_lowercase();
    let mut stretches = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|stretch| stretch.len() >= LEAST);
    let is_generated = |stretch: &str| stretch.contains(|c: char| c.is_ascii_alphabetic()) && !reads_as_words(stretch);
    stretches.any(is_generated) && !EXAMPLES.iter().any(|example| lower.contains(example))
}

/// Whether `text` is made of words and small numbers, as `customer_account_id`, `<|end_of_turn|>` and `userId2` are.
pub fn reads_as_words(text: &str) -> bool {
    const LONGEST_NAME: usize = 29;
    text.split(|c: char| !c.is_alphanumeric()).filter(|stretch| stretch.is_ascii()).all(|stretch| {
        let words = words(stretch);
        let numbers = words.iter().filter(|word| word.starts_with(|c: char| c.is_ascii_digit())).count();
        // Random characters change between cases and digits far more often than a name does.
        let is_calm = words.len() <= 2 || (2 * stretch.len() >= 7 * words.len() && numbers <= 1);
        stretch.len() <= LONGEST_NAME && is_calm && words.into_iter().all(is_word)
    })
}

/// Whether one of [`words`] is a small number, or could be a word or an abbreviation.
fn is_word(word: &str) -> bool {
    const LONGEST_WORD: usize = 15;
    const LONGEST_ABBREVIATION: usize = 4;
    let has_one_case = word == word.to_uppercase() || !word[1..].contains(char::is_uppercase);
    let has_vowel = word.contains(|c| "aeiouyAEIOUY".contains(c));
    has_one_case && word.len() <= if has_vowel { LONGEST_WORD } else { LONGEST_ABBREVIATION }
}

/// The words of a name: `x-api-key`, `X_API_KEY` and `xApiKey` have three each, and `KEY2` has two.
pub fn words(name: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for stretch in name.split(|c: char| !c.is_alphanumeric()).filter(|stretch| !stretch.is_empty()) {
        let mut start = 0;
        for (before, (at, after)) in stretch.chars().zip(stretch.char_indices().skip(1)) {
            if before.is_ascii_digit() != after.is_ascii_digit() || (before.is_lowercase() && after.is_uppercase()) {
                words.push(&stretch[start..at]);
                start = at;
            }
        }
        words.push(&stretch[start..]);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<&str> {
        find(text.as_bytes()).into_iter().map(|token| &text[token]).collect()
    }

    #[test]
    fn a_token_is_found_wherever_a_word_begins() {
        let body = "Fake0123".repeat(5);
        for prefix in ["sk-", "sk-proj-", "sk-ant-api03-", "ghp_", "hf_", "gsk_", "xoxb-", "glpat-", "sk_live_"] {
            let token = format!("{prefix}{body}");
            for before in ["", "key=", "key:", r"ok\n", r"\u003c", "\x1b[1;31m", "Bearer%20"] {
                assert_eq!(found(&format!("{before}{token}.")), [&token], "{before}");
            }
        }
    }

    #[test]
    fn a_signature_with_the_shape_of_a_google_key_is_none_but_a_key_in_a_path_is() {
        let body = "Fake0123".repeat(5);
        let [chance, key] = ["AIzag5", "AIzaSy"].map(|start| format!("{start}{}", &body[..33]));
        for signature in [format!("{chance}/{body}"), format!("{body}+{chance}+x"), format!("{body}/{chance}")] {
            assert_eq!(found(&format!(r#"{{"sig":"{signature}=="}}"#)), [""; 0]);
        }
        assert_eq!(found(&format!("key={chance}&")), [&chance]);
        assert_eq!(found(&format!("https://example.org/{key}/models")), [&key]);
        let not_base64 = chance.replacen('2', "_", 1);
        assert_eq!(found(&format!("/{not_base64}/")), [&not_base64]);
    }

    #[test]
    fn names_and_examples_are_no_tokens() {
        for text in [
            "task-Fake0123Fake0123Fake0123Fake",
            "sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxx",
            "sk-your-api-key-goes-here-12345",
            "sk-learn-compatible-estimator-v2",
            "hf_hub_download_with_retries_and_backoff_2",
            "npm_package_dependencies_typescript_eslint_parser",
            "AKIAIOSFODNN7EXAMPLE",
            "AIDAFAKE0123FAKE0123",
        ] {
            assert_eq!(found(text), [""; 0]);
        }
    }

    #[test]
    fn a_random_key_almost_never_reads_as_words() {
        const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
        let missed = |length: usize| {
            let key = |n: u32| -> String {
                let random = sealrun_core::journal::Digest::of(&n.to_be_bytes());
                random.as_bytes()[..length].iter().map(|&byte| char::from(ALPHABET[usize::from(byte) % 62])).collect()
            };
            (0..10_000).filter(|&n| reads_as_words(&key(n))).count()
        };
        let missed = [16, 24, 32].map(missed);
        assert!(missed[0] <= 150 && missed[1] <= 15 && missed[2] == 0, "{missed:?}");
    }

    #[test]
    fn words_are_told_from_generated_text() {
        for text in
            ["customer_account_id", "<|end_of_sentence|>", "<｜end▁of▁sentence｜>", "customerAccountId", "run-2026-v2"]
        {
            assert!(reads_as_words(text), "{text}");
        }
        for text in [
            "fakelower0123456789abc",
            "0f1e2d3c-aaaa-bbbb-cccc-0f1e2d3c4b5a",
            "fAkEfAkEfAkEfAkE",
            "fakefakefakefakefake",
        ] {
            assert!(!reads_as_words(text), "{text}");
        }
    }
}
