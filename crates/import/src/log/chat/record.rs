//! One record of a chat log. A member is parsed only when it is asked for, since the messages are most of the text.

use indexmap::IndexMap;
use serde_json::{Value, value::RawValue};

use crate::log::{Originals, python};
use sealrun_core::{Error, Result, imported::Piece, text};

pub type Members = IndexMap<String, Box<RawValue>>;

pub struct Record<'a> {
    originals: &'a Originals<'a>,
    piece: Piece,
    members: Members,
    /// The record itself, if it is a list of messages and no object.
    messages: Option<Vec<Value>>,
}

impl<'a> Record<'a> {
    pub fn of_members(originals: &'a Originals, piece: Piece, members: Members) -> Self {
        Self { originals, piece, members, messages: None }
    }

    pub fn of_messages(originals: &'a Originals, piece: Piece, messages: Vec<Value>) -> Self {
        Self { originals, piece, members: Members::new(), messages: Some(messages) }
    }

    /// The file that has it.
    pub fn path(&self) -> &'a str {
        self.originals.path(self.piece.file)
    }

    pub fn is_list(&self) -> bool {
        self.messages.is_some()
    }

    /// The members that are no list and no object.
    pub fn plain_members(&self) -> impl Iterator<Item = (&String, Value)> {
        let plain = self.members.iter().filter(|(_, raw)| !raw.get().starts_with(['[', '{']));
        plain.filter_map(|(name, raw)| Some((name, parse(raw).ok()?)))
    }

    /// The name of each field, to a depth of four.
    pub fn field_names(&self) -> Vec<String> {
        fn add(name: String, value: &Value, depth: usize, names: &mut Vec<String>) {
            for (inner, value) in python::fields(value).filter(|_| depth < 4) {
                add(format!("{name}.{inner}"), value, depth + 1, names);
            }
            names.push(name);
        }
        let mut names = Vec::new();
        self.members.iter().for_each(|(name, raw)| add(name.clone(), &parse(raw).unwrap_or_default(), 1, &mut names));
        names
    }

    /// The value of a field, or `None` if the record doesn't have it. A dot leads into an object, unless a name has it.
    pub fn get(&self, field: &str) -> Option<Value> {
        if let Some(raw) = self.members.get(field) {
            return parse(raw).ok();
        }
        let (outer, inner) = field.split_once('.')?;
        let outer = parse(self.members.get(outer)?).ok()?;
        outer.get(inner).or_else(|| inner.split('.').try_fold(&outer, |value, step| value.get(step))).cloned()
    }

    /// A field that names something. `flag` is the option that has chosen it.
    pub fn word(&self, field: &str, flag: &str) -> Result<String> {
        let value = self.get(field).unwrap_or_default();
        // A data frame writes a column of whole numbers that has a gap as `7.0`.
        let value = value.as_f64().filter(|_| value.is_f64()).map_or(value, sealrun_core::json::number);
        match python::word(&value).trim() {
            "" => {
                Err(self.wrong(&format!("has no `{field}`")).hint(format!("add it, or name another field with {flag}")))
            }
            word => Ok(word.to_owned()),
        }
    }

    /// The messages in this field, or the record itself if it is a list of them. A crashed episode may have none.
    pub fn messages(&self, field: Option<&String>) -> Result<Vec<Value>> {
        if let Some(messages) = &self.messages {
            return Ok(messages.clone());
        }
        let hint = || format!("name its messages with --messages; it has {}", text::list(self.members.keys()));
        let field = field.ok_or_else(|| self.wrong("has no list of messages").hint(hint()))?;
        if let Some(Err(error)) = self.members.get(field).map(|raw| parse(raw)) {
            return Err(self.wrong(&format!("has messages that can't be read: {error}")).hint("leave that record out"));
        }
        // A table that was saved as JSON may have each list as a text.
        match self.get(field).map(|value| value.as_str().and_then(|it| serde_json::from_str(it).ok()).unwrap_or(value))
        {
            Some(Value::Array(messages)) => Ok(messages),
            Some(Value::Null) | None => Ok(Vec::new()),
            Some(_) => Err(self.wrong(&format!("has a `{field}` that is no list")).hint(hint())),
        }
    }

    /// An error about this record, which `cause` follows as a sentence does its subject.
    pub fn wrong(&self, cause: &str) -> Error {
        self.originals.about(&self.piece, cause)
    }
}

fn parse(raw: &RawValue) -> serde_json::Result<Value> {
    python::parse(raw.get().as_bytes(), python::Infinities::Text, |bytes| serde_json::from_slice(bytes))
}
