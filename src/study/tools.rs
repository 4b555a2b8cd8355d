//! `[tools]`, and the hashes of the files behind them.

use std::{fs::File, path::Path};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{
    document::Key,
    file::{ToolFile, ToolType},
    limits::milliseconds,
};
use crate::{
    Result,
    error::IoContext,
    journal::{Digest, evidence},
    json::RawJson,
    plan::{RESTART_TOOL, ToolKind, ToolSpec},
};

const MAX_OUTPUT_BYTES: u64 = 4 << 20;
/// An argument that ends like this is taken for a script that must exist.
const SCRIPT_ENDINGS: [&str; 9] = [".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".R", ".jl"];

pub fn resolve(key: &Key, files: &IndexMap<String, ToolFile>) -> Result<Vec<ToolSpec>> {
    files.iter().map(|(name, file)| resolve_one(&key.at(name), name, file)).collect()
}

fn resolve_one(key: &Key, name: &str, file: &ToolFile) -> Result<ToolSpec> {
    let plain = (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    key.require(plain, "is not a name that providers accept", "use up to 64 letters, digits, `_` and `-`")?;
    key.require(
        !name.eq_ignore_ascii_case(RESTART_TOOL),
        "has a reserved name",
        "it is offered by itself when `sessions` is above 1; rename yours",
    )?;
    let parameters = file.parameters.clone().map_or_else(|| json!({"type": "object", "properties": {}}), Value::Object);
    key.at("parameters").require(
        parameters["type"] == "object",
        "is not the schema of an object",
        "write { type = \"object\", properties = { … } }",
    )?;
    let max_output_bytes = file.max_output_bytes.unwrap_or(16 << 10);
    key.at("max_output_bytes").require(
        (1..=MAX_OUTPUT_BYTES).contains(&max_output_bytes),
        "must be from 1 to 4,194,304",
        "16384 is the default",
    )?;
    let kind = match file.r#type {
        ToolType::Command => command(key, file)?,
        ToolType::Custom => {
            let given = [
                ("command", file.command.is_some()),
                ("reset", file.reset.is_some()),
                ("env", !file.env.is_empty()),
                ("files", !file.files.is_empty()),
            ];
            key.forbid(&given, "for a custom tool").map(|()| ToolKind::Custom)?
        }
    };
    Ok(ToolSpec {
        name: name.to_owned(),
        description: file.description.clone(),
        parameters: RawJson::new(&parameters),
        kind,
        stateless: file.stateless,
        verification: file.verification,
        timeout_ms: milliseconds(&key.at("timeout"), file.timeout.unwrap_or(60.0))?,
        max_output_bytes,
    })
}

fn command(key: &Key, file: &ToolFile) -> Result<ToolKind> {
    let example = "give the program and its arguments, such as [\"python3\", \"lookup.py\"]";
    let command = file.command.clone().ok_or_else(|| key.at("command").error("is missing", example))?;
    let mut files = IndexMap::new();
    for (name, words) in [("command", Some(&command)), ("reset", file.reset.as_ref())] {
        let (key, Some(words)) = (key.at(name), words) else { continue };
        key.require(words.first().is_some_and(|program| !program.is_empty()), "is empty", example)?;
        for word in words {
            let is_script = !word.starts_with('-')
                && !word.contains(char::is_whitespace)
                && SCRIPT_ENDINGS.iter().any(|end| word.ends_with(end));
            // An absolute program belongs to the machine, as one on the PATH does, and not to the study.
            let is_program = std::ptr::eq(word, &words[0]) && (Path::new(word).is_absolute() || !word.contains('/'));
            if !is_program && (is_script || key.path(word.as_ref()).is_file()) {
                files.insert(word.clone(), hash(&key, word)?);
            }
        }
    }
    for name in &file.files {
        files.insert(name.clone(), hash(&key.at("files"), name)?);
    }
    Ok(ToolKind::Command { command, reset: file.reset.clone().unwrap_or_default(), env: file.env.clone(), files })
}

fn hash(key: &Key, name: &str) -> Result<Digest> {
    let path = key.path(name.as_ref());
    key.require(
        path.is_file(),
        &format!("names {}, which is not a file", path.display()),
        "paths are relative to the study file",
    )?;
    File::open(&path).and_then(evidence::hash).context("read", &path)
}
