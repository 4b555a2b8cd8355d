//! Who serves a model, and what is learned of its server during a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::is_default;

/// The one list of providers, which it gives to the macro `$define`. Each line has a variant of [`Provider`], its name in a
/// study, and the file in `wire/providers` and the type in that file that say how the provider differs from others.
macro_rules! with_providers {
    ($define:ident) => {
        $define! {
            /// OpenAI.
            Openai = "openai" in openai::OpenAi,
            /// Azure OpenAI.
            Azure = "azure" in azure::Azure,
            /// Anthropic.
            Anthropic = "anthropic" in anthropic::Anthropic,
            /// Google's Gemini, through its OpenAI-compatible API.
            Gemini = "gemini" in gemini::Gemini,
            /// xAI.
            Xai = "xai" in xai::Xai,
            /// Mistral.
            Mistral = "mistral" in mistral::Mistral,
            /// DeepSeek.
            Deepseek = "deepseek" in deepseek::DeepSeek,
            /// Groq.
            Groq = "groq" in groq::Groq,
            /// Together.
            Together = "together" in together::Together,
            /// OpenRouter.
            Openrouter = "openrouter" in openrouter::OpenRouter,
            /// A vLLM server.
            Vllm = "vllm" in vllm::Vllm,
            /// An SGLang server.
            Sglang = "sglang" in sglang::Sglang,
            /// An Ollama server.
            Ollama = "ollama" in ollama::Ollama,
            /// llama.cpp's server.
            LlamaCpp = "llama.cpp" in llama_cpp::LlamaCpp,
            /// A LiteLLM proxy.
            Litellm = "litellm" in litellm::LiteLlm,
        }
    };
}
pub(crate) use with_providers;

macro_rules! define_enum {
    ($($(#[$doc:meta])* $variant:ident = $name:literal in $file:ident::$dialect:ident,)*) => {
        /// A hosted service, or a program that serves models.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub enum Provider {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl Provider {
            /// Every provider.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}
with_providers!(define_enum);

/// What requests to a model must be like, as its server has said of itself or by refusing one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Learned {
    /// The provider that the server was recognized as.
    #[serde(skip_serializing_if = "is_default")]
    pub provider: Option<Provider>,
    /// The most tokens that the input and the output may have together.
    #[serde(skip_serializing_if = "is_default")]
    pub window: Option<u64>,
    /// It is a gateway to Ollama, which drops input that doesn't fit.
    #[serde(skip_serializing_if = "is_default")]
    pub leads_to_ollama: bool,
    /// The smallest cap that it takes.
    #[serde(skip_serializing_if = "is_default")]
    pub min_cap: Option<u64>,
    /// The largest cap that it takes.
    #[serde(skip_serializing_if = "is_default")]
    pub max_cap: Option<u64>,
    /// Fields that requests would have, and that it doesn't take.
    #[serde(skip_serializing_if = "is_default")]
    pub refused_fields: Vec<String>,
}

impl Learned {
    /// Whether the server takes a request with this field, as far as is known.
    pub(crate) fn takes(&self, field: &str) -> bool {
        self.refused_fields.iter().all(|refused| refused != field)
    }

    /// This, with whatever only `other` knows.
    pub fn or(self, other: Self) -> Self {
        Self {
            provider: self.provider.or(other.provider),
            window: self.window.or(other.window),
            leads_to_ollama: self.leads_to_ollama || other.leads_to_ollama,
            min_cap: self.min_cap.or(other.min_cap),
            max_cap: self.max_cap.or(other.max_cap),
            refused_fields: self.refused_fields,
        }
    }
}
