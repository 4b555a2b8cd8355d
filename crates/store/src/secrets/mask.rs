//! Keeping known secrets out of the evidence.
//!
//! A short key can't be masked wherever it occurs, since it may be a placeholder such as `x` or `42`:
//!
//! | The secret | In a reply or a tool's output | In an error |
//! |---|---|---|
//! | Has 16 characters or more | Everywhere | Everywhere |
//! | Is shorter, and no plain word: `sk-1234` | As a whole word | As a whole word |
//! | Is a plain word or number: `zebra`, `42` | Where it is given as a key: `API_KEY=42` | As a whole word |
//! | Is a well-known placeholder: `EMPTY`, `ollama` | Nowhere | As a whole word |

use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, MatchKind};

use crate::secrets::{self, NameSays, dotenv, tokens};
use sealrun_core::journal::MASK;

/// A shorter secret could be a part of ordinary text.
pub const MIN_SECRET_CHARS: usize = 16;
/// A shorter key, such as `x1`, could be a word of ordinary text whatever its characters.
const MIN_DISTINCT_CHARS: usize = 4;
/// How far before a plain key the name that it is given under may begin.
const CONTEXT_BYTES: usize = 96;

/// Replaces secrets in bytes, as they are written plainly or inside JSON strings.
#[derive(Default)]
pub struct Masker {
    secrets: Vec<Secret>,
    /// Each pattern, with the index of the secret that it spells.
    spellings: Vec<(String, usize)>,
    patterns: Option<AhoCorasick>,
}

struct Secret {
    name: String,
    value: String,
    kind: Kind,
}

/// The rows of the table above.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Long,
    Distinct,
    Plain,
}

impl Kind {
    fn of(value: &str) -> Self {
        let is_words = value.chars().all(|c| c.is_alphabetic() || "-_ ".contains(c)) && tokens::reads_as_words(value);
        match value.chars().count() {
            MIN_SECRET_CHARS.. => Self::Long,
            ..MIN_DISTINCT_CHARS => Self::Plain,
            _ if value.parse::<f64>().is_ok() || (is_words && !value.starts_with("sk-")) => Self::Plain,
            _ => Self::Distinct,
        }
    }
}

impl Masker {
    /// Takes each secret's name and value.
    pub fn new(secrets: impl IntoIterator<Item = (String, String)>) -> Self {
        let given = secrets.into_iter().filter(|(_, value)| !value.is_empty());
        let secrets: Vec<_> = given.map(|(name, value)| Secret { kind: Kind::of(&value), name, value }).collect();
        let spell = |(index, secret): (usize, &Secret)| {
            spellings(secret.value.clone()).into_iter().map(move |spelling| (spelling, index))
        };
        let spellings: Vec<_> = secrets.iter().enumerate().flat_map(spell).collect();
        let texts = spellings.iter().map(|(spelling, _)| spelling);
        let searcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(texts);
        let searcher = searcher.expect("an environment is far below the searcher's limits");
        // A searcher without patterns has nothing to skip ahead to, and so would read every byte.
        Self { patterns: (!spellings.is_empty()).then_some(searcher), secrets, spellings }
    }

    /// Knows the secrets of the environment, and those of the `.env` files in the working folder.
    pub fn of_surroundings() -> Self {
        Self::new(secrets_in_environment().into_iter().chain(dotenv::secrets_in_folder(".".as_ref())))
    }

