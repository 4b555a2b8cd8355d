//! What a server says of itself.

use serde_json::Value;

use sealrun_core::{
    plan::{Identity, Provider},
    wire::providers::{self, Description},
};

/// `get` fetches JSON from a path of the server's root, and gives null for anything else. `local` is false for the big
/// providers, who have no further pages.
pub async fn describe<F: Future<Output = Value>>(
    model: &str,
    provider: Option<Provider>,
    local: bool,
    get: impl Fn(&'static str) -> F,
) -> Identity {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let list = get("/v1/models").await;
    let entries = list["data"].as_array().map_or(&[][..], Vec::as_slice);
    // A server with one model answers to any name.
    let entry = entries.iter().find(|entry| entry["id"] == model).or(entries.first().filter(|_| entries.len() == 1));
    let entry = entry.unwrap_or(&Value::Null);
    let lengths = [&entry["meta"]["n_ctx"], &entry["max_model_len"], &entry["context_length"]];
    let mut found = Identity {
        model: text(&entry["id"]),
        revision: text(&entry["revision"]),
        context_tokens: lengths.into_iter().find_map(Value::as_u64).filter(|&tokens| tokens > 0),
        ..Identity::default()
    };

    let owner = entries.first().and_then(|entry| entry["owned_by"].as_str());
    let known = provider.or_else(|| providers::with_owner(owner?));
    // Ollama names each model's publisher as its owner, so only its own pages give it away.
    let guessed = known.or((local && owner.is_some()).then_some(Provider::Ollama));
    let dialect = providers::dialect(guessed);
    let mut pages = Vec::new();
    for path in dialect.pages() {
        pages.push(get(path).await);
    }
    let is_loaded = |entry: &&Value| entry["status"]["value"].as_str().is_none_or(|status| status == "loaded");
    let loaded: Vec<_> = entries.iter().filter(is_loaded).filter_map(|entry| text(&entry["id"])).collect();
    dialect.describe(&Description { model, entry, loaded: &loaded, pages: &pages }, &mut found);
    found.learned.provider = known.or(guessed.filter(|_| found.version.is_some() && found.loaded.is_some()));
    // LiteLLM names OpenAI as the owner of every model, and lists where each leads.
    if known.is_none_or(|known| known == Provider::Litellm) && owner == Some("openai") {
        let routes = get("/v1/model/info").await;
        let mut routes = routes["data"].as_array().into_iter().flatten().filter(|it| it["model_name"] == model);
        found.learned.leads_to_ollama =
            routes.any(|route| route["litellm_params"]["model"].as_str().is_some_and(|it| it.starts_with("ollama")));
    }
    found.learned.window = found.context_tokens.or(found.learned.window);
    found
}
