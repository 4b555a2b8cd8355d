//! A study file as a tree, in any of its three notations, and the line of each key in it.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::python::{Functions, Link};
use sealrun_analysis::analysis::Refusal;
use sealrun_core::{
    Error, Result,
    imported::Spot,
    json::{self, Strict},
    text,
};
use sealrun_store::input;

const MAX_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone)]
pub struct Document {
    path: PathBuf,
    text: String,
    notation: Notation,
    /// False if a program gave its keys, so that errors have no line to point at.
    is_file: bool,
    /// The bytes of a file of tasks that a program gave with the keys.
    rows: Option<Arc<[u8]>>,
    functions: Arc<Functions>,
    /// Whether the plan gets the hashes of what its scripts import.
    pub(super) hashes_imports: bool,
}

/// A study that a program gives in the place of a file.
pub struct GivenStudy {
    /// The keys that its file would have, as JSON.
    pub keys: String,
    /// The folder that its paths are relative to.
    pub dir: PathBuf,
    /// Its tasks, as JSONL or Parquet, unless its keys name them.
    pub rows: Option<Vec<u8>>,
    /// The way to its Python functions.
    pub link: Link,
}

#[derive(Debug, Clone, Copy)]
enum Notation {
    Toml,
    Yaml,
    Json,
}

/// A place in a document, for errors about what is, or should be, there.
#[derive(Clone)]
pub struct Key<'a> {
    document: &'a Document,
    steps: Vec<String>,
    /// The file and the row that the steps start from, if not from the document's root.
    row: Option<(&'a Path, Spot)>,
    /// What such a row is called.
    noun: &'static str,
}

impl Document {
    /// Reads the file, or `study.toml` in the folder.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_for(path, None)
    }

    /// The same, where this interpreter is to serve the study's Python functions.
    pub fn read_for(path: &Path, interpreter: Option<PathBuf>) -> Result<Self> {
        let path = if path.is_dir() { path.join("study.toml") } else { path.to_owned() };
        let notation = match path.extension().map(|ext| ext.to_string_lossy().to_lowercase()).as_deref() {
            Some("yaml" | "yml") => Notation::Yaml,
            Some("json") => Notation::Json,
            _ => Notation::Toml,
        };
        let text = input::read_text(&path, MAX_BYTES)?;
        let functions = Arc::new(Functions::in_child(&path.with_file_name("."), interpreter));
        Ok(Self { text, path, notation, is_file: true, rows: None, functions, hashes_imports: true })
    }

    pub fn given(GivenStudy { keys, dir, rows, link }: GivenStudy) -> Self {
        Self {
            path: dir.join("study"),
            text: keys,
            notation: Notation::Json,
            is_file: false,
            rows: rows.map(Arc::from),
            functions: Arc::new(Functions::behind(&dir, link)),
            hashes_imports: true,
        }
    }

    /// A study in this one's folder, with other keys and these tasks, as JSONL.
    pub fn rewritten(&self, keys: &Value, rows: &[u8]) -> Self {
        Self {
            text: keys.to_string(),
            notation: Notation::Json,
            is_file: false,
            rows: Some(rows.into()),
            ..self.clone()
        }
    }

    /// An empty document, for settings that come from flags and variables.
    pub fn of_flags() -> Self {
        Self {
            path: PathBuf::new(),
            text: String::new(),
            notation: Notation::Toml,
            is_file: false,
            hashes_imports: true,
            rows: None,
            functions: Arc::default(),
        }
    }

    pub fn root(&self) -> Key<'_> {
        Key { document: self, steps: Vec::new(), row: None, noun: "task" }
    }

    pub fn tree(&self) -> Result<Value> {
        let Strict(tree) = self.feed(std::marker::PhantomData).map_err(|(line, cause)| {
            let notation = format!("{:?}", self.notation).to_uppercase();
            let error =
                Error::new(format!("this is not valid {notation}: {cause}")).at(&self.path, line).quoting(&self.text);
            error.hint("fix the syntax there; a file is read as TOML unless its name ends in .yaml, .yml or .json")
        })?;
        Ok(tree)
    }

    /// The first reason why its analysis could never be carried out.
    pub fn refuse(&self, refusals: &[Refusal]) -> Error {
        let first = &refusals[0];
        let more = refusals.len() - 1;
        let more = if more > 0 { format!(" (and {})", text::count(more, "other problem")) } else { String::new() };
        self.root()
            .at("analysis")
            .below(&first.key)
            .error(&format!("can't be carried out: {}{more}", first.message), &first.hint)
    }

    /// Runs a deserializer over the text. An error gives its line and its cause.
    fn feed<'a, S: DeserializeSeed<'a>>(&'a self, seed: S) -> Result<S::Value, (Option<usize>, String)> {
        match self.notation {
            Notation::Toml => {
                toml::Deserializer::parse(&self.text).and_then(|toml| seed.deserialize(toml)).map_err(|error| {
                    (error.span().map(|span| input::line_at(&self.text, span.start)), error.message().to_owned())
                })
            }
            Notation::Yaml => {
                // Otherwise an arm named `no` or `off` would be a boolean.
                let options = serde_saphyr::options! { strict_booleans: true };
                serde_saphyr::with_deserializer_from_str_with_options(&self.text, options, |yaml| {
                    seed.deserialize(yaml)
                })
                .map_err(|error| (error.location().map(|at| at.line() as usize), error.without_snippet().to_string()))
            }
            Notation::Json => {
                let mut json = serde_json::Deserializer::from_str(&self.text);
                let value = seed.deserialize(&mut json).and_then(|value| json.end().map(|()| value));
                value.map_err(|error| (Some(error.line()), json::cause(&error)))
            }
        }
    }
}

