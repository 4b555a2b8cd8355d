//! The search of one file. It goes by shapes, so it misses some secrets and flags some harmless text.

use std::{
    io::{self, Read},
    ops::Range,
};

use indexmap::IndexMap;
use regex::bytes::Regex;

use super::{Exposure, ExposureKind, archive, hidden, shapes};
use crate::secrets::{mask::Masker, tokens};
use sealrun_core::journal::slice::Slice;

/// A file is searched this much at a time.
const PIECE: usize = 4 << 20;
/// No match is longer, even if it is spread over a stream's events.
const OVERLAP: usize = 64 << 10;

/// How much is searched for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Breadth {
    /// What is very likely a secret.
    Secrets,
    /// Also what could be one, home paths and private addresses.
    Public,
}

pub struct Scanner {
    /// The secrets of the environment, and of the working folder's `.env`.
    known: Masker,
    credentials: [Regex; shapes::CREDENTIALS.len()],
    /// The further shapes of [`Breadth::Public`].
    wider: Vec<(ExposureKind, Regex)>,
}

/// One find in a text.
struct Find {
    kind: ExposureKind,
    shown: String,
    /// What tells it from other finds.
    identity: Vec<u8>,
    place: Range<usize>,
}

impl Find {
    fn new(kind: ExposureKind, text: &[u8], place: Range<usize>) -> Self {
        let whole = String::from_utf8_lossy(&text[place.clone()]);
        let start = || format!("{:.*}…", (whole.len() / 3).min(10), whole);
        let shown = if kind == ExposureKind::Secret { start() } else { whole.to_string() };
        Self { kind, shown, identity: text[place.clone()].to_vec(), place }
    }
}

impl Scanner {
    pub fn new(breadth: Breadth) -> Self {
        let wider = [
            (ExposureKind::Secret, &shapes::POSSIBLE_SECRETS[..]),
            (ExposureKind::HomePath, &shapes::HOMES),
            (ExposureKind::PrivateAddress, &shapes::ADDRESSES),
        ];
        let wider = wider.into_iter().filter(|_| breadth == Breadth::Public);
        Self {
            known: Masker::of_surroundings(),
            credentials: shapes::CREDENTIALS.map(shapes::compile),
            wider: wider.map(|(kind, shapes)| (kind, shapes::at_word_start(shapes))).collect(),
        }
    }

    /// Searches a file of a run, and its members if it is an archive.
    pub fn scan_stored(&self, file: &str, bytes: Slice) -> io::Result<Vec<Exposure>> {
        let mut found = Vec::new();
        archive::each_member(&bytes, |name, member| {
            // What an agent left may be a damaged archive. Its stored bytes are still searched below.
            found.extend(self.scan(&format!("{file}: {name}"), member).unwrap_or_default());
        })?;
        found.extend(self.scan(file, bytes)?);
        Ok(found)
    }

    /// Searches a text that is about to be written.
    pub fn scan_text(&self, file: &str, text: &str) -> Vec<Exposure> {
        self.scan(file, text.as_bytes()).expect("memory can be read")
    }

    /// Searches all that `source` gives.
    pub fn scan(&self, file: &str, mut source: impl Read) -> io::Result<Vec<Exposure>> {
        let mut window = Vec::new();
        let mut lines = 1;
        let mut found = IndexMap::new();
        let count = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count() as u64;
        while source.by_ref().take(PIECE as u64).read_to_end(&mut window)? > 0 {
            let mut note = |find: Find, at: usize| {
                let key = (find.kind, find.identity.clone());
                let new = || Exposure::new(find.kind, (find.shown, &find.identity), file, lines + count(&window[..at]));
                found.entry(key).or_insert_with(new);
            };
            for find in self.search(&window, &self.wider) {
                let at = find.place.start;
                note(find, at);
            }
            for revealed in [hidden::in_base64(&window), hidden::in_streams(&window)] {
                for find in self.search(&revealed.text, &[]) {
                    let at = revealed.origin(find.place.start);
                    note(find, at);
                }
            }
            let done = window.len().saturating_sub(OVERLAP.max(self.known.longest()));
            lines += count(window.drain(..done).as_slice());
        }
        Ok(found.into_values().collect())
    }

