//! A model behind HTTP. Each call is exactly one request.

use std::{sync::Arc, time::Duration};

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use super::{Backend, MAX_REPLY_BYTES, Request, Response, describe::describe};
use crate::{
    net::{self, root_cause},
    notary::{self, Ticket, Witness},
};
use sealrun_core::{
    Error, Result,
    event::Endpoint,
    journal::Payload,
    json,
    notary::Place,
    plan::{Api, Identity, Model, Provider},
    wire::{
        dropped::{self, Prompt},
        providers,
    },
};

/// The later version, 2026-10-21, adds nothing but its refusal of `temperature`, `top_p` and `top_k`.
const ANTHROPIC_VERSION: &str = "2023-06-01";
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Http {
    client: net::ModelClient,
    headers: HeaderMap,
    /// With one, no request goes to the server itself.
    witness: Option<Arc<Witness>>,
    url: Url,
    /// The path that the API's routes begin with, such as `/v1`.
    base: String,
    api: Api,
    model: String,
    provider: Option<Provider>,
    timeout: Duration,
}

impl Http {
    pub fn new(model: &Model, endpoint: &Endpoint, key: Option<String>, witness: Option<Arc<Witness>>) -> Result<Self> {
        let unusable = |cause: &dyn std::error::Error| {
            Error::new(format!(
                "can't set up a client for {}: {}",
                sealrun_store::secrets::shown_endpoint(endpoint).base_url,
                root_cause(cause)
            ))
        };
        let route = route(model.api);
        let mut url = Url::parse(&endpoint.base_url).map_err(|error| unusable(&error))?;
        let mut base = url.path().trim_end_matches('/').trim_end_matches(route).to_owned();
        let mut headers = HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let mut credential = (header::AUTHORIZATION, "Bearer ");
        if model.api == Api::Anthropic {
            // This API's addresses are given without their version.
            base = format!("{}/v1", base.trim_end_matches("/v1"));
            headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
            credential = (HeaderName::from_static("x-api-key"), "");
        }
        url.set_path(&format!("{base}{route}"));
        if let Some(key) = &key {
            if let Some(name) = providers::dialect(model.provider).key_header(key) {
                credential = (HeaderName::from_static(name), "");
            }
            let mut value =
                HeaderValue::from_str(&format!("{}{key}", credential.1)).map_err(|error| unusable(&error))?;
            value.set_sensitive(true);
            headers.insert(credential.0, value);
        }
        let client = net::ModelClient::new(&url).map_err(|cause| unusable(&std::io::Error::other(cause)))?;
        Ok(Self {
            client,
            headers,
            witness,
            url,
            base,
            api: model.api,
            model: model.model.clone(),
            provider: model.provider,
            timeout: Duration::from_millis(endpoint.timeout_ms),
        })
    }

    /// JSON from a path of the server's root, or else null.
    async fn get(&self, path: &str) -> Value {
        let mut url = self.url.clone();
        url.set_path(&match path.strip_prefix("/v1") {
            Some(route) => format!("{}{route}", self.base),
            None => format!("{}{path}", self.base.trim_end_matches("/v1")),
        });
        let fetch = async {
            let request = self
                .witness
                .as_ref()
                .map_or_else(|| self.client.request(reqwest::Method::GET, url.clone()), |witness| witness.page(&url));
            let response = request
                .headers(self.headers.clone())
                .timeout(DESCRIBE_TIMEOUT)
                .send()
                .await
                .ok()?
                .error_for_status()
                .ok()?;
            json::parse(&net::body(response, 16 << 20).await.ok()?).ok()
        };
        fetch.await.unwrap_or_default()
    }