impl<'a> Key<'a> {
    pub fn hashes_imports(&self) -> bool {
        self.document.hashes_imports
    }

    /// The place of a row of another file, such as a task.
    pub fn of_row(&self, path: &'a Path, spot: Spot) -> Self {
        Self { document: self.document, steps: Vec::new(), row: Some((path, spot)), noun: "task" }
    }

    /// The same row, called something else than a task.
    pub fn named(self, noun: &'static str) -> Self {
        Self { noun, ..self }
    }

    pub fn ends_with(&self, step: &str) -> bool {
        self.steps.last().is_some_and(|last| last == step)
    }

    /// Reads what is at this place as a type.
    pub fn read<T: DeserializeOwned>(&self, tree: Value) -> Result<T> {
        typed(tree).map_err(|mismatch| self.below(&mismatch.steps).error(&mismatch.problem, mismatch.hint))
    }

    /// The row that this key is in, in words.
    pub fn place(&self) -> String {
        self.row.map(|(path, spot)| format!("{spot} of {}", path.display())).unwrap_or_default()
    }

    /// The study file.
    pub fn file(&self) -> &Path {
        &self.document.path
    }

    /// The study's Python functions.
    pub fn functions(&self) -> &'a Arc<Functions> {
        &self.document.functions
    }

    /// The bytes of the tasks, if a program gave them.
    pub fn given_rows(&self) -> Option<&'a [u8]> {
        self.document.rows.as_deref()
    }

    /// The key, or the index from 0, below this one.
    pub fn at(&self, step: impl ToString) -> Self {
        let mut key = self.clone();
        key.steps.push(step.to_string());
        key
    }

    /// The key that these steps lead to.
    pub fn below(&self, steps: impl IntoIterator<Item = impl ToString>) -> Self {
        steps.into_iter().fold(self.clone(), |key, step| key.at(step))
    }

    /// A path that the document gives, as seen from the working directory.
    pub fn path(&self, relative: &Path) -> PathBuf {
        self.document.path.parent().unwrap_or(Path::new("")).join(relative)
    }

    /// An error on this key's line or, if the key is missing, on that of its table. `problem` goes
    /// on from the key's name.
    pub fn error(&self, problem: &str, hint: impl Into<String>) -> Error {
        let document = self.document;
        let name = format!("`{}`", text::shorten(&self.steps.join("."), 120));
        if let Some((path, spot)) = self.row {
            let subject = if self.steps.is_empty() {
                format!("the {}", self.noun)
            } else {
                format!("the {}'s {name}", self.noun)
            };
            return spot.error(path, format!("{subject} {problem}")).hint(hint);
        }
        let line = (1..=self.steps.len()).rev().find_map(|depth| document.feed(Seek(&self.steps[..depth])).err()?.0);
        let subject = if self.steps.is_empty() { "the study" } else { &name };
        let error = Error::new(format!("{subject} {problem}")).hint(hint);
        if document.is_file { error.at(&document.path, line).quoting(&document.text) } else { error }
    }

    pub fn require(&self, holds: bool, problem: &str, hint: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.error(problem, hint)) }
    }

    /// Refuses the first of these keys that is given, since it means nothing `here`.
    pub fn forbid(&self, given: &[(&str, bool)], here: &str) -> Result<()> {
        given
            .iter()
            .try_for_each(|(name, given)| self.at(name).require(!given, &format!("has no meaning {here}"), "remove it"))
    }
}