    /// The value of each secret.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(|secret| secret.value.as_str())
    }

    /// The name of the first secret that [`Masker::mask`] would mask in `bytes`.
    pub fn find(&self, bytes: &[u8]) -> Option<&str> {
        self.in_output(bytes).next().map(|(secret, _)| secret.name.as_str())
    }

    /// The same without keys that are plain words. A study may well say `api_key="EMPTY"`, and is not refused for that.
    pub fn find_distinct(&self, bytes: &[u8]) -> Option<&str> {
        self.search(bytes, |_| false).next().map(|(secret, _)| secret.name.as_str())
    }

    /// The name of each secret that `bytes` hold, with its place.
    pub fn find_all(&self, bytes: &[u8]) -> Vec<(&str, Range<usize>)> {
        self.in_output(bytes).map(|(secret, place)| (secret.name.as_str(), place)).collect()
    }

    /// The most bytes that it takes to recognize a secret: its longest spelling, and for a short one its surroundings.
    pub fn longest(&self) -> usize {
        let needed = |(spelling, index): &(String, usize)| match self.secrets[*index].kind {
            Kind::Long => spelling.len(),
            Kind::Distinct | Kind::Plain => spelling.len() + CONTEXT_BYTES,
        };
        self.spellings.iter().map(needed).max().unwrap_or(0)
    }

    /// How many bytes at the end of `bytes` may be the start of a secret whose rest is still to come.
    pub fn unfinished(&self, bytes: &[u8]) -> usize {
        let begun = |value: &str| (1..value.len()).rfind(|&length| bytes.ends_with(&value.as_bytes()[..length]));
        self.values().filter_map(begun).max().unwrap_or(0)
    }

    /// Masks `bytes`, and tells whether they held a secret.
    pub fn mask(&self, bytes: &mut Vec<u8>) -> bool {
        self.mask_and_cut(bytes, usize::MAX).masked
    }

    /// Masks `text`, and tells whether it held a secret.
    pub fn mask_text(&self, text: &mut String) -> bool {
        as_bytes(text, |bytes| self.mask(bytes))
    }

    /// Masks the first `limit` bytes and drops the rest. A secret that begins before the cut is
    /// masked whole, provided that `bytes` go on for [`Masker::longest`] bytes past it.
    pub fn mask_and_cut(&self, bytes: &mut Vec<u8>, limit: usize) -> Masked {
        let places: Vec<_> = self.in_output(bytes).map(|(_, place)| place).take_while(|at| at.start < limit).collect();
        let kept = limit.min(bytes.len()).max(places.last().map_or(0, |place| place.end));
        bytes.truncate(kept);
        Masked { masked: replace(bytes, &places), kept }
    }

    /// Masks an error, which may quote any key anywhere. JSON keeps its field names, its numbers and its syntax.
    pub fn mask_error(&self, bytes: &mut Vec<u8>) -> bool {
        let texts = self.has_plain_key().then(|| json_texts(bytes)).flatten();
        let is_in_text = |place: &Range<usize>| {
            texts.as_ref().is_none_or(|texts| {
                let next = texts.partition_point(|text| text.end < place.end);
                texts.get(next).is_some_and(|text| text.start <= place.start)
            })
        };
        let places: Vec<_> = self.search(bytes, is_in_text).map(|(_, place)| place).collect();
        replace(bytes, &places)
    }

    /// The same for an error's text.
    pub fn mask_error_text(&self, text: &mut String) -> bool {
        as_bytes(text, |bytes| self.mask_error(bytes))
    }

    /// Whether [`Masker::mask_error`] can mask more than [`Masker::mask`] does.
    pub fn has_plain_key(&self) -> bool {
        self.secrets.iter().any(|secret| secret.kind == Kind::Plain)
    }

    fn in_output<'a>(&'a self, bytes: &[u8]) -> impl Iterator<Item = (&'a Secret, Range<usize>)> {
        let is_given =
            |place: &Range<usize>| self.gives_a_key(&bytes[place.start.saturating_sub(CONTEXT_BYTES)..place.start]);
        self.search(bytes, is_given).filter(|(secret, _)| !secrets::is_placeholder(&secret.value))
    }

    /// Each secret with its place. `plain_counts` decides on a plain key that stands as a whole word.
    fn search<'a>(
        &'a self,
        bytes: &[u8],
        plain_counts: impl Fn(&Range<usize>) -> bool,
    ) -> impl Iterator<Item = (&'a Secret, Range<usize>)> {
        let mut from = 0;
        std::iter::from_fn(move || {
            loop {
                let found = self.patterns.as_ref()?.find(Input::new(bytes).range(from..))?;
                let secret = &self.secrets[self.spellings[found.pattern()].1];
                let place = found.range();
                let counts = match secret.kind {
                    Kind::Long => true,
                    Kind::Distinct => is_whole_word(bytes, &place, b""),
                    Kind::Plain => is_whole_word(bytes, &place, b"-_.") && plain_counts(&place),
                };
                from = if counts { place.end } else { place.start + 1 };
                if counts {
                    return Some((secret, place));
                }
            }
        })
    }

    /// Whether `before` ends as `NAME=`, `"api_key": "` and `Bearer ` do.
    fn gives_a_key(&self, before: &[u8]) -> bool {
        let before = String::from_utf8_lossy(before);
        let quotes = ['"', '\'', '\\'];
        let unquoted = before.trim_end_matches(quotes);
        let Some(named) = unquoted.trim_end_matches(' ').strip_suffix(['=', ':']) else {
            return before.to_lowercase().ends_with("bearer ");
        };
        // A mask in the place of a JSON number would break the JSON.
        if named.ends_with('"') && unquoted.len() == before.len() {
            return false;
        }
        let named = named.trim_end_matches(' ').trim_end_matches(quotes);
        let name = named.rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next().unwrap_or_default();
        // In JSON, the letter of `\n` comes right before a line's first word.
        let name = if named[..named.len() - name.len()].ends_with('\\') { name.get(1..).unwrap_or("") } else { name };
        let lower = name.to_lowercase().replace(['_', '-'], "");
        let is_usual = ["apikey", "authorization", "authtoken"].iter().any(|ending| lower.ends_with(ending));
        let is_variable = name.to_uppercase() == name && secrets::name_says(name) == NameSays::Secret;
        is_usual || is_variable || self.secrets.iter().any(|secret| !name.is_empty() && secret.name == name)
    }
}

