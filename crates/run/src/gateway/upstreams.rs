//! The providers that a notary forwards to. A client only picks one: the notary writes the address itself.

use std::{env, fmt};

use hyper::{
    HeaderMap, Method,
    header::{CONTENT_TYPE, HeaderName, HeaderValue},
};
use url::Url;

use crate::{net::ModelClient, notary::protocol};
use sealrun_core::{Error, Result, text, wire::providers};
use sealrun_store::secrets::mask::Masker;

/// The only headers of a client's that are passed on, besides its own key.
const PASSED: [&str; 4] = ["accept", "anthropic-beta", "anthropic-version", "openai-beta"];
const MAX_ADDRESS_BYTES: usize = 500;

/// A provider, and the key that the notary holds for it.
#[derive(Clone)]
pub struct Upstream {
    url: Url,
    root: String,
    key: Option<String>,
    pub(super) client: ModelClient,
}

impl Upstream {
    /// The provider at `address`. Without a `key`, each client's own is passed on.
    pub fn new(address: &str, key: Option<String>) -> Result<Self> {
        let wrong = |cause: &str| Error::new(format!("an upstream {cause}"));
        let url = Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url
            .filter(|url| url.username().is_empty() && url.password().is_none() && address.len() <= MAX_ADDRESS_BYTES);
        let hint =
            "give such as http://127.0.0.1:8080/v1, or OPENAI_API_KEY=https://api.openai.com/v1 for one with a key";
        let url = url.ok_or_else(|| wrong("is no plain URL").hint(hint))?;
        if key.as_ref().is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(wrong("has a key with a space, or with a character that no key has"));
        }
        let client = ModelClient::new(&url).map_err(|cause| wrong(&format!("can't be used: {cause}")))?;
        Ok(Self { root: protocol::root(&url), url, key, client })
    }

    /// Reads `URL`, or `VARIABLE=URL` for a provider whose key is in that environment variable.
    pub fn parse(given: &str) -> Result<Self> {
        let Some((variable, address)) = given.split_once('=').filter(|(name, _)| !name.contains([':', '/'])) else {
            return Self::new(given.trim(), None);
        };
        let key = env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        // What stands there may be the key itself, which must not be shown.
        let is_name = variable.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
        let name = if is_name { text::shorten(variable, 60).into_owned() } else { "the variable before `=`".into() };
        let unset = || {
            Error::new(format!("an upstream's key is to be in {name}, which is not set"))
                .hint("export it, and give only its name here")
        };
        Self::new(address.trim(), Some(key.ok_or_else(unset)?))
    }

    /// Its address, as receipts have it.
    pub fn shown(&self) -> String {
        protocol::shown_root(&self.url)
    }

    /// Whether the notary holds its key.
    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// The one of `all` that an address is at, and the rest of that address.
    pub(super) fn find<'a>(all: &[Self], address: &'a str) -> Option<(usize, &'a str)> {
        let rest = |(n, upstream): (usize, &Self)| {
            Some((n, address.strip_prefix(&upstream.root).filter(|rest| rest.starts_with('/'))?))
        };
        all.iter().enumerate().filter_map(rest).min_by_key(|(_, rest)| rest.len())
    }

    /// The request for a `path` that the notary has allowed, and what masks the key in its answer.
    pub(super) fn request(&self, method: Method, path: &str, given: &HeaderMap) -> (reqwest::RequestBuilder, Masker) {
        let query = self.url.query().map(|query| format!("?{query}")).unwrap_or_default();
        let own_key = protocol::KEY_HEADERS.into_iter().filter(|_| self.key.is_none());
        let passed = |name| given.get_all(name).iter().map(move |value| (HeaderName::from_static(name), value.clone()));
        let mut headers = HeaderMap::from_iter(PASSED.into_iter().chain(own_key.clone()).flat_map(passed));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let mut keys: Vec<_> =
            own_key.filter_map(|name| Some(given.get(name)?.to_str().ok()?.rsplit(' ').next()?.to_owned())).collect();
        if let Some(key) = &self.key {
            let dialect = providers::dialect(providers::at_host(self.url.host_str().unwrap_or_default()));
            let name = dialect.key_header(key).or(headers.contains_key("anthropic-version").then_some("x-api-key"));
            let (name, value) =
                name.map_or_else(|| ("authorization", format!("Bearer {key}")), |name| (name, key.clone()));
            let mut value = HeaderValue::from_str(&value).expect("a key is printable");
            value.set_sensitive(true);
            headers.insert(name, value);
            keys.push(key.clone());
        }
        let masker = Masker::new(keys.into_iter().map(|key| (String::new(), key)));
        (self.client.request(method, format!("{}{path}{query}", self.root)).headers(headers), masker)
    }
}

/// It shows no key.
impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown())
    }
}
