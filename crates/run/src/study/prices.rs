//! A model's `price`. A rate that the study leaves out is never taken to be lower than the provider's.

use super::{document::Key, file::PriceFile, limits::nanos};
use sealrun_core::{
    Result,
    plan::{Api, LongPrice, Price, Provider},
    wire::providers,
};

/// The providers that charge more for a long request to some of their models, and don't report what a call cost.
const TIERED: [Provider; 4] = [Provider::Openai, Provider::Azure, Provider::Anthropic, Provider::Gemini];
/// The lowest threshold of those tiers.
const LONG_ABOVE: u64 = 200_000;
/// Parts of the names of models that are not Anthropic's, and that gateways serve through its API.
const OTHER_FAMILIES: [&str; 11] =
    ["gpt", "gemini", "gemma", "grok", "deepseek", "qwen", "glm", "kimi", "minimax", "llama", "mistral"];

/// What is assumed of the rates that a study leaves out.
#[derive(Debug, Clone, Copy)]
pub struct DefaultRates {
    /// What a cache's tokens cost, as shares of the price of other input.
    read: f64,
    write: f64,
    has_long_tier: bool,
    /// Whether its replies say what they cost, so that the rates only bound a request.
    pub reports_cost: bool,
}

impl DefaultRates {
    /// For replies that no provider bills.
    pub const NONE: Self = Self { read: 1.0, write: 1.0, has_long_tier: false, reports_cost: false };
    /// The highest cache rates of any provider. Most give a discount on a read, but that differs from model to model.
    pub const HIGHEST: Self = Self { read: 1.0, write: 1.25, ..Self::NONE };

    /// Those for requests in this API to this host. Other vendors speak Anthropic's API too, at their own rates. A
    /// gateway on the user's own network is taken to lead to Anthropic, unless the model's name says otherwise.
    pub fn of_server(api: Api, host: &str, model: &str) -> Self {
        let provider = providers::at_host(host);
        let model = model.to_lowercase();
        let is_own_network = !host.contains('.') || host.parse::<std::net::IpAddr>().is_ok();
        let is_gateway_to_it = is_own_network && !OTHER_FAMILIES.iter().any(|family| model.contains(family));
        let is_anthropic = provider == Some(Provider::Anthropic) || is_gateway_to_it || model.contains("claude");
        Self {
            read: if api == Api::Anthropic && is_anthropic { 0.1 } else { 1.0 },
            has_long_tier: provider.is_some_and(|provider| TIERED.contains(&provider)),
            reports_cost: providers::dialect(provider).reports_cost(),
            ..Self::HIGHEST
        }
    }
}

pub fn resolve(key: &Key, file: &PriceFile, rates: DefaultRates) -> Result<Price> {
    let input = nanos(&key.at("input"), file.input)?;
    let output = nanos(&key.at("output"), file.output)?;
    let given_or = |name: &str, given: Option<f64>, share: f64| match given {
        Some(dollars) => nanos(&key.at(name), dollars),
        None => Ok((input as f64 * share).round() as u64),
    };
    let long = match &file.long {
        Some(given) => {
            let key = key.at("long");
            let is_higher = given.input >= file.input && given.output >= file.output;
            key.require(is_higher, "is lower than the usual price", "give at least the usual `input` and `output`")?;
            let input = nanos(&key.at("input"), given.input)?;
            Some(LongPrice { above: given.above, input, output: nanos(&key.at("output"), given.output)? })
        }
        None => {
            rates.has_long_tier.then(|| LongPrice { above: LONG_ABOVE, input: input * 2, output: output + output / 2 })
        }
    };
    Ok(Price {
        input,
        cached_input: given_or("cached_input", file.cached_input, rates.read)?,
        cache_write: given_or("cache_write", file.cache_write, rates.write)?,
        output,
        long,
        as_reported: rates.reports_cost,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discount_or_a_tier_is_assumed_only_of_a_provider_that_has_it() {
        let rates = |api, host, model| {
            let rates = DefaultRates::of_server(api, host, model);
            (rates.read, rates.has_long_tier)
        };
        assert_eq!(rates(Api::Anthropic, "api.anthropic.com", "m"), (0.1, true));
        assert_eq!(rates(Api::Anthropic, "127.0.0.1", "m"), (0.1, false));
        assert_eq!(rates(Api::Anthropic, "127.0.0.1", "GLM-5"), (1.0, false));
        assert_eq!(rates(Api::OpenaiChat, "api.openai.com", "m"), (1.0, true));
        assert_eq!(rates(Api::OpenaiChat, "api.deepseek.com", "m"), (1.0, false));
    }
}
