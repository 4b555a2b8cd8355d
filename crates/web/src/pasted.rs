//! The keys and the root, as a reader copies them from a paper. A typesetter may have broken either over lines.

use sealrun_core::{
    Error, Result,
    journal::{Digest, Fingerprint},
};

/// The keys in this text, one on each line. No text is no key.
pub fn keys(text: &str) -> Result<Vec<Fingerprint>> {
    if text.contains("PRIVATE") {
        return Err(Error::new("this is a private key")
            .hint("keep it secret, and paste the public key that `audit key` prints"));
    }
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let wrong = |n: usize| {
        Error::new(format!("line {n} of the key is not an Ed25519 public key"))
            .hint("paste `ssh-ed25519 AAAA…` as the author's `audit key` prints it, or its fingerprint `SHA256:…`")
    };
    let parse =
        |(n, line): (usize, &str)| Fingerprint::parse(line.trim_start_matches("Fingerprint:")).ok_or_else(|| wrong(n));
    lines.map(parse).collect::<Result<_>>().or_else(|error| broken_key(text).map(|key| vec![key]).ok_or(error))
}

/// One key or fingerprint with line breaks in it. A comment may follow a key.
fn broken_key(text: &str) -> Option<Fingerprint> {
    const KEY_CHARS: usize = 68;
    let joined = without_spaces(text);
    match joined.strip_prefix("ssh-ed25519") {
        Some(rest) => Fingerprint::parse(&format!("ssh-ed25519 {}", rest.get(..KEY_CHARS)?)),
        None => Fingerprint::parse(&joined),
    }
}

/// The evidence root in this text, unless the text is blank.
pub fn root(text: &str) -> Result<Option<Digest>> {
    let digits = without_spaces(text).to_lowercase();
    let wrong =
        || Error::new("the evidence root is not 64 hex digits").hint("paste all of it, or leave the field empty");
    (!digits.is_empty()).then(|| Digest::parse(&digits).ok_or_else(wrong)).transpose()
}

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}
