//! What a request is for, what bounds its spending, and what its answer reports.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::bytes::Regex;
use serde_json::{Value, value::RawValue};

use super::{ANTHROPIC, OPENAI};
use crate::{
    event::Usage,
    json::{self, RawJson},
    plan::Api,
    wire::{self, Reply, Stop, openai_chat, openai_responses, parsed::counts, response::MAX_TOKENS},
};

/// Each name for the cap that some server reads.
const CAPS: [&str; 6] =
    ["max_completion_tokens", "max_output_tokens", "max_tokens", "max_new_tokens", "n_predict", "num_predict"];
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
/// Fields that bring in input which the provider holds.
const HELD: [&str; 3] = ["previous_response_id", "conversation", "prompt"];
/// The Responses API refuses a smaller cap.
const LEAST_RESPONSES_CAP: u64 = 16;

/// An image or a file that is named, and not included. Inside a JSON string, these quotes would be escaped.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r#""image_url"\s*:\s*(\{[^{}]*"url"\s*:\s*)?"https?:"#,
        r#""source"\s*:\s*\{[^{}]*"type"\s*:\s*"(url|file)""#,
        r#""type"\s*:\s*"(input_file|item_reference)""#,
        r#""file"\s*:\s*\{[^{}]*"file_id""#,
    ];
    Regex::new(&shapes.join("|")).expect("the pattern is fixed")
});

/// What an endpoint does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Generation(Api),
    Embeddings,
    /// A model shortens a conversation. It takes no cap.
    Compaction,
    /// No model generates: it lists models, counts tokens, or stores or fetches files.
    Free,
    Other,
}

impl Route {
    pub fn of(method: &str, path: &str) -> Self {
        let path = path.split('?').next().unwrap_or_default().trim_end_matches('/');
        let route = path.strip_prefix(ANTHROPIC).unwrap_or(path).strip_prefix(OPENAI).unwrap_or_default();
        match (method, route) {
            ("POST", "/chat/completions") => Self::Generation(Api::OpenaiChat),
            ("POST", "/responses") => Self::Generation(Api::OpenaiResponses),
            ("POST", "/messages") => Self::Generation(Api::Anthropic),
            ("POST", "/embeddings") => Self::Embeddings,
            ("POST", "/responses/compact") => Self::Compaction,
            ("POST", "/messages/count_tokens" | "/responses/input_tokens" | "/files" | "/moderations") => Self::Free,
            ("POST", _) if route.starts_with("/uploads") => Self::Free,
            ("GET" | "HEAD" | "OPTIONS" | "DELETE", _) => Self::Free,
            _ => Self::Other,
        }
    }

    /// Whether it names the model of a conversation.
    pub fn generates(self) -> bool {
        matches!(self, Self::Generation(_) | Self::Compaction)
    }

    pub fn api(self) -> Option<Api> {
        if let Self::Generation(api) = self { Some(api) } else { None }
    }
}

/// A request, with its body's top level read.
pub struct Demand<'a> {
    pub route: Route,
    body: &'a [u8],
    /// None unless the body is a JSON object with distinct keys.
    fields: Option<IndexMap<String, &'a RawValue>>,
}

impl<'a> Demand<'a> {
    pub fn new(route: Route, body: &'a [u8]) -> Self {
        let mut reader = serde_json::Deserializer::from_slice(body);
        let fields = json::map(&mut reader).ok().filter(|_| reader.end().is_ok());
        Self { route, body, fields }
    }

    /// A field's value, or null.
    pub fn get(&self, name: &str) -> Value {
        let raw = self.fields.as_ref().and_then(|fields| fields.get(name));
        raw.and_then(|raw| json::parse(raw.get().as_bytes()).ok()).unwrap_or_default()
    }

    pub fn is_object(&self) -> bool {
        self.fields.is_some()
    }

