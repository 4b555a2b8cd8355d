//! Fixed-size byte strings, each with one spelling: lowercase hex.

use sha2::{Digest as _, Sha256};

/// Defines a type of `$len` bytes that reads and writes as lowercase hex.
macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident, $len:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) [u8; $len]);

        impl $name {
            /// Reads the one spelling; anything else is `None`.
            pub fn parse(text: impl AsRef<[u8]>) -> Option<Self> {
                $crate::journal::hex_id::decode(text.as_ref()).map(Self)
            }

            /// The value with these bytes.
            pub fn from_bytes(bytes: [u8; $len]) -> Self {
                Self(bytes)
            }

            /// The bytes themselves.
            pub fn as_bytes(&self) -> &[u8; $len] {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut text = [0; 2 * $len];
                hex::encode_to_slice(self.0, &mut text).map_err(|_| std::fmt::Error)?;
                f.pad(std::str::from_utf8(&text).map_err(|_| std::fmt::Error)?)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::journal::hex_id::Hex).map(Self)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "pattern": format!("^[0-9a-f]{{{}}}$", 2 * $len)})
            }
        }
    };
}
pub(crate) use hex_id;

/// Every line has a hash, whose digits no processor can predict. So nothing here branches on a digit, and the compiler
/// takes many at once.
pub(crate) fn decode<const N: usize>(text: &[u8]) -> Option<[u8; N]> {
    let is_hex = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    if text.len() != 2 * N || !text.iter().fold(true, |all, &byte| all & is_hex(byte)) {
        return None;
    }
    let mut bytes = [0; N];
    for (byte, &pair) in bytes.iter_mut().zip(text.as_chunks().0) {
        // Both digits at once. Each is worth its low four bits, and nine more if its seventh bit says that it is a letter.
        let digits = u16::from_le_bytes(pair);
        let values = (digits & 0x0f0f) + 9 * ((digits >> 6) & 0x0101);
        *byte = ((values << 4) + (values >> 8)) as u8;
    }
    Some(bytes)
}

pub(crate) struct Hex<const N: usize>;

impl<const N: usize> serde::de::Visitor<'_> for Hex<N> {
    type Value = [u8; N];

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} lowercase hex digits", 2 * N)
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self::Value, E> {
        decode(text.as_bytes()).ok_or_else(|| E::custom(format_args!("expected {}", &self as &dyn serde::de::Expected)))
    }
}

hex_id!(
    /// A SHA-256 hash.
    Digest, 32
);
hex_id!(
    /// The random name of a run.
    RunId, 16
);
hex_id!(
    /// Bytes that keep a hash from being guessed by trying likely contents.
    Salt, 16
);

impl Digest {
    /// The `prev` of a journal's first line.
    pub const ZERO: Self = Self([0; 32]);

    /// The hash of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The hash of `parts`, one after the other.
    pub fn of_parts(parts: &[&[u8]]) -> Self {
        parts.iter().fold(Sha256::new(), |hasher, part| hasher.chain_update(part)).into()
    }

    /// The first `N` bytes.
    pub fn prefix<const N: usize>(&self) -> [u8; N] {
        std::array::from_fn(|i| self.0[i])
    }
}

impl From<Sha256> for Digest {
    fn from(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hex_has_one_spelling_and_one_length() {
        for byte in 0..=u8::MAX {
            let digit = char::from(byte).to_digit(16).filter(|_| !byte.is_ascii_uppercase()).map(|digit| digit as u8);
            assert_eq!(decode(&[byte, b'1', b'2', byte]), digit.map(|digit| [16 * digit + 1, 32 + digit]));
        }
        assert_eq!(["0", "000"].map(|text| decode::<1>(text.as_bytes())), [None; 2]);
        assert!(
            serde_json::from_str::<Digest>(r#""0""#).unwrap_err().to_string().contains("expected 64 lowercase hex")
        );
    }
}
