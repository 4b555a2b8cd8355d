//! The settings of every HTTP client.

use std::time::Duration;

use url::{Host, Url};

pub const AGENT: &str = concat!("sealrun/", env!("CARGO_PKG_VERSION"));
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Servers often close an idle connection after five seconds. A request that raced that would be of unknown fate.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// A client for `url`. A redirect or a retry of its own would be a request that no journal knows of.
pub fn client(url: &Url) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(AGENT)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT);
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
