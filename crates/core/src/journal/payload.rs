//! Bytes from outside: a reply, a tool's output, an answer.

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Digest;

/// The most bytes that a payload keeps inside its line.
const MAX_INLINE_BYTES: usize = 32 << 10;

/// Exact bytes. In a line they are a JSON string or, if large or not UTF-8, the name of a blob.
#[derive(Clone, Default)]
pub struct Payload {
    content: Bytes,
    blob: Option<BlobRef>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BlobRef {
    pub blob: Digest,
    pub bytes: u64,
}

impl Payload {
    /// The most bytes in one payload.
    pub const MAX_BYTES: usize = 64 << 20;

    /// A payload of these bytes.
    pub fn new(content: impl Into<Bytes>) -> Self {
        let content = content.into();
        let inline = content.len() <= MAX_INLINE_BYTES && str::from_utf8(&content).is_ok();
        let blob = (!inline).then(|| BlobRef { blob: Digest::of(&content), bytes: content.len() as u64 });
        Self { content, blob }
    }

    /// A payload that stays in its line up to 1 MiB, since a blob's two further syncs would delay a program that waits.
    pub fn in_line(content: Vec<u8>) -> Self {
        match content.len() <= 1 << 20 && str::from_utf8(&content).is_ok() {
            true => Self { content: content.into(), blob: None },
            false => Self::new(content),
        }
    }

    /// A payload that is stored as a file of its own, whatever its size.
    pub fn as_file(content: Vec<u8>) -> Self {
        Self {
            blob: Some(BlobRef { blob: Digest::of(&content), bytes: content.len() as u64 }),
            content: content.into(),
        }
    }

    /// The exact bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.content
    }

    /// The bytes as text, with U+FFFD for what is not UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.content)
    }

    /// The blob that holds the bytes. A payload read from a line is empty until it is filled.
    pub fn blob(&self) -> Option<BlobRef> {
        self.blob
    }

    /// Gives a payload that names a blob that blob's checked bytes.
    pub(crate) fn fill(&mut self, content: Vec<u8>) {
        self.content = content.into();
    }
}

impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        self.content == other.content
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.blob {
            Some(blob) => blob.serialize(serializer),
            None => serializer.serialize_str(&self.text()),
        }
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrBlob)
    }
}

struct TextOrBlob;

impl<'de> de::Visitor<'de> for TextOrBlob {
    type Value = Payload;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string or the name of a blob")
    }

    fn visit_str<E>(self, text: &str) -> Result<Payload, E> {
        Ok(Payload { content: Bytes::copy_from_slice(text.as_bytes()), blob: None })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Payload, A::Error> {
        let blob = BlobRef::deserialize(de::value::MapAccessDeserializer::new(map))?;
        Ok(Payload { content: Bytes::new(), blob: Some(blob) })
    }
}

impl JsonSchema for Payload {
    fn schema_name() -> Cow<'static, str> {
        "Payload".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "Exact bytes: UTF-8 text, or the name and size of a file in blobs/.",
            "oneOf": [{"type": "string"}, {
                "type": "object",
                "properties": {"blob": generator.subschema_for::<Digest>(), "bytes": {"type": "integer", "minimum": 0}},
                "required": ["blob", "bytes"],
                "additionalProperties": false,
            }],
        })
    }
}
