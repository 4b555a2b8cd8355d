//! One file for each provider, behind one trait.
//!
//! A file says only how its provider differs from a plain server of Chat Completions. It decides nothing: `blame`
//! turns its words into consequences. The files are listed in `plan/provider.rs`.

mod other;

use serde_json::Value;

use super::Stop;
use crate::plan::{Api, CapField, Identity, Learned, Model, Provider, with_providers};

/// How one provider is reached and understood.
pub trait Dialect: Sync {
    /// Where it is, unless a study says otherwise.
    fn address(&self) -> Option<&'static str> {
        None
    }

    /// The domains of its hosts. It has none if users run it themselves.
    fn domains(&self) -> &'static [&'static str] {
        &[]
    }

    /// The variable that usually holds its key.
    fn key_variable(&self) -> Option<&'static str> {
        None
    }

    /// The header for this key, if that is not the API's usual one.
    fn key_header(&self, _key: &str) -> Option<&'static str> {
        None
    }

    /// The API that it is asked in, unless a study says otherwise.
    fn api(&self) -> Api {
        Api::OpenaiChat
    }

    /// The field that caps a chat reply.
    fn cap_field(&self) -> CapField {
        CapField::MaxTokens
    }

    /// The smallest cap that it takes in this API.
    fn least_cap(&self, _api: Api) -> u64 {
        1
    }

    /// The field that carries a seed.
    fn seed_field(&self) -> Option<&'static str> {
        Some("seed")
    }

    /// Whether a chat stream has usage only if `stream_options` asks for it.
    fn must_ask_for_stream_usage(&self) -> bool {
        true
    }

    /// Whether it cuts a long conversation unless `transforms` is empty.
    fn shortens_by_default(&self) -> bool {
        false
    }

    /// Whether a reply's usage says what the call is billed.
    fn reports_cost(&self) -> bool {
        false
    }

    /// Whether it drops what doesn't fit the context, and can't be told not to.
    fn drops_input(&self) -> bool {
        false
    }

    /// Whether it may forget the start of the conversation to go on generating.
    fn shifts_context(&self) -> bool {
        false
    }

    /// Whether it ends a stream without a word on any error, be that the model's or its own.
    fn ends_streams_silently(&self) -> bool {
        false
    }

    /// Its own stop reasons.
    fn stops(&self) -> &'static [(&'static str, Stop)] {
        &[]
    }

    /// Its own errors, each as a regular expression over the message, the type and the code, in lowercase.
    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[]
    }

    /// Words by which its refusal of a field gives it away, at an address that doesn't.
    fn refuses_fields_with(&self) -> Option<&'static str> {
        None
    }

    /// The `owned_by` by which its list of models gives it away.
    fn owner(&self) -> Option<&'static str> {
        None
    }

    /// The paths of its further pages about itself.
    fn pages(&self) -> &'static [&'static str] {
        &[]
    }

    /// Adds what it says of itself.
    fn describe(&self, _said: &Description, _found: &mut Identity) {}
}

/// What a server has said of itself.
pub struct Description<'a> {
    /// The study's name for the model.
    pub model: &'a str,
    /// The model's entry in the list of models, or null.
    pub entry: &'a Value,
    /// The listed models that are loaded.
    pub loaded: &'a [String],
    /// Each of [`Dialect::pages`], or null.
    pub pages: &'a [Value],
}

/// What the words of an error point to. If several match, the first in this order holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    /// The model wrote something that the server can't parse. The message may quote that, so this comes first.
    Malformed,
    /// There is no credit, or the key is wrong.
    Blocked,
    /// The model takes no pictures.
    NoPictures,
    /// The cap ended before any text.
    CapEnded,
    /// The input and the cap together pass the window. It may capture `window`, and `input` or `total` and `cap`.
    Overflow,
    /// It may capture `most`.
    CapTooLarge,
    /// It captures `least`.
    CapTooSmall,
    /// The same as `Overflow`, in words that say less.
    MaybeOverflow,
    /// The input alone passes the window.
    ContextFull,
    /// A filter declined.
    Filtered,
    /// The same, in words so plain that they count even where a gateway reports them as its upstream's failure.
    OutputFiltered,
    /// A field is refused.
    Unsupported,
    /// This and those below stand for a status code, in an error that has none.
    Busy,
    Unauthorized,
    Failed,
}

macro_rules! define_dialects {
    ($($(#[$doc:meta])* $variant:ident = $name:literal in $file:ident::$dialect:ident,)*) => {
        $(mod $file;)*

        /// The dialect of a provider, or with `None` of a server that is not known.
        pub fn dialect(provider: Option<Provider>) -> &'static dyn Dialect {
            match provider {
                $(Some(Provider::$variant) => &$file::$dialect,)*
                None => &other::Other,
            }
        }
    };
}
with_providers!(define_dialects);

/// The dialect of the provider that the study names, or else of the one that was recognized.
pub fn of(model: &Model, learned: &Learned) -> &'static dyn Dialect {
    dialect(model.provider.or(learned.provider))
}

pub(super) fn all() -> impl Iterator<Item = &'static dyn Dialect> {
    Provider::ALL.iter().copied().map(Some).chain([None]).map(dialect)
}

fn find(is_it: impl Fn(&dyn Dialect) -> bool) -> Option<Provider> {
    Provider::ALL.iter().copied().find(|&provider| is_it(dialect(Some(provider))))
}

/// The provider that owns this host.
pub fn at_host(host: &str) -> Option<Provider> {
    let is_below = |domain: &&str| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    find(|dialect| dialect.domains().iter().any(is_below))
}

/// The provider whose list of models has this `owned_by`.
pub fn with_owner(owner: &str) -> Option<Provider> {
    find(|dialect| dialect.owner() == Some(owner))
}

/// The provider that refuses a field in these words.
pub fn refusing_with(cause: &str) -> Option<Provider> {
    find(|dialect| dialect.refuses_fields_with().is_some_and(|words| cause.contains(words)))
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// A count of tokens. Servers give 0 for one that they don't know.
fn tokens(value: &Value) -> Option<u64> {
    value.as_u64().filter(|&tokens| tokens > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A provider without domains counts as one that users run themselves, whose key may go to any address.
    #[test]
    fn a_hosted_provider_owns_the_host_of_its_address() {
        for &provider in Provider::ALL {
            if let Some(address) = dialect(Some(provider)).address().and_then(|it| it.strip_prefix("https://")) {
                let host = address.split('/').next().unwrap();
                assert_eq!(at_host(host), Some(provider), "list {host} in its `domains`");
            }
        }
    }
}
