//! The listener. It is on loopback, only reads, and answers only requests for its own host name,
//! so that a page elsewhere can't reach it by giving a name of its own a loopback address.
//! Every request needs the token in the viewer's address, which keeps out the machine's other users.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Method, Request, Response, StatusCode, body::Incoming, header, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;

use super::watch::Watch;
use sealrun_core::{Error, Result, journal::Digest};
use sealrun_report::view::{page, snapshot::encode};
use sealrun_store::{files, random, verify::Expectations};

const JSON: &str = "application/json";

/// A server of the viewer for one run.
pub struct Viewer {
    listener: TcpListener,
    address: SocketAddr,
    token: String,
    watch: Arc<Watch>,
}

impl Viewer {
    /// Listens on this port, or with 0 on a free one, and begins to verify the run.
    pub fn bind(run: impl AsRef<Path>, port: u16, expected: Expectations) -> Result<Self> {
        Self::bind_with(run, port, move || Ok(expected.clone()))
    }

    /// The same for a reader whose trust may change. When `reader` gives other keys, the run is verified again.
    pub fn bind_with(
        run: impl AsRef<Path>,
        port: u16,
        reader: impl Fn() -> Result<Expectations> + Send + Sync + 'static,
    ) -> Result<Self> {
        reader()?;
        files::is_pack(run.as_ref())?;
        let bind = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            listener.set_nonblocking(true).and_then(|()| Ok((listener.local_addr()?, listener)))
        };
        let (address, listener) = bind().map_err(unable)?;
        Ok(Self {
            listener,
            address,
            token: random::salt().to_string(),
            watch: Watch::start(run.as_ref().to_owned(), Box::new(reader)),
        })
    }

    /// The address to open in a browser. Whoever has it can read the run.
    pub fn url(&self) -> String {
        format!("http://{}/?token={}", self.address, self.token)
    }

    /// Serves until the future is dropped.
    pub async fn serve(self) -> Result<Infallible> {
        let listener = tokio::net::TcpListener::from_std(self.listener).map_err(unable)?;
        let token = Digest::of(self.token.as_bytes());
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let watch = self.watch.clone();
            let service = service_fn(move |request| {
                let watch = watch.clone();
                tokio::task::spawn_blocking(move || answer(&watch, token, &request))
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
fn answer(watch: &Watch, token: Digest, request: &Request<Incoming>) -> Response<Full<Bytes>> {
    let problem = |status, message: &str| (status, JSON, encode(json!({"error": message})));
    let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let [address, given] = ["at", "token"].map(|wanted| { query }.find(|(name, _)| name == wanted));
    let has_token = given.is_some_and(|(_, given)| Digest::of(given.as_bytes()) == token);
    let is_foreign =
        request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    let (status, kind, body) = match (request.uri().path(), address) {
        _ if !is_for_us(request) => {
            problem(StatusCode::MISDIRECTED_REQUEST, "this viewer answers only as 127.0.0.1 or localhost")
        }
        _ if !has_token => {
            problem(StatusCode::FORBIDDEN, "open the whole address that `audit view` printed, with its token")
        }
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            problem(StatusCode::METHOD_NOT_ALLOWED, "it only reads")
        }
        ("/", _) => (StatusCode::OK, "text/html; charset=utf-8", page::served().into()),
        _ if is_foreign => problem(StatusCode::FORBIDDEN, "only the viewer's own page may ask for data"),
        ("/data", Some((_, address))) if ["status", "status/new"].contains(&&*address) => {
            (StatusCode::OK, JSON, encode(watch.status(address != "status")))
        }
        ("/data", Some((_, address))) => match watch.latest().map(|snapshot| snapshot?.get(&address)) {
            None => problem(StatusCode::SERVICE_UNAVAILABLE, "the run is still being verified"),
            Some(Ok(Some(found))) => (StatusCode::OK, JSON, found),
            Some(Ok(None)) => problem(StatusCode::NOT_FOUND, "The run has no such thing."),
            Some(Err(error)) => {
                if address.starts_with("cell/") || address.starts_with("search/") {
                    watch.doubt();
                }
                problem(StatusCode::CONFLICT, &error.to_string())
            }
        },
        _ => problem(StatusCode::NOT_FOUND, "there is no such page"),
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
