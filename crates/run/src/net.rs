//! HTTP clients that send exactly the requests that they are told to.

use std::time::Duration;

use url::{Host, Url};

use crate::awake::Stopwatch;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A client for `url`. A redirect or a retry of its own would be a request that no journal knows of.
pub fn client(url: &Url) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("sealrun/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        // Servers often close an idle connection after five seconds. A request that raced that would be of unknown fate.
        .pool_idle_timeout(Duration::from_secs(4));
    match url.scheme() {
        _ if !is_loopback(url) => builder,
        // Loading the system's roots takes longer than a small run does.
        "http" => builder.no_proxy().tls_certs_only([]),
        _ => builder.no_proxy(),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The body, which stops short once it is longer than `limit`.
pub async fn body(mut response: reqwest::Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Why a request has no whole answer.
pub enum Failed {
    Late,
    /// It never reached its provider, for this cause.
    NotSent(String),
    /// It may have, and this came of it.
    Lost(String),
}

/// The time that an answer may take. Each event of a stream starts it anew, so a long reply is never cut short, while
/// one that only keeps its connection alive is.
pub struct Deadline {
    allowed: Option<Duration>,
    since: Stopwatch,
}

impl Deadline {
    /// `None` allows any time.
    pub fn after(allowed: Option<Duration>) -> Self {
        Self { allowed, since: Stopwatch::start() }
    }

    /// Waits for one step of a request.
    pub async fn meet<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failed> {
        let done = match self.allowed {
            Some(allowed) => self.since.within(allowed, step).await.ok_or(Failed::Late)?,
            None => step.await,
        };
        done.map_err(|error| match error.is_connect() {
            true => Failed::NotSent(format!("no connection: {}", root_cause(&error))),
            false => Failed::Lost(format!("the connection was lost: {}", root_cause(&error))),
        })
    }

    /// The next part of a body.
    pub async fn chunk(&mut self, response: &mut reqwest::Response) -> Result<Option<bytes::Bytes>, Failed> {
        let chunk = self.meet(response.chunk()).await?;
        let is_event = |line: &[u8]| line.starts_with(b"data:") && memchr::memmem::find(line, br#""ping""#).is_none();
        if chunk.as_ref().is_some_and(|chunk| chunk.split(|&byte| byte == b'\n').any(is_event)) {
            self.since = Stopwatch::start();
        }
        Ok(chunk)
    }
}

/// The innermost cause, which names no address.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
