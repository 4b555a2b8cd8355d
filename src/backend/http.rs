//! A model behind HTTP. Each call is exactly one request.

use std::time::Duration;

use reqwest::header::{self, HeaderMap, HeaderValue};
use url::{Host, Url};

use super::{Backend, MAX_REPLY_BYTES, Request, Response};
use crate::{
    Error, Result,
    event::Endpoint,
    journal::{Payload, mask::MASK},
};

const ROUTE: &str = "/chat/completions";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Http {
    client: reqwest::Client,
    url: Url,
    key: Option<String>,
    timeout: Duration,
}

impl Http {
    pub fn new(endpoint: &Endpoint, key: Option<String>) -> Result<Self> {
        let unusable = |cause: &dyn std::error::Error| {
            Error::new(format!("can't set up a client for {}: {}", endpoint.base_url, root_cause(cause)))
        };
        let mut url = Url::parse(&endpoint.base_url).map_err(|error| unusable(&error))?;
        url.set_path(&format!("{}{ROUTE}", url.path().trim_end_matches('/').trim_end_matches(ROUTE)));
        let mut headers = HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(key) = &key {
            let mut value = HeaderValue::from_str(&format!("Bearer {key}")).map_err(|error| unusable(&error))?;
            value.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, value);
        }
        // A redirect or a retry by the client would be a request that no journal knows of.
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("sealrun/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            // Servers often close an idle connection after five seconds. A request that raced that would be of unknown fate.
            .pool_idle_timeout(Duration::from_secs(4));
        if is_loopback(&url) {
            builder = builder.no_proxy();
            if url.scheme() == "http" {
                // Loading the system's roots takes longer than a small run does.
                builder = builder.tls_certs_only([]);
            }
        }
        let client = builder.build().map_err(|error| unusable(&error))?;
        Ok(Self { client, url, key, timeout: Duration::from_millis(endpoint.timeout_ms) })
    }

    async fn exchange(&self, body: Vec<u8>) -> reqwest::Result<Response> {
        let mut response = self.client.post(self.url.clone()).body(body).timeout(self.timeout).send().await?;
        let (status, retry_after_ms) = (response.status().as_u16(), retry_after_ms(response.headers()));
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                break;
            }
        }
        // A refusal may quote the key, which can be too short for the general masking.
        if let (401 | 403, Some(key)) = (status, &self.key)
            && key.len() < crate::journal::mask::MIN_SECRET_CHARS
        {
            body = String::from_utf8_lossy(&body).replace(key, MASK).into_bytes();
        }
        Ok(Response::Http { status, body: Payload::new(body), retry_after_ms })
    }
}

#[async_trait::async_trait]
impl Backend for Http {
    async fn generate(&self, request: Request<'_>) -> Response {
        self.exchange(request.body()).await.unwrap_or_else(|error| {
            if error.is_connect() {
                Response::NotSent { error: format!("no connection: {}", root_cause(&error)) }
            } else if error.is_timeout() {
                Response::Lost { error: format!("no answer within {} seconds", self.timeout.as_secs_f64()) }
            } else {
                Response::Lost { error: format!("the connection was lost: {}", root_cause(&error)) }
            }
        })
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// `retry-after-ms`, or else `Retry-After` as seconds or as a date.
fn retry_after_ms(headers: &HeaderMap) -> Option<u64> {
    let text = |name| headers.get(name)?.to_str().ok();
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
            retry_after_ms(
                &pairs.iter().map(|&(name, value)| (name.parse().unwrap(), HeaderValue::from_static(value))).collect(),
            )
        };
        assert_eq!(read(&[("retry-after", "2")]), Some(2000));
        assert_eq!(read(&[("retry-after", "2"), ("retry-after-ms", "150")]), Some(150));
        assert_eq!(read(&[("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT")]), Some(0));
        assert_eq!(read(&[("retry-after", "soon")]), None);
    }
}
