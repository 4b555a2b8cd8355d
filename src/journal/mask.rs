//! Keeping known secrets out of the evidence.

use aho_corasick::{AhoCorasick, MatchKind};

/// A shorter secret would match ordinary text.
pub const MIN_SECRET_CHARS: usize = 16;
/// What stands in a secret's place.
pub const MASK: &str = "[masked]";

/// Replaces secrets in bytes, as they are written plainly or inside JSON strings.
#[derive(Default)]
pub struct Masker {
    /// The name of each pattern's secret.
    names: Vec<String>,
    patterns: Option<AhoCorasick>,
}

impl Masker {
    /// Takes each secret's name and value.
    pub fn new(secrets: impl IntoIterator<Item = (String, String)>) -> Self {
        let (names, patterns): (Vec<_>, Vec<_>) = secrets
            .into_iter()
            .filter(|(_, value)| value.chars().count() >= MIN_SECRET_CHARS)
            .flat_map(|(name, value)| spellings(value).into_iter().map(move |spelling| (name.clone(), spelling)))
            .unzip();
        let searcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&patterns);
        Self { names, patterns: Some(searcher.expect("an environment is far below the searcher's limits")) }
    }

    /// The name of the first secret that `bytes` hold.
    pub fn find(&self, bytes: &[u8]) -> Option<&str> {
        Some(&self.names[self.patterns.as_ref()?.find(bytes)?.pattern()])
    }

    /// The name of each secret that `bytes` hold, with its place.
    pub fn find_all(&self, bytes: &[u8]) -> Vec<(&str, usize)> {
        let found = self.patterns.iter().flat_map(|patterns| patterns.find_iter(bytes));
        found.map(|it| (self.names[it.pattern()].as_str(), it.start())).collect()
    }

    /// The length of the longest spelling of any secret.
    pub fn longest(&self) -> usize {
        self.patterns.as_ref().map_or(0, AhoCorasick::max_pattern_len)
    }

    /// Masks `bytes`, and tells whether they held a secret.
    pub fn mask(&self, bytes: &mut Vec<u8>) -> bool {
        self.mask_and_cut(bytes, usize::MAX).masked
    }

    /// Masks `text`, and tells whether it held a secret.
    pub fn mask_text(&self, text: &mut String) -> bool {
        let mut bytes = std::mem::take(text).into_bytes();
        let masked = self.mask(&mut bytes);
        *text = String::from_utf8_lossy(&bytes).into_owned();
        masked
    }

    /// Masks the first `limit` bytes and drops the rest. A secret that begins before the cut is
    /// masked whole, provided that `bytes` go on for [`Masker::longest`] bytes past it.
    pub fn mask_and_cut(&self, bytes: &mut Vec<u8>, limit: usize) -> Masked {
        let (mut safe, mut copied) = (Vec::new(), 0);
        let found = self.patterns.iter().flat_map(|patterns| patterns.find_iter(&bytes[..]));
        for secret in found.take_while(|secret| secret.start() < limit) {
            safe.extend_from_slice(&bytes[copied..secret.start()]);
            safe.extend_from_slice(MASK.as_bytes());
            copied = secret.end();
        }
        let kept = limit.min(bytes.len()).max(copied);
        bytes.truncate(kept);
        bytes.splice(..copied, safe);
        Masked { masked: copied > 0, kept }
    }
}

/// The name and value of each variable whose name says that it holds a secret.
pub fn secrets_in_environment() -> Vec<(String, String)> {
    const ENDINGS: [&str; 6] = ["_KEY", "APIKEY", "_TOKEN", "_SECRET", "PASSWORD", "_PASSWD"];
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.to_str()?.trim().to_owned())));
    variables.filter(|(name, _)| ENDINGS.iter().any(|ending| name.to_uppercase().ends_with(ending))).collect()
}

/// What [`Masker::mask_and_cut`] did.
pub struct Masked {
    pub masked: bool,
    /// How many of the original bytes the result stands for.
    pub kept: usize,
}

/// A secret as it is, in a JSON string, and in JSON that is itself in a string (tool arguments).
fn spellings(secret: String) -> Vec<String> {
    let quote = |text: &str| {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let once = quote(&secret);
    let slashed = once.replace('/', "\\/");
    let mut all = vec![quote(&once), quote(&slashed), slashed, once, secret];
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
    fn no_cut_leaves_a_part_of_a_secret() {
        for limit in 0..30 {
            let mut bytes = b"abc ZZZZZZZZZZZZZZZZ def".to_vec();
            let done = masker("ZZZZZZZZZZZZZZZZ").mask_and_cut(&mut bytes, limit);
            assert!(!bytes.contains(&b'Z'), "cut at {limit}");
            assert_eq!(done.masked, limit > 4);
        }
    }

    #[test]
    fn a_short_value_is_not_taken_for_a_secret() {
        assert!(!masker("EMPTY").mask(&mut b"EMPTY".to_vec()));
    }
}
