//! What a server says of itself. Each kind of server has its own routes for that.

use serde_json::Value;

use crate::plan::Identity;

/// `get` fetches JSON from a path of the server's root, and gives null for anything else. `local`
/// is false for the big providers, who have no further routes.
pub async fn describe<F: Future<Output = Value>>(
    model: &str,
    local: bool,
    get: impl Fn(&'static str) -> F,
) -> Identity {
    let (list, text) = (get("/v1/models").await, |value: &Value| value.as_str().map(str::to_owned));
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
    let running =
        entries.iter().filter(|entry| entry["status"]["value"].as_str().is_none_or(|status| status == "loaded"));
    let running = Some(running.filter_map(|entry| text(&entry["id"])).collect());
    match entries.first().and_then(|entry| entry["owned_by"].as_str()) {
        Some("llamacpp") => {
            let props = get("/props").await;
            (found.version, found.loaded) = (text(&props["build_info"]), running);
            let slot = props["default_generation_settings"]["n_ctx"].as_u64().filter(|&tokens| tokens > 0);
            found.context_tokens = slot.or(found.context_tokens);
            let file = props["model_path"].as_str().and_then(|path| path.rsplit(['/', '\\']).next());
            found.details.extend(file.map(|file| ("file".into(), file.into())));
            let sizes = ["n_params", "size"].map(|name| Some((name.into(), entry["meta"][name].as_u64()?.to_string())));
            found.details.extend(sizes.into_iter().flatten());
        }
        Some("vllm") => (found.version, found.loaded) = (text(&get("/version").await["version"]), running),
        Some(_) if local => {
            // Ollama lists what is installed, and has another route for what is loaded.
            found.version = text(&get("/api/version").await["version"]);
            let loaded = get("/api/ps").await["models"].as_array().cloned();
            let name = |entry: &Value| {
                text(&entry["name"]).map(|name| if name == format!("{model}:latest") { model.into() } else { name })
            };
            if let Some(ours) = loaded.iter().flatten().find(|entry| name(entry).as_deref() == Some(model)) {
                (found.model, found.revision) = (name(ours), text(&ours["digest"]));
                found.context_tokens = ours["context_length"].as_u64();
            }
            found.loaded = loaded.map(|loaded| loaded.iter().filter_map(name).collect());
        }
        _ => {}
    }
    found
}
