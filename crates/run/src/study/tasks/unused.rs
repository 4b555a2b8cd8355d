//! Fields that have a meaning of their own, in a study where they would have no effect.
//!
//! A task with an `image` or a `setup` that is silently left out would be scored as if it had been given them.

use serde_json::Value;

use super::{Context, row::Row, workspace::FIELDS};
use sealrun_core::{Result, text};

/// `plain` are the fields that the study uses as ordinary ones, or ignores.
pub fn refuse(row: &Row, context: &Context, plain: &[&str]) -> Result<()> {
    if context.versions.has_first_defaults() {
        return refuse_as_version_1(row, context, plain);
    }
    let filter = context.file.tasks.as_ref().and_then(|tasks| tasks.filter.as_deref()).unwrap_or_default();
    let mut given = Vec::new();
    for name in FIELDS.into_iter().filter(|name| !plain.contains(name) && !mentions(filter, name)) {
        if row.field(name)?.is_some_and(|value| !is_empty(value)) {
            given.push(name);
        }
    }
    let refuse = |names: &[&str], reason: &str, remedy: &str| {
        let ignored = context.file.tasks.iter().flat_map(|tasks| &tasks.ignore).map(String::as_str);
        let ignored: Vec<_> = ignored.chain(names.iter().copied()).collect();
        let hint = format!(
            "{remedy}; if the data set means something else by that, give `ignore = {ignored:?}` under [tasks]"
        );
        row.key.require(names.is_empty(), &format!("has {}, and {reason}", text::list(names)), &hint)
    };
    if !context.tools.workspace {
        // `audit check` needs no workspace for a reference answer.
        given.retain(|name| *name != "solution_answer");
        let remedy = match given.contains(&"image") {
            true => {
                "for a container's image, add [sandbox] with type = \"container\"; for a picture, give `images = \"image\"` under [tasks]"
            }
            false => "add [workspace] to the study",
        };
        return refuse(&given, "episodes have no workspace", remedy);
    }
    let shared = context.file.workspace.as_ref();
    let templates = [
        ("repo", shared.and_then(|file| file.repo.as_deref())),
        ("commit", shared.and_then(|file| file.commit.as_deref())),
        ("image", shared.and_then(|file| file.image.as_deref())),
        ("solution_answer", shared.and_then(|file| file.solution_answer.as_deref())),
    ];
    let is_used = |name: &str| templates.iter().flat_map(|(_, template)| *template).any(|it| mentions(it, name));
    let replaced =
        templates.iter().filter(|(name, template)| template.is_some() && given.contains(name) && !is_used(name));
    let replaced: Vec<_> = replaced.map(|(name, _)| *name).collect();
    refuse(&replaced, "[workspace] puts its own in that place", "remove that key from [workspace]")?;
    let has_repo =
        shared.is_some_and(|file| file.repo.is_some()) || (!plain.contains(&"repo") && row.field("repo")?.is_some());
    given.retain(|name| *name == "commit" && !has_repo);
    refuse(&given, "no repository", "give `repo` under [workspace]")
}

/// Rules version 1 refused fewer fields, and its open runs must still load.
fn refuse_as_version_1(row: &Row, context: &Context, plain: &[&str]) -> Result<()> {
    let with_sandbox = ["files", "setup", "teardown"].into_iter().filter(|_| context.tools.has_sandbox_table());
    let unused =
        with_sandbox.chain(["hidden_files"]).find(|name| !plain.contains(name) && row.fields.contains_key(*name));
    let Some(name) = unused.filter(|_| !context.tools.workspace) else { return Ok(()) };
    let hint = format!("add [workspace] to the study, or `ignore = [\"{name}\"]` under [tasks]");
    Err(row.key.error(&format!("has `{name}`, and episodes have no workspace"), hint))
}

/// Whether a template or a filter has this word.
fn mentions(source: &str, name: &str) -> bool {
    source.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word.eq_ignore_ascii_case(name))
}

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(Value::is_null),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
