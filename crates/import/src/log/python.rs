//! JSON as Python's `json` module writes it.

use serde_json::Value;

use sealrun_core::json;

pub const BOM: &[u8] = b"\xef\xbb\xbf";

/// What stands for `Infinity` and `-Infinity`, which JSON lacks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Infinities {
    Null,
    /// The same words in quotes.
    Text,
}

/// Parses `bytes`, if need be with null for `NaN`, and U+FFFD for half a surrogate pair.
pub fn parse<T>(
    bytes: &[u8],
    infinities: Infinities,
    parse: impl Fn(&[u8]) -> serde_json::Result<T>,
) -> serde_json::Result<T> {
    let bytes = bytes.strip_prefix(BOM).unwrap_or(bytes);
    parse(bytes).or_else(|_| parse(&standard_with(bytes, infinities)))
}

pub fn is_infinite(value: &Value) -> bool {
    value == "Infinity" || value == "-Infinity"
}

/// The same text as standard JSON, with null for `NaN` and the infinities.
pub fn standard(text: &[u8]) -> Vec<u8> {
    standard_with(text, Infinities::Null)
}

fn standard_with(mut rest: &[u8], infinities: Infinities) -> Vec<u8> {
    let surrogate = |text: &[u8], half: u16| {
        let digits = text.strip_prefix(b"\\u").and_then(|digits| str::from_utf8(digits.get(..4)?).ok());
        digits.and_then(|digits| u16::from_str_radix(digits, 16).ok()).is_some_and(|unit| unit & 0xFC00 == half)
    };
    let mut out = Vec::with_capacity(rest.len());
    let mut quoted = false;
    loop {
        let special = match quoted {
            true => memchr::memchr2(b'"', b'\\', rest),
            false => rest.iter().position(|byte| b"\"NI-".contains(byte)),
        };
        out.extend_from_slice(&rest[..special.unwrap_or(rest.len())]);
        let Some(special) = special else { return out };
        rest = &rest[special..];
        let bare = [&b"NaN"[..], b"Infinity", b"-Infinity"].into_iter().find(|word| rest.starts_with(word));
        let (taken, replacement): (usize, Option<&[u8]>) = match rest[0] {
            b'\\' if surrogate(rest, 0xD800) && surrogate(&rest[6..], 0xDC00) => (12, None),
            b'\\' if surrogate(rest, 0xD800) || surrogate(rest, 0xDC00) => (6, Some(b"\\ufffd")),
            b'\\' => (rest.len().min(2), None),
            _ => match (bare, infinities) {
                (Some(word @ b"Infinity"), Infinities::Text) => (word.len(), Some(b"\"Infinity\"")),
                (Some(word @ b"-Infinity"), Infinities::Text) => (word.len(), Some(b"\"-Infinity\"")),
                (Some(word), _) => (word.len(), Some(b"null")),
                (None, _) => (1, None),
            },
        };
        quoted ^= rest[0] == b'"';
        out.extend_from_slice(replacement.unwrap_or(&rest[..taken]));
        rest = &rest[taken..];
    }
}

/// Appends `value` with sorted keys, no spaces and raw UTF-8.
pub fn write_canonical(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Number(number) if number.is_f64() => out.extend(float(number.as_f64().unwrap_or_default()).bytes()),
        Value::Array(items) => write_list(out, *b"[]", items, write_canonical),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| *key);
            write_list(out, *b"{}", fields, |out, (key, value)| {
                json::write(out, key);
                out.push(b':');
                write_canonical(out, value);
            });
        }
        other => json::write(out, other),
    }
}

fn write_list<T>(
    out: &mut Vec<u8>,
    ends: [u8; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut Vec<u8>, T),
) {
    out.push(ends[0]);
    for (n, item) in items.into_iter().enumerate() {
        out.extend((n > 0).then_some(b','));
        write(out, item);
    }
    out.push(ends[1]);
}

/// `repr`: the shortest digits, with an exponent of at least two digits outside 1e-4 to 1e16.
fn float(value: f64) -> String {
    let scientific = format!("{value:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>().unwrap_or_default() {
        -4..16 if value.fract() == 0.0 => format!("{value}.0"),
        -4..16 => value.to_string(),
        exponent => format!("{digits}e{exponent:+03}"),
    }
}

/// A string as it is, nothing for null, and anything else as JSON.
pub fn word(value: &Value) -> String {
    if value.is_null() { String::new() } else { json::plain(value) }
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> + Clone {
    value.as_object().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn bare_words_become_null_and_quoted_ones_stay() {
        let text = br#"[NaN,-Infinity,-1,"NaN \" NaN\\",Infinity,"\ud83d \ud83d\ude42 \ude42"]"#;
        let read: Value = parse(text, Infinities::Null, |bytes| serde_json::from_slice(bytes)).unwrap();
        assert_eq!(read, json!([null, null, -1, "NaN \" NaN\\", null, "\u{fffd} 🙂 \u{fffd}"]));
    }

    #[test]
    fn floats_are_spelled_as_python_does() {
        let spelled = ["0.0", "-0.0", "1.0", "0.0001", "9.5e-05", "1000000000000000.0", "1e+16", "1.5e-300"];
        assert_eq!(spelled.map(|text| float(text.parse().unwrap())), spelled);
    }
}
