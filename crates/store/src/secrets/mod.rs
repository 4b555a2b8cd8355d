//! Finding secrets, and keeping them out of the evidence.
//!
//! This file tells which variables hold secrets, judged by their names and their values.

pub mod dotenv;
pub mod mask;
pub mod tokens;

use std::path::Path;

use mask::MIN_SECRET_CHARS;
use sealrun_core::{event::Endpoint, journal::MASK};

/// A shorter value of a variable is a setting, whatever its name. A key that a study declares has no such bound.
const MIN_PASSWORD_CHARS: usize = 6;
/// What people give to a server that wants no key, in lower case.
const PLACEHOLDERS: [&str; 14] = [
    "anything",
    "changeme",
    "dummy",
    "dummy-key",
    "empty",
    "lm-studio",
    "no-key",
    "none",
    "not-needed",
    "ollama",
    "password",
    "placeholder",
    "postgres",
    "unused",
];
/// A name that ends in one of these words says something about a secret, and doesn't hold it.
const ABOUT: [&str; 17] = [
    "CMD", "COMMAND", "DIR", "ENDPOINT", "ENV", "FILE", "HEADER", "HELPER", "HOST", "ID", "METHOD", "NAME", "PATH",
    "SOCK", "TYPE", "URL", "USER",
];
/// Before `KEY` or `TOKEN`, these words leave no doubt.
const PURPOSES: [&str; 15] = [
    "ACCESS",
    "ACCOUNT",
    "ADMIN",
    "API",
    "AUTH",
    "BEARER",
    "BOT",
    "ENCRYPTION",
    "GITHUB",
    "HF",
    "MASTER",
    "PRIVATE",
    "REFRESH",
    "SIGNING",
    "SUBSCRIPTION",
];

/// What a name says about its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameSays {
    /// Such as `OPENAI_API_KEY_2` or `DB_PASS`.
    Secret,
    /// Such as `PARTITION_KEY` or `EOS_TOKEN`, where the value decides.
    Maybe,
    Nothing,
}