    /// The finds in a text. A secret that several searches find is given once, as the surest of them found it.
    fn search(&self, text: &[u8], wider: &[(ExposureKind, Regex)]) -> Vec<Find> {
        let mut finds = Vec::new();
        let mut secret_starts = std::collections::BTreeSet::new();
        let mut add = |find: Find| {
            let is_secret = find.kind == ExposureKind::Secret;
            if !is_secret || secret_starts.range(find.place.clone()).next().is_none() {
                secret_starts.extend(is_secret.then_some(find.place.start));
                finds.push(find);
            }
        };
        for (name, place) in self.known.find_all(text) {
            let shown = format!("the value of {name}");
            add(Find { kind: ExposureKind::Secret, shown, identity: name.into(), place });
        }
        tokens::find(text).into_iter().for_each(|place| add(Find::new(ExposureKind::Secret, text, place)));
        for found in self.credentials.iter().flat_map(|shape| shape.captures_iter(text)) {
            let value = String::from_utf8_lossy(&found[1]);
            // The recorder's own token is worthless once its program has ended.
            if tokens::looks_generated(&value) && !value.starts_with("audit-") {
                add(Find::new(ExposureKind::Secret, text, found.get_match().range()));
            }
        }
        for (kind, shape) in wider {
            let places = shape.captures_iter(text).filter_map(|found| found.get(1));
            places.for_each(|place| add(Find::new(*kind, text, place.range())));
        }
        finds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<(ExposureKind, String, u64)> {
        Scanner::new(Breadth::Public).scan_text("f", text).into_iter().map(|it| (it.kind, it.shown, it.line)).collect()
    }

    #[test]
    fn each_shape_is_found_and_its_lookalikes_are_not() {
        use ExposureKind::*;
        let tail = "a1".repeat(12);
        for (text, kind, shown) in [
            (format!(r#""ok\nsk-{tail}""#), Secret, "sk-a1a1a1…"),
            (format!(r#"{{\"api_key\": \"{tail}\"}}"#), Secret, r#"api_key\":…"#),
            ("postgres://me:hunter2@db".into(), Secret, "postgre…"),
            ("File /home/someone/x.py".into(), HomePath, "/home/someone"),
            (r"C:\\Users\\someone\\x".into(), HomePath, r"C:\\Users\\someone"),
            (r"\u001b[31m/data/home/éva/x".into(), HomePath, "/data/home/éva"),
            ("at gpu7.lan:8000".into(), PrivateAddress, "gpu7.lan:8000"),
            ("http://172.20.1.9:8000".into(), PrivateAddress, "172.20.1.9"),
            ("https://gpu7.lab.internal/v1".into(), PrivateAddress, "https://gpu7.lab.internal"),
        ] {
            assert_eq!(found(&text), [(kind, shown.into(), 1)], "{text}");
        }
        assert_eq!(
            found(&format!("task-{tail} 127.0.0.1 172.32.0.1 v2.10.0.0.1 example.org/home/page max_tokens: 5")),
            []
        );
    }

    #[test]
    fn ordinary_code_raises_no_alarm_by_default() {
        let code = r#"
            DATABASE_URL = "postgres://user:password@localhost:5432/db"
            client = OpenAI(api_key=settings.openai_api_key_for_tests, base_url="http://10.0.0.5:8000")
            password = get_password_from_environment(); SECRET_KEY = "django-insecure-change-me-in-production"
            headers = {"Authorization": "Bearer YOUR_ACCESS_TOKEN_GOES_HERE"}  # or sk-xxxxxxxxxxxxxxxxxxxxxxxx
            assert pem.startswith("-----BEGIN RSA PRIVATE KEY-----"), "/home/someone/key.pem"
            aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY
            {"next_page_token": "Fake0123Fake0123Fake0123", "commit": "0f1e2d3c4b5a0f1e2d3c4b5a0f1e2d3c4b5a0f1e"}"#;
        assert_eq!(Scanner::new(Breadth::Secrets).scan_text("f", code), []);
    }

    #[test]
    fn a_secret_is_found_once_however_it_is_written() {
        use base64::{Engine, prelude::BASE64_STANDARD};
        let value = "Fake0123".repeat(6);
        let scanner = Scanner::new(Breadth::Secrets);
        let token = format!("ghp_{value}");
        let encoded = BASE64_STANDARD.encode([&[0xff; 40][..], b" ", token.as_bytes()].concat());
        let event = |piece: &[u8]| {
            format!("data: {}\n\n", serde_json::json!({"delta": {"content": String::from_utf8_lossy(piece)}}))
        };
        let stream: String = format!("say \"{token}\"").as_bytes().chunks(7).map(event).collect();
        for text in [
            format!("api_key = '{token}'"),
            format!("DB_PASS={value}"),
            "DB_PASSWORD=9xQ2fakeLm7z".into(),
            format!("https://{value}@example.org/code.git"),
            format!("https://hooks.slack.com/services/T01/B02/{value}"),
            format!("redis://:{value}@db"),
            format!(r"-----BEGIN PRIVATE KEY-----\n{value}"),
            format!(r#"{{"data": "{encoded}"}}"#),
            format!(r"ok\n{}\n{}", &encoded[..76], &encoded[76..]),
            serde_json::json!({"body": stream}).to_string(),
            stream,
        ] {
            assert_eq!(scanner.scan_text("f", &text).len(), 1, "{text}");
        }
    }

    #[test]
    fn a_match_across_two_pieces_is_found_on_its_line() {
        let text = "\n".repeat(PIECE - 3) + "/home/someone";
        assert_eq!(found(&text), [(ExposureKind::HomePath, "/home/someone".into(), PIECE as u64 - 2)]);
    }
}
