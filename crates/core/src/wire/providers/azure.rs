//! Azure OpenAI. Each resource has its own address.

use super::{Dialect, Sign};
use crate::plan::{Api, CapField};

pub struct Azure;

impl Dialect for Azure {
    fn domains(&self) -> &'static [&'static str] {
        &["openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com", "api.cognitive.microsoft.com"]
    }

    fn key_variable(&self) -> Option<&'static str> {
        Some("AZURE_OPENAI_API_KEY")
    }

    /// A token of Microsoft Entra, which is a JWT, stays a bearer token.
    fn key_header(&self, key: &str) -> Option<&'static str> {
        (!key.starts_with("eyJ")).then_some("api-key")
    }

    fn cap_field(&self) -> CapField {
        CapField::MaxCompletionTokens
    }

    fn least_cap(&self, api: Api) -> u64 {
        if api == Api::OpenaiResponses { 16 } else { 1 }
    }

    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[
            (Sign::Malformed, "the model generated invalid unicode output"),
            (Sign::Filtered, r"\bcontent_filter\b|responsibleaipolicyviolation|content management policy"),
        ]
    }
}