/// Judges the name of a variable, a field, a header or a flag.
pub fn name_says(name: &str) -> NameSays {
    let upper: Vec<_> = tokens::words(name).into_iter().map(str::to_uppercase).collect();
    let words: Vec<_> = upper.iter().map(String::as_str).filter(|word| word.parse::<u64>().is_err()).collect();
    let is_key = |word: &str| ["KEY", "KEYS", "TOKEN", "TOKENS", "AUTH"].contains(&word);
    let is_secret = |word: &&str| {
        let singular = word.strip_suffix('S').unwrap_or(word);
        let endings = ["APIKEY", "AUTHTOKEN", "CREDENTIAL", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET"];
        endings.iter().any(|ending| singular.ends_with(ending))
    };
    match words[..] {
        [.., last] if ABOUT.contains(&last) || words.contains(&"PUBLIC") => NameSays::Nothing,
        [.., _, "PASS" | "PAT" | "PW" | "PWD"] | [.., "AUTHORIZATION" | "COOKIE"] => NameSays::Secret,
        _ if words.iter().any(is_secret) => NameSays::Secret,
        _ if words.windows(2).any(|pair| PURPOSES.contains(&pair[0]) && is_key(pair[1])) => NameSays::Secret,
        _ if words.iter().any(|word| is_key(word) || ["PASS", "PAT"].contains(word)) => NameSays::Maybe,
        _ => NameSays::Nothing,
    }
}

/// Whether a value is one that people give where no real key is needed.
pub fn is_placeholder(value: &str) -> bool {
    PLACEHOLDERS.contains(&value.to_lowercase().as_str())
}

/// The variables of this process.
pub fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

/// Each secret in these variables, after its variable's name.
pub fn in_variables(variables: impl IntoIterator<Item = (String, String)>) -> Vec<(String, String)> {
    let named = |(name, value): (String, String)| {
        in_value(&name, value.trim()).into_iter().map(move |secret| (name.clone(), secret))
    };
    variables.into_iter().flat_map(named).collect()
}

/// The secrets that a value is or has within it.
pub fn in_value(name: &str, value: &str) -> Vec<String> {
    let says = name_says(name);
    let mut found: Vec<_> = tokens::find(value.as_bytes()).into_iter().map(|token| value[token].to_owned()).collect();
    found.extend(passwords_in_addresses(value).filter(|password| is_secret(NameSays::Secret, password)));
    found.extend(tokens_in_addresses(name, value).map(str::to_owned));
    // A connection string, a query or a list of headers names its own parts.
    let parts = value.split([';', '&', '?', ',', '\n']).filter_map(|part| part.split_once(['=', ':']));
    for (inner_name, inner) in parts.filter(|(inner_name, _)| !inner_name.trim().contains([' ', '/'])) {
        let inner = inner.trim_matches([' ', '"', '\'', '{', '}']).trim_start_matches("Bearer ");
        found.extend(is_secret(name_says(inner_name), inner).then(|| inner.to_owned()));
    }
    if is_secret(says, value) {
        found.push(value.to_owned());
        // Each key of a list is used, and so quoted, alone.
        let items = value.split(|c: char| c.is_whitespace() || ",;\"'[]".contains(c));
        found.extend(items.filter(|item| is_secret(NameSays::Maybe, item)).map(str::to_owned));
    }
    found.sort();
    found.dedup();
    found
}

fn is_secret(says: NameSays, value: &str) -> bool {
    let length = value.chars().count();
    let is_path = || value.starts_with("~/") || (value.contains('/') && Path::new(value).exists());
    let is_likely = match says {
        NameSays::Secret => length >= MIN_PASSWORD_CHARS,
        NameSays::Maybe if value.starts_with("sk-") => length >= MIN_PASSWORD_CHARS,
        NameSays::Maybe if tokens::reads_as_words(value) => {
            length >= MIN_SECRET_CHARS && ["secret", "password"].iter().any(|word| value.to_lowercase().contains(word))
        }
        NameSays::Maybe => length >= MIN_SECRET_CHARS,
        NameSays::Nothing => false,
    };
    is_likely && !is_placeholder(value) && !is_path()
}

/// The password of each `scheme://user:password@host`, as it is written and with its `%` escapes decoded.
pub fn passwords_in_addresses(text: &str) -> impl Iterator<Item = String> {
    let written = text.split("://").skip(1).filter_map(|rest| {
        let authority = rest.split(|c: char| "/?#".contains(c) || c.is_whitespace()).next()?;
        Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
    });
    written.flat_map(|password| {
        let as_query = password.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
        let decoded = url::form_urlencoded::parse(as_query.as_bytes()).map(|(text, _)| text.into_owned()).collect();
        [password.to_owned(), decoded]
    })
}

/// A token that stands in an address as its user, as in `https://TOKEN@host`, or in the path of a webhook.
fn tokens_in_addresses<'a>(name: &str, value: &'a str) -> impl Iterator<Item = &'a str> {
    let users = value.split("://").skip(1).filter_map(|rest| {
        let (credentials, _) = rest.split('/').next()?.rsplit_once('@')?;
        credentials.split(':').next().filter(|user| user.len() >= MIN_SECRET_CHARS && tokens::looks_generated(user))
    });
    let is_webhook = value.contains("://") && [name, value].iter().any(|text| text.to_lowercase().contains("hook"));
    users.chain(opaque_segments(value).filter(move |_| is_webhook))
}

/// The segments of an address's path that may be an account's id or a key.
pub fn opaque_segments(address: &str) -> impl Iterator<Item = &str> {
    let path = address.split('?').next().unwrap_or_default().split('/').skip(3);
    let is_uuid = |segment: &str| segment.len() == 36 && segment.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
    path.filter(move |segment| {
        segment.len() >= MIN_SECRET_CHARS && (is_uuid(segment) || tokens::looks_generated(segment))
    })
}

/// An endpoint as it is journaled and shown: without the segments of its path that may be an account's id or a key.
pub fn shown_endpoint(endpoint: &Endpoint) -> Endpoint {
    let hide = |address: String, segment| address.replace(segment, MASK);
    let mut shown = endpoint.clone();
    shown.base_url = opaque_segments(&endpoint.base_url).fold(shown.base_url, hide);
    shown
}
#[cfg(test)]
mod tests {
    use super::*;

    const FAKE: &str = "fake0123456789abcdef";

