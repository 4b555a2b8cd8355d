//! Asking an RFC 3161 authority for a timestamp.

use std::time::Duration;

use url::Url;

use super::token::{Token, fields};
use crate::{
    Error, Result,
    journal::{Digest, Salt},
    net,
};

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
    let nonce = [&[0x40], &Salt::random().as_bytes()[..8]].concat();
    let exchange = async {
        let request = net::client(&address).timeout(TIMEOUT).build()?.post(address.clone());
        let response =
            request.header("content-type", "application/timestamp-query").body(query(hash, &nonce)).send().await?;
        Ok::<_, reqwest::Error>((response.status(), net::body(response, MAX_BYTES).await?))
    };
    let (status, body) = exchange.await.map_err(|error| failed(&net::root_cause(&error)))?;
    if !status.is_success() {
        return Err(failed(&format!("it answered {status}")));
    }
    let parts =
        fields(&body).ok().filter(|_| body.len() <= MAX_BYTES).ok_or_else(|| failed("its answer is not RFC 3161"))?;
    // A response that grants the request has the token after its status.
    let bytes = parts.get(1).ok_or_else(|| failed("it rejected the request"))?;
    let token = Token::parse(bytes, hash).map_err(failed)?;
    token.check_usable().map_err(failed)?;
    if token.nonce.as_ref() != Some(&nonce) {
        return Err(failed("its answer is to another request"));
    }
    Ok((bytes.to_vec(), token))
}

/// A TimeStampReq of version 1, which asks for the authority's certificate too.
fn query(hash: Digest, nonce: &[u8]) -> Vec<u8> {
    let tagged = |tag: u8, value: &[u8]| [&[tag, value.len() as u8], value].concat();
    let algorithm = tagged(0x30, &[tagged(0x06, super::token::SHA256), tagged(0x05, &[])].concat());
    let imprint = tagged(0x30, &[algorithm, tagged(0x04, hash.as_bytes())].concat());
    tagged(0x30, &[tagged(0x02, &[1]), imprint, tagged(0x02, nonce), tagged(0x01, &[0xff])].concat())
}