    /// The fields that hold a cap, be it one that binds or not.
    pub fn cap_fields(&self) -> impl Iterator<Item = &'static str> {
        CAPS.into_iter().filter(|name| !self.get(name).is_null())
    }

    /// The request's own cap. Servers differ in which of several they obey, and take a negative one for none.
    pub fn cap(&self) -> Option<u64> {
        let native = match self.route.api()? {
            Api::OpenaiChat => ["max_completion_tokens", "max_tokens"],
            Api::OpenaiResponses => ["max_output_tokens"; 2],
            Api::Anthropic => ["max_tokens"; 2],
        };
        self.cap_fields().find(|name| native.contains(name))?;
        let caps: Option<Vec<_>> = self.cap_fields().map(|name| self.get(name).as_u64()).collect();
        // llama.cpp generates one token for a cap of none.
        caps?.into_iter().max().map(|cap| cap.clamp(1, MAX_TOKENS))
    }

    /// The least cap that the request can be sent with.
    pub fn least_cap(&self) -> u64 {
        let thinking = self.get("thinking")["budget_tokens"].as_u64().map_or(1, |budget| budget.saturating_add(1));
        if self.route == Route::Generation(Api::OpenaiResponses) { thinking.max(LEAST_RESPONSES_CAP) } else { thinking }
    }

    /// How many replies it asks for.
    pub fn choices(&self) -> u64 {
        ["n", "n_cmpl", "best_of"].iter().filter_map(|name| self.get(name).as_f64()).fold(1.0, f64::max).ceil() as u64
    }

    /// Why no cap would bound what it spends.
    pub fn open_ended(&self) -> Option<&'static str> {
        let is_served = |tool: &Value| {
            // Codex offers these two by default. One runs in the client, and the other searches only a cache.
            let is_contained = tool["execution"] == "client" || tool["external_web_access"] == false;
            let kind = tool["type"].as_str().unwrap_or_default();
            (!is_contained && SERVER_TOOLS.iter().any(|start| kind.starts_with(start)))
                || tool["environment"]["type"].as_str().is_some_and(|kind| kind.starts_with("container"))
        };
        let served = || {
            let has_served = |tools: &Value| tools.as_array().is_some_and(|tools| tools.iter().any(is_served));
            // Newer models get their tools in an item of the input.
            let is_among_input = || {
                memchr::memmem::find(self.body, b"additional_tools").is_some()
                    && self.get("input").as_array().into_iter().flatten().any(|item| has_served(&item["tools"]))
            };
            has_served(&self.get("tools"))
                || is_among_input()
                || ["mcp_servers", "web_search_options"].iter().any(|name| !self.get(name).is_null())
        };
        match self.route {
            Route::Free => None,
            Route::Other => Some("the proxy knows no price or bound for this endpoint"),
            _ if !self.is_object() => Some("its body is not one JSON object with distinct keys"),
            _ if self.choices() > 1 => Some("it asks for several choices"),
            _ if self.get("background") == true => Some("it runs in the background"),
            _ => served().then_some("it has a tool that the provider runs itself"),
        }
    }

    /// Whether it brings in input that is not in its body.
    pub fn refers(&self) -> bool {
        let is_responses = matches!(self.route, Route::Generation(Api::OpenaiResponses) | Route::Compaction);
        (is_responses && HELD.iter().any(|name| !self.get(name).is_null())) || REFERENCE.is_match(self.body)
    }

    /// The body with these fields put last, and all else as it was spelled.
    pub fn edited(&self, edits: &IndexMap<String, RawJson>) -> Vec<u8> {
        let own = self.fields.iter().flatten().filter(|(name, _)| !edits.contains_key(*name));
        let fields = own.map(|(name, raw)| (name, raw.get())).chain(edits.iter().map(|(name, raw)| (name, raw.get())));
        let mut body = Vec::with_capacity(self.body.len() + 128);
        for (name, value) in fields {
            body.push(if body.is_empty() { b'{' } else { b',' });
            json::write(&mut body, name);
            body.push(b':');
            body.extend_from_slice(value.as_bytes());
        }
        body.push(b'}');
        body
    }
}

/// The usage in an answer that is no single generation of a kind that we read: embeddings, or several choices.
pub fn usage_of(route: Route, body: &[u8]) -> Option<Usage> {
    #[derive(serde::Deserialize)]
    struct Body {
        usage: Option<RawJson>,
    }
    let given = |body: &[u8]| serde_json::from_slice::<Body>(body).ok().and_then(|body| body.usage);
    let mut reply = Reply::empty(Stop::End, Usage::default());
    let usage = match route {
        Route::Compaction => openai_responses::usage(given(body), &mut reply),
        Route::Generation(api @ Api::OpenaiChat) => {
            let whole = wire::assemble(api.into(), body).ok()?;
            openai_chat::usage(counts(given(&whole)).ok()?, &mut reply)
        }
        Route::Generation(_) => return None,
        _ => return plain_usage(body),
    };
    let is_possible = |usage: &Usage| {
        (1..=MAX_TOKENS).contains(&usage.output_tokens)
            && usage.input_tokens <= MAX_TOKENS
            && usage.cached_tokens.saturating_add(usage.cache_write_tokens) <= usage.input_tokens
    };
    usage.ok().filter(is_possible)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_no_cap_bounds_is_told_from_one_that_a_cap_does() {
        let why = |path, body: &str| Demand::new(Route::of("POST", path), body.as_bytes()).open_ended();
        for (body, cause) in [
            ("[]", "one JSON object"),
            (r#"{"n": 1, "n": 2}"#, "one JSON object"),
            (r#"{"n": 2}"#, "several choices"),
            (r#"{"background": true}"#, "in the background"),
            (r#"{"mcp_servers": []}"#, "runs itself"),
            (r#"{"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}"#, "runs itself"),
        ] {
            assert!(why("/v1/responses", body).unwrap().contains(cause), "{body}");
            assert_eq!(why("/v1/uploads/1/parts", body), None);
        }
        assert_eq!(why("/v1/responses", r#"{"n": 1, "input": "What are additional_tools?"}"#), None);
    }

    #[test]
    fn the_least_cap_leaves_room_for_the_thinking_that_is_asked_for() {
        let least = |api, body: &str| Demand::new(Route::Generation(api), body.as_bytes()).least_cap();
        assert_eq!(least(Api::Anthropic, r#"{"thinking": {"budget_tokens": 1024}}"#), 1025);
        assert_eq!([Api::Anthropic, Api::OpenaiResponses].map(|api| least(api, "{}")), [1, 16]);
    }

    #[test]
    fn the_usage_of_a_compaction_and_of_another_route_is_read() {
        let body =
            br#"{"usage": {"input_tokens": 9, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 4}}}"#;
        let usage = Usage { input_tokens: 9, output_tokens: 5, ..Usage::default() };
        assert_eq!(usage_of(Route::Other, body), Some(usage));
        assert_eq!(usage_of(Route::Compaction, body), Some(Usage { cached_tokens: 4, ..usage }));
    }
}