/// Why a tree doesn't fit a type.
pub struct ShapeError {
    pub steps: Vec<String>,
    /// Goes on from the key's name.
    pub problem: String,
    pub hint: String,
}

/// Reads a tree as a type, and puts serde's complaints into a user's terms.
pub fn typed<T: DeserializeOwned>(tree: Value) -> Result<T, ShapeError> {
    serde_path_to_error::deserialize(tree).map_err(|error| {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        };
        let mut steps: Vec<_> = error.path().iter().map(step).collect();
        let cause = error.inner().to_string();
        let (wrong, choices) = cause.rsplit_once(", expected ").unwrap_or((&cause, ""));
        let name = wrong.split('`').nth(1).unwrap_or_default();
        let choices = choices.split('`').skip(1).step_by(2);
        let (problem, hint) = if cause.starts_with("unknown field") && name == "api_key" {
            (
                "is not a known key".into(),
                "keep the key in an environment variable, and name that in `api_key_env`".into(),
            )
        } else if cause.starts_with("unknown field") {
            ("is not a known key".into(), text::suggest(name, choices))
        } else if cause.starts_with("unknown variant") {
            (format!("can't be `{}`", text::shorten(name, 60)), text::suggest(name, choices))
        } else if cause.starts_with("missing field") {
            steps.push(name.to_owned());
            ("is missing".into(), "add it".into())
        } else {
            let expected = match cause.rsplit("expected ").next().unwrap_or_default() {
                "a nonzero u64" | "a nonzero u32" => "a whole number, 1 or more",
                "u64" | "u32" => "a whole number, 0 or more",
                "f64" => "a number",
                "a sequence" => "a list, such as [\"a\", \"b\"]",
                "a boolean" => "true or false",
                "a string" | "path string" | "string or map" => "text in quotes",
                table if table.starts_with("struct") || table == "a map" => "a table of keys and values",
                other => other,
            };
            ("has the wrong kind of value".into(), format!("it takes {expected}"))
        };
        ShapeError { steps, problem, hint }
    })
}

/// Fails on reaching a key. Each notation's deserializer then tells where it was.
struct Seek<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        while let Some(matches) = map.next_key_seed(SeekName { step, last: rest.is_empty() })? {
            if matches { map.next_value_seed(Seek(rest)) } else { map.next_value::<IgnoredAny>().map(drop) }?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        for index in 0usize.. {
            let item = if index.to_string() == *step {
                seq.next_element_seed(Seek(rest))?
            } else {
                seq.next_element::<IgnoredAny>()?.map(drop)
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }
}

struct SeekName<'a> {
    step: &'a str,
    last: bool,
}

impl<'de> DeserializeSeed<'de> for SeekName<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        let matches = <String as de::Deserialize>::deserialize(deserializer)? == self.step;
        if matches && self.last { Err(de::Error::custom("here")) } else { Ok(matches) }
    }
}
