//! What secrets, home paths and private addresses look like. `secrets::tokens` has the tokens of well-known services.

use regex::bytes::Regex;

/// A credential that its surroundings give away. Each pattern ends in the value, which counts only if it looks generated,
/// so that `api_key = settings.openai_api_key` and `postgres://user:password@db` don't.
pub const CREDENTIALS: [&str; 9] = [
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\\+[nr]|[\s+-]){0,12}([A-Za-z0-9+/]{40,64})",
    r"(?:Bearer|bearer) ([A-Za-z0-9._~+/-]{20,200})",
    r"://[A-Za-z0-9._%-]{0,80}:([A-Za-z0-9._%!$*+~-]{10,200})@",
    r"://([A-Za-z0-9_-]{20,200})@",
    r"(?:hooks\.slack\.com/services/[A-Z0-9]{1,16}/[A-Z0-9]{1,16}|discord(?:app)?\.com/api/webhooks/\d{1,24})/([A-Za-z0-9_-]{20,200})",
    // A line of `env` or of a `.env` file, in which even a short value is hardly code.
    r#"(?:PASSW(?:OR)?D|_PASS|_PWD?)=[\\"']{0,8}([A-Za-z0-9+_-]{10,200})"#,
    // These names are in three patterns, since the quick search for a pattern's start takes only so many spellings.
    r#"(?i:passw(?:or)?d|_pass)(?:_\d{1,2})?[\\"']{0,8} ?[=:] ?[\\"']{0,8}([A-Za-z0-9/+_-]{16,200})"#,
    r#"(?i:secret(?:_key_base|[_-]?key)?|refresh[_-]?token)(?:_\d{1,2})?[\\"']{0,8} ?[=:] ?[\\"']{0,8}([A-Za-z0-9/+_-]{16,200})"#,
    r#"(?i:(?:api|access|account)[_-]?key|(?:access|api|auth)[_-]?token)(?:_\d{1,2})?[\\"']{0,8} ?[=:] ?[\\"']{0,8}([A-Za-z0-9/+_-]{16,200})"#,
];

/// Anything that could be a secret. Ordinary code has many of these, so only a public pack is searched for them.
pub const POSSIBLE_SECRETS: [&str; 10] = [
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
pub const HOMES: [&str; 3] = [
    r"(?:/[a-z0-9]{1,12}){0,2}/(?:home|Users)/[A-Za-z0-9._\x80-\xff-]{1,64}",
    r"/root/[A-Za-z0-9._-]{1,64}",
    r"[A-Za-z]:\\{1,8}Users\\{1,8}[A-Za-z0-9._-]{1,64}",
];
pub const ADDRESSES: [&str; 4] = [
    r"(?:10\.\d{1,3}|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01])|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\.\d{1,3}\.\d{1,3}\b",
    r"(?i:f[cd][0-9a-f]{2}|fe80):[0-9A-Fa-f]{0,4}:[0-9A-Fa-f:]{1,32}",
    r"[a-z]{2,12}://[A-Za-z0-9.-]{1,200}\.(?:internal|local|lan|corp|intranet|home\.arpa)\b",
    r"[A-Za-z0-9.-]{1,200}\.(?:internal|local|lan|corp|intranet|home\.arpa):\d{2,5}\b",
];

/// Any of these shapes at the start of a word, as its first group.
pub fn at_word_start(shapes: &[&str]) -> Regex {
    // In JSON, a line of text begins after the letter of `\n`, and a coloured word after an `m`.
    compile(&format!(r"(?:^|[^A-Za-z0-9_.]|\\[nrt]|\[[0-9;]*m)({})", shapes.join("|")))
}

pub fn compile(shape: &str) -> Regex {
    Regex::new(&format!("(?-u){shape}")).expect("the patterns are fixed")
}
