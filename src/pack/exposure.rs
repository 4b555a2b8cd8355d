//! What an author may not want to publish. It is found by its shape, so some is missed and some is harmless.

use std::io::{self, Read};

use indexmap::IndexMap;
use regex::bytes::Regex;

use crate::{
    event::words,
    journal::{
        Digest,
        mask::{self, Masker},
    },
};

/// A file is searched this much at a time.
const PIECE: usize = 4 << 20;
/// No match is longer.
const OVERLAP: usize = 1 << 10;

const SECRETS: [&str; 10] = [
    r"sk-[A-Za-z0-9_-]{20,200}",
    r"(?:gh[pousr]_|github_pat_|glpat-|hf_|gsk_|xai-|npm_|pypi-)[A-Za-z0-9_-]{20,200}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"AIza[A-Za-z0-9_-]{35}",
    r"xox[abprs]-[A-Za-z0-9-]{10,200}",
    r"eyJ[A-Za-z0-9_-]{10,300}\.eyJ[A-Za-z0-9_-]{10,300}",
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY|SEALRUN-PRIVATE-KEY-",
    r"(?i:bearer) [A-Za-z0-9._~+/-]{20,200}",
    r"[a-z]{2,12}://[A-Za-z0-9._%-]{1,80}:[A-Za-z0-9._%!$*+~-]{3,200}@",
    r#"(?i:[a-z_]{0,30}(?:password|passwd|secret|api_?key|_token))[\\"']{0,8} ?[=:] ?[\\"']{0,8}[A-Za-z0-9/+_-]{16,200}"#,
];
const HOMES: [&str; 3] = [
    r"(?:/[a-z0-9]{1,12}){0,2}/(?:home|Users)/[A-Za-z0-9._\x80-\xff-]{1,64}",
    r"/root/[A-Za-z0-9._-]{1,64}",
    r"[A-Za-z]:\\{1,8}Users\\{1,8}[A-Za-z0-9._-]{1,64}",
];
const ADDRESSES: [&str; 4] = [
    r"(?:10\.\d{1,3}|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01])|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\.\d{1,3}\.\d{1,3}\b",
    r"(?i:f[cd][0-9a-f]{2}|fe80):[0-9A-Fa-f]{0,4}:[0-9A-Fa-f:]{1,32}",
    r"[a-z]{2,12}://[A-Za-z0-9.-]{1,200}\.(?:internal|local|lan|corp|intranet|home\.arpa)\b",
    r"[A-Za-z0-9.-]{1,200}\.(?:internal|local|lan|corp|intranet|home\.arpa):\d{2,5}\b",
];

words! {
    /// What something looks like.
    ExposureKind {
        /// A key, a token or a password.
        Secret = "likely secret",
        /// A path with a user's name.
        HomePath = "home path",
        /// An address inside a private network.
        PrivateAddress = "private address",
        /// A target or a hidden test that is to be withheld, in what a scorer printed.
        Withheld = "withheld text",
    }
}

/// Something that a published run would show.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exposure {
    /// What it looks like.
    pub kind: ExposureKind,
    /// The text; of a secret, only its start or its variable's name.
    pub shown: String,
    /// The first file that has it.
    pub file: String,
    /// Its first line there, from 1.
    pub line: u64,
    /// How many files have it.
    pub files: u64,
    /// The hash of the whole text, by which two secrets that begin alike differ.
    whole: Digest,
}

impl Exposure {
    pub(super) fn new(kind: ExposureKind, (shown, whole): (String, &[u8]), file: &str, line: u64) -> Self {
        Self { kind, shown, file: file.into(), line, files: 1, whole: Digest::of(whole) }
    }
}

pub struct Scanner {
    shapes: [(ExposureKind, Regex); 3],
    masker: Masker,
}

impl Scanner {
    pub fn new() -> Self {
        // In JSON, a line of text begins after the letter of `\n`, and a coloured word after an `m`.
        let any = |shapes: &[&str]| {
            Regex::new(&format!(r"(?-u)(?:^|[^A-Za-z0-9_.]|\\[nrt]|\[[0-9;]*m)({})", shapes.join("|")))
                .expect("the patterns are fixed")
        };
        let shapes = [
            (ExposureKind::Secret, any(&SECRETS)),
            (ExposureKind::HomePath, any(&HOMES)),
            (ExposureKind::PrivateAddress, any(&ADDRESSES)),
        ];
        Self { shapes, masker: Masker::new(mask::secrets_in_environment()) }
    }

    pub fn scan(&self, file: &str, mut source: impl Read) -> io::Result<Vec<Exposure>> {
        let (mut window, mut lines, mut found) = (Vec::new(), 1, IndexMap::new());
        let count = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count() as u64;
        while source.by_ref().take(PIECE as u64).read_to_end(&mut window)? > 0 {
            let mut note = |kind, shown: String, whole: &[u8], at: usize| {
                let new = || Exposure::new(kind, (shown, whole), file, lines + count(&window[..at]));
                found.entry((kind, whole.to_vec())).or_insert_with(new);
            };
            for &(kind, ref shape) in &self.shapes {
                for place in shape.captures_iter(&window).filter_map(|it| it.get(1)) {
                    let text = String::from_utf8_lossy(place.as_bytes());
                    let start = || format!("{:.*}…", (text.len() / 3).min(10), text);
                    let shown = if kind == ExposureKind::Secret { start() } else { text.to_string() };
                    note(kind, shown, place.as_bytes(), place.start());
                }
            }
            for (name, at) in self.masker.find_all(&window) {
                note(ExposureKind::Secret, format!("the value of {name}"), name.as_bytes(), at);
            }
            let done = window.len().saturating_sub(OVERLAP.max(self.masker.longest()));
            lines += count(window.drain(..done).as_slice());
        }
        Ok(found.into_values().collect())
    }
}

/// Each text once, with secrets first.
pub fn merge(found: impl Iterator<Item = Exposure>) -> Vec<Exposure> {
    let mut merged = IndexMap::<_, Exposure>::new();
    found.for_each(|it| _ = merged.entry((it.kind, it.whole)).and_modify(|first| first.files += 1).or_insert(it));
    merged.sort_by_cached_key(|(kind, _), _| *kind);
    merged.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<(ExposureKind, String, u64)> {
        Scanner::new().scan("f", text.as_bytes()).unwrap().into_iter().map(|it| (it.kind, it.shown, it.line)).collect()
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
    fn a_match_across_two_pieces_is_found_on_its_line() {
        let text = "\n".repeat(PIECE - 3) + "/home/someone";
        assert_eq!(found(&text), [(ExposureKind::HomePath, "/home/someone".into(), PIECE as u64 - 2)]);
    }
}
