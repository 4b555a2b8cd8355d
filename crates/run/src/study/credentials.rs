//! Refusing a credential that is written in a study file, since the plan is stored in the run.

use serde_json::Value;

use super::document::Key;
use sealrun_core::Result;
use sealrun_store::secrets::{self, NameSays, tokens};

/// What a part of the study is for, which decides how it is searched.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// Prompts and the like. An experiment may well show its model a made-up key.
    Free,
    /// A program's `command` or `env`, where a password may be a fixture's. Only a well-known token counts.
    Program,
    /// What is sent to a model's server or worker. A credential's name counts too.
    Request,
    /// A table of headers or of query fields within that.
    Headers,
}

/// Refuses the first credential in the study's `tree`. The error doesn't repeat it.
pub fn check(root: &Key, tree: &Value) -> Result<()> {
    visit(root, "", tree, Part::Free)
}

fn visit(key: &Key, name: &str, value: &Value, part: Part) -> Result<()> {
    match value {
        Value::Object(fields) => {
            fields.iter().try_for_each(|(name, value)| visit(&key.at(name), name, value, part.below(name)))
        }
        Value::Array(items) => items.iter().try_for_each(|item| visit(key, name, item, part)),
        Value::String(text) if is_credential(name, text, part) => {
            let hint = match part {
                Part::Program => "keep it in a file outside the study, and let the program read it from there",
                _ => "remove it; keep a model's key in an environment variable, and name that in `api_key_env`",
            };
            Err(key.error("holds a credential, which would be stored in the run", hint).without_excerpt())
        }
        _ => Ok(()),
    }
}

impl Part {
    fn below(self, name: &str) -> Self {
        match (self, name) {
            (Self::Free, "params" | "settings") => Self::Request,
            (Self::Free, "command" | "env" | "reset" | "run_args") => Self::Program,
            (Self::Request, _) if ["headers", "query"].iter().any(|end| name.to_lowercase().ends_with(end)) => {
                Self::Headers
            }
            _ => self,
        }
    }
}

fn is_credential(name: &str, text: &str, part: Part) -> bool {
    let has_token = || !tokens::find(text.as_bytes()).is_empty();
    let is_named = || match secrets::name_says(name) {
        NameSays::Secret => !text.trim().is_empty() && !secrets::is_placeholder(text.trim_start_matches("Bearer ")),
        // `prompt_cache_key` and `eos_token` are ordinary parameters.
        NameSays::Maybe if part == Part::Headers || ["key", "token"].contains(&name) => {
            !secrets::in_value(name, text).is_empty()
        }
        _ => false,
    };
    let is_in_address = || text.contains("://") && !secrets::in_value("", text).is_empty();
    match part {
        Part::Free => false,
        Part::Program => has_token(),
        Part::Request | Part::Headers => has_token() || is_named() || is_in_address(),
    }
}
