//! The right answers. They are stored apart from the plan, which names each by a salted hash, so
//! that a published copy can withhold them and a hash doesn't give away a "yes" or a "42".

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    journal::{Digest, Salt},
    json,
};

/// One line of the targets' blob.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TargetLine {
    salt: Salt,
    task: String,
    #[serde(deserialize_with = "json::value")]
    target: Value,
}

/// Each task's target, by the hash that the plan knows it by.
#[derive(Debug, Clone, Default)]
pub struct Targets(HashMap<Digest, Value>);

impl Targets {
    /// The target that a [`Task`](super::Task) names.
    pub fn get(&self, hash: Digest) -> Option<&Value> {
        self.0.get(&hash)
    }

    /// Takes each task's id and target. Gives the blob, and each task's hash.
    ///
    /// The salts derive from all the targets together. They are thus as hard to guess as the whole
    /// answer key, and yet the same study has the same plan on every machine.
    pub(crate) fn seal(targets: Vec<(String, Value)>) -> (Self, Vec<u8>, Vec<Digest>) {
        let secret = Digest::of(&json::to_vec(&targets));
        let (mut sealed, mut blob, mut hashes) = (Self::default(), Vec::new(), Vec::new());
        for (task, target) in targets {
            let salt = Salt(Digest::of_parts(&[secret.as_bytes(), task.as_bytes()]).prefix());
            let (line, start) = (TargetLine { salt, task, target }, blob.len());
            json::write(&mut blob, &line);
            let hash = Digest::of(&blob[start..]);
            blob.push(b'\n');
            sealed.0.insert(hash, line.target);
            hashes.push(hash);
        }
        (sealed, blob, hashes)
    }

    /// Reads the blob. An error gives the line, counted from 0, and the cause.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, (u64, String)> {
        let lines = bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|&byte| byte == b'\n');
        let read = |(n, line)| match serde_json::from_slice::<TargetLine>(line) {
            Ok(parsed) => Ok((Digest::of(line), parsed.target)),
            Err(error) => Err((n, json::cause(&error))),
        };
        (0..).zip(lines).map(read).collect::<Result<_, _>>().map(Self)
    }
}
