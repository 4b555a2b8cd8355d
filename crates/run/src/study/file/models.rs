//! `[models]`

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use sealrun_core::{
    event::Rate,
    json::Object,
    plan::{CapField, Provider, Receipts, Requirements},
};

/// A model.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelFile {
    /// Who serves it. This gives `api`, `base_url` and `api_key_env` their defaults.
    pub provider: Option<Provider>,
    /// By default the provider's usual API, or else `openai-chat`.
    pub api: Option<ApiFile>,
    /// The server's address, such as `http://127.0.0.1:8080/v1`.
    pub base_url: Option<String>,
    /// The provider's name for the model.
    pub model: Option<String>,
    /// The environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// The file of replies for `scripted`, or the run for `recorded`.
    pub path: Option<PathBuf>,
    /// Further fields of each request, such as `temperature`.
    pub params: Option<Object>,
    /// By default `max_completion_tokens` for OpenAI and Azure, and otherwise `max_tokens`.
    pub cap_field: Option<CapField>,
    /// Whether requests carry the cell's seed. By default they do.
    pub send_seed: Option<bool>,
    /// How often a request of unknown fate is repeated. By default 2.
    pub retries: Option<u32>,
    /// Seconds that a reply may take, or that a stream may be silent. By default 600.
    pub timeout: Option<f64>,
    /// Seconds to keep trying while the server is busy or down, before the run pauses. By default 60.
    pub patience: Option<f64>,
    pub price: Option<PriceFile>,
    /// Whether replies are streamed. By default they are.
    pub stream: Option<bool>,
    /// For `anthropic`: whether requests ask for prompt caching. By default they do.
    pub cache: Option<bool>,
    pub receipts: Option<Receipts>,
    pub require: Option<Requirements>,
    pub rate: Option<Rate>,
    /// Whether it runs the tasks. Say so of a model that a judge, an intervention or a role names.
    pub agent: Option<bool>,
    /// A worker of your own, in place of the one for Transformers.
    pub command: Option<Vec<String>>,
    /// Files that your worker depends on, beyond those that `command` names.
    pub files: Option<Vec<String>>,
    /// What your worker is told when it starts.
    pub settings: Option<Object>,
    /// A Python function that answers, as in `model.py:generate`. For a worker, the interpreter that has torch and
    /// transformers, by default `["python3"]`.
    pub python: Option<PythonFile>,
    /// The commit, tag or branch of the weights. By default `main`; the commit is journaled.
    pub revision: Option<String>,
    /// By default `cpu`.
    pub device: Option<String>,
    /// By default `float32`.
    pub dtype: Option<String>,
    /// The modules whose outputs are stored with each generation, such as `model.layers.3`.
    pub activations: Option<Vec<String>>,
    /// By default `all`.
    pub activation_positions: Option<Positions>,
}

/// A model's Python.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a function such as \"model.py:generate\", or an interpreter such as [\"python3\"]")]
pub enum PythonFile {
    /// The function that answers.
    Function(String),
    /// A worker's interpreter, and its options.
    Interpreter(Vec<String>),
}

impl ModelFile {
    /// The Python function that answers.
    pub fn function(&self) -> Option<&str> {
        if let Some(PythonFile::Function(name)) = &self.python { Some(name) } else { None }
    }

    /// A worker's interpreter.
    pub fn interpreter(&self) -> Option<&Vec<String>> {
        if let Some(PythonFile::Interpreter(words)) = &self.python { Some(words) } else { None }
    }
}

/// What answers a model's requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ApiFile {
    /// A server with OpenAI's Chat Completions: llama.cpp, vLLM, Ollama, OpenAI, OpenRouter.
    OpenaiChat,
    /// A server with OpenAI's Responses.
    OpenaiResponses,
    /// A server with Anthropic's Messages.
    Anthropic,
    /// A child process: by default one that runs a model of Hugging Face Transformers.
    Worker,
    /// Replies from a file.
    Scripted,
    /// Replies from an earlier run.
    Recorded,
    /// A backend that a Rust program supplies.
    Custom,
}

/// Dollars for a million tokens.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PriceFile {
    /// Input that the provider had not cached.
    pub input: f64,
    /// Output, reasoning included.
    pub output: f64,
    /// Input read from the cache. By default a tenth of `input` at Anthropic, and elsewhere all of it.
    pub cached_input: Option<f64>,
    /// Input written to the cache. By default 1.25 times `input`.
    pub cache_write: Option<f64>,
    /// The prices of a long request. At OpenAI, Azure, Anthropic and Gemini, by default twice `input` and 1.5 times
    /// `output` above 200,000 input tokens.
    pub long: Option<LongPriceFile>,
}

/// Dollars for a million tokens, for all tokens of a request that has much input.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LongPriceFile {
    /// The most input tokens that a request can have and not be long.
    pub above: u64,
    /// Input that the provider had not cached. The prices of the cache rise by the same factor.
    pub input: f64,
    /// Output, reasoning included.
    pub output: f64,
}

/// Which positions' activations are stored.
#[derive(Debug, Clone, Copy, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Positions {
    /// Every token that the model was fed.
    All,
    /// The last of the prompt, and each generated one that was fed back.
    Last,
}
