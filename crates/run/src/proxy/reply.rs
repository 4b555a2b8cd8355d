//! Answering a program, and learning that it has left.

use std::{io, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Response, StatusCode,
    body::Frame,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use sealrun_core::{event::Rejection, json};

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

/// The way back to a program that waits.
pub struct Replier(pub(crate) oneshot::Sender<Response<Body>>);

/// A body that is still being sent. Dropping it ends the body.
pub struct Streaming(mpsc::Sender<io::Result<Frame<Bytes>>>);

fn response(status: u16, headers: HeaderMap, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    *response.headers_mut() = headers;
    response
}

pub fn whole(status: u16, headers: HeaderMap, body: impl Into<Bytes>) -> Response<Body> {
    response(status, headers, Full::new(body.into()).map_err(|never| match never {}).boxed_unsync())
}

pub fn of_json(status: u16, body: &Value) -> Response<Body> {
    whole(
        status,
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]),
        json::to_vec(body),
    )
}

/// An error of the proxy's own, in a shape that both providers' SDKs read. They try again only after one from 500 up.
pub fn error(status: u16, code: &str, message: &str) -> Response<Body> {
    let mut response = of_json(status, &error_body(code, message));
    if status < 500 {
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    }
    response
}

pub fn error_body(code: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": "audit_proxy", "code": code, "message": format!("audit: {message}")}})
}

impl Replier {
    pub fn send(self, response: Response<Body>) {
        // A program that has left needs no answer.
        let _ = self.0.send(response);
    }

    /// Harnesses with a retry loop of their own stop at 403, and not at 402 or 429.
    pub fn refuse(self, reason: Rejection, message: &str) {
        self.send(error(if reason == Rejection::TooLarge { 413 } else { 403 }, reason.as_str(), message));
    }

    /// Says that the upstream gave no answer.
    pub fn fail(self, cause: &str) {
        self.send(error(502, "upstream", cause));
    }

    pub fn stream(self, status: u16, headers: HeaderMap) -> Streaming {
        let (sender, mut frames) = mpsc::channel(1);
        let body = StreamBody::new(futures_util::stream::poll_fn(move |context| frames.poll_recv(context)));
        self.send(response(status, headers, body.boxed_unsync()));
        Streaming(sender)
    }

    pub fn has_left(&self) -> bool {
        self.0.is_closed()
    }

    pub async fn left(&mut self) {
        self.0.closed().await;
    }
}

impl Streaming {
    /// Tells whether the program is still there.
    pub async fn send(&self, bytes: Vec<u8>) -> bool {
        bytes.is_empty() || self.0.send(Ok(Frame::data(bytes.into()))).await.is_ok()
    }

    pub async fn left(&self) {
        self.0.closed().await;
    }

    /// Breaks the connection, so that the program doesn't take a part for the whole.
    pub async fn abort(self) {
        // The server drops what it has not written yet.
        tokio::time::sleep(Duration::from_millis(20)).await;
        let _ = self.0.send(Err(io::ErrorKind::ConnectionAborted.into())).await;
    }
}

/// The length of the whole events that `bytes` begin with. None ends before `from`.
pub fn whole_events(bytes: &[u8], from: usize) -> usize {
    let ends = |end: &usize| bytes[..*end].ends_with(b"\n\n") || bytes[..*end].ends_with(b"\n\r\n");
    (from..=bytes.len()).rev().find(ends).unwrap_or(0)
}

/// A chat stream without its last chunk, which has the usage and no choice. A client that didn't ask for it may take its
/// first choice without looking.
pub fn without_usage(events: &[u8]) -> Vec<u8> {
    let is_usage = |line: &[u8]| {
        let data = line.strip_prefix(b"data:").filter(|data| data.windows(7).any(|part| part == b"_tokens"));
        let chunk = data.and_then(|data| json::parse(data).ok());
        chunk.is_some_and(|chunk| chunk["usage"].is_object() && chunk["choices"].get(0).is_none())
    };
    let mut kept = Vec::with_capacity(events.len());
    let mut dropping = false;
    for line in events.split_inclusive(|&byte| byte == b'\n') {
        let is_blank = line.trim_ascii().is_empty();
        dropping |= is_usage(line);
        if !dropping {
            kept.extend_from_slice(line);
        }
        dropping &= !is_blank;
    }
    kept
}

/// The headers of an answer that are journaled.
pub const KEPT: [&str; 7] = [
    "content-type",
    "content-encoding",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "x-request-id",
    "request-id",
];
