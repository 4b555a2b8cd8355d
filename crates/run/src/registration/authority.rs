//! Asking an RFC 3161 authority for a timestamp.

use std::time::Duration;

use url::Url;

use crate::net;
use sealrun_core::{Error, Result, journal::Digest, registration::Token};
use sealrun_store::{random, verify::PLUGINS};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BYTES: usize = 1 << 20;

/// The token for a SHA-256 hash, as bytes and as it was read.
pub async fn ask(url: &str, hash: Digest) -> Result<(Vec<u8>, Token)> {
    let address = Url::parse(url).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https") && url.password().is_none() && url.username().is_empty()
    });
    let address = address.ok_or_else(|| {
        Error::new("--tsa is not an http or https address without a password")
            .hint("give the authority's RFC 3161 address")
    })?;
    let failed = |cause: &str| {
        Error::new(format!("the authority at {} gave no timestamp: {cause}", address.host_str().unwrap_or_default()))
            .hint("check the address, or try again; nothing was written")
    };
    // The first byte keeps the number positive and its encoding minimal.
    let nonce = [&[0x40], &random::salt().as_bytes()[..8]].concat();
    let exchange = async {
        let request = net::client(&address).timeout(TIMEOUT).build()?.post(address.clone());
        let response = request
            .header("content-type", "application/timestamp-query")
            .body(Token::request(hash, &nonce))
            .send()
            .await?;
        Ok::<_, reqwest::Error>((response.status(), net::body(response, MAX_BYTES).await?))
    };
    let (status, body) = exchange.await.map_err(|error| failed(&net::root_cause(&error)))?;
    if !status.is_success() {
        return Err(failed(&format!("it answered {status}")));
    }
    if body.len() > MAX_BYTES {
        return Err(failed("its answer is not RFC 3161"));
    }
    let bytes = Token::in_response(&body).map_err(failed)?;
    let token = Token::parse(&bytes, hash, PLUGINS.signatures).map_err(failed)?;
    token.check_usable().map_err(failed)?;
    if token.nonce.as_ref() != Some(&nonce) {
        return Err(failed("its answer is to another request"));
    }
    Ok((bytes, token))
}
