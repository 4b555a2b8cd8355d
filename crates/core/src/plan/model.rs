//! A model, and what is known or required of its server.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Learned, Price, Program, Provider};
use crate::{
    journal::{Digest, RunId},
    json::{self, RawJson, is_default},
};

/// A model, as far as it decides what is sent and how replies are read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// The study's name for it.
    pub name: String,
    /// Where its replies come from.
    pub source: ModelSource,
    /// Its provider, if the study names one or the address tells.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: Option<Provider>,
    /// The shape of its requests and replies.
    pub api: Api,
    /// The provider's name for it.
    pub model: String,
    /// Further fields of each request.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub params: IndexMap<String, RawJson>,
    /// The request field that carries the cap.
    pub cap_field: CapField,
    /// The smallest cap that leaves room for its thinking budget.
    pub min_cap: u64,
    /// Whether requests carry the cell's seed.
    pub send_seed: bool,
    /// Whether replies are streamed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stream: bool,
    /// Whether requests ask for prompt caching, where an API needs asking.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache: bool,
    /// What a reply must bring as proof of its usage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub receipts: Option<Receipts>,
    /// What its server must say of itself, before the run and before each episode.
    #[serde(default, skip_serializing_if = "is_default")]
    pub require: Requirements,
    /// How often a request of unknown fate is repeated.
    pub retries: u32,
    /// Its prices, if the study gives them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub price: Option<Price>,
    /// The Python function that is its backend.
    #[serde(default, skip_serializing_if = "is_default")]
    pub function: Option<Box<Program>>,
}

/// Where a model's replies come from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum ModelSource {
    /// A server.
    Live,
    /// A child process.
    Worker {
        /// The program; none for the one for Hugging Face Transformers.
        #[serde(default, skip_serializing_if = "is_default")]
        program: Option<Box<Program>>,
        /// What it is told when it starts.
        settings: RawJson,
    },
    /// A file of replies, and so no model at all.
    Scripted {
        /// The file's hash.
        script: Digest,
    },
    /// An earlier run.
    Recorded {
        /// That run.
        run: RunId,
        /// Whether that run's replies were scripted.
        scripted: bool,
    },
    /// A backend of the program that ran the study.
    Custom,
    /// Whichever model a recorded program asks for, at the addresses in `run_started`.
    Forwarded,
    /// Nowhere: the cell is a program.
    None,
}

impl Model {
    /// A model of the chat API with nothing but its name, and every default.
    pub fn named(name: &str, source: ModelSource) -> Self {
        Self {
            name: name.to_owned(),
            source,
            provider: None,
            api: Api::OpenaiChat,
            model: name.to_owned(),
            params: IndexMap::new(),
            cap_field: CapField::MaxTokens,
            min_cap: 1,
            send_seed: true,
            stream: false,
            cache: false,
            receipts: None,
            require: Requirements::default(),
            retries: 2,
            price: None,
            function: None,
        }
    }
}

impl ModelSource {
    /// Whether a real model answers, which is then probed before the run.
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live | Self::Worker { .. })
    }

    /// Whether asking again would cost something, and might give another reply.
    pub(crate) fn is_paid(&self) -> bool {
        self.is_live() || *self == Self::Custom
    }

    /// Whether the replies were written by a person and not generated.
    pub fn is_scripted(&self) -> bool {
        matches!(self, Self::Scripted { .. } | Self::Recorded { scripted: true, .. })
    }
}

/// The shape of requests and replies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    /// OpenAI's Chat Completions.
    OpenaiChat,
    /// OpenAI's Responses.
    OpenaiResponses,
    /// Anthropic's Messages.
    Anthropic,
}

/// The field of a chat request that caps the reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CapField {
    /// Taken by llama.cpp, vLLM, Ollama and OpenRouter.
    MaxTokens,
    /// Required by OpenAI's reasoning models.
    MaxCompletionTokens,
}

/// What a reply brings as proof of its usage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Receipts {
    /// The ids of the input's and the output's tokens.
    TokenIds,
}

/// What a server says of itself and of a model. What it omits is unknown.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Identity {
    /// The server's version.
    pub version: Option<String>,
    /// The model's id.
    pub model: Option<String>,
    /// The revision of its weights.
    pub revision: Option<String>,
    /// Its context length.
    pub context_tokens: Option<u64>,
    /// The models that are loaded.
    pub loaded: Option<Vec<String>>,
    /// Anything else that bears on the replies, such as the versions of libraries.
    #[serde(skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub details: IndexMap<String, String>,
    /// What requests to it must be like.
    #[serde(skip_serializing_if = "is_default")]
    pub learned: Learned,
}

/// What a study requires of an [`Identity`]. A value that the server omits doesn't meet it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Requirements {
    /// The server's version.
    pub version: Option<String>,
    /// The model's id.
    pub model: Option<String>,
    /// The revision of its weights.
    pub revision: Option<String>,
    /// Its context length.
    pub context_tokens: Option<u64>,
    /// No other model is loaded.
    pub only_loaded: bool,
}

impl Identity {
    /// The values that make a model the same one, and then the server's version.
    fn values(&self) -> [(&'static str, Option<String>); 4] {
        [
            ("model", self.model.clone()),
            ("revision", self.revision.clone()),
            ("context_tokens", self.context_tokens.map(|tokens| tokens.to_string())),
            ("version", self.version.clone()),
        ]
    }

    /// How the model differs from what it was, if it does. A new version of its server is no change.
    pub fn change_from(&self, before: &Self) -> Option<String> {
        let (name, was, is) = before.differences(self).find(|(name, ..)| *name != "version")?;
        Some(format!("its `{name}` was {}, and is now {}", spelled(was), spelled(is)))
    }

    fn differences(
        &self,
        other: &Self,
    ) -> impl Iterator<Item = (&'static str, Option<String>, Option<String>)> + use<> {
        let pairs = self.values().into_iter().zip(other.values());
        pairs.filter(|(ours, theirs)| ours != theirs).map(|((name, ours), (_, theirs))| (name, ours, theirs))
    }
}

impl Requirements {
    /// Whether anything is required.
    pub fn any(&self) -> bool {
        !is_default(self)
    }

    /// The first requirement that `found` doesn't meet.
    pub fn unmet_by(&self, found: &Identity) -> Option<String> {
        let Self { version, model, revision, context_tokens, only_loaded } = self.clone();
        let wanted = Identity { version, model, revision, context_tokens, ..Identity::default() };
        if let Some((name, wanted, found)) = wanted.differences(found).find(|(_, wanted, _)| wanted.is_some()) {
            return Some(format!("its `{name}` must be {}, and is {}", spelled(wanted), spelled(found)));
        }
        let alone =
            found.loaded.as_deref().is_some_and(|loaded| loaded.len() == 1 && loaded.first() == found.model.as_ref());
        let loaded = found.loaded.as_ref().map_or("unknown".into(), crate::text::list);
        (only_loaded && !alone).then(|| format!("it must be the only model loaded, and those are: {loaded}"))
    }
}

fn spelled(value: Option<String>) -> String {
    value.map_or("unknown".into(), |value| format!("`{}`", crate::text::shorten(&value, 200)))
}
