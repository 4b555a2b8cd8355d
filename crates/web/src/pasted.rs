//! The keys and the root, as a reader copies them from a paper. A typesetter may have broken either over lines.

use sealrun_core::{
    Error, Result,
    journal::{Digest, Fingerprint},
};

/// The keys in this text, one on each line. No text is no key.
pub fn keys(text: &str) -> Result<Vec<Fingerprint>> {
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    // The line is not quoted: it may be a private key given by mistake.
    let wrong = |n: usize| {
        Error::new(format!("line {n} of the key is not an Ed25519 public key"))
            .hint("paste `ssh-ed25519 AAAA…` as the author's `audit key` prints it, or its fingerprint `SHA256:…`")
    };
    let each = lines.map(|(n, line)| Fingerprint::parse(line).ok_or_else(|| wrong(n))).collect::<Result<_>>();
    let as_one = || Fingerprint::parse(&without_spaces(text).replace("ssh-ed25519", "ssh-ed25519 "));
    each.or_else(|error| as_one().map(|key| vec![key]).ok_or(error))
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
