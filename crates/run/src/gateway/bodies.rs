//! The bodies that a notary doesn't forward: those that a provider may read otherwise than it does, and those that reach
//! for what another client has stored.

use serde_json::Value;

use sealrun_core::json;

/// The fields that name the model, bound a call, or name what a provider has stored.
const READ: [&str; 18] = [
    "background",
    "best_of",
    "conversation",
    "input",
    "max_completion_tokens",
    "max_new_tokens",
    "max_output_tokens",
    "max_tokens",
    "mcp_servers",
    "model",
    "n",
    "n_cmpl",
    "n_predict",
    "num_predict",
    "previous_response_id",
    "prompt",
    "tools",
    "web_search_options",
];

/// What is the matter with a body, if anything is. With a `shared_key`, all clients have one account at the provider.
pub fn denial(body: &[u8], shared_key: bool) -> Option<&'static str> {
    let Ok(tree @ Value::Object(_)) = json::parse(body) else {
        return Some("a body that is not one JSON object with distinct keys");
    };
    // Servers that are written in Go, such as Ollama, take `MAX_TOKENS` for `max_tokens`.
    let is_variant =
        |name: &String| !READ.contains(&name.as_str()) && READ.contains(&&*name.to_uppercase().to_lowercase());
    if tree.as_object().is_some_and(|fields| fields.keys().any(is_variant)) {
        return Some("a field such as `model` or `max_tokens` in another letter case");
    }
    let is_only_an_id = |item: &Value| {
        item["id"].is_string()
            && item["role"].is_null()
            && item["type"].as_str().is_none_or(|it| it == "item_reference")
    };
    let names_stored = ["previous_response_id", "conversation"].iter().any(|name| !tree[name].is_null())
        || tree["prompt"].is_object()
        || tree["input"].as_array().is_some_and(|items| items.iter().any(is_only_an_id))
        || names_a_file(&tree);
    (shared_key && names_stored)
        .then_some("a request that names a stored response or file, which may be another client's")
}

/// A tool's own argument may be called `file_id` too, but its value doesn't begin as a provider's ids do.
fn names_a_file(value: &Value) -> bool {
    let is_id = |id: &Value| {
        id.as_str()
            .is_some_and(|id| id.len() > 16 && ["file-", "file_", "vs_"].iter().any(|start| id.starts_with(start)))
    };
    let has_id = |value: &Value| is_id(value) || value.as_array().is_some_and(|ids| ids.iter().any(is_id));
    match value {
        Value::Array(items) => items.iter().any(names_a_file),
        Value::Object(fields) => fields.iter().any(|(name, value)| {
            (["file_id", "file_ids", "vector_store_ids"].contains(&name.as_str()) && has_id(value))
                || names_a_file(value)
        }),
        _ => false,
    }
}
