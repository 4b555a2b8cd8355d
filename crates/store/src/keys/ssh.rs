//! OpenSSH's files: a private key, and the lines of `allowed_signers`.

use std::{io::IsTerminal, path::Path};

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use ssh_key::PrivateKey;

use crate::{input, keys::Signer};
use sealrun_core::{
    Error, Result,
    journal::{Fingerprint, PublicKey},
};

/// What `namespaces` must allow.
const NAMESPACE: &str = "sealrun";
const OTHER: &str = "this is no private Ed25519 key in OpenSSH's format, or it is on a hardware token";
const PASSWORD: &str = "AUDIT_KEY_PASSWORD";

/// The key's file, and its public half, which no passphrase guards.
fn read(path: &Path) -> Result<(PrivateKey, PublicKey)> {
    let wrong = |cause: &str| {
        Error::new(cause).at(path, None).hint("give the private half of a key from `ssh-keygen -t ed25519`")
    };
    let text = input::read_text(path, 64 << 10)?.replace("\r\n", "\n");
    let key = PrivateKey::from_openssh(text.trim()).map_err(|_| wrong(OTHER))?;
    let public = key.public_key().key_data().ed25519().map(|public| PublicKey::from_bytes(public.0));
    Ok((key, public.ok_or_else(|| wrong(OTHER))?))
}

pub fn public(path: &Path) -> Result<PublicKey> {
    read(path).map(|(_, public)| public)
}

/// A passphrase comes from the environment, or else from the terminal.
pub fn signer(path: &Path) -> Result<Signer> {
    let (mut key, public) = read(path)?;
    let locked =
        |cause: &str| Error::new(cause).at(path, None).hint(format!("type it at a terminal, or set {PASSWORD}"));
    if key.is_encrypted() {
        let ask = || rpassword::prompt_password(format!("Passphrase for {}: ", path.display())).ok();
        let given = std::env::var(PASSWORD).ok().or_else(|| std::io::stdin().is_terminal().then(ask).flatten());
        let passphrase = given.ok_or_else(|| locked("the key needs its passphrase"))?;
        key = key.decrypt(passphrase).map_err(|_| locked("the passphrase is wrong"))?;
    }
    let signer = key.key_data().ed25519().map(|pair| Signer::from_seed(&pair.private.to_bytes()));
    let damaged =
        || Error::new("the key's halves don't belong together").at(path, None).hint("restore it from a backup");
    signer.filter(|signer| signer.public() == public).ok_or_else(damaged)
}

/// The key of a line `[principals] [options] type key [comment]`, if it is an Ed25519 one, and why it doesn't
/// count now, if it doesn't. Only a line with dates asks for the time. It is `None` if the line has no key.
pub fn allowed_signer(line: &str, now: impl Fn() -> Timestamp) -> Option<(Option<Fingerprint>, Option<String>)> {
    let words = split_unquoted(line, char::is_whitespace);
    let at = words.windows(2).position(|pair| pair[1].starts_with("AAAA")).filter(|&at| at <= 2)?;
    if words[at] != "ssh-ed25519" {
        return Some((None, Some("the key is not an Ed25519 one".into())));
    }
    // As in `authorized_keys`, options may stand without a principal.
    let is_options = |word: &&&str| at == 2 || word.contains('=') || ["cert-authority", "@revoked"].contains(word);
    let key = Fingerprint::parse(&words[at..].join(" "))?;
    let options = *words[..at].last().filter(is_options).unwrap_or(&"");
    let barring = split_unquoted(options, |c| c == ',').into_iter().find(|option| {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let value = value.trim_matches('"');
        !match name.to_lowercase().as_str() {
            "namespaces" => {
                let fits = |pattern: &str| glob::Pattern::new(pattern).is_ok_and(|it| it.matches(NAMESPACE));
                value.split(',').any(fits) && !value.split(',').filter_map(|it| it.strip_prefix('!')).any(fits)
            }
            "valid-after" => time(value).is_some_and(|after| after <= now()),
            "valid-before" => time(value).is_some_and(|before| now() <= before),
            _ => false,
        }
    });
    Some((Some(key), barring.map(|option| format!("`{option:.80}` doesn't allow `{NAMESPACE}` now"))))
}

fn split_unquoted(text: &str, parts: impl Fn(char) -> bool) -> Vec<&str> {
    let mut quoted = false;
    let at = |c: char| {
        quoted ^= c == '"';
        !quoted && parts(c)
    };
    text.split(at).filter(|part| !part.is_empty()).collect()
}

/// `YYYYMMDD[HHMM[SS]][Z]`, always taken as UTC.
fn time(text: &str) -> Option<Timestamp> {
    let digits = Some(text.trim_end_matches('Z')).filter(|digits| [8, 12, 14].contains(&digits.len()))?;
    Offset::UTC.to_timestamp(DateTime::strptime("%Y%m%d%H%M%S", format!("{digits:0<14}")).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_counts_only_if_each_of_its_options_allows_it() {
        let key = Signer::from_seed(&[1; 32]).public();
        let now = "2026-06-01T12:00:00Z".parse().unwrap();
        for (start, counts) in [
            ("a@example.org,b@example.org", true),
            (r#""a name" namespaces="git,seal*""#, true),
            (r#"a Valid-After="20260601",valid-before=202606011201Z"#, true),
            (r#"a namespaces="git""#, false),
            (r#"a namespaces="*,!sealrun""#, false),
            ("a valid-after=20260602", false),
            ("a valid-before=20260601115959", false),
            ("a valid-before=soon", false),
            ("a cert-authority", false),
            ("cert-authority", false),
            ("@revoked", false),
            ("valid-before=20260601", false),
        ] {
            let found = allowed_signer(&format!("{start} {} a comment", key.to_openssh()), || now).unwrap();
            assert_eq!((found.0, found.1.is_none()), (Some(key.fingerprint()), counts), "{start}");
        }
        assert!(allowed_signer("a ssh-rsa AAAAB3", || now).unwrap().0.is_none());
        assert!(allowed_signer("a ssh-ed25519 AAAAcut", || now).is_none());
    }
}
