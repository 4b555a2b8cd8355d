//! The right answers and the hidden tests. They are stored apart from the plan, which names each by a salted hash, so
//! that a published copy can withhold them and a hash doesn't give away a "yes" or a "42".

use std::{
    collections::{BTreeMap, HashMap},
    io::BufRead,
    sync::Arc,
};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Files, each_line};
use crate::{
    journal::{Digest, Salt},
    json::{self, is_default},
};

/// One line of the targets' blob.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TargetLine {
    salt: Salt,
    task: String,
    #[serde(deserialize_with = "json::value")]
    target: Value,
    /// The same as built-in scorers and judges get it, where that differs: its numbers as the tasks' file spells them,
    /// or a list of the answers that a cell such as `42.0` or `['a', 'b']` stands for.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "boxed")]
    #[schemars(with = "Value")]
    digits: Option<Box<Value>>,
    #[serde(default, skip_serializing_if = "is_default")]
    hidden: Option<Box<Hidden>>,
}

fn boxed<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Box<Value>>, D::Error> {
    json::value(from).map(unless_null)
}

fn unless_null(value: Value) -> Option<Box<Value>> {
    (!value.is_null()).then(|| Box::new(value))
}

/// What a task keeps from the agent besides its target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hidden {
    /// Files that are put over the final workspace for command scorers.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Files,
    /// The files that the reference solution writes.
    #[serde(skip_serializing_if = "is_default")]
    pub solution_files: Files,
    /// The shell script that the reference solution runs after that.
    #[serde(skip_serializing_if = "is_default")]
    pub solution_script: String,
    /// The reference solution's answer, if it is not the target itself.
    #[serde(skip_serializing_if = "is_default")]
    pub solution_answer: Option<String>,
    /// The fields that a judge's prompt names, such as a rubric, as text.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: BTreeMap<String, String>,
}

impl Hidden {
    /// Whether the task has a reference solution.
    pub fn has_reference(&self) -> bool {
        !self.solution_files.0.is_empty() || !self.solution_script.is_empty() || self.solution_answer.is_some()
    }

    /// What the reference solution answers.
    pub fn reference_answer(&self, target: &Value) -> String {
        self.solution_answer.clone().unwrap_or_else(|| json::plain(target.get(0).unwrap_or(target)))
    }
}

/// Each task's target, by the hash that the plan knows it by.
#[derive(Debug, Clone, Default)]
pub struct Targets {
    entries: Arc<IndexMap<Digest, TargetLine>>,
    withheld: bool,
}

/// All that one task keeps from the agent.
#[derive(Debug, Clone, Default)]
pub struct Entry {
    /// The answer that scorers compare with.
    pub target: Value,
    /// See [`TargetLine`].
    pub digits: Value,
    /// The files that only scorers see.
    pub hidden: Option<Box<Hidden>>,
}

impl Targets {
    /// The target that a [`Task`](super::Task) names.
    pub fn get(&self, hash: Digest) -> Option<&Value> {
        self.entries.get(&hash).map(|entry| &entry.target)
    }

    /// The same as built-in scorers and judges get it: with every number in its exact digits.
    pub fn exact(&self, hash: Digest) -> Option<&Value> {
        self.entries.get(&hash).map(|entry| entry.digits.as_deref().unwrap_or(&entry.target))
    }

    /// The hidden files and the reference solution that go with that target.
    pub fn hidden(&self, hash: Digest) -> Option<&Hidden> {
        self.entries.get(&hash)?.hidden.as_deref()
    }

    /// Those of a copy that leaves them out.
    pub(crate) fn withheld() -> Self {
        Self { withheld: true, ..Self::default() }
    }

    /// Whether this copy of the run leaves them all out.
    pub fn are_withheld(&self) -> bool {
        self.withheld
    }

    /// Takes each task's id and target. Gives the blob, and each task's hash.
    ///
    /// The salts derive from all the targets together. They are thus as hard to guess as the whole
    /// answer key, and yet the same study has the same plan on every machine.
    pub fn seal(targets: Vec<(String, Entry)>) -> (Self, Vec<u8>, Vec<Digest>) {
        let answer_key: Vec<_> = targets.iter().map(|(task, entry)| (task, &entry.target, &entry.hidden)).collect();
        let key_bytes = json::to_vec(&answer_key);
        let secret = Digest::of(&key_bytes);
        // The blob is a little longer than the key, and so takes over its memory.
        let mut blob = key_bytes;
        blob.clear();
        let mut sealed = IndexMap::with_capacity(targets.len());
        let mut hashes = Vec::new();
        for (task, Entry { target, digits, hidden }) in targets {
            let salt = Salt(Digest::of_parts(&[secret.as_bytes(), task.as_bytes()]).prefix());
            let line = TargetLine { salt, task, target, digits: unless_null(digits), hidden };
            let start = blob.len();
            json::write(&mut blob, &line);
            let hash = Digest::of(&blob[start..]);
            blob.push(b'\n');
            sealed.insert(hash, line);
            hashes.push(hash);
        }
        (Self { entries: Arc::new(sealed), withheld: false }, blob, hashes)
    }

    /// The targets in a `blob` of [`Targets::seal`], where each that is the same in one of `earlier` has its salt from
    /// there. Gives the new blob too, and each new hash by the old one.
    pub fn resalted(blob: &[u8], earlier: &[&Self]) -> (Self, Vec<u8>, HashMap<Digest, Digest>) {
        let mut by_task: HashMap<_, Vec<_>> = HashMap::new();
        for (hash, line) in earlier.iter().flat_map(|targets| targets.entries.iter()) {
            by_task.entry(&line.task).or_default().push((*hash, line.salt));
        }
        let mut entries = IndexMap::new();
        let mut new_blob = Vec::with_capacity(blob.len());
        let mut hashes = HashMap::new();
        for bytes in blob.split(|&byte| byte == b'\n').filter(|bytes| !bytes.is_empty()) {
            let mut line: TargetLine = serde_json::from_slice(bytes).expect("`seal` has written it");
            let own_salt = line.salt;
            let candidates = by_task.get(&line.task).into_iter().flatten();
            let is_same = |&&(hash, salt): &&(Digest, Salt)| {
                line.salt = salt;
                Digest::of(&json::to_vec(&line)) == hash
            };
            line.salt = { candidates }.find(is_same).map_or(own_salt, |(_, salt)| *salt);
            let written = json::to_vec(&line);
            let hash = Digest::of(&written);
            new_blob.extend(written);
            new_blob.push(b'\n');
            hashes.insert(Digest::of(bytes), hash);
            entries.insert(hash, line);
        }
        (Self { entries: Arc::new(entries), withheld: false }, new_blob, hashes)
    }

    /// Reads the blob. An error gives the line, counted from 0, and the cause.
    pub(crate) fn read(source: &mut dyn BufRead) -> Result<Self, (u64, String)> {
        let mut entries = IndexMap::new();
        each_line(source, |line| {
            let parsed: TargetLine = serde_json::from_slice(line).map_err(|error| json::cause(&error))?;
            entries.insert(Digest::of(line), parsed);
            Ok(())
        })?;
        Ok(Self { entries: Arc::new(entries), withheld: false })
    }
}
