//! The requests of outside programs.

use serde_json::{Value, json};

use super::{stream, wire};
use crate::{
    event::Usage,
    json,
    plan::Api,
    wire::{
        Reading,
        outside::{ANTHROPIC, Demand, OPENAI, Route},
    },
};

/// The starts of the types of tools that a provider runs itself, and bills beyond the cap.
const SERVER_TOOLS: [&str; 8] = [
    "web_search",
    "web_fetch",
    "code_execution",
    "code_interpreter",
    "file_search",
    "image_generation",
    "mcp",
    "tool_search",
];

pub fn route(method: &str, path: &str) -> Route {
    let path = path.split('?').next().unwrap_or_default().trim_end_matches('/');
    let route = path.strip_prefix(ANTHROPIC).unwrap_or(path).strip_prefix(OPENAI).unwrap_or_default();
    match (method, route) {
        ("POST", "/chat/completions") => Route::Generation(Api::OpenaiChat),
        ("POST", "/responses") => Route::Generation(Api::OpenaiResponses),
        ("POST", "/messages") => Route::Generation(Api::Anthropic),
        ("POST", "/embeddings") => Route::Embeddings,
        ("POST", "/messages/count_tokens" | "/responses/input_tokens") | ("GET", "/models") => Route::Free,
        ("GET", _) if route.starts_with("/models/") => Route::Free,
        _ => Route::Other,
    }
}

/// Why no cap would bound what it spends.
pub fn open_ended(demand: &Demand) -> Option<&'static str> {
    let is_served = |tool: &Value| {
        tool["type"].as_str().is_some_and(|kind| SERVER_TOOLS.iter().any(|start| kind.starts_with(start)))
            || tool["environment"]["type"].as_str().is_some_and(|kind| kind.starts_with("container"))
    };
    let served = || {
        demand.get("tools").as_array().is_some_and(|tools| tools.iter().any(is_served))
            || ["mcp_servers", "web_search_options"].iter().any(|name| !demand.get(name).is_null())
    };
    match demand.route {
        Route::Free => None,
        Route::Other | Route::Compaction => Some("the proxy knows no price or bound for this endpoint"),
        _ if !demand.is_object() => Some("its body is not one JSON object with distinct keys"),
        _ if demand.choices() > 1 => Some("it asks for several choices"),
        _ if demand.get("background") == true => Some("it runs in the background"),
        _ => served().then_some("it has a tool that the provider runs itself"),
    }
}

/// The usage in an answer that is no single generation of a kind that we read: embeddings, or several choices.
pub fn usage_of(route: Route, body: &[u8]) -> Option<Usage> {
    let Some(api) = route.api() else { return plain_usage(body) };
    let whole = json::parse(&stream::assemble(api, body).ok()?).ok()?;
    let (holder, mut empty) = match api {
        Api::OpenaiChat => ("choices", json!({"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]})),
        Api::OpenaiResponses => ("output", json!({"output": [], "status": "completed"})),
        Api::Anthropic => ("content", json!({"content": [], "stop_reason": "end_turn"})),
    };
    empty["usage"] = whole[holder].get(0).map(|_| whole["usage"].clone())?;
    match wire::read(api, 200, &json::to_vec(&empty)) {
        Reading::Reply(reply) => Some(reply.usage).filter(|usage| usage.output_tokens > 0),
        Reading::Trouble(..) => None,
    }
}

fn plain_usage(body: &[u8]) -> Option<Usage> {
    #[derive(serde::Deserialize)]
    struct Body {
        usage: Counts,
    }
    #[derive(serde::Deserialize)]
    struct Counts {
        #[serde(alias = "prompt_tokens")]
        input_tokens: u32,
        #[serde(default, alias = "completion_tokens")]
        output_tokens: u32,
    }
    let Counts { input_tokens, output_tokens } = serde_json::from_slice::<Body>(body).ok()?.usage;
    Some(Usage { input_tokens: input_tokens.into(), output_tokens: output_tokens.into(), ..Usage::default() })
}
