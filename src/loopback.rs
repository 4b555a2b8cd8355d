//! The listener behind the viewer and the labelling page.
//!
//! It is on loopback, and answers only requests for its own host name, so that a page elsewhere can't reach it by giving a
//! name of its own a loopback address. Every request needs the token in its address, which keeps out the machine's other users.

use std::{
    collections::HashMap,
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Method, Request, Response, StatusCode, body::Incoming, header, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;

use sealrun_core::{Error, Result, journal::Digest};
use sealrun_report::view::snapshot::encode;
use sealrun_store::random;

const JSON: &str = "application/json";

/// A page, and the data that it asks for.
pub trait Site: Send + Sync + 'static {
    /// The command that serves it.
    const COMMAND: &'static str;
    /// Whether it takes POST requests, besides those that only read.
    const WRITES: bool;

    fn page(&self) -> String;

    /// The answer to a request of the page's own.
    fn answer(&self, asked: &Asked) -> Answer;
}

/// A request that has the token.
pub struct Asked<'a> {
    pub is_post: bool,
    pub path: &'a str,
    query: HashMap<String, String>,
}

impl Asked<'_> {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }
}

/// A status, and JSON.
pub type Answer = (StatusCode, Vec<u8>);

pub fn problem(status: StatusCode, message: &str) -> Answer {
    (status, encode(json!({"error": message})))
}

pub struct Listener {
    listener: TcpListener,
    address: SocketAddr,
    token: String,
}

impl Listener {
    /// Listens on this port, or with 0 on a free one.
    pub fn bind(port: u16) -> Result<Self> {
        let bind = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            listener.set_nonblocking(true).and_then(|()| Ok((listener.local_addr()?, listener)))
        };
        let (address, listener) = bind().map_err(unable)?;
        Ok(Self { listener, address, token: random::salt().to_string() })
    }

    pub fn url(&self) -> String {
        format!("http://{}/?token={}", self.address, self.token)
    }

    /// Serves until the future is dropped.
    pub async fn serve(self, site: Arc<impl Site>) -> Result<Infallible> {
        let listener = tokio::net::TcpListener::from_std(self.listener).map_err(unable)?;
        let token = Digest::of(self.token.as_bytes());
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let site = site.clone();
            let service = service_fn(move |request| {
                let site = site.clone();
                tokio::task::spawn_blocking(move || respond(&*site, token, &request))
            });
            tokio::spawn(
                http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
            );
        }
    }
}

fn unable(cause: std::io::Error) -> Error {
    Error::new(format!("can't listen on loopback: {cause}")).hint("choose another --port, or leave it out")
}

/// The port may be another, as at the near end of an SSH tunnel.
fn is_for_us(request: &Request<Incoming>) -> bool {
    let is_ours = |host: &str| {
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        port.parse::<u16>().is_ok() && ["127.0.0.1", "localhost"].iter().any(|own| name.eq_ignore_ascii_case(own))
    };
    let hosts: Vec<_> = request.headers().get_all(header::HOST).iter().collect();
    matches!(hosts[..], [host] if host.to_str().is_ok_and(is_ours)) && request.uri().authority().is_none()
}

/// `token` is the token's hash. Comparing hashes takes no longer for a guess that is nearly right.
fn respond<S: Site>(site: &S, token: Digest, request: &Request<Incoming>) -> Response<Full<Bytes>> {
    let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned();
    let asked = Asked { is_post: request.method() == Method::POST, path: request.uri().path(), query: query.collect() };
    let has_token = asked.get("token").is_some_and(|given| Digest::of(given.as_bytes()) == token);
    let is_foreign =
        request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    let is_allowed = [Method::GET, Method::HEAD].contains(request.method()) || (S::WRITES && asked.is_post);
    let mut kind = JSON;
    let (status, body) = match () {
        _ if !is_for_us(request) => {
            problem(StatusCode::MISDIRECTED_REQUEST, "this viewer answers only as 127.0.0.1 or localhost")
        }
        _ if !has_token => problem(
            StatusCode::FORBIDDEN,
            &format!("open the whole address that `{}` printed, with its token", S::COMMAND),
        ),
        _ if !is_allowed => problem(
            StatusCode::METHOD_NOT_ALLOWED,
            if S::WRITES { "it takes no such request" } else { "it only reads" },
        ),
        _ if asked.path == "/" => {
            kind = "text/html; charset=utf-8";
            (StatusCode::OK, site.page().into())
        }
        _ if is_foreign => problem(StatusCode::FORBIDDEN, "only the viewer's own page may ask for data"),
        _ => site.answer(&asked),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    for (name, value) in [
        ("content-type", kind),
        ("content-security-policy", "frame-ancestors 'none'"),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, header::HeaderValue::from_static(value));
    }
    response
}
