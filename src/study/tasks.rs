//! The tasks of a study, from their file.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::{document::Key, file::TasksFile, jsonl};
use crate::{
    Error, Result, input,
    json::{self, Object, RawJson},
    plan::{ScorerKind, ScorerSpec},
    score, text,
};

const MAX_FILE_BYTES: u64 = 512 << 20;

pub struct Row {
    pub id: String,
    pub input: String,
    pub target: Value,
    pub labels: IndexMap<String, RawJson>,
}

/// What is wrong with a row, and the way out.
type Problem = (String, String);

pub fn read(key: &Key, file: &TasksFile, scorers: &[ScorerSpec]) -> Result<Vec<Row>> {
    let fields = Fields {
        file,
        input: file.input.as_deref().unwrap_or("input"),
        target: file.target.as_deref().unwrap_or("target"),
        scorers,
    };
    key.at("input").require(
        !fields.input.eq_ignore_ascii_case(fields.target),
        "is the target's field, which the agent must not see",
        "name the field with the question",
    )?;
    let path = key.path(&file.path);
    key.at("path").require(
        path.exists(),
        &format!("names {}, which is not there", path.display()),
        "paths are relative to the study file",
    )?;
    let text = input::read_text(&path, MAX_FILE_BYTES)?;
    let (mut rows, mut lines, mut numbered) = (Vec::new(), HashMap::new(), None);
    for row in jsonl::rows(&path, &text) {
        let (line, object) = row?;
        let wrong = |(cause, hint): Problem| Error::new(cause).at(&path, Some(line)).hint(hint);
        let has_id = file.id.is_some() || field(&object, "id").map_err(wrong)?.is_some();
        if *numbered.get_or_insert(!has_id) == has_id {
            return Err(wrong((
                "some tasks have an `id` and some don't".into(),
                "give every task an id, or none".into(),
            )));
        }
        let row = fields.row(&object, (!has_id).then_some(rows.len() + 1)).map_err(wrong)?;
        if let Some(first) = lines.insert(row.id.clone(), line) {
            return Err(wrong((
                format!("the task id `{}` is on line {first} too", row.id),
                "give each task its own id".into(),
            )));
        }
        rows.push(row);
    }
    if rows.is_empty() {
        return Err(Error::new("the file holds no tasks")
            .at(&path, None)
            .hint(r#"write one on each line, such as {"input": "2 + 2?", "target": 4}"#));
    }
    Ok(rows)
}

struct Fields<'a> {
    file: &'a TasksFile,
    input: &'a str,
    target: &'a str,
    scorers: &'a [ScorerSpec],
}

impl Fields<'_> {
    /// `number` stands in for the id of a task without one.
    fn row(&self, object: &Object, number: Option<usize>) -> Result<Row, Problem> {
        let id = match number {
            Some(number) => number.to_string(),
            None => id(required(object, self.file.id.as_deref().unwrap_or("id"), "id")?)?,
        };
        let input = match required(object, self.input, "input")? {
            Value::String(text) if !text.trim().is_empty() => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => {
                return Err((
                    format!("the field `{}` is empty or not text", self.input),
                    "it is what the agent is asked".into(),
                ));
            }
        };
        let needs_target =
            self.file.target.is_some() || self.scorers.iter().any(|scorer| scorer.kind != ScorerKind::Custom);
        let target = if needs_target {
            required(object, self.target, "target")?
        } else {
            field(object, self.target)?.unwrap_or(&Value::Null)
        };
        for scorer in self.scorers {
            if let Some(Err(cause)) = score::score(&scorer.kind, "", target) {
                return Err((
                    format!("the scorer `{}` can't score this task: {cause}", scorer.name),
                    format!("mend its `{}`", self.target),
                ));
            }
        }
        let labels =
            self.file.labels.iter().map(|name| Ok((name.clone(), RawJson::new(required(object, name, "labels")?))));
        Ok(Row { id, input, target: target.clone(), labels: labels.collect::<Result<_, Problem>>()? })
    }
}

fn id(value: &Value) -> Result<String, Problem> {
    let id = json::plain(value).trim().to_owned();
    let usable =
        (value.is_string() || value.is_number()) && (1..=500).contains(&id.len()) && !id.contains(char::is_control);
    if usable {
        Ok(id)
    } else {
        Err(("the task's id is not usable".into(), "give a number, or 1 to 500 printable characters".into()))
    }
}

/// The field of this name or, failing that, the only one that differs in case or outer spaces alone.
fn field<'a>(object: &'a Object, name: &str) -> Result<Option<&'a Value>, Problem> {
    if let Some(value) = object.get(name) {
        return Ok(Some(value));
    }
    let mut alike = object.iter().filter(|(key, _)| key.trim().to_lowercase() == name.to_lowercase());
    match (alike.next(), alike.next()) {
        (Some((first, _)), Some((second, _))) => {
            Err((format!("`{name}` could mean `{first}` or `{second}`"), "spell it exactly under [tasks]".into()))
        }
        (only, _) => Ok(only.map(|(_, value)| value)),
    }
}

/// `setting` is the key under `[tasks]` that names the field.
fn required<'a>(object: &'a Object, name: &str, setting: &str) -> Result<&'a Value, Problem> {
    field(object, name)?.ok_or_else(|| {
        (
            format!("the task has no field `{name}`"),
            format!("`{setting}` under [tasks] names the field; {}", text::suggest(name, object.keys())),
        )
    })
}
