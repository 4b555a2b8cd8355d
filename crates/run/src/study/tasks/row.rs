//! One row of the tasks: its fields, and templates over them.

use std::{cell::OnceCell, error::Error as _, rc::Rc};

use minijinja::value::Serde;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::templates::Templates;
use crate::study::document::Key;
use sealrun_core::{
    Error, Result,
    imported::Spot,
    json::{self, Object},
    text,
};

/// The fields that the agent must not see, besides the target.
const HIDDEN: [&str; 4] = ["hidden_files", "solution_files", "solution_script", "solution_answer"];

/// Whether the field at this dotted path is, holds or is part of one that the agent must not see.
pub fn is_secret(name: &str, target: &str) -> bool {
    HIDDEN.iter().chain([&target]).any(|secret| overlaps(secret, name))
}

/// Whether the fields at two dotted paths are the same, or one is a part of the other.
pub fn overlaps(one: &str, other: &str) -> bool {
    one.split('.').zip(other.split('.')).all(|(a, b)| a.trim().eq_ignore_ascii_case(b.trim()))
}

pub struct Row<'a> {
    /// The row's place.
    pub key: Key<'a>,
    pub fields: Object,
    /// Its target as built-in scorers and judges get it, if that may differ from the field's value.
    pub exact_target: Option<Value>,
    /// The fields that only judges may see.
    pub for_judges: Rc<[String]>,
    templates: Rc<Templates>,
    /// The target's field.
    target: &'a str,
    /// What templates see: all of the fields, and those that the agent may see.
    contexts: OnceCell<[minijinja::Value; 2]>,
}

impl<'a> Row<'a> {
    pub fn new(key: Key<'a>, fields: Object, templates: &Rc<Templates>, target: &'a str) -> Self {
        Self {
            key,
            fields,
            exact_target: None,
            for_judges: Rc::default(),
            templates: templates.clone(),
            target,
            contexts: OnceCell::new(),
        }
    }

    /// The field of this name, or at this dotted path. Letter case and outer spaces matter only
    /// where they tell two fields apart.
    pub fn field(&self, name: &str) -> Result<Option<&Value>> {
        if let Some(value) = self.fields.get(name) {
            return Ok(Some(value));
        }
        // Most names are asked for and absent, which this tells at a glance.
        let first = name.bytes().next().filter(u8::is_ascii_alphabetic);
        let may_match = |key: &String| match (key.bytes().next().filter(u8::is_ascii_alphabetic), first) {
            (Some(own), Some(wanted)) => own.eq_ignore_ascii_case(&wanted),
            _ => true,
        };
        if !self.fields.keys().any(may_match) {
            return Ok(None);
        }
        let Some(pointer) = self.locate(name)? else { return Ok(None) };
        Ok(pointer[1..].iter().try_fold(&self.fields[&pointer[0]], |value, step| step_into(value, step)))
    }

    fn locate(&self, name: &str) -> Result<Option<Vec<String>>> {
        let (head, rest) = name.split_once('.').unwrap_or((name, ""));
        for (name, rest) in [(name, "")].into_iter().chain((head != name).then_some((head, rest))) {
            let mut alike = self.fields.keys().filter(|key| match key.is_ascii() && name.is_ascii() {
                true => key.trim().eq_ignore_ascii_case(name),
                false => key.trim().to_lowercase() == name.to_lowercase(),
            });
            let key = match (self.fields.contains_key(name), alike.next(), alike.next()) {
                (true, ..) => name,
                (_, Some(only), None) => only,
                (_, Some(first), Some(second)) => {
                    return Err(self
                        .key
                        .error(&format!("has both `{first}` and `{second}`"), "spell the name exactly under [tasks]"));
                }
                _ => continue,
            };
            return Ok(Some(std::iter::once(key).chain(rest.split_terminator('.')).map(str::to_owned).collect()));
        }
        Ok(None)
    }

    /// Whether the agent must not see the field of this name.
    pub fn hides(&self, name: &str) -> bool {
        is_secret(name, self.target) || self.for_judges.iter().any(|field| overlaps(field, name))
    }

    /// `setting` is the key under `[tasks]` that names the field.
    pub fn required(&self, name: &str, setting: &str) -> Result<&Value> {
        let hint = || format!("`{setting}` under [tasks] names the field; {}", text::suggest(name, self.fields.keys()));
        self.field(name)?.ok_or_else(|| self.key.error(&format!("has no field `{name}`"), hint()))
    }

    /// A field with a meaning of its own, unless it is null or empty. A table in a CSV file is JSON text.
    pub fn special<T: DeserializeOwned>(&self, name: &str, structured: bool) -> Result<Option<T>> {
        let value = match self.field(name)? {
            None | Some(Value::Null) => return Ok(None),
            Some(Value::String(text)) if text.trim().is_empty() => return Ok(None),
            Some(Value::String(text)) if structured => {
                json::parse(text.as_bytes()).unwrap_or_else(|_| text.as_str().into())
            }
            Some(value) => value.clone(),
        };
        let hinted = |error: Error| {
            let hint = format!(
                "{}; if the field means something else, give `ignore = [\"{name}\"]` under [tasks]",
                error.way_out().unwrap_or_default()
            );
            error.hint(hint)
        };
        self.key.at(name).read(without_nulls(value)).map(Some).map_err(hinted)
    }

