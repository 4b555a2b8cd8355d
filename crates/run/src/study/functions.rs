//! The key `python`, which names a function where a table could name a command.

use std::path::Path;

use serde_json::Value;

use super::{
    document::{Document, Key},
    program,
    versions::Versions,
};
use crate::python::{Description, Role};
use sealrun_core::{
    Result,
    json::Object,
    plan::{Program, Rules},
};

/// The tables that may have the key. A `*` stands for any name.
const PLACES: [(&[&str], Role); 5] = [
    (&["tools", "*"], Role::Tool),
    (&["scorers", "*"], Role::Scorer),
    (&["arms", "*", "intervention"], Role::Intervention),
    (&["models", "*"], Role::Backend),
    (&["agent"], Role::Agent),
];
/// The keys that only a program can have.
const OF_PROGRAMS: [&str; 7] = ["command", "reset", "env", "sandbox", "fail_codes", "give", "probe"];

/// Gives each table that names a function the keys which that implies, such as a tool's schema, unless it has them.
pub fn add_defaults(root: &Key, tree: &mut Value, versions: Versions) -> Result<()> {
    PLACES
        .iter()
        .try_for_each(|(steps, role)| visit(root, tree, steps, &|key, table| add_to(key, table, *role, versions)))
}

/// Refuses a study that names a function, without loading it. To load it is to import the function's file.
pub fn refuse_any(path: &Path, problem: &str, hint: &str) -> Result<()> {
    let document = Document::read(path)?;
    let mut tree = document.tree()?;
    let refuse = |key: &Key, _: &mut Object| Err(key.at("python").error(problem, hint));
    PLACES.iter().try_for_each(|(steps, _)| visit(&document.root(), &mut tree, steps, &refuse))
}

/// Visits each table at these steps that names a function.
fn visit(key: &Key, value: &mut Value, steps: &[&str], take: &dyn Fn(&Key, &mut Object) -> Result<()>) -> Result<()> {
    let Some(table) = value.as_object_mut() else { return Ok(()) };
    let Some((step, rest)) = steps.split_first() else {
        return if table.get("python").is_some_and(Value::is_string) { take(key, table) } else { Ok(()) };
    };
    let mut matching = table.iter_mut().filter(|(name, _)| *step == "*" || name == step);
    matching.try_for_each(|(name, inner)| visit(&key.at(name), inner, rest, take))
}

fn add_to(key: &Key, table: &mut Object, role: Role, versions: Versions) -> Result<()> {
    let name = table["python"].as_str().unwrap_or_default();
    key.forbid(&[("python", versions.rules == Rules::V1)], "in a run that began under rules version 1")?;
    key.forbid(&OF_PROGRAMS.map(|name| (name, table.contains_key(name))), "beside a Python function")?;
    for (name, default) in describe(key, role, name, &Vec::from_iter(table.keys()))?.keys {
        table.entry(name).or_insert(default);
    }
    Ok(())
}

/// The function that the table at `key` names, as a program. `files` are those that the table lists.
pub fn resolve(key: &Key, role: Role, name: &str, files: &[String]) -> Result<Program> {
    let source = describe(key, role, name, &[])?.source;
    let mut program =
        Program { command: vec![name.into()], function: Some(source), on_host: true, ..Program::default() };
    for file in files {
        program.files.insert(file.clone(), program::hash(&key.at("files"), file)?);
    }
    Ok(program)
}

fn describe(key: &Key, role: Role, name: &str, given: &[&String]) -> Result<Description> {
    key.functions().describe(role, name, given).map_err(|cause| {
        key.at("python").error(
            &format!("names `{name}`, which can't be used: {cause}"),
            "check that function, and that this Python has the package sealrun, or name another in AUDIT_PYTHON; a study file names one as \"tools.py:lookup\", from its own folder",
        )
    })
}
