//! JSON without ambiguity.
//!
//! `serde_json` keeps the last of two equal keys and turns NaN into `null`. Another reader may
//! keep the first key, so that two people would see different things in the same bytes. The
//! readers here refuse both.

use std::{fmt, marker::PhantomData};

use indexmap::IndexMap;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value, value::RawValue};

/// A JSON object, in the order in which its keys were written.
pub type Object = Map<String, Value>;

/// Any JSON value that has no repeated key.
pub struct Strict(pub Value);

/// JSON kept as it was spelled. What goes into a request is kept this way, so that a request's
/// bytes never depend on how some version of a library prints a number.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct RawJson(#[schemars(with = "Value")] Box<RawValue>);

impl RawJson {
    /// `value`, spelled compactly.
    pub fn new(value: &Value) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("a tree is JSON"))
    }

    /// The tree, or null if it has a repeated key or is too deep for one.
    pub fn value(&self) -> Value {
        parse(self.get().as_bytes()).unwrap_or_default()
    }

    /// A string as it is, a number with exactly its digits, and anything else as compact JSON.
    pub(crate) fn exact_text(&self) -> String {
        let is_number = self.get().starts_with(|c: char| c == '-' || c.is_ascii_digit());
        if is_number { self.get().to_owned() } else { plain(&self.value()) }
    }

    /// The JSON text.
    pub fn get(&self) -> &str {
        self.0.get()
    }
}

impl PartialEq for RawJson {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

/// The most commas and opening braces outside the strings of one text. Parsed, each takes tens of bytes.
const MAX_MARKS: usize = 1 << 22;
pub const TOO_WIDE: &str = "it has more than 4,194,304 values";

/// Whether a text has too many values to be parsed.
pub fn is_too_wide(bytes: &[u8]) -> bool {
    let mut quoted = false;
    let mut escaped = false;
    let is_mark = |&&byte: &&u8| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        !quoted && (byte == b',' || byte == b'{')
    };
    bytes.len() > MAX_MARKS && bytes.iter().filter(is_mark).nth(MAX_MARKS).is_some()
}

/// Parses one JSON text strictly.
pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    if is_too_wide(bytes) { Err(de::Error::custom(TOO_WIDE)) } else { parse_file(bytes) }
}

/// The same for a whole file of the user's, which may have any number of values.
pub fn parse_file(bytes: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice::<Strict>(bytes).map(|strict| strict.0)
}

/// Appends `value` as compact JSON.
pub fn write(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("our types have only string keys");
}

/// `value` as compact JSON.
pub fn to_vec(value: &(impl serde::Serialize + ?Sized)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out, value);
    out
}

/// `value` as a tree.
pub fn to_value(value: &impl serde::Serialize) -> Value {
    // Raw JSON from the evidence may nest deeper than a tree may.
    serde_json::to_value(value).unwrap_or_else(|error| error.to_string().into())
}

/// A string as it is; anything else as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A JSON text with the numbers that `picks` turned into strings, or `None` if it picks none.
pub fn quote_numbers(text: &str, picks: impl Fn(&str) -> bool) -> Option<String> {
    let bytes = text.as_bytes();
    let mut quoted = String::new();
    // `copied` is how much of `text` is in `quoted`.
    let mut at = 0;
    let mut copied = 0;
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        if byte == b'"' {
            while let Some(n) = memchr::memchr2(b'"', b'\\', bytes.get(at..).unwrap_or_default()) {
                at += n + 1;
                if bytes[at - 1] == b'"' {
                    break;
                }
                at += 1;
            }
        } else if byte == b'-' || byte.is_ascii_digit() {
            at += bytes[at..].iter().take_while(|byte| byte.is_ascii_digit() || b".eE+-".contains(byte)).count();
            if picks(&text[start..at]) {
                quoted.extend([&text[copied..start], "\"", &text[start..at], "\""]);
                copied = at;
            }
        }
    }
    (copied > 0).then(|| quoted + &text[copied..])
}

/// Whether this JSON number is an integer that would be rounded when it is read.
pub fn is_long_integer(number: &str) -> bool {
    !number.contains(['.', 'e', 'E']) && number.parse::<i64>().is_err() && number.parse::<u64>().is_err()
}

/// Whether this JSON number would be printed otherwise after it is read, as `2.50` is.
pub fn is_respelled(number: &str) -> bool {
    number.parse::<Number>().is_ok_and(|read| read.to_string() != number)
}

/// A whole number without its `.0`; null for one that is not finite.
pub fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 2f64.powi(53) { (value as i64).into() } else { value.into() }
}

/// What `error` says, without the line and column that `serde_json` adds.
pub fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause).to_owned()
}

/// For `skip_serializing_if`: a field at its default is left out.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// For `deserialize_with` on a [`Value`].
pub fn value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Strict::deserialize(deserializer).map(|strict| strict.0)
}

/// For `deserialize_with` on a map.
pub fn map<'de, D, V>(deserializer: D) -> Result<IndexMap<String, V>, D::Error>
where
    D: Deserializer<'de>,
    V: Deserialize<'de>,
{
    deserializer.deserialize_map(Unique(PhantomData))
}

struct Unique<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for Unique<V> {
    type Value = IndexMap<String, V>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table of keys and values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Self::Value, A::Error> {
        let mut entries = IndexMap::new();
        while let Some(key) = access.next_key::<String>()? {
            if entries.contains_key(&key) {
                let key = crate::text::shorten(&key, 60);
                return Err(de::Error::custom(format_args!("duplicate key `{key}`")));
            }
            entries.insert(key, access.next_value()?);
        }
        Ok(entries)
    }
}

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue).map(Strict)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        let number = Number::from_f64(value);
        number.map(Value::Number).ok_or_else(|| E::custom(format_args!("{value} is not a finite number")))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Strict(item)) = access.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, access: A) -> Result<Value, A::Error> {
        let entries = Unique::<Strict>(PhantomData).visit_map(access)?;
        Ok(Value::Object(entries.into_iter().map(|(key, value)| (key, value.0)).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_key_is_refused_at_any_depth() {
        assert!(parse(br#"{"a":[{"b":1,"c":2}]}"#).is_ok());
        let error = parse(br#"{"a":[{"b":1,"\u0062":2}]}"#).unwrap_err();
        assert_eq!(cause(&error), "duplicate key `b`");
    }

    #[test]
    fn only_marks_outside_strings_make_a_text_too_wide() {
        let commas = ",".repeat(MAX_MARKS);
        let wide = [format!("\"\\\\\"{{{commas}"), format!("\"\\\"{{{commas}"), format!(" {commas}")];
        assert_eq!(wide.map(|text| is_too_wide(text.as_bytes())), [true, false, false]);
    }

    #[test]
    fn only_numbers_outside_strings_are_quoted() {
        let text = r#"{"a\"1.50\\":[1.50,-2,1.5,1e3,18446744073709551616],"b":"2.50"}"#;
        let quoted = r#"{"a\"1.50\\":["1.50",-2,1.5,"1e3","18446744073709551616"],"b":"2.50"}"#;
        assert_eq!(quote_numbers(text, is_respelled).as_deref(), Some(quoted));
        assert_eq!(quote_numbers("[18446744073709551615,1.50]", is_long_integer), None);
    }

    #[test]
    fn deep_nesting_is_an_error_and_not_a_crash() {
        assert!(parse("[".repeat(100_000).as_bytes()).is_err());
    }
}
