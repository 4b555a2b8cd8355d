//! The notary's own answers. Their headers keep a client from taking one for a provider's.

use hyper::{
    HeaderMap, Response,
    header::{CONTENT_TYPE, HeaderName, HeaderValue},
};

use crate::{
    notary::protocol,
    proxy::reply::{self, Body},
};
use sealrun_core::Error;

/// Why a request went no further.
#[derive(Debug)]
pub struct Refusal {
    status: u16,
    message: String,
}

impl Refusal {
    /// With the status 429 or 503, the client may try again.
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn into_response(self) -> Response<Body> {
        let mut response = text(self.status, self.message + "\n");
        let lasts = if matches!(self.status, 429 | 503) { protocol::FOR_NOW } else { "for-good" };
        response.headers_mut().insert(HeaderName::from_static(protocol::REFUSED), HeaderValue::from_static(lasts));
        response
    }
}

/// The operator is told what has failed. A client is not, since that names the notary's files.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        tracing::error!("{error}");
        Self::new(503, "it can't use its own files now")
    }
}

pub fn text(status: u16, body: impl Into<bytes::Bytes>) -> Response<Body> {
    reply::whole(
        status,
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"))]),
        body,
    )
}