    fn contexts(&self) -> &[minijinja::Value; 2] {
        self.contexts.get_or_init(|| {
            let mut visible = Value::Object(self.fields.clone());
            let hidden = HIDDEN.into_iter().chain([self.target]).chain(self.for_judges.iter().map(String::as_str));
            for pointer in hidden.filter_map(|name| self.locate(name).ok()?) {
                remove(&mut visible, &pointer);
            }
            [self.fields.clone().into(), visible].map(|mut fields: Value| {
                let row = fields.clone();
                for (alias, name) in self.templates.aliases() {
                    if let Some(value) = row.get(name) {
                        fields[alias] = value.clone();
                    }
                }
                // `row["Best Answer"]` reaches a field whose name is no variable's.
                if row.get("row").is_none() {
                    fields["row"] = row;
                }
                Serde(fields).into()
            })
        })
    }

    fn failed(&self, source: &Key, error: &minijinja::Error) -> Error {
        if let Some(cause) = error.source().and_then(|cause| cause.downcast_ref::<Error>()) {
            if cause.place().is_some() {
                return cause.clone();
            }
            let problem = format!("fails for {}: {}", self.key.place(), cause.message());
            return source.error(&problem, cause.way_out().unwrap_or_default());
        }
        let hint = format!(
            "the task's fields are {}; write {{% raw %}} around text that is no template",
            text::list(self.fields.keys())
        );
        source.error(&format!("fails ({error}) for {}", self.key.place()), hint)
    }

    /// Renders the template that is at `source`, for scorers' eyes only.
    pub fn render_hidden(&self, source: &Key, template: &str) -> Result<String> {
        self.templates.render(template, self.contexts()[0].clone()).map_err(|error| self.failed(source, &error))
    }

    /// Renders a template whose result the agent can see, and which therefore must come out the
    /// same without the target. `more` are further variables, which go before the fields.
    pub fn render(&self, source: &Key, template: &str, more: &Object) -> Result<String> {
        let render = |context: &minijinja::Value| {
            self.templates.render(template, minijinja::value::merge_maps([context.clone(), Serde(more).into()]))
        };
        let text = render(&self.contexts()[0]).map_err(|error| self.failed(source, &error))?;
        let blind = render(&self.contexts()[1]);
        let mut problem = format!("would show the agent the target `{}` or a hidden field", self.target);
        if !self.for_judges.is_empty() {
            problem += &format!(", such as a judge's {}", text::list(self.for_judges.iter()));
        }
        source.require(blind.is_ok_and(|blind| blind == text), &problem, "only scorers may see those").map(|()| text)
    }

    pub fn holds(&self, source: &Key, expression: &minijinja::Expression) -> Result<bool> {
        let value = expression.eval(self.contexts()[0].clone()).map_err(|error| self.failed(source, &error))?;
        let problem = format!("is neither true nor false for {}", self.key.place());
        source.require(
            value.kind() == minijinja::value::ValueKind::Bool,
            &problem,
            "compare a field, as in \"level > 2\"",
        )?;
        Ok(value.is_true())
    }
}

fn step_into<'v>(value: &'v Value, step: &str) -> Option<&'v Value> {
    value.get(step).or_else(|| value.get(step.parse::<usize>().ok()?))
}

fn remove(value: &mut Value, pointer: &[String]) {
    let index = pointer[0].parse::<usize>().ok();
    match (value, &pointer[1..]) {
        (Value::Object(fields), []) => drop(fields.shift_remove(&pointer[0])),
        (Value::Object(fields), rest) => fields.get_mut(&pointer[0]).into_iter().for_each(|inner| remove(inner, rest)),
        (Value::Array(items), rest) => match index.and_then(|index| items.get_mut(index)) {
            Some(item) if rest.is_empty() => *item = Value::Null,
            item => item.into_iter().for_each(|inner| remove(inner, rest)),
        },
        _ => {}
    }
}

/// Parquet gives every row every key of a table, with null for those that it lacks.
fn without_nulls(value: Value) -> Value {
    let strip = |mut value: Value| {
        value.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        value
    };
    if let Value::Array(items) = value { items.into_iter().map(strip).collect() } else { strip(value) }
}

pub struct SourceRow {
    pub spot: Spot,
    pub fields: Object,
    /// The fields with JSON's numbers as the file spells them, if reading changes any spelling in the file.
    pub exact: Option<Object>,
    /// The target as built-in scorers and judges get it, if that is not the field's value.
    /// An error counts only if the row becomes a task.
    pub spellings: Result<Option<Value>>,
}