    #[test]
    fn the_usual_names_hold_secrets() {
        for name in [
            "AWS_SECRET_ACCESS_KEY",
            "DB_PASS",
            "DB_PW",
            "GITHUB_PAT",
            "MYSQL_PWD",
            "OPENAI_API_KEY_2",
            "PGPASSWORD",
            "SECRET_KEY_BASE",
            "SERVICE_KEY",
            "WANDB_APIKEY",
            "hf_token",
        ] {
            assert_eq!(in_value(name, FAKE), [FAKE], "{name}");
        }
        assert_eq!(in_value("DB_PASS", "hunter2"), ["hunter2"]);
    }

    #[test]
    fn a_secret_within_a_value_is_found() {
        let token = format!("ghp_{}", "Fake0123".repeat(5));
        assert_eq!(in_value("ANYTHING", &format!("--with {token}")), [token]);
        assert_eq!(in_value("DATABASE_URL", "postgres://u:fake%40pass1@db/x"), ["fake%40pass1", "fake@pass1"]);
        assert_eq!(in_value("CONNECTION", &format!("Server=db;Password={FAKE};Port=1")), [FAKE]);
        assert_eq!(in_value("OTEL_HEADERS", &format!("Authorization=Bearer {FAKE}")), [FAKE]);
        assert_eq!(in_value("REPOSITORY", &format!("https://{FAKE}@example.org/lab/code.git")), [FAKE]);
        assert_eq!(in_value("ALERTS", &format!("https://hooks.example.org/services/T01/B02/{FAKE}")), [FAKE]);
        let list = in_value("OPENAI_API_KEYS", &format!("{FAKE}1, {FAKE}2"));
        assert!(list.contains(&format!("{FAKE}1")) && list.contains(&format!("{FAKE}2")));
    }

    #[test]
    fn settings_and_placeholders_are_no_secrets() {
        for (name, value) in [
            ("PARTITION_KEY", "customer_account_id"),
            ("EOS_TOKEN", "<|end_of_sentence|>"),
            ("MAX_TOKENS", "1000000"),
            ("FIRST_PASS", "1"),
            ("OPENAI_API_KEY", "ollama"),
            ("DATABASE_URL", "postgres://postgres:postgres@localhost:5432/test"),
            ("PWD", "/srv/fake0123456789abcdef"),
            ("SSH_AUTH_SOCK", "/tmp/ssh-fake0123456789abcdef/agent.1"),
            ("GOOGLE_APPLICATION_CREDENTIALS", env!("CARGO_MANIFEST_DIR")),
            ("GIT_COMMIT", "0f1e2d3c4b5a0f1e2d3c4b5a0f1e2d3c4b5a0f1e"),
        ] {
            assert_eq!(in_value(name, value), [""; 0], "{name}");
        }
    }

    #[test]
    fn only_a_generated_segment_of_a_path_is_opaque() {
        let address = format!("https://{FAKE}.example.org/{FAKE}/deployments/gpt-4o-mini-2024-07-18?api-version=1");
        assert_eq!(Vec::from_iter(opaque_segments(&address)), [FAKE]);
    }

    #[test]
    fn under_a_doubtful_name_the_value_decides() {
        let secrets = ["sk-1234", "my-very-secret-words", "src/fake0123456789abcdef"];
        assert!(secrets.iter().all(|value| in_value("SERVICE_KEY", value) == [*value]));
        assert!(["sk-1", "my-secret"].iter().all(|value| in_value("SERVICE_KEY", value).is_empty()));
        // A file of this crate has that name, but without a slash it is not taken for a path.
        assert_eq!(in_value("DB_PASS", "Cargo.toml"), ["Cargo.toml"]);
    }

    #[test]
    fn only_some_parts_of_an_address_are_secrets() {
        for harmless in [
            "https://example.org/a:hunter22@b".to_owned(),
            "https://a-long-name-of-a-user@example.org/code.git".into(),
            format!("https://example.org/commits/{FAKE}"),
        ] {
            assert_eq!(in_value("SOURCE", &harmless), [""; 0], "{harmless}");
        }
        let uuid = "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee";
        let address = format!("https://example.org/{uuid}/a-name-that-has-thirty-six-letters-x/decade-faded-facade");
        assert_eq!(Vec::from_iter(opaque_segments(&address)), [uuid]);
    }
}