/// Whether no letter or digit touches `place`, neither directly nor through one of the `joiners`, as in `x-axis` or `4.2`.
fn is_whole_word(bytes: &[u8], place: &Range<usize>, joiners: &[u8]) -> bool {
    let before = &bytes[..place.start];
    let after = &bytes[place.end..];
    let begins = match before {
        // The `n` of `\n` is no word.
        [.., b'\\'] => !b"bfnrtu\"\\/".contains(&bytes[place.start]),
        [.., earlier, last] if joiners.contains(last) => !earlier.is_ascii_alphanumeric(),
        [.., last] => !last.is_ascii_alphanumeric() || tokens::ends_with_escape(before),
        [] => true,
    };
    let ends = match after {
        [first, later, ..] if joiners.contains(first) => !later.is_ascii_alphanumeric(),
        [first, ..] => !first.is_ascii_alphanumeric(),
        [] => true,
    };
    begins && ends
}

/// If `bytes` are JSON, the inside of each string that is a value and no field's name.
fn json_texts(bytes: &[u8]) -> Option<Vec<Range<usize>>> {
    serde_json::from_slice::<serde::de::IgnoredAny>(bytes).ok()?;
    let mut texts = Vec::new();
    let mut opened = None;
    let mut at = 0;
    while at < bytes.len() {
        match (bytes[at], opened) {
            (b'\\', _) => at += 1,
            (b'"', None) => opened = Some(at + 1),
            (b'"', Some(start)) => {
                texts.extend((!bytes[at + 1..].trim_ascii_start().starts_with(b":")).then_some(start..at));
                opened = None;
            }
            _ => {}
        }
        at += 1;
    }
    Some(texts)
}

/// Puts the mask in each of these places, which are in order, and tells whether there were any.
pub fn replace(bytes: &mut Vec<u8>, places: &[Range<usize>]) -> bool {
    let mut safe = Vec::new();
    let mut copied = 0;
    for place in places {
        safe.extend_from_slice(&bytes[copied..place.start]);
        safe.extend_from_slice(MASK.as_bytes());
        copied = place.end;
    }
    bytes.splice(..copied, safe);
    !places.is_empty()
}

fn as_bytes(text: &mut String, mask: impl FnOnce(&mut Vec<u8>) -> bool) -> bool {
    let mut bytes = std::mem::take(text).into_bytes();
    let masked = mask(&mut bytes);
    *text = String::from_utf8_lossy(&bytes).into_owned();
    masked
}

/// Each secret in this process's variables, after its variable's name.
pub fn secrets_in_environment() -> Vec<(String, String)> {
    secrets::in_variables(secrets::environment())
}

/// What [`Masker::mask_and_cut`] did.
pub struct Masked {
    pub masked: bool,
    /// How many of the original bytes the result stands for.
    pub kept: usize,
}