    /// What the server says of a request's prompt. A refusal says nothing, and the real request will meet it too.
    async fn rehearse(&self, api: Api, request: Vec<u8>) -> Result<Option<Prompt>, String> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{}", self.base, route(api)));
        match self.exchange(url, request, Place::Check).await {
            Ok(Response::Http { status: status @ (429 | 500..), .. }) => Err(format!("HTTP {status}")),
            Ok(Response::Http { body, .. }) => Ok(Prompt::of(&json::parse(body.bytes()).unwrap_or_default())),
            _ => Err("no answer".into()),
        }
    }

    /// An error is what became of the request instead.
    async fn exchange(&self, url: Url, body: Vec<u8>, place: Place) -> Result<Response, Response> {
        let mut deadline = net::Deadline::after(Some(self.timeout));
        let failed = |error: net::Failed| match error {
            net::Failed::Late => Response::lost(format!("no answer within {} seconds", self.timeout.as_secs_f64())),
            net::Failed::NotSent(cause) => Response::not_sent(cause),
            net::Failed::Lost(cause) => Response::lost(cause),
        };
        let mut ticket = self.witness.as_ref().map(|witness| witness.ticket(place));
        let request = self.client.request(reqwest::Method::POST, url).headers(self.headers.clone()).body(body);
        let mut response = notary::send(&self.client, request, ticket.as_mut(), &deadline).await.map_err(failed)?;
        let status = response.status().as_u16();
        let retry_after_ms = retry_after_ms(|name| response.headers().get(name)?.to_str().ok());
        let mut body = Vec::new();
        while body.len() <= MAX_REPLY_BYTES
            && let Some(chunk) = deadline.chunk(&mut response).await.map_err(failed)?
        {
            body.extend_from_slice(&chunk);
        }
        ticket.into_iter().for_each(Ticket::answered);
        Ok(Response::Http { status, body: Payload::new(body), retry_after_ms, attachments: Default::default() })
    }
}

#[async_trait::async_trait]
impl Backend for Http {
    async fn generate(&self, request: Request<'_>) -> Response {
        self.generate_at(request, Place::Check).await
    }

    async fn generate_at(&self, request: Request<'_>, place: Place) -> Response {
        self.exchange(self.url.clone(), request.body(), place).await.unwrap_or_else(|failure| failure)
    }

    async fn would_drop_input(&self, api: Api, request: &[u8]) -> Result<bool, String> {
        // A gateway may lose the rendered prompt, and then only the usage can tell.
        for only_render in [true, false] {
            let Some([whole, shortened]) = dropped::rehearsals(api, request, only_render) else { break };
            if let Some(prompt) = self.rehearse(api, whole).await? {
                return Ok(self.rehearse(api, shortened).await? == Some(prompt));
            }
        }
        Ok(false)
    }

    async fn measure_context(&self) -> Option<u64> {
        match self.rehearse(self.api, dropped::overflowing(self.api, &self.model)).await {
            Ok(Some(Prompt::Tokens(tokens))) => Some(tokens),
            _ => None,
        }
    }

    async fn describe(&self) -> Identity {
        let local = self.url.scheme() == "http" || self.url.port().is_some();
        describe(&self.model, self.provider, local, |path| self.get(path)).await
    }
}

fn route(api: Api) -> &'static str {
    match api {
        Api::OpenaiChat => "/chat/completions",
        Api::OpenaiResponses => "/responses",
        Api::Anthropic => "/messages",
    }
}

/// `retry-after-ms`, or else `Retry-After` as seconds or as a date. `text` gives a header by its name.
pub fn retry_after_ms<'a>(text: impl Fn(&str) -> Option<&'a str>) -> Option<u64> {
    let number = |name| text(name)?.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text("retry-after")?).ok()?;
        Some((date.as_millisecond() - jiff::Timestamp::now().as_millisecond()) as f64)
    };
    number("retry-after-ms")
        .or_else(|| Some(number("retry-after")? * 1e3))
        .or_else(until_date)
        .map(|ms| ms.min(1e12) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_each_of_its_forms() {
        let read = |pairs: &[(&'static str, &'static str)]| {
            retry_after_ms(|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1))
        };
        assert_eq!(read(&[("retry-after", "2")]), Some(2000));
        assert_eq!(read(&[("retry-after", "2"), ("retry-after-ms", "150")]), Some(150));
        assert_eq!(read(&[("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT")]), Some(0));
        assert_eq!(read(&[("retry-after", "soon")]), None);
    }
}
