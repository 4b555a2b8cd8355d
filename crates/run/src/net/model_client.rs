//! The client for calls to a model, of which thousands may be open at once.
//!
//! `reqwest` lets each connection's buffer grow to 400 KiB whenever a stream comes faster than it is taken, and has no
//! setting for that. So it builds the requests here, and the client that it is made of sends them.

use std::{sync::Arc, time::Duration};

use hyper::header::{ACCEPT, HeaderValue, USER_AGENT};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy::{Client, connect::HttpConnector},
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioTimer},
};
use reqwest::{Body, Method, RequestBuilder, Response};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, crypto::aws_lc_rs};
use url::Url;

use super::{
    deadline::{Deadline, Failed, root_cause},
    general::{AGENT, CONNECT_TIMEOUT, IDLE_TIMEOUT, client, is_loopback},
};

/// It also bounds the headers of a response.
const BUFFER_BYTES: usize = 32 << 10;
/// A connection that has died in silence is noticed after four times this.
const KEEPALIVE: Duration = Duration::from_secs(15);

type Direct = Client<HttpsConnector<HttpConnector>, Body>;

/// A client for one server.
#[derive(Debug, Clone)]
pub struct ModelClient {
    general: reqwest::Client,
    /// There is none if the environment names a proxy for this server, which is left to `general`.
    direct: Option<Direct>,
}

impl ModelClient {
    /// An error is the cause in words.
    pub fn new(url: &Url) -> Result<Self, String> {
        let general = client(url).build().map_err(|error| root_cause(&error))?;
        let has_proxy =
            || url.as_str().parse().map_or(true, |address| Matcher::from_system().intercept(&address).is_some());
        let direct = (is_loopback(url) || !has_proxy()).then(|| direct(url));
        Ok(Self { general, direct: direct.transpose().map_err(|error| error.to_string())? })
    }

    pub fn request(&self, method: Method, url: impl reqwest::IntoUrl) -> RequestBuilder {
        self.general.request(method, url)
    }

    /// Gives the response once its headers have come.
    pub async fn send(&self, request: RequestBuilder, deadline: &Deadline) -> Result<Response, Failed> {
        let Some(direct) = &self.direct else { return deadline.meet(request.send()).await };
        let request = request.build().and_then(hyper::Request::try_from);
        let mut request = request.map_err(|error| Failed::NotSent(root_cause(&error)))?;
        request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
        request.headers_mut().entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        let response = deadline.within(direct.request(request)).await?;
        let response = response.map_err(|error| Failed::of(&error, error.is_connect()))?;
        Ok(response.map(Body::wrap).into())
    }
}

fn direct(url: &Url) -> Result<Direct, rustls::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(3));
    let tls = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let tls = tls.with_safe_default_protocol_versions()?;
    let tls = match url.scheme() {
        "https" => tls.with_platform_verifier()?,
        _ => tls.with_root_certificates(RootCertStore::empty()),
    };
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
    let connector = connector.https_or_http().enable_http1().wrap_connector(tcp);
    let mut builder = Client::builder(TokioExecutor::new());
    builder.http1_max_buf_size(BUFFER_BYTES).pool_idle_timeout(IDLE_TIMEOUT).pool_timer(TokioTimer::new());
    Ok(builder.build(connector))
}