/// A secret as it is, in a JSON string, in JSON that is itself in a string (tool arguments), and each in a field of CSV.
fn spellings(secret: String) -> Vec<String> {
    let quote = |text: &str| {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let once = quote(&secret);
    let slashed = once.replace('/', "\\/");
    let mut all = vec![quote(&once), quote(&slashed), slashed, once, secret];
    all.extend(Vec::from_iter(all.iter().map(|spelling| spelling.replace('"', "\"\""))));
    all.sort();
    all.dedup();
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masker(secret: &str) -> Masker {
        Masker::new([("KEY".to_owned(), secret.to_owned())])
    }

    #[test]
    fn a_secret_is_masked_however_json_spells_it() {
        let mut text = r#"ab/cd"ef-0123456789 ab/cd\"ef-0123456789 ab\/cd\"ef-0123456789."#.to_owned();
        assert!(masker("ab/cd\"ef-0123456789").mask_text(&mut text));
        assert_eq!(text, "[masked] [masked] [masked].");
    }

    #[test]
    fn a_secret_with_a_quote_is_found_in_a_field_of_csv() {
        assert_eq!(masker("ab/cd\"ef-0123456789").find(br#"1,"it is ab/cd""ef-0123456789""#), Some("KEY"));
    }

    #[test]
    fn no_cut_leaves_a_part_of_a_secret() {
        for limit in 0..30 {
            let mut bytes = b"abc ZZZZZZZZZZZZZZZZ def".to_vec();
            let done = masker("ZZZZZZZZZZZZZZZZ").mask_and_cut(&mut bytes, limit);
            assert!(!bytes.contains(&b'Z'), "cut at {limit}");
            assert_eq!(done.masked, limit > 4);
        }
    }

    fn masked(secret: &str, text: &str, mask: fn(&Masker, &mut String) -> bool) -> String {
        let mut text = text.to_owned();
        mask(&masker(secret), &mut text);
        text
    }

    #[test]
    fn a_short_key_with_letters_and_digits_is_masked_as_a_whole_word() {
        let text = r"sk-1234, task-1234 sk-12345 ok\nsk-1234";
        assert_eq!(masked("sk-1234", text, Masker::mask_text), r"[masked], task-1234 sk-12345 ok\n[masked]");
    }

    #[test]
    fn a_plain_key_is_masked_in_output_only_where_it_is_given_as_a_key() {
        for key in ["x", "n", "x1", "ZEBRA", "zebra", "42", "my-word"] {
            let harmless = format!(r#"It is {key}.\n sorted(a, key={key}) {{"key": "{key}", "api_key": {key}}}"#);
            assert_eq!(masked(key, &harmless, Masker::mask_text), harmless);
            for form in ["KEY=%", r"a\nKEY=%\nb", "OPENAI_API_KEY='%'", r#"{\"api_key\": \"%\"}"#, "Bearer %"] {
                assert_eq!(masked(key, &form.replace('%', key), Masker::mask_text), form.replace('%', MASK));
            }
        }
    }

    #[test]
    fn a_well_known_placeholder_is_masked_in_errors_alone() {
        for key in ["EMPTY", "ollama", "not-needed"] {
            let text = format!("OPENAI_API_KEY={key}");
            assert_eq!(masked(key, &text, Masker::mask_text), text);
            assert_eq!(masked(key, &text, Masker::mask_error_text), "OPENAI_API_KEY=[masked]");
        }
    }

    #[test]
    fn a_plain_key_is_masked_in_an_error_and_the_json_stays_whole() {
        for (key, error, expected) in [
            (
                "42",
                r#"{"code": 42, "message": "key 42, 4.42 or 421"}"#,
                r#"{"code": 42, "message": "key [masked], 4.42 or 421"}"#,
            ),
            ("error", r#"{"error": "no key error."}"#, r#"{"error": "no key [masked]."}"#),
            ("n", r#"{"a": "\n n"}"#, r#"{"a": "\n [masked]"}"#),
            ("x", "x-api-key x exceeds", "x-api-key [masked] exceeds"),
        ] {
            assert_eq!(masked(key, error, Masker::mask_error_text), expected);
        }
    }

    #[test]
    fn a_short_key_that_does_not_count_hides_no_long_one() {
        let masker = Masker::new([("A".into(), "ab".into()), ("B".into(), "b0123456789abcdef".into())]);
        assert_eq!(masker.find(b"ab0123456789abcdef"), Some("B"));
        assert_eq!(Vec::from_iter(masker.values()), ["ab", "b0123456789abcdef"]);
    }

    #[test]
    fn a_plain_key_is_masked_under_any_secrets_name_in_capitals_and_under_its_own() {
        let text = "DB_PASSWORD=zebra db_password=zebra ANIMAL=zebra KEY=zebra animal=zebra";
        let expected = "DB_PASSWORD=[masked] db_password=zebra ANIMAL=zebra KEY=[masked] animal=zebra";
        assert_eq!(masked("zebra", text, Masker::mask_text), expected);
        assert_eq!(masked("sk-word", "It is sk-word.", Masker::mask_text), "It is [masked].");
    }

    #[test]
    fn an_escaped_quote_ends_no_text_of_an_error() {
        let error = r#"{"message": "say \"zebra\": no", "zebra": 1}"#;
        assert_eq!(masked("zebra", error, Masker::mask_error_text), error.replacen("zebra", MASK, 1));
    }
}
