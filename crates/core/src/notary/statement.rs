//! A signed statement is one line: the signature in base64, a space, and a JSON object.
//!
//! The signature is over `sealrun <kind> v1`, a newline, and the object's bytes as they stand.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    journal::{PublicKey, Sign},
    json,
};

/// Something that a notary signs.
pub trait Statement: Serialize + DeserializeOwned {
    /// Keeps a signature from passing for that of another kind of statement.
    const KIND: &str;

    /// The line, with its newline.
    fn sign(&self, signer: &impl Sign) -> Vec<u8> {
        let object = json::to_vec(self);
        let signature = BASE64_STANDARD.encode(signer.sign(&message(Self::KIND, &object)));
        [signature.as_bytes(), b" ", &object, b"\n"].concat()
    }

    /// The statement in a line, if `key` has signed it.
    fn signed_by(line: &[u8], key: &PublicKey) -> Option<Self> {
        let (signature, object) = split(line)?;
        key.verifies(&message(Self::KIND, object), &signature).then(|| Self::unchecked(line))?
    }

    /// The statement in a line, for a notary that reads its own files.
    fn unchecked(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(split(line)?.1).ok()
    }
}

fn message(kind: &str, object: &[u8]) -> Vec<u8> {
    [format!("sealrun {kind} v1\n").as_bytes(), object].concat()
}

fn split(line: &[u8]) -> Option<([u8; 64], &[u8])> {
    let (signature, rest) = line.split_at(memchr::memchr(b' ', line)?);
    Some((BASE64_STANDARD.decode(signature).ok()?.try_into().ok()?, rest[1..].strip_suffix(b"\n")?))
}
